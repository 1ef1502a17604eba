"""calibrate=True, and what a saved model carries."""

import json
import pickle
import re
from dataclasses import replace
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pytest
from host_adapters import HOSTS, train
from hypothesis import given
from hypothesis import strategies as st
from lightgbm import LGBMClassifier
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, logit
from sklearn.base import clone
from support import logistic_data

from boostloss import (
    BetaLoss,
    ProperLoss,
    TailoredClassifier,
    TailoredLinearClassifier,
    load_classifier,
    training_record,
)
from boostloss.data.rows import Rows
from boostloss.datasets import make_changing_roles, make_fanning_contours
from boostloss.decisions.calibration import Calibration
from boostloss.decisions.calibrator import Calibrator, Histogram
from boostloss.hosts import host_of

X, Y, WEIGHT = logistic_data()
NARROW = BetaLoss.from_cutoff(0.3, width=0.5)
FRAME = pd.DataFrame(
    {"the x": X[:, 0], "kind": pd.Categorical(np.where(X[:, 1] > 0, 'a: "]', "b"))}
)
LABELS, AMOUNT = np.where(Y, "bad", "good"), np.exp(2 + X[:, 4])


def fit_calibration(rows):
    return Calibrator(Histogram.of(rows)).calibration()


def decile_error(q, truth):
    return np.mean([abs((q - truth)[rows].mean()) for rows in np.array_split(np.argsort(q), 10)])


def check_calibration(model, simulate):
    (X, y, _), (X_test, _, truth) = simulate(8000, random_state=0), simulate(30_000, random_state=1)
    raw, calibrated = (clone(model).set_params(calibrate=flag).fit(X, y) for flag in (False, True))
    q = pickle.loads(pickle.dumps(calibrated)).predict_proba(X_test)[:, 1]
    assert decile_error(q, truth) < 0.5 * decile_error(raw.predict_proba(X_test)[:, 1], truth)
    assert_array_equal(calibrated.predict(X_test), raw.predict(X_test))
    assert_array_equal(calibrated.predict(X_test), q > 0.3)
    assert_array_equal(calibrated.decision_function(X_test) > 0, q > 0.3)


def test_calibrated_trees_are_right_everywhere_and_decide_as_before(make):
    stumps = make(n_estimators=60, max_depth=1, learning_rate=0.6)
    check_calibration(
        TailoredClassifier(stumps, cutoff=0.3, loss=NARROW, random_state=0), make_changing_roles
    )


def test_a_calibrated_linear_model_too():
    check_calibration(TailoredLinearClassifier(NARROW, cutoff=0.3), make_fanning_contours)


@given(st.floats(0.3, 3), st.floats(-1, 1), st.integers(0, 99))
def test_the_map_undoes_a_known_distortion(slope, shift, seed):
    generator = np.random.default_rng(seed)
    truth = generator.normal(0, 1.5, 4000)
    y = generator.binomial(1, expit(truth)).astype(float)
    calibration = fit_calibration(Rows(y, prediction=slope * truth + shift))
    assert np.abs(expit(calibration(slope * truth + shift)) - expit(truth)).mean() < 0.035
    assert_allclose(calibration.inverse(calibration([-99, 0.5, 99])), [-99, 0.5, 99])


def test_the_map_heeds_weights_and_survives_a_constant_model():
    y, weight = np.arange(4000.0) % 2, np.tile([9.0, 1.0], 2000)
    calibration = fit_calibration(Rows(y, weight, prediction=np.zeros(4000)))
    assert expit(calibration(0.0)) == pytest.approx(0.1, abs=0.01)


@pytest.mark.parametrize(
    "model", [TailoredClassifier(LGBMClassifier()), TailoredLinearClassifier()]
)
def test_too_few_positives_to_calibrate(model):
    with pytest.raises(ValueError, match="needs at least 20 validation rows of each class"):
        clone(model).set_params(calibrate=True, loss=BetaLoss(0, 0)).fit(X, np.arange(len(Y)) < 12)


@pytest.mark.parametrize(
    ("options", "costs"),
    [
        ({"fp": 1, "fn": 9, "loss": BetaLoss(0, 0)}, {}),
        ({"cutoff": 0.3, "calibrate": True}, {}),
        ({"budget": 0.1, "calibrate": True}, {}),
        ({"fp": 5, "budget": 0.1, "calibrate": True}, {"fn": AMOUNT}),
    ],
    ids=["costs", "cutoff", "budget", "costs by row"],
)
@pytest.mark.filterwarnings("ignore:So many rows get the same probability")  # The trees are few.
def test_a_model_file_gives_back_the_classifier(make, model_file, options, costs):
    estimator = make(n_estimators=8, max_depth=2, learning_rate=0.5)
    model = TailoredClassifier(estimator, **{"loss": NARROW, "pos_label": "bad"} | options)
    model.fit(FRAME, LABELS, **costs).booster_.save_model(model_file)
    loaded, later = load_classifier(model_file), FRAME.astype({"kind": str})
    assert_allclose(loaded.predict_proba(later), model.predict_proba(FRAME), atol=1e-7)
    assert_array_equal(loaded.predict(later, **costs), model.predict(FRAME, **costs))
    assert loaded.score(later, LABELS, **costs) == model.score(FRAME, LABELS, **costs)
    record = training_record(loaded)
    assert (record.cutoff, record.pos_label, record.classes) == (
        model.cutoff_,
        "bad",
        ("bad", "good"),
    )
    with pytest.raises(ValueError, match="feature names"):
        loaded.predict(later[["kind", "the x"]], **costs)
    if hasattr(loaded.booster_, "get_probability_threshold") and not costs:
        assert_array_equal(loaded.booster_.predict(FRAME), model.predict(FRAME) == "bad")


