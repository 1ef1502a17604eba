"""The categorical columns of the pandas frames that hosts are given."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from boostloss._validation import warn


def category_dtypes(X: Any) -> dict[int, Any]:
    """By the column's position. Arrays and sparse matrices have none."""
    dtypes = enumerate(getattr(X, "dtypes", ()))
    return {place: dtype for place, dtype in dtypes if dtype.name == "category"}


def as_codes(frame: Any, positions: Iterable[int], precision: type[np.floating]) -> Any:
    """A pandas frame as an array, in which these categorical columns hold their codes, or NaN."""
    coded = frame.copy(deep=False)
    for position in positions:
        codes = frame.iloc[:, position].array.codes
        coded.isetitem(position, np.where(codes < 0, np.nan, codes))
    with np.errstate(over="ignore"):  # The host would round to infinity too.
        return coded.to_numpy(precision)


def warn_of_codes(positions: Iterable[int]) -> None:
    if listed := sorted(positions):
        warn(
            f"The model knows the categories of the columns at {listed} only by their codes. "
            "Their dtypes in X must list the same categories in the same order as in its "
            "training, or its decisions will be wrong."
        )
