import re

import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
import xgboost
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.calibration import CalibratedClassifierCV
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import TimeSeriesSplit
from support import logistic_data

import boostloss
from boostloss import BetaLoss, CostLoss, TailoredClassifier
from boostloss.datasets import make_changing_roles

X, Y, WEIGHT = logistic_data()
LOSS, LOG_LOSS = BetaLoss(6, 14), BetaLoss(0, 0)
X_TEST, _, TRUTH = make_changing_roles(50_000, random_state=1)


@pytest.fixture(params=[lightgbm.LGBMClassifier, xgboost.XGBClassifier])
def host(request):
    return request.param


def tailored(estimator, **options):
    return TailoredClassifier(estimator, **{"cutoff": 0.3, "random_state": 0} | options)


def excess_cost(model):
    return np.mean(
        CostLoss(0.3)(TRUTH, model.predict_proba(X_TEST)[:, 1]) - CostLoss(0.3)(TRUTH, TRUTH)
    )


def test_auto_tailors_an_additive_model(host):
    X, y, _ = make_changing_roles(40_000, random_state=0)
    stumps = host(max_depth=1, n_estimators=200, learning_rate=0.3)
    auto, plain = (tailored(stumps, loss=loss).fit(X, y) for loss in ("auto", LOG_LOSS))
    assert excess_cost(auto) < 0.3 * excess_cost(plain)
    table = pd.DataFrame(auto.candidates_)
    assert (
        table.loss[table.chosen].item()
        == auto.loss_
        == boostloss.training_record(auto.booster_).loss
    )
    assert table.cost[table.chosen].item() < table.cost[0]


@pytest.mark.filterwarnings("ignore:.*force_all_finite", "ignore:X does not have valid")
def test_without_evidence_auto_is_the_plain_model(host):
    estimator = host(max_depth=1, n_estimators=100, learning_rate=0.2)
    if host is xgboost.XGBClassifier:
        estimator.set_params(base_score=Y.mean())
    before = estimator.get_params()
    auto = tailored(estimator).fit(X, Y)
    assert auto.loss_ == LOG_LOSS
    assert estimator.get_params() == before
    assert_allclose(auto.predict_proba(X), estimator.fit(X, Y).predict_proba(X), atol=1e-5)
    assert_allclose(auto.feature_importances_, estimator.feature_importances_, rtol=1e-4)


def test_a_fixed_loss_is_used_as_given():
    model = tailored(xgboost.XGBClassifier(n_estimators=7), loss=LOSS, calibrate=False).fit(
        X, Y, WEIGHT
    )
    expected = boostloss.xgboost.train({}, xgboost.DMatrix(X, Y, weight=WEIGHT), 7, loss=LOSS)
    assert_allclose(model.predict_proba(X)[:, 1], expected.inplace_predict(X), atol=1e-6)
    assert model.candidates_ == {}


def test_the_default_estimator_stops_early_and_shows_progress(capsys):
    model = tailored(None, progress=True).fit(X[:600], Y[:600])
    assert 5 < model.n_iter_ == model.booster_.num_trees() < 500
    printed = capsys.readouterr()
    assert re.search(r"100%.* (\d+)/\1 ", printed.err)
    assert printed.out == ""


def test_lightgbm_aliases_count():
    estimator = lightgbm.LGBMClassifier(num_trees=3, eta=0.5)
    model = tailored(estimator, loss=LOSS).fit(X, Y)
    assert (model.n_iter_, model.learning_rate_) == (3, 0.5)


def test_own_validation_set_is_not_trained_on(host):
    X_val, y_val, weight_val = logistic_data(seed=1)
    options = {"loss": LOSS, "learning_rates": [0.001, 0.2], "early_stopping_rounds": 10}
    model = tailored(host(n_estimators=200), calibrate=False, **options)
    model.fit(X, Y, X_val=X_val, y_val=y_val, sample_weight_val=weight_val)
    assert model.learning_rate_ == 0.2
    assert model.n_iter_ < 190
    assert model.candidates_["cost"][1] == pytest.approx(-model.score(X_val, y_val, weight_val))
    plain = tailored(
        host(n_estimators=model.n_iter_, learning_rate=0.2), loss=LOSS, calibrate=False
    ).fit(X, Y)
    assert_allclose(model.predict_proba(X), plain.predict_proba(X), atol=1e-6)


@pytest.mark.parametrize("kind", ["groups", "time"])
def test_repeated_rows_do_not_leak_into_validation(host, kind):
    """Labels are noise, so only a leak makes validation look better than chance."""
    groups = np.repeat(np.arange(300), 6)
    features, y = X[groups], np.random.default_rng(0).integers(2, size=300)[groups]
    model = tailored(host(n_estimators=200), loss=LOG_LOSS, early_stopping_rounds=10)
    assert model.fit(features, y).candidates_["cost"][0] > 0.12  # Exact copies are noticed.
    features[:, 4] += 1e-4 * X[: len(y), 0]
    assert model.fit(features, y).candidates_["cost"][0] < 0.05
    if kind == "groups":
        model.fit(features, y, groups=groups.astype(str))
    else:
        model.set_params(cv=TimeSeriesSplit(2)).fit(features, y)
    assert model.candidates_["cost"][0] > 0.12


