"""A cost that names a column of X gives exactly what that column gives as an array."""

import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lightgbm import LGBMClassifier
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MinMaxScaler, StandardScaler
from support import logistic_data
from xgboost import XGBClassifier

from boostloss import (
    BetaLoss,
    ScorecardClassifier,
    TailoredClassifier,
    TailoredLinearClassifier,
    load_classifier,
    training_record,
)

# The trees are few.
pytestmark = pytest.mark.filterwarnings("ignore:So many rows get the same probability")
LOG_LOSS = BetaLoss(0, 0)


def rows(seed):
    X, y, _ = logistic_data(600, seed=seed)
    amount = np.round(np.exp(2 + X[:, 4]), 2)
    return pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "amount": amount, "fee": 4 + X[:, 3] / 2}), y


(X, Y), (X_NEW, Y_NEW), (X_OLD, Y_OLD) = map(rows, range(3))


def stumps():
    return LGBMClassifier(max_depth=1, n_estimators=10, learning_rate=0.5, verbose=-1)


KINDS = {
    "trees": lambda **costs: TailoredClassifier(stumps(), **costs),
    "linear": TailoredLinearClassifier,
    "card": lambda **costs: ScorecardClassifier(max_splits=4, **costs),
    "frozen booster": lambda **costs: TailoredClassifier(FROZEN_BOOSTER, **costs),
    "frozen model": lambda **costs: TailoredClassifier(FROZEN_MODEL, **costs),
}
FROZEN_BOOSTER = FrozenEstimator(XGBClassifier(n_estimators=5).fit(X_OLD, Y_OLD))
FROZEN_MODEL = FrozenEstimator(LogisticRegression().fit(X_OLD, Y_OLD))
COSTS = [
    {"fp": 5, "fn": "amount"},
    {"fp": "fee", "tp": "fee", "fn": "amount"},
    {"fp": 1, "fn": 9, "tn": "a"},
]


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=4)
@given(st.sampled_from(COSTS), st.sampled_from([None, 0.2]), st.booleans())
def test_a_name_gives_what_the_array_gives(kind, costs, budget, as_polars):
    names = {name: cost for name, cost in costs.items() if isinstance(cost, str)}
    numbers = {name: cost for name, cost in costs.items() if name not in names}

    def arrays(features):
        return {name: features[column].to_numpy() for name, column in names.items()}

    held = pl.from_pandas if as_polars and kind != "frozen model" else pd.DataFrame
    named = KINDS[kind](**costs, budget=budget).fit(held(X), Y)
    twin = KINDS[kind](**numbers, budget=budget).fit(held(X), Y, **arrays(X))
    new = held(X_NEW)
    for model in (named, pickle.loads(pickle.dumps(named))):
        assert_array_equal(model.predict_proba(new), twin.predict_proba(new))
        assert_array_equal(model.predict(new), twin.predict(new, **arrays(X_NEW)))
        assert model.score(new, Y_NEW) == twin.score(new, Y_NEW, **arrays(X_NEW))
    assert str(named.report_) == str(twin.report_)


@pytest.mark.parametrize("training", [X, X.assign(amount=9.0)], ids=["varies", "constant"])
@pytest.mark.parametrize("budget", [None, 0.2])
def test_the_file_remembers_the_name(make, model_file, budget, training):
    options = {"fp": 5, "budget": budget, "loss": LOG_LOSS}
    trees = make(n_estimators=8, max_depth=3)
    model = TailoredClassifier(trees, fn="amount", **options).fit(training, Y)
    model.booster_.save_model(model_file)
    loaded = load_classifier(model_file)
    assert loaded.fn == "amount"
    assert_array_equal(loaded.predict(X_NEW), model.predict(X_NEW))
    twin = TailoredClassifier(trees, **options).fit(training, Y, fn=training.amount)
    assert_array_equal(loaded.predict(training), twin.predict(training, fn=training.amount))
    assert not loaded.predict(X_NEW.assign(amount=0.0)).any()
    # An older boostloss reads only the first two, and so asks for the costs.
    record = training_record(loaded)
    assert (record.cutoff, record.fn, record.cost_columns) == (None, "per row", {"fn": "amount"})


def test_searches_and_pipelines_need_no_routing():
    model, folds = KINDS["trees"](fp=5, fn="amount", loss=LOG_LOSS), KFold(2)
    by_hand = [
        KINDS["trees"](fp=5, loss=LOG_LOSS)
        .fit(X.iloc[train], Y[train], fn=X.amount.iloc[train])
        .score(X.iloc[test], Y[test], fn=X.amount.iloc[test])
        for train, test in folds.split(X)
    ]
    assert cross_val_score(model, X, Y, cv=folds).tolist() == by_hand
    scaler = make_column_transformer(
        (StandardScaler(with_mean=False), ["a", "b"]),
        remainder="passthrough",
        verbose_feature_names_out=False,
    )
    pipeline = make_pipeline(scaler, model).set_output(transform="pandas")
    search = GridSearchCV(pipeline, {"tailoredclassifier__fp": [5]}, cv=folds).fit(X, Y)
    assert search.best_score_ == pytest.approx(np.mean(by_hand))
    assert_array_equal(search.predict(X_NEW), search.best_estimator_.predict(X_NEW))
    assert 0 < cross_val_predict(model, X, Y, cv=folds).mean() < 1
    CalibratedClassifierCV(model, cv=2, ensemble=False).fit(X, Y)
    with pytest.raises(ValueError, match=r"'amount', but X has no column names.*Pipeline"):
        make_pipeline(StandardScaler(), clone(model)).fit(X, Y)


