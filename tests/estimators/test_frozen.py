"""A deployed model keeps its trees, and gets a better decision."""

import pickle

import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xgboost
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV, KFold, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from support import logistic_data

from boostloss import BetaLoss, TailoredClassifier, load_classifier, scorecard, training_record

(X, Y, _), (X_RECENT, Y_RECENT, WEIGHT) = (logistic_data(4000, -2.5, seed) for seed in (0, 1))
X_NEW, Y_NEW, _ = logistic_data(30_000, -2.5, 2)
SMALL = {"n_estimators": 40, "max_depth": 3, "learning_rate": 0.2}
WORDS = np.array(["good", "bad"])


@pytest.fixture(autouse=True)
def away_from_the_checkout(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # CatBoost's own classifier writes its logs there.


def frozen(model, **decision):
    return TailoredClassifier(FrozenEstimator(model), random_state=0, **decision)


def small(**params):
    return lightgbm.LGBMClassifier(verbose=-1, n_jobs=1, **SMALL | params)


def cost(flagged, y=Y_NEW, fn=10):
    return np.mean(np.where(flagged, 1 - y, fn * y))


def best_cost(score, y=Y_NEW, fn=10):
    order = np.argsort(-score)
    return np.min(np.cumsum(1 - y[order]) + fn * (y.sum() - np.cumsum(y[order]))) / len(y)


PLAIN = small().fit(X, Y)
WEIGHTED = small(scale_pos_weight=10).fit(X, Y)


@pytest.mark.parametrize("pos_label", [1, 0])
def test_it_decides_on_the_models_own_probability_also_from_its_file(make, model_file, pos_label):
    deployed = make(**SMALL).fit(X, Y)
    before = pickle.dumps(deployed)
    model = frozen(deployed, cutoff=0.8, pos_label=pos_label).fit(X_RECENT, Y_RECENT)
    model.booster_.save_model(model_file)
    expected = deployed.predict_proba(X)
    for each in (model, load_classifier(model_file), pickle.loads(pickle.dumps(model))):
        assert_allclose(each.predict_proba(X), expected, atol=1e-6)
        assert_array_equal(each.predict(X) == pos_label, expected[:, pos_label] > 0.8)
    assert model.n_iter_ == 40
    assert pickle.dumps(deployed) == before
    assert training_record(deployed) is None


def test_a_file_for_the_first_class_gives_that_class_to_the_host_too(tmp_path):
    deployed = small().fit(X, WORDS[Y])
    model = frozen(deployed, fp=1, fn=10, pos_label="bad").fit(X_RECENT, WORDS[Y_RECENT])
    model.booster_.save_model(tmp_path / "model.txt")
    from_file = lightgbm.Booster(model_file=tmp_path / "model.txt").predict(X)
    assert_allclose(from_file, deployed.predict_proba(X)[:, 0])
    assert_array_equal(model.predict(X), WORDS[(from_file > 1 / 11) * 1])


def test_catboosts_own_order_of_classes_and_own_threshold_count():
    catboost = pytest.importorskip("catboost")
    deployed = catboost.CatBoostClassifier(
        20, 0.3, 3, class_names=["good", "bad"], silent=True, allow_writing_files=False
    )
    deployed.fit(X, WORDS[Y]).set_probability_threshold(0.2)
    model = frozen(deployed, fp=1, fn=10, pos_label="bad").fit(X_RECENT, WORDS[Y_RECENT])
    assert_allclose(model.predict_proba(X), deployed.predict_proba(X)[:, ::-1])
    today = cost(deployed.predict(X_RECENT) == "bad", Y_RECENT)
    assert model.report_.log_loss_cost == pytest.approx(today)


def test_early_stopped_classifiers_and_native_boosters_predict_as_they_did(tmp_path):
    watched = {"eval_set": [(X_RECENT, Y_RECENT)], "verbose": False}
    stopped = xgboost.XGBClassifier(early_stopping_rounds=9).fit(X, Y, **watched)
    data = lightgbm.Dataset(X, Y)
    native = lightgbm.train(
        {"objective": "binary", "verbose": -1, "early_stopping_round": 9},
        data,
        valid_sets=[data.create_valid(X_RECENT, Y_RECENT)],
        keep_training_booster=True,
    )
    whole = stopped.get_booster()
    for deployed, expected in [
        (stopped, stopped.predict_proba(X)[:, 1]),
        (native, native.predict(X)),
        (whole, stopped.predict_proba(X)[:, 1]),
    ]:
        model = clone(frozen(deployed, budget=0.1, calibrate=False)).fit(X_RECENT, Y_RECENT)
        assert_allclose(model.predict_proba(X)[:, 1], expected, atol=1e-6)
        assert "FrozenEstimator" in repr(model)
        assert ("up to its best round" in str(model.report_)) == (deployed is whole)
        if deployed is not native:
            model.booster_.save_model(tmp_path / "model.json")
            served = xgboost.XGBClassifier()
            served.load_model(tmp_path / "model.json")
            assert_allclose(served.predict_proba(X)[:, 1], expected, atol=1e-6)


def test_xgboosts_missing_value_is_kept():
    holes = np.where(X < -0.5, -999, X)
    deployed = xgboost.XGBClassifier(missing=-999, **SMALL).fit(holes, Y)
    model = frozen(deployed, budget=0.1).fit(np.where(X_RECENT < -0.5, -999, X_RECENT), Y_RECENT)
    assert_allclose(model.predict_proba(holes), deployed.predict_proba(holes), atol=1e-6)


def with_cities(features, names):
    city = np.asarray(names)[np.digitize(features[:, 0], [-1, 0, 1])]
    return pd.DataFrame({"the size": features[:, 1], "city": pd.Categorical(city)})


@pytest.mark.parametrize(
    "names", [["d", "a", "c", "b"], np.int32([7, 3, 9, 5])], ids=["str", "int"]
)
def test_categories_are_the_models_whichever_the_recent_rows_hold(
    make, host_name, model_file, names
):
    if host_name == "xgboost" and xgboost.__version__ < "3.1":
        pytest.skip("This XGBoost sees only the codes.")
    settings = {"xgboost": {"enable_categorical": True}, "catboost": {"cat_features": ["city"]}}
    deployed = make(**SMALL, **settings.get(host_name, {})).fit(with_cities(X, names), Y)
    kept = np.digitize(X_RECENT[:, 0], [-1, 0, 1]) != 1
    model = frozen(deployed, budget=0.1).fit(with_cities(X_RECENT[kept], names), Y_RECENT[kept])
    model.booster_.save_model(model_file)
    new = with_cities(X_NEW[:6000], names)
    expected = deployed.predict_proba(new)
    as_polars = pl.from_pandas(new.astype({"city": np.asarray(names).dtype}))
    for each in (model, load_classifier(model_file)):
        assert_allclose(each.predict_proba(new), expected, atol=1e-6)
        assert_allclose(each.predict_proba(as_polars[:3]), expected[:3], atol=1e-6)
        assert list(each.feature_names_in_) == list(new)
        with pytest.raises(ValueError, match="feature names should match"):
            each.predict(new.iloc[:, ::-1])


def test_categories_that_the_model_knows_only_by_code_draw_a_warning():
    frame = with_cities(X, list("abcd"))
    codes = frame.assign(city=frame.city.cat.codes).to_numpy()
    deployed = small().fit(codes, Y, categorical_feature=[1])
    with pytest.warns(UserWarning, match="only by their codes"):
        model = frozen(deployed, budget=0.1).fit(with_cities(X_RECENT, list("abcd")), Y_RECENT)
    assert_allclose(model.predict_proba(frame)[:, 1], deployed.booster_.predict(codes))


@pytest.mark.parametrize("fault", ["weights", "sampling", "base rate"])
def test_calibration_comes_near_the_best_threshold_in_hindsight(fault, tmp_path):
    kept = (Y == 1) | (np.arange(len(Y)) % 6 == 0)
    deployed = {
        "weights": lambda: WEIGHTED,
        "sampling": lambda: small().fit(X[kept], Y[kept]),
        "base rate": lambda: small().fit(*logistic_data(4000, -4.5)[:2]),
    }[fault]()
    best = best_cost(deployed.predict_proba(X_NEW)[:, 1])
    with pytest.warns(UserWarning, match="not probabilities.*calibrate=False"):
        raw = frozen(deployed, fp=1, fn=10, calibrate=False).fit(X_RECENT, Y_RECENT)
    model = frozen(deployed, fp=1, fn=10).fit(X_RECENT, Y_RECENT)
    assert cost(model.predict(X_NEW)) < 1.02 * best < cost(raw.predict(X_NEW)) / 1.1
    assert model.predict_proba(X_NEW)[:, 1].mean() == pytest.approx(Y_NEW.mean(), rel=0.08)
    model.booster_.save_model(tmp_path / "model.txt")
    assert_array_equal(load_classifier(tmp_path / "model.txt").predict(X), model.predict(X))


def test_scores_that_are_right_on_average_but_far_too_sure_are_calibrated():
    overfitted = small(n_estimators=40, max_depth=-1, learning_rate=0.4).fit(X, Y)
    model = frozen(overfitted, fp=1, fn=10).fit(X_RECENT, Y_RECENT)
    assert cost(model.predict(X_NEW)) < 1.02 * best_cost(overfitted.predict_proba(X_NEW)[:, 1])


def test_the_report_scores_each_row_by_a_map_that_was_fitted_without_it():
    options = {"fp": 1, "fn": 10, "calibrate": True}
    flagged = np.zeros(len(Y_RECENT), bool)
    for learn, test in KFold(3).split(X_RECENT):
        part = frozen(WEIGHTED, **options).fit(X_RECENT[learn], Y_RECENT[learn], WEIGHT[learn])
        flagged[test] = part.predict(X_RECENT[test])
    report = frozen(WEIGHTED, cv=KFold(3), **options).fit(X_RECENT, Y_RECENT, WEIGHT).report_
    today, new = (
        np.average(np.where(each, 1 - Y_RECENT, 10 * Y_RECENT), weights=WEIGHT)
        for each in (WEIGHTED.predict(X_RECENT), flagged)
    )
    assert report.log_loss_cost == pytest.approx(today)
    # The report's maps share their knots, which moves a few rows across the cutoff.
    assert report.saving == pytest.approx(today - new, abs=0.003 * today)
    assert report.low < report.saving < report.high
    assert "Kept the frozen model's trees" in str(report)


def test_costs_by_row_with_and_without_a_budget():
    amount, new_amount = (np.random.default_rng(0).lognormal(2, 1, n) for n in (4000, 30_000))
    model = frozen(WEIGHTED, fp=1, calibrate=True).fit(X_RECENT, Y_RECENT, fn=amount)
    expected = model.predict_proba(X_NEW)[:, 1] > 1 / (1 + new_amount)
    assert_array_equal(model.predict(X_NEW, fn=new_amount), expected)
    assert model.report_.low > 0
    model.set_params(budget=0.05).fit(X_RECENT, Y_RECENT, fn=amount)
    assert model.predict(X_RECENT, fn=amount).sum() == 200
    assert model.predict(X_NEW, fn=new_amount).mean() == pytest.approx(0.05, abs=0.01)


@pytest.mark.parametrize("pos_label", ["bad", "good"])
def test_one_of_our_own_classifiers_can_be_frozen_with_its_calibration(pos_label):
    own = TailoredClassifier(
        small(), loss=BetaLoss(1, 4), pos_label="bad", calibrate=True, random_state=0
    ).fit(X, WORDS[Y])
    model = frozen(own, cutoff=0.4, pos_label=pos_label).fit(X_RECENT, WORDS[Y_RECENT])
    assert_allclose(model.predict_proba(X), own.predict_proba(X), atol=1e-9)
    assert model.loss_.a == (1 if pos_label == "bad" else 4)
    flagged, positive = own.predict(X_RECENT) == pos_label, WORDS[Y_RECENT] == pos_label
    today = np.mean(np.where(flagged, 0.4 * ~positive, 0.6 * positive))
    assert model.report_.log_loss_cost == pytest.approx(today)
    assert training_record(own).cutoff == 0.2


def test_a_pipeline_is_frozen_whole_and_a_search_does_not_unfit_it():
    deployed = make_pipeline(StandardScaler(), xgboost.XGBClassifier(**SMALL)).fit(3 * X + 5, Y)
    search = GridSearchCV(frozen(deployed, budget=0.1), {"calibrate": [False]}, cv=2)
    search.fit(3 * X_RECENT + 5, Y_RECENT)
    assert_allclose(search.predict_proba(X), deployed.predict_proba(X), atol=1e-6)


def test_the_card_of_a_frozen_model_makes_its_decisions():
    deployed = small(max_depth=1, scale_pos_weight=10).fit(X, WORDS[Y] == "good")
    model = frozen(deployed, cutoff=0.1, pos_label=False, calibrate=True)
    model.fit(X_RECENT, Y_RECENT == 0)
    card = scorecard(model)
    assert_array_equal(card.log_odds(X_NEW) > card.threshold, ~model.predict(X_NEW))


def test_a_budget_on_drifting_rows_warns():
    order = np.argsort(X_RECENT[:, 0] + 2 * X[:, 0])
    with pytest.warns(UserWarning, match="The rows drift"):
        frozen(PLAIN, budget=0.1, cv=TimeSeriesSplit(3)).fit(X_RECENT[order], Y_RECENT[order])


@pytest.mark.parametrize(
    "setting",
    [{"loss": BetaLoss(1, 3)}, {"blend": 0}, {"learning_rates": 1}, {"early_stopping_rounds": 5}],
)
def test_settings_for_training_are_refused(setting):
    with pytest.raises(ValueError, match=f"not trained, so {next(iter(setting))} would have no"):
        frozen(PLAIN, **setting).fit(X, Y)


def test_rows_that_the_model_cannot_be_meant_for_are_refused():
    frame = pd.DataFrame(X, columns=list("abcde"))
    named = small().fit(frame, Y)
    regression = lightgbm.train({"verbose": -1}, lightgbm.Dataset(X, Y), 2)
    for model, arguments, error, cause in [
        (named, (frame[list("bacde")], Y), ValueError, "feature names should match"),
        (PLAIN, (X[:, :4], Y), ValueError, "4 features, but the frozen model was trained on 5"),
        (PLAIN, (X[:, :4].tolist(), Y), ValueError, "4 features"),
        (PLAIN, (X, Y + 1), ValueError, "was trained on .*0, 1"),
        (small(), (X, Y), NotFittedError, None),
        (regression, (X, Y), ValueError, "not binary log-odds"),
        (LinearSVC().fit(X, Y), (X, Y), TypeError, "got LinearSVC"),
    ]:
        with pytest.raises(error, match=cause):
            frozen(model, pos_label=1).fit(*arguments)
    with pytest.raises(ValueError, match="X_val"):
        frozen(PLAIN).fit(X, Y, X_val=X, y_val=Y)
    with pytest.raises(ValueError, match="at least 20 rows of each class"):
        frozen(PLAIN, calibrate=True).fit(X[:60], Y[:60])


def test_minus_one_and_booleans_stand_for_a_boosters_zero():
    expected = expit(PLAIN.booster_.predict(X, raw_score=True)) > 0.2
    for labels in (Y_RECENT == 1, 2 * Y_RECENT - 1):
        model = frozen(PLAIN.booster_, cutoff=0.2).fit(X_RECENT, labels)
        assert_array_equal(model.predict(X) == 1, expected)


def booster_that_stopped(rows):
    data, watched = xgboost.DMatrix(X[:rows], Y[:rows]), xgboost.DMatrix(X_NEW, Y_NEW)
    params = {"objective": "binary:logistic", "max_depth": 2}
    options = {"evals": [(watched, "new")], "early_stopping_rounds": 30, "verbose_eval": False}
    return xgboost.train(params, data, 200, **options), params


@pytest.mark.filterwarnings("ignore:.*logitraw.*deprecated")
def test_the_report_is_against_what_the_deployed_model_really_predicts():
    booster, _ = booster_that_stopped(1000)
    raw = xgboost.XGBClassifier(objective="binary:logitraw", **SMALL).fit(X, Y)
    for deployed, today in [
        (booster, booster.predict(xgboost.DMatrix(X_RECENT)) > 0.5),
        (raw, raw.predict(X_RECENT)),
    ]:
        model = frozen(deployed, fp=1, fn=10, calibrate=True).fit(X_RECENT, Y_RECENT)
        assert model.report_.log_loss_cost == pytest.approx(cost(today, Y_RECENT))


def test_a_model_with_costs_by_row_is_priced_as_it_decides_by_its_own_costs():
    amount = 10 * WEIGHT + 6
    deployed = frozen(PLAIN, fp=5, tp=5).fit(X_RECENT, Y_RECENT, fn=amount)
    model = frozen(deployed, fp=20).fit(X_RECENT, Y_RECENT, fn=amount)
    today = np.where(deployed.predict(X_RECENT, fn=amount), 20 * (1 - Y_RECENT), amount * Y_RECENT)
    assert model.report_.log_loss_cost == pytest.approx(today.mean())


def test_a_booster_that_was_trained_further_keeps_its_rounds_once_it_forgets_the_best():
    stopped, params = booster_that_stopped(60)
    further = xgboost.train(params, xgboost.DMatrix(X, Y), 30, xgb_model=stopped)
    model = frozen(further, budget=0.1).fit(X_RECENT, Y_RECENT)
    assert model.n_iter_ == stopped.best_iteration + 1
    assert "up to its best round" in str(model.report_)
    further.set_attr(best_iteration=None)
    model = frozen(further, budget=0.1).fit(X_RECENT, Y_RECENT)
    assert model.n_iter_ == further.num_boosted_rounds()


@pytest.mark.parametrize("decision", [{"cutoff": 0.8}, {"fp": 6, "fn": 1}, {"budget": 0.7}])
def test_one_of_our_own_classifiers_keeps_its_class_and_its_decision(decision):
    own = frozen(PLAIN, pos_label=0, **decision).fit(X_RECENT, Y_RECENT)
    assert_array_equal(frozen(own).fit(X_RECENT, Y_RECENT).predict(X_NEW), own.predict(X_NEW))
    with pytest.raises(ValueError, match="own decision is about 0"):
        frozen(own, pos_label=1).fit(X_RECENT, Y_RECENT)


def test_recent_rows_in_an_array_do_not_lose_the_models_column_names():
    frame = pd.DataFrame(X).add_prefix("x")
    model = frozen(small().fit(frame, Y), budget=0.1).fit(X_RECENT, Y_RECENT)
    assert_array_equal(model.predict(frame), model.predict(X))
    with pytest.raises(ValueError, match="in the same order"):
        model.predict(frame.iloc[:, ::-1])
