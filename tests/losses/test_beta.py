import csv
from decimal import Decimal

import mpmath
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit
from support import DATA

from boostloss import BetaLoss

parameters = st.floats(-0.999, 300)


def test_reference_table():
    rows = list(csv.DictReader((DATA / "beta_reference.csv").read_text().splitlines()))
    assert len(rows) == 240
    for row in rows:
        loss, margin = BetaLoss(float(row["a"]), float(row["b"])), float(row["margin"])
        fisher = loss.hessian(margin)
        assert_allclose(fisher, float(row["hess_fisher"]), rtol=1e-10, atol=1e-310)
        for y in (0, 1):
            assert_allclose(loss.value(y, margin), float(row[f"loss_y{y}"]), 1e-10, 1e-310)
            assert_allclose(loss.gradient(y, margin), float(row[f"grad_y{y}"]), 1e-10, 1e-310)
            exact = float(row[f"hess_exact_y{y}"])
            assert_allclose(loss.exact_hessian(y, margin), exact, 1e-10, 1e-12 * fisher + 1e-310)
            logarithm = float(Decimal(row[f"loss_y{y}"]).ln())  # also where float64 underflows
            assert_allclose(loss._log_partial(y, np.array([margin])), logarithm, 0, 1e-10)


@given(parameters, parameters, st.floats(-45, 45))
def test_agrees_with_mpmath(a, b, margin):
    with mpmath.workdps(60):
        q, p = 1 / (1 + mpmath.exp(-mpmath.mpf(margin))), mpmath.mpf(a) + 1
        expected = q**p / p * mpmath.hyp2f1(p, 1 - mpmath.mpf(round(b, 6)), p + 1, q)
    assert_allclose(BetaLoss(a, round(b, 6)).value(0, margin), float(expected), 1e-10, 1e-310)


@pytest.mark.parametrize(("a", "b"), [(1e5, 1e5), (2, 1e5), (1e5, -0.5), (1e5, 0.5), (-0.9, 1e5)])
def test_accurate_at_the_upper_limit(a, b):
    loss = BetaLoss(a, b).normalized()
    peak, width = np.log((a + 1) / (b + 1)), np.sqrt(1 / (a + 1) + 1 / (b + 1))
    edges = peak + width * np.linspace(-2, 2, 41)
    nodes, weights = np.polynomial.legendre.leggauss(20)
    for y in (0, 1):
        half = np.diff(edges)[0] / 2
        area = sum(
            half * weights @ loss.gradient(y, left + half * (nodes + 1)) for left in edges[:-1]
        )
        assert_allclose(np.diff(loss.value(y, edges[[0, -1]])), area, rtol=1e-8)


@given(parameters, parameters, st.floats(-700, 700))
def test_symmetry(a, b, margin):
    assert BetaLoss(a, b).value(1, margin) == BetaLoss(b, a).value(0, -margin)


def test_named_cases():
    margin = np.linspace(-30, 30, 61)
    assert_allclose(BetaLoss.log_loss().value(1, margin), np.logaddexp(0, -margin), rtol=1e-12)
    assert_allclose(BetaLoss.brier().value(0, margin), expit(margin) ** 2 / 2, rtol=1e-12)
    assert_allclose(BetaLoss.exponential().value(1, margin), 2 * np.exp(-margin / 2), rtol=1e-12)


def test_tends_to_half_the_misclassification_loss():
    errors = []
    for size in (10, 100, 1000, 100_000):
        loss = BetaLoss(size, size).normalized()
        values = loss(1, [0.3, 0.49, 0.5, 0.51, 0.7]) / (loss(1, 0) + loss(0, 1))
        errors.append(np.abs(values - [0.5, 0.5, 0.25, 0, 0]).max())
    assert errors == sorted(errors, reverse=True)
    assert errors[-1] < 1e-3


@pytest.mark.parametrize("value", [-1, -2, np.nan, np.inf, 100_001])
def test_parameters_outside_the_domain(value):
    with pytest.raises(ValueError, match="b must be greater than -1 and at most 100,000"):
        BetaLoss(1, value)


@given(st.floats(0.01, 0.99), st.floats(0.001, 0.99))
def test_from_cutoff_matches_moments(cutoff, share):
    variance = share * cutoff * (1 - cutoff)
    loss = BetaLoss.from_cutoff(cutoff, variance=variance)
    assert_allclose(stats.beta(loss.a, loss.b).stats("mv"), [cutoff, variance], rtol=1e-9)
    loss = BetaLoss.from_cutoff(cutoff, variance=share / 12, match="mode")
    assert (loss.a - 1) / (loss.a + loss.b - 2) == pytest.approx(cutoff)
    assert stats.beta(loss.a, loss.b).var() == pytest.approx(share / 12)
    assert loss.cutoff == cutoff


@pytest.mark.parametrize("cutoff", [0.001, 0.02, 0.3, 0.5, 0.9])
def test_default_width_is_mild_at_every_cutoff(cutoff):
    from scipy.special import polygamma

    loss = BetaLoss.from_cutoff(cutoff)
    assert min(loss.a, loss.b) > 1
    assert 0.7 < np.sqrt(polygamma(1, [loss.a, loss.b]).sum()) < 0.85


def test_from_costs():
    assert BetaLoss.from_costs(fp=3, fn=7) == BetaLoss.from_cutoff(0.3)
    with pytest.raises(ValueError, match="fn must be positive"):
        BetaLoss.from_costs(fp=3, fn=0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cutoff": 30}, "between 0 and 1"),
        ({"variance": 0.3}, "below 0.21"),
        ({"variance": 0.1, "match": "mode"}, "below 0.0833"),
        ({"variance": 1e-9}, "at least 1.47e-06"),
        ({"width": 1e-4}, "at least 0.00577"),
        ({"width": 1, "variance": 0.01}, "not both"),
        ({"match": "median"}, "'mean' or 'mode'"),
    ],
)
def test_impossible_requests_say_what_is_possible(options, message):
    with pytest.raises(ValueError, match=message):
        BetaLoss.from_cutoff(**{"cutoff": 0.3} | options)
