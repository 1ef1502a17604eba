"""Whole points, held to sums by hand, to brute force and to outcomes on new rows."""

import numpy as np
import pytest
from card_support import LOG_LOSS, X, Y, applicants, fitted, points_by_hand, short_card
from lightgbm import LGBMClassifier
from numpy.testing import assert_allclose, assert_array_equal
from support import logistic_regression

from boostloss import (
    BetaLoss,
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


def test_a_blank_is_never_rounded_up_to_the_safest_points():
    rows = X.assign(rare=(X.noise > 2.4) * 1.0)
    y = np.where(rows.rare, 1, Y)
    card = scorecard(short_card(min_bin_share=0).fit(rows, y)).scaled()
    safe, risky, blank = card.to_frame().query("feature == 'rare'").points
    assert risky < blank < safe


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
