import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression

from boostloss import (
    BetaLoss,
    CostLoss,
    TailoredLinearClassifier,
    compare,
    compare_estimators,
    cost_curve,
    decompose,
    plots,
    scorecard,
)
from boostloss.datasets import make_fanning_contours

X, Y, Q = make_fanning_contours(20_000, random_state=0)
AWKWARD = "_costs $\\frac{ 5$\x1b"  # Legends hide it, it is bad mathematics, and it has no glyph.
FORECASTS = {"plain": Q**1.5, AWKWARD: Q}
LOSS, COST = BetaLoss(6, 14), CostLoss(0.3)


def split_report():
    models = {"plain": DummyClassifier(), AWKWARD: LogisticRegression()}
    return compare_estimators(models, X[:500], Y[:500], rule=COST)


def card():
    frame = pd.DataFrame(X[:500], columns=["plain", AWKWARD])
    return scorecard(TailoredLinearClassifier(BetaLoss(0, 0)).fit(frame, Y[:500]))


PLOTS = {
    "scorecard": lambda ax: plots.plot_scorecard(card(), ax=ax),
    "budget_gain": lambda ax: plots.plot_budget_gain(Y, FORECASTS, budget=0.05, ax=ax),
    "weights": lambda ax: plots.plot_weights({AWKWARD: LOSS, "log": BetaLoss(0, 0)}, ax=ax),
    "partial_losses": lambda ax: plots.plot_partial_losses(LOSS, ax=ax),
    "expected_loss": lambda ax: plots.plot_expected_loss(COST, ax=ax),
    "cost_curves": lambda ax: plots.plot_cost_curves(
        {name: cost_curve(Y, q) for name, q in FORECASTS.items()}, cutoff=0.3, ax=ax
    ),
    "cost_difference": lambda ax: plots.plot_cost_difference(Y, FORECASTS, cutoff=0.3, ax=ax),
    "reliability": lambda ax: plots.plot_reliability(
        {name: decompose(Y, q, LOSS) for name, q in FORECASTS.items()}, cutoff=0.3, ax=ax
    ),
    "comparison": lambda ax: plots.plot_comparison(compare(Y, FORECASTS, rule=COST), ax=ax),
    "split_costs": lambda ax: plots.plot_split_costs(split_report(), AWKWARD, ax=ax),
}


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.mark.parametrize("name", [name.removeprefix("plot_") for name in plots.__all__])
def test_renders_with_labels_the_cutoff_and_few_points(name):
    _, given = plt.subplots()
    assert PLOTS[name](given) is given
    ax = PLOTS[name](None)
    ax.figure.canvas.draw()
    assert all([ax.get_xlabel(), ax.get_ylabel()])
    assert max(len(line.get_xdata()) for line in ax.lines) < 2000
    if name not in ("budget_gain", "comparison", "scorecard", "split_costs"):
        assert any(np.array_equal(line.get_xdata(), [0.3, 0.3]) for line in ax.lines)
    if name not in ("partial_losses", "expected_loss"):
        assert any("_costs" in text.get_text() for text in ax.findobj(plt.Text))


def test_draws_the_right_numbers():
    cutoffs, difference = PLOTS["cost_difference"](None).lines[1].get_data()
    assert_allclose(
        difference, cost_curve(Y, Q)(cutoffs) - cost_curve(Y, Q**1.5)(cutoffs), atol=1e-12
    )
    t, weight = plots.plot_weights(BetaLoss(3001, 7001)).lines[0].get_data()
    assert t[weight.argmax()] == pytest.approx(0.3, abs=1e-3)


def test_wrong_results_are_named():
    with pytest.raises(ValueError, match="compare_estimators"):
        plots.plot_split_costs(compare(Y, FORECASTS, rule=COST), AWKWARD)
    with pytest.raises(TypeError, match="cost_curve"):
        plots.plot_cost_curves(FORECASTS)


