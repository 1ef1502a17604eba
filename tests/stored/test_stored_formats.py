"""What was stored with any release must open, and work, in this one. See data/make_stored*.py."""

import json
import pickle

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import cross_val_score
from support import DATA

from boostloss import BetaLoss, TailoredClassifier, decide, load_classifier, training_record

pytestmark = [
    pytest.mark.parametrize("folder", sorted(DATA.glob("format*")), ids=lambda f: f.name),
    # What scikit-learn, XGBoost and NumPy say about pickles from their own older versions.
    pytest.mark.filterwarnings(
        "ignore::sklearn.exceptions.InconsistentVersionWarning",
        "ignore:(?s).*loading a serialized model",
        "ignore:numpy.core:DeprecationWarning",
    ),
]


def unpickled(folder, name):
    return pickle.loads((folder / f"{name}.pickle").read_bytes())


def expected(folder, name="expected_results"):
    return json.loads((folder / f"{name}.json").read_text())


def rows(folder):
    X, y, _ = unpickled(folder, "results")["simulation"]
    return X, y, np.where(y, "bad", "good")


def test_losses_objectives_and_metrics(folder):
    pairs = zip(unpickled(folder, "losses"), expected(folder, "expected")["losses"], strict=True)
    for each, values in pairs:
        found = np.ravel(each([0, 1], [0.4, 0.2]))
        # An objective promises its gradients and Hessians only up to one positive factor.
        factor = abs(values[0] / found[0]) if len(found) == 4 else 1
        assert_allclose(factor * found, values, rtol=1e-5)
        assert repr(pickle.loads(pickle.dumps(each))) == repr(each)


def test_estimators(folder):
    X, y, _ = rows(folder)
    tables = expected(folder, "expected")["estimators"]
    for model, table in zip(unpickled(folder, "estimators"), tables, strict=True):
        assert_allclose(model.predict_proba(X[:5]), table)
        positive = 1 if model.pos_label is None else model.pos_label
        flagged = model.predict_proba(X)[:, positive] > 0.3
        assert_array_equal(model.predict(X) == positive, flagged)
        cost = np.mean(np.where(flagged, 0.3 * (y != positive), 0.7 * (y == positive)))
        assert model.score(X, y) == pytest.approx(-cost * (10 if model.fp else 1))
        assert clone(model).fit(X, y).cutoff_ == model.cutoff_ == 0.3


@pytest.mark.parametrize(
    "name", ["xgboost", "default", "linear", "xgboost categorical", "lightgbm categorical"]
)
def test_classifiers(folder, name):
    (X, _, labels), known = rows(folder), expected(folder)
    if "categorical" in name:
        X = pd.DataFrame(known["frame"]).astype({"band": "category"})
    stored, behaviour = unpickled(folder, "classifiers")[name], known["classifiers"][name]
    for model in (stored, pickle.loads(pickle.dumps(stored))):
        assert_allclose(model.predict_proba(X)[:20], behaviour["probability"], atol=1e-6)
        assert_allclose(model.decision_function(X)[:20], behaviour["decision"], atol=1e-5)
        assert model.predict(X)[:20].tolist() == behaviour["predicted"]
        assert model.score(X, labels) == pytest.approx(behaviour["score"])
    assert "pos_label='bad'" in repr(stored)
    assert "pos_label" in stored._repr_html_()
    assert stored.get_params()["pos_label"] == "bad"
    if isinstance(stored, TailoredClassifier):
        assert stored.feature_importances_.shape == (2,)
        record = training_record(stored)
        assert (record.loss, record.cutoff, record.pos_label) == (stored.loss_, 0.3, "bad")
        assert "No saving was measured" in repr(stored.report_)
    for refitted in (clone(stored), stored):
        assert refitted.fit(X, labels).score(X, labels) > 1.5 * behaviour["score"]


def test_an_unfitted_classifier(folder):
    X, y, _ = rows(folder)
    model = unpickled(folder, "results")["unfitted"]
    assert model.fit(X, y).n_iter_ == 4


def test_scorer(folder):
    X, _, labels = rows(folder)
    scorer, model = unpickled(folder, "results")["scorer"], unpickled(folder, "classifiers")
    assert scorer(model["xgboost"], X, labels) == pytest.approx(expected(folder)["scorer"])
    assert (cross_val_score(model["linear"], X, labels, scoring=scorer, cv=2) < 0).all()


@pytest.mark.parametrize("name", ["report", "split report"])
def test_reports(folder, name):
    report, table = unpickled(folder, "results")[name], expected(folder)["tables"][name]
    frame = report.to_frame()
    for model, row in table.items():
        assert frame.loc[model, list(row)].to_dict() == row
        assert row["verdict"] in repr(report)
        assert row["verdict"] in report._repr_html_()
        assert row["verdict"] in repr(report[model])
    assert report == pickle.loads(pickle.dumps(report))


