"""What a deployed model gains from recent rows, beside scikit-learn's and MAPIE's tools.

Prints the tables of docs/results.md for frozen models and targets. Name sections to run only
those. Finished cells are kept in benchmarks/results/; delete that folder after changing the code.
"""

import warnings
from functools import cache, partial
from itertools import product

import lightgbm
import numpy as np
import pandas as pd
from real_data import HELD_OUT, REAL
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import make_scorer
from sklearn.model_selection import TunedThresholdClassifierCV
from tables import cached, markdown
from time_order import steady_rows
from timing import run_sections

from boostloss import BetaLoss, TailoredClassifier, TailoredLinearClassifier

GROUPS = {
    "development": ("flights", "credit", "movies", "bank"),
    "held out": ("third_child", "votes", "health_cover", "bird_strikes"),
}
FAULTS = ("none", "class weights", "sampling", "new base rate")
RARER = "500 of the rarer class"
SIZES = (500, 5000, 50_000, RARER)
trees = partial(lightgbm.LGBMClassifier, n_estimators=60, num_leaves=8, n_jobs=1, verbose=-1)


@cache
def deployed_on(name, fault):
    """A model of 5,000 rows, the rows to draw recent ones from, and up to 20,000 test rows."""
    X, y, _ = (REAL | HELD_OUT)[name]()
    order = np.random.default_rng(0).permutation(len(y))
    fit, test, pool = np.split(order, [5000, 5000 + min(20_000, len(y) // 3)])
    thinned_class = {"sampling": 0, "new base rate": 1}.get(fault)
    fit = fit[(y[fit] != thinned_class) | (np.arange(len(fit)) % 4 == 0)]
    model = trees(scale_pos_weight=20 if fault == "class weights" else 1).fit(X[fit], y[fit])
    return model, (X[pool], y[pool]), (X[test], y[test])


def cost(y, flagged, cutoff):
    return np.mean(np.where(flagged, cutoff * (1 - y), (1 - cutoff) * y))


def cost_in_hindsight(y, score, cutoff):
    order = np.argsort(-score)
    gains = np.cumsum(y[order] - cutoff)[np.diff(score[order], append=-1) != 0]
    return ((1 - cutoff) * y.sum() - max(gains.max(), 0)) / len(y)


def cost_cell(name, fault, size, cutoff, seed):
    model, (X, y), (X_new, y_new) = deployed_on(name, fault)
    n_rows = round(500 / min(y.mean(), 1 - y.mean())) if size == RARER else size
    if n_rows > len(y):
        return []
    recent = np.random.default_rng(seed).permutation(len(y))[:n_rows]
    frozen = FrozenEstimator(model)
    scoring = make_scorer(cost, greater_is_better=False, cutoff=cutoff)
    deciders = {
        "boostloss": TailoredClassifier(frozen, cutoff=cutoff, calibrate=True, random_state=0),
        "tuned threshold": TunedThresholdClassifierCV(
            model, scoring=scoring, cv="prefit", refit=False
        ),
    }
    probability = model.predict_proba(X_new)[:, 1]
    flags = {"as deployed": probability > 0.5, "cutoff alone": probability > cutoff}
    with warnings.catch_warnings(action="ignore"):
        for method, decider in deciders.items():
            flags[method] = decider.fit(X[recent], y[recent]).predict(X_new)
        for method in ("sigmoid", "isotonic"):
            calibrated = CalibratedClassifierCV(frozen, method=method).fit(X[recent], y[recent])
            flags[method] = calibrated.predict_proba(X_new)[:, 1] > cutoff
    best = cost_in_hindsight(y_new, probability, cutoff)
    return [
        {"rows": str(size), "fault": fault, "method": method}
        | {"ratio": float(cost(y_new, flagged, cutoff) / best)}
        for method, flagged in flags.items()
    ]


def over_hindsight(group):
    cells = product(GROUPS[group], FAULTS, SIZES, (0.3, 0.1), range(2))
    results = pd.DataFrame([row for cell in cells for row in cached("frozen", cost_cell, *cell)])
    print(markdown(results.pivot_table("ratio", "rows", "method", sort=False).round(3)))
    for rows in ("500", RARER):
        some = results[results.rows == rows]
        print(rows, markdown(some.pivot_table("ratio", "fault", "method").round(3)), sep="\n")


def development():
    over_hindsight("development")


def held_out():
    over_hindsight("held out")


@cache
def simulated():
    return trees().fit(*steady_rows(4000, 1000)), steady_rows(3_000_000, 1001)


def target_cell(kind, target, confidence, n_fits):
    """Each fit has 3,000 rows of its own. A rate on few new rows would blur how often it is met."""
    model, (X_new, y_new) = simulated()
    name, share = {"recall": ("min_recall", 0.9), "false alarms": ("max_fpr", 0.05)}[target]
    counted = X_new[y_new == (target == "recall")]
    known = model.predict_proba(counted)[:, 1]
    rates = []
    for seed in range(n_fits):
        options = {name: share, "confidence": confidence}
        ours = {
            "frozen": TailoredClassifier(FrozenEstimator(model), **options),
            "trees": TailoredClassifier(
                trees(n_estimators=20, num_leaves=31, learning_rate=0.3),
                loss="auto" if seed % 4 == 0 else BetaLoss(0, 0),
                random_state=seed,
                **options,
            ),
            "linear": TailoredLinearClassifier(**options),
        }[kind].fit(*steady_rows(3000, seed))
        flagged = known > ours.cutoff_ if kind == "frozen" else ours.predict(counted[:100_000])
        rates.append(np.mean(flagged))
    is_met = np.greater_equal(rates, share) if target == "recall" else np.less_equal(rates, share)
    about = {"model": kind, "target": f"{name}={share}", "confidence": str(confidence)}
    return about | {"fits": n_fits, "mean": float(np.mean(rates)), "met": float(is_met.mean())}


def targets():
    kinds = {"frozen": 2000, "trees": 100, "linear": 200}
    cells = product(kinds, ("recall", "false alarms"), (None, 0.95))
    results = pd.DataFrame([cached("targets", target_cell, *c, kinds[c[0]]) for c in cells])
    print(markdown(results.set_index(["model", "target", "confidence"]).round(3)))


def mapie_cell(n_rows, seed):
    from mapie.risk_control import BinaryClassificationController

    model, (X_new, _) = simulated()
    X, y = steady_rows(n_rows, seed)
    ours = TailoredClassifier(FrozenEstimator(model), min_recall=0.9, confidence=0.95).fit(X, y)
    peer = BinaryClassificationController(model.predict_proba, "recall", 0.9, 0.95)
    with warnings.catch_warnings(action="ignore"):
        peer.calibrate(X, y)
    X_new = X_new[:20_000]
    # Where it finds no threshold, only flagging every row gives the guarantee.
    flagged = 1.0 if peer.best_predict_param is None else peer.predict(X_new).mean()
    return {"rows": n_rows, "boostloss": float(ours.predict(X_new).mean()), "MAPIE": float(flagged)}


def mapie():
    """The share of new rows that is flagged for a recall of 0.9, at 95% confidence."""
    cells = product((500, 5000, 50_000), range(10))
    results = pd.DataFrame([cached("mapie", mapie_cell, *cell) for cell in cells])
    results["fits in which we flag more"] = results.boostloss > results.MAPIE
    print(markdown(results.groupby("rows").mean().round(3)))


if __name__ == "__main__":
    run_sections(development, held_out, targets, mapie)
