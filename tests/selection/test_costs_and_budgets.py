"""The classifiers with costs that differ by row, and with budgets."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from hypothesis import given
from hypothesis import strategies as st
from lightgbm import LGBMClassifier
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, KFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import held_as, logistic_data

from boostloss import (
    BetaLoss,
    TailoredClassifier,
    TailoredLinearClassifier,
    compare_estimators,
    decide,
    training_record,
)
from boostloss.data.rows import Rows
from boostloss.datasets import make_changing_roles
from boostloss.decisions.costs import Costs
from boostloss.decisions.thresholds import Target
from boostloss.selection.aim import Aim

X, Y, WEIGHT = logistic_data(1200)
AMOUNT = np.round(np.exp(2 + X[:, 4]) * 4) / 4 + 0.25
LOG_LOSS = BetaLoss(0, 0)


def trees(**options):
    stumps = LGBMClassifier(n_estimators=15, max_depth=1, learning_rate=0.5)
    return TailoredClassifier(stumps, **{"random_state": 0, "cv": 2} | options)


@pytest.fixture(params=[trees, TailoredLinearClassifier], ids=["trees", "linear"])
def new(request):
    return request.param


def test_each_row_is_decided_and_scored_by_its_own_costs(new):
    model = pickle.loads(pickle.dumps(new(fp=5, tp=5).fit(X, Y, fn=AMOUNT, tn=0.5)))
    q, flagged = model.predict_proba(X)[:, 1], model.predict(X, fn=AMOUNT) == 1
    assert_array_equal(flagged, q * AMOUNT + (1 - q) * 0.5 > 5)
    assert not flagged[AMOUNT < 5].any()
    bill = np.where(flagged, 5, np.where(Y, AMOUNT, 0.5))
    assert model.score(X, Y, WEIGHT, fn=AMOUNT) == pytest.approx(-np.average(bill, weights=WEIGHT))
    assert model.cutoff_ is None
    assert not hasattr(model, "decision_function")
    for call in (lambda: model.predict(X), lambda: model.score(X, Y, fp=5)):
        with pytest.raises(ValueError, match="differ by row, so it needs fn"):
            call()


def test_costs_with_a_fresh_pandas_index_are_matched_by_position(new):
    frame = pd.DataFrame(X, index=np.arange(len(Y))[::-1] * 2)
    model = new(fp=5, loss=LOG_LOSS).fit(frame, Y, fn=pd.Series(AMOUNT))
    assert_array_equal(model.predict(frame, fn=pd.Series(AMOUNT)), model.predict(frame, fn=AMOUNT))


def test_constant_arrays_give_exactly_what_numbers_give(new):
    numbers, ones = new(fp=3, fn=7).fit(X, Y), np.ones(len(Y))
    arrays = new().fit(X, Y, fp=3 * ones, fn=(7 * ones).tolist(), tp=0 * ones)
    assert arrays.cutoff_ == 0.3
    assert_array_equal(arrays.predict_proba(X), numbers.predict_proba(X))
    assert arrays.score(X, Y) == numbers.score(X, Y, fn=7 * ones)
    assert new(fp=4, fn=9, tp=2, tn=1).fit(X, Y).cutoff_ == 0.3


def test_a_model_for_one_cutoff_takes_costs_when_it_predicts(new):
    model = new(cutoff=0.3).fit(X, Y)
    expected = decide(model.predict_proba(X)[:, 1], fp=5, fn=AMOUNT)
    assert_array_equal(model.predict(X, fp=5, fn=AMOUNT), expected)


def test_costs_as_people_hold_them(new):
    model = new(loss=LOG_LOSS).fit(X, Y, fp=5, fn=AMOUNT)
    for held in held_as(AMOUNT):
        assert_array_equal(model.predict(X, fn=held), model.predict(X, fn=AMOUNT))


@pytest.mark.parametrize(
    ("options", "costs", "message"),
    [
        ({}, {"fp": 5, "fn": np.where(Y, AMOUNT, np.nan)}, "fn must be finite"),
        ({}, {"fp": AMOUNT[1:], "fn": 9}, "fp has 1,199 values"),
        ({}, {"fp": 5, "fn": pd.Series(AMOUNT)[::-1]}, "fn and X have different pandas indexes"),
        ({}, {"fn": AMOUNT}, "both costs"),
        ({"cutoff": 0.3}, {"fp": 5, "fn": AMOUNT}, "either cutoff"),
        ({"fp": 5, "fn": AMOUNT}, {}, r"fit\(X, y, fn="),
        ({"fp": 5, "fn": 9}, {"fn": AMOUNT}, "fn is given both"),
        ({"fp": 5, "fn": 9, "tp": 10}, {}, "nothing for a model to decide"),
    ],
)
def test_bad_costs_are_named(new, options, costs, message):
    with pytest.raises((TypeError, ValueError), match=message):
        new(**options).fit(pd.DataFrame(X), Y, **costs)


@pytest.mark.skipif(
    sklearn.__version__.startswith("1.6"), reason="It routes nothing to a pipeline's own score."
)
def test_costs_are_routed_through_pipelines_and_searches(new):
    pipeline, split = (
        make_pipeline(StandardScaler(), new(fp=5)),
        (np.arange(800), np.arange(800, 1200)),
    )
    scaler = StandardScaler().fit(X[:800])
    by_hand = new(fp=5).fit(scaler.transform(X[:800]), Y[:800], fn=AMOUNT[:800])
    expected = by_hand.score(scaler.transform(X[800:]), Y[800:], fn=AMOUNT[800:])
    with sklearn.config_context(enable_metadata_routing=True):
        scores = cross_validate(pipeline, X, Y, cv=[split], params={"fn": AMOUNT})["test_score"]
        grid = {f"{pipeline.steps[-1][0]}__pos_label": [None]}
        search = GridSearchCV(pipeline, grid, cv=[split]).fit(X, Y, fn=AMOUNT)
        flagged = search.best_estimator_.predict(X, fn=AMOUNT)
    assert scores[0] == search.best_score_ == expected
    assert_array_equal(flagged, decide(search.predict_proba(X)[:, 1], fp=5, fn=AMOUNT))


def test_a_classifier_with_its_own_cutoff_is_compared_in_each_rows_money(new):
    models = {"own": new(cutoff=0.3, loss=LOG_LOSS), "given": new(loss=LOG_LOSS)}
    report = compare_estimators(models, X, Y, fp=5, fn=AMOUNT, cv=KFold(2))
    assert report["own"].mean == pytest.approx(report["given"].mean)


def test_auto_trains_for_each_rows_cutoff_and_scores_in_money(make):
    def sample(size, seed):
        X, y, truth = make_changing_roles(size, random_state=seed)
        return X, y, truth, 20 * np.exp(0.4 * X[:, 2])

    (X, y, _, amount), (X_val, y_val, _, amount_val) = sample(12_000, 0), sample(8_000, 1)
    X_test, _, truth, amount_test = sample(30_000, 2)
    validation = {"X_val": X_val, "y_val": y_val, "fn_val": amount_val}
    stumps, costs, excess = (
        make(n_estimators=80, max_depth=1, learning_rate=0.4),
        Costs(5.0, amount_test),
        {},
    )
    for name, loss in {"plain": LOG_LOSS, "auto": "auto"}.items():
        model = TailoredClassifier(stumps, loss=loss, fp=5).fit(X, y, fn=amount, **validation)
        flagged = model.predict(X_test, fn=amount_test) == 1
        excess[name] = np.mean(
            costs.incurred(truth, flagged) - costs.incurred(truth, costs.act(truth))
        )
    assert excess["auto"] < 0.6 * excess["plain"]
    table = pd.DataFrame(model.candidates_)
    # The table's costs are from before the calibration.
    model.set_params(calibrate=False).fit(X, y, fn=amount, **validation)
    cost = -model.score(X_val, y_val, fn=amount_val)
    assert table.cost[table.chosen].item() == pytest.approx(cost, rel=1e-3)
    assert_allclose(table.smoothed_cost, table.cost, rtol=0.05)
    record = training_record(model)
    assert (record.cutoff, record.fp, record.fn) == (None, 5, "per row")
    with pytest.raises(ValueError, match="needs fn_val"):
        model.fit(X, y, fn=amount, X_val=X_val, y_val=y_val)


@given(st.floats(0.02, 0.9), st.floats(0.02, 0.9), st.floats(0.01, 0.99))
def test_a_loss_moved_to_a_rows_cutoff_is_still_least_at_the_truth(aimed, own, truth):
    rows = Rows(
        np.array([1.0, 0.0]), np.array([truth, 1 - truth]), costs=Costs(np.full(2, own), 1 - own)
    )
    moved = Aim(aimed).training_rows(rows, "row cutoffs")
    # The weighted share of positives is what a proper loss fits at the shifted margin.
    shifted = np.log(truth / (1 - truth)) + moved.offset[0] - np.log(aimed / (1 - aimed))
    assert np.average(moved.y, weights=moved.training_weight) == pytest.approx(expit(shifted))


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(1, 4)), min_size=1), st.floats(0.01, 0.99))
def test_a_threshold_flags_as_much_as_the_share_allows(pairs, share):
    score, weight = np.array(pairs, dtype=float).T
    threshold = Target("budget", share).threshold(score, Rows(score, weight))
    assert weight[score > threshold].sum() <= share * weight.sum() + 1e-9
    next_score = score[score <= threshold].max()
    assert weight[score >= next_score].sum() > share * weight.sum()


@pytest.mark.parametrize("depth", [1, 8])
def test_a_budget_flags_its_share_of_new_rows(make, depth):
    (X, y, _), (X_new, y_new, _) = (
        make_changing_roles(size, random_state=size) for size in (5000, 30_000)
    )
    estimator = make(n_estimators=30, max_depth=depth, learning_rate=0.4)
    model = TailoredClassifier(estimator, budget=0.1, random_state=0, cv=3).fit(X, y)
    q = model.predict_proba(X_new)[:, 1]
    assert model.predict(X_new).mean() == pytest.approx(0.1, abs=0.025)
    assert_array_equal(model.predict(X_new), q > model.cutoff_)
    assert (training_record(model).cutoff, training_record(model).budget) == (model.cutoff_, 0.1)
    assert model.candidates_["loss"][-1].cutoff > 0.7
    # Rows that tie at the edge share what is left. Even deep trees have such ties now and then.
    edge = np.sort(q)[-3000]
    caught = y_new[q > edge].sum() + (3000 - np.sum(q > edge)) * y_new[q == edge].mean()
    assert model.score(X_new, y_new) == pytest.approx((caught - y_new.sum()) / len(y_new), abs=1e-9)


def test_trees_that_overfit_do_not_overspend_a_small_budget():
    X_new, spent = logistic_data(20_000, -1, 99)[0], []
    for seed in range(24):
        trees = LGBMClassifier(n_estimators=60, learning_rate=0.3, verbose=-1)
        model = TailoredClassifier(trees, loss=BetaLoss(0, 0), budget=0.02)
        spent.append(model.fit(*logistic_data(3000, -1, seed)[:2]).predict(X_new).mean() / 0.02)
    assert 0.85 < np.mean(spent) < 1.05


def test_a_budget_with_costs_takes_those_that_save_most_and_none_that_loses():
    X_val, y_val, _ = logistic_data(seed=1)
    amount, validation = np.exp(2 + X_val[:, 4]), {"X_val": X_val, "y_val": y_val}
    model = trees(budget=0.05, cv=None).fit(X, Y, fp=5, fn=AMOUNT, fn_val=amount, **validation)
    expected = decide(model.predict_proba(X_val)[:, 1], fp=5, fn=amount, budget=0.05)
    assert_array_equal(model.predict(X_val, fn=amount), expected)
    assert trees(budget=0.9, fp=3, fn=7).fit(X, Y).cutoff_ == 0.3
    assert trees(budget=0.05, fp=3, fn=7).fit(X, Y).predict(X).mean() < 0.07


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"budget": 200}, "share of the rows.*decide"),
        ({"budget": 1.5}, "between 0 and"),
        ({"budget": 0.1, "cutoff": 0.3}, "either cutoff or budget"),
        ({"budget": 0.001}, "too few to learn a cutoff"),
    ],
)
def test_bad_budgets_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        clone(trees(**options)).fit(X, Y)


def test_ties_that_waste_a_budget_warn():
    with pytest.warns(UserWarning, match="that the cutoff for budget=0.1 flags 0.0%"):
        trees(budget=0.1).fit((X[:, :2] > 0) * 1.0, Y)


def test_a_dropped_candidate_that_never_split_gives_no_warning():
    outlier = np.where(np.arange(len(Y)) == Y.argmax(), 1e8, AMOUNT)
    assert trees(fp=5).fit(X, Y, fn=outlier).feature_importances_.sum() > 0
