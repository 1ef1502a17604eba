"""Let rivals challenge the user's own model, fold by fold, and choose.

There are two steps. First the same loss, with another learning rate or fewer rounds, challenges the
user's own model. The model that is left is the baseline, which the other losses then challenge.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, Generic, TypeAlias

import numpy as np

from boostloss.selection import choose, constants
from boostloss.selection.candidates import candidates_for, own_candidate
from boostloss.selection.choose import Case
from boostloss.selection.settings import Settings
from boostloss.selection.trainer import Candidate, Data, Model
from boostloss.selection.trials import Option, Trials

Table: TypeAlias = dict[str, list[Any]]


@dataclass(frozen=True)
class Choice:
    own: Option  # What the user asked for.
    baseline: Option  # That, or what beat it with the same loss.
    best: Option
    rounds: int  # Those of the final model, which has more rows than a trial.
    rivals: dict[Option, Case]  # One for each candidate of another loss. The best comes first.
    n_variants: int  # How many options challenged the user's own with the same loss.
    table: Table


def search(trials: Trials[Model, Data], settings: Settings, *, needs_all_folds: bool) -> Choice:
    short_cuts, seed = settings.takes_short_cuts, settings.seed
    own = Option(own_candidate(settings, trials.trainer.learning_rate), trials.trainer.rounds)
    _aim_where_the_target_is_met(trials, own)
    candidates = candidates_for(trials.trainer, settings, trials.aim, trials.folds.rows)
    may_cut = settings.competes and trials.trainer.can_be_cut and not trials.trainer.patience
    shuffled = trials.on_shuffled_folds(seed) if trials.folds.may_drift else None
    judge = _Judge(trials, own, may_cut, shuffled)
    variants = [each for each in candidates if each.loss == own.candidate.loss]
    rivals = [each for each in candidates if each not in variants]
    n_folds = len(trials.folds)
    own_rounds = rival_rounds = own.rounds
    # Tiny folds, as in leave-one-out, are judged only once all are in.
    checkpoints = range(1, n_folds + 1) if judge.has_seen_enough(1) or short_cuts else [n_folds]

    for done in checkpoints:
        for candidate in variants:
            trials.run(Option(candidate, own_rounds), done)
        cases = judge.cases(variants, own)
        if judge.has_seen_enough(done) and shuffled is None:
            rival_rounds = min(rival_rounds, judge.rounds_worth_training(cases, 0))
        baseline = judge.winner(cases) or own
        only_widths = settings.losses == ("auto",) and len(variants) == 1
        goes_first = short_cuts and done == 1 and only_widths and rivals[0].weighting == "none"
        scout = rivals[0] if goes_first else None
        # One rival can speak for all where a fold is large, or where tailoring seldom wins.
        if scout and (n_folds == 1 or (judge.has_seen_enough(1) and trials.overfits(baseline))):
            trials.run(Option(scout, rival_rounds), done)
            if not judge.best_case(scout, baseline).lead.exceeds(constants.PROMISING):
                rivals = [scout]
        for candidate in rivals:
            trials.run(Option(candidate, rival_rounds), done)
        if short_cuts and done < n_folds and judge.has_seen_enough(done):
            own_rounds = min(own_rounds, judge.rounds_worth_training(cases, constants.CONCLUSIVE))
            best_cases = {each: judge.best_case(each, baseline) for each in rivals}
            rivals = choose.hopeful(best_cases, folds_done=done, n_folds=n_folds)
            rivals = rivals[: constants.RIVALS_AFTER_FIRST_FOLD if done == 1 else 1]
            learns_rounds = trials.trainer.patience is not None
            may_change = choose.hopeful(cases, folds_done=done, n_folds=n_folds)
            if not (rivals or may_change or learns_rounds):
                break

    best = judge.winner(judge.cases(rivals, baseline)) or baseline
    if needs_all_folds:
        trials.run(best, n_folds)
    shown = [judge.shown(each, baseline, best) for each in candidates if trials.of[each]]
    others = [each for each in shown if each.candidate not in variants]
    others.sort(key=lambda each: judge.rank(each, baseline, best))
    return Choice(
        own,
        baseline,
        best,
        judge.final_rounds(best),
        {each: judge.case(each, baseline) for each in others},
        len(cases),
        _table(trials, shown, baseline, best),
    )


def _aim_where_the_target_is_met(trials: Trials[Model, Data], own: Option) -> None:
    """With a budget, a recall or a false-positive rate, the user's own model shows the cutoff."""
    if (target := trials.aim.target) is None:
        return
    for n_folds in range(1, len(trials.folds) + 1):
        rows = trials.folds.validation_rows(n_folds)
        if target.slack * np.count_nonzero(target.weights(rows)) >= constants.FEWEST_FLAGGED:
            break
    trials.run(own, n_folds)
    trials.aim = trials.aim.located(trials.margins(own), rows)


