"""Compare the model that the user asked for with the other candidates, and choose one.

There are two steps. First the requested loss competes with its *variants*, which have fewer rounds
or another learning rate. The winner is the *baseline*. Then the *challengers*, which have other
losses, compete with the baseline. Both steps go fold by fold.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Generic, TypeAlias

import numpy as np

from boostloss.decisions.thresholds import FEWEST_FLAGGED
from boostloss.selection.plan import Plan
from boostloss.selection.trainer import Candidate, Data, Model
from boostloss.selection.trials import Improvement, Option, Trials

_ERRORS_TO_WIN = 1.0  # A challenger must beat the baseline by this many standard errors.
# Fewer rounds need more evidence, since a trial has fewer rows than the final model and so overfits
# sooner.
_ERRORS_TO_TRUNCATE = 2.0
_FUTILITY = 2.0  # A challenger is dropped once it is this many standard errors short of winning.
_FEWEST_OF_A_CLASS_TO_DROP = 50  # With fewer, a standard error is too rough.
_CHECKPOINT_RATIO = 0.6  # Each checkpoint has this share of the rounds of the one above it.
_FEWEST_ROUNDS = 3  # No checkpoint has fewer.

Results: TypeAlias = dict[str, Sequence[object]]  # This becomes a classifier's ``candidates_``.
_Improvements: TypeAlias = list[tuple[Option, Improvement]]


@dataclass(frozen=True)
class Choice:
    """What the search found."""

    requested: Option  # This is what the user asked for.
    baseline: Option  # This is the requested option, or one with the same loss that beat it.
    best: Option
    rounds: int  # The final model gets this many rounds, since it has more rows than a trial.
    # There is one challenger for each candidate of another loss, with the best first.
    challengers: list[Option]
    n_variants: int  # This many options with the same loss competed with the requested one.
    results: Results


def aimed_at_target(trials: Trials[Model, Data], requested: Option) -> Trials[Model, Data]:
    """Train the requested model, and return the trials aimed where it meets their target."""
    if (target := trials.aim.target) is None:
        return trials
    for n_folds in range(1, len(trials.folds) + 1):  # As few folds as place the cutoff are trained.
        rows = trials.folds.validation_rows(n_folds)
        if target.slack * target.n_counted(rows) >= FEWEST_FLAGGED:
            break
    trials.run(requested, n_folds)
    return replace(trials, aim=trials.aim.at_target(trials.margins(requested, n_folds), rows))


def search(trials: Trials[Model, Data], plan: Plan, candidates: Sequence[Candidate]) -> Choice:
    """Train the candidates on the folds, drop those that cannot win, and return the winner."""
    n_folds = len(trials.folds)
    requested = plan.requested
    variants = [each for each in candidates if each.loss == requested.candidate.loss]
    challengers = [each for each in candidates if each not in variants]
    shuffled = trials.on_shuffled_folds(plan.settings.seed) if trials.folds.may_drift else None
    ranking = _Ranking(trials, plan, shuffled)
    # Once fewer rounds have clearly won, nothing is trained far beyond them any more.
    max_rounds = requested.rounds
    longest = requested  # This is the requested loss, as far as it is still trained.
    # Tiny folds, as in leave-one-out, are compared only once all are in.
    is_stepwise = plan.drops_early or _can_stop_after(trials, 1)

    for done in range(1 if is_stepwise else n_folds, n_folds + 1):
        for candidate in variants:
            trials.run(Option(candidate, longest.rounds), done)
        baseline = ranking.winner(variants, longest)
        can_tell = _can_stop_after(trials, done)
        if can_tell and shuffled is None:
            above = [each for each in _checkpoints(requested.rounds) if each > baseline.rounds]
            max_rounds = min([max_rounds, *above])
        for candidate in challengers:
            trials.run(Option(candidate, max_rounds), done)
        if plan.drops_early and can_tell and done < n_folds:
            longest = Option(requested.candidate, max_rounds)
            # Only the best challenger that may still win goes on to the next fold.
            challengers = ranking.contenders(challengers, baseline, done / n_folds)[:1]
            may_change = challengers or ranking.contenders(variants, requested, done / n_folds)
            # With early stopping, each fold also helps to find the number of rounds.
            if not (may_change or trials.trainer.patience):
                break

    best = ranking.winner(challengers, baseline)
    if plan.needs_margins:
        trials.run(best, n_folds)

    # The winner is known. The rest describes each candidate, for the report and the table.
    def standing(option: Option) -> tuple[bool, int, float]:
        return option == best, trials.n_folds(option), trials.improvement(option, baseline).smoothed

    kept = {baseline.candidate: baseline, best.candidate: best}
    shown = [kept.get(each) or ranking.cheapest(each, baseline) for each in candidates]
    # The variants come first among the candidates.
    others = sorted(shown[len(variants) :], key=standing, reverse=True)
    n_variants = len(ranking.improvements(variants, requested))
    results = _results(trials, shown, baseline, best)
    rounds = _final_rounds(trials, best)
    return Choice(requested, baseline, best, rounds, others, n_variants, results)


def may_still_win(improvement: Improvement, needed: float, share_done: float) -> bool:
    """Return whether a candidate may still reach the ``needed`` standard errors on all folds.

    ``share_done`` is the share of folds so far. This is a sequential trial's futility bound.
    """
    allowance = _FUTILITY * math.sqrt(1 - share_done)
    return improvement.exceeds(needed * math.sqrt(share_done) - allowance)


def _checkpoints(most: int) -> list[int]:
    """Return the numbers of rounds at which a model is scored, in descending order."""
    rounds = [most]
    while (fewer := round(rounds[-1] * _CHECKPOINT_RATIO)) >= _FEWEST_ROUNDS:
        rounds.append(fewer)
    return rounds


def _can_stop_after(trials: Trials[Model, Data], n_folds: int) -> bool:
    """Return whether the first folds give a standard error that is reliable enough to stop on."""
    rows = trials.folds.validation_rows(n_folds)
    return bool(rows.class_sizes.min() >= _FEWEST_OF_A_CLASS_TO_DROP)


def _final_rounds(trials: Trials[Model, Data], option: Option) -> int:
    """Return the final model's rounds, which are more than the trials' if those saw a sample."""
    most = trials.trainer.rounds
    if option.rounds == most and not trials.trainer.patience:
        return most
    return min(round(float(np.mean(trials.rounds(option))) * trials.folds.noise_factor), most)


@dataclass(frozen=True)
class _Ranking(Generic[Model, Data]):
    """Ranks candidates, each with its best number of rounds, by the trials that have been run."""

    trials: Trials[Model, Data]
    plan: Plan
    # These trials on shuffled folds exist only if the rows may drift.
    shuffled: Trials[Model, Data] | None

    def options(self, candidate: Candidate) -> list[Option]:
        """Return the candidate at each checkpoint, going down until fewer rounds do harm."""
        most = self.plan.requested.rounds
        allowed = self.trials.by_candidate[candidate][-1].allowed_rounds
        best = Option(candidate, allowed)
        options = [best]
        for rounds in _checkpoints(most) if self.plan.may_truncate else ():
            option = Option(candidate, rounds)
            if rounds >= allowed or _final_rounds(self.trials, option) == most:
                continue
            improvement = self.trials.improvement(option, best)
            if not improvement.exceeds(-_ERRORS_TO_WIN):
                break
            options.append(option)
            if improvement.exceeds(0):
                best = option
        return options

    def improvements(self, candidates: Iterable[Candidate], over: Option) -> _Improvements:
        """Return the improvement of each of the candidates' options, with the best first."""
        options = [option for each in candidates for option in self.options(each)]
        pairs = [(each, self.trials.improvement(each, over)) for each in options if each != over]
        return sorted(pairs, key=lambda pair: -pair[1].smoothed)

    def cheapest(self, candidate: Candidate, over: Option) -> Option:
        return self.improvements([candidate], over)[0][0]

    def contenders(
        self, candidates: Iterable[Candidate], over: Option, share_done: float
    ) -> list[Candidate]:
        """Return the candidates that may still win once all folds are in, with the best first."""
        return [
            option.candidate
            for option, improvement in self.improvements(candidates, over)
            if may_still_win(improvement, self._errors_needed(option, over), share_done)
        ]

    def winner(self, candidates: Iterable[Candidate], to_beat: Option) -> Option:
        """Return the best option that significantly beats ``to_beat``, or else ``to_beat``."""
        for option, improvement in self.improvements(candidates, to_beat):
            # A model with few distinct scores can gain at nearby cutoffs alone.
            saves = improvement.cost > 0 or option.candidate.loss == to_beat.candidate.loss
            is_significant = improvement.exceeds(self._errors_needed(option, to_beat))
            if saves and is_significant and self._is_robust_to_drift(option, to_beat):
                return option
        return to_beat

    def _errors_needed(self, option: Option, to_beat: Option) -> float:
        """Return the number of standard errors by which an option must be better."""
        if option.candidate.loss == to_beat.candidate.loss and to_beat != self.plan.requested:
            return 0.0  # The user's own model has lost already, so no variant has a head start.
        return _ERRORS_TO_TRUNCATE if option.rounds < to_beat.rounds else _ERRORS_TO_WIN

    def _is_robust_to_drift(self, option: Option, to_beat: Option) -> bool:
        """Return whether the option also wins under simulated drift, and on shuffled rows.

        A model that wins only on later rows is a bet on the way that they will drift next.
        """
        if self.shuffled is None:
            return True
        for weight in self.trials.folds.drift_weights(self.trials.n_folds(option, to_beat)):
            if not self.trials.improvement(option, to_beat, weight).exceeds(_ERRORS_TO_WIN):
                return False
        if not self.shuffled.folds:
            return True
        for each in (to_beat, option):
            self.shuffled.run(Option(each.candidate, self.trials.trainer.rounds), 1)
        return self.shuffled.improvement(option, to_beat).exceeds(_ERRORS_TO_WIN)


def _results(
    trials: Trials[Model, Data], options: Sequence[Option], baseline: Option, best: Option
) -> Results:
    """Return the table of validation results, with a row for each option.

    A candidate that was dropped early is shown at the baseline's cost less its improvement.
    """
    candidates = [option.candidate for option in options]
    gains = [trials.improvement(option, baseline) for option in options]
    n_folds = trials.n_folds(baseline)
    reference = trials.evaluate(baseline, n_folds)
    smoothed = trials.folds.validation_rows(n_folds).mean(reference.smoothed)
    table: Results = {
        "loss": [each.loss for each in candidates],
        "weighting": [each.weighting for each in candidates],
        "learning_rate": [each.learning_rate for each in candidates],
        "rounds": [round(np.mean(trials.rounds(option))) for option in options],
        "cost": [reference.cost - gain.cost for gain in gains],
        "smoothed_cost": [smoothed - gain.smoothed for gain in gains],
        "standard_error": [gain.error for gain in gains],
        "chosen": [option == best for option in options],
        "folds": [trials.n_folds(option, baseline) for option in options],
    }
    if not trials.trainer.is_boosted:
        del table["learning_rate"], table["rounds"]
    return table
