"""What is particular to CatBoost."""

import pickle

import numpy as np
import pandas as pd
import pytest
from host_adapters import LOSS, WEIGHT, CatBoost, X, Y, train
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GridSearchCV
from support import logistic_data

import boostloss
from boostloss import BetaLoss, CostLoss, TailoredClassifier

catboost = pytest.importorskip("catboost")
HOST = CatBoost()


def classifier(**params):
    return catboost.CatBoostClassifier(**HOST.params | {"iterations": 10} | params)


def test_the_objective_at_log_loss_is_the_built_in_one():
    log_loss, settings = BetaLoss(0, 0), {"leaf_estimation_iterations": 1}
    own = classifier(
        loss_function=boostloss.catboost.objective(log_loss),
        eval_metric=boostloss.catboost.metric(log_loss),
        custom_metric="Logloss",
        **settings,
    ).fit(HOST.data(), eval_set=HOST.data())
    assert_allclose(
        own.predict_proba(X), classifier(**settings).fit(HOST.data()).predict_proba(X), atol=1e-6
    )
    history = own.evals_result_["validation"]
    assert_allclose(history["MeanLoss"], history["Logloss:use_weights=true"], rtol=1e-6)


def test_a_rows_derivatives_do_not_depend_on_its_block():
    obj, margin = boostloss.catboost.objective(BetaLoss.from_cutoff(0.1)), np.linspace(-3, 3, 8)
    whole = obj.calc_ders_range(margin, Y[:8], WEIGHT[:8])
    assert_array_equal(obj.calc_ders_range(margin[6:], Y[6:8], WEIGHT[6:8]), whole[6:])
    ratio = whole[:, 0] / (WEIGHT[:8] * obj.loss.gradient(Y[:8], margin))
    assert_allclose(ratio[:6], -abs(ratio[0]), rtol=1e-4)
    assert pickle.loads(pickle.dumps(obj)) == obj


def test_the_objective_learns_from_far_away_or_says_why_not():
    X, y, _ = logistic_data(5000, intercept=-3.5)

    def fitted(cutoff):
        obj = boostloss.catboost.objective(BetaLoss.from_cutoff(cutoff))
        return classifier(loss_function=obj, eval_metric="AUC", iterations=60).fit(X, y)

    assert CostLoss(0.05)(y, fitted(0.05).predict_proba(X)[:, 1]).mean() < 0.6 * 0.05
    with pytest.raises(catboost.CatBoostError, match=r"too far from the cutoff.*baseline"):
        fitted(0.005)


@pytest.mark.parametrize(
    "params",
    [
        {"loss_function": boostloss.beta_objective(6, 14), "eval_metric": "AUC"},
        {"eval_metric": boostloss.beta_metric(6, 14)},
    ],
)
def test_the_other_hosts_callables_say_what_to_use(params):
    with pytest.raises(TypeError, match=r"boostloss\.catboost\.train"):
        classifier(**params).fit(X, Y)


def test_the_result_is_a_logloss_model_that_cuts_at_the_cutoff(tmp_path):
    pool = HOST.data()
    train(HOST, data=pool).save_model(str(tmp_path / "model.cbm"))
    model = HOST.load(tmp_path / "model.cbm")
    assert not pool.get_baseline().size
    assert model.get_scale_and_bias() == (1, 0)
    assert model.get_all_params()["loss_function"] == "Logloss"
    assert_array_equal(model.predict(X), model.predict_proba(X)[:, 1] > 0.3)
    assert classifier().fit(X, Y, init_model=model).tree_count_ == 20


def test_built_in_metrics_see_the_intercept():
    model = train(HOST, {"custom_metric": "Logloss"}, eval_set=(X, Y), use_best_model=False)
    (logged,) = (
        v
        for k, v in model.evals_result_["validation"].items()
        if k.endswith(("true", "ss")) and k != "MeanLoss"
    )
    assert logged[-1] == pytest.approx(boostloss.LogLoss()(Y, HOST.predict(model)).mean())


def test_a_tailored_loss_gets_the_learning_rate_that_logloss_would():
    quiet = {"verbose": 0, "thread_count": 1, "allow_writing_files": False, "iterations": 5}
    own = boostloss.catboost.train(quiet, HOST.data(), loss=LOSS)
    built_in = catboost.CatBoostClassifier(**quiet).fit(HOST.data())
    assert own.learning_rate_ == built_in.learning_rate_ > 0.1


def test_soft_labels():
    soft = np.where(X[:, 0] > 0, 0.4, 0.2)
    for loss in (LOSS, BetaLoss(0, 0)):
        model = train(HOST, data=HOST.data(y=soft), rounds=60, loss=loss)
        assert np.abs(HOST.predict(model) - soft).mean() < 0.01


@pytest.mark.parametrize(
    ("params", "options", "message"),
    [
        ({"auto_class_weights": "Balanced"}, {}, "auto_class_weights.*cutoff"),
        ({"objective": "RMSE"}, {}, "conflicts with loss="),
        ({"n_estimators": 3}, {}, "conflicts with iterations"),
        ({"model_shrink_rate": 0.1}, {}, "model_shrink_rate"),
        ({}, {"save_snapshot": True}, "init_model"),
        ({}, {"early_stopping_rounds": 3}, "eval_set"),
        ({}, {"eval_set": (X, 2 * Y)}, "labels"),
    ],
)
def test_what_cannot_work_is_refused(params, options, message):
    with pytest.raises(ValueError, match=message):
        train(HOST, params, **options)


def test_auto_searches_with_text_categories_and_leaves_no_files(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    frame = pd.DataFrame({"kind": np.where(X[:, 0] > 0, "high", "low"), "x": X[:, 1]})
    estimator = catboost.CatBoostClassifier(
        iterations=8, cat_features=["kind"], thread_count=1, early_stopping_rounds=3
    )
    model = TailoredClassifier(estimator, cutoff=0.3, cv=2, random_state=0)
    best = GridSearchCV(model, {"estimator__depth": [1, 2]}, cv=2).fit(frame, Y).best_estimator_
    new = frame.assign(kind=np.where(X[:, 2] > 1, "unseen", frame.kind))
    assert len(best.candidates_["loss"]) == 4
    assert_array_equal(pickle.loads(pickle.dumps(best)).predict(new), best.booster_.predict(new))
    assert not list(tmp_path.iterdir())
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("policy", ["SymmetricTree", "Depthwise", "Lossguide"])
def test_the_logged_loss_is_that_of_the_returned_model(policy):
    X_test, y_test, _ = logistic_data(seed=1)
    model = train(
        HOST, {"grow_policy": policy}, rounds=60, eval_set=(X_test, y_test), early_stopping_rounds=3
    )
    expected = LOSS.normalized()(y_test, HOST.predict(model, X_test)).mean()
    assert min(model.evals_result_["validation"]["MeanLoss"]) == pytest.approx(expected, abs=1e-6)


def test_a_flat_built_in_metric_that_keeps_one_tree_warns():
    params = {"eval_metric": "Accuracy", "learning_rate": 0.01}
    with pytest.warns(UserWarning, match="kept one tree, as Accuracy"):
        train(HOST, params, eval_set=(X, Y), early_stopping_rounds=2)
