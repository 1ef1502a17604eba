from functools import partial
from importlib.util import find_spec

import joblib
import lightgbm
import pytest
import xgboost


def catboost_classifier(*, n_estimators=100, learning_rate=0.1, **params):
    from catboost import CatBoostClassifier

    own = {"thread_count": 1, "allow_writing_files": False}
    return CatBoostClassifier(
        n_estimators=n_estimators, learning_rate=learning_rate, **own | params
    )


CLASSIFIERS = {
    "lightgbm": partial(lightgbm.LGBMClassifier, verbose=-1),
    "xgboost": xgboost.XGBClassifier,
    **({"catboost": catboost_classifier} if find_spec("catboost") else {}),
}
FILES = {"lightgbm": "model.txt", "xgboost": "model.json", "catboost": "model.cbm"}


@pytest.fixture(params=CLASSIFIERS)
def host_name(request):
    return request.param


@pytest.fixture
def make(host_name):
    """Makes the host's own classifier."""
    return CLASSIFIERS[host_name]


@pytest.fixture
def model_file(host_name, tmp_path):
    return str(tmp_path / FILES[host_name])


@pytest.fixture(params=[1, 2])
def n_jobs(request):
    """Threads hide the caller's stack as processes do, and start much sooner."""
    with joblib.parallel_config("threading"):
        yield request.param
