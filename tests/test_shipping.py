"""A model, its file, its card and every recipe of the shipping page make the same decisions.

The recipes and their exceptions are read from the page, and the settings from the hosts' own lists.
"""

import json
import re
import runpy
import urllib.parse
import warnings
from contextlib import chdir
from functools import cache

import catboost
import lightgbm
import numpy as np
import onnxruntime
import pandas as pd
import pytest
import scipy.sparse
import shap
import treelite
import xgboost
from host_settings import X, Y, each_usable_setting, estimator, fitted
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, logit
from support import ROOT, code_of, logistic_data, run_python

import boostloss
from boostloss.hosts import host_of

PAGE = (ROOT / "docs" / "shipping.md").read_text()
RECIPES, _, EXCEPTIONS = PAGE.partition("## ONNX, Treelite and SHAP")
TO_ONNX = runpy.run_path(ROOT / "examples" / "to_onnx.py")
TOOLS = ["ONNX", "Treelite", "SHAP"]
FILES = {
    "xgboost": ("model.json", lambda path: xgboost.Booster(model_file=path)),
    "lightgbm": ("model.txt", lambda path: lightgbm.Booster(model_file=path)),
    "catboost": ("model.cbm", lambda path: catboost.CatBoost().load_model(path)),
}
pytestmark = pytest.mark.filterwarnings(
    "ignore:::onnx", "ignore:::shap", "ignore:.*(dart|gblinear).*deprecated"
)


@pytest.fixture(scope="module")
def recipes(tmp_path_factory):
    """Run the shipping page, whose blocks hold assertions, and keep what it defines."""
    names = {"re": re, "urllib": urllib}
    with chdir(tmp_path_factory.mktemp("shipping")), warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="onnx|shap")
        exec(compile(code_of(PAGE), "shipping.md", "exec"), names)
        yield names


def table_rows(text, host):
    rows = re.findall(rf"^\| {host} \| (.*) \|$", text, re.MULTILINE | re.IGNORECASE)
    return [row.split(" | ") for row in rows]


class Shipped:
    """A classifier's file, read in each of the ways that the page shows. They give margins."""

    def __init__(self, host, model, recipes):
        self.host, (self.path, read) = host, FILES[host]
        model.booster_.save_model(self.path)
        self.model, self.booster = model, read(self.path)
        self.recipes = recipes
        cells = " ".join(cell for row in table_rows(RECIPES, host) for cell in row)
        self.read_record, self.predict = re.findall("`(.*?)`", cells)
        self.record = json.loads(self.run(self.read_record))

    def run(self, snippet, **names):
        return eval(snippet, self.recipes | {"booster": self.booster} | names)

    def own(self, rows):
        snippet = self.predict
        if getattr(self.model.estimator, "booster", None) == "gblinear":
            snippet = re.search(r"linear booster, call\s`(.*?)`", RECIPES)[1]
        return self.run(snippet, X=rows, settings=self.record["inputs"]["settings"])

    def onnx_outputs(self, rows, edit=lambda graph: graph):
        graph = edit(TO_ONNX["convert"](self.booster, rows.shape[1]))
        session = onnxruntime.InferenceSession(graph.SerializeToString())
        return session.run(None, {session.get_inputs()[0].name: np.asarray(rows)})

    def onnx(self, rows):
        return logit([row[1] for row in self.onnx_outputs(rows)[1]])

    def treelite(self, rows):
        trees = getattr(treelite.frontend, f"from_{self.host}")(self.booster)
        return treelite.gtil.predict(trees, rows, pred_margin=True).ravel()

    def shap(self, rows):
        explanation = shap.TreeExplainer(self.model.booster_)(rows)
        return explanation.base_values + explanation.values.sum(axis=1)


AMOUNT = np.random.default_rng(0).lognormal(3.5, 1, 2_000)
DECISIONS = {
    "costs": ({"fp": 10, "fn": 40}, {}),
    "budget": ({"budget": 0.2}, {}),
    "recall": ({"min_recall": 0.9}, {}),
    "costs by row": ({"fp": 10, "tp": 10}, {"fn": AMOUNT}),
    "a cost by name": ({"fp": 10, "tp": 10, "fn": "debt"}, {}),
    "budget and costs by row": ({"fp": 10, "tp": 10, "budget": 0.1}, {"fn": AMOUNT}),
}


