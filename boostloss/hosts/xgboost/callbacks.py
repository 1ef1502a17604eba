"""The callbacks that boostloss adds to an XGBoost training."""

from collections import OrderedDict
from collections.abc import Callable
from itertools import product
from typing import Any, TypeAlias, cast

import numpy as np
import xgboost
import xgboost.training
from xgboost.callback import TrainingCallback

from boostloss.boosting.arguments import read_rows
from boostloss.boosting.derivatives import Outputs, derivatives_of
from boostloss.boosting.metric import Metric, with_probabilities
from boostloss.boosting.objective import objective
from boostloss.boosting.training import tag_mlflow_run
from boostloss.boosting.xgboost import XGBoostTraining
from boostloss.callers.xgboost import learner_of
from boostloss.data.checks import Array
from boostloss.hosts._shared import Task
from boostloss.hosts.xgboost import private
from boostloss.hosts.xgboost.model import RECORD_ATTRIBUTE, ROUNDS_ATTRIBUTE, restore_categories

History = TrainingCallback.EvalsLog
Model: TypeAlias = Any  # In `xgboost.train` it is a Booster, and in `xgboost.cv` a pack of them.


class Gradients(TrainingCallback):
    """A callback that is shown the boosters, so that it can serve as their objective."""

    def __init__(self, task: Task) -> None:
        super().__init__()
        self.task = task
        # In `cv` the boosters are kept by their training data. The one of `train` is under None.
        self.boosters: dict[xgboost.DMatrix | None, xgboost.Booster] = {}
        self._trainings: dict[xgboost.DMatrix, XGBoostTraining] = {}

    def __repr__(self) -> str:
        return repr(objective(self.task.loss, blend=self.task.blend))  # A tracker logs this.

    def before_training(self, model: Model) -> Model:
        if isinstance(model, xgboost.Booster):
            self.boosters[None] = model
        else:
            self.boosters.update(private.folds(model).items())
        if self.task.tracked and xgboost.train is not xgboost.training.train:
            tag_mlflow_run(self)
        return model

    def __call__(self, margin: Array, data: xgboost.DMatrix) -> Outputs:
        rows = read_rows(margin, data)
        derivatives = derivatives_of(self.task.loss, self.task.blend)
        if data not in self._trainings:
            booster = self.boosters[data if data in self.boosters else None]
            self._trainings[data] = XGBoostTraining(booster)
            self._trainings[data].begin(derivatives, rows, data, learner_of(booster))
        return self._trainings[data].step(derivatives, rows)


class MetricMonitor(TrainingCallback):
    """The first callback of a training, which also supplies its custom metric.

    It stores the record, so that later callbacks see a complete model. It also restores the exact
    values of boostloss's metrics, which XGBoost rounds to six decimals.
    """

    def __init__(self, task: Task, user_metric: Callable[..., Any] | None, restore: bool) -> None:
        super().__init__()
        self.task = task
        self.user_metric = user_metric
        self.restore_default_metric = restore
        self.loss_metrics = task.loss_metric([user_metric])
        self._exact: dict[str, list[float]] = {}

    def __repr__(self) -> str:
        return f"the metrics of {self.task.loss!r}"  # A tracker logs this.

    def evaluate(self, margin: Array, data: xgboost.DMatrix) -> list[tuple[str, float]]:
        results = []
        if isinstance(self.user_metric, Metric):
            results = [self._evaluate_ours(self.user_metric, margin, data)]
        elif self.user_metric is not None:
            result = with_probabilities(self.user_metric, margin, data)
            results = result if isinstance(result, list) else [result]
        if not self.task.reports_loss:
            return results
        wanted = [each for each in self.loss_metrics if each.name not in dict(results)]
        return [self._evaluate_ours(each, margin, data) for each in wanted] + results

    def _evaluate_ours(
        self, metric: Metric, margin: Array, data: xgboost.DMatrix
    ) -> tuple[str, float]:
        value = metric.mean(read_rows(margin, data))
        self._exact.setdefault(metric.name, []).append(value)
        return metric.name, value

    def before_training(self, model: Model) -> Model:
        # A continued model must not keep the best round of its earlier training.
        model.set_attr(best_iteration=None, best_score=None, **{RECORD_ATTRIBUTE: self.task.record})
        return model

    def after_iteration(self, model: Model, epoch: int, evals_log: History) -> bool:
        for name, values in self._exact.items():
            histories: list[Any] = [log[name] for log in evals_log.values() if name in log]
            for place, history in enumerate(histories):
                # XGBoost evaluates each fold on each data set in turn.
                folds = values[place :: len(histories)]
                is_cv = isinstance(history[-1], tuple)
                history[-1] = (float(np.mean(folds)), float(np.std(folds))) if is_cv else folds[0]
        self._exact = {}
        for log, metric in product(evals_log.values(), self.loss_metrics):
            if metric.name in log:  # Early stopping follows the last metric, which is the user's.
                cast(OrderedDict[str, Any], log).move_to_end(metric.name, last=False)
        return False

    def after_training(self, model: Model) -> Model:
        if model.attr("best_iteration") is not None:
            model.set_attr(**{ROUNDS_ATTRIBUTE: str(model.num_boosted_rounds())})
        if self.restore_default_metric:
            model.set_param({"disable_default_eval_metric": False})
        return model


class InOrder(TrainingCallback):
    """Several callbacks as one, because XGBoost 2 runs its callbacks in no fixed order."""

    def __init__(self, callbacks: list[TrainingCallback]) -> None:
        super().__init__()
        if not all(isinstance(callback, TrainingCallback) for callback in callbacks):
            raise TypeError("Each callback must be an xgboost.callback.TrainingCallback.")
        self.callbacks = callbacks
        self._stops = False

    def before_training(self, model: Model) -> Model:
        for callback in self.callbacks:
            model = callback.before_training(model)
        return model

    def before_iteration(self, model: Model, epoch: int, evals_log: History) -> bool:
        stops = (each.before_iteration(model, epoch, evals_log) for each in self.callbacks)
        return self._stops or any(stops)

    def after_iteration(self, model: Model, epoch: int, evals_log: History) -> bool:
        self._stops = any(each.after_iteration(model, epoch, evals_log) for each in self.callbacks)
        # Stopping a booster just before the next round lets the log and a tracker see this one.
        return self._stops and not isinstance(model, xgboost.Booster)

    def after_training(self, model: Model) -> Model:
        for callback in self.callbacks:
            kept = callback.after_training(model)
            if kept is not model:  # With save_best, it is a slice.
                restore_categories(kept, model)
            model = kept
        return model
