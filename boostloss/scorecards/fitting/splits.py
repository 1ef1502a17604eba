"""Choose the splits: add the best one at a time, then move and swap them while that pays."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from boostloss._validation import Floats
from boostloss.scorecards.fitting.levels import SLACK
from boostloss.scorecards.fitting.points import (
    RIDGE,
    Fit,
    Sample,
    Splits,
    TabulatedLoss,
    fit_points,
)

# Gains are in units of the loss summed over rows, in which a useless split gains 0.5 on average.
_PRICE = 0.5  # What a split must gain to earn its row. The ridge tames those that are marginal.
_ENTRY = 0.5  # A feature must gain this more, times 1 + log(the places where it could be split).
_LEAST_GAIN = 0.5  # What a move or a swap must gain.
# Ordering categories by their own rates lets a split gain about this for each, by chance alone.
_CHANCE_PER_CATEGORY = 0.3
_ROUNDS = 20  # Of moves and swaps.
_FLAT = 1e-9


@dataclass(frozen=True)
class Limits:
    max_splits: int
    max_features: int
    min_bin_share: float


class _Change(NamedTuple):
    gain: float
    feature: int
    cuts: tuple[int, ...]


class _Sums(NamedTuple):
    """The loss's derivatives, summed by level."""

    gradient: Floats
    hessian: Floats


def n_splits(splits: Splits) -> int:
    """A feature that only tells blanks or special codes from the rest counts as one."""
    return sum(max(len(cuts), 1) for cuts in splits.values())


def can_split(sample: Sample, feature: int, floor: float) -> bool:
    shares = sample.shares[feature][: sample.levels[feature].n_ordered]
    below = np.cumsum(shares)
    if below[-1] < floor * SLACK or not below[-1]:
        return False
    smaller = np.minimum(below, below[-1] - below)[:-1]
    return bool(len(sample.learnt[feature]) or (smaller >= floor * SLACK).any())


