"""The categorical columns of the pandas frames that hosts are given."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from boostloss.callers.stack import warn
from boostloss.data.checks import Features, FeaturesLike
from boostloss.data.columns import frame_column


def category_dtypes(X: FeaturesLike) -> dict[int, Any]:
    """Return the categorical dtypes by position. Arrays and sparse matrices have none."""
    dtypes = enumerate(getattr(X, "dtypes", ()))
    return {place: dtype for place, dtype in dtypes if dtype.name == "category"}


def as_codes(frame: Features, positions: Iterable[int], precision: type[np.floating]) -> Features:
    """Turn a pandas frame into an array, with the codes of the categories at these positions."""
    coded = frame.copy(deep=False)
    for position in positions:
        coded.isetitem(position, frame_column(frame, position))
    with np.errstate(over="ignore"):  # The host would round to infinity too.
        return coded.to_numpy(precision)


def warn_of_codes(positions: Iterable[int]) -> None:
    if listed := sorted(positions):
        warn(
            f"The model knows the categories of the columns at {listed} only by their codes. "
            "Their dtypes in X must list the same categories in the same order as in its "
            "training, or its decisions will be wrong."
        )
