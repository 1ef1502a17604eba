"""Find the splits that may be worth adding to a card: what each gains, and what it must gain.

A gain is a fall in the loss, summed over rows. It is half a chi-squared statistic, so a useless
split at a fixed place gains 0.5 on average, and one that is z standard errors high gains z² / 2.
"""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from boostloss.data.checks import Floats
from boostloss.scorecards.bins import sums_by
from boostloss.scorecards.fitting.coding import SLACK, USUAL_SHARE
from boostloss.scorecards.fitting.levels import Levels, Sample
from boostloss.scorecards.fitting.points import RIDGE, PointsFit, Shape

FORBIDDEN = 1e12  # This is the penalty for breaking a limit.
_SPLIT = 1.0  # This is Akaike's criterion: twice what a useless split gains.
_FEATURE = 1.5  # A feature's first split must then be 2.2 standard errors high.
_TURN = 6.0  # Each change of direction takes about 3.5 standard errors.
_SMALL_BIN = 10.0  # A bin under the usual share takes about 4.5.
# Ordering categories by their rates lets a split gain about this for each, by chance alone.
_CHANCE_PER_CATEGORY = 0.3

_FALSE_DISCOVERIES = 0.05  # At most this share of the features that join a card may be noise.
_FEWEST_OF_A_CLASS = 10  # With fewer rows, the tests do not hold.
_INDEPENDENT_CUTS = 20  # A feature's best split is about as high by chance as the best of so many.
# A gain is estimated without refitting the other features, which understates it.
_OPTIMISM = 1.5
_LEAST_GAIN = 0.3  # A split that promises less would only be pruned again.


class Penalty:
    """The penalty of one feature, as a function of its shape."""

    def __init__(self, levels: Levels, *, counts_length: bool = True) -> None:
        feature = self._feature = levels.feature
        self._below = np.append(0, np.cumsum(levels.share[: levels.n_ordered])).tolist()
        self._is_learnt = levels.is_learnt
        self._has_others = len(levels.estimable) > 0
        self._per_split = _SPLIT if counts_length and not feature.given else 0
        self._per_turn = _TURN if feature.is_ordered and feature.direction is None else 0
        self._entry = _FEATURE * counts_length + _CHANCE_PER_CATEGORY * max(levels.n_ranked - 2, 0)
        if feature.is_forced:
            self._entry = -FORBIDDEN / 1000  # It outweighs any loss, but breaks no limit.
        self._known: dict[Shape, float] = {}

    def __call__(self, shape: Shape | None) -> float:
        """None stands for a feature that is not on the card."""
        if shape is None or not (shape or self._has_others or self._feature.given):
            return 0.0
        if shape not in self._known:
            cuts = [cut for cut, _ in shape]
            rises = [rise for _, rise in shape]
            length = self._entry + self._per_split * max(len(shape), 1)
            self._known[shape] = length + self._of_trend(rises) + self._of_sizes(cuts)
        return self._known[shape]

    def _of_trend(self, rises: Sequence[bool]) -> float:
        if direction := self._feature.direction:
            return FORBIDDEN * rises.count(direction < 0)
        return self._per_turn * sum(before != after for before, after in pairwise(rises))

    def _of_sizes(self, cuts: Sequence[int]) -> float:
        if self._feature.given or not self._is_learnt:
            return 0.0 if self._feature.given else FORBIDDEN * len(cuts)
        floor = self._feature.floor
        usual = self._feature.usual_share * SLACK
        shares = (self._below[end] - self._below[start] for start, end in pairwise([0, *cuts, -1]))
        return sum(FORBIDDEN if each < floor else _SMALL_BIN * (each < usual) for each in shares)


class Proposal(NamedTuple):
    gain: float  # This is what is left after the penalties, in units of the dispersion.
    feature: int
    cut: int | None  # It is None if only the levels outside the order are to be set apart.
    is_move: bool = False  # Whether it should replace a split that is next to it.


class _Stretch(NamedTuple):
    """The levels from ``start`` up to ``end`` of a feature, which one split is to divide."""

    feature: int
    start: int
    end: int
    current: int = 0  # The split that divides them now, if any.


def propose(sample: Sample, fit: PointsFit, penalties: Mapping[int, Penalty]) -> list[Proposal]:
    """Return the best split within each bin, and each split's best move, with the best first."""
    width = max(len(sample.levels[feature].share) for feature in penalties)
    # For each feature and level, this holds the gradient, the Hessian and the share of the rows.
    sums = np.zeros((3, len(sample.levels), width))
    stretches = []
    for feature in penalties:
        levels = sample.levels[feature]
        cuts = fit.splits.get(feature, ())
        of_row = levels.of_row.astype(np.intp)
        gradient = sums_by(of_row, fit.gradient)
        hessian = sums_by(of_row, fit.hessian)
        if feature in fit.points:  # These are then the gradients without this feature's points.
            gradient -= hessian * fit.points[feature][: len(hessian)]
        sums[:2, feature, : len(hessian)] = gradient, hessian
        sums[2, feature, : len(levels.share)] = levels.share
        ends = [0, *cuts, levels.n_ordered]
        stretches += [_Stretch(feature, *each) for each in pairwise(ends)]
        stretches += [_Stretch(feature, *each) for each in zip(ends, ends[2:], cuts, strict=False)]

    best: dict[_Stretch, Proposal] = {}
    shapes = {feature: fit.shape(feature) for feature in penalties}
    new = [feature for feature in penalties if feature not in fit.splits]
    extra = {each: _other_gain(sample.levels[each], sums[:, each]) / fit.dispersion for each in new}
    highest = dict.fromkeys(new, 0.0)
    for stretch, cut, rises, gain in _best_cuts(sample, stretches, sums, fit.dispersion):
        feature = stretch.feature
        levels = sample.levels[feature]
        shape = shapes[feature]
        penalty = penalties[feature]
        others = [each for each in shape or () if each[0] != stretch.current]
        cost = penalty(tuple(sorted([*others, (cut, rises)]))) - penalty(shape)
        if shape is None:
            highest[feature] = max(highest[feature], gain)
            gain += extra[feature]
        elif levels.n_ranked and not stretch.current and not levels.feature.given:
            cost += _CHANCE_PER_CATEGORY * (stretch.end - stretch.start - 2)
        net = _OPTIMISM * gain - cost
        if net > (best[stretch].gain if stretch in best else _LEAST_GAIN):
            best[stretch] = Proposal(net, feature, cut, bool(stretch.current))
    proposals = list(best.values())
    for feature in new:
        if len(sample.levels[feature].estimable) and extra[feature] > penalties[feature](()):
            proposals.append(Proposal(extra[feature] - penalties[feature](()), feature, None))

    wanted = {each.feature for each in proposals}.intersection(new)
    chances = {
        each: _chance(sample, each, sums[:2, each] / fit.dispersion, highest[each])
        for each in wanted
    }
    refused = wanted - _discoveries(chances, len(fit.splits), len(penalties))
    # Rounding must not break ties, which go to the first feature.
    kept = (each for each in proposals if each.feature not in refused)
    return sorted(kept, key=lambda each: (-np.float32(each.gain), each.feature))


