"""The scorecard: a table of points, and what can be worked out from it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import check_scalar

from boostloss._labels import class_indices
from boostloss._validation import (
    Floats,
    as_float,
    as_positive,
    as_sample_weight,
    check_lengths,
    preview,
    warn,
)
from boostloss.additive.ensemble import PASS_REFERENCE
from boostloss.evaluation import as_html, as_text
from boostloss.scorecards import _json, _page
from boostloss.scorecards._reasons import reasons_for
from boostloss.scorecards.known import KnownRows
from boostloss.scorecards.reader import Columns, Reader
from boostloss.scorecards.scale import PASS_OUTCOMES, Scale, bands_of, in_whole_points
from boostloss.scorecards.terms import PERHAPS_UNTRAINED, Row, Term

_ROW_FIELDS = ("value", "points", "kind", "low", "high", "categories")
_LAST_FIELDS = ("share", "positive_rate", "note")


@dataclass(frozen=True, repr=False)
class Scorecard:
    """An additive model as a table of points. `scorecard` makes it.

    The base points and one entry for each feature add up to the log-odds of the positive class,
    before any calibration. `scaled` turns them into whole points, where higher is safer. The card
    holds no model, and can be pickled.

    Attributes
    ----------
    base : float or int
        The points that every row starts with.
    threshold : float or None
        The positive class is predicted where `log_odds` exceeds this. It allows for calibration.
        None if costs give each row its own cutoff.
    pos_label : str or number
        The class that a flagged row is given.
    pass_mark : int or None
        On a scaled card, a row is flagged if its `total` is lower than this.
    changed : float or None
        On a scaled card that knows rows, the share of them whose decision whole points change.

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
    # Older pickles lack what follows.
    _scale: Scale | None = None
    _known: KnownRows | None = field(default=None, compare=False)
    _positive_rate: float = field(default=math.nan, compare=False)
    _ignores_weights: bool = False  # Whether its typical points count rows that had weights.

    @property
    def pos_label(self) -> Any:
        return self._classes[self._positive]

    @property
    def pass_mark(self) -> int | None:
        return None if self._scale is None else self._scale.pass_mark

    @property
    def changed(self) -> float | None:
        return None if self._scale is None else self._scale.changed

    def to_frame(self) -> Any:
        """Give the table of points. Needs pandas.

        Returns
        -------
        pandas.DataFrame
            The base row, then the rows of each feature that the model uses. The columns are:

            - ``feature``, ``value`` and ``points``: the table as one would print it.
            - ``kind``: "base", "range", "categories", "special", "other", "missing" or "per unit".
            - ``low`` and ``high``: a range holds exactly the numbers with ``low < x <= high``, in
              double precision. The first range also holds minus infinity.
            - ``categories``: a tuple of the categories that share these points.
            - ``trend``: "increasing" or "decreasing" if the feature's points only go one way.
            - ``constraint``: the same words for a monotone constraint that the model records. It
              is on the chance of the positive class, so scaled points go the other way.
            - ``share`` and ``positive_rate``: of the known rows, by sample weight. Otherwise NaN.
            - ``note``: says where points were not learnt from rows like these.

        Examples
        --------
        >>> from boostloss import TailoredLinearClassifier, datasets, scorecard
        >>> X, y, _ = datasets.make_fanning_contours(500, random_state=0)
        >>> scorecard(TailoredLinearClassifier().fit(X, y)).to_frame()["kind"].tolist()
        ['base', 'per unit', 'per unit']
        """
        import pandas as pd

        return pd.DataFrame(
            {"feature": term.name}
            | {name: getattr(row, name) for name in _ROW_FIELDS}
            | {"trend": term.trend, "constraint": term.constraint}
            | {name: getattr(row, name) for name in _LAST_FIELDS}
            for term in self._lines()
            for row in term.rows
        )

    def _lines(self) -> tuple[Term, ...]:
        """The terms, after one for the base."""
        base = Row("base", "every row", self.base, positive_rate=self._positive_rate)
        if self._terms and not math.isnan(self._terms[0].rows[0].share):
            base = replace(base, share=1.0)
        return Term(-1, "(base)", (base,), None), *self._terms

    def log_odds(self, X: Any) -> Floats:
        """Give each row's log-odds, from the table alone.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_rows, n_features)
            All the features that the model was trained on.

        Returns
        -------
        ndarray of shape (n_rows,)
            Those of the positive class, before any calibration. On a scaled card, those that the
            row's total promises.

        Examples
        --------
        >>> from boostloss import TailoredLinearClassifier, datasets, scorecard
        >>> X, y, _ = datasets.make_fanning_contours(500, random_state=0)
        >>> model = TailoredLinearClassifier().fit(X, y)
        >>> np.allclose(scorecard(model).log_odds(X), model.decision_function(X))
        True
        """
        total = self._total(self._read(X))
        return total if self._scale is None else self._scale.log_odds(total)

    def total(self, X: Any) -> NDArray[Any]:
        """Add up each row's points, from the table alone.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_rows, n_features)
            All the features that the model was trained on.

        Returns
        -------
        ndarray of shape (n_rows,)
            Integers on a scaled card, and otherwise `log_odds`.
        """
        return self._total(self._read(X))

    def flag(self, X: Any) -> NDArray[np.bool_]:
        """Say which rows are acted on, from the table alone.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_rows, n_features)
            All the features that the model was trained on.

        Returns
        -------
        ndarray of bool of shape (n_rows,)
            True where a row is given ``pos_label``: its total is below ``pass_mark`` on a scaled
            card, and otherwise above ``threshold``.
        """
        return self._flagged(self._read(X))

    def _read(self, X: Any) -> Columns:
        columns = self._reader.read(X)
        counts = {
            term.name: term.count_untrained(columns.at(term.position)) for term in self._terms
        }
        if names := [name for name, count in counts.items() if count]:
            is_unsure = any(
                counts[term.name] and term.rows[-1].note == PERHAPS_UNTRAINED
                for term in self._terms
            )
            warn(
                "X has blanks or unseen categories that the model shows no sign of having met in "
                f"training: {sum(counts.values()):,}, in {preview(names)}. They get the booster's "
                "points for a missing value, which may be the feature's safest. Check those rows, "
                "or use a ScorecardClassifier, which gives them neutral points."
                + (f" XGBoost may have met them. {PASS_REFERENCE}" if is_unsure else "")
            )
        return columns

    def _total(self, columns: Columns) -> NDArray[Any]:
        total = np.full(columns.n_rows, self.base)
        for term in self._terms:
            total += term.points(columns.at(term.position))
        return total

    def _flagged(self, columns: Columns) -> NDArray[np.bool_]:
        if self._scale is not None:
            return np.asarray(self._total(columns) < self._scale.pass_mark)
        return np.asarray(self._total(columns) > self._one_threshold())

    def _one_threshold(self) -> float:
        if self.threshold is None:
            raise ValueError(
                "This model's costs differ by row, so no one threshold or pass mark tells a row's "
                "decision. Decide with model.predict(X, fn=amount), and explain with reasons(X, "
                "predicted=model.predict(X, fn=amount)). For one pass mark, fit with one cutoff."
            )
        return self.threshold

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
            The class that each row was given. By default that of `flag`. It is needed if costs
            differ by row: pass ``model.predict(X, ...)``.

        Returns
        -------
        pandas.DataFrame
            One line for each reason, with the columns ``row`` (the position in X), ``decision``,
            ``rank`` (1 is the strongest), ``feature``, ``value`` and ``effect``. The effect is in
            log-odds: positive towards ``pos_label``, and negative towards the other class. On a
            scaled card it is the printed points, so it is negative towards ``pos_label``.

        Examples
        --------
        >>> from boostloss import TailoredLinearClassifier, datasets, scorecard
        >>> X, y, _ = datasets.make_fanning_contours(500, random_state=0)
        >>> card = scorecard(TailoredLinearClassifier().fit(X, y), reference=X)
        >>> card.reasons([[0.5, 0.95]], top=1)[["decision", "feature"]]
           decision feature
        0         1      x1
        """
        check_scalar(top, "top", Integral, min_val=1)
        columns = self._read(X)
        flagged = self._flagged(columns) if predicted is None else self._given(predicted, columns)
        return reasons_for(self, columns, flagged, top)

    def _typical(self) -> list[float]:
        typical = [term.typical for term in self._terms if term.typical is not None]
        if len(typical) < len(self._terms):
            raise ValueError(
                "A reason is measured from a feature's typical value, which this linear model "
                f"does not store. {PASS_REFERENCE}"
            )
        if self._ignores_weights:
            warn(
                "This model shows signs of sample weights, but stores only counts of rows, so its "
                "reasons come from unweighted means. Pass the rows and their weights, as in "
                "scorecard(model, reference=X_train, sample_weight=weights)."
            )
        return typical

    def _given(self, predicted: ArrayLike, columns: Columns) -> NDArray[np.bool_]:
        try:
            classes = class_indices(predicted, np.array(self._classes))
        except ValueError as error:
            raise ValueError(
                f"predicted must hold one of the classes {list(self._classes)} for each row, as "
                "the result of model.predict does."
            ) from error
        check_lengths(X=range(columns.n_rows), predicted=classes)
        return np.asarray(classes == self._positive)

    def scaled(self, score: float = 600, odds: float = 50, pdo: float = 20) -> Self:
        """Give the same card in whole points, where a higher total means fewer positives.

        The points are first stretched and shifted, so that the odds that a total promises are
        those of the rows that the card knows. That changes no decision. Rounding changes a few:
        the pass mark is the one that changes the fewest, and ``changed`` is their share.

        Parameters
        ----------
        score : float, default 600
            The total that stands for ``odds``.
        odds : float, default 50
            How many negatives there are to one positive at that total.
        pdo : float, default 20
            The points that double the odds.

        Returns
        -------
        Scorecard
            Its `total`, `flag` and `reasons` use the printed integers alone.

        Warns
        -----
        UserWarning
            If the odds cannot be checked, if they are off in some band of `bands`, or if more than
            1% of the decisions change.
        """
        if not math.isfinite(as_float(score, "score")):
            raise ValueError(f"score must be finite; got {score!r}.")
        scale = Scale(float(score), as_positive(odds, "odds"), as_positive(pdo, "pdo"))
        if self._scale is not None:
            raise ValueError("This card is already scaled. Scale scorecard(model) instead.")
        if any(term.is_linear for term in self._terms):
            raise ValueError(
                "A linear card gives points per unit, so it has no whole points. Fit a "
                "ScorecardClassifier, which gives points by range."
            )
        base, terms, scale = in_whole_points(
            self.base, self._one_threshold(), self._terms, self._known, scale
        )
        reader = self._reader.of_only({term.position for term in terms})
        whole = replace(self, base=base, threshold=scale.threshold, _terms=terms, _scale=scale)
        return replace(whole, _reader=reader, _known=None)

    def bands(
        self, X: Any = None, y: ArrayLike | None = None, *, sample_weight: ArrayLike | None = None
    ) -> Any:
        """Set the odds that a scaled card promises beside those observed. Needs pandas.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_rows, n_features), optional
            Rows to check on, such as recent ones. By default those that the card was scaled on.
        y : array-like of shape (n_rows,), optional
            Their classes.
        sample_weight : array-like of shape (n_rows,), optional
            Their weights.

        Returns
        -------
        pandas.DataFrame
            About ten bands of totals from ``low`` to ``high``, both included, with their ``share``,
            ``positive_rate``, ``promised_odds`` and ``observed_odds``. A band is ``off`` if these
            differ by more than a factor of 1.5 and by more than chance explains.
        """
        import pandas as pd

        if self._scale is None:
            raise ValueError("Only whole points have bands. Call card.scaled(...).bands().")
        bands = self._scale.bands
        if X is not None or y is not None or sample_weight is not None:
            if X is None or y is None:
                raise ValueError("To check the odds on other rows, pass both X and y.")
            known = self._rows_known(self._read(X), y, sample_weight)
            totals = known.totals(self.base, [term.points_by_row for term in self._terms])
            bands = bands_of(self._scale, totals, known)
        if not bands:
            raise ValueError(f"The card knows no outcomes. {PASS_OUTCOMES} Or call bands(X, y).")
        return pd.DataFrame(map(asdict, bands))

    def _rows_known(
        self, columns: Columns, y: ArrayLike | None, sample_weight: ArrayLike | None
    ) -> KnownRows:
        rows, labels = range(columns.n_rows), None
        if not rows:
            raise ValueError("There are no rows to learn from. Pass some, or leave them out.")
        if y is not None:
            labels = (class_indices(y, np.array(self._classes)) == self._positive).astype(float)
            check_lengths(X=rows, y=labels)
        return KnownRows.of(self._terms, columns, labels, as_sample_weight(sample_weight, rows))

    def _knowing(self, known: KnownRows) -> Self:
        terms = known.written_into(self._terms)
        return replace(self, _terms=terms, _known=known, _positive_rate=known.positive_rate)

    def to_sql(
        self,
        table: str | Sequence[str],
        *,
        dialect: str = "sqlite",
        keep: Sequence[str] = (),
        top: int = 3,
    ) -> str:
        """Write a SELECT that scores a table inside a database. Needs ``boostloss[sql]``.

        Parameters
        ----------
        table : str or sequence of str
            The name of a table or view with a column for each feature on the card. With a schema,
            pass the parts, as in ``("risk", "applicants")``. Names are quoted, and never run.
        dialect : str, default "sqlite"
            "sqlite", "duckdb" or "postgres". SQLGlot's others are written with a warning.
        keep : sequence of str, optional
            Columns to pass through, such as the table's key.
        top : int, default 3
            The number of reasons.

        Returns
        -------
        str
            Its columns are those kept, ``points`` as from `total`, ``flag`` as 1 or 0, and
            ``reason_1`` and so on: the names of the features in `reasons`, or NULL.
        """
        try:
            from boostloss.scorecards._sql import select
        except ImportError as error:
            raise ImportError("to_sql needs SQLGlot: pip install 'boostloss[sql]'") from error

        check_scalar(top, "top", Integral, min_val=0)
        parts, kept = _names(table, "table"), _names(keep, "keep")
        if not 1 <= len(parts) <= 3:
            raise ValueError(f"table must be a name, or up to three parts of one; got {table!r}.")
        return select(self, parts, dialect, kept, top)

    def to_json(self) -> str:
        """Write the card as JSON that a person can review, with one line for each row.

        Returns
        -------
        str
            All that scoring needs. It holds shares and rates, but not the rows that `scaled`
            needs, so scale first. `from_json` reads it.
        """
        return _json.to_json(self)

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        """Read a card that `to_json` wrote. It runs no code from the text.

        Parameters
        ----------
        text : str or bytes
            The JSON.

        Returns
        -------
        Scorecard
            It gives the same totals, flags and reasons.
        """
        return cls(**_json.fields_from_json(text))

    def __repr__(self) -> str:
        return "\n\n".join(as_text(*table) for table in _page.tables(self))

    def _repr_html_(self) -> str:
        return "".join(as_html(*table) for table in _page.tables(self))


def _names(names: str | Sequence[str], argument: str) -> list[str]:
    listed = list(names) if np.iterable(names) and not isinstance(names, str) else [names]
    checked = [name for name in listed if isinstance(name, str) and name]
    if len(checked) < len(listed):
        raise TypeError(
            f"{argument} must hold names, as strings that are not empty; got {names!r}."
        )
    return checked
