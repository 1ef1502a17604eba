"""Train the candidates of one fit, on each fold and on all rows."""

import math
from collections.abc import Callable, Sequence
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
from boostloss.estimators._selection import Trial
from boostloss.estimators._validation_plan import Plan
from boostloss.hosts.protocols import Candidate, Run, Trainer
from boostloss.losses.beta import BetaLoss

_OVERFITTING_RATIO = 0.88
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

    def trials(self, candidates: Sequence[Candidate], aim: Aim) -> list[Trial]:
        trials = [Trial(candidate, [], [], []) for candidate in candidates]
        is_only_fit = len(trials) == 1 and self.plan.own_validation is not None
        for fold, (training, validation) in enumerate(self.plan):
            weighting, judge = None, aim.judge(validation)
            for place, trial in enumerate(trials):
                if trial.candidate.weighting != weighting:
                    weighting = trial.candidate.weighting
                    data = self.trainer.data(aim.training_rows(training, weighting))
                    run = self._validated(trial.candidate, data, validation, judge)
                run = replace(
                    run,
                    candidate=trial.candidate,
                    record=self.record(trial.candidate),
                    first=fold == place == 0,
                    final=is_only_fit,
                )
                booster, rounds = self._train(data, run)
                trial.boosters.append(booster)
                trial.rounds.append(rounds)
                trial.margins.append(self.margin(booster, validation.X))
        return trials

    def overfits(self, trial: Trial, aim: Aim) -> bool:
        """Whether its avoidable cost is clearly lower on the rows that it was trained on."""
        costs = np.zeros(2)
        for booster, parts in zip(trial.boosters, self.plan, strict=True):
            for side, rows in enumerate(parts):
                sample = rows.take(slice(None, None, math.ceil(len(rows) / _ENOUGH_TO_JUDGE)))
                costs[side] += aim.avoidable_cost(sample, self.margin(booster, sample.X))
        return bool(costs[0] < _OVERFITTING_RATIO * costs[1])

    def refit(self, candidate: Candidate, rounds: int, aim: Aim) -> tuple[Any, int]:
        """On all training rows, in sight of trackers and of the user's callbacks."""
        data = self.trainer.data(aim.training_rows(self.plan.rows, candidate.weighting))
        run = Run[Any](candidate, rounds, self.record(candidate))
        if (validation := self.plan.own_validation) is not None:
            run = self._validated(candidate, data, validation, aim.judge(validation))
        return self._train(data, replace(run, first=not self.plan, final=True))

    def pilot_threshold(self, budget: float) -> float:
        """The priority at which a log-loss model spends the budget."""
        n_rows = len(self.plan.validation_rows()) if self.plan else 0
        if budget * n_rows < FEWEST_FLAGGED:
            raise ValueError(
                f"A budget of {budget:g} flags fewer than {FEWEST_FLAGGED} of the {n_rows:,} "
                "validation rows, too few to learn a cutoff from. Use more rows, or fit without a "
                "budget and call decide(probability, budget=...)."
            )
        training, validation = next(iter(self.plan))
        candidate = Candidate(BetaLoss.log_loss(), 0.0, self.trainer.learning_rate)
        data = self.trainer.data(training)
        run = self._validated(candidate, data, validation, metric(candidate.loss))
        scored = self._scored(self._train(data, run)[0], validation)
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

    def _validated(self, candidate: Candidate, data: Any, validation: Rows, judge: Any) -> Run[Any]:
        trainer = self.trainer
        is_watched = trainer.patience or trainer.has_callbacks or trainer.needs_validation
        watched = trainer.data(validation, data) if is_watched else None
        return Run(
            candidate, trainer.rounds, self.record(candidate), watched, trainer.patience, judge
        )

    def _train(self, data: Any, run: Run[Any]) -> tuple[Any, int]:
        result = self.trainer.train(data, run)
        self.progress.update()
        return result
