"""What boostloss.xgboost and boostloss.lightgbm promise beyond the contract of all hosts."""

import shutil

import lightgbm
import numpy as np
import pytest
import xgboost
from host_adapters import LOSS, WEIGHT, LightGBM, X, XGBoost, Y, built_in, train
from numpy.testing import assert_allclose
from scipy.special import expit, logit
from support import logistic_data, window

import boostloss
from boostloss import BetaLoss, CostLoss, ProperLoss, metric, to_probability_model


@pytest.fixture(params=[XGBoost(), LightGBM()], ids=["xgboost", "lightgbm"])
def host(request):
    return request.param


@pytest.mark.parametrize(
    ("host", "params"),
    [
        (XGBoost(), {"monotone_constraints": (1, -1, 0, 0, 0)}),
        (XGBoost(), {"interaction_constraints": "[[0, 1], [2, 3]]"}),
        (XGBoost(), {"booster": "gblinear", "updater": "coord_descent"}),
        (XGBoost(), {"num_parallel_tree": 2, "subsample": 0.7}),
        (LightGBM(), {"mc": [1, -1, 0, 0, 0], "interaction_constraints": [[0, 1], [2, 3]]}),
        (LightGBM(), {"boost_from_average": False, "n_estimators": 3}),
        (LightGBM(), {"data_sample_strategy": "goss", "learning_rate": 0.5}),
    ],
)
@pytest.mark.filterwarnings("ignore:Found `n_estimators`", "ignore:.*gblinear.*deprecated")
def test_training_modes_match_the_built_in(host, params):
    own = train(host, params, loss=BetaLoss(0, 0))
    assert_allclose(host.predict(own), host.predict(built_in(host, params, host.data())), atol=1e-5)


@pytest.mark.parametrize(
    ("host", "params"),
    [
        (XGBoost(), {"booster": "dart", "rate_drop": 0.3}),
        (LightGBM(), {"boosting_type": "dart"}),
        (LightGBM(), {"linear_tree": True}),
    ],
)
@pytest.mark.filterwarnings("ignore:.*dart.*deprecated")
def test_the_logged_loss_is_that_of_the_returned_model(host, params):
    test = logistic_data(seed=1)
    options, history = host.evaluated(host.data(*test))
    probability = host.predict(train(host, params, **options), test[0])
    expected = np.average(LOSS.normalized()(test[1], probability), weights=test[2])
    assert history["test"]["beta_6_14"][-1] == pytest.approx(expected, abs=2e-6)


def test_further_metrics_get_the_right_scale(host):
    from sklearn.metrics import log_loss, roc_auc_score

    def mean_forecast(probability, data):
        return ("forecast", probability.mean(), False)[: 2 if host.host is xgboost else 3]

    name, logloss = (
        ("eval_metric", "logloss") if host.host is xgboost else ("metrics", "binary_logloss")
    )
    X_test, y_test, weight = logistic_data(seed=1)
    seen = {}
    for further in (mean_forecast, metric(CostLoss(0.3)), metric(LOSS, predictions="probability")):
        options, history = host.evaluated(host.data(X_test, y_test, weight), further)
        q = host.predict(train(host, {name: ["auc", logloss]}, **options), X_test)
        assert all(len(values) == 10 for values in history["test"].values())
        seen |= {key: values[-1] for key, values in history["test"].items()}
    expected = {
        "auc": roc_auc_score(y_test, q, sample_weight=weight),
        logloss: log_loss(y_test, q, sample_weight=weight),
        "forecast": q.mean(),
        "cost_0.3": np.average(CostLoss(0.3)(y_test, q), weights=weight),
        "beta_6_14": np.average(LOSS.normalized()(y_test, q), weights=weight),
    }
    assert seen == pytest.approx(expected, abs=1e-5)


def test_cv_starts_each_fold_of_log_loss_at_its_own_rate(host):
    loss = BetaLoss(0, 0)
    order = np.argsort(X[:, 0])
    folds = [(order[:1000], order[1000:]), (order[1000:], order[:1000])]
    results = host.helper.cv(host.params, host.data(), 5, folds=folds, loss=loss)
    losses = []
    for inside, outside in folds:
        rate = np.average(Y[inside], weights=WEIGHT[inside])
        losses.append(np.average(loss.normalized()(Y[outside], rate), weights=WEIGHT[outside]))
    still = host.helper.cv(host.params | {"eta": 1e-9}, host.data(), 1, folds=folds, loss=loss)
    assert host.cv_means(still, "beta_0_0")[0] == pytest.approx(np.mean(losses), abs=2e-6)
    assert host.cv_means(results, "beta_0_0")[4] < np.mean(losses)


