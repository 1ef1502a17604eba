"""The time that stumps take to reach tuned log-loss's best cost, over that log-loss's own time.

Every method tries three learning rates, and its quickest counts. Only the rounds are timed. The
goal is the lowest smoothed cost that the built-in loss has on the test rows, plus a thousandth.
A method that takes over three times as long counts as 3. Give the number of threads as an argument.
"""

import math
import sys
from functools import partial
from itertools import product

import lightgbm
import numpy as np
import pandas as pd
import xgboost
from real_data import HELD_OUT, REAL
from scipy.special import logit
from tables import markdown
from timing import seconds

from boostloss import BetaLoss, datasets, metric, objective
from boostloss.selection.aim import judging_loss
from boostloss.selection.candidates import tailored as tailored_candidate
from boostloss.selection.constants import BLEND

CUTOFF, MOST_ROUNDS, PATIENCE, SLOWEST = 0.3, 400, 50, 3
RATES = (0.25, 0.5, 1.0)
LOSS = BetaLoss.from_cutoff(CUTOFF, width=0.7)
DATA = {
    "simulation": {
        "changing roles": partial(datasets.make_changing_roles, 1_040_000, random_state=0)
    },
    "development": {
        name: REAL[name] for name in ("bank", "credit", "flights", "movies", "protein")
    },
    "held out": {
        name: HELD_OUT[name] for name in ("bird_strikes", "health_cover", "third_child", "votes")
    },
}


def xgboost_rounds(X, y, X_test, threads):
    data, test = xgboost.QuantileDMatrix(X, y), xgboost.DMatrix(X_test)

    def rounds(obj, rate, start, sampled):
        params = {"objective": "binary:logistic", "max_depth": 1, "eta": rate, "base_score": start}
        if sampled:
            params |= {"sampling_method": "gradient_based", "subsample": 0.3}
        booster = xgboost.Booster(params | {"nthread": threads}, [data, test])
        for number in range(MOST_ROUNDS):
            took = seconds(partial(booster.update, data, number, obj))
            yield took, booster.predict(test, output_margin=True)

    return rounds


def lightgbm_rounds(X, y, X_test, threads):
    data = lightgbm.Dataset(X, y, params={"verbose": -1}).construct()

    def rounds(obj, rate, start, sampled):
        params = {"objective": "binary", "num_leaves": 2, "learning_rate": rate, "verbose": -1}
        if sampled:
            params["data_sample_strategy"] = "goss"
        data.set_init_score(np.full(len(y), logit(start)))
        booster = lightgbm.Booster(params | {"num_threads": threads}, data)
        margin = np.full(len(X_test), logit(start))
        for number in range(MOST_ROUNDS):
            took = seconds(partial(booster.update, fobj=obj))
            margin = margin + booster.predict(X_test, number, 1, True, num_threads=threads)
            yield took, margin

    return rounds


def curve(rounds, cost_of, goal=0.0, most_seconds=math.inf):
    """The time so far and the cost after each round, until it is done or has stopped improving."""
    times, costs = [], []
    for took, margin in rounds:
        times.append(took)
        costs.append(cost_of(margin))
        if (
            costs[-1] <= goal
            or sum(times) > most_seconds
            or np.argmin(costs) + PATIENCE < len(costs)
        ):
            break
    return np.cumsum(times), np.array(costs)


def quickest(curves, goal):
    return min(np.min(times[costs <= goal], initial=math.inf) for times, costs in curves)


def ratios(load, host, threads):
    X, y, _ = load()
    test, fit = np.split(np.random.default_rng(0).permutation(len(y)), [min(len(y) // 4, 40_000)])
    rounds = host(X[fit], y[fit], X[test], threads)
    cost_of = partial(metric(judging_loss(CUTOFF)), y[test].astype(float))
    plain = [curve(rounds(None, rate, y[fit].mean(), False), cost_of) for rate in RATES]
    goal = 1.001 * min(costs.min() for _, costs in plain)
    unit = quickest(plain, goal)
    obj, boldness = objective(LOSS, blend=BLEND), tailored_candidate(LOSS, BLEND, 1).boldness
    next(rounds(obj, 1.0, CUTOFF, False))  # This compiles it.
    methods = {
        "tailored": lambda rate: rounds(obj, rate * boldness / 2, CUTOFF, False),
        "tailored, sampled": lambda rate: rounds(obj, rate * boldness / 2, CUTOFF, True),
        "log-loss, sampled": lambda rate: rounds(None, rate, y[fit].mean(), True),
    }
    results = {}
    for name, method in methods.items():
        best = SLOWEST * unit
        for rate in reversed(RATES):
            best = min(best, quickest([curve(method(rate), cost_of, goal, best)], goal))
        results[name] = best / unit
    return results


if __name__ == "__main__":
    threads, rows = int(sys.argv[1]), {}
    hosts = {"XGBoost": xgboost_rounds, "LightGBM": lightgbm_rounds}
    for group, host in product(DATA, hosts):
        for name, load in DATA[group].items():
            rows[group, name, host] = ratios(load, hosts[host], threads)
            print(group, name, host, rows[group, name, host], file=sys.stderr, flush=True)
    table = pd.DataFrame(rows).T.rename_axis(["group", "data", "host"])
    print(markdown(table.groupby(["group", "host"]).median().round(2)))
    print(markdown(table.tailored.unstack().round(2)))
