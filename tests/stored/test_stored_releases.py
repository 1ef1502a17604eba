"""What a release stored gives the results that it gave then. See data/make_stored_release.py."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import DATA

import boostloss as bl

pytestmark = [
    pytest.mark.parametrize("folder", sorted(DATA.glob("release-*")), ids=lambda f: f.name),
    # What scikit-learn, XGBoost and NumPy say about pickles from their own older versions.
    pytest.mark.filterwarnings(
        "ignore::sklearn.exceptions.InconsistentVersionWarning",
        "ignore:(?s).*loading a serialized model",
    ),
]


def opened(folder, name):
    if "catboost" in name:
        pytest.importorskip("catboost")
    return pickle.loads(pickle.loads((folder / "pickles.pickle").read_bytes())[name])


def expected(folder):
    known = json.loads((folder / "expected.json").read_text())
    return known, pd.DataFrame(known["rows"]).astype({"shop": "category"})


def assert_gives(model, stored, X, **costs):
    assert_allclose(model.predict_proba(X)[:, 1], stored["probability"], atol=1e-6)
    assert model.predict(X, **costs).tolist() == stored["predicted"]


@pytest.mark.parametrize("kind", ["calibrated", "recall", "rows", "frozen"])
@pytest.mark.parametrize("file", ["xgboost.json", "lightgbm.txt", "catboost.cbm"])
def test_trees(folder, kind, file):
    name, (known, X) = f"{kind}-{file}", expected(folder)
    costs = {"fn": X.amount} if kind == "rows" else {}
    model = opened(folder, name)
    for each in (model, pickle.loads(pickle.dumps(model)), bl.load_classifier(folder / name)):
        assert_gives(each, known["models"][name], X, **costs)
    assert "aving" in repr(model.report_) or "Kept" in repr(model.report_)


@pytest.mark.parametrize("name", ["linear", "frozen-linear", "card", "tailored-card"])
def test_other_classifiers(folder, name):
    known, X = expected(folder)
    features = X[["x", "amount"]] if "linear" in name else X
    assert_gives(opened(folder, name), known["models"][name], features)


def test_cards(folder):
    known, X = expected(folder)
    for name, card in opened(folder, "cards").items():
        stored = known["cards"][name]
        for each in (card, bl.Scorecard.from_json(stored["json"])):
            assert_allclose(each.total(X), stored["totals"])
            assert "amount" in repr(each) or "x" in repr(each)


def test_results_and_callables(folder):
    known, X = expected(folder)
    scorer, card = opened(folder, "scorer"), opened(folder, "card")
    assert scorer(card, X, known["labels"]) == pytest.approx(known["scorer"])
    assert "Gini" in repr(opened(folder, "validation"))
    assert list(opened(folder, "report").to_frame().index) == ["a", "b"]
    assert opened(folder, "record").min_recall == 0.8
    actions = {"approve": (0, 100), "review": (8, 15), "decline": (20, 0)}
    stored, fresh = opened(folder, "loss"), bl.BetaLoss.from_costs(actions=actions)
    assert_allclose(stored([0, 1], [0.4, 0.2]), fresh([0, 1], [0.4, 0.2]), rtol=1e-9)
    assert opened(folder, "objective") == bl.beta_objective(6, 14)
    assert opened(folder, "metric") == bl.beta_metric(6, 14, predictions="margin")


def test_catboosts_callables(folder):
    objective, metric = opened(folder, "catboost objective"), opened(folder, "catboost metric")
    loss, call = bl.BetaLoss(6, 14), ([0.4, -1], [0, 1], None)
    fresh = bl.catboost.objective(loss).calc_ders_range(*call)
    assert_allclose(objective.calc_ders_range(*call), fresh, rtol=1e-5)
    value = loss.normalized().value(np.ones(1), 0.4)
    assert metric.evaluate(([0.4],), [1], None)[0] == pytest.approx(value)
