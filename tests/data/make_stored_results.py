"""Write the results and further classifiers that users may have pickled.

As with make_stored.py, run it once for a format, on the oldest supported hosts, with the release
that the format belongs to: `python make_stored_results.py format1`.
"""

import json
import pickle
import sys
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import xgboost

import boostloss as bl

folder = Path(__file__).with_name(sys.argv[1])
simulation = bl.datasets.make_fanning_contours(300, random_state=0)
X, y, truth = simulation
loss, cost = bl.BetaLoss(6, 14), bl.CostLoss(0.3)
labels = np.where(y, "bad", "good")
frame = pd.DataFrame(
    {"x": X[:, 0], "band": np.array(["low", "mid", "top"])[(3 * X[:, 1]).astype(int)]}
)
categorical = frame.astype({"band": "category"})

xgb = xgboost.XGBClassifier(n_estimators=4, max_depth=2)
lgb = lightgbm.LGBMClassifier(n_estimators=4, num_leaves=3, learning_rate=0.5, min_data_per_group=5)
on_arrays = {
    "xgboost": bl.TailoredClassifier(xgb, fp=3, fn=7, pos_label="bad", random_state=0),
    "default": bl.TailoredClassifier(cutoff=0.3, pos_label="bad", random_state=0),
    "linear": bl.TailoredLinearClassifier(cutoff=0.3, pos_label="bad"),
}
on_frames = {
    "xgboost categorical": bl.TailoredClassifier(xgb, cutoff=0.3, loss=loss, pos_label="bad"),
    "lightgbm categorical": bl.TailoredClassifier(lgb, cutoff=0.3, loss=loss, pos_label="bad"),
}
classifiers = {name: model.fit(X, labels) for name, model in on_arrays.items()}
classifiers |= {name: model.fit(categorical, labels) for name, model in on_frames.items()}
linear = {
    "log": bl.TailoredLinearClassifier(bl.BetaLoss(0, 0)),
    "beta": bl.TailoredLinearClassifier(loss),
}
results = {
    "scorer": bl.scorer(cost, pos_label="bad"),
    "report": bl.compare(y, {"truth": truth, "bent": truth**3}, fp=3, fn=7),
    "split report": bl.compare_estimators(linear, X, y, rule=cost, cv=3),
    "curve": bl.cost_curve(y, truth),
    "decomposition": bl.decompose(y, truth, bl.BrierScore()),
    "properties": bl.check_properties(bl.AbsoluteDeviation()),
    "record": bl.training_record(classifiers["xgboost categorical"]),
    "simulation": simulation,
    "wrapper score": bl.metric(loss)(y, truth),
    "unfitted": bl.TailoredClassifier(xgb, cutoff=0.3, loss=loss),
}


def behaviour(name, model):
    features = categorical if name in on_frames else X
    return {
        "probability": model.predict_proba(features)[:20].tolist(),
        "predicted": model.predict(features)[:20].tolist(),
        "decision": model.decision_function(features)[:20].tolist(),
        "score": model.score(features, labels),
    }


expected = {
    "frame": frame.to_dict("list"),
    "classifiers": {name: behaviour(name, model) for name, model in classifiers.items()},
    "printed": {
        name: repr(results[name]) for name in ("scorer", "curve", "decomposition", "properties")
    },
    "tables": {
        name: results[name].to_frame().to_dict("index") for name in ("report", "split report")
    },
    "scorer": results["scorer"](classifiers["xgboost"], X, labels),
    "curve": results["curve"]([0.1, 0.3]).tolist(),
    "wrapper score": list(results["wrapper score"]),
    "model files": {
        "xgboost.json": xgboost.Booster(model_file=folder / "xgboost.json")
        .inplace_predict(X[:5])
        .tolist(),
        "lightgbm.txt": lightgbm.Booster(model_file=folder / "lightgbm.txt")
        .predict(X[:5])
        .tolist(),
    },
}
# Mode "x" refuses to overwrite what a release has stored.
for name, stored in {"classifiers": classifiers, "results": results}.items():
    with (folder / f"{name}.pickle").open("xb") as file:
        pickle.dump(stored, file)
with (folder / "expected_results.json").open("x") as file:
    file.write(json.dumps(expected) + "\n")
