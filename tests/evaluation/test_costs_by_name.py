"""A cost that names a column of X gives what that column gives as an array."""

import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold, TunedThresholdClassifierCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier
from support import logistic_data

from boostloss import TailoredLinearClassifier, compare, compare_estimators, scorer

FEATURES, Y, _ = logistic_data(600)
AMOUNT = np.random.default_rng(1).lognormal(2, 1, len(Y))
X = pd.DataFrame(FEATURES).add_prefix("x").assign(amount=AMOUNT)
MODEL = LogisticRegression().fit(X, Y)
CV = KFold(3)


def bills(budget=None):
    """The cost on each fold, worked out without boostloss."""
    for train, test in CV.split(X):
        p = LogisticRegression().fit(X.iloc[train], Y[train]).predict_proba(X.iloc[test])[:, 1]
        saving = p * AMOUNT[test] - (1 - p) * 5
        acted = (saving > 0) & (saving >= np.sort(saving)[-(budget or len(test))])
        yield np.where(acted, 5 * (1 - Y[test]), Y[test] * AMOUNT[test]).mean()


@pytest.mark.parametrize("budget", [None, 20])
def test_a_search_and_a_comparison_need_no_routing(budget):
    scoring = pickle.loads(pickle.dumps(scorer(fp=5, fn="amount", budget=budget)))
    expected = list(bills(budget))
    assert_allclose(-cross_val_score(MODEL, X, Y, scoring=scoring, cv=CV), expected)
    search = GridSearchCV(make_pipeline(MODEL), {}, scoring=scoring, cv=CV).fit(X, Y)
    assert -search.best_score_ == pytest.approx(np.mean(expected))
    report = compare_estimators({"a": MODEL}, X, Y, fp=5, fn="amount", budget=budget, cv=CV)
    assert_allclose(report["a"].split_costs, expected)


@pytest.mark.parametrize("decision", [{}, {"cutoff": 0.3}, {"fp": 1, "fn": 4}])
def test_a_scorers_budget_is_that_of_compare(decision):
    report = compare(Y, MODEL.predict_proba(X)[:, 1], budget=0.1, **decision)
    assert -scorer(budget=0.1, **decision)(MODEL, X, Y) == report["model"].mean


@pytest.mark.parametrize(
    "table", [pl.from_pandas, pa.Table.from_pandas, pd.DataFrame.convert_dtypes]
)
@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
def test_any_table_and_any_kind_of_number_serves(table):
    expected = scorer(fp=5)(MODEL, X, Y, fn=AMOUNT)
    assert scorer(fp=5, fn="amount")(MODEL, table(X), Y) == pytest.approx(expected)
    in_decimals = X.assign(amount=list(map(Decimal, AMOUNT)))
    assert scorer(fp=5, fn="amount")(MODEL, in_decimals, Y) == pytest.approx(expected)


def test_classifiers_are_trained_on_the_amounts_as_they_are_in_x():
    plain = TailoredLinearClassifier()
    without_amount = make_column_transformer((StandardScaler(), list(X)[:-1]))
    models = {
        "plain": plain,
        "named": TailoredLinearClassifier(fp=5, fn="amount"),
        "half named": TailoredLinearClassifier(fn="amount"),
        "dropped": make_pipeline(without_amount, plain),
        "budget": TailoredLinearClassifier(budget=0.1),
    }
    named, arrays = (
        compare_estimators(models, X, Y, fp=5, fn=k, cv=CV) for k in ("amount", AMOUNT)
    )
    assert named == arrays
    for name in ("named", "half named"):
        assert_array_equal(named[name].split_costs, named["plain"].split_costs)


def test_a_model_that_is_always_certain_keeps_to_the_budget():
    tree = DecisionTreeClassifier(random_state=0).fit(X, Y)
    assert -scorer(budget=10)(tree, X, Y) == pytest.approx((Y.sum() - 10) / len(Y))
    report = compare_estimators({"tree": tree}, X, Y, budget=0.05, cv=CV)
    assert report["tree"].flag_rate == pytest.approx(0.05)


def with_amount(*values):
    return X.assign(amount=[*values, *AMOUNT[len(values) :]])


@pytest.mark.parametrize(
    ("features", "cause"),
    [
        (X.rename(columns=str.title), "which X lacks"),
        (X.to_numpy(), "no column names"),
        (with_amount(1, np.nan), "missing at position 1"),
        (with_amount(np.inf), "infinite at position 0"),
        (pl.from_pandas(X).with_columns(amount=None), "missing at position 0"),
        (with_amount("1,000"), "not numeric.*'1,000'"),
        (X.astype({"amount": str}), "not numeric"),
        (X.astype({"amount": "category"}), "not numeric"),
        (X.assign(amount=pd.Timestamp("2024")), "not numeric"),
    ],
)
def test_a_column_that_holds_no_costs_is_named(features, cause):
    with pytest.raises(ValueError, match=f"fn names the column 'amount'.*{cause}"):
        scorer(fp=5, fn="amount")(MODEL, features, Y)
    with pytest.raises(ValueError, match=f"fn names the column 'amount'.*{cause}"):
        compare_estimators({"a": MODEL}, features, Y, fp=5, fn="amount")


def test_a_name_is_refused_beside_an_array_and_where_x_is_not_shown():
    scoring = scorer(fp=5, fn="amount")
    with pytest.raises(ValueError, match=r"'amount', and was also passed"):
        scoring(MODEL, X, Y, fn=AMOUNT)
    with pytest.raises(ValueError, match=r"does not show X.*'amount'"):
        TunedThresholdClassifierCV(MODEL, scoring=scoring, cv=2).fit(X, Y)
