"""Write classifiers with costs, budgets and calibration, their files, scorecards and CatBoost's.

As with make_stored.py, run it once for a format, on the oldest supported hosts, with the release
that the format belongs to: `python make_stored_decisions.py format1`.
"""

import json
import pickle
import sys
from pathlib import Path

import catboost
import lightgbm
import numpy as np
import xgboost

import boostloss as bl

folder = Path(__file__).with_name(sys.argv[1])
X, y, truth = pickle.loads((folder / "results.pickle").read_bytes())["simulation"]
by_row = {"fp": 3, "fn": 1 + 12 * X[:, 0]}
settings = {"n_estimators": 6, "max_depth": 1, "learning_rate": 0.5}
hosts = {
    "xgboost": (xgboost.XGBClassifier(**settings), "json"),
    "lightgbm": (lightgbm.LGBMClassifier(**settings), "txt"),
    "catboost": (catboost.CatBoostClassifier(**settings), "cbm"),
}
decisions = {
    "calibrated": {"cutoff": 0.3, "calibrate": True},
    "budget": {"budget": 0.2},
    "rows": {},
}
loss, expected = bl.BetaLoss(6, 14), {}


def store(name, value):
    with (folder / f"{name}.pickle").open("xb") as file:  # It refuses to overwrite.
        pickle.dump(value, file)


def behaviour(model, costs):
    return {
        "probability": model.predict_proba(X)[:20, 1].tolist(),
        "predicted": "".join(map(str, model.predict(X, **costs))),
        "score": model.score(X, y, **costs),
    }


for host, (estimator, suffix) in hosts.items():
    stored = {}
    for name, options in decisions.items():
        costs = {} if options else by_row
        model = bl.TailoredClassifier(estimator, random_state=0, **options).fit(X, y, **costs)
        path = folder / f"{host}_{name}.{suffix}"
        card, record = bl.scorecard(model), bl.training_record(model)
        stored[name] = {"model": model, "card": card, "record": record}
        expected[f"{host} {name}"] = behaviour(model, costs) | {
            "file": path.name,
            "report": repr(model.report_),
            "candidates": model.candidates_["cost"],
            "card": repr(card),
            "log_odds": card.log_odds(X)[:20].tolist(),
            "cutoff": record.cutoff,
        }
        model.booster_.save_model(str(path))
    store(f"{host}_decisions", stored)

linear = bl.TailoredLinearClassifier().fit(X, y, **by_row)
forecasts = {"truth": truth, "bent": truth**3}
report = bl.compare(y, forecasts, **by_row, budget=50, groups=np.arange(len(y)) // 3)
store(
    "costs_by_row", {"linear": linear, "report": report, "loss": bl.BetaLoss.from_costs(**by_row)}
)
expected |= {"linear": behaviour(linear, by_row), "report": repr(report)}
store("catboost_callables", [bl.catboost.objective(loss), bl.catboost.metric(loss)])
with (folder / "expected_decisions.json").open("x") as file:
    file.write(json.dumps(expected) + "\n")
