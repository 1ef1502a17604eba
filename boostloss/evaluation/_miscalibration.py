"""Whether calibrating a forecast would lower its cost, and by how much.

A map that is judged on the rows that fitted it always seems to save something. So each row gets the
map of the other folds, and the saving must be beyond chance. The maps are fitted to totals on a
grid of log-odds, which takes one pass over the rows however many there are.
"""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit, stdtrit

from boostloss._rows import Rows, effective_size
from boostloss._validation import Floats
from boostloss.evaluation._forecasts import is_decision
from boostloss.evaluation._interval import independent_draws, other_outcome
from boostloss.evaluation._measure import Losses, Measure

# benchmarks/miscalibration.py measures the false remarks and the power that these settings give.
_CONFIDENCE = 0.95
_LEAST_SAVING = 0.005  # A smaller share of what the mistakes cost is not worth a remark.
_FOLDS = 10
_NODES = 128
_BENDS = (0.1, 0.3, 0.5, 0.7, 0.9)  # The map may bend at these quantiles of the rows.
_STIFFNESS = 4.0  # The penalty on a bend, against the log-loss summed over the rows.
_RIDGE = 0.01  # This keeps the slope and the shift finite where the classes are separable.
_TINY = 1e-9
_FARTHEST = 30.0  # in log-odds
_MOST_STEPS = 50


def saving_by_calibration(measure: Measure, rows: Rows, before: Losses) -> float | None:
    """What calibration would save per row, if that is clear. ``before`` holds the rows' losses."""
    if not measure.depends_on_calibration or is_decision(rows.prediction):
        return None
    margin = _margins(rows.prediction)
    calibrated = _calibrated_out_of_fold(margin, rows)
    multiplier = stdtrit(max(independent_draws(rows) - 1, 1), _CONFIDENCE)

    # Log-loss learns from every row whether the forecast is miscalibrated at all.
    gain = _log_loss(rows.y, margin) - _log_loss(rows.y, calibrated)
    if rows.mean(gain) <= multiplier * rows.standard_error(gain):
        return None

    # Only the rows whose decision changes show whether that costs anything.
    after = measure.losses(replace(rows, prediction=expit(calibrated)), other_outcome(rows), None)
    saving = rows.mean(before.actual - after.actual)
    if saving <= _LEAST_SAVING * (rows.mean(before.actual) - measure.with_foresight(rows)):
        return None
    return saving if saving > multiplier * _standard_error(before, after, rows) else None


def _log_loss(y: Floats, margin: Floats) -> Floats:
    return np.asarray(np.maximum(margin, 0) + np.log1p(np.exp(-np.abs(margin))) - y * margin)


def _standard_error(before: Losses, after: Losses, rows: Rows) -> float:
    """The larger of the error that was seen, and the error if no change of decision had paid.

    With rare events, the changed rows often hold no positive, and the first is then far too small.
    """
    gain, if_other = before.actual - after.actual, before.if_other - after.if_other
    independent = gain + (before.crowding - after.crowding)
    seen = rows.standard_error(independent)
    # A fair bet that wins a or loses b has the variance a * b.
    fair = math.sqrt(rows.shares**2 @ np.maximum(-gain * if_other, 0))
    if rows.groups is not None:
        ungrouped = replace(rows, groups=None).standard_error(independent)
        fair *= max(1.0, seen / ungrouped) if ungrouped else 1.0
    return max(seen, fair)


def _calibrated_out_of_fold(margin: Floats, rows: Rows) -> Floats:
    """Each row's log-odds under a rising map that was fitted without the row or its group."""
    # The grid needs some width, even for a forecast that is the same on every row.
    nodes = np.linspace(margin.min() - 0.01, margin.max() + 0.01, _NODES)
    position = (margin - nodes[0]) / (nodes[1] - nodes[0])
    fold_start = _NODES * _folds(rows)
    nearest = fold_start + np.rint(position).astype(np.intp)
    share = rows.shares
    weight = share * effective_size(share)  # The weights add up to the rows that they are worth.

    def of_other_folds(values: Floats) -> Floats:
        totals = np.bincount(nearest, values, _FOLDS * _NODES).reshape(_FOLDS, _NODES)
        return np.asarray(totals.sum(axis=0) - totals)

    totals = of_other_folds(weight)
    fitted = _fit_maps(nodes, of_other_folds(weight * rows.y), totals)
    log_odds = np.concatenate(list(map(_rising, fitted, totals)))
    steps = position.astype(np.intp)
    below = fold_start + steps
    return np.asarray(log_odds[below] + (position - steps) * np.diff(log_odds)[below])


