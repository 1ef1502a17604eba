import pickle

import numpy as np
import pytest
import sklearn
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score, cross_validate
from support import held_as, logistic_data

from boostloss import (
    AbsoluteDeviation,
    BetaLoss,
    BrierScore,
    CostLoss,
    LogLoss,
    Misclassification,
    entropy,
    expected_loss,
    mean_score,
    regret,
    scorer,
    skill_score,
)

RULES = [CostLoss(0.3), LogLoss(), BrierScore(), Misclassification(), AbsoluteDeviation()]


@pytest.mark.parametrize("n_classes", [None, 2, 4])
def test_conventional_scales_equal_scikit_learns(n_classes):
    generator = np.random.default_rng(0)
    table = generator.dirichlet(np.ones(n_classes or 2), 200)
    y, weight = generator.integers(n_classes or 2, size=200), generator.random(200)
    forecast = table if n_classes else table[:, 1]
    for rule, expected in [
        (LogLoss(), metrics.log_loss(y, forecast, sample_weight=weight)),
        (BrierScore(), metrics.brier_score_loss(y, forecast, sample_weight=weight)),
        (Misclassification(), metrics.zero_one_loss(y, table.argmax(1), sample_weight=weight)),
    ]:
        assert mean_score(y, forecast, rule, sample_weight=weight) == pytest.approx(expected)
    expected = metrics.d2_log_loss_score(y, forecast, sample_weight=weight)
    assert skill_score(y, forecast, LogLoss(), sample_weight=weight) == pytest.approx(expected)


def test_cost_matrix_decides_by_least_expected_cost():
    rule = Misclassification(costs=[[0, 1, 1], [1, 0, 1], [10, 10, 0]])
    assert_array_equal(rule([0, 2, 1], [[0.8, 0, 0.2], [0.95, 0, 0.05], [0, 1, 0]]), [1, 10, 0])
    y, q = np.tile([0, 1], 3), np.repeat([0.2, 0.3, 0.4], 2)
    assert_allclose(Misclassification(costs=[[0, 3], [7, 0]])(y, q), 10 * CostLoss(0.3)(y, q))


def test_certain_forecasts_give_limits():
    assert_array_equal(LogLoss()([0, 1, 0, 1], [0, 1, 1, 0]), [0, 0, np.inf, np.inf])
    assert mean_score([0, 1], [1, 1], LogLoss(), sample_weight=[0, 1]) == 0
    assert_array_equal(expected_loss(LogLoss(), [0, 1, 0.5], [0, 1, 0]), [0, 0, np.inf])
    assert_array_equal(entropy(LogLoss(), [0, 1]), 0)


@pytest.mark.parametrize("rule", RULES, ids=repr)
def test_input_as_people_hold_it(rule):
    columns = np.array([0.0, 1, 1, 0]), np.array([0.125, 0.25, 0.5, 0.75]), np.array([1.0, 2, 0, 4])
    expected = np.average(rule(*columns[:2]), weights=columns[2])
    for y, q, weight in zip(*map(held_as, columns), strict=True):
        assert mean_score(y, q, rule, sample_weight=weight) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("y", "probability", "rule", "message"),
    [
        ([0, 1], [[0.5, 0.5]] * 2, CostLoss(0.3), r"\[:, 1\]"),
        ([0, 3], [[0.2, 0.3, 0.5]] * 2, LogLoss(), "0 to 2; found 3"),
        ([0, 1], [[0.2, 0.3, 0.4]] * 2, BrierScore(), "sum to 1"),
        ([0, 1], [[0.2, 0.3, 0.5]] * 2, Misclassification(costs=np.eye(2)), "for 2 classes"),
        ([0, 1], [-1.2, 3], BrierScore(), "margins"),
        ([0, 1], [0.2, 0.3], metrics.log_loss, "one value per row"),
        ([0, 1], [0.2, 0.3], lambda y, q: np.full(2, np.nan), "returned NaN"),
    ],
)
def test_bad_input_is_named(y, probability, rule, message):
    with pytest.raises(ValueError, match=message):
        mean_score(y, probability, rule)


def test_a_rule_cannot_change_the_callers_arrays():
    def careless(y, probability):
        probability -= y
        return probability**2

    probability = np.array([0.25, 0.5])
    assert mean_score([0, 1], probability, careless) == 0.15625
    assert_array_equal(probability, [0.25, 0.5])


def test_skill_of_a_loss_too_small_for_floats():
    X, y, _ = logistic_data()
    q = LogisticRegression().fit(X, y).predict_proba(X)[:, 1]
    with pytest.raises(ValueError, match="too small for floats"):
        mean_score(y, q, BetaLoss(30_000, 70_000))
    assert scorer(BetaLoss(30_000, 70_000))(LogisticRegression().fit(X, y), X, y) < -1e-4
    narrow, hard = (skill_score(y, q, rule) for rule in (BetaLoss(30_000, 70_000), CostLoss(0.3)))
    assert narrow == pytest.approx(hard, abs=0.01)
    with pytest.raises(ValueError, match="one class"):
        skill_score([1, 1], [0.5, 0.6], BrierScore())


@given(st.floats(0, 1), st.floats(0, 1))
def test_expected_loss_entropy_and_regret(eta, q):
    assert entropy(BrierScore(), eta) == pytest.approx(eta * (1 - eta), abs=1e-12)
    assert regret(BrierScore(), eta, q) == pytest.approx((eta - q) ** 2, abs=1e-12)
    assert regret(BetaLoss(1, 1), eta, q) == pytest.approx((eta - q) ** 2 / 2, abs=1e-12)
    assert entropy(AbsoluteDeviation(), eta) == pytest.approx(min(eta, 1 - eta))


def test_scorer_aims_at_the_named_class():
    X, y, weight = logistic_data()
    labels = np.where(y, "bad", "good")
    model = LogisticRegression().fit(X, labels)
    score = pickle.loads(pickle.dumps(scorer(CostLoss(0.3), pos_label="bad")))
    expected = mean_score(y, model.predict_proba(X)[:, 0], CostLoss(0.3), sample_weight=weight)
    assert score(model, X, labels, sample_weight=weight) == pytest.approx(-expected)
    with pytest.raises(ValueError, match="Set pos_label"):
        scorer(CostLoss(0.3))(model, X, labels)
    with pytest.raises(ValueError, match="unknown labels, 'ugly'"):
        score(model, X, np.where(y, "bad", "ugly"))


def test_scorer_for_several_classes():
    X, y, _ = logistic_data()
    labels = np.array(["a", "b", "c"])[y + (X[:, 4] > 0)]
    own, theirs = (
        cross_val_score(LogisticRegression(), X, labels, scoring=scoring)
        for scoring in (scorer(LogLoss()), "neg_log_loss")
    )
    assert_allclose(own, theirs)


def test_scorer_gets_weights_in_a_search_and_by_routing():
    X, y, weight = logistic_data()
    scoring = {"own": scorer(BrierScore()), "theirs": "neg_brier_score"}
    search = GridSearchCV(LogisticRegression(), {"max_iter": [100]}, scoring=scoring, refit=False)
    results = search.fit(X, y, sample_weight=weight).cv_results_
    assert_allclose(results["mean_test_own"], results["mean_test_theirs"])
    with sklearn.config_context(enable_metadata_routing=True):
        model = LogisticRegression().set_fit_request(sample_weight=True)
        routed = cross_validate(
            model, X, y, scoring=scoring["own"], params={"sample_weight": weight}
        )
    assert_allclose(routed["test_score"].mean(), results["mean_test_theirs"])
