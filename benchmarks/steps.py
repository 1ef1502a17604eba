"""Does each constant of the steps earn its place?

Prints the test cost without each constant over that with all of them, on development sets. It
fails if leaving one out does not raise the cost of the case that it is there for.
"""

import sys
from functools import cache
from itertools import product
from unittest.mock import patch

import lightgbm
import numpy as np
import pandas as pd
import xgboost
from real_data import DEVELOPMENT
from scipy.special import expit
from sklearn.model_selection import train_test_split
from tables import in_parallel, markdown

from boostloss import BetaLoss, CostLoss, objective
from boostloss.boosting.derivatives import derivatives_of

SETS = [
    "churn",
    "grid",
    "crashes",
    "bank",
    "protein",
    "credit",
    "magic",
    "phoneme",
    "mortality",
    "forest",
]
LEAST_HARM = 1.003
# Each case has a host, its parameters, the rounds after which the cost is taken, and cutoffs.
CASES = {
    "XGBoost's defaults": (xgboost, {}, (10, 30, 100), (0.3, 0.1)),
    "LightGBM's defaults": (lightgbm, {}, (10, 30, 100), (0.3, 0.1)),
    "few rounds": (lightgbm, {"num_leaves": 8}, (5, 10, 30), (0.3, 0.1)),
    "long steps": (lightgbm, {"num_leaves": 8, "eta": 0.5}, (3, 10, 30), (0.3, 0.1)),
    "many rounds": (lightgbm, {"eta": 0.3}, (150,), (0.3, 0.1)),
    "from margin 0": (xgboost, {"base_score": 0.5, "max_depth": 3}, (20, 40, 60), (0.002,)),
}
# Each constant has a value that turns it off, and the case that it is there for.
OFF = {
    "xgboost._ADDED_TO_LIMITS": (0, "XGBoost's defaults"),
    "steps._SHOULDER": (0, "few rounds"),
    "steps._NARROW": (1, "few rounds"),
    "steps._FLOOR_PER_LOG_ODDS": (0, "long steps"),
    "steps._MOST_FLOOR_TIMES_DISTANCE": (np.inf, "from margin 0"),
    "steps._SIZE_TO_SHORTEN": (np.inf, "LightGBM's defaults"),
    "steps._SIZE_TO_SHRINK": (1e9, "many rounds"),
    "steps._MOST_SHRINKAGE": (0, "many rounds"),
}


@cache
def split(name):
    X, y = DEVELOPMENT[name]()
    size = min(5_000, int(0.6 * len(y)))
    sizes = {"train_size": size, "test_size": min(10_000, len(y) - size)}
    return train_test_split(X, y, random_state=0, **sizes)


def costs(name, case):
    host, params, rounds, cutoffs = CASES[case]
    X, X_test, y, y_test = split(name)
    derivatives_of.cache_clear()
    found = []
    for cutoff in cutoffs:
        obj = objective(BetaLoss.from_cutoff(cutoff))
        if host is xgboost:
            binary = params | {"objective": "binary:logistic"}
            model = xgboost.train(binary, xgboost.DMatrix(X, y), rounds[-1], obj=obj)
            margins = [model[:k].inplace_predict(X_test, predict_type="margin") for k in rounds]
        else:
            custom = params | {"objective": obj, "verbose": -1}
            model = lightgbm.train(custom, lightgbm.Dataset(X, y), rounds[-1])
            margins = [model.predict(X_test, num_iteration=k) for k in rounds]
        found += [CostLoss(cutoff)(y_test, expit(each)).mean() for each in margins]
    return np.array(found)


costs_with_all = cache(costs)


def measure(name, constant):
    value, case = OFF[constant]
    with patch(f"boostloss.boosting.{constant}", value):
        without = costs(name, case)
    return constant, case, np.mean(without / costs_with_all(name, case))


if __name__ == "__main__":
    rows = in_parallel(measure, product(SETS, sys.argv[1:] or OFF))
    table = pd.DataFrame(rows, columns=["constant", "case", "without it"])
    means = table.groupby(["constant", "case"], sort=False).mean().round(3)
    print(markdown(means))
    sys.exit(int((means["without it"] < LEAST_HARM).any()))
