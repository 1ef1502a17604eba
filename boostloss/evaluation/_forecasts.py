"""Checked binary forecasts, and their totals by distinct probability."""

import numpy as np
from numpy.typing import ArrayLike

from boostloss._rows import Rows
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


def checked_rows(
    y: ArrayLike,
    probability: ArrayLike,
    sample_weight: ArrayLike | None,
    name: str = "probability",
    *,
    tables: bool = False,
) -> Rows:
    """The rows of positive weight, so that 0 * inf never arises.

    With ``tables``, an (n, K) probability passes, for the rule to accept or refuse.
    """
    if tables and has_class_columns(probability):
        labels = np.atleast_1d(label_column(y)).astype(np.float64)
        q = as_numbers(probability, name).astype(np.float64, copy=False)
        check_lengths(**{"y": labels, name: q})
        check_probabilities(q, name)
    else:
        labels, q = paired(np.atleast_1d(as_labels(y)), as_probability(probability, name), name)
    weight = as_sample_weight(sample_weight, labels)
    rows = Rows(labels, weight, prediction=q)
    return rows if weight is None or weight.min() > 0 else rows.take(weight > 0)


def by_probability(rows: Rows) -> tuple[Floats, Floats, Floats]:
    """The distinct probabilities, ascending, and the shares of all weight that positives and
    negatives hold at each."""
    order = np.argsort(rows.prediction)
    probability, positive = rows.prediction[order], rows.y[order]
    negative = 1 - positive
    total = float(len(order))
    if rows.sample_weight is not None:
        weight, total = rows.sample_weight[order], rows.sample_weight.sum()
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
