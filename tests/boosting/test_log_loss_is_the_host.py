"""With log-loss, the one line and the train functions give the host's margins, gains and logs."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import expit

import boostloss
from boostloss import BetaLoss, beta_objective

pytestmark = pytest.mark.filterwarnings("ignore:.*force_all_finite", "ignore:X does not have valid")
LOG_LOSS = BetaLoss(0, 0)


def rows(seed, columns, is_weighted):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(900, 2)), columns=["x", "z"])
    X["k"], X["j"] = (pd.Categorical(rng.integers(0, n, 900)) for n in (7, 3))
    y = rng.random(900) < expit(X.x - X.z**2 / 2 - 1 + rng.normal(size=7)[X.k.cat.codes])
    weight = rng.uniform(0.2, 3, 900) if is_weighted else np.ones(900)
    parts = slice(600), slice(600, None)
    return [(X[list(columns)][part], y[part].astype(int), weight[part]) for part in parts]


def some_of(**choices):
    return st.fixed_dictionaries({}, optional={k: st.sampled_from(v) for k, v in choices.items()})


DATA = st.tuples(st.integers(0, 99), st.sampled_from(["xz", "kj", "xzkj"]), st.booleans())
ROUNDS = st.sampled_from([1, 2, 12])
LIGHTGBM = some_of(
    learning_rate=[0.03, 0.4],
    num_leaves=[2, 6],
    lambda_l1=[0.5, 3],
    lambda_l2=[1, 20],
    max_delta_step=[0.3, 2],
    path_smooth=[5],
    min_gain_to_split=[1, 1e6],
    min_sum_hessian_in_leaf=[4],
    min_data_per_group=[10],
    linear_tree=[True],
    boost_from_average=[False],
    metric=["auc", "binary_error,auc,binary", ["mae", "rmse", "kldiv", "average_precision"]],
)
XGBOOST = some_of(
    eta=[0.03, 0.6],
    max_depth=[1, 3],
    reg_lambda=[0.2, 20],
    reg_alpha=[2],
    gamma=[1, 1e6],
    min_child_weight=[6],
    max_delta_step=[0.3],
    max_cat_to_onehot=[10],
    grow_policy=["lossguide"],
    tree_method=["approx"],
    eval_metric=["auc", ["error", "logloss", "aucpr"]],
)


def assert_same(own, host, auc_tolerance=2e-5):
    assert_allclose(own["margins"], host["margins"], atol=2e-5)
    assert_allclose(own["gains"], host["gains"], rtol=1e-3, atol=1e-3)
    for data, log in host["log"].items():
        assert [name for name in own["log"][data] if name != "beta_0_0"] == list(log)
        for name, values in log.items():
            tolerance = auc_tolerance if name.startswith("auc") else 2e-5
            assert_allclose(own["log"][data][name], values, atol=tolerance, err_msg=name)


@pytest.mark.filterwarnings("ignore:No tree split")
@pytest.mark.parametrize("door", ["one line", "train function"])
@settings(max_examples=40)
@given(DATA, LIGHTGBM, ROUNDS)
@example((0, "xzkj", True), {"linear_tree": True, "lambda_l2": 20}, 1)
@example((0, "xzkj", True), {"linear_tree": True, "lambda_l2": 20, "metric": "auc"}, 5)
@example((0, "xz", False), {"min_gain_to_split": 1e6}, 2)
@example((0, "xzkj", False), {"bagging_fraction": 0.6, "bagging_freq": 2}, 9)
def test_lightgbm(door, kind, params, rounds):
    data = rows(*kind)

    def results(train, extra, **options):
        log = {}
        sets = [lightgbm.Dataset(X, y, weight=weight) for X, y, weight in data]
        options |= {"valid_sets": sets, "callbacks": [lightgbm.record_evaluation(log)]}
        model = train(params | {"verbose": -1} | extra, sets[0], rounds, **options)
        assert all(each.get_init_score() is None for each in sets)
        margins = model.predict(data[1][0], raw_score=True)
        return {"margins": margins, "gains": model.feature_importance("gain"), "log": log}

    if door == "one line":
        own = results(lightgbm.train, {"objective": beta_objective(0, 0)})
    else:
        own = results(boostloss.lightgbm.train, {}, loss=LOG_LOSS)
    assert_same(own, results(lightgbm.train, {"objective": "binary"}))


@pytest.mark.filterwarnings("ignore:No tree split")
@pytest.mark.parametrize("door", ["one line", "train function"])
@settings(max_examples=25)
@given(DATA, XGBOOST, ROUNDS, st.booleans())
def test_xgboost(door, kind, params, rounds, has_offsets):
    data = rows(*kind)

    def matrix(X, y, weight):
        offset = np.linspace(-2, 0, len(y)) if has_offsets else None
        return xgboost.DMatrix(X, y, weight=weight, base_margin=offset, enable_categorical=True)

    def results(train, extra, **options):
        log, sets = {}, [(matrix(*part), name) for part, name in zip(data, "ab", strict=True)]
        options |= {"evals": sets, "evals_result": log, "verbose_eval": False}
        model = train(
            params | {"objective": "binary:logistic"} | extra, sets[0][0], rounds, **options
        )
        gains = model.get_score(importance_type="total_gain")
        return {
            "margins": model.inplace_predict(data[0][0], predict_type="margin"),
            "gains": [gains.get(name, 0) for name in data[0][0]],
            "log": {"a": log["a"]},  # Of two equal splits, rounding may pick either.
        }

    if door == "one line":
        own = results(xgboost.train, {}, obj=beta_objective(0, 0))
    else:
        own = results(boostloss.xgboost.train, {}, loss=LOG_LOSS)
    # Before version 3, XGBoost only approximates the base rate.
    rate = np.average(data[0][1], weights=data[0][2])
    assert_same(
        own,
        results(xgboost.train, {"base_score": rate} if xgboost.__version__ < "3" else {}),
        auc_tolerance=1e-3,  # Rounding to float32 may break a tie between two rows.
    )
