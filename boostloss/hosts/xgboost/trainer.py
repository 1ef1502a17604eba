"""Train with the settings of an XGBClassifier."""

import copy
from typing import Any

import xgboost
from xgboost import XGBRFClassifier
from xgboost.callback import EarlyStopping

from boostloss._rows import Rows
from boostloss.hosts._shared import as_seed, pop_first
from boostloss.hosts.protocols import Candidate, Stopping
from boostloss.hosts.xgboost.training import train


class XGBoostTrainer:
    def __init__(self, estimator: Any, names: list[str] | None, random_state: Any) -> None:
        if isinstance(estimator, XGBRFClassifier):
            raise TypeError("A random forest takes one step, which cannot be tailored.")
        if callable(estimator.objective):
            raise ValueError("The estimator's objective conflicts with loss=. Leave it out.")
        params = copy.deepcopy(estimator).get_xgb_params()
        self.names, self.estimator = names, estimator
        self.rounds, self.patience = (
            estimator.get_num_boosting_rounds(),
            estimator.early_stopping_rounds,
        )
        self.callbacks = []
        for callback in estimator.callbacks or ():
            if isinstance(callback, EarlyStopping):  # ours replaces it, on our validation rows
                self.patience = callback.rounds
            else:
                self.callbacks.append(callback)
        linear = params.get("booster") == "gblinear"
        self.learning_rate = pop_first(params, ("eta", "learning_rate"), 0.5 if linear else 0.3)
        params["seed"] = as_seed(pop_first(params, ("seed", "random_state"), random_state))
        params["nthread"] = pop_first(params, ("nthread", "n_jobs"), None)
        params.pop("eval_metric", None)
        self.params = params

    def _matrix_options(self) -> dict[str, Any]:
        return {
            "missing": self.estimator.missing,
            "feature_names": self.names,
            "feature_types": self.estimator.feature_types,
            "nthread": self.params["nthread"],
            "enable_categorical": True,
        }

    def data(self, rows: Rows, reference: Any = None) -> Any:
        options = self._matrix_options() | {
            "weight": rows.sample_weight,
            "feature_weights": getattr(self.estimator, "feature_weights", None),
        }
        histograms = self.params.get("tree_method") in (None, "auto", "hist")
        # Validation rows are only predicted, which is slower from a QuantileDMatrix.
        if reference is not None or not histograms or self.params.get("booster") == "gblinear":
            return xgboost.DMatrix(rows.X, rows.y, **options)
        options["max_bin"] = self.params.get("max_bin")
        return xgboost.QuantileDMatrix(rows.X, rows.y, **options)

    def train(
        self, data: Any, candidate: Candidate, rounds: int, stopping: Stopping | None = None
    ) -> tuple[Any, int]:
        callbacks = copy.deepcopy(self.callbacks)  # they hold state
        options: dict[str, Any] = {"loss": candidate.loss, "blend": candidate.blend}
        if stopping is not None:
            callbacks.append(
                EarlyStopping(rounds=stopping.patience, maximize=False, save_best=True)
            )
            options |= {"evals": [(stopping.data, "validation")], "custom_metric": stopping.metric}
        params = self.params | {"learning_rate": candidate.learning_rate}
        params["base_score"] = candidate.base_score or params.get("base_score")
        booster = train(params, data, rounds, callbacks=callbacks, verbose_eval=False, **options)
        return booster, booster.num_boosted_rounds()
