"""The scorecard: a table of points, and what can be worked out from it."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import check_scalar

from boostloss._labels import class_indices
from boostloss._validation import Floats, check_lengths
from boostloss.evaluation._tables import as_html, as_text
from boostloss.hosts.ensemble import PASS_REFERENCE
from boostloss.scorecards.reader import Columns, Reader
from boostloss.scorecards.terms import Row, Term

_ROW_FIELDS = ("value", "points", "kind", "low", "high", "categories")


@dataclass(frozen=True, repr=False)
class Scorecard:
    """An additive model as a table of points. `scorecard` makes it.

    The base points and one entry for each feature add up to the log-odds of the positive class,
    before any calibration. The card holds no model, and can be pickled.

    Attributes
    ----------
    base : float
        The points that every row starts with.
    threshold : float or None
        The positive class is predicted where the total exceeds this. It allows for calibration.
        None if costs give each row its own cutoff.
    pos_label : str or number
        The class that positive points speak for.

    Examples
    --------
    >>> from boostloss import TailoredLinearClassifier, datasets, scorecard
    >>> X, y, _ = datasets.make_fanning_contours(500, random_state=0)
    >>> card = scorecard(TailoredLinearClassifier(cutoff=0.2).fit(X, y))
    >>> round(card.threshold, 3), card.pos_label
    (-1.386, 1)
    """

    base: float
    threshold: float | None
    _classes: tuple[Any, ...]
    _positive: int
    _terms: tuple[Term, ...]
    _reader: Reader

    @property
    def pos_label(self) -> Any:
        return self._classes[self._positive]

    def to_frame(self) -> Any:
        """Give the table of points. Needs pandas.

        Returns
        -------
        pandas.DataFrame
            The base row, then the rows of each feature that the model uses. The columns are:

            - ``feature``, ``value`` and ``points``: the table as one would print it.
            - ``kind``: "base", "range", "categories", "other", "missing" or "per unit".
            - ``low`` and ``high``: a range holds exactly the numbers with ``low < x <= high``, in
              double precision. The first range also holds minus infinity.
            - ``categories``: a tuple of the categories that share these points.
            - ``trend``: "increasing" or "decreasing" if the feature's points only go one way.
            - ``constraint``: the same words for a monotone constraint that the model records.

        Examples
        --------
        >>> from boostloss import TailoredLinearClassifier, datasets, scorecard
        >>> X, y, _ = datasets.make_fanning_contours(500, random_state=0)
        >>> scorecard(TailoredLinearClassifier().fit(X, y)).to_frame()["kind"].tolist()
        ['base', 'per unit', 'per unit']
        """
        import pandas as pd

        return pd.DataFrame(self._records())

    def _records(self) -> list[dict[str, Any]]:
        base = Term(-1, "(base)", (Row("base", "every row", self.base),), None)
        return [
            {"feature": term.name}
            | {name: getattr(row, name) for name in _ROW_FIELDS}
            | {"trend": term.trend, "constraint": term.constraint}
            for term in (base, *self._terms)
            for row in term.rows
        ]

    def log_odds(self, X: Any) -> Floats:
        """Add up each row's points, from the table alone.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_rows, n_features)
            All the features that the model was trained on.

        Returns
        -------
        ndarray of shape (n_rows,)
            The log-odds of the positive class, before any calibration.

        Examples
        --------
        >>> from boostloss import TailoredLinearClassifier, datasets, scorecard
        >>> X, y, _ = datasets.make_fanning_contours(500, random_state=0)
        >>> model = TailoredLinearClassifier().fit(X, y)
        >>> np.allclose(scorecard(model).log_odds(X), model.decision_function(X))
        True
        """
        return self._total(self._reader.read(X))

    def _total(self, columns: Columns) -> Floats:
        total = np.full(columns.n_rows, self.base)
        for term in self._terms:
            total += term.points(columns.at(term.position))
        return total

    def reasons(self, X: Any, *, top: int = 3, predicted: ArrayLike | None = None) -> Any:
        """List the features that did most to bring about each row's decision. Needs pandas.

        A feature's effect is its points minus its typical points. It is a reason only if it
        speaks for the decision that the row got, so a row can have fewer than ``top``, or none.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_rows, n_features)
            All the features that the model was trained on.
        top : int, default 3
            The most reasons for one row.
        predicted : array-like of shape (n_rows,), optional
            The class that each row was given. By default ``pos_label`` where the total exceeds
            ``threshold``. It is needed if costs differ by row: pass ``model.predict(X, ...)``.

        Returns
        -------
        pandas.DataFrame
            One line for each reason, with the columns ``row`` (the position in X), ``decision``,
            ``rank`` (1 is the strongest), ``feature``, ``value`` and ``effect``. The effect is in
            log-odds: positive towards ``pos_label``, and negative towards the other class.

        Examples
        --------
        >>> from boostloss import TailoredLinearClassifier, datasets, scorecard
        >>> X, y, _ = datasets.make_fanning_contours(500, random_state=0)
        >>> card = scorecard(TailoredLinearClassifier().fit(X, y), reference=X)
        >>> card.reasons([[0.5, 0.95]], top=1)[["decision", "feature"]]
           decision feature
        0         1      x1
        """
        import pandas as pd

        check_scalar(top, "top", Integral, min_val=1)
        columns = self._reader.read(X)
        flagged, effects = self._flagged(columns, predicted), self._effects(columns)
        strength = np.where(flagged[:, None], effects, -effects)
        order = np.argsort(-strength, axis=1, kind="stable")[:, :top]
        rows, ranks = np.nonzero(np.take_along_axis(strength, order, axis=1) > 0)
        chosen = order[rows, ranks]
        values = np.empty(len(rows), dtype=object)
        for index in np.unique(chosen):
            term, here = self._terms[index], chosen == index
            values[here] = _described(term, columns.at(term.position)[rows[here]])
        classes = np.where(flagged[rows], self._positive, 1 - self._positive)
        return pd.DataFrame(
            {
                "row": rows,
                "decision": np.array(self._classes)[classes],
                "rank": ranks + 1,
                "feature": np.array([term.name for term in self._terms], dtype=object)[chosen],
                "value": values,
                "effect": effects[rows, chosen],
            }
        )

    def _effects(self, columns: Columns) -> Floats:
        effects = np.empty((columns.n_rows, len(self._terms)))
        for index, term in enumerate(self._terms):
            if term.typical is None:
                raise ValueError(
                    "A reason is measured from a feature's typical value, which this linear model "
                    f"does not store. {PASS_REFERENCE}"
                )
            effects[:, index] = term.points(columns.at(term.position)) - term.typical
        return effects

    def _flagged(self, columns: Columns, predicted: ArrayLike | None) -> NDArray[np.bool_]:
        if predicted is None:
            if self.threshold is None:
                raise ValueError(
                    "This model's costs differ by row, so the points alone do not tell a row's "
                    "decision. Pass it, as in reasons(X, predicted=model.predict(X, fn=amount))."
                )
            return self._total(columns) > self.threshold
        try:
            classes = class_indices(predicted, np.array(self._classes))
        except ValueError as error:
            raise ValueError(
                f"predicted must hold one of the classes {list(self._classes)} for each row, as "
                "the result of model.predict does."
            ) from error
        check_lengths(X=range(columns.n_rows), predicted=classes)
        return np.asarray(classes == self._positive)

    def _table(self) -> tuple[str, list[list[str]]]:
        title = f"Points, in log-odds of class {self.pos_label!r}"
        if self.threshold is not None:
            title += f", which is predicted above a total of {self.threshold:.4g}"
        rows = [
            [each["feature"], each["value"], f"{each['points']:+.4g}", each["constraint"] or ""]
            for each in self._records()
        ]
        width = 4 if any(term.constraint for term in self._terms) else 3
        heading = ["feature", "value", "points", "constraint"]
        return title, [row[:width] for row in (heading, *rows)]

    def __repr__(self) -> str:
        return as_text(*self._table())

    def _repr_html_(self) -> str:
        return as_html(*self._table())


def _described(term: Term, column: Floats) -> list[str]:
    if term.is_linear:
        return [f"x = {number:.7g}" for number in column.tolist()]
    return [term.rows[place].value for place in term.places(column).tolist()]
