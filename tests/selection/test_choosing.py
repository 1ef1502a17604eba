"""How TailoredClassifier stops, chooses a loss, and reports on it."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from numpy.testing import assert_allclose
from sklearn.datasets import make_classification
from support import logistic_data, window

from boostloss import (
    BetaLoss,
    CostLoss,
    LogLoss,
    ProperLoss,
    TailoredClassifier,
    TailoredLinearClassifier,
    compare,
)
from boostloss.datasets import make_changing_roles

X, Y, WEIGHT = logistic_data()
LOG_LOSS = BetaLoss(0, 0)
ROLES, ROLES_VAL = (make_changing_roles(10_000, random_state=seed) for seed in (0, 1))
VALIDATION = {"X_val": ROLES_VAL.X, "y_val": ROLES_VAL.y}


def stumps(**params):
    return lightgbm.LGBMClassifier(**{"max_depth": 1, "learning_rate": 0.5} | params)


@pytest.mark.parametrize(("cutoff", "loss"), [(0.02, "auto"), (0.03, None), (0.97, LOG_LOSS)])
def test_early_stopping_waits_for_learning_to_begin(make, cutoff, loss):
    X, y = make_classification(3000, 8, n_informative=4, class_sep=2, flip_y=0, random_state=0)
    estimator = make(n_estimators=300, max_depth=3, learning_rate=0.15, early_stopping_rounds=2)
    model = TailoredClassifier(estimator, cutoff=cutoff, loss=loss or BetaLoss.from_cutoff(cutoff))
    model.fit(X[:2000], y[:2000], X_val=X[2000:], y_val=y[2000:])
    # Flagging all rows, or none, costs half of the cheaper mistake.
    assert max(model.candidates_["cost"]) < 0.9 * min(cutoff, 1 - cutoff) / 2


@pytest.mark.filterwarnings("ignore:.*deprecated")
@pytest.mark.parametrize("params", [{"booster": "dart", "rate_drop": 0.3}, {"booster": "gblinear"}])
def test_a_booster_that_cannot_be_truncated_is_trained_again_to_its_best_round(params):
    X_val, y_val, _ = logistic_data(seed=1)
    estimator = xgboost.XGBClassifier(n_estimators=40, early_stopping_rounds=5, n_jobs=1, **params)
    model = TailoredClassifier(estimator, cutoff=0.3, loss=LOG_LOSS).fit(
        X, Y, X_val=X_val, y_val=y_val
    )
    estimator.set_params(
        n_estimators=model.n_iter_, early_stopping_rounds=None, base_score=Y.mean()
    )
    assert model.n_iter_ < 40
    assert_allclose(model.predict_proba(X), estimator.fit(X, Y).predict_proba(X), atol=1e-5)


def test_lightgbms_dart_says_that_it_cannot_stop():
    estimator = stumps(boosting_type="dart", n_estimators=5, early_stopping_round=2)
    with pytest.raises(ValueError, match="cannot stop early with dart"):
        TailoredClassifier(estimator, loss=LOG_LOSS).fit(X, Y)


def test_auto_does_not_overfit_for_want_of_a_patience(make):
    estimator = make(n_estimators=200, max_depth=5, learning_rate=0.3)
    X_test, y_test, _ = logistic_data(20_000, seed=1)
    auto, plain = (
        TailoredClassifier(estimator, cutoff=0.1, loss=loss, cv=cv, random_state=0).fit(
            X[:1000], Y[:1000]
        )
        for loss, cv in [("auto", 2), (LOG_LOSS, None)]
    )
    assert auto.n_iter_ < 100 < plain.n_iter_
    assert auto.score(X_test, y_test) > 0.9 * plain.score(X_test, y_test)


def test_a_schedule_acts_as_the_learning_rate_does():
    class Constant(xgboost.callback.TrainingCallback):
        def after_iteration(self, model, epoch, evals_log):
            model.set_param("eta", 0.2)

    models = [
        TailoredClassifier(
            xgboost.XGBClassifier(
                n_estimators=30, max_depth=1, learning_rate=0.2, callbacks=callbacks
            ),
            cutoff=0.3,
        ).fit(ROLES.X, ROLES.y, **VALIDATION)
        for callbacks in (None, [xgboost.callback.LearningRateScheduler([0.2] * 30)], [Constant()])
    ]
    assert (models[0].learning_rate_, models[0].report_.tailored) == (0.2, True)
    for model in models[1:]:
        assert_allclose(model.predict_proba(X[:, :4]), models[0].predict_proba(X[:, :4]), atol=1e-5)
    with pytest.raises(ValueError, match="would overwrite learning_rates"):
        models[1].set_params(learning_rates=0.1).fit(X, Y)


@pytest.mark.parametrize("validation", [{}, VALIDATION], ids=["folds", "own"])
def test_the_users_callback_sees_the_training_of_the_kept_model_only(validation):
    class Keeper(xgboost.callback.TrainingCallback):
        def __init__(self):
            self.kept = []

        def after_training(self, model):
            self.kept.append(model)
            return model

    estimator = xgboost.XGBClassifier(n_estimators=5, max_depth=1, callbacks=[Keeper()])
    model = TailoredClassifier(estimator, cutoff=0.3, calibrate=False)
    model.fit(ROLES.X, ROLES.y, **validation)
    (seen,) = estimator.callbacks[0].kept
    assert_allclose(
        seen[: model.n_iter_].inplace_predict(ROLES.X), model.predict_proba(ROLES.X)[:, 1], 1e-6
    )


def test_the_users_losses_compete_with_log_loss():
    good, bad = ProperLoss(window), BetaLoss.from_cutoff(0.9, width=0.3)

    def fitted(losses):
        model = TailoredClassifier(stumps(), cutoff=0.3, loss=losses, blend=0.02)
        return model.fit(ROLES.X, ROLES.y, **VALIDATION)

    assert fitted([bad, good, LogLoss()]).candidates_["loss"] == [LOG_LOSS, bad, good]
    assert fitted([bad, good]).loss_ == good
    assert fitted([bad]).loss_ == LOG_LOSS
    assert len(fitted(["auto", bad]).candidates_["loss"]) == 3
    for wrong in ([], [CostLoss(0.3)]):
        with pytest.raises(ValueError, match="loss must be"):
            fitted(wrong)


def test_the_report_gives_the_saving_in_money_and_widens_its_interval():
    tailored, plain = (
        TailoredClassifier(
            stumps(early_stopping_round=50), fp=30, fn=70, loss=loss, calibrate=False
        ).fit(ROLES.X, ROLES.y, **VALIDATION)
        for loss in ([BetaLoss.from_cutoff(0.3, width=each) for each in (1, 0.7, 0.5)], LOG_LOSS)
    )
    forecasts = {
        name: m.predict_proba(ROLES_VAL.X)[:, 1] for name, m in enumerate([plain, tailored])
    }
    result, report = compare(ROLES_VAL.y, forecasts, fp=30, fn=70)[1], tailored.report_
    assert report.saving == pytest.approx(-result.difference)
    assert report.high - report.low == pytest.approx(
        2.394 / 1.96 * (result.high - result.low), 1e-3
    )
    assert str(report).startswith("Trained with a tailored loss")
    assert f"{report.saving / report.log_loss_cost:.1%} (95%" in str(report)
    assert "No saving was measured" in str(plain.report_)


def test_the_report_says_when_log_loss_was_kept():
    model = TailoredClassifier(stumps(learning_rate=0.2), cutoff=0.3, random_state=0).fit(X, Y)
    assert not model.report_.tailored
    assert "Kept log-loss" in str(model.report_)
    assert model.report_.low < 0 < model.report_.high
    assert model.report_.log_loss_cost == pytest.approx(pd.DataFrame(model.candidates_).cost[0])


def test_a_loss_that_gains_only_at_nearby_cutoffs_does_not_win():
    for seed in (15, 70):
        rows = make_changing_roles(500, random_state=seed)
        report = TailoredLinearClassifier(cutoff=0.3, cv=2).fit(rows.X, rows.y).report_
        assert report.saving > 0 or not report.tailored


def test_the_table_gives_the_cost_of_a_model_on_categories(make, host_name):
    grade = pd.Categorical(np.array(list("dacb"))[np.digitize(X[:, 0], [-1, 0, 1])])
    frame = pd.DataFrame({"size": X[:, 1], "grade": grade})
    settings = {"enable_categorical": True} if host_name == "xgboost" else {}
    estimator = make(n_estimators=5, learning_rate=0.5, max_depth=2, **settings)
    model = TailoredClassifier(estimator, cutoff=0.3, loss=LOG_LOSS)
    model.fit(frame[:1500], Y[:1500], X_val=frame[1500:], y_val=Y[1500:])
    assert model.candidates_["cost"][0] == pytest.approx(-model.score(frame[1500:], Y[1500:]))


def test_too_few_rows_to_choose_warn():
    with pytest.warns(UserWarning, match="nothing is validated, and .* with log-loss"):
        model = TailoredClassifier(stumps(n_estimators=5), cutoff=0.3).fit(X, X[:, 0] > 2.6)
    assert "too few rows" in str(model.report_)


def test_one_learning_rate_and_no_folds():
    assert (
        TailoredClassifier(stumps(), loss=LOG_LOSS, learning_rates=0.3).fit(X, Y).learning_rate_
        == 0.3
    )
    with pytest.raises(ValueError, match="split"):
        TailoredClassifier(stumps(), cv=0).fit(X, np.asarray(Y))


def test_listed_losses_give_their_cutoff_only_if_they_agree():
    model = TailoredClassifier(stumps(n_estimators=3), loss=["auto", BetaLoss(1, 3)], cv=2)
    assert model.fit(X, Y).cutoff_ == 0.25
    with pytest.raises(ValueError, match="different cutoffs"):
        model.set_params(loss=[BetaLoss(1, 3), BetaLoss(3, 1)]).fit(X, Y)
