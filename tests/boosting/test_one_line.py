"""The one changed line: where it starts, what it refuses, and what its metrics are given.

These tests also fail if a host changes what `callers/` relies on.
"""

import pickle

import lightgbm
import numpy as np
import pytest
import xgboost
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, logit
from sklearn.metrics import log_loss, mean_absolute_error, roc_auc_score
from sklearn.model_selection import GridSearchCV
from support import logistic_data

import boostloss
from boostloss import BetaLoss, CostLoss, TailoredClassifier, beta_metric, beta_objective, objective

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*force_all_finite", "ignore:X does not have valid", "ignore:.*eval_set.* deprecated"
)

X, Y, WEIGHT = logistic_data(4000, intercept=-3)
X_VAL, Y_VAL, _ = logistic_data(2000, intercept=-3, seed=1)
X_NEW, Y_NEW, _ = logistic_data(20_000, intercept=-3, seed=2)
LOSS, OBJ = BetaLoss(2, 18), beta_objective(2, 18)
XGB = {"objective": "binary:logistic", "max_depth": 3, "eta": 0.1}
LGB = {"verbose": -1, "num_leaves": 8}


def matrix(X=X, y=Y, **options):
    return xgboost.DMatrix(X, y, **options)


def xgb_margin(booster):
    return booster.predict(xgboost.DMatrix(X_NEW), output_margin=True)


def lgb_train(params, rounds=20, data=None, obj=OBJ, **options):
    params = LGB | {"objective": obj or "binary"} | params
    return lightgbm.train(params, data or lightgbm.Dataset(X, Y), rounds, **options)


def lgb_validation():
    return {"valid_sets": [lightgbm.Dataset(X_VAL, Y_VAL)]}


# Ordinary programs, in the style of the hosts' tutorials. Each returns the new rows' log-odds.


def xgb_defaults(obj):
    return xgb_margin(xgboost.train({"objective": "binary:logistic"}, matrix(), obj=obj))


def xgb_few_slow_rounds(obj):
    return xgb_margin(xgboost.train(XGB, matrix(), 10, obj=obj))


def xgb_stopping(obj, **params):
    evals = [(matrix(), "train"), (matrix(X_VAL, Y_VAL), "eval")]
    options = {"evals": evals, "early_stopping_rounds": 10, "verbose_eval": False}
    booster = xgboost.train(XGB | params, matrix(), 300, obj=obj, **options)
    return xgb_margin(booster[: booster.best_iteration + 1])


def xgb_stopping_on_auc(obj):
    return xgb_stopping(obj, eval_metric=["logloss", "auc"])


def xgb_cv_then_train(obj):
    results = xgboost.cv(XGB, matrix(), 200, obj=obj, early_stopping_rounds=10, seed=0)
    return xgb_margin(xgboost.train(XGB, matrix(), len(results), obj=obj))


def xgb_update_loop(obj):
    data = matrix()
    booster = xgboost.Booster(XGB, [data])
    for number in range(20):
        booster.update(data, number, obj)
    return xgb_margin(xgboost.Booster(model_file=booster.save_raw()))


def xgb_classifier_in_a_search(obj):
    model = xgboost.XGBClassifier(objective=obj or "binary:logistic", n_estimators=15)
    search = GridSearchCV(model, {"max_depth": [2, 3]}, scoring="roc_auc", cv=2).fit(X, Y)
    return logit(pickle.loads(pickle.dumps(search)).predict_proba(X_NEW)[:, 1])


def xgb_subsampled(obj):
    params = XGB | {"subsample": 0.7, "colsample_bytree": 0.8, "lambda": 5, "gamma": 0.1}
    return xgb_margin(xgboost.train(params, xgboost.QuantileDMatrix(X, Y), 40, obj=obj))


def xgb_regularised(obj):
    params = XGB | {"min_child_weight": 10, "lambda": 10, "alpha": 3, "gamma": 1}
    return xgb_margin(xgboost.train(params, matrix(), 100, obj=obj))


def lgb_simple_example(obj):
    params = {"metric": "binary_logloss", "learning_rate": 0.05, "feature_fraction": 0.9}
    params |= {"bagging_fraction": 0.8, "bagging_freq": 5}
    text = lgb_train(params, obj=obj).model_to_string()
    return lightgbm.Booster(model_str=text).predict(X_NEW, raw_score=True)


def lgb_stopping_on_auc(obj):
    stop = lightgbm.early_stopping(10, verbose=False)
    booster = lgb_train({"metric": "auc"}, 300, obj=obj, callbacks=[stop], **lgb_validation())
    return booster.predict(X_NEW, raw_score=True)


def lgb_continued_with_a_schedule(obj):
    schedule = lightgbm.reset_parameter(learning_rate=lambda number: 0.2 * 0.95**number)
    first = lgb_train({"lambda_l2": 10}, 5, obj=obj, callbacks=[schedule])
    return lgb_train({}, 10, obj=obj, init_model=first).predict(X_NEW, raw_score=True)


