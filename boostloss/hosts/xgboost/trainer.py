"""Train with the settings of an XGBClassifier."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import xgboost
from xgboost.callback import EarlyStopping, LearningRateScheduler, TrainingCallback
from xgboost.sklearn import XGBClassifier, XGBRFClassifier

from boostloss.boosting.metric import Metric
from boostloss.data.checks import Array, Estimator, Features, Floats, Params, as_seed, listed
from boostloss.data.rows import Rows
from boostloss.hosts import host_of
from boostloss.hosts._interrupts import keeping_interrupts
from boostloss.hosts._shared import Task, pop_first, refuse_min_delta
from boostloss.hosts.protocols import BoosterTrainer, Overrides
from boostloss.hosts.xgboost import private
from boostloss.hosts.xgboost.categories import check_categories, for_matrix
from boostloss.hosts.xgboost.training import boost
from boostloss.selection.trainer import Run

_NOT_FOR_THE_BOOSTER = (
    *("n_estimators", "importance_type", "eval_metric", "early_stopping_rounds", "callbacks"),
    *("missing", "enable_categorical", "feature_types", "feature_weights", "use_label_encoder"),
)


def _prunes(callback: TrainingCallback) -> bool:
    """Return whether a callback reports to an Optuna trial, and so must not be copied or rerun."""
    parts = (callback, *vars(callback).values())
    return any(type(part).__module__.startswith("optuna") for part in parts)


def _pop_agreed(params: Params, name: str, alias: str, default: Any) -> Any:
    values = params.get(name), params.get(alias)
    if None not in values and str(values[0]) != str(values[1]):
        raise ValueError(
            f"The estimator sets both {name}={values[0]} and its alias {alias}={values[1]}. "
            "Leave one of them out."
        )
    return pop_first(params, (name, alias), default)


def _as_custom_metric(function: Callable[..., Any]) -> Callable[..., Any]:
    """Turn XGBClassifier's form of a metric, (y, probability), into that of `xgboost.train`."""
    if isinstance(function, Metric):
        return function

    def custom_metric(probability: Array, data: xgboost.DMatrix) -> tuple[str, float]:
        weight = data.get_weight()
        extras = {"sample_weight": weight} if weight.size else {}
        return function.__name__, function(data.get_label(), probability, **extras)

    return custom_metric


