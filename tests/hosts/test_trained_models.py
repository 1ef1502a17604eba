"""Converting, cutting and negating a trained model, held to the host's own predictions."""

import pickle

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from host_adapters import HOSTS, LOSS, CatBoost, LightGBM, X, XGBoost, Y, built_in, train
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

from boostloss import to_probability_model, training_record
from boostloss.hosts import host_of

CITIES = np.array(["Bonn", "Kiel", "Köln", "Ulm"])[np.digitize(X[:, 1], [-1, 0, 1])]
FRAME = pd.DataFrame({"x": X[:, 0], "city": pd.Categorical(CITIES)})
DROPOUT = {"booster": "dart", "rate_drop": 0.3, "one_drop": 1}
KINDS = {
    "xgboost": [{}, DROPOUT, {"booster": "gblinear"}, {"num_parallel_tree": 2, "subsample": 0.7}],
    "lightgbm": [{}, {"boosting": "dart"}, {"linear_tree": True}],
    "catboost": [{}, {"grow_policy": "Lossguide"}, {"boost_from_average": True}],
}
each_kind = pytest.mark.parametrize(
    ("host", "params"),
    [pytest.param(h, kind, id=f"{h.name}{list(kind)}") for h in HOSTS for kind in KINDS[h.name]],
)
pytestmark = pytest.mark.filterwarnings("ignore:.*(dart|gblinear|logitraw).*deprecated")


def features_for(params):
    return X if params.get("booster") == "gblinear" else FRAME


@each_kind
def test_the_negated_model_has_the_opposite_margin_also_in_its_file(host, params, tmp_path):
    features = features_for(params)
    model = to_probability_model(built_in(host, params, host.data(features)), loss=LOSS)
    margin, before = host.predict(model, features, margin=True), pickle.dumps(model)
    host_of(model).negated(model).save_model(str(tmp_path / host.file))
    opposite = host.load(tmp_path / host.file)
    assert_allclose(host.predict(opposite, features), expit(-margin), atol=1e-6)
    assert training_record(opposite) is None  # It was about the other class.
    assert pickle.dumps(model) == before


@each_kind
@pytest.mark.parametrize("intercept", [-40, -15, 9, 15, 40])
def test_an_extreme_intercept_is_neither_clipped_nor_rounded(host, params, intercept):
    features = features_for(params)
    model = built_in(host, params, host.data(features), 3)
    at_zero = to_probability_model(model, intercept=0)
    before = pickle.dumps(at_zero)
    expected = host.predict(at_zero, features, margin=True) + intercept
    moved = to_probability_model(at_zero, intercept=intercept, loss=LOSS)
    assert_allclose(host.predict(moved, features, margin=True), expected, atol=3e-5)
    opposite = host_of(moved).negated(moved)
    assert_allclose(host.predict(opposite, features, margin=True), -expected, atol=3e-5)
    assert pickle.dumps(at_zero) == before


@pytest.mark.parametrize("objective", ["reg:logistic", "binary:logitraw", "reg:squarederror"])
@pytest.mark.parametrize("start", [0.2, 0.9999])
def test_xgboosts_other_ways_to_give_log_odds_are_converted(objective, start):
    host = XGBoost()
    model = xgboost.train({"objective": objective, "base_score": start}, host.data(), 3)
    expected = expit(host.predict(model, margin=True))
    assert_allclose(host.predict(to_probability_model(model)), expected, atol=1e-6)


@pytest.mark.skipif(xgboost.__version__ < "3.1", reason="This XGBoost sees only the codes.")
@pytest.mark.parametrize("params", [{}, DROPOUT])
def test_a_model_that_is_truncated_at_its_best_round_still_matches_categories_by_name(params):
    frame = FRAME.assign(city=FRAME.city.cat.rename_categories({"Köln": "Koeln"}))
    model = xgboost.XGBClassifier(enable_categorical=True, early_stopping_rounds=3, **params)
    model.fit(frame[:1000], Y[:1000], eval_set=[(frame[1000:], Y[1000:])], verbose=False)
    batch = frame[frame.city == "Ulm"]
    batch = batch.assign(city=batch.city.cat.remove_unused_categories())
    converted = to_probability_model(model)
    assert converted.num_boosted_rounds() < model.get_booster().num_boosted_rounds()
    expected = model.predict_proba(frame)[frame.city == "Ulm"]
    assert_allclose(converted.inplace_predict(batch), expected[:, 1], atol=1e-6)
    opposite = host_of(converted).negated(converted)
    assert_allclose(opposite.inplace_predict(batch), expected[:, 0], atol=1e-6)


@pytest.mark.skipif(xgboost.__version__ < "3.1", reason="This XGBoost sees only the codes.")
def test_the_best_model_of_a_training_still_matches_categories_by_name():
    host, frame = XGBoost(), FRAME.assign(city=FRAME.city.cat.rename_categories({"Köln": "K"}))
    seen, unseen = (host.data(frame[rows], Y[rows], None) for rows in np.s_[:300, 300:])
    stopping = xgboost.callback.EarlyStopping(rounds=2, save_best=True)
    model = train(host, data=seen, rounds=50, evals=[(unseen, "unseen")], callbacks=[stopping])
    reordered = frame.assign(city=frame.city.cat.reorder_categories(["Ulm", "K", "Kiel", "Bonn"]))
    assert_array_equal(model.inplace_predict(reordered), model.inplace_predict(frame))


def test_a_lightgbm_booster_is_truncated_where_its_predict_stops():
    model = lightgbm.train(
        {"objective": "binary", "verbose": -1, "early_stopping_round": 3},
        lightgbm.Dataset(FRAME[:1000], Y[:1000]),
        valid_sets=[lightgbm.Dataset(FRAME[1000:], Y[1000:])],
        keep_training_booster=True,
    )
    cut = host_of(model).booster_of(model)
    assert cut.current_iteration() == model.best_iteration < model.current_iteration()
    assert_array_equal(cut.predict(FRAME), model.predict(FRAME))


def test_negating_reverses_lightgbms_constraints():
    model = train(LightGBM(), {"monotone_constraints": [1, -1, 0, 0, 0]})
    assert host_of(model).negated(model).dump_model()["monotone_constraints"] == [-1, 1, 0, 0, 0]


@pytest.mark.parametrize("labels", [["bad", "good"], [0, 1], [False, True], [0.0, 2.0]])
def test_a_negated_catboost_model_flags_the_first_class_at_the_same_threshold(labels):
    host = CatBoost()
    model = host.host.CatBoostClassifier(**host.params, iterations=5, **dict([host.rising]))
    model.fit(X, np.array(labels)[Y]).set_probability_threshold(0.3)
    model.set_scale_and_bias(0.5, -0.5)
    assert 0.1 < np.mean(model.predict(X) == labels[0]) < 0.9
    opposite = host_of(model).negated(model)
    assert_allclose(opposite.predict_proba(X), model.predict_proba(X)[:, ::-1], atol=1e-12)
    assert_array_equal(opposite.predict(X), model.predict(X) == labels[0])
    assert opposite.get_all_params()["monotone_constraints"] == {"0": -1}


def test_the_models_of_catboosts_own_tools_are_converted_and_continued(tmp_path):
    host = CatBoost()
    parts = [built_in(host, {}, host.data(), 3), host.bare({})]
    parts[1] = to_probability_model(parts[1])
    summed = host.host.sum_models(parts, [0.5, 0.5])
    nested = host.host.sum_models([summed, parts[0]], [0.5, 0.5])
    for model in (summed, nested):
        margin = model.predict(X, "RawFormulaVal")
        to_probability_model(model, loss=LOSS).save_model(str(tmp_path / "model.cbm"))
        converted = host.load(tmp_path / "model.cbm")
        assert_array_equal(converted.predict(X), expit(margin) > 0.3)
        assert_allclose(host.predict(host_of(model).negated(model)), expit(-margin))
        continued = train(host, rounds=2, init_model=model)
        assert_allclose(continued.predict(X, "RawFormulaVal", ntree_end=model.tree_count_), margin)
        assert continued.tree_count_ == model.tree_count_ + 2


def test_catboost_models_that_give_no_single_margin_are_refused(tmp_path):
    host = CatBoost()
    train(host).save_model(str(tmp_path / "model.onnx"), format="onnx")
    from_onnx = host.host.CatBoostClassifier().load_model(str(tmp_path / "model.onnx"), "onnx")
    regression = host.host.CatBoostRegressor(**host.params, iterations=2).fit(X, Y)
    for model, cause in ((from_onnx, "ONNX"), (host.host.sum_models([regression] * 2), "RMSE")):
        with pytest.raises(ValueError, match=cause):
            to_probability_model(model)
        with pytest.raises(ValueError, match=cause):
            train(host, init_model=model)
