"""The rows that a host hands to a callback, and work on them in blocks."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from numbers import Integral
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from boostloss._rows import Rows
from boostloss._validation import as_column, as_numbers, check_lengths, label_column

T = TypeVar("T")

_ROWS_PER_THREAD = 200_000  # Fewer rows do not repay starting a thread.


def read_rows(first: Any, second: Any, sample_weight: ArrayLike | None) -> Rows:
    """From (prediction, data set), the native call, or (y, prediction), the wrappers' call."""
    if hasattr(second, "get_label"):
        y, prediction, sample_weight = second.get_label(), first, second.get_weight()
        if sample_weight is not None and not np.size(sample_weight):  # XGBoost's "no weights"
            sample_weight = None
    else:
        y, prediction = first, second
    prediction = as_numbers(prediction, "The predictions")
    if prediction.ndim > 1 and prediction.size > len(prediction):
        raise ValueError(
            f"boostloss is for binary labels, but the model gives {prediction.shape[1]} outputs "
            "per row. Check that the labels are 0 and 1, and that num_class is not set."
        )
    y, prediction = label_column(y).reshape(-1), prediction.reshape(-1)
    check_lengths(y=y, prediction=prediction)
    if sample_weight is None:
        return Rows(y, prediction=prediction)
    weight = as_column(sample_weight, "sample_weight").reshape(-1)
    check_lengths(y=y, sample_weight=weight)
    return Rows(y, weight, prediction=prediction)


def packed(values: NDArray[Any], real: type[np.floating]) -> NDArray[Any]:
    """What a kernel takes; a copy only where needed. Overflow gives inf, which kernels report."""
    if values.dtype == real and values.flags.c_contiguous and values.flags.aligned:
        return values
    with np.errstate(over="ignore"):
        return values.astype(real)


def as_thread_limit(n_threads: object) -> int | None:
    if n_threads is None:
        return None
    if not isinstance(n_threads, Integral) or int(n_threads) < 1:
        raise ValueError(f"n_threads must be a positive integer or None; got {n_threads!r}.")
    return int(n_threads)


def _default_threads() -> int:
    import numba

    limit = os.environ.get("OMP_NUM_THREADS", "")  # Joblib and Dask set this in their workers.
    cores = int(numba.config.NUMBA_NUM_THREADS)
    return min(cores, int(limit)) if limit.isdecimal() else cores


def map_blocks(
    work: Callable[[slice], T], n_rows: int, block_rows: int, n_threads: int | None
) -> list[T]:
    """Run ``work`` on each block of rows. The results do not depend on the number of threads.

    Threads live for one call only, so there is no pool for a fork to break.
    """
    blocks = [slice(start, start + block_rows) for start in range(0, n_rows, block_rows)]
    helpers = min(n_threads or _default_threads(), n_rows // _ROWS_PER_THREAD) - 1
    if helpers < 1:
        return [work(block) for block in blocks]
    pending, results = iter(blocks), {}

    def take_blocks() -> None:
        for block in pending:
            results[block.start] = work(block)

    with ThreadPoolExecutor(helpers) as pool:
        running = [pool.submit(take_blocks) for _ in range(helpers)]
        take_blocks()
    for helper in running:
        helper.result()
    return [results[block.start] for block in blocks]
