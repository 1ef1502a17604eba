"""One way to train and predict with the settings of an LGBMClassifier or an XGBClassifier."""

import copy
from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np
from joblib import effective_n_jobs
from sklearn.utils import _safe_indexing, check_random_state

import boostloss
from boostloss._training import refuse_class_weighting
from boostloss._validation import Floats
from boostloss.boosting.metric import Metric
from boostloss.losses.base import Loss
from boostloss.models import host_of


class Sample(NamedTuple):
    X: Any
    y: Floats
    sample_weight: Floats | None

    def take(self, rows: Any) -> "Sample":
        weight = None if self.sample_weight is None else self.sample_weight[rows]
        return Sample(_safe_indexing(self.X, rows), self.y[rows], weight)


class Candidate(NamedTuple):
    loss: Loss
    blend: float
    learning_rate: float
    base_score: float | None = None


class Stopping(NamedTuple):
    data: Any  # the host's own data set
    metric: Metric
    patience: int


def as_seed(random_state: Any) -> int | None:
    if random_state is None or isinstance(random_state, int):
        return random_state
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**31 - 1))
    return int(check_random_state(random_state).randint(2**31 - 1))


def _pop(params: dict[str, Any], names: tuple[str, ...], default: Any) -> Any:
    """Remove a parameter under all its names; the first that was set gives the value."""
    values = [params.pop(name, None) for name in names]
    return next((value for value in values if value is not None), default)


class Host(ABC):
    """The caller's estimator is only read."""

    rounds: int
    learning_rate: float
    patience: int | None

    @abstractmethod
    def data(self, sample: Sample, reference: Any = None) -> Any: ...

    @abstractmethod
    def train(
        self, data: Any, candidate: Candidate, rounds: int, stopping: Stopping | None = None
    ) -> tuple[Any, int]:
        """A stock booster, cut at its best round if it stopped early, and its rounds."""

    @abstractmethod
    def margin(self, booster: Any, X: Any) -> Floats: ...

    @abstractmethod
    def importances(self, booster: Any) -> Floats: ...


class LightGBM(Host):
    def __init__(self, estimator: Any, names: list[str] | None, random_state: Any) -> None:
        from boostloss.lightgbm._params import ALIASES

        params = estimator.get_params()
        if params.pop("class_weight") is not None:
            refuse_class_weighting("class_weight")
        self.names, self.importance_type = names, params.pop("importance_type")
        self.rounds = _pop(params, ALIASES["num_iterations"], 100)
        # An alias was set on purpose, whereas the wrapper always has a learning_rate.
        self.learning_rate = _pop(params, ALIASES["learning_rate"][::-1], 0.1)
        self.patience = _pop(params, ALIASES["early_stopping_round"], None)
        self.categorical = _pop(params, ALIASES["categorical_feature"], "auto")
        _pop(params, ALIASES["metric"], None)
        if threads := _pop(params, ALIASES["num_threads"], None):
            params["num_threads"] = effective_n_jobs(threads)
        params["seed"] = as_seed(_pop(params, ALIASES["seed"], random_state))
        params["verbosity"] = _pop(params, ALIASES["verbosity"], -1)
        self.params = {name: value for name, value in params.items() if value is not None}

    def data(self, sample: Sample, reference: Any = None) -> Any:
        import lightgbm

        return lightgbm.Dataset(
            sample.X,
            sample.y,
            weight=sample.sample_weight,
            reference=reference,
            feature_name=self.names or "auto",
            categorical_feature=self.categorical,
            params=self.params,
            free_raw_data=False,
        )

    def train(
        self, data: Any, candidate: Candidate, rounds: int, stopping: Stopping | None = None
    ) -> tuple[Any, int]:
        import lightgbm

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
        booster = boostloss.lightgbm.train(params, data, rounds, **options)
        return booster, booster.current_iteration()

    def margin(self, booster: Any, X: Any) -> Floats:
        threads = self.params.get("num_threads", 0)
        return np.asarray(booster.predict(X, raw_score=True, num_threads=threads))

    def importances(self, booster: Any) -> Floats:
        return np.asarray(booster.feature_importance(self.importance_type))


class XGBoost(Host):
    def __init__(self, estimator: Any, names: list[str] | None, random_state: Any) -> None:
        from xgboost import XGBRFClassifier
        from xgboost.callback import EarlyStopping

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
        self.learning_rate = _pop(params, ("eta", "learning_rate"), 0.5 if linear else 0.3)
        params["seed"] = as_seed(_pop(params, ("seed", "random_state"), random_state))
        params["nthread"] = _pop(params, ("nthread", "n_jobs"), None)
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

    def data(self, sample: Sample, reference: Any = None) -> Any:
        import xgboost

        options = self._matrix_options() | {
            "weight": sample.sample_weight,
            "feature_weights": getattr(self.estimator, "feature_weights", None),
        }
        histograms = self.params.get("tree_method") in (None, "auto", "hist")
        # Validation rows are only predicted, which is slower from a QuantileDMatrix.
        if reference is not None or not histograms or self.params.get("booster") == "gblinear":
            return xgboost.DMatrix(sample.X, sample.y, **options)
        options["max_bin"] = self.params.get("max_bin")
        return xgboost.QuantileDMatrix(sample.X, sample.y, **options)

    def train(
        self, data: Any, candidate: Candidate, rounds: int, stopping: Stopping | None = None
    ) -> tuple[Any, int]:
        from xgboost.callback import EarlyStopping

        callbacks = copy.deepcopy(self.callbacks)  # they hold state
        options: dict[str, Any] = {"loss": candidate.loss, "blend": candidate.blend}
        if stopping is not None:
            callbacks.append(
                EarlyStopping(rounds=stopping.patience, maximize=False, save_best=True)
            )
            options |= {"evals": [(stopping.data, "validation")], "custom_metric": stopping.metric}
        params = self.params | {"learning_rate": candidate.learning_rate}
        params["base_score"] = candidate.base_score or params.get("base_score")
        booster = boostloss.xgboost.train(
            params, data, rounds, callbacks=callbacks, verbose_eval=False, **options
        )
        return booster, booster.num_boosted_rounds()

    def margin(self, booster: Any, X: Any) -> Floats:
        import xgboost

        matrix = xgboost.DMatrix(X, **self._matrix_options())
        return np.asarray(booster.predict(matrix, output_margin=True), dtype=np.float64)

    def importances(self, booster: Any) -> Floats:
        default = "weight" if self.params.get("booster") == "gblinear" else "gain"
        scores = booster.get_score(importance_type=self.estimator.importance_type or default)
        names = booster.feature_names or [f"f{index}" for index in range(booster.num_features())]
        values = np.array([scores.get(name, 0.0) for name in names])
        return np.asarray(values / (values.sum() or 1))


def host_for(estimator: Any, names: list[str] | None, random_state: Any) -> Host:
    host = host_of(estimator)
    if host is None or not hasattr(estimator, "predict_proba"):
        raise TypeError(
            f"estimator must be an LGBMClassifier or an XGBClassifier; got {estimator!r}."
        )
    return (XGBoost if host == "xgboost" else LightGBM)(estimator, names, random_state)
