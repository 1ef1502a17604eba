"""Train the candidates of one fit, on each fold and on all rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import expit
from tqdm import tqdm

from boostloss._rows import Rows
from boostloss._validation import Floats, warn
from boostloss.boosting.metric import metric
from boostloss.decisions.budget import priority
from boostloss.decisions.calibration import Calibration
from boostloss.decisions.rule import Decision
from boostloss.estimators._aim import Aim
from boostloss.estimators._budget import FEWEST_FLAGGED, in_sample_share, threshold_for
from boostloss.estimators._judging import Trial
from boostloss.estimators._validation_plan import Plan
from boostloss.hosts.protocols import Candidate, Run, Trainer
from boostloss.losses.beta import BetaLoss

_OVERFITTING_GAP = 0.12
_ENOUGH_OF_A_BUDGET = 0.8
_ENOUGH_TO_JUDGE = 50_000


@dataclass(frozen=True)
class Workshop:
    """All that the trainings of one fit share."""

    trainer: Trainer[Any, Any]
    plan: Plan
    margin: Callable[[Any, Any], Floats]  # From a booster and features.
    describe: Callable[[Candidate, Decision, Calibration | None], str]  # As the model's record.
    progress: tqdm
    decision: Decision
    calibration: Calibration | None = None

    def record(self, candidate: Candidate) -> str:
        return self.describe(candidate, self.decision, self.calibration)

    def heat(self, fold: int, aim: Aim) -> "Heat":
        trainer = self.trainer.for_sample(self.plan.share) if self.plan.share < 1 else self.trainer
        return Heat(replace(self, trainer=trainer), aim, *self.plan[fold])

    def overfits(self, trial: Trial, aim: Aim) -> bool:
        """Whether its avoidable cost is clearly lower on the rows that it was trained on."""
        for fold in range(len(trial.fit_costs), trial.n_folds):
            seen = self.plan.training_sample(fold, _ENOUGH_TO_JUDGE)
            on_seen = aim.avoidable_cost(seen, self.margin(trial.boosters[fold], seen.X))
            unseen = self.plan.validation_rows(slice(fold, fold + 1))
            trial.fit_costs.append((on_seen, aim.avoidable_cost(unseen, trial.margins[fold])))
        training, validation = np.sum(trial.fit_costs, axis=0)
        return bool(validation - training > _OVERFITTING_GAP * self.plan.growth * validation)

    def refit(self, candidate: Candidate, rounds: int, aim: Aim) -> tuple[Any, int]:
        """On all training rows, in sight of trackers and of the user's callbacks."""
        data = self.trainer.data(aim.training_rows(self.plan.rows, candidate.weighting))
        run = Run[Any](candidate, rounds, self.record(candidate))
        if (validation := self.plan.own_validation) is not None:
            run = self.validated(candidate, data, validation, aim.judge(validation))
        return self.train(data, replace(run, first=not self.plan, final=True))

    def pilot_threshold(self, budget: float) -> float:
        """The priority at which a log-loss model spends the budget."""
        n_rows = len(self.plan.validation_rows()) if self.plan else 0
        if budget * n_rows < FEWEST_FLAGGED:
            raise ValueError(
                f"A budget of {budget:g} flags fewer than {FEWEST_FLAGGED} of the {n_rows:,} "
                "validation rows, too few to learn a cutoff from. Use more rows, or fit without a "
                "budget and call decide(probability, budget=...)."
            )
        training, validation = self.plan[0]
        candidate = Candidate(BetaLoss.log_loss(), 0.0, self.trainer.learning_rate)
        data = self.trainer.data(training)
        run = self.validated(candidate, data, validation, metric(candidate.loss))
        scored = self._scored(self.train(data, run)[0], validation)
        return threshold_for(scored.prediction, scored, budget)

    def final_threshold(self, booster: Any, trial: Trial, budget: float) -> float:
        """The priority at which the final model spends the budget on new rows."""
        if (validation := self.plan.own_validation) is not None:
            return self._spending(self._scored(booster, validation), budget)
        folds = [
            (self._scored(own, training), self._scored(own, validation))
            for own, (training, validation) in zip(trial.boosters, self.plan, strict=True)
        ]
        scored = self._scored(booster, self.plan.rows)
        return self._spending(scored, in_sample_share(folds, budget))

    def _spending(self, scored: Rows, share: float) -> float:
        threshold = threshold_for(scored.prediction, scored, share)
        reached = scored.mean(scored.prediction > threshold)
        costs_forbid_more = (
            self.decision.with_threshold(threshold) == self.decision and scored.costs
        )
        if reached < _ENOUGH_OF_A_BUDGET * share and not costs_forbid_more:
            warn(
                f"So many rows get the same probability that a cutoff can flag only {reached:.1%} "
                "of them within the budget. Use more or deeper trees, or break the ties with "
                "decide(probability, budget=...), which is what score and report_ assume."
            )
        return threshold

    def _scored(self, booster: Any, rows: Rows) -> Rows:
        margin = self.margin(booster, rows.X)
        probability = expit(margin if self.calibration is None else self.calibration(margin))
        return replace(rows, X=None, prediction=priority(probability, rows.costs))

    def validated(self, candidate: Candidate, data: Any, validation: Rows, judge: Any) -> Run[Any]:
        trainer = self.trainer
        is_watched = trainer.patience or trainer.has_callbacks or trainer.needs_validation
        watched = trainer.data(validation, data) if is_watched else None
        return Run(
            candidate, trainer.rounds, self.record(candidate), watched, trainer.patience, judge
        )

    def train(self, data: Any, run: Run[Any]) -> tuple[Any, int]:
        trainer = self.trainer
        if run.patience and run.patience != trainer.patience:
            trainer = trainer.with_patience(run.patience)
        result = trainer.train(data, run)
        self.progress.update()
        return result


class Heat:
    """The trainings on one fold, which share its binned data."""

    def __init__(self, workshop: Workshop, aim: Aim, training: Rows, validation: Rows) -> None:
        self._workshop = workshop
        self._aim = aim
        self._training = training
        self._validation = validation
        self._prepared: dict[str, tuple[Any, Run[Any]]] = {}

    def train(self, trial: Trial, **settings: Any) -> None:
        """Add this fold's results to the trial. The settings are fields of `Run`."""
        workshop, candidate = self._workshop, trial.candidate
        if candidate.weighting not in self._prepared:
            self._prepared.clear()
            rows = self._aim.training_rows(self._training, candidate.weighting)
            data, judge = workshop.trainer.data(rows), self._aim.judge(self._validation)
            run = workshop.validated(candidate, data, self._validation, judge)
            self._prepared[candidate.weighting] = data, run
        data, run = self._prepared[candidate.weighting]
        run = replace(run, candidate=candidate, record=workshop.record(candidate), **settings)
        booster, rounds = workshop.train(data, run)
        trial.boosters.append(booster)
        trial.rounds.append(rounds)
        trial.margins.append(workshop.margin(booster, self._validation.X))
