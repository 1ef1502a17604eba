"""Our defaults beside a published study that also trains for one cutoff.

Gorgels, Barreñada, van Smeden, Van Calster, Steyerberg and van Amsterdam, "Optimizing for the
decision not the prediction: an exploration of Smooth Net Benefit as a training objective". The
figure is net benefit, averaged over the cutoffs within 0.025 of c, on the study's five folds.
Higher is better. The study's additive model is a GAM, and ours is 300 stumps.
"""

import warnings

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from real_data import magic, phoneme, spambase
from sklearn.base import clone
from sklearn.model_selection import StratifiedKFold
from tables import in_parallel, markdown

from boostloss import TailoredClassifier, TailoredLinearClassifier

THEIRS = ["their logistic", "their tailored", "their GAM", "their tailored GAM"]
PUBLISHED = {
    (magic, 0.352): (0.1893, 0.1953, 0.2273, 0.2311),
    (magic, 0.648): (0.0973, 0.1213, 0.1747, 0.1873),
    (phoneme, 0.293): (0.1455, 0.1573, 0.1784, 0.1865),
    (phoneme, 0.707): (-0.0156, 0.0287, 0.0431, 0.0556),
    (spambase, 0.394): (0.3332, 0.3331, 0.3425, 0.3412),
    (spambase, 0.606): (0.2950, 0.3097, 0.3169, 0.3171),
}


def net_benefit(y, probability, cutoff):
    near = np.linspace(cutoff - 0.025, cutoff + 0.025, 51)[:, None]
    return np.mean((probability > near) * (y - (1 - y) * near / (1 - near)))


def measure(load, cutoff):
    warnings.simplefilter("ignore")
    X, y = load()
    stumps = LGBMClassifier(max_depth=1, n_estimators=300, learning_rate=0.3, n_jobs=1)
    models = {
        "our linear": TailoredLinearClassifier(cutoff=cutoff),
        "our stumps": TailoredClassifier(stumps, cutoff=cutoff, random_state=0),
    }
    row = {"data": load.__name__, "c": cutoff} | dict(
        zip(THEIRS, PUBLISHED[load, cutoff], strict=True)
    )
    for name, model in models.items():
        scores = []
        for train, test in StratifiedKFold(5, shuffle=True, random_state=1234).split(X, y):
            fitted = clone(model).fit(X[train], y[train])
            scores.append(net_benefit(y[test], fitted.predict_proba(X[test])[:, 1], cutoff))
        row[name] = np.mean(scores)
    return row


if __name__ == "__main__":
    print(markdown(pd.DataFrame(in_parallel(measure, PUBLISHED)).set_index(["data", "c"]).round(4)))
