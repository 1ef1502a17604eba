"""When does tailoring pay? Prints the tables of docs/when-tailoring-pays.md.

Finished cells are kept in benchmarks/results/, so a stopped run resumes. Delete that folder after
changing the code.
"""

import argparse
import json
import warnings
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from methods import CLASSES, PEERS, Task, auto, log_loss
from real_data import REAL
from tqdm import tqdm

from boostloss import CostLoss, datasets

SIMULATIONS = {
    "changing roles": datasets.make_changing_roles,
    "fanning": datasets.make_fanning_contours,
}
RARE_BUT_MANY = ("bank", "credit")  # under 15% positive, yet over 5,000 positives: fit for c=0.02
CELL = ["class", "data", "cutoff"]


def split(name, seed, most_rows):
    """Training and validation rows; test features and outcomes; the features' signs."""
    if name in SIMULATIONS:  # scored against the true probabilities
        X, y, outcome = SIMULATIONS[name](most_rows + 50_000, random_state=seed)
        signs = ()
    else:
        X, y, signs = REAL[name]()
        outcome = y
    used, order = min(len(y), most_rows), np.random.default_rng(seed).permutation(len(y))
    fit, validate, test = np.split(order, [int(0.6 * used), int(0.8 * used)])
    test = test[:50_000]
    return (X[fit], y[fit]), (X[validate], y[validate]), X[test], outcome[test], signs


def run_cell(folder, most_rows, seed, name, cutoff, host, model_class):
    path = folder / f"{name}-{cutoff}-{host}-{model_class}-{seed}.json"
    if path.exists():
        return json.loads(path.read_text())
    training, validation, X_test, outcome, signs = split(name, seed, most_rows)
    if model_class == "monotone" and not any(signs):
        return []
    signs = signs if model_class == "monotone" else None
    task = Task(host, CLASSES[model_class], signs, cutoff, training, validation, X_test)
    methods = {"log-loss": log_loss, "auto": auto} | (PEERS if seed == 0 and name in REAL else {})
    cost = CostLoss(cutoff)
    with warnings.catch_warnings(action="ignore"):  # the hosts' notes on their own wrappers
        costs = {method: cost(outcome, decide(task)) for method, decide in methods.items()}
    least = cost(
        outcome, outcome
    ).mean()  # zero on real data; on simulations this leaves the excess
    baseline = costs.pop("log-loss")
    unit = baseline.mean() - least
    rows = [
        dict(zip(CELL, (model_class, name, cutoff), strict=True))
        | {"host": host, "seed": seed, "method": method, "baseline": unit}
        | {"ratio": (own.mean() - least) / unit}
        | {"half_width": 1.96 * np.std(own - baseline) / np.sqrt(len(own)) / unit}
        for method, own in costs.items()
    ]
    path.with_suffix(".partial").write_text(json.dumps(rows))
    path.with_suffix(".partial").replace(path)
    return rows


def markdown(table):
    table = table.reset_index()
    rows = [table.columns, ["---"] * table.shape[1], *table.fillna("").itertuples(index=False)]
    return "\n".join("| " + " | ".join(map(str, row)) + " |" for row in rows) + "\n"


def with_interval(rows):
    """Data sets are independent. Within one, half-widths are averaged, as its cells share rows."""
    by_data = rows.groupby(level=0)
    shares = by_data.size() / len(rows)
    half_width = np.linalg.norm(shares * by_data.half_width.mean())
    return f"{rows.ratio.mean():.3f} ± {half_width:.3f}"


def report(results):
    results = results.set_index(results.data.to_numpy())  # for with_interval
    real, ours = results.data.isin(REAL), results.method == "auto"
    own = results[real & ours]
    cells = own.groupby(CELL, sort=False).ratio.mean().groupby("class", sort=False)
    summary = pd.DataFrame({"mean": own.groupby("class", sort=False).apply(with_interval)})
    hosts = own.pivot_table("ratio", "class", "host")
    hosts["without c=0.02"] = own[own.cutoff > 0.02].groupby("class").ratio.mean()
    summary = summary.join(hosts.join(cells.agg(best="min", worst="max")).map("{:.3f}".format))
    first = results[real & (results.seed == 0)]
    tables = {
        "Real data": summary,
        "Peers, first split": first.groupby(["class", "method"]).apply(with_interval).unstack(),
    }
    for title, rows in [("Every real data set", own), ("Simulations, excess cost", results[~real])]:
        by_cell = rows.groupby(["data", "cutoff", "class"]).apply(with_interval)
        tables[title] = by_cell.unstack()
    for title, table in tables.items():
        print(f"### {title}\n\n{markdown(table)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="one split of three small data sets")
    quick = parser.parse_args().quick
    names = ["churn", "protein", "changing roles"] if quick else [*REAL, *SIMULATIONS]
    folder = Path(__file__).parent / "results" / ("quick" if quick else "full")
    folder.mkdir(parents=True, exist_ok=True)
    cells = [
        delayed(run_cell)(folder, 8000 if quick else 80_000, seed, name, cutoff, host, model_class)
        for seed, name, cutoff in product(range(1 if quick else 3), names, (0.3, 0.1, 0.02))
        if cutoff > 0.02 or name in RARE_BUT_MANY
        for host, model_class in product(("lightgbm", "xgboost"), CLASSES)
    ]
    finished = tqdm(Parallel(-1, return_as="generator")(cells), total=len(cells))
    report(pd.DataFrame([row for rows in finished for row in rows]))
