import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from lightgbm import LGBMClassifier
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import expit
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import logistic_data

from boostloss import (
    BetaLoss,
    BrierScore,
    CostLoss,
    LogLoss,
    TailoredClassifier,
    TailoredLinearClassifier,
    compare,
    compare_estimators,
    scorer,
)
from boostloss.evaluation._forecasts import checked_rows
from boostloss.evaluation.comparison import cost_difference_band

COST = CostLoss(0.3)


def simulate(size, seed=0):
    generator = np.random.default_rng(seed)
    margin = generator.normal(-1, 1.5, size)
    noises = {"rough": 1.0, "sharp": 0.3, "noisy": 3.0, "twin": 1.0}
    forecasts = {name: expit(generator.normal(margin, noise)) for name, noise in noises.items()}
    return generator.binomial(1, expit(margin)), forecasts, generator.lognormal(0, 1, size)


Y, FORECASTS, WEIGHT = simulate(5000)


def test_verdicts_and_a_paired_t_interval():
    report = compare(Y, FORECASTS, rule=BrierScore())
    verdicts = [result.verdict for result in report.values()]
    assert verdicts == ["baseline", "better", "worse", "no detectable difference"]
    sharp, rough = (BrierScore()(Y, FORECASTS[name]) for name in ("sharp", "rough"))
    interval = stats.ttest_rel(sharp, rough).confidence_interval()
    assert_allclose([report["sharp"].low, report["sharp"].high], interval, rtol=1e-3)
    assert report["sharp"].saving == pytest.approx(1 - sharp.mean() / rough.mean())


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("rule", [COST, LogLoss()], ids=repr)
def test_coverage(rule, weighted):
    y, forecasts, _ = simulate(2_000_000)
    truth = (rule(y, forecasts["sharp"]) - rule(y, forecasts["rough"])).mean()
    covered = []
    with warnings.catch_warnings(action="ignore"):
        for seed in range(1500):
            y, forecasts, weight = simulate(800, seed + 1)
            pair = {name: forecasts[name] for name in ("rough", "sharp")}
            result = compare(y, pair, rule=rule, sample_weight=weight if weighted else None)[
                "sharp"
            ]
            covered.append(result.low <= truth <= result.high)
    assert 0.93 <= np.mean(covered) <= 0.97


def test_costs_are_reported_in_money():
    report = compare(Y, FORECASTS, fp=30, fn=70, baseline="twin", sample_weight=WEIGHT)
    flagged = FORECASTS["sharp"] > 0.3
    bill = np.average(30 * (flagged & (Y == 0)) + 70 * (~flagged & (Y == 1)), weights=WEIGHT)
    assert report["sharp"].mean == pytest.approx(bill)
    assert report.to_frame().loc["sharp", "difference"] == pytest.approx(bill - report["twin"].mean)


@pytest.mark.parametrize("loss", [BetaLoss(200, 460), BetaLoss(3000, 7000)], ids=repr)
def test_tiny_losses_still_compare(loss):
    result = compare(Y, FORECASTS, rule=loss)["sharp"]
    assert result.low < result.difference < result.high < 0


@pytest.mark.parametrize("changed", [0, 5])
def test_warns_when_few_rows_differ(changed):
    other = np.append(1 - FORECASTS["rough"][:changed], FORECASTS["rough"][changed:])
    with pytest.warns(UserWarning, match="Too few rows differ"):
        compare(Y, {"rough": FORECASTS["rough"], "other": other}, rule=COST)


def test_frames_of_forecasts():
    for frame in (pd.DataFrame(FORECASTS), pl.DataFrame(FORECASTS)):
        assert compare(Y, frame, rule=COST) == compare(Y, FORECASTS, rule=COST)


def test_names_stay_text():
    report = compare(Y, {"<script>": FORECASTS["rough"], "a\nb": FORECASTS["sharp"]}, rule=COST)
    assert "&lt;script&gt;" in report._repr_html_()
    assert len(repr(report).splitlines()) == 4


@pytest.mark.parametrize(
    ("forecasts", "options", "message"),
    [
        (FORECASTS, {}, "either rule"),
        (FORECASTS, {"rule": COST, "fp": 1, "fn": 1}, "either rule"),
        (FORECASTS, {"rule": COST, "baseline": "best"}, "not one of the models"),
        ({"one": Y}, {"rule": COST}, "at least two"),
        (FORECASTS | {"raw": 2.0 * Y}, {"rule": COST}, "'raw'.*margins"),
        (FORECASTS | {"short": Y[1:]}, {"rule": COST}, "Lengths differ"),
        (FORECASTS | {"sure": 1 - Y}, {"rule": LogLoss()}, "'sure' has an infinite loss"),
    ],
)
def test_bad_input_is_named(forecasts, options, message):
    with pytest.raises(ValueError, match=message):
        compare(Y, forecasts, **options)


