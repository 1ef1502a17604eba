"""Run a formula with NumPy. This is the reference for the other back ends, and their fallback."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from boostloss.boosting.kernels.namespace import Formula, Namespace
from boostloss.data.checks import Array

_BLOCK = 16_384  # The temporaries of this many rows stay in the processor's cache.


class _NumPy:
    exp = np.exp
    log1p = np.log1p
    sqrt = np.sqrt
    floor = np.floor

    def larger(self, first: Array, second: Array | float) -> Array:
        return np.asarray(np.fmax(first, second))

    def where(self, condition: Array, chosen: Array, otherwise: Array | float) -> Array:
        return np.where(condition, chosen, self.like(chosen, otherwise))

    def like(self, model: Array, value: Array | float) -> Array:
        return np.atleast_1d(np.asarray(value, model.dtype))


NUMPY: Namespace = _NumPy()


@dataclass(frozen=True)
class _Cubics:
    table: Array

    @property
    def n_rows(self) -> int:
        return len(self.table)

    def at(self, row: Array, x: Array) -> Array:
        inside = (row >= 0) & (row < self.n_rows)
        terms = self.table.take(np.where(inside, row, 0).astype(np.intp), axis=0).T
        x = x.astype(self.table.dtype, copy=False)
        cubic: Array = ((terms[0] * x + terms[1]) * x + terms[2]) * x + terms[3]
        cubic[~inside] = math.nan
        return cubic


def run(
    formula: Formula,
    columns: Sequence[Array | None],
    constants: Array,
    outputs: Sequence[Array],
    table: Array | None,
) -> float:
    """Run a formula block by block. `backends.run` has checked the arrays."""
    # As arrays of one element, the constants keep their precision in NumPy 1 too.
    numbers = list(constants[:, None])
    tables = [] if table is None else [_Cubics(table)]
    largest = -math.inf
    with np.errstate(all="ignore"):  # Rows that are not valid are reported, not avoided.
        for start in range(0, len(outputs[0]), _BLOCK):
            rows = slice(start, start + _BLOCK)
            block = [None if column is None else column[rows] for column in columns]
            *results, summary = formula(NUMPY, *tables, *block, *numbers)
            for output, result in zip(outputs, results, strict=True):
                output[rows] = result
            largest = max(largest, float(summary.max()))
    return largest
