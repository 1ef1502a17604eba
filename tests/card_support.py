"""Loan applications for the scorecards' tests, and a clerk who scores them from the table."""

from functools import cache

import numpy as np
import pandas as pd
from scipy.special import expit

from boostloss import BetaLoss, ScorecardClassifier

LOG_LOSS = BetaLoss.log_loss()
HOMES = ["own", "rent", "family", "boat", "never listed"]
ACTIONS = {"approve": (0, 100), "review": (8, 45), "decline": (25, 0)}


def applicants(size=4000, seed=0):
    """Income has missing values, and months has a special code. No other column has either."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "age": rng.integers(18, 80, size),
            "income": rng.lognormal(10, 0.6, size),
            "used": rng.random(size),
            "months": rng.integers(0, 120, size).astype(float),
            "home": pd.Categorical.from_codes(rng.choice(4, size, p=[0.4, 0.3, 0.2, 0.1]), HOMES),
            "noise": rng.normal(size=size),
        }
    )
    X.loc[rng.random(size) < 0.1, "income"] = np.nan
    X.loc[rng.random(size) < 0.03, "months"] = -999
    margin = (
        -2.6
        - 0.025 * (X.age - 45)
        - 0.8 * (np.log(X.income) - 10).fillna(-1.2)
        + 2.5 * X.used**2
        + np.where(X.months < 0, -1.5, 0.9 - X.months / 60)
        + np.array([-0.6, 0.4, 0, 1])[X.home.cat.codes]
    )
    return X, (rng.random(size) < expit(margin)).to_numpy(int)


X, Y = applicants()


def short_card(**settings):
    return ScorecardClassifier(**{"loss": LOG_LOSS, "special_codes": {"months": [-999]}} | settings)


@cache
def fitted():
    return short_card(fp=1, fn=4).fit(X, Y)


def holds(line, number):
    return (line.low < number or line.low == -np.inf) and number <= line.high


def lines_of(table, name, value):
    """The table's lines that hold this value, by what the manual says of their columns."""
    lines = [line for line in table if line.feature == name]
    if not pd.isna(value):
        named = [line for line in lines if line.categories and value in line.categories]
        ranges = [line for line in lines if line.kind == "range"]
        found = named or [line for line in ranges if holds(line, value)]
        found = found or [line for line in lines if line.kind == "other"]
        if found:
            return found
    return [line for line in lines if line.kind == "missing"]


def places_by_hand(card, rows):
    """For each row and each feature on the card, its line in to_frame()."""
    table = list(card.to_frame().itertuples())
    places = {}
    for name in dict.fromkeys(line.feature for line in table[1:]):
        found = [lines_of(table, name, value) for value in rows[name]]
        assert {len(lines) for lines in found} == {1}
        places[name] = [lines[0].Index for lines in found]
    return pd.DataFrame(places)


def points_by_hand(card, rows):
    points = card.to_frame()["points"].to_numpy()
    return places_by_hand(card, rows).apply(lambda places: points[places])
