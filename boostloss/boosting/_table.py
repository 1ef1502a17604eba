"""A loss as a table of cubics in the margin, many times faster than its closed form."""

import functools

import numpy as np

from boostloss._validation import Floats
from boostloss.losses.base import Loss

_REACH, _CELLS_PER_UNIT = 16, 512
_RELATIVE_ERROR, _ABSOLUTE_ERROR = 1e-7, 1e-11
SMALLEST_ACCURATE_MEAN = 2e-5  # Below this, the absolute error could exceed 1e-6 of the mean.


@functools.lru_cache(maxsize=16)
def _cubics(loss: Loss) -> Floats:
    """Hermite cubics by label and cell. NaN marks cells where they fail, as at a jump of omega."""
    margin = np.linspace(-_REACH, _REACH, 4 * _REACH * _CELLS_PER_UNIT + 1)
    tables = []
    for label in (0, 1):
        value, slope = loss.value(label, margin), loss.gradient(label, margin) / _CELLS_PER_UNIT
        start, rise, first, last = value[:-2:2], np.diff(value[::2]), slope[:-2:2], slope[2::2]
        cubic = np.array([first + last - 2 * rise, 3 * rise - 2 * first - last, first, start])
        error = np.abs([1 / 8, 1 / 4, 1 / 2, 1] @ cubic - value[1::2])
        error += np.abs([3 / 4, 1, 1, 0] @ cubic - slope[1::2]) / 4
        cubic[:, error > _RELATIVE_ERROR * value[1::2] + _ABSOLUTE_ERROR] = np.nan
        tables.append(cubic.T)
    return np.ascontiguousarray(tables)


def tabulated_values(loss: Loss, y: Floats, margin: Floats) -> Floats:
    """``loss.value(y, margin)`` for contiguous arrays and a loss scaled like log-loss."""
    from boostloss.boosting._kernels import table_lookup

    values = np.empty_like(margin)
    table_lookup()(y, margin, _cubics(loss), -_REACH, _CELLS_PER_UNIT, values)
    missing = np.flatnonzero(np.isnan(values))
    if missing.size:
        values[missing] = loss.value(y[missing], margin[missing])
    return values
