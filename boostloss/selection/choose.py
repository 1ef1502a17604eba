"""The statistics of the choice: which option wins, and which are worth another fold."""

import math
from collections.abc import Mapping
from typing import NamedTuple, TypeVar

from boostloss.selection import constants

Key = TypeVar("Key")


class Improvement(NamedTuple):
    """How much less a model costs per row than another, on the folds that both were trained on."""

    cost: float  # This is at the cutoff itself.
    smoothed: float  # This is averaged over nearby cutoffs, and is what the choice follows.
    error: float  # This is the standard error of ``smoothed``.

    def exceeds(self, errors: float) -> bool:
        """Return whether the smoothed improvement is more than this many standard errors."""
        return self.smoothed > errors * self.error


def best_first(improvements: Mapping[Key, Improvement]) -> list[Key]:
    return sorted(improvements, key=lambda key: -improvements[key].smoothed)


def may_still_win(improvement: Improvement, needed: float, share_done: float) -> bool:
    """Return whether a candidate may still reach the ``needed`` standard errors on all folds.

    ``share_done`` is the share of folds so far. This is a sequential trial's futility bound.
    """
    allowance = constants.FUTILITY * math.sqrt(1 - share_done)
    return improvement.exceeds(needed * math.sqrt(share_done) - allowance)


def checkpoints(most: int) -> list[int]:
    """Return the numbers of rounds at which a model is scored, in descending order."""
    rounds = [most]
    while (fewer := round(rounds[-1] * constants.CHECKPOINT_RATIO)) >= constants.FEWEST_ROUNDS:
        rounds.append(fewer)
    return rounds
