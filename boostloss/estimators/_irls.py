"""Fit a linear logit model to a proper loss by iteratively reweighted least squares.

Each step's least squares are solved by conjugate gradients, which only multiply X by vectors. So X
may be sparse or wide, and time and memory grow with its non-zero values.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg
from scipy.special import expit

from boostloss.boosting.derivatives import blended
from boostloss.boosting.kernels.tables import tabulated_values
from boostloss.data.checks import Features, Floats
from boostloss.data.rows import effective_size
from boostloss.losses.base import Loss
from boostloss.losses.beta import BetaLoss

LOG_LOSS = BetaLoss.log_loss()
ROUGH = 1e-2  # Fits that only prepare a start, or validate a loss, stop at this tolerance.
ROUNDING = 1e-14  # Smaller differences between numbers near 1 are noise.
_PILOT_ROWS = 20_000  # From three times as many rows up, a sample of this size finds the start.

_MOST_PRODUCTS = 300  # Conjugate gradients stop here, so that a step's time stays linear in X.
_LOOSEST_ACCURACY = 0.1  # Far from the optimum, a step that is solved more exactly is no better.
_NEAR = 1e-3  # The optimum is near once a step promises less than this share of the loss.
_LONGEST_STEP = 2.0  # A larger relative change could carry all rows past a narrow loss.
# With few rows for each coefficient, a tailored loss has countless shallow minima, and creeping
# from one to the next can take 70 steps for the last 0.5% of the loss. So a rough fit ends with a
# step that promises less than this times the crowding, which is the coefficients per row. An exact
# fit ends so only if the step was shortened, and by the square of the crowding.
_NEGLIGIBLE_GAIN = 5e-3

# A fit has run away if this share of the rows lies this far from the cutoff in log-odds, and yet
# its steepness is within this many standard errors of zero. benchmarks/linear.py measures these.
_RUNAWAY_SHARE = 0.02
_RUNAWAY_DISTANCE = 12.0
_RUNAWAY_ERRORS = 3.0
# So has a coefficient that moves rows as far, and is within this many standard errors of zero.
_SEPARATING_ERRORS = 0.01


class Solution(NamedTuple):
    coefficients: Floats  # The intercept comes last.
    losses: list[float]  # These are from the start of the last stage, and after each of its steps.
    warning: str | None = None


@dataclass(frozen=True)
class Problem:
    """Minimise share @ loss(y, design @ coefficients) + penalty @ coefficients^2 / 2.

    The design is dense or sparse. Each feature spans 1, and a column of ones comes last. The shares
    sum to 1.
    """

    design: Features
    squares: Features  # These are the squares of the design's values.
    y: Floats
    share: Floats
    penalty: Floats

    def value(self, loss: Loss, coefficients: Floats) -> float:
        values = tabulated_values(loss, self.y, self.design @ coefficients)
        return float(self.share @ values + self.penalty @ coefficients**2 / 2)

    def derivatives(self, loss: Loss, margin: Floats) -> tuple[Floats, Floats]:
        """Return each row's slope and expected curvature in the margin, times its share."""
        sign = 1 - 2 * self.y
        wrong = expit(sign * margin)  # This is the probability of the other class.
        # A loss with poles would overflow on a row that lies far on the wrong side.
        tilt = 1 if loss == LOG_LOSS else np.exp(np.minimum(loss.log_tilt(margin), 300))
        steepness = self.share * tilt * wrong
        return sign * steepness, steepness * (1 - wrong)

    def moments(self, weight: Floats) -> tuple[Floats, Floats]:
        """Return each column's weighted mean, and its weighted sum of squares about that mean.

        The column of ones is not centred, so its mean is given as 0.
        """
        sums = weight @ self.design
        squares = weight @ self.squares
        means = np.append(sums[:-1] / (sums[-1] or 1), 0)
        return means, np.maximum(squares - means * sums, ROUNDING * squares)

    def penalised(self, weight: Floats, strength: float) -> Self:
        """Return the problem with a penalty added, on features standardised under ``weight``."""
        _, variances = self.moments(weight / weight.sum())
        return replace(self, penalty=self.penalty + np.append(strength * variances[:-1], 0))

    def pilot(self) -> "Problem":
        """Return the problem on a sample of the rows, if they are many."""
        if len(self.y) < 3 * _PILOT_ROWS:
            return self
        rows = np.sort(np.random.default_rng(0).choice(len(self.y), _PILOT_ROWS, replace=False))
        share = self.share[rows] / self.share[rows].sum()
        return Problem(self.design[rows], self.squares[rows], self.y[rows], share, self.penalty)


