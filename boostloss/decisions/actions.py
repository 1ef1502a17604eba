"""A choice among several named actions, each with a cost for a negative and for a positive row."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import combinations, compress
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from boostloss.data.categories import UNKNOWN, codes_of
from boostloss.data.checks import Array, Floats, preview
from boostloss.decisions.costs import Cost, Costs, Flags, as_cost, check_same_order

GivenActions: TypeAlias = Mapping[str, tuple[ArrayLike, ArrayLike]]
Choices: TypeAlias = NDArray[np.intp]  # Each row's action, by its place in ``Actions.names``.


class Boundary(NamedTuple):
    """Where the cheapest action changes from one to another as the probability rises."""

    below: int
    above: int
    costs: Costs  # These are the costs of taking the second action in place of the first.
    holds: Flags  # This marks the rows in which these two actions are neighbours.


@dataclass(frozen=True, eq=False)
class Actions:
    """Checked actions, sorted by their cost for a negative row. The first one wins a tie."""

    names: tuple[Hashable, ...]
    if_negative: tuple[Cost, ...]
    if_positive: tuple[Cost, ...]

    @classmethod
    def of(
        cls, n_rows: int, actions: object, aligned_with: Mapping[str, object], **others: object
    ) -> Actions:
        """Check the user's actions. ``others`` are the arguments that cannot go with them."""
        if names := [name for name, value in others.items() if value is not None]:
            raise ValueError(
                f"Give either actions or {names[0]}, not both: the actions set the cutoffs."
            )
        form = "as in {'approve': (0, 100), 'review': (8, 15), 'decline': (20, 0)}"
        if not isinstance(actions, Mapping):
            raise TypeError(f"actions must be a dict of each action's two costs, {form}.")
        if len(actions) < 2:
            raise ValueError(f"actions needs at least two actions to choose from, {form}.")
        checked = []
        aligned = dict(aligned_with)
        for name, pair in actions.items():
            if not isinstance(pair, tuple | list | np.ndarray) or len(pair) != 2:
                raise ValueError(
                    f"The action {name!r} needs two costs, for a negative row and for a positive "
                    f"one, {form}."
                )
            costs = []
            for outcome, cost in zip(("negative", "positive"), pair, strict=True):
                label = f"The cost of the action {name!r} for a {outcome} row"
                costs.append(as_cost(cost, label, n_rows))
                aligned[label] = cost
            checked.append((name, *costs))
        check_same_order(aligned)
        checked.sort(key=lambda each: np.mean(each[1]) if np.size(each[1]) else 0)
        return cls(*map(tuple, zip(*checked, strict=True)))

    def between(self, first: int, second: int) -> Costs:
        """Return the costs of choosing between two actions, with the second as the positive one."""
        negative, positive = self.if_negative, self.if_positive
        return Costs(negative[second], positive[first], positive[second], negative[first])

    def as_costs_for(self, what: str) -> Costs:
        if len(self.names) > 2:
            raise ValueError(
                f"{what} needs a yes or a no, but there are {len(self.names)} actions."
            )
        return self.between(0, 1)

    def take(self, index: slice | Array) -> Actions:
        negative, positive = (
            tuple(cost[index] if isinstance(cost, np.ndarray) else cost for cost in costs)
            for costs in (self.if_negative, self.if_positive)
        )
        return replace(self, if_negative=negative, if_positive=positive)

    def choose(self, probability: Floats) -> Choices:
        """Return each row's action of least expected cost."""
        chosen = self.between(0, 1).act(probability).astype(np.intp)
        for place in range(2, len(self.names)):
            negative, positive = self._costs_of(chosen)
            costs = Costs(self.if_negative[place], positive, self.if_positive[place], negative)
            chosen[costs.act(probability)] = place
        return chosen

    def _costs_of(self, chosen: Choices) -> Iterator[Floats]:
        for costs in (self.if_negative, self.if_positive):
            table = np.stack(np.broadcast_arrays(*costs))
            yield table[chosen] if table.ndim == 1 else table[chosen, np.arange(len(chosen))]

    def incurred(self, y: Floats, chosen: Choices) -> Floats:
        """Return what each row's chosen action cost, given its outcome ``y``."""
        negative, positive = self._costs_of(chosen)
        return y * positive + (1 - y) * negative

    def named(self, chosen: Choices) -> Array:
        is_uniform = len(set(map(type, self.names))) == 1 and not isinstance(self.names[0], tuple)
        names = np.array(self.names) if is_uniform else np.fromiter(self.names, object)
        return np.asarray(names[chosen])

    def read(self, column: ArrayLike, label: str) -> Choices | None:
        """Return the actions that a column names, or None if it holds probabilities."""
        values = np.ravel(column).tolist() if np.asarray(column).dtype.kind != "f" else []
        distinct = list(set(values))
        names: list[Any] = list(self.names)
        found = dict(zip(distinct, codes_of(distinct, names), strict=True))
        unknown = [value for value, place in found.items() if place == UNKNOWN]
        if not values or (unknown and not any(isinstance(value, str) for value in distinct)):
            return None
        if unknown:
            raise ValueError(
                f"{label} holds {preview(np.array(unknown, object))}, which is none of the actions "
                f"{list(self.names)}."
            )
        return np.array([found[value] for value in values], np.intp)

    def _ranges(self) -> Floats:
        """Return the lowest and highest probability at which each action is cheapest, by row."""
        shape = np.broadcast_shapes((1,), *map(np.shape, (*self.if_negative, *self.if_positive)))
        low, high = np.zeros((len(self.names), *shape)), np.ones((len(self.names), *shape))
        for first, second in combinations(range(len(self.names)), 2):
            costs = self.between(first, second)
            # Without a stake, the cutoff is infinite, or NaN if the two actions cost the same.
            cutoff = np.nan_to_num(costs.cutoff, nan=np.inf)
            rises = np.greater_equal(costs.stake, 0)
            for place, is_upper in ((first, ~rises), (second, rises)):
                low[place] = np.where(is_upper, np.maximum(low[place], cutoff), low[place])
                high[place] = np.where(is_upper, high[place], np.minimum(high[place], cutoff))
        return np.array([low, high])

    @property
    def never_cheapest(self) -> tuple[Hashable, ...]:
        """The actions that no row gets, whatever its probability."""
        low, high = self._ranges()
        return tuple(compress(self.names, ~(low < high).any(axis=1)))

    def boundaries(self) -> list[Boundary]:
        """Return the boundaries between actions that apply in at least one row.

        If the costs are the same for all rows, they come in the order of their cutoffs.
        """
        low, high = self._ranges()
        found = []
        for pair in combinations(range(len(self.names)), 2):
            for below, above in (pair, pair[::-1]):
                are_used = (low[below] < high[below]) & (low[above] < high[above])
                if (holds := are_used & np.isclose(high[below], low[above], 1e-12, 0)).any():
                    found.append(Boundary(below, above, self.between(below, above), holds))
        return found
