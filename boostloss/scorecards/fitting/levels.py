"""The training rows of one fit, with each feature as at most 255 levels in the order of a card."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from boostloss.data.checks import Floats
from boostloss.scorecards.bins import FEWEST_TO_SHOW, sums_by
from boostloss.scorecards.fitting.coding import Coding, Feature

MOST_LEVELS = 200  # More ordinary values than this are merged with their neighbours.
MOST_SPECIAL_CODES = 40  # With the ordinary levels, they must fit in one byte.
# A category is pooled with the other rare ones if it has few rows, or if it has both a small share
# and few expected rows of the rarer class.
RARE_ROWS = 20
_RARE_SHARE = 0.005
_RARE_EVENTS = 10
_PRIOR_ROWS = 20  # A category's positive rate is shrunk as if it had this many average rows too.
# These shape `_spreads`. Evidence is a chi-squared statistic, to which every so many rows add 1.
_ROWS_PER_EVIDENCE = 10
_CHANCE_EVIDENCE = 4.0  # Up to two standard errors, points stay neutral.
_EVIDENCE_PER_VARIANCE = 2.0  # So much more than that earns the ridge of any other points.
_WIDEST_VARIANCE = 3.0  # The clearest evidence makes the ridge so many times weaker.


@dataclass(frozen=True, eq=False)
class Outcomes:
    """The labels and weights of the training rows that have positive weight."""

    y: Floats
    # How many real rows each row stands for: 1, or less for a copy, or more in a frequency table.
    frequency: Floats
    count: Floats  # The sample weights, scaled to the number of rows that they are worth.
    weight: Floats  # Each row's weight in the loss, which may also include its costs.
    offset: Floats | float = 0.0  # It is added to the margin in training only.


@dataclass(frozen=True, eq=False)
class Levels:
    """One feature's levels. The ordered ones come first, and then the others of its `Coding`."""

    feature: Feature
    of_code: NDArray[np.uint8]
    of_row: NDArray[np.uint8]
    n_ordered: int
    n_ranked: int  # How many categories were put in order by their outcomes.
    share: Floats
    frequency: Floats
    # For each level outside the order, the size of points to expect, relative to that of a step.
    spread: Floats
    _bases: dict[tuple[int, ...], Floats] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, coding: Coding, codes: NDArray[np.integer], outcomes: Outcomes) -> "Levels":
        codes = codes.astype(np.intp)
        n_codes = coding.missing + 1
        counts = sums_by(codes, outcomes.count, n_codes)
        positives = sums_by(codes, outcomes.count * outcomes.y, n_codes)
        frequency = sums_by(codes, outcomes.frequency, n_codes).round(6)
        ranks = np.arange(coding.n_ordinary)
        if not coding.feature.is_ordered:
            ranks = _by_positive_rate(coding, counts, positives, frequency)
        n_ranked = 0 if coding.feature.is_ordered else int(ranks.max()) + 1
        is_ranked = ranks >= 0
        if ranks.max() >= MOST_LEVELS:
            below = np.cumsum(np.bincount(ranks[is_ranked], counts[: len(ranks)][is_ranked]))
            steps = np.floor(below / below[-1] * (MOST_LEVELS - 1))
            ranks = np.unique(steps, return_inverse=True)[1][ranks]
        n_ordered = int(ranks.max()) + 1
        outside = n_ordered + np.arange(n_codes - len(ranks))
        of_code = np.append(np.where(is_ranked, ranks, outside[-2]), outside).astype(np.uint8)
        counts, positives, frequency = (sums_by(of_code, k) for k in (counts, positives, frequency))
        spread = _spreads(counts, positives, frequency)
        spread[:n_ordered] = 0
        share = counts / counts.sum()
        of_row = of_code.take(codes)
        return cls(coding.feature, of_code, of_row, n_ordered, n_ranked, share, frequency, spread)

    @cached_property
    def estimable(self) -> NDArray[np.intp]:
        """The levels outside the order that get points of their own."""
        return np.flatnonzero(self.spread)

    def basis(self, cuts: tuple[int, ...]) -> Floats:
        """Return what each coefficient adds to each level. Levels without evidence stay at 0."""
        if cuts in self._bases:
            return self._bases[cuts]
        share = self.share
        size = self.n_ordered
        basis = self._bases[cuts] = np.zeros((len(cuts) + len(self.estimable), len(share)))
        steps = np.arange(size) >= np.array(cuts)[:, None]
        # With centred steps, the ridge draws missing values towards the mean, not the lowest bin.
        means = steps @ share[:size] / (share[:size].sum() or 1)
        basis[: len(cuts), :size] = steps - means[:, None]
        if len(self.estimable):
            basis[len(cuts) :, self.estimable] = np.diag(self.spread[self.estimable])
            learnt = np.append(np.arange(size if self.is_learnt else 0), self.estimable)
            basis[:, learnt] -= (basis[:, learnt] @ share[learnt] / share[learnt].sum())[:, None]
        return basis

    @property
    def is_learnt(self) -> bool:
        """Whether there are enough ordinary values for a bin. If not, they get neutral points."""
        share = self.share[: self.n_ordered].sum()
        frequency = self.frequency[: self.n_ordered].sum()
        return bool(share >= self.feature.floor and frequency >= FEWEST_TO_SHOW)

    @property
    def can_split(self) -> bool:
        """Whether it has two bins that are large enough."""
        below = np.cumsum(self.share[: self.n_ordered])
        has_cut = (np.minimum(below, below[-1] - below) >= self.feature.floor).any()
        n_ordinary_bins = (2 if has_cut else 1) if self.is_learnt else 0
        return n_ordinary_bins + len(self.estimable) > 1


