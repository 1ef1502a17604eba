"""Learn a frozen model's calibration and threshold from recent rows, and say what they save."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from boostloss.callers.stack import warn
from boostloss.data.rows import Rows
from boostloss.decisions.budget import priority
from boostloss.decisions.calibration import is_falsely_certain
from boostloss.decisions.calibrator import Calibrator
from boostloss.decisions.costs import Costs, Flags
from boostloss.hosts.record import ModelContext
from boostloss.selection import targets
from boostloss.selection.calibrating import FAR_OFF, calibrated, calibrator_for
from boostloss.selection.folds import Folds, splits_of
from boostloss.selection.plan import check_can_calibrate
from boostloss.selection.report import FitReport, Saving, on_calibration, on_drift
from boostloss.selection.settings import Calibrate, CrossValidation

_TOLERANCE = 0.15  # By default, a model is left alone unless its log-odds are off by this much.
_ROWS_TO_REPORT_ON = 20_000  # More rows would hardly narrow the report's interval.


@dataclass(frozen=True)
class RecentRows:
    """Recent rows for a frozen model to learn its decision from. Their predictions are log-odds."""

    context: ModelContext  # It holds the requested decision, with nothing learned yet.
    folds: Folds
    calibrate: Calibrate

    @classmethod
    def of(
        cls,
        context: ModelContext,
        rows: Rows,
        calibrate: Calibrate,
        cv: CrossValidation,
        seed: int,
    ) -> "RecentRows":
        """Check and split rows that hold the model's raw margins, before any calibration."""
        rows = replace(rows, X=None, prediction=context.log_odds(rows.prediction))
        if calibrate is True:
            check_can_calibrate(rows, "rows")
        if (target := context.decision.target) is not None:
            targets.check_independent(target, rows)
            targets.check_enough_rows(target, rows, "recent rows")
        splits = splits_of(rows, cv, seed)
        if cv is None:
            splits = [(a, b[:: max(len(b) // _ROWS_TO_REPORT_ON, 1)]) for a, b in splits]
        return cls(context, Folds(rows, splits), calibrate)

    def learn(
        self, deployed_flags: Callable[[NDArray[np.intp]], Flags]
    ) -> tuple[ModelContext, FitReport]:
        """Return the context with the learned calibration and threshold, and a report.

        ``deployed_flags`` gives the decisions that the model makes today, for rows by position.
        """
        rows = self.folds.rows
        decision = self.context.decision
        calibrator = calibrator_for(decision, rows)
        calibration = None
        if self.calibrate == "auto":
            if is_falsely_certain(rows) or calibrator.is_off_by(_TOLERANCE):
                calibration = calibrator.calibration()
        elif self.calibrate:
            calibration = calibrator.calibration()
        elif decision.target is None and calibrator.is_off_by(FAR_OFF):
            warn(
                "The frozen model's scores are not probabilities for these rows, so a cutoff or "
                "costs give wrong decisions. Leave out calibrate=False to have them calibrated."
            )
        scored = calibrated(rows, calibration)
        if decision.target is not None:
            decision = targets.meeting_target(decision, scored)
            if self.folds.in_time_order:
                periods = [scored.take(later) for _, later in self.folds.splits]
                targets.warn_if_target_drifts(decision, periods)
        flagged = decision.act(expit(scored.prediction), rows.costs)
        report = self._report(flagged, calibrator if calibration else None, deployed_flags)
        report = report.followed_by(on_calibration(calibration, decision), on_drift(self.folds))
        if (earlier := self.context.calibration) is not None:
            calibration = earlier if calibration is None else earlier.then(calibration)
        return replace(self.context, decision=decision, calibration=calibration), report

    def _flags(self, fold: int, calibrator: Calibrator | None) -> Flags:
        """Return the decisions for a fold's validation rows, as learned from its other rows."""
        seen = self.folds.training(fold)
        new = self.folds.validation(fold)
        decision = self.context.decision
        log_odds = calibrator.refitted(seen).calibration() if calibrator else np.asarray
        if (target := decision.target) is not None:
            score = priority(expit(log_odds(seen.prediction)), seen.costs)
            decision = decision.with_threshold(target.threshold(score, seen))
        return decision.act(expit(log_odds(new.prediction)), new.costs)

    def _report(
        self,
        flagged: Flags,
        calibrator: Calibrator | None,
        deployed_flags: Callable[[NDArray[np.intp]], Flags],
    ) -> FitReport:
        """Give the rates of the rows that are ``flagged``, and a cross-validated saving."""
        folds = self.folds
        decision = self.context.decision
        learns = calibrator is not None or decision.target is not None
        if learns and not folds:
            return FitReport("There are too few rows to estimate a saving.", False)
        splits = folds.splits or [(np.empty(0, np.intp), np.arange(len(folds.rows)))]
        places = np.concatenate([validation for _, validation in splits])
        rows = folds.validation_rows() if folds else folds.rows
        new = flagged[places]
        today = deployed_flags(places)
        rates = f"The new decision flags {_rates(rows, new)}. "
        rates += f"The model as deployed flags {_rates(rows, today)}."
        if decision.target is not None and rows.costs is None:  # There is no unit for a saving.
            return FitReport(rates, False)
        if learns:
            new = np.concatenate([self._flags(fold, calibrator) for fold in range(len(folds))])
        priced = replace(rows, costs=rows.costs or Costs.at(decision.cutoff or 0.5))
        saving = Saving.of(replace(priced, prediction=today), replace(priced, prediction=new))
        sentence = f"{saving.in_words('saving over the model as deployed')} {rates}"
        return FitReport(sentence, False, saving.baseline, saving.mean, saving.low, saving.high)


def _rates(rows: Rows, flagged: Flags) -> str:
    share = rows.mean(flagged)
    caught = rows.mean(flagged * rows.y)
    recall = caught / (rows.mean(rows.y) or 1)
    precision = caught / (share or 1)
    return f"{share:.1%} of the rows (recall {recall:.1%}, precision {precision:.1%})"
