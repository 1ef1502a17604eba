"""Whether calibrating a forecast would lower its cost, and by how much.

A map that is scored on the rows that fitted it always seems to save something. So each row gets the
map of the other folds, and the saving must be beyond chance. The map is the one that a classifier's
calibration fits.
"""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit, stdtrit

from boostloss.data.checks import Floats
from boostloss.data.rows import Rows
from boostloss.decisions.calibration import margins_of
from boostloss.decisions.calibrator import Calibrator, Histogram
from boostloss.evaluation._forecasts import is_decision
from boostloss.evaluation._interval import independent_draws, other_outcome
from boostloss.evaluation._measure import Measure, RowLosses

# benchmarks/miscalibration.py measures the false remarks and the power that these settings give.
_CONFIDENCE = 0.95
_LEAST_SAVING = 0.005  # A smaller share of what the mistakes cost is not worth a remark.
_FOLDS = 3
_FARTHEST = 30.0  # The log-loss of a wrong forecast of exactly 0 or 1 counts as this much.


def saving_by_calibration(measure: Measure, rows: Rows, before: RowLosses) -> float | None:
    """Return what calibration would save per row, or None unless that is clearly above zero.

    ``before`` holds the rows' losses without calibration.
    """
    if not measure.depends_on_calibration or is_decision(rows.prediction) or rows.taken is not None:
        return None
    margin = margins_of(rows.prediction)
    calibrated = _calibrated_out_of_fold(margin, rows, measure.cutoff)
    multiplier = stdtrit(max(independent_draws(rows) - 1, 1), _CONFIDENCE)

    # Log-loss learns from every row whether the forecast is miscalibrated at all.
    gain = _log_loss(rows.y, np.clip(margin, -_FARTHEST, _FARTHEST)) - _log_loss(rows.y, calibrated)
    if rows.mean(gain) <= multiplier * rows.standard_error(gain):
        return None

    # Only the rows whose decision changes show whether that costs anything.
    after = measure.losses(replace(rows, prediction=expit(calibrated)), other_outcome(rows), None)
    saving = rows.mean(before.actual - after.actual)
    if saving <= _LEAST_SAVING * (rows.mean(before.actual) - measure.oracle_cost(rows)):
        return None
    return saving if saving > multiplier * _standard_error(before, after, rows) else None


def _log_loss(y: Floats, margin: Floats) -> Floats:
    return np.asarray(np.maximum(margin, 0) + np.log1p(np.exp(-np.abs(margin))) - y * margin)


def _standard_error(before: RowLosses, after: RowLosses, rows: Rows) -> float:
    """Return the larger of the observed standard error, and that if no changed decision paid.

    With rare events, the changed rows often hold no positive, and the first is then far too small.
    """
    gain, if_other = before.actual - after.actual, before.if_other - after.if_other
    independent = gain + (before.displacement - after.displacement)
    seen = rows.standard_error(independent)
    # A fair bet that wins a or loses b has the variance a * b.
    fair = math.sqrt(rows.shares**2 @ np.maximum(-gain * if_other, 0))
    if rows.groups is not None:
        ungrouped = replace(rows, groups=None).standard_error(independent)
        fair *= max(1.0, seen / ungrouped) if ungrouped else 1.0
    return max(seen, fair)


def _calibrated_out_of_fold(margin: Floats, rows: Rows, cutoff: float | None) -> Floats:
    """Return each row's log-odds under a map that was fitted without the row or its group."""
    folds = _folds(rows)
    histogram = Histogram.of(replace(rows, prediction=margin), folds)
    anchor = None if cutoff is None else float(logit(cutoff))
    whole, calibrated = Calibrator(histogram, anchor), np.empty(len(rows))
    for fold in range(folds.max() + 1):
        places = np.flatnonzero(folds == fold)
        calibrated[places] = whole.refitted(histogram.without(fold)).calibration()(margin[places])
    return calibrated


def _folds(rows: Rows) -> NDArray[np.intp]:
    draw = np.arange(len(rows))
    if rows.groups is not None:
        draw = np.unique(rows.groups, return_inverse=True)[1]
    fold = np.random.default_rng(0).integers(_FOLDS, size=draw.max() + 1)
    return np.asarray(fold[draw], dtype=np.intp)