def lgb_classifier(obj):
    model = lightgbm.LGBMClassifier(objective=obj, num_leaves=8, verbose=-1, n_jobs=1)
    stop = lightgbm.early_stopping(10, verbose=False)
    model.fit(X, Y, eval_set=[(X_VAL, Y_VAL)], eval_metric=beta_metric(2, 18), callbacks=[stop])
    assert ("binary_logloss" in model.evals_result_["valid_0"]) == (obj is None)
    return model.predict(X_NEW, raw_score=True)


def lgb_stopping_on_log_loss(obj):
    stop = lightgbm.early_stopping(10, verbose=False)
    booster = lgb_train({}, 300, obj=obj, callbacks=[stop], **lgb_validation())
    assert booster.best_score["valid_0"]["binary_logloss"] == pytest.approx(
        log_loss(Y_VAL, expit(booster.predict(X_VAL, raw_score=True)))
    )
    return booster.predict(X_NEW, raw_score=True)


def lgb_classifier_on_auc(obj):
    model = lightgbm.LGBMClassifier(objective=obj, num_leaves=8, verbose=-1, n_jobs=1)
    stop = lightgbm.early_stopping(10, verbose=False)
    model.fit(X, Y, eval_set=[(X_VAL, Y_VAL)], eval_metric="auc", callbacks=[stop])
    assert list(model.evals_result_["valid_0"]) == ["auc", "binary_logloss"]
    return pickle.loads(pickle.dumps(model)).predict(X_NEW, raw_score=True)


def lgb_cv_then_train(obj):
    params, stop = LGB | {"objective": obj or "binary"}, lightgbm.early_stopping(10, verbose=False)
    results = lightgbm.cv(params, lightgbm.Dataset(X, Y), 200, nfold=3, callbacks=[stop])
    rounds = len(results["valid binary_logloss-mean"])
    return lgb_train({}, rounds, obj=obj).predict(X_NEW, raw_score=True)


def lgb_dart(obj):
    return lgb_train({"boosting": "dart"}, 100, obj=obj).predict(X_NEW, raw_score=True)


def lgb_capped_steps(obj):
    return lgb_train({"max_delta_step": 0.7}, 60, obj=obj).predict(X_NEW, raw_score=True)


PROGRAMS = [
    *(lgb_stopping_on_log_loss, lgb_classifier_on_auc, lgb_cv_then_train, lgb_dart),
    lgb_capped_steps,
    *(xgb_defaults, xgb_few_slow_rounds, xgb_stopping, xgb_stopping_on_auc, xgb_cv_then_train),
    *(
        xgb_update_loop,
        xgb_classifier_in_a_search,
        xgb_subsampled,
        xgb_regularised,
        lgb_simple_example,
    ),
    *(lgb_stopping_on_auc, lgb_continued_with_a_schedule, lgb_classifier),
]


@pytest.mark.parametrize("program", PROGRAMS)
@pytest.mark.parametrize("pair", [(2, 18), (6, 14)])
def test_an_ordinary_program_decides_about_as_well_as_with_log_loss(program, pair):
    cost = CostLoss(BetaLoss(*pair).cutoff)
    ours, theirs = (
        cost(Y_NEW, expit(program(obj))).mean() for obj in (beta_objective(*pair), None)
    )
    assert ours < 1.07 * theirs


@pytest.mark.parametrize("params", [{}, XGB])
def test_xgboost_stores_the_start_in_the_model(params):
    booster = xgboost.train(params | {"eta": 1e-9}, matrix(), 2, obj=OBJ)
    assert_allclose(xgb_margin(xgboost.Booster(model_file=booster.save_raw())), logit(0.1), 1e-6)


@pytest.mark.filterwarnings("ignore:.*gblinear")
@pytest.mark.parametrize("params", [{}, {"booster": "gblinear", "nthread": 1, "lambda": 0.01}])
def test_xgboost_trains_as_if_it_had_been_given_that_start(params):
    params = {"objective": "binary:logistic", "eta": 0.1} | params
    ours, by_hand = (
        xgboost.train(params | start, matrix(), 8, obj=OBJ) for start in ({}, {"base_score": 0.1})
    )
    assert_allclose(xgb_margin(ours), xgb_margin(by_hand), atol=1e-6)


