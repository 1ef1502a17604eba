"""The compiled loop and its arithmetic, against NumPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from boostloss.boosting._compile import run
from boostloss.boosting._simd import WIDTH, exp, floor, log1p

NO_CONSTANTS = np.zeros(1)


def shifted(x, absent, amount):
    assert absent is None
    return amount + x, amount + x


@given(
    st.integers(0, 3 * WIDTH + 1),
    st.sampled_from(["f4", "f8", ">f8", "f2", "i8", "u1", "?", "g"]),
    st.sampled_from([1, 2, -1]),
)
def test_any_column_is_read_and_nothing_is_written_beyond_its_rows(size, dtype, step):
    values = np.random.default_rng(size).uniform(0, 99, size * abs(step)).astype(dtype)[::step]
    buffer, expected = np.full(size + 2, -1.0), values.astype(float) + 0.5
    largest = run(shifted, [values, None], np.array([0.5]), [buffer[1:-1]])
    assert_array_equal(buffer, [-1, *expected, -1])
    assert largest == expected.max(initial=-np.inf)


@pytest.mark.parametrize("size", [5, 99])
def test_columns_of_other_lengths_are_refused(size):
    with pytest.raises(ValueError, match="one value for each"):
        run(shifted, [np.ones(size - 1), None], NO_CONSTANTS, [np.empty(size)])


@pytest.mark.parametrize(("real", "error"), [(np.float32, 3e-7), (np.float64, 2e-15)])
def test_elementary_functions(real, error):
    x, fraction = np.linspace(-79, 79, 9999, dtype=real), np.geomspace(1e-30, 1, 9999, dtype=real)
    out = np.empty((2, 9999), real)
    run(lambda x, u, _: (exp(x), log1p(u), x), [x, fraction], NO_CONSTANTS, list(out))
    assert_allclose(out, [np.exp(x.astype(float)), np.log1p(fraction.astype(float))], error)


def test_a_table_is_never_read_outside_its_rows():
    table = np.arange(8.0).reshape(2, 4)
    row, out = np.array([0.5, 1.5, 2, -1, 1e30, -np.inf, np.nan]), np.empty(7)
    run(lambda t, x, _: (t.at(floor(x), x), x), [row], NO_CONSTANTS, [out], table)
    assert_array_equal(out, [np.polyval(table[0], 0.5), np.polyval(table[1], 1.5), *[np.nan] * 5])
