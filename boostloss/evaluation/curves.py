"""The cost of a forecast at every cutoff."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from boostloss._validation import Floats, as_probability
from boostloss.evaluation._forecasts import by_probability, checked_rows, frozen


@dataclass(frozen=True, eq=False)
class CostCurve:
    """Call it with cutoffs for the mean `CostLoss` at each. Between ``knots`` it is linear."""

    prevalence: float
    knots: Floats = field(repr=False)
    _missed: Floats = field(repr=False)
    _false_alarms: Floats = field(repr=False)

    def _errors(self, cutoffs: ArrayLike) -> tuple[Floats, Floats, Floats]:
        cutoff = as_probability(cutoffs, "cutoffs")
        below = np.searchsorted(self.knots, cutoff, side="right")
        return cutoff, self._missed[below], self._false_alarms[below]

    def __call__(self, cutoffs: ArrayLike) -> Floats:
        cutoff, missed, false_alarms = self._errors(cutoffs)
        return (1 - cutoff) * missed + cutoff * false_alarms

    def net_benefit(self, cutoffs: ArrayLike) -> Floats:
        """prevalence - cost / (1 - cutoff), as in decision curve analysis."""
        cutoff, missed, false_alarms = self._errors(cutoffs)
        odds = np.divide(cutoff, 1 - cutoff, out=np.zeros_like(cutoff), where=cutoff < 1)
        return self.prevalence - missed - odds * false_alarms


def cost_curve(
    y: ArrayLike, probability: ArrayLike, *, sample_weight: ArrayLike | None = None
) -> CostCurve:
    """The exact mean cost at every cutoff (the Murphy diagram), from one sort.

    Its integral against a weight function is the mean of that function's loss.

    >>> cost_curve([0, 0, 1, 1], [0.1, 0.6, 0.4, 0.9])([0.25, 0.5]).tolist()
    [0.0625, 0.25]
    """
    knots, positive, negative = by_probability(checked_rows(y, probability, sample_weight))
    missed, false_alarms = np.zeros(len(knots) + 1), np.zeros(len(knots) + 1)
    np.cumsum(positive, out=missed[1:])
    np.cumsum(negative[::-1], out=false_alarms[-2::-1])
    return CostCurve(float(missed[-1]), frozen(knots), frozen(missed), frozen(false_alarms))
