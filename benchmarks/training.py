"""Training time over the built-in loss's, within one run. Name sections to run only those."""

from functools import partial
from itertools import cycle
from unittest.mock import patch

import lightgbm
import numpy as np
import xgboost
from joblib import cpu_count
from scipy.special import logit
from speed import ROWS, table
from timing import median_ratios, median_seconds, run_sections, show

import boostloss
from boostloss import BetaLoss, ProperLoss, objective
from boostloss.boosting import _backends, _threads
from boostloss.hosts.xgboost import direct

ROUNDS, REPEATS = 8, 11
# These are nearly flat, so that they grow log-loss's trees.
BETA = BetaLoss(3e-4, 7e-4)
OTHERS = {
    "a sum of three losses": BETA + BetaLoss(7e-4, 3e-4) + 1e-3 * BetaLoss(6, 14),
    "a user's omega, with a jump": ProperLoss(
        lambda t: t**-0.9997 * (1 - t) ** -0.9993 + 1e-3 * (t > 0.3)
    ),
}


def without_work(train):
    """An objective that hands back the derivatives that it has stored from one training."""
    stored = []

    def record(margin, data):
        stored.append(objective(BETA)(margin, data))
        return stored[-1]

    train(record)
    replay = cycle(stored)
    return lambda margin, data: next(replay)


def compare_objectives(title, built_in, train, helper, target):
    contenders = {"built-in": built_in, "beta_objective": partial(train, objective(BETA))}
    contenders["the train function"] = helper
    contenders |= {name: partial(train, objective(loss)) for name, loss in OTHERS.items()}
    contenders["an objective that does no work"] = partial(train, without_work(train))
    targets = {"beta_objective": target} | dict.fromkeys(OTHERS, "<= 1.10")
    for name, ratio in median_ratios(contenders, REPEATS).items():
        show(f"{title}: {name} / built-in", ratio, targets.get(name, ""))


def xgboost_training():
    X, y = table()
    data = xgboost.QuantileDMatrix(X, y)
    for threads in (1, cpu_count()):
        params = {"objective": "binary:logistic", "base_score": y.mean(), "nthread": threads}
        built_in = partial(xgboost.train, params, data, ROUNDS)
        helper = partial(boostloss.xgboost.train, params, data, ROUNDS, loss=BETA)

        def train(obj, built_in=built_in):
            built_in(obj=obj)

        compare_objectives(f"XGBoost, {threads} threads", built_in, train, helper, "<= 1.03")


def lightgbm_training():
    X, y = table()
    data = lightgbm.Dataset(X, y, init_score=np.full(ROWS, logit(y.mean())))
    for threads in (1, cpu_count()):
        params = {"verbose": -1, "force_row_wise": True, "num_threads": threads}
        helper = partial(boostloss.lightgbm.train, params, data, ROUNDS, loss=BETA)

        def train(obj, params=params):
            lightgbm.train(params | {"objective": obj}, data, ROUNDS)

        title = f"LightGBM, {threads} threads"
        compare_objectives(title, partial(train, "binary"), train, helper, "<= 0.97")


def catboost_training():
    import catboost

    X, y = (part[:200_000] for part in table())
    pool = catboost.Pool(X, y)
    params = {"iterations": 50, "learning_rate": 0.1, "leaf_estimation_iterations": 1}
    params |= {"verbose": False, "allow_writing_files": False}
    constant = np.column_stack([np.random.default_rng(0).normal(size=1000), -np.ones(1000)])

    class NoWork:
        no_jit = True

        def calc_ders_range(self, approxes, targets, weights):
            return constant[: len(approxes)]

    idle = {"loss_function": NoWork(), "eval_metric": "Logloss"}
    contenders = {
        "built-in": partial(catboost.CatBoostClassifier(**params).fit, pool),
        "no work": partial(catboost.CatBoostClassifier(**params | idle).fit, pool),
        "ours": partial(boostloss.catboost.train, params, pool, loss=BetaLoss(6, 14)),
    }
    time = median_seconds(contenders, 3)
    show("CatBoost: train function / built-in", time["ours"] / time["built-in"], "<= 1.5")
    show("  an objective that does no work / built-in", time["no work"] / time["built-in"])


def without(short_cut, work):
    """``work``, with a short cut turned off: (its module or object, a name, a value)."""

    def plainly():
        with patch.object(*short_cut):
            work()

    return plainly


def short_cuts():
    X, y = table()
    matrix, data = xgboost.QuantileDMatrix(X, y), lightgbm.Dataset(X, y)
    obj = objective(BETA)
    for trees, depth, leaves in (("stumps", 1, 2), ("default trees", 6, 31)):
        for_xgboost = {"objective": "binary:logistic", "max_depth": depth}
        for_lightgbm = {"objective": obj, "num_leaves": leaves, "force_row_wise": True}
        trainings = {
            "XGBoost": partial(xgboost.train, for_xgboost, matrix, ROUNDS, obj=obj),
            "LightGBM": partial(lightgbm.train, for_lightgbm | {"verbose": -1}, data, ROUNDS),
        }
        for host, train in trainings.items():
            contenders = {
                "all": train,
                "the compiler": without((_backends, "vector_compiler", lambda: None), train),
                "the host's threads": without((_threads._was_forked, "is_set", lambda: 1), train),
            }
            for name, ratio in median_ratios(contenders, 9).items():
                show(f"{host}, {trees}: without / with {name}", ratio)

    stumps = xgboost.XGBClassifier(max_depth=1, n_jobs=1)
    fit = partial(boostloss.TailoredClassifier(stumps, cutoff=0.3).fit, X[:5000], y[:5000])
    ratios = median_ratios({"with": fit, "without": without((direct, "MOST_ROWS", 0), fit)}, 7)
    show("The classifier, stumps on 5,000 rows: without / with the C API", ratios["without"])


if __name__ == "__main__":
    run_sections(xgboost_training, lightgbm_training, catboost_training, short_cuts)
