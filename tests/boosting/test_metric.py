import pickle
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit
from support import LOSSES, held_as

import boostloss
from boostloss import BetaLoss, BrierScore, CostLoss, ProperLoss

pytestmark = pytest.mark.usefixtures("each_backend")
metric = partial(boostloss.metric, predictions="margin")
beta_metric = partial(boostloss.beta_metric, predictions="margin")

generator = np.random.default_rng(0)
MARGIN = np.append(generator.normal(-1, 3, 40_000), [-25, 25, 16, -16])
Y = generator.choice([0, 0.25, 1], len(MARGIN))
WEIGHT = generator.choice([0, 0.5, 3], len(MARGIN))


@pytest.mark.parametrize("loss", LOSSES, ids=repr)
def test_is_the_weighted_mean_of_the_normalized_loss(loss):
    expected = np.average(loss.normalized().value(Y, MARGIN), weights=WEIGHT)
    assert metric(loss)(Y, MARGIN, WEIGHT) == pytest.approx(expected, rel=1e-6)
    from_probability = metric(loss, predictions="probability")(Y, expit(MARGIN), WEIGHT)
    assert from_probability == pytest.approx(expected, rel=1e-4)


@settings(max_examples=25)
@given(st.floats(-0.99, 5000), st.floats(-0.99, 5000), st.floats(-20, 20))
def test_accurate_even_when_the_mean_is_tiny(a, b, margin):
    expected = BetaLoss(a, b).normalized().value(1, margin)
    assert beta_metric(a, b)([1], [margin]) == pytest.approx(expected, rel=1e-6, abs=0)


@pytest.mark.parametrize(("a", "b"), [(1, 3), (6, 14), (60, 140), (9, 1), (1, 49), (3, 57)])
def test_survives_rounding_to_six_decimals(a, b):
    assert 0.01 < beta_metric(a, b)(generator.binomial(1, expit(MARGIN)), MARGIN) < 1


def test_blend():
    parts = beta_metric(6, 14)(Y, MARGIN), beta_metric(0, 0)(Y, MARGIN)
    assert beta_metric(6, 14, blend=0.1)(Y, MARGIN) == pytest.approx(np.dot([0.9, 0.1], parts))


@pytest.mark.parametrize("rule", [CostLoss(0.3), BrierScore()])
def test_other_rules_keep_their_scale(rule):
    expected = np.average(rule(Y, expit(MARGIN)), weights=WEIGHT)
    assert pickle.loads(pickle.dumps(metric(rule)))(Y, MARGIN, WEIGHT) == pytest.approx(expected)


def test_the_scale_is_never_guessed():
    within_unit_interval = np.array([0.2, 0.9])
    assert beta_metric(0, 0)([1, 1], within_unit_interval) == pytest.approx(
        -np.log(expit(within_unit_interval)).mean()
    )
    with pytest.raises(ValueError, match="predictions='probability' or 'margin'"):
        boostloss.beta_metric(0, 0)([1, 1], within_unit_interval)
    with pytest.raises(ValueError, match="margins"):
        beta_metric(0, 0, predictions="probability")([1, 1], [0.2, 1.5])


def test_a_rounded_probability_is_not_infinitely_wrong():
    assert 10 < beta_metric(0, 0, predictions="probability")([0], np.ones(1, np.float32)) < 20


def test_names_are_safe():
    def precision_like(y, probability):
        return y

    assert metric(precision_like).name == "mean_precision_like"
    assert beta_metric(-0.5, 2).name == "beta_-0.5_2"
    for name in ("my metric", "a:b", "precision", "map", "auc2", ""):
        with pytest.raises(ValueError, match="XGBoost"):
            beta_metric(1, 3, name=name)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([-1, 1], [0, 0]), "labels"),
        (([0, 1], [0, np.nan]), "NaN"),
        (([0, 1], [0, 0], [0, 0]), "total sample_weight is zero"),
        (([0, 1], [0, 0], [1, -1]), "negative"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        beta_metric(6, 14)(*arguments)


def test_input_as_people_hold_it():
    columns = Y[:50], MARGIN[:50].astype(np.float32).astype(float), WEIGHT[:50]
    for held in zip(*map(held_as, columns), strict=True):
        assert beta_metric(6, 14)(*held) == beta_metric(6, 14)(*columns)


def test_a_new_loss_from_a_changed_function_gets_its_own_table():
    def omega(t):
        return t < edge

    for edge in (0.3, 0.6):  # noqa: B007
        loss = ProperLoss(omega)
        assert metric(loss)([0], [0.0]) == pytest.approx(loss.normalized().value(0, 0.0))