class Search:
    def __init__(self, sample: Sample, loss: TabulatedLoss, limits: Limits) -> None:
        self._sample = sample
        self._loss = loss
        self._limits = limits
        self._floor = max(limits.min_bin_share * SLACK, 1e-14)
        self._usable = [
            feature
            for feature in range(len(sample.levels))
            if can_split(sample, feature, limits.min_bin_share)
        ]
        self._entry = [
            _ENTRY * (1 + math.log(max(each.n_ordered - 1, 1))) for each in sample.levels
        ]

    def grown(self, fit: Fit | None = None) -> Fit:
        """With the best splits added, until a limit is reached or none earns its row."""
        fit = fit or self.refitted({}, None)
        # A new split can flatten an old one, so the count of splits alone may never end the loop.
        for _ in range(2 * self._limits.max_splits):
            if n_splits(fit.splits) >= self._limits.max_splits:
                break
            is_full = len(fit.splits) >= self._limits.max_features
            best = self._best_addition(
                fit, self._sums(fit, fit.splits if is_full else self._usable)
            )
            if best is None:
                break
            longer = self.refitted({**fit.splits, best.feature: best.cuts}, fit)
            if longer.objective >= fit.objective:
                break
            fit = longer
        return fit

    def improved(self, fit: Fit, *, may_shorten: bool = True) -> Fit:
        """Early splits were chosen without the later ones, so some are better moved or replaced."""
        fewest = 0 if may_shorten else n_splits(fit.splits)
        for _ in range(_ROUNDS):
            rivals = (each for each in self._rivals(fit) if n_splits(each.splits) >= fewest)
            bar = self._priced(fit) - _LEAST_GAIN
            better = next((rival for rival in rivals if self._priced(rival) < bar), None)
            if better is None:
                break
            fit = better
        return fit

    def refitted(self, splits: Splits, start: Fit | None) -> Fit:
        """Without the splits that a monotone trend flattens."""
        fit = fit_points(self._sample, self._loss, splits, start)
        kept = {}
        for feature, cuts in fit.splits.items():
            steep = tuple(np.array(cuts, int)[np.abs(fit.steps(feature)) > _FLAT].tolist())
            if steep or len(self._sample.learnt[feature]):
                kept[feature] = steep
        return fit if kept == fit.splits else self.refitted(kept, fit)

    def _priced(self, fit: Fit) -> float:
        entries = sum(self._entry[feature] for feature in fit.splits)
        return fit.objective + _PRICE * n_splits(fit.splits) + entries

    def _rivals(self, fit: Fit) -> Iterator[Fit]:
        sums = self._sums(fit, self._usable)
        moves = [move for each in fit.splits if (move := self._best_move(fit, each, sums[each]))]
        if moves:
            yield self.refitted({**fit.splits, **{move.feature: move.cuts for move in moves}}, fit)
        if len(moves) > 1:
            best = max(moves, key=_rank)
            yield self.refitted({**fit.splits, best.feature: best.cuts}, fit)
        if fit.splits and (weakest := self._weakest_split(fit)).gain + _PRICE > _LEAST_GAIN:
            yield self.refitted(self._changed(fit.splits, weakest), fit)
        anywhere = self._best_addition(fit, sums)
        in_use = self._best_addition(fit, {feature: sums[feature] for feature in fit.splits})
        for addition in dict.fromkeys([anywhere, in_use]):
            if addition is not None:
                longer = self.refitted({**fit.splits, addition.feature: addition.cuts}, fit)
                yield self.grown(self._within_limits(longer))

    def _within_limits(self, fit: Fit) -> Fit:
        if len(fit.splits) > self._limits.max_features:
            weakest = min(fit.splits, key=lambda feature: _worth(fit, fit.blocks[feature]))
            fit = self.refitted({k: cuts for k, cuts in fit.splits.items() if k != weakest}, fit)
        while n_splits(fit.splits) > self._limits.max_splits:
            fit = self.refitted(self._changed(fit.splits, self._weakest_split(fit)), fit)
        return fit

    @staticmethod
    def _changed(splits: Splits, removal: _Change) -> Splits:
        changed = {**splits, removal.feature: removal.cuts}
        if not removal.cuts:
            del changed[removal.feature]
        return changed

    def _weakest_split(self, fit: Fit) -> _Change:
        """A feature's only split takes the feature with it."""
        alone = fit.coefficients**2 / np.diag(np.linalg.inv(fit.hessian)) / 2
        removals = []
        for feature, cuts in fit.splits.items():
            block = fit.blocks[feature]
            if len(cuts) < 2:
                removals.append(_Change(self._entry[feature] - _worth(fit, block), feature, ()))
            else:
                place = int(np.argmin(alone[block][: len(cuts)]))
                rest = cuts[:place] + cuts[place + 1 :]
                removals.append(_Change(-alone[block][place], feature, rest))
        return max(removals, key=_rank)

    def _sums(self, fit: Fit, features: Iterable[int]) -> dict[int, _Sums]:
        sample = self._sample
        probability, tilt = expit(fit.margin), self._loss.tilt(fit.margin)
        gradient = sample.weight * tilt[fit.cell] * (probability[fit.cell] - sample.y)
        hessian = sample.weight * (tilt * probability * (1 - probability))[fit.cell]
        sums = {}
        for feature in features:
            codes, size = sample.codes[feature].astype(np.intp), len(sample.shares[feature])
            sums[feature] = _Sums(
                *(np.bincount(codes, each, size).astype(np.float64) for each in (gradient, hessian))
            )
        return sums

    def _best_addition(self, fit: Fit, sums: dict[int, _Sums]) -> _Change | None:
        additions = [self._addition(fit, feature, each) for feature, each in sums.items()]
        return max((each for each in additions if each.gain > _PRICE), key=_rank, default=None)

    def _addition(self, fit: Fit, feature: int, sums: _Sums) -> _Change:
        """The feature's best new split, by a Newton step on the two halves of one bin."""
        levels, cuts = self._sample.levels[feature], fit.splits.get(feature, ())
        size = levels.n_ordered
        totals = np.zeros((3, size + 1))
        totals[:, 1:] = np.cumsum([*sums, self._sample.shares[feature]], axis=1)[:, :size]
        ends, at = np.array([0, *(cut + 1 for cut in cuts), size]), np.arange(1, size)
        bins = np.searchsorted(ends, at, side="right")
        left = totals[:, at] - totals[:, ends[bins - 1]]
        right = totals[:, ends[bins]] - totals[:, at]
        both = left[1] + right[1] + 1e-100
        slope = (right[0] * left[1] - left[0] * right[1]) / both
        gains = slope**2 / (left[1] * right[1] / both + RIDGE) / 2
        if levels.is_ranked_by_outcome:
            gains -= _CHANCE_PER_CATEGORY * (np.diff(ends)[bins - 1] - 2)
        allowed = np.minimum(left[2], right[2]) >= self._floor
        allowed &= slope * levels.feature.direction <= 0
        gains = np.where(allowed, gains, 0).astype(np.float32)  # Rounding must not break ties.

        own_rows = entry = 0.0
        if feature not in fit.splits:
            entry, learnt = self._entry[feature], self._sample.learnt[feature]
            gradient, hessian = sums.gradient[learnt], sums.hessian[learnt]
            others = sums.hessian.sum() - hessian
            spread = hessian * others / (hessian + others + 1e-100) + RIDGE
            own_rows = float(np.sum(gradient**2 / spread - 1) / 2)
        if gains.max(initial=0) <= (_PRICE if own_rows > _PRICE else 0):
            return _Change(own_rows - entry, feature, cuts)
        best = int(np.argmax(gains))
        gain = float(gains[best]) + own_rows - entry
        return _Change(gain, feature, tuple(sorted((*cuts, best))))

    def _best_move(self, fit: Fit, feature: int, sums: _Sums) -> _Change | None:
        """Moving a split hands the levels that it passes the points of the bin next door."""
        cuts, size = fit.splits[feature], self._sample.levels[feature].n_ordered
        gradient, hessian, share = np.cumsum([*sums, self._sample.shares[feature]], axis=1)
        best, ends = None, list(pairwise([-1, *cuts, size - 1]))
        for place, step in enumerate(fit.steps(feature)):
            (low, cut), (_, high) = ends[place : place + 2]
            to = np.arange(low + 1, high)
            gains = step * (gradient[to] - gradient[cut])
            gains -= step**2 * np.abs(hessian[to] - hessian[cut]) / 2
            smaller = np.minimum(
                share[to] - (share[low] if low >= 0 else 0), share[high] - share[to]
            )
            gains = np.where(smaller >= self._floor, gains, 0).astype(np.float32)
            if gains.max() > (best.gain if best else _LEAST_GAIN):
                moved = (*cuts[:place], int(to[np.argmax(gains)]), *cuts[place + 1 :])
                best = _Change(float(gains.max()), feature, moved)
        return best


def _rank(change: _Change) -> tuple[np.float32, int]:
    """Among features that gain the same but for rounding, the first wins."""
    return np.float32(change.gain), -change.feature


def _worth(fit: Fit, block: slice) -> float:
    """How much the objective would rise without these coefficients, the others being refitted."""
    own = fit.coefficients[block]
    return float(own @ np.linalg.solve(np.linalg.inv(fit.hessian)[block, block], own) / 2)
