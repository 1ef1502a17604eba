"""A booster's card says what the booster never learnt, and measures reasons from the right rows."""

import re

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from card_support import LOG_LOSS, X, Y, places_by_hand, points_by_hand
from lightgbm import LGBMClassifier
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline
from support import logistic_regression
from test_scorecard import GAP, HOSTS, margin, reloaded, stumps

from boostloss import (
    BetaLoss,
    Scorecard,
    ScorecardClassifier,
    TailoredClassifier,
    TailoredLinearClassifier,
    scorecard,
)

pytestmark = pytest.mark.filterwarnings(
    "ignore:X does not have valid feature names", "ignore:.force_all_finite. was renamed"
)

# A CatBoost record lists the categories only if none of them is rare.
X = X.assign(home=X.home.cat.remove_unused_categories())
NUMBERS = X.drop(columns="home")
WEIGHT = 1 + 9 * (X.used > 0.7).to_numpy()


def notes(card):
    return card.to_frame().dropna(subset="note").set_index("feature").note.to_dict()


@pytest.mark.parametrize("host", HOSTS)
def test_missing_values_that_training_lacked_are_marked_and_warned_of(host, tmp_path):
    model = TailoredClassifier(stumps(host), loss=LOG_LOSS).fit(X, Y)
    for source in (model, reloaded(host, model.booster_, tmp_path)):
        card = scorecard(source)
        assert notes(card)["used"] == "not seen in training"
        assert "income" not in notes(card)
        assert "not seen in training" in repr(card)
        card.flag(X)
        new = X[:3].assign(used=[np.nan, 0.5, 0.5], home=["own", "tent", "own"])
        with pytest.warns(UserWarning, match="in training: 2, in 'used', 'home'"):
            assert_allclose(card.log_odds(new), model._margin(new), atol=GAP[host])


@pytest.mark.parametrize("host", HOSTS)
def test_a_hosts_own_model_shows_which_missing_values_it_met(host):
    model = stumps(host).fit(NUMBERS, Y)
    card = scorecard(model, reference=NUMBERS if host == "xgboost" else None)
    assert "not seen in training" in notes(card)["used"]
    assert "income" not in notes(card)


def test_xgboosts_other_missing_values_count_as_met():
    coded = TailoredClassifier(stumps("xgboost", missing=-999), loss=LOG_LOSS).fit(NUMBERS, Y)
    assert set(notes(scorecard(coded))) & {"months", "used"} == {"used"}
    sparse = scipy.sparse.csr_matrix(NUMBERS.assign(used=X.used.where(X.used < 0.8, 0)))
    model = TailoredClassifier(stumps("xgboost"), loss=LOG_LOSS).fit(sparse, Y)
    assert set(notes(scorecard(model))) & {"x0", "x2"} == {"x0"}


def test_shares_are_those_of_the_reference_rows():
    card = scorecard(stumps("lightgbm").fit(X, Y), reference=X, y=Y, sample_weight=WEIGHT)
    places = places_by_hand(card, X)
    for line in card.to_frame()[1:].query("share > 0").itertuples():
        inside = (places[line.feature] == line.Index).to_numpy() * WEIGHT
        assert line.share == pytest.approx(inside.sum() / WEIGHT.sum())
        assert line.positive_rate == pytest.approx(inside @ Y / inside.sum())
    unknown = scorecard(stumps("lightgbm").fit(X, Y)).to_frame()
    assert unknown[["share", "positive_rate"]].isna().all(axis=None)


@pytest.mark.parametrize("host", HOSTS)
def test_typical_points_honour_sample_weights(host, tmp_path):
    model = TailoredClassifier(stumps(host), loss=BetaLoss(2, 6)).fit(X, Y, WEIGHT)
    expected = scorecard(model, reference=X.loc[X.index.repeat(WEIGHT)]).to_frame().points
    assert np.abs(scorecard(model, reference=X).to_frame().points - expected).max() > 0.2
    for card in (
        scorecard(model),
        scorecard(reloaded(host, model.booster_, tmp_path)),
        scorecard(model, reference=X, sample_weight=WEIGHT),
    ):
        assert_allclose(card.to_frame().points, expected, atol=1e-9)
        card.reasons(X)


def test_a_cut_model_drops_the_typical_points_of_the_whole():
    model = TailoredClassifier(stumps("xgboost"), loss=LOG_LOSS).fit(NUMBERS, Y, WEIGHT)
    cut = model.booster_[:5]
    bare = cut.copy()
    cut.set_attr(**model.booster_.attributes())
    bare.set_attr(boostloss=None)
    assert_allclose(scorecard(cut).to_frame().points, scorecard(bare).to_frame().points)


