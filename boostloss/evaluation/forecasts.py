"""Forecasts by name, groups of rows, and totals by distinct probability."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from boostloss.data.checks import Floats
from boostloss.data.rows import Rows
from boostloss.decisions.costs import check_same_order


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


def read_only(array: Floats) -> Floats:
    array.flags.writeable = False
    return array
