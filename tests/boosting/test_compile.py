"""The compiled loop and NumPy's, each against plain arithmetic and against the other."""

import sys
import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from support import LOSSES, run_python

import boostloss
from boostloss import BetaLoss, beta_objective, objective
from boostloss.boosting.derivatives import derivatives_of
from boostloss.boosting.kernels import backends, simd, with_llvm, with_numpy
from boostloss.boosting.kernels.backends import run
from boostloss.boosting.kernels.formulas import hard_losses, soft_losses
from boostloss.boosting.kernels.namespace import WIDTH
from boostloss.boosting.kernels.tables import _loss_table
from boostloss.datasets import make_changing_roles

NO_CONSTANTS = np.zeros(1)

generator = np.random.default_rng(0)
MARGIN = np.append(generator.normal(-1, 4, 20_000), [0, -16, 16, -100, 100, 1e4, -3e38])
Y = generator.choice([0, 0.25, 1], len(MARGIN))
WEIGHT = generator.choice([0, 0.5, 3], len(MARGIN))


def test_the_compiler_is_in_use_here():
    assert backends.vector_compiler() is with_llvm


def shifted(xp, x, absent, amount):
    assert absent is None
    total = amount + xp.like(amount, x)
    return total, total


@pytest.mark.usefixtures("each_backend")
class TestEachBackend:
    @pytest.mark.parametrize("dtype", ["f4", "f8", ">f8", "f2", "i8", "u1", "?", "g"])
    @pytest.mark.parametrize("step", [1, 2, -1])
    def test_any_column_is_read_and_nothing_is_written_beyond_its_rows(self, dtype, step):
        for size in (0, 1, WIDTH - 1, WIDTH, WIDTH + 1, 3 * WIDTH + 5, 40_000):
            values = np.random.default_rng(size).uniform(0, 99, size * abs(step))
            values = values.astype(dtype)[::step]
            buffer, expected = np.full(size + 2, -1.0), values.astype(float) + 0.5
            largest = run(shifted, [values, None], np.array([0.5]), [buffer[1:-1]])
            assert_array_equal(buffer, np.pad(expected, 1, constant_values=-1))
            assert largest == expected.max(initial=-np.inf)

    @pytest.mark.parametrize("size", [5, 99])
    def test_columns_of_other_lengths_are_refused(self, size):
        with pytest.raises(ValueError, match="one value for each"):
            run(shifted, [np.ones(size - 1), None], NO_CONSTANTS, [np.empty(size)])

    def test_a_table_is_never_read_outside_its_rows(self):
        table = np.arange(8.0).reshape(2, 4)
        row, out = np.array([0.5, 1.5, 2, -1, 1e30, -np.inf, np.nan]), np.empty(7)
        run(
            lambda xp, t, x, _: (t.at(xp.floor(x), x), xp.like(x, 0)),
            [row],
            NO_CONSTANTS,
            [out],
            table,
        )
        expected = [np.polyval(table[0], 0.5), np.polyval(table[1], 1.5), *[np.nan] * 5]
        assert_array_equal(out, expected)


@pytest.mark.parametrize(("real", "error"), [(np.float32, 3e-7), (np.float64, 2e-15)])
def test_elementary_functions(real, error):
    x, fraction = np.linspace(-79, 79, 9999, dtype=real), np.geomspace(1e-30, 1, 9999, dtype=real)
    out = np.empty((2, 9999), real)
    run(lambda xp, x, u, _: (xp.exp(x), xp.log1p(u), x), [x, fraction], NO_CONSTANTS, list(out))
    assert_allclose(out, [np.exp(x.astype(float)), np.log1p(fraction.astype(float))], error)


def test_a_formula_may_not_mix_precisions():
    with pytest.raises(TypeError, match="mixed precisions"):
        run(lambda xp, x, c: (x + c, x), [np.ones(9, np.float32)], NO_CONSTANTS, [np.empty(9)])


def assert_backends_agree(formula, columns, constants, table, n_outputs, rtol):
    outputs, summaries = np.empty((2, n_outputs, len(MARGIN)), np.float32), []
    for backend, own in zip((with_llvm, with_numpy), outputs, strict=True):
        summaries.append(backend.run(formula, columns, constants, list(own), table))
    # Where q is near a soft label, the gradient is a difference of nearly equal numbers.
    is_hard = columns[0] % 1 == 0
    assert_allclose(*outputs[:, :, is_hard], rtol=rtol, atol=1e-16)
    assert_allclose(*outputs, rtol=rtol, atol=1e-6)
    assert summaries[0] == pytest.approx(summaries[1], rel=rtol, abs=1e-5)


