"""Train with the settings of an LGBMClassifier."""

import copy
from collections.abc import Callable
from inspect import signature
from typing import Any, Literal

import lightgbm
import numpy as np
from joblib import effective_n_jobs

from boostloss.boosting.arguments import refuse_class_weighting
from boostloss.boosting.lightgbm import private
from boostloss.boosting.lightgbm.params import (
    ALIASES,
    check_constraints,
    check_params,
    given,
    is_on,
    metric_names,
    value_of,
    without,
)
from boostloss.boosting.metric import Metric, metric
from boostloss.data.checks import Features, Floats, Params, as_seed, listed
from boostloss.data.rows import Rows
from boostloss.hosts import host_of
from boostloss.hosts._shared import Task, pop_first
from boostloss.hosts.lightgbm.training import boost, translating_errors
from boostloss.hosts.protocols import BoosterTrainer, EvalSet, pop_agreed
from boostloss.losses.beta import BetaLoss
from boostloss.selection.trainer import Run

_LOG_LOSS = "binary_logloss"
# LGBMClassifier reads these names in eval_metric as their binary forms.
_BINARY_METRICS = {"logloss": _LOG_LOSS, "error": "binary_error"}


def default_estimator() -> lightgbm.LGBMClassifier:
    return lightgbm.LGBMClassifier(n_estimators=1000, learning_rate=0.05, early_stopping_round=50)


def thread_count(params: Params) -> int:
    """Return the number of threads in LightGBM's form, where 0 means all."""
    threads = int(value_of(params, "num_threads", 0))
    return int(effective_n_jobs(threads)) if threads else 0


def _categorical_columns(setting: Any, names: list[str] | None) -> list[int] | Literal["auto"]:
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
    return sorted(places)


def _as_feval(function: Callable[..., Any]) -> Callable[..., Any]:
    """Turn LGBMClassifier's form of a metric, (y, probability), into that of `lightgbm.train`."""
    if isinstance(function, Metric):
        return function

    def feval(probability: Floats, data: lightgbm.Dataset) -> Any:
        offered = data.get_label(), probability, data.get_weight(), data.get_group()
        return function(*offered[: len(signature(function).parameters)])

    return feval


def _for_any_rounds(callback: Any) -> Any:
    """Let a schedule that lists a value for each round also serve a training of fewer rounds."""
    if type(callback) is not type(lightgbm.reset_parameter()):
        return callback
    schedules = vars(callback)["kwargs"].items()
    functions = {name: each if callable(each) else each.__getitem__ for name, each in schedules}
    return lightgbm.reset_parameter(**functions)


