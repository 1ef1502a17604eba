"""What a feature's splits must gain to be on a card.

A gain is a fall in the loss, summed over rows. It is half a chi-squared statistic, so a useless
split at a fixed place gains 0.5 on average, and one that is z standard errors high gains z² / 2.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import TypeAlias

import numpy as np

from boostloss.scorecards.fitting.coding import SLACK
from boostloss.scorecards.fitting.levels import Levels

# One feature's splits in their order, each with whether the points rise there.
Shape: TypeAlias = tuple[tuple[int, bool], ...]

FORBIDDEN = 1e12  # This is the penalty for breaking a limit.
_SPLIT = 1.0  # This is Akaike's criterion: twice what a useless split gains.
_FEATURE = 1.5  # A feature's first split must then be 2.2 standard errors high.
_TURN = 6.0  # Each change of direction takes about 3.5 standard errors.
_SMALL_BIN = 10.0  # A bin under the usual share takes about 4.5.
# Ordering categories by their rates lets a split gain about this for each, by chance alone.
CHANCE_PER_CATEGORY = 0.3


class Penalty:
    """The penalty of one feature, as a function of its shape."""

    def __init__(self, levels: Levels, *, counts_length: bool = True) -> None:
        feature = self._feature = levels.feature
        self._below = np.append(0, np.cumsum(levels.share[: levels.n_ordered])).tolist()
        self._is_learnt = levels.is_learnt
        self._has_others = len(levels.estimable) > 0
        self._per_split = _SPLIT if counts_length and not feature.given else 0
        self._per_turn = _TURN if feature.is_ordered and feature.direction is None else 0
        self._entry = _FEATURE * counts_length + CHANCE_PER_CATEGORY * max(levels.n_ranked - 2, 0)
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
