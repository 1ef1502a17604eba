"""How do time and memory grow with ten times the rows, columns or categories?

A figure of 10 is linear growth. Memory is the peak that Python and NumPy allocate, so it leaves out
the hosts' own.
"""

import tracemalloc
import warnings
from functools import partial

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.frozen import FrozenEstimator
from tables import markdown
from threadpoolctl import threadpool_limits
from timing import seconds

import boostloss as bl

USUAL = {"rows": 20_000, "columns": 15, "categories": 100}
trees = partial(LGBMClassifier, max_depth=1, learning_rate=0.3, n_jobs=1, verbose=-1)


def table(rows, columns, categories, seed=0):
    generator = np.random.default_rng([seed, 1])
    X = generator.normal(size=(rows, columns))
    X[:, :4], y, _ = bl.datasets.make_changing_roles(rows, random_state=seed)
    shop = pd.Categorical([f"shop {each}" for each in generator.integers(categories, size=rows)])
    return pd.DataFrame(X).add_prefix("x").assign(shop=shop), y


def calls(size):
    X, y = table(**size)
    deployed = trees(scale_pos_weight=5).fit(*table(**size, seed=1))
    auto, card = bl.TailoredClassifier(trees(), cutoff=0.3), bl.ScorecardClassifier(cutoff=0.3)
    frozen = bl.TailoredClassifier(FrozenEstimator(deployed), cutoff=0.3)
    linear = bl.TailoredLinearClassifier(cutoff=0.3)
    return {
        "plain LightGBM": partial(trees().fit, X, y),
        "auto": partial(auto.fit, X, y),
        "its predict": partial(auto.predict, X),
        "a frozen fit": partial(frozen.fit, X, y),
        "the linear default": partial(linear.fit, X.drop(columns="shop"), y),
        "a card's fit": partial(card.fit, X, y),
        "the card's predict": partial(card.predict, X),
    }


def cost(work):
    time = min(seconds(work) for _ in range(2))
    tracemalloc.start()
    work()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return time, peak


def costs(size):
    return pd.DataFrame(
        {name: cost(work) for name, work in calls(size).items()}, ["time", "memory"]
    )


if __name__ == "__main__":
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        usual = costs(USUAL)
        grown = {what: costs(USUAL | {what: 10 * n}) / usual for what, n in USUAL.items()}
    figures = pd.concat(grown).T.round(1)
    figures.columns = [", ".join(each) for each in figures.columns]
    print(markdown(figures))
