"""The scorecard as users see it: a `PointsTable` with methods that score, scale and export it."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from numbers import Integral
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import check_scalar

from boostloss._features import FeaturesLike
from boostloss._labels import class_indices
from boostloss._validation import Floats, as_float, as_positive, check_lengths, preview, warn
from boostloss.additive.ensemble import PASS_REFERENCE
from boostloss.scorecards.export import json, page
from boostloss.scorecards.reasons import reasons_for
from boostloss.scorecards.scale import PASS_OUTCOMES, Scale, bands_of, in_whole_points
from boostloss.scorecards.table import PointsTable, count_rows, single_threshold, terms_with_base
from boostloss.scorecards.terms import PERHAPS_UNTRAINED, Columns, total_points

if TYPE_CHECKING:
    from pandas import DataFrame

_ROW_FIELDS = ("value", "points", "kind", "low", "high", "categories")
_LAST_FIELDS = ("share", "positive_rate", "note")


@dataclass(frozen=True, repr=False)
class Scorecard(PointsTable):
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

    def to_frame(self) -> DataFrame:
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
            for term in terms_with_base(self)
            for row in term.rows
        )

    def log_odds(self, X: FeaturesLike) -> Floats:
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
        total = self.total(X)
        return total if self.scale is None else self.scale.log_odds(total)

    def total(self, X: FeaturesLike) -> NDArray[Any]:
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
        return total_points(self.base, self.terms, self._read(X))

    def flag(self, X: FeaturesLike) -> NDArray[np.bool_]:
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

    def _read(self, X: FeaturesLike) -> Columns:
        """Read X, and warn of values whose points a booster never learnt."""
        columns = self.reader.read(X)
        counts = [term.count_untrained(columns.at(term.position)) for term in self.terms]
        if affected := [term for term, count in zip(self.terms, counts, strict=True) if count]:
            names = [term.name for term in affected]
            is_unsure = any(term.rows[-1].note == PERHAPS_UNTRAINED for term in affected)
            warn(
                "X has missing values or unseen categories that the model shows no sign of having "
                f"met in training: {sum(counts):,}, in {preview(names)}. They get the booster's "
                "points for a missing value, which may be the feature's safest. Check those rows, "
                "or use a ScorecardClassifier, which gives them neutral points."
                + (f" XGBoost may have met them. {PASS_REFERENCE}" if is_unsure else "")
            )
        return columns

    def _flagged(self, columns: Columns) -> NDArray[np.bool_]:
        total = total_points(self.base, self.terms, columns)
        return total > single_threshold(self) if self.pass_mark is None else total < self.pass_mark

    def reasons(
        self, X: FeaturesLike, *, top: int = 3, predicted: ArrayLike | None = None
    ) -> DataFrame:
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
        if predicted is None:
            return reasons_for(self, columns, self._flagged(columns), top)
        try:
            classes = class_indices(predicted, np.array(self.classes))
        except ValueError as error:
            raise ValueError(
                f"predicted must hold one of the classes {list(self.classes)} for each row, as "
                "the result of model.predict does."
            ) from error
        check_lengths(X=range(columns.n_rows), predicted=classes)
        return reasons_for(self, columns, classes == self.positive, top)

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
        if self.scale is not None:
            raise ValueError("This card is already scaled. Scale scorecard(model) instead.")
        if any(term.is_linear for term in self.terms):
            raise ValueError(
                "A linear card gives points per unit, so it has no whole points. Fit a "
                "ScorecardClassifier, which gives points by range."
            )
        base, terms, scale = in_whole_points(
            self.base, single_threshold(self), self.terms, self.known, scale
        )
        reader = self.reader.restricted_to({term.position for term in terms})
        whole = replace(self, base=base, threshold=scale.threshold, terms=terms, scale=scale)
        return replace(whole, reader=reader, known=None)

    def bands(
        self,
        X: FeaturesLike = None,
        y: ArrayLike | None = None,
        *,
        sample_weight: ArrayLike | None = None,
    ) -> DataFrame:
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

        if self.scale is None:
            raise ValueError("Only whole points have bands. Call card.scaled(...).bands().")
        bands = self.scale.bands
        if X is not None or y is not None or sample_weight is not None:
            if X is None or y is None:
                raise ValueError("To check the odds on other rows, pass both X and y.")
            known = count_rows(self, self._read(X), y, sample_weight)
            totals = known.totals(self.base, [term.points_by_row for term in self.terms])
            bands = bands_of(self.scale, totals, known)
        if not bands:
            raise ValueError(f"The card knows no outcomes. {PASS_OUTCOMES} Or call bands(X, y).")
        return pd.DataFrame(map(asdict, bands))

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
            from boostloss.scorecards.export.sql import to_sql
        except ImportError as error:
            raise ImportError("to_sql needs SQLGlot: pip install 'boostloss[sql]'") from error

        check_scalar(top, "top", Integral, min_val=0)
        return to_sql(self, table, dialect, keep, top)

    def to_json(self) -> str:
        """Write the card as JSON that a person can review, with one line for each row.

        Returns
        -------
        str
            All that scoring needs. It holds shares and rates, but not the rows that `scaled`
            needs, so scale first. `from_json` reads it.
        """
        return json.to_json(self)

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
        return cls(**vars(json.from_json(text)))

    def __repr__(self) -> str:
        return page.to_text(self)

    def _repr_html_(self) -> str:
        return page.to_html(self)

    def __setstate__(self, state: Mapping[str, object]) -> None:
        # In pickles of version 0.2 and earlier, most fields' names start with an underscore.
        vars(self).update({name.removeprefix("_"): value for name, value in state.items()})