def test_lightgbms_own_weighted_model_asks_for_the_weights():
    weighted = stumps("lightgbm").fit(X, Y, WEIGHT)
    for model in (weighted, TailoredClassifier(FrozenEstimator(weighted)).fit(X, Y)):
        with pytest.raises(ValueError, match="pass sample_weight too"):
            scorecard(model).reasons(X)
    tailored = TailoredClassifier(stumps("lightgbm"), loss=BetaLoss(6, 14)).fit(X, Y)
    for model in (tailored, stumps("lightgbm", scale_pos_weight=3).fit(X, Y)):
        scorecard(model).reasons(X)


def test_xgboosts_reasons_come_from_the_rows_means_or_are_refused():
    ours = TailoredClassifier(stumps("xgboost"), loss=BetaLoss(1, 9)).fit(X, Y)
    expected = scorecard(ours, reference=X).reasons(X)
    pd.testing.assert_frame_equal(scorecard(ours).reasons(X), expected)
    own = scorecard(stumps("xgboost").fit(NUMBERS, Y))
    for card in (own, Scorecard.from_json(own.to_json())):
        with pytest.raises(ValueError, match="reference=X_train"):
            card.reasons(X[:5].dropna())


@pytest.mark.parametrize("host", HOSTS)
def test_scaling_makes_what_a_booster_never_met_neutral(host):
    model = TailoredClassifier(stumps(host), loss=LOG_LOSS, cutoff=0.2).fit(X, Y)
    card = scorecard(model, reference=X, y=Y).scaled()
    rows = X[:1].assign(used=np.nan, home="tent")
    others = points_by_hand(card, X[:1]).drop(columns=["used", "home"]).sum(axis=1)
    assert card.total(rows) == card.base + others.item()


def test_a_typical_value_is_no_reason():
    rows = NUMBERS.assign(months=X.months < 20)
    model, clean = stumps("lightgbm").fit(rows, Y), rows[~rows.months]
    for size in range(200, 1200, 100):
        assert "months" not in set(scorecard(model, reference=clean[:size]).reasons(clean).feature)


def test_a_reason_names_the_rows_own_category():
    rows = pd.DataFrame({"age": X.age.astype(str).astype("category")})
    reasons = scorecard(stumps("lightgbm", n_estimators=1).fit(rows, Y)).reasons(rows)
    assert list(reasons.value) == list(map(repr, rows.age[reasons.row]))
    assert reasons.value.nunique() > 1


@pytest.mark.parametrize("form", [np.asarray, np.ndarray.tolist, pd.DataFrame])
def test_large_integers_are_read_as_lightgbm_reads_them(form):
    rows = form((1_700_000_000 + 20_000 * X[["used"]].to_numpy()).astype(np.int64))
    own = stumps("lightgbm").fit(rows, Y)
    assert_allclose(scorecard(own).log_odds(rows), own.predict(rows, raw_score=True), atol=1e-9)
    ours = TailoredClassifier(stumps("lightgbm"), loss=LOG_LOSS).fit(rows, Y)
    assert_allclose(scorecard(ours).log_odds(rows), ours._margin(rows), atol=1e-9)


def test_category_names_go_to_their_own_column():
    grade = pd.cut(X.used, 3, labels=["low", "mid", "high"])
    rows = pd.DataFrame({"region": X.home.cat.codes, "grade": grade})
    model = stumps("lightgbm").fit(rows, Y, categorical_feature=["region"])
    with pytest.raises(ValueError, match="reference=X_train"):
        scorecard(model)
    card = scorecard(model, reference=rows)
    assert_allclose(card.log_odds(rows), margin("lightgbm", model, rows))


@pytest.mark.filterwarnings("ignore:.*logitraw.*deprecated")
def test_the_card_decides_and_names_classes_as_the_hosts_classifier():
    raw = stumps("xgboost", objective="binary:logitraw").fit(NUMBERS, Y)
    assert_array_equal(scorecard(raw, reference=NUMBERS).flag(NUMBERS), raw.predict(NUMBERS))
    named = LGBMClassifier(max_depth=1, verbose=-1, n_jobs=1).fit(X, np.where(Y, "bad", "good"))
    reasons = scorecard(named).reasons(X)
    assert_array_equal(reasons.decision, named.predict(X)[reasons.row])


def test_a_printed_linear_card_adds_up():
    rows = pd.DataFrame({"year": 2000 + X.age / 4, "used": X.used})
    model = TailoredLinearClassifier(LOG_LOSS).fit(rows, Y)
    base, *slopes = map(float, re.findall(r"  ([-+]\d\S*)", repr(scorecard(model))))
    assert_allclose(expit(base + rows @ slopes), model.predict_proba(rows)[:, 1], atol=1e-4)


