"""Later rows, and ways of naming categories, that the wrapped classifier would take."""

import json
import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from support import ROOT, logistic_data

from boostloss import BetaLoss, TailoredClassifier, TailoredLinearClassifier, load_classifier
from boostloss.hosts import host_of

FEATURES, Y, _ = logistic_data(400, seed=0)
NUMBERS = pd.DataFrame({"a": FEATURES[:, 0], "amount": np.exp(2 + FEATURES[:, 4])})
WORDS = NUMBERS.assign(
    shop=np.where(FEATURES[:, 1] > 0, "north", "south"),
    plan=np.where(FEATURES[:, 2] > 0, "gold", "basic"),
)
CATEGORIES = WORDS.astype({"shop": "category", "plan": "category"})
LOG_LOSS = BetaLoss(0, 0)


@pytest.mark.parametrize("X", [NUMBERS, CATEGORIES], ids=["numbers", "categories"])
def test_a_batch_without_rows_gets_no_decisions(make, model_file, X):
    model = TailoredClassifier(make(n_estimators=3), fp=5, fn="amount", loss=LOG_LOSS).fit(X, Y)
    model.booster_.save_model(model_file)
    header = ",".join(X.columns).encode() + b"\n"
    for each in (model, load_classifier(model_file)):
        for empty in (X[:0], pl.read_csv(header)):
            assert each.predict(empty).shape == (0,)
            assert each.predict_proba(empty).shape == (0, 2)


def test_a_linear_model_takes_a_batch_without_rows():
    model = TailoredLinearClassifier(cutoff=0.3, loss=LOG_LOSS).fit(FEATURES, Y)
    assert model.predict(FEATURES[:0]).shape == (0,)


def test_a_wrapped_pipeline_is_told_what_to_wrap():
    with pytest.raises(TypeError, match=r"got Pipeline\. .* wrap the classifier itself"):
        TailoredClassifier(make_pipeline(LogisticRegression())).fit(NUMBERS, Y)


def catboost_model(**params):
    catboost = pytest.importorskip("catboost")
    own = catboost.CatBoostClassifier(5, verbose=0, allow_writing_files=False, **params)
    return TailoredClassifier(own, cutoff=0.3, loss=LOG_LOSS)


def test_catboost_reads_an_array_after_a_fit_on_a_frame(tmp_path):
    model = catboost_model(cat_features=["shop", "plan"]).fit(WORDS, Y)
    model.booster_.save_model(str(tmp_path / "model.cbm"))
    for each in (model, load_classifier(tmp_path / "model.cbm")):
        with pytest.warns(UserWarning, match="does not have valid feature names"):
            from_array = each.predict_proba(WORDS.to_numpy())
        assert_array_equal(from_array, model.predict_proba(WORDS))


@pytest.mark.filterwarnings("ignore:So many rows", "ignore:X has feature names")
def test_a_frozen_catboost_model_reads_recent_rows_from_an_array():
    deployed = catboost_model(cat_features=["shop", "plan"]).estimator.fit(WORDS[:200], Y[:200])
    model = TailoredClassifier(FrozenEstimator(deployed), cutoff=0.3, calibrate=False)
    model.fit(WORDS[200:].to_numpy(), Y[200:])
    for X in (WORDS, WORDS.to_numpy()):
        assert_allclose(model.predict_proba(X), deployed.predict_proba(WORDS))


def test_cat_features_may_be_given_twice_in_any_order():
    model = catboost_model(cat_features=["shop", "plan"])
    expected = model.fit(WORDS, Y).predict_proba(WORDS)
    model.fit(WORDS, Y, cat_features=["plan", "shop"])
    assert_array_equal(model.predict_proba(WORDS), expected)
    with pytest.raises(ValueError, match="different cat_features"):
        model.fit(WORDS, Y, cat_features=["plan"])


def test_catboosts_texts_are_refused_by_name_before_x_is_read():
    with pytest.raises(ValueError, match="cannot honour text_features"):
        catboost_model(text_features=["shop", "plan"]).fit(WORDS, Y)


@pytest.mark.parametrize("host_name", ["xgboost", "lightgbm"])
def test_the_manuals_recipe_codes_a_later_batch_as_the_classifier_does(make, host_name):
    page = (ROOT / "docs" / "shipping.md").read_text()
    names = {}
    exec(re.search(r"def as_in_training.*?(?=```)", page, re.DOTALL)[0], names)
    model = TailoredClassifier(make(n_estimators=5), cutoff=0.3, loss=LOG_LOSS).fit(CATEGORIES, Y)
    record = json.loads(host_of(model.booster_).read_record(model.booster_))
    later = WORDS.assign(shop=WORDS.shop.replace("north", "west"), customer=1).iloc[:, ::-1]
    predict = getattr(model.booster_, "inplace_predict", model.booster_.predict)
    own = predict(names["as_in_training"](later, record))
    assert_allclose(own, model.predict_proba(later[WORDS.columns])[:, 1], rtol=1e-5)
