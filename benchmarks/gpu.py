"""XGBoost with device="cuda": the CPU's decisions, and the time beside the built-in loss.

It needs a GPU and CuPy, and ends with an error if a decision is wrong.
"""

import tempfile
from functools import partial
from itertools import cycle, product

import cupy
import numpy as np
import pandas as pd
import xgboost
from sklearn.frozen import FrozenEstimator
from timing import ratio

import boostloss as bl

LOSS, COST = bl.BetaLoss(6, 14), bl.CostLoss(0.3)


def table(n_rows, seed=0):
    X = np.random.default_rng([seed, 1]).standard_normal((n_rows, 20), np.float32)
    X[:, :4], y, _ = bl.datasets.make_changing_roles(n_rows, random_state=seed)
    return X, y


def probabilities(device, depth, X, y, X_new):
    """Those of new rows, through each interface."""
    params = {"device": device, "objective": "binary:logistic", "max_depth": depth}
    rows, new = xgboost.QuantileDMatrix(X, y), xgboost.DMatrix(X_new)
    host = partial(xgboost.XGBClassifier, device=device, max_depth=depth, n_estimators=50)
    yield "the built-in loss", xgboost.train(params, rows, 50).predict(new)
    yield "the one line", xgboost.train(params, rows, 50, obj=bl.objective(LOSS)).predict(new)
    yield "the train function", bl.xgboost.train(params, rows, 50, loss=LOSS).predict(new)
    weighted = FrozenEstimator(host(scale_pos_weight=5).fit(*table(len(y), seed=2)))
    for name, model in {
        "the classifier": bl.TailoredClassifier(host(), cutoff=0.3),
        "early stopping": bl.TailoredClassifier(host(early_stopping_rounds=9), cutoff=0.3),
        "a frozen model": bl.TailoredClassifier(weighted, cutoff=0.3),
    }.items():
        with tempfile.TemporaryDirectory() as folder:
            model.fit(X, y).booster_.save_model(f"{folder}/model.json")
            loaded = bl.load_classifier(f"{folder}/model.json")
        assert np.mean(loaded.predict(X_new) != model.predict(X_new)) < 1e-4
        yield name, model.predict_proba(X_new)[:, 1]


def decisions():
    (X, y), (X_new, y_new) = table(200_000), table(200_000, seed=1)
    for depth in (1, 6):
        gpu, cpu = (dict(probabilities(each, depth, X, y, X_new)) for each in ("cuda", "cpu"))
        for name in gpu:
            same = np.mean((gpu[name] > 0.3) == (cpu[name] > 0.3))
            cost = COST(y_new, gpu[name]).mean() / COST(y_new, cpu[name]).mean()
            print(
                f"depth {depth}, {name}: {same:.2%} of the CPU's decisions, {cost:.4f} of its cost"
            )
            assert abs(cost - 1) < 0.01


def time_over_built_in(n_rows, depth, rounds=100):
    (X, y), obj, stored = table(n_rows), bl.objective(LOSS), []
    params = {"device": "cuda", "objective": "binary:logistic", "max_depth": depth}
    rows = xgboost.QuantileDMatrix(cupy.asarray(X), cupy.asarray(y))
    train = partial(xgboost.train, params, rows, rounds)
    xgboost.train(params, rows, 10, obj=lambda *both: stored.append(obj(*both)) or stored[-1])
    replay, plain = cycle(stored), xgboost.XGBClassifier(**params)
    pairs = {
        "no work": (partial(train, obj=lambda *_: next(replay)), train),
        "the one line": (partial(train, obj=obj), train),
        "the train function": (partial(bl.xgboost.train, params, rows, rounds, loss=LOSS), train),
        "the one line, over the CPU": (
            partial(train, obj=obj),
            partial(
                xgboost.train, params | {"device": "cpu"}, xgboost.QuantileDMatrix(X, y), rounds
            ),
        ),
        "auto": [
            partial(each.fit, X, y) for each in (bl.TailoredClassifier(plain, cutoff=0.3), plain)
        ],
    }
    return {name: ratio(*pair) for name, pair in pairs.items()}


if __name__ == "__main__":
    card = cupy.cuda.runtime.getDeviceProperties(cupy.cuda.Device().id)["name"].decode()
    print(f"{card}, XGBoost {xgboost.__version__}")
    decisions()
    cases = product((1_000_000, 10_000_000), (1, 6))
    print(pd.DataFrame({case: time_over_built_in(*case) for case in cases}).round(2))
