"""Elementary functions that LLVM can vectorise, which calls to libm prevent."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit
from numba.extending import intrinsic

# Fusing multiplies with adds is safe. Reassociation would undo the rounding trick in `exp`.
OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": {"contract"}}
inline = njit(forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True, **OPTIONS)


def _power_of_two(_: Any, shifted: Any) -> Any:
    """2^k, from a float whose lowest mantissa bits hold the integer k."""
    info = np.finfo(shifted.name)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        integer = ir.IntType(info.bits)
        biased = builder.add(builder.bitcast(arguments[0], integer), integer(info.maxexp - 1))
        return builder.bitcast(builder.shl(biased, integer(info.nmant)), arguments[0].type)

    return shifted(shifted), generate


def _larger(_: Any, first: Any, second: Any) -> Any:
    """max, without the care for NaN that keeps a running maximum from being vectorised."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = arguments[0].type
        function_type = ir.FunctionType(kind, [kind, kind])
        maximum = builder.module.declare_intrinsic("llvm.maxnum", [kind], function_type)
        return builder.call(maximum, arguments, fastmath=("nnan", "nsz"))

    return first(first, first), generate


power_of_two, larger = intrinsic(_power_of_two), intrinsic(_larger)


def _polynomial(coefficients: list[float]) -> Any:
    """A compiled polynomial, lowest power first, as two interleaved Horner chains."""

    def define(_: Any, x: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            (x,) = arguments
            square = builder.fmul(x, x)
            halves = []
            for half in (coefficients[::2], coefficients[1::2]):
                total = x.type(half[-1])
                for coefficient in half[-2::-1]:
                    total = builder.fadd(builder.fmul(total, square), x.type(coefficient))
                halves.append(total)
            return builder.fadd(halves[0], builder.fmul(halves[1], x))

        return x(x), generate

    return intrinsic(define)


def _interpolant(function: Callable[[Any], Any], low: float, high: float, degree: int) -> Any:
    series = np.polynomial.Chebyshev.interpolate(function, degree, [low, high])
    return series.convert(kind=np.polynomial.Polynomial).coef.tolist()


def elementary_functions(real: type[np.floating]) -> tuple[Any, Any]:
    """exp(x) for x < 80, which flushes to zero early, and log1p(x) for x in [0, 1]."""
    single = real is np.float32
    reach = math.log(2) / 2
    taylor = [1 / math.factorial(k) for k in range(1, 25)]
    atanh = [2 / (2 * k + 1) for k in range(40)]
    polyval = np.polynomial.polynomial.polyval
    # expm1(x) / x, and 2 atanh(s) / s as a function of s^2
    exp_series = _interpolant(lambda x: polyval(x, taylor), -reach, reach, 5 if single else 10)
    log_series = _interpolant(lambda x: polyval(x, atanh), 0, 1 / 9, 4 if single else 9)
    exp_polynomial, log_polynomial = _polynomial(exp_series), _polynomial(log_series)

    zero, one, two, log2_e = real(0), real(1), real(2), real(1 / math.log(2))
    ln2_high = real(0.693359375)  # It has few bits, so that its multiples are exact.
    ln2_low = real(-2.1219444005469058e-4)
    rounder = real(1.5 * 2 ** np.finfo(real).nmant)  # Adding it rounds to a whole number.
    lowest = real(-80 if single else -700)

    def exp(x: Any) -> Any:
        shifted = x * log2_e + rounder
        whole = shifted - rounder
        rest = x - whole * ln2_high - whole * ln2_low
        value = (one + rest * exp_polynomial(rest)) * power_of_two(shifted)
        return value if x > lowest else zero

    def log1p(x: Any) -> Any:
        ratio = x / (two + x)
        return ratio * log_polynomial(ratio * ratio)

    return inline(exp), inline(log1p)
