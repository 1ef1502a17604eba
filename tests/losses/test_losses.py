"""The contract that every loss meets, and scaling and mixing."""

import copy
import dataclasses
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.integrate import quad
from scipy.special import expit
from support import LOSSES, held_as

from boostloss import BetaLoss

MARGINS = np.array([-4.1, -1.2, -0.93, -0.7, -0.5, 0.3, 2.2])
every_loss = pytest.mark.parametrize("loss", LOSSES, ids=repr)


@every_loss
@pytest.mark.parametrize("y", [0, 0.25, 1])
def test_derivatives_match_finite_differences(loss, y):
    loss, step = loss.normalized(), 1e-5
    for function, derivative in [(loss.value, loss.gradient), (loss.gradient, loss.exact_hessian)]:
        numerical = (function(y, MARGINS + step) - function(y, MARGINS - step)) / (2 * step)
        assert_allclose(derivative(y, MARGINS), numerical, rtol=1e-5, atol=1e-7)


@every_loss
def test_hessian_is_the_expected_exact_hessian(loss):
    q = expit(MARGINS)
    assert_allclose(loss.hessian(MARGINS), loss.weight(q) * (q * (1 - q)) ** 2, rtol=1e-10)
    assert_allclose(loss.hessian(MARGINS), loss.exact_hessian(q, MARGINS), rtol=1e-9)


@every_loss
def test_partial_losses_are_integrals_of_the_weight(loss):
    options = {"points": [0.2, 0.3, 0.4], "epsabs": 0}
    rise = quad(lambda t: t * loss.weight(t), 0.1, 0.6, **options)[0]
    fall = quad(lambda t: (1 - t) * loss.weight(t), 0.1, 0.6, **options)[0]
    assert_allclose([loss(0, 0.6) - loss(0, 0.1), loss(1, 0.1) - loss(1, 0.6)], [rise, fall], 1e-7)


@every_loss
def test_extremes_give_limits(loss):
    assert_array_equal(loss([0, 1], [0, 1]), 0)
    margin = np.array([-np.inf, -1e4, -700, -40, -30, 0, 30, 40, 700, 1e4, np.inf])
    for y, direction in [(0, 1), (1, -1)]:
        values = loss.value(y, margin)[::direction]
        assert (values[1:] >= values[:-1] * (1 - 1e-12)).all()
        assert not np.isnan(loss.gradient(y, margin)).any()
    assert (loss.hessian(margin) >= 0).all()


@every_loss
def test_pickles_hold_parameters_only(loss):
    expected = loss.normalized().value(1, MARGINS)
    stored = pickle.dumps(loss)
    assert len(stored) < 600
    assert pickle.loads(stored) == loss == copy.deepcopy(loss)
    assert_array_equal(pickle.loads(stored).normalized().value(1, MARGINS), expected)


@every_loss
def test_no_parameter_can_be_changed(loss):
    loss = copy.copy(loss)
    for parameter in dataclasses.fields(loss):
        with pytest.raises(dataclasses.FrozenInstanceError):
            setattr(loss, parameter.name, 1)


def test_input_as_people_hold_it():
    loss, y, q = BetaLoss(6, 14), np.array([0.0, 1, 1, 0]), np.array([0.125, 0.25, 0.5, 0.75])
    for labels, probability in zip(held_as(y), held_as(q), strict=True):
        assert_array_equal(loss(labels, q), loss(y, q))
        assert_array_equal(loss(y.astype(bool), probability), loss(y, q))


@pytest.mark.parametrize(
    ("y", "probability", "message"),
    [
        ([-1, 1], [0.5, 0.5], "labels.*-1, 1"),
        (["no", "yes"], [0.5, 0.5], "labels.*'no', 'yes'"),
        ([0, None], [0.5, 0.5], "missing"),
        ([0, 1], [0.5, np.nan], "NaN"),
        ([0, 1], [-2, 0.5], "margins"),
        ([0, 1], [0.5], "Lengths differ"),
        ([], [], "empty"),
        ([0, 1], [[0.5, 0.5], [0.5, 0.5]], r"\[:, 1\]"),
    ],
)
def test_bad_input_is_named(y, probability, message):
    with pytest.raises(ValueError, match=message):
        BetaLoss(1, 3)(y, probability)


def test_scaling_and_mixing():
    first, second = BetaLoss(1, 3), BetaLoss(2, 2)
    mixed = np.float64(2) * first + second / 4
    assert_allclose(
        mixed.value(1, MARGINS), 2 * first.value(1, MARGINS) + second.value(1, MARGINS) / 4
    )
    masses = np.array([2 / 3, 1 / 24])
    assert mixed.cutoff == pytest.approx(masses @ [0.25, 0.5] / masses.sum())
    assert (first + BetaLoss.log_loss()).cutoff == 0.25
    assert repr(mixed) == "2 * BetaLoss(a=1, b=3) + 0.25 * BetaLoss(a=2, b=2)"
    with pytest.raises(ValueError, match="positive"):
        -1 * first


def test_sum_adds_losses_and_no_other_number():
    first, second = BetaLoss(1, 3), BetaLoss(2, 2)
    assert sum([first, second]) == first + second
    assert sum([first]) == first
    with pytest.raises(TypeError):
        1 + first


def test_an_enormous_width_gives_log_loss():
    loss = BetaLoss.from_cutoff(0.3, width=1e200)
    assert loss.cutoff == 0.3
    assert_allclose(loss.value(1, MARGINS), -np.log(expit(MARGINS)))


def test_normalized_has_log_loss_curvature_at_its_peak():
    for a, b in [(0, 0), (6, 14), (30_000, 70_000)]:
        q = (a + 1) / (a + b + 2)
        assert BetaLoss(a, b).normalized().hessian(np.log(q / (1 - q))) == pytest.approx(
            q * (1 - q)
        )
