"""What callbacks, early stopping and later users of a model see, in XGBoost and LightGBM."""

import copy
import json
import pickle

import lightgbm
import pytest
import scipy.sparse
import xgboost
from host_adapters import LOSS, LightGBM, X, XGBoost, Y, built_in, train
from numpy.testing import assert_allclose
from sklearn.datasets import make_classification
from support import logistic_data

import boostloss
from boostloss import BetaLoss, metric, to_probability_model, training_record

XGB, LGB = XGBoost(), LightGBM()
both = pytest.mark.parametrize("host", [XGB, LGB], ids=lambda host: host.name)
EASY = make_classification(3000, 8, n_informative=4, class_sep=2, flip_y=0, random_state=0)


@both
def test_cv_learns_before_it_stops(host):
    loss = BetaLoss.from_cutoff(0.01)
    stop = {"early_stopping_round": 2} if host is LGB else {}
    options = {"early_stopping_rounds": 2} if host is XGB else {}
    params = host.params | {"max_depth": 3, "learning_rate": 0.2} | stop
    results = host.helper.cv(params, host.data(*EASY, None), 100, nfold=2, loss=loss, **options)
    means = list(host.cv_means(results, metric(loss).name))
    assert means[-1] == min(means) < 0.8 * means[0]


def test_xgboost_stops_on_changes_below_six_decimals():
    options, history = XGB.evaluated(XGB.data(), patience=1)
    model = train(XGB, {"learning_rate": 2e-7}, rounds=20, loss=BetaLoss(0, 0), **options)
    losses = history["test"]["beta_0_0"]
    assert 0 < losses[0] - losses[1] < 1e-6
    assert model.best_iteration == 19


def test_every_way_to_keep_a_lightgbm_model_in_a_callback_gives_the_complete_one(tmp_path):
    kept = {}

    def keep(env):
        if env.iteration == 3:
            env.model.save_model(tmp_path / "model.txt")
            kept["file"] = lightgbm.Booster(model_file=tmp_path / "model.txt")
            kept["text"] = lightgbm.Booster(model_str=env.model.model_to_string())
            kept["copy"], kept["pickle"] = copy.deepcopy(env.model), pickle.dumps(env.model)
            kept["predicted"], kept["dump"] = env.model.predict(X), env.model.dump_model()

    whole, expected = train(LGB, callbacks=[keep]), LGB.predict(train(LGB, rounds=4))
    assert type(whole) is lightgbm.Booster
    assert b"boostloss.hosts" not in kept["pickle"]
    assert kept.pop("dump")["objective"] == "binary sigmoid:1"
    assert_allclose(kept.pop("predicted"), expected)
    for model in (kept | {"pickle": pickle.loads(kept["pickle"])}).values():
        assert_allclose(model.predict(X), expected)
        assert training_record(model).loss == LOSS
    resumed = train(LGB, rounds=6, init_model=tmp_path / "model.txt")
    assert_allclose(resumed.predict(X), whole.predict(X), atol=1e-6)


def test_an_xgboost_checkpoint_is_complete(tmp_path):
    train(XGB, callbacks=[xgboost.callback.TrainingCheckPoint(tmp_path, interval=3)], rounds=5)
    model = XGB.load(next(tmp_path.glob("model_3.*")))
    assert_allclose(XGB.predict(model), XGB.predict(train(XGB, rounds=4)), atol=1e-7)
    assert training_record(model).loss == LOSS


@pytest.mark.filterwarnings("ignore:Found `num_iterations`")
def test_the_host_can_evaluate_and_continue_the_returned_model():
    assert "logloss" in train(XGB).eval(XGB.data())
    model, history = train(LGB), {}
    callbacks = [lightgbm.record_evaluation(history)]
    lightgbm.train(
        model.params, LGB.data(), valid_sets=[LGB.data()], init_model=model, callbacks=callbacks
    )
    assert list(history["valid_0"]) == ["binary_logloss"]


def test_lightgbm_refit_keeps_the_intercept():
    X, y, _ = logistic_data(intercept=-4)
    own = train(LGB, data=LGB.data(X, y, None), loss=BetaLoss(0, 0))
    expected = built_in(LGB, {}, LGB.data(X, y, None))
    assert_allclose(
        *(model.refit(X, y, decay_rate=0.5).predict(X) for model in (own, expected)), 1e-5
    )


def test_lightgbm_folds_hold_no_copy_of_the_features():
    held = []

    def look(env):
        held.extend(booster.train_set.data for booster in env.model.boosters)

    data = lightgbm.Dataset(scipy.sparse.coo_matrix(X), Y)
    boostloss.lightgbm.cv(LGB.params, data, 1, nfold=2, loss=LOSS, callbacks=[look])
    assert held == [None, None]


def test_a_wrapper_that_stopped_early_converts_to_its_own_predictions():
    wrapper = xgboost.XGBClassifier(objective=boostloss.objective(LOSS), early_stopping_rounds=5)
    wrapper.fit(X, Y, eval_set=[logistic_data(seed=1)[:2]], verbose=False)
    assert wrapper.best_iteration < 90
    assert_allclose(
        XGB.predict(to_probability_model(wrapper)), wrapper.predict_proba(X)[:, 1], 1e-6
    )


@pytest.mark.skipif(xgboost.__version__ < "3.1", reason="Earlier versions take no list.")
def test_xgboost_continues_with_base_score_as_a_list():
    params = {"base_score": [0.2]}
    continued = train(XGB, params, rounds=3, xgb_model=train(XGB, params, rounds=3))
    assert_allclose(XGB.predict(continued), XGB.predict(train(XGB, params, rounds=6)), atol=1e-6)


@pytest.mark.parametrize(
    "damage",
    [
        *('{"format": 1, "cut', "{}", "[]", "null"),
        *({"cutoff": "abc"}, {"cutoff": 3}, {"cutoff": None}, {"blend": -4}, {"format": "1"}),
        *({"beta_terms": []}, {"beta_terms": [[0, -5, 1, 0.3]]}, {"description": 4}, {"fp": "x"}),
        {"classes": [0, 1], "pos_label": 2},
    ],
)
def test_a_damaged_record_is_named(damage):
    model = train(XGB, rounds=1)
    record = json.loads(model.attr("boostloss"))
    model.set_attr(boostloss=damage if isinstance(damage, str) else json.dumps(record | damage))
    with pytest.raises(ValueError, match="record in this model is damaged"):
        training_record(model)


def test_a_lightgbm_model_that_a_callback_kept_survives_an_interruption():
    kept = []

    def interrupt(env):
        if env.iteration == 3:
            kept.append(env.model)
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(LGB, callbacks=[interrupt])
    own, expected = (
        lightgbm.train(LGB.params | {"objective": "binary"}, LGB.data(), 1, init_model=model)
        for model in (kept[0], train(LGB, rounds=4))
    )
    assert_allclose(own.predict(X), expected.predict(X))
