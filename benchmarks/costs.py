"""What pays when costs differ by row? Prints the table of docs/results.md.

Each figure is test cost over that of log-loss cut at each row's own cutoff, tuned alike. Finished
cells are kept in benchmarks/results/, so a stopped run resumes.
"""

import warnings
from importlib.util import find_spec
from itertools import product

import numpy as np
import pandas as pd
from cost_data import WITH_COSTS
from joblib import Parallel, delayed
from methods import CLASSES, Task, baseline_rates
from scipy import special
from tables import cached, markdown, split_rows
from tqdm import tqdm

from boostloss import BetaLoss, TailoredClassifier
from boostloss.decisions.costs import COST_NAMES, Costs

MOST_ROWS = 30_000


def run_cell(name, host, seed, model_class):
    data = WITH_COSTS[name]()
    X, y, costs = data.X, data.y, Costs(data.fp, data.fn, data.tp, data.tn)
    fit, validate, test = split_rows(len(y), seed, MOST_ROWS)
    own = costs.take(fit)
    task = Task(
        host, CLASSES[model_class], None, 0.5, (X[fit], y[fit]), (X[validate], y[validate]), X[test]
    )
    arguments = {"X_val": X[validate], "y_val": y[validate], **own.by_name()}
    arguments |= {f"{each}_val": getattr(costs.take(validate), each) for each in COST_NAMES}

    def fitted(loss, rates):
        model = TailoredClassifier(task.estimator(), loss=loss, learning_rates=rates)
        return model.fit(X[fit], y[fit], **arguments)

    baseline = fitted(BetaLoss.log_loss(), baseline_rates(task.model_class))
    auto = fitted("auto", task.model_class.learning_rates)
    on_test = costs.take(test)
    one_cutoff = own.false_alarm.mean() / own.stake.mean()
    decisions = {
        "log-loss": baseline.predict(X[test], **on_test.by_name()) == 1,
        "auto": auto.predict(X[test], **on_test.by_name()) == 1,
        "one cutoff": baseline.predict_proba(X[test])[:, 1] > one_cutoff,
    }
    for method, train in PEERS.items():
        decisions[method] = peer_decisions(task, train, own, costs.take(validate), on_test)
    bills = {method: on_test.incurred(y[test], acted).mean() for method, acted in decisions.items()}
    group = "held out" if data.held_out else "development"
    about = {"data": name, "group": group, "class": model_class, "published": data.published}
    unit = bills.pop("log-loss")
    return [about | {"method": method, "ratio": bill / unit} for method, bill in bills.items()]


def cost_weights(task, model, costs, fit_params):
    X, y = task.training
    weight = np.maximum(np.where(y, costs.miss, costs.false_alarm), 0)
    return model.fit(X, y, sample_weight=weight / weight.mean(), **fit_params)


def csboost(task, model, costs, fit_params):
    from empulse.models import CSBoostClassifier

    given = {f"{name}_cost": cost for name, cost in costs.by_name().items()}
    return CSBoostClassifier(model).fit(*task.training, fit_params=fit_params, **given).estimator_


def peer_decisions(task, train, training_costs, validation_costs, test_costs):
    """Both peers learn the action itself. They are tuned on its smoothed cost, and given the rows
    that need no model."""
    y = task.validation[1]
    regret = np.where(y, -validation_costs.miss, validation_costs.false_alarm)
    regret = regret * validation_costs.ordinary

    def judge(_, margin):
        return float(np.mean(regret * special.expit(margin / 0.18)))  # As wide as auto's.

    def fit(model, fit_params):
        return train(task, model, training_costs, fit_params)

    model = task.tune_by(judge, fit, gives_margins=train is csboost)
    return np.where(
        test_costs.ordinary,
        task.margin(model, task.X_test) > 0,
        test_costs.act(np.full(len(task.X_test), 0.5)),
    )


PEERS = {"cost weights": cost_weights} | ({"CSBoost": csboost} if find_spec("empulse") else {})


def quietly(*cell):
    with warnings.catch_warnings(action="ignore"):  # The hosts' notes on their own wrappers.
        return cached("costs", run_cell, *cell)


if __name__ == "__main__":
    hosts = [("lightgbm", 0), ("xgboost", 1)]
    classes = ("additive", "small", "unconstrained")
    cells = [
        delayed(quietly)(name, *host, each)
        for host, name, each in product(hosts, WITH_COSTS, classes)
    ]
    finished = tqdm(Parallel(-1, return_as="generator")(cells), total=len(cells))
    results = pd.DataFrame([row for rows in finished for row in rows])
    print(markdown(results.pivot_table("ratio", ["group", "class"], "method").map("{:.3f}".format)))
    print(markdown(results.pivot_table("ratio", "class", "method").map("{:.3f}".format)))
    ours = results[results.method == "auto"].pivot_table("ratio", ["group", "data"], "class")
    one = results[results.method == "one cutoff"].groupby(["group", "data"]).ratio.mean()
    print(markdown(ours.assign(**{"one cutoff": one}).map("{:.3f}".format)))
