"""The base class of all classifiers, which turns margins into probabilities and decisions."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, log_expit, logit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from boostloss._stored import upgraded_classifier
from boostloss.callers.sklearn import is_temperature_scaling, search_by_own_score
from boostloss.data.checks import (
    Array,
    Features,
    Floats,
    as_cutoff,
    as_sample_weight,
    check_lengths,
)
from boostloss.data.columns import Frame
from boostloss.data.inputs import Inputs
from boostloss.data.labels import check_not_recoded, class_indices, last_step
from boostloss.data.rows import Rows
from boostloss.decisions.costs import COST_NAMES, Costs, Flags
from boostloss.decisions.thresholds import KINDS, expected_costs
from boostloss.estimators.arguments import GivenCosts, read_cost_columns
from boostloss.hosts._interrupts import keeping_interrupts
from boostloss.hosts.record import ModelContext
from boostloss.losses.base import Loss
from boostloss.selection.fit import FitResult
from boostloss.selection.settings import Calibrate
from boostloss.selection.trainer import Data, Model


def _has_one_cutoff(classifier: DecisionClassifier) -> bool:
    if hasattr(classifier, "_context"):
        is_by_row = classifier._context.decision.per_row
    else:  # CalibratedClassifierCV chooses the method to call before it fits.
        is_by_row = any(isinstance(getattr(classifier, name), str) for name in COST_NAMES)
    if is_by_row:
        raise AttributeError("With costs by row there is no one cutoff. Use predict_proba.")
    return True


class DecisionClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A binary classifier that says ``pos_label`` where acting is expected to cost less.

    A subclass reads its arguments, calls `selection.fit.fit`, and passes the result to `_keep`.
    """

    loss: object
    cutoff: float | None
    fp: float | str | None
    fn: float | str | None
    pos_label: object
    classes_: Array
    _context: ModelContext
    # Older pickles lack what follows.
    tp: float | str | None = None
    tn: float | str | None = None
    calibrate: Calibrate = False
    budget: float | None = None
    min_recall: float | None = None
    max_fpr: float | None = None
    min_precision: float | None = None
    confidence: float | None = None

    # Unlike sample_weight, a cost can only be meant for this classifier, so it asks for them.
    __metadata_request__fit: ClassVar[dict[str, bool]] = dict.fromkeys(COST_NAMES, True)
    __metadata_request__predict: ClassVar[dict[str, bool]] = dict.fromkeys(COST_NAMES, True)
    __metadata_request__score: ClassVar[dict[str, bool]] = dict.fromkeys(COST_NAMES, True)

    def _margin(self, X: Features) -> Floats:
        """Return the log-odds of the positive class, before calibration."""
        raise NotImplementedError

    def _features_of(self, frame: Frame, inputs: Inputs) -> Features:
        """Return a frame's values in the form that the model reads. Its names are checked."""
        return inputs.read(frame.to_native(), frame)

    def _must_flag(self, X: Features) -> Flags | bool:
        """Return the rows that are flagged whatever their probability is."""
        return False

    @contextmanager
    def _all_or_nothing(self) -> Iterator[None]:
        """Leave the classifier as it was if the fit inside this block fails or is interrupted."""
        before = dict(vars(self))
        try:
            with keeping_interrupts():
                yield
        except BaseException:
            self.__dict__ = before
            raise

    @property
    def cutoff_(self) -> float | None:
        """The probability above which it predicts ``pos_label``. None if costs differ by row."""
        return self._context.decision.cutoff

    @cutoff_.setter
    def cutoff_(self, cutoff: float) -> None:
        if self._context.decision.per_row:
            raise ValueError("With costs by row, each row has its own cutoff, and none can be set.")
        decision = replace(self._context.decision, cutoff=as_cutoff(cutoff))
        self._context = replace(self._context, decision=decision)
        self._update_model()

    @property
    def context_(self) -> ModelContext:
        """The classes, decision, calibration and inputs, for boostloss's own use."""
        return self._context

    def _update_model(self) -> None:
        """Write the current decision and calibration into the underlying model."""

    def _keep(self, result: FitResult[Model, Data], context: ModelContext) -> None:
        """Set the fitted attributes from the result of a fit."""
        learned = replace(context, decision=result.decision, calibration=result.calibration)
        self._context = learned.with_named_costs_by_row()
        self.loss_: Loss | None = result.candidate.loss
        self.blend_ = result.candidate.blend
        self.n_iter_ = result.rounds
        self.candidates_ = result.table
        self.report_ = result.report

    def _log_odds(self, X: Features) -> Floats:
        check_is_fitted(self, "n_iter_")
        # Some hosts refuse a batch without rows, such as a quiet hour's.
        is_empty = getattr(X, "shape", ())[:1] == (0,)
        return np.empty(0) if is_empty else self._context.log_odds(self._margin(X))

    def _probability(self, X: Features) -> Floats:
        return np.asarray(expit(self._log_odds(X)))

    def _forecast(
        self, X: Features, given: GivenCosts, y: ArrayLike | None = None
    ) -> tuple[Floats, Costs | None]:
        """Return the rows' probabilities and their costs."""
        check_is_fitted(self, "n_iter_")
        # The costs come first, as a model's complaint about a NaN would not name their column.
        named = read_cost_columns(X, self._context.cost_columns, given)
        probability = self._probability(X)
        costs = self._context.decision.costs_of(len(probability), named, {"X": X, "y": y})
        return probability, costs

    def predict_proba(self, X: Features) -> Floats:
        """Predict each class's probability.

        Parameters
        ----------
        X : array-like or data frame of shape (n_rows, n_features)
            The features, as in `fit`.

        Returns
        -------
        ndarray of shape (n_rows, 2)
            One column for each of ``classes_``.
        """
        positive = self._probability(X)
        table = np.empty((len(positive), 2))
        table[:, self._context.positive] = positive
        np.subtract(1, positive, out=table[:, 1 - self._context.positive])
        return table

    def predict_log_proba(self, X: Features) -> Floats:
        """Predict the logarithm of each class's probability.

        Parameters
        ----------
        X : array-like or data frame of shape (n_rows, n_features)
            The features, as in `fit`.

        Returns
        -------
        ndarray of shape (n_rows, 2)
            One column for each of ``classes_``.
        """
        log_odds = self._log_odds(X) * (1 if self._context.positive else -1)
        return np.asarray(log_expit(np.column_stack([-log_odds, log_odds])))

    @available_if(_has_one_cutoff)  # type: ignore[untyped-decorator]
    def decision_function(self, X: Features) -> Floats:
        """Measure each row's log-odds from those of the cutoff. Not available with costs by row.

        Parameters
        ----------
        X : array-like or data frame of shape (n_rows, n_features)
            The features, as in `fit`.

        Returns
        -------
        ndarray of shape (n_rows,)
            Positive where ``classes_[1]`` is predicted.
        """
        from_cutoff = self._log_odds(X) - logit(self.cutoff_)
        from_cutoff = np.where(self._must_flag(X), np.abs(from_cutoff), from_cutoff)
        if self.cutoff_ != 0.5 and is_temperature_scaling():
            raise ValueError(
                "Temperature scaling takes decision_function for log-odds, but it is measured from "
                f"the cutoff, {self.cutoff_:.3g}. Use method='sigmoid', which has an intercept, or "
                "this classifier's own calibrate=True."
            )
        return np.asarray(from_cutoff * (1 if self._context.positive else -1))

    def predict(
        self,
        X: Features,
        *,
        fp: ArrayLike | None = None,
        fn: ArrayLike | None = None,
        tp: ArrayLike | None = None,
        tn: ArrayLike | None = None,
    ) -> Array:
        """Predict ``pos_label`` where its probability exceeds the cutoff, and else the other class.

        Parameters
        ----------
        X : array-like or data frame of shape (n_rows, n_features)
            The features, as in `fit`.
        fp, fn, tp, tn : float or array-like of shape (n_rows,), optional
            These rows' costs, which give each row its own cutoff. A cost that names a column is
            read from X, and one that `fit` got as an array must be given. The others default to
            their values in `fit`.

        Returns
        -------
        ndarray of shape (n_rows,)
            One of ``classes_`` for each row.
        """
        probability, costs = self._forecast(X, {"fp": fp, "fn": fn, "tp": tp, "tn": tn})
        flagged = self._context.decision.act(probability, costs) | self._must_flag(X)
        return np.asarray(self.classes_.take(flagged if self._context.positive else ~flagged))

    def score(
        self,
        X: Features,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        fp: ArrayLike | None = None,
        fn: ArrayLike | None = None,
        tp: ArrayLike | None = None,
        tn: ArrayLike | None = None,
    ) -> float:
        """Compute minus the mean cost of the decisions, so that higher is better.

        Parameters
        ----------
        X : array-like or data frame of shape (n_rows, n_features)
            The features, as in `fit`.
        y : array-like of shape (n_rows,)
            The true classes.
        sample_weight : array-like of shape (n_rows,), optional
            The rows' weights in the mean.
        fp, fn, tp, tn : float or array-like of shape (n_rows,), optional
            These rows' costs, as in `predict`.

        Returns
        -------
        float
            In money if there are costs. With only a cutoff c, a false positive costs c and a false
            negative 1 - c. With a budget, the best of these rows are flagged up to that share, so
            that models compete on equal terms; without costs, each missed positive then costs 1.
            Tied rows share what is left of the budget. Likewise ``max_fpr`` and
            ``min_precision`` count the missed positives, and ``min_recall`` the false alarms, once
            these rows meet the target.
        """
        probability, costs = self._forecast(X, {"fp": fp, "fn": fn, "tp": tp, "tn": tn}, y)
        labels = (class_indices(y, self.classes_) == self._context.positive).astype(np.float64)
        check_lengths(y=labels, X=probability)
        rows = Rows(labels, as_sample_weight(sample_weight, labels), costs=costs)
        decision = self._context.decision
        if (target := decision.target) is not None:
            chances = target.flags(np.where(self._must_flag(X), 1.0, probability), rows)
            return -rows.mean(expected_costs(target.mistakes(rows), labels, chances))
        flagged = decision.act(probability, costs) | self._must_flag(X)
        if costs is None:
            assert decision.cutoff is not None
            costs = Costs.at(decision.cutoff)
        return -rows.mean(costs.incurred(labels, flagged))

    def _check_callers(self) -> None:
        """Refuse a tool that recodes ``pos_label``, and a search that scores in mixed units."""
        check_not_recoded(self.pos_label)
        estimator, candidates = search_by_own_score()
        cutoffs = set()
        for candidate in candidates if last_step(estimator) is self else ():
            own = vars(self) | {key.rpartition("__")[2]: each for key, each in candidate.items()}
            is_stated = any(own.get(name) is not None for name in ("cutoff", *COST_NAMES, *KINDS))
            if isinstance(own["loss"], Loss) and not is_stated:
                cutoffs.add(float(f"{own['loss'].cutoff:.9g}"))  # Two widths may round differently.
        if len(cutoffs) > 1:
            raise ValueError(
                f"The losses in this search take the cutoffs {sorted(cutoffs)}, so their scores "
                "are in different units. Set cutoff, or fp and fn, on the classifier."
            )

    def __sklearn_clone__(self) -> Self:
        self._check_callers()
        cloned: Self = super().__sklearn_clone__()
        return cloned

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(upgraded_classifier(state))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags
