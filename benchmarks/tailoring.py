"""When does tailoring pay? Each figure is a test cost over that of log-loss.

Every method gets the same trees, learning rates, early stopping, validation and decision rule.
"""

from itertools import product

import lightgbm
import numpy as np
import xgboost
from cost_data import WITH_COSTS
from real_data import HELD_OUT
from tables import collected, markdown, run_sections

from boostloss import BetaLoss, CostLoss, TailoredClassifier, decide

# The depth, the most rounds and the learning rates of each kind of model.
MODELS = {
    "stumps": (1, 400, (0.3, 1.0)),
    "small": (3, 15, (0.3, 1.0)),
    "deep": (6, 300, (0.1,)),
}
HOSTS = (lightgbm.LGBMClassifier, xgboost.XGBClassifier)
LOG_LOSS = BetaLoss.log_loss()
ACTIONS = {"approve": (0, 100), "review": (8, 15), "decline": (20, 0)}


def classifier(model, seed, **options):
    """The two splits of a data set use one host each."""
    depth, rounds, rates = MODELS[model]
    trees = HOSTS[seed](max_depth=depth, n_estimators=rounds, n_jobs=1)
    return TailoredClassifier(trees, learning_rates=rates, early_stopping_rounds=30, **options)


def split(n_rows, seed):
    """Up to 15,000 training rows, which are 60% at most, and up to 40,000 test rows."""
    order = np.random.default_rng(seed).permutation(n_rows)
    return np.split(order, [edge := min(15_000, int(0.6 * n_rows)), edge + 40_000])[:2]


def decile_error(y, q):
    return np.mean([abs((q - y)[rows].mean()) for rows in np.array_split(np.argsort(q), 10)])


def cutoff_cell(name, model, cutoff, seed):
    X, y = HELD_OUT[name]()
    fit, test = split(len(y), seed)

    def probability(weight=None, **options):
        fitted = classifier(model, seed, **({"cutoff": cutoff} | options))
        return fitted.fit(X[fit], y[fit], weight).predict_proba(X[test])[:, 1]

    loss, cost = BetaLoss.from_cutoff(cutoff), CostLoss(cutoff)
    forecasts = {
        "log-loss": probability(loss=LOG_LOSS),
        "auto": probability(),
        "always tailored": probability(loss=loss),
        "uncalibrated": probability(loss=loss, calibrate=False),
    }
    weighted = probability(np.where(y[fit], 1 - cutoff, cutoff) * 2, loss=LOG_LOSS, cutoff=0.5)
    flags = {method: q > cutoff for method, q in forecasts.items()} | {
        "class weights": weighted > 0.5,
        "log-loss at 0.5": forecasts["log-loss"] > 0.5,
    }
    return [
        {"data": name, "model": model, "cutoff": cutoff, "method": method}
        | {"ratio": cost(y[test], flagged).mean() / cost(y[test], flags["log-loss"]).mean()}
        | ({"error": decile_error(y[test], forecasts[method])} if method in forecasts else {})
        for method, flagged in flags.items()
    ]


def show(results):
    """The mean, and the best and worst data set."""
    by_data = results[results.method != "log-loss"].groupby(["model", "method", "data"], sort=False)
    cells = by_data.ratio.mean().groupby(["model", "method"], sort=False)
    text = cells.apply(lambda each: f"{each.mean():.3f} ({each.min():.2f} to {each.max():.2f})")
    print(markdown(text.unstack()))


def one_cutoff():
    results = collected(cutoff_cell, product(HELD_OUT, MODELS, (0.3, 0.1), range(2)))
    show(results)
    print("The mean gap between forecast and outcome, over tenths of the rows:\n")
    print(markdown(results.pivot_table("error", "model", "method", margins=True).round(4)))


def by_row_cell(name, model, seed):
    data = WITH_COSTS[name]()
    X, y = data.X, data.y
    fit, test = split(len(y), seed)
    costs = {
        each: np.broadcast_to(getattr(data, each), len(y)) for each in ("fp", "fn", "tp", "tn")
    }
    known, new = ({each: cost[rows] for each, cost in costs.items()} for rows in (fit, test))
    plain, auto = (
        classifier(model, seed, loss=loss).fit(X[fit], y[fit], **known)
        for loss in (LOG_LOSS, "auto")
    )
    means = {each: cost.mean() for each, cost in known.items()}
    flags = {
        "log-loss": plain.predict(X[test], **new),
        "auto": auto.predict(X[test], **new),
        "one cutoff": decide(plain.predict_proba(X[test])[:, 1], **means),
    }
    acting, leaving = np.where(y[test], [new["tp"], new["fn"]], [new["fp"], new["tn"]])
    bills = {method: np.where(flagged, acting, leaving).mean() for method, flagged in flags.items()}
    return [
        {"data": name, "model": model, "method": method, "ratio": bill / bills["log-loss"]}
        for method, bill in bills.items()
    ]


def costs_by_row():
    show(collected(by_row_cell, product(WITH_COSTS, ("stumps", "deep"), range(2))))


def actions_cell(name, model, seed):
    X, y = HELD_OUT[name]()
    fit, test = split(len(y), seed)
    losses = {
        "log-loss": LOG_LOSS,
        "both cutoffs": BetaLoss.from_costs(actions=ACTIONS),
        "the lower": BetaLoss.from_cutoff(8 / 93),
        "the upper": BetaLoss.from_cutoff(12 / 27),
    }
    # Every loss stops early at the cutoff that has more at stake.
    bills = {}
    for method, loss in losses.items():
        fitted = classifier(model, seed, loss=loss, cutoff=8 / 93).fit(X[fit], y[fit])
        taken = decide(fitted.predict_proba(X[test])[:, 1], actions=ACTIONS)
        bills[method] = np.mean([ACTIONS[a][b] for a, b in zip(taken, y[test], strict=True)])
    return [
        {"data": name, "model": model, "method": method, "ratio": bill / bills["log-loss"]}
        for method, bill in bills.items()
    ]


def three_actions():
    show(collected(actions_cell, product(HELD_OUT, ("stumps", "deep"), range(2))))


if __name__ == "__main__":
    run_sections(__doc__, one_cutoff, costs_by_row, three_actions)
