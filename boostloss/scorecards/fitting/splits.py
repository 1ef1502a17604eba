"""Choose the splits. Each round adds many at once, and then drops those that do not pay."""

from collections.abc import Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass
from itertools import groupby, islice
from typing import NamedTuple

import numpy as np

from boostloss.data.checks import Floats
from boostloss.losses.base import Loss
from boostloss.scorecards.fitting.levels import Sample
from boostloss.scorecards.fitting.points import NewtonStep, PointsFit, RidgeLoss, Shape, Splits
from boostloss.scorecards.fitting.proposals import FORBIDDEN, Penalty, Proposal, propose

_MOST_ROUNDS = 20  # Searches on real data end by their gain long before this.
# A search ends with a round that gains less than this, or than this share of the objective.
_LEAST_GAIN = 2.0
_LEAST_SHARE = 3e-4
_ROUGH = 8.0  # A search for the report may end so many times sooner.
# Points are refitted if a round gains less than was expected, by both this much and this share.
_SHORTFALL = 2.0
_SHORTFALL_SHARE = 0.5
_CONVERGED = 0.05  # The last fit ends when a step promises less than this.
_TIE_BREAK = 1e-7  # This is more than the rounding error of a gain, and less than any real one.
# A round may add this share of max_splits, or so many splits if that is more.
_ADDED_SHARE = 0.75
_FEWEST_ADDED = 8


@dataclass(frozen=True)
class Limits:
    max_splits: int
    max_features: int


def n_splits(sample: Sample, splits: Mapping[int, Sized]) -> int:
    """Count the splits. A feature that only separates missing values or special codes has one."""
    return sum(
        max(len(cuts), len(sample.levels[feature].feature.given) - 1, 1)
        for feature, cuts in splits.items()
    )


class SplitSearch:
    """A local search for the splits that minimise one loss and the penalties, within the limits.

    Unless it ``counts_length``, a split is dropped only to make room for a better one.
    """

    def __init__(
        self, sample: Sample, loss: Loss, limits: Limits, *, counts_length: bool = True
    ) -> None:
        self._sample = sample
        self._loss = RidgeLoss(sample, loss)
        self._limits = limits
        self._penalties = {
            position: Penalty(levels, counts_length=counts_length)
            for position, levels in enumerate(sample.levels)
            if levels.feature.given or levels.can_split
        }

    def from_scratch(self) -> PointsFit:
        """Search from the given bins, and then afresh among the features that were chosen.

        A search is steered by the features that it tries and drops. With the second, the bins and
        points do not depend on a column that is not on the card.
        """
        fit = self._loss.without_splits()
        levels = enumerate(self._sample.levels)
        given = {k: tuple(range(1, each.n_ordered)) for k, each in levels if each.feature.given}
        fit = self.improved(self._settled(self._pruned(fit, given)) if given else fit)
        if fit.splits.keys() == self._penalties.keys():
            return fit
        self._penalties = {feature: self._penalties[feature] for feature in fit.splits}
        return self.from_scratch()

    def tailored(self, fit: PointsFit) -> PointsFit:
        """Refit another loss's card, and move some of its splits."""
        fit = self.refitted(self._loss.at(fit.splits, fit.base, fit.coefficients))
        return self.improved(fit, rounds=1)

    def refitted(self, fit: PointsFit) -> PointsFit:
        """Take the points to near their minimum."""
        return self._loss.minimised(fit, _ROUGH * _least_gain(fit))

    def improved(
        self, fit: PointsFit, rounds: int = _MOST_ROUNDS, is_rough: bool = False
    ) -> PointsFit:
        """Search from a fit of this loss. A rough search leaves the points near their minimum."""
        least = _least_gain(fit) * (_ROUGH if is_rough else 1)
        most = max(_FEWEST_ADDED, int(_ADDED_SHARE * self._limits.max_splits))
        proposals = propose(self._sample, fit, self._penalties) if self._penalties else []
        for done in range(1, rounds + 1):
            if not proposals:
                break
            tried = self._pruned(fit, _with(fit.splits, proposals, most))
            gain = (fit.objective - tried.objective) / fit.dispersion + self._saving(fit, tried)
            if gain < 0 and tried.splits != fit.splits and most > 1:
                most //= 4  # Far from the fit, the approximation may have misled the round.
                continue
            fit = tried if gain > 0 else fit
            is_last = gain < least or done == rounds
            proposals = [] if is_last else propose(self._sample, fit, self._penalties)
        return fit if is_rough else self._settled(fit)

    def _saving(self, before: PointsFit, after: PointsFit) -> float:
        """Return by how much the penalties of the second fit are lower."""
        pairs = self._penalties.items()
        return sum(each(before.shape(key)) - each(after.shape(key)) for key, each in pairs)

    def _pruned(self, fit: PointsFit, splits: Splits) -> PointsFit:
        newton = self._loss.newton_step(fit, splits)
        pruning = _Pruning(self._sample, newton, self._penalties, fit.dispersion)
        pruning.run(self._limits)
        pruned = self._loss.at(*pruning.result())
        expected = newton.gain - pruning.rise
        shortfall = expected - (fit.objective - pruned.objective)
        if shortfall < max(_SHORTFALL * fit.dispersion, _SHORTFALL_SHARE * expected):
            return pruned
        return self._loss.minimised(pruned, shortfall / 2)

    def _settled(self, fit: PointsFit) -> PointsFit:
        """Fit the points fully, and drop any split whose step then goes the wrong way."""
        while True:
            settled = self._loss.minimised(fit, _CONVERGED)
            shapes = (self._penalties[key](settled.shape(key)) for key in settled.splits)
            if self._saving(fit, settled) >= 0 and max(shapes, default=0) < FORBIDDEN / 2:
                return settled
            fit = self._pruned(settled, settled.splits)
            if fit.splits == settled.splits:
                return fit


