"""Train candidates on folds, and keep what each gave on the validation rows."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Generic

import numpy as np

from boostloss._validation import Floats
from boostloss.evaluation import paired_standard_error
from boostloss.hosts.protocols import Candidate, Data, Model, Run, Trainer
from boostloss.selection import settings
from boostloss.selection.choose import Lead
from boostloss.selection.folds import Folds
from boostloss.selection.smoothed_cost import Aim, costs_of


@dataclass(frozen=True, eq=False)
class Trial(Generic[Model]):
    """One candidate, trained on one fold."""

    model: Model
    rounds: int
    margin: Floats  # Of the validation rows.


class Trials(Generic[Model, Data]):
    """The trials of one fit. Each candidate goes through the folds in their order.

    ``train_to_keep`` replaces the trainer's trial where that one training is the whole fit.
    """

    def __init__(
        self,
        trainer: Trainer[Model, Data],
        folds: Folds,
        aim: Aim,
        budget: float | None,
        on_trained: Callable[[], object],
        train_to_keep: Callable[[Data, Run[Data]], tuple[Model, int]] | None = None,
    ) -> None:
        self.trainer = trainer.for_sample(folds.share) if folds.share < 1 else trainer
        self.folds = folds
        self.aim = aim
        self.budget = budget
        self.of: dict[Candidate, list[Trial[Model]]] = defaultdict(list)
        self._on_trained = on_trained
        self._train = train_to_keep
        self._prepared: dict[tuple[int, str], tuple[Data, Run[Data], object]] = {}
        self._costs: dict[tuple[Candidate, int], tuple[float, Floats]] = {}
        self._fit_costs: dict[Trial[Model], tuple[float, float]] = {}

    def run(self, candidate: Candidate, patience: int | None) -> None:
        """Train the candidate on its next fold."""
        first = not any(self.of.values())
        data, run, X_val = self._prepare(len(self.of[candidate]), candidate)
        trainer = self.trainer
        if patience and patience != trainer.patience:
            trainer = trainer.with_patience(patience)
        run = replace(run, candidate=candidate, patience=patience, first=first)
        model, rounds = (self._train or trainer.trial)(data, run)
        self.of[candidate].append(Trial(model, rounds, trainer.margin(model, X_val)))
        self._on_trained()

    def _prepare(self, fold: int, candidate: Candidate) -> tuple[Data, Run[Data], object]:
        """The candidates that follow each other on a fold share its binned data."""
        key = fold, candidate.weighting
        if key not in self._prepared:
            self._prepared.clear()
            training, validation = self.folds[fold]
            data = self.trainer.data(self.aim.training_rows(training, candidate.weighting))
            run = Run.watching(
                self.trainer, candidate, data, validation, self.aim.judge(validation)
            )
            self._prepared[key] = data, run, validation.X
        return self._prepared[key]

    def release_data(self) -> None:
        self._prepared.clear()

    def margins(self, candidate: Candidate, n_folds: int | None = None) -> Floats:
        """Those of the first folds' validation rows, in turn."""
        return np.concatenate([trial.margin for trial in self.of[candidate][:n_folds]])

    def _costs_on(self, candidate: Candidate, n_folds: int) -> tuple[float, Floats]:
        if (candidate, n_folds) not in self._costs:
            rows = self.folds.validation_rows(slice(n_folds))
            margin = self.margins(candidate, n_folds)
            self._costs[candidate, n_folds] = costs_of(margin, rows, self.aim, self.budget)
        return self._costs[candidate, n_folds]

    def means(self, candidate: Candidate) -> tuple[float, float]:
        """The cost of its decisions, and its smoothed cost."""
        n_folds = len(self.of[candidate])
        cost, smoothed = self._costs_on(candidate, n_folds)
        return cost, self.folds.validation_rows(slice(n_folds)).mean(smoothed)

    def shared_folds(self, *candidates: Candidate) -> int:
        return min(len(self.of[candidate]) for candidate in candidates)

    def lead(self, candidate: Candidate, over: Candidate) -> Lead:
        n_folds = self.shared_folds(candidate, over)
        rows = self.folds.validation_rows(slice(n_folds))
        cost, values = self._costs_on(candidate, n_folds)
        other_cost, other_values = self._costs_on(over, n_folds)
        savings = other_values - values
        return Lead(other_cost - cost, rows.mean(savings), paired_standard_error(savings, rows))

    def overfits(self, candidate: Candidate) -> bool:
        """Whether its avoidable cost is clearly lower on the rows that it was trained on."""
        for fold, trial in enumerate(self.of[candidate]):
            if trial not in self._fit_costs:
                seen = self.folds.training_sample(fold, settings.ROWS_TO_MEASURE_OVERFITTING)
                unseen = self.folds.validation_rows(slice(fold, fold + 1))
                self._fit_costs[trial] = (
                    self.aim.avoidable_cost(seen, self.trainer.margin(trial.model, seen.X)),
                    self.aim.avoidable_cost(unseen, trial.margin),
                )
        training, validation = np.sum(
            [self._fit_costs[each] for each in self.of[candidate]], axis=0
        )
        gap = settings.OVERFITTING_GAP * self.folds.growth
        return bool(validation - training > gap * validation)
