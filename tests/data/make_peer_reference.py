"""Write peer_reference.json: what other packages compute for one small forecast.

Needs model-diagnostics, dcurves and hmeasure, and not boostloss.
"""

import json
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd
from dcurves import dca
from hmeasure import h_score
from model_diagnostics.scoring import ElementaryScore, LogLoss, SquaredError, decompose

generator = np.random.default_rng(0)
probability = generator.beta(2, 3, 300).clip(0.01, 0.99).round(2)  # with ties
y = generator.binomial(1, probability**1.5)
weight = generator.uniform(0.2, 3, 300).round(2)
cutoffs = [
    0.055,
    0.205,
    0.305,
    0.505,
    0.805,
]  # no forecast equals one: the peers call ties positive

benefit = dca(pd.DataFrame({"y": y, "q": probability}), "y", ["q"], thresholds=cutoffs)
rules = {"brier": SquaredError(), "log": LogLoss(), "cost": ElementaryScore(0.305, "mean")}
reference = {
    "versions": {name: version(name) for name in ("model-diagnostics", "dcurves", "hmeasure")},
    "y": y.tolist(),
    "probability": probability.tolist(),
    "weight": weight.tolist(),
    "cutoffs": cutoffs,
    "weighted_costs": [ElementaryScore(c, "mean")(y, probability, weight) for c in cutoffs],
    "net_benefit": benefit.query("model == 'q'").net_benefit.tolist(),
    "weighted_decompositions": {
        name: decompose(y, probability, weight, scoring_function=rule).to_dicts()[0]
        for name, rule in rules.items()
    },
    "h_measure": {ratio: h_score(y, probability, severity_ratio=ratio) for ratio in (0.25, 1, 2)},
}
Path(__file__).with_name("peer_reference.json").write_text(json.dumps(reference) + "\n")