@dataclass(frozen=True)
class XGBoostTrainer(BoosterTrainer[xgboost.Booster, xgboost.DMatrix]):
    estimator: XGBClassifier
    names: list[str] | None
    overrides: Overrides
    params: Params
    callbacks: list[TrainingCallback]
    user_stopping: EarlyStopping | None  # It is set if the estimator names a metric to stop on.
    rounds: int = 100
    learning_rate: float = 0.3
    patience: int | None = None

    @classmethod
    def of(
        cls, estimator: Estimator, rows: Rows, names: list[str] | None, overrides: Overrides
    ) -> "XGBoostTrainer":
        if isinstance(estimator, XGBRFClassifier):
            raise TypeError(
                "XGBRFClassifier is not supported: it trains a single boosting round, and a "
                "tailored loss needs many. Use XGBClassifier."
            )
        if callable(estimator.objective):
            raise ValueError("The estimator's objective conflicts with loss=. Leave it out.")
        check_categories(rows.X)
        params = {
            name: copy.deepcopy(value)  # Drawing a seed must not advance the user's generator.
            for name, value in estimator.get_params().items()
            if name not in _NOT_FOR_THE_BOOSTER
        }
        default_rate = 0.5 if params.get("booster") == "gblinear" else 0.3
        rate = float(_pop_agreed(params, "learning_rate", "eta", default_rate))
        params["seed"] = as_seed(_pop_agreed(params, "random_state", "seed", overrides.seed))
        params["nthread"] = pop_first(params, ("nthread", "n_jobs"), None)

        given = list(estimator.callbacks or ())
        callbacks = [each for each in given if not isinstance(each, EarlyStopping)]
        if overrides.tunes_learning_rate and any(
            isinstance(callback, LearningRateScheduler) for callback in callbacks
        ):
            raise ValueError(
                "The LearningRateScheduler callback would overwrite learning_rates. Give only one."
            )
        stoppers = [each for each in given if isinstance(each, EarlyStopping)]
        if estimator.early_stopping_rounds:
            stoppers.append(EarlyStopping(rounds=estimator.early_stopping_rounds))
        if len(stoppers) > 1:
            raise ValueError(
                "The estimator asks for early stopping twice. Give either early_stopping_rounds "
                "or one EarlyStopping callback."
            )
        user_stopping, patience = None, overrides.patience
        for stopper in stoppers:
            patience = patience or stopper.rounds
            if not overrides.patience and (stopper.metric_name or estimator.eval_metric):
                user_stopping = stopper
                name = stopper.metric_name or listed(estimator.eval_metric)[-1]
                if isinstance(name, str) and name.partition("@")[0] == "error":
                    overrides.check_stopping_metric(name, float(name.partition("@")[2] or 0.5))
            elif private.min_delta(stopper):
                refuse_min_delta("EarlyStopping's min_delta", "eval_metric")
            elif stopper.maximize and not overrides.patience:
                raise ValueError("EarlyStopping(maximize=True) needs an eval_metric to maximise.")
        rounds = estimator.get_num_boosting_rounds()
        return cls(
            estimator, names, overrides, params, callbacks, user_stopping, rounds, rate, patience
        )

    @property
    def has_callbacks(self) -> bool:
        return not all(map(_prunes, self.callbacks))

    @property
    def needs_validation(self) -> bool:
        return any(map(_prunes, self.callbacks))

    def data(self, rows: Rows, reference: xgboost.DMatrix | None = None) -> xgboost.DMatrix:
        X, types = for_matrix(rows.X)
        given_types = self.estimator.feature_types
        options: Params = {
            "weight": rows.training_weight,
            "base_margin": rows.offset,
            "missing": self.estimator.missing,
            "feature_names": self.names,
            "feature_types": types if given_types is None else given_types,
            "feature_weights": getattr(self.estimator, "feature_weights", None),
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

    def _train(
        self, data: xgboost.DMatrix, run: Run[xgboost.DMatrix], record: str | None
    ) -> tuple[xgboost.Booster, int]:
        candidate = run.candidate
        callbacks = self._callbacks_of(run, is_final=record is not None)
        params = self.params | {"learning_rate": candidate.learning_rate}
        if candidate.base_score is not None:
            params["base_score"] = candidate.base_score
        options: Params = {"verbose_eval": False}
        task = Task.of_run(run, record)
        reports_loss = bool(callbacks) and self.user_stopping is None
        task = replace(task, reports_loss=reports_loss, built_in=task.is_log_loss)
        if run.validation is not None and (run.patience or callbacks):
            # A callback may know the validation rows by either name.
            names = ["validation", "validation_0"] if callbacks else ["validation_0"]
            options["evals"] = [(run.validation, name) for name in names]
            options["custom_metric"] = run.stopping_metric
        if callbacks or self.user_stopping:
            metrics = listed(self.estimator.eval_metric) or ["logloss"]
            params["eval_metric"] = [each for each in metrics if not callable(each)]
            if self.user_stopping or not run.patience:
                functions = [_as_custom_metric(each) for each in metrics if callable(each)]
                options["custom_metric"] = (
                    functions[-1] if functions else None if run.patience else run.stopping_metric
                )
        if run.patience:
            stopping = copy.deepcopy(self.user_stopping) or EarlyStopping(rounds=run.patience)
            stopping.save_best = self.can_be_truncated
            callbacks.append(stopping)
        if run.patience and not self.can_be_truncated:
            task = replace(task, tracked=False)
        booster = boost(params, data, run.rounds, task, options | {"callbacks": callbacks})
        if run.patience and not self.can_be_truncated:
            rounds = booster.best_iteration + 1
            return self._train(data, Run(candidate, rounds), record)
        return booster, booster.num_boosted_rounds()

    @property
    def can_be_truncated(self) -> bool:
        """Whether a model's first rounds are the model that fewer rounds would have given.

        They are not with dropout, which rescales earlier trees, nor for a linear model.
        """
        drops = any(self.params.get(name) for name in ("rate_drop", "one_drop"))
        return self.params.get("booster") not in ("dart", "gblinear") and not drops

    def _callbacks_of(self, run: Run[xgboost.DMatrix], *, is_final: bool) -> list[TrainingCallback]:
        if run.first and self.needs_validation and run.validation is None:
            raise ValueError(
                "A pruning callback needs validation rows. Pass X_val and y_val, or cv."
            )
        is_kept = is_final and (self.can_be_truncated or not run.patience)
        # Callbacks hold state, so trials get copies.
        return [
            callback if is_kept or _prunes(callback) else copy.deepcopy(callback)
            for callback in self.callbacks
            if run.first or not _prunes(callback)
        ]
