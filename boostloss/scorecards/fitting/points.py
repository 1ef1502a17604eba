"""Fit all points together, for splits that are given.

A feature's points are a sum of steps, one at each split, so that a monotone trend is a sign for
each step. Rows that fall in the same bins are merged into cells, so a fit hardly grows with rows.
"""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import lsq_linear
from scipy.special import expit, logit

from boostloss._validation import Floats
from boostloss.losses.base import Loss
from boostloss.scorecards.fitting.levels import FEWEST_TO_LEARN, Levels, sums_by

# The levels after which each feature on the card is split, by its position. If there are none, only
# its missing values and special codes get other points than the rest.
CutsByFeature: TypeAlias = Mapping[int, tuple[int, ...]]

RIDGE = 5.0  # A step is expected to be about 1 / sqrt(RIDGE) in log-odds.
_MAX_MARGIN = 24  # Beyond this margin, a loss is taken to be flat.
_PER_UNIT = 128  # A loss is tabulated at this many points per unit of margin.
_MOST_STEPS = 30
_LONGEST_STEP = 2.0  # A narrow loss is far from quadratic over more log-odds than this.
_CONVERGED = 0.05  # A fit ends when a step promises less than this, in units of one row's loss.
_OFFSET_STEP = 0.125  # Rows whose offsets round to the same multiple of this can share a cell.


@dataclass(frozen=True, eq=False)
class Sample:
    """The training rows that have positive weight, with each feature coded as its levels."""

    levels: Sequence[Levels]
    codes: Sequence[NDArray[np.uint8]]
    y: Floats
    count: Floats  # How many rows each row stands for. Shares and neutral points use this.
    weight: Floats  # Each row's weight in the loss, which may also include its costs.
    offset: Floats | None = None  # It is added to the margin in training only.

    @functools.cached_property
    def shares(self) -> list[Floats]:
        """For each feature, the share of the rows in each level."""
        share = self.count / self.count.sum()
        return [
            sums_by(codes, share, levels.unseen + 1)
            for levels, codes in zip(self.levels, self.codes, strict=True)
        ]

    @functools.cached_property
    def estimable(self) -> list[NDArray[np.intp]]:
        """For each feature, its special and missing levels with enough rows to estimate points."""
        found = []
        for levels, codes in zip(self.levels, self.codes, strict=True):
            sizes = np.bincount(codes)[levels.n_ordered :]
            found.append(levels.n_ordered + np.flatnonzero(sizes >= FEWEST_TO_LEARN))
        return found


@dataclass(frozen=True, eq=False)
class PointsFit:
    """The best points for one set of splits, with what the search needs to change those splits."""

    splits: CutsByFeature
    base: float
    points: Mapping[int, Floats]  # Each feature's points by level. Their mean over the rows is 0.
    objective: float
    # The base comes first, then for each feature its steps and the points of its estimable levels.
    coefficients: Floats
    hessian: Floats
    blocks: Mapping[int, slice]  # Where each feature's coefficients lie.
    cell: NDArray[np.intp]  # The cell of each row.
    margin: Floats  # The margin of each cell.

    def steps(self, feature: int) -> Floats:
        return self.coefficients[self.blocks[feature]][: len(self.splits[feature])]


class TabulatedLoss:
    """A loss on a grid of margins, which is many times faster than its closed form."""

    def __init__(self, loss: Loss) -> None:
        grid = np.linspace(-_MAX_MARGIN, _MAX_MARGIN, 2 * _MAX_MARGIN * _PER_UNIT + 1)
        middles = (grid[1:] + grid[:-1]) / 2
        self._ratio = loss.gradient(0, grid) - loss.gradient(1, grid)
        # Integrating the gradient keeps values and slopes in step, also for a very narrow loss.
        self._negative = np.append(0, np.cumsum(loss.gradient(0, middles))) / _PER_UNIT
        self._positive = np.append(np.cumsum(-loss.gradient(1, middles)[::-1])[::-1], 0) / _PER_UNIT

    @staticmethod
    def _at(margin: Floats, *tables: Floats) -> list[Floats]:
        position = (np.clip(margin, -_MAX_MARGIN, _MAX_MARGIN - 1e-9) + _MAX_MARGIN) * _PER_UNIT
        cell = position.astype(np.intp)
        within = position - cell
        return [table[cell] * (1 - within) + table[cell + 1] * within for table in tables]

    def total(self, margin: Floats, negatives: Floats, positives: Floats) -> float:
        of_negative, of_positive = self._at(margin, self._negative, self._positive)
        return float(negatives @ of_negative + positives @ of_positive)

    def gradient_ratio(self, margin: Floats) -> Floats:
        """Return the ratio of this loss's gradient to that of log-loss."""
        return self._at(margin, self._ratio)[0]


