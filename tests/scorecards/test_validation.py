"""The figures of `validate`, held to scikit-learn, SciPy, optbinning and sums by hand."""

import pickle

import numpy as np
import pandas as pd
import pytest
from card_support import ACTIONS, LOG_LOSS, X, Y, applicants, fitted, places_by_hand, short_card
from lightgbm import LGBMClassifier
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import entropy, ks_2samp
from sklearn.metrics import roc_auc_score, roc_curve

from boostloss import Scorecard, TailoredLinearClassifier, scorecard

LATER, LATER_Y = applicants(2000, seed=3)
LATER["used"] = LATER.used**0.5
WEIGHT = LATER.age.to_numpy() % 3
CARD = scorecard(fitted()).scaled()


def divergence(before, now):
    before, now = (pd.Series(each).value_counts().sort_index() for each in (before, now))
    return entropy(before, now) + entropy(now, before)


@pytest.mark.parametrize("card", [CARD, scorecard(fitted())], ids=["scaled", "log-odds"])
def test_gini_and_ks(card):
    risk, check = card.log_odds(LATER), card.validate(LATER, LATER_Y)
    assert check.gini == pytest.approx(2 * roc_auc_score(LATER_Y, risk) - 1)
    assert check.ks == pytest.approx(ks_2samp(risk[LATER_Y == 0], risk[LATER_Y == 1]).statistic)
    weighted = card.validate(LATER, LATER_Y, sample_weight=WEIGHT)
    false, true, _ = roc_curve(LATER_Y, risk, sample_weight=WEIGHT)
    assert weighted.gini == pytest.approx(
        2 * roc_auc_score(LATER_Y, risk, sample_weight=WEIGHT) - 1
    )
    assert weighted.ks == pytest.approx(np.abs(true - false).max())
    assert card.validate(X).psi == pytest.approx(0, abs=1e-12)


def test_stability_of_the_total_and_of_each_feature():
    check, bands = Scorecard.from_json(CARD.to_json()).validate(LATER), CARD.bands()
    edges = (bands.high[:-1].to_numpy() + bands.low[1:].to_numpy()) / 2
    before, now = (np.searchsorted(edges, CARD.total(rows)) for rows in (X, LATER))
    assert check.psi == pytest.approx(divergence(before, now))
    before, now = (places_by_hand(CARD, rows) for rows in (X, LATER))
    table = check.to_frame().set_index("feature")
    assert dict(table.psi) == pytest.approx({k: divergence(before[k], now[k]) for k in before})
    assert table.unknown["income"] == pytest.approx(LATER.income.isna().mean())
    assert (check.gini, check.ks) == (None, None)
    assert [line.split()[0] for line in repr(check).splitlines() if "shift" in line] == ["used"]
    with pytest.raises(ValueError, match="Pass y"):
        check.pass_marks()


def test_optbinning_agrees():
    metrics = pytest.importorskip("optbinning.binning.metrics")
    before, now = (
        places_by_hand(CARD, rows).used.value_counts(normalize=True).sort_index().to_numpy()
        for rows in (X, LATER)
    )
    psi = CARD.validate(LATER).to_frame().set_index("feature").psi["used"]
    assert psi == pytest.approx(metrics.jeffrey(now, before, return_sum=True))


def test_optbinning_gives_the_same_weights_of_evidence():
    binning = pytest.importorskip("optbinning").OptimalBinning
    edges = CARD.bins["income"]
    fixed = binning(user_splits=edges, user_splits_fixed=[True] * len(edges), monotonic_trend=None)
    # Its ranges hold their lower end, and no income lies on an edge.
    theirs = fixed.fit(X.income, Y).binning_table.build(add_totals=False).query("Count > 0")
    ours = CARD.to_frame().query("feature == 'income'")
    assert_allclose(ours[["woe", "iv"]], theirs[["WoE", "IV"]].astype(float))


def test_a_feature_that_has_vanished_is_shown_and_not_refused():
    table = CARD.validate(LATER.assign(home="tent")).to_frame().set_index("feature")
    assert 5 < table.psi["home"] < np.inf
    assert (table.unknown_before["home"], table.unknown["home"]) == pytest.approx((0, 1))


