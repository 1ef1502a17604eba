import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit

from boostloss import (
    BetaLoss,
    BrierScore,
    CostLoss,
    LogLoss,
    check_properties,
    compare,
    cost_curve,
    decide,
)
from boostloss.data.rows import Rows
from boostloss.decisions.costs import Costs
from boostloss.evaluation.comparison import compare_rows

COST = CostLoss(0.3)


def simulate(size, seed=0):
    generator = np.random.default_rng(seed)
    margin = generator.normal(-1, 1.5, size)
    noises = {"rough": 1.0, "sharp": 0.3, "noisy": 3.0, "copy": 1.0}
    forecasts = {name: expit(generator.normal(margin, noise)) for name, noise in noises.items()}
    return generator.binomial(1, expit(margin)), forecasts, generator.lognormal(0, 1, size)


Y, FORECASTS, WEIGHT = simulate(5000)
AMOUNT = np.random.default_rng(1).lognormal(3, 1, len(Y))


def test_verdicts_and_a_paired_t_interval():
    report = compare(Y, FORECASTS, rule=BrierScore())
    verdicts = [result.verdict for result in report.values()]
    assert verdicts == ["baseline", "better", "worse", "no detectable difference"]
    sharp, rough = (BrierScore()(Y, FORECASTS[name]) for name in ("sharp", "rough"))
    interval = stats.ttest_rel(sharp, rough).confidence_interval()
    assert_allclose([report["sharp"].low, report["sharp"].high], interval, rtol=2e-3)
    assert report["sharp"].saving == pytest.approx(1 - sharp.mean() / rough.mean())


def test_costs_are_reported_in_money():
    report = compare(Y, FORECASTS, fp=30, fn=70, baseline="copy", sample_weight=WEIGHT)
    flagged = FORECASTS["sharp"] > 0.3
    bill = np.average(30 * (flagged & (Y == 0)) + 70 * (~flagged & (Y == 1)), weights=WEIGHT)
    assert report["sharp"].mean == pytest.approx(bill)
    assert report.to_frame().loc["sharp", "difference"] == pytest.approx(bill - report["copy"].mean)


@pytest.mark.parametrize("loss", [BetaLoss(200, 460), BetaLoss(3000, 7000)], ids=repr)
def test_tiny_losses_still_compare(loss):
    result = compare(Y, FORECASTS, rule=loss)["sharp"]
    assert result.low < result.difference < result.high < 0


@pytest.mark.parametrize("n_rows", [10, len(Y)])
def test_identical_forecasts_ask_for_no_more_rows(n_rows):
    forecast = FORECASTS["rough"][:n_rows]
    result = compare(Y[:n_rows], {"a": forecast, "b": forecast.copy()}, cutoff=0.3)["b"]
    assert result.low == result.high == 0  # Any warning would fail the test.


@pytest.mark.parametrize("changed", [1, 5])
def test_warns_when_few_rows_differ(changed):
    other = np.append(1 - FORECASTS["rough"][:changed], FORECASTS["rough"][changed:])
    with pytest.warns(UserWarning, match="Too few rows differ"):
        compare(Y, {"rough": FORECASTS["rough"], "other": other}, rule=COST)


def test_frames_of_forecasts():
    for frame in (pd.DataFrame(FORECASTS), pl.DataFrame(FORECASTS), pl.LazyFrame(FORECASTS)):
        assert compare(Y, frame, rule=COST) == compare(Y, FORECASTS, rule=COST)
    numbered = pd.DataFrame(np.column_stack(list(FORECASTS.values())))
    assert compare(Y, numbered, rule=COST)[1] == compare(Y, FORECASTS, rule=COST)["sharp"]
    with pytest.raises(TypeError, match="a dict or a data frame"):
        compare(Y, numbered.to_numpy(), rule=COST)


def test_an_arrow_table_of_forecasts():
    table = pytest.importorskip("pyarrow", exc_type=ImportError).table(FORECASTS)
    assert compare(Y, table, rule=COST) == compare(Y, FORECASTS, rule=COST)


def test_names_stay_text():
    report = compare(Y, {"<script>": FORECASTS["rough"], "a\nb": FORECASTS["sharp"]}, rule=COST)
    assert "&lt;script&gt;" in report._repr_html_()
    assert len(repr(report).splitlines()) == 4


