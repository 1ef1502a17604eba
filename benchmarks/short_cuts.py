"""What loss="auto" loses by dropping candidates early, and by trying them on a sample.

The reference passes the same folds as cv, which makes it try every candidate on each in full.
"""

import warnings
from itertools import product

import lightgbm
import numpy as np
import pandas as pd
import xgboost
from joblib import Parallel, delayed
from real_data import HELD_OUT, REAL
from tables import cached, markdown

from boostloss import TailoredClassifier, datasets
from boostloss._rows import Rows
from boostloss.selection.splitting import splits_of

HOSTS = (lightgbm.LGBMClassifier, xgboost.XGBClassifier)
SHAPES = {"stumps": {"max_depth": 1, "learning_rate": 0.3}, "default trees": {}}
SIMULATIONS = {"changing roles": datasets.make_changing_roles}


def run_cell(name, size, shape, cutoff, host):
    if name in SIMULATIONS:
        X, y, _ = SIMULATIONS[name](1_100_000, random_state=7)
    else:
        X, y, _ = (REAL | HELD_OUT)[name]()
    order = np.random.default_rng(7 + host).permutation(len(y))
    n_rows = size if name in SIMULATIONS else min(size, int(0.8 * len(y)))
    fit, test = order[:n_rows], order[n_rows:][:100_000]
    estimator = HOSTS[host](n_jobs=1, **SHAPES[shape])
    models = [
        TailoredClassifier(estimator, cutoff=cutoff, cv=cv, random_state=0)
        for cv in (None, splits_of(Rows(y[fit], X=X[fit]), None, seed=0))
    ]
    with warnings.catch_warnings(action="ignore"):
        quick, full = (model.fit(X[fit], y[fit]).score(X[test], y[test]) for model in models)
    group = "held out" if name in HELD_OUT else "development"
    return {"rows": size, "group": group, "shape": shape, "data": name, "ratio": quick / full}


if __name__ == "__main__":
    cases = [
        *product(SIMULATIONS, [1_000_000, 5000]),
        *product([*REAL, *HELD_OUT], [5000]),
    ]
    cells = [
        delayed(cached)("short_cuts", run_cell, *case, *setting)
        for case, setting in product(cases, product(SHAPES, (0.3, 0.1), range(len(HOSTS))))
    ]
    ratios = pd.DataFrame(Parallel(-1)(cells)).groupby(["rows", "group", "shape"]).ratio
    print(markdown(ratios.agg(["count", "mean", "sem", "min", "max"]).round(3)))
