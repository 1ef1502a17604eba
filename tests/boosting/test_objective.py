"""The objective against the float64 core, without a host."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logit
from support import LOSSES, held_as, window

from boostloss import BetaLoss, CostLoss, ProperLoss, beta_objective, objective
from boostloss.boosting.derivatives import blended
from boostloss.boosting.steps import steps_for

pytestmark = pytest.mark.usefixtures("each_backend")

generator = np.random.default_rng(0)
MARGIN = generator.normal(-1, 3, 3000).astype(np.float32)
Y = generator.choice([0, 0.25, 1], 3000)
WEIGHT = generator.choice([0, 0.5, 3], 3000)


def spike(t):
    """It is narrower than a cell of the objective's table."""
    return 1.0 + 5 * (np.abs(t - 0.3) < 2e-6)


def assert_positive_multiple(actual, expected, rtol=1e-4):
    largest = np.abs(expected).argmax()
    factor = actual[largest] / expected[largest]
    assert factor > 0
    assert_allclose(actual, factor * expected, rtol=rtol, atol=1e-6 * abs(actual[largest]))
    return factor


@pytest.mark.parametrize("loss", LOSSES, ids=repr)
@pytest.mark.parametrize("blend", [0, 0.1])
def test_gradient_is_a_multiple_of_the_loss_gradient(loss, blend):
    gradient, hessian = objective(loss, blend=blend)(Y, MARGIN, WEIGHT)
    target = loss.normalized()
    if blend:
        target = (1 - blend) * target + blend * BetaLoss.log_loss()
    factor = assert_positive_multiple(gradient, WEIGHT * target.gradient(Y, MARGIN))
    assert 0.1 < factor < 1.001
    assert gradient.dtype == hessian.dtype == np.float32

    # The Hessian is the largest of three terms, as docs/method.md says.
    expected = target.hessian(MARGIN)
    floor = np.sqrt(expected * BetaLoss.log_loss().hessian(MARGIN))
    caution = steps_for(target).hessian_floor * np.abs(target.gradient(Y, MARGIN))
    damped = np.max([expected, floor, caution], axis=0)
    assert_allclose(hessian, factor * WEIGHT * damped, rtol=3e-4, atol=1e-9)


@pytest.mark.parametrize(("cutoff", "longest"), [(0.3, 1 / 1.2), (0.1, 1 / 3.4), (0.9, 1 / 3.4)])
def test_no_row_asks_for_a_long_step(cutoff, longest):
    gradient, hessian = objective(BetaLoss.from_cutoff(cutoff, width=0.4))(Y, MARGIN)
    assert np.abs(gradient / hessian).max() == pytest.approx(longest, rel=0.1)


@pytest.mark.parametrize("blend", [0, 0.1])
def test_a_cutoff_label_does_not_change_the_steps(blend):
    plain, labelled = BetaLoss(2, 18), BetaLoss(2, 18, cutoff=1e-4)
    assert steps_for(blended(labelled, blend)) == steps_for(blended(plain, blend))
    assert_array_equal(*(objective(loss, blend=blend)(Y, MARGIN) for loss in (plain, labelled)))


@given(st.floats(-0.999, 3000), st.floats(-0.999, 3000), st.sampled_from([0, 0.02, 1]))
def test_kernel_at_any_parameters(a, b, blend):
    target = BetaLoss(a, b).normalized()
    expected = (1 - blend) * target.gradient(Y, MARGIN) + blend * BetaLoss(0, 0).gradient(Y, MARGIN)
    assert_positive_multiple(beta_objective(a, b, blend=blend)(Y, MARGIN)[0], expected, 3e-4)


def test_log_loss_is_left_exactly_as_it_is():
    gradient, hessian = beta_objective(0, 0)(Y, MARGIN)
    assert_allclose(gradient, BetaLoss(0, 0).gradient(Y, MARGIN), rtol=1e-7)
    assert_allclose(hessian, BetaLoss(0, 0).hessian(MARGIN), rtol=1e-7)


