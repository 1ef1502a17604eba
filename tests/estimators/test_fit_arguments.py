"""The wrapped classifier's own arguments to fit keep their meaning, or are refused by name."""

import inspect
import io
import pickle

import lightgbm
import numpy as np
import pandas as pd
import pytest
import sklearn
import xgboost
from host_settings import HOSTS, estimator
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from support import logistic_data

from boostloss import BetaLoss, TailoredClassifier
from boostloss.estimators._host_arguments import HOST_ARGUMENTS

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*'eval_set' is deprecated",
    "ignore:.*force_all_finite",
    "ignore:X does not have valid",
    "ignore:Only training set found",
)

LOG_LOSS, LOSS = BetaLoss(0, 0), BetaLoss(6, 14)
NAMES = list("abcde")


def rows(n_rows, seed):
    X, y, weight = logistic_data(n_rows, seed=seed)
    codes = (X[:, 0] > 0) * 2 + np.random.default_rng(seed).integers(3, size=n_rows)
    return pd.DataFrame(X, columns=NAMES).assign(e=codes), y, weight


(X, Y, WEIGHT), (X_VAL, Y_VAL, WEIGHT_VAL), (X_MORE, Y_MORE, WEIGHT_MORE) = (
    rows(n_rows, seed) for seed, n_rows in enumerate([500, 300, 200])
)
SETS = {"training": (X, Y), "validation": (X_VAL, Y_VAL), "more": (X_MORE, Y_MORE)}
WEIGHTS = {"training": WEIGHT, "validation": WEIGHT_VAL, "more": WEIGHT_MORE}
ORDERS = st.sampled_from(
    [
        ["validation"],
        ["training", "validation"],
        ["more", "validation"],
        ["training", "more", "validation"],
        ["training"],
    ]
)


def quick(host, **params):
    """Return an estimator that overfits within its rounds, so that stopping has an effect."""
    return estimator(host, **{"n_estimators": 25, "learning_rate": 0.5, "max_depth": 3} | params)


def some_of(**choices):
    return st.fixed_dictionaries({}, optional={k: st.sampled_from(v) for k, v in choices.items()})


def assert_is_the_hosts(host, params, arguments):
    theirs = quick(host, **params()).fit(X, Y, **arguments())
    ours = TailoredClassifier(quick(host, **params()), cutoff=0.3, loss=LOG_LOSS)
    ours.fit(X, Y, **arguments())
    assert_allclose(ours.predict_proba(X_MORE), theirs.predict_proba(X_MORE), atol=1e-5)
    assert list(ours.evals_result_) == list(theirs.evals_result_)
    for name, log in theirs.evals_result_.items():
        assert list(ours.evals_result_[name]) == list(log)
        for metric, values in log.items():
            assert_allclose(ours.evals_result_[name][metric], values, atol=1e-4)
    return ours, theirs


def brier(y, probability, sample_weight=None):
    return np.average((y - probability) ** 2, weights=sample_weight)


def lightgbm_brier(y, probability, weight):
    return "brier", brier(y, probability, weight), False


@settings(max_examples=40)
@given(
    ORDERS,
    some_of(metric=["auc", ["l2", "binary_error"]], first_metric_only=[True], subsample=[0.7]),
    some_of(
        eval_metric=["auc", "error", ["logloss", "rmse"], lightgbm_brier, ["auc", lightgbm_brier]],
        categorical_feature=[["e"], [4], "auto"],
        eval_names=[["first", "second", "third"]],
    ),
    st.sampled_from([None, "parameter", "callback", "first only", "min_delta"]),
    st.booleans(),
    st.booleans(),
)
def test_with_log_loss_lightgbm_gives_its_own_model(
    order, params, arguments, stops, is_weighted, is_scheduled
):
    def all_arguments():
        options = {"first_metric_only": stops == "first only", "verbose": False}
        stopping = lightgbm.early_stopping(3, min_delta=0.01 * (stops == "min_delta"), **options)
        callbacks = [] if stops in (None, "parameter") else [stopping]
        if is_scheduled:
            callbacks.append(lightgbm.reset_parameter(learning_rate=[*np.linspace(0.6, 0.2, 25)]))
        weights = {"sample_weight": WEIGHT, "eval_sample_weight": [WEIGHTS[s] for s in order]}
        sets = {"eval_set": [SETS[name] for name in order], "callbacks": callbacks}
        return arguments | sets | (weights if is_weighted else {})

    params = params | ({"early_stopping_round": 3} if stops == "parameter" else {})
    ours, theirs = assert_is_the_hosts("lightgbm", lambda: params, all_arguments)
    assert ours.best_iteration_ == theirs.best_iteration_
    assert ours.best_score_ == theirs.best_score_