def _rising(log_odds: Floats, totals: Floats) -> Floats:
    """The nearest map that keeps the order of the rows, as calibration does."""
    if (np.diff(log_odds) > 0).all():
        return log_odds
    from scipy.optimize import isotonic_regression  # This import is slow.

    chance = isotonic_regression(expit(log_odds), weights=totals + _TINY).x
    return np.asarray(logit(np.clip(chance, _TINY, 1 - _TINY)) + _TINY * np.arange(_NODES))


def _margins(probability: Floats) -> Floats:
    """Log-odds. Those of an exact 0 or 1, which forests often give, lie just beyond the others."""
    margin = logit(probability)
    finite = margin[np.isfinite(margin)]
    margin = np.clip(margin, finite.min() - 1, finite.max() + 1)
    return np.asarray(np.clip(margin, -_FARTHEST, _FARTHEST))


def _folds(rows: Rows) -> NDArray[np.intp]:
    draw = np.arange(len(rows))
    if rows.groups is not None:
        draw = np.unique(rows.groups, return_inverse=True)[1]
    fold = np.random.default_rng(0).integers(_FOLDS, size=draw.max() + 1)
    return np.asarray(fold[draw], dtype=np.intp)


def _fit_maps(nodes: Floats, positives: Floats, totals: Floats) -> Floats:
    """The log-odds at the nodes for each fold: logistic regression on a line that may bend."""
    # Both classes count alike in placing the bends, so that some lie among rare positives.
    by_class = [each.sum(axis=0) for each in (positives, totals - positives)]
    rank = np.cumsum(sum(each / each.sum() for each in by_class)) / 2
    bends = nodes[np.searchsorted(rank, _BENDS)]
    # Scores can be on any scale, so slopes are per distance between the outer bends.
    spread = max(bends[-1] - bends[0], nodes[1] - nodes[0]) / 4
    centred = (nodes - np.median(bends)) / spread
    hinges = np.abs(nodes[:, None] - bends) / spread / 2
    design = np.column_stack([np.ones(_NODES), centred, hinges])
    penalty = np.array([_RIDGE, _RIDGE, *[_STIFFNESS] * len(bends)])
    observed = np.divide(positives, totals, out=np.zeros_like(totals), where=totals > 0)

    def penalised_loss(coefficients: Floats) -> Floats:
        log_odds = coefficients @ design.T
        misfit = totals * _log_loss(observed, log_odds)
        return np.asarray(coefficients**2 @ penalty / 2 + misfit.sum(axis=1))

    # Newton's method on all folds at once takes a small part of the time of ten calls to SciPy.
    coefficients = np.zeros((_FOLDS, len(penalty)))
    loss, length = penalised_loss(coefficients), np.ones(_FOLDS)
    for _ in range(_MOST_STEPS):
        chance = expit(coefficients @ design.T)
        gradient = (totals * chance - positives) @ design + penalty * coefficients
        hessian = (design.T * (totals * chance * (1 - chance))[:, None]) @ design + np.diag(penalty)
        step = np.linalg.solve(hessian, gradient[..., None])[..., 0]
        if np.abs(step).max() < 1e-4:
            break
        trial = coefficients - length[:, None] * step
        trial_loss = penalised_loss(trial)
        falls = trial_loss <= loss
        coefficients[falls], loss[falls] = trial[falls], trial_loss[falls]
        length = np.where(falls, 1.0, length / 4)
    return np.asarray(coefficients @ design.T)
