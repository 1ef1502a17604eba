"""The scorer with costs, and inside TunedThresholdClassifierCV."""

import pickle
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.dummy import DummyClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    KFold,
    TunedThresholdClassifierCV,
    cross_validate,
)
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from support import logistic_data

from boostloss import (
    BetaLoss,
    CostLoss,
    LogLoss,
    TailoredLinearClassifier,
    compare_estimators,
    scorer,
)

X, Y, WEIGHT = logistic_data(600)
AMOUNT = np.random.default_rng(1).lognormal(3, 1, len(Y))
MODEL = LogisticRegression().fit(X, Y)


def bill(acted, rows=slice(None), fn=AMOUNT, tp=5):
    costs = np.where(acted, np.where(Y[rows], tp, 5), (Y * fn)[rows])
    return np.average(costs, weights=WEIGHT[rows])


def test_costs_by_row_are_routed_to_each_fold():
    expected = []
    for train, test in KFold(3).split(X):
        p = LogisticRegression().fit(X[train], Y[train]).predict_proba(X[test])[:, 1]
        expected.append(-bill(p * AMOUNT[test] > 5, test))
    frame = pd.DataFrame(X, index=np.arange(len(Y))[::-1])
    amount = pd.Series(AMOUNT, frame.index)
    with sklearn.config_context(enable_metadata_routing=True):
        model = LogisticRegression().set_fit_request(sample_weight=False)
        for scoring, params in [
            (scorer(), {"fp": 5, "fn": AMOUNT.tolist(), "tp": 5}),
            (scorer(fp=5, tp=5), {"fn": amount}),
            (scorer(fp=5, tp=5).set_score_request(fn="loan"), {"loan": AMOUNT}),
        ]:
            options = {"scoring": pickle.loads(pickle.dumps(scoring)), "cv": KFold(3)}
            params = params | {"sample_weight": WEIGHT}
            scores = cross_validate(model, frame, Y, params=params, **options)["test_score"]
            assert_allclose(scores, expected)
            search = GridSearchCV(model, {"max_iter": [100]}, **options).fit(frame, Y, **params)
            assert search.best_score_ == pytest.approx(np.mean(expected))