@pytest.mark.filterwarnings("ignore")
def test_shap_and_treelite_agree(host):
    shap, treelite = pytest.importorskip("shap"), pytest.importorskip("treelite")
    model, rows = train(host), X[:30].astype(np.float32)
    expected = host.predict(model, rows)
    explainer = shap.TreeExplainer(model, X[:50], model_output="probability")
    assert_allclose(
        explainer.shap_values(rows).sum(axis=1) + explainer.expected_value, expected, atol=1e-4
    )
    converted = getattr(treelite.frontend, f"from_{host.host.__name__}")(model)
    assert_allclose(treelite.gtil.predict(converted, rows).ravel(), expected, atol=1e-6)


@pytest.mark.filterwarnings("ignore:.*force_all_finite", "ignore:X does not have valid")
def test_converting_a_wrapper(host):
    wrapper = (
        xgboost.XGBClassifier() if host.host is xgboost else lightgbm.LGBMClassifier(verbose=-1)
    )
    wrapper.set_params(objective=boostloss.objective(LOSS), n_estimators=5).fit(X, Y)
    margin = wrapper.predict(X, **{"output_margin" if host.host is xgboost else "raw_score": True})
    assert_allclose(logit(host.predict(to_probability_model(wrapper))), margin, atol=1e-5)


def test_other_models_are_not_converted(host):
    objective = "count:poisson" if host.host is xgboost else "poisson"
    model = host.host.train(host.params | {"objective": objective}, host.data(), 1)
    with pytest.raises(ValueError, match="poisson"):
        to_probability_model(model)
    with pytest.raises(ValueError, match=r"binary"):
        train(host, **{host.previous: model})
    with pytest.raises(TypeError, match="fitted XGBoost or LightGBM model"):
        to_probability_model("model.txt")


@pytest.mark.parametrize(("features", "params"), [(X * 0, {}), (X, {"min_child_weight": 1e6})])
def test_warns_when_no_tree_splits(host, features, params):
    with pytest.warns(UserWarning, match="No tree split") as caught:
        model = train(host, params, host.data(features))
    assert caught[-1].filename == train.__code__.co_filename
    assert_allclose(host.predict(model), np.average(Y, weights=WEIGHT), atol=1e-5)
    with pytest.warns(UserWarning, match="No tree split"):
        host.helper.cv(host.params | params, host.data(features), 2, loss=LOSS)


@pytest.mark.parametrize(
    ("host", "params", "options", "message"),
    [
        (XGBoost(), {"scale_pos_weight": 3}, {}, "cutoff.*sample weights"),
        (XGBoost(), {"objective": "reg:squarederror"}, {}, "conflicts"),
        (XGBoost(), {}, {"obj": print}, "conflicts"),
        (
            XGBoost(),
            {},
            {"maximize": True, "early_stopping_rounds": 3, "evals": [(XGBoost().data(), "own")]},
            "maximise the loss",
        ),
        (LightGBM(), {"scale_pos_weight": 3}, {}, "cutoff.*sample weights"),
        (LightGBM(), {"unbalanced_sets": "true"}, {}, "unbalanced_sets"),
        (LightGBM(), {"neg_subsample": 0.1}, {}, "neg_subsample"),
        (LightGBM(), {"application": "regression"}, {}, "conflicts"),
        (LightGBM(), {}, {"base_score": 2}, "between 0 and 1"),
        (LightGBM(), {"sigmoid": 2}, {}, "sigmoid"),
        (LightGBM(), {"boost": "rf"}, {}, "rf"),
        (
            LightGBM(),
            {"metric_types": "auc, huber"},
            {"valid_sets": [LightGBM().data()]},
            "'huber' on margins",
        ),
        (LightGBM(), {}, {"keep_training_booster": True}, "init_model"),
    ],
)
def test_what_cannot_work_is_refused(host, params, options, message):
    with pytest.raises(ValueError, match=message):
        train(host, params, **options)


def test_a_second_start_is_refused_when_continuing():
    with pytest.raises(ValueError, match="overwrite the intercept"):
        train(XGBoost(), {"base_score": 0.9}, xgb_model=train(XGBoost()))
    with pytest.raises(ValueError, match="overwrite init_score"):
        train(LightGBM(), data=LightGBM().data(start=X[:, 0]), init_model=train(LightGBM()))


