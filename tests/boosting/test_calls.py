"""A call means the same wherever it is made, and a host's call is never misread in silence."""

import inspect

import lightgbm
import pytest
import xgboost
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from support import logistic_data, run_python

import boostloss
from boostloss import BetaLoss, beta_metric, beta_objective

X, Y, _ = logistic_data(800)
OBJ = beta_objective(2, 18)


def with_xgboost(obj, function=None, **params):
    data = xgboost.DMatrix(X, Y)
    options = {"evals": [(data, "own")], "custom_metric": function, "verbose_eval": False}
    model = xgboost.train({"objective": "binary:logistic"} | params, data, 4, obj=obj, **options)
    return model.inplace_predict(X, predict_type="margin")


def with_lightgbm(obj, function=None):
    data = lightgbm.Dataset(X, Y)
    return lightgbm.train(
        {"objective": obj, "verbose": -1}, data, 4, [data], feval=function
    ).predict(X)


both = pytest.mark.parametrize("train", [with_xgboost, with_lightgbm])


@both
def test_further_calls_in_a_round_change_nothing(train):
    logged = []

    def busy_objective(margin, data):
        OBJ(margin, data)
        logged.append(beta_metric(2, 18)(margin, data)[1])
        assert logged[-1] == beta_metric(2, 18, predictions="margin")(margin, data)[1]
        return OBJ(margin.copy(), data)

    def busy_metric(margin, data):
        assert len(OBJ(margin, data)[0]) == len(Y)
        return beta_metric(2, 18)(margin, data)

    assert_array_equal(train(busy_objective, busy_metric), train(OBJ))
    assert logged[-1] < logged[1]


@pytest.mark.parametrize(("train", "module"), [(with_xgboost, xgboost), (with_lightgbm, lightgbm)])
@pytest.mark.parametrize("is_wrapped", [False, True])
def test_a_call_that_is_not_recognised_names_the_train_function(
    train, module, is_wrapped, monkeypatch
):
    """A later host is imitated by giving the real one's methods other names."""
    for name in {"update", "boost"} & set(vars(module.Booster)):
        method = inspect.unwrap(getattr(module.Booster, name))
        monkeypatch.setattr(method, "__code__", method.__code__.replace(co_name="grow"))
    with pytest.raises(RuntimeError, match=rf"boostloss\.{module.__name__}\.train"):
        train((lambda *arguments: OBJ(*arguments)) if is_wrapped else OBJ)
    helper = getattr(boostloss, module.__name__)
    if module is xgboost:
        model = helper.train({}, xgboost.DMatrix(X, Y), 4, loss=BetaLoss(2, 18))
        margin = model.inplace_predict(X, predict_type="margin")
    else:
        model = helper.train({"verbose": -1}, lightgbm.Dataset(X, Y), 4, loss=BetaLoss(2, 18))
        margin = model.predict(X, raw_score=True)
    monkeypatch.undo()
    assert_allclose(margin, train(OBJ), atol=1e-6)


@settings(max_examples=25)
@given(
    st.sampled_from(["lambda", "alpha", "gamma", "min_child_weight"]),
    st.sampled_from([0, 0.3, 1, 2, 4.5]),
    st.floats(0.1, 6),
)
def test_a_stronger_limit_of_xgboost_never_gives_a_freer_tree(name, weaker, more):
    def first_tree(limit):
        params = {"objective": "binary:logistic", "max_depth": 1, name: limit}
        booster = xgboost.train(params, xgboost.DMatrix(X[:200], Y[:200]), 1, obj=OBJ)
        return sum(booster.get_score(importance_type="total_gain").values())

    assert first_tree(weaker + more) <= first_tree(weaker) * (1 + 1e-5)


def test_class_weights_are_refused_when_no_objective_is_named():
    with pytest.raises(ValueError, match="scale_pos_weight"):
        xgboost.train({"scale_pos_weight": 5, "verbosity": 0}, xgboost.DMatrix(X, Y), 1, obj=OBJ)


def test_the_one_line_loads_no_trainer_and_no_file_checker():
    loaded = run_python(
        "import sys, lightgbm, numpy as np, xgboost, boostloss\n"
        "X, obj = np.arange(99.0)[:, None], boostloss.beta_objective(6, 14)\n"
        "xgboost.train({}, xgboost.DMatrix(X, X > 50), 2, obj=obj)\n"
        "lightgbm.train({'objective': obj, 'verbose': -1}, lightgbm.Dataset(X, X[:, 0] > 50), 2)\n"
        "print(*sys.modules)"
    ).split()
    assert "boostloss.boosting.xgboost" in loaded
    assert not {"boostloss.hosts", "boostloss.selection"} & set(loaded)
