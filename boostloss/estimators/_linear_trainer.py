"""The `Trainer` of linear models, which scales the features and sets the penalties."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, hstack, issparse
from sklearn.utils.sparsefuncs import min_max_axis

from boostloss.data.checks import Features, Floats
from boostloss.data.rows import Rows, effective_size
from boostloss.estimators._irls import LOG_LOSS, ROUGH, Problem, Solution, descend, has_run_away
from boostloss.losses.base import Loss
from boostloss.selection.trainer import Run, Trainer

# A fit that runs away gets these in turn until one holds it, as an l2 on standardised features.
_PENALTIES_FOR_RUNAWAYS = (1, 10, 100)
_FEW_COLUMNS = 100  # So few cannot show that the default penalty is too light.
_TINY = 1e-300  # This keeps a constant column from dividing zero by zero.


class Design(NamedTuple):
    """A problem in the features ``(X - origins) / spans``."""

    problem: Problem
    origins: Floats
    spans: Floats
    logistic: Floats  # This is roughly the logistic regression, from which every fit starts.


def weighted_sums(X: Features, coefficients: Floats) -> Floats:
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
    return float(max(1, determined / (n_rows * problem.penalty @ coefficients**2 + _FEW_COLUMNS)))


def _distinct_rows(problem: Problem) -> float:
    """Count the rows so that neither repeating them nor scaling their weights adds evidence."""
    keys = weighted_sums(problem.design, np.random.default_rng(0).normal(size=len(problem.penalty)))
    return effective_size(np.bincount(np.unique(keys, return_inverse=True)[1], problem.share))


@dataclass(frozen=True)
class LinearTrainer(Trainer[Solution, Design]):
    l2: float | None  # None stands for the default penalty.
    tol: float
    max_iter: int
    competes: bool  # Whether a tailored loss is a challenger of log-loss.
    takes_offsets: bool = False
    is_boosted = False
    enough_rows = 30_000

    def data(self, rows: Rows, reference: Design | None = None) -> Design:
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
        return Design(problem, origins, spans, logistic.coefficients)

    def trial(self, data: Design, run: Run[Design]) -> tuple[Solution, int]:
        return self._model(data, run.candidate.loss, max(self.tol, ROUGH)), self.rounds

    def final(self, data: Design, run: Run[Design]) -> tuple[Solution, int]:
        return self._model(data, run.candidate.loss, self.tol), self.rounds

    def margin(self, model: Solution, X: Features, rounds: int | None = None) -> Floats:
        return weighted_sums(X, model.coefficients[:-1]) + model.coefficients[-1]

    def _model(self, data: Design, loss: Loss, tol: float) -> Solution:
        """Return the fit, with its coefficients in the units of X."""
        problem = data.problem
        if self.competes and loss != LOG_LOSS:
            # The few rows near the cutoff seldom pin down every coefficient, so a challenger gets
            # l2=1 on features that are standardised over the rows whose outcome is in doubt.
            _, doubt = problem.derivatives(LOG_LOSS, problem.design @ data.logistic)
            problem = problem.penalised(doubt, 1 / _distinct_rows(problem))
        fit = descend(problem, loss, data.logistic, tol, self.max_iter)
        # With a penalty of the user's own, logistic regression has one optimum, which stands.
        for l2 in () if loss == LOG_LOSS and self.l2 else _PENALTIES_FOR_RUNAWAYS:
            if not has_run_away(problem, loss, fit.coefficients):
                break
            problem = problem.penalised(problem.share, l2 / effective_size(problem.share))
            fit = descend(problem, loss, np.zeros(len(problem.penalty)), tol, self.max_iter)
            if fit.status == "converged":
                fit = fit._replace(status="penalised")
        slopes = fit.coefficients[:-1] / data.spans
        intercept = fit.coefficients[-1] - slopes @ data.origins
        return fit._replace(coefficients=np.append(slopes, intercept))
