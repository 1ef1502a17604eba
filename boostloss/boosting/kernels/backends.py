"""Choose what runs a formula: the vector compiler if it works here, and otherwise NumPy."""

import functools
from collections.abc import Sequence
from types import ModuleType
from typing import Any

import numpy as np

from boostloss.boosting.kernels import with_numpy
from boostloss.boosting.kernels.formulas import beta_derivatives
from boostloss.boosting.kernels.namespace import WIDTH, CannotCompileError, Formula
from boostloss.callers.stack import warn
from boostloss.data.checks import Array

_FLOATS = (np.dtype(np.float32), np.dtype(np.float64))
_failures: list[Exception] = []  # After the first, this process keeps to NumPy.


def run(
    formula: Formula,
    columns: Sequence[Array | None],
    constants: Array,
    outputs: Sequence[Array],
    table: Array | None = None,
) -> float:
    """Write a formula's results for every row. Returns the largest summary of any row.

    The outputs must be contiguous. A column may be None, and may not overlap an output.
    """
    n_rows = len(outputs[0])
    columns = [None if column is None else _readable(column) for column in columns]
    for array in (*columns, *outputs):
        if array is not None and (array.shape != (n_rows,) or not array.flags.c_contiguous):
            raise ValueError(f"Each column must have one value for each of the {n_rows} rows.")
    if (compiler := vector_compiler()) is not None:
        try:
            return float(compiler.run(formula, columns, constants, outputs, table))
        except CannotCompileError as error:  # A process can give up executable memory at any time.
            _keep_to_numpy(error)
    return with_numpy.run(formula, columns, constants, outputs, table)


def bare_loop(formula: Formula, columns: Sequence[type | None], constants: Array) -> Any:
    """Return the loop of `with_llvm.unchecked`, or None without a compiler."""
    if (compiler := vector_compiler()) is not None:
        try:
            return compiler.unchecked(formula, columns, constants)
        except CannotCompileError as error:
            _keep_to_numpy(error)
    return None


def _readable(column: Array) -> Array:
    if column.dtype in _FLOATS and column.flags.c_contiguous:
        return column
    return column.astype(np.float32 if column.itemsize <= 2 else np.float64, order="C")


def vector_compiler() -> ModuleType | None:
    return None if _failures else _checked_compiler()


@functools.cache
def _checked_compiler() -> ModuleType | None:
    try:
        from boostloss.boosting.kernels import with_llvm

        _compare_with_numpy(with_llvm)
    except Exception as error:  # Whatever is wrong with it, NumPy can do the work.
        _keep_to_numpy(error)
        return None
    return with_llvm


def _compare_with_numpy(compiler: ModuleType) -> None:
    """Check the compiler against NumPy, on the types of a usual XGBoost training.

    That training can then reuse the compiled loop.
    """
    margin = np.linspace(-4, 2, WIDTH + 1, dtype=np.float32)
    y = np.resize(np.array([0, 1, 0.25], np.float32), len(margin))
    # These are a, b, log_factor, flat, hessian_floor and a `Step`, each chosen to have an effect.
    constants = np.array([6, 14, 12, 0.02, 1.2, 1, 1e-16, 0.5], np.float32)
    results = []
    for backend in (compiler, with_numpy):
        outputs = list(np.empty((2, len(margin)), np.float32))
        summary = backend.run(beta_derivatives, [y, margin, None], constants, outputs, None)
        results.append(np.concatenate([*outputs, [summary]]))
    if not np.allclose(results[0], results[1], rtol=1e-4, atol=1e-7):
        raise CannotCompileError("compiled code gives other results than NumPy")


def _keep_to_numpy(error: Exception) -> None:
    _failures.append(error)
    if _failures[0] is error:  # Of several threads, only the first warns.
        warn(
            f"boostloss cannot use its compiler here ({error}), and uses NumPy instead. The "
            "results are the same up to rounding, but training takes about 1.2 times as long, and "
            "1.7 times with stumps. For full speed, install llvmlite and let this "
            "process have executable memory."
        )
