"""The cost of a short card's decisions beside optbinning's and an EBM's, and against its length.

pip install optbinning interpret-core, then: python benchmarks/cards.py [names of data sets]
Each result is saved, so a run can be stopped and resumed.
"""

import sys
import warnings
from itertools import product
from pathlib import Path

import pandas as pd
from card_data import DESIGN, KEPT_ASIDE
from card_peers import CUTOFFS, MAX_FEATURES, MIN_BIN_SHARE, PEERS, cost, peer_result, split
from tables import cached, markdown

import boostloss

SEEDS = range(3)
LENGTHS = (5, 10, 20, 40)  # Those other than 20 are measured on the first split only.
FIGURE = Path(__file__).parents[1] / "docs" / "card-length.png"


def short_card(cutoff, max_splits=20, loss="auto"):
    return boostloss.ScorecardClassifier(
        cutoff=cutoff,
        max_splits=max_splits,
        max_features=MAX_FEATURES,
        min_bin_share=MIN_BIN_SHARE,
        loss=boostloss.LogLoss() if loss == "log-loss" else loss,
    )


def run_card(loss, max_splits, name, seed, cutoff):
    X, X_test, y, y_test = split(name, seed)
    model = short_card(cutoff, max_splits, loss).fit(X, y)
    with warnings.catch_warnings(action="ignore"):  # What it warns of is recorded below.
        points = boostloss.scorecard(model).scaled()
    predicted = model.predict(X_test)
    return {
        "cost": cost(y_test, predicted, cutoff),
        "splits": model.n_splits_,
        "tailored": model.report_.tailored,
        "changed": float((points.flag(X_test) != predicted).mean()),
        "off": bool(points.bands().off.any()),
    }


def results(names):
    lines = []
    for name, seed, cutoff in product(names, SEEDS, CUTOFFS):
        case = {"name": name, "cutoff": cutoff, "seed": seed}
        for peer in PEERS:
            result = peer_result(peer, name, seed)
            lines.append(case | result | {"model": peer, "cost": result["cost"][str(cutoff)]})
        for loss, length in product(("log-loss", "auto"), LENGTHS if seed == 0 else [20]):
            result = cached("cards", run_card, loss, length, name, seed, cutoff)
            lines.append(case | result | {"model": f"{loss} {length}"})
    return pd.DataFrame(lines)


def ratios(table, baseline="optbinning"):
    """Each case is a data set and a cutoff, with its costs averaged over the splits."""
    costs = table.pivot_table("cost", ["name", "cutoff"], "model", sort=False)
    return costs.div(costs[baseline], axis=0)


def summary(table):
    over = {
        name: ratios(table, name) for name in ("optbinning", "optbinning-6", "log-loss 20", "ebm")
    }
    pairs = [("auto 20", baseline) for baseline in over]
    pairs += [("log-loss 20", "optbinning"), ("ebm", "optbinning")]
    lines = {f"{model} over {baseline}": over[baseline][model] for model, baseline in pairs}
    return pd.DataFrame(lines).agg(["median", "mean", "min", "max"]).T.map("{:.3f}".format)


def plot_length(table):
    import matplotlib.pyplot as plt

    first = table.query("seed == 0")
    points = pd.DataFrame(
        {"cost": ratios(first).mean(), "splits": first.groupby("model").splits.median()}
    )
    figure, ax = plt.subplots(figsize=(6.4, 3.8), layout="constrained")
    curves = {
        "ScorecardClassifier": [f"auto {length}" for length in LENGTHS],
        "with log-loss only": [f"log-loss {length}" for length in LENGTHS],
        "optbinning: 3, 6 and any number of bins": ["optbinning-3", "optbinning-6", "optbinning"],
    }
    for (label, models), marker in zip(curves.items(), "os^", strict=True):
        ax.plot(points.splits[models], points.cost[models], marker=marker, label=label)
    label = f"EBM, with all features and {points.splits['ebm']:.0f} splits"
    ax.axhline(points.cost["ebm"], color="0.4", linestyle="--", label=label)
    ax.set(xlabel="Splits on the card (median)", ylabel="Test cost over optbinning's (mean)")
    ax.legend(frameon=False)
    figure.savefig(FIGURE, dpi=110)
    return points.round(3)


def main():
    if chosen := sys.argv[1:]:
        results(chosen)
        return
    tables = {"Kept aside": results(KEPT_ASIDE), "Design": results(DESIGN)}
    for title, table in tables.items():
        by_case = ratios(table)[["log-loss 20", "auto 20", "ebm"]].unstack(sort=False)
        by_case.columns = [f"{model} at {cutoff}" for model, cutoff in by_case.columns]
        print(title, markdown(summary(table)), markdown(by_case.map("{:.3f}".format)), sep="\n\n")
    table = pd.concat(tables.values())
    cards = table.query("model in ('auto 20', 'log-loss 20')").astype(
        {"tailored": float, "off": float}
    )
    print(cards.groupby(["model", "tailored"]).agg({"off": ["size", "mean"]}))
    changed = cards.query("model == 'auto 20'").changed
    print(
        f"Whole points change: {changed.agg(['median', 'max'])}\nover 1%: {(changed > 0.01).sum()}"
    )
    print(plot_length(table))


if __name__ == "__main__":
    main()
