"""Fit a linear logit model to a proper loss by iteratively reweighted least squares."""

import math
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import expit

from boostloss._validation import Floats
from boostloss.boosting._table import tabulated_values
from boostloss.boosting.objective import blended
from boostloss.losses.base import Loss
from boostloss.losses.beta import BetaLoss

_BLOCK = 1 << 13
_PILOT_ROWS = 50_000
_ROUGH = 1e-3  # tolerance of the stages that only prepare a start

Outcome = Literal["converged", "unbounded", "unfinished"]


class Fit(NamedTuple):
    coefficients: Floats
    outcome: Outcome
    n_iter: int
    losses: list[float]  # at the start of the last stage, and after each of its steps


@dataclass(frozen=True)
class Problem:
    """Minimise share @ loss(y, design @ coefficients) + penalty @ coefficients^2 / 2.

    The design's columns have unit scale, and the shares sum to 1.
    """

    design: Floats
    y: Floats
    share: Floats
    penalty: Floats

    def value(self, loss: Loss, coefficients: Floats) -> float:
        margin = self.design @ coefficients
        large = len(margin) >= _PILOT_ROWS  # enough to repay building the table
        values = tabulated_values(loss, self.y, margin) if large else loss.value(self.y, margin)
        return float(self.share @ values + self.penalty @ coefficients**2 / 2)

    def derivatives(self, loss: Loss, coefficients: Floats, exact: bool) -> tuple[Floats, Floats]:
        """The gradient, and the expected or the exact Hessian."""
        gradient, hessian = self.penalty * coefficients, np.diag(self.penalty)
        for start in range(0, len(self.y), _BLOCK):
            rows = slice(start, start + _BLOCK)
            block = self.design[rows]
            margin = block @ coefficients
            q, u, y = expit(margin), expit(-margin), self.y[rows]
            tilt = self.share[rows] * np.exp(np.minimum(loss._log_tilt(margin), 300))
            residual = (1 - y) * q - y * u
            curvature = q * u + residual * loss._log_tilt_slope(margin) if exact else q * u
            gradient += (tilt * residual) @ block
            hessian += (block.T * (tilt * curvature)) @ block
        return gradient, hessian

    def sample(self) -> "Problem":
        rows = np.sort(np.random.default_rng(0).choice(len(self.y), _PILOT_ROWS, replace=False))
        share = self.share[rows] / self.share[rows].sum()
        return replace(self, design=self.design[rows], y=self.y[rows], share=share)


def _step(gradient: Floats, hessian: Floats) -> Floats | None:
    """The shortest Newton step, which leaves collinear directions alone. None if not convex."""
    scale = np.sqrt(np.abs(np.diag(hessian)))
    scale[scale < 1e-150] = 1
    curvatures, directions = np.linalg.eigh(hessian / np.outer(scale, scale))
    floor = 1e-13 * np.abs(curvatures).max()
    if curvatures[0] < -10 * floor:
        return None
    kept = curvatures > floor
    along = directions[:, kept].T @ (gradient / scale) / curvatures[kept]
    return np.asarray(-(directions[:, kept] @ along) / scale)


def _minimise(problem: Problem, loss: Loss, start: Floats, tol: float, max_iter: int) -> Fit:
    coefficients, losses, near = start, [problem.value(loss, start)], False
    for _ in range(max_iter):
        # Fisher scoring slows to a crawl where the model is wrong, which is where tailoring is
        # used. Near the optimum the exact Hessian finishes in a few steps.
        for exact in (True, False) if near else (False,):
            gradient, hessian = problem.derivatives(loss, coefficients, exact)
            if (step := _step(gradient, hessian)) is not None:
                break
        if step is None:
            break
        size = np.abs(step).max() / (1 + np.abs(coefficients).max())
        promised = -float(gradient @ step)
        near = promised < 1e-3 * losses[-1]
        stalled = promised < 1e-15 * losses[0] or losses[-1] < 1e-12
        length = min(1.0, 2 / size) if size else 1.0
        for _ in range(1 if size <= tol or stalled else 30):
            value = problem.value(loss, coefficients + length * step)
            if value <= losses[-1]:
                coefficients = coefficients + length * step
                losses.append(value)
                break
            length /= 2
        else:
            stalled = True
        if size <= tol or stalled or losses[-1] == losses[-2]:
            # A long step that gains nothing means that the loss falls all the way to infinity.
            # One that promises much and fails has met a kink, as a jump in omega makes.
            flat = size > max(tol, 1e-3) and promised < 1e-9 * losses[0]
            endless = flat or losses[-1] < 1e-12
            return Fit(
                coefficients, "unbounded" if endless else "converged", len(losses) - 1, losses
            )
    return Fit(coefficients, "unfinished", len(losses) - 1, losses)


def _wider_losses(loss: Loss) -> list[Loss]:
    """Losses that lead gradually from log-loss towards a narrow one."""
    if not isinstance(loss, BetaLoss):
        return [blended(loss, 0.3), blended(loss, 0.03)]
    if min(loss.a, loss.b) <= 0:
        return []
    sharpness = loss.a * loss.b / (loss.a + loss.b)  # about 1 / width^2
    stages = range(math.ceil(math.log(sharpness, 3)), 0, -1)
    return [BetaLoss(loss.a / 3**stage, loss.b / 3**stage).normalized() for stage in stages]


def solve(problem: Problem, loss: Loss, tol: float, max_iter: int) -> Fit:
    """A local minimum of ``loss``, scaled like log-loss, reached from the logistic fit."""
    target, origin = loss.normalized(), np.zeros(problem.design.shape[1])
    if len(problem.y) > 3 * _PILOT_ROWS:  # a sample makes the journey, and all rows the last steps
        pilot = solve(problem.sample(), loss, _ROUGH, max_iter)
        if pilot.outcome == "converged":
            fit = _minimise(problem, target, pilot.coefficients, tol, max_iter)
            if fit.outcome == "converged":
                return fit._replace(n_iter=pilot.n_iter + fit.n_iter)

    logistic = _minimise(problem, BetaLoss.log_loss(), origin, tol, max_iter)
    if loss == BetaLoss.log_loss():
        return logistic
    start, n_iter = logistic.coefficients, logistic.n_iter
    for wider in _wider_losses(loss):
        stage = _minimise(problem, wider, start, _ROUGH, max_iter)
        start, n_iter = stage.coefficients, n_iter + stage.n_iter
    start = min(start, logistic.coefficients, key=lambda each: problem.value(target, each))
    fit = _minimise(problem, target, start, tol, max_iter)
    outcome = "unbounded" if logistic.outcome == "unbounded" else fit.outcome
    return fit._replace(outcome=outcome, n_iter=n_iter + fit.n_iter)
