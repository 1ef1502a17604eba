import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.exceptions import ConvergenceWarning
from support import LOSSES, logistic_data, logistic_regression

from boostloss import BetaLoss, CostLoss, TailoredLinearClassifier
from boostloss.datasets import make_changing_roles, make_fanning_contours

X, Y, WEIGHT = logistic_data()
LOSS = BetaLoss(6, 14)


def parameters(model):
    return np.append(model.coef_, model.intercept_)


def logistic(l2=0):
    return logistic_regression(l2, solver="newton-cholesky", tol=1e-12)


@pytest.mark.parametrize("l2", [0, 25])
@pytest.mark.parametrize("pos_label", [0, 1])
def test_log_loss_is_logistic_regression(l2, pos_label):
    own = TailoredLinearClassifier(BetaLoss(0, 0), l2=l2, pos_label=pos_label).fit(X, Y, WEIGHT)
    expected = logistic(l2).fit(X, Y, WEIGHT)
    assert_allclose(parameters(own), parameters(expected), atol=1e-8)
    assert_allclose(own.predict_proba(X), expected.predict_proba(X), atol=1e-8)


@pytest.mark.parametrize("loss", LOSSES, ids=repr)
def test_descends_to_a_local_minimum_below_the_logistic_fit(loss):
    design, scaled = np.column_stack([X, np.ones(len(X))]), loss.normalized()

    def value(coefficients):
        penalty = coefficients[:-1] @ coefficients[:-1] / 2 / WEIGHT.sum()
        return np.average(scaled.value(Y, design @ coefficients), weights=WEIGHT) + penalty

    model = TailoredLinearClassifier(loss, l2=1, calibrate=False).fit(X, Y, WEIGHT)
    assert (np.diff(model.loss_curve_) <= 0).all()
    assert model.loss_curve_[-1] == pytest.approx(value(parameters(model)))
    assert model.loss_curve_[-1] <= value(parameters(logistic(1).fit(X, Y, WEIGHT))) + 1e-12
    polished = minimize(value, parameters(model), options={"maxiter": 3})
    assert polished.fun > model.loss_curve_[-1] - 1e-7


def test_removes_most_excess_cost_on_fanning_contours():
    X_test, _, truth = make_fanning_contours(100_000, random_state=100)
    cost, excess = CostLoss(0.3), np.zeros(2)
    for seed in range(20):
        X, y, _ = make_fanning_contours(4000, random_state=seed)
        for index, model in enumerate([logistic(), TailoredLinearClassifier(LOSS)]):
            q = model.fit(X, y).predict_proba(X_test)[:, 1]
            excess[index] += (cost(truth, q) - cost(truth, truth)).mean()
    assert excess[1] < 0.15 * excess[0]


def test_scale_offset_and_collinearity_do_not_change_the_model():
    awkward = X * [1e-200, 1e200, 1, 1e-6, 1] + [0, 0, 1e7, 0, 0]
    awkward = np.column_stack([awkward, 2 * X[:, 4] - X[:, 3], np.full(len(X), 0.1)])
    expected = TailoredLinearClassifier(LOSS, calibrate=False).fit(X, Y).predict_proba(X)
    model = TailoredLinearClassifier(LOSS, calibrate=False).fit(awkward, Y)
    assert_allclose(model.predict_proba(awkward), expected, atol=1e-6)
    assert model.coef_[0, -1] == 0


@pytest.mark.parametrize("loss", [BetaLoss(0, 0), LOSS, BetaLoss(-0.5, -0.5), BetaLoss(600, 1400)])
def test_separable_data_warns_and_separates(loss):
    y = X[:, 0] > 0.2
    with pytest.warns(ConvergenceWarning, match="separable"):
        model = TailoredLinearClassifier(loss).fit(X, y)
    assert (model.predict(X) == y).mean() > 0.98
    assert np.isfinite(parameters(model)).all()