@pytest.mark.parametrize(
    "name", ["weights", "cost_curves", "cost_difference", "reliability", "budget_gain"]
)
def test_legends_survive_a_second_plot_and_a_move(name):
    def names(legend):
        return [text.get_text().lstrip("\N{ZERO WIDTH SPACE}") for text in legend.get_texts()]

    ax = PLOTS[name](None)
    first = names(ax.get_legend())
    models = [each for each in first if not each.startswith(("cutoff", "calibrated", "budget"))]
    assert any(each.startswith("_costs") for each in models)
    PLOTS[name](ax)
    assert names(ax.get_legend()) == names(ax.legend(loc="upper left")) == first + models
    ax.figure.canvas.draw()
    colours = [line.get_color() for line in ax.get_legend().get_lines()]
    assert len(set(colours) - {"0.45"}) == 2 * len(models)


def test_a_second_report_goes_below_the_first():
    ax = plots.plot_comparison(compare(Y, {"old": Q**2, "one": Q}, rule=COST))
    plots.plot_comparison(compare(Y, {"old": Q**2, "two": Q**3}, rule=COST), ax=ax)
    assert [label.get_text() for label in ax.get_yticklabels()] == ["one", "two"]


@pytest.mark.parametrize("with_costs", [False, True])
def test_the_gain_at_each_budget_is_what_compare_reports(with_costs):
    options = {"sample_weight": 1 + X[:, 1]}
    if with_costs:
        options |= {"fp": 5, "fn": 30 * X[:, 0], "tp": 2}
    pair = {"coarse": Q.round(1), "noise": X[::-1, 0]}
    counts, gains = plots.plot_budget_gain(Y, pair, **options).lines[0].get_data()
    for place in (30, 200, 450):
        report = compare(Y, pair, budget=int(counts[place]), **options)
        unit = 1 if with_costs else report.no_model_cost
        assert gains[place] == pytest.approx(report["coarse"].saving_over_no_model / unit, rel=0.01)


@pytest.mark.parametrize(("cutoff", "shown"), [(0.002, (0, 0.01)), (0.98, (0.9, 1)), (0.1, (0, 1))])
def test_plots_zoom_in_on_a_cutoff_near_an_end(cutoff, shown):
    loss = BetaLoss.from_cutoff(cutoff)
    for ax in [
        plots.plot_cost_curves(cost_curve(Y, Q), cutoff=cutoff),
        plots.plot_cost_difference(Y, FORECASTS, cutoff=cutoff),
        plots.plot_reliability(decompose(Y, Q, LOSS), cutoff=cutoff),
        plots.plot_weights([loss, BetaLoss(0, 0)]),
        plots.plot_partial_losses(loss),
        plots.plot_expected_loss(loss),
    ]:
        assert ax.get_xlim() == pytest.approx(shown)
        curves = [line.get_xydata() for line in ax.lines if len(line.get_xdata()) > 2]
        x, y = np.concatenate(curves).T
        heights, (bottom, top) = y[(shown[0] <= x) & (x <= shown[1])], ax.get_ylim()
        assert len(heights) > 100
        assert bottom <= heights.min() < heights.max() <= top
        assert np.ptp(heights) > 0.1 * (top - bottom)


def test_a_zoom_gives_way_to_what_lies_outside_it():
    curve = cost_curve(Y, Q)
    ax = plots.plot_cost_curves(curve, cutoff=0.02)
    assert ax.get_ylim()[1] < 0.5 * curve(0.5)
    assert plots.plot_cost_curves(curve, ax=ax).get_xlim() == (0, 0.1)
    assert plots.plot_cost_curves(curve, cutoff=0.3, ax=ax).get_xlim() == (0, 1)
    assert ax.get_ylim()[1] > curve(0.5)
    assert plots.plot_expected_loss(CostLoss(0.02), etas=[0.01, 0.5]).get_xlim() == (0, 1)


def test_decisions_are_one_point_at_what_they_spend_and_gain():
    today, costs = Q > 0.4, {"fp": 5, "tp": 5, "fn": 30 * X[:, 1]}
    pair = {"model": Q, "today": today}
    ax = plots.plot_budget_gain(Y, pair, budget=0.05, **costs)
    assert_allclose(
        ax.lines[1].get_xydata(), [[today.sum(), np.mean(today * (Y * costs["fn"] - 5))]]
    )
    assert ax.get_xlim()[1] >= today.sum()
    ax = plots.plot_comparison(compare(Y, pair, budget=0.05, **costs))
    assert ax.get_yticklabels()[0].get_text() == "today (over budget)"