@pytest.mark.parametrize("kind", ["own", "by row", "actions", "log-odds"])
def test_each_pass_mark_is_priced(kind):
    card = scorecard(fitted()).scaled(actions=ACTIONS if kind == "actions" else None)
    card = scorecard(fitted()) if kind == "log-odds" else card
    costs = {"fp": 2, "fn": LATER.age} if kind == "by row" else {}
    marks = card.validate(LATER, LATER_Y, sample_weight=WEIGHT, **costs).pass_marks()
    if_passed, if_failed = costs.get("fn", 4) * LATER_Y, costs.get("fp", 1) * (1 - LATER_Y)
    if kind == "actions":
        taken = np.where(card.decide(LATER) == "decline", "decline", "review")
        if_passed, if_failed = (
            100 * LATER_Y,
            [ACTIONS[k][y] for k, y in zip(taken, LATER_Y, strict=True)],
        )
    totals = card.total(LATER)
    assert len(marks) > 40
    assert list(marks.query("is_current").pass_mark) == [card.pass_mark or card.threshold]
    for line in marks.itertuples():
        passes = totals <= line.pass_mark if kind == "log-odds" else totals >= line.pass_mark
        expected = [
            np.average(passes, weights=WEIGHT),
            np.average(LATER_Y, weights=WEIGHT * passes),
            np.average(np.where(passes, if_passed, if_failed), weights=WEIGHT),
        ]
        assert_allclose([line.pass_rate, line.bad_rate, line.cost], expected)


def test_a_card_that_knows_no_rows_takes_a_reference():
    booster = scorecard(LGBMClassifier(max_depth=1, n_estimators=20, verbose=-1).fit(X, Y))
    rows = X[["age", "used"]]
    for card in (booster, scorecard(TailoredLinearClassifier(LOG_LOSS).fit(rows, Y))):
        assert card.validate(LATER, LATER_Y).psi is None
        assert "reference" in repr(card.validate(LATER))
        assert card.validate(LATER, reference=X).psi > 0.1
        assert card.validate(X, reference=X).psi < 1e-12


def test_it_prints_and_shows_in_a_notebook():
    check = CARD.validate(LATER, LATER_Y)
    for page in (repr(check), check._repr_html_()):
        assert f"2,000 rows, Gini {check.gini:.3f}, KS {check.ks:.3f}" in page
        assert all(word in page for word in ("observed odds", "bad rate", "current"))
    assert CARD.validate(LATER, 0 * LATER_Y).gini is None


def test_bad_rows_are_named():
    for arguments, options, message in [
        ((LATER, LATER_Y[1:]), {}, "Lengths differ"),
        ((LATER, LATER_Y + 1), {}, "unknown labels"),
        ((LATER, pd.Series(LATER_Y)[::-1]), {}, "another order"),
        ((LATER[:0],), {}, "no rows"),
        ((LATER,), {"fp": 1, "fn": 2}, "Pass y too"),
        ((LATER, LATER_Y), {"fp": 1}, "Missing: fn"),
    ]:
        with pytest.raises(ValueError, match=message):
            CARD.validate(*arguments, **options)


def test_bins_hold_the_later_rows_shares_and_rates():
    rows, y = applicants(900, seed=7)
    rows.loc[0, "used"] = np.nan
    weight = rows.age.to_numpy(float)
    card = scorecard(fitted()).scaled()
    table = card.validate(rows, y, sample_weight=weight).bins()
    assert list(table) == ["feature", "value", "n_rows", "share", "positive_rate"]
    assert list(table.value) == list(card.to_frame().value[1:])
    places = places_by_hand(card, rows)
    for line in table.itertuples():
        inside = (places[line.feature] == line.Index + 1).to_numpy()
        assert line.n_rows == inside.sum()
        assert line.share == pytest.approx(weight @ inside / weight.sum())
        rate = np.average(y[inside], weights=weight[inside]) if inside.sum() >= 10 else np.nan
        assert line.positive_rate == pytest.approx(rate, nan_ok=True)
    assert card.validate(rows).bins().positive_rate.isna().all()


def test_weights_of_evidence_and_information_values():
    card = Scorecard.from_json(scorecard(fitted()).scaled().to_json())
    table = card.to_frame()
    for name, places in places_by_hand(card, X).items():
        shares = pd.crosstab(places, Y, normalize="columns")
        woe = np.log(shares[0] / shares[1])
        assert_allclose(table.woe[shares.index], woe)
        information = table.iv[table.feature == name].sum(skipna=False)
        assert information == pytest.approx((shares[0] - shares[1]) @ woe)


def test_costs_that_name_a_column_reach_the_card_and_its_file():
    model = short_card(fp=20, fn="age").fit(X, Y)
    by_array = short_card(fp=20).fit(X, Y, fn=X.age)
    assert_array_equal(model.predict(X), by_array.predict(X, fn=X.age))
    assert model.score(X, Y) == by_array.score(X, Y, fn=X.age)
    expected = scorecard(by_array).validate(X, Y, fp=20, fn=X.age).pass_marks()
    assert scorecard(by_array).validate(X, Y, fp=20, fn="age").pass_marks().equals(expected)
    filed = Scorecard.from_json(scorecard(model).to_json())
    for card in (scorecard(model), scorecard(pickle.loads(pickle.dumps(model))), filed):
        assert card.validate(X, Y).pass_marks().equals(expected)
        with pytest.raises(ValueError, match="costs differ by row"):
            card.flag(X)