@pytest.mark.parametrize("decision", DECISIONS)
@pytest.mark.parametrize("host", FILES)
def test_under_every_kind_of_decision(host, decision, recipes):
    settings, costs = DECISIONS[decision]
    X, y, _ = boostloss.datasets.make_changing_roles(len(AMOUNT), random_state=1)
    X = pd.DataFrame(X.astype("float32"), columns=["age", "debt", "income", "term"])
    if settings.get("fn") == "debt":
        X = X.assign(debt=AMOUNT.astype("float32"))
    model = boostloss.TailoredClassifier(
        estimator(host, max_depth=2, n_estimators=20, learning_rate=0.5),
        loss=boostloss.BetaLoss.from_cutoff(0.2),
        pos_label="bad",
        calibrate=True,
        random_state=0,
        **settings,
    ).fit(X, np.where(y, "bad", "good"), **costs)
    expected = model.predict(X, **costs)
    assert (expected != np.where(model.predict_proba(X)[:, 0] > 0.5, "bad", "good")).sum() > 50
    shipped = Shipped(host, model, recipes)
    assert_array_equal(boostloss.load_classifier(shipped.path).predict(X, **costs), expected)
    for margin in (shipped.own, shipped.shap, shipped.onnx):
        probability = recipes["probabilities"](margin(X), shipped.record)
        assert_allclose(probability, model.predict_proba(X)[:, 0], atol=1e-4)
        if model.cutoff_ is None:
            act = recipes["act_by_row"](probability, shipped.record, X, **costs)
        else:
            assert shipped.record["calibration_in_trees"]
            act = expit(margin(X)) > shipped.record["cutoff"]
        assert_array_equal(act, expected == "bad")
    if model.cutoff_ is not None:
        label, _ = shipped.onnx_outputs(
            X, lambda graph: TO_ONNX["cut_at_cutoff"](graph, shipped.record)
        )
        assert_array_equal(label, expected)


# New rows, with blanks and zeros in every column and with categories that training did not have.
NEW = logistic_data(200, seed=3)[0].astype(np.float32)
NEW[:, 4] = np.arange(len(NEW)) % 7 - 1
for special in (np.nan, 0):
    NEW[np.random.default_rng(int(special == 0)).random(NEW.shape) < 0.1] = special


@cache
def usual_probability(host):
    return fitted(host, {}, depth=3).predict_proba(NEW)[:, 1]


def verdicts(host, params):
    """What the page says of each tool under these settings."""
    texts = [form for name, value in params.items() for form in (name, f'{name}="{value}"')]
    texts += [f"{name}=" for name in params]
    for setting, *said in table_rows(EXCEPTIONS, host):
        if any(f"`{text}`" in setting for text in texts):
            return dict(zip(TOOLS, said, strict=True))
    return dict.fromkeys(TOOLS, "Right") | ({"Treelite": "Fails"} if host == "catboost" else {})


@each_usable_setting()
@pytest.mark.filterwarnings("ignore:No tree split", "ignore:X has missing values")
def test_under_every_setting(host, name, params, recipes):
    model = fitted(host, params, depth=3)
    expected = model.predict_proba(NEW)[:, 1]
    shipped = Shipped(host, model, recipes)
    assert_array_equal(boostloss.load_classifier(shipped.path).predict_proba(NEW)[:, 1], expected)
    assert_allclose(expit(shipped.own(NEW)), expected, atol=1e-6)
    if "pred_early_stop" not in params:  # It stops at a margin, which a calibration moves.
        library = host_of(model.booster_)
        rescaled = library.margin(library.rescaled(model.booster_, 0.5, 1), model.estimator, NEW)
        assert_allclose(rescaled, 0.5 * shipped.own(NEW) + 1, atol=1e-4)
    if np.array_equal(expected, usual_probability(host)):
        return  # The setting changed nothing.
    for tool, verdict in verdicts(host, params).items():
        margin = getattr(shipped, tool.lower())
        if verdict == "Fails":
            with pytest.raises(Exception):  # noqa: B017, PT011
                margin(NEW)
        elif "Wrong" not in verdict:
            rows = NEW if verdict == "Right" else np.where(NEW == 0, np.nan, NEW)
            assert_allclose(expit(margin(rows)), expected, atol=1e-5, err_msg=tool)

    stumps = fitted(host, params, depth=1)
    if re.search("gblinear|'linear_tree': True|'pred_early_stop': True", str(params)):
        with pytest.raises(ValueError, match=f"cannot be made from.*{name}"):
            boostloss.scorecard(stumps)
    else:
        log_odds = boostloss.scorecard(stumps).log_odds(NEW)
        assert_allclose(expit(log_odds), stumps.predict_proba(NEW)[:, 1], atol=1e-5)


