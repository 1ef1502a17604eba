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
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import StratifiedKFold
from support import logistic_data

from boostloss import BetaLoss, TailoredClassifier
from boostloss.data.rows import Rows
from boostloss.datasets import make_changing_roles
from boostloss.selection.folds import N_FOLDS, Folds, splits_of
from boostloss.selection.trainer import Trainer

LOG_LOSS = BetaLoss(0, 0)
SAME_FOLDS = StratifiedKFold(4, shuffle=True, random_state=0)


def default_folds(X, y):
    return splits_of(Rows(y.astype(float), X=X), None, 0)


def fitted(estimator, X, y, **options):
    return TailoredClassifier(estimator, cutoff=0.3, random_state=0, **options).fit(X, y)


def stumps(rounds=60):
    return lightgbm.LGBMClassifier(max_depth=1, learning_rate=0.5, n_estimators=rounds)


def test_dropping_a_hopeless_loss_changes_nothing_else():
    X, y, _ = logistic_data(1000)
    deep = lightgbm.LGBMClassifier(learning_rate=0.3, n_estimators=40)
    hopeless = [BetaLoss.from_cutoff(0.95, width=0.3)]
    quick, full = (fitted(deep, X, y, cv=cv, loss=hopeless) for cv in (None, default_folds(X, y)))
    assert full.candidates_["folds"] == [N_FOLDS] * 2
    assert min(quick.candidates_["folds"]) < N_FOLDS
    assert quick.candidates_["folds"][0] == N_FOLDS
    assert_array_equal(quick.predict_proba(X), fitted(deep, X, y, loss=[LOG_LOSS]).predict_proba(X))


def test_once_fewer_rounds_have_won_the_later_folds_are_not_trained_in_full():
    class Counter(xgboost.callback.TrainingCallback):
        def after_training(self, model):
            trained.append(model.num_boosted_rounds())
            return model

    X, y, _ = logistic_data(1500)
    deep = xgboost.XGBClassifier(n_estimators=60, learning_rate=0.5, callbacks=[Counter()])
    trained = []
    quick = fitted(deep, X, y, loss=[LOG_LOSS])
    assert len(trained) == N_FOLDS + 1
    assert trained[0] == 60 > 2 * max(trained[1:])
    assert quick.n_iter_ == fitted(deep, X, y, loss=[LOG_LOSS], cv=default_folds(X, y)).n_iter_


def test_nothing_is_dropped_on_a_few_rows_of_a_class():
    X, y, _ = logistic_data(1000, intercept=-4.5)
    assert fitted(stumps(5), X, y).candidates_["folds"] == [N_FOLDS] * 2


def test_a_dropped_challenger_is_shown_on_the_scale_of_log_loss():
    X, y, _ = logistic_data(1000)
    options = {"loss": [BetaLoss.from_cutoff(0.95, width=0.3)], "early_stopping_rounds": 9}
    quick = pd.DataFrame(fitted(stumps(), X, y, **options).candidates_)
    first_fold = default_folds(X, y)[:1]
    alone = pd.DataFrame(fitted(stumps(), X, y, cv=first_fold, **options).candidates_)
    assert quick.folds.tolist() == [N_FOLDS, 1]
    assert quick.cost[0] != alone.cost[0]
    for column in ("cost", "smoothed_cost", "standard_error"):
        assert quick[column].diff()[1] == pytest.approx(alone[column].diff()[1])


def test_a_winner_is_scored_on_all_folds():
    X, y, _ = make_changing_roles(8000, random_state=0)
    model = fitted(stumps(30), X, y, loss=["auto", BetaLoss(3, 7)])
    assert sorted(model.candidates_["folds"]) == [1, N_FOLDS, N_FOLDS]
    assert model.report_.low > 0


def test_log_loss_is_calibrated_on_all_folds_when_no_challenger_is_left():
    X, y, _ = logistic_data(1000)
    options = {"calibrate": True, "loss": [BetaLoss.from_cutoff(0.95, width=0.3)]}
    quick, full = (fitted(stumps(10), X, y, cv=cv, **options) for cv in (None, default_folds(X, y)))
    assert quick.candidates_["folds"] == [N_FOLDS, 1]
    assert_allclose(quick.predict_proba(X), full.predict_proba(X), atol=0.02)


MANY = make_changing_roles(240_000, random_state=0)


