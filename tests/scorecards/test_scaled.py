"""Whole points, held to sums by hand, to brute force and to outcomes on new rows."""

import pickle

import numpy as np
import pytest
from card_support import ACTIONS, LOG_LOSS, X, Y, applicants, fitted, points_by_hand, short_card
from lightgbm import LGBMClassifier
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, logit
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from support import logistic_regression

from boostloss import (
    BetaLoss,
    Scorecard,
    ScorecardClassifier,
    TailoredClassifier,
    TailoredLinearClassifier,
    datasets,
    scorecard,
)

NEW, NEW_Y = applicants(30_000, seed=1)
STUMPS = LGBMClassifier(max_depth=1, n_estimators=60, learning_rate=0.3, verbose=-1, n_jobs=1)


def test_totals_flags_and_reasons_follow_from_the_printed_integers():
    card, rows = scorecard(fitted()).scaled(), NEW[:500]
    table, points = card.to_frame(), points_by_hand(card, rows)
    assert table.points.dtype.kind == card.total(rows).dtype.kind == "i"
    totals = table.points[0] + points.sum(axis=1)
    assert_array_equal(card.total(rows), totals)
    assert_array_equal(card.flag(rows), totals < card.pass_mark)
    expected = []
    for row, own in points.iterrows():
        strength = -own if totals[row] < card.pass_mark else own
        best = sorted(strength[strength > 0].index, key=lambda name: -strength[name])[:2]
        expected += [[row, name, own[name]] for name in best]
    assert card.reasons(rows, top=2)[["row", "feature", "effect"]].to_numpy().tolist() == expected


@pytest.mark.filterwarnings("ignore:Whole points change", "ignore:The scale is off")
@pytest.mark.parametrize("pdo", [3, 20, 50])
def test_the_pass_mark_changes_the_fewest_decisions(pdo):
    weight = 1 + 9 * (X.age < 30)
    model = short_card(cutoff=0.15).fit(X, Y, weight)
    card = scorecard(model).scaled(500, 10, pdo)
    totals, decided = card.total(X), model.predict(X)
    changed = {mark: np.average((totals < mark) != decided, weights=weight) for mark in range(900)}
    assert card.changed == pytest.approx(changed[card.pass_mark])
    assert card.changed == pytest.approx(min(changed.values()))
    assert f"{card.changed:.2%} of decisions" in repr(card)
    assert pdo < 20 or card.changed < 0.01


def test_coarse_points_warn():
    with pytest.warns(UserWarning, match="larger pdo"):
        scorecard(fitted()).scaled(pdo=2)


@pytest.mark.parametrize("kind", ["short", "booster"])
@pytest.mark.filterwarnings("ignore:The scale is off")
def test_a_tailored_cards_odds_are_made_true(kind):
    rows, y, _ = datasets.make_changing_roles(40_000, random_state=0)
    (rows, new), (labels, new_y) = np.split(rows, 2), np.split(np.where(y, "bad", "good"), 2)
    settings = {"loss": BetaLoss(6, 24), "pos_label": "bad"}
    if kind == "short":
        model = ScorecardClassifier(**settings).fit(rows, labels)
        card = scorecard(model)
    else:
        model = TailoredClassifier(STUMPS, **settings).fit(rows, labels)
        card = scorecard(model, reference=rows, y=labels)
    own = logistic_regression(1).fit(card.total(new)[:, None], new_y == "bad")
    assert abs(own.coef_.item() - 1) + abs(own.intercept_.item()) > 0.2
    scaled = card.scaled(score=600, odds=5, pdo=20)
    line = logistic_regression(1e-6).fit(scaled.total(new)[:, None] - 600, new_y == "good")
    assert np.exp(line.intercept_.item()) == pytest.approx(5, rel=0.1)
    assert np.log(2) / line.coef_.item() == pytest.approx(20, rel=0.07)
    assert np.mean(scaled.flag(new) != (model.predict(new) == "bad")) < 0.01
    assert_allclose(scaled.log_odds(new), -np.log(5 * 2 ** ((scaled.total(new) - 600) / 20)))


def test_bands_are_the_rows_own_and_show_a_scale_that_is_off():
    card = scorecard(fitted()).scaled()
    for bands, rows, y in [(card.bands(), X, Y), (card.bands(NEW, NEW_Y), NEW, NEW_Y)]:
        totals = card.total(rows)
        assert bands.share.sum() == pytest.approx(1)
        assert card.pass_mark in set(bands.low)
        for band in bands.itertuples():
            inside = (band.low <= totals) & (totals <= band.high)
            assert band.share == pytest.approx(inside.mean())
            assert band.observed_odds == pytest.approx((1 - y[inside]).sum() / y[inside].sum())
    assert not card.bands().off.any()
    assert card.bands(NEW, NEW_Y, sample_weight=1 + 2 * NEW_Y).off.all()


def test_a_scale_that_no_line_mends_warns():
    kinked = np.where(X.noise > 1, 1, Y)  # The safest rows are far worse than any line allows.
    safest = scorecard(fitted()).total(X) < -3.5
    with pytest.warns(UserWarning, match="The scale is off in"):
        scorecard(fitted(), reference=X, y=np.where(safest, kinked, Y)).scaled()


