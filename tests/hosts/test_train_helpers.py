"""What boostloss.xgboost and boostloss.lightgbm both promise."""

import copy
import json
import pickle

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, logit
from support import logistic_data, run_python, window

import boostloss
from boostloss import BetaLoss, CostLoss, ProperLoss, metric, to_probability_model, training_record

LOSS = BetaLoss(6, 14)
X, Y, WEIGHT = logistic_data()


class XGBoost:
    host, helper = xgboost, boostloss.xgboost
    params, binary, previous, file = {}, "binary:logistic", "xgb_model", "model.json"

    def data(self, X=X, y=Y, weight=WEIGHT, start=None):
        return xgboost.DMatrix(X, y, weight=weight, base_margin=start, enable_categorical=True)

    def predict(self, model, X=X, margin=False):
        return model.predict(xgboost.DMatrix(X, enable_categorical=True), output_margin=margin)

    def contributions(self, model):
        return model.predict(xgboost.DMatrix(X), pred_contribs=True)

    def evaluated(self, data, further=None, patience=None):
        history = {}
        options = {"evals": [(data, "test")], "early_stopping_rounds": patience}
        return options | {"custom_metric": further, "evals_result": history}, history

    def bare(self, params):
        return xgboost.train(params, self.data(), 5, obj=boostloss.objective(LOSS))

    def cv_means(self, results, name):
        return results[f"test-{name}-mean"]


class LightGBM:
    host, helper = lightgbm, boostloss.lightgbm
    params, binary, previous, file = {"verbose": -1}, "binary", "init_model", "model.txt"

    def data(self, X=X, y=Y, weight=WEIGHT, start=None):
        return lightgbm.Dataset(X, y, weight=weight, init_score=start)

    def predict(self, model, X=X, margin=False):
        return model.predict(X, raw_score=margin)

    def contributions(self, model):
        return model.predict(X, pred_contrib=True)

    def evaluated(self, data, further=None, patience=None):
        history = {}
        callbacks = [lightgbm.record_evaluation(history)]
        callbacks += [lightgbm.early_stopping(patience)] if patience else []
        options = {"valid_sets": [data], "valid_names": ["test"], "feval": further}
        return options | {"callbacks": callbacks}, history

    def bare(self, params):
        return lightgbm.train(
            self.params | {"objective": boostloss.objective(LOSS)}, self.data(), 5
        )

    def cv_means(self, results, name):
        return results[f"valid {name}-mean"]


@pytest.fixture(params=[XGBoost(), LightGBM()], ids=["xgboost", "lightgbm"])
def host(request):
    return request.param


def train(host, params=None, data=None, rounds=10, loss=LOSS, **options):
    data = host.data() if data is None else data
    return host.helper.train(host.params | (params or {}), data, rounds, loss=loss, **options)


def built_in(host, params, data, rounds=10, **options):
    y, weight = (
        data.construct().get_label() if host.host is lightgbm else data.get_label(),
        data.get_weight(),
    )
    # XGBoost before 3.0 only approximates the base rate.
    start = {"base_score": np.average(y, weights=weight)} if host.host is xgboost else {}
    return host.host.train(
        host.params | params | start | {"objective": host.binary}, data, rounds, **options
    )


def test_log_loss_gives_the_built_in_model_at_low_prevalence(host):
    X, y, weight = logistic_data(20_000, intercept=-6.2)
    assert 0.005 < y.mean() < 0.015
    own = train(host, data=host.data(X, y, weight), rounds=30, loss=BetaLoss(0, 0))
    expected = built_in(host, {}, host.data(X, y, weight), 30)
    assert type(own) is host.host.Booster
    assert_allclose(host.predict(own, X), host.predict(expected, X), atol=1e-5)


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
    assert history["test"]["beta(6,14)"][-1] == pytest.approx(expected, abs=2e-6)


def test_starts_at_the_weighted_base_rate(host):
    model = train(host, {"learning_rate": 1e-9}, rounds=1)
    assert_allclose(host.predict(model), np.average(Y, weights=WEIGHT), atol=1e-6)


