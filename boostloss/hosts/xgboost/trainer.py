"""Train with the settings of an XGBClassifier."""

import copy
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import xgboost
from xgboost.callback import EarlyStopping, LearningRateScheduler, TrainingCallback
from xgboost.sklearn import XGBClassifier, XGBRFClassifier

from boostloss.boosting.metric import Metric
from boostloss.data.checks import Array, Features, Floats, Params, as_seed, listed
from boostloss.data.rows import Rows
from boostloss.hosts import host_of
from boostloss.hosts._interrupts import keeping_interrupts
from boostloss.hosts._shared import Task, pop_first
from boostloss.hosts.protocols import BoosterTrainer, pop_agreed
from boostloss.hosts.xgboost import private
from boostloss.hosts.xgboost.categories import for_matrix
from boostloss.hosts.xgboost.training import boost
from boostloss.selection.trainer import Run

_TREE_RATE = 0.3  # These are XGBoost's default learning rates.
_LINEAR_RATE = 0.5
_NOT_FOR_THE_BOOSTER = (
    *("n_estimators", "importance_type", "eval_metric", "early_stopping_rounds", "callbacks"),
    *("missing", "enable_categorical", "feature_types", "feature_weights", "use_label_encoder"),
)


def _as_custom_metric(function: Callable[..., Any]) -> Callable[..., Any]:
    """Turn XGBClassifier's form of a metric, (y, probability), into that of `xgboost.train`."""
    if isinstance(function, Metric):
        return function

    def custom_metric(probability: Array, data: xgboost.DMatrix) -> tuple[str, float]:
        weight = data.get_weight()
        extras = {"sample_weight": weight} if weight.size else {}
        return function.__name__, function(data.get_label(), probability, **extras)

    return custom_metric


def _early_stopping(estimator: XGBClassifier) -> EarlyStopping | None:
    """Return the estimator's early stopping, whether it is a parameter or a callback."""
    given = [each for each in estimator.callbacks or () if isinstance(each, EarlyStopping)]
    if estimator.early_stopping_rounds:
        given.append(EarlyStopping(rounds=estimator.early_stopping_rounds))
    if len(given) > 1:
        raise ValueError(
            "The estimator asks for early stopping twice. Give either early_stopping_rounds or one "
            "EarlyStopping callback."
        )
    return given[0] if given else None


