"""A linear logit model fitted to a tailored loss."""

from __future__ import annotations

import copy
import warnings
from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_array, check_scalar

from boostloss._rows import Rows
from boostloss._validation import Floats, as_positive
from boostloss.boosting._arguments import check_loss
from boostloss.decisions.calibration import calibration_for
from boostloss.estimators._irls import Problem, solve, solve_for_cutoff
from boostloss.estimators.arguments import read_features, read_training_rows
from boostloss.estimators.base import DecisionClassifier
from boostloss.losses.base import Loss
from boostloss.losses.beta import BetaLoss
from boostloss.selection import constants
from boostloss.selection.aim import Aim
from boostloss.selection.calibrating import check_can_calibrate
from boostloss.selection.folds import Folds
from boostloss.selection.out_of_fold import rescaled
from boostloss.selection.splitting import splits_of
from boostloss.selection.targets import (
    check_enough_rows,
    check_independent,
    held_out,
    meeting_target,
)

_WARNINGS = {
    "unbounded": "The loss keeps falling as the coefficients grow: the classes are separable, in "
    "some direction or near the cutoff. The boundary is usable, but the probabilities are too "
    "extreme. Set l2 above 0, or use a wider loss.",
    "runaway": "The coefficients ran away: the fit rests on a few rows near the cutoff, and gives "
    "extreme probabilities that the data do not support. It may do badly on new rows. "
    "Raise l2, or use a wider loss or fewer features.",
    "unfinished": "The fit did not converge. Raise max_iter, set l2 above 0, or use a wider loss.",
}
_PENALIZED_INSTEAD = (
    "The classes are separable in some direction, or nearly so, and the coefficients of logistic "
    "regression ran away. It was fitted with a light penalty instead. Set l2 above 0 to choose the "
    "penalty yourself, or loss=BetaLoss.log_loss() to have none."
)


def _lightly_penalized(problem: Problem, total_weight: float) -> Problem:
    """With l2=1 on the standardised features, or less if the weights are small numbers."""
    strength = 1 / max(total_weight, problem.effective_rows)
    return replace(problem, penalty=np.append(np.full(len(problem.penalty) - 1, strength), 0))


def _standardized(X: Floats, share: Floats) -> tuple[Floats, Floats, Floats]:
    """Columns of mean 0 and mean size 1, then one of ones; with the means and scales."""
    design = np.empty((len(X), X.shape[1] + 1))
    features, design[:, -1] = design[:, :-1], 1
    np.subtract(X, X[0], out=features)  # This makes a constant column exactly zero.
    centre = share @ features
    features -= centre
    # The mean absolute value cannot overflow or underflow as the squares can.
    blocks = [slice(start, start + 8192) for start in range(0, len(X), 8192)]
    scale = np.sum([share[rows] @ np.abs(features[rows]) for rows in blocks], axis=0)
    scale[scale <= 1e-14 * np.abs(X[0])] = np.inf  # These are constant but for rounding.
    features /= scale
    return design, X[0] + centre, scale


