"""Compiled loops over one block of rows.

Each is compiled on first use, for one signature that accepts read-only arrays. Nothing is
written to disk.
"""

import functools
import threading
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import from_dtype, njit, types

from boostloss.boosting._simd import OPTIONS, elementary_functions, inline, larger

Real = type[np.floating]

LARGEST_LOG_TILT = 50.0  # reached only if a or b < 0; leaves room in float32 for weights and sums
SMALLEST_HESSIAN = 1e-16  # as in XGBoost's own logistic loss

_TILE = 512

_compiling = threading.Lock()


def _once(build: Callable[..., Any]) -> Callable[..., Any]:
    cached = functools.cache(build)

    @functools.wraps(build)
    def get(*arguments: Any) -> Any:
        with _compiling:
            return cached(*arguments)

    return get


def _input(real: Real, dimensions: int = 1) -> Any:
    return types.Array(from_dtype(np.dtype(real)), dimensions, "C", readonly=True)


_OUTPUTS = (types.float32[::1], types.float32[::1])


def _row_derivatives(real: Real) -> Any:
    """One row's gradient and damped Hessian. ``odds`` is exp(-|margin|); see `Steps`."""
    zero, one, smallest = real(0), real(1), real(SMALLEST_HESSIAN)

    def derivatives(margin: Any, odds: Any, y: Any, tilt: Any, gain: Any, caution: Any) -> Any:
        likelier = one / (one + odds)
        rarer = odds * likelier
        gradient = tilt * (rarer - y if margin < zero else (one - y) - rarer)
        hessian = larger(larger(tilt, np.sqrt(tilt)) * rarer * likelier, caution * abs(gradient))
        return gain * gradient, larger(gain * hessian, smallest)

    return inline(derivatives)


@_once
def beta_derivatives(real: Real) -> Any:
    """Unweighted derivatives for the tilt exp(log_scale) q^a (1-q)^b + flat.

    The loop returns the largest log(q^a (1-q)^b), or NaN if a label or margin is not valid.
    """
    exp, log1p = elementary_functions(real)
    derivatives = _row_derivatives(real)
    zero, one, infinity, ceiling = real(0), real(1), real(np.inf), real(LARGEST_LOG_TILT)

    def loop(
        y: Any,
        margin: Any,
        gradient: Any,
        hessian: Any,
        a: Any,
        b: Any,
        log_scale: Any,
        flat: Any,
        gain: Any,
        caution: Any,
    ) -> Any:
        highest, valid = -infinity, True
        odds, tilt = np.empty(_TILE, real), np.empty(_TILE, real)
        # Short loops over a tile overlap in the processor; one long chain of operations does not.
        for start in range(0, margin.size, _TILE):
            margins, labels = margin[start : start + _TILE], y[start : start + _TILE]
            gradients, hessians = gradient[start : start + _TILE], hessian[start : start + _TILE]
            for row in range(margins.size):
                odds[row] = exp(-abs(margins[row]))
            for row in range(margins.size):
                slope = a if margins[row] < zero else b
                log_tilt = -slope * abs(margins[row]) - (a + b) * log1p(odds[row])
                highest = larger(highest, log_tilt)
                tilt[row] = -larger(-log_scale - log_tilt, -ceiling)
            for row in range(margins.size):
                tilt[row] = exp(tilt[row]) + flat
            for row in range(margins.size):
                label = real(labels[row])
                valid &= (label >= zero) & (label <= one) & (abs(margins[row]) < infinity)
                gradients[row], hessians[row] = derivatives(
                    margins[row], odds[row], label, tilt[row], gain, caution
                )
        return highest if valid else np.nan

    scalar = from_dtype(np.dtype(real))
    return njit((_input(np.float32), _input(real), *_OUTPUTS, *[scalar] * 6), **OPTIONS)(loop)


def beta_columns(real: Real) -> Any:
    """`beta_derivatives` for small blocks, as one call that returns two weighted columns.

    It keeps the GIL, since handing that over would take longer than the work. The result is empty
    if a label or margin is not valid.
    """
    return _beta_columns(real, beta_derivatives(real))