@dataclass(frozen=True, eq=False)
class Sample:
    levels: Sequence[Levels]
    outcomes: Outcomes
    rarer_class: float  # This is its number of real rows.


def _spreads(counts: Floats, positives: Floats, frequency: Floats) -> Floats:
    """Return how far each level's points may lie from the mean: 0 without evidence, and then more.

    This is the one rule for missing values, special codes and unlisted categories. Evidence grows
    with a level's rows, and with how many positives more or fewer than average they hold. One row's
    outcome is discounted, so that points never show it. At a base rate of 5%, 1 positive in 14 rows
    stays neutral, and 6 get nearly the points of their own rate.
    """
    rate = positives.sum() / counts.sum()
    rates = np.divide(positives, counts, out=np.full(len(counts), rate), where=counts > 0)
    excess = np.maximum(frequency * np.abs(rates - rate) - 1, 0)
    # The 1 keeps the statistic modest where less than one row of the rarer class is expected.
    evidence = excess**2 / (frequency * rate * (1 - rate) + 1) + frequency / _ROWS_PER_EVIDENCE
    variance = (evidence.round(6) - _CHANCE_EVIDENCE) / _EVIDENCE_PER_VARIANCE
    return np.asarray(np.sqrt(np.clip(variance, 0, _WIDEST_VARIANCE)))


def _by_positive_rate(
    coding: Coding, counts: Floats, positives: Floats, frequency: Floats
) -> NDArray[np.intp]:
    """Rank categories by positive rate. Rare ones are pooled, as their rates are mostly noise.

    A pool that is too small for a bin of its own gets the rank -1, and joins the unlisted ones.
    """
    total = counts.sum()
    rate = positives.sum() / total
    is_rare = (counts < _RARE_SHARE * total) & (counts * min(rate, 1 - rate) < _RARE_EVENTS)
    is_rare |= frequency < min(RARE_ROWS, frequency.sum() / 10)
    size = coding.n_ordinary
    is_rare = is_rare[:size] & (not coding.feature.given)
    pools = np.unique(np.where(is_rare, -1, np.arange(size)), return_inverse=True)[1]
    rates = np.bincount(pools, positives[:size]) + _PRIOR_ROWS * rate
    rates /= np.bincount(pools, counts[:size]) + _PRIOR_ROWS
    ranks = np.argsort(np.argsort(rates.round(12), kind="stable"))[pools]
    if is_rare.all() or counts[:size] @ is_rare >= coding.feature.floor * total:
        return ranks
    ranks[~is_rare] = np.unique(ranks[~is_rare], return_inverse=True)[1]
    return np.where(is_rare, -1, ranks)
