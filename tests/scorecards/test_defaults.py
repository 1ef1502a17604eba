"""A default card follows the signal, leaves the noise, and says what its limits kept off."""

import re

import numpy as np
import pandas as pd
import pytest
from card_support import LOG_LOSS, X, Y, applicants, short_card
from numpy.testing import assert_allclose
from scipy.special import expit

from boostloss import ScorecardClassifier, scorecard

RNG = np.random.default_rng(0)
NORMAL = pd.DataFrame(RNG.normal(size=(12_000, 3)), columns=["a", "b", "c"])
LUCK = RNG.logistic(size=len(NORMAL))


def table_of(rows, y, weight=None, **settings):
    model = ScorecardClassifier(**{"loss": LOG_LOSS} | settings).fit(rows, y, weight)
    return scorecard(model).to_frame()[1:]


def turns(table, name):
    steps = np.diff(table.query("feature == @name and kind == 'range'").points)
    return np.count_nonzero(np.diff(np.sign(steps)))


@pytest.mark.parametrize("rows", ["plain", "weighted", "oversampled"])
def test_noise_earns_no_split(rows):
    intruders = 0
    for seed in range(8):
        rng = np.random.default_rng(seed)
        table = pd.DataFrame(rng.normal(size=(3000, 9))).add_prefix("x")
        table["x1"] = table.x1.mask(table.x2 > 1)
        table["town"] = rng.choice(list("abcdefghijklmnopqrst"), len(table))
        y = rng.logistic(size=len(table)) < table.x0 - 2
        weight = rng.lognormal(size=len(y)) * (1 + 5 * y) if rows == "weighted" else None
        if rows == "oversampled":
            table, y = table.loc[table.index.repeat(1 + 5 * y)], y.repeat(1 + 5 * y)
        features = set(table_of(table, y, weight).feature)
        assert "x0" in features
        intruders += len(features) - 1
    assert intruders <= 1


def test_a_feature_turns_only_on_evidence_or_when_it_is_free():
    y = NORMAL.a**2 + 0.5 * NORMAL.b + 0.4 * (NORMAL.c > 1) - 2 > LUCK
    table = table_of(NORMAL, y, max_splits=40)
    assert [turns(table, name) for name in "abc"] == [1, 0, 0]
    assert turns(table_of(NORMAL, y, max_splits=40, monotone={"a": 1}), "a") == 0
    y = 2 * (NORMAL.c > 0) - 0.1 * (NORMAL.c > 0.7) - 1 > LUCK
    assert turns(table_of(NORMAL, y), "c") == 0 < turns(table_of(NORMAL, y, monotone={"c": 0}), "c")


def test_a_small_bin_needs_overwhelming_evidence():
    rows = NORMAL.assign(b=NORMAL.b > 2, c=NORMAL.c > 2)
    y = 0.3 * rows.a + 2.5 * rows.b + 0.7 * rows.c - 2 > LUCK
    ranges = table_of(rows, y).query("kind == 'range'")
    assert set(ranges.query("share < 0.05").feature) == {"b"}
    assert "b" not in set(table_of(rows, y, min_bin_share=0.05).feature)
    assert set(table_of(rows, y, min_bin_share={"b": 0.05, "c": 0.01}).feature) == {"a", "c"}


@pytest.mark.parametrize("ordinary", [0, 0.002, 0.03])
def test_a_column_of_codes_or_missing_values_is_used(ordinary):
    codes = np.where(NORMAL.b > 0, -1, np.nan)
    rows = NORMAL.assign(b=np.where(NORMAL.index < ordinary * len(NORMAL), NORMAL.c, codes))
    table = table_of(rows, 2 * (NORMAL.b > 0) - 2 > LUCK, special_codes={"b": [-1]})
    points = table.query("feature == 'b'").set_index("kind").points
    assert points["special"] - points["missing"] == pytest.approx(2, abs=0.15)


@pytest.mark.parametrize(
    ("settings", "limit", "name"),
    [
        ({"min_bin_share": 0.05}, "min_bin_share", "b"),
        ({"max_features": 1}, "max_features=1", "b"),
        ({"max_splits": 1}, "max_splits=1", "b"),
        ({"monotone": {"b": -1}}, "monotone", "b"),
        ({"monotone": {"b": -1}, "bins": {"b": [0.5]}}, "monotone", "b"),
    ],
    ids=str,
)
def test_the_report_names_what_a_limit_kept_off_and_its_cost(settings, limit, name):
    rows = pd.DataFrame({"a": NORMAL.a > 0, "b": NORMAL.b > 1.8})
    y = 2 * rows.a + 2.5 * rows.b - 3 > LUCK
    free, limited = (
        ScorecardClassifier(loss=LOG_LOSS, cutoff=0.15, **each).fit(rows, y)
        for each in ({}, settings)
    )
    assert repr(free.report_).startswith("The card has 2 splits, on 'a' and 'b', and a Gini of")
    assert "No limit kept anything off." in repr(free.report_)
    found = re.findall(r"(\S+) kept off splits of (.+?), worth about (\S+)%", repr(limited.report_))
    assert [each[:2] for each in found] == [(limit, repr(name))]
    saving = 1 - free.score(rows, y) / limited.score(rows, y)
    assert float(found[0][2]) / 100 == pytest.approx(saving, rel=0.25)


def test_the_card_changes_smoothly_with_the_weights():
    totals = [
        scorecard(short_card().fit(X, Y, np.where(Y, 1, weight))).total(X) + np.log(weight)
        for weight in (49.999, 50, 50.7)
    ]
    assert totals[1].std() > 1
    assert_allclose(totals[0], totals[1], atol=1e-3)
    assert np.abs(totals[2] - totals[1]).mean() < 0.05


def test_a_frequency_table_counts_as_its_rows():
    rows = pd.DataFrame({"home": X.home, "age": X.age // 10, "y": Y})
    counted = rows.groupby(list(rows), observed=True).size().reset_index(name="count")
    expected = table_of(rows[["home", "age"]], Y)
    table = table_of(counted[["home", "age"]], counted.y, counted["count"])
    pd.testing.assert_frame_equal(table, expected)


def test_a_long_card_comes_close_to_the_truth():
    margin = np.sin(3 * NORMAL.a) + NORMAL.b + np.abs(NORMAL.c) - 1
    model = ScorecardClassifier(loss=LOG_LOSS, max_splits=200).fit(NORMAL, margin > LUCK)
    assert 20 < model.n_splits_ < 70
    assert np.abs(model.predict_proba(NORMAL)[:, 1] - expit(margin)).mean() < 0.05


def test_a_card_without_a_seed_is_repeatable():
    first, second = (short_card(min_recall=0.7, random_state=None).fit(X, Y) for _ in range(2))
    assert scorecard(first).to_json() == scorecard(second).to_json()


@pytest.mark.parametrize("seed", range(4))
def test_a_column_that_is_not_on_the_card_does_not_change_it(seed):
    rows, y = applicants(1500, seed)
    rows["echo"] = rows.used + 0.1 * rows.noise  # The search tries it, and then drops it.
    card = scorecard(short_card(special_codes=None, max_splits=8).fit(rows, y))
    assert len(card.bins) < rows.shape[1]
    alone = scorecard(short_card(special_codes=None, max_splits=8).fit(rows[list(card.bins)], y))
    pd.testing.assert_frame_equal(alone.to_frame(), card.to_frame())