def test_catboosts_other_models_work_or_are_refused():
    catboost = pytest.importorskip("catboost")
    parts = [stumps("catboost", n_estimators=2, random_seed=k).fit(NUMBERS, Y) for k in (0, 1)]
    summed = catboost.sum_models(parts, [0.3, 0.7])
    assert_allclose(scorecard(summed).log_odds(NUMBERS), margin("catboost", summed, NUMBERS))
    parts[0].drop_unused_features()
    with pytest.raises(ValueError, match="drop_unused_features"):
        scorecard(parts[0])


def test_a_catboost_model_from_onnx_is_refused(tmp_path):
    model, path = stumps("catboost", n_estimators=2).fit(NUMBERS, Y), str(tmp_path / "model.onnx")
    model.save_model(path, format="onnx")
    with pytest.raises(ValueError, match=r"\.cbm"):
        scorecard(type(model)().load_model(path, format="onnx"))


@pytest.mark.parametrize("host", HOSTS)
@pytest.mark.parametrize(
    "decision", [{"cutoff": 0.7, "calibrate": True}, {"min_recall": 0.8}], ids=str
)
def test_a_frozen_models_card_decides_as_it_does(host, decision):
    deployed = TailoredClassifier(stumps(host), loss=LOG_LOSS).fit(X, Y, WEIGHT)
    model = TailoredClassifier(FrozenEstimator(deployed), pos_label=0, **decision).fit(X, Y)
    card = scorecard(model, reference=X, y=Y)
    assert_array_equal(card.flag(X), model.predict(X) == 0)
    assert np.mean(card.scaled().flag(X) != card.flag(X)) < 0.01


@pytest.mark.parametrize("host", HOSTS)
def test_a_backslash_in_a_columns_name(host, tmp_path):
    rows = NUMBERS.rename(columns={"used": r"corp\users"})
    model = stumps(host).fit(rows, Y)
    tailored = TailoredClassifier(stumps(host), loss=LOG_LOSS).fit(rows, Y, WEIGHT)
    for each in (model, reloaded(host, getattr(model, "booster_", model), tmp_path)):
        card = scorecard(each, reference=rows)
        assert r"corp\users" in set(card.to_frame().feature)
        assert_allclose(card.log_odds(rows), margin(host, model, rows), atol=GAP[host])
    weighted = scorecard(tailored, reference=rows, sample_weight=WEIGHT)
    assert_allclose(scorecard(tailored).to_frame().points, weighted.to_frame().points, atol=1e-9)


def test_a_base_score_that_newer_xgboosts_clip():
    model = stumps("xgboost", base_score=1e-8, min_child_weight=0, max_delta_step=1).fit(NUMBERS, Y)
    card = scorecard(model, reference=NUMBERS)
    assert_allclose(card.log_odds(NUMBERS), margin("xgboost", model, NUMBERS), atol=1e-4)


@pytest.mark.parametrize("decision", [{"cutoff": 0.3, "calibrate": True}, {"budget": 0.1}], ids=str)
@pytest.mark.parametrize("kind", [ScorecardClassifier, TailoredLinearClassifier])
def test_a_frozen_card_gets_the_new_decision(kind, decision):
    rows = X[["age", "used"]]
    inner = kind(loss=LOG_LOSS, cutoff=0.5, calibrate=True).fit(rows, Y, 1 + 2 * Y)
    model = TailoredClassifier(FrozenEstimator(inner), **decision).fit(rows, Y)
    twice = TailoredClassifier(FrozenEstimator(model), cutoff=0.2).fit(rows, Y)
    for each in (model, twice):
        assert_array_equal(scorecard(each).flag(rows), each.predict(rows))
    assert np.mean(model.predict(rows) != inner.predict(rows)) > 0.02
    if kind is ScorecardClassifier:
        assert not scorecard(model).scaled().bands(rows, Y).off.any()


def test_other_frozen_models_are_refused():
    rows = X[["age", "used"]]
    card = ScorecardClassifier(loss=LOG_LOSS).fit(rows, Y)
    for inner, options, message in [
        (logistic_regression(1).fit(rows, Y), {}, "LogisticRegression, which has no card"),
        (make_pipeline(card), {}, "Pipeline, which has no card"),
        (card, {"pos_label": 0}, "Leave out pos_label"),
    ]:
        model = TailoredClassifier(FrozenEstimator(inner), cutoff=0.3, **options).fit(rows, Y)
        with pytest.raises(ValueError, match=message):
            scorecard(model)