def test_a_users_own_start_replaces_the_intercept(host):
    start = X[:, 0] - 1
    own = train(host, data=host.data(start=start), loss=BetaLoss(0, 0))
    expected = built_in(host, {}, host.data(start=start))
    assert_allclose(host.predict(own), host.predict(expected), atol=1e-5)


def test_categorical_features(host):
    frame = pd.DataFrame({"kind": pd.Categorical(np.where(Y, "b", "a"), ["c", "b", "a"])})
    model = pickle.loads(pickle.dumps(train(host, data=host.data(frame), rounds=30)))
    assert_array_equal(host.predict(model, frame) > 0.3, Y)


def test_early_stopping_finds_the_minimum(host):
    options, history = host.evaluated(host.data(*logistic_data(seed=1)), patience=10)
    model = train(host, rounds=500, **options)
    (losses,) = history["test"].values()
    assert model.best_iteration - (host.host is lightgbm) == np.argmin(losses) == len(losses) - 11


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
        "cost@0.3": np.average(CostLoss(0.3)(y_test, q), weights=weight),
        "beta(6,14)": np.average(LOSS.normalized()(y_test, q), weights=weight),
    }
    assert seen == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("from_file", [False, True])
def test_continuing_is_the_same_as_not_stopping(host, from_file, tmp_path):
    first = train(host, rounds=4)
    before = host.predict(first)
    first.save_model(tmp_path / host.file)
    previous = {host.previous: tmp_path / host.file if from_file else first}
    assert_allclose(
        host.predict(train(host, rounds=6, **previous)), host.predict(train(host)), atol=1e-6
    )
    assert_array_equal(host.predict(first), before)


def test_leaves_params_and_data_as_they_were(host):
    params, data = host.params | {"max_depth": 3}, host.data()
    original = copy.deepcopy(params)
    first = host.helper.train(params, data, 3, loss=LOSS)
    host.helper.train(params, data, 3, loss=LOSS, **{host.previous: first})
    host.helper.cv(params, data, 3, loss=LOSS)
    assert params == original
    start = data.get_base_margin().tolist() if host.host is xgboost else data.get_init_score()
    assert start in ([], None)
    used, fresh = (built_in(host, params, each) for each in (data, host.data()))
    assert_array_equal(host.predict(used), host.predict(fresh))


def test_cv_starts_each_fold_at_its_own_rate(host):
    order = np.argsort(X[:, 0])
    folds = [(order[:1000], order[1000:]), (order[1000:], order[:1000])]
    results = host.helper.cv(host.params, host.data(), 5, folds=folds, loss=LOSS)
    losses = []
    for inside, outside in folds:
        rate = np.average(Y[inside], weights=WEIGHT[inside])
        losses.append(np.average(LOSS.normalized()(Y[outside], rate), weights=WEIGHT[outside]))
    still = host.helper.cv(host.params | {"eta": 1e-9}, host.data(), 1, folds=folds, loss=LOSS)
    assert host.cv_means(still, "beta(6,14)")[0] == pytest.approx(np.mean(losses), abs=2e-6)
    assert host.cv_means(results, "beta(6,14)")[4] < np.mean(losses)


def test_saved_model_needs_no_boostloss(host, tmp_path):
    model, path = train(host), tmp_path / host.file
    model.save_model(path)
    (tmp_path / "model.pickle").write_bytes(pickle.dumps(model))
    np.save(tmp_path / "X.npy", X[:20])
    name = host.host.__name__
    printed = run_python(
        f"import sys; sys.modules['boostloss'] = None; import numpy, pickle, {name} as host\n"
        f"X = getattr(host, 'DMatrix', numpy.array)(numpy.load('X.npy'))\n"
        f"models = [host.Booster(model_file='{host.file}')]\n"
        "models.append(pickle.load(open('model.pickle', 'rb')))\n"
        "print([model.predict(X).tolist() for model in models])",
        cwd=tmp_path,
    )
    assert_array_equal(json.loads(printed.splitlines()[-1]), [host.predict(model, X[:20])] * 2)


def test_contributions_add_up(host):
    model = train(host)
    assert_allclose(expit(host.contributions(model).sum(axis=1)), host.predict(model), atol=1e-5)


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


