"""Store one of everything that a release lets users keep, with what each gives on some rows.

Run it once with a release, on the oldest supported libraries, which cannot read later ones' files:
`python make_stored_release.py release-0.3.0`. Never rewrite an old folder.
"""

import json
import pickle
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier
from scipy.special import expit
from sklearn.frozen import FrozenEstimator
from xgboost import XGBClassifier

import boostloss as bl

folder = Path(__file__).with_name(sys.argv[1])
folder.mkdir()
rng = np.random.default_rng(0)
frame = pd.DataFrame(
    {
        "x": rng.normal(size=3000).round(3),
        "amount": rng.lognormal(2.5, 0.5, 3000).round(2),
        "shop": pd.Categorical(rng.choice(["east", "north", "south", "west"], 3000)),
    }
)
labels = rng.random(3000) < expit(2 * frame.x - 1.5 + 0.6 * (frame.shop.cat.codes - 1))
labels = np.where(labels, "bad", "good")
old, y_old, X, y = frame[:1500], labels[:1500], frame[1500:], labels[1500:]
numbers, loss = ["x", "amount"], bl.BetaLoss(6, 14)
hosts = {
    "xgboost.json": XGBClassifier(n_estimators=8, max_depth=1, enable_categorical=True),
    "lightgbm.txt": LGBMClassifier(n_estimators=8, num_leaves=2, learning_rate=0.4, verbose=-1),
    "catboost.cbm": CatBoostClassifier(
        8, 0.4, 1, cat_features=["shop"], one_hot_max_size=4, verbose=0, allow_writing_files=False
    ),
}
bad = {"pos_label": "bad", "random_state": 0}
models, by_row = {}, {"fn": X.amount}
for name, host in hosts.items():
    models[f"calibrated-{name}"] = bl.TailoredClassifier(
        host, cutoff=0.3, loss=loss, calibrate=True, **bad
    ).fit(X, y)
    models[f"recall-{name}"] = bl.TailoredClassifier(host, min_recall=0.8, **bad).fit(X, y)
    models[f"rows-{name}"] = bl.TailoredClassifier(host, fp=5, **bad).fit(X, y, **by_row)
for name, host in hosts.items():
    weights = np.where(y_old == "bad", 8, 1)
    frozen = FrozenEstimator(host.fit(old, y_old == "bad", sample_weight=weights))
    models[f"frozen-{name}"] = bl.TailoredClassifier(frozen, fp=3, fn=7).fit(X, y == "bad")
linear = bl.TailoredLinearClassifier(cutoff=0.3, **bad).fit(old[numbers], y_old)
models["linear"] = linear
models["frozen-linear"] = bl.TailoredClassifier(FrozenEstimator(linear), budget=0.1)
models["frozen-linear"].fit(X[numbers], y)
models["card"] = bl.ScorecardClassifier(fp=1, fn=4, **bad).fit(X, y)
models["tailored-card"] = bl.ScorecardClassifier(loss=loss, cutoff=0.3, **bad).fit(X, y)

actions = {"approve": (0, 100), "review": (8, 15), "decline": (20, 0)}
card = bl.scorecard(models["card"])
cards = {
    "plain": card,
    "scaled": card.scaled(),
    "actions": card.scaled(actions=actions),
    "tailored": bl.scorecard(models["tailored-card"]),
    "booster": bl.scorecard(models["calibrated-lightgbm.txt"]),
}
probability = models["card"].predict_proba(X)[:, 0]
others = {
    "validation": card.scaled().validate(old, y_old),
    "report": bl.compare(y == "bad", {"a": probability, "b": probability**3}, actions=actions),
    "scorer": bl.scorer(fp=3, fn=7, pos_label="bad"),
    "record": bl.training_record(models["recall-lightgbm.txt"]),
    "loss": bl.BetaLoss.from_costs(actions=actions),
    "objective": bl.beta_objective(6, 14),
    "metric": bl.beta_metric(6, 14, predictions="margin"),
    "catboost objective": bl.catboost.objective(loss),
    "catboost metric": bl.catboost.metric(loss),
}

rows = old[:60]
expected = {
    "rows": rows.to_dict("list"),
    "labels": y_old[:60].tolist(),
    "models": {},
    "cards": {
        name: {"json": each.to_json(), "totals": each.total(rows).tolist()}
        for name, each in cards.items()
    },
    "scorer": others["scorer"](models["card"], rows, y_old[:60]),
}
for name, model in models.items():
    features = rows[numbers] if "linear" in name else rows
    costs = {"fn": rows.amount} if name.startswith("rows") else {}
    expected["models"][name] = {
        "probability": model.predict_proba(features)[:, 1].tolist(),
        "predicted": model.predict(features, **costs).tolist(),
    }
    if "." in name:
        model.booster_.save_model(str(folder / name))
stored = {name: pickle.dumps(each) for name, each in (models | others | {"cards": cards}).items()}
(folder / "pickles.pickle").write_bytes(pickle.dumps(stored))
(folder / "expected.json").write_text(json.dumps(expected) + "\n")
