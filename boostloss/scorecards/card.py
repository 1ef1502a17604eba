"""The scorecard as users see it: a `PointsTable` with methods that score, scale and export it."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import TYPE_CHECKING, Any, Self

from numpy.typing import ArrayLike
from sklearn.utils import check_scalar

from boostloss.data.checks import Array, FeaturesLike, Floats, as_float, as_positive
from boostloss.decisions.actions import GivenActions
from boostloss.decisions.costs import Flags
from boostloss.scorecards import decision, scaling
from boostloss.scorecards.export import json, page
from boostloss.scorecards.fitting.settings import bins_of
from boostloss.scorecards.reasons import reasons_for
from boostloss.scorecards.scale import Scale
from boostloss.scorecards.scoring import choices, score
from boostloss.scorecards.table import PointsTable, check_anonymous
from boostloss.scorecards.validation import Validation, validate

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass(frozen=True, repr=False)
class Scorecard(PointsTable):
    """An additive model as a table of points. `scorecard` makes it.

    The base points and one entry for each feature add up to the log-odds of the positive class,
    before any calibration. `scaled` turns them into whole points, where higher is safer. The card
    holds no model, and can be pickled.

    Its methods take as X any data frame that has the card's features by name, or an array with all
    the training columns. A row's result never depends on the other rows. They warn of 200 rows or
    more in which a feature is suddenly unknown.

    Attributes
    ----------
    base : float or int
        The points that every row starts with.
    threshold : float or None
        The positive class is predicted where `log_odds` exceeds this. It allows for calibration.
        None if the model has no one cutoff.
    pos_label : str or number
        The class that a flagged row is given.
    pass_mark : int or None
        On a scaled card, a row is flagged if its `total` is lower than this.
    changed : float or None
        On a scaled card, the share of the training or reference rows whose decision rounding
        changes.

    Examples
    --------
    >>> from boostloss import TailoredLinearClassifier, datasets, scorecard
    >>> X, y, _ = datasets.make_fanning_contours(500, random_state=0)
    >>> card = scorecard(TailoredLinearClassifier(cutoff=0.2).fit(X, y))
    >>> round(card.threshold, 3), card.pos_label
    (-1.386, 1)
    """

    @property
    def bins(self) -> dict[str, list[Any]]:
        """Each feature's edges or groups, in the form that `ScorecardClassifier` takes as ``bins``.

        If a feature has special codes, its list ends with ``{"special_codes": [...]}``.
        """
        return bins_of(self)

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
            - ``share``, ``positive_rate`` and ``n_rows``: of the training or reference rows. The
              first two are by sample weight. They are NaN if not known, and so is the rate of fewer
              than 10 rows.
            - ``note``: says where points were not learnt from rows like these.
            - ``woe``: the weight of evidence, log(share of the negatives / share of the positives).
              ``iv`` is the row's part of its feature's information value. Both are NaN without a
              rate, and 0 for a row that is empty or holds only one class.

            Text that a spreadsheet would run as a formula gets an apostrophe before it.
        """
        return page.to_frame(self)

    def log_odds(self, X: FeaturesLike) -> Floats:
        """Give each row's log-odds, from the table alone.

        Parameters
        ----------
        X : data frame, array-like or sparse matrix
            The rows to score.

        Returns
        -------
        ndarray of shape (n_rows,)
            Those of the positive class, before any calibration. On a scaled card, those that the
            row's total promises.
        """
        total = self.total(X)
        return total if self.scale is None else self.scale.log_odds(total)

    def total(self, X: FeaturesLike) -> Array:
        """Add up each row's points, from the table alone.

        Parameters
        ----------
        X : data frame, array-like or sparse matrix
            The rows to score.

        Returns
        -------
        ndarray of shape (n_rows,)
            Integers on a scaled card, and otherwise `log_odds`.
        """
        return score(self, X).total

    def flag(self, X: FeaturesLike) -> Flags:
        """Say which rows are acted on, from the table alone.

        Parameters
        ----------
        X : data frame, array-like or sparse matrix
            The rows to score.

        Returns
        -------
        ndarray of bool of shape (n_rows,)
            True where a row is given ``pos_label``: its total is below ``pass_mark`` on a scaled
            card, and otherwise above ``threshold``. A row of which nothing is known is flagged
            too, unless such rows were common in training.
        """
        return choices(self, score(self, X)) > 0

    def decide(self, X: FeaturesLike) -> Array:
        """Give each row's action, on a card that was scaled with ``actions``.

        Parameters
        ----------
        X : data frame, array-like or sparse matrix
            The rows to score.

        Returns
        -------
        ndarray of shape (n_rows,)
            The names of the actions. `flag` is True for all but the action of the highest totals.
        """
        if self.scale is None or not self.scale.actions:
            raise ValueError("This card has no actions. Call its scaled(actions=...).")
        return self.scale.as_actions().named(choices(self, score(self, X)))

    def reasons(
        self, X: FeaturesLike, *, top: int = 3, predicted: ArrayLike | None = None
    ) -> DataFrame:
        """List the features that did most to bring about each row's decision. Needs pandas.

        A feature's effect is its points minus its typical points. It is a reason only if it
        speaks for the decision that the row got, so a row can have fewer than ``top``, or none.
        With actions, the decision is whether the row missed the action of the highest totals.

        Parameters
        ----------
        X : data frame, array-like or sparse matrix
            The rows to score.
        top : int, default 3
            The most reasons for one row.
        predicted : array-like of shape (n_rows,), optional
            The class that each row was given. By default that of `flag`. It is needed if costs
            differ by row: pass the result of ``model.predict``.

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
        return reasons_for(self, score(self, X), predicted, top)

    def scaled(
        self,
        score: float | None = None,
        odds: float | None = None,
        pdo: float | None = None,
        *,
        actions: GivenActions | None = None,
    ) -> Self:
        """Give the same card in whole points, where a higher total means fewer positives.

        The totals promise the model's calibrated odds, or those of the outcomes that `scorecard`
        was given. Rounding changes a few decisions. The pass mark is the one that changes the
        fewest, among those that keep the model's target or guarantee.

        A card that is already scaled, such as a filed one, keeps its scale and can take actions.

        Parameters
        ----------
        score : float, default 600
            The total that stands for ``odds``.
        odds : float, default 50
            How many negatives there are to one positive at that total.
        pdo : float, default 20
            The points that double the odds.
        actions : dict, optional
            Each action's cost for a negative and for a positive row, as for `boostloss.decide`.
            They replace the model's decision: a total gets the cheapest at the odds it promises.

        Returns
        -------
        Scorecard
            Its `total`, `flag`, `decide` and `reasons` use the printed integers alone.

        Warns
        -----
        UserWarning
            If the odds cannot be checked, if they are off in some band of `bands`, or if more than
            1% of the decisions change.
        """
        usual = self.scale or Scale(score=600, odds=50, pdo=20)
        score = usual.score if score is None else score
        odds = usual.odds if odds is None else odds
        pdo = usual.pdo if pdo is None else pdo
        if not math.isfinite(as_float(score, "score")):
            raise ValueError(f"score must be finite; got {score!r}.")
        scale = Scale(float(score), as_positive(odds, "odds"), as_positive(pdo, "pdo"))
        return scaling.scaled(self, scale, actions)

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
        X : data frame, array-like or sparse matrix, optional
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
        if self.scale is None:
            raise ValueError("Only whole points have bands. Call card.scaled(...).bands().")
        if X is not None and y is not None:
            return self.validate(X, y, sample_weight=sample_weight).bands()
        if X is not None or y is not None or sample_weight is not None:
            raise ValueError("To check the odds on other rows, pass both X and y.")
        if not self.scale.bands:
            raise ValueError(
                "The card stores no bands, as it had no outcomes or was edited. Call bands(X, y)."
            )
        return page.frame_of(map(vars, self.scale.bands))

    def validate(
        self,
        X: FeaturesLike,
        y: ArrayLike | None = None,
        *,
        sample_weight: ArrayLike | None = None,
        fp: ArrayLike | None = None,
        fn: ArrayLike | None = None,
        reference: FeaturesLike = None,
    ) -> Validation:
        """Check how well the card ranks these rows, whether its odds hold, and what has drifted.

        Parameters
        ----------
        X : data frame, array-like or sparse matrix
            Rows to check on, such as last quarter's.
        y : array-like of shape (n_rows,), optional
            Their classes. Without them, only stability is measured.
        sample_weight : array-like of shape (n_rows,), optional
            Their weights.
        fp, fn : float, str or array-like of shape (n_rows,), optional
            The costs by which the pass marks are priced. A string names a column of X. By default
            those of the card.
        reference : data frame, array-like or sparse matrix, optional
            The rows that stability is measured against. By default those of training, or those
            that `scorecard` was given.

        Returns
        -------
        Validation
            It prints as a page. It has the numbers ``gini``, ``ks`` and ``psi``, and gives frames
            by ``to_frame()`` for the features, and by ``bins()``, ``bands()`` and ``pass_marks()``.
        """
        return validate(self, X, y, sample_weight, {"fp": fp, "fn": fn}, reference)

    def to_sql(
        self,
        table: str | Sequence[str],
        *,
        dialect: str = "sqlite",
        keep: Sequence[str] = (),
        top: int = 3,
        by_feature: bool = False,
    ) -> str:
        """Write a SELECT that scores a table inside a database. Needs ``boostloss[sql]``.

        Parameters
        ----------
        table : str or sequence of str
            The name of a table or view with a column for each feature on the card. With a schema,
            pass the parts, as in ``("risk", "applicants")``. Names are quoted, and never run.
        dialect : str, default "sqlite"
            "sqlite", "duckdb", "postgres" or "mysql".
        keep : sequence of str, optional
            Columns to pass through, such as the table's key.
        top : int, default 3
            The number of reasons.
        by_feature : bool, default False
            Whether to add each feature's points, in columns such as ``points_age``.

        Returns
        -------
        str
            Its columns are those kept, ``points`` as from `total`, ``flag`` as 1 or 0,
            ``reason_1`` and so on with the features in `reasons` or NULL, ``n_unknown`` with the
            number of missing values, unlisted categories and special codes with neutral points,
            and ``action`` as from `decide`. A row with a value that cannot be read gets NULL.
        """
        try:
            from boostloss.scorecards.export.sql import to_sql
        except ImportError as error:
            raise ImportError("to_sql needs SQLGlot: pip install 'boostloss[sql]'") from error

        check_scalar(top, "top", Integral, min_val=0)
        check_anonymous(self)
        return to_sql(self, table, dialect, keep, top, by_feature)

    def to_json(self) -> str:
        """Write the card as JSON that a person can review, with one line for each row.

        Returns
        -------
        str
            All that scoring needs. It holds shares and rates, but not the rows that `scaled`
            needs, so scale first. `from_json` reads it.
        """
        return json.to_json(decision.with_line(self))

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        """Read a card that `to_json` wrote. It runs no code from the text.

        If the text was edited, the card drops the figures that described it before the edit.

        Parameters
        ----------
        text : str or bytes
            The JSON, of at most 20 MB and 20 levels of nesting.

        Returns
        -------
        Scorecard
            It gives the same totals, flags and reasons.
        """
        return cls(**vars(json.from_json(text)))

    def __repr__(self) -> str:
        return page.to_text(page.sections_of(self))

    def _repr_html_(self) -> str:
        return page.to_html(page.sections_of(self, is_html=True))

    def __getstate__(self) -> dict[str, object]:
        check_anonymous(self)
        return vars(scaling.without_rows(self))

    def __setstate__(self, state: Mapping[str, object]) -> None:
        # In pickles of version 0.2 and earlier, most fields' names start with an underscore.
        vars(self).update({name.removeprefix("_"): value for name, value in state.items()})