@pytest.mark.parametrize("loss", [*LOSSES, BetaLoss(1e5, 1e5), BetaLoss(-0.99, -0.99)], ids=repr)
@pytest.mark.parametrize("margin", [[-1e4, -100, 0, 100, 1e4], [1e4] * 5, [-100] * 5, [3e38] * 5])
def test_extreme_margins_stay_finite(loss, margin):
    for y in (np.zeros(5), np.ones(5)):
        gradient, hessian = objective(loss)(y, margin, np.full(5, 1e6))
        assert np.isfinite([gradient, hessian]).all()
        assert (hessian > 0).all()


@pytest.mark.parametrize("blend", [0, 1e-9])
def test_rows_far_from_the_cutoff_are_rescaled_by_one_factor(blend):
    margin, y = np.linspace(0, 0.05, 50), np.arange(50) % 2
    gradient, _ = beta_objective(60, 140, blend=blend)(y, margin)
    expected = BetaLoss(60, 140).normalized().gradient(y, margin)
    assert_positive_multiple(gradient, expected + blend * BetaLoss(0, 0).gradient(y, margin))
    assert np.abs(gradient).max() > 0.02


def test_rows_of_no_weight_do_not_cancel_the_lift():
    obj = beta_objective(60, 140)
    assert_array_equal(obj([1, 1], [0, -0.85], [1, 0])[0], [obj([1], [0.0])[0][0], 0])


def test_a_loss_that_is_flat_at_every_row_moves_as_log_loss_does():
    gradient, _ = objective(ProperLoss(window))([0, 1], [0.0, 0.0])
    assert gradient[0] == -gradient[1] > 0


@pytest.mark.parametrize("obj", [beta_objective(6, 14), objective(ProperLoss(window))])
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([-1, 1], [0, 0]), "labels.*-1, 1"),
        (([1, 2], [0, 0]), "labels.*1, 2"),
        (([np.nan, 1], [0, 0]), "labels.*nan"),
        (([0, 1], [0, np.nan]), "margins are not finite"),
        (([0, 1], [0, np.inf]), "margins are not finite"),
        (([0, 1], [0, 0], [1, -1]), "negative"),
        (([0, 1], [0, 0], [1, np.nan]), "NaN"),
        (([0, 1], [0, 0], [1]), "Lengths differ"),
        (([0, 1], np.zeros((2, 3))), "binary"),
    ],
)
def test_bad_input_is_named(obj, arguments, message):
    with pytest.raises(ValueError, match=message):
        obj(*arguments)


def test_bad_options_are_named():
    with pytest.raises(TypeError, match="no gradient"):
        objective(CostLoss(0.3))
    with pytest.raises(ValueError, match="blend"):
        beta_objective(1, 3, blend=2)
    with pytest.raises(ValueError, match="n_threads"):
        beta_objective(1, 3, n_threads=0)


def test_input_as_people_hold_it():
    obj, columns = beta_objective(6, 14), (Y[:50], MARGIN[:50].astype(float), WEIGHT[:50])
    for held in zip(*map(held_as, columns), strict=True):
        assert_array_equal(obj(*held), obj(*columns))


@pytest.mark.parametrize("loss", [*LOSSES[3:], ProperLoss(spike, breakpoints=[0.3])], ids=repr)
def test_every_row_is_accurate_however_small_its_gradient(loss):
    around_features = logit([0.2, 0.3, 0.4])[:, None] + np.linspace(-2e-5, 2e-5, 400)
    margin = np.append(np.linspace(-20, 20, 20_000), around_features)
    gradient, _ = objective(loss)(np.ones_like(margin), margin)
    expected = loss.normalized().gradient(1, margin)
    assert_allclose(gradient, expected, rtol=5e-5, atol=1e-30)


def test_omega_is_evaluated_only_where_it_jumps():
    evaluated = []

    def omega(t):
        evaluated.extend(t)
        return window(t)

    obj = objective(ProperLoss(omega))
    obj(Y, MARGIN)
    evaluated.clear()
    obj(Y, MARGIN)
    assert 0 < len(evaluated) < 30
    assert np.abs(np.abs(np.array(evaluated) - 0.3) - 0.1).max() < 0.002


@pytest.mark.parametrize("loss", [BetaLoss(6, 14), ProperLoss(window)], ids=repr)
def test_a_row_without_weight_may_have_any_margin(loss):
    results = objective(loss)([1, 1, 1], [-0.8, np.nan, np.inf], [1, 0, 0])
    assert_array_equal(results, np.pad(objective(loss)([1], [-0.8]), [(0, 0), (0, 2)]))
