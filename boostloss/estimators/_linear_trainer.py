"""The `Trainer` of linear models."""

from dataclasses import dataclass

import numpy as np

from boostloss.data.checks import Floats
from boostloss.data.rows import Rows
from boostloss.estimators._irls import ROUGH, Problem, Solution, solve
from boostloss.losses.beta import BetaLoss
from boostloss.selection.trainer import Run, Trainer

_LIGHT_PENALTY = 1.0  # This is an l2 on the standardised features.


@dataclass(frozen=True)
class LinearModel:
    """The positive class's log-odds are ``X @ coefficients + intercept``."""

    coefficients: Floats
    intercept: float
    feature_means: Floats
    solution: Solution


@dataclass
class Design:
    """A problem in standardised features, and its logistic regression once that is known."""

    problem: Problem
    means: Floats
    scales: Floats
    logistic: Solution | None = None


def _standardized(X: Floats, share: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the design matrix, and the means and scales of the features.

    Its columns have mean 0 and a mean absolute value of 1, and a column of ones follows them.
    """
    design = np.empty((len(X), X.shape[1] + 1), order="F")  # Work on whole columns is quicker.
    features, design[:, -1] = design[:, :-1], 1
    for start in range(0, len(X), 1024):
        rows = slice(start, start + 1024)
        features[rows] = X[rows] - X[0]  # This makes a constant column exactly zero.
    centre = share @ features
    features -= centre
    # The mean absolute value cannot overflow or underflow as the squares can.
    scale = np.array([share @ np.abs(column) for column in features.T])
    scale[scale <= 1e-14 * np.abs(X[0])] = np.inf  # These are constant but for rounding.
    features /= scale
    return design, X[0] + centre, scale


@dataclass(frozen=True)
class LinearTrainer(Trainer[LinearModel, Design]):
    l2: float
    tol: float
    max_iter: int
    # The few rows near the cutoff seldom pin down every coefficient, so a tailored loss that
    # competes with log-loss gets a light penalty.
    competes: bool
    takes_offsets: bool = False
    is_boosted = False
    enough_rows = 30_000

    def data(self, rows: Rows, reference: Design | None = None) -> Design:
        weight = rows.weight if rows.training_weight is None else rows.training_weight
        X, y = rows.X, rows.y
        if not weight.min():
            X, y, weight = X[weight > 0], y[weight > 0], weight[weight > 0]
        share = weight / weight.sum()
        design, means, scales = _standardized(X, share)
        penalty = np.append(self.l2 / weight.sum() / scales / scales, 0)
        return Design(Problem(design, y, share, penalty), means, scales)

    def trial(self, data: Design, run: Run[Design]) -> tuple[LinearModel, int]:
        """Fit roughly. Log-loss is tried first, and the other losses start from its solution."""
        model = self._model(data, run, max(self.tol, ROUGH), data.logistic)
        if run.candidate.loss == BetaLoss.log_loss():
            data.logistic = model.solution
        return model, self.rounds

    def final(self, data: Design, run: Run[Design]) -> tuple[LinearModel, int]:
        return self._model(data, run, self.tol, None), self.rounds

    def margin(self, model: LinearModel, X: Floats, rounds: int | None = None) -> Floats:
        return np.asarray(X @ model.coefficients + model.intercept)

    def _model(
        self, data: Design, run: Run[Design], tol: float, logistic: Solution | None
    ) -> LinearModel:
        loss = run.candidate.loss
        problem = data.problem
        if self.competes and loss != BetaLoss.log_loss():
            problem = problem.penalised(_LIGHT_PENALTY)
        solution = solve(problem, loss, tol, self.max_iter, logistic)
        coefficients = solution.coefficients[:-1] / data.scales
        intercept = float(solution.coefficients[-1] - coefficients @ data.means)
        return LinearModel(coefficients, intercept, data.means, solution)