def test_validation_rows_bring_their_own_costs():
    named = KINDS["trees"](fp=5, fn="amount").fit(X, Y, eval_set=[(X_NEW, Y_NEW)])
    costs = {"fn": X.amount, "fn_val": X_NEW.amount}
    twin = KINDS["trees"](fp=5).fit(X, Y, X_val=X_NEW, y_val=Y_NEW, **costs)
    assert named.candidates_ == twin.candidates_


def test_a_name_may_also_go_to_fit_or_predict():
    expected = KINDS["linear"](fp=5, fn="amount").fit(X, Y).predict(X_NEW)
    assert_array_equal(KINDS["linear"](fp=5).fit(X, Y, fn="amount").predict(X_NEW), expected)
    by_array = KINDS["linear"](fp=5).fit(X, Y, fn=X.amount)
    assert_array_equal(by_array.predict(X_NEW, fn="amount"), expected)


@pytest.mark.parametrize("kind", ["trees", "linear"])
def test_a_frozen_classifier_keeps_its_names_and_is_priced_by_them(kind):
    deployed = KINDS[kind](fp=5, fn="amount", loss=LOG_LOSS).fit(X_OLD, Y_OLD)
    same = TailoredClassifier(FrozenEstimator(deployed), calibrate=False).fit(X, Y)
    assert_array_equal(same.predict(X_NEW), deployed.predict(X_NEW))
    other = TailoredClassifier(FrozenEstimator(deployed), cutoff=0.3).fit(X, Y)
    assert f"as deployed flags {deployed.predict(X).mean():.1%}" in str(other.report_)
    assert_allclose(other.predict(X_NEW), other.predict_proba(X_NEW)[:, 1] > 0.3)


SPOILT = {
    "lacks": X.drop(columns="amount"),
    "not numeric": X.assign(amount="high"),
    "missing": X.assign(amount=X.amount.where(X.index != 7)),
    "infinite": X.assign(amount=X.amount.where(X.index != 7, np.inf)),
    "no column names": X.to_numpy(),
}


@pytest.mark.parametrize("kind", KINDS)
def test_errors_name_the_column(kind):
    model = KINDS[kind](fp=5, fn="amount").fit(X, Y)
    calls = [
        lambda features, **costs: clone(model).fit(features, Y, **costs),
        lambda features, **costs: model.predict(features, **costs),
        lambda features, **costs: model.score(features, Y, **costs),
    ]
    for call in calls:
        for cause, features in SPOILT.items():
            with pytest.raises(ValueError, match=f"fn names the column 'amount'.*{cause}"):
                call(features)
        with pytest.raises(ValueError, match=r"'amount' of X, so it cannot be given a second time"):
            call(X, fn=X.amount)


@pytest.mark.parametrize("columns", [["amount"], {"fp": "amount"}, {"fn": 3}, {"cost": "amount"}])
def test_damaged_names_in_a_record_are_called_that(columns):
    model = TailoredClassifier(XGBClassifier(n_estimators=2), fp=5, fn="amount", loss=LOG_LOSS)
    booster = model.fit(X, Y).booster_
    record = json.loads(booster.attr("boostloss")) | {"cost_columns": columns}
    booster.set_attr(boostloss=json.dumps(record))
    with pytest.raises(ValueError, match="record in this model is damaged"):
        training_record(booster)


@pytest.mark.parametrize("kind", [TailoredClassifier, TailoredLinearClassifier])
@pytest.mark.parametrize("scaler", [StandardScaler, MinMaxScaler])
def test_a_pipeline_that_scales_the_cost_warns(kind, scaler):
    pipeline = make_pipeline(scaler(), kind(fp=0.2, fn="amount", loss=LOG_LOSS))
    with pytest.warns(UserWarning, match="'amount', but the Pipeline changes its values"):
        pipeline.set_output(transform="pandas").fit(X, Y)


@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame])
def test_a_pipeline_that_fills_in_missing_costs_does_not_warn(table, recwarn):
    blanks = table(X.assign(amount=X.amount.mask(X.a > 1)).to_dict("list"))
    model = TailoredLinearClassifier(fp=5, fn="amount", loss=LOG_LOSS)
    as_pandas = FunctionTransformer(lambda rows: pd.DataFrame(rows.to_numpy(), columns=list(X)))
    make_pipeline(as_pandas, SimpleImputer().set_output(transform="pandas"), model).fit(blanks, Y)
    assert not [each for each in recwarn if "Pipeline changes" in str(each.message)]


def test_a_cost_that_a_frozen_booster_does_not_read_is_told_where_to_go():
    deployed = FrozenEstimator(stumps().fit(X_OLD.drop(columns="amount"), Y_OLD))
    with pytest.raises(ValueError, match="goes in as an array"):
        TailoredClassifier(deployed, fp=5, fn="amount").fit(X, Y)