@settings(max_examples=30)
@given(
    st.floats(0.02, 0.98),
    st.floats(0.01, 0.5),
    st.sampled_from(["learning_rate", "eta"]),
    st.sampled_from(
        [
            *({}, {"min_gain_to_split": 0.01}, {"path_smooth": 9}),
            *({"linear_tree": True, "lambda_l2": 9}, {"max_delta_step": 0.1}, {"lambda_l1": 9}),
            {"bagging_fraction": 0.5, "bagging_freq": 1, "feature_fraction": 0.5},
        ]
    ),
)
def test_lightgbm_trains_as_if_it_had_been_given_that_start(cutoff, rate, name, extra):
    obj, params = objective(BetaLoss.from_cutoff(cutoff)), {name: rate, "num_leaves": 3} | extra
    started = lightgbm.Dataset(X, Y, init_score=np.full(len(Y), logit(cutoff)))
    model = lgb_train(params, 3, started, obj)
    assume(model.feature_importance(iteration=1).any())  # Otherwise the base rate is stored.
    by_hand = model.predict(X_NEW) + logit(cutoff)
    assert np.abs(lgb_train(params, 3, obj=obj).predict(X_NEW) - by_hand).max() < 1e-5


@pytest.mark.parametrize("penalty", ["lambda_l2", "reg_alpha"])
def test_lightgbms_penalties_do_not_shrink_the_start(penalty):
    margin = lgb_train({penalty: 50, "learning_rate": 1e-3}, 1).predict(X_NEW)
    assert_allclose(margin, logit(0.1), atol=0.01)


def test_the_bare_objective_the_train_functions_and_the_classifier_train_one_model():
    stated = {"max_depth": 3, "learning_rate": 0.1, "n_estimators": 20}
    bare = xgb_margin(xgboost.train(XGB, matrix(), 20, obj=OBJ))
    assert_array_equal(xgb_margin(boostloss.xgboost.train(XGB, matrix(), 20, loss=LOSS)), bare)
    model = TailoredClassifier(xgboost.XGBClassifier(**stated), loss=LOSS, calibrate=False)
    assert_allclose(xgb_margin(model.fit(X, Y).booster_), bare, atol=1e-6)
    ours = boostloss.lightgbm.train(LGB, lightgbm.Dataset(X, Y), 20, loss=LOSS)
    assert_allclose(ours.predict(X_NEW, raw_score=True), lgb_train({}).predict(X_NEW), atol=1e-4)


def test_a_given_start_is_left_alone():
    still = XGB | {"eta": 1e-9}
    given_score = xgboost.train(still | {"base_score": 0.5}, matrix(), 1, obj=OBJ)
    given_margin = xgboost.train(still, matrix(base_margin=np.zeros(len(Y))), 1, obj=OBJ)
    given_scores = lightgbm.Dataset(X, Y, init_score=np.zeros(len(Y)))
    for margin in (
        xgb_margin(given_score),
        xgb_margin(given_margin),
        lgb_train({"eta": 1e-9}, 1, given_scores).predict(X_NEW),
    ):
        assert_allclose(margin, 0, atol=1e-6)


def test_a_continued_training_is_the_uninterrupted_one():
    first = xgboost.train(XGB, matrix(), 5, obj=OBJ)
    whole = xgb_margin(xgboost.train(XGB, matrix(), 20, obj=OBJ))
    for kept in (first, first.save_raw(), pickle.loads(pickle.dumps(first))):
        continued = xgboost.train(XGB, matrix(), 15, obj=OBJ, xgb_model=kept)
        assert_allclose(xgb_margin(continued), whole, atol=1e-5)
    continued = lgb_train({}, 15, init_model=lgb_train({}, 5))
    assert_allclose(continued.predict(X_NEW), lgb_train({}).predict(X_NEW), atol=1e-5)


def test_a_large_model_of_few_rows_takes_shorter_steps():
    def last_step(rounds):
        booster = lgb_train({"num_leaves": 31}, rounds)
        return np.abs(booster.predict(X, start_iteration=rounds - 1)).max()

    assert last_step(2) > 0.12  # Log-loss moves a leaf of negatives by about the learning rate.
    assert last_step(100) < 0.03


def lgb_fit(fit=None, **settings):
    model = lightgbm.LGBMClassifier(objective=OBJ, n_estimators=3, verbose=-1, **settings)
    return model.fit(X, Y, **(fit or {}))


def xgb_train(params, **options):
    return xgboost.train(params, matrix(), 3, obj=OBJ, verbose_eval=False, **options)


