"""Train with the settings of an LGBMClassifier."""

import copy
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import lightgbm
import numpy as np
from joblib import effective_n_jobs

from boostloss.data.checks import Estimator, Features, Floats, Params, as_seed, listed
from boostloss.data.rows import Rows
from boostloss.hosts import host_of
from boostloss.hosts._frames import category_dtypes
from boostloss.hosts._shared import (
    Task,
    pop_first,
    refuse_class_weighting,
    refuse_min_delta,
    scaled_count,
)
from boostloss.hosts.lightgbm.model import to_probability_model
from boostloss.hosts.lightgbm.params import (
    ALIASES,
    check_constraints,
    check_params,
    given,
    is_on,
    metric_names,
    names_a_metric,
    value_of,
    without,
)
from boostloss.hosts.lightgbm.training import boost, translating_errors
from boostloss.hosts.protocols import BoosterTrainer, Overrides
from boostloss.selection.trainer import Run

_DEFAULT_RATE = 0.1


def default_estimator() -> lightgbm.LGBMClassifier:
    return lightgbm.LGBMClassifier(n_estimators=1000, learning_rate=0.05, early_stopping_round=50)


def thread_count(params: Params) -> int:
    """Return the number of threads in LightGBM's form, where 0 means all."""
    threads = int(value_of(params, "num_threads", 0))
    return int(effective_n_jobs(threads)) if threads else 0


def _learning_rate(params: Params) -> float:
    """Return the learning rate. An alias overrides the default that the wrapper always sets."""
    rates = {name: float(rate) for name, rate in given(params, "learning_rate").items()}
    if rates.get("learning_rate") == _DEFAULT_RATE:
        del rates["learning_rate"]
    if len(set(rates.values())) > 1:
        raise ValueError(f"The estimator sets the learning rate twice, {rates}. Leave one out.")
    return next(iter(rates.values()), _DEFAULT_RATE)


def _categorical_columns(
    setting: Any, X: Features, names: list[str] | None
) -> list[int] | Literal["auto"]:
    """Return the positions in any form that LightGBM reads: [2, 3], 3, "2,3" or "name:a,b"."""
    if isinstance(setting, str) and setting in ("auto", ""):
        return "auto"
    if isinstance(setting, str):
        parts = setting.removeprefix("name:").split(",")
        setting = parts if setting.startswith("name:") else [int(part) for part in parts]
    columns = list(setting) if hasattr(setting, "__iter__") else listed(setting)
    if unknown := [each for each in columns if isinstance(each, str) and each not in (names or ())]:
        raise ValueError(f"categorical_feature names {unknown}, which are not columns of X.")
    places = {(names or []).index(each) if isinstance(each, str) else int(each) for each in columns}
    if left_out := [
        X.columns[place]
        for place, dtype in category_dtypes(X).items()
        if not dtype.ordered and place not in places
    ]:
        raise ValueError(
            f"categorical_feature leaves out {left_out}, which have a categorical dtype. Add them, "
            "or make them numbers."
        )
    return sorted(places)


