"""The training rows of one fit, with each feature as at most 255 levels in the order of a card."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from boostloss.data.checks import Floats
from boostloss.scorecards.fitting.coding import Coding, Feature
from boostloss.scorecards.terms import FEWEST_TO_LEARN, FEWEST_TO_SHOW, sums_by

MOST_LEVELS = 200
MOST_SPECIAL_CODES = 40  # With the ordinary levels, they must fit in one byte.
# A category is pooled with the other rare ones if it has few rows, or if it has both a small share
# and few expected rows of the rarer class.
_RARE_ROWS = 20
_RARE_SHARE = 0.005
_RARE_EVENTS = 10
_PRIOR_ROWS = 20  # A category's positive rate is shrunk as if it had this many average rows too.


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
    estimable: NDArray[np.intp]  # The levels outside the order that get separate points.
    _bases: dict[tuple[int, ...], Floats] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, coding: Coding, codes: NDArray[np.integer], outcomes: Outcomes) -> "Levels":
        codes, size, n_codes = codes.astype(np.intp), coding.n_ordinary, coding.missing + 1
        counts = sums_by(codes, outcomes.count, n_codes)
        frequency = sums_by(codes, outcomes.frequency, n_codes).round(6)
        ranks = np.arange(size)
        if not coding.feature.is_ordered:
            positives = sums_by(codes, outcomes.count * outcomes.y, n_codes)
            ranks = _by_positive_rate(coding, counts, positives, frequency)
        n_ranked = 0 if coding.feature.is_ordered else int(ranks.max()) + 1
        if ranks.max() >= MOST_LEVELS:
            below = np.cumsum(np.bincount(ranks, counts[:size]))
            steps = np.floor(below / below[-1] * (MOST_LEVELS - 1))
            ranks = np.unique(steps, return_inverse=True)[1][ranks]
        n_ordered = int(ranks.max()) + 1
        of_code = np.append(ranks, n_ordered + np.arange(n_codes - size)).astype(np.uint8)
        share, frequency = sums_by(of_code, counts / counts.sum()), sums_by(of_code, frequency)
        is_estimable = frequency[n_ordered:] >= FEWEST_TO_LEARN
        is_estimable[-2] &= share[-2] >= coding.feature.floor  # The other categories are a group.
        estimable = n_ordered + np.flatnonzero(is_estimable)
        of_row = of_code.take(codes)
        return cls(
            coding.feature, of_code, of_row, n_ordered, n_ranked, share, frequency, estimable
        )

    def basis(self, cuts: tuple[int, ...]) -> Floats:
        """Return what each coefficient adds to each level. Levels with too few rows stay at 0."""
        if cuts in self._bases:
            return self._bases[cuts]
        share, estimable, size = self.share, self.estimable, self.n_ordered
        basis = self._bases[cuts] = np.zeros((len(cuts) + len(estimable), len(share)))
        steps = np.arange(size) >= np.array(cuts)[:, None]
        # With centred steps, the ridge draws missing values towards the mean, not the lowest bin.
        means = steps @ share[:size] / (share[:size].sum() or 1)
        basis[: len(cuts), :size] = steps - means[:, None]
        if len(estimable):
            basis[len(cuts) + np.arange(len(estimable)), estimable] = 1
            known = np.append(np.arange(size * self.is_learnt), estimable)
            basis[:, known] -= (basis[:, known] @ share[known] / share[known].sum())[:, None]
        return basis

    @property
    def is_learnt(self) -> bool:
        """Whether there are enough ordinary values for a bin. If not, they get neutral points."""
        share, frequency = (
            self.share[: self.n_ordered].sum(),
            self.frequency[: self.n_ordered].sum(),
        )
        return bool(share >= self.feature.floor and frequency >= FEWEST_TO_SHOW)

    @property
    def can_split(self) -> bool:
        """Whether it has two bins that are large enough."""
        below = np.cumsum(self.share[: self.n_ordered])
        has_cut = (np.minimum(below, below[-1] - below) >= self.feature.floor).any()
        return len(self.estimable) + self.is_learnt * (1 + bool(has_cut)) > 1


@dataclass(frozen=True, eq=False)
class Sample:
    levels: Sequence[Levels]
    outcomes: Outcomes
    rarer_class: float  # This is its number of real rows.


def _by_positive_rate(
    coding: Coding, counts: Floats, positives: Floats, frequency: Floats
) -> NDArray[np.intp]:
    """Rank categories by positive rate. Rare ones are pooled, as their rates are mostly noise."""
    rate, size = positives.sum() / counts.sum(), coding.n_ordinary
    is_rare = (counts < _RARE_SHARE * counts.sum()) & (counts * min(rate, 1 - rate) < _RARE_EVENTS)
    is_rare |= frequency < min(_RARE_ROWS, frequency.sum() / 10)
    pools = np.arange(size)
    if not coding.feature.given:
        pools = np.unique(np.where(is_rare[:size], -1, pools), return_inverse=True)[1]
    rates = np.bincount(pools, positives[:size]) + _PRIOR_ROWS * rate
    rates /= np.bincount(pools, counts[:size]) + _PRIOR_ROWS
    return np.argsort(np.argsort(rates.round(12), kind="stable"))[pools]