@pytest.mark.parametrize(
    ("forecasts", "options", "message"),
    [
        (FORECASTS, {}, "either rule"),
        (FORECASTS, {"rule": COST, "fp": 1, "fn": 1}, "rule or costs"),
        (FORECASTS, {"rule": COST, "baseline": "best"}, "not one of the models"),
        ({}, {"rule": COST}, "at least one"),
        (FORECASTS | {"raw": 2.0 * Y}, {"rule": COST}, "'raw'.*margins"),
        (FORECASTS | {"short": Y[1:]}, {"rule": COST}, "Lengths differ"),
        (FORECASTS | {"sure": 1 - Y}, {"rule": LogLoss()}, "'sure' has an infinite loss"),
        (FORECASTS, {"fp": -1, "fn": 5}, "must be positive"),
        (FORECASTS, {"fp": 1, "budget": 5}, "both costs"),
        (FORECASTS, {"fp": 1, "fn": AMOUNT[1:]}, "fn has 4,999 values"),
        (pd.DataFrame(FORECASTS), {"fp": 1, "fn": pd.Series(AMOUNT)[::-1]}, "fn and the prob"),
        (FORECASTS, {"rule": LogLoss(), "budget": 5}, "does not score decisions"),
        (FORECASTS, {"budget": 1.5}, "budget must be"),
        (FORECASTS, {"cutoff_range": (5, 20)}, "two cutoffs"),
        (FORECASTS, {"cutoff_range": (0.3, 0.1)}, "low to high"),
        (FORECASTS, {"cutoff_range": (0.1, 0.3), "budget": 5}, "cannot go with"),
        (FORECASTS, {"rule": COST, "groups": Y[1:]}, "groups must have one label"),
        (FORECASTS, {"rule": COST, "groups": np.where(Y, np.nan, 1)}, "groups has missing"),
        (FORECASTS, {"rule": COST, "groups": [None, "a"] * 2500}, "groups has missing"),
    ],
)
def test_bad_input_is_named(forecasts, options, message):
    with pytest.raises(ValueError, match=message):
        compare(Y, forecasts, **options)


def test_titles_stay_text():
    def rule(y, probability):
        return (y - probability) ** 2

    rule.__name__ = "red\x1b[31m\nline"
    for result in (compare(Y, FORECASTS, rule=rule), check_properties(rule)):
        assert r"red\x1b[31m\nline" in repr(result)
        assert result._repr_html_().isprintable()


def bill(acted, fp, fn, tp=0, tn=0):
    outcomes = [acted & (Y == 0), ~acted & (Y == 1), acted & (Y == 1)]
    return np.average(np.select(outcomes, [fp, fn, tp], tn), weights=WEIGHT)


@pytest.mark.parametrize("budget", [None, 300, 0.29, 5000])
@pytest.mark.parametrize("fp", [2, 20])
def test_costs_by_row_and_the_saving_over_no_model(fp, budget):
    costs = {"fp": fp, "fn": AMOUNT, "tp": 3, "tn": -1}
    report = compare(Y, FORECASTS, **costs, budget=budget, sample_weight=WEIGHT)
    none, everyone = (bill(np.full(len(Y), acted), **costs) for acted in (False, True))
    assert (everyone < none) == (fp == 2)
    flags_all = everyone < none and budget in (None, 5000)
    assert f"saving over flagging {'all' if flags_all else 'none'}" in repr(report)
    for name, row in report.to_frame().iterrows():
        expected = bill(decide(FORECASTS[name], **costs, budget=budget), **costs)
        assert row["mean"] == pytest.approx(expected)
        saved = (everyone if flags_all else none) - expected
        assert row["saving_over_no_model"] == pytest.approx(saved)


def test_constant_columns_give_exactly_what_numbers_give():
    columns = {"fp": np.full(len(Y), 3), "fn": pl.Series([7.0] * len(Y)), "tp": [0] * len(Y)}
    report = compare(Y, FORECASTS, fp=3, fn=7)
    assert compare(Y, FORECASTS, **columns) == report
    scaled = compare(Y, FORECASTS, rule=COST)["sharp"]
    assert_allclose(
        [report["sharp"].low, report["sharp"].high], [10 * scaled.low, 10 * scaled.high]
    )


