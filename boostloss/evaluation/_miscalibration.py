"""Whether calibrating a forecast would lower its cost, and by how much.

The map is the one that a classifier's calibration fits. On the rows that fitted it, a map always
seems to save something. So the miscalibration must be clear by the calibrator's own test, which
allows for that, and the saving must be beyond chance too.
"""

import math
from dataclasses import replace

import numpy as np
from scipy.special import expit, logit, stdtrit

from boostloss.decisions.calibration import margins_of
from boostloss.decisions.calibrator import Calibrator, Histogram
from boostloss.evaluation.forecasts import is_decision
from boostloss.evaluation.interval import bunching, independent_draws
from boostloss.evaluation.measure import Measure, RowLosses

# benchmarks/miscalibration.py measures the false remarks and the power that these settings give.
_CONFIDENCE = 0.95
_LEAST_SAVING = 0.005  # A smaller share of what the mistakes cost is not worth a remark.


def saving_by_calibration(measure: Measure, before: RowLosses) -> float | None:
    """Return what calibration would save per row, or None unless that is clearly above zero."""
    rows = before.rows
    if not measure.depends_on_calibration or is_decision(rows.prediction) or rows.taken is not None:
        return None
    margin = margins_of(rows.prediction)
    anchor = None if measure.cutoff is None else float(logit(measure.cutoff))
    calibrator = Calibrator(Histogram.of(replace(rows, prediction=margin), anchor), anchor)
    if not calibrator.is_off_by(0):
        return None

    # Only the rows whose decision changes show whether that costs anything.
    calibrated = expit(calibrator.calibration()(margin))
    after = measure.losses(replace(rows, prediction=calibrated), pair=before)
    saving = rows.mean(before.actual - after.actual)
    if saving <= _LEAST_SAVING * (before.mean - measure.oracle_cost(rows)):
        return None
    multiplier = stdtrit(max(independent_draws(rows) - 1, 1), _CONFIDENCE)
    return saving if saving > multiplier * _standard_error(before, after) else None


def _standard_error(before: RowLosses, after: RowLosses) -> float:
    """Return the larger of the observed standard error, and that if no changed decision paid.

    With rare events, the changed rows often hold no positive, and the first is then far too small.
    """
    rows = before.rows
    gain = before.actual - after.actual
    if_other = before.if_other - after.if_other
    independent = gain + (before.displacement - after.displacement)
    seen = rows.standard_error(independent)
    # A fair bet that wins a or loses b has the variance a * b.
    fair = math.sqrt(rows.shares**2 @ np.maximum(-gain * if_other, 0))
    return max(seen, fair * bunching(rows, independent, seen))
