"""What a deployed model gains from recent rows, and whether targets are met.

The peers are scikit-learn's calibration and tuned threshold, and MAPIE's risk control.
"""

from contextlib import suppress
from functools import cache, partial
from itertools import product

import lightgbm
import numpy as np
from ordered_data import steady_rows
from real_data import HELD_OUT
from scipy.special import expit
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import make_scorer
from sklearn.model_selection import TunedThresholdClassifierCV
from tables import collected, markdown, run_sections

from boostloss import ScorecardClassifier, TailoredClassifier, TailoredLinearClassifier

LARGEST = ("diamonds", "vowels", "uninsured", "card_default")
FAULTS = ("none", "class weights", "sampling", "new base rate")
RARER = "500 of the rarer class"
SIZES = (500, 3000, RARER)
trees = partial(lightgbm.LGBMClassifier, n_estimators=60, num_leaves=8, n_jobs=1, verbose=-1)


@cache
def deployed_on(name, fault):
    """A model of 2,000 rows, and the rows that it has not seen."""
    X, y = HELD_OUT[name]()
    fit, rest = np.split(np.random.default_rng(0).permutation(len(y)), [2000])
    thinned_class = {"sampling": 0, "new base rate": 1}.get(fault)
    fit = fit[(y[fit] != thinned_class) | (np.arange(len(fit)) % 4 == 0)]
    model = trees(scale_pos_weight=20 if fault == "class weights" else 1).fit(X[fit], y[fit])
    return model, X[rest], y[rest]


def cost(y, flagged, cutoff):
    return np.mean(np.where(flagged, cutoff * (1 - y), (1 - cutoff) * y))


def cost_in_hindsight(y, score, cutoff):
    order = np.argsort(-score)
    gains = np.cumsum(y[order] - cutoff)[np.diff(score[order], append=-1) != 0]
    return ((1 - cutoff) * y.sum() - max(gains.max(), 0)) / len(y)


def cost_cell(name, fault, size, cutoff, seed):
    model, X, y = deployed_on(name, fault)
    n_rows = round(500 / min(y.mean(), 1 - y.mean())) if size == RARER else size
    if n_rows > len(y) / 2:
        return []
    recent, test = np.split(np.random.default_rng(seed).permutation(len(y)), [n_rows])
    X_new, y_new = X[test], y[test]
    frozen = FrozenEstimator(model)
    scoring = make_scorer(cost, greater_is_better=False, cutoff=cutoff)
    deciders = {
        "boostloss": TailoredClassifier(frozen, cutoff=cutoff),
        "tuned threshold": TunedThresholdClassifierCV(
            model, scoring=scoring, cv="prefit", refit=False
        ),
    }
    probability = model.predict_proba(X_new)[:, 1]
    flags = {"as deployed": probability > 0.5, "cutoff alone": probability > cutoff}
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


def over_hindsight():
    """Test cost over that of the best threshold for the test rows."""
    results = collected(cost_cell, product(LARGEST, FAULTS, SIZES, (0.3, 0.1), range(3)))
    print(markdown(results.pivot_table("ratio", ["rows", "fault"], "method", sort=False).round(3)))


@cache
def simulated():
    return trees().fit(*steady_rows(4000, 1000)), steady_rows(500_000, 1001)


TARGETS = {"min_recall": 0.9, "max_fpr": 0.05, "min_precision": 0.5}


def rate(target, y, flagged):
    rows, values = {
        "min_recall": (y == 1, flagged),
        "max_fpr": (y == 0, flagged),
        "min_precision": (flagged == 1, y),
    }[target]
    return values[rows].mean()


def target_cell(kind, target, confidence, n_fits):
    """Each fit has 6,000 rows of its own. A rate on few new rows would blur how often it is met."""
    model, (X_new, y_new) = simulated()
    known, rates = model.predict_proba(X_new)[:, 1], []
    options = {target: TARGETS[target], "confidence": confidence}
    for seed in range(n_fits):
        ours = {
            "frozen": TailoredClassifier(FrozenEstimator(model), calibrate=False, **options),
            "trees": TailoredClassifier(trees(n_estimators=20, learning_rate=0.3), **options),
            "linear": TailoredLinearClassifier(**options),
        }[kind]
        try:
            ours.fit(*steady_rows(6000, seed))
        except ValueError:  # No cutoff could be shown to reach the target.
            continue
        flagged = known > ours.cutoff_ if kind == "frozen" else ours.predict(X_new[:200_000])
        rates.append(rate(target, y_new[: len(flagged)], flagged))
    is_met = (np.less_equal if target == "max_fpr" else np.greater_equal)(rates, TARGETS[target])
    return [
        {"model": kind, "target": f"{target}={TARGETS[target]}", "confidence": str(confidence)}
        | {"fits": n_fits, "refused": n_fits - len(rates)}
        | {"mean": float(np.mean(rates)), "met": float(is_met.mean())}
    ]


