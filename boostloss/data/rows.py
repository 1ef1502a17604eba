"""The one container for rows, as they pass through folds, shards, callbacks and reports."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from boostloss.data.checks import Array, Features, Floats

if TYPE_CHECKING:
    from boostloss.decisions.actions import Actions
    from boostloss.decisions.costs import Costs


@dataclass(frozen=True, eq=False)
class Rows:
    """Checked columns of one length. Each caller fills only the ones that it needs."""

    y: Array
    sample_weight: Array | None = None
    X: Features = None
    # This is a probability in evaluation/, and mostly a margin in selection/ and boosting/.
    prediction: Array = field(default_factory=lambda: np.empty(0))
    groups: NDArray[np.intp] | None = None  # The rows of one group are not independent.
    key: NDArray[np.uint32] | None = None  # This is a hash of the row's features.
    costs: Costs | None = None
    actions: Actions | None = None  # If there are more than two, these replace the costs.
    taken: Array | None = None  # The actions that were taken, by their place in ``actions``.
    # Costs by row shape a training through these two: a factor on each row's weight, and the
    # margin from which it starts.
    importance: Array | None = None
    offset: Array | None = None

    def __len__(self) -> int:
        return len(self.y)

    def take(self, index: slice | Array) -> Rows:
        """Return the rows at these positions, or under this mask."""
        taken = {}
        for name, column in self.__dict__.items():
            if name in ("costs", "actions") and column is not None:
                taken[name] = column.take(index)
            elif column is not None and (name != "prediction" or len(column)):
                taken[name] = getattr(column, "iloc", column)[index]
        return Rows(**taken)

    @property
    def training_weight(self) -> Array | None:
        if self.importance is None:
            return self.sample_weight
        if self.sample_weight is None:
            return self.importance
        return np.asarray(self.sample_weight * self.importance)

    @property
    def weight(self) -> Floats:
        """The sample weights, or ones."""
        return np.ones(len(self)) if self.sample_weight is None else self.sample_weight

    @property
    def shares(self) -> Floats:
        """Each row's share of the total weight."""
        if self.sample_weight is None:
            return np.full(len(self), 1 / max(len(self), 1))
        return np.asarray(self.sample_weight / self.sample_weight.sum(), dtype=np.float64)

    @property
    def class_sizes(self) -> Floats:
        """How many negative and positive rows have weight."""
        y = self.y if self.sample_weight is None else self.y[self.sample_weight > 0]
        return np.array([len(y) - y.sum(), y.sum()])

    def mean(self, values: Array) -> float:
        return float(np.average(values, weights=self.sample_weight))

    def by_draw(self, values: Floats) -> Floats:
        """Return the values summed for each independent unit, which is a group or else a row."""
        if self.groups is None:
            return values
        return np.bincount(self.groups, values).astype(np.float64)

    def standard_error(self, values: Floats) -> float:
        """Return the standard error of ``mean(values)``, or infinity for a single row or group.

        Weights say how important a row is, not how many copies of it there are.
        """
        shares = self.shares
        terms = self.by_draw(shares * (values - self.mean(values)))
        draws = np.count_nonzero(self.by_draw(shares))
        if draws < 2:
            return math.inf
        unit = np.abs(terms).max() or 1.0  # The squares of a narrow loss would underflow.
        return float(unit * np.linalg.norm(terms / unit) * math.sqrt(draws / (draws - 1)))


def effective_size(weight: Floats) -> float:
    """Return how many equally weighted rows would be as informative (Kish's sample size)."""
    scaled = weight / (np.abs(weight).max(initial=0) or 1.0)
    return float(scaled.sum() ** 2 / (scaled @ scaled or 1.0))
