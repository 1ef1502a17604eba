"""Learn a frozen model's calibration and threshold from recent rows, and say what they save."""

from dataclasses import replace

import numpy as np
from scipy.special import expit

from boostloss.callers.stack import warn
from boostloss.data.rows import Rows
from boostloss.decisions.budget import priority
from boostloss.decisions.calibration import is_falsely_certain
from boostloss.decisions.calibrator import Calibrator
from boostloss.decisions.costs import Costs, Flags
from boostloss.decisions.rule import Decision
from boostloss.estimators.frozen.scoring import ScoredRows
from boostloss.hosts.record import ModelContext
from boostloss.selection import targets
from boostloss.selection.calibrating import FAR_OFF, calibrated, calibrator_for
from boostloss.selection.folds import Folds, splits_of
from boostloss.selection.plan import check_can_calibrate
from boostloss.selection.report import FitReport, Saving, on_calibration, on_drift
from boostloss.selection.settings import Calibrate, CrossValidation

_TOLERANCE = 0.15  # By default, a model is left alone unless its log-odds are off by this much.
_ROWS_TO_REPORT_ON = 20_000  # More rows would hardly narrow the report's interval.


def learn_decision(
    scored: ScoredRows, calibrate: Calibrate, cv: CrossValidation, seed: int
) -> tuple[ModelContext, FitReport]:
    """Return the context with the learned calibration and threshold, and a report."""
    context = scored.context
    decision = context.decision
    # A model that boostloss fitted may come with a calibration, on top of which this one goes.
    rows = replace(scored.rows, X=None, prediction=context.log_odds(scored.rows.prediction))
    splits = splits_of(rows, cv, seed)
    if cv is None:
        splits = [(a, b[:: max(len(b) // _ROWS_TO_REPORT_ON, 1)]) for a, b in splits]
    folds = Folds(rows, splits)  # They serve only the report and the warning of drift.

    calibrator = _calibrator(decision, rows, calibrate)
    calibration = None if calibrator is None else calibrator.calibration()
    rows = calibrated(rows, calibration)
    if decision.target is not None:
        targets.check_independent(decision.target, rows)
        decision = targets.meeting_target(decision, rows)
        targets.warn_if_target_drifts(decision, rows, folds)

    report = _report(scored, folds, decision.act(expit(rows.prediction), rows.costs), calibrator)
    report = replace(report, sentence=f"{scored.opening} {report}")
    report = report.followed_by(on_calibration(calibration, decision), on_drift(folds))
    if (earlier := context.calibration) is not None:
        calibration = earlier if calibration is None else earlier.then(calibration)
    return replace(context, decision=decision, calibration=calibration), report


def _calibrator(decision: Decision, rows: Rows, calibrate: Calibrate) -> Calibrator | None:
    """Return the calibrator of the rows, or None if the model is to be left as it is."""
    calibrator = calibrator_for(decision, rows)
    if calibrate == "auto":
        return calibrator if is_falsely_certain(rows) or calibrator.is_off_by(_TOLERANCE) else None
    if calibrate:
        check_can_calibrate(rows, "rows")
        return calibrator
    if decision.target is None and calibrator.is_off_by(FAR_OFF):
        warn(
            "The frozen model's scores are not probabilities for these rows, so a cutoff or costs "
            "give wrong decisions. Leave out calibrate=False to have them calibrated."
        )
    return None


def _flags(decision: Decision, folds: Folds, fold: int, calibrator: Calibrator | None) -> Flags:
    """Return the decisions for a fold's validation rows, as learned from its other rows."""
    seen = folds.training(fold)
    new = folds.validation(fold)
    log_odds = calibrator.refitted(seen).calibration() if calibrator else np.asarray
    if (target := decision.target) is not None:
        score = priority(expit(log_odds(seen.prediction)), seen.costs)
        decision = decision.with_threshold(target.threshold(score, seen))
    return decision.act(expit(log_odds(new.prediction)), new.costs)


def _report(
    scored: ScoredRows, folds: Folds, flagged: Flags, calibrator: Calibrator | None
) -> FitReport:
    """Give the rates of the rows that are ``flagged``, and a cross-validated saving."""
    asked = scored.context.decision
    learns = calibrator is not None or asked.target is not None
    if learns and not folds:
        return FitReport("There are too few rows to estimate a saving.", False)
    places = np.concatenate([part for _, part in folds.splits] or [np.arange(len(flagged))])
    rows = folds.validation_rows() if folds else folds.rows
    new = flagged[places]
    today = scored.deployed_flags(places)
    rates = f"The new decision flags {_rates(rows, new)}. "
    rates += f"The model as deployed flags {_rates(rows, today)}."
    if asked.target is not None and rows.costs is None:  # There is no unit for a saving.
        return FitReport(rates, False)
    if learns:
        new = np.concatenate([_flags(asked, folds, fold, calibrator) for fold in range(len(folds))])
    rows = replace(rows, costs=rows.costs or Costs.at(asked.cutoff or 0.5))
    saving = Saving.of(replace(rows, prediction=today), replace(rows, prediction=new))
    sentence = f"{saving.in_words('saving over the model as deployed')} {rates}"
    return FitReport(sentence, False, saving.baseline, saving.mean, saving.low, saving.high)


def _rates(rows: Rows, flagged: Flags) -> str:
    share = rows.mean(flagged)
    caught = rows.mean(flagged * rows.y)
    recall = caught / (rows.mean(rows.y) or 1)
    precision = caught / (share or 1)
    return f"{share:.1%} of the rows (recall {recall:.1%}, precision {precision:.1%})"
