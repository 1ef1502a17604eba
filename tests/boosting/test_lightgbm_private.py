"""The private names of LightGBM that boostloss uses exist, and mean what it takes them to mean."""

import gc
import pickle
import weakref

import lightgbm
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.metrics import log_loss
from support import logistic_data

from boostloss import beta_objective
from boostloss.boosting.lightgbm import private

X, Y, _ = logistic_data(600)
X_VAL, Y_VAL, _ = logistic_data(600, seed=1)
PARAMS, OBJ = {"objective": "binary", "verbose": -1, "num_leaves": 4}, beta_objective(2, 18)


def test_the_names_exist():
    data = lightgbm.Dataset(X, Y, init_score=np.zeros(len(Y)), params=PARAMS)
    assert not private.is_constructed(data)
    assert private.is_constructed(data.construct())
    assert private.has_user_init_score(data)
    assert "_predictor" in vars(data)
    booster = lightgbm.Booster(PARAMS | {"metric": "mse,auc"}, data)
    assert private.metric_names(booster) == ["l2", "auc"]
    for name in ("set_objective_to_none", "is_predicted_cur_iter", "init_predictor"):
        assert f"_Booster__{name}" in vars(booster)
    for name in ("boost", "inner_eval", "inner_predict"):
        assert f"_Booster__{name}" in vars(lightgbm.Booster)
    stopping = lightgbm.early_stopping(3)
    assert private.is_early_stopping(stopping)
    assert {"stopping_rounds", "best_score", "min_delta"} <= set(vars(stopping))


def margin_seen(margin, data):
    return "first margin", margin[0], False


def test_every_data_set_has_the_models_margins_whenever_it_joins():
    train_set = lightgbm.Dataset(X, Y, free_raw_data=False)
    booster = lightgbm.Booster(PARAMS, train_set).add_valid(train_set.create_valid(X, Y), "early")
    booster.update(fobj=OBJ)
    booster.add_valid(train_set.create_valid(X_VAL, Y_VAL), "late")
    for data, rows in [(None, X), (train_set.create_valid(X_VAL, Y_VAL), X_VAL), (train_set, X)]:
        booster.update(data, OBJ)
        seen = [
            each[2] for each in booster.eval_train(margin_seen) + booster.eval_valid(margin_seen)
        ]
        assert_allclose(seen, booster.predict(np.array([rows[0], X[0], X_VAL[0]]), raw_score=True))
    probability = expit(booster.predict(X_VAL, raw_score=True))
    assert booster.eval_valid()[-1][2] == pytest.approx(log_loss(Y_VAL, probability))


@pytest.mark.parametrize("extra", [{}, {"linear_tree": True}])
def test_a_kept_booster_is_complete_and_needs_no_boostloss(extra):
    def trained(rounds, **options):
        params = PARAMS | extra | {"objective": OBJ}
        return lightgbm.train(params, lightgbm.Dataset(X, Y), rounds, **options)

    kept = trained(2, keep_training_booster=True)
    assert b"boostloss" not in pickle.dumps(kept)
    assert_allclose(pickle.loads(pickle.dumps(kept)).predict(X), trained(2).predict(X))
    assert_allclose(trained(3, init_model=kept).predict(X), trained(5).predict(X), atol=1e-6)


def test_a_booster_is_freed_without_the_garbage_collector():
    booster = lightgbm.Booster(PARAMS, lightgbm.Dataset(X, Y))
    booster.update(fobj=OBJ)
    alive = weakref.ref(booster)
    gc.disable()
    try:
        del booster
        assert alive() is None
    finally:
        gc.enable()
