"""XGBoost with device="cuda", within one run. It needs CuPy. Name sections to run only those."""

from functools import partial

import cupy
import numpy as np
import xgboost
from timing import median_seconds, run_sections

import boostloss
from boostloss import BetaLoss, TailoredClassifier

SIZES = (1_000_000, 10_000_000, 50_000_000)
DEPTHS = (1, 6)
REPEATS = 3
LOSS = BetaLoss(3e-4, 7e-4)  # It is nearly flat, so that it grows log-loss's trees.


def table(n_rows):
    generator = cupy.random.default_rng(0)
    X = generator.standard_normal((n_rows, 20), np.float32)
    margin = X @ cupy.linspace(-0.5, 0.5, 20, dtype=np.float32) + X[:, 0] * X[:, 1] - 1
    return X, (generator.random(n_rows) < 1 / (1 + cupy.exp(-margin))).astype(np.int64)


def report(title, contenders):
    times = median_seconds(contenders, REPEATS)
    first = next(iter(times.values()))
    for name, seconds in times.items():
        print(f"{title:36s}{name:42s}{seconds:8.3f} s {seconds / first:7.2f}", flush=True)


def without_work(train):
    """An objective that hands back the derivatives of one training, which it holds on the GPU."""
    obj, stored = boostloss.objective(LOSS), []

    def record(margin, data):
        stored.append([cupy.asarray(each) for each in obj(margin, data)])
        return stored[-1]

    train(obj=record)

    def replay():
        results = iter(stored)
        train(obj=lambda margin, data: next(results))

    return replay


def from_a_matrix(sizes=SIZES, rounds=30):
    obj = boostloss.objective(LOSS)
    for n_rows in sizes:
        X, y = table(n_rows)
        data = xgboost.QuantileDMatrix(X, y)
        for depth in DEPTHS:
            params = {"device": "cuda", "objective": "binary:logistic", "max_depth": depth}
            params["base_score"] = float(y.mean())
            train = partial(xgboost.train, params, data, rounds)
            contenders = {
                "the built-in loss": train,
                "an objective that does no work": without_work(train),
                "the bare objective": partial(train, obj=obj),
                "the train function": partial(
                    boostloss.xgboost.train, params, data, rounds, loss=LOSS
                ),
            }
            report(f"{n_rows:,} rows, depth {depth}", contenders)


def classifier(sizes=SIZES):
    for n_rows in sizes:
        X, y = (each.get() for each in table(n_rows))
        for depth in DEPTHS:
            host = xgboost.XGBClassifier(device="cuda", max_depth=depth, n_estimators=100)
            contenders = {
                "XGBClassifier": partial(host.fit, X, y),
                "one given loss": partial(TailoredClassifier(host, loss=LOSS).fit, X, y),
            }
            report(f"{n_rows:,} rows, depth {depth}", contenders)


if __name__ == "__main__":
    card = cupy.cuda.runtime.getDeviceProperties(cupy.cuda.Device().id)["name"].decode()
    print(f"{card}, XGBoost {xgboost.__version__}, CuPy {cupy.__version__}")
    run_sections(from_a_matrix, classifier)
