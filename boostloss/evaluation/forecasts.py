"""Checked forecasts, and their totals by distinct probability."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from boostloss.data.checks import (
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
from boostloss.data.rows import Rows
from boostloss.decisions.actions import Actions
from boostloss.decisions.costs import Costs, Flags, check_same_order
from boostloss.losses.rules import has_class_columns


def by_name(forecasts: Any) -> dict[Hashable, ArrayLike]:
    """Return each model's forecast by name, from a mapping, any data frame, or one vector."""
    if isinstance(forecasts, Mapping):
        return dict(forecasts)
    if not hasattr(type(forecasts), "columns") and np.ndim(forecasts) == 1:
        return {"model": forecasts}
    import narwhals.stable.v2 as nw  # This import is slow.

    frame = nw.from_native(forecasts, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        frame = frame.collect()
    if not isinstance(frame, nw.DataFrame):
        raise TypeError(
            "forecasts must map each model's name to its probabilities, as a dict or a data frame "
            f"with a column for each model; got {type(forecasts).__name__}."
        )
    return {name: frame.get_column(name).to_native() for name in frame.columns}


def named_inputs(y: ArrayLike, forecasts: Mapping[Hashable, ArrayLike]) -> dict[str, object]:
    """Return the arguments that costs and groups must align with, under their names in errors."""
    inputs: dict[str, object] = {"y": y}
    inputs |= {f"the probability of {name!r}": forecast for name, forecast in forecasts.items()}
    check_same_order(inputs)
    return inputs


def as_groups(
    groups: ArrayLike | None, n_rows: int, aligned_with: Mapping[str, object]
) -> NDArray[np.intp] | None:
    """Check group labels of any one type, and return them as numbers from 0 up."""
    if groups is None:
        return None
    labels = np.asarray(groups)
    if labels.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(
            f"groups must have one label for each of the {n_rows:,} rows, but has shape "
            f"{labels.shape}."
        )
    check_same_order({**aligned_with, "groups": groups})
    problem = "groups has missing labels, or labels of mixed types. Give every row a group."
    try:
        distinct, numbers = np.unique(labels.reshape(-1), return_inverse=True)
    except TypeError as error:
        raise ValueError(problem) from error
    # NaN and NaT differ from themselves.
    if np.ma.is_masked(groups) or (distinct != distinct).any():
        raise ValueError(problem)
    return np.asarray(numbers)


def checked_rows(
    y: ArrayLike,
    probability: ArrayLike,
    sample_weight: ArrayLike | None,
    name: str = "probability",
    *,
    tables: bool = False,
    costs: Costs | None = None,
    groups: NDArray[np.intp] | None = None,
    actions: Actions | None = None,
) -> Rows:
    """Check labels and a forecast, and return the rows of positive weight.

    With ``tables``, an (n, K) probability passes, for the rule to accept or refuse. With
    ``actions``, so does a column of their names.
    """
    check_same_order({"y": y, name: probability, "sample_weight": sample_weight})
    taken = None if actions is None else actions.read(probability, name)
    if actions is not None and taken is not None:  # An interval needs a rough chance for each row.
        probability = taken / (len(actions.names) - 1)
    if tables and has_class_columns(probability):
        labels = np.atleast_1d(label_column(y)).astype(np.float64)
        q = as_numbers(probability, name).astype(np.float64, copy=False)
        check_lengths(**{"y": labels, name: q})
        check_probabilities(q, name)
    else:
        labels, q = paired(np.atleast_1d(as_labels(y)), as_probability(probability, name), name)
    weight = as_sample_weight(sample_weight, labels)
    rows = Rows(labels, weight, prediction=q, groups=groups, costs=costs)
    return weighted_only(rows if costs is not None else replace(rows, actions=actions, taken=taken))


def weighted_only(rows: Rows) -> Rows:
    """Return the rows without those of weight 0, so that 0 * inf never arises."""
    weight = rows.sample_weight
    return rows if weight is None or weight.min() > 0 else rows.take(weight > 0)


def is_decision(forecast: Floats) -> bool:
    """Return whether a forecast holds only 0s and 1s, and so is decisions, not probabilities."""
    if forecast.ndim != 1 or forecast[0] not in (0, 1):
        return False
    return bool(((forecast == 0) | (forecast == 1)).all())


def by_probability(rows: Rows) -> tuple[Floats, Floats, Floats]:
    """Return the distinct probabilities, ascending, and each class's share of weight at each.

    The positives come before the negatives, and both are shares of the total weight.
    """
    probability, place = np.unique(rows.prediction, return_inverse=True)
    weight = rows.weight
    positive, negative = (np.bincount(place, weight * y) for y in (rows.y, 1 - rows.y))
    return probability, positive / weight.sum(), negative / weight.sum()


def outcome_totals(rows: Rows, flags: Flags) -> Floats:
    """Return the weight of positives and of negatives, among all rows and among those flagged."""
    weight = rows.weight
    flagged = weight * flags
    return np.array([[each @ rows.y, each @ (1 - rows.y)] for each in (weight, flagged)])


def read_only(array: Floats) -> Floats:
    array.flags.writeable = False
    return array
