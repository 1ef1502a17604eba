"""Learn a frozen model's calibration and threshold from recent rows, and say what they save."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import expit

from boostloss._rows import Rows
from boostloss._training import ModelContext
from boostloss._validation import warn
from boostloss.decisions.budget import priority
from boostloss.decisions.calibration import fit_calibration
from boostloss.decisions.costs import Costs, Flags
from boostloss.selection import constants
from boostloss.selection.calibrating import wrong_level
from boostloss.selection.folds import Folds
from boostloss.selection.report import FitReport, Saving, on_drift, on_units
from boostloss.selection.splitting import splits_of
from boostloss.selection.targets import (
    check_enough_rows,
    check_independent,
    meeting_target,
    warn_if_target_drifts,
)

_PLAIN_SAVING = 0.05


@dataclass(frozen=True)
class RecentRows:
    """The rows of ``folds`` hold the frozen model's margins, and ``today`` its own decisions."""

    context: ModelContext  # With the decision that was asked for, and nothing learned yet.
    folds: Folds
    today: Flags
    calibrate: bool

    @classmethod
    def of(
        cls,
        context: ModelContext,
        rows: Rows,
        today: Flags,
        *,
        calibrate: bool,
        cv: Any,
        seed: int | None,
    ) -> "RecentRows":
        if (target := context.decision.target) is not None:
            check_independent(target, rows)
            check_enough_rows(target, rows, "recent rows")
        if cv is None and rows.class_sizes.min() >= constants.FEWEST_OF_A_CLASS:
            cv = constants.N_FOLDS  # These folds cost so little that every row can be judged.
        folds = Folds(replace(rows, X=None), splits_of(rows, cv, seed))
        return cls(context, folds, today, calibrate)

    def learned(self) -> ModelContext:
        """From all the rows."""
        rows = self.folds.rows
        context = self._calibrated(rows)
        if context.decision.target is not None:
            context = replace(
                context, decision=meeting_target(context.decision, _in_log_odds(context, rows))
            )
            if self.folds.in_time_order:
                periods = [self.folds.validation(fold) for fold in range(len(self.folds))]
                warn_if_target_drifts(
                    context.decision, [_in_log_odds(context, each) for each in periods]
                )
        return context

    def _calibrated(self, rows: Rows) -> ModelContext:
        if not self.calibrate:
            return self.context
        return replace(self.context, calibration=fit_calibration(rows, pinned_at=None))

    def _flags(self, learned_from: Rows, rows: Rows) -> Flags:
        context = self._calibrated(learned_from)
        decision = context.decision
        if (target := decision.target) is not None:
            probability = expit(context.log_odds(learned_from.prediction))
            score = priority(probability, learned_from.costs)
            decision = decision.with_threshold(target.threshold(score, learned_from))
        return decision.act(expit(context.log_odds(rows.prediction)), rows.costs)

    def _unseen(self) -> tuple[Rows, Flags]:
        """Rows with the decisions that were learned without them, and today's decisions."""
        folds = self.folds
        if not folds:
            flags = self._flags(folds.rows, folds.rows)
            return replace(folds.rows, prediction=flags), self.today
        parts = [self._flags(folds.training(k), folds.validation(k)) for k in range(len(folds))]
        today = np.concatenate([self.today[validation] for _, validation in folds.splits])
        return replace(folds.validation_rows(), prediction=np.concatenate(parts)), today

    def _saving(self, new: Rows, over: Flags) -> Saving:
        costs = new.costs
        if costs is None:
            cutoff = self.context.decision.cutoff
            assert cutoff is not None
            costs = Costs.at(cutoff)
        priced = replace(new, costs=costs)
        return Saving.of(replace(priced, prediction=over), priced)

    def report(self, opening: str) -> FitReport:
        """It also warns if the decision rests on scores that are not probabilities."""
        target = self.context.decision.target
        learns = self.calibrate or target is not None
        if learns and not self.folds:
            return FitReport(f"{opening} There are too few rows to measure a saving.", False)
        new, today = self._unseen()
        where = "On rows that it was not learned from" if learns else "On these rows"
        rates = (
            f"It flags {_rates(new, new.prediction)}; the frozen model's own predict flags "
            f"{_rates(new, today)}."
        )
        # A target without costs needs only the ranking, and has no unit for a saving.
        if target is not None and new.costs is None:
            sure = f" with confidence={target.confidence:g}" if target.confidence else ""
            tried = f"The cutoff for {target}{sure} was tried on rows that did not set it."
            sentences = [opening, tried, rates]
            return FitReport(" ".join(filter(None, [*sentences, on_drift(self.folds)])), False)
        saving = self._saving(new, today)
        sentences = [
            opening,
            f"{where}, the new decision {saving.over('the model as deployed')}.",
            on_units(self.context.decision.cutoff, new),
            rates,
            "" if saving.can_tell else "There are too few rows of one class to be sure.",
            on_drift(self.folds),
        ]
        problem = None if self.calibrate else self._why_not_probabilities(new)
        if problem is not None:
            warn(
                f"The frozen model's scores are not probabilities for these rows: {problem}. Class "
                "weights, sampling, overfitting or a new base rate do that, and a cutoff or costs "
                "then give wrong decisions. Pass calibrate=True."
            )
        elif saving.can_tell and saving.high < 0 and target is None:
            warn(f"The new decision costs more than the frozen model's own. {sentences[1]}")
        sentence = " ".join(filter(None, sentences))
        return FitReport(sentence, False, saving.baseline, saving.mean, saving.low, saving.high)

    def _why_not_probabilities(self, uncalibrated: Rows) -> str | None:
        rows = self.folds.rows
        problem = wrong_level(replace(rows, prediction=self.context.log_odds(rows.prediction)))
        if problem is None and self.folds:
            calibrated, _ = replace(self, calibrate=True)._unseen()
            saving = self._saving(calibrated, uncalibrated.prediction)
            if saving.can_tell and saving.low > 0 and saving.mean > _PLAIN_SAVING * saving.baseline:
                problem = f"once calibrated, they {saving.over('as they are')}"
        return problem


def _rates(rows: Rows, flagged: Flags) -> str:
    def share_of(label: int) -> float:
        in_class = rows.y == label
        return rows.mean(flagged & in_class) / (rows.mean(in_class) or 1)

    return (
        f"{rows.mean(flagged):.1%} of the rows ({share_of(1):.1%} of the positives and "
        f"{share_of(0):.1%} of the negatives)"
    )


def _in_log_odds(context: ModelContext, rows: Rows) -> Rows:
    return replace(rows, prediction=context.log_odds(rows.prediction))
