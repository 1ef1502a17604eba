"""How boldly a host may step on a tailored loss. None of this moves the loss's optimum.

A tailored loss rests on few rows, and a row that is thrown far past the cutoff loses its gradient
and never comes back. benchmarks/defaults.py measures what these choices are for.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import logit

from boostloss.losses.base import Loss

NEAR_TILT = 0.5  # A row with this tilt counts as near the cutoff.


class Steps(NamedTuple):
    """The host gets gain * gradient, and gain times the largest of: the expected Hessian, its
    geometric mean with log-loss's, and caution * |gradient|. Log-loss has gain 1 and caution 0."""

    gain: float  # Below 1, it strengthens the host's own limits on small leaves.
    caution: float  # No leaf moves by more than learning_rate / caution.


def steps_for(loss: Loss) -> Steps:
    """For a loss that is scaled like log-loss. Losses with equal weights get equal steps."""
    peak = loss._peak_margin
    cutoff = loss._unlabelled().cutoff
    shoulders = float(loss._log_tilt(peak + np.array([-3.0, 3.0])).mean())
    narrowness = -math.expm1(min(shoulders, 0.0))
    # On the way from margin 0 to a distant cutoff, short steps let the trees sort the rows before
    # they arrive. The last term keeps that way to 80 rounds at a learning rate of 0.1.
    distance = max(abs(peak), abs(float(logit(cutoff))), 1)
    caution = min(2.5, 1.6 * abs(peak), 8 / distance)
    return Steps(1 - 0.8 * narrowness, narrowness * caution)
