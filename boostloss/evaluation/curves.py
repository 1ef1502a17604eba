"""The cost of a forecast at every cutoff, and its gain at every budget."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from boostloss.data.checks import Floats, as_probability
from boostloss.data.rows import Rows
from boostloss.decisions.budget import priority
from boostloss.evaluation.forecasts import by_probability, is_decision, read_only
from boostloss.evaluation.measure import Measure, acted_on


@dataclass(frozen=True, eq=False)
class CostCurve:
    """A model's mean cost as a function of the cutoff, from `cost_curve`. Call it with cutoffs.

    Attributes
    ----------
    prevalence : float
        The weighted share of positives.
    knots : ndarray
        The distinct forecasts, ascending. Between them the curve is a straight line.
    """

    prevalence: float
    knots: Floats = field(repr=False)
    _missed: Floats = field(repr=False)
    _false_alarms: Floats = field(repr=False)

    def _errors(self, cutoffs: ArrayLike) -> tuple[Floats, Floats, Floats]:
        cutoff = as_probability(cutoffs, "cutoffs")
        below = np.searchsorted(self.knots, cutoff, side="right")
        return cutoff, self._missed[below], self._false_alarms[below]

    def __call__(self, cutoffs: ArrayLike) -> Floats:
        """The mean `CostLoss` at each cutoff. Lower is better.

        Parameters
        ----------
        cutoffs : float or array-like
            Numbers from 0 to 1.

        Returns
        -------
        ndarray
            One cost for each cutoff.
        """
        cutoff, missed, false_alarms = self._errors(cutoffs)
        return (1 - cutoff) * missed + cutoff * false_alarms

    def net_benefit(self, cutoffs: ArrayLike) -> Floats:
        """The net benefit of decision curve analysis at each cutoff. Higher is better.

        Parameters
        ----------
        cutoffs : float or array-like
            Numbers from 0 to 1.

        Returns
        -------
        ndarray
            ``prevalence - cost / (1 - cutoff)`` for each cutoff.
        """
        cutoff, missed, false_alarms = self._errors(cutoffs)
        odds = np.divide(cutoff, 1 - cutoff, out=np.zeros_like(cutoff), where=cutoff < 1)
        return self.prevalence - missed - odds * false_alarms


def cost_curve(
    y: ArrayLike, probability: ArrayLike, *, sample_weight: ArrayLike | None = None
) -> CostCurve:
    """Work out a model's exact mean cost at every cutoff. Lower is better.

    This is also called the Murphy diagram. Its integral against a weight function is the mean of
    that function's loss.

    Parameters
    ----------
    y : array-like of shape (n_rows,)
        The outcomes: 1 for a positive row and 0 for a negative one.
    probability : array-like of shape (n_rows,)
        Each row's probability of being positive.
    sample_weight : array-like of shape (n_rows,), optional
        How important each row is.

    Returns
    -------
    CostCurve
        A function from cutoffs to the mean `CostLoss` at each.

    Examples
    --------
    >>> cost_curve([0, 0, 1, 1], [0.1, 0.6, 0.4, 0.9])([0.25, 0.5]).tolist()
    [0.0625, 0.25]
    """
    knots, positive, negative = by_probability(Measure().rows(y, probability, sample_weight))
    missed, false_alarms = np.zeros(len(knots) + 1), np.zeros(len(knots) + 1)
    np.cumsum(positive, out=missed[1:])
    np.cumsum(negative[::-1], out=false_alarms[-2::-1])
    return CostCurve(
        float(missed[-1]), read_only(knots), read_only(missed), read_only(false_alarms)
    )


def gain_by_budget(rows: Rows) -> Floats:
    """Return the gain of a budget of 0, 1, ..., n rows, in money per row or else as recall."""
    if rows.costs is None:
        if not rows.y.any():
            raise ValueError(
                "y holds no positive, so there is nothing for a budget to catch. Check that the "
                "positive class is labelled 1."
            )
        gain = rows.y / rows.mean(rows.y)
    else:
        gain = rows.costs.saving(rows.y) * acted_on(rows)
    # Decisions that were made come first, whatever they are expected to save.
    costs = None if is_decision(rows.prediction) else rows.costs
    score = priority(rows.prediction, costs)
    _, rank, tied = np.unique(-score, return_inverse=True, return_counts=True)
    # Rows that tie share their gain, so that their order does not matter.
    return np.append(0.0, np.cumsum(np.repeat(np.bincount(rank, rows.shares * gain) / tied, tied)))