def test_the_band_along_the_curve_is_the_interval_at_each_cutoff():
    pair, cutoffs = (
        {name: FORECASTS[name].round(1) for name in ("rough", "sharp")},
        [0.1, 0.3, 0.55],
    )
    band = cost_difference_band(
        *(checked_rows(Y, q, WEIGHT) for q in pair.values()), np.array(cutoffs)
    )
    for cutoff, (mean, low, high) in zip(cutoffs, np.transpose(band), strict=True):
        result = compare(Y, pair, rule=CostLoss(cutoff), sample_weight=WEIGHT)["sharp"]
        assert mean == pytest.approx(result.difference)
        assert high - low == pytest.approx(result.high - result.low, rel=0.1)


MODELS = {
    "prior": DummyClassifier(),
    "logistic": make_pipeline(StandardScaler(), LogisticRegression()),
}


def test_estimators_share_splits_and_get_a_corrected_interval(capsys):
    X, y, _ = logistic_data(600)
    labels, cv = np.where(y, "bad", "good"), KFold(6)
    report = compare_estimators(
        MODELS, pd.DataFrame(X), labels, rule=COST, pos_label="bad", cv=cv, n_jobs=2, progress=True
    )
    assert "12/12" in capsys.readouterr().err
    costs = [
        -cross_val_score(model, X, y, scoring=scorer(COST), cv=cv) for model in MODELS.values()
    ]
    assert_allclose([result.split_costs for result in report.values()], costs)
    error = np.sqrt((1 / 6 + 1 / 5) * np.var(costs[1] - costs[0], ddof=1))
    result = report["logistic"]
    assert result.high - result.difference == pytest.approx(stats.t(5).ppf(0.975) * error)
    assert result.verdict == "better"


def test_estimators_get_weights_and_the_same_splits_each_time():
    X, y, _ = logistic_data(600)
    weight = np.where(y, 1.0, 20.0)
    first, second = (
        compare_estimators(MODELS, X, y, fp=3, fn=7, sample_weight=weight) for _ in "12"
    )
    assert first["prior"].mean == pytest.approx(7 * np.average(y, weights=weight), rel=0.01)
    assert_array_equal(first["logistic"].split_costs, second["logistic"].split_costs)


def test_groups_do_not_leak():
    from sklearn.neighbors import KNeighborsClassifier

    X, y, _ = logistic_data(200)
    groups, models = np.tile(np.arange(200), 3), MODELS | {"memory": KNeighborsClassifier(1)}
    report = compare_estimators(models, X[groups], y[groups], rule=COST, groups=groups)
    assert report["memory"].mean > report["logistic"].mean


def test_groups_reach_a_classifiers_own_validation():
    X, y, _ = logistic_data(300)
    tailored = TailoredClassifier(LGBMClassifier(n_estimators=3), cutoff=0.3, cv=GroupKFold(2))
    models = MODELS | {"tailored": make_pipeline(StandardScaler(), tailored)}
    report = compare_estimators(models, X, y, rule=COST, groups=np.arange(300) // 3, cv=2)
    assert len(report["tailored"].split_costs) == 2


def test_a_nested_pos_label_decides_which_class_is_judged():
    X, y, _ = logistic_data()
    model = make_pipeline(StandardScaler(), TailoredLinearClassifier(cutoff=0.3, pos_label=0))
    own = cross_val_score(model, X, y, cv=KFold(2))
    assert_allclose(cross_val_score(model, X, y, cv=KFold(2), scoring=scorer(COST)), own)
    report = compare_estimators(MODELS | {"own": model}, X, y, rule=COST, cv=KFold(2))
    assert_allclose(report["own"].split_costs, -own)


def test_several_classes():
    X, y, _ = logistic_data(600)
    y = y + (X[:, 4] > 0)
    tables = {name: clone(model).fit(X, y).predict_proba(X) for name, model in MODELS.items()}
    assert compare(y, tables, rule=LogLoss())["logistic"].verdict == "better"
    assert compare_estimators(MODELS, X, y, rule=BrierScore())["logistic"].verdict == "better"
