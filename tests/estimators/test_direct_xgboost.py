"""On few rows the classifier runs XGBoost's loop itself. That must give xgboost.train's model."""

import json

import numpy as np
import pandas as pd
import pytest
import xgboost
from numpy.testing import assert_allclose
from support import logistic_data

from boostloss import BetaLoss, TailoredClassifier
from boostloss.hosts.xgboost import direct, private, training

FEATURES, Y, WEIGHT = logistic_data(600)
X = pd.DataFrame(FEATURES, columns=list("abcde"))
VALIDATION = {"X_val": X[400:], "y_val": Y[400:], "sample_weight_val": WEIGHT[400:]}


def both_ways(monkeypatch, fit):
    calls, train_directly = [], training.train_directly

    def counted(*args, **options):
        calls.append(args)
        return train_directly(*args, **options)

    monkeypatch.setattr(training, "train_directly", counted)
    quick = fit()
    assert calls
    calls.clear()
    monkeypatch.setattr(direct, "MOST_ROWS", 0)
    ordinary = fit()
    assert not calls
    return quick, ordinary


@pytest.mark.parametrize("patience", [None, 3])
@pytest.mark.parametrize(
    "params",
    [
        {},
        {"subsample": 0.5, "colsample_bynode": 0.5, "num_parallel_tree": 2},
        {"tree_method": "exact"},
        {"booster": "dart", "rate_drop": 0.3},
        {"booster": "gblinear"},
    ],
    ids=str,
)
@pytest.mark.filterwarnings("ignore:.*(dart|gblinear).*deprecated")
def test_the_model_file_is_the_same(monkeypatch, params, patience):
    def fit():
        estimator = xgboost.XGBClassifier(n_estimators=25, learning_rate=0.8, n_jobs=1, **params)
        model = TailoredClassifier(
            estimator, loss=BetaLoss(3, 7), early_stopping_rounds=patience, random_state=0
        )
        return model.fit(X[:400], Y[:400], WEIGHT[:400], **VALIDATION).booster_

    direct, ordinary = both_ways(monkeypatch, fit)
    assert direct.save_raw("json") == ordinary.save_raw("json")
    assert json.loads(direct.save_config()) == json.loads(ordinary.save_config())
    if patience and not params:
        assert direct.num_boosted_rounds() < 25


def test_a_contest_with_categories_and_costs_by_row_ends_the_same(monkeypatch):
    frame = X.assign(a=pd.qcut(X.a, 5, labels=list("vwxyz")).cat.as_unordered())

    def fit():
        estimator = xgboost.XGBClassifier(n_estimators=12, max_depth=2)
        model = TailoredClassifier(estimator, cv=2, random_state=0)
        return model.fit(frame, Y, fp=1, fn=np.exp(WEIGHT / 2))

    direct, ordinary = both_ways(monkeypatch, fit)
    # Log-loss is XGBoost's own in one and ours in the other, so the last digits differ.
    assert direct.candidates_["rounds"] == ordinary.candidates_["rounds"]
    assert_allclose(
        direct.candidates_["smoothed_cost"], ordinary.candidates_["smoothed_cost"], rtol=1e-5
    )
    assert_allclose(direct.predict_proba(frame), ordinary.predict_proba(frame), atol=1e-5)


def test_the_short_cut_is_skipped_if_a_name_is_gone(monkeypatch):
    model = TailoredClassifier(xgboost.XGBClassifier(n_estimators=5), loss=BetaLoss(3, 7))
    expected = model.fit(X, Y).booster_.get_dump()
    monkeypatch.setattr(private, "C_FUNCTIONS", (*private.C_FUNCTIONS, "XGBoosterRenamed"))
    monkeypatch.delattr(training, "train_directly")
    assert model.fit(X, Y).booster_.get_dump() == expected


@pytest.mark.parametrize("name", ["num_class", "num_target"])
def test_several_outputs_are_refused(name):
    with pytest.raises(ValueError, match=f"leave {name} out"):
        TailoredClassifier(xgboost.XGBClassifier(**{name: 2}), cutoff=0.3).fit(X, Y)
