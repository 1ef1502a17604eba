"""A classifier's methods, its pickle, its file and the manual's recipe all decide alike."""

import json
import re
import urllib.parse
from contextlib import chdir

import catboost
import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from classifier_kinds import (
    DECISIONS,
    FILES,
    KINDS,
    LEVELS,
    READERS,
    csv_of,
    features_for,
    file_of,
    fitted,
    forms,
    host_of,
    loans,
)
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.pipeline import Pipeline
from support import ROOT, code_of

RECIPES = (ROOT / "docs" / "shipping.md").read_text().partition("## ONNX")[0]
OPENERS = {
    "xgboost": lambda path: xgboost.Booster(model_file=path),
    "lightgbm": lambda path: lightgbm.Booster(model_file=path),
    "catboost": lambda path: catboost.CatBoost().load_model(path),
}
OWN_PROBABILITY = {
    "xgboost": lambda booster, X: booster.inplace_predict(X),
    "lightgbm": lambda booster, X: booster.predict(X),
    "catboost": lambda booster, X: booster.predict(X, "Probability")[:, 1],
}


def cost_of(options, X, is_positive, is_flagged):
    """The mean cost of these decisions, worked out from what the classifier was told."""
    if "cutoff" in options:
        options = {"fp": options["cutoff"], "fn": 1 - options["cutoff"]}
    fp, fn, tp = (options.get(name, 0) for name in ("fp", "fn", "tp"))
    fn = X[fn] if isinstance(fn, str) else fn
    return np.mean(np.where(is_positive, np.where(is_flagged, tp, fn), is_flagged * fp))


@pytest.mark.parametrize("kind", KINDS, ids=", ".join)
@settings(max_examples=2, phases=[Phase.generate])
@given(seed=st.integers(10, 1000), reader=st.sampled_from(list(READERS)))
def test_every_method_of_every_stored_form_decides_alike(kind, seed, reader):
    model, decision = kind
    X, y = loans(300, seed)
    classifier = fitted(*kind)
    last = classifier[-1] if isinstance(classifier, Pipeline) else classifier
    expected = classifier.predict(features_for(model, X))
    table = classifier.predict_proba(features_for(model, X))
    is_flagged = expected == last.pos_label
    assert 0 < is_flagged.mean() < 1
    if last.cutoff_ is not None:
        assert_array_equal(table[:, last.pos_label] > last.cutoff_, is_flagged)
    score = classifier.score(features_for(model, X), y)
    options = DECISIONS[decision]
    # Under a budget or a target, score ranks its rows anew, so that models compete on equal terms.
    if not options.keys() & {"budget", "min_recall", "min_precision"}:
        assert score == pytest.approx(-cost_of(options, X, y == last.pos_label, is_flagged))

    read = features_for(model, READERS[reader](csv_of(X)))
    for form in forms(*kind).values():
        assert_array_equal(form.predict(read), expected)
        assert_allclose(form.predict_proba(read), table, rtol=0, atol=1e-12)
        assert form.score(read, y) == pytest.approx(score)
        if last.cutoff_ is not None:
            assert_array_equal(form.decision_function(read) > 0, expected)


@pytest.fixture(scope="module")
def manual(tmp_path_factory):
    """The functions that the manual defines."""
    names = {"re": re, "urllib": urllib}
    with chdir(tmp_path_factory.mktemp("manual")):
        exec(code_of(RECIPES), names)
    return names


@pytest.mark.parametrize("kind", [kind for kind in KINDS if host_of(kind[0])], ids=", ".join)
def test_the_manuals_recipe_decides_as_the_classifier(kind, manual, tmp_path):
    host = host_of(kind[0])
    path = tmp_path / FILES[host]
    path.write_bytes(file_of(*kind))
    booster = OPENERS[host](str(path))
    row = re.search(rf"^\| {host} \| `(.*?)` \| `(.*?)` \|$", RECIPES, re.MULTILINE | re.IGNORECASE)
    record = json.loads(eval(row[1], manual | {"booster": booster}))

    X, _ = loans(500, seed=3)
    given = X.astype(dict.fromkeys(LEVELS, object))
    if host == "catboost":
        given = given.fillna("any new text")
    else:
        for position, levels, _ in record["inputs"]["categories"]:
            given.isetitem(position, pd.Categorical(given.iloc[:, position], levels))
        given = given.astype(dict.fromkeys(LEVELS, "category"))
    names = {"booster": booster, "X": given, "settings": record["inputs"]["settings"]}
    probability = manual["probabilities"](eval(row[2], names), record)

    classifier = fitted(*kind)
    is_flagged = classifier.predict(X) == record["pos_label"]
    assert_allclose(probability, classifier.predict_proba(X)[:, record["pos_label"]], atol=1e-6)
    if record["cutoff"] is None:
        assert_array_equal(manual["act_by_row"](probability, record, X), is_flagged)
    else:
        assert record["calibration_in_trees"]
        assert_array_equal(probability > record["cutoff"], is_flagged)
        assert_array_equal(OWN_PROBABILITY[host](booster, given) > record["cutoff"], is_flagged)
