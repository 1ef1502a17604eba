"""Where a training starts, and how long its steps are. Neither moves the loss's optimum.

A tailored loss rests on the rows near its cutoff, and a row that is thrown far past the cutoff
loses its gradient and never comes back. benchmarks/steps.py shows what each constant is for.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import logit

from boostloss.losses.base import Loss

NEAR_TILT = 0.5  # A row with this tilt counts as near the cutoff.
# A loss is as narrow as its tilt is small at this distance from its peak, in log-odds.
_SHOULDER = 3.0
_NARROW = 0.5  # A narrower loss has no gradient at a distant base rate, so it starts at its cutoff.

# At a cutoff of 0.1, Newton's step for a positive row is 10 log-odds, far past the loss's peak. So
# the Hessian is at least a multiple of the gradient, which grows with the peak's distance from 0.
_FLOOR_PER_LOG_ODDS = 1.6
# A high floor makes short steps. So the floor times the cutoff's distance from margin 0 is at most
# this, or a training that must start at 0 would never arrive.
_MOST_FLOOR_TIMES_DISTANCE = 8.0

# The few rows near the cutoff are overfitted sooner than all rows would be. So the steps shorten
# from this *size* of the model, which is rounds * learning rate * splits of a tree / rows.
_SIZE_TO_SHORTEN = 0.003
# From this size every row also gets a least Hessian, up to a multiple of log-loss's at the cutoff.
# That shrinks the leaves which hold few rows near the cutoff.
_SIZE_TO_SHRINK = 0.06
_MOST_SHRINKAGE = 2.0
_SMALLEST_HESSIAN = 1e-16  # As in XGBoost's own logistic loss.


class Step(NamedTuple):
    """The damping of the derivatives in one round."""

    factor: float = 1.0  # It multiplies the gradient.
    least_hessian: float = _SMALLEST_HESSIAN
    sign: float = 1.0  # It multiplies both. CatBoost maximises, and so takes -1.


class Steps(NamedTuple):
    """What the host is given in place of the plain gradient and Hessian.

    It gets a multiple of the gradient, and the largest of the expected Hessian, its geometric mean
    with log-loss's, and ``hessian_floor * |gradient|``.
    """

    narrowness: float  # It is 0 for log-loss, and near 1 for a loss with a clear peak.
    hessian_floor: float  # No leaf moves by more than learning_rate * factor / hessian_floor.
    variance: float  # A label's variance at the cutoff is log-loss's Hessian there.

    @property
    def starts_at_cutoff(self) -> bool:
        """Whether the loss is narrow. A wide one starts at the base rate, as log-loss does."""
        return self.narrowness > _NARROW

    def at(self, size: float) -> Step:
        """Return the step for a model of this size: rounds * learning rate * splits / rows."""
        size /= 4 * self.variance  # This is 1 at the cutoff 0.5. Fewer rows inform a distant one.
        # At the cutoff the mean |gradient| is twice the variance, so the floor makes the mean
        # Hessian this many times the expected one. The first steps undo that, and so are as long
        # as log-loss's.
        first_factor = max(2 * self.hessian_floor, 1)
        factor = first_factor / math.sqrt(1 + size / _SIZE_TO_SHORTEN)
        shrinkage = _MOST_SHRINKAGE * size**2 / (size**2 + _SIZE_TO_SHRINK**2)
        least_hessian = self.narrowness * shrinkage * self.variance
        return Step(factor**self.narrowness, max(least_hessian, _SMALLEST_HESSIAN))


def steps_for(loss: Loss) -> Steps:
    """Return the steps for a loss that is scaled like log-loss. They depend only on its weight."""
    peak = loss.peak_margin
    at_shoulders = float(loss.log_tilt(peak + np.array([-_SHOULDER, _SHOULDER])).mean())
    narrowness = -math.expm1(min(at_shoulders, 0.0))  # This is 1 minus the tilt at the shoulders.
    distance = max(abs(peak), abs(float(logit(loss.centre))), 1)
    floor = min(_FLOOR_PER_LOG_ODDS * abs(peak), _MOST_FLOOR_TIMES_DISTANCE / distance)
    variance = max(loss.centre * (1 - loss.centre), 1e-12)  # A centre may round to 0 or 1.
    return Steps(narrowness, narrowness * floor, variance)


def start_of(loss: Loss, steps: Steps, base_rate: Callable[[], float]) -> float:
    """Return the log-odds at which to start a training, if the user gave no start."""
    if not steps.starts_at_cutoff:
        return float(logit(base_rate()))
    margin = float(logit(loss.cutoff))
    # The cutoff of a loss with several peaks may lie in the gap between them.
    is_near = loss.normalized().log_tilt(np.array([margin]))[0] >= math.log(NEAR_TILT)
    return margin if is_near else loss.peak_margin
