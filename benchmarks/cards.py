"""A short card beside optbinning's: the cost of its decisions, its odds, and the time of its fit.

pip install optbinning, then: python benchmarks/cards.py [costs] [times]
Each cost is saved in benchmarks/results, so a run can be stopped and resumed.
"""

import warnings
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
from card_data import DESIGN, KEPT_ASIDE
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from tables import cached, markdown, run_sections
from threadpoolctl import threadpool_limits
from timing import ratio

import boostloss

CUTOFFS = (0.3, 0.1)
SEEDS = range(3)
CARDS = {
    "default": {},
    "bins of 5%": {"min_bin_share": 0.05},
    "auto": {"loss": "auto"},
}


def split(name, seed):
    """70% of the rows train, up to 20,000, and up to 40,000 of the others test."""
    X, y = (DESIGN | KEPT_ASIDE)[name]()
    n_training = min(int(0.7 * len(y)), 20_000)
    n_test = min(len(y) - n_training, 40_000)
    return train_test_split(
        X, y, train_size=n_training, test_size=n_test, stratify=y, random_state=seed
    )


def cost(y, flagged, cutoff):
    return float(np.mean(np.where(flagged, cutoff * (1 - y), (1 - cutoff) * y)))


def fit_optbinning(X, y):
    """Fit a logistic regression on the weights of evidence of the ten most informative features.

    Return a function that gives probabilities, and the number of splits.
    """
    from optbinning import BinningProcess

    categories = list(X.select_dtypes("category"))
    as_objects = dict.fromkeys(categories, object)
    binning = BinningProcess(
        list(X),
        categorical_variables=categories,
        min_bin_size=0.05,
        selection_criteria={"iv": {"strategy": "highest", "top": 10}},
    ).fit(X.astype(as_objects), y)

    def evidence(rows):  # Missing values get their own weight, as they get their own points.
        return binning.transform(rows.astype(as_objects), metric_missing="empirical")

    regression = LogisticRegression(max_iter=1000).fit(evidence(X), y)
    bins = binning.summary().set_index("name").loc[binning.get_support(names=True), "n_bins"]
    return lambda rows: regression.predict_proba(evidence(rows))[:, 1], int((bins - 1).sum())


def run_optbinning(name, seed):
    X, X_test, y, y_test = split(name, seed)
    predict, splits = fit_optbinning(X, y)
    probability = predict(X_test)
    return [{"cost": cost(y_test, probability > each, each), "splits": splits} for each in CUTOFFS]


def run_card(kind, name, seed, cutoff):
    X, X_test, y, y_test = split(name, seed)
    with warnings.catch_warnings(action="ignore"):  # What they warn of is recorded below.
        model = boostloss.ScorecardClassifier(cutoff=cutoff, **CARDS[kind]).fit(X, y)
        points = boostloss.scorecard(model).scaled()
    predicted = model.predict(X_test)
    ranges = points.to_frame().query("kind == 'range'").groupby("feature").points
    steps = [np.diff(each)[np.diff(each) != 0] for _, each in ranges]
    return {
        "cost": cost(y_test, predicted, cutoff),
        "splits": model.n_splits_,
        "turns": int(sum(np.count_nonzero(np.diff(np.sign(each))) for each in steps)),
        "tailored": model.report_.tailored,
        "changed": float((points.flag(X_test) != predicted).mean()),
        "odds off": bool(points.bands(X_test, y_test).off.any()),
    }


def results(names):
    lines = []
    for name, seed in product(names, SEEDS):
        for cutoff, peer in zip(CUTOFFS, cached("cards", run_optbinning, name, seed), strict=True):
            case = {"name": name, "cutoff": cutoff}
            lines.append(case | peer | {"model": "optbinning"})
            for kind in CARDS:
                result = cached("cards", run_card, kind, name, seed, cutoff)
                lines.append(case | result | {"model": kind})
    return pd.DataFrame(lines).astype({"tailored": float, "odds off": float})


def costs():
    for title, names in {"Kept aside": KEPT_ASIDE, "Design": DESIGN}.items():
        table = results(names)
        # A case is a data set and a cutoff, with its costs averaged over the random splits.
        by_case = table.pivot_table("cost", ["name", "cutoff"], "model", sort=False)
        ratios = by_case[list(CARDS)].div(by_case["optbinning"], axis=0)
        summary = ratios.agg(["median", "mean", "min", "max"]).T
        means = table.drop(columns=["name", "cutoff", "cost"]).groupby("model", sort=False).mean()
        odds = table.query("model == 'auto'").groupby("tailored")["odds off"].agg(["size", "mean"])
        print(f"{title}: test cost over optbinning's\n")
        for each in (summary, ratios, means, odds):
            print(markdown(each.round(3)))


def times():
    """The default fit's time over optbinning's, on one thread. Text is slower to read."""
    lines = {}
    for name in KEPT_ASIDE:
        X, _, y, _ = split(name, seed=0)
        as_text = X.astype(dict.fromkeys(X.select_dtypes("category"), object))
        ours = partial(boostloss.ScorecardClassifier(cutoff=0.3).fit, as_text, y)
        with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
            time = ratio(ours, partial(fit_optbinning, X, y), budget=0.3)
        n_text = as_text.select_dtypes(object).shape[1]
        lines[name] = {"rows": len(y), "columns": X.shape[1], "text": n_text, "time": time}
    table = pd.DataFrame.from_dict(lines, orient="index")
    print(markdown(table.round(2)))
    print(f"Median {table.time.median():.2f}, worst {table.time.max():.2f}")


if __name__ == "__main__":
    run_sections(__doc__, costs, times)
