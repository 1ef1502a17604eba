"""Dropping candidates early, and trying them on a sample of many rows."""

import gc
import weakref

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from sklearn.model_selection import StratifiedKFold
from support import logistic_data

from boostloss import BetaLoss, TailoredClassifier
from boostloss._rows import Rows
from boostloss.datasets import make_changing_roles
from boostloss.estimators._validation_plan import Plan

LOG_LOSS = BetaLoss(0, 0)
SAME_FOLDS = StratifiedKFold(4, shuffle=True, random_state=0)


def fitted(estimator, X, y, **options):
    return TailoredClassifier(estimator, cutoff=0.3, random_state=0, **options).fit(X, y)


def stumps(rounds=60):
    return lightgbm.LGBMClassifier(max_depth=1, learning_rate=0.5, n_estimators=rounds)


def test_hopeless_rivals_are_dropped_and_log_loss_still_learns_its_rounds():
    X, y, _ = logistic_data(1000)
    deep = lightgbm.LGBMClassifier(learning_rate=0.3, n_estimators=40)
    quick, full = (fitted(deep, X, y, cv=cv) for cv in (None, SAME_FOLDS))
    assert full.candidates_["folds"] == [4] * 4
    assert min(quick.candidates_["folds"]) == 1
    assert quick.candidates_["folds"][0] == 4
    assert quick.loss_ == LOG_LOSS
    assert quick.n_iter_ == full.n_iter_ < 20
    assert_array_equal(quick.predict_proba(X), full.predict_proba(X))


def test_nothing_is_dropped_on_a_few_rows_of_a_class():
    X, y, _ = logistic_data(1000, intercept=-4.5)
    assert fitted(stumps(5), X, y).candidates_["folds"] == [4] * 4


def test_a_dropped_rival_is_shown_on_the_scale_of_log_loss():
    X, y, _ = logistic_data(1000)
    options = {"loss": [BetaLoss.from_cutoff(0.95, width=0.3)], "early_stopping_rounds": 9}
    quick = pd.DataFrame(fitted(stumps(), X, y, **options).candidates_)
    first_fold = [next(SAME_FOLDS.split(X, y))]
    alone = pd.DataFrame(fitted(stumps(), X, y, cv=first_fold, **options).candidates_)
    assert quick.folds.tolist() == [4, 1]
    assert quick.cost[0] != alone.cost[0]
    for column in ("cost", "smoothed_cost", "standard_error"):
        assert quick[column].diff()[1] == pytest.approx(alone[column].diff()[1])


def test_a_clear_winner_ends_the_contest_but_is_calibrated_on_all_folds():
    X, y, _ = make_changing_roles(12_000, random_state=0)
    options = {"calibrate": True, "loss": [BetaLoss(6, 14)], "early_stopping_rounds": 30}
    quick, full = (fitted(stumps(), X, y, cv=cv, **options) for cv in (None, SAME_FOLDS))
    assert max(quick.candidates_["folds"]) == 1
    assert quick.report_.tailored
    assert_array_equal(quick.predict_proba(X), full.predict_proba(X))


@pytest.mark.parametrize("cv", [None, 2])
def test_many_rows_choose_on_a_sample_unless_cv_is_given_and_all_train_the_model(cv):
    class RowCounter(xgboost.callback.TrainingCallback):
        def after_training(self, model):
            covers.append(float(model.get_dump(with_stats=True)[0].split("cover=")[1].split()[0]))
            return model

    covers, (X, y, _) = [], make_changing_roles(220_000, random_state=0)
    estimator = xgboost.XGBClassifier(max_depth=1, n_estimators=25, learning_rate=0.5)
    model = fitted(estimator.set_params(callbacks=[RowCounter()]), X, y, cv=cv)
    rows_of_first_trial = covers[0] / (y.mean() * (1 - y.mean()))
    assert rows_of_first_trial == pytest.approx(110_000 if cv else 60_000, rel=0.02)
    assert model.report_.low > 0
    alone = fitted(estimator, X, y, loss=[model.loss_], blend=0.02, cv=[(np.arange(99_000),) * 2])
    assert_array_equal(model.predict_proba(X[:99]), alone.predict_proba(X[:99]))


@settings(max_examples=10)
@given(st.floats(0.001, 0.999), st.booleans())
def test_a_sample_keeps_a_rare_class_and_its_weights_restore_the_base_rate(rate, weighted):
    generator = np.random.default_rng(0)
    y, index = (generator.random(400_000) < rate).astype(float), np.arange(400_000)
    rows = Rows(y, 1 + y if weighted else None, index)
    plan = Plan(rows, [(index[100_000:], index[:100_000])]).thinned(0)
    training, validation = plan[0]
    assert len(training) == pytest.approx(100_000, rel=0.02)
    assert training.X.min() > validation.X.max()
    rarer = y == (rate < 0.5)
    assert rarer[training.X].sum() >= 0.98 * min(rarer[100_000:].sum(), 50_000)
    assert training.mean(training.y) == pytest.approx(rows.mean(y), abs=0.005)
    assert 1 <= plan.growth < 1.74


def test_no_data_set_outlives_the_fit_or_waits_for_the_garbage_collector():
    X, y, _ = logistic_data(500)
    features = weakref.ref(X := X.copy())
    gc.collect()
    gc.disable()
    try:
        model = fitted(stumps(5), X, y)
        del X
        assert features() is None
        assert not [each for each in gc.get_objects() if type(each) is lightgbm.Dataset]
    finally:
        gc.enable()
    assert model.n_iter_ == 5
