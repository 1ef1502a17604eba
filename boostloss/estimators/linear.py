"""The linear classifier, and its `Trainer`, which scales the features and sets the penalties."""

from __future__ import annotations

import warnings
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array, hstack, issparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_array, check_scalar
from sklearn.utils.sparsefuncs import min_max_axis

from boostloss.data.checks import Features, Floats, Seed, as_positive, as_seed
from boostloss.data.columns import Frame
from boostloss.data.inputs import Inputs
from boostloss.data.rows import Rows, effective_size
from boostloss.estimators._irls import LOG_LOSS, ROUGH, Problem, Solution, descend, has_run_away
from boostloss.estimators.arguments import read_features, read_training_rows
from boostloss.estimators.base import DecisionClassifier
from boostloss.losses.base import Loss
from boostloss.selection.fit import fit
from boostloss.selection.settings import Calibrate, CrossValidation, Losses, Settings
from boostloss.selection.trainer import Run, Trainer

# A fit that runs away gets these in turn until one holds it, as an l2 on standardised features.
_PENALTIES_FOR_RUNAWAYS = (1, 10, 100)
_FEW_COLUMNS = 100  # So few cannot show that the default penalty is too light.
_TINY = 1e-300  # This keeps a constant column from dividing zero by zero.
_PENALISED = "The fit diverged on nearly separable classes, so it got a light penalty. Raise l2."


