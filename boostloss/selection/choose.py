"""Who goes on, who wins, and with how many rounds: pure functions of the trials' results."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from boostloss.selection import settings

Rival = TypeVar("Rival")


class Lead(NamedTuple):
    """How much less one candidate costs than another, on the folds that both have."""

    cost: float
    smoothed: float
    error: float  # The standard error of ``smoothed``.

    def exceeds(self, errors: float) -> bool:
        return self.smoothed > errors * self.error


def evidence_needed(overfits: bool) -> float:
    return settings.EVIDENCE_IF_OVERFITTING if overfits else settings.EVIDENCE


def _best_first(leads: Mapping[Rival, Lead]) -> list[Rival]:
    return sorted(leads, key=lambda rival: -leads[rival].smoothed)


def winner(leads: Mapping[Rival, Lead], *, overfits: bool) -> Rival | None:
    """The rival with the largest lead, if that is evidence enough."""
    for best in _best_first(leads)[:1]:
        if leads[best].exceeds(evidence_needed(overfits)):
            return best
    return None


def hopeful(
    leads: Mapping[Rival, Lead], *, overfits: bool, folds_done: int, n_folds: int
) -> list[Rival]:
    """The few rivals that may still win once all folds are in, the best first."""
    done = folds_done / n_folds
    least = evidence_needed(overfits) * math.sqrt(done) - settings.HOPELESS * math.sqrt(1 - done)
    most = settings.RIVALS_AFTER_FIRST_FOLD if folds_done == 1 else 1
    return [rival for rival in _best_first(leads) if leads[rival].exceeds(least)][:most]


def final_rounds(
    best_rounds: Sequence[int], *, growth: float, most: int, patience: int | None, asked: bool
) -> int:
    """Unasked, the user's number of trees is cut only if the last ones clearly do harm."""
    best = min(round(np.mean(best_rounds) * growth), most)
    if patience and (asked or best + patience <= most):
        return int(best)
    return most