@settings(max_examples=15)
@given(
    ORDERS,
    some_of(eval_metric=["auc", "error", ["auc", "logloss"], brier], gamma=[0.5]),
    st.sampled_from([None, "parameter", "callback", "min_delta"]),
    st.booleans(),
    st.booleans(),
)
def test_with_log_loss_xgboost_gives_its_own_model(order, params, stops, is_weighted, is_scheduled):
    stops = None if order == ["training"] else stops

    def all_params():
        stopping = xgboost.callback.EarlyStopping(rounds=3, min_delta=0.01 * (stops == "min_delta"))
        callbacks = [] if stops in (None, "parameter") else [stopping]
        if is_scheduled:
            callbacks.append(xgboost.callback.LearningRateScheduler(lambda i: 0.6 * 0.95**i))
        # Before version 3, XGBoost only approximates the base rate.
        own = {"early_stopping_rounds": 3 if stops == "parameter" else None, "base_score": 0.4}
        return params | own | {"callbacks": callbacks}

    arguments = {"eval_set": [SETS[name] for name in order], "verbose": False}
    if is_weighted:
        weights = [WEIGHTS[name] for name in order]
        arguments |= {"sample_weight": WEIGHT, "sample_weight_eval_set": weights}
    ours, theirs = assert_is_the_hosts("xgboost", all_params, lambda: arguments)
    assert ours.evals_result() == ours.evals_result_
    assert getattr(ours, "best_iteration", None) == getattr(theirs, "best_iteration", None)
    if stops:
        assert ours.best_score == pytest.approx(theirs.best_score, abs=1e-4)


@pytest.mark.skipif("catboost" not in HOSTS, reason="CatBoost is not installed.")
@settings(max_examples=12)
@given(
    ORDERS.filter(lambda order: "validation" in order),
    some_of(eval_metric=["AUC", "Accuracy"], learning_rate=[None], early_stopping_rounds=[5]),
    some_of(
        cat_features=[["e"], [4]],
        use_best_model=[True, False],
        early_stopping_rounds=[2],
        sample_weight=[WEIGHT],
    ),
)
def test_with_log_loss_catboost_gives_its_own_model(order, params, arguments):
    arguments = arguments | {"eval_set": [SETS[name] for name in order]}
    ours, theirs = assert_is_the_hosts("catboost", lambda: params, lambda: arguments)
    assert ours.best_iteration_ == theirs.best_iteration_


@pytest.mark.parametrize("host", HOSTS)
def test_every_argument_of_the_host_is_honoured_or_refused_by_name(host):
    names = set(inspect.signature(estimator(host).fit).parameters) - {"X", "y", "sample_weight"}
    assert "eval_set" in names
    for name in names - set(HOST_ARGUMENTS):
        with pytest.raises(ValueError, match=f"cannot honour {name}: "):
            TailoredClassifier(estimator(host)).fit(X, Y, **{name: Y})


def stopping_arguments(host, metric=None):
    """Return an estimator and the arguments with which its own users stop it early."""
    sets = {"eval_set": [(X_VAL, Y_VAL)]}
    if host == "lightgbm":
        stopping = lightgbm.early_stopping(3, first_metric_only=True, verbose=False)
        return quick(host, n_estimators=300), sets | {
            "callbacks": [stopping],
            "eval_metric": metric,
        }
    own = quick(host, n_estimators=300, early_stopping_rounds=3, eval_metric=metric)
    return own, sets | {"verbose": False}