@pytest.mark.parametrize("loss", LOSSES, ids=repr)
@pytest.mark.parametrize(("real", "weighted"), [(np.float32, False), (np.float64, True)])
def test_the_backends_agree_on_every_formula(loss, real, weighted):
    y, margin = Y.astype(np.float32), MARGIN.astype(real)
    derivatives = derivatives_of(loss, 0.1 if weighted else 0)
    kernel = derivatives.kernel(derivatives.no_lift, derivatives.steps.at(0.05))
    columns = [y, margin, WEIGHT.astype(np.float32) if weighted else None]
    assert_backends_agree(kernel.formula, columns, kernel.constants, kernel.table, 2, 1e-4)
    density, table = _loss_table(derivatives.normalized)
    for formula, labels in ((hard_losses, y.round()), (soft_losses, y)):
        assert_backends_agree(formula, [labels, margin], np.array([density], float), table, 1, 1e-6)


@given(st.floats(-0.999, 3000), st.floats(-0.999, 3000))
def test_the_backends_agree_at_any_parameters(a, b):
    derivatives = derivatives_of(BetaLoss(a, b), 0)
    kernel = derivatives.kernel(derivatives.no_lift, derivatives.steps.at(0))
    assert_backends_agree(kernel.formula, [Y, MARGIN, None], kernel.constants, None, 2, 1e-4)


def test_catboosts_objective_needs_no_compiler(monkeypatch):
    pytest.importorskip("catboost")
    obj, rows = boostloss.catboost.objective(BetaLoss(5, 13)), (MARGIN[:99], Y[:99], WEIGHT[:99])
    compiled = obj.calc_ders_range(*rows)
    obj = boostloss.catboost.objective(BetaLoss(5, 13))
    monkeypatch.setattr(backends, "vector_compiler", lambda: None)
    monkeypatch.delattr(with_llvm, "_compiled")
    assert_allclose(obj.calc_ders_range(*rows), compiled, rtol=1e-4, atol=1e-12)


@pytest.fixture
def unchecked_compiler(monkeypatch):
    """As in a new process."""
    monkeypatch.setattr(backends, "_failures", [])
    caches = backends._checked_compiler, with_llvm._compiled
    for cache in caches:
        cache.cache_clear()
    yield
    for cache in caches:
        cache.cache_clear()


def test_a_compiler_that_gives_wrong_results_is_not_used(unchecked_compiler, monkeypatch):
    monkeypatch.setattr(simd, "log1p", lambda x: x)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for loss in (BetaLoss(1, 3), BetaLoss(6, 14)):
            gradient, _ = objective(loss)(Y[:99], MARGIN[:99])
    (warning,) = caught
    assert "other results than NumPy" in str(warning.message)
    expected = loss.normalized().gradient(Y[:99], MARGIN[:99])
    assert_allclose(gradient, expected, rtol=1e-4, atol=1e-12)


NO_LLVMLITE = "sys.modules['llvmlite'] = None"
# This is what systemd's MemoryDenyWriteExecute=yes does. It needs Linux 6.3.
NO_EXECUTABLE_MEMORY = "ctypes.CDLL(None).prctl(65, 1, 0, 0, 0) and sys.exit(print('cannot'))"
USE_EVERYTHING = """
import ctypes, sys, warnings
{}
import lightgbm, xgboost, boostloss as bl
X, y, _ = bl.datasets.make_changing_roles(500, random_state=0)
loss = bl.BetaLoss(6, 14)
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    gradient = bl.objective(loss)(y, X[:, 0])[0]
    xgboost.train({{}}, xgboost.DMatrix(X, y), 2, obj=bl.objective(loss + bl.BetaLoss(1, 1)))
    bl.TailoredClassifier(lightgbm.LGBMClassifier(n_estimators=3, n_jobs=1), cutoff=0.3).fit(X, y)
    bl.TailoredLinearClassifier(cutoff=0.3).fit(X, y)
print(*gradient[:20])
print(*(each.message for each in caught if "boostloss" in str(each.message)), sep="\\n")
"""


def lines_printed_by(code):
    if NO_EXECUTABLE_MEMORY in code and sys.platform != "linux":
        pytest.skip("needs Linux")
    printed = run_python(code).splitlines()
    if printed == ["cannot"]:
        pytest.skip("this kernel cannot deny executable memory")
    return printed


def test_a_process_may_give_up_executable_memory_after_it_has_compiled():
    printed = lines_printed_by(
        "import ctypes, sys, boostloss\n"
        "boostloss.beta_objective(6, 14)([1], [0])\n"
        f"{NO_EXECUTABLE_MEMORY}\n"
        "print(boostloss.beta_objective(0, 0)([1], [0])[0][0])"
    )
    assert printed == ["-0.5"]


@pytest.mark.parametrize("obstacle", [NO_LLVMLITE, NO_EXECUTABLE_MEMORY], ids=["import", "memory"])
def test_everything_works_without_the_compiler_after_one_warning(obstacle):
    gradient, warning = lines_printed_by(USE_EVERYTHING.format(obstacle))
    assert "uses NumPy" in warning
    assert "times as long" in warning
    X, y, _ = make_changing_roles(500, random_state=0)
    expected = beta_objective(6, 14)(y, X[:, 0])[0][:20]
    assert_allclose(np.array(gradient.split(), float), expected, rtol=1e-4)