def test_odds_that_cannot_be_checked_warn():
    model = TailoredClassifier(STUMPS, loss=LOG_LOSS, cutoff=0.2).fit(X, Y)
    for known, changed in [({}, False), ({"reference": X}, True)]:
        with pytest.warns(UserWarning, match="cannot be checked.*reference=X, y=y"):
            card = scorecard(model, **known).scaled()
        assert (card.changed is not None) == changed
        assert np.mean(card.flag(X) != model.predict(X)) < 0.01
        assert np.abs(card.log_odds(X) - model._margin(X)).max() < 0.15
    with pytest.warns(UserWarning, match="fewer than 30 rows"):
        scorecard(model, reference=X[:80], y=Y[:80]).scaled()


def test_a_tailored_boosters_odds_need_outcomes():
    model = TailoredClassifier(STUMPS, loss=BetaLoss(6, 24), calibrate=False).fit(X, Y)
    for card in (scorecard(model), Scorecard.from_json(scorecard(model, reference=X).to_json())):
        with pytest.raises(ValueError, match=r"odds.*reference=X, y=y"):
            card.scaled()


@pytest.mark.parametrize("cutoff", [0.1, 0.5])
def test_a_calibration_survives_scaling_and_storage(cutoff):
    weighted = clone(STUMPS).set_params(scale_pos_weight=8).fit(X, Y)
    model = TailoredClassifier(FrozenEstimator(weighted), cutoff=cutoff, calibrate=True)
    card = scorecard(model.fit(NEW[:5000], NEW_Y[:5000]))
    for each in (card, Scorecard.from_json(card.to_json()), pickle.loads(pickle.dumps(card))):
        assert not each.scaled().bands(NEW[5000:], NEW_Y[5000:]).off.any()


def test_a_short_cards_totals_promise_its_own_probabilities():
    rows, y = X[["used", "noise"]][:600], Y[:600]
    overfitting = {"bins": {"noise": np.arange(-9, 10) / 6}, "monotone": {"noise": 0}}
    for calibrate in (False, True):
        model = ScorecardClassifier(
            loss=LOG_LOSS, calibrate=calibrate, **overfitting, max_splits=30
        )
        chance = model.fit(rows, y).predict_proba(rows)[:, 1]
        promised = expit(scorecard(model).scaled(pdo=200).log_odds(rows))
        # A scale is a straight line, so it follows a calibration that bends only on the whole.
        line = np.polyfit(logit(promised), chance - promised, 1)
        assert_allclose(line, 0, atol=0.005)
    assert promised.std() < 0.92 * expit(scorecard(model).total(rows)).std()


@pytest.mark.parametrize("target", ["min_recall", "max_fpr", "min_precision"])
def test_a_guarantee_survives_scaling_for_every_row(target):
    model = short_card(**{target: 0.4}, confidence=0.9).fit(X, Y)
    card, decided = scorecard(model), model.predict(NEW) == 1
    for each in (card, Scorecard.from_json(card.to_json()), pickle.loads(pickle.dumps(card))):
        for pdo in (7, 20):
            flagged = each.scaled(pdo=pdo).flag(NEW)
            assert not (decided > flagged if target == "min_recall" else decided < flagged).any()
        assert np.mean(flagged != decided) < 0.03
    assert f"keeps {target}=0.4 with confidence=0.9" in repr(card.scaled())
    with pytest.raises(ValueError, match="guarantees"):
        card.scaled(actions=ACTIONS)


@pytest.mark.filterwarnings("ignore:Whole points change")
@pytest.mark.parametrize("target", ["budget", "min_recall", "max_fpr", "min_precision"])
def test_rounding_never_passes_a_targets_limit(target):
    model = short_card(**{target: 0.4}).fit(X, Y)
    counted = {"min_recall": Y == 1, "max_fpr": Y == 0}.get(target, Y >= 0)
    for pdo in range(3, 12):
        excess = (
            scorecard(model).scaled(pdo=pdo).flag(X)[counted].sum()
            - model.predict(X)[counted].sum()
        )
        assert 0 <= (excess if target == "min_recall" else -excess) < 0.1 * counted.sum()


def test_a_missing_value_is_never_rounded_up_to_the_safest_points():
    rows = X.assign(rare=(X.noise > 2.4) * 1.0)
    y = np.where(rows.rare, 1, Y)
    card = scorecard(short_card(min_bin_share=0).fit(rows, y)).scaled()
    safe, risky, missing = card.to_frame().query("feature == 'rare'").points
    assert risky < missing < safe


def test_what_has_no_whole_points_is_refused_with_the_way_round():
    linear = TailoredLinearClassifier(LOG_LOSS).fit(X[["used"]], Y)
    by_row = short_card().fit(X, Y, fp=1, fn=1 + X.age)
    card = scorecard(fitted())
    for call, message in [
        (scorecard(linear).scaled, "Fit a ScorecardClassifier"),
        (scorecard(by_row).scaled, "fit with one cutoff"),
        (lambda: scorecard(by_row).flag(X), r"model\.predict"),
        (card.scaled().scaled, "already scaled"),
        (lambda: card.scaled(pdo=0), "pdo"),
        (lambda: card.scaled(odds=-1), "odds"),
        (lambda: card.scaled(score=np.nan), "score"),
        (lambda: card.scaled(pdo=1e12), "would not fit"),
        (card.bands, "Only whole points"),
        (lambda: card.scaled().bands(X), "both X and y"),
        (scorecard(fitted(), reference=X, y=1 - Y).scaled, "no scale is true"),
        (lambda: scorecard(fitted(), y=Y), "reference"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
