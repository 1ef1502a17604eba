"""Any fitted classifier can be frozen."""

import pickle

import lightgbm
import numpy as np
import pytest
import xgboost
from catboost import CatBoostClassifier
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.ensemble import (
    AdaBoostClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier
from support import logistic_data

from boostloss import BetaLoss, ScorecardClassifier, TailoredClassifier

(X, Y, _), (X_RECENT, Y_RECENT, _) = (logistic_data(4000, -2.5, seed) for seed in (0, 1))
X_NEW, Y_NEW, _ = logistic_data(20_000, -2.5, 2)
MODELS = {
    "forest": RandomForestClassifier(30, random_state=0),  # It gives exact zeros and ones.
    "weighted": HistGradientBoostingClassifier(max_iter=30, class_weight="balanced"),
    "squeezed": AdaBoostClassifier(n_estimators=30),
    "pipeline": make_pipeline(StandardScaler(), LogisticRegression(class_weight={0: 3, 1: 1})),
    "card": ScorecardClassifier(cutoff=0.3),
}


def frozen(model, **decision):
    return TailoredClassifier(FrozenEstimator(model), **decision)


@pytest.fixture(scope="module", params=MODELS)
def deployed(request):
    return clone(MODELS[request.param]).fit(X, Y)


def test_its_decision_comes_near_the_best_in_hindsight(deployed):
    model = pickle.loads(pickle.dumps(frozen(deployed, fp=1, fn=9).fit(X_RECENT, Y_RECENT)))
    score = deployed.predict_proba(X_NEW)[:, 1]
    thresholds = np.quantile(score, np.linspace(0, 1, 200))
    best = min(np.where(score > each, 1 - Y_NEW, 9 * Y_NEW).mean() for each in thresholds)
    assert -model.score(X_NEW, Y_NEW) < 1.025 * best
    assert model.predict_proba(X_NEW)[:, 1].mean() == pytest.approx(Y_NEW.mean(), rel=0.1)
    assert "over the model as deployed" in str(model.report_)


def test_it_meets_a_precision(deployed):
    flagged = frozen(deployed, min_precision=0.45).fit(X_RECENT, Y_RECENT).predict(X_NEW)
    assert 0.41 < Y_NEW[flagged == 1].mean() < 0.6  # Ties can leave some of the room unused.


def test_a_sound_model_is_left_exactly_as_it_is():
    sound = LogisticRegression().fit(X, Y)
    model = frozen(sound, cutoff=0.2).fit(X_RECENT, Y_RECENT)
    assert_array_equal(model.predict_proba(X_NEW)[:, 1], sound.predict_proba(X_NEW)[:, 1])


AROUND = {
    "bare": lambda model: model,
    "pipeline": lambda model: make_pipeline(StandardScaler(), model),
    "search": lambda model: GridSearchCV(make_pipeline(StandardScaler(), model), {}, cv=2),
}


@pytest.mark.parametrize("around", AROUND.values(), ids=AROUND)
@pytest.mark.parametrize(
    "model",
    [
        RandomForestClassifier(5, random_state=0),
        lightgbm.LGBMClassifier(n_estimators=5, verbose=-1),
        xgboost.XGBClassifier(n_estimators=5, scale_pos_weight=3),
        CatBoostClassifier(5, verbose=0, allow_writing_files=False),
        TailoredClassifier(lightgbm.LGBMClassifier(n_estimators=5), loss=BetaLoss(0, 0)),
    ],
    ids=lambda model: type(model).__name__,
)
@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
def test_rows_like_its_training_rows_warn_and_new_ones_do_not(model, around):
    ours = frozen(around(clone(model)).fit(X, Y), cutoff=0.2)
    with pytest.warns(UserWarning, match="own training rows"):
        ours.fit(X[::-1], Y[::-1])
    ours.fit(X_RECENT, Y_RECENT)


def test_a_booster_that_shows_no_leaf_counts_can_be_frozen():
    hinge = xgboost.XGBClassifier(n_estimators=5, objective="binary:hinge").fit(X, Y)
    assert frozen(hinge, cutoff=0.2).fit(X_RECENT, Y_RECENT).predict(X_NEW).any()


@pytest.mark.parametrize("cutoff", [0.02, 0.1, 0.3, 0.9])
@pytest.mark.parametrize("model", [DecisionTreeClassifier(random_state=0), KNeighborsClassifier(3)])
def test_probabilities_of_0_and_1_that_are_false_become_their_rows_rates(model, cutoff):
    deployed = clone(model).fit(X, Y)
    ours = frozen(deployed, cutoff=cutoff).fit(X_RECENT, Y_RECENT)
    score, calibrated = (each.predict_proba(X_NEW)[:, 1] for each in (deployed, ours))
    for level, tolerance in [(0, 0.015), (1, 0.08)]:
        rate = Y_NEW[score == level].mean()
        assert calibrated[score == level] == pytest.approx(rate, abs=tolerance)


def test_a_part_of_a_forests_training_rows_warns():
    forest = RandomForestClassifier(random_state=0).fit(X, Y)
    with pytest.warns(UserWarning, match="own training rows"):
        frozen(forest, cutoff=0.3).fit(X[:2000], Y[:2000])
    # The same customers with next month's outcomes are new rows.
    next_month = np.random.default_rng(0).permutation(Y)
    assert frozen(forest, cutoff=0.3).fit(X[:2000], next_month[:2000]).cutoff_ == 0.3


def test_the_report_gives_the_rates_of_predict():
    model = frozen(clone(MODELS["pipeline"]).fit(X, Y), min_recall=0.9, confidence=0.95)
    flagged = model.fit(X_RECENT, Y_RECENT).predict(X_RECENT)
    rates = f"{flagged.mean():.1%} of the rows (recall {flagged[Y_RECENT == 1].mean():.1%}"
    assert f"The new decision flags {rates}" in str(model.report_)


def test_the_report_says_which_cutoff_a_bare_booster_is_taken_to_have():
    booster = xgboost.train({"objective": "binary:logistic"}, xgboost.DMatrix(X, Y), 10)
    assert "deployed at 0.5" in str(frozen(booster, cutoff=0.2).fit(X_RECENT, Y_RECENT).report_)


def test_a_booster_of_squared_error_warns():
    booster = xgboost.train({}, xgboost.DMatrix(X, Y), 10)
    with pytest.warns(UserWarning, match="not be log-odds"):
        frozen(booster, cutoff=0.2).fit(X_RECENT, Y_RECENT)
