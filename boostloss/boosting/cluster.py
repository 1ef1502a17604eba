"""Combine numbers across the workers of a distributed fit. On one machine, nothing happens."""

import sys
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any, Literal, NoReturn

import numpy as np

from boostloss.data.checks import Floats, as_labels, check_total_weight, check_weight_values
from boostloss.data.rows import Rows

Operation = Literal["sum", "max"]
_LEAST_RATE = 1e-6  # It keeps the start finite if all labels are alike.

# LightGBM has no all-reduce in Python, so whoever starts its workers supplies one.
supplied_all_reduce: ContextVar[Callable[[Floats, Operation], Floats] | None] = ContextVar(
    "supplied_all_reduce", default=None
)


def all_reduce(values: Sequence[float] | Floats, operation: Operation) -> Floats:
    """Return the sum or the maximum of the values over all workers.

    Every worker must call this, in the same order, even if it holds no rows.
    """
    array = np.array(values, dtype=np.float64)
    if (supplied := supplied_all_reduce.get()) is not None:
        return supplied(array, operation)
    collective: Any = sys.modules.get("xgboost.collective")
    # Another thread may be halfway through importing it, so the attribute can be missing.
    if hasattr(collective, "is_distributed") and collective.is_distributed():
        return np.asarray(collective.allreduce(array, collective.Op[operation.upper()]))
    return array


def sees_all_workers(booster: Any) -> bool:
    """Return whether `all_reduce` reaches all workers, as it does not under `lightgbm.dask`."""
    n_workers = int(getattr(booster, "params", {}).get("num_machines") or 1)
    return n_workers == 1 or supplied_all_reduce.get() is not None


def refuse_cluster(booster: Any, cause: str) -> NoReturn:
    # After an error lightgbm.dask stays connected, and the worker's next training would hang.
    booster.free_network()
    raise ValueError(
        f"The workers of lightgbm.dask see only their own rows, so {cause}. Use "
        "boostloss.dask.train_lightgbm."
    )


def class_totals(rows: Rows) -> tuple[float, float]:
    """Check this worker's labels and weights, and return the weight of positives and negatives."""
    labels = as_labels(rows.y)
    if rows.sample_weight is None:
        return labels.sum(), len(labels) - labels.sum()
    weight = rows.sample_weight.astype(np.float64)
    check_weight_values(weight)
    return (weight * labels).sum(), (weight * (1 - labels)).sum()


def base_rate_of(rows: Rows) -> float:
    """Return the weighted share of positives on all workers, kept away from 0 and 1."""
    positive, negative = all_reduce(class_totals(rows), "sum")
    check_total_weight(positive + negative)
    return float(np.clip(positive / (positive + negative), _LEAST_RATE, 1 - _LEAST_RATE))
