"""The formulas that are compiled, each for one row. `_compile.run` says how they are called."""

import math

import numpy as np

from boostloss.boosting._simd import Cubics, Lanes, exp, floor, larger, log1p, sqrt, where

LARGEST_LOG_TILT = 50.0  # reached only if a or b < 0; leaves room in float32 for weights and sums
SMALLEST_HESSIAN = 1e-16  # as in XGBoost's own logistic loss
_LARGEST_WEIGHT = float(np.finfo(np.float32).max)
ALL_KNOWN, SOME_MISSING, SOFT_LABELS = range(3)

Results = tuple[Lanes, ...]


def _derivatives(
    log_tilt: Lanes,
    y: Lanes,
    margin: Lanes,
    weight: Lanes | None,
    log_scale: Lanes,
    flat: Lanes,
    gain: Lanes,
    caution: Lanes,
    gradient_factor: Lanes,
    hessian_factor: Lanes,
) -> Results:
    """The gradient and damped Hessian for the tilt exp(log_scale + log_tilt) + flat; see `Steps`.

    The last result is log_tilt if the row has weight, and infinity if the row is not valid.
    """
    valid = (y >= 0) & (y <= 1)
    odds, y = exp(-abs(margin)), margin.like(y)
    tilt = exp(-larger(-log_scale - log_tilt, -LARGEST_LOG_TILT)) + flat
    likelier = 1 / (1 + odds)
    rarer = odds * likelier
    gradient = tilt * where(margin < 0, rarer - y, (1 - y) - rarer)
    hessian = larger(larger(tilt, sqrt(tilt)) * rarer * likelier, caution * abs(gradient))
    gradient = gradient * (gain * gradient_factor)
    hessian = larger(gain * hessian, SMALLEST_HESSIAN) * hessian_factor
    finite = abs(margin) < math.inf
    if weight is not None:
        own = margin.like(weight)
        counts = own > 0
        valid &= (weight >= 0) & (weight <= _LARGEST_WEIGHT)
        finite |= own <= 0
        gradient, hessian = where(counts, gradient * own, 0), where(counts, hessian * own, 0)
        log_tilt = where(counts, log_tilt, -math.inf)
    return gradient, hessian, where(valid & finite, log_tilt, math.inf)


def log_loss_derivatives(
    y: Lanes, margin: Lanes, weight: Lanes | None, intercept: Lanes, *settings: Lanes
) -> Results:
    return _derivatives(intercept.like(0), y, intercept + margin, weight, *settings)


def beta_derivatives(
    y: Lanes,
    margin: Lanes,
    weight: Lanes | None,
    intercept: Lanes,
    a: Lanes,
    b: Lanes,
    *settings: Lanes,
) -> Results:
    """For log_tilt = log(q^a (1-q)^b)."""
    margin = intercept.like(margin + intercept)
    log_tilt = -where(margin < 0, a, b) * abs(margin) - (a + b) * log1p(exp(-abs(margin)))
    return _derivatives(log_tilt, y, margin, weight, *settings)


def given_derivatives(
    log_tilt: Lanes, y: Lanes, margin: Lanes, weight: Lanes | None, *settings: Lanes
) -> Results:
    real = settings[0].real
    return _derivatives(log_tilt.astype(real), y, margin.astype(real), weight, *settings)


def tabulated_derivatives(
    table: Cubics,
    y: Lanes,
    margin: Lanes,
    weight: Lanes | None,
    intercept: Lanes,
    density: Lanes,
    *settings: Lanes,
) -> Results:
    """The gradient is NaN where the table has no log_tilt."""
    margin = margin + intercept
    position = margin * density
    log_tilt = table.at(floor(position) + table.n_rows // 2, position - floor(position))
    known = log_tilt < math.inf
    log_tilt = where(known, log_tilt, -math.inf)
    gradient, hessian, watched = given_derivatives(log_tilt, y, margin, weight, *settings)
    return where(known, gradient, math.nan), hessian, watched


def _loss_if(table: Cubics, label: Lanes, margin: Lanes, density: Lanes) -> Lanes:
    """The table's rows take turns between the labels 0 and 1."""
    position = margin * density
    row = 2 * floor(position) + table.n_rows // 2 + label
    return table.at(row, position - floor(position))


def hard_losses(table: Cubics, y: Lanes, margin: Lanes, density: Lanes) -> Results:
    """NaN where the table has no answer. The last result says what is left to do."""
    value = _loss_if(table, y, margin, density)
    to_do = where(value < math.inf, y.like(ALL_KNOWN), SOME_MISSING)
    return value, where(abs(y * (1 - y)) <= 0, to_do, SOFT_LABELS)


def soft_losses(table: Cubics, y: Lanes, margin: Lanes, density: Lanes) -> Results:
    """NaN also for a label that is not valid."""
    if_negative, if_positive = (_loss_if(table, y.like(k), margin, density) for k in (0, 1))
    value = if_negative * (1 - if_negative.like(y)) + if_positive * y
    return where((y >= 0) & (y <= 1), value, math.nan), y.like(0)