tabulated = functools.lru_cache(maxsize=16)(TabulatedLoss)


def subdivided(cell: NDArray[np.intp], group: NDArray[np.integer]) -> NDArray[np.intp]:
    """Number the pairs of a cell and a group that occur, in time that is linear in the rows."""
    key = cell * (int(group.max()) + 1) + group
    occurs = np.zeros(int(key.max()) + 1, dtype=bool)
    occurs[key] = True
    return np.asarray((np.cumsum(occurs) - 1)[key])


def one_member_of_each(cell: NDArray[np.intp]) -> NDArray[np.intp]:
    """Given the cell of each row, return the index of one row in each cell."""
    member = np.empty(cell.max() + 1, dtype=np.intp)
    member[cell] = np.arange(len(cell))
    return member


def bins_of(levels: Levels, cuts: tuple[int, ...]) -> NDArray[np.intp]:
    """Return the bin of each level, for a feature that is split after the levels in ``cuts``."""
    ordered = np.searchsorted(cuts, np.arange(levels.n_ordered))
    return np.append(ordered, len(cuts) + 1 + np.arange(levels.unseen + 1 - levels.n_ordered))


def _basis(sample: Sample, feature: int, cuts: tuple[int, ...]) -> Floats:
    """Return what each coefficient adds to each level. Levels with too few rows stay at 0."""
    share, estimable = sample.shares[feature], sample.estimable[feature]
    n_ordered = sample.levels[feature].n_ordered
    basis = np.zeros((len(share), len(cuts) + len(estimable)))
    steps = np.arange(n_ordered)[:, None] > np.array(cuts)
    # With centred steps, the ridge draws missing values towards the mean, not the lowest bin.
    basis[:n_ordered, : len(cuts)] = steps - share[:n_ordered] @ steps / share[:n_ordered].sum()
    basis[estimable, len(cuts) + np.arange(len(estimable))] = 1
    known = np.append(np.arange(n_ordered), estimable)
    basis[known] -= share[known] @ basis[known] / share[known].sum()
    return basis


def _cells(sample: Sample, splits: CutsByFeature) -> NDArray[np.intp]:
    """Return each row's cell, which it shares with the rows that have the same bins and offset."""
    cell = np.zeros(len(sample.y), dtype=np.intp)
    if sample.offset is not None:
        cell = np.round((sample.offset - sample.offset.min()) / _OFFSET_STEP).astype(np.intp)
    size = int(cell.max()) + 1
    for feature, cuts in splits.items():
        bins = bins_of(sample.levels[feature], cuts)
        bins = np.unique(bins * (sample.shares[feature] > 0), return_inverse=True)[1]
        n_bins = int(bins.max()) + 1
        if size * n_bins > 2 * len(cell):
            cell = subdivided(cell, bins.take(sample.codes[feature]))
            size = int(cell.max()) + 1
        else:
            cell = cell * n_bins + bins.take(sample.codes[feature])
            size *= n_bins
    return subdivided(cell, np.zeros(1, dtype=np.intp))