class TailoredLinearClassifier(DecisionClassifier):
    """Logistic regression, tailored to the cutoff at which you act where that pays.

    The model is linear in the log-odds, and minimises a proper loss by iteratively reweighted
    least squares (Buja, Stuetzle and Shen, 2005).

    Parameters
    ----------
    loss : Loss, optional
        The loss to minimise, used as given. By default, both logistic regression and
        ``BetaLoss.from_cutoff(cutoff)`` are fitted, and logistic regression is kept unless the
        other clearly does better near the cutoff on rows that were left out.
    cutoff : float, optional
        Predict the positive class where its probability exceeds this. Without a cutoff or costs,
        it is the loss's own cutoff, or 0.5.
    fp, fn, tp, tn : float, optional
        In place of a cutoff: the costs of a false positive, a false negative, a true positive and
        a true negative. The last two default to 0. Costs that differ by row go to `fit`.
    budget : float, optional
        The share of rows that may be flagged, such as 0.05. The cutoff that flags this share is
        learned from out-of-fold predictions. It may be combined with costs.
    min_recall, max_fpr : float, optional
        In place of all those: the share of the positives to catch, or of the negatives that may be
        flagged. The cutoff that does so on average is learned. Sample weights count.
    confidence : float, optional
        Meet ``min_recall`` or ``max_fpr`` in at least this share of fits, such as 0.95. A quarter
        of the rows or more then only set the cutoff.
    pos_label : optional
        The class that the cutoff applies to. Needed unless the classes are 0 and 1, -1 and 1, or
        False and True.
    calibrate : bool, default=False
        Correct `predict_proba` by an increasing map that is fitted on out-of-fold predictions.
        With one fixed cutoff, it changes no decision.
    l2 : float, default=0
        Adds ``l2 / 2 * sum(coef_ ** 2)`` to the sum of ``loss.normalized()`` over the rows; it is
        1 / C of ``LogisticRegression``. If neither ``loss`` nor ``l2`` is set and logistic
        regression itself runs away, it gets a light penalty, and a warning says so.
    max_iter : int, default=100
        The most steps for each width of the loss.
    tol : float, default=1e-6
        The relative size of a step at which to stop.

    Attributes
    ----------
    coef_, intercept_ : ndarray of shape (1, n_features) and (1,)
        The log-odds of ``classes_[1]``.
    loss_ : Loss
        The loss that was fitted. ``BetaLoss(0, 0)`` is logistic regression.
    classes_ : ndarray of shape (2,)
        The sorted class labels.
    n_iter_ : int
        The steps that the fit to ``loss_`` took, over all its stages.
    loss_curve_ : list of float
        The mean penalised loss, at the start of the last stage and after each of its steps.
        Lower is better.

    Examples
    --------
    >>> from boostloss.datasets import make_fanning_contours
    >>> X, y, _ = make_fanning_contours(4000, random_state=0)
    >>> TailoredLinearClassifier(cutoff=0.3).fit(X, y).loss_
    BetaLoss(a=2.91545, b=6.80272)
    """

    loss: Loss | None

    def __init__(
        self,
        loss: Loss | None = None,
        *,
        cutoff: float | None = None,
        fp: float | None = None,
        fn: float | None = None,
        tp: float | None = None,
        tn: float | None = None,
        budget: float | None = None,
        min_recall: float | None = None,
        max_fpr: float | None = None,
        confidence: float | None = None,
        pos_label: object = None,
        calibrate: bool = False,
        l2: float = 0.0,
        max_iter: int = 100,
        tol: float = 1e-6,
    ) -> None:
        self.loss = loss
        self.cutoff = cutoff
        self.fp = fp
        self.fn = fn
        self.tp = tp
        self.tn = tn
        self.budget = budget
        self.min_recall = min_recall
        self.max_fpr = max_fpr
        self.confidence = confidence
        self.pos_label = pos_label
        self.calibrate = calibrate
        self.l2 = l2
        self.max_iter = max_iter
        self.tol = tol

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
    ) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
            Dense, finite numbers.
        y : array-like of shape (n_rows,)
            Labels of two classes.
        sample_weight : array-like of shape (n_rows,), optional
            A weight of 2 gives the same model as holding the row twice.
        fp, fn, tp, tn : float or array-like of shape (n_rows,), optional
            The costs that the constructor was not given, each a number or one value per row. If
            they differ by row, the default loss is log-loss, which serves every cutoff.

        Returns
        -------
        self
            If the fit fails or is interrupted, the classifier is left as it was.

        Warns
        -----
        ConvergenceWarning
            If the coefficients ran away, or ``max_iter`` steps were too few.
        """
        with self._all_or_nothing():
            costs = {"fp": fp, "fn": fn, "tp": tp, "tn": tn}
            rows, self._context = read_training_rows(self, X, y, sample_weight, costs, None)
            rows = replace(rows, X=self._dense(rows.X))
            target = self._context.decision.target
            unseen = None
            if target is not None and target.confidence is not None:
                check_independent(target, rows)
                chosen = held_out(target, rows, seed=0)
                unseen = rows.take(chosen)
                rows = rows.take(~chosen)
            for problem in self._solve_for_decision(rows):
                warnings.warn(problem, ConvergenceWarning, stacklevel=2)
            if self.calibrate:
                check_can_calibrate(rows)
                self._calibrate(self._out_of_fold(rows, on_final_scale=False))
            if unseen is not None:
                self._meet_target(self._scored(unseen))
            elif target is not None:
                self._meet_target(self._out_of_fold(rows, on_final_scale=True), self._scored(rows))
        return self

    def _calibrate(self, unseen: Rows) -> None:
        self._context = replace(
            self._context, calibration=calibration_for(self._context.decision, unseen)
        )

    def _meet_target(self, *parts: Rows) -> None:
        calibrated = [
            replace(each, prediction=self._context.log_odds(each.prediction)) for each in parts
        ]
        self._context = replace(
            self._context, decision=meeting_target(self._context.decision, *calibrated)
        )

    def _solve_for_decision(self, rows: Rows) -> list[str]:
        decision = self._context.decision
        if decision.target is None or decision.per_row or self.loss is not None:
            return self._solve(rows, self.loss, decision.cutoff)
        # Logistic regression shows where the target is met. It stays unless it ranks clearly worse.
        plain = copy.copy(self)
        problems = plain._solve(rows, None, None)
        margin = plain._margin_of(rows.X)
        aim = Aim.of(decision, rows).located(margin, rows)
        own_problems = self._solve(rows, None, aim.cutoff)
        before, after = (aim.outcome([each], rows) for each in (margin, self._margin_of(rows.X)))
        savings = before.smoothed - after.smoothed
        if rows.mean(savings) > constants.EVIDENCE * rows.standard_error(savings):
            return own_problems
        self.__dict__ = plain.__dict__
        return problems

    def _scored(self, rows: Rows) -> Rows:
        return replace(rows, X=None, prediction=self._margin_of(rows.X))

    def _out_of_fold(self, rows: Rows, *, on_final_scale: bool) -> Rows:
        """Validation rows, with the margins of the same model fitted to the other rows."""
        folds = Folds(rows, splits_of(rows, None, seed=0))
        if (target := self._context.decision.target) is not None and on_final_scale:
            check_enough_rows(target, folds.validation_rows() if folds else None, "validation rows")
        # The folds must not choose a loss of their own.
        loss = self.loss if self.loss_ == BetaLoss.log_loss() else self.loss_
        fold_model = copy.copy(self)
        margins = []
        for fold in range(len(folds)):
            seen = folds.training(fold)
            fold_model._solve(seen, loss, None)
            margin = fold_model._margin_of(folds.validation(fold).X)
            if on_final_scale:
                margin = rescaled(margin, fold_model._scored(seen), self._margin_of(seen.X))
            margins.append(margin)
        return replace(folds.validation_rows(), prediction=np.concatenate(margins))

    def _dense(self, features: Any) -> Floats:
        return np.asarray(check_array(features, dtype=np.float64, input_name="X", estimator=self))

    def _solve(self, rows: Rows, given: Loss | None, cutoff: float | None) -> list[str]:
        """Set the coefficients. Returns what went wrong, for the caller to warn of.

        Without a ``given`` loss it is log-loss or, if that pays, the one for the ``cutoff``.
        """
        problems = []
        X, labels, weight = rows.X, rows.y, rows.sample_weight
        loss = None if given is None else check_loss(given)
        check_scalar(self.max_iter, "max_iter", Integral, min_val=1)
        tol, l2 = as_positive(self.tol, "tol"), self.l2 and as_positive(self.l2, "l2")
        if weight is None:
            weight = np.ones(len(labels))
        elif not weight.min():
            X, labels, weight = X[weight > 0], labels[weight > 0], weight[weight > 0]

        share = weight / weight.sum()
        design, centre, scale = _standardized(X, share)
        penalty = np.append(l2 / weight.sum() / scale / scale, 0)
        problem = Problem(design, labels, share, penalty)
        if loss is None and cutoff is not None:
            loss, fit = solve_for_cutoff(problem, cutoff, tol, self.max_iter)
        else:
            loss = loss or BetaLoss.log_loss()
            fit = solve(problem, loss, tol, self.max_iter)
        if given is None and not l2 and fit.outcome in ("unbounded", "runaway"):
            problems.append(_PENALIZED_INSTEAD)
            fit = solve(_lightly_penalized(problem, weight.sum()), loss, tol, self.max_iter)
        if fit.outcome != "converged":
            problems.append(_WARNINGS[fit.outcome])
        coefficients = fit.coefficients * (1 if self._context.positive else -1)
        self.coef_ = (coefficients[:-1] / scale)[None, :]
        self.intercept_ = coefficients[-1] - self.coef_ @ centre
        self._feature_means = centre
        self.loss_ = loss
        self.loss_curve_ = fit.losses
        self.n_iter_ = fit.n_iter
        return problems

    def _margin(self, X: Any) -> Floats:
        return self._margin_of(self._dense(read_features(self, self._context.inputs, X)))

    def _margin_of(self, X: Floats) -> Floats:
        return np.asarray(
            (X @ self.coef_[0] + self.intercept_) * (1 if self._context.positive else -1)
        )