@pytest.mark.parametrize(
    "estimator",
    [
        xgboost.XGBClassifier(max_depth=1, n_estimators=20, gamma=100),
        lightgbm.LGBMClassifier(
            max_depth=1, n_estimators=15, learning_rate=0.3, min_child_samples=32_000
        ),
    ],
    ids=["gamma", "min_child_samples"],
)
def test_a_sample_of_many_rows_gives_as_good_a_model_as_all_would(estimator, monkeypatch):
    monkeypatch.setattr(Trainer, "enough_rows", 60_000)
    X, y, _ = MANY
    options = {"loss": [BetaLoss(6, 14)], "blend": 0.02}
    quick = fitted(estimator, X, y, **options)
    full = fitted(estimator, X, y, cv=[next(SAME_FOLDS.split(X, y))], **options)
    assert "on a sample" in str(quick.report_)
    assert "on a sample" not in str(full.report_)
    assert quick.report_.high - quick.report_.low > 1.3 * (full.report_.high - full.report_.low)
    assert quick.report_.log_loss_cost == pytest.approx(full.report_.log_loss_cost, rel=0.03)
    assert quick.loss_ == full.loss_
    # The same choice, refitted on the same rows, must give about the same model. With so few
    # stumps, one that splits elsewhere moves the cost by 2%.
    X_new, y_new, _ = make_changing_roles(50_000, random_state=1)
    assert quick.score(X_new, y_new) == pytest.approx(full.score(X_new, y_new), rel=0.03)
    assert quick.score(X_new, y_new) >= 1.003 * full.score(X_new, y_new)


def test_all_rows_get_more_rounds_than_their_sample_did(monkeypatch):
    monkeypatch.setattr(Trainer, "enough_rows", 3000)
    X, y, _ = logistic_data(16_000, intercept=0)
    deep = lightgbm.LGBMClassifier(n_estimators=150, learning_rate=0.2)
    model = fitted(deep, X, y, loss=[LOG_LOSS])
    # A quarter of the rows is twice as noisy, and so overfits in half the rounds.
    assert model.n_iter_ == pytest.approx(2 * model.candidates_["rounds"][0], abs=2)


@pytest.mark.parametrize(("rate", "share"), [(0.3, 1 / 2), (0.02, 3 / 8)])
def test_less_than_half_of_the_rows_are_sampled_only_if_a_class_is_rare(rate, share):
    index = np.arange(240_000)
    plan = Folds(Rows(np.float64(index % 100 < 100 * rate)), [(index[80_000:], index[:80_000])])
    assert plan.subsampled(
        200_000, lambda: np.random.default_rng(1).permutation(index)
    ).sample_share == pytest.approx(share)


def test_rows_without_weight_do_not_make_a_class_look_common():
    index = np.arange(len(MANY.y))
    weight = np.where((MANY.y == 0) | (index < 99), 1.0, 0.0)
    plan = Folds(Rows(MANY.y, weight), [(index, index[:9])]).subsampled(
        200_000, lambda: np.random.default_rng(1).permutation(index)
    )
    training = plan.training(0)
    assert len(training) < len(index)
    assert training.y @ training.sample_weight == MANY.y @ weight


@settings(max_examples=10)
@given(st.floats(0.001, 0.999), st.booleans())
def test_a_sample_keeps_a_rare_class_and_its_weights_restore_the_base_rate(rate, weighted):
    generator = np.random.default_rng(0)
    y, index = (generator.random(900_000) < rate).astype(float), np.arange(900_000)
    rows = Rows(y, 1 + y if weighted else None, index)
    plan = Folds(rows, [(index[300_000:], index[:300_000])]).subsampled(
        200_000, lambda: np.random.default_rng(1).permutation(index)
    )
    training, validation = plan.training(0), plan.validation(0)
    size = 150_000 if plan.sample_share < 0.3 else 200_000
    assert len(training) == pytest.approx(size, rel=0.02)
    assert size == 200_000 or plan.noise_factor < 1.1
    assert training.X.min() > validation.X.max()
    rarer = y == (rate < 0.5)
    assert rarer[training.X].sum() >= 0.98 * min(rarer[300_000:].sum(), size / 2)
    assert training.mean(training.y) == pytest.approx(rows.mean(y), abs=0.005)
    assert 1 <= plan.noise_factor < 1.74


def test_no_data_set_outlives_the_fit_or_waits_for_the_garbage_collector():
    X, y, _ = logistic_data(500)
    features = weakref.ref(X := X.copy())

    def n_data_sets():
        return sum(type(each) is lightgbm.Dataset for each in gc.get_objects())

    gc.collect()
    before = n_data_sets()
    gc.disable()
    try:
        model = fitted(stumps(5), X, y)
        del X
        assert features() is None
        assert n_data_sets() == before
    finally:
        gc.enable()
    assert model.n_iter_ == 5