@pytest.mark.filterwarnings("ignore:X does not have valid")  # scikit-learn 1.6 with Polars 2
def test_categories_missing_values_and_polars(host):
    kind = np.where(X[:, 0] > 0, "high", np.where(X[:, 1] > 0, "low", "other"))
    columns = {"kind": kind, "x": np.where(X[:, 4] > 1, np.nan, X[:, 1]), "flag": X[:, 2] > 0}
    frame = pd.DataFrame(columns).astype({"kind": "category", "x": "Float64"})
    polars = pl.DataFrame(columns).cast({"kind": pl.Categorical}).fill_nan(None)
    model = tailored(host(n_estimators=10), calibrate=False).fit(frame, Y)
    expected = model.predict_proba(frame)
    assert model.feature_importances_[0] > 0
    reordered = frame.assign(kind=frame.kind.cat.set_categories(["other", "new", "low", "high"]))
    for same in (reordered, polars, frame.astype({"kind": str})):
        assert_array_equal(model.predict_proba(same), expected)
    unseen, missing = (frame.assign(kind=pd.Categorical([v] * len(Y))) for v in ("new", None))
    assert_array_equal(model.predict_proba(unseen), model.predict_proba(missing))
    stock = getattr(model.booster_, "inplace_predict", model.booster_.predict)
    assert_allclose(stock(frame.astype({"x": float})), expected[:, 1], atol=1e-6)
    with pytest.raises(ValueError, match="feature names"):
        model.predict(frame[["x", "kind", "flag"]])
    assert_array_equal(model.fit(polars, Y).predict_proba(polars), expected)
    with pytest.raises(ValueError, match="'kind' is not numeric"):
        model.fit(pl.DataFrame(columns), Y)


def test_numeric_features_as_people_hold_them(host):
    model, names = tailored(host(n_estimators=5)), list("abcde")
    expected = model.fit(X, Y).predict_proba(X)
    frames = pd.DataFrame(X, columns=names), pl.DataFrame(X, names), pd.DataFrame(X)
    for held in (*frames, X.tolist(), np.asfortranarray(X), scipy.sparse.csc_array(X)):
        assert_allclose(model.fit(held, Y).predict_proba(held), expected, atol=1e-12)


def test_weights_undo_down_sampling(host):
    X, y, _ = make_changing_roles(60_000, random_state=0)
    kept = (y == 1) | (np.random.default_rng(0).random(len(y)) < 0.1)
    model = tailored(host(max_depth=1, learning_rate=0.3), loss=LOSS)
    unweighted = excess_cost(model.fit(X[kept], y[kept]))
    assert excess_cost(model.fit(X[kept], y[kept], np.where(y[kept], 1, 10))) < 0.2 * unweighted


def test_calibration_mends_probabilities_far_from_the_cutoff(host):
    X, y, _ = make_changing_roles(20_000, random_state=0)
    model = tailored(host(max_depth=3), loss=BetaLoss(30, 70), calibrate=False)
    calibrated = CalibratedClassifierCV(model, method="isotonic", cv=3)
    before, after = (
        boostloss.decompose(
            TRUTH, each.fit(X, y).predict_proba(X_TEST)[:, 1], boostloss.BrierScore()
        )
        for each in (model, calibrated)
    )
    assert after.miscalibration < 0.1 * before.miscalibration


@pytest.mark.parametrize(
    ("estimator", "arguments", "message"),
    [
        (LogisticRegression(), {}, "LGBMClassifier or an XGBClassifier"),
        (lightgbm.LGBMClassifier(class_weight="balanced"), {}, "class_weight.*cutoff"),
        (xgboost.XGBClassifier(scale_pos_weight=3), {}, "scale_pos_weight.*cutoff"),
        (None, {"X_val": X}, "both X_val and y_val"),
        (None, {"X_val": X, "y_val": Y + 1}, "unknown labels"),
        (None, {"X_val": X, "y_val": Y, "groups": Y}, "not both"),
    ],
)
def test_bad_input_is_named(estimator, arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        tailored(estimator).fit(X, Y, **arguments)


@pytest.mark.filterwarnings("ignore:.*force_all_finite", "ignore:X does not have valid")
def test_ordered_categories_and_infinities_are_lightgbms_own():
    frame = pd.DataFrame({"grade": pd.qcut(X[:, 0], 30, labels=range(30)), "ratio": X[:, 1]})
    frame.loc[X[:, 1] > 2, "ratio"] = np.inf
    estimator = lightgbm.LGBMClassifier(n_estimators=10, verbose=-1)
    own = tailored(estimator, loss=LOG_LOSS).fit(frame, Y).predict_proba(frame)
    assert_allclose(own, estimator.fit(frame, Y).predict_proba(frame), atol=1e-6)


def test_too_few_positives_to_stop_early():
    with pytest.warns(UserWarning, match="nothing is validated, and .* with log-loss"):
        tailored(None).fit(X, X[:, 0] > 2.6)


def test_splits_that_cannot_train(host):
    order = np.argsort(X[:, 0])
    y = Y[order] * (np.arange(len(Y)) > 600)
    model = tailored(
        host(n_estimators=3), cv=TimeSeriesSplit(4), random_state=np.random.default_rng(0)
    )
    assert len(model.fit(X[order], y).candidates_["cost"]) == 2
    with pytest.raises(ValueError, match="no split"):
        model.set_params(cv=iter([])).fit(X, Y)


def test_xgboosts_own_stopping_callback_and_objective():
    estimator = xgboost.XGBClassifier(callbacks=[xgboost.callback.EarlyStopping(rounds=5)])
    assert tailored(estimator, loss=LOG_LOSS).fit(X, Y).n_iter_ < 50
    with pytest.raises(ValueError, match=r"objective=.* conflicts"):
        tailored(xgboost.XGBClassifier(objective=boostloss.objective(LOSS))).fit(X, Y)
