"""Fit all points together, for splits that are given.

A feature's points are a sum of steps, one at each split, so that a trend is a sign for each step.
"""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from scipy.special import expit, logit

from boostloss.data.checks import Floats
from boostloss.losses.base import Loss
from boostloss.scorecards.fitting.levels import Sample

# For each feature on the card, by its position, the levels at which a new bin starts. If there are
# none, only its missing values and special codes get other points than the rest.
Splits: TypeAlias = Mapping[int, tuple[int, ...]]
# For each feature on the card, its steps and then the points of its estimable levels.
Coefficients: TypeAlias = Mapping[int, Floats]
# One feature's splits in their order, each with whether the points rise there.
Shape: TypeAlias = tuple[tuple[int, bool], ...]

RIDGE = 3.0  # A step is expected to be about 1 / sqrt(RIDGE) in log-odds.
_MAX_MARGIN = 24  # Beyond this margin, a loss is taken to be flat.
_PER_UNIT = 128  # A loss is tabulated at this many points per unit of margin.
_MOST_STEPS = 30  # Newton's method usually takes under five.
_MOST_HALVINGS = 8
_UNSEEN_GAIN = 1e-3  # The tabulated loss cannot confirm a smaller gain, so the step is just taken.
_LONGEST_STEP = 2.0  # A narrow loss is far from quadratic over more log-odds than this.
_BLOCK = 4096  # The design matrix is built for this many rows at a time.


@functools.lru_cache(maxsize=16)
class _TabulatedLoss:
    """A loss on a grid of margins, which is many times faster than its closed form."""

    def __init__(self, loss: Loss) -> None:
        grid = np.linspace(-_MAX_MARGIN, _MAX_MARGIN, 2 * _MAX_MARGIN * _PER_UNIT + 1)
        middles = (grid[1:] + grid[:-1]) / 2
        ratio = loss.gradient(0, grid) - loss.gradient(1, grid)
        # Integrating the gradient keeps values and slopes in step, also for a very narrow loss.
        negative = np.append(0, np.cumsum(loss.gradient(0, middles))) / _PER_UNIT
        positive = np.append(np.cumsum(-loss.gradient(1, middles)[::-1])[::-1], 0) / _PER_UNIT
        self._n_cells = len(grid)
        self._tables = np.array([np.append(negative, positive), np.tile(ratio, 2)])
        self._slopes = np.diff(self._tables)

    def __call__(self, y: Floats, margin: Floats) -> Floats:
        """Return each row's loss, and the ratio of its gradient to that of log-loss."""
        position = (np.clip(margin, -_MAX_MARGIN, _MAX_MARGIN - 1e-9) + _MAX_MARGIN) * _PER_UNIT
        below = np.floor(position)
        cell = (below + y * self._n_cells).astype(np.intp)
        rise = self._slopes.take(cell, axis=1) * (position - below)
        return np.asarray(self._tables.take(cell, axis=1) + rise)


@dataclass(frozen=True, eq=False)
class PointsFit:
    """Points for one set of splits, with the loss and its derivatives in each row."""

    splits: Splits
    base: float
    coefficients: Coefficients
    points: Mapping[int, Floats]  # Each feature's points by level. Their mean over the rows is 0.
    margin: Floats
    objective: float
    gradient: Floats
    hessian: Floats
    # The variance of a sum of gradients over its Hessian. It is 1 for unweighted log-loss.
    dispersion: float

    def shape(self, feature: int) -> Shape | None:
        if feature not in self.splits:
            return None
        cuts = self.splits[feature]
        steps = self.coefficients[feature][: len(cuts)]
        return tuple(zip(cuts, (steps > 0).tolist(), strict=True))


@dataclass(frozen=True, eq=False)
class NewtonStep:
    """The minimum of the objective's quadratic approximation. The base comes first."""

    splits: Splits
    blocks: Mapping[int, slice]  # Where each feature's coefficients lie.
    start: Floats
    minimum: Floats
    covariance: Floats  # This is the inverse of the Hessian.
    gain: float  # How much lower the objective is expected to be at the minimum.


