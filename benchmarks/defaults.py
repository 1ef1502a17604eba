"""Does the bare objective learn at the hosts' default settings, from their default start?

Prints its test cost at the cutoff over that of the built-in log-loss, cut at the same cutoff.
"""

import warnings

import lightgbm
import pandas as pd
import xgboost
from real_data import REAL
from scipy.special import expit
from sklearn.model_selection import train_test_split

from boostloss import BetaLoss, CostLoss, objective

PAIRS = [(1, 3), (6, 14), (60, 140), (9, 1), (1, 49), (3, 57)]
SPLITS, MOST_ROWS = 2, 60_000


def xgboost_forecast(X, y, X_test, loss):
    model = xgboost.XGBClassifier(objective=objective(loss) if loss else "binary:logistic")
    return model.fit(X, y).predict_proba(X_test)[:, 1]


def lightgbm_forecast(X, y, X_test, loss):
    params = {"objective": objective(loss) if loss else "binary", "verbose": -1}
    return expit(lightgbm.train(params, lightgbm.Dataset(X, y)).predict(X_test, raw_score=True))


def measure() -> pd.DataFrame:
    rows = []
    for name, load in REAL.items():
        X, y, _ = load()
        for seed in range(SPLITS):
            X_train, X_test, y_train, y_test = train_test_split(
                X, y, train_size=min(MOST_ROWS, int(0.6 * len(y))), random_state=seed
            )
            for host, forecast in (("xgboost", xgboost_forecast), ("lightgbm", lightgbm_forecast)):
                baseline = forecast(X_train, y_train, X_test, None)
                for loss in (BetaLoss(*pair) for pair in PAIRS):
                    tailored, cost = forecast(X_train, y_train, X_test, loss), CostLoss(loss.cutoff)
                    ratio = cost(y_test, tailored).mean() / cost(y_test, baseline).mean()
                    rows.append((host, name, f"({loss.a:g},{loss.b:g})", ratio))
    table = pd.DataFrame(rows, columns=["host", "data", "loss", "ratio"])
    return table.pivot_table("ratio", ["host", "data"], "loss", sort=False)


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "Training starts at")  # That start is what is measured.
    ratios = measure()
    print(ratios.round(3))
    print(ratios.stack().groupby("host").agg(["mean", "max"]).round(3))