def targets():
    fits = {"frozen": 1000, "trees": 60, "linear": 100}
    cells = [(*each, fits[each[0]]) for each in product(fits, TARGETS, (None, 0.95))]
    results = collected(target_cell, cells).set_index(["model", "target", "confidence"])
    print(markdown(results.round(3)))


def rare_rows(n_rows, intercept, seed):
    """X, y and each row's true chance."""
    generator = np.random.default_rng([seed, n_rows])
    X = generator.normal(size=(n_rows, 4))
    chance = expit(intercept + X[:, :2] @ [0.8, 0.6])
    return X, generator.binomial(1, chance), chance


def few_rows_cell(kind, intercept, n_fits):
    """Each fit has 3,000 rows, and asks for a precision of 0.5."""
    X_new, _, chance = rare_rows(30_000, intercept, 0)
    deployed = FrozenEstimator(trees(n_estimators=20).fit(*rare_rows(20_000, intercept, 0)[:2]))
    ours = {
        "frozen": TailoredClassifier(deployed),
        "trees": TailoredClassifier(trees(n_estimators=20, learning_rate=0.2)),
        "linear": TailoredLinearClassifier(),
        "card": ScorecardClassifier(),
    }[kind].set_params(min_precision=0.5)
    flagged = []
    for seed in range(n_fits):
        with suppress(ValueError):  # No cutoff could be shown to reach the target.
            flagged.append(
                chance[ours.fit(*rare_rows(3000, intercept, seed)[:2]).predict(X_new) == 1]
            )
    running = np.cumsum(np.sort(chance)[::-1]) / np.arange(1, len(chance) + 1)
    return [
        {"rows that reach it": round(3000 * np.mean(running >= 0.5)), "model": kind}
        | {"fits": n_fits, "accepted": len(flagged)}
        | {"precision": float(np.mean([each.mean() for each in flagged if len(each)] or [np.nan]))}
        | {"rows flagged": float(np.mean([len(each) / 10 for each in flagged] or [np.nan]))}
    ]


def few_rows_reach():
    """The true precision of the fits that are accepted, where few rows have it."""
    kinds = ("frozen", "trees", "linear", "card")
    cells = [(kind, intercept, 100) for intercept in (-3, -2.4, -2, -1.5) for kind in kinds]
    results = collected(few_rows_cell, cells).set_index(["rows that reach it", "model"])
    print(markdown(results.round(3)))


def mapie_cell(target, n_rows, seed):
    from mapie.risk_control import BinaryClassificationController

    model, (X_new, _) = simulated()
    X, y = steady_rows(n_rows, seed)
    X_new, level = X_new[:20_000], TARGETS[target]
    # Without a threshold, a recall is met by flagging every row, and a precision by flagging none.
    flagged = dict.fromkeys(("boostloss", "MAPIE"), float(target == "min_recall"))
    with suppress(ValueError):
        ours = TailoredClassifier(FrozenEstimator(model), confidence=0.95, **{target: level})
        flagged["boostloss"] = float(ours.fit(X, y).predict(X_new).mean())
    # MAPIE's default correction finds nothing once a threshold of its grid flags no row.
    correction = "bonferroni" if target == "min_precision" else "bonferroni_holm"
    peer = BinaryClassificationController(
        model.predict_proba, target[4:], level, 0.95, fwer_method=correction
    )
    if peer.calibrate(X, y).best_predict_param is not None:
        flagged["MAPIE"] = float(peer.predict(X_new).mean())
    return [{"target": target, "rows": n_rows} | flagged]


def mapie():
    """The share of new rows flagged at 95% confidence. A recall wants few, a precision many."""
    cells = product(("min_recall", "min_precision"), (500, 5000, 50_000), range(10))
    print(markdown(collected(mapie_cell, cells).groupby(["target", "rows"]).mean().round(3)))


if __name__ == "__main__":
    run_sections(__doc__, over_hindsight, targets, few_rows_reach, mapie)
