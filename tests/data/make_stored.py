"""Write what users may have stored, for tests/test_stored_formats.py.

Run it once for a new format, as `python make_stored.py format2`, on the oldest supported hosts,
which cannot read later hosts' files. Never rewrite an old folder.
"""

import json
import pickle
import sys
from pathlib import Path

import lightgbm
import numpy as np
import xgboost

import boostloss as bl

folder = Path(__file__).with_name(sys.argv[1])
folder.mkdir()
X, y, _ = bl.datasets.make_fanning_contours(300, random_state=0)
loss = bl.BetaLoss.from_cutoff(0.3, match="mode")
rules = [
    loss,
    2 * loss + bl.ProperLoss(np.sqrt, breakpoints=[0.5]),
    bl.CostLoss(0.3),
    bl.LogLoss(),
    bl.BrierScore(),
    bl.Misclassification(costs=[[0, 1], [2, 0]]),
    bl.AbsoluteDeviation(),
]
callables = [bl.objective(loss, blend=0.1), bl.metric(loss)]
trees = lightgbm.LGBMClassifier(n_estimators=2, num_leaves=2)
estimators = [
    bl.TailoredLinearClassifier(loss, fp=3, fn=7, pos_label=0, l2=1).fit(X, y),
    bl.TailoredClassifier(trees, cutoff=0.3, random_state=0).fit(X, y),
]
boosters = {
    "xgboost.json": bl.xgboost.train({"max_depth": 1}, xgboost.DMatrix(X, y), 2, loss=loss),
    "lightgbm.txt": bl.lightgbm.train({"num_leaves": 2}, lightgbm.Dataset(X, y), 2, loss=loss),
}
for name, booster in boosters.items():
    booster.save_model(folder / name)
(folder / "losses.pickle").write_bytes(pickle.dumps(rules + callables))
(folder / "estimators.pickle").write_bytes(pickle.dumps(estimators))
expected = {
    "X": X[:5].tolist(),
    "losses": [np.ravel(each([0, 1], [0.4, 0.2])).tolist() for each in rules + callables],
    "estimators": [each.predict_proba(X[:5]).tolist() for each in estimators],
}
(folder / "expected.json").write_text(json.dumps(expected) + "\n")