EVALS, EVAL_SET = [(matrix(X_VAL, Y_VAL), "v")], {"eval_set": [(X_VAL, Y_VAL)]}
REFUSED = [
    ("scale_pos_weight", lambda: xgb_train(XGB | {"scale_pos_weight": 9})),
    (
        "scale_pos_weight",
        lambda: xgboost.XGBClassifier(objective=OBJ, scale_pos_weight=9).fit(X, Y),
    ),
    ("scale_pos_weight", lambda: lgb_train({"scale_pos_weight": 9})),
    ("is_unbalance", lambda: lgb_train({"unbalance": True})),
    ("neg_bagging_fraction", lambda: lgb_train({"neg_bagging": 0.1, "bagging_freq": 1})),
    ("class_weight", lambda: lgb_fit(class_weight="balanced")),
    ("sigmoid", lambda: lgb_train({"sigmoid": 2})),
    ("binary:hinge", lambda: xgb_train({"objective": "binary:hinge"})),
    (
        "mean_absolute_error would be given log-odds",
        lambda: xgboost.XGBClassifier(objective=OBJ, eval_metric=mean_absolute_error).fit(
            X, Y, **EVAL_SET
        ),
    ),
    ("default metric.*binary:logistic", lambda: xgb_train({}, evals=EVALS)),
    ("default metric.*binary:logistic", lambda: xgboost.cv({}, matrix(), 3, obj=OBJ)),
    ("'logloss' on log-odds", lambda: xgb_train({"eval_metric": "logloss"}, evals=EVALS)),
    ("'huber' on margins", lambda: lgb_train({"metric": "auc,huber"}, **lgb_validation())),
]


@pytest.mark.parametrize(("message", "program"), REFUSED)
def test_what_cannot_be_honoured_is_refused(message, program):
    with pytest.raises(ValueError, match=message):
        program()


def test_xgboosts_default_metric_is_left_out_beside_another_when_it_would_be_wrong():
    history = {}
    xgb_train({}, evals=EVALS, custom_metric=beta_metric(2, 18), evals_result=history)
    assert list(history["v"]) == ["beta_2_18"]


@pytest.mark.parametrize("obj", [OBJ, None])
@pytest.mark.parametrize("wrapped", [False, True])
def test_the_metric_finds_out_what_it_is_given(obj, wrapped):
    ours = beta_metric(0, 0)
    function = (lambda prediction, data: ours(prediction, data)) if wrapped else ours
    history, kept = {}, {}
    options = {"evals": EVALS, "custom_metric": function, "evals_result": history}
    trainers = [
        lambda: xgboost.train(XGB, matrix(), 3, obj=obj, verbose_eval=False, **options),
        lambda: boostloss.xgboost.train(XGB, matrix(), 3, loss=LOSS, verbose_eval=False, **options),
    ]
    for train in trainers:
        expected = log_loss(Y_VAL, train().inplace_predict(X_VAL))
        assert history["v"]["beta_0_0"][-1] == pytest.approx(expected, abs=2e-6)
    record = [lightgbm.record_evaluation(kept)]
    booster = lgb_train({}, 3, obj=obj, feval=function, callbacks=record, **lgb_validation())
    expected = log_loss(Y_VAL, expit(booster.predict(X_VAL, raw_score=True)))
    assert kept["valid_0"]["beta_0_0"][-1] == pytest.approx(expected)


def test_a_metric_refuses_scores_of_no_known_scale():
    with pytest.raises(ValueError, match="neither probabilities nor log-odds"):
        xgboost.train({}, matrix(), 1, evals=EVALS, custom_metric=beta_metric(2, 18))
    with pytest.raises(ValueError, match="neither probabilities nor log-odds"):
        lgb_train({"objective": "regression"}, feval=beta_metric(2, 18), **lgb_validation())


def test_the_objective_serves_as_a_metric_and_a_metric_says_that_it_is_no_objective():
    scores = [
        lgb_train({}, 3, feval=each, **lgb_validation()).best_score["valid_0"]["beta_2_18"]
        for each in (OBJ, beta_metric(2, 18))
    ]
    assert scores[0] == scores[1]
    with pytest.raises(TypeError, match="beta_objective"):
        xgboost.train(XGB, matrix(), 1, obj=beta_metric(2, 18))


def test_in_the_train_functions_the_users_metric_drives_early_stopping():
    history = {}
    options = {"early_stopping_rounds": 5, "evals_result": history, "verbose_eval": False}
    params = XGB | {"eval_metric": "auc"}
    booster = boostloss.xgboost.train(params, matrix(), 300, EVALS, loss=LOSS, **options)
    auc = history["v"]["auc"]
    assert (booster.best_iteration, booster.best_score) == (np.argmax(auc), max(auc))
    assert len(auc) == len(history["v"]["beta_2_18"]) == booster.best_iteration + 6

    def rising(probability, data):  # The loss stops improving long before this does.
        return "rising", min(len(history.get("valid_0", {}).get("rising", ())), 150), True

    options = {"feval": rising, "loss": LOSS, **lgb_validation()}
    callbacks = [lightgbm.early_stopping(3, verbose=False), lightgbm.record_evaluation(history)]
    data = lightgbm.Dataset(X, Y)
    booster = boostloss.lightgbm.train(LGB, data, 300, callbacks=callbacks, **options)
    assert booster.best_iteration == 151
    assert np.argmin(history["valid_0"]["beta_2_18"]) < 140
    assert roc_auc_score(Y_VAL, booster.predict(X_VAL)) > 0.8
