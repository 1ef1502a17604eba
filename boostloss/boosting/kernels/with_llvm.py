"""Turn a formula on `Lanes` into a compiled loop over arrays, and run it.

LLVM gets code that is already vectorised, and takes some hundredths of a second over it. That is
less than importing a compiler for Python would take, so nothing is cached on disk.
"""

import ctypes
import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from llvmlite import binding, ir

from boostloss.boosting.kernels import simd
from boostloss.boosting.kernels.namespace import WIDTH, CannotCompileError, Formula
from boostloss.boosting.kernels.simd import ELEMENTS, Cubics, Lanes, Real, larger, pick
from boostloss.data.checks import Array

_WORD = ir.IntType(8 * ctypes.sizeof(ctypes.c_void_p))
_LANE = ir.IntType(32)
_QUICK_ROWS = 2048  # For so few rows, handing over the GIL would take longer than the work.


class _Layout(NamedTuple):
    """What a loop is compiled for."""

    present: tuple[bool, ...]  # Which columns are not None.
    # These are the scalar types of those columns, then of the outputs.
    reals: tuple[Any, ...]
    constants: tuple[Any, int]  # This is the constants' type and number.
    table: tuple[Any, int] | None  # This is the table's type and number of rows.


def run(
    formula: Formula,
    columns: Sequence[Array | None],
    constants: Array,
    outputs: Sequence[Array],
    table: Array | None,
) -> float:
    """Run a formula as compiled code. `backends.run` has checked the arrays."""
    n_rows = len(outputs[0])
    if not n_rows:
        return -math.inf
    if n_rows < WIDTH:  # So few rows are repeated until they fill the lanes.
        repeated = [None if column is None else np.resize(column, WIDTH) for column in columns]
        results = [np.empty(WIDTH, output.dtype) for output in outputs]
        largest = run(formula, repeated, constants, results, table)
        for output, result in zip(outputs, results, strict=True):
            output[:] = result[:n_rows]
        return largest
    arrays = [*(column for column in columns if column is not None), *outputs]
    layout = _Layout(
        tuple([column is not None for column in columns]),
        tuple([array.dtype.type for array in arrays]),
        (constants.dtype.type, len(constants)),
        None if table is None else (table.dtype.type, len(table)),
    )
    keeping_gil, releasing_gil = _compiled(formula, layout)
    loop = keeping_gil if n_rows <= _QUICK_ROWS else releasing_gil
    return float(loop(n_rows, constants, table, *arrays))


def unchecked(formula: Formula, columns: Sequence[Real | None], constants: Array) -> Any:
    """Return the bare loop for columns of these types and two float32 outputs. It keeps the GIL.

    Call it with (n_rows, constants, None, *columns, *outputs). All must be contiguous, and have
    n_rows >= WIDTH rows.
    """
    present = tuple(real is not None for real in columns)
    reals = (*filter(None, columns), np.float32, np.float32)
    settings = constants.dtype.type, len(constants)
    return _compiled(formula, _Layout(present, reals, settings, None))[0]


@functools.cache
def _compiled(formula: Formula, layout: _Layout) -> list[Any]:
    """Return the loop as two functions: one that keeps the GIL, and one that releases it."""
    _check_assumptions()
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    machine = binding.Target.from_triple(binding.get_process_triple()).create_target_machine(
        binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten(), jit=True
    )
    code = binding.parse_assembly(str(_loop(formula, layout)))
    engine = binding.create_mcjit_compiler(code, machine)
    engine.finalize_object()
    arrays: list[type] = [ctypes.py_object] * (2 + len(layout.reals))
    functions = [
        kind(ctypes.c_double, ctypes.c_ssize_t, *arrays)(engine.get_function_address("loop"))
        for kind in (ctypes.PYFUNCTYPE, ctypes.CFUNCTYPE)
    ]
    for function in functions:
        vars(function)["engine"] = engine  # It owns the machine code.
    return functions


