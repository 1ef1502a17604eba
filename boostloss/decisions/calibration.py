"""An increasing map from a model's margin to calibrated log-odds."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, log_expit, logit

from boostloss._rows import Rows
from boostloss._validation import Floats
from boostloss.decisions.rule import Decision

_QUANTILES = (0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.98)
_LEAST_SLOPE = 0.01  # The map must rise, so that it keeps the order of the rows.
_PULL = 2.0  # The penalty on a slope that differs from 1, against the log-loss summed over rows.
_CLOSEST_KNOTS = 1e-3


@dataclass(frozen=True)
class Calibration:
    """Straight lines through these points. The first and the last line go on for ever."""

    margins: tuple[float, ...]
    log_odds: tuple[float, ...]

    def __post_init__(self) -> None:
        points = np.array([self.margins, self.log_odds], dtype=np.float64)
        if points.shape[1] < 2 or not np.isfinite(points).all() or (np.diff(points) <= 0).any():
            raise ValueError("the points of its calibration do not rise")

    def __call__(self, margin: ArrayLike) -> Floats:
        return _along(np.array(self.margins), np.array(self.log_odds), margin)

    def inverse(self, log_odds: ArrayLike) -> Floats:
        return _along(np.array(self.log_odds), np.array(self.margins), log_odds)

    def mirrored(self) -> "Calibration":
        """The same map for the other class."""
        margins, log_odds = (-np.array([self.margins, self.log_odds])[:, ::-1]).tolist()
        return Calibration(tuple(margins), tuple(log_odds))


def _along(knots: Floats, values: Floats, at: ArrayLike) -> Floats:
    x = np.asarray(at, dtype=np.float64)
    slopes = np.diff(values) / np.diff(knots)
    beyond = slopes[0] * np.minimum(x - knots[0], 0) + slopes[-1] * np.maximum(x - knots[-1], 0)
    return np.asarray(np.interp(x, knots, values) + beyond)


def calibration_for(decision: Decision, rows: Rows) -> Calibration:
    """A cutoff that is fixed, and the same for all rows, stays in place."""
    cutoff = None if decision.target else decision.cutoff
    return fit_calibration(rows, None if cutoff is None else float(logit(cutoff)))


def fit_calibration(rows: Rows, pinned_at: float | None) -> Calibration:
    """Minimise log-loss on rows whose predictions are margins from a model that did not see them.

    The margin ``pinned_at`` maps to itself, so that no row crosses that cutoff.
    """
    from scipy.optimize import minimize  # slow to import

    if rows.sample_weight is not None:
        rows = rows.take(rows.sample_weight > 0)
    margin = rows.prediction
    anchor = float(np.median(margin)) if pinned_at is None else pinned_at
    knots = [anchor]
    for knot in np.quantile(margin, _QUANTILES):
        if np.abs(np.subtract(knots, knot)).min() > _CLOSEST_KNOTS:
            knots.append(float(knot))
    knots.sort()

    def lengths(at: Floats) -> Floats:
        """How far each stretch between knots is walked on the way from the anchor."""
        low, high = np.array([-np.inf, *knots]), np.array([*knots, np.inf])
        return np.asarray(np.clip(at[:, None], low, high) - np.clip(anchor, low, high))

    # The weights are scaled to the number of rows that they are worth.
    weight = np.ones(len(rows)) if rows.sample_weight is None else rows.sample_weight
    weight = weight / weight.max()
    weight = weight * weight.sum() / (weight @ weight)
    design, sign = np.column_stack([lengths(margin), np.ones(len(rows))]), 2 * rows.y - 1
    identity = np.append(np.ones(len(knots) + 1), 0)

    def penalised_loss(coefficients: Floats) -> tuple[float, Floats]:
        towards_truth, change = sign * (anchor + design @ coefficients), coefficients - identity
        value = _PULL / 2 * change @ change - weight @ log_expit(towards_truth)
        return value, _PULL * change - (weight * sign * expit(-towards_truth)) @ design

    shift = (None, None) if pinned_at is None else (0, 0)
    bounds = [*[(_LEAST_SLOPE, None)] * (len(knots) + 1), shift]
    fitted = minimize(penalised_loss, identity, jac=True, method="L-BFGS-B", bounds=bounds).x
    points = np.array([knots[0] - 1, *knots, knots[-1] + 1])
    log_odds = anchor + lengths(points) @ fitted[:-1] + fitted[-1]
    return Calibration(tuple(points.tolist()), tuple(log_odds.tolist()))
