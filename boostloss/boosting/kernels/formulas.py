"""The formulas of the objective and the metric, for one row. `namespace` gives the rules."""

import math

import numpy as np

from boostloss.boosting.kernels.namespace import Column, Cubics, Namespace, Results

# The log tilt is capped at this, which only a < 0 or b < 0 reaches. It leaves room in float32 for
# weights and sums.
LARGEST_LOG_TILT = 50.0
_LARGEST_WEIGHT = float(np.finfo(np.float32).max)
ALL_KNOWN, SOME_MISSING, SOFT_LABELS = range(3)  # The summaries of `hard_losses`.


def given_derivatives(
    xp: Namespace,
    log_tilt: Column,
    y: Column,
    margin: Column,
    weight: Column | None,
    log_factor: Column,
    flat: Column,
    hessian_floor: Column,
    factor: Column,
    least_hessian: Column,
    sign: Column,
) -> Results:
    """Return the gradient and damped Hessian for the tilt exp(log_factor + log_tilt) + flat.

    `Steps` explains the damping. The summary is log_tilt on a row with weight, and infinity
    on a row that is not valid.
    """
    log_tilt = xp.like(log_factor, log_tilt)  # All is computed in the constants' precision.
    margin = xp.like(log_factor, margin)
    valid = (y >= 0) & (y <= 1)
    y = xp.like(margin, y)
    # The namespace has no "smaller", so the cap is the larger of the negatives.
    tilt = xp.exp(-xp.larger(-log_factor - log_tilt, -LARGEST_LOG_TILT)) + flat
    # The smaller of the two probabilities keeps its digits however large the margin is.
    odds = xp.exp(-abs(margin))
    likelier = 1 / (1 + odds)
    rarer = odds * likelier
    gradient = tilt * xp.where(margin < 0, rarer - y, (1 - y) - rarer)
    hessian = xp.larger(tilt, xp.sqrt(tilt)) * rarer * likelier
    hessian = xp.larger(hessian, hessian_floor * abs(gradient))
    gradient = gradient * (sign * factor)
    hessian = xp.larger(hessian, least_hessian) * sign
    finite = abs(margin) < math.inf
    if weight is not None:
        valid = valid & (weight >= 0) & (weight <= _LARGEST_WEIGHT)
        weight = xp.like(margin, weight)
        counts = weight > 0
        finite = finite | (weight <= 0)  # A row without weight may have any margin.
        gradient = xp.where(counts, gradient * weight, 0)
        hessian = xp.where(counts, hessian * weight, 0)
        log_tilt = xp.where(counts, log_tilt, -math.inf)
    return gradient, hessian, xp.where(valid & finite, log_tilt, math.inf)


def log_loss_derivatives(
    xp: Namespace,
    y: Column,
    margin: Column,
    weight: Column | None,
    *settings: Column,
) -> Results:
    return given_derivatives(xp, 0, y, margin, weight, *settings)


def beta_derivatives(
    xp: Namespace,
    y: Column,
    margin: Column,
    weight: Column | None,
    a: Column,
    b: Column,
    *settings: Column,
) -> Results:
    """Return the derivatives of a Beta loss, whose log_tilt is log(q^a (1-q)^b)."""
    margin = xp.like(a, margin)
    distance = abs(margin)
    log_tilt = -xp.where(margin < 0, a, b) * distance - (a + b) * xp.log1p(xp.exp(-distance))
    return given_derivatives(xp, log_tilt, y, margin, weight, *settings)


def tabulated_derivatives(
    xp: Namespace,
    table: Cubics,
    y: Column,
    margin: Column,
    weight: Column | None,
    density: Column,
    *settings: Column,
) -> Results:
    """Return the derivatives from a table of log_tilt. The gradient is NaN where it has none."""
    position = margin * xp.like(margin, density)
    cell = xp.floor(position)
    log_tilt = table.at(cell + table.n_rows // 2, position - cell)
    known = log_tilt < math.inf
    log_tilt = xp.where(known, log_tilt, -math.inf)
    gradient, hessian, summary = given_derivatives(xp, log_tilt, y, margin, weight, *settings)
    return xp.where(known, gradient, math.nan), hessian, summary


def _loss_if(
    xp: Namespace, table: Cubics, label: Column | float, margin: Column, density: Column
) -> Column:
    """Look up the loss for a label. The table's rows alternate between the labels 0 and 1."""
    position = margin * xp.like(margin, density)
    cell = xp.floor(position)
    return table.at(2 * cell + table.n_rows // 2 + xp.like(cell, label), position - cell)


def hard_losses(
    xp: Namespace, table: Cubics, y: Column, margin: Column, density: Column
) -> Results:
    """Look up the loss for labels 0 and 1, which is NaN where the table has no value.

    The summary says whether any were missing, or any label was soft.
    """
    value = _loss_if(xp, table, y, margin, density)
    to_do = xp.where(value < math.inf, xp.like(y, ALL_KNOWN), SOME_MISSING)
    return value, xp.where(abs(y * (1 - y)) <= 0, to_do, SOFT_LABELS)


def soft_losses(
    xp: Namespace, table: Cubics, y: Column, margin: Column, density: Column
) -> Results:
    """Look up the loss for soft labels. It is NaN for a gap in the table or an invalid label."""
    if_negative = _loss_if(xp, table, 0, margin, density)
    if_positive = _loss_if(xp, table, 1, margin, density)
    y = xp.like(if_negative, y)
    value = if_negative * (1 - y) + if_positive * y
    return xp.where((y >= 0) & (y <= 1), value, math.nan), xp.like(y, 0)