def _newton_step(
    problem: Problem, gradient: Floats, curvature: Floats, expected: Floats, accuracy: float
) -> Floats:
    """Return the Newton step for these curvatures of the rows, to this relative accuracy.

    It is solved for columns that are centred and scaled under the ``expected`` curvatures. Units,
    outliers and rare levels then cost no more products than tidy columns do.
    """
    means, sums_of_squares = problem.moments(expected)
    scales = np.sqrt(sums_of_squares + problem.penalty)
    scales[scales == 0] = np.inf  # No row has a say on these columns, so they stay as they are.
    downhill = (means * gradient[-1] - gradient) / scales
    step = np.zeros(len(gradient))

    def as_coefficients(direction: Floats) -> Floats:
        change = direction / scales
        change[-1] -= means @ change
        return change

    def hessian_times(direction: Floats) -> Floats:
        change = as_coefficients(direction)
        slopes = (curvature * (problem.design @ change)) @ problem.design + problem.penalty * change
        if (bend := change @ slopes) <= 0:
            # A negative curvature counts by its size, so that the step leads away from a saddle.
            step[:] += direction * (downhill @ direction) / (-bend or np.inf)
            raise StopIteration
        return np.asarray((slopes - means * slopes[-1]) / scales)

    hessian = LinearOperator((len(step), len(step)), hessian_times, dtype=np.float64)
    keep_step = partial(np.copyto, step)
    with suppress(StopIteration):
        cg(hessian, downhill, rtol=accuracy, maxiter=_MOST_PRODUCTS, callback=keep_step)
    return as_coefficients(step)


def _minimise(problem: Problem, loss: Loss, start: Floats, tol: float, max_iter: int) -> Solution:
    """Take damped Newton steps from ``start``."""
    coefficients = start
    losses = [problem.value(loss, start)]
    crowding = 0 if loss == LOG_LOSS else min(len(start) / len(problem.y), 1)
    near = tol < ROUGH  # An exact fit always starts from a rough one.
    # A step's size is the root mean square of the relative changes in the log-odds.
    size = ROUGH if near else 1.0
    for _ in range(max_iter):
        margin = problem.design @ coefficients
        slope, expected = problem.derivatives(loss, margin)
        gradient = slope @ problem.design + problem.penalty * coefficients
        # The expected curvature is safe, but crawls where the model is wrong, which is where
        # tailoring is used. Near the optimum the exact one finishes in a few steps.
        curvature = expected + slope * loss.log_tilt_slope(margin) if near else expected
        step = _newton_step(problem, gradient, curvature, expected, min(_LOOSEST_ACCURACY, size))
        size = np.sqrt(problem.share @ (problem.design @ step / (1 + np.abs(margin))) ** 2)
        promised = -gradient @ step
        near = promised < _NEAR * losses[-1]

        length = _LONGEST_STEP / max(size, _LONGEST_STEP)
        while (value := problem.value(loss, coefficients + length * step)) > losses[-1]:
            if length * promised < ROUNDING:
                break
            length /= 2
        coefficients = coefficients + length * step
        losses.append(min(value, losses[-1]))
        negligible = _NEGLIGIBLE_GAIN * (crowding if tol >= ROUGH else (length < 1) * crowding**2)
        if size <= tol or length * promised < max(negligible, ROUNDING):
            return Solution(coefficients, losses)
    return Solution(coefficients, losses, "The fit did not converge. Raise max_iter or l2.")


def _wider_losses(loss: Loss) -> list[Loss]:
    """Return losses that lead gradually from log-loss towards this narrow one."""
    if not isinstance(loss, BetaLoss):
        return [blended(loss, 0.3), blended(loss, 0.03)]
    # The sharpness is about 1 / width^2, and each stage triples it.
    sharpness = loss.a * loss.b / (loss.a + loss.b) if min(loss.a, loss.b) > 0 else 1
    stages = np.arange(np.ceil(np.log(max(sharpness, 1)) / np.log(3)), 0, -1)
    return [BetaLoss(loss.a / 3**stage, loss.b / 3**stage).normalized() for stage in stages]


def descend(problem: Problem, loss: Loss, start: Floats, tol: float, max_iter: int) -> Solution:
    """Find a local minimum of the normalised ``loss``, by narrowing log-loss to it in stages."""
    target = loss if loss == LOG_LOSS else loss.normalized()
    pilot = problem.pilot()
    starts = [start]
    for stage in dict.fromkeys([LOG_LOSS, *_wider_losses(loss), target]):
        starts.append(_minimise(pilot, stage, starts[-1], ROUGH, max_iter).coefficients)
    # The last stage is usually the best start, but it may have lost its way.
    best = min(starts, key=partial(problem.value, target))
    return _minimise(problem, target, best, tol, max_iter)


def has_run_away(problem: Problem, loss: Loss, coefficients: Floats) -> bool:
    """Return whether the fit gives extreme log-odds that the data do not pin down.

    A level whose rows all have one class does so. So does a steep boundary that threads its way
    between the few rows nearest to it, which is a true local minimum.
    """
    margin = problem.design @ coefficients
    distance = np.abs(margin - loss.peak_margin)
    _, curvature = problem.derivatives(loss.normalized(), margin)
    n_rows = effective_size(problem.share)
    information = n_rows * (problem.moments(curvature)[1] + problem.penalty)
    z_scores = np.abs(coefficients) * np.sqrt(information)
    separates = (np.abs(coefficients) > _RUNAWAY_DISTANCE) & (z_scores < _SEPARATING_ERRORS)
    is_extreme = problem.share @ (distance > _RUNAWAY_DISTANCE) >= _RUNAWAY_SHARE
    is_unsure = np.sqrt(n_rows * curvature @ distance**2) < _RUNAWAY_ERRORS
    return bool(separates.any() or (is_extreme and is_unsure))
