"""Checked binary forecasts, and their totals by distinct probability."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from boostloss._validation import (
    Floats,
    as_labels,
    as_numbers,
    as_probability,
    as_sample_weight,
    check_lengths,
    check_probabilities,
    label_column,
    paired,
)
from boostloss.losses.rules import has_class_columns


class Forecasts(NamedTuple):
    """Arrays of one length. Rows of zero weight are gone, so that 0 * inf never arises."""

    y: Floats
    probability: Floats
    sample_weight: Floats | None

    @classmethod
    def of(
        cls,
        y: ArrayLike,
        probability: ArrayLike,
        sample_weight: ArrayLike | None,
        name: str = "probability",
        *,
        tables: bool = False,
    ) -> "Forecasts":
        """With ``tables``, an (n, K) probability passes, for the rule to accept or refuse."""
        if tables and has_class_columns(probability):
            labels = np.atleast_1d(label_column(y)).astype(np.float64)
            q = as_numbers(probability, name).astype(np.float64, copy=False)
            check_lengths(**{"y": labels, name: q})
            check_probabilities(q, name)
        else:
            labels, q = paired(np.atleast_1d(as_labels(y)), as_probability(probability, name), name)
        weight = as_sample_weight(sample_weight, labels)
        if weight is None or weight.min() > 0:
            return cls(labels, q, weight)
        return cls(labels[weight > 0], q[weight > 0], weight[weight > 0])

    def mean(self, values: Floats) -> float:
        return float(np.average(values, weights=self.sample_weight))

    def by_probability(self) -> tuple[Floats, Floats, Floats]:
        """The distinct probabilities, ascending, and the shares of all weight that positives and
        negatives hold at each."""
        order = np.argsort(self.probability)
        probability, positive = self.probability[order], self.y[order]
        negative = 1 - positive
        total = float(len(order))
        if self.sample_weight is not None:
            weight, total = self.sample_weight[order], self.sample_weight.sum()
            positive *= weight
            negative *= weight
        is_first = np.append(True, probability[1:] != probability[:-1])
        if not is_first.all():
            first = np.flatnonzero(is_first)
            probability = probability[first]
            positive, negative = np.add.reduceat(positive, first), np.add.reduceat(negative, first)
        positive /= total
        negative /= total
        return probability, positive, negative


def frozen(array: Floats) -> Floats:
    array.flags.writeable = False
    return array