@pytest.mark.parametrize(
    ("order", "loss"),
    [
        (["validation"], LOSS),
        (["training", "more", "validation"], LOSS),
        (["training", "validation"], "auto"),
    ],
)
@pytest.mark.parametrize("host", HOSTS)
def test_the_last_eval_set_is_the_validation_set(host, order, loss):
    trees, arguments = stopping_arguments(host)
    labels = {name: np.where(y, "bad", "good") for name, (_, y) in SETS.items()}
    arguments["eval_set"] = [(SETS[name][0], labels[name]) for name in order]
    options = {"fp": 3, "fn": 7, "loss": loss, "pos_label": "bad"}
    model = TailoredClassifier(trees, **options).fit(X, labels["training"], **arguments)
    twin = TailoredClassifier(quick(host, n_estimators=300), early_stopping_rounds=3, **options)
    twin.fit(X, labels["training"], X_val=X_VAL, y_val=labels["validation"])
    assert model.n_iter_ == twin.n_iter_ < 300
    best = model.best_iteration if host == "xgboost" else model.best_iteration_
    assert best + (host != "lightgbm") == model.n_iter_
    assert_allclose(model.predict_proba(X), twin.predict_proba(X), atol=1e-6)
    # Whichever loss wins, the log has the host's default metric for every set.
    logs = [log for name, log in model.evals_result_.items() if name != "learn"]
    assert len(logs) == len(arguments["eval_set"])
    assert all({"binary_logloss", "logloss", "Logloss"} & set(log) for log in logs)


@pytest.mark.parametrize("host", HOSTS)
def test_a_tailored_loss_stops_on_the_metric_that_is_named(host):
    name = "AUC" if host == "catboost" else "auc"
    trees, arguments = stopping_arguments(host, metric=name)
    model = TailoredClassifier(trees, loss=LOSS, calibrate=False).fit(X, Y, **arguments)
    logged = [*model.evals_result_.values()][-1][name]
    assert model.n_iter_ == np.argmax(logged) + 1 == len(logged) - 3
    assert roc_auc_score(Y_VAL, model.predict_proba(X_VAL)[:, 1]) == pytest.approx(max(logged))


@pytest.mark.parametrize("host", HOSTS)
def test_log_loss_stops_on_log_loss_at_any_cutoff(host):
    trees, arguments = stopping_arguments(host)
    theirs = trees.fit(X, Y, **arguments).predict_proba(X)
    for cutoff in (0.05, 0.7):
        model = TailoredClassifier(quick(host, n_estimators=300), cutoff=cutoff, loss=LOG_LOSS)
        model.set_params(early_stopping_rounds=3).fit(X, Y, X_val=X_VAL, y_val=Y_VAL)
        assert_allclose(model.predict_proba(X), theirs, atol=1e-5)


def test_lightgbms_callbacks_and_metrics_see_one_training_and_probabilities():
    rounds, history, seen = [], {}, []

    def lowest(y, probability):
        seen.append(probability.min())
        return "lowest", probability.min(), False

    callbacks = [lambda env: rounds.append(env.iteration), lightgbm.record_evaluation(history)]
    model = TailoredClassifier(quick("lightgbm"), cutoff=0.3, learning_rates=[0.2, 0.5], loss=LOSS)
    model.fit(X, Y, eval_set=(X_VAL, list(Y_VAL)), eval_metric=lowest, callbacks=callbacks)
    assert rounds == list(range(model.n_iter_))
    assert history == model.evals_result_
    assert min(seen) > 0
    assert len(callbacks) == 2
    assert pickle.loads(pickle.dumps(model)).evals_result_ == history
    assert not hasattr(model.fit(X, Y), "evals_result_")


def test_a_schedule_and_early_stopping_work_without_an_eval_set():
    schedule = lightgbm.reset_parameter(learning_rate=[0.5] * 300)
    callbacks = [schedule, lightgbm.early_stopping(3, verbose=False)]
    slow, fast = (quick("lightgbm", n_estimators=300, learning_rate=rate) for rate in (0.01, 0.5))
    model = TailoredClassifier(slow, loss=LOG_LOSS).fit(X, Y, callbacks=callbacks)
    twin = TailoredClassifier(fast, loss=LOG_LOSS, early_stopping_rounds=3).fit(X, Y)
    assert model.n_iter_ < 30
    assert_allclose(model.predict_proba(X), twin.predict_proba(X))