class RidgeLoss:
    """A loss on a sample, plus the ridge."""

    def __init__(self, sample: Sample, loss: Loss) -> None:
        self.sample = sample
        self._loss = _TabulatedLoss(loss)

    def _bases(self, splits: Splits) -> dict[int, Floats]:
        return {key: self.sample.levels[key].basis(cuts) for key, cuts in splits.items()}

    def without_splits(self) -> PointsFit:
        rows = self.sample.outcomes
        return self.at({}, logit(np.average(rows.y, weights=rows.count)), {})

    def at(self, splits: Splits, base: float, coefficients: Coefficients) -> PointsFit:
        rows = self.sample.outcomes
        points = {key: coefficients[key] @ basis for key, basis in self._bases(splits).items()}
        margin = np.full(len(rows.y), base) + rows.offset
        for feature, by_level in points.items():
            margin += by_level.take(self.sample.levels[feature].of_row)
        values, ratio = self._loss(rows.y, margin)
        ridge = RIDGE * sum(each @ each for each in coefficients.values()) / 2
        probability = expit(margin)
        residual = probability - rows.y
        gradient = rows.weight * ratio * residual
        hessian = rows.weight * ratio * probability * (1 - probability)
        dispersion = gradient @ (gradient / rows.frequency) / (gradient @ residual + 1e-100)
        objective = float(rows.weight @ values + ridge)
        return PointsFit(
            splits, base, coefficients, points, margin, objective, gradient, hessian, dispersion
        )

    def newton_step(self, fit: PointsFit, splits: Splits) -> NewtonStep:
        """Take a step of Fisher scoring. ``splits`` holds those of the fit, and may hold more."""
        bases = self._bases(splits)
        ends = np.cumsum([1, *map(len, bases.values())]).tolist()
        blocks = dict(zip(bases, map(slice, ends[:-1], ends[1:]), strict=True))
        start = np.append(fit.base, np.zeros(ends[-1] - 1))
        for feature, cuts in fit.splits.items():
            is_old = np.ones(len(bases[feature]), bool)
            is_old[: len(splits[feature])] = [cut in cuts for cut in splits[feature]]
            start[blocks[feature]][is_old] = fit.coefficients[feature]

        ridge = np.append(1e-9, np.full(len(start) - 1, RIDGE))  # The base is all but free.
        gradient = ridge * start
        hessian = np.diag(ridge)
        for first in range(0, len(fit.margin), _BLOCK):
            rows = slice(first, first + _BLOCK)
            design = np.empty((len(start), len(fit.margin[rows])))
            design[0] = 1
            for feature, basis in bases.items():
                levels = self.sample.levels[feature].of_row[rows]
                basis.take(levels, axis=1, out=design[blocks[feature]], mode="clip")
            gradient += design @ fit.gradient[rows]
            design *= np.sqrt(fit.hessian[rows])
            hessian += design @ design.T
        covariance = np.linalg.inv(hessian)
        step = covariance @ gradient
        return NewtonStep(splits, blocks, start, start - step, covariance, gradient @ step / 2)

    def minimised(self, fit: PointsFit, tolerance: float) -> PointsFit:
        """Take Newton steps, halving each until it pays, until one promises under ``tolerance``."""
        for _ in range(_MOST_STEPS):
            newton = self.newton_step(fit, fit.splits)
            step = newton.minimum - newton.start
            step /= max(1.0, np.abs(step).max() / _LONGEST_STEP)
            for length in 0.5 ** np.arange(_MOST_HALVINGS):
                moved = newton.start + length * step
                coefficients = {feature: moved[block] for feature, block in newton.blocks.items()}
                tried = self.at(fit.splits, float(moved[0]), coefficients)
                if tried.objective < fit.objective or newton.gain < _UNSEEN_GAIN:
                    fit = tried
                    break
            else:
                break
            if newton.gain < tolerance:
                break
        return fit
