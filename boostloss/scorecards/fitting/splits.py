"""Choose the splits: add the best one at a time, then move and swap them while that pays."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from boostloss._validation import Floats
from boostloss.scorecards.fitting.levels import SLACK, sums_by
from boostloss.scorecards.fitting.points import (
    RIDGE,
    CutsByFeature,
    PointsFit,
    Sample,
    TabulatedLoss,
    fit_points,
)

# Gains are in units of the loss summed over rows, in which a useless split gains 0.5 on average.
_SPLIT_PENALTY = 0.5  # A split must gain this. The ridge shrinks those that barely do.
# A new feature must also gain this, times 1 + log(the number of its possible splits).
_FEATURE_PENALTY = 0.5
_LEAST_GAIN = 0.5  # A move or a swap must gain this.
# Ordering categories by their own rates lets a split gain about this for each, by chance alone.
_CHANCE_PER_CATEGORY = 0.3
_ROUNDS = 20  # The search makes at most this many moves and swaps.
_FLAT = 1e-9  # A step this small counts as none.


@dataclass(frozen=True)
class Limits:
    max_splits: int
    max_features: int
    min_bin_share: float


class _Change(NamedTuple):
    """New cuts for one feature, and how much they are expected to lower the objective."""

    gain: float
    feature: int
    cuts: tuple[int, ...]


class _Sums(NamedTuple):
    """The loss's derivatives and the share of the rows, summed by the levels of one feature."""

    gradient: Floats
    hessian: Floats
    share: Floats


def n_splits(splits: CutsByFeature) -> int:
    """Count the splits. A feature that only separates missing values or special codes has one."""
    return sum(max(len(cuts), 1) for cuts in splits.values())


def can_split(sample: Sample, feature: int, min_share: float) -> bool:
    """Tell whether a feature has any split whose ordinary bins hold ``min_share`` of the rows."""
    shares = sample.shares[feature][: sample.levels[feature].n_ordered]
    below = np.cumsum(shares)
    if below[-1] < min_share * SLACK or not below[-1]:
        return False
    smaller = np.minimum(below, below[-1] - below)[:-1]
    return bool(len(sample.estimable[feature]) or (smaller >= min_share * SLACK).any())


