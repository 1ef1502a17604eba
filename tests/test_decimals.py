"""Databases hold money as Decimal, which must do wherever a float does."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from support import logistic_data
from xgboost import XGBClassifier

import boostloss
from boostloss import BetaLoss, CostLoss, TailoredClassifier, TailoredLinearClassifier

X, Y, _ = logistic_data(200)
FORECAST = np.linspace(0.01, 0.99, len(Y))
AMOUNTS = [f"{1 + row % 17}.25" for row in range(len(Y))]


def amounts(number):
    return [number(text) for text in AMOUNTS]


def trees(**options):
    return TailoredClassifier(XGBClassifier(n_estimators=3), loss=BetaLoss(3, 7), **options)


# Each call gets the type to write its numbers in.
CALLS = {
    "cutoff": lambda n: boostloss.decide(FORECAST, cutoff=n("0.3")),
    "probabilities": lambda n: boostloss.decide([n("0.2"), n("0.4")], cutoff=0.3),
    "list": lambda n: boostloss.decide(FORECAST, fp=n("5"), fn=amounts(n), tp=n("0.5")),
    "Polars": lambda n: boostloss.decide(FORECAST, fp=5, fn=pl.Series(amounts(n))),
    "filled": lambda n: boostloss.decide(
        [0.02, 0.2], fp=5, fn=pd.Series([n("900"), None]).fillna(0)
    ),
    "BetaLoss": lambda n: BetaLoss(n("6"), n("14")).value(1, 0.0),
    "from_costs": lambda n: BetaLoss.from_costs(fp=n("3"), fn=n("7")).a,
    "from_costs by row": lambda n: BetaLoss.from_costs(fp=n("3"), fn=amounts(n)).a,
    "from_cutoff": lambda n: BetaLoss.from_cutoff(n("0.3"), width=n("0.5")).a,
    "from_cutoff_range": lambda n: BetaLoss.from_cutoff_range(n("0.1"), n("0.2")).a,
    "multiple": lambda n: (n("2") * BetaLoss(1, 3)).value(1, 0.0),
    "CostLoss": lambda n: CostLoss(n("0.3"))(Y, FORECAST),
    "blend": lambda n: boostloss.beta_objective(1, 3, blend=n("0.1"))(Y, FORECAST, amounts(n)),
    "cost_curve": lambda n: boostloss.cost_curve(Y, FORECAST)(n("0.3")),
    "compare": lambda n: str(
        boostloss.compare(Y, {"a": FORECAST, "b": 1 - FORECAST}, fp=n("3"), fn=amounts(n))
    ),
    "linear": lambda n: TailoredLinearClassifier(fp=n("3"), fn=n("7")).fit(X, Y).predict(X),
    "trees": lambda n: trees(fp=n("3"), fn=n("7")).fit(X, Y, amounts(n)).predict_proba(X),
    "trees, cutoff": lambda n: trees(cutoff=n("0.3")).fit(X, Y).predict(X),
    "trees by row": lambda n: trees().fit(X, Y, fp=n("3"), fn=amounts(n)).predict_proba(X),
}


@pytest.mark.parametrize("name", CALLS)
def test_a_decimal_does_what_the_float_does(name):
    assert_array_equal(CALLS[name](Decimal), CALLS[name](float))


@pytest.mark.parametrize("missing", [None, Decimal("NaN")])
def test_a_missing_amount_is_refused(missing):
    with pytest.raises(ValueError, match=r"fn must.*(missing|NaN)"):
        boostloss.decide([0.1, 0.2], fp=1, fn=[Decimal(3), missing])
