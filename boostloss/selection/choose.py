"""Who goes on, who wins, and with how many rounds: pure functions of the trials' results."""

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple, TypeVar

from boostloss.selection import constants

Rival = TypeVar("Rival")


class Lead(NamedTuple):
    """How much less a rival costs than the model to beat, on the folds that both have."""

    cost: float
    smoothed: float
    error: float  # The standard error of ``smoothed``.
    # With rows in time order or a drifting base rate: the least lead, in standard errors, on the
    # latest rows alone and at the other base rates that were seen.
    at_worst: float = math.inf

    def exceeds(self, errors: float) -> bool:
        return self.smoothed > errors * self.error


class Case(NamedTuple):
    """A rival's lead, and the standard errors that it needs."""

    lead: Lead
    needed: float
    # Where rows may drift: its lead, in standard errors, on a shuffled fold. A rival that leads
    # only on later rows is a bet on the way that they will drift next.
    when_shuffled: float = math.inf

    @property
    def is_clear(self) -> bool:
        """Whether it leads by enough, and on the decision itself by one standard error less."""
        lead = self.lead
        return lead.exceeds(self.needed) and lead.cost > (self.needed - 1) * lead.error

    @property
    def is_made(self) -> bool:
        holds = self.lead.at_worst > constants.EVIDENCE_AT_WORST
        return self.is_clear and holds and self.when_shuffled > self.needed - 1


def evidence_needed(*, cuts: bool, overfitted_loss: bool, drifts: bool) -> float:
    """``overfitted_loss`` is for another loss, where the model to beat overfits."""
    return max(
        constants.EVIDENCE,
        cuts * constants.EVIDENCE_TO_CUT,
        overfitted_loss * constants.EVIDENCE_IF_OVERFITTING,
        drifts * constants.EVIDENCE_IF_DRIFTING,
    )


def _best_first(cases: Mapping[Rival, Case]) -> list[Rival]:
    return sorted(cases, key=lambda rival: -cases[rival].lead.smoothed)


def winner(
    cases: Mapping[Rival, Case], rounds_of: Callable[[Rival], int] | None = None
) -> Rival | None:
    """The rival with the largest lead among those that have earned their place, if any has.

    With ``rounds_of``, it is the one that keeps most rounds within a standard error of that lead.
    """
    made = [rival for rival in _best_first(cases) if cases[rival].is_made]
    if not made or rounds_of is None:
        return next(iter(made), None)
    best = cases[made[0]].lead
    as_good = [rival for rival in made if cases[rival].lead.smoothed >= best.smoothed - best.error]
    return max(as_good, key=rounds_of)


def hopeful(cases: Mapping[Rival, Case], *, folds_done: int, n_folds: int) -> list[Rival]:
    """The rivals that may still win once all folds are in, the best first."""
    done = folds_done / n_folds
    allowance = constants.HOPELESS * math.sqrt(1 - done)
    return [
        rival
        for rival in _best_first(cases)
        if cases[rival].lead.exceeds(cases[rival].needed * math.sqrt(done) - allowance)
    ]


def stages(most: int, *, drifts: bool = False) -> list[int]:
    """The numbers of rounds at which a model is judged, from all of them down."""
    fewest: float = constants.FEWEST_ROUNDS
    if drifts:
        # A handful of trees can win on every period so far, and still be too coarse for the next.
        # So cuts go only half as deep, on a log scale, which keeps most of what they gain.
        fewest = math.sqrt(fewest * most)
    rounds = [most]
    while (fewer := round(rounds[-1] * constants.STAGE_RATIO)) >= fewest:
        rounds.append(fewer)
    return rounds
