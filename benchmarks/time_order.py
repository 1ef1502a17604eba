"""TailoredClassifier over the model that it wraps, on rows in time order.

Both train on the first two thirds, and are tested on the last.
"""

import warnings
from functools import cache, partial
from itertools import product

import lightgbm
import numpy as np
import pandas as pd
import xgboost
from ordered_data import IN_TIME_ORDER, steady_rows
from sklearn import model_selection as splitters
from tables import collected, markdown, run_sections

from boostloss import BetaLoss, CostLoss, TailoredClassifier, decide

HOSTS = {"LightGBM": partial(lightgbm.LGBMClassifier, verbose=-1), "XGBoost": xgboost.XGBClassifier}
SHAPES = {
    "stumps": {"max_depth": 1, "learning_rate": 0.3},
    "small": {"max_depth": 3, "learning_rate": 0.1},
    "default": {},
}
DECISIONS = {"0.3": {"cutoff": 0.3}, "0.1": {"cutoff": 0.1}, "budget": {"budget": 0.05}}


@cache
def split(name):
    X, y = IN_TIME_ORDER[name]()
    edge = 2 * len(y) // 3
    return X[:edge], y[:edge], X[edge:], y[edge:]


def result(decision, y, probability):
    if decision == "budget":
        order = np.random.default_rng(0).permutation(len(y))  # The order must not break ties.
        return y[order][decide(probability[order], **DECISIONS[decision])].sum()
    return CostLoss(**DECISIONS[decision])(y, probability).mean()


def time_order_cell(name, host, shape, decision):
    X, y, X_new, y_new = split(name)
    plain = HOSTS[host](n_jobs=1, **SHAPES[shape])
    ours = TailoredClassifier(plain, cv=splitters.TimeSeriesSplit(), **DECISIONS[decision])
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result_of_ours, other = (
            result(decision, y_new, model.fit(X, y).predict_proba(X_new)[:, 1])
            for model in (ours, plain)
        )
    return [
        {
            "data": name,
            "host": host,
            "shape": shape,
            "decision": "positives caught" if decision == "budget" else "cost",
            "ratio": float(result_of_ours / other),
            "fewer trees": ours.n_iter_ < 100,
            "tailored": ours.report_.tailored,
            "spent": float(ours.predict(X_new).mean() / 0.05) if decision == "budget" else None,
            "warned": any("drift" in str(each.message) for each in caught),
        }
    ]


def over_plain():
    results = collected(time_order_cell, product(IN_TIME_ORDER, HOSTS, SHAPES, DECISIONS))
    by_decision = results.groupby("decision")
    table = by_decision.ratio.agg(["count", "mean", "min", "max"])
    print(markdown(table.join(by_decision[["fewer trees", "tailored"]].mean()).round(3)))
    budgets, costs = results.dropna(subset="spent"), results[results.decision == "cost"]
    columns = {
        "mean cost": costs.groupby("data").ratio.mean(),
        "worst cost": costs.groupby("data").ratio.max(),
        "mean catch": budgets.groupby("data").ratio.mean(),
        "worst catch": budgets.groupby("data").ratio.min(),
        "spent": budgets.groupby("data").spent.mean(),
        "warned": budgets.groupby("data").warned.mean(),
    }
    print(markdown(pd.DataFrame(columns).map("{:.3f}".format)))


SPLITTERS = {
    "default": None,
    "TimeSeriesSplit": splitters.TimeSeriesSplit(),
    "KFold(2)": splitters.KFold(2),
    "KFold, sorted by class": splitters.KFold(),
    "KFold, sorted by a feature": splitters.KFold(),
    "ShuffleSplit, training on 20%": splitters.ShuffleSplit(3, train_size=0.2, random_state=0),
    "GroupKFold": splitters.GroupKFold(3),
}
MODELS = {"stumps": SHAPES["stumps"], "overfitted": {"n_estimators": 80, "learning_rate": 0.2}}


def spend_cell(splitter, model, budget, seed):
    X, y = steady_rows(4000, seed)
    if "sorted" in splitter:
        order = np.argsort(y if "class" in splitter else X[:, 0], kind="stable")
        X, y = X[order], y[order]
    ours = TailoredClassifier(
        list(HOSTS.values())[seed % 2](n_jobs=1, **MODELS[model]),
        loss=BetaLoss(0, 0) if seed % 3 else "auto",
        budget=budget,
        cv=SPLITTERS[splitter],
        random_state=seed,
    )
    ours.fit(X, y, groups=np.arange(len(y)) // 4 if "Group" in splitter else None)
    spent = ours.predict(steady_rows(20_000, 999)[0]).mean() / budget
    return [{"splitter": splitter, "case": f"{model}, {budget:.0%}", "spent": float(spent)}]


def spending():
    """Without drift: the share of new rows that is flagged, over the budget."""
    cells = product(SPLITTERS, MODELS, (0.02, 0.1), range(8))
    results = collected(spend_cell, cells)
    print(markdown(results.pivot_table("spent", "splitter", "case", sort=False).round(2)))


if __name__ == "__main__":
    run_sections(__doc__, over_plain, spending)
