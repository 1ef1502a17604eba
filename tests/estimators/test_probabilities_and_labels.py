"""What scikit-learn's other tools read from a classifier, and labels that are easy to lose."""

import json

import lightgbm
import numpy as np
import pandas as pd
import pytest
import sklearn
import xgboost
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.utils.fixes import parse_version
from support import logistic_data

from boostloss import BetaLoss, TailoredClassifier, TailoredLinearClassifier, load_classifier

X, Y, _ = logistic_data(intercept=-2.5)
LOG_LOSS = BetaLoss(0, 0)


def trees(**options):
    return TailoredClassifier(xgboost.XGBClassifier(n_estimators=3), loss=LOG_LOSS, **options)


@pytest.mark.parametrize("pos_label", [0, 1])
def test_log_probabilities_stay_finite_where_probabilities_round_to_zero(pos_label):
    model = TailoredLinearClassifier(LOG_LOSS, pos_label=pos_label).fit(X, Y)
    assert_allclose(model.predict_log_proba(X), np.log(model.predict_proba(X)), atol=1e-9)
    assert np.isfinite(model.predict_log_proba(1e4 * X)).all()


@pytest.mark.skipif(sklearn.__version__[:4] in ("1.6.", "1.7."), reason="No temperature scaling.")
def test_temperature_scaling_is_told_what_to_wrap_and_that_works(n_jobs):
    def mean_probability(cutoff, method, **options):
        model = CalibratedClassifierCV(TailoredLinearClassifier(LOG_LOSS, cutoff=cutoff), cv=2)
        return model.set_params(method=method, **options).fit(X, Y).predict_proba(X)[:, 1].mean()

    if parse_version(sklearn.__version__).release >= (1, 10):  # It reads predict_proba.
        assert mean_probability(0.1, "temperature") == pytest.approx(Y.mean(), abs=0.02)
    else:
        for options in ({"n_jobs": n_jobs}, {"n_jobs": n_jobs, "ensemble": False}):
            with pytest.raises(ValueError, match=r"Temperature scaling.*method='sigmoid'"):
                mean_probability(0.1, "temperature", **options)
    for remedy in ((0.5, "temperature"), (0.1, "sigmoid")):
        assert mean_probability(*remedy) == pytest.approx(Y.mean(), abs=0.01)


def test_a_calibration_that_finds_the_decision_wrong_moves_it():
    features, y, _ = logistic_data(4000, -2.5)
    overfitted = lightgbm.LGBMClassifier(n_estimators=40, learning_rate=0.3, verbose=-1, n_jobs=1)
    model = TailoredClassifier(overfitted, loss=LOG_LOSS, cutoff=0.05, calibrate=True)
    new, new_y, _ = logistic_data(20_000, -2.5, 1)
    calibrated = model.fit(features, y).score(new, new_y)
    assert "changed the rows that are flagged" in str(model.report_)
    assert calibrated > 0.9 * model.set_params(calibrate=False).fit(features, y).score(new, new_y)


@pytest.mark.parametrize("unit", ["datetime64[D]", "datetime64[s]", "timedelta64[h]"])
def test_dates_as_classes_come_back_from_a_file_as_dates(unit, tmp_path):
    labels = np.array([3, 900]).astype(unit)[Y]
    model = trees(cutoff=0.2, pos_label=labels.min().item()).fit(X, labels)
    model.booster_.save_model(tmp_path / "model.json")
    loaded = load_classifier(tmp_path / "model.json")
    assert_array_equal(loaded.predict(X), model.predict(X), strict=True)
    assert loaded.pos_label == model.pos_label
    assert loaded.score(X, labels) == model.score(X, labels)


def test_a_mask_on_the_labels_is_not_ignored():
    masked = np.ma.masked_array(Y, np.arange(len(Y)) < 9)
    for call in (trees().fit, TailoredLinearClassifier().fit, trees().fit(X, Y).score):
        with pytest.raises(ValueError, match="masked"):
            call(X, masked)


@pytest.mark.parametrize(
    "damage",
    [
        lambda inputs: {},
        lambda inputs: [1],
        lambda inputs: inputs | {"categories": [[0]]},
        lambda inputs: inputs | {"categories": [["a", 1, 1]]},
        lambda inputs: inputs | {"settings": 3},
        lambda inputs: inputs | {"columns": "abcde"},
    ],
)
def test_damaged_inputs_in_a_record_are_called_that(damage, tmp_path):
    booster = trees().fit(X, Y).booster_
    record = json.loads(booster.attr("boostloss"))
    booster.set_attr(boostloss=json.dumps(record | {"inputs": damage(record["inputs"])}))
    booster.save_model(tmp_path / "model.json")
    with pytest.raises(ValueError, match="record in this model is damaged"):
        load_classifier(tmp_path / "model.json")


def test_a_frozen_catboost_reads_categories_whatever_their_dtype(tmp_path):
    catboost = pytest.importorskip("catboost")
    rows = pd.DataFrame({"code": np.tile(["007", "1.50", "A1", "old"], 150)})
    y = rows.code.isin(["007", "old"]) ^ (rows.index % 7 == 0)
    options = {"cat_features": ["code"], "verbose": 0, "allow_writing_files": False}
    deployed = catboost.CatBoostClassifier(9, 0.5, thread_count=1, **options).fit(rows, y)
    recent = rows.index[rows.code != "old"][:200]
    model = TailoredClassifier(FrozenEstimator(deployed), calibrate=False)
    model.fit(rows.iloc[recent], y[recent]).booster_.save_model(str(tmp_path / "model.cbm"))
    for each in (model, load_classifier(tmp_path / "model.cbm")):
        for held, text in [(7, "007"), (1.5, "1.50"), (" a1", "A1"), ("old", "old"), (2.5, "new")]:
            expected = deployed.predict_proba(pd.DataFrame({"code": [text]}))
            assert_allclose(each.predict_proba(pd.DataFrame({"code": [held]})), expected)