class LightGBMTrainer(BoosterTrainer[lightgbm.Booster, lightgbm.Dataset]):
    row_limits = (*ALIASES["min_data_in_leaf"], "min_data_per_group")

    def _read_settings(self, rows: Rows) -> None:
        # Drawing a seed must not advance the user's generator.
        params = copy.deepcopy(self.estimator.get_params())
        if params.pop("class_weight") is not None:
            refuse_class_weighting("class_weight")
        check_params(params)
        check_constraints(params, rows.X.shape[1])
        del params["importance_type"]
        self.rounds = int(pop_first(params, ALIASES["num_iterations"], self.rounds))
        if params["learning_rate"] == self.learning_rate:  # An alias overrides the default.
            del params["learning_rate"]
        self.learning_rate = float(pop_agreed(params, ALIASES["learning_rate"], self.learning_rate))
        params["seed"] = as_seed(pop_first(params, ALIASES["seed"], self.overrides.seed))
        params["verbosity"] = pop_first(params, ALIASES["verbosity"], -1)

        arguments = self.overrides.arguments
        if not isinstance(arguments.get("feature_name", "auto"), str):
            self.names = list(arguments["feature_name"])
        in_fit = _categorical_columns(arguments.get("categorical_feature", "auto"), self.names)
        own = pop_first(params, ALIASES["categorical_feature"], "auto")
        self.categorical = _categorical_columns(own, self.names) if in_fit == "auto" else in_fit

        self._read_callbacks(params)
        self._read_metrics(params)
        kept = without(params, "num_threads", "metric", "early_stopping_round")
        self.params = {name: value for name, value in kept.items() if value is not None}
        self.params["num_threads"] = thread_count(params)

    def _read_callbacks(self, params: Params) -> None:
        """Turn all early stopping into the callbacks ``stopping``, and keep the others apart."""
        callbacks = listed(self.overrides.arguments.get("callbacks"))
        stopping = [each for each in callbacks if private.is_early_stopping(each)]
        self.callbacks = [_for_any_rounds(each) for each in callbacks if each not in stopping]
        schedules = [getattr(each, "kwargs", {}) for each in self.callbacks]
        if self.overrides.tunes_learning_rate and any("learning_rate" in s for s in schedules):
            raise ValueError("reset_parameter would overwrite learning_rates. Give one.")
        patience = int(value_of(params, "early_stopping_round", 0))
        if patience > 0 or (self.overrides.patience and not stopping):
            own = lightgbm.early_stopping(
                self.overrides.patience or patience,
                first_metric_only=is_on(params.get("first_metric_only")),
                verbose=int(params["verbosity"]) > 0,
                min_delta=params.get("early_stopping_min_delta", 0.0),
            )
            stopping.append(own)
        self.stopping: list[Any] = [each for each in stopping if each.stopping_rounds > 0]
        self.own_patience = min((each.stopping_rounds for each in self.stopping), default=None)
        if self.stopping and _drops_trees(params):
            if self.overrides.patience or not self.overrides.eval_sets:
                raise ValueError("LightGBM cannot stop early with dart. Leave early stopping out.")
            self.callbacks += self.stopping  # LightGBM warns of them, and trains all the rounds.
            self.own_patience = None

    def _read_metrics(self, params: Params) -> None:
        """Put ``eval_metric`` before the estimator's metrics, as LGBMClassifier does."""
        requested = listed(self.overrides.arguments.get("eval_metric"))
        self.functions = [_as_feval(each) for each in requested if callable(each)]
        names = [each.removeprefix("multi_") for each in requested if not callable(each)]
        added = metric_names([_BINARY_METRICS.get(name, name) for name in names])
        own = metric_names(value_of(params, "metric", ""))
        has_default = not given(params, "metric") or not (own or requested)
        default = [_LOG_LOSS] if has_default else []
        self.metrics = metric_names([*(each for each in added if each not in own), *own, *default])
        # A min_delta is in the units of LightGBM's default metric, and so names that.
        has_min_delta = any(np.any(each.min_delta) for each in self.stopping)
        self.names_metric = bool(requested or own or has_min_delta)

    @property
    def can_be_truncated(self) -> bool:
        return not _drops_trees(self.params)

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

    def _eval_data(self, eval_set: EvalSet, training: lightgbm.Dataset) -> lightgbm.Dataset:
        # LightGBM's early stopping watches every data set but the very one that it trains on.
        return training if eval_set.role == "training" else self.data(eval_set.rows, training)

    def _for_trials(self, callbacks: list[Any]) -> list[Any]:
        # One that runs before a round sets it up, and the others only report.
        return [each for each in callbacks if getattr(each, "before_iteration", False)]

    def _train(
        self, data: lightgbm.Dataset, run: Run[lightgbm.Dataset], record: str | None
    ) -> tuple[lightgbm.Booster, int]:
        is_final = record is not None
        params = self.params | {"learning_rate": run.candidate.learning_rate}
        callbacks = self._callbacks_of(run, is_final=is_final)
        options: Params = {"callbacks": callbacks}
        is_logged = is_final and bool(self.overrides.eval_sets)
        if run.patience or callbacks or is_logged:
            evaluated = self._evaluated(data, run)
            options["valid_sets"] = list(evaluated.values())
            options["valid_names"] = [self._name(i, each is data) for i, each in evaluated.items()]
            params["metric"], options["feval"] = self._metrics_of(run, is_logged=is_logged)
        for each in map(copy.copy, self.stopping if run.patience else ()):
            each.stopping_rounds = self.overrides.patience or each.stopping_rounds
            each.verbose = each.verbose and is_final
            each.first_metric_only = each.first_metric_only or self._stops_on_cost(run)
            callbacks.append(each)
        history: Params = {}
        if is_logged:
            callbacks.append(lightgbm.record_evaluation(history))

        task = Task.of_run(run, record)
        if task.is_log_loss and run.candidate.base_score is None:
            # Trackers replace lightgbm.train with a function of their own.
            engine = lightgbm.train if task.tracked else lightgbm.engine.train
            built_in = without(params, "objective") | {"objective": "binary"}
            with translating_errors(params):
                booster = engine(built_in, data, run.rounds, **options)
        else:
            options["base_score"] = run.candidate.base_score
            booster = boost(params, data, run.rounds, task, options)
        if is_logged:
            best = booster.current_iteration() if self.patience else booster.best_iteration
            self.results.update(
                evals_result_=history, best_iteration_=best, best_score_=booster.best_score
            )
        return booster, booster.current_iteration()

    def _name(self, place: int, is_training: bool) -> str:
        """Return the name under which an eval set is logged."""
        given_names = listed(self.overrides.arguments.get("eval_names"))
        default = "training" if is_training else f"valid_{place}"
        return str(given_names[place]) if place < len(given_names) else default

    def _metrics_of(self, run: Run[lightgbm.Dataset], *, is_logged: bool) -> tuple[Any, list[Any]]:
        """Return the built-in metrics and the functions that a run evaluates."""
        if not self._stops_on_cost(run):
            return self.metrics or "None", self.functions
        # A built-in metric would come first, and early stopping follows the first.
        log_loss = metric(BetaLoss.log_loss(), name=_LOG_LOSS)
        return "None", [run.stopping_metric, log_loss] if is_logged else [run.stopping_metric]


def _drops_trees(params: Params) -> bool:
    return str(value_of(params, "boosting", "gbdt")).lower() == "dart"