class SplitSearch:
    """A local search for the splits that minimise one loss on one sample, within the limits."""

    def __init__(self, sample: Sample, loss: TabulatedLoss, limits: Limits) -> None:
        self._sample = sample
        self._loss = loss
        self._limits = limits
        self._min_share = max(limits.min_bin_share * SLACK, 1e-14)
        self._usable = [
            feature
            for feature in range(len(sample.levels))
            if can_split(sample, feature, limits.min_bin_share)
        ]
        self._penalties = [
            _FEATURE_PENALTY * (1 + math.log(max(each.n_ordered - 1, 1))) for each in sample.levels
        ]

    def grown(self, fit: PointsFit | None = None) -> PointsFit:
        """Add the best split repeatedly, until a limit is reached or none gains enough."""
        fit = fit or self.refitted({}, None)
        # A new split can flatten an old one, so the count of splits alone may never end the loop.
        for _ in range(2 * self._limits.max_splits):
            if n_splits(fit.splits) >= self._limits.max_splits:
                break
            is_full = len(fit.splits) >= self._limits.max_features
            sums = self._sums(fit, fit.splits if is_full else self._usable)
            if (best := self._best_addition(fit, sums)) is None:
                break
            longer = self._with(fit, best)
            if longer.objective >= fit.objective:
                break
            fit = longer
        return fit

    def improved(self, fit: PointsFit, *, may_shorten: bool = True) -> PointsFit:
        """Move, drop and swap splits while that pays, as early ones ignored the later ones."""
        fewest = 0 if may_shorten else n_splits(fit.splits)
        for _ in range(_ROUNDS):
            neighbours = (each for each in self._neighbours(fit) if n_splits(each.splits) >= fewest)
            to_beat = self._penalised(fit) - _LEAST_GAIN
            better = next((each for each in neighbours if self._penalised(each) < to_beat), None)
            if better is None:
                break
            fit = better
        return fit

    def refitted(self, splits: CutsByFeature, start: PointsFit | None) -> PointsFit:
        """Fit the points for these splits, and drop those that a monotone constraint flattens."""
        fit = fit_points(self._sample, self._loss, splits, start)
        kept = {}
        for feature, cuts in fit.splits.items():
            steep = tuple(np.array(cuts, int)[np.abs(fit.steps(feature)) > _FLAT].tolist())
            if steep or len(self._sample.estimable[feature]):
                kept[feature] = steep
        return fit if kept == fit.splits else self.refitted(kept, fit)

    def _penalised(self, fit: PointsFit) -> float:
        penalties = sum(self._penalties[feature] for feature in fit.splits)
        return fit.objective + _SPLIT_PENALTY * n_splits(fit.splits) + penalties

    def _neighbours(self, fit: PointsFit) -> Iterator[PointsFit]:
        """Yield the fits that are one move, removal or swap away, the cheapest to find first."""
        sums = self._sums(fit, self._usable)
        moves = [move for each in fit.splits if (move := self._best_move(fit, each, sums[each]))]
        if moves:
            yield self._with(fit, *moves)
        if len(moves) > 1:
            yield self._with(fit, max(moves, key=_rank))
        if fit.splits and (weakest := self._weakest_split(fit)).gain + _SPLIT_PENALTY > _LEAST_GAIN:
            yield self._without(fit, weakest)
        anywhere = self._best_addition(fit, sums)
        in_use = self._best_addition(fit, {feature: sums[feature] for feature in fit.splits})
        for addition in dict.fromkeys([anywhere, in_use]):
            if addition is not None:
                yield self.grown(self._within_limits(self._with(fit, addition)))

    def _within_limits(self, fit: PointsFit) -> PointsFit:
        if len(fit.splits) > self._limits.max_features:
            weakest = min(fit.splits, key=lambda feature: _removal_cost(fit, fit.blocks[feature]))
            fit = self._without(fit, _Change(0.0, weakest, ()))
        while n_splits(fit.splits) > self._limits.max_splits:
            fit = self._without(fit, self._weakest_split(fit))
        return fit

    def _with(self, fit: PointsFit, *changes: _Change) -> PointsFit:
        return self.refitted({**fit.splits, **{each.feature: each.cuts for each in changes}}, fit)

    def _without(self, fit: PointsFit, removal: _Change) -> PointsFit:
        """Refit after a removal. A feature that has no cuts left goes off the card."""
        if removal.cuts:
            return self._with(fit, removal)
        others = {key: cuts for key, cuts in fit.splits.items() if key != removal.feature}
        return self.refitted(others, fit)

    def _weakest_split(self, fit: PointsFit) -> _Change:
        """Find the split whose removal costs least. Without its last split, a feature goes too."""
        alone = fit.coefficients**2 / np.diag(np.linalg.inv(fit.hessian)) / 2
        removals = []
        for feature, cuts in fit.splits.items():
            block = fit.blocks[feature]
            if len(cuts) < 2:
                gain = self._penalties[feature] - _removal_cost(fit, block)
                removals.append(_Change(gain, feature, ()))
            else:
                index = int(np.argmin(alone[block][: len(cuts)]))
                rest = cuts[:index] + cuts[index + 1 :]
                removals.append(_Change(-alone[block][index], feature, rest))
        return max(removals, key=_rank)

    def _sums(self, fit: PointsFit, features: Iterable[int]) -> dict[int, _Sums]:
        sample = self._sample
        probability, ratio = expit(fit.margin), self._loss.gradient_ratio(fit.margin)
        gradient = sample.weight * ratio[fit.cell] * (probability[fit.cell] - sample.y)
        hessian = sample.weight * (ratio * probability * (1 - probability))[fit.cell]
        sums = {}
        for feature in features:
            codes, share = sample.codes[feature].astype(np.intp), sample.shares[feature]
            gradients = sums_by(codes, gradient, len(share))
            sums[feature] = _Sums(gradients, sums_by(codes, hessian, len(share)), share)
        return sums

    def _best_addition(self, fit: PointsFit, sums: dict[int, _Sums]) -> _Change | None:
        additions = [self._addition(fit, feature, each) for feature, each in sums.items()]
        worthwhile = (each for each in additions if each.gain > _SPLIT_PENALTY)
        return max(worthwhile, key=_rank, default=None)

    def _addition(self, fit: PointsFit, feature: int, sums: _Sums) -> _Change:
        """Find the feature's best new split, by a Newton step on the two halves of one bin."""
        levels, cuts = self._sample.levels[feature], fit.splits.get(feature, ())
        size = levels.n_ordered
        totals = np.zeros((3, size + 1))
        totals[:, 1:] = np.cumsum(sums, axis=1)[:, :size]
        ends, at = np.array([0, *(cut + 1 for cut in cuts), size]), np.arange(1, size)
        bins = np.searchsorted(ends, at, side="right")
        left = totals[:, at] - totals[:, ends[bins - 1]]
        right = totals[:, ends[bins]] - totals[:, at]
        both = left[1] + right[1] + 1e-100
        slope = (right[0] * left[1] - left[0] * right[1]) / both
        gains = slope**2 / (left[1] * right[1] / both + RIDGE) / 2
        if levels.is_ranked_by_outcome:
            gains -= _CHANCE_PER_CATEGORY * (np.diff(ends)[bins - 1] - 2)
        allowed = np.minimum(left[2], right[2]) >= self._min_share
        allowed &= slope * levels.feature.direction <= 0
        gains = np.where(allowed, gains, 0).astype(np.float32)  # Rounding must not break ties.

        extra_gain = penalty = 0.0
        if feature not in fit.splits:
            penalty, estimable = self._penalties[feature], self._sample.estimable[feature]
            gradient, hessian = sums.gradient[estimable], sums.hessian[estimable]
            others = sums.hessian.sum() - hessian
            spread = hessian * others / (hessian + others + 1e-100) + RIDGE
            extra_gain = float(np.sum(gradient**2 / spread - 1) / 2)
        if gains.max(initial=0) <= (_SPLIT_PENALTY if extra_gain > _SPLIT_PENALTY else 0):
            return _Change(extra_gain - penalty, feature, cuts)
        best = int(np.argmax(gains))
        gain = float(gains[best]) + extra_gain - penalty
        return _Change(gain, feature, tuple(sorted((*cuts, best))))

    def _best_move(self, fit: PointsFit, feature: int, sums: _Sums) -> _Change | None:
        """Find the feature's best move of a split, with the points of all bins held fixed."""
        cuts, size = fit.splits[feature], self._sample.levels[feature].n_ordered
        gradient, hessian, share = np.cumsum(sums, axis=1)
        best, ends = None, list(pairwise([-1, *cuts, size - 1]))
        for index, step in enumerate(fit.steps(feature)):
            (low, cut), (_, high) = ends[index : index + 2]
            to = np.arange(low + 1, high)
            gains = step * (gradient[to] - gradient[cut])
            gains -= step**2 * np.abs(hessian[to] - hessian[cut]) / 2
            smaller = np.minimum(
                share[to] - (share[low] if low >= 0 else 0), share[high] - share[to]
            )
            gains = np.where(smaller >= self._min_share, gains, 0).astype(np.float32)
            if gains.max() > (best.gain if best else _LEAST_GAIN):
                moved = (*cuts[:index], int(to[np.argmax(gains)]), *cuts[index + 1 :])
                best = _Change(float(gains.max()), feature, moved)
        return best


def _rank(change: _Change) -> tuple[np.float32, int]:
    """Order changes by gain. Among gains that differ only by rounding, the first feature wins."""
    return np.float32(change.gain), -change.feature


def _removal_cost(fit: PointsFit, block: slice) -> float:
    """Estimate how much the objective rises without these coefficients, after a refit."""
    removed = fit.coefficients[block]
    return float(removed @ np.linalg.solve(np.linalg.inv(fit.hessian)[block, block], removed) / 2)
