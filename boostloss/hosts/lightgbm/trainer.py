"""Train with the settings of an LGBMClassifier."""

from typing import Any

import lightgbm
from joblib import effective_n_jobs

from boostloss._rows import Rows
from boostloss.hosts._shared import as_seed, pop_first, refuse_class_weighting
from boostloss.hosts.lightgbm.params import ALIASES
from boostloss.hosts.lightgbm.training import train
from boostloss.hosts.protocols import Candidate, Stopping


class LightGBMTrainer:
    def __init__(self, estimator: Any, names: list[str] | None, random_state: Any) -> None:
        params = estimator.get_params()
        if params.pop("class_weight") is not None:
            refuse_class_weighting("class_weight")
        self.names, self.importance_type = names, params.pop("importance_type")
        self.rounds = pop_first(params, ALIASES["num_iterations"], 100)
        # An alias was set on purpose, whereas the wrapper always has a learning_rate.
        self.learning_rate = pop_first(params, ALIASES["learning_rate"][::-1], 0.1)
        self.patience = pop_first(params, ALIASES["early_stopping_round"], None)
        self.categorical = pop_first(params, ALIASES["categorical_feature"], "auto")
        pop_first(params, ALIASES["metric"], None)
        if threads := pop_first(params, ALIASES["num_threads"], None):
            params["num_threads"] = effective_n_jobs(threads)
        params["seed"] = as_seed(pop_first(params, ALIASES["seed"], random_state))
        params["verbosity"] = pop_first(params, ALIASES["verbosity"], -1)
        self.params = {name: value for name, value in params.items() if value is not None}

    def data(self, rows: Rows, reference: Any = None) -> Any:
        return lightgbm.Dataset(
            rows.X,
            rows.y,
            weight=rows.sample_weight,
            reference=reference,
            feature_name=self.names or "auto",
            categorical_feature=self.categorical,
            params=self.params,
            free_raw_data=False,
        )

    def train(
        self, data: Any, candidate: Candidate, rounds: int, stopping: Stopping | None = None
    ) -> tuple[Any, int]:
        options: dict[str, Any] = {"loss": candidate.loss, "blend": candidate.blend}
        if stopping is not None:
            stop = lightgbm.early_stopping(stopping.patience, first_metric_only=True, verbose=False)
            options |= {
                "valid_sets": [stopping.data],
                "feval": stopping.metric,
                "callbacks": [stop],
            }
        params = self.params | {"learning_rate": candidate.learning_rate}
        options["base_score"] = candidate.base_score
        booster = train(params, data, rounds, **options)
        return booster, booster.current_iteration()


def default_estimator() -> lightgbm.LGBMClassifier:
    return lightgbm.LGBMClassifier(n_estimators=1000, learning_rate=0.05, early_stopping_round=50)
