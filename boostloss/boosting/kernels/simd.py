"""The vector compiler's namespace. Running a formula on `Lanes` writes it down as LLVM code."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from llvmlite import ir

from boostloss.boosting.kernels.namespace import WIDTH

_GROUP = 4  # Lanes that look up their cubics together. All at once would overflow the registers.

Real: TypeAlias = type[np.floating]
Operand: TypeAlias = "Lanes | float"

Operator: TypeAlias = "Callable[[Lanes, Operand], Lanes]"

ELEMENTS = {np.float32: ir.FloatType(), np.float64: ir.DoubleType()}
_INDEX = ir.IntType(32)


def _arithmetic(instruction: str, *, reflected: bool = False) -> Operator:
    def operator(self: Lanes, other: Operand) -> Lanes:
        operands = [self.value, self._beside(other).value]
        if reflected:
            operands.reverse()
        # Fusing multiplies with adds is safe. Reassociation would undo the rounding in `exp`.
        return self.holding(getattr(self.builder, instruction)(*operands, flags=["contract"]))

    return operator


def _comparison(symbol: str) -> Operator:
    def operator(self: Lanes, other: Operand) -> Lanes:
        return self.holding(
            self.builder.fcmp_ordered(symbol, self.value, self._beside(other).value)
        )

    return operator


@dataclass(frozen=True, eq=False)
class Lanes:
    """One number, or one truth value, for each of WIDTH rows. A comparison with NaN is false."""

    builder: ir.IRBuilder
    value: ir.Value

    __add__ = __radd__ = _arithmetic("fadd")
    __mul__ = __rmul__ = _arithmetic("fmul")
    __sub__, __rsub__ = _arithmetic("fsub"), _arithmetic("fsub", reflected=True)
    __truediv__, __rtruediv__ = _arithmetic("fdiv"), _arithmetic("fdiv", reflected=True)
    __lt__, __le__ = _comparison("<"), _comparison("<=")
    __gt__, __ge__ = _comparison(">"), _comparison(">=")

    def __and__(self, other: Lanes) -> Lanes:
        return self.holding(self.builder.and_(self.value, other.value))

    def __or__(self, other: Lanes) -> Lanes:
        return self.holding(self.builder.or_(self.value, other.value))

    def __neg__(self) -> Lanes:
        return self.holding(self.builder.fneg(self.value))

    def __abs__(self) -> Lanes:
        return _intrinsic("fabs", self)

    def __bool__(self) -> bool:
        raise TypeError("Rows cannot branch. Use where().")

    @property
    def real(self) -> Real:
        return np.float32 if self.value.type.element == ir.FloatType() else np.float64

    def holding(self, value: ir.Value) -> Lanes:
        return Lanes(self.builder, value)

    def like(self, other: Operand) -> Lanes:
        """Return a number, or other lanes, in the precision of these."""
        if isinstance(other, Lanes):
            return other.astype(self.real)
        return self.holding(self.value.type(float(other)))

    def _beside(self, other: Operand) -> Lanes:
        if isinstance(other, Lanes) and other.real is not self.real:
            raise TypeError("Back ends differ on mixed precisions. Use like().")
        return self.like(other)

    def astype(self, real: Real) -> Lanes:
        if real is self.real:
            return self
        convert = self.builder.fptrunc if real is np.float32 else self.builder.fpext
        return self.holding(convert(self.value, ir.VectorType(ELEMENTS[real], WIDTH)))


def _intrinsic(name: str, x: Lanes) -> Lanes:
    kind, module = x.value.type, x.builder.module
    symbol = f"llvm.{name}.v{WIDTH}f{np.finfo(x.real).bits}"
    function = module.globals.get(symbol) or ir.Function(
        module, ir.FunctionType(kind, [kind]), symbol
    )
    return x.holding(x.builder.call(function, [x.value]))


like = Lanes.like


def sqrt(x: Lanes) -> Lanes:
    return _intrinsic("sqrt", x)


def floor(x: Lanes) -> Lanes:
    return _intrinsic("floor", x)


def where(condition: Lanes, chosen: Lanes, otherwise: Operand) -> Lanes:
    other = chosen.like(otherwise)
    return chosen.holding(chosen.builder.select(condition.value, chosen.value, other.value))


def larger(first: Lanes, second: Operand) -> Lanes:
    return where(first > second, first, second)


def pick(
    builder: ir.IRBuilder, first: ir.Value, second: ir.Value, places: range | list[int]
) -> ir.Value:
    """Return these elements of two LLVM vectors that are laid end to end."""
    return builder.shuffle_vector(first, second, ir.VectorType(_INDEX, len(places))(list(places)))


def _power_of_two(shifted: Lanes) -> Lanes:
    """Return 2^k, from a float whose lowest mantissa bits hold the integer k."""
    builder, info = shifted.builder, np.finfo(shifted.real)
    integers = ir.VectorType(ir.IntType(info.bits), WIDTH)
    biased = builder.add(builder.bitcast(shifted.value, integers), integers(info.maxexp - 1))
    moved = builder.shl(biased, integers(info.nmant))
    return shifted.holding(builder.bitcast(moved, shifted.value.type))


def _series(x: Lanes, taylor: list[float], reach: tuple[float, float], degree: int) -> Lanes:
    """Evaluate a polynomial of low degree that is close to a Taylor series within ``reach``."""
    close = np.polynomial.Chebyshev.interpolate(np.polynomial.Polynomial(taylor), degree, reach)
    *lower, highest = np.real(close.convert(kind=np.polynomial.Polynomial).coef).tolist()
    total = x.like(highest)
    for coefficient in reversed(lower):
        total = total * x + coefficient
    return total


def exp(x: Lanes) -> Lanes:
    """Return exp(x) as 2^whole * exp(rest), where the rest is within log(2) / 2 of zero.

    Here and in `log1p`, the degrees give errors of a few roundings, which a test measures.
    """
    single = x.real is np.float32
    reach = math.log(2) / 2
    rounder = 1.5 * 2 ** np.finfo(x.real).nmant  # Adding it rounds to a whole number.
    shifted = x * (1 / math.log(2)) + rounder
    whole = shifted - rounder
    # log(2) is the difference of these two numbers. The first has few bits, so that its multiples
    # are exact (Cody and Waite's reduction).
    rest = x - whole * 0.693359375 + whole * 2.1219444005469058e-4
    taylor = [1 / math.factorial(k) for k in range(1, 25)]  # of expm1(x) / x
    growth = rest * _series(rest, taylor, (-reach, reach), 5 if single else 10)
    # A little below these limits, 2^whole would be too small for the precision's exponent.
    return where(x > (-80 if single else -700), (1 + growth) * _power_of_two(shifted), 0)


def log1p(x: Lanes) -> Lanes:
    ratio = x / (2 + x)  # log1p(x) is 2 atanh(ratio). For x up to 1, ratio^2 is at most 1/9.
    taylor = [2 / (2 * k + 1) for k in range(40)]  # of 2 atanh(s) / s, in powers of s^2
    return ratio * _series(ratio * ratio, taylor, (0, 1 / 9), 4 if x.real is np.float32 else 9)


@dataclass(frozen=True)
class Cubics:
    address: ir.Value
    n_rows: int
    real: Real

    def at(self, row: Lanes, x: Lanes) -> Lanes:
        builder, inside = row.builder, (row >= 0) & (row < self.n_rows)
        places = builder.fptosi(where(inside, row, 0).value, ir.VectorType(_INDEX, WIDTH))
        start = builder.inttoptr(self.address, ir.VectorType(ELEMENTS[self.real], 4).as_pointer())
        x = x.astype(self.real)
        groups = []
        for first in range(0, WIDTH, _GROUP):
            lanes = range(first, first + _GROUP)
            rows = [builder.extract_element(places, _INDEX(lane)) for lane in lanes]
            table = _joined(builder, [builder.load(builder.gep(start, [k]), align=1) for k in rows])
            part = x.holding(pick(builder, x.value, x.value, lanes))
            columns = [
                x.holding(pick(builder, table, table, range(k, 4 * _GROUP, 4))) for k in range(4)
            ]
            cubic = ((columns[0] * part + columns[1]) * part + columns[2]) * part + columns[3]
            groups.append(cubic.value)
        return where(inside, x.holding(_joined(builder, groups)), math.nan)


def _joined(builder: ir.IRBuilder, vectors: list[ir.Value]) -> ir.Value:
    """Concatenate LLVM vectors, whose number is a power of two."""
    while len(vectors) > 1:
        both = range(2 * vectors[0].type.count)
        pairs = zip(vectors[::2], vectors[1::2], strict=True)
        vectors = [pick(builder, first, second, both) for first, second in pairs]
    return vectors[0]
