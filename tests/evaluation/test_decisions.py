"""Reports on decisions: those already made, their rates, and the remark on miscalibration."""

import pickle
import runpy

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import confusion_matrix
from sklearn.model_selection import KFold, cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import ROOT

from boostloss import (
    CostLoss,
    LogLoss,
    TailoredLinearClassifier,
    compare,
    compare_estimators,
    datasets,
    decide,
    scorer,
)

GENERATOR = np.random.default_rng(0)
MARGIN = GENERATOR.normal(-2.5, 1.5, 4000)
TRUTH, X = expit(MARGIN), MARGIN[:, None]
Y = GENERATOR.random(len(TRUTH)) < TRUTH
AMOUNT, WEIGHT = GENERATOR.lognormal(2, 1.5, (2, len(Y)))
TODAY = GENERATOR.normal(MARGIN) > -1.5
INFLATED = expit(MARGIN + np.log(20))
CHECKS = {"fp": 5, "tp": 5, "fn": AMOUNT}  # Checking a payment of under 5 never pays.


def rates(flags, weight=None):
    (tn, fp), (fn, tp) = confusion_matrix(Y, flags, sample_weight=weight)
    return pytest.approx([(tp + fp) / (tn + fp + fn + tp), tp / (tp + fn), fp / (fp + tn)])


def rates_of(result):
    return [result.flag_rate, result.recall, result.false_positive_rate]


@pytest.mark.parametrize(
    "today",
    [
        *(TODAY.astype(dtype) for dtype in (bool, np.uint8, int, np.float32, float, object)),
        *(pd.Series(TODAY.astype(int)).astype(dtype) for dtype in ("boolean", "Int8", "category")),
        TODAY.tolist(),
        TODAY[:, None],
        pl.Series(TODAY),
    ],
)
def test_decisions_are_priced_as_they_were_made(today):
    report = compare(Y, {"today": today, "all": np.ones(len(Y)), "new": TRUTH}, **CHECKS)
    assert report["today"].mean == pytest.approx(np.where(TODAY, 5, Y * AMOUNT).mean())
    assert rates_of(report["today"]) == rates(TODAY)
    assert (report["all"].mean, report["all"].flag_rate) == (5, 1)


def test_an_estimator_that_only_decides_is_priced_alike():
    everyone = DummyClassifier(strategy="constant", constant=1)
    models = {"all": everyone, "logistic": LogisticRegression()}
    assert compare_estimators(models, X, 1 * Y, cv=2, **CHECKS)["all"].mean == 5
    assert scorer()(everyone.fit(X, 1 * Y), X, Y, **CHECKS) == -5


@pytest.mark.parametrize("costs", [{}, {"cutoff": 0.1}, CHECKS], ids=["alone", "cutoff", "costs"])
def test_decisions_that_overspend_are_marked_and_not_cut(costs):
    forecasts, spent = {"<today>": TODAY, "new": TRUTH}, int(TODAY.sum())
    over, within = (compare(Y, forecasts, budget=limit, **costs) for limit in (spent - 1, spent))
    assert over["<today>"].mean == within["<today>"].mean
    assert over["<today>"].flag_rate == pytest.approx(TODAY.mean())
    assert over.to_frame()["over_budget"].tolist() == [True, False]
    assert "baseline (over budget)" in repr(over)
    assert "&lt;today&gt; overspends" in over._repr_html_()
    assert within["<today>"].over_budget is False
    assert "over budget" not in repr(within)


@pytest.mark.parametrize("weight", [None, WEIGHT])
@pytest.mark.parametrize(
    "decision",
    [{"cutoff": 0.2}, {"fp": 1, "fn": 9}, CHECKS, {"budget": 0.1}, {"cutoff": 0.6, "budget": 0.1}],
)
def test_every_row_gives_the_rates_of_its_decisions(decision, weight):
    forecasts = {"true": TRUTH, "useless": INFLATED[::-1], "today": TODAY}
    report = compare(Y, forecasts, sample_weight=weight, **decision)
    flags = decide(TRUTH, **decision), decide(INFLATED[::-1], **decision), TODAY
    table = report.to_frame()[["flag_rate", "recall", "false_positive_rate"]]
    assert table.to_numpy().tolist() == [rates(each, weight) for each in flags]
    heading, *_, last = repr(report).split("\n\n")[0].splitlines()[1:]
    assert heading.endswith("flag rate  recall  precision  false-positive rate")
    shown = [*last.split()[-4:-2], last.split()[-1]]
    assert shown == [f"{rate:.1%}" for rate in rates_of(report["today"])]
    assert report == pickle.loads(pickle.dumps(report))


def test_a_rule_has_no_rates_and_a_class_without_rows_has_none():
    report = compare(Y, {"true": TRUTH, "inflated": INFLATED}, rule=LogLoss())
    assert rates_of(report["true"]) == [None] * 3
    assert report.to_frame().columns[-1] == "verdict"
    with pytest.warns(UserWarning, match="too few positives"):
        report = compare([0] * 9999, {"a": [0] * 9999, "b": [1] + [0] * 9998}, cutoff=0.3)
    assert np.isnan(report["b"].recall)
    assert repr(report).split()[-3:] == ["0.010%", "0.0%", "0.010%"]


