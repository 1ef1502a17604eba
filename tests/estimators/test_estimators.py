"""What both classifiers promise."""

import pickle

import numpy as np
import polars as pl
import pytest
import sklearn
from lightgbm import LGBMClassifier
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from sklearn.utils.validation import check_is_fitted
from support import held_as, logistic_data
from xgboost import XGBClassifier

from boostloss import BetaLoss, CostLoss, TailoredClassifier, TailoredLinearClassifier

X, Y, WEIGHT = logistic_data(1200)
MODELS = {
    "lightgbm": TailoredClassifier(
        LGBMClassifier(n_estimators=10, min_child_samples=3), random_state=0
    ),
    "xgboost": TailoredClassifier(XGBClassifier(n_estimators=10, max_depth=3), random_state=0),
    "linear": TailoredLinearClassifier(),
}


def expected_failures(estimator):
    failures = {
        "check_classifiers_classes": "String labels need pos_label, which is never guessed."
    }
    if isinstance(estimator, TailoredClassifier) and isinstance(
        estimator.estimator, LGBMClassifier
    ):
        reason = "LightGBM's bins and leaf sizes count rows, so a weight is not a repeat."
        for kind in ("dense", "sparse"):
            failures[f"check_sample_weight_equivalence_on_{kind}_data"] = reason
    return failures


@parametrize_with_checks(list(MODELS.values()), expected_failed_checks=expected_failures)
@pytest.mark.filterwarnings("ignore::UserWarning")  # tiny, separable data with labels 1 and 2
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.fixture(params=MODELS)
def model(request):
    return clone(MODELS[request.param]).set_params(cutoff=0.3)


def test_predicts_and_scores_at_the_cutoff(model):
    table = model.fit(X, Y).predict_proba(X)
    assert_allclose(table.sum(axis=1), 1)
    assert_array_equal(model.predict(X), table[:, 1] > 0.3)
    assert_array_equal(model.predict(X), model.decision_function(X) > 0)
    cost = np.average(CostLoss(0.3)(Y, table[:, 1]), weights=WEIGHT)
    assert model.score(X, Y, WEIGHT) == pytest.approx(-cost)
    in_money = clone(model).set_params(cutoff=None, fp=30, fn=70).fit(X, Y)
    assert in_money.score(X, Y, WEIGHT) == pytest.approx(-100 * cost)


def test_pos_label_decides_which_class_the_loss_aims_at(model):
    labels, expected = np.where(Y, "bad", "good"), clone(model).fit(X, Y)
    with pytest.raises(ValueError, match=r"'bad', 'good'.*Set pos_label"):
        model.fit(X, labels)
    with pytest.raises(ValueError, match="Set pos_label"):
        model.fit(X, Y + 1)
    model.set_params(pos_label="bad").fit(X, labels)
    assert_array_equal(model.predict_proba(X), expected.predict_proba(X)[:, ::-1])
    assert_array_equal(model.predict(X) == "bad", expected.predict(X))
    assert_array_equal(model.predict(X) == "good", model.decision_function(X) > 0)
    assert model.score(X, labels) == expected.score(X, Y)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.DataConversionWarning")
def test_labels_and_weights_as_people_hold_them(model):
    model.set_params(loss=BetaLoss(6, 14))
    weight = np.round(WEIGHT * 4) / 4
    expected = model.fit(X, Y, weight).predict_proba(X)
    for labels, held in zip([*held_as(Y), Y == 1], [*held_as(weight), weight], strict=True):
        assert_allclose(model.fit(X, labels, held).predict_proba(X), expected, atol=1e-12)


@pytest.mark.parametrize(
    ("options", "arguments", "message"),
    [
        ({"fp": 1, "fn": 2}, (Y,), "either cutoff, or both"),
        ({"cutoff": 30}, (Y,), "between 0 and 1"),
        ({"pos_label": "bad"}, (Y,), "not one of the classes"),
        ({"loss": "brier"}, (Y,), "loss must be"),
        ({}, (0 * Y,), "one class"),
        ({}, (Y + (X[:, 0] > 0),), "Only binary"),
        ({}, (np.where(Y, "a", None),), "missing"),
        ({}, (Y[1:],), "Lengths differ"),
        ({}, (Y, Y), "only one class"),
        ({}, (Y, -WEIGHT), "negative"),
    ],
)
def test_bad_input_is_named(model, options, arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        model.set_params(**options).fit(X, *arguments)


def test_grid_search_over_the_loss_fits_distinct_models(model):
    pipeline = make_pipeline(StandardScaler(), model)
    name = pipeline.steps[-1][0]
    grid = {f"{name}__loss": [BetaLoss(0, 0), BetaLoss(1, 3), BetaLoss(3, 1)]}
    if isinstance(model, TailoredClassifier):
        grid[f"{name}__estimator__max_depth"] = [1, 3]
    search = GridSearchCV(pipeline, grid, cv=2).fit(X, Y)
    scores = search.cv_results_["mean_test_score"]
    assert len(set(scores)) >= max(3, len(scores) - 1)  # hard costs can tie
    assert search.best_estimator_[-1].cutoff_ == 0.3
    assert_array_equal(pickle.loads(pickle.dumps(search)).predict_proba(X), search.predict_proba(X))


def test_a_search_whose_cost_moves_with_the_loss_is_refused(model):
    model.set_params(cutoff=None, loss=BetaLoss(1, 3)).fit(X, Y)
    assert model.cutoff_ == 0.25
    search = GridSearchCV(model, {"loss": [BetaLoss(1, 3), BetaLoss(1, 9)]}, error_score="raise")
    with pytest.raises(ValueError, match="different units"):
        search.fit(X, Y)


def test_metadata_routing(model):
    split = np.arange(800), np.arange(800, 1200)
    fitted = clone(model).fit(X[:800], Y[:800], WEIGHT[:800])
    with sklearn.config_context(enable_metadata_routing=True):
        model.set_fit_request(sample_weight=True).set_score_request(sample_weight=True)
        routed = cross_validate(model, X, Y, cv=[split], params={"sample_weight": WEIGHT})
    assert routed["test_score"][0] == fitted.score(X[800:], Y[800:], WEIGHT[800:])


@pytest.mark.parametrize("failure", [KeyboardInterrupt, ValueError])
def test_a_failed_fit_leaves_the_classifier_as_it_was(model, failure):
    class Failing:
        def __array__(self, *arguments, **options):
            raise failure

    def fail():
        with pytest.raises(failure):
            model.set_params(cutoff=0.6, pos_label="a").fit(
                X[:, :3], np.where(Y, "a", "b"), Failing()
            )

    fail()
    with pytest.raises(NotFittedError):
        check_is_fitted(model)
    expected = model.set_params(cutoff=0.3, pos_label=None).fit(X, Y).predict(X)
    fail()
    assert_array_equal(model.predict(X), expected)


def test_dates_are_refused(model):
    frame = pl.DataFrame({"x": X[:, 0], "day": np.arange(len(Y)).astype("datetime64[D]")})
    with pytest.raises(ValueError, match="'day' holds dates"):
        model.fit(frame, Y)
