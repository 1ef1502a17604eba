"""Run the trials fold by fold, drop the rivals that are unlikely to win, and choose."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from boostloss.hosts.protocols import Candidate, Data, Model
from boostloss.selection import choose, settings
from boostloss.selection.folds import class_sizes
from boostloss.selection.trials import Trials


@dataclass(frozen=True)
class Choice:
    candidate: Candidate
    rounds: int
    default: Candidate  # The best candidate of the loss to beat.
    rivals: list[Candidate]  # Those of other losses, the best first.
    table: dict[str, list[Any]]


def search(
    trials: Trials[Model, Data],
    candidates: Sequence[Candidate],
    *,
    drops: bool,
    asked_to_stop: bool,
    needs_all_folds: bool,
) -> Choice:
    """The first candidate's loss is the one to beat."""
    folds, trainer = trials.folds, trials.trainer

    def rounds_of(candidate: Candidate) -> int:
        return choose.final_rounds(
            [trial.rounds for trial in trials.of[candidate]],
            growth=folds.growth,
            most=trainer.rounds,
            patience=trainer.patience,
            asked=asked_to_stop,
        )

    def patience_of(candidate: Candidate, to_beat: Candidate | None = None) -> int | None:
        if not trainer.patience or asked_to_stop or not drops:
            return trainer.patience
        if trials.of[candidate] and rounds_of(candidate) == trainer.rounds:
            return None  # Watching each round would only take time.
        if to_beat is not None and trials.overfits(to_beat):
            return math.ceil(trainer.patience / settings.IMPATIENCE)
        return trainer.patience

    defaults = [each for each in candidates if each.loss == candidates[0].loss]
    rivals = [each for each in candidates if each not in defaults]
    for done in range(1, len(folds) + 1):
        for candidate in defaults:
            trials.run(candidate, patience_of(candidate))
        default = min(defaults, key=lambda each: trials.means(each)[1])
        for rival in rivals:
            trials.run(rival, patience_of(rival, default))
        rarer = class_sizes(folds.validation_rows(slice(done))).min()
        if drops and done < len(folds) and rarer >= settings.FEWEST_OF_A_CLASS_TO_DROP:
            rivals = choose.hopeful(
                {rival: trials.lead(rival, default) for rival in rivals},
                overfits=trials.overfits(default),
                folds_done=done,
                n_folds=len(folds),
            )
            if not rivals and len(defaults) == 1:
                break
    leads = {rival: trials.lead(rival, default) for rival in rivals}
    best = choose.winner(leads, overfits=bool(leads) and trials.overfits(default)) or default
    # With no rival left, the winner goes on only if its rounds are still to be learned.
    while len(trials.of[best]) < len(folds) and (
        needs_all_folds or rounds_of(best) < trainer.rounds
    ):
        trials.run(best, patience_of(best))
    trials.release_data()
    others = [each for each in candidates if each not in defaults]
    others.sort(key=lambda each: (-len(trials.of[each]), -trials.lead(each, default).smoothed))
    return Choice(best, rounds_of(best), default, others, _table(trials, candidates, default, best))


def _table(
    trials: Trials[Model, Data],
    candidates: Sequence[Candidate],
    default: Candidate,
    best: Candidate,
) -> dict[str, list[Any]]:
    """A candidate that was dropped is shown at the default's cost less its lead over that."""
    leads = [trials.lead(each, default) for each in candidates]
    cost, smoothed = trials.means(default)
    return {
        "loss": [each.loss for each in candidates],
        "weighting": [each.weighting for each in candidates],
        "learning_rate": [each.learning_rate * each.boldness for each in candidates],
        "rounds": [round(np.mean([t.rounds for t in trials.of[each]])) for each in candidates],
        "cost": [cost - lead.cost for lead in leads],
        "smoothed_cost": [smoothed - lead.smoothed for lead in leads],
        "standard_error": [lead.error for lead in leads],
        "chosen": [each == best for each in candidates],
        "folds": [trials.shared_folds(each, default) for each in candidates],
    }