@_once
def _beta_columns(real: Real, fill: Any) -> Any:
    def columns(y: Any, margin: Any, weight: Any, constants: Any) -> Any:
        a, b, log_scale, flat, gain, caution, gradient_factor, hessian_factor = constants
        out = np.empty((2, margin.size), np.float32)
        settings = real(a), real(b), real(log_scale), real(flat), real(gain), real(caution)
        if np.isnan(fill(y, margin.astype(real), out[0], out[1], *settings)):
            return np.empty((2, 0), np.float32).T
        for row in range(margin.size):
            own = weight[row] if weight.size else np.float32(1)
            out[0, row] *= own * gradient_factor
            out[1, row] *= own * hessian_factor
        return out.T

    singles, doubles = _input(np.float32), _input(np.float64)
    return njit((singles, doubles, singles, doubles), error_model="numpy")(columns)


@_once
def general_derivatives() -> tuple[Any, Any]:
    """The loops that run before and after a user's weight function."""
    exp, _ = elementary_functions(np.float64)
    derivatives = _row_derivatives(np.float64)
    ceiling = np.exp(LARGEST_LOG_TILT)

    def before(margin: Any, edge: Any, odds: Any, q: Any) -> Any:
        """Fills exp(-|margin|) and q, which stops at the edge. Counts the rows not within it."""
        least, outside = exp(-edge), 0
        for row in range(margin.size):
            odds[row] = exp(-abs(margin[row]))
        for row in range(margin.size):
            outside += not abs(margin[row]) <= edge
            bounded = larger(odds[row], least)
            q[row] = (bounded if margin[row] < 0 else 1.0) / (1.0 + bounded)
        return outside

    def after(
        y: Any,
        margin: Any,
        odds: Any,
        q: Any,
        weight: Any,
        gradient: Any,
        hessian: Any,
        scale: Any,
        flat: Any,
        gain: Any,
        caution: Any,
    ) -> Any:
        """Fills the unweighted derivatives for the tilt scale * weight q (1-q) + flat.

        Returns the largest weight q (1-q), or NaN if a label is not valid.
        """
        highest, valid = 0.0, True
        for row in range(margin.size):
            label: Any = np.float64(y[row])
            valid &= (label >= 0) & (label <= 1)
            tilt = weight[row] * q[row] * (1 - q[row])
            highest = larger(highest, tilt)
            tilt = flat - larger(-scale * tilt, -ceiling)
            gradient[row], hessian[row] = derivatives(
                margin[row], odds[row], label, tilt, gain, caution
            )
        return highest if valid else np.nan

    doubles, scratch, scalar = _input(np.float64), types.float64[::1], types.float64
    return (
        njit((doubles, scalar, scratch, scratch), **OPTIONS)(before),
        njit((_input(np.float32), *[doubles] * 4, *_OUTPUTS, *[scalar] * 4), **OPTIONS)(after),
    )


@_once
def table_lookup() -> Any:
    """Each row's loss from cubics[label, cell]; NaN where the table has no answer."""

    def loop(y: Any, margin: Any, cubics: Any, start: Any, density: Any, value: Any) -> None:
        for row in range(margin.size):
            position, label = (margin[row] - start) * density, y[row]
            value[row] = np.nan
            if (position >= 0) & (position < cubics.shape[1]) & (label >= 0) & (label <= 1):
                cell, whole = np.uint64(np.int64(position)), np.uint64(np.int64(label))
                x = position - np.int64(position)
                total = 0.0
                for power in range(4):
                    total = total * x + cubics[whole, cell, power]
                if label != np.int64(label):  # a soft label, read above as 0
                    other = 0.0
                    for power in range(4):
                        other = other * x + cubics[1, cell, power]
                    total += label * (other - total)
                value[row] = total

    doubles, scalar = _input(np.float64), types.float64
    signature = (doubles, doubles, _input(np.float64, 3), scalar, scalar, types.float64[::1])
    return njit(signature, **OPTIONS)(loop)