@dataclass(frozen=True)
class LightGBMTrainer(BoosterTrainer[lightgbm.Booster, lightgbm.Dataset]):
    estimator: lightgbm.LGBMClassifier
    names: list[str] | None
    overrides: Overrides
    params: Params
    categorical: list[int] | Literal["auto"]
    stops_on_user_metric: bool
    rounds: int = 100
    learning_rate: float = _DEFAULT_RATE
    patience: int | None = None

    @classmethod
    def of(
        cls, estimator: Estimator, rows: Rows, names: list[str] | None, overrides: Overrides
    ) -> "LightGBMTrainer":
        # Drawing a seed must not advance the user's generator.
        params = copy.deepcopy(estimator.get_params())
        if params.pop("class_weight") is not None:
            refuse_class_weighting("class_weight")
        check_params(params)
        check_constraints(params, rows.X.shape[1])
        del params["importance_type"]
        rounds = int(pop_first(params, ALIASES["num_iterations"], 100))
        rate, threads = _learning_rate(params), thread_count(params)
        setting = pop_first(params, ALIASES["categorical_feature"], "auto")
        user_patience = max(int(pop_first(params, ALIASES["early_stopping_round"], 0)), 0)
        patience = overrides.patience or user_patience or None
        uses_metric = bool(user_patience) and not overrides.patience and names_a_metric(params)
        followed = metric_names(value_of(params, "metric", "")) if uses_metric else []
        if "binary_error" in (followed[:1] if is_on(params.get("first_metric_only")) else followed):
            overrides.check_stopping_metric("binary_error", 0.5)
        if patience and not uses_metric and params.get("early_stopping_min_delta"):
            refuse_min_delta("early_stopping_min_delta", "metric")
        if patience and _drops_trees(params):
            raise ValueError(
                "LightGBM cannot stop early with dart. Leave the early stopping rounds out, or "
                "use boosting_type='gbdt'."
            )
        params["seed"] = as_seed(pop_first(params, ALIASES["seed"], overrides.seed))
        params["verbosity"] = pop_first(params, ALIASES["verbosity"], -1)
        params = without(params, "learning_rate", "num_threads", *[] if uses_metric else ["metric"])
        params = {name: value for name, value in params.items() if value is not None}
        params["num_threads"] = threads
        categorical = _categorical_columns(setting, rows.X, names)
        return cls(
            estimator, names, overrides, params, categorical, uses_metric, rounds, rate, patience
        )

    @property
    def can_be_truncated(self) -> bool:
        return not _drops_trees(self.params)

    def for_sample(self, share: float) -> Self:
        # Every alias is scaled, so that it does not matter which of them LightGBM follows.
        limits = given(self.params, "min_data_in_leaf") | given(self.params, "min_data_per_group")
        scaled = {name: scaled_count(limit, share) for name, limit in limits.items()}
        return replace(self, params=self.params | scaled)

    def data(self, rows: Rows, reference: lightgbm.Dataset | None = None) -> lightgbm.Dataset:
        return lightgbm.Dataset(
            rows.X,
            rows.y,
            weight=rows.training_weight,
            init_score=rows.offset,
            reference=reference,
            feature_name=self.names or "auto",
            categorical_feature=self.categorical,
            params=self.params,
            free_raw_data=False,
        )

    def margin(self, model: lightgbm.Booster, X: Features, rounds: int | None = None) -> Floats:
        if rounds is None:
            return host_of(model).margin(model, self.estimator, X)
        threads = self.params["num_threads"]
        return np.asarray(model.predict(X, 0, rounds, raw_score=True, num_threads=threads))

    def _train(
        self, data: lightgbm.Dataset, run: Run[lightgbm.Dataset], record: str | None
    ) -> tuple[lightgbm.Booster, int]:
        candidate = run.candidate
        task = Task.of_run(run, record)
        params = self.params | {"learning_rate": candidate.learning_rate}
        options: Params = {"base_score": candidate.base_score}
        if run.patience:
            params["early_stopping_round"] = run.patience
            options["valid_sets"] = [run.validation]
            options["feval"] = None if self.stops_on_user_metric else run.stopping_metric
        # The built-in objective lets dart rescale the intercept too, which no other can copy. It
        # also spares a trial the editing of its text.
        prefers_built_in = _drops_trees(params) or (record is None and not run.patience)
        if task.is_log_loss and prefers_built_in and candidate.base_score is None:
            engine = lightgbm.train if task.tracked else lightgbm.engine.train
            plain = without(params, "objective") | {"objective": "binary"}
            with translating_errors(params):
                booster = engine(plain, data, run.rounds)
            if record is not None:
                booster = to_probability_model(booster, None, task.record)
        else:
            booster = boost(params, data, run.rounds, task, options)
        return booster, booster.current_iteration()


def _drops_trees(params: Params) -> bool:
    return str(value_of(params, "boosting", "gbdt")).lower() == "dart"