def _least_gain(fit: PointsFit) -> float:
    return max(_LEAST_GAIN, _LEAST_SHARE * fit.objective)


def _with(splits: Splits, proposals: Sequence[Proposal], most: int) -> Splits:
    """Add the best new splits, and the best moves."""
    joined = {feature: set(cuts) for feature, cuts in splits.items()}
    for is_move in (False, True):
        for each in islice((each for each in proposals if each.is_move == is_move), max(most, 1)):
            joined.setdefault(each.feature, set()).update([] if each.cut is None else [each.cut])
    return {feature: tuple(sorted(joined[feature])) for feature in sorted(joined)}


class _Removal(NamedTuple):
    gain: float  # This is the penalty that it saves, less the rise in the objective.
    feature: int
    slots: list[int]  # The indices of the coefficients that it sets to zero.


class _Pruning:
    """Backward elimination on a quadratic approximation, which needs no pass over the rows."""

    def __init__(
        self, sample: Sample, newton: NewtonStep, penalties: Mapping[int, Penalty], scale: float
    ) -> None:
        self._sample = sample
        self._penalties = penalties
        self._scale = scale
        self._values = newton.minimum.copy()
        self._covariance = newton.covariance.copy()
        self._cuts: dict[int, dict[int, int]] = {}  # Each feature's cuts by their steps' slots.
        self._others: dict[int, list[int]] = {}  # The slots of its other coefficients.
        for feature, block in newton.blocks.items():
            cuts = newton.splits[feature]
            self._cuts[feature] = dict(enumerate(cuts, block.start))
            self._others[feature] = list(range(block.start + len(cuts), block.stop))
        self._savings: dict[tuple[int, Shape], list[float]] = {}
        self.rise = 0.0  # This is how much the removals have raised the objective.

    def result(self) -> tuple[Splits, float, dict[int, Floats]]:
        coefficients = {feature: self._values[self._slots(feature)] for feature in self._cuts}
        splits = {feature: tuple(cuts.values()) for feature, cuts in self._cuts.items()}
        return splits, float(self._values[0]), coefficients

    def _slots(self, feature: int) -> list[int]:
        return [*self._cuts[feature], *self._others[feature]]

    def run(self, limits: Limits) -> None:
        while self._cuts:
            rises = (self._values > 0).tolist()
            shapes = {
                feature: tuple((cut, rises[slot]) for slot, cut in cuts.items())
                for feature, cuts in self._cuts.items()
            }
            singles = list(self._single_splits(shapes))
            if (best := _best(singles)) is None or best.gain <= 0:
                if len(shapes) > limits.max_features:
                    best = _best([self._whole(*each) for each in shapes.items()])
                elif n_splits(self._sample, shapes) > limits.max_splits:
                    best = _best(self._shortenings(shapes, singles))
                else:
                    best = _best(list(self._blocks(shapes)))
                    best = best if best is not None and best.gain > 0 else None
            if best is None:
                return
            self._remove(best)

    def _single_splits(self, shapes: Mapping[int, Shape]) -> Iterator[_Removal]:
        variances = np.maximum(np.diag(self._covariance), 1e-300) * (2 * self._scale)
        losses = (self._values**2 / variances).tolist()
        for feature, shape in shapes.items():
            if (feature, shape) not in self._savings:
                penalty = self._penalties[feature]
                rests = (shape[:index] + shape[index + 1 :] for index in range(len(shape)))
                self._savings[feature, shape] = [penalty(shape) - penalty(each) for each in rests]
            savings = zip(self._savings[feature, shape], self._cuts[feature], strict=True)
            if shape:
                gain, slot = max((saving - losses[slot], slot) for saving, slot in savings)
                yield _Removal(gain, feature, [slot])

    def _shortenings(self, shapes: Mapping[int, Shape], singles: list[_Removal]) -> list[_Removal]:
        """Return the removals that lower the number of splits."""
        free = [each for each in shapes if not self._sample.levels[each].feature.given]
        last = [each for each in free if len(shapes[each]) < 2 and self._others[each]]
        shorter = [each for each in singles if each.feature in free and each.feature not in last]
        return [*shorter, *(self._whole(feature, shapes[feature]) for feature in last)]

    def _blocks(self, shapes: Mapping[int, Shape]) -> Iterator[_Removal]:
        """Yield the removal of each feature, and of each run of steps in one direction."""
        for feature, shape in shapes.items():
            if len(self._slots(feature)) > 1 or not shape:
                yield self._whole(feature, shape)
            penalty = self._penalties[feature]
            steps = zip(shape, self._cuts[feature], strict=True)
            for _, steps_of_run in groupby(steps, key=lambda step: step[0][1]):
                run = dict(steps_of_run)
                if 1 < len(run) < len(shape):
                    saving = penalty(shape) - penalty(tuple(s for s in shape if s not in run))
                    yield self._priced(saving, feature, list(run.values()))

    def _whole(self, feature: int, shape: Shape) -> _Removal:
        return self._priced(self._penalties[feature](shape), feature, self._slots(feature))

    def _priced(self, saving: float, feature: int, slots: list[int]) -> _Removal:
        values = self._values[slots]
        loss = values @ np.linalg.solve(self._covariance[slots][:, slots], values) / 2
        return _Removal(saving - float(loss) / self._scale, feature, slots)

    def _remove(self, removal: _Removal) -> None:
        """Set coefficients to zero, and move the others to their new minimum."""
        feature = removal.feature
        for slot in removal.slots:
            column = self._covariance[slot].copy()
            self.rise += self._values[slot] ** 2 / column[slot] / 2
            self._values -= column * (self._values[slot] / column[slot])
            self._covariance -= np.outer(column, column / column[slot])
            if self._cuts[feature].pop(slot, None) is None:
                self._others[feature].remove(slot)
        if not (self._slots(feature) or self._sample.levels[feature].feature.given):
            del self._cuts[feature]


def _best(removals: Sequence[_Removal]) -> _Removal | None:
    """Rounding must not break ties, in which the last feature goes."""
    return max(removals, key=lambda each: each.gain + _TIE_BREAK * each.feature, default=None)