def test_quantile_matrix_and_params_as_pairs():
    pairs, history = [("eval_metric", "auc"), ("eval_metric", "error")], {}
    data = xgboost.QuantileDMatrix(X, Y, weight=WEIGHT)
    model = boostloss.xgboost.train(
        pairs, data, 10, [(data, "own")], loss=LOSS, evals_result=history
    )
    assert list(history["own"]) == ["beta_6_14", "auc", "error"]
    assert_allclose(model.inplace_predict(X), XGBoost().predict(train(XGBoost())), atol=1e-6)


def test_lightgbm_stand_in_metrics_equal_the_built_in_ones():
    host, params = LightGBM(), {"metric": "binary,binary_error,mse,mae,xentropy"}
    test = logistic_data(seed=1)
    (options, own), (other_options, expected) = (host.evaluated(host.data(*test)) for _ in "12")
    train(host, params, loss=BetaLoss(0, 0), **options)
    built_in(host, params, host.data(), **other_options)
    assert len(expected["test"]) == 5
    for name, values in expected["test"].items():
        assert_allclose(own["test"][name], values, rtol=1e-6)


def test_lightgbm_cv_returns_probability_models():
    host, folds = LightGBM(), [(np.arange(1000), np.arange(1000, 2000))]
    results = host.helper.cv(host.params, host.data(), 5, folds, loss=LOSS, return_cvbooster=True)
    (q,) = results["cvbooster"].predict(X[1000:])
    expected = np.average(LOSS.normalized()(Y[1000:], q), weights=WEIGHT[1000:])
    assert results["valid beta_6_14-mean"][-1] == pytest.approx(expected, rel=1e-6)


def test_lightgbm_aliases_are_complete():
    from boostloss.boosting.lightgbm.params import ALIASES

    for name, aliases in ALIASES.items():
        assert set(aliases) == lightgbm.basic._ConfigAliases.get(name)


def test_converting_keeps_a_constant_start(host):
    data, obj = host.data(start=np.full(len(Y), -2.0)), boostloss.objective(LOSS)
    if host.host is xgboost:
        bare, expected = (
            xgboost.train({}, data, 10, obj=obj),
            train(host, {"base_score": expit(-2)}),
        )
    else:
        bare = lightgbm.train(host.params | {"objective": obj}, data, 10)
        expected = train(host, base_score=expit(-2))
    converted = to_probability_model(bare, intercept=-2)
    assert_allclose(host.predict(converted), host.predict(expected), atol=1e-5)


def test_a_further_metric_of_the_same_name_does_not_hide_the_loss(host):
    options, history = host.evaluated(host.data(), metric(ProperLoss(np.sqrt)))
    train(host, loss=ProperLoss(window), **options)
    assert set(history["test"]) == {"proper_loss", "training_proper_loss"}


@pytest.mark.skipif(shutil.which("nvidia-smi") is not None, reason="This machine has a GPU.")
@pytest.mark.parametrize("params", [{"device": "cuda"}, {"device_type": "gpu"}])
def test_a_gpu_that_lightgbm_cannot_find_is_named(params):
    dart = lightgbm.LGBMClassifier(boosting_type="dart", **params)
    for call in (
        lambda: train(LightGBM(), params),
        lambda: boostloss.lightgbm.cv(params, lightgbm.Dataset(X, Y), loss=LOSS),
        lambda: boostloss.TailoredClassifier(dart, cutoff=0.3).fit(X, Y),
    ):
        with pytest.raises(ValueError, match=f"{next(iter(params))} asks for a GPU.*on the CPU"):
            call()


@pytest.mark.parametrize("groups", [[[0, 5]], "[0,1],[-1]", [np.array([1, 40], np.int32)]])
def test_constraints_on_features_that_do_not_exist_are_refused(groups):
    params = {"interaction_constraints": groups}
    dart = lightgbm.LGBMClassifier(boosting_type="dart", **params)
    with pytest.raises(ValueError, match=r"interaction_constraints lists the features \[-?\d+\]"):
        train(LightGBM(), params)
    with pytest.raises(ValueError, match="the 5 features are numbered from 0"):
        boostloss.TailoredClassifier(dart, loss=BetaLoss(0, 0)).fit(X, Y)


def test_quantized_gradients_train_or_are_refused():
    if lightgbm.__version__.startswith(("4.0.", "4.1.")):
        with pytest.raises(ValueError, match=r"use_quantized_grad.*Upgrade"):
            train(LightGBM(), {"use_quantized_grad": True})
    else:
        assert train(LightGBM(), {"use_quantized_grad": True}).current_iteration() == 10