def test_costs_as_numbers_are_a_cost_loss_in_money():
    in_money, plain = scorer(fp=30, fn=70), scorer(CostLoss(0.3))
    assert in_money(MODEL, X, Y) == pytest.approx(100 * plain(MODEL, X, Y))
    assert repr(in_money) == "scorer(fp=30, fn=70, pos_label=None)"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: scorer(fp=5)(MODEL, X, Y), "did not get fn.*enable_metadata_routing"),
        (lambda: scorer(fp=5, fn=AMOUNT), "fn only as a number"),
        (lambda: scorer(fp=np.nan), "fp must be finite"),
        (lambda: scorer(LogLoss(), fp=5), "not both"),
        (lambda: scorer(fp=-5, fn=9)(MODEL, X, Y), "must be positive"),
        (lambda: scorer(fp=5, fn=9)(MODEL, X, Y, fn=AMOUNT), "does not take fn"),
        (lambda: scorer(LogLoss())(MODEL, X, Y, tp=1), "does not take tp"),
        (lambda: scorer().set_score_request(weight=True), "does not take weight"),
        (lambda: scorer(fp=5)(MODEL, X, pd.Series(Y), fn=pd.Series(AMOUNT)[::-1]), "fn and y have"),
    ],
)
def test_costs_are_never_guessed_or_ignored(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


@pytest.mark.parametrize(
    ("classes", "pos_label"),
    [((0, 1), None), ((False, True), None), ((1, 0), 0), (("good", "bad"), "bad")],
)
@pytest.mark.parametrize("by_row", [False, True])
def test_tuning_a_threshold_finds_the_cheapest(classes, pos_label, by_row):
    labels, thresholds = np.array(classes)[Y], np.linspace(0.05, 0.95, 19)
    model = LogisticRegression().fit(X, labels)
    p = model.predict_proba(X)[:, model.classes_.tolist().index(classes[1])]
    if by_row:
        scoring, params = scorer(fp=5, tp=5, pos_label=pos_label), {"fn": AMOUNT}
        bills = [bill(p >= threshold) for threshold in thresholds]
    else:
        scoring, params = scorer(CostLoss(0.25), pos_label=pos_label), {}
        bills = [bill(p >= threshold, fn=15, tp=0) / 20 for threshold in thresholds]
    tuned = TunedThresholdClassifierCV(
        model, scoring=scoring, thresholds=thresholds, cv="prefit", refit=False
    )
    with sklearn.config_context(enable_metadata_routing=True):
        model.set_fit_request(sample_weight=False)
        tuned = pickle.loads(pickle.dumps(tuned.fit(X, labels, sample_weight=WEIGHT, **params)))
    assert tuned.best_score_ == pytest.approx(-min(bills))
    assert ((tuned.predict(X) == classes[1]) == (p >= thresholds[np.argmin(bills)])).all()


@pytest.mark.parametrize(
    ("rule", "labels", "message"),
    [(LogLoss(), Y, "cannot tune"), (CostLoss(0.3), np.where(Y, "bad", "good"), "pos_label")],
)
def test_tuning_refuses_what_it_cannot_score(rule, labels, message):
    with pytest.raises(ValueError, match=message):
        TunedThresholdClassifierCV(LogisticRegression(), scoring=scorer(rule)).fit(X, labels)


def wrappers():
    aimed = TailoredLinearClassifier(BetaLoss(0, 0), cutoff=0.25, pos_label=0)
    frozen, unaimed = (
        FrozenEstimator(clone(aimed).fit(X, Y)),
        TailoredLinearClassifier(BetaLoss(0, 0), cutoff=0.25),
    )
    piped = make_pipeline(StandardScaler(), aimed)
    return {
        "frozen": frozen,
        "frozen pipeline": FrozenEstimator(clone(piped).fit(X, Y)),
        "frozen twice, in a pipeline": make_pipeline("passthrough", FrozenEstimator(frozen)),
        "calibrated": CalibratedClassifierCV(frozen, cv=2),
        "search": GridSearchCV(piped, {}, cv=2),
        "frozen search": FrozenEstimator(GridSearchCV(piped, {}, cv=2).fit(X, Y)),
        "label in the grid": GridSearchCV(unaimed, {"pos_label": [0]}, cv=2),
        "step in the grid": GridSearchCV(Pipeline([("last", unaimed)]), [{"last": [aimed]}], cv=2),
    }


@pytest.mark.parametrize("name", wrappers())
def test_no_wrapper_hides_the_positive_class(name):
    model = wrappers()[name].fit(X, Y)
    flagged = model.predict_proba(X)[:, 0] > 0.25
    assert -scorer(fp=1, fn=3)(model, X, Y) == pytest.approx(np.where(flagged, Y, 3 - 3 * Y).mean())
    models = {"prior": DummyClassifier(), "wrapped": model}
    found, named = (
        compare_estimators(models, X, Y, cutoff=0.25, cv=2, pos_label=each) for each in (None, 0)
    )
    assert found == named


def test_a_wrapper_of_ones_own_does_not_hide_it_either():
    inner = wrappers()["frozen"]
    own = SimpleNamespace(model=inner, classes_=inner.classes_, predict_proba=inner.predict_proba)
    own.itself = own
    assert scorer(cutoff=0.25)(own, X, Y) == scorer(cutoff=0.25, pos_label=0)(inner, X, Y)
    with pytest.raises(ValueError, match="aim at different classes"):
        scorer(cutoff=0.25)(FixedThresholdClassifier(inner, pos_label=1).fit(X, Y), X, Y)


def test_masked_labels_are_refused():
    masked = np.ma.masked_array(Y, np.arange(len(Y)) < 9)
    with pytest.raises(ValueError, match="y has masked entries"):
        scorer(cutoff=0.3)(MODEL, X, masked)
    with pytest.raises(ValueError, match="y has masked entries"):
        compare_estimators({"a": MODEL, "b": MODEL}, X, masked, cutoff=0.3)
