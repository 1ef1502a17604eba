"""Functions of the margin as tables of cubics, many times faster than their closed forms.

NaN marks the cells in which a cubic fails, as at a jump of omega. Rows that fall in one, or beyond
the table, are worked out exactly.
"""

import functools

import numpy as np
from numpy.typing import NDArray

from boostloss.boosting.kernels.backends import run
from boostloss.boosting.kernels.formulas import ALL_KNOWN, SOFT_LABELS, hard_losses, soft_losses
from boostloss.data.checks import Floats
from boostloss.losses.base import Loss

_REACH = 16  # A table covers the margins from minus this to this.
# Cells per unit of the margin. With a power of two, positions are exact.
_COARSE, _FINE, TILT_CELLS_PER_UNIT = 128, 512, 256
_RELATIVE_ERROR, _ABSOLUTE_ERROR = 1e-7, 1e-11
SMALLEST_ACCURATE_MEAN = 2e-5  # Below this, the absolute error could exceed 1e-6 of the mean.


@functools.lru_cache(maxsize=16)
def _loss_table(loss: Loss) -> tuple[int, Floats]:
    """Return the table's density and cubics. A coarse table is preferred, as it is faster."""
    coarse = _loss_cubics(loss, _COARSE)
    return (_FINE, _loss_cubics(loss, _FINE)) if np.isnan(coarse).any() else (_COARSE, coarse)


def _loss_cubics(loss: Loss, density: int) -> Floats:
    """Return Hermite cubics of the loss, for the labels 0 and 1 in turn."""
    # The even points are the cells' ends, and the odd ones their middles.
    margin = np.linspace(-_REACH, _REACH, 4 * _REACH * density + 1)
    tables = []
    for label in (0, 1):
        value = loss.value(label, margin)
        slope = loss.gradient(label, margin) / density
        rise = np.diff(value[::2])
        first = slope[:-2:2]
        last = slope[2::2]
        cubic = np.array(
            [first + last - 2 * rise, 3 * rise - 2 * first - last, first, value[:-2:2]]
        )
        # The cubic and its slope are checked in the middle of the cell.
        error = np.abs([1 / 8, 1 / 4, 1 / 2, 1] @ cubic - value[1::2])
        error += np.abs([3 / 4, 1, 1, 0] @ cubic - slope[1::2]) / 4
        cubic[:, error > _RELATIVE_ERROR * value[1::2] + _ABSOLUTE_ERROR] = np.nan
        tables.append(cubic.T)
    return np.ascontiguousarray(np.hstack(tables).reshape(-1, 4))


def tabulated_values(loss: Loss, y: NDArray[np.number], margin: NDArray[np.number]) -> Floats:
    """Return ``loss.value(y, margin)`` from a table, for a loss that is scaled like log-loss."""
    density, cubics = _loss_table(loss)
    values = np.empty(len(y))
    arguments = [y, margin], np.array([density], np.float64), [values], cubics
    outcome = run(hard_losses, *arguments)
    if outcome <= ALL_KNOWN:
        return values
    if outcome == SOFT_LABELS:
        run(soft_losses, *arguments)
    missing = np.flatnonzero(np.isnan(values))
    if missing.size:
        values[missing] = loss.value(y[missing], margin[missing])
    return values


def log_tilt_cubics(loss: Loss) -> NDArray[np.float32]:
    """Return cubics of the log tilt, through four points of each cell.

    In logarithms, a far tail is accurate too.
    """
    density = TILT_CELLS_PER_UNIT
    cells = np.arange(-_REACH * density, _REACH * density)
    nodes = (1 + np.polynomial.chebyshev.chebpts1(4)) / 2
    values = loss.log_tilt((cells + nodes[:, None]).reshape(-1) / density).reshape(4, -1)
    with np.errstate(invalid="ignore"):
        cubics = np.linalg.inv(np.vander(nodes)) @ (values - values[0])
        cubics[3] += values[0]
    cubics[:, (values == -np.inf).all(axis=0)] = [[0], [0], [0], [-np.inf]]

    # Each cell is checked at both ends, in the middle, and wherever the loss may hide a feature.
    landmarks = loss.landmarks[np.abs(loss.landmarks) < _REACH] * density
    cell = np.concatenate([np.tile(cells, 3), np.floor(landmarks).astype(int)])
    within = np.concatenate([np.repeat([0, 0.5, 1], len(cells)), landmarks % 1])
    exact = loss.log_tilt((cell + within) / density)
    place = cell - cells[0]
    with np.errstate(invalid="ignore"):
        close = np.isclose(np.polyval(cubics[:, place], within), exact, 0, _RELATIVE_ERROR)
    cubics[:, place[~close]] = np.nan
    return np.ascontiguousarray(cubics.T, np.float32)