@pytest.mark.parametrize(
    ("host", "params", "tool"),
    [
        ("xgboost", {"missing": 0}, "onnx"),
        ("lightgbm", {"zero_as_missing": True}, "treelite"),
        ("lightgbm", {"linear_tree": True}, "onnx"),
        ("catboost", {"grow_policy": "Lossguide"}, "shap"),
    ],
)
def test_the_exceptions_are_real_and_these_rows_show_them(host, params, tool, recipes):
    model = fitted(host, params, depth=6)
    margin = getattr(Shipped(host, model, recipes), tool)(NEW)
    assert np.abs(expit(margin) - model.predict_proba(NEW)[:, 1]).max() > 1e-3


def test_an_xgboost_model_that_was_fitted_on_a_sparse_matrix(recipes):
    model = boostloss.TailoredClassifier(
        estimator("xgboost"), loss=boostloss.BetaLoss(3, 7), calibrate=False
    )
    shipped = Shipped("xgboost", model.fit(scipy.sparse.csr_matrix(X), Y), recipes)
    sparse, blanked = scipy.sparse.csr_matrix(NEW), np.where(NEW == 0, np.nan, NEW)
    for margin in (shipped.onnx(blanked), shipped.treelite(blanked), shipped.shap(sparse)):
        assert_allclose(expit(margin), model.predict_proba(sparse)[:, 1], atol=1e-5)


@pytest.mark.parametrize("host", FILES)
def test_categories(host, recipes):
    codes = np.where(np.arange(len(Y)) % 9 | (host == "catboost"), X[:, 4], -1).astype(int)
    kinds = pd.Categorical.from_codes(codes, ["pear", "Köln", "apple", "fig", "date"])
    frame = pd.DataFrame({"x": X[:, 2], "kind": kinds})
    model = boostloss.TailoredClassifier(
        estimator(host, max_depth=1), loss=boostloss.BetaLoss(3, 7), calibrate=False
    ).fit(frame, Y)
    assert model.feature_importances_[1] > 0
    shipped = Shipped(host, model, recipes)
    explained = xgboost.DMatrix(frame, enable_categorical=True) if host == "xgboost" else frame
    card = boostloss.scorecard(model)
    for margin in (shipped.own(frame), shipped.shap(explained), card.log_odds(frame)):
        assert_allclose(expit(margin), model.predict_proba(frame)[:, 1], atol=1e-5)


def test_the_file_decides_where_boostloss_cannot_be_imported(recipes):
    recipes["model"].booster_.save_model("model.json")
    np.savez("rows.npz", X=recipes["X"], expected=recipes["expected"])
    prelude = """
import sys; sys.modules["boostloss"] = None
import numpy as np, xgboost
X, expected = np.load("rows.npz").values()
"""
    section = PAGE.partition("## Load it without boostloss")[2].partition("The classifier's prob")
    assert "assert" in code_of(section[0])
    run_python(prelude + code_of(section[0]))


def test_the_formats_page_lists_every_key_of_the_record(recipes):
    keys = [*recipes["record"], *recipes["record"]["inputs"]]
    page = (ROOT / "docs" / "reference.md").read_text()
    assert [key for key in keys if f"`{key}`" not in page] == []
