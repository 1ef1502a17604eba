"""Fit a linear logit model to a proper loss by iteratively reweighted least squares."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import expit

from boostloss.boosting import blended, tabulated_values
from boostloss.data.checks import Floats
from boostloss.data.rows import effective_size
from boostloss.losses.base import Loss
from boostloss.losses.beta import BetaLoss

_BLOCK = 1 << 13
_PILOT_ROWS = 20_000
ROUGH = 1e-3  # Stages that only prepare a start stop at this tolerance.

# A fit has diverged if this share of the rows lies this far from the cutoff in log-odds, and yet
# within this many standard errors of it. benchmarks/linear.py measures these choices.
_RUNAWAY_SHARE = 0.02
_RUNAWAY_DISTANCE = 12.0
_RUNAWAY_ERRORS = 3.0
_PENALTIES = (1, 10, 100)

Status = Literal["converged", "unbounded", "unfinished"]


class Solution(NamedTuple):
    coefficients: Floats
    status: Status
    n_iter: int
    # These are from the start of the last stage, and after each of its steps.
    losses: list[float]
    is_penalised: bool = False  # Whether the fit diverged, and so was given a penalty.


@dataclass(frozen=True)
class Problem:
    """Minimise share @ loss(y, design @ coefficients) + penalty @ coefficients^2 / 2.

    The design's columns have unit scale, and the shares sum to 1.
    """

    design: Floats
    y: Floats
    share: Floats
    penalty: Floats

    def value(self, loss: Loss, coefficients: Floats, *, exact: bool) -> float:
        margin = self.design @ coefficients
        values = loss.value(self.y, margin) if exact else tabulated_values(loss, self.y, margin)
        return float(self.share @ values + self.penalty @ coefficients**2 / 2)

    def blocks(self) -> list[slice]:
        return [slice(start, start + _BLOCK) for start in range(0, len(self.y), _BLOCK)]

    def row_derivatives(
        self, loss: Loss, rows: slice, margin: Floats, exact: bool
    ) -> tuple[Floats, Floats]:
        """Return these rows' first and second derivatives in the margin, times their shares."""
        q, u, y = expit(margin), expit(-margin), self.y[rows]
        tilt = self.share[rows] * np.exp(np.minimum(loss.log_tilt(margin), 300))
        residual = (1 - y) * q - y * u
        curvature = q * u + residual * loss.log_tilt_slope(margin) if exact else q * u
        return tilt * residual, tilt * curvature

    def derivatives(self, loss: Loss, coefficients: Floats, exact: bool) -> tuple[Floats, Floats]:
        """Return the gradient, and the expected or the exact Hessian."""
        gradient, hessian = self.penalty * coefficients, np.diag(self.penalty)
        for rows in self.blocks():
            block = self.design[rows]
            slope, curvature = self.row_derivatives(loss, rows, block @ coefficients, exact)
            gradient += slope @ block
            hessian += (block.T * curvature) @ block
        return gradient, hessian

    def leverages(self, hessian: Floats) -> Floats:
        """Return x' inverse(hessian) x for each row x, which is huge along a flat direction."""
        curvatures, directions = np.linalg.eigh(hessian)
        root = directions / np.sqrt(np.maximum(curvatures, max(1e-14 * curvatures[-1], 1e-100)))
        return np.concatenate([((self.design[at] @ root) ** 2).sum(axis=1) for at in self.blocks()])

    @cached_property
    def distinct(self) -> "Problem":
        """The same problem, with the rows that have equal features merged into one.

        Evidence is counted in these rows. A weight is then the same as a repeat, and neither
        repeating rows nor scaling their weights makes the data look more certain.
        """
        mixture = np.random.default_rng(0).normal(size=self.design.shape[1])
        # A matrix product could round two equal rows differently.
        keys = np.concatenate([(self.design[at] * mixture).sum(axis=1) for at in self.blocks()])
        if np.diff(np.sort(keys)).all():
            return self
        _, first, group = np.unique(keys, return_index=True, return_inverse=True)
        share = np.bincount(group, self.share).astype(np.float64)
        y = np.bincount(group, self.share * self.y) / share
        return replace(self, design=self.design[first], y=y, share=share)

    @property
    def effective_rows(self) -> float:
        """How many equally weighted rows would be as informative (Kish's sample size)."""
        return effective_size(self.distinct.share)

    def penalised(self, l2: float) -> "Problem":
        """Return the problem with this L2 penalty added, on the standardised features."""
        variances = np.einsum("i,ij,ij->j", self.share, self.design, self.design)
        extra = np.append(l2 * variances[:-1] / self.effective_rows, 0)
        return replace(self, penalty=self.penalty + extra)

    def sample(self) -> "Problem":
        rows = np.sort(np.random.default_rng(0).choice(len(self.y), _PILOT_ROWS, replace=False))
        share = self.share[rows] / self.share[rows].sum()
        return replace(self, design=self.design[rows], y=self.y[rows], share=share)


def _step(gradient: Floats, hessian: Floats) -> Floats:
    """Return the minimum-norm Newton step.

    A negative curvature counts by its size, so that the step leads away from a saddle point.
    """
    scale = np.sqrt(np.abs(np.diag(hessian)))
    scale[scale < 1e-150] = 1
    curvatures, directions = np.linalg.eigh(hessian / np.outer(scale, scale))
    curvatures = np.abs(curvatures)
    kept = curvatures > 1e-13 * curvatures.max()
    along = directions[:, kept].T @ (gradient / scale) / curvatures[kept]
    return np.asarray(-(directions[:, kept] @ along) / scale)