def test_the_decision_can_be_read_without_boostloss(tmp_path):
    model = TailoredClassifier(
        LGBMClassifier(n_estimators=2), fp=1, fn=9, pos_label="bad", loss=BetaLoss(0, 0)
    )
    text = model.fit(X, LABELS).booster_.model_to_string()
    record = json.loads(unquote(re.search(r"\[boostloss_(\S+): \]", text)[1]))
    assert [record[key] for key in ("format", "cutoff", "fp", "fn", "pos_label")] == [
        1,
        0.1,
        1,
        9,
        "bad",
    ]


@pytest.mark.parametrize("host", HOSTS, ids=lambda host: host.name)
def test_a_train_functions_file_loads_too(host, tmp_path):
    model = train(host, data=host.data(FRAME))
    model.save_model(str(tmp_path / host.file))
    loaded = load_classifier(tmp_path / host.file)
    assert_array_equal(loaded.predict(FRAME), host.predict(model, FRAME) > 0.3)
    with pytest.raises(ValueError, match="feature names"):
        loaded.predict(FRAME[["kind", "the x"]])


def test_other_files_are_named(tmp_path):
    LGBMClassifier(n_estimators=1, verbose=-1).fit(X, Y).booster_.save_model(tmp_path / "plain.txt")
    (tmp_path / "model.pickle").write_bytes(pickle.dumps(1))
    with pytest.raises(ValueError, match="holds no boostloss record"):
        load_classifier(tmp_path / "plain.txt")
    with pytest.raises(ValueError, match="not a model file"):
        load_classifier(tmp_path / "model.pickle")


def test_a_cutoff_that_is_set_after_the_fit_reaches_the_file(make, model_file):
    model = TailoredClassifier(make(n_estimators=5), cutoff=0.2, loss=BetaLoss(0, 0)).fit(X, Y)
    model.cutoff_ = 0.45
    model.booster_.save_model(model_file)
    assert_array_equal(load_classifier(model_file).predict(X), model.predict_proba(X)[:, 1] > 0.45)


@pytest.mark.parametrize("budget", [None, 0.3])
def test_saving_an_older_model_again_puts_its_calibration_in_the_trees(make, model_file, budget):
    """Version 0.2 left the whole map in the record, and cut a budget at a row's very score."""
    older = TailoredClassifier(make(n_estimators=6, max_depth=1), loss=BetaLoss(0, 0)).fit(X, Y)
    host = host_of(older.booster_)
    calibration = Calibration((-2.0, 0.1, 2.0), (-3.3, -0.9, 0.7))
    scores = expit(calibration(logit(older.predict_proba(X)[:, 1])))
    older._context = replace(older._context, calibration=calibration)
    cutoff = np.sort(older.predict_proba(X)[:, 1])[1400] if budget else 0.3
    decision = replace(older._context.decision, cutoff=float(cutoff), budget=budget)
    older._context = replace(older._context, decision=decision)
    record = json.loads(older._context.to_record(older.loss_, 0.0))
    assert not record.pop("calibration_in_trees")
    older.booster_ = host.with_record(older.booster_, json.dumps(record))
    older.booster_.save_model(model_file)
    expected = older.predict(X)
    assert not training_record(older).calibration_in_trees

    for opened in (load_classifier(model_file), pickle.loads(pickle.dumps(older))):
        assert_array_equal(opened.predict(X), expected)
        assert_allclose(opened.predict_proba(X)[:, 1], scores, atol=1e-6)
        opened.booster_.save_model(model_file)
        saved = host.load(model_file)
        record = json.loads(host.read_record(saved))
        assert record["calibration_in_trees"]
        assert_array_equal(expit(host.margin(saved, make(), X)) > record["cutoff"], expected)


def test_loading_keeps_the_description_of_a_loss_that_no_file_can_hold(model_file, make):
    loss = ProperLoss(lambda t: t * (1 - t))
    model = TailoredClassifier(make(n_estimators=3), loss=loss, calibrate=True).fit(X, Y)
    model.booster_.save_model(model_file)
    assert training_record(load_classifier(model_file)).description == repr(loss)
