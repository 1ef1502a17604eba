"""When does tailoring pay? Prints the tables of docs/results.md.

Finished cells are kept in benchmarks/results/, so a stopped run resumes. Delete that folder after
changing the code.
"""

import argparse
import warnings
from itertools import product

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from methods import CLASSES, PEERS, Task, auto, log_loss
from real_data import HELD_OUT, REAL
from scipy import special
from tables import cached, markdown, split_rows
from tqdm import tqdm

from boostloss import CostLoss, datasets, metric
from boostloss.selection.aim import judging_loss

SIMULATIONS = {
    "changing roles": datasets.make_changing_roles,
    "fanning": datasets.make_fanning_contours,
}
GROUPS = {"development": REAL, "held out": HELD_OUT, "simulation": SIMULATIONS}
RARE_BUT_MANY = ("bank", "credit")  # Under 15% positive, yet over 5,000 positives: fit for c=0.02.
CELL = ["group", "class", "data", "cutoff"]


def decile_error(y, q):
    return np.mean([abs((q - y)[rows].mean()) for rows in np.array_split(np.argsort(q), 10)])


def fewer_trees(task, outcome, baseline, tailored):
    """The baseline's rounds over the tailored model's, to reach the baseline's least test cost."""
    judge, rows = metric(judging_loss(task.cutoff)), slice(10_000)

    def curve(booster):
        rounds, margins = task.staged_margins(booster, task.X_test[rows])
        return rounds, np.array([judge(outcome[rows], margin) for margin in margins])

    (rounds, costs), (own_rounds, own_costs) = curve(baseline), curve(tailored)
    reached = own_rounds[own_costs <= costs.min() * (1 + 1e-9)]
    return float(rounds[costs.argmin()] / reached[0]) if len(reached) else 0.0


def run_cell(most_rows, seed, host, name, cutoff, model_class):
    group = next(group for group, members in GROUPS.items() if name in members)
    if group == "simulation":  # It is scored against the true probabilities.
        X, y, outcome = SIMULATIONS[name](most_rows + 40_000, random_state=seed)
        signs = ()
    else:
        X, y, signs = GROUPS[group][name]()
        outcome = y
    if model_class == "monotone" and not any(signs):
        return []
    fit, validate, test = split_rows(len(y), seed, most_rows)
    signs, outcome = signs if model_class == "monotone" else None, outcome[test]
    training, validation = (X[fit], y[fit]), (X[validate], y[validate])
    task = Task(host, CLASSES[model_class], signs, cutoff, training, validation, X[test])
    plain, ours, cost = log_loss(task), auto(task), CostLoss(cutoff)
    plain_q, our_q = special.expit(task.margin(plain, X[test])), ours.predict_proba(X[test])[:, 1]
    costs = {"auto": cost(outcome, our_q)}
    if seed == 0 and group == "held out" and model_class != "monotone":
        costs |= {method: cost(outcome, decide(task)) for method, decide in PEERS.items()}

    raw_q = special.expit(task.staged_margins(ours.booster_, X[test], stages=1)[1][-1])
    about = dict(zip(CELL, (group, model_class, name, cutoff), strict=True)) | {
        "tailored": ours.report_.tailored,
        "errors": float(np.sum((plain_q > cutoff) != (outcome > 0.5)) * len(fit) / len(test)),
        "decile error, log-loss": decile_error(outcome, plain_q),
        "decile error, auto": decile_error(outcome, raw_q),
        "decile error, auto calibrated": decile_error(outcome, our_q),
        "decisions changed": int(np.sum((raw_q > cutoff) != (our_q > cutoff))),
    }
    if model_class == "additive" and ours.report_.tailored:
        about["fewer trees"] = fewer_trees(task, outcome, task.booster(plain), ours.booster_)
    # On real data the least possible cost counts as zero. On simulations this leaves the excess.
    baseline, least = cost(outcome, plain_q), cost(outcome, outcome).mean()
    unit = baseline.mean() - least
    return [
        about
        | {"host": host, "seed": seed, "method": method, "baseline": unit}
        | {"ratio": (own.mean() - least) / unit}
        | {"half_width": 1.96 * np.std(own - baseline) / np.sqrt(len(own)) / unit}
        for method, own in costs.items()
    ]


def quietly(*cell):
    with warnings.catch_warnings(action="ignore"):  # The hosts' notes on their own wrappers.
        return cached("tailoring", run_cell, *cell)


def with_interval(rows):
    """Data sets are independent. Within one, half-widths are averaged, as its cells share rows."""
    by_data = rows.groupby(level=0)
    shares = by_data.size() / len(rows)
    half_width = np.linalg.norm(shares * by_data.half_width.mean())
    return f"{rows.ratio.mean():.3f} ± {half_width:.3f}"


def report(results):
    results = results.set_index(results.data.to_numpy())  # for with_interval
    real = results[results.group != "simulation"]
    own, groups = real[real.method == "auto"], ["group", "class"]
    extremes = own.groupby(CELL).ratio.mean().groupby(groups).agg(best="min", worst="max")
    summary = pd.DataFrame({"mean": own.groupby(groups).apply(with_interval)})
    summary = summary.join(extremes.map("{:.3f}".format))
    summary["tailored"] = own.groupby(groups).tailored.mean().map("{:.0%}".format)
    peers = real[(real.seed == 0) & (real.group == "held out") & (real["class"] != "monotone")]

    by_data = own.pivot_table("ratio", ["group", "data"], "class")
    baselines = own.pivot_table("baseline", ["group", "data", "cutoff"], "class")
    price = (baselines.additive / baselines.unconstrained).groupby(["group", "data"]).mean()
    by_data = by_data.assign(**{"price of being additive": price}).map("{:.3f}".format)
    by_data["training errors"] = (
        own[own["class"] == "additive"].groupby(["group", "data"]).errors.mean().round()
    )
    simulated = results[results.group == "simulation"].groupby(["data", "cutoff", "class"])
    errors = own.set_index("group").filter(like="decile error")
    tables = {
        "Real data": summary,
        "Peers": peers.groupby(["class", "method"]).apply(with_interval).unstack(),
        "Every data set": by_data.replace("nan", ""),
        "Simulations, excess cost": simulated.apply(with_interval).unstack(),
        "Calibration": errors.groupby("group").mean().map("{:.4f}".format),
        "Fewer trees": own.groupby("group")["fewer trees"].describe().round(1),
    }
    for title, table in tables.items():
        print(f"### {title}\n\n{markdown(table)}")
    print("Decisions that calibration changed:", own["decisions changed"].sum())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="one split of three small data sets")
    quick = parser.parse_args().quick
    names = (
        ["protein", "mortality", "changing roles"] if quick else [*HELD_OUT, *REAL, *SIMULATIONS]
    )
    splits = [(0, "lightgbm")] if quick else [(0, "lightgbm"), (1, "xgboost")]
    cells = [
        delayed(quietly)(6000 if quick else 40_000, *split, name, cutoff, model_class)
        for split, name, cutoff, model_class in product(splits, names, (0.3, 0.1, 0.02), CLASSES)
        if cutoff > 0.02 or name in RARE_BUT_MANY
        if split == splits[0] or not (model_class == "monotone" or name in SIMULATIONS)
    ]
    finished = tqdm(Parallel(-1, return_as="generator")(cells), total=len(cells))
    report(pd.DataFrame([row for rows in finished for row in rows]))
