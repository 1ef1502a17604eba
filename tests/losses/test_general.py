import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import logit
from support import triangle, window

from boostloss import BetaLoss, ProperLoss


@pytest.mark.parametrize(
    ("a", "b"), [(0, 0), (1, 1), (-0.5, -0.5), (6, 14), (9, 1), (-0.99, 0.5), (2, -0.9), (20, 30)]
)
def test_reproduces_the_beta_family(a, b):
    general, beta = ProperLoss(lambda t: t ** (a - 1) * (1 - t) ** (b - 1)), BetaLoss(a, b)
    margin = np.linspace(-60, 60, 193) if a < 20 else np.linspace(-10, 10, 41)
    for y in (0, 1):
        assert_allclose(general.value(y, margin), beta.value(y, margin), rtol=1e-7, atol=1e-170)
        assert_allclose(general.gradient(y, margin), beta.gradient(y, margin), 1e-8, 1e-170)
        error = np.abs(general.exact_hessian(y, margin) - beta.exact_hessian(y, margin))
        assert (error <= 1e-6 * np.abs(beta.gradient(y, margin)) + 1e-170).all()
    assert general.cutoff == pytest.approx(beta.cutoff, abs=1e-6)
    assert_allclose(general.weight([0, 1]), beta.weight([0, 1]), rtol=1e-9)


@settings(max_examples=20)
@given(st.floats(0.001, 0.9), st.floats(0.001, 0.09))
def test_windows_anywhere(low, width):
    loss, q = ProperLoss(lambda t: (t > low) & (t < low + width)), np.linspace(0, 1, 2001)
    inside = np.clip(q, low, low + width)
    assert_allclose(loss(0, q), (inside**2 - low**2) / 2, atol=1e-12)
    assert_allclose(loss(1, q), ((1 - inside) ** 2 - (1 - low - width) ** 2) / 2, atol=1e-12)


def test_exact_hessian_beside_jumps_and_kinks():
    margin = logit(np.add.outer([0.2, 0.3, 0.4], [-1e-3, -1e-5, 1e-5, 1e-3]).ravel())
    for omega, derivative in [(window, np.zeros_like), (triangle, lambda t: np.sign(0.3 - t))]:
        expected = ProperLoss(omega, derivative=derivative).exact_hessian(1, margin)
        assert_allclose(ProperLoss(omega).exact_hessian(1, margin), expected, atol=1e-7)


@pytest.mark.parametrize(("width", "named"), [(1e-3, []), (2e-5, []), (1e-7, [0.3137])])
def test_narrow_peak_on_a_background(width, named):
    def omega(t):
        return 1 + np.exp(-(((t - 0.3137) / width) ** 2) / 2) / (width * math.sqrt(math.tau))

    assert ProperLoss(omega, breakpoints=named)(0, 1) == pytest.approx(0.5 + 0.3137, rel=1e-8)


@pytest.mark.parametrize(
    "omega", [lambda t: 1, lambda t: 1 if t > 0 else 0, lambda t: math.exp(0 * t), np.poly1d([1])]
)
def test_functions_as_people_write_them(omega):
    assert_allclose(ProperLoss(omega)(1, [0.2, 0.9]), [0.32, 0.005])


@pytest.mark.parametrize(
    ("omega", "message"),
    [
        (lambda t: t - 0.5, "not negative"),
        (lambda t: np.where(abs(t - 0.7) < 1e-3, -1, 1), "not negative"),
        (lambda t: np.sqrt(t - 0.5), "is nan"),
        (lambda t: t**-2, "not integrable at t=0"),
        (lambda t: (1 - t) ** -2.5, "not integrable at t=1"),
        (lambda t: 1 / (t**2 * (1 - np.log(t))), "not integrable at t=0"),
        (lambda t: 1 / abs(t - 0.3), "integrable"),
        (lambda t: (t - 0.61) ** -2, "integrable"),
        (lambda t: 0 * t, "positive somewhere"),
        (lambda t: t[:1], "one value per t"),
    ],
)
def test_invalid_weights_are_refused(omega, message):
    with pytest.raises(ValueError, match=message):
        ProperLoss(omega)
