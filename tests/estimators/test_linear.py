import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from support import LOSSES, logistic_data

from boostloss import BetaLoss, CostLoss, TailoredLinearClassifier
from boostloss.datasets import make_fanning_contours

X, Y, WEIGHT = logistic_data()
LOSS = BetaLoss(6, 14)


def parameters(model):
    return np.append(model.coef_, model.intercept_)


def logistic(C=np.inf):
    return LogisticRegression(C=C, solver="newton-cholesky", tol=1e-12)


@pytest.mark.parametrize("l2", [0, 25])
@pytest.mark.parametrize("pos_label", [0, 1])
def test_log_loss_is_logistic_regression(l2, pos_label):
    own = TailoredLinearClassifier(BetaLoss(0, 0), l2=l2, pos_label=pos_label).fit(X, Y, WEIGHT)
    expected = logistic(1 / l2 if l2 else np.inf).fit(X, Y, WEIGHT)
    assert_allclose(parameters(own), parameters(expected), atol=1e-8)
    assert_allclose(own.predict_proba(X), expected.predict_proba(X), atol=1e-8)


@pytest.mark.parametrize("loss", LOSSES, ids=repr)
def test_descends_to_a_local_minimum_below_the_logistic_fit(loss):
    design, scaled = np.column_stack([X, np.ones(len(X))]), loss.normalized()

    def value(coefficients):
        penalty = coefficients[:-1] @ coefficients[:-1] / 2 / WEIGHT.sum()
        return np.average(scaled.value(Y, design @ coefficients), weights=WEIGHT) + penalty

    model = TailoredLinearClassifier(loss, l2=1).fit(X, Y, WEIGHT)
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
    expected = TailoredLinearClassifier(LOSS).fit(X, Y).predict_proba(X)
    model = TailoredLinearClassifier(LOSS).fit(awkward, Y)
    assert_allclose(model.predict_proba(awkward), expected, atol=1e-6)
    assert model.coef_[0, -1] == 0


@pytest.mark.parametrize("loss", [BetaLoss(0, 0), LOSS, BetaLoss(-0.5, -0.5), BetaLoss(600, 1400)])
def test_separable_data_warns_and_separates(loss):
    y = X[:, 0] > 0.2
    with pytest.warns(ConvergenceWarning, match="separable"):
        model = TailoredLinearClassifier(loss).fit(X, y)
    assert (model.predict(X) == y).all()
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
