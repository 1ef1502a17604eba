"""The one container for rows, as they pass through folds, shards, callbacks and reports."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from boostloss.decisions.costs import Costs


@dataclass(frozen=True, eq=False)
class Rows:
    """Checked columns of one length. Each user of it fills the ones that it needs."""

    y: NDArray[Any]
    sample_weight: NDArray[Any] | None = None
    X: Any = None
    # A probability in evaluation/, and what the host gave, mostly a margin, in boosting/.
    prediction: NDArray[Any] = field(default_factory=lambda: np.empty(0))
    groups: NDArray[np.intp] | None = None  # The rows of one group are not independent.
    costs: Costs | None = None
    # Costs by row shape a training through these two: a factor on each row's weight, and the
    # margin from which it starts.
    importance: NDArray[Any] | None = None
    offset: NDArray[Any] | None = None

    def __len__(self) -> int:
        return len(self.y)

    def take(self, index: slice | NDArray[Any]) -> Rows:
        """The rows at these positions, or under this mask."""
        return Rows(
            self.y[index],
            None if self.sample_weight is None else self.sample_weight[index],
            None if self.X is None else getattr(self.X, "iloc", self.X)[index],
            self.prediction[index] if len(self.prediction) else self.prediction,
            None if self.groups is None else self.groups[index],
            None if self.costs is None else self.costs.take(index),
            None if self.importance is None else self.importance[index],
            None if self.offset is None else self.offset[index],
        )

    @property
    def training_weight(self) -> NDArray[Any] | None:
        if self.importance is None:
            return self.sample_weight
        if self.sample_weight is None:
            return self.importance
        return np.asarray(self.sample_weight * self.importance)

    def mean(self, values: NDArray[Any]) -> float:
        return float(np.average(values, weights=self.sample_weight))
