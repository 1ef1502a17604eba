"""Every private name of XGBoost that boostloss touches. Tests notice if one of them goes.

None is looked up on import, so that losing one costs no more than what uses it.
"""

from typing import Any

import xgboost
from xgboost.callback import EarlyStopping


def min_delta(stopping: EarlyStopping) -> float:
    return stopping._min_delta


def folds(model: Any) -> dict[xgboost.DMatrix, xgboost.Booster]:
    """Return the boosters by their training data, from the model that `cv` gives its callbacks."""
    return {fold.dtrain: fold.bst for fold in model.cvfolds}
