"""Three ways to steady a constrained model, each tried on log-loss too. Development data only.

Prints the test cost of each over that of plain log-loss.
"""

from itertools import product

import lightgbm
import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from real_data import REAL
from scipy import special
from sklearn.model_selection import KFold
from tables import split_rows

import boostloss
from boostloss import BetaLoss, CostLoss
from boostloss.selection.aim import judging_loss
from boostloss.selection.candidates import tailored as tailored_candidate

QUIET = {"verbose": -1, "num_threads": 1, "force_col_wise": True}
CLASSES = {"additive": (2, 400), "small": (8, 15)}
MOST_ROWS, RATE = 30_000, 0.5


def stopped(params, rounds, training, validation, cutoff, loss, weight=None, **options):
    return boostloss.lightgbm.train(
        QUIET | params,
        lightgbm.Dataset(*training, weight=weight),
        rounds,
        [lightgbm.Dataset(*validation)],
        feval=boostloss.metric(judging_loss(cutoff), name="smoothed"),
        callbacks=[lightgbm.early_stopping(60, first_metric_only=True, verbose=False)],
        loss=loss,
        **options,
    )


def run_cell(name, seed, cutoff):
    X, y, _ = REAL[name]()
    fit, validate, test = split_rows(len(y), seed, MOST_ROWS)
    log_loss, validation = BetaLoss.log_loss(), (X[validate], y[validate])
    folds = [(fit[inside], outside) for inside, outside in KFold(3).split(fit)]
    teacher = stopped({"learning_rate": 0.1}, 500, (X[fit], y[fit]), validation, cutoff, log_loss)
    taught, beta, results = teacher.predict(X[fit]), BetaLoss.from_cutoff(cutoff), []

    def cost(margin):
        return CostLoss(cutoff)(y[test], special.expit(margin)).mean()

    def margin(model, rows=test):
        return model.predict(X[rows], raw_score=True)

    for model_class, (leaves, rounds) in CLASSES.items():
        costs = {("teacher itself", "log-loss"): cost(margin(teacher))}
        for label, loss in {"log-loss": log_loss, "Beta": beta}.items():
            params, options = {"num_leaves": leaves, "learning_rate": RATE}, {}
            if loss is beta:
                params["learning_rate"] *= tailored_candidate(beta, 0.02, RATE).boldness
                options = {"blend": 0.02, "base_score": cutoff}
            fixed = {"validation": validation, "cutoff": cutoff, "loss": loss, **options}
            plain = stopped(params, rounds, (X[fit], y[fit]), **fixed)
            costs["plain", label] = cost(margin(plain))
            student = stopped(params, rounds, (X[fit], taught), **fixed)
            costs["teacher", label] = cost(margin(student))
            parts = [stopped(params, rounds, (X[rows], y[rows]), **fixed) for rows, _ in folds]
            if model_class == "additive":  # An average of small models is no longer small.
                costs["averaged folds", label] = cost(np.mean([margin(m) for m in parts], axis=0))
            if loss is log_loss:
                unseen = np.concatenate(
                    [margin(m, fit[rows]) for m, (_, rows) in zip(parts, folds, strict=True)]
                )
                weight = 0.05 + np.exp(-((unseen - special.logit(cutoff)) ** 2) / 2)
                model = stopped(params, rounds, (X[fit], y[fit]), weight=weight, **fixed)
                costs["out-of-fold weights", label] = cost(margin(model))
        baseline = costs["plain", "log-loss"]
        results += [(name, model_class, *key, own / baseline) for key, own in costs.items()]
    return results


if __name__ == "__main__":
    cells = Parallel(-1)(delayed(run_cell)(*cell) for cell in product(REAL, (0, 1), (0.3, 0.1)))
    columns = ["data", "class", "idea", "loss", "ratio"]
    table = pd.DataFrame([row for cell in cells for row in cell], columns=columns)
    by_data = table.groupby(["class", "idea", "loss", "data"]).ratio.mean()
    print(by_data.unstack().assign(mean=by_data.unstack().mean(axis=1)).round(3).to_string())