def test_one_separating_category_warns_and_a_penalty_mends_it():
    features = np.column_stack([X, (Y == 1) & (X[:, 4] > 2)])
    with pytest.warns(ConvergenceWarning, match="separable"):
        TailoredLinearClassifier(LOSS).fit(features, Y)
    assert 0 < TailoredLinearClassifier(LOSS, l2=1).fit(features, Y).coef_[0, -1] < 5


def test_too_few_steps_warn():
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        TailoredLinearClassifier(LOSS, max_iter=1).fit(X, Y)


def test_small_and_narrow_never_gives_nan():
    for seed in range(30):
        X, y, weight = logistic_data(10 + 3 * seed, intercept=0, seed=seed)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model = TailoredLinearClassifier(BetaLoss(2 + 5 * seed, 20)).fit(X, y, weight)
        assert np.isfinite(model.predict_proba(X)).all()


def test_many_rows_give_the_fit_of_their_weights():
    repeated = TailoredLinearClassifier(LOSS).fit(np.tile(X, (80, 1)), np.tile(Y, 80))
    assert_allclose(
        parameters(repeated), parameters(TailoredLinearClassifier(LOSS).fit(X, Y)), atol=1e-5
    )


def truly_logistic(n_rows, n_features, seed, intercept=-2.2):
    generator = np.random.default_rng(seed)
    X = generator.normal(size=(n_rows, n_features))
    truth = expit(intercept + 1.5 * X[:, 0] + 0.5 * X[:, 1])
    return X, generator.binomial(1, truth), truth


def true_cost(model, X, truth, cutoff):
    return CostLoss(cutoff)(truth, model.predict_proba(X)[:, 1]).mean()


@pytest.mark.parametrize(("scale", "l2", "repeats"), [(1, 0, 1), (1e6, 0, 3), (1e-6, 1e-22, 1)])
def test_a_fit_that_runs_away_is_penalised_and_says_so(scale, l2, repeats):
    messages = set()
    for seed, (n_features, cutoff) in enumerate([(10, 0.01)] * 3 + [(2, 0.3), (5, 0.1), (10, 0.9)]):
        X, y, _ = truly_logistic(2000, n_features, seed)
        model = TailoredLinearClassifier(BetaLoss.from_cutoff(cutoff), l2=l2, calibrate=False)
        with warnings.catch_warnings(record=True, action="always") as caught:
            model.fit(np.tile(X * scale, (repeats, 1)), np.tile(y, repeats))
        assert np.abs(model.coef_ * scale).max() < 10
        assert n_features == 10 or not caught
        messages |= {str(warning.message).partition(":")[0] for warning in caught}
    assert any("diverged" in message for message in messages)


@pytest.mark.parametrize(("n_rows", "seed"), [(1000, 22), (1000, 38), (2000, 16), (2000, 79)])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_steep_fit_keeps_its_good_boundary(n_rows, seed):
    X, y, _ = make_fanning_contours(n_rows, random_state=seed)
    X_test, _, truth = make_fanning_contours(50_000, random_state=100)
    steep, plain = TailoredLinearClassifier(LOSS).fit(X, y), logistic().fit(X, y)
    assert true_cost(steep, X_test, truth, 0.3) < 0.97 * true_cost(plain, X_test, truth, 0.3)


def test_extreme_log_odds_that_the_data_support_do_not_warn():
    X, _, _ = truly_logistic(20_000, 2, seed=0)
    y = np.random.default_rng(1).binomial(1, expit(20 * X[:, 0]))
    assert TailoredLinearClassifier(LOSS).fit(X, y).coef_[0, 0] == pytest.approx(20, rel=0.2)