@dataclass(frozen=True)
class _Judge(Generic[Model, Data]):
    """Turns the trials into the cases that `choose` decides on."""

    trials: Trials[Model, Data]
    own: Option
    may_cut: bool
    shuffled: Trials[Model, Data] | None  # Only where the rows may drift.

    def has_seen_enough(self, n_folds: int) -> bool:
        rows = self.trials.folds.validation_rows(n_folds)
        return bool(rows.class_sizes.min() >= constants.FEWEST_OF_A_CLASS_TO_DROP)

    def options(self, candidate: Candidate) -> list[Option]:
        """With all its rounds, and with ever fewer until that clearly does harm."""
        allowed = self.trials.of[candidate][-1].allowed_rounds
        best = Option(candidate, allowed)
        options = [best]
        stages = choose.stages(self.own.rounds, drifts=self.trials.folds.drift is not None)
        for rounds in stages if self.may_cut else ():
            option = Option(candidate, rounds)
            if rounds >= allowed or self.final_rounds(option) == self.own.rounds:
                continue
            lead = self.trials.lead(option, best)
            if not lead.exceeds(-constants.EVIDENCE):
                break
            options.append(option)
            if lead.exceeds(0):
                best = option
        return options

    def case(self, option: Option, to_beat: Option) -> Case:
        lead = self.trials.lead(option, to_beat)
        has_other_loss = option.candidate.loss != to_beat.candidate.loss
        # A rival that trails spares us the predictions that show overfitting.
        is_close = lead.exceeds(-constants.HOPELESS)
        needed = choose.evidence_needed(
            cuts=option.rounds < to_beat.rounds,
            overfitted_loss=has_other_loss and is_close and self.trials.overfits(to_beat),
            drifts=self.trials.folds.drift is not None,
        )
        case = Case(lead, needed)
        if self.shuffled is None or not self.shuffled.folds or not case.is_made:
            return case
        for each in (to_beat, option):
            self.shuffled.run(Option(each.candidate, self.own.rounds), 1)
        control = self.shuffled.lead(option, to_beat)
        return Case(lead, needed, control.smoothed / control.error if control.error else 0.0)

    def winner(self, cases: dict[Option, Case]) -> Option | None:
        """The next period may need the rounds that these did not, so a cut stays mild then."""
        return choose.winner(cases, None if self.shuffled is None else attrgetter("rounds"))

    def cases(self, candidates: Iterable[Candidate], to_beat: Option) -> dict[Option, Case]:
        options = [option for each in candidates for option in self.options(each)]
        return {option: self.case(option, to_beat) for option in options if option != to_beat}

    def cheapest(self, candidate: Candidate, to_beat: Option) -> Option:
        return max(
            self.options(candidate), key=lambda each: self.trials.lead(each, to_beat).smoothed
        )

    def best_case(self, candidate: Candidate, to_beat: Option) -> Case:
        return self.case(self.cheapest(candidate, to_beat), to_beat)

    def rounds_worth_training(self, cases: dict[Option, Case], evidence: float) -> int:
        """One stage beyond the best cut, if that leads by so many standard errors."""
        best = max(cases, key=lambda option: cases[option].lead.smoothed, default=self.own)
        if best == self.own or not cases[best].lead.exceeds(max(evidence, constants.EVIDENCE)):
            return self.own.rounds
        longer = [rounds for rounds in choose.stages(self.own.rounds) if rounds > best.rounds]
        return min(longer, default=self.own.rounds)

    def final_rounds(self, option: Option) -> int:
        """More rows bear more rounds."""
        if option.rounds == self.own.rounds and not self.trials.trainer.patience:
            return option.rounds
        rounds = np.mean(self.trials.rounds(option)) * self.trials.folds.rounds_factor
        return min(round(float(rounds)), self.own.rounds)

    def shown(self, candidate: Candidate, baseline: Option, best: Option) -> Option:
        """The one option by which a candidate is reported."""
        kept = [option for option in (best, baseline) if option.candidate == candidate]
        return kept[0] if kept else self.cheapest(candidate, baseline)

    def rank(self, option: Option, baseline: Option, best: Option) -> tuple[bool, int, float]:
        lead = self.trials.lead(option, baseline)
        return option != best, -self.trials.n_folds(option), -lead.smoothed


def _table(
    trials: Trials[Model, Data], options: Sequence[Option], baseline: Option, best: Option
) -> Table:
    """A candidate that was dropped is shown at the baseline's cost less its lead over that."""
    candidates = [option.candidate for option in options]
    leads = [trials.lead(option, baseline) for option in options]
    n_folds = trials.n_folds(baseline)
    outcome = trials.outcome(baseline, n_folds)
    smoothed = trials.folds.validation_rows(n_folds).mean(outcome.smoothed)
    table: Table = {
        "loss": [each.loss for each in candidates],
        "weighting": [each.weighting for each in candidates],
        "learning_rate": [each.learning_rate for each in candidates],
        "rounds": [round(np.mean(trials.rounds(option))) for option in options],
        "cost": [outcome.cost - lead.cost for lead in leads],
        "smoothed_cost": [smoothed - lead.smoothed for lead in leads],
        "standard_error": [lead.error for lead in leads],
        "chosen": [option == best for option in options],
        "folds": [trials.n_folds(option, baseline) for option in options],
    }
    if not trials.trainer.is_boosted:
        del table["learning_rate"], table["rounds"]
    return table
