"""How the same rows are held does not change any classifier's decisions."""

import pickle
from functools import cache

import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xgboost
from catboost import CatBoostClassifier
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from support import logistic_data

import boostloss
from boostloss import TailoredClassifier

(X, Y, WEIGHT), OLD, NEW = (logistic_data(1200, -1.5, seed) for seed in range(3))
X, X_NEW = X.astype(np.float32), NEW[0].astype(np.float32)
SMALL = {"n_estimators": 15, "max_depth": 2, "learning_rate": 0.4}
CLASSIFIERS = {
    "lightgbm": TailoredClassifier(lightgbm.LGBMClassifier(**SMALL)),
    "xgboost": TailoredClassifier(xgboost.XGBClassifier(**SMALL)),
    "linear": boostloss.TailoredLinearClassifier(l2=0),  # A penalty depends on the weights' scale.
    "card": boostloss.ScorecardClassifier(),
    "frozen booster": xgboost.XGBClassifier(scale_pos_weight=5, **SMALL),
    "frozen forest": RandomForestClassifier(40, min_samples_leaf=5, random_state=0),
}
DECISIONS = [{"fp": 1, "fn": 4}, {"budget": 0.2}, {"min_recall": 0.8}, {"min_precision": 0.5}]
ACTIONS = {"approve": (0, 100), "review": (8, 15), "decline": (20, 0)}
CONTAINERS = [
    np.ndarray.tolist,
    np.asfortranarray,
    lambda rows: rows.astype(np.float64),
    pd.DataFrame,
    lambda rows: pl.DataFrame(rows, list("abcde"), orient="row"),
]
LABELS = [(0, 1), (False, True), ("good", "bad"), (2, 1), (-1, 1)]
pytestmark = pytest.mark.filterwarnings("ignore:X has feature names", "ignore:So many rows")


def classifier(name, decision, labels=(0, 1)):
    model = clone(CLASSIFIERS[name])
    if name == "frozen booster":  # XGBoost's own classifier takes only 0 and 1.
        model, labels = TailoredClassifier(FrozenEstimator(model.fit(*OLD[:2]))), (0, 1)
    elif name == "frozen forest":
        model = TailoredClassifier(FrozenEstimator(model.fit(OLD[0], np.take(labels, OLD[1]))))
    return model.set_params(pos_label=labels[1], **DECISIONS[decision]), labels


def outcomes(model, rows):
    probability = model.predict_proba(rows)[:, model.classes_.tolist().index(model.pos_label)]
    return model.predict(rows) == model.pos_label, boostloss.decide(probability, actions=ACTIONS)


@cache
def expected(name, decision):
    return outcomes(classifier(name, decision)[0].fit(X, Y, WEIGHT), X_NEW)


@pytest.mark.parametrize("name", CLASSIFIERS)
@settings(max_examples=10)
@given(
    decision=st.integers(0, len(DECISIONS) - 1),
    held=st.sampled_from(CONTAINERS),
    labels=st.sampled_from(LABELS),
    scale=st.sampled_from([1, 2**-20, 50.7]),
    seed=st.integers(0, 99),
)
def test_the_same_rows_give_the_same_decisions(name, decision, held, labels, scale, seed):
    generator = np.random.default_rng(seed)
    rows, columns = generator.permutation(len(Y)), generator.permutation(5)
    if name.startswith("frozen"):
        columns = np.arange(5)
    if name in ("lightgbm", "xgboost"):
        scale = 1  # The hosts' limits on a leaf count weight, as in their own classifiers.
    model, labels = classifier(name, decision, labels)
    model.fit(held(X[rows][:, columns]), np.take(labels, Y[rows]), scale * WEIGHT[rows])
    found = outcomes(pickle.loads(pickle.dumps(model)), held(X_NEW[:, columns]))
    for ours, reference in zip(found, expected(name, decision), strict=True):
        assert np.mean(ours != reference) < 0.003  # Sums in another order round differently.


@pytest.mark.parametrize("decision", DECISIONS, ids=str)
@pytest.mark.parametrize("is_frozen", [False, True])
def test_the_file_alone_makes_the_decision(make, model_file, is_frozen, decision):
    if is_frozen:
        weighted = make(**SMALL).fit(*OLD[:2], sample_weight=1 + 6 * OLD[1])
        model = TailoredClassifier(FrozenEstimator(weighted), **decision)
    else:
        timid = make(**SMALL | {"learning_rate": 0.02})
        model = TailoredClassifier(timid, calibrate=True, **decision)
    flagged = model.fit(X, Y).predict(X_NEW)
    assert "were calibrated" in str(model.report_)
    model.booster_.save_model(str(model_file))
    loaded = boostloss.load_classifier(model_file)
    assert_array_equal(loaded.predict(X_NEW), flagged)
    booster = loaded.booster_
    if hasattr(booster, "predict_proba"):
        probability = booster.predict_proba(X_NEW)[:, 1]
    else:
        probability = getattr(booster, "inplace_predict", booster.predict)(X_NEW)
    assert_array_equal(probability > boostloss.training_record(booster).cutoff, flagged)


def test_a_catboost_file_names_no_category_that_its_own_would_not(tmp_path):
    frame = pd.DataFrame({"x": X[:, 0], "mail": [f"{row}@example.org" for row in range(len(Y))]})
    stumps = CatBoostClassifier(
        5, depth=1, cat_features=["mail"], verbose=0, allow_writing_files=False
    )
    model = TailoredClassifier(stumps, cutoff=0.3).fit(frame, Y)
    model.booster_.save_model(str(tmp_path / "model.cbm"))
    assert b"@example.org" not in (tmp_path / "model.cbm").read_bytes() + pickle.dumps(model)
    loaded = boostloss.load_classifier(tmp_path / "model.cbm")
    assert_array_equal(loaded.predict_proba(frame), model.predict_proba(frame))
