"""Train candidates on folds, and measure them on the validation rows."""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import takewhile
from typing import Generic, NamedTuple

import numpy as np
from numpy.typing import NDArray

from boostloss._rows import Rows
from boostloss._validation import Floats
from boostloss.selection import constants
from boostloss.selection.aim import Aim, Outcome
from boostloss.selection.choose import Lead
from boostloss.selection.folds import Folds
from boostloss.selection.splitting import splits_of
from boostloss.selection.trainer import Candidate, Data, Model, Run, Trainer


class Option(NamedTuple):
    """A model that could be chosen: a candidate, with at most this many rounds."""

    candidate: Candidate
    rounds: int


@dataclass(frozen=True, eq=False)
class Trial(Generic[Model]):
    """One candidate, trained on one fold."""

    model: Model
    allowed_rounds: int
    rounds: int  # Fewer, if it stopped early.
    margins: dict[int, Floats] = field(default_factory=dict)  # Of the validation rows, by rounds.


class Trials(Generic[Model, Data]):
    """The trials of one fit. Each candidate goes through the folds in their order.

    ``train`` replaces the trainer's trial step where that one training is the whole fit.
    """

    def __init__(
        self,
        trainer: Trainer[Model, Data],
        folds: Folds,
        aim: Aim,
        on_trained: Callable[[], object] = lambda: None,
        train: Callable[[Data, Run[Data]], tuple[Model, int]] | None = None,
    ) -> None:
        self.trainer = trainer.for_sample(folds.share) if folds.share < 1 else trainer
        self.folds = folds
        self.aim = aim
        self.on_trained = on_trained
        self.of: dict[Candidate, list[Trial[Model]]] = defaultdict(list)
        self.reports_to_tuner = True  # A tuner's pruning follows one training, the first.
        self._train = train or self.trainer.trial
        self._prepared: dict[tuple[int, str], tuple[Data, Run[Data]]] = {}
        self._validation: dict[int, Rows] = {}
        self._outcomes: dict[tuple[Option, int, Aim], Outcome] = {}
        self._fit_costs: dict[tuple[Option, int], tuple[float, float]] = {}

    def run(self, option: Option, n_folds: int) -> None:
        """Train the candidate on those of the first folds that it has not met yet."""
        candidate = option.candidate
        for fold in range(len(self.of[candidate]), n_folds):
            data, run = self._prepare(fold, candidate)
            run = replace(run, candidate=candidate, rounds=option.rounds)
            model, rounds = self._train(data, replace(run, first=self.reports_to_tuner))
            self.of[candidate].append(Trial(model, option.rounds, rounds))
            self.reports_to_tuner = False
            self.on_trained()

    def _prepare(self, fold: int, candidate: Candidate) -> tuple[Data, Run[Data]]:
        """The candidates that follow each other on a fold share its binned data."""
        key = fold, candidate.weighting
        if key not in self._prepared:
            self._prepared.clear()
            training = self.aim.training_rows(self.folds.training(fold), candidate.weighting)
            data = self.trainer.data(training)
            validation = self.validation(fold)
            judge = self.aim.judge(validation, self.folds.shift_to_undo(fold))
            self._prepared[key] = (
                data,
                Run.watching(self.trainer, candidate, data, validation, judge),
            )
        return self._prepared[key]

    def release_data(self) -> None:
        self._prepared.clear()
        self._validation.clear()
        self._outcomes.clear()

    def validation(self, fold: int) -> Rows:
        if fold not in self._validation:
            self._validation[fold] = self.folds.validation(fold)
        return self._validation[fold]

    def n_folds(self, *options: Option) -> int:
        """On how many of the first folds all these options can be judged."""
        return min(len(self._reaching(option)) for option in options)

    def _reaching(self, option: Option) -> list[Trial[Model]]:
        trials = self.of[option.candidate]
        return list(takewhile(lambda trial: trial.allowed_rounds >= option.rounds, trials))

    def rounds(self, option: Option) -> list[int]:
        return [min(trial.rounds, option.rounds) for trial in self._reaching(option)]

    def predict(self, option: Option, fold: int, X: object) -> Floats:
        trial = self.of[option.candidate][fold]
        rounds = option.rounds if option.rounds < min(trial.rounds, trial.allowed_rounds) else None
        return self.trainer.margin(trial.model, X, rounds)

    def margin(self, option: Option, fold: int) -> Floats:
        """Of one fold's validation rows."""
        known = self.of[option.candidate][fold].margins
        if option.rounds not in known:
            known[option.rounds] = self.predict(option, fold, self.validation(fold).X)
        return known[option.rounds]

    def margins(self, option: Option, n_folds: int | None = None) -> Floats:
        """Those of the first folds' validation rows, in turn."""
        folds = range(n_folds or self.n_folds(option))
        return np.concatenate([self.margin(option, fold) for fold in folds])

    def outcome(self, option: Option, n_folds: int) -> Outcome:
        key = option, n_folds, self.aim
        if key not in self._outcomes:
            margins = [self.margin(option, fold) for fold in range(n_folds)]
            self._outcomes[key] = self.aim.outcome(margins, self.folds.validation_rows(n_folds))
        return self._outcomes[key]

    def lead(self, option: Option, over: Option) -> Lead:
        n_folds = self.n_folds(option, over)
        rows = self.folds.validation_rows(n_folds)
        own = self.outcome(option, n_folds)
        other = self.outcome(over, n_folds)
        savings = other.smoothed - own.smoothed
        error = rows.standard_error(savings)
        return Lead(other.cost - own.cost, rows.mean(savings), error, self._at_worst(savings, rows))

    def _at_worst(self, savings: Floats, rows: Rows) -> float:
        """The least lead under the changes that the folds have shown to be possible."""
        weights: list[NDArray[np.floating]] = []
        if self.folds.in_time_order:
            weights.append(np.float64(1) * (np.arange(len(rows)) < len(self.validation(0))))
        if drift := self.folds.drift:
            weights += [np.exp(sign * drift.reach * rows.y) for sign in (-1, 1)]
        errors = [rows.standard_error(weight * savings) for weight in weights]
        leads = [rows.mean(weight * savings) for weight in weights]
        return min(
            (lead / error if error else 0.0 for lead, error in zip(leads, errors, strict=True)),
            default=math.inf,
        )

    def on_shuffled_folds(self, seed: int | None) -> "Trials[Model, Data]":
        """New trials of the same rows, on the default folds. There are none if a class is rare."""
        rows = self.folds.rows
        # With the user's own folds and no seed, a fit still gives the same model every time.
        others = Trials(self.trainer, Folds(rows, splits_of(rows, None, seed or 0)), self.aim)
        others.reports_to_tuner = False
        return others

    def overfits(self, option: Option) -> bool:
        """Whether its avoidable cost is clearly lower on the rows that it was trained on."""
        folds = range(min(self.n_folds(option), constants.N_FOLDS))
        training, validation = np.sum([self._costs_of_fit(option, each) for each in folds], axis=0)
        gap = constants.OVERFITTING_GAP * self.folds.growth
        return bool(validation - training > gap * validation)

    def _costs_of_fit(self, option: Option, fold: int) -> tuple[float, float]:
        if (option, fold) not in self._fit_costs:
            seen = self.folds.training(fold, constants.ROWS_TO_MEASURE_OVERFITTING)
            self._fit_costs[option, fold] = (
                self.aim.avoidable_cost(seen, self.predict(option, fold, seen.X)),
                self.aim.avoidable_cost(self.validation(fold), self.margin(option, fold)),
            )
        return self._fit_costs[option, fold]