def test_a_cutoff_is_its_cost_loss():
    pair, rule = {"true": TRUTH, "today": TODAY}, CostLoss(0.2)
    assert compare(Y, pair, cutoff=0.2) == compare(Y, pair, rule=rule)
    assert compare(Y, pair, cutoff=0.2, budget=99) == compare(Y, pair, rule=rule, budget=99)
    models, cv = {"prior": DummyClassifier(), "logistic": LogisticRegression()}, KFold(4)
    result = compare_estimators(models, X, Y, cutoff=0.2, cv=cv)["logistic"]
    flags = cross_val_predict(models["logistic"], X, Y, cv=cv, method="predict_proba")[:, 1] > 0.2
    assert result.mean == pytest.approx(np.where(flags, 0.2 * ~Y, 0.8 * Y).mean())
    assert rates_of(result) == rates(flags)
    scores = cross_val_score(models["logistic"], X, Y, cv=cv, scoring=scorer(cutoff=0.2))
    assert -scores == pytest.approx(result.split_costs)


def test_a_cutoff_reaches_the_classifiers_that_state_no_decision():
    features, y, _ = datasets.make_fanning_contours(4000, random_state=0)
    aimed = TailoredLinearClassifier(cutoff=0.2, pos_label=0, l2=0)
    models = {
        "aimed": aimed,
        "open": make_pipeline(StandardScaler(), TailoredLinearClassifier(l2=0)),
        "own": TailoredLinearClassifier(cutoff=0.8, pos_label=0, l2=0),
    }
    report = compare_estimators(models, features, 1 - y, cutoff=0.2, cv=2)
    assert report["open"].mean == report["aimed"].mean < report["own"].mean


@pytest.mark.parametrize(
    "call",
    [
        lambda **options: compare(Y, {"a": TRUTH, "b": TODAY}, **options),
        lambda **options: compare_estimators(
            dict.fromkeys("ab", DummyClassifier()), X, Y, **options
        ),
        scorer,
    ],
)
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cutoff": 0.2, "fp": 1, "fn": 4}, "cutoff or costs"),
        ({"cutoff": 0.2, "tp": 1}, "cutoff or costs"),
        ({"cutoff": 0.2, "rule": LogLoss()}, "cutoff or a rule"),
        ({"cutoff": 0}, "strictly between"),
    ],
)
def test_a_decision_is_stated_once(call, options, message):
    with pytest.raises(ValueError, match=message):
        call(**options)


@pytest.mark.parametrize(
    "decision", [{"cutoff": 0.1}, {"fp": 1, "fn": 9}, CHECKS, {"cutoff_range": (0.05, 0.2)}]
)
def test_miscalibration_is_named_with_the_cost_that_calibration_gives(decision):
    report = compare(Y, {"inflated\n": INFLATED, "true": TRUTH, "today": TODAY}, **decision)
    inflated, true, today = report.values()
    assert inflated.calibrated_mean == pytest.approx(true.mean, rel=0.03)
    assert true.calibrated_mean is today.calibrated_mean is None
    remark = repr(report).splitlines()[-1]
    assert remark.startswith(r"inflated\n is miscalibrated")
    assert f"{inflated.calibrated_mean:.4g} instead of {inflated.mean:.4g}" in remark
    assert remark in report._repr_html_()


def test_miscalibration_that_changes_no_decision_is_not_named():
    steep = expit(4 * (MARGIN + np.log(9)) - np.log(9))
    assert "calibrat" not in repr(compare(Y, {"steep": steep, "today": TODAY}, cutoff=0.1))
    assert "calibrat" not in repr(compare(Y, {"inflated": INFLATED, "today": TODAY}, budget=0.1))


def test_calibration_keeps_the_order_even_of_a_forecast_that_is_upside_down():
    report = compare(Y, {"none": 0 * Y, "upside down": 1 - TRUTH}, cutoff=0.5)
    assert report["upside down"].calibrated_mean == pytest.approx(report["none"].mean)
    assert "upside down flags negatives more often than positives" in repr(report)


def test_class_weights_are_named_over_splits_too():
    weighted = LogisticRegression(class_weight={False: 1, True: 20})
    report = compare_estimators(
        {"plain": LogisticRegression(), "weighted": weighted}, X, Y, cutoff=0.1
    )
    assert report["plain"].calibrated_mean is None
    assert report["weighted"].calibrated_mean == pytest.approx(report["plain"].mean, rel=0.03)


STUDY = runpy.run_path(ROOT / "benchmarks" / "miscalibration.py")


@pytest.mark.parametrize(
    ("name", "least", "most"),
    [
        ("calibrated, weak", 0, 0.03),
        ("calibrated, weak, groups", 0, 0.03),
        ("harmless: too sure, but right at the cutoff", 0, 0.05),
        ("class weight of 5", 0.75, 1),
        ("squeezed between 0.45 and 0.55", 0.9, 1),
    ],
)
def test_how_often_500_rows_draw_the_remark(name, least, most):
    case = next(case for case in STUDY["CASES"] if case.name == name)
    assert least <= STUDY["study"](case, size=500, repeats=100)[0] <= most


@given(
    values=st.lists(st.floats(0, 1), min_size=1, max_size=4),
    positives=st.lists(st.integers(20, 180), min_size=4, max_size=4),
    scale=st.sampled_from([1e-100, 1, 1e100]),
)
@pytest.mark.filterwarnings("ignore:Too few rows differ")
def test_no_calibrated_cost_is_below_the_best_in_hindsight(values, positives, scale):
    """With a few distinct forecasts, however extreme, that best is one action for each."""
    forecast = np.repeat(values, 200)
    y = np.concatenate([np.arange(200) < count for count in positives[: len(values)]])
    options = {"cutoff": 0.3, "sample_weight": np.full(len(y), scale)}
    result = compare(y, {"none": 0 * y, "model": forecast}, **options)["model"]
    best = np.mean(
        [min(0.3 * (200 - count), 0.7 * count) / 200 for count in positives[: len(values)]]
    )
    assert result.calibrated_mean is None or best - 1e-9 <= result.calibrated_mean < result.mean
