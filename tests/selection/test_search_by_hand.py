"""The search, held to references that share no code with it."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, logit, ndtri
from sklearn.base import clone
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold
from support import logistic_data

import boostloss
from boostloss import BetaLoss, TailoredClassifier
from boostloss.datasets import make_changing_roles

LOG_LOSS = BetaLoss(0, 0)
ROLES, LATER = (make_changing_roles(6000, random_state=seed) for seed in (0, 1))


def stumps(rounds=40):
    return lightgbm.LGBMClassifier(max_depth=1, learning_rate=0.5, n_estimators=rounds, verbose=-1)


def test_a_calibrated_model_spends_its_budget():
    timid = lightgbm.LGBMClassifier(num_leaves=12, learning_rate=0.03, n_estimators=30)
    model = TailoredClassifier(timid, loss=LOG_LOSS, budget=0.1, calibrate=True, random_state=0)
    model.fit(ROLES.X, ROLES.y)
    raw, calibrated = (
        clone(timid).fit(ROLES.X, ROLES.y).booster_.predict(LATER.X),
        model.predict_proba(LATER.X)[:, 1],
    )
    assert abs(np.quantile(raw, 0.9) - np.quantile(calibrated, 0.9)) > 0.1
    assert model.predict(LATER.X).mean() == pytest.approx(0.1, rel=0.15)


def test_an_overfitted_model_spends_its_budget_on_new_rows():
    X, y, _ = logistic_data(2000, intercept=-2.5)
    deep = lightgbm.LGBMClassifier(n_estimators=60, learning_rate=0.2)
    model = TailoredClassifier(deep, loss=LOG_LOSS, budget=0.05, random_state=0).fit(X, y)
    assert model.predict(X).mean() > 0.1  # It knows its training rows by heart.
    assert model.predict(logistic_data(20_000, seed=1)[0]).mean() == pytest.approx(0.05, rel=0.3)


def test_validating_on_the_same_rows_again_adds_no_evidence():
    fold = next(StratifiedKFold(2, shuffle=True, random_state=0).split(ROLES.X, ROLES.y))
    once, thrice = (
        TailoredClassifier(stumps(), cutoff=0.3, cv=[fold] * repeats).fit(ROLES.X, ROLES.y)
        for repeats in (1, 3)
    )
    assert_allclose(thrice.candidates_["standard_error"], once.candidates_["standard_error"])
    assert thrice.report_.low == pytest.approx(once.report_.low, rel=0.05)
    assert thrice.report_.high == pytest.approx(once.report_.high, rel=0.05)


def own_cutoffs(X):
    return expit(-1 + 1.2 * np.clip(X[:, 3], -2, 2))


def fitted_at_own_cutoffs(estimator, loss=LOG_LOSS, **options):
    cutoff, later = own_cutoffs(ROLES.X), own_cutoffs(LATER.X)
    validation = {"X_val": LATER.X, "y_val": LATER.y, "fp_val": later, "fn_val": 1 - later}
    model = TailoredClassifier(estimator, loss=loss, **options)
    return model.fit(ROLES.X, ROLES.y, fp=cutoff, fn=1 - cutoff, **validation)


def cost_near_own_cutoffs(probability):
    jitter = 0.3 * ndtri(np.linspace(0.005, 0.995, 100))[:, None]
    nearby = expit(logit(own_cutoffs(LATER.X)) + jitter)
    return np.where(probability > nearby, nearby * (1 - LATER.y), (1 - nearby) * LATER.y).mean()


def test_the_smoothed_cost_averages_over_cutoffs_near_each_rows_own():
    model = fitted_at_own_cutoffs(stumps())
    by_hand = cost_near_own_cutoffs(model.predict_proba(LATER.X)[:, 1])
    assert model.candidates_["smoothed_cost"][0] == pytest.approx(by_hand, rel=0.015)


def test_a_tailored_loss_stops_on_the_cost_at_each_rows_own_cutoff():
    deep = lightgbm.LGBMClassifier(n_estimators=30, learning_rate=0.2, verbose=-1)
    options = {"loss": BetaLoss(1, 1), "calibrate": False}
    model = fitted_at_own_cutoffs(deep, early_stopping_rounds=30, **options)
    whole = fitted_at_own_cutoffs(deep, **options).booster_
    by_hand = [cost_near_own_cutoffs(whole.predict(LATER.X, 0, rounds)) for rounds in range(1, 31)]
    assert by_hand[model.n_iter_ - 1] == pytest.approx(min(by_hand), rel=0.002)


def test_log_loss_stops_on_log_loss_whatever_the_costs():
    deep = lightgbm.LGBMClassifier(n_estimators=60, learning_rate=0.1, verbose=-1)
    model = fitted_at_own_cutoffs(deep, early_stopping_rounds=60)
    plain = deep.fit(ROLES.X, ROLES.y).booster_
    by_hand = [log_loss(LATER.y, plain.predict(LATER.X, 0, rounds)) for rounds in range(1, 61)]
    assert model.n_iter_ == np.argmin(by_hand) + 1


def test_a_budget_raises_the_cutoffs_that_the_losses_aim_at():
    amount = np.exp(3 + 0.1 * ROLES.X[:, 3])
    model = TailoredClassifier(stumps(), fp=1, tp=1, budget=0.1, random_state=0)
    model.fit(ROLES.X, ROLES.y, fn=amount)
    # By its costs alone a row is flagged at about 0.05. The budget runs out far above that.
    saving = ROLES.probability * amount - 1
    at_the_edge = ROLES.probability[np.argsort(-saving)[500:700]].mean()
    for loss in model.candidates_["loss"][1:]:
        assert loss.cutoff == pytest.approx(at_the_edge, abs=0.15)


@pytest.mark.parametrize("weighting", ["stakes", "row cutoffs"])
def test_a_row_weighs_as_the_root_of_its_stake(weighting):
    stake, later = (np.exp(1.5 * rows.X[:, 3]) for rows in (ROLES, LATER))
    model = TailoredClassifier(stumps(), early_stopping_rounds=40).fit(
        ROLES.X,
        ROLES.y,
        fp=0.3 * stake,
        fn=0.7 * stake,
        X_val=LATER.X,
        y_val=LATER.y,
        fp_val=0.3 * later,
        fn_val=0.7 * later,
    )
    tried = pd.DataFrame(model.candidates_).query("weighting == @weighting").iloc[0]
    booster = boostloss.lightgbm.train(
        {"max_depth": 1, "learning_rate": tried.learning_rate, "verbose": -1},
        lightgbm.Dataset(ROLES.X, ROLES.y, weight=np.sqrt(stake) / np.sqrt(stake).mean()),
        tried.rounds,
        loss=tried.loss,
        blend=0.02,
        base_score=tried.loss.cutoff,
    )
    flagged = booster.predict(LATER.X) > 0.3
    by_hand = np.mean(later * np.where(flagged, 0.3 * (1 - LATER.y), 0.7 * LATER.y))
    assert tried.cost == pytest.approx(by_hand)