class TailoredLinearClassifier(DecisionClassifier):
    """Logistic regression, tailored to the cutoff at which you act where that pays.

    The model is linear in the log-odds, and minimises a proper loss by iteratively reweighted
    least squares (Buja, Stuetzle and Shen, 2005).

    Parameters
    ----------
    loss : "auto", Loss or list of them, optional
        By default, or with "auto", a tailored loss challenges logistic regression, which stays
        unless that loss clearly costs less on validation rows. A challenger gets a light penalty,
        of l2=1 on standardised features. The losses in a list compete in the same way, and a single
        `Loss` is used as given.
    cutoff : float, optional
        Predict the positive class where its probability exceeds this. Without a cutoff or costs,
        it is the loss's own cutoff, or 0.5.
    fp, fn, tp, tn : float or str, optional
        In place of a cutoff: the costs of a false positive, a false negative, a true positive and
        a true negative. The last two default to 0. A cost that differs by row is the name of a
        column of X, or an array that goes to `fit`.
    budget : float, optional
        The share of rows that may be flagged, such as 0.05. The cutoff that flags this share is
        learned from out-of-fold predictions. It may be combined with costs.
    min_recall, max_fpr : float, optional
        In place of all those: the share of the positives to catch, or of the negatives that may be
        flagged. The cutoff that does so on average is learned. Sample weights count.
    min_precision : float, optional
        Instead, flag as many rows as possible with at least this precision on average.
    confidence : float, optional
        Meet one of those three targets in at least this share of fits, such as 0.95. A quarter
        of the rows or more then only set the cutoff.
    pos_label : optional
        The class that the cutoff applies to. Needed unless the classes are 0 and 1, -1 and 1, or
        False and True.
    calibrate : "auto" or bool, default "auto"
        Whether to correct `predict_proba` by an increasing map that is fitted on validation rows.
        "auto" does so for a tailored loss, and for a winning logistic regression that is clearly
        off. A decision moves only as far as validation shows it to be wrong.
    l2 : float, optional
        Adds ``l2 / 2 * sum(coef_ ** 2)`` to the sum of ``loss.normalized()`` over the rows; it is
        1 / C of ``LogisticRegression``. With 0 there is no penalty, unless the coefficients would
        diverge; a warning then says so. The default is 1, as in ``LogisticRegression``, with three
        exceptions: a column of two values counts as 0 and 1, a column that spreads over less than
        1 counts by its spread, and hundreds of columns that overfit get a heavier penalty.
    max_iter : int, default=100
        The most steps for each width of the loss.
    tol : float, default=1e-6
        The relative change in the log-odds at which to stop.
    cv : int, splitter or iterable of splits, optional
        How to validate, as in `TailoredClassifier`. The choice is refitted on all rows.
    random_state : int or None, default=0
        Seeds the validation split. The same rows then give the same model.

    Attributes
    ----------
    coef_, intercept_ : ndarray of shape (1, n_features) and (1,)
        The log-odds of ``classes_[1]``, which give the decisions also after a calibration.
    loss_ : Loss
        The loss that was fitted. ``BetaLoss(0, 0)`` is logistic regression.
    candidates_ : dict of lists
        The validation results, ready for ``pandas.DataFrame``; lower costs are better.
    report_ : FitReport
        Whether tailoring was worth it. It prints in plain words.
    classes_ : ndarray of shape (2,)
        The sorted class labels.
    n_iter_ : int
        The steps that the last stage of the fit took.
    loss_curve_ : list of float
        The mean penalised loss, at the start of the last stage and after each of its steps.
        Lower is better.

    Examples
    --------
    >>> from boostloss.datasets import make_fanning_contours
    >>> X, y, _ = make_fanning_contours(4000, random_state=0)
    >>> TailoredLinearClassifier(cutoff=0.3).fit(X, y).report_.tailored
    True
    """

    # Older pickles lack these.
    cv: CrossValidation = None
    random_state: Seed = 0

    def __init__(
        self,
        loss: Losses | None = None,
        *,
        cutoff: float | None = None,
        fp: float | str | None = None,
        fn: float | str | None = None,
        tp: float | str | None = None,
        tn: float | str | None = None,
        budget: float | None = None,
        min_recall: float | None = None,
        max_fpr: float | None = None,
        min_precision: float | None = None,
        confidence: float | None = None,
        pos_label: object = None,
        calibrate: Calibrate = "auto",
        l2: float | None = None,
        max_iter: int = 100,
        tol: float = 1e-6,
        cv: CrossValidation = None,
        random_state: Seed = 0,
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
        self.min_precision = min_precision
        self.confidence = confidence
        self.pos_label = pos_label
        self.calibrate = calibrate
        self.l2 = l2
        self.max_iter = max_iter
        self.tol = tol
        self.cv = cv
        self.random_state = random_state

    def fit(
        self,
        X: Features,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        fp: ArrayLike | None = None,
        fn: ArrayLike | None = None,
        tp: ArrayLike | None = None,
        tn: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
            Finite numbers. Time and memory grow with the number of non-zero values.
        y : array-like of shape (n_rows,)
            Labels of two classes.
        sample_weight : array-like of shape (n_rows,), optional
            For a given loss and before any calibration, a weight of 2 gives the same coefficients
            as holding the row twice.
        fp, fn, tp, tn : float or array-like of shape (n_rows,), optional
            The costs that the constructor was not given, each a number or one value per row.
        groups : array-like of shape (n_rows,), optional
            Rows with the same value stay on one side of each validation split.

        Returns
        -------
        self
            If the fit fails or is interrupted, the classifier is left as it was.

        Warns
        -----
        ConvergenceWarning
            If the coefficients diverged, or ``max_iter`` steps were too few.
        """
        with self._all_or_nothing():
            costs = {"fp": fp, "fn": fn, "tp": tp, "tn": tn}
            rows, context = read_training_rows(self, X, y, sample_weight, costs, groups)
            rows = replace(rows, X=self._numbers(rows.X))
            settings = Settings.of(
                "auto" if self.loss is None else self.loss,
                blend=0.0,
                calibrate=self.calibrate,
                cv=self.cv,
                seed=as_seed(self.random_state) or 0,
            )
            trainer = _Trainer(
                self.l2 and as_positive(self.l2, "l2"),
                as_positive(self.tol, "tol"),
                check_scalar(self.max_iter, "max_iter", Integral, min_val=1),
                settings.competes,
            )
            result = fit(trainer, rows, context.decision, settings)
            self._keep(result, context)
            solution = result.model
            if solution.warning:
                warnings.warn(solution.warning, ConvergenceWarning, stacklevel=2)
            self.coef_ = self._sign * solution.coefficients[None, :-1]
            self.intercept_ = self._sign * solution.coefficients[-1:]
            self.loss_curve_ = solution.losses
            self.n_iter_ = len(solution.losses) - 1
            self._feature_means = rows.shares @ rows.X
            self._update_model()
        return self

    @property
    def _sign(self) -> int:
        """This turns the log-odds of the positive class into those of ``classes_[1]``, and back."""
        return 1 if self._context.positive else -1

    @property
    def feature_means_(self) -> Floats | None:
        """Each feature's weighted mean in the training rows. It is None in the oldest pickles."""
        return getattr(self, "_feature_means", None)

    def _update_model(self) -> None:
        line, self._context = self._context.split_calibration()
        if line is not None:
            slope, shift = line
            self.coef_ = slope * self.coef_
            self.intercept_ = slope * self.intercept_ + self._sign * shift

    def _features_of(self, frame: Frame, inputs: Inputs) -> Features:
        """Keep a sparse frame sparse, and leave categories of numbers to be read as numbers."""
        X = frame.to_native()
        if hasattr(getattr(X, "sparse", None), "to_coo"):
            return X.sparse.to_coo()
        return X if inputs.categories and hasattr(X, "iloc") else inputs.read(X, frame)

    def _numbers(self, features: Features) -> Features:
        for name, dtype in getattr(features, "dtypes", {}).items():
            if dtype.name == "category" and dtype.categories.dtype.kind not in "biuf":
                raise ValueError(
                    f"Column {name!r} holds categories, and a linear model needs numbers. Put a "
                    "OneHotEncoder before it, or use a ScorecardClassifier."
                )
        return check_array(features, "csr", dtype=np.float64, input_name="X", estimator=self)

    def _margin(self, X: Features) -> Floats:
        features = self._numbers(read_features(self, self._context.inputs, X))
        return np.asarray(self._sign * (_weighted_sums(features, self.coef_[0]) + self.intercept_))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class _Design(NamedTuple):
    """A problem in the features ``(X - origins) / spans``."""

    problem: Problem
    origins: Floats
    spans: Floats
    logistic: Floats  # This is roughly the logistic regression, from which every fit starts.


def _weighted_sums(X: Features, coefficients: Floats) -> Floats:
    """Return ``X @ coefficients``. BLAS would round a row differently by its place in the batch."""
    if issparse(X):
        return np.asarray(X @ coefficients)
    return np.asarray(np.einsum("ij,j->i", np.ascontiguousarray(X), coefficients))


def _design_matrix(X: Features, origins: Floats, spans: Floats) -> Features:
    """Return ``(X - origins) / spans`` with a column of ones. A column with zeros has origin 0."""
    ones = np.ones((X.shape[0], 1))
    if not issparse(X):
        return np.asfortranarray(np.hstack([(X - origins) / spans, ones]))
    values = (X.data - origins[X.indices]) / spans[X.indices]
    return hstack([csr_array((values, X.indices, X.indptr), X.shape), csr_array(ones)], "csr")


def _default_units(problem: Problem, minima: Floats, spans: Floats) -> Floats:
    """Return for each feature the change whose effect the default penalises, over its span.

    That change is 1, as in LogisticRegression, with two exceptions. A column of two values counts
    as 0 and 1, or else standardising a rare level would free it of its penalty. And a column that
    spreads over less than 1 counts by its spread, or else small units would crush its effect.
    """
    means, variances = problem.moments(problem.share)
    place = means[:-1] - minima  # The mean lies this far along the column's span.
    # No column has a variance above place * (1 - place), and only one of two values reaches that.
    # So this spread is the gap between two values, and two standard deviations of a bell curve.
    spreads = np.sqrt(variances[:-1] / np.maximum(place * (1 - place), _TINY))
    return np.where(np.isclose(spreads, 1), 1, np.minimum(spreads, 1 / spans))


def _overfitting(problem: Problem, coefficients: Floats, n_rows: float) -> float:
    """Return the factor, at least 1, by which the logistic fit shows its penalty to be too light.

    Under the right penalty, the penalised sum of squares equals the number of coefficients that the
    data determine. This is one step of MacKay's evidence approximation.
    """
    _, curvature = problem.derivatives(LOG_LOSS, problem.design @ coefficients)
    _, information = problem.moments(curvature)
    determined = np.sum(information / (information + problem.penalty + _TINY))
    return max(1.0, float(determined / (n_rows * problem.penalty @ coefficients**2 + _FEW_COLUMNS)))


def _distinct_rows(problem: Problem) -> float:
    """Count the rows so that neither repeating them nor scaling their weights adds evidence."""
    mixture = np.random.default_rng(0).normal(size=len(problem.penalty))
    _, group = np.unique(_weighted_sums(problem.design, mixture), return_inverse=True)
    return effective_size(np.bincount(group, problem.share).astype(np.float64))


@dataclass(frozen=True)
class _Trainer(Trainer[Solution, _Design]):
    l2: float | None  # None stands for the default penalty.
    tol: float
    max_iter: int
    competes: bool  # Whether a tailored loss is a challenger of log-loss.
    takes_offsets: bool = False
    is_boosted = False
    enough_rows = 30_000

    def data(self, rows: Rows, reference: _Design | None = None) -> _Design:
        weight = rows.weight if rows.training_weight is None else rows.training_weight
        if not weight.min():
            return self.data(rows.take(weight > 0))
        X = rows.X
        # Scaled values lie within 1 of zero, so that their squares keep their digits. Only a column
        # that lies on one side of zero is moved, so that a sparse X stays sparse.
        lowest, highest = min_max_axis(X, 0) if issparse(X) else (X.min(axis=0), X.max(axis=0))
        origins = np.clip(0, lowest, highest)
        spans = highest - lowest
        spans[spans <= 1e-14 * np.abs(origins)] = np.inf  # These are constant but for rounding.
        design = _design_matrix(X, origins, spans)
        penalty = np.zeros(design.shape[1])  # The last, for the intercept, stays 0.
        problem = Problem(design, design**2, rows.y, weight / weight.sum(), penalty)
        if self.l2 is None:
            # Weights that are shares of a whole must not make the data count as one row.
            n_rows = max(weight.sum(), len(weight))
            penalty[:-1] = _default_units(problem, (lowest - origins) / spans, spans) ** 2 / n_rows
        else:
            penalty[:-1] = self.l2 / weight.sum() / spans / spans
        logistic = descend(problem, LOG_LOSS, np.zeros(len(penalty)), ROUGH, self.max_iter)
        if self.l2 is None:
            penalty *= _overfitting(problem, logistic.coefficients, n_rows)
        return _Design(problem, origins, spans, logistic.coefficients)

    def trial(self, data: _Design, run: Run[_Design]) -> tuple[Solution, int]:
        return self._model(data, run.candidate.loss, max(self.tol, ROUGH)), self.rounds

    def final(self, data: _Design, run: Run[_Design]) -> tuple[Solution, int]:
        return self._model(data, run.candidate.loss, self.tol), self.rounds

    def margin(self, model: Solution, X: Features, rounds: int | None = None) -> Floats:
        return _weighted_sums(X, model.coefficients[:-1]) + float(model.coefficients[-1])

    def _model(self, data: _Design, loss: Loss, tol: float) -> Solution:
        """Return the fit, with its coefficients in the units of X."""
        problem = data.problem
        if self.competes and loss != LOG_LOSS:
            # The few rows near the cutoff seldom pin down every coefficient, so a challenger gets
            # l2=1 on features that are standardised over the rows whose outcome is in doubt.
            _, doubt = problem.derivatives(LOG_LOSS, problem.design @ data.logistic)
            problem = problem.penalised(doubt, 1 / _distinct_rows(problem))
        solution = descend(problem, loss, data.logistic, tol, self.max_iter)
        # With a penalty of the user's own, logistic regression has one optimum, which stands.
        for l2 in () if loss == LOG_LOSS and self.l2 else _PENALTIES_FOR_RUNAWAYS:
            if not has_run_away(problem, loss, solution.coefficients):
                break
            problem = problem.penalised(problem.share, l2 / effective_size(problem.share))
            solution = descend(problem, loss, np.zeros(len(problem.penalty)), tol, self.max_iter)
            solution = solution._replace(warning=solution.warning or _PENALISED)
        slopes = solution.coefficients[:-1] / data.spans
        intercept = solution.coefficients[-1] - slopes @ data.origins
        return solution._replace(coefficients=np.append(slopes, intercept))
