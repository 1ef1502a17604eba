"""An increasing map from a model's margin to calibrated log-odds. `calibrator` fits it."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logit

from boostloss.data.checks import Floats
from boostloss.data.rows import Rows

# This stands for the margin of a probability of exactly 1, and its negative for that of 0. No other
# float64 probability has log-odds beyond 745.
CERTAIN = 750.0
_REACH = 2.0  # A map's linear part is measured this far to each side of the cutoff.
_CLOSEST = 1e-9  # Points that are closer than this count as one.


@dataclass(frozen=True)
class Calibration:
    """A piecewise linear map through these points, extended linearly beyond both ends."""

    margins: tuple[float, ...]
    log_odds: tuple[float, ...]

    def __post_init__(self) -> None:
        points = np.array([self.margins, self.log_odds], dtype=np.float64)
        if points.shape[1] < 2 or not np.isfinite(points).all() or (np.diff(points) <= 0).any():
            raise ValueError("the points of its calibration do not rise")

    @classmethod
    def through(cls, margins: Floats, log_odds: Floats) -> "Calibration":
        """Return the map through these sorted points, without those that coincide."""
        apart = np.append(True, (np.diff([margins, log_odds]) > _CLOSEST).all(axis=0))
        return cls(tuple(margins[apart].tolist()), tuple(log_odds[apart].tolist()))

    def __call__(self, margin: ArrayLike) -> Floats:
        """Return the calibrated log-odds. A probability of exactly 0 or 1 gets the nearest end."""
        x = np.asarray(margin, dtype=np.float64)
        x = np.where(np.abs(x) >= CERTAIN, np.clip(x, self.margins[0], self.margins[-1]), x)
        return _interpolate(np.array(self.margins), np.array(self.log_odds), x)

    def inverse(self, log_odds: ArrayLike) -> Floats:
        return _interpolate(np.array(self.log_odds), np.array(self.margins), log_odds)

    def mirrored(self) -> "Calibration":
        """Return the same map for the other class."""
        margins, log_odds = -np.array([self.margins, self.log_odds])[:, ::-1]
        return self.through(margins, log_odds)

    def then(self, second: "Calibration") -> "Calibration":
        """Return the map that applies this one and then the second."""
        margins = np.union1d(self.margins, self.inverse(second.margins))
        return self.through(margins, second(self(margins)))

    def split_at(self, log_odds: float) -> tuple[float, float, "Calibration"]:
        """Return a slope, a shift, and the map that is left to apply after that linear one.

        The linear map agrees with this one at these log-odds, so it alone makes a decision there.
        """
        below, margin, above = self.inverse(log_odds + np.array([-_REACH, 0, _REACH]))
        slope = float(2 * _REACH / (above - below))
        shift = float(log_odds - slope * margin)
        points = np.array([slope * np.array(self.margins) + shift, self.log_odds])
        # The cutoff becomes a point of its own, and must not be dropped for a near neighbour.
        points = points[:, np.abs(points[1] - log_odds) > 1e3 * _CLOSEST]
        points = np.insert(points, np.searchsorted(points[1], log_odds), log_odds, axis=1)
        return slope, shift, self.through(*points)

    def moves(self, log_odds: float) -> bool:
        """Return whether the map changes which rows lie above these log-odds."""
        return not math.isclose(float(self(log_odds)), log_odds, abs_tol=_CLOSEST)


def _interpolate(knots: Floats, values: Floats, at: ArrayLike) -> Floats:
    x = np.asarray(at, dtype=np.float64)
    slopes = np.diff(values) / np.diff(knots)
    beyond = slopes[0] * np.minimum(x - knots[0], 0) + slopes[-1] * np.maximum(x - knots[-1], 0)
    return np.asarray(np.interp(x, knots, values) + beyond)


def margins_of(probability: Floats) -> Floats:
    """Return the log-odds, kept finite for probabilities of exactly 0 and 1."""
    return np.asarray(np.clip(logit(probability), -CERTAIN, CERTAIN))


def is_falsely_certain(rows: Rows) -> bool:
    """Return whether a row's margin gives its own outcome a probability of exactly 0."""
    against_outcome = np.where(rows.y, -rows.prediction, rows.prediction)
    return bool(rows.weight[against_outcome >= CERTAIN].any())
