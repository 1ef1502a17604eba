"""Train the candidates fold by fold, and drop those that are unlikely to win."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from boostloss.estimators._judging import EVIDENCE, Jury, Trial, evidence_needed
from boostloss.estimators._trials import Workshop
from boostloss.estimators._validation_plan import class_sizes

_HOPELESS = 2.0  # standard errors behind the lead that would win in the end
_FEWEST_OF_A_CLASS_TO_DECIDE = 50  # With fewer, a standard error is too rough.
_RIVALS_AFTER_FIRST_FOLD = 2  # Only one goes on after that.
# Where log-loss overfits, the bolder rivals pass their best round sooner, and do not come back.
_IMPATIENCE = 3


@dataclass(frozen=True)
class Race:
    workshop: Workshop
    jury: Jury
    drops: bool  # Otherwise every candidate is trained on every fold.
    asked_to_stop: bool  # Otherwise the trainer's patience is our own default.

    def run(self, trials: Sequence[Trial]) -> tuple[Trial, Trial]:
        """The best trial of the first one's loss, and the trial that is chosen."""
        defaults = [each for each in trials if each.candidate.loss == trials[0].candidate.loss]
        rivals = [each for each in trials if each not in defaults]
        n_folds = len(self.workshop.plan)
        for fold in range(n_folds):
            self._train(fold, defaults, rivals)
            if not self.drops or fold + 1 == n_folds or not self._has_seen_enough(fold):
                continue
            default = self.jury.ranked(defaults)[0]
            rivals = self._hopeful(rivals, default, (fold + 1) / n_folds)
            rivals = rivals[: 1 if fold else _RIVALS_AFTER_FIRST_FOLD]
            if not rivals and len(defaults) == 1:
                break
        default, best = self.jury.ranked(defaults)[0], self.jury.ranked(rivals)[:1]
        return default, best[0] if best and self._wins(best[0], default) else default

    def finish(self, winner: Trial, *, always: bool) -> None:
        """With no rival left, the winner goes on only if its rounds are still to be learned."""
        workshop = self.workshop
        while winner.n_folds < len(workshop.plan) and (always or self._is_cut(winner)):
            heat = workshop.heat(winner.n_folds, self.jury.aim)
            heat.train(winner, patience=self._patience(winner))

    def rounds(self, trial: Trial) -> int:
        """Unasked, the user's number of trees is cut only if the last ones clearly do harm."""
        most, patience = self.workshop.trainer.rounds, self.workshop.trainer.patience
        best = min(round(np.mean(trial.rounds) * self.workshop.plan.growth), most)
        return best if patience and (self.asked_to_stop or best + patience <= most) else most

    def _has_seen_enough(self, fold: int) -> bool:
        rows = self.workshop.plan.validation_rows(slice(fold + 1))
        return bool(class_sizes(rows).min() >= _FEWEST_OF_A_CLASS_TO_DECIDE)

    def _is_cut(self, trial: Trial) -> bool:
        return self.rounds(trial) < self.workshop.trainer.rounds

    def _train(self, fold: int, defaults: list[Trial], rivals: list[Trial]) -> None:
        plan = self.workshop.plan
        is_only_fit = len(defaults) + len(rivals) == 1 and plan.own_validation is not None
        heat = self.workshop.heat(fold, self.jury.aim)
        for place, trial in enumerate(defaults):
            first = fold == place == 0
            heat.train(trial, patience=self._patience(trial), first=first, final=is_only_fit)
        for trial in rivals:
            heat.train(trial, patience=self._patience(trial, self.jury.ranked(defaults)[0]))

    def _patience(self, trial: Trial, default: Trial | None = None) -> int | None:
        """``default`` is the trial to beat, if this one is a rival."""
        patience = self.workshop.trainer.patience
        if not patience or self.asked_to_stop or not self.drops:
            return patience
        if trial.n_folds and not self._is_cut(trial):  # Watching each round would only take time.
            return None
        if default is not None and self._overfits(default):
            return math.ceil(patience / _IMPATIENCE)
        return patience

    def _overfits(self, default: Trial) -> bool:
        return self.workshop.overfits(default, self.jury.aim)

    def _wins(self, rival: Trial, default: Trial) -> bool:
        lead = self.jury.lead(rival, default)
        # The first test spares most fits the predictions that the second needs.
        return lead.exceeds(EVIDENCE) and lead.exceeds(evidence_needed(self._overfits(default)))

    def _hopeful(self, rivals: list[Trial], default: Trial, share_done: float) -> list[Trial]:
        """The rivals that may still win once all folds are in, the best first."""
        needed = evidence_needed(self._overfits(default))
        least = needed * math.sqrt(share_done) - _HOPELESS * math.sqrt(1 - share_done)
        ranked = self.jury.ranked(rivals)
        return [rival for rival in ranked if self.jury.lead(rival, default).exceeds(least)]
