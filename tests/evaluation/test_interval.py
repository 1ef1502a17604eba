import runpy
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from support import ROOT

from boostloss import CostLoss, LogLoss, compare
from boostloss.data.rows import Rows
from boostloss.evaluation.interval import cost_difference_band
from boostloss.evaluation.measure import Measure

STUDY = runpy.run_path(ROOT / "benchmarks" / "intervals.py")
CASES = {case.name: case for case in STUDY["CASES"]}


@pytest.mark.parametrize(
    ("name", "widest"),
    [
        ("ordinary, cost, weights", 1.1),
        ("rare, cost at 0.001", 4.5),
        ("rare, costs by row, one flags more", 1.8),
        ("nested, weights", 2.2),
        ("nested, 2 rows differ", 3.2),
        ("decisions, budget", 1.1),
        ("budget of 5%", 0.6),
        ("groups, 20 of 100", 1.8),
    ],
)
def test_coverage_and_width(name, widest):
    coverage, _, width, _ = STUDY["study"](CASES[name], repeats=200, population=400_000)
    assert coverage >= 0.93
    assert width <= widest


def test_exact_coverage_when_one_model_flags_more_rows():
    """Only the count of positives in the extra rows is random, so coverage is a binomial sum."""
    cutoff, extra, size = 0.01, 400, 2000
    forecasts = {"fewer": np.zeros(size), "more": np.where(np.arange(size) < extra, 0.02, 0)}
    counts, ends = np.arange(80), []
    for count in counts:
        y = (np.arange(size) < count) | (np.arange(size) >= size - 20)
        result = compare(y, forecasts, rule=CostLoss(cutoff))["more"]
        ends.append((result.low, result.high))
    low, high = np.transpose(ends)
    for rate in np.geomspace(1e-4, 0.1, 300):
        truth = extra * (cutoff - rate) / size
        assert stats.binom(extra, rate).pmf(counts) @ ((low <= truth) & (truth <= high)) >= 0.94


@pytest.mark.parametrize("rare", ["positives", "negatives"])
def test_below_twenty_events_it_cannot_tell(rare):
    def compared(events, **options):
        y = (np.arange(500) < events) == (rare == "positives")
        return compare(y, {"poor": np.full(500, 0.5), "good": 0.01 + 0.98 * y}, **options)["good"]

    assert compared(20, rule=LogLoss()).verdict == "better"
    with pytest.warns(UserWarning, match=f"too few {rare}: 19"):
        assert compared(19, rule=LogLoss()).verdict == "cannot tell"
    with pytest.warns(UserWarning, match=f"too few {rare}: 19"):
        assert compared(19, cutoff_range=(0.1, 0.2)).stretches == ((0.1, 0.2, "cannot tell"),)


@pytest.mark.parametrize(
    "options",
    [{"groups": [1] * 200}, {"groups": [1, 2, 3, 4] * 50}, {"sample_weight": [1e4] + [1] * 199}],
)
def test_too_few_independent_draws_give_no_verdict(options):
    forecasts = {"poor": [0.5, 0.5] * 100, "good": [0.1, 0.9] * 100}
    with pytest.warns(UserWarning, match="fewer than 5"):
        report = compare([0, 1] * 100, forecasts, rule=LogLoss(), **options)
    assert "cannot tell" in repr(report)


def test_a_model_may_rule_out_an_outcome_that_does_not_occur():
    forecasts = {"unsure": [0.5, 0.5] * 100, "sure": [0, 0.9] * 100}
    result = compare([0, 1] * 100, forecasts, rule=LogLoss())["sure"]
    assert -1 < result.low < result.difference < result.high < 0


@pytest.mark.parametrize("soft", [False, True])
def test_the_band_is_the_interval_at_each_cutoff(soft):
    case = CASES["ordinary, cost, weights"]
    truth, y, forecasts, options = case.sample(np.random.default_rng(0), 1000)
    pair = {name: q.round(2) for name, q in forecasts.items()}
    y, weight = truth if soft else y, options["sample_weight"]
    cutoffs = np.array([0.001, 0.02, 0.1, 0.3, 0.55, 0.96, 0.999])
    band = cost_difference_band(*(Measure().rows(y, q, weight) for q in pair.values()), cutoffs)
    with warnings.catch_warnings(action="ignore"):
        results = [compare(y, pair, rule=CostLoss(c), sample_weight=weight) for c in cutoffs]
    expected = [(r["second"].difference, r["second"].low, r["second"].high) for r in results]
    assert_allclose(np.transpose(band), expected, rtol=1e-3 if soft else 1e-9, atol=1e-12)


def test_the_standard_error_against_scipy():
    values = np.random.default_rng(0).normal(size=60)
    assert Rows(values).standard_error(values) == pytest.approx(stats.sem(values))
    assert 1e200 * Rows(values).standard_error(values / 1e200) == pytest.approx(stats.sem(values))
    weight = np.tile([1.0, 2, 5], 20)
    group_means = np.average(values.reshape(20, 3), axis=1, weights=weight[:3])
    rows = Rows(values, weight, groups=2 * (np.arange(60) // 3))
    assert rows.standard_error(values) == pytest.approx(stats.sem(group_means))