def test_a_budget_alone_counts_missed_positives_and_a_cost_loss_is_costs():
    report = compare(Y, FORECASTS, budget=0.1)
    passed_over = np.argsort(FORECASTS["sharp"])[:-500]
    assert report["sharp"].mean == pytest.approx(Y[passed_over].sum() / len(Y))
    by_rule = compare(Y, FORECASTS, rule=CostLoss(0.25), budget=200)
    assert dict(by_rule) == dict(compare(Y, FORECASTS, fp=0.25, fn=0.75, budget=200))


def test_rows_of_no_weight_are_absent():
    kept, groups = WEIGHT > 1, np.arange(len(Y)) // 3
    options = {"fp": 5, "budget": 0.2}
    report = compare(Y, FORECASTS, fn=AMOUNT, groups=groups, sample_weight=kept, **options)
    fewer = {name: q[kept] for name, q in FORECASTS.items()}
    expected = compare(Y[kept], fewer, fn=AMOUNT[kept], groups=groups[kept], **options)
    pd.testing.assert_frame_equal(report.to_frame(), expected.to_frame())


@pytest.mark.parametrize("options", [{"rule": COST}, {"budget": 0.2}, {"cutoff_range": (0.1, 0.4)}])
def test_copies_within_a_group_add_no_evidence(options):
    source = np.tile(np.arange(1000), 4)
    once = compare(Y[:1000], {name: q[:1000] for name, q in FORECASTS.items()}, **options)
    copies = {name: q[source] for name, q in FORECASTS.items()}
    grouped = compare(Y[source], copies, groups=pd.Series(source.astype(str)), **options)
    widths = [each["sharp"].high - each["sharp"].low for each in (once, grouped)]
    assert widths[1] == pytest.approx(widths[0], rel=0.01)
    assert grouped["sharp"].stretches == once["sharp"].stretches


def test_a_range_of_cutoffs_says_where_each_model_is_cheaper():
    generator = np.random.default_rng(0)
    truth = generator.random(20_000) / 2
    y = generator.random(len(truth)) < truth
    pair = {"blind below": np.maximum(truth, 0.25), "blind above": np.minimum(truth, 0.25)}
    report = compare(y, pair, cutoff_range=(0.05, 0.45))
    verdict_at = {
        cutoff: next(s.verdict for s in report["blind above"].stretches if s.low <= cutoff < s.high)
        for cutoff in (0.15, 0.35)
    }
    assert verdict_at == {0.15: "better", 0.35: "worse"}
    lows, highs, _ = zip(*report["blind above"].stretches, strict=True)
    assert (*lows, 0.45) == (0.05, *highs)
    assert "worse" in repr(report).partition("by cutoff")[2]
    cutoffs = np.linspace(0.05, 0.45, 4001)
    for name, q in pair.items():
        assert report[name].mean == pytest.approx(cost_curve(y, q)(cutoffs).mean(), rel=1e-3)


def test_forecasts_in_another_pandas_order_are_refused():
    forecasts = {
        "rough": pd.Series(FORECASTS["rough"]),
        "sharp": pd.Series(FORECASTS["sharp"])[::-1],
    }
    with pytest.raises(ValueError, match=r"'sharp' is that of .*'rough' in another order"):
        compare(Y, forecasts, rule=COST)


def test_ties_on_sorted_rows_gain_nothing_under_a_budget():
    order = np.argsort(-Y)
    report = compare(Y[order], {"constant": np.full(len(Y), 0.3)}, budget=0.1)
    assert report["constant"].recall == pytest.approx(0.1, abs=0.002)


def test_checked_rows_compare_alike_and_in_silence():
    order = np.argsort(-Y)
    y, weight = Y[order], WEIGHT * (WEIGHT > 0.5)
    pair = {"sharp": FORECASTS["sharp"][order], "constant": np.full(len(Y), 0.3)}
    report = compare(y, pair, fp=1, fn=9, budget=0.1, sample_weight=weight)
    rows = [Rows(y, weight, prediction=q, costs=Costs(1.0, 9.0)) for q in pair.values()]
    baseline, result = compare_rows(*rows, 0.1)
    expected = report["constant"]
    assert (baseline, result.low, result.high) == (
        report["sharp"].mean,
        expected.low,
        expected.high,
    )
    assert compare_rows(*(each.take(slice(30)) for each in rows), None)[1].verdict == "cannot tell"
