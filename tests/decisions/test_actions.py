"""Three or more actions, held to plain NumPy."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xgboost
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.naive_bayes import GaussianNB
from support import logistic_data

import boostloss
from boostloss import BetaLoss, compare, compare_estimators, decide, scorer

ACTIONS = {"approve": (0, 100), "review": (8, 15), "decline": (20, 0)}
X, Y, WEIGHT = logistic_data(3000, -2)
MODEL = LogisticRegression().fit(X, Y)
Q = MODEL.predict_proba(X)[:, 1]
AMOUNT = np.exp(4 + X[:, 4])
BY_ROW = {"approve": (0, AMOUNT), "review": (8, 8 + AMOUNT / 10), "decline": (AMOUNT / 5, 0)}


def expected_costs(actions, q):
    return np.array([(1 - q) * negative + q * positive for negative, positive in actions.values()])


def bill(actions, q, y=Y):
    return expected_costs(actions, y)[expected_costs(actions, q).argmin(axis=0), range(len(y))]


@given(st.lists(st.tuples(st.integers(-9, 30), st.integers(-9, 30)), min_size=2, max_size=6))
def test_each_row_gets_a_cheapest_action(costs):
    actions, q = dict(enumerate(costs)), np.linspace(0, 1, 61)
    table = expected_costs(actions, q)
    assert_allclose(table[decide(q, actions=actions), range(61)], table.min(axis=0), atol=1e-9)


@pytest.mark.parametrize("actions", [ACTIONS, BY_ROW])
@pytest.mark.parametrize("weight", [None, WEIGHT])
def test_forecasts_and_actions_that_were_taken_are_priced(actions, weight):
    taken = decide(Q, actions=actions)
    assert_array_equal(taken, np.array(list(actions))[expected_costs(actions, Q).argmin(axis=0)])
    typed = pd.Series(taken).str.upper() + " "
    columns = {"flat": np.full(len(Y), 0.05), "new": Q, "typed": typed, "polars": pl.Series(taken)}
    report = compare(Y, columns, actions=actions, sample_weight=weight)
    shares = {name: np.average(taken == name, weights=weight) for name in actions}
    for name in ("new", "typed", "polars"):
        assert report[name].mean == pytest.approx(np.average(bill(actions, Q), weights=weight))
        assert report[name].shares == pytest.approx(shares)
    assert report["new"].verdict == "better"
    assert "review" in repr(report)


@pytest.mark.parametrize("budget", [None, 0.1])
@pytest.mark.parametrize("miss", [9, AMOUNT])
def test_two_actions_are_fp_and_fn(miss, budget):
    two = {"actions": {"stop": (2, 1), "pass": (0, miss)}, "budget": budget}
    costs = {"fp": 2, "tp": 1, "fn": miss, "budget": budget}
    assert_array_equal(decide(Q, **two) == "stop", decide(Q, **costs))
    first, second = (compare(Y, {"a": Q[::-1], "b": Q}, **each)["b"] for each in (two, costs))
    assert (first.mean, first.low, first.high) == (second.mean, second.low, second.high)


def test_the_scorer_and_cross_validation_price_them():
    assert scorer(actions=ACTIONS)(MODEL, X, Y) == pytest.approx(-bill(ACTIONS, Q).mean())
    models = {"bayes": GaussianNB(), "logistic": LogisticRegression()}
    report = compare_estimators(models, X, Y, actions=BY_ROW, cv=KFold(3))
    unseen = cross_val_predict(models["logistic"], X, Y, cv=KFold(3), method="predict_proba")
    assert report["logistic"].mean == pytest.approx(bill(BY_ROW, unseen[:, 1]).mean())


def test_an_action_that_is_never_cheapest_gets_no_rows_and_is_named():
    report = compare(Y, {"new": Q}, actions=ACTIONS | {"call": (19, 60)})
    assert report["new"].shares["call"] == 0
    assert "call is never the cheapest" in repr(report)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"actions": {"one": (0, 1)}}, "at least two"),
        ({"actions": ACTIONS | {"review": (8, np.nan)}}, "'review' for a positive"),
        ({"actions": ACTIONS | {"review": (np.inf, 1)}}, "'review' for a negative"),
        ({"actions": ACTIONS | {"review": (8, None)}}, "'review' for a positive"),
        ({"actions": ACTIONS | {"review": 8}}, "'review' needs two costs"),
        ({"actions": ACTIONS, "cutoff": 0.3}, "either actions or cutoff"),
        ({"actions": ACTIONS, "budget": 0.3}, "needs a yes or a no"),
    ],
)
def test_bad_actions_are_named(options, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        decide(Q, **options)
    with pytest.raises((TypeError, ValueError), match=cause):
        compare(Y, {"new": Q}, **options)


def test_the_loss_has_a_peak_at_each_cutoff_weighted_by_its_stake():
    loss = BetaLoss.from_costs(actions=ACTIONS, width=0.1)
    low, high = 8 / 93, 12 / 27
    t = np.linspace(0.001, 0.999, 9981)
    weight, is_low = loss.weight(t), t < (low + high) / 2
    assert weight[is_low].sum() / weight[~is_low].sum() == pytest.approx(93 / 27, rel=0.01)
    for side, cutoff in [(is_low, low), (~is_low, high)]:
        assert np.average(t[side], weights=weight[side]) == pytest.approx(cutoff, rel=0.01)


def test_a_model_trained_for_them_records_no_cutoff(tmp_path):
    loss = BetaLoss.from_costs(actions=ACTIONS)
    booster = boostloss.xgboost.train({"max_depth": 2}, xgboost.DMatrix(X, Y), 30, loss=loss)
    assert boostloss.training_record(booster).cutoff is None
    assert bill(ACTIONS, booster.inplace_predict(X)).mean() < 1.02 * bill(ACTIONS, Q).mean()
    booster.save_model(tmp_path / "model.json")
    with pytest.raises(ValueError, match="no one cutoff"):
        boostloss.load_classifier(tmp_path / "model.json")
    with pytest.raises(ValueError, match="no one cutoff"):
        boostloss.TailoredClassifier(loss=loss).fit(X, Y)
