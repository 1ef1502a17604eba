"""What was stored with any release must open in this one. See data/make_stored.py."""

import json
import pickle

import lightgbm
import numpy as np
import pytest
import xgboost
from numpy.testing import assert_allclose
from support import DATA

from boostloss import BetaLoss, training_record

pytestmark = pytest.mark.parametrize("folder", sorted(DATA.glob("format*")), ids=lambda f: f.name)


def stored(folder, name):
    expected = json.loads((folder / "expected.json").read_text())
    objects = pickle.loads((folder / f"{name}.pickle").read_bytes())
    return np.array(expected["X"]), zip(objects, expected[name], strict=True)


def test_losses_objectives_and_metrics(folder):
    for each, expected in stored(folder, "losses")[1]:
        assert_allclose(np.ravel(each([0, 1], [0.4, 0.2])), expected, rtol=1e-5)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_estimators(folder):
    X, estimators = stored(folder, "estimators")
    for estimator, expected in estimators:
        assert_allclose(estimator.predict_proba(X), expected)
        assert estimator.cutoff_ == 0.3


@pytest.mark.parametrize(("host", "name"), [(xgboost, "xgboost.json"), (lightgbm, "lightgbm.txt")])
def test_model_files(folder, host, name):
    record = training_record(host.Booster(model_file=str(folder / name)))
    assert (record.loss, record.cutoff) == (BetaLoss.from_cutoff(0.3, match="mode"), 0.3)
