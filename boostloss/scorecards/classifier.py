"""A classifier that is a short table of points, within the limits that a committee sets."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import narwhals as nw
import scipy.sparse
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted, validate_data

from boostloss.data.checks import Category, FeaturesLike, Floats, Seed, as_seed, check_lengths
from boostloss.data.columns import as_frame
from boostloss.decisions.costs import Flags
from boostloss.estimators.arguments import read_rows
from boostloss.estimators.base import DecisionClassifier
from boostloss.losses.beta import BetaLoss
from boostloss.scorecards.card import Scorecard
from boostloss.scorecards.decision import with_calibration, with_decision
from boostloss.scorecards.fitting.settings import features_of, limits_of
from boostloss.scorecards.fitting.splits import n_splits
from boostloss.scorecards.fitting.trainer import Binned, CardTrainer, FittedCard
from boostloss.scorecards.known import KnownRows
from boostloss.scorecards.reader import Reader, as_table
from boostloss.scorecards.report import card_report
from boostloss.scorecards.scoring import must_flag, score, with_known_rows
from boostloss.scorecards.table import with_listed_categories
from boostloss.selection.fit import FitResult, fit
from boostloss.selection.settings import Calibrate, CrossValidation, Losses, Settings

_LOG_LOSS = BetaLoss.log_loss()


# scikit-learn reads the parameters from the generated __init__, and supplies the repr.
@dataclass(kw_only=True, eq=False, repr=False)
class ScorecardClassifier(DecisionClassifier):
    """A short table of points, with a pass mark for your decision. `scorecard` gives the table.

    A split gets on the card only if the data show that it is more than noise.

    Parameters
    ----------
    cutoff : float, optional
        Predict the positive class where its probability exceeds this. Without a cutoff, costs or
        a target, it is the loss's cutoff, or 0.5.
    fp, fn, tp, tn : float or str, optional
        In place of a cutoff: the costs of a false positive, a false negative, a true positive and
        a true negative. The last two default to 0. A cost that differs by row is the name of a
        column of X, or an array that goes to `fit`.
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
    max_splits : "auto" or int, default "auto"
        The most splits on the card. A feature with 4 ranges, or 4 groups of categories, has 3.
        "auto" means 20, or as many as ``bins`` needs.
    max_features : int or None, default 10
        The most features on the card.
    min_bin_share : "auto", float or dict by column, default "auto"
        The least share of the rows, by sample weight, in each range or group of categories. "auto"
        means 5%, or down to 1% where the evidence is overwhelming. A number is a hard limit,
        also on ``bins``.
    monotone : dict, optional
        By a column's name or position: 1 if the chance of the positive class may only rise with
        it, -1 if it may only fall, and 0 if it may turn freely. Any other numeric or ordered
        feature turns only where the data clearly show it.
    bins : dict or Scorecard, optional
        By column: a list of edges, each the highest number in its range; a list of groups of
        categories; or "auto", which puts the feature on the card with bins of the fit's choosing.
        `Scorecard.bins` gives a card's bins in this form. Or an earlier card, whose bins and
        constraints are all kept, with new points.
    special_codes : list, or dict of lists by column, optional
        Values such as -999 or "NOHIT" that get a bin each, as missing values do. Such bins stand
        outside ``monotone`` and ``min_bin_share``. With little evidence, their points are neutral.
    categorical_features : list of str or int, optional
        Columns of numbers that are categories, also if they are held as text. Other text and
        categorical dtypes always are.
    loss : Loss, "auto" or list of them, default log-loss
        A single `Loss` is used as given. "auto" tries a tailored loss against log-loss on
        validation rows, which seldom pays for a card. So do the losses in a list.
    pos_label : optional
        The class that you act on. Needed unless the classes are 0 and 1, -1 and 1, or False and
        True.
    calibrate : "auto" or bool, default "auto"
        Whether to correct `predict_proba` by an increasing map that is fitted on validation rows.
        "auto" does so for a tailored loss, and after a search whose winner is clearly off. A
        decision moves only as far as validation shows it to be wrong.
    cv : int, splitter or iterable of splits, optional
        How to validate, as in `TailoredClassifier`. The choice is refitted on all rows.
    random_state : int or None, default 0
        Seeds the validation split. The same rows give the same card, also with None.

    Attributes
    ----------
    loss_ : Loss
        What it was trained with. ``BetaLoss(0, 0)`` is log-loss.
    n_splits_ : int
        The splits on the card.
    candidates_ : dict of lists
        The validation results, ready for ``pandas.DataFrame``; lower costs are better.
    report_ : FitReport
        What is on the card, what each limit kept off, and whether tailoring was worth it. It also
        has ``price``: how much more the card costs per validation row than unconstrained LightGBM
        trees, which cost ``unconstrained_cost``, with a 95% interval from ``price_low`` to
        ``price_high``. They are None unless something was validated, as with ``cv=3``.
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

    cutoff: float | None = None
    fp: float | str | None = None
    fn: float | str | None = None
    tp: float | str | None = None
    tn: float | str | None = None
    budget: float | None = None
    min_recall: float | None = None
    max_fpr: float | None = None
    min_precision: float | None = None
    confidence: float | None = None
    max_splits: int | str = "auto"
    max_features: int | None = 10
    min_bin_share: float | str | Mapping[Any, float | str] = "auto"
    monotone: Mapping[Any, int] | None = None
    bins: Mapping[Any, Sequence[Any] | str] | Scorecard | None = None
    special_codes: Sequence[Category] | Mapping[Any, Sequence[Category]] | None = None
    categorical_features: Sequence[str | int] | None = None
    loss: Losses = _LOG_LOSS
    pos_label: object = None
    calibrate: Calibrate = "auto"
    cv: CrossValidation = None
    random_state: Seed = 0

    def fit(
        self,
        X: FeaturesLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        fp: ArrayLike | None = None,
        fn: ArrayLike | None = None,
        tp: ArrayLike | None = None,
        tn: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Choose the splits and fit their points.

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
            may_list = self.bins is not None or self.categorical_features is not None
            table = self._checked(X, may_list, reset=True)
            costs = {"fp": fp, "fn": fn, "tp": tp, "tn": tn}
            rows, context = read_rows(self, X, y, sample_weight, costs, groups)
            check_lengths(X=range(table.shape[0]), y=rows.y)
            frame = as_frame(X)
            names = None if frame is None else list(map(str, frame.columns))
            reader = Reader(table.shape[1], names, {})
            pos_label = context.classes[context.positive]
            features = features_of(self.get_params(deep=False), reader.labels, pos_label)
            limits = limits_of(self.max_splits, self.max_features, features)
            seed = as_seed(self.random_state) or 0
            settings = Settings.of(self.loss, calibrate=self.calibrate, cv=self.cv, seed=seed)

            trainer, rows = CardTrainer.for_table(table, rows, features, limits)
            result = fit(trainer, rows, context.decision, settings)

            self._keep(result, context)
            self._card = self._card_of(trainer, result, reader)
            self.n_splits_ = n_splits(result.model.data.sample, result.model.fit.splits)
            self.report_ = card_report(self._card, result)
        return self

    def _checked(self, X: FeaturesLike, has_categories: bool, *, reset: bool) -> FeaturesLike:
        if scipy.sparse.issparse(X):
            raise TypeError("A ScorecardClassifier takes no sparse matrix. Pass X.toarray().")
        table = as_table(X, has_categories, {})
        native = nw.to_native(table, pass_through=True)
        validate_data(self, native, reset=reset, skip_check_array=True)
        return table

    def _card_of(
        self, trainer: CardTrainer, result: FitResult[FittedCard, Binned], reader: Reader
    ) -> Scorecard:
        context = self._context
        model = result.model
        rows = result.rows
        terms = []
        places = []
        for index in model.fit.splits:
            term, place_by_code = trainer.term(model, index)
            terms.append(term)
            places.append(place_by_code.take(rows.X[:, index]))
        features = [coding.feature for coding in trainer.codings]
        named = {f.position: (f.categories, False) for f in features if f.categories is not None}
        reader = replace(reader, categories=named, raw_categories=bool(named))
        card = Scorecard(model.base, None, context.classes, context.positive, tuple(terms), reader)
        known = KnownRows.of(places, rows.y, rows.weight, trainer.frequency(rows))
        card = with_known_rows(with_listed_categories(card), known)
        # Unless it was asked for, a tailored card's calibration only serves to keep its decision.
        if result.candidate.is_tailored and self.calibrate is not True:
            return card
        if result.calibration is None:
            return replace(card, line=(1.0, 0.0))
        return with_calibration(card, result.calibration)

    @property
    def card_(self) -> Scorecard:
        """The card with the current cutoff. It is internal: users get it from `scorecard`."""
        check_is_fitted(self, "n_iter_")
        return with_decision(self._card, self._context)

    def _margin(self, X: FeaturesLike) -> Floats:
        self._checked(X, self._card.reader.raw_categories, reset=False)
        return score(self._card, X).total

    def _must_flag(self, X: FeaturesLike) -> Flags:
        columns = self._card.reader.read(X)
        places = (term.places(columns.of(term)) for term in self._card.terms)
        return must_flag(self._card, places, columns.n_rows)

    def __getstate__(self) -> dict[str, object]:
        state: dict[str, object] = super().__getstate__()
        return state | {"_card": self.card_} if "_card" in state else state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
