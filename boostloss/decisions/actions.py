"""Turn any model's probabilities into actions."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from boostloss._validation import Floats, as_column, as_cutoff, check_probabilities
from boostloss.decisions.budget import as_budget, within_budget
from boostloss.decisions.costs import BLOCK, Costs, Flags, exceeds

_BITS_OF_ONE = np.float64(1).view(np.uint64)


def _checked_blocks(probability: NDArray[Any]) -> Iterator[tuple[slice, Floats]]:
    """The probabilities in float64 blocks, so that checking and using them reads memory once."""
    for start in range(0, len(probability), BLOCK):
        rows = slice(start, start + BLOCK)
        block = probability[rows].astype(np.float64, copy=False)
        # Read as integers, NaN and negative floats are larger than 1.0, so one pass finds them all.
        is_suspect = np.maximum.reduce(block.view(np.uint64)) > _BITS_OF_ONE
        if is_suspect and not (block.min() >= 0 and block.max() <= 1):
            check_probabilities(probability, "probability")
        yield rows, block


def decide(
    probability: ArrayLike,
    *,
    cutoff: float | None = None,
    fp: ArrayLike | None = None,
    fn: ArrayLike | None = None,
    tp: ArrayLike | None = None,
    tn: ArrayLike | None = None,
    budget: int | float | None = None,
) -> Flags:
    """Choose the rows to act on, from any model's probabilities.

    Give a cutoff, or costs, or a budget. A budget can also go with either of the other two.

    Parameters
    ----------
    probability : array-like of shape (n_rows,)
        Each row's probability of being positive.
    cutoff : float, optional
        Act where the probability is above this number.
    fp, fn : float or array-like of shape (n_rows,), optional
        The cost of acting on a negative row, and that of leaving a positive row alone. Lower is
        better, and a gain is a negative cost. A row is acted on where that has the lower expected
        cost, which is usually where ``probability > (fp - tn) / (fp - tn + fn - tp)``. A row for
        which one action is cheaper whatever happens gets that action.
    tp, tn : float or array-like of shape (n_rows,), default 0
        The cost of acting on a positive row, and that of leaving a negative row alone.
    budget : int or float, optional
        The most rows to act on. An int counts rows. A float between 0 and 1 is a share of the rows,
        rounded down. The budget goes to the likeliest rows or, with costs, to those with the
        largest expected saving, and never to a row that is expected to lose. Of tied rows, the
        earlier ones are chosen.

    Returns
    -------
    ndarray of bool, of shape (n_rows,)
        True for the rows to act on.

    Examples
    --------
    >>> probability = [0.02, 0.2, 0.6]
    >>> decide(probability, cutoff=0.3).tolist()
    [False, False, True]
    >>> decide(probability, fp=5, fn=[900, 10, 10]).tolist()
    [True, False, True]
    >>> decide(probability, fp=5, fn=[900, 10, 10], budget=1).tolist()
    [True, False, False]
    """
    given = as_column(probability, "probability")
    column = given.reshape(-1)
    has_costs = any(cost is not None for cost in (fp, fn, tp, tn))
    if has_costs and cutoff is not None:
        raise ValueError("Give either a cutoff or costs, not both: the costs set the cutoff.")
    if not has_costs and cutoff is None and budget is None:
        raise ValueError("Say how to decide: give cutoff=, or the costs fp= and fn=, or budget=.")
    costs = None
    if has_costs:
        others = {"probability": probability}
        costs = Costs.of(len(column), fp=fp, fn=fn, tp=tp, tn=tn, aligned_with=others)
    threshold = None if cutoff is None else as_cutoff(cutoff)

    if budget is not None:
        check_probabilities(column, "probability")
        column = column.astype(np.float64, copy=False)
        acted = within_budget(column, as_budget(budget), costs)
        if threshold is not None:
            acted &= exceeds(column, threshold)
        return acted.reshape(given.shape)[()]

    if costs is not None and not costs.per_row and costs.ordinary:
        threshold = float(costs.cutoff)
    acted = np.empty(len(column), dtype=np.bool_)
    for rows, block in _checked_blocks(column):
        if threshold is not None:
            exceeds(block, threshold, out=acted[rows])
        elif costs is not None:
            acted[rows] = costs.take(rows).act(block)
    return acted.reshape(given.shape)[()]
