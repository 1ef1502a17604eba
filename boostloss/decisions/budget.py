"""Budgets: act on no more than a number of rows, or a share of them."""

import math
from numbers import Integral

import numpy as np

from boostloss.data.checks import Array, Floats, Number
from boostloss.decisions.costs import Costs, Flags

_ROUNDING = 4 * np.finfo(np.float64).eps


def as_budget(budget: object) -> int | float:
    """Check a budget: an int counts rows, and a float between 0 and 1 is a share of them."""
    meaning = (
        "budget must be an int of 0 or more, which counts rows, or a float strictly between 0 and "
        f"1, which is a share of the rows; got {budget!r}."
    )
    if isinstance(budget, bool) or not isinstance(budget, Number):
        raise TypeError(meaning)
    if isinstance(budget, Integral) and int(budget) >= 0:
        return int(budget)
    # The float32 that prints as 0.29 means 0.29, although it is a little less.
    share = float(str(budget)) if isinstance(budget, np.floating) else float(budget)
    if not 0 < share < 1:
        raise ValueError(meaning)
    return share


def rows_allowed(budget: int | float, n_rows: int) -> int:
    """Return how many of ``n_rows`` rows a checked budget allows. A share is rounded down."""
    if isinstance(budget, int):
        return min(budget, n_rows)
    # In floating point 0.29 * 100 is just below 29, which must not round down to 28.
    return math.floor(budget * n_rows * (1 + _ROUNDING))


def top_rows(score: Array, count: int) -> Flags:
    """Mark the ``count`` rows of highest score, in linear time. Earlier rows win ties."""
    if not 0 < count < len(score):
        return np.full(len(score), count > 0)
    last = np.partition(score, -count)[-count]
    chosen: Flags = score >= last
    excess = np.count_nonzero(chosen) - count
    if excess:
        chosen[np.flatnonzero(score == last)[-excess:]] = False
    return chosen


def priority(probability: Floats, costs: Costs | None) -> Floats:
    """Return the score by which rows compete for a budget, which ranks as their saving does."""
    # With one stake for all rows, the probability gives the same order and no ties from rounding.
    if costs is None or (not costs.per_row and costs.stake > 0):
        return probability
    return costs.saving(probability)


def within_budget(probability: Floats, budget: int | float, costs: Costs | None = None) -> Flags:
    """Mark the likeliest rows within a budget.

    With costs, mark those that save most, and none that is expected to lose.
    """
    count = rows_allowed(budget, len(probability))
    chosen = top_rows(priority(probability, costs), count)
    if costs is not None:
        places = np.flatnonzero(chosen)
        chosen[places] = costs.take(places).act(probability[places])
    return chosen
