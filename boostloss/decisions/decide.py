"""Turn any model's probabilities into actions."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from boostloss.data.checks import Array, Floats, Params, as_column, as_cutoff, check_probabilities
from boostloss.decisions.actions import Actions, GivenActions
from boostloss.decisions.budget import as_budget, within_budget
from boostloss.decisions.costs import BLOCK, Costs, exceeds

_BITS_OF_ONE = np.float64(1).view(np.uint64)


def _checked_blocks(probability: Array) -> Iterator[tuple[slice, Floats]]:
    """Yield checked float64 blocks of the probabilities, so that memory is read only once."""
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
    actions: GivenActions | None = None,
) -> Array:
    """Choose the rows to act on, from any model's probabilities.

    Give a cutoff, or costs, or a budget. A budget can also go with either of the other two.
    For more than a yes or a no, give ``actions``.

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
    actions : dict, optional
        In place of all those: each action's name, with its cost for a negative row and for a
        positive one, as in ``{"approve": (0, 100), "review": (8, 15), "decline": (20, 0)}``. A
        cost is a number or one value per row.

    Returns
    -------
    ndarray of shape (n_rows,)
        True for the rows to act on. With ``actions``, the name of each row's cheapest action; in a
        tie, that is the one which costs less for a negative row.

    Examples
    --------
    >>> probability = [0.02, 0.2, 0.6]
    >>> decide(probability, cutoff=0.3).tolist()
    [False, False, True]
    >>> decide(probability, fp=5, fn=[900, 10, 10]).tolist()
    [True, False, True]
    >>> decide(probability, fp=5, fn=[900, 10, 10], budget=1).tolist()
    [True, False, False]
    >>> actions = {"approve": (0, 100), "review": (8, 15), "decline": (20, 0)}
    >>> decide(probability, actions=actions).tolist()
    ['approve', 'review', 'decline']
    """
    given = as_column(probability, "probability")
    column = given.reshape(-1)
    given_costs = {"fp": fp, "fn": fn, "tp": tp, "tn": tn}
    aligned_with = {"probability": probability}
    if actions is not None:
        choice = Actions.of(len(column), actions, aligned_with, cutoff=cutoff, **given_costs)
        if budget is not None:
            yes_or_no: Params = choice.as_costs_for("A budget").by_name()
            chosen = np.atleast_1d(decide(column, budget=budget, **yes_or_no)).astype(np.intp)
        else:
            chosen = np.empty(len(column), np.intp)
            for rows, block in _checked_blocks(column):
                chosen[rows] = choice.take(rows).choose(block)
        return choice.named(chosen).reshape(given.shape)[()]  # [()] gives a scalar for a scalar.
    has_costs = any(cost is not None for cost in given_costs.values())
    if has_costs and cutoff is not None:
        raise ValueError("Give either a cutoff or costs, not both: the costs set the cutoff.")
    if not has_costs and cutoff is None and budget is None:
        raise ValueError(
            "Say how to decide: give cutoff=, the costs fp= and fn=, budget= or actions=."
        )
    costs = Costs.of(len(column), **given_costs, aligned_with=aligned_with) if has_costs else None
    cutoff = None if cutoff is None else as_cutoff(cutoff)

    if budget is not None:
        check_probabilities(column, "probability")
        column = column.astype(np.float64, copy=False)
        acted = within_budget(column, as_budget(budget), costs)
        if cutoff is not None:
            acted &= exceeds(column, cutoff)
        return acted.reshape(given.shape)[()]

    if costs is not None and not costs.per_row and costs.ordinary:
        cutoff = float(costs.cutoff)
    acted = np.empty(len(column), dtype=np.bool_)
    for rows, block in _checked_blocks(column):
        if cutoff is not None:
            exceeds(block, cutoff, out=acted[rows])
        elif costs is not None:
            acted[rows] = costs.take(rows).act(block)
    return acted.reshape(given.shape)[()]