def _minimise(
    problem: Problem, loss: Loss, start: Floats, tol: float, max_iter: int, *, near: bool = False
) -> Solution:
    """Take damped Newton steps from ``start``. ``near`` says that it is close to the optimum."""
    # A table of the loss is many times faster, but would hide the last digits of a small fit.
    value_at = partial(problem.value, loss, exact=tol < ROUGH and len(problem.y) < _PILOT_ROWS)
    coefficients, losses = start, [value_at(start)]
    shortening = 1.0
    for _ in range(max_iter):
        # Fisher scoring slows to a crawl where the model is wrong, which is where tailoring is
        # used. Near the optimum the exact Hessian finishes in a few steps.
        exact = near
        gradient, hessian = problem.derivatives(loss, coefficients, exact)
        step = _step(gradient, hessian)
        size = np.abs(step).max() / (1 + np.abs(coefficients).max())
        promised = -float(gradient @ step)
        near = promised < 1e-3 * losses[-1]
        stalled = promised < 1e-15 * losses[0] or losses[-1] < 1e-12
        longest = min(1.0, 2 / size) if size else 1.0
        length = shortening * longest
        for _ in range(1 if size <= tol or stalled else 30):
            value = value_at(coefficients + length * step)
            if value <= losses[-1]:
                coefficients = coefficients + length * step
                losses.append(value)
                # Along a kink every step is tiny, and halving down to it anew takes most time.
                shortening = 8 * length / longest if length < 1e-3 * longest else 1.0
                break
            length /= 2
        else:
            stalled = True
        # A full Newton step squares the error, so another pass would only confirm this one.
        is_done = size <= tol or (exact and length == 1 and (10 * size) ** 2 <= tol)
        if is_done or stalled or losses[-1] == losses[-2]:
            # A long step that gains nothing means that the loss falls all the way to infinity.
            # One that promises much and fails has met a kink, as a jump in omega makes.
            flat = size > max(tol, 1e-3) and promised < 1e-9 * losses[0]
            endless = flat or losses[-1] < 1e-12
            return Solution(
                coefficients, "unbounded" if endless else "converged", len(losses) - 1, losses
            )
    return Solution(coefficients, "unfinished", len(losses) - 1, losses)


def _wider_losses(loss: Loss) -> list[Loss]:
    """Return losses that lead gradually from log-loss towards this narrow one."""
    if not isinstance(loss, BetaLoss):
        return [blended(loss, 0.3), blended(loss, 0.03)]
    if min(loss.a, loss.b) <= 0:
        return []
    sharpness = loss.a * loss.b / (loss.a + loss.b)  # This is about 1 / width^2.
    stages = range(math.ceil(math.log(max(sharpness, 1), 3)), 0, -1)
    return [BetaLoss(loss.a / 3**stage, loss.b / 3**stage).normalized() for stage in stages]


def _descend(
    problem: Problem, loss: Loss, tol: float, max_iter: int, logistic: Solution | None = None
) -> Solution:
    """Find a local minimum of the normalised ``loss``, starting from the logistic fit."""
    target, origin = loss.normalized(), np.zeros(problem.design.shape[1])
    if len(problem.y) > 3 * _PILOT_ROWS:  # A sample takes the early stages, and all rows the last.
        pilot = _descend(problem.sample(), loss, ROUGH, max_iter, logistic)
        if pilot.status == "converged":
            fit = _minimise(problem, target, pilot.coefficients, tol, max_iter, near=True)
            if fit.status == "converged":
                return fit._replace(n_iter=pilot.n_iter + fit.n_iter)

    if loss == BetaLoss.log_loss():
        return _minimise(problem, loss, origin, tol, max_iter)
    logistic = logistic or _minimise(problem, BetaLoss.log_loss(), origin, ROUGH, max_iter)
    start, n_iter = logistic.coefficients, logistic.n_iter
    for wider in _wider_losses(loss):
        stage = _minimise(problem, wider, start, ROUGH, max_iter)
        start, n_iter = stage.coefficients, n_iter + stage.n_iter
    start = min(start, logistic.coefficients, key=partial(problem.value, target, exact=False))
    fit = _minimise(problem, target, start, tol, max_iter)
    status = "unbounded" if logistic.status == "unbounded" else fit.status
    return fit._replace(status=status, n_iter=n_iter + fit.n_iter)


def _has_diverged(problem: Problem, loss: Loss, fit: Solution) -> bool:
    """Return whether the fit gives extreme log-odds that the data do not support.

    A steep boundary can thread its way between the few rows nearest to it. That is a true local
    minimum, so the descent cannot tell it from a sound one.
    """
    distance = np.abs(problem.design @ fit.coefficients - loss.peak_margin)
    extreme = distance > _RUNAWAY_DISTANCE
    if problem.share @ extreme < _RUNAWAY_SHARE:
        return False
    _, information = problem.derivatives(loss.normalized(), fit.coefficients, exact=False)
    error = np.sqrt(problem.leverages(information) / problem.effective_rows)
    unsupported = extreme & (distance < _RUNAWAY_ERRORS * error)
    return bool(problem.share @ unsupported >= _RUNAWAY_SHARE)


def solve(
    problem: Problem, loss: Loss, tol: float, max_iter: int, logistic: Solution | None = None
) -> Solution:
    """Minimise ``loss``. ``logistic`` is the solution for log-loss, if that is known.

    If the coefficients diverge, they get the lightest penalty that stops it, counted in powers of
    ten from l2=1 on the standardised features.
    """
    fit = _descend(problem, loss, tol, max_iter, logistic)
    for strength in _PENALTIES:
        if fit.status != "unbounded" and not _has_diverged(problem, loss, fit):
            break
        problem = problem.penalised(strength)
        fit = _descend(problem, loss, tol, max_iter)._replace(is_penalised=True)
    return fit
