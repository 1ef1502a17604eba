"""XGBoost 3.1 to 3.3 garble the names of categories outside ASCII. Spelling must not matter."""

import numpy as np
import pandas as pd
import pytest
import xgboost
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.frozen import FrozenEstimator

import boostloss
from boostloss import TailoredClassifier

GENERATOR = np.random.default_rng(0)
CODES, AMOUNT = GENERATOR.integers(-1, 4, 6000), GENERATOR.normal(size=6000)
Y = GENERATOR.binomial(1, expit(AMOUNT + np.array([2, 1, -2, -1, 0])[CODES]))
STORES_NAMES = hasattr(xgboost.DMatrix, "get_categories")


def frame(names):
    return pd.DataFrame({"amount": AMOUNT, "kind": pd.Categorical.from_codes(CODES, list(names))})


def fitted(X):
    """At this cutoff, decision_function is the margin."""
    estimator = xgboost.XGBClassifier(n_estimators=8, max_depth=2, n_jobs=1)
    return TailoredClassifier(estimator, cutoff=0.5, cv=2, random_state=0).fit(X, Y)


@pytest.fixture(scope="module")
def plain():
    return fitted(frame("abcd"))


@settings(max_examples=8, deadline=None, derandomize=True)
@given(st.lists(st.text("aé北δβ😀", min_size=1, max_size=3), min_size=4, max_size=4, unique=True))
@example(list("αβγδ"))
@example(list("甲乙丙丁"))
@example(["Köln", "München", "Bonn", "Ulm"])
def test_spelling_changes_nothing(plain, names):
    X, expected = frame(names), plain.decision_function(frame("abcd"))
    model = fitted(X)
    for column in ("rounds", "smoothed_cost"):
        assert model.candidates_[column] == plain.candidates_[column]
    assert_array_equal(model.decision_function(X), expected)
    assert_array_equal(model.decision_function(X[:9]), expected[:9])
    assert_array_equal(model.booster_.inplace_predict(X, predict_type="margin"), expected)


def test_a_model_that_holds_garbled_names_predicts_rightly():
    X = frame("αβγδ")
    data = xgboost.DMatrix(X, Y, enable_categorical=True)
    booster = xgboost.train({"objective": "binary:logistic"}, data, 5)
    model = fitted(X)
    model.booster_ = booster
    expected = booster.inplace_predict(
        np.c_[AMOUNT, np.where(CODES < 0, np.nan, CODES)], predict_type="margin"
    )
    assert_array_equal(model.decision_function(X), expected)


def test_the_names_survive_a_file_and_a_scorecard(tmp_path):
    X = frame("αβγδ")
    estimator = xgboost.XGBClassifier(n_estimators=8, max_depth=1)
    model = TailoredClassifier(estimator, cutoff=0.5, calibrate=False).fit(X, Y)
    model.booster_.save_model(tmp_path / "model.json")
    loaded = boostloss.load_classifier(tmp_path / "model.json")
    assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    assert_allclose(boostloss.scorecard(loaded).log_odds(X), model.decision_function(X), atol=1e-5)


@pytest.mark.parametrize("names", ["αβγδ", ["Köln", "München", "Bonn", "Ulm"]])
def test_the_columns_may_be_numbered(plain, names):
    X = frame(names).set_axis([7, 3], axis=1)
    assert_array_equal(fitted(X).decision_function(X), plain.decision_function(frame("abcd")))


def test_huge_integers_are_rounded_alike_in_few_rows_and_in_many():
    X = frame("abcd").assign(amount=2**60 + 2**36 + 2 * Y - 1)  # On both sides of a float32 tie.
    model = fitted(X)
    assert_array_equal(model.predict(X), Y)
    assert_array_equal(model.predict(X[:20]), Y[:20])


@pytest.mark.skipif(not STORES_NAMES, reason="This XGBoost sees only the codes.")
def test_distinct_names_stay_in_the_model():
    model = fitted(frame(["Köln", "München", "Bonn", "Ulm"]))
    assert not model.booster_.get_categories().empty()


@pytest.mark.parametrize("names", [[1, "a", 2, "b"], [1.0, 2.0, 2.5, 4.0], [True, "a", False, "b"]])
def test_categories_that_xgboost_cannot_name_go_by_their_codes(plain, names):
    X = frame(names)
    assert_array_equal(fitted(X).decision_function(X), plain.decision_function(frame("abcd")))


@pytest.mark.skipif(xgboost.__version__ < "3.5", reason="This XGBoost takes no such categories.")
@pytest.mark.filterwarnings("ignore:.*not probabilities")
@pytest.mark.parametrize("dtype", [np.uint16, np.uint32])
def test_a_frozen_model_knows_its_large_unsigned_categories(dtype):
    X = frame(np.array([1, 2, 3, np.iinfo(dtype).max], dtype))
    X["kind"] = X["kind"].cat.rename_categories(X["kind"].cat.categories.astype(dtype))
    deployed = xgboost.XGBClassifier(n_estimators=3, enable_categorical=True)
    frozen = FrozenEstimator(deployed.fit(X[:3000], Y[:3000]))
    model = TailoredClassifier(frozen, cutoff=0.5, calibrate=False).fit(X[3000:], Y[3000:])
    assert_allclose(model.predict_proba(X), deployed.predict_proba(X), atol=1e-6)