def test_lightgbms_other_names_for_sets_and_features():
    def fitted(features, **arguments):
        model = TailoredClassifier(quick("lightgbm", early_stopping_round=3), loss=LOG_LOSS)
        return model.fit(features, Y, **arguments)

    expected = fitted(X, eval_set=[(X_VAL, Y_VAL)], categorical_feature=["e"])
    arrays = {"eval_X": (X_VAL.to_numpy(),), "eval_y": (Y_VAL,)}
    model = fitted(X.to_numpy(), feature_name=NAMES, categorical_feature=["e"], **arrays)
    assert model.booster_.feature_name() == NAMES
    assert_array_equal(model.predict_proba(X.to_numpy()), expected.predict_proba(X))
    assert fitted(X, eval_X=X_VAL, eval_y=Y_VAL).evals_result_ != expected.evals_result_


@pytest.mark.parametrize("host", [host for host in HOSTS if host != "lightgbm"])
def test_verbose_prints_only_the_final_training(host, capsys):
    model = TailoredClassifier(quick(host), cutoff=0.3, loss=LOSS, learning_rates=[0.2, 0.5])
    stream = io.StringIO()
    target = {"log_cout": stream} if host == "catboost" else {}
    model.fit(X, Y, eval_set=[(X_VAL, Y_VAL)], verbose=10, **target)
    lines = (capsys.readouterr().out + stream.getvalue()).splitlines()
    assert sum(line.startswith(("[10]", "10:")) for line in lines) == 1
    model.fit(X, Y, eval_set=[(X_VAL, Y_VAL)], verbose=False)
    assert not capsys.readouterr().out


def test_xgboosts_feature_weights():
    model = TailoredClassifier(quick("xgboost", colsample_bynode=0.2), loss=LOG_LOSS)
    model.fit(X, Y, feature_weights=[1e-9, 1e-9, 1, 1e-9, 1e-9])
    assert model.feature_importances_[2] == 1


def test_catboosts_text_categories_and_callbacks():
    class Count:
        rounds = 0

        def after_iteration(self, info):
            self.rounds += 1
            return True

    words, count = X.assign(e=X.e.map(dict(enumerate("vwxyz")))), Count()
    trees = quick("catboost")
    model = TailoredClassifier(trees, loss=LOSS)
    model.fit(words, Y, cat_features=["e"], callbacks=[count])
    assert count.rounds == model.n_iter_
    assert trees.get_param("cat_features") is None
    assert_allclose(model.predict(words), model.booster_.predict(words))


@pytest.mark.parametrize("routes", [False, True])
def test_a_pipeline_in_a_search_passes_them_on(routes):
    trees, arguments = stopping_arguments("lightgbm", metric="auc")
    with sklearn.config_context(enable_metadata_routing=routes):
        model = TailoredClassifier(trees, cutoff=0.3, loss=LOSS)
        expected = model.fit(X, Y, **arguments).predict_proba(X)
        if routes:
            model.set_fit_request(**dict.fromkeys(arguments, True))
        else:
            arguments = {f"model__{name}": value for name, value in arguments.items()}
        search = GridSearchCV(Pipeline([("model", model)]), {"model__calibrate": ["auto"]}, cv=2)
        assert_array_equal(search.fit(X, Y, **arguments).predict_proba(X), expected)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"evalset": []}, "'evalset', which neither TailoredClassifier nor LGBMClassifier"),
        ({"cat_features": ["e"]}, "'cat_features', which neither"),
        ({"eval_set": [(X_VAL, Y_VAL)], "X_val": X_VAL, "y_val": Y_VAL}, "in one way"),
        ({"eval_set": [X_VAL]}, "list of pairs"),
        ({"eval_X": X_VAL}, "eval_X and eval_y"),
        ({"eval_set": [(X_VAL, Y_VAL)], "eval_sample_weight": WEIGHT_VAL}, "one array per"),
        ({"eval_set": [(X_VAL[NAMES[::-1]], Y_VAL)]}, "feature names"),
        ({"fn_val": WEIGHT_VAL}, "need X_val"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        TailoredClassifier(quick("lightgbm")).fit(X, Y, **arguments)


def test_a_frozen_model_takes_none_of_them():
    frozen = FrozenEstimator(quick("lightgbm").fit(X, Y))
    with pytest.raises(ValueError, match="not trained, so eval_set would have no effect"):
        TailoredClassifier(frozen).fit(X_VAL, Y_VAL, eval_set=[(X_MORE, Y_MORE)])
