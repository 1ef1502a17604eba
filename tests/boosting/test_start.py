"""A bare objective warns once if its first rounds are wasted, and its remedy works."""

import re
import warnings

import lightgbm
import numpy as np
import pytest
import xgboost
from support import logistic_data

import boostloss
from boostloss import BetaLoss, TailoredClassifier, beta_objective, objective

# LightGBM before 4.6 calls a part of scikit-learn that warns.
pytestmark = pytest.mark.filterwarnings("ignore:.*force_all_finite")

X, Y, WEIGHT = logistic_data(3000, intercept=-3.5)
LOSS = BetaLoss(6, 54)
XGBOOST = {"objective": "binary:logistic", "max_depth": 3, "eta": 0.1}
LIGHTGBM = {"verbose": -1, "num_leaves": 8}


def recorded(work):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = work()
    return result, [each for each in caught if "far from the cutoff" in str(each.message)]


def in_xgboost(obj, start=None, rounds=25):
    params = XGBOOST if start is None else XGBOOST | {"base_score": start}
    return xgboost.train(params, xgboost.DMatrix(X, Y), rounds, obj=obj).inplace_predict(X)


def in_lightgbm(obj, start=None):
    data = lightgbm.Dataset(X, Y, init_score=None if start is None else np.full(len(Y), start))
    model = lightgbm.train(LIGHTGBM | {"objective": obj}, data, 25)
    return boostloss.to_probability_model(model, intercept=start).predict(X)


def in_catboost(obj, start=None):
    catboost = pytest.importorskip("catboost")
    pool = catboost.Pool(X, Y, baseline=None if start is None else np.full(len(Y), start))
    model = catboost.CatBoostClassifier(
        25,
        learning_rate=0.1,
        loss_function=boostloss.catboost.objective(obj.loss),
        eval_metric="AUC",
        verbose=False,
        allow_writing_files=False,
    )
    return boostloss.to_probability_model(model.fit(pool), intercept=start).predict_proba(X)[:, 1]


@pytest.mark.parametrize(
    ("fit", "setting"),
    [(in_xgboost, "base_score="), (in_lightgbm, "init_score of ")],
)
def test_the_warning_is_true_and_its_remedy_works(fit, setting):
    obj = objective(LOSS)
    for _ in range(2):  # Each training has its own warning.
        probability, (warning,) = recorded(lambda: fit(obj))
    assert (probability > LOSS.cutoff).all()
    assert "every row is flagged" in str(warning.message)
    assert warning.category is UserWarning
    start = float(re.search(rf"{setting}(-?\d+\.\d+)", str(warning.message))[1])
    flagged = fit(obj, start) > LOSS.cutoff
    assert 0.05 < flagged.mean() < 0.3
    assert flagged[Y == 1].mean() > 0.6


ENTRY_POINTS = {
    "xgboost.train": lambda obj: xgboost.train({}, xgboost.DMatrix(X, Y), 3, obj=obj),
    "xgboost.cv": lambda obj: xgboost.cv(XGBOOST, xgboost.DMatrix(X, Y), 3, obj=obj),
    "XGBClassifier": lambda obj: xgboost.XGBClassifier(n_estimators=3, objective=obj).fit(
        X, Y, sample_weight=WEIGHT
    ),
    "lightgbm.cv": lambda obj: lightgbm.cv(
        LIGHTGBM | {"objective": obj}, lightgbm.Dataset(X, Y), 3
    ),
    "LGBMClassifier": lambda obj: lightgbm.LGBMClassifier(
        n_estimators=3, objective=obj, verbose=-1, n_jobs=1
    ).fit(X, Y),
    "no split": lambda obj: xgboost.train({"gamma": 1e9}, xgboost.DMatrix(X, Y), 3, obj=obj),
}


@pytest.mark.parametrize("name", ENTRY_POINTS)
def test_every_entry_point_warns_once_and_only_from_far_away(name):
    _, (warning,) = recorded(lambda: ENTRY_POINTS[name](objective(LOSS)))
    assert warning.filename == __file__
    for pair in [(6, 14), (0, 0), (1, 1), (1, 3), (60, 140)]:
        assert not recorded(lambda pair=pair: ENTRY_POINTS[name](beta_objective(*pair)))[1]


def test_a_high_cutoff_flags_nobody():
    with pytest.warns(UserWarning, match=r"no row is flagged.*base_score=0\.9,"):
        assert (in_xgboost(beta_objective(54, 6)) < 0.9).all()


def test_a_start_at_the_base_rate_and_a_continued_model_are_left_alone():
    obj = beta_objective(2, 198)
    in_xgboost(obj, Y.mean(), rounds=1)
    constant = xgboost.train(XGBOOST | {"gamma": 1e9}, xgboost.DMatrix(X, Y), 1)
    xgboost.train(XGBOOST, xgboost.DMatrix(X, Y), 1, obj=obj, xgb_model=constant)
    with pytest.warns(UserWarning, match="far from the cutoff"):  # Balanced data is no excuse.
        xgboost.train(XGBOOST, xgboost.DMatrix(X, np.arange(len(Y)) % 2), 1, obj=obj)


def test_our_own_training_is_silent_from_any_start():
    data, far = xgboost.DMatrix(X, Y), {"base_score": 0.5}
    boostloss.xgboost.train(XGBOOST | far, data, 2, loss=LOSS)
    boostloss.xgboost.cv(XGBOOST | far, data, 2, loss=LOSS)
    boostloss.lightgbm.train(LIGHTGBM, lightgbm.Dataset(X, Y), 2, loss=LOSS, **far)
    TailoredClassifier(xgboost.XGBClassifier(n_estimators=2, **far), loss=LOSS).fit(X, Y)
    catboost = pytest.importorskip("catboost")
    params = {"iterations": 2, "verbose": False, "allow_writing_files": False}
    boostloss.catboost.train(params, catboost.Pool(X, Y, baseline=np.zeros(len(Y))), loss=LOSS)
