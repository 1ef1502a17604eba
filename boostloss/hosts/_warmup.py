"""Keep early stopping from ending a training before learning has begun.

Until rows come near its cutoff, a tailored metric is flat, or moves by noise in its last digits. A
host takes that for convergence, and keeps a model that gives every row the same decision.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import logit

from boostloss.boosting import base_rate_of
from boostloss.boosting.metric import Metric
from boostloss.data.rows import Rows
from boostloss.losses.beta import BetaLoss

# A metric has moved once it beats a constant forecast by this share, or has risen that far above
# both the constant forecast and its own best. Returning to the constant's value does not count.
_FROM_CONSTANT = 0.01
# It must also differ from its first value, in case training starts on the far side of the cutoff.
_FROM_FIRST = 1e-4
_TIE = 1e-12
_LOG_LOSS = BetaLoss.log_loss()
_GRACE = 10  # A metric that first moves the wrong way gets this many more rounds to turn.


@dataclass
class _MetricHistory:
    """One metric on one data set."""

    of_constant: float
    first: float
    best: float = math.inf

    def has_fallen(self, value: float) -> bool:
        beats_constant = value < self.of_constant - _FROM_CONSTANT * abs(self.of_constant)
        return beats_constant and not math.isclose(value, self.first, rel_tol=_FROM_FIRST)

    def has_risen(self, value: float) -> bool:
        level = max(self.of_constant, self.best)
        return value > level + _FROM_CONSTANT * abs(level)


class Warmup:
    """Evaluates the metrics of one training, and says after each round whether it may stop.

    A metric that took some rounds to move gets as many again. All workers of a cluster see the
    same values, and so agree.
    """

    def __init__(self) -> None:
        self.waiting = False  # Early stopping must not end the training after this round.
        self.restart = False  # This round is the best so far, whatever early stopping remembers.
        self._round = 1
        self._values: list[tuple[str, float]] = []
        self._tracks: list[_MetricHistory] = []
        self._released_at: dict[str, float] = {}

    def evaluate(self, metric: Metric, rows: Rows) -> float:
        """Return the metric's value on rows whose predictions are margins, and remember it."""
        value = metric.mean(rows)
        # Log-loss moves from the first round, so it needs no wait.
        if metric.rule != _LOG_LOSS:
            if len(self._tracks) == len(self._values):
                self._tracks.append(_MetricHistory(metric.mean(_at_base_rate(rows)), value))
                self._released_at.setdefault(metric.name, math.inf)
            self._values.append((metric.name, value))
        return value

    def follows(self, name: str) -> bool:
        """Return whether early stopping must wait for the metric of this name."""
        return name in self._released_at

    def end_round(self) -> None:
        self.restart = math.inf in self._released_at.values()
        for track, (name, value) in zip(self._tracks, self._values, strict=False):
            self.restart &= value <= track.best + _TIE * abs(value)
            track.best = min(track.best, value)
            if (risen := track.has_risen(value)) or track.has_fallen(value):
                release = 2 * self._round + (_GRACE if risen else 0)
                self._released_at[name] = min(self._released_at[name], release)
        self.waiting = any(self._round < release for release in self._released_at.values())
        self._round += 1
        self._values = []


def _at_base_rate(rows: Rows) -> Rows:
    return replace(rows, prediction=np.full(len(rows), logit(base_rate_of(rows))))