@pytest.mark.parametrize(
    ("n_rows", "n_features", "cutoff"),
    [(200, 2, 0.03), (500, 5, 0.9), (2000, 10, 0.01), (1000, 20, 0.3), (5000, 5, 0.1)],
)
def test_default_is_logistic_regression_where_that_is_true(n_rows, n_features, cutoff):
    X, y, _ = truly_logistic(n_rows, n_features, seed=n_rows)
    weight = np.ceil(np.random.default_rng(0).lognormal(6, 0.5, n_rows))
    model = TailoredLinearClassifier(cutoff=cutoff).fit(X, y, weight)
    assert model.loss_ == BetaLoss.log_loss()
    assert_allclose(parameters(model), parameters(logistic().fit(X, y, weight)), atol=1e-6)


@pytest.mark.parametrize("truly_linear", [True, False])
def test_default_chooses_alike_from_weights_repeats_and_rescaled_weights(truly_linear):
    X, y, _ = (
        truly_logistic(3000, 6, 0) if truly_linear else make_fanning_contours(6000, random_state=0)
    )
    counts = np.random.default_rng(0).integers(0, 4, len(y)) * 5
    shuffled = np.random.default_rng(1).permutation(np.repeat(np.arange(len(y)), counts))
    first, *others = (
        TailoredLinearClassifier(cutoff=0.3, calibrate=False).fit(*data)
        for data in [(X[shuffled], y[shuffled]), (X, y, counts), (X, y, counts * 1e-9)]
    )
    assert first.report_.tailored != truly_linear
    for other in others:
        assert other.loss_ == first.loss_
        assert_allclose(parameters(other), parameters(first), atol=1e-5)


def test_default_keeps_the_gain_where_the_model_is_wrong():
    X_test, _, truth = make_fanning_contours(50_000, random_state=100)
    best, excess = CostLoss(0.3)(truth, truth).mean(), np.zeros(2)
    for seed in range(5):
        X, y, _ = make_fanning_contours(4000, random_state=seed)
        for index, model in enumerate([logistic(), TailoredLinearClassifier(cutoff=0.3)]):
            excess[index] += true_cost(model.fit(X, y), X_test, truth, 0.3) - best
    assert excess[1] < 0.35 * excess[0]


def test_default_penalises_a_logistic_fit_that_runs_away():
    X, y, _ = truly_logistic(200, 50, seed=0)
    X_test, _, truth = truly_logistic(10_000, 50, seed=1)
    with pytest.warns(ConvergenceWarning, match="light penalty"):
        model = TailoredLinearClassifier(cutoff=0.03).fit(X * 1000, y)
    reference = true_cost(logistic(1).fit(X, y), X_test, truth, 0.03)
    assert true_cost(model, X_test * 1000, truth, 0.03) < 1.1 * reference


@pytest.mark.parametrize(
    "options", [{"cutoff": 1e-6}, {"cutoff": 1 - 1e-9}, {"loss": BetaLoss(1e-300, 1e-300)}]
)
def test_extreme_settings_give_logistic_regression(options):
    model = TailoredLinearClassifier(**options).fit(X, Y)
    assert_allclose(parameters(model), parameters(logistic().fit(X, Y)), atol=1e-6)


def test_a_wide_fit_passes_its_saddle_points_quickly():
    """Fisher scoring alone needs over 100 steps here, and ends with a ConvergenceWarning."""
    X = np.random.default_rng([2, 1]).normal(size=(4000, 60))
    X[:, :4], y, _ = make_changing_roles(len(X), random_state=2)
    loss = BetaLoss.from_cutoff(0.3, width=0.5)
    assert TailoredLinearClassifier(loss, l2=1, calibrate=False).fit(X, y).n_iter_ < 70


def test_a_column_of_categories_is_named():
    frame = pd.DataFrame({"x": X[:, 0], "home": pd.Categorical(np.where(X[:, 1] > 0, "a", "b"))})
    with pytest.raises(ValueError, match="'home' holds categories"):
        TailoredLinearClassifier().fit(frame, Y)


def test_missing_text_labels_are_counted():
    labels = np.where(Y, "bad", "good").astype(object)
    labels[:5] = None
    with pytest.raises(ValueError, match="5 of its labels are missing"):
        TailoredLinearClassifier(pos_label="bad").fit(X, labels)