def _check_assumptions() -> None:
    """Check for executable memory and NumPy's array layout, without which compiled code crashes."""
    try:
        binding.check_jit_execution()
    except OSError as error:
        raise CannotCompileError("this process may not have executable memory") from error
    array = np.empty(1)
    if ctypes.c_void_p.from_address(id(array) + object.__basicsize__).value != array.ctypes.data:
        raise CannotCompileError("NumPy's arrays are not laid out as expected")


def _loop(formula: Formula, layout: _Layout) -> ir.Module:
    """Build the LLVM module of ``double loop(n_rows, constants, table, *columns, *outputs)``."""
    present, reals, constants, table = layout
    module = ir.Module()
    module.triple = binding.get_process_triple()
    kind = ir.FunctionType(ir.DoubleType(), [_WORD] * (3 + len(reals)))
    function = ir.Function(module, kind, "loop")
    entry, body, end = (function.append_basic_block() for _ in range(3))
    builder = ir.IRBuilder(entry)
    n_rows, constants_array, table_array, *arrays = function.args
    numbers = _broadcast(builder, _data_of(builder, constants_array), *constants)
    tables = [] if table is None else [Cubics(_data_of(builder, table_array), table[1], table[0])]
    starts = [
        builder.inttoptr(_data_of(builder, array), ELEMENTS[real].as_pointer())
        for array, real in zip(arrays, reals, strict=True)
    ]
    last_row = builder.sub(n_rows, _WORD(WIDTH))
    builder.branch(body)

    builder.position_at_end(body)
    row, before = builder.phi(_WORD), builder.phi(numbers[0].value.type)
    places = (_vector_at(builder, start, row) for start in starts)
    inputs = [
        Lanes(builder, builder.load(next(places), align=1)) if is_present else None
        for is_present in present
    ]
    *results, summary = formula(simd, *tables, *inputs, *numbers)
    for result, place, real in zip(results, places, reals[sum(present) :], strict=True):
        builder.store(result.astype(real).value, place, align=1)
    largest = larger(numbers[0].like(summary), Lanes(builder, before))
    # The last step goes back over some rows, rather than past the end.
    ahead = builder.add(row, _WORD(WIDTH))
    following = builder.select(builder.icmp_signed("<", ahead, last_row), ahead, last_row)
    row.incomings += [(_WORD(0), entry), (following, body)]
    before.incomings += [(largest.like(-math.inf).value, entry), (largest.value, body)]
    builder.cbranch(builder.icmp_signed("<", row, last_row), body, end)

    builder.position_at_end(end)
    # The lanes are compared with their rotations by 1, 2, 4 and so on, until each has the largest.
    for power in range(WIDTH.bit_length() - 1):
        turned = pick(builder, largest.value, largest.value, range(2**power, 2**power + WIDTH))
        largest = larger(largest, largest.holding(turned))
    builder.ret(builder.extract_element(largest.astype(np.float64).value, _LANE(0)))
    return module


def _data_of(builder: ir.IRBuilder, array: ir.Value) -> ir.Value:
    """Load an array's PyArray_DATA, which is the first field after the object's header."""
    field = builder.add(array, _WORD(object.__basicsize__))
    return builder.load(builder.inttoptr(field, _WORD.as_pointer()))


def _vector_at(builder: ir.IRBuilder, start: ir.Value, row: ir.Value) -> ir.Value:
    vector = ir.VectorType(start.type.pointee, WIDTH)
    return builder.bitcast(builder.gep(start, [row]), vector.as_pointer())


def _broadcast(builder: ir.IRBuilder, address: ir.Value, real: Real, count: int) -> list[Lanes]:
    vector = builder.inttoptr(address, ir.VectorType(ELEMENTS[real], count).as_pointer())
    values = builder.load(vector, align=1)
    return [Lanes(builder, pick(builder, values, values, [k] * WIDTH)) for k in range(count)]
