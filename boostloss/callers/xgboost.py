"""Read a call from XGBoost.

It relies on these names:

- the methods ``update``, ``boost`` and ``eval_set`` of ``Booster``, with ``dtrain`` and
  ``output_margin``;
- ``train`` and ``cv``, with ``params``, ``evals``, ``custom_metric`` and ``feval``;
- an estimator's ``fit``.
"""

import json
from typing import Any

from boostloss.callers.call import Call, Predictions

BINARY = "binary:logistic"
WITH_LINK = (BINARY, "reg:logistic")
WITHOUT_LINK = ("reg:squarederror", "binary:logitraw")  # Their base_score is a margin.


def learner_of(booster: Any) -> dict[str, Any]:
    """Return a booster's settings, as XGBoost has read them."""
    return dict(json.loads(booster.save_config())["learner"])


class XGBoostCall(Call):
    HOST = "xgboost"
    TRAINS = ("update", "boost")
    EVALUATES = ("eval_set",)

    def predictions(self) -> Predictions:
        if self.is_training or self._variable("output_margin"):
            return "margin"
        name = learner_of(self.booster)["objective"]["name"]
        if name not in (*WITH_LINK, "binary:logitraw"):
            self._refuse_scale(name, BINARY)
        return "probability" if name in WITH_LINK else "margin"

    @property
    def training_data(self) -> Any:
        return self._variable("dtrain")

    @property
    def params(self) -> dict[str, Any]:
        """The parameters that ``train`` or ``cv`` was given."""
        return dict(self._variables_of("train", "cv").get("params", ()))

    @property
    def evaluates(self) -> bool:
        """Whether ``train`` or ``cv`` is going to compute metrics."""
        variables = self._variables_of("train", "cv")
        return bool(variables and variables.get("evals", True))

    @property
    def has_metric_function(self) -> bool:
        variables = self._variables_of("train", "cv")
        return bool(variables.get("custom_metric") or variables.get("feval"))