def fit_points(
    sample: Sample, loss: TabulatedLoss, splits: CutsByFeature, start: PointsFit | None
) -> PointsFit:
    """Minimise the loss and the ridge, from the points nearest to those of ``start``."""
    splits = dict(sorted(splits.items()))
    cell = _cells(sample, splits)
    weight, positives = sums_by(cell, sample.weight), sums_by(cell, sample.weight * sample.y)
    member = one_member_of_each(cell)
    offset = np.zeros(len(weight))
    if sample.offset is not None:
        offset = np.bincount(cell, sample.offset) / np.bincount(cell)

    bases = {feature: _basis(sample, feature, cuts) for feature, cuts in splits.items()}
    size = 1 + sum(basis.shape[1] for basis in bases.values())
    design, signs, first = np.ones((size, len(weight))), np.zeros(size), np.zeros(size)
    first[0] = start.base if start else logit(np.average(sample.y, weights=sample.count))
    blocks, end = {}, 1
    for feature, basis in bases.items():
        block = blocks[feature] = slice(end, end + basis.shape[1])
        design[block] = basis.T.take(sample.codes[feature][member], axis=1)
        signs[end : end + len(splits[feature])] = sample.levels[feature].feature.direction
        if start and feature in start.splits:
            first[block] = _warm_start(sample, start, feature, splits[feature])
        end = block.stop

    cells = _Cells(design, offset, weight - positives, positives)
    coefficients, hessian, objective = _minimise(cells, loss, first, signs)
    points = {feature: basis @ coefficients[blocks[feature]] for feature, basis in bases.items()}
    margin = coefficients @ design + offset
    base = float(coefficients[0])
    return PointsFit(splits, base, points, objective, coefficients, hessian, blocks, cell, margin)


def _warm_start(sample: Sample, start: PointsFit, feature: int, cuts: tuple[int, ...]) -> Floats:
    """Return starting coefficients for new cuts: the steps between the bins' old mean points.

    These steps keep a monotone trend.
    """
    levels = sample.levels[feature]
    bins = np.searchsorted(cuts, np.arange(levels.n_ordered))
    share = sample.shares[feature][: levels.n_ordered]
    means = np.bincount(bins, share * start.points[feature][: levels.n_ordered])
    steps = np.diff(means / np.bincount(bins, share))
    return np.append(steps, start.coefficients[start.blocks[feature]][len(start.splits[feature]) :])


@dataclass(frozen=True)
class _Cells:
    design: Floats  # Its shape is (coefficients, cells).
    offset: Floats
    negatives: Floats
    positives: Floats


def _minimise(
    cells: _Cells, loss: TabulatedLoss, coefficients: Floats, signs: Floats
) -> tuple[Floats, Floats, float]:
    """Run Fisher scoring with step halving. Return the coefficients, Hessian and objective."""
    ridge = np.append(1e-6, np.full(len(signs) - 1, RIDGE))
    weight = cells.negatives + cells.positives

    def evaluated(at: Floats) -> tuple[float, Floats]:
        margin = at @ cells.design + cells.offset
        return loss.total(margin, cells.negatives, cells.positives) + ridge @ at**2 / 2, margin

    coefficients = np.where(coefficients * signs < 0, 0, coefficients)
    objective, margin = evaluated(coefficients)
    for _ in range(_MOST_STEPS):
        probability, ratio = expit(margin), loss.gradient_ratio(margin)
        gradient = cells.design @ (ratio * (weight * probability - cells.positives))
        gradient += ridge * coefficients
        scaled = cells.design * np.sqrt(ratio * weight * probability * (1 - probability))
        hessian = scaled @ scaled.T + np.diag(ridge)
        step = _newton_step(gradient, hessian, coefficients, signs)
        promised = -float(gradient @ step) / 2
        step /= max(1.0, np.abs(step).max() / _LONGEST_STEP)
        for length in 0.5 ** np.arange(8):
            value, moved = evaluated(coefficients + length * step)
            if value < objective:
                coefficients, objective, margin = coefficients + length * step, value, moved
                break
        else:
            break
        if promised < _CONVERGED:
            break
    return coefficients, hessian, objective


def _newton_step(gradient: Floats, hessian: Floats, at: Floats, signs: Floats) -> Floats:
    """Return the Newton step that is best among those that give no coefficient the wrong sign."""
    step = np.linalg.solve(hessian, -gradient)
    if ((at + step) * signs >= 0).all():
        return np.asarray(step)
    root = cholesky(hessian)
    bounds = np.where(signs > 0, -at, -np.inf), np.where(signs < 0, -at, np.inf)
    target = solve_triangular(root, -gradient, trans="T")
    return np.asarray(np.clip(lsq_linear(root, target, bounds, method="bvls").x, *bounds))
