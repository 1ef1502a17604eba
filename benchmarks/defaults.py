"""What does the one changed line cost at the user's own settings?

Prints the bare objective's test cost over the built-in loss's, with the same settings, rounds and
cutoff. Log-loss started at the cutoff stands beside it, since the early gain belongs to the start.
A cutoff of 0.02 is measured on the same sets, thinned to 1% of positives. Pass "development" for
the sets that the steps were designed on.
"""

import sys
from functools import partial
from itertools import product

import lightgbm
import numpy as np
import pandas as pd
import xgboost
from real_data import DEVELOPMENT, HELD_OUT
from scipy.special import expit, logit
from sklearn.model_selection import train_test_split
from tables import in_parallel, markdown

from boostloss import BetaLoss, CostLoss, objective

ROUNDS, SPLITS, MOST_ROWS = (10, 30, 100), 3, 15_000
MAIN, RARE = [(6, 14), (2, 18)], (1, 49)
RARE_SHARE = 0.01


def xgboost_margins(params, X, y, X_test, obj, start):
    params = params | {"objective": "binary:logistic", "nthread": 1, "base_score": start}
    model = xgboost.train(params, xgboost.DMatrix(X, y), 100, obj=obj)
    return [model[:rounds].inplace_predict(X_test, predict_type="margin") for rounds in ROUNDS]


def lightgbm_margins(X, y, X_test, obj, start):
    params = {"objective": obj or "binary", "verbose": -1, "num_threads": 1}
    offset = logit(start or 0.5)
    data = lightgbm.Dataset(X, y, init_score=start and np.full(len(y), offset))
    model = lightgbm.train(params, data, 100)
    return [offset + model.predict(X_test, 0, rounds, True, num_threads=1) for rounds in ROUNDS]


HOSTS = {
    "XGBoost, defaults": partial(xgboost_margins, {}),
    "XGBoost, depth 4 at 0.1": partial(xgboost_margins, {"max_depth": 4, "eta": 0.1}),
    "LightGBM, defaults": lightgbm_margins,
}


def thinned(X, y, seed):
    rng = np.random.default_rng(seed)
    is_kept = (y == 0) | (rng.random(len(y)) < RARE_SHARE * (1 - y.mean()) / y.mean())
    return X[is_kept], y[is_kept]


def measure(load, seed, is_rare):
    X, y = thinned(*load(), seed) if is_rare else load()
    size = min(MOST_ROWS, int(0.6 * len(y)))
    sizes = {"train_size": size, "test_size": min(20_000, len(y) - size)}
    X, X_test, y, y_test = train_test_split(X, y, random_state=seed, **sizes)
    rows = []
    for host, margins in HOSTS.items():
        built_in = margins(X, y, X_test, None, None)
        for pair in [RARE] if is_rare else MAIN:
            loss = BetaLoss(*pair)
            models = {
                "tailored": margins(X, y, X_test, objective(loss), None),
                "log-loss from the cutoff": margins(X, y, X_test, None, loss.cutoff),
            }
            cost = CostLoss(loss.cutoff)
            for model, own in models.items():
                for rounds, *both in zip(ROUNDS, own, built_in, strict=True):
                    ours, theirs = (cost(y_test, expit(each)).mean() for each in both)
                    rows.append((pair in MAIN, loss.cutoff, host, model, rounds, ours / theirs))
    return rows


if __name__ == "__main__":
    sets = (DEVELOPMENT if "development" in sys.argv else HELD_OUT).values()
    parts = in_parallel(measure, product(sets, range(SPLITS), (False, True)))
    columns = ["main", "cutoff", "host", "model", "rounds", "ratio"]
    table = pd.DataFrame([row for part in parts for row in part], columns=columns)
    cells = table.pivot_table("ratio", ["cutoff", "host"], ["model", "rounds"], sort=False)
    cells.columns = [f"{model}, {rounds}" for model, rounds in cells.columns]
    print(markdown(cells.round(3)))
    print(table[table.main].pivot_table("ratio", "host", "model", margins=True).round(3))
