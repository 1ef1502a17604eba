"""A classifier that is a short table of points, within the limits that a committee sets."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Self

import scipy.sparse
from numpy.typing import ArrayLike

from boostloss._rows import Rows
from boostloss._validation import Floats, Seed, as_seed, warn
from boostloss.estimators.arguments import read_features, read_training_rows
from boostloss.estimators.base import DecisionClassifier
from boostloss.inputs import as_frame
from boostloss.losses.base import Loss
from boostloss.scorecards._settings import categorical_positions, checked_limits, features_of
from boostloss.scorecards._trainer import CardTrainer, Table
from boostloss.scorecards.card import Scorecard
from boostloss.scorecards.known import KnownRows
from boostloss.scorecards.reader import Reader, boolean_columns
from boostloss.scorecards.report import priced, unpriced
from boostloss.scorecards.table import with_known_rows
from boostloss.scorecards.terms import total_points
from boostloss.selection.calibrating import Calibrate
from boostloss.selection.fit import fit
from boostloss.selection.settings import Settings

_FEWEST_ROWS = 10


class ScorecardClassifier(DecisionClassifier):
    """A short table of points, trained for your decision. `scorecard` gives the table.

    It adds the best split one at a time, refits all points together after each, and then moves and
    swaps splits while that pays. A tailored loss is used only if it costs less on validation rows.

    Parameters
    ----------
    cutoff : float, optional
        Predict the positive class where its probability exceeds this. Without a cutoff, costs or
        a target, it is the loss's own cutoff, or 0.5.
    fp, fn, tp, tn : float, optional
        In place of a cutoff: the costs of a false positive, a false negative, a true positive and
        a true negative. The last two default to 0. Costs that differ by row go to `fit`.
    budget : float, optional
        The share of rows that may be flagged, such as 0.05. It may be combined with costs.
    min_recall, max_fpr : float, optional
        In place of all those: the share of the positives to catch, or of the negatives that may be
        flagged. The cutoff that does so on average is learned. Sample weights count.
    min_precision : float, optional
        Or flag as many rows as possible, of which at least this share is positive on average.
    confidence : float, optional
        Meet one of those three targets in at least this share of fits, such as 0.95. A quarter
        of the rows or more then only set the cutoff.
    max_splits : int, default 20
        The most splits on the card. A feature with 4 ranges, or 4 groups of categories, has 3.
    max_features : int or None, default 10
        The most features on the card.
    min_bin_share : float, default 0.05
        The least share of the rows, by sample weight, in each range or group of categories.
    monotone : dict, optional
        By a column's name or position: 1 if the chance of the positive class may only rise with
        it, and -1 if it may only fall. Categories must be ordered.
    special_codes : list, or dict of lists by column, optional
        Values such as -999 that get a row of their own, as blanks do. Such rows stand outside
        ``monotone`` and ``min_bin_share``. Fewer than 30 rows get neutral points.
    categorical_features : list of str or int, optional
        Columns of numbers that are categories. Text and categorical dtypes always are.
    loss : "auto", Loss or list of them, default "auto"
        "auto" tries log-loss and several tailored losses. The losses in a list compete with
        log-loss on the same terms. A single `Loss` is used as given.
    pos_label : optional
        The class that you act on. Needed unless the classes are 0 and 1, -1 and 1, or False and
        True.
    calibrate : "auto" or bool, default "auto"
        Whether to correct `predict_proba` by an increasing map that is fitted on validation rows.
        "auto" does so for a tailored loss, and for any other model that is clearly off. A decision
        moves only as far as validation shows it to be wrong.
    cv : int, splitter or iterable of splits, optional
        How to validate, as in `TailoredClassifier`. The choice is refitted on all rows.
    random_state : int or None, default 0
        Seeds the validation split. The same rows then give the same card.

    Attributes
    ----------
    loss_ : Loss
        What it was trained with. ``BetaLoss(0, 0)`` is log-loss.
    n_splits_ : int
        The splits on the card.
    candidates_ : dict of lists
        The validation results, ready for ``pandas.DataFrame``; lower costs are better.
    report_ : FitReport
        Whether tailoring was worth it. It also has ``price``: how much more the card costs per
        validation row than unconstrained LightGBM trees, which cost ``unconstrained_cost``, with a
        95% interval from ``price_low`` to ``price_high``. They are None if nothing was validated.
    classes_ : ndarray of shape (2,)
        The sorted class labels.

    Examples
    --------
    >>> from boostloss import datasets, scorecard
    >>> X, y, _ = datasets.make_fanning_contours(2000, random_state=0)
    >>> model = ScorecardClassifier(fp=3, fn=7, max_splits=6, monotone={"x1": 1}).fit(X, y)
    >>> model.n_splits_
    6
    >>> bool((scorecard(model).flag(X) == model.predict(X)).all())
    True
    """

    def __init__(
        self,
        *,
        cutoff: float | None = None,
        fp: float | None = None,
        fn: float | None = None,
        tp: float | None = None,
        tn: float | None = None,
        budget: float | None = None,
        min_recall: float | None = None,
        max_fpr: float | None = None,
        min_precision: float | None = None,
        confidence: float | None = None,
        max_splits: int = 20,
        max_features: int | None = 10,
        min_bin_share: float = 0.05,
        monotone: Mapping[Any, int] | None = None,
        special_codes: Sequence[Any] | Mapping[Any, Sequence[Any]] | None = None,
        categorical_features: Sequence[str | int] | None = None,
        loss: Loss | str | Sequence[Loss | str] = "auto",
        pos_label: object = None,
        calibrate: Calibrate = "auto",
        cv: Any = None,
        random_state: Seed = 0,
    ) -> None:
        self.cutoff = cutoff
        self.fp = fp
        self.fn = fn
        self.tp = tp
        self.tn = tn
        self.budget = budget
        self.min_recall = min_recall
        self.max_fpr = max_fpr
        self.min_precision = min_precision
        self.confidence = confidence
        self.max_splits = max_splits
        self.max_features = max_features
        self.min_bin_share = min_bin_share
        self.monotone = monotone
        self.special_codes = special_codes
        self.categorical_features = categorical_features
        self.loss = loss
        self.pos_label = pos_label
        self.calibrate = calibrate
        self.cv = cv
        self.random_state = random_state

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        fp: ArrayLike | None = None,
        fn: ArrayLike | None = None,
        tp: ArrayLike | None = None,
        tn: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Try the losses on validation rows, choose one, and build the card on all rows.

        Parameters
        ----------
        X : array-like or data frame of shape (n_rows, n_features)
            Numbers, text and categories. Any of them may be missing.
        y : array-like of shape (n_rows,)
            Labels of two classes.
        sample_weight : array-like of shape (n_rows,), optional
            The rows' weights, at any scale.
        fp, fn, tp, tn : float or array-like of shape (n_rows,), optional
            The costs that the constructor was not given, each a number or one value per row.
        groups : array-like of shape (n_rows,), optional
            Rows with the same value stay on one side of each validation split.

        Returns
        -------
        self
            If the fit fails or is interrupted, the classifier is left as it was.
        """
        with self._all_or_nothing():
            limits = checked_limits(self.max_splits, self.max_features, self.min_bin_share)
            declared = categorical_positions(_dense(X), self.categorical_features)
            costs = {"fp": fp, "fn": fn, "tp": tp, "tn": tn}
            rows, context = read_training_rows(self, X, y, sample_weight, costs, groups, declared)
            if len(rows) < _FEWEST_ROWS:
                raise ValueError(
                    f"X has too few rows for a scorecard: {len(rows)}. It takes at least "
                    f"{_FEWEST_ROWS}, and a useful card takes hundreds."
                )
            inputs = context.inputs
            reader = Reader(
                rows.X.shape[1],
                None if as_frame(X) is None else inputs.columns,
                inputs.categories or {},
                raw_categories=bool(declared),
                booleans=boolean_columns(X),
            )
            frame, columns = as_frame(X, bool(declared)), reader.columns(rows.X)
            features = features_of(reader, columns, frame, self.monotone, self.special_codes)
            trainer = CardTrainer(reader, features, limits)
            settings = Settings.of(
                self.loss,
                calibrate=self.calibrate,
                cv=self.cv,
                seed=as_seed(self.random_state),
                needs_all_folds=True,  # The price of the limits is measured on all of them.
            )
            result = fit(trainer, rows, context.decision, settings)
            self._keep(result, context)
            self._keep_card(result.model, reader, result.rows)
            if result.trials is None or result.choice is None:
                self.report_ = unpriced(result.report)
            else:
                self.report_ = priced(result.report, result.trials, result.choice.best)
        return self

    def _keep_card(self, table: Table, reader: Reader, rows: Rows) -> None:
        if not table.terms:
            warn(
                "No split within the limits tells the classes apart, so the card has only its "
                "base, and gives every row the same decision. Check monotone, or use more rows."
            )
        # The threshold is left out, as cutoff_ may still be set.
        context = self._context
        card = Scorecard(table.base, None, context.classes, context.positive, table.terms, reader)
        columns = reader.columns(rows.X)
        known = KnownRows.of(table.terms, columns, rows.y, rows.sample_weight)
        self._card = with_known_rows(card, known)
        self.n_splits_ = table.n_splits

    def _margin(self, X: Any) -> Floats:
        reader = self._card.reader
        features = read_features(self, self._context.inputs, _dense(X), reader.raw_categories)
        columns = reader.columns(features, as_frame(X, reader.raw_categories))
        return total_points(self._card.base, self._card.terms, columns)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def _dense(X: Any) -> Any:
    if scipy.sparse.issparse(X):
        raise TypeError("A ScorecardClassifier takes no sparse matrix. Pass X.toarray().")
    return X
