"""Combine numbers across the workers of a distributed fit. On one machine, nothing happens."""

import sys
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Literal

import numpy as np

from boostloss._validation import Floats

Operation = Literal["sum", "max"]

# LightGBM has no all-reduce in Python, so whoever starts its workers supplies one.
supplied_all_reduce: ContextVar[Callable[[Floats, Operation], Floats] | None] = ContextVar(
    "supplied_all_reduce", default=None
)


def all_reduce(values: Sequence[float] | Floats, operation: Operation) -> Floats:
    """Every worker must call this, in the same order, even if it holds no rows."""
    array = np.array(values, dtype=np.float64)
    if (supplied := supplied_all_reduce.get()) is not None:
        return supplied(array, operation)
    collective = sys.modules.get("xgboost.collective")
    # Another thread may be halfway through importing it, so the attribute can be missing.
    if collective is not None and getattr(collective, "is_distributed", bool)():
        return np.asarray(collective.allreduce(array, collective.Op[operation.upper()]))
    return array