def _best_cuts(
    sample: Sample, stretches: Sequence[_Stretch], sums: Floats, dispersion: float
) -> list[tuple[_Stretch, int, bool, float]]:
    """Find each stretch's best cuts by a Newton step on its two halves, and say if they rise.

    As the penalties differ, there is one for each direction, with and without a small bin.
    """
    features, starts, ends, currents = np.array(stretches).T
    sizes = ends - starts - 1
    # All cuts of all stretches stand in one line. The owner of each is its stretch's index.
    owner = np.repeat(np.arange(len(stretches)), sizes)
    cut = np.arange(len(owner)) - np.repeat(np.cumsum(sizes) - sizes - starts - 1, sizes)
    feature = features[owner]
    below = np.cumsum(sums, axis=2) - sums
    middle = below[:, feature, cut]
    left = middle - below[:, features, starts][:, owner]
    right = below[:, features, ends][:, owner] - middle
    both = left[1] + right[1] + 1e-100
    slope = (left[0] * right[1] - right[0] * left[1]) / both
    gain = slope**2 / (left[1] * right[1] / both + RIDGE) / (2 * dispersion)
    is_current = cut == currents[owner]
    gain -= np.bincount(owner, gain * is_current, len(stretches))[owner]

    smaller = np.minimum(left[2], right[2])
    floors = np.array([levels.feature.floor for levels in sample.levels])
    usable = np.flatnonzero((smaller >= floors[feature]) & (gain > 0))
    is_small = smaller < USUAL_SHARE * SLACK
    kind = np.ravel_multi_index((owner, slope > 0, is_small), (len(stretches), 2, 2))[usable]
    order = np.lexsort([-gain[usable].astype(np.float32), kind])
    chosen = usable[order[np.flatnonzero(np.diff(kind[order], prepend=-1))]]
    found = zip(*(each[chosen].tolist() for each in (owner, cut, slope > 0, gain)), strict=True)
    return [(stretches[index], *rest) for index, *rest in found]


def _other_gain(levels: Levels, sums: Floats) -> float:
    """Return the gain, beyond chance, from giving the estimable levels separate points."""
    if not len(estimable := levels.estimable):
        return 0.0
    gradient, hessian = sums[:2, estimable]
    total = sums[1].sum() + 1e-100
    slope = gradient - hessian * sums[0].sum() / total
    curvature = hessian * (1 - hessian / total)
    return float(np.sum(slope**2 / (curvature + RIDGE / levels.spread[estimable] ** 2)) / 2)


def _chance(sample: Sample, feature: int, sums: Floats, highest: float) -> float:
    """Return a p-value for the claim that a feature, which is not on the card, is only noise.

    It is the least of a few score tests, times their number. ``highest`` is its best split's gain.
    """
    levels = sample.levels[feature]
    if levels.feature.is_forced or sample.rarer_class < _FEWEST_OF_A_CLASS:
        return float(not levels.feature.is_forced)
    size = levels.n_ordered
    gradient, hessian = sums[:, :size]
    gradient = gradient - hessian * gradient.sum() / (hessian.sum() + 1e-100)
    chances = []
    if levels.n_ranked > 1:
        chances.append(chdtrc(levels.n_ranked - 1, np.sum(gradient**2 / (hessian + 1))))
    elif size > 1:
        chances.append(min(size - 1, _INDEPENDENT_CUTS) * chdtrc(1, 2 * highest))
    if size > 2 and not levels.n_ranked:  # A test for a trend finds weak features sooner.
        rank = np.cumsum(hessian) - hessian / 2 - hessian.sum() / 2
        chances.append(chdtrc(1, (gradient @ rank) ** 2 / (hessian @ rank**2 + 1e-100)))
    if len(levels.estimable):
        chances.append(chdtrc(len(levels.estimable), 2 * _other_gain(levels, sums)))
    return float(len(chances) * min(chances, default=1.0))


def _discoveries(chances: Mapping[int, float], n_on_card: int, n_features: int) -> set[int]:
    """Return the features that pass the procedure of Benjamini and Hochberg."""
    order = sorted(chances, key=chances.__getitem__)
    limits = _FALSE_DISCOVERIES * (n_on_card + 1 + np.arange(len(order))) / n_features
    passing = np.flatnonzero([chances[feature] for feature in order] <= limits)
    return set(order[: passing.max(initial=-1) + 1])