@pytest.mark.parametrize(
    "loss", [BetaLoss.from_cutoff(0.2, match="mode"), 2 * LOSS + BetaLoss(1, 3)]
)
def test_the_loss_is_read_back_after_saving_twice(host, loss, tmp_path):
    model = train(host, loss=loss, blend=0.1)
    for _ in range(2):
        model.save_model(tmp_path / host.file)
        model = host.host.Booster(model_file=tmp_path / host.file)
    record = training_record(model)
    assert (record.loss, record.cutoff, record.blend) == (loss, loss.cutoff, 0.1)
    assert record.loss.cutoff == loss.cutoff
    assert training_record(built_in(host, {}, host.data())) is None


def test_a_functions_name_stays_text_in_the_model(host, tmp_path):
    def omega(t):
        return window(t)

    omega.__name__ = 'a: ]\nend of parameters\n"\\1 é'
    model = train(host, loss=ProperLoss(omega))
    model.save_model(tmp_path / host.file)
    loaded = host.host.Booster(model_file=tmp_path / host.file)
    assert training_record(loaded).description == f"ProperLoss({omega.__name__})"
    assert training_record(loaded).loss is None
    assert_array_equal(host.predict(loaded), host.predict(model))


@pytest.mark.parametrize("params", [{}, {"objective": "binary:logistic"}, {"base_score": -1.0}])
def test_converting_a_bare_booster(host, params):
    bare = host.bare(params)
    margin = host.predict(bare, margin=True)
    converted = to_probability_model(bare, loss=LOSS)
    assert_allclose(host.predict(converted), expit(margin), atol=1e-6)
    assert_array_equal(host.predict(bare, margin=True), margin)
    assert training_record(to_probability_model(converted)).loss == LOSS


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
    assert caught[-1].filename == __file__
    assert_allclose(host.predict(model), np.average(Y, weights=WEIGHT), atol=1e-5)
    with pytest.warns(UserWarning, match="No tree split"):
        host.helper.cv(host.params | params, host.data(features), 2, loss=LOSS)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"y": 0 * Y}, "only one class"),
        ({"weight": WEIGHT * Y}, "only one class"),
        ({"y": 2 * Y - 1}, "labels"),
        ({"y": np.where(Y, 1, np.nan)}, "(?i)label"),
        ({"weight": 0 * WEIGHT}, "zero"),
        ({"weight": WEIGHT - 1}, "(?i)weight"),
        ({"weight": np.where(Y, 1, np.nan)}, "(?i)weight"),
    ],
)
def test_bad_data(host, changes, message):
    for function in (host.helper.train, host.helper.cv):
        with pytest.raises(ValueError, match=message):
            function(host.params, host.data(**changes), 2, loss=LOSS)


@pytest.mark.parametrize(
    ("host", "params", "options", "message"),
    [
        (XGBoost(), {"scale_pos_weight": 3}, {}, "cutoff.*sample weights"),
        (XGBoost(), {"objective": "reg:squarederror"}, {}, "conflicts"),
        (XGBoost(), {}, {"obj": print}, "conflicts"),
        (XGBoost(), {"eval_metric": "auc"}, {"maximize": True}, "maximise the loss"),
        (LightGBM(), {"scale_pos_weight": 3}, {}, "cutoff.*sample weights"),
        (LightGBM(), {"unbalanced_sets": "true"}, {}, "unbalanced_sets"),
        (LightGBM(), {"neg_subsample": 0.1}, {}, "neg_subsample"),
        (LightGBM(), {"application": "regression"}, {}, "conflicts"),
        (LightGBM(), {"metric": "l2,auc", "first_metric_only": True}, {}, "'auc' first"),
        (LightGBM(), {}, {"base_score": 2}, "between 0 and 1"),
        (LightGBM(), {"sigmoid": 2}, {}, "sigmoid"),
        (LightGBM(), {"boost": "rf"}, {}, "rf"),
        (LightGBM(), {"metric_types": "auc, huber"}, {}, "'huber' on margins"),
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
    assert list(history["own"]) == ["auc", "error", "beta(6,14)"]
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
    assert results["valid beta(6,14)-mean"][-1] == pytest.approx(expected, rel=1e-6)


def test_lightgbm_aliases_are_complete():
    from boostloss.hosts.lightgbm.params import ALIASES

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