def test_other_results(folder):
    results, known = unpickled(folder, "results"), expected(folder)
    assert {name: repr(results[name]) for name in known["printed"]} == known["printed"]
    assert_allclose(results["curve"]([0.1, 0.3]), known["curve"])
    assert results["curve"].net_benefit(0) == results["curve"].prevalence
    assert results["decomposition"].reliability.share.sum() == pytest.approx(1)
    assert results["properties"].continuous
    assert results["properties"].proper.counterexample.loss1 > 0
    assert list(results["wrapper score"]) == known["wrapper score"]
    record = results["record"]
    assert (record.loss, record.cutoff, record.blend) == (BetaLoss(6, 14), 0.3, 0)
    assert "cutoff=0.3" in repr(record)
    assert results["simulation"].X.shape == (300, 2)


@pytest.mark.parametrize(("host", "name"), [(xgboost, "xgboost.json"), (lightgbm, "lightgbm.txt")])
def test_model_files(folder, host, name):
    booster = host.Booster(model_file=str(folder / name))
    record = training_record(booster)
    assert (record.loss, record.cutoff) == (BetaLoss.from_cutoff(0.3, match="mode"), 0.3)
    predict = getattr(booster, "inplace_predict", booster.predict)
    assert_allclose(predict(rows(folder)[0][:5]), expected(folder)["model files"][name], rtol=1e-6)


def assert_decides_as_stored(model, folder, known, by_row):
    X, y, _ = rows(folder)
    costs = {"fp": 3, "fn": 1 + 12 * X[:, 0]} if by_row else {}
    assert_allclose(model.predict_proba(X)[:20, 1], known["probability"], atol=1e-6)
    assert "".join(map(str, model.predict(X, **costs))) == known["predicted"]
    if model.budget is None or by_row:
        assert model.score(X, y, **costs) == pytest.approx(known["score"])
        return
    # The stored score gave tied rows the budget in their order. It is now the mean over orders.
    probability = model.predict_proba(X)[:, 1]

    def score_in(order):
        return -np.mean(y[order] * ~decide(probability[order], budget=model.budget))

    assert score_in(np.arange(len(y))) == pytest.approx(known["score"])
    orders = np.random.default_rng(0).random((500, len(y))).argsort()
    assert model.score(X, y) == pytest.approx(np.mean([score_in(o) for o in orders]), abs=5e-4)


@pytest.mark.parametrize("host", ["xgboost", "lightgbm", "catboost"])
def test_calibration_budgets_costs_by_row_and_scorecards(folder, host):
    pytest.importorskip(host)
    for name, stored in unpickled(folder, f"{host}_decisions").items():
        known, model = expected(folder, "expected_decisions")[f"{host} {name}"], stored["model"]
        for each in (model, load_classifier(folder / known["file"])):
            assert_decides_as_stored(each, folder, known, by_row=name == "rows")
        assert repr(model.report_) == known["report"]
        assert model.candidates_["cost"] == known["candidates"]
        assert stored["record"].cutoff == training_record(model).cutoff == known["cutoff"]
        assert repr(stored["card"]) == known["card"]
        assert_allclose(stored["card"].log_odds(rows(folder)[0])[:20], known["log_odds"])


def test_other_results_with_costs_by_row(folder):
    stored, known = unpickled(folder, "costs_by_row"), expected(folder, "expected_decisions")
    assert_decides_as_stored(stored["linear"], folder, known["linear"], by_row=True)
    for figure in ("1.972", "2.287", "-16.0%", "no detectable difference", "+25.0%", "+13.0%"):
        assert figure in known["report"]
        assert figure in repr(stored["report"])
    again = BetaLoss.from_costs(fp=3, fn=1 + 12 * rows(folder)[0][:, 0])
    assert (stored["loss"].a, stored["loss"].b) == pytest.approx((again.a, again.b))


def test_catboosts_objective_and_metric(folder):
    fresh, loss = pytest.importorskip("boostloss.catboost", exc_type=ImportError), BetaLoss(6, 14)
    objective, metric = unpickled(folder, "catboost_callables")
    derivatives = [
        each.calc_ders_range([0.4, -1], [0, 1], None) for each in (objective, fresh.objective(loss))
    ]
    assert_allclose(*derivatives, rtol=1e-5)
    assert metric.evaluate(([0.4],), [1], None)[0] == pytest.approx(loss.normalized().value(1, 0.4))
