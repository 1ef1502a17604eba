"""Write small models with the installed XGBoost, for other versions of it to read.

Run it once under each version that changes the file's layout. Never rewrite a stored file.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import xgboost

import boostloss

FOLDER = Path(__file__).with_name("xgboost_versions")
KINDS = {
    "plain.ubj": {},
    "dropout.json": {"booster": "dart", "rate_drop": 0.3, "one_drop": 1},
    "categories.ubj": {"booster": "dart", "rate_drop": 0.3, "one_drop": 1},
    "linear.json": {"booster": "gblinear"},
    "rare.json": {"base_score": 1e-8, "max_delta_step": 2, "min_child_weight": 0},
}


def rows(kind):
    amount, codes = np.linspace(-2, 2, 60), np.arange(60) % 3
    X = pd.DataFrame({"amount": amount})
    if kind.startswith("categories"):
        X["city"] = pd.Categorical.from_codes(codes, ["Bonn", "Kiel", "Ulm"])
    return X, amount + 2 * (codes == 1) > 1


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    version, margins = xgboost.__version__, {}
    for kind, params in KINDS.items():
        data = xgboost.DMatrix(*rows(kind), enable_categorical=True)
        model = boostloss.xgboost.train(params, data, 3, loss=boostloss.BetaLoss(0, 0))
        model.save_model(FOLDER / f"{version}-{kind}")
        margins[kind] = model.predict(data, output_margin=True)[::7].tolist()
    (FOLDER / f"{version}-margins.json").write_text(json.dumps(margins))
