"""Where a training starts, and how long its steps are. Neither moves the loss's optimum.

A tailored loss rests on the rows near its cutoff, and a row that is thrown far past the cutoff
loses its gradient and never comes back. benchmarks/defaults.py measures what these choices are for.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import logit

from boostloss.losses.base import Loss

NEAR_TILT = 0.5  # A row with this tilt counts as near the cutoff.
# At these model sizes, as `Steps.at` takes them, the steps begin to shorten and to shrink.
_SIZE_TO_SHORTEN = 0.003
_SIZE_TO_SHRINK = 0.06
_LEAST_FACTOR = 0.5
_MOST_SHRINKAGE = 2.0  # This is a multiple of log-loss's Hessian at the cutoff.
_SMALLEST_HESSIAN = 1e-16  # As in XGBoost's own logistic loss.


class Step(NamedTuple):
    """The damping of the derivatives in one round."""

    factor: float = 1.0  # It multiplies the gradient.
    least_hessian: float = _SMALLEST_HESSIAN
    scale: float = 1.0  # It multiplies both. CatBoost maximises, and so takes -1.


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
        return self.narrowness > 0.5

    def at(self, size: float) -> Step:
        """Return the step for a model of this size: rounds * learning rate * splits / rows.

        The floor makes the mean Hessian 2 * hessian_floor times the expected one. The first steps
        undo that, and so are as long as log-loss's. The few rows near the cutoff are overfitted
        sooner than all rows would be, so later steps are damped in two ways. The factor falls, and
        every row gets a least Hessian, which shrinks the leaves that hold few rows near the cutoff.
        """
        size /= 4 * self.variance  # Fewer rows inform an extreme cutoff.
        factor = max(2 * self.hessian_floor, 1) / math.sqrt(1 + size / _SIZE_TO_SHORTEN)
        shrinkage = _MOST_SHRINKAGE * size**2 / (size**2 + _SIZE_TO_SHRINK**2)
        return Step(
            max(factor, _LEAST_FACTOR) ** self.narrowness,
            max(self.narrowness * shrinkage * self.variance, _SMALLEST_HESSIAN),
        )


def steps_for(loss: Loss) -> Steps:
    """Return the steps for a loss that is scaled like log-loss. They depend only on its weight."""
    peak = loss.peak_margin
    cutoff = loss.centre
    shoulders = float(loss.log_tilt(peak + np.array([-3.0, 3.0])).mean())
    narrowness = -math.expm1(min(shoulders, 0.0))
    # The last term lets a training that was told to start at margin 0 reach a distant cutoff.
    distance = max(abs(peak), abs(float(logit(cutoff))), 1)
    floor = min(2.5, 1.6 * abs(peak), 8 / distance)
    return Steps(narrowness, narrowness * floor, max(cutoff * (1 - cutoff), 1e-12))


def start_of(loss: Loss, steps: Steps, base_rate: Callable[[], float]) -> float:
    """Return the log-odds at which to start a training, if the user gave no start."""
    if not steps.starts_at_cutoff:
        return float(logit(base_rate()))
    margin = float(logit(loss.cutoff))
    # The cutoff of a loss with several peaks may lie in the gap between them.
    is_near = loss.normalized().log_tilt(np.array([margin]))[0] >= math.log(NEAR_TILT)
    return margin if is_near else loss.peak_margin