class XGBoostTrainer(BoosterTrainer[xgboost.Booster, xgboost.DMatrix]):
    def _read_settings(self, rows: Rows) -> None:
        estimator = self.estimator
        if isinstance(estimator, XGBRFClassifier):
            raise TypeError(
                "XGBRFClassifier is not supported: it trains a single boosting round, and a "
                "tailored loss needs many. Use XGBClassifier."
            )
        params = {
            name: copy.deepcopy(value)  # Drawing a seed must not advance the user's generator.
            for name, value in estimator.get_params().items()
            if name not in _NOT_FOR_THE_BOOSTER
        }
        default_rate = _LINEAR_RATE if params.get("booster") == "gblinear" else _TREE_RATE
        self.learning_rate = float(pop_agreed(params, ("learning_rate", "eta"), default_rate))
        params["seed"] = as_seed(pop_agreed(params, ("random_state", "seed"), self.overrides.seed))
        params["nthread"] = pop_first(params, ("nthread", "n_jobs"), None)
        self.params = params
        self.retrains_to_stop = not self.can_be_truncated
        self.rounds = estimator.get_num_boosting_rounds()

        given = listed(estimator.callbacks)
        self.callbacks = [each for each in given if not isinstance(each, EarlyStopping)]
        has_schedule = any(isinstance(each, LearningRateScheduler) for each in given)
        if has_schedule and self.overrides.tunes_learning_rate:
            raise ValueError("A LearningRateScheduler would overwrite learning_rates. Give one.")
        own = _early_stopping(estimator)
        self.own_patience = own.rounds if own else None
        self.stopping = own or EarlyStopping(rounds=1)  # Each run sets the rounds of its copy.
        # A min_delta is in the units of XGBoost's default metric, and so names that.
        settings = self.stopping.metric_name, self.stopping.data, private.min_delta(self.stopping)
        self.names_metric = any((estimator.eval_metric, *settings))
        if self.stopping.maximize and not self.names_metric:
            raise ValueError("EarlyStopping(maximize=True) needs an eval_metric to maximise.")

    @property
    def can_be_truncated(self) -> bool:
        # Dropout rescales earlier trees, and a linear model has no trees.
        drops = any(self.params.get(name) for name in ("rate_drop", "one_drop"))
        return self.params.get("booster") not in ("dart", "gblinear") and not drops

    def data(self, rows: Rows, reference: xgboost.DMatrix | None = None) -> xgboost.DMatrix:
        X, types = for_matrix(rows.X)
        given_types = self.estimator.feature_types
        own_weights = getattr(self.estimator, "feature_weights", None)
        options: Params = {
            "weight": rows.training_weight,
            "base_margin": rows.offset,
            "missing": self.estimator.missing,
            "feature_names": self.names,
            "feature_types": types if given_types is None else given_types,
            "feature_weights": self.overrides.arguments.get("feature_weights", own_weights),
            "nthread": self.params["nthread"],
            "enable_categorical": True,
        }
        histograms = self.params.get("tree_method") in (None, "auto", "hist")
        # Validation rows are only predicted, which is slower from a QuantileDMatrix.
        if reference is not None or not histograms or self.params.get("booster") == "gblinear":
            return xgboost.DMatrix(X, rows.y, **options)
        with keeping_interrupts(postponed=True):
            return xgboost.QuantileDMatrix(X, rows.y, max_bin=self.params["max_bin"], **options)

    def margin(self, model: xgboost.Booster, X: Features, rounds: int | None = None) -> Floats:
        return host_of(model).margin(model[:rounds] if rounds else model, self.estimator, X)

    def _for_trials(self, callbacks: list[TrainingCallback]) -> list[TrainingCallback]:
        return copy.deepcopy(callbacks)  # Any of them may steer the training, and hold state.

    def _train(
        self, data: xgboost.DMatrix, run: Run[xgboost.DMatrix], record: str | None
    ) -> tuple[xgboost.Booster, int]:
        is_final = record is not None
        params = self.params | {"learning_rate": run.candidate.learning_rate}
        if run.candidate.base_score is not None:
            params["base_score"] = run.candidate.base_score
        callbacks = self._callbacks_of(run, is_final=is_final)
        # Without eval sets, whose log must be XGBoost's own, callbacks also see our metrics.
        shows_ours = bool(callbacks) and not self.overrides.eval_sets
        is_logged = is_final and bool(self.overrides.eval_sets)
        history: Params = {}
        verbose = is_logged and self.overrides.arguments.get("verbose", True)
        options: Params = {"evals_result": history, "verbose_eval": verbose}

        metrics = listed(self.estimator.eval_metric)
        built_in = [each for each in metrics if not callable(each)] or ["logloss"]
        functions = [_as_custom_metric(each) for each in metrics if callable(each)]
        if run.patience or callbacks or is_logged:
            evaluated = self._evaluated(data, run)
            options["evals"] = [(each, f"validation_{i}") for i, each in evaluated.items()]
            params["eval_metric"] = built_in
            if functions:
                options["custom_metric"] = functions[-1]
            elif shows_ours or self._stops_on_cost(run):
                options["custom_metric"] = run.stopping_metric
        if run.patience:
            stopping = copy.deepcopy(self.stopping)
            stopping.rounds = run.patience
            stopping.save_best = self.can_be_truncated
            if shows_ours and not (functions or self._stops_on_cost(run)):
                stopping.metric_name = stopping.metric_name or built_in[-1]
            callbacks.append(stopping)

        task = Task.of_run(run, record)
        task = replace(task, reports_loss=shows_ours, built_in=task.is_log_loss)
        booster = boost(params, data, run.rounds, task, options | {"callbacks": callbacks})
        rounds = booster.best_iteration + 1 if run.patience else booster.num_boosted_rounds()
        if is_logged:
            self.results.update(evals_result_=history, evals_result=history.copy)
        if is_logged and self.patience:
            last_set = list(history.values())[-1]
            # After a second pass, which did not stop, the best round is the last one.
            score = booster.best_score if run.patience else list(last_set.values())[-1][-1]
            self.results.update(best_iteration=rounds - 1, best_score=score)
        return booster, rounds
