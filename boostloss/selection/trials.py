"""Train candidates on folds, and measure them on the validation rows."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import takewhile
from typing import Generic, NamedTuple

import numpy as np

from boostloss.data.checks import Features, Floats
from boostloss.selection.aim import Aim, Evaluation
from boostloss.selection.folds import Folds, splits_of
from boostloss.selection.trainer import Candidate, Data, Model, Run, Trainer


class Option(NamedTuple):
    """A model that could be chosen: a candidate, with at most this many rounds."""

    candidate: Candidate
    rounds: int


class Improvement(NamedTuple):
    """How much less a model costs per row than another, on the folds that both were trained on."""

    cost: float  # This is at the cutoff itself.
    smoothed: float  # This is averaged over nearby cutoffs, and is what the choice follows.
    error: float  # This is the standard error of ``smoothed``.

    def exceeds(self, errors: float) -> bool:
        """Return whether the smoothed improvement is more than this many standard errors."""
        return self.smoothed > errors * self.error


@dataclass(frozen=True, eq=False)
class Trial(Generic[Model]):
    """One candidate, trained on one fold."""

    model: Model
    allowed_rounds: int
    rounds: int  # This is below ``allowed_rounds`` if it stopped early.
    # This caches the margins of the validation rows, by number of rounds.
    margins: dict[int, Floats] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Trials(Generic[Model, Data]):
    """The trials of one fit. Each candidate goes through the folds in their order.

    A copy with another ``aim`` shares the models that have been trained.
    """

    trainer: Trainer[Model, Data]
    folds: Folds
    aim: Aim
    train: Callable[[Data, Run[Data]], tuple[Model, int]]
    reports_to_tuner: bool = True  # A tuner's pruning follows one training, the first of these.
    by_candidate: dict[Candidate, list[Trial[Model]]] = field(
        default_factory=lambda: defaultdict(list)
    )
    _prepared: dict[tuple[int, str], tuple[Data, Run[Data]]] = field(default_factory=dict)
    _features: dict[int, Features] = field(default_factory=dict)
    _evaluations: dict[tuple[Option, int, Aim], Evaluation] = field(default_factory=dict)

    def run(self, option: Option, n_folds: int) -> None:
        """Train the candidate on each of the first ``n_folds`` folds that it has no trial for."""
        candidate = option.candidate
        for fold in range(len(self.by_candidate[candidate]), n_folds):
            data, run = self._prepare(fold, candidate)
            is_first = self.reports_to_tuner and not any(self.by_candidate.values())
            run = replace(run, candidate=candidate, rounds=option.rounds, first=is_first)
            model, rounds = self.train(data, run)
            self.by_candidate[candidate].append(Trial(model, option.rounds, rounds))

    def _prepare(self, fold: int, candidate: Candidate) -> tuple[Data, Run[Data]]:
        """Return a fold's data and run. Consecutive candidates share the binned data."""
        key = fold, candidate.weighting
        if key not in self._prepared:
            self._prepared.clear()
            training = self.aim.training_rows(self.folds.training(fold), candidate.weighting)
            data = self.trainer.data(training)
            validation = self.folds.validation(fold)
            stopping_metric = self.aim.stopping_metric(validation)
            run = Run.validated(self.trainer, candidate, data, validation, stopping_metric)
            self._prepared[key] = data, run
        return self._prepared[key]

    def release_data(self) -> None:
        self._prepared.clear()
        self._features.clear()
        self._evaluations.clear()

    def n_folds(self, *options: Option) -> int:
        """Return on how many of the first folds all these options have been trained."""
        return min(len(self._usable_trials(option)) for option in options)

    def _usable_trials(self, option: Option) -> list[Trial[Model]]:
        trials = self.by_candidate[option.candidate]
        return list(takewhile(lambda trial: trial.allowed_rounds >= option.rounds, trials))

    def rounds(self, option: Option) -> list[int]:
        return [min(trial.rounds, option.rounds) for trial in self._usable_trials(option)]

    def predict(self, option: Option, fold: int, X: Features) -> Floats:
        trial = self.by_candidate[option.candidate][fold]
        rounds = option.rounds if option.rounds < min(trial.rounds, trial.allowed_rounds) else None
        return self.trainer.margin(trial.model, X, rounds)

    def margin(self, option: Option, fold: int) -> Floats:
        """Return the option's margins for one fold's validation rows."""
        cached = self.by_candidate[option.candidate][fold].margins
        if option.rounds not in cached:
            if fold not in self._features:
                self._features[fold] = self.trainer.for_predicting(self.folds.validation(fold).X)
            cached[option.rounds] = self.predict(option, fold, self._features[fold])
        return cached[option.rounds]

    def margins(self, option: Option, n_folds: int) -> Floats:
        """Return the option's margins for the first folds' validation rows, in turn."""
        return np.concatenate([self.margin(option, fold) for fold in range(n_folds)])

    def evaluate(self, option: Option, n_folds: int) -> Evaluation:
        key = option, n_folds, self.aim
        if key not in self._evaluations:
            margins = [self.margin(option, fold) for fold in range(n_folds)]
            self._evaluations[key] = self.aim.evaluate(margins, self.folds.validation_rows(n_folds))
        return self._evaluations[key]

    def improvement(self, option: Option, over: Option, weight: Floats | float = 1) -> Improvement:
        """Return how much less ``option`` costs than ``over``, on the folds that both have.

        ``weight`` multiplies each validation row's smoothed saving.
        """
        n_folds = self.n_folds(option, over)
        rows = self.folds.validation_rows(n_folds)
        before = self.evaluate(over, n_folds)
        after = self.evaluate(option, n_folds)
        savings = weight * (before.smoothed - after.smoothed)
        return Improvement(
            before.cost - after.cost, rows.mean(savings), rows.standard_error(savings)
        )

    def on_shuffled_folds(self, seed: int) -> "Trials[Model, Data]":
        """Return new, empty trials of the same rows on the default folds.

        They have no folds if a class is too rare.
        """
        rows = self.folds.rows
        folds = Folds(rows, splits_of(rows, None, seed))
        return Trials(self.trainer, folds, self.aim, self.trainer.trial, reports_to_tuner=False)
