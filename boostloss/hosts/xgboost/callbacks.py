"""The callbacks that boostloss adds to an XGBoost training."""

import json
from collections.abc import Callable
from typing import Any

import numpy as np
import xgboost
from scipy.special import expit
from xgboost.callback import EarlyStopping, TrainingCallback

from boostloss.boosting._arguments import read_rows
from boostloss.boosting.metric import Metric
from boostloss.hosts._shared import Task, tracker_name
from boostloss.hosts._warmup import Warmup
from boostloss.hosts.xgboost import private
from boostloss.hosts.xgboost.model import RECORD_ATTRIBUTE, restore_categories

History = TrainingCallback.EvalsLog


class Supervisor(TrainingCallback):
    """The first callback, and the custom metric. It lets later callbacks see a complete model,
    and our metrics' exact values, which XGBoost rounds to six decimals."""

    def __init__(self, task: Task, further: Callable[..., Any] | None, restore: bool) -> None:
        super().__init__()
        self.task = task
        self.further = further
        self.restore_default_metric = restore
        self.own = task.loss_metric([further])
        self.warmup = Warmup()
        self.stop_requested = False
        self._exact: dict[str, list[float]] = {}
        self._renamed: tuple[History, History] | None = None

    def evaluate(self, margin: Any, data: xgboost.DMatrix) -> list[tuple[str, float]]:
        results = []
        if isinstance(self.further, Metric):
            results = [self._evaluate_ours(self.further, margin, data)]
        elif self.further is not None:
            result = self.further(expit(margin), data)
            results = result if isinstance(result, list) else [result]
        if not self.task.reports_loss and isinstance(self.further, Metric):
            return results
        wanted = [each for each in self.own if each.name not in dict(results)]
        own = [self._evaluate_ours(each, margin, data) for each in wanted]
        return own + results if self.task.reports_loss else results

    def _evaluate_ours(self, metric: Metric, margin: Any, data: Any) -> tuple[str, float]:
        value = self.warmup.evaluate(metric, read_rows(margin, data, None))
        self._exact.setdefault(metric.name, []).append(value)
        return metric.name, value

    def before_training(self, model: Any) -> Any:
        # A continued model must not keep the best round of its earlier training.
        model.set_attr(best_iteration=None, best_score=None, **{RECORD_ATTRIBUTE: self.task.record})
        return model

    def before_iteration(self, model: Any, epoch: int, evals_log: History) -> bool:
        self._restore_names()
        return self.stop_requested

    def after_iteration(self, model: Any, epoch: int, evals_log: History) -> bool:
        for name, values in self._exact.items():
            histories: list[Any] = [log[name] for log in evals_log.values() if name in log]
            for place, history in enumerate(histories):
                folds = values[place :: len(histories)]
                is_cv = isinstance(history[-1], tuple)
                history[-1] = (float(np.mean(folds)), float(np.std(folds))) if is_cv else folds[0]
        self._exact = {}
        self.warmup.end_round()
        return False

    def after_training(self, model: Any) -> Any:
        self._restore_names()
        if self.restore_default_metric:
            model.set_param({"disable_default_eval_metric": False})
        return model

    def rename_for_tracker(self, history: History) -> None:
        self._renamed = history, dict(history)
        for data, log in history.items():
            history[data] = {tracker_name(name): values for name, values in log.items()}

    def _restore_names(self) -> None:
        if self._renamed is not None:
            history, original = self._renamed
            history.update(original)
            self._renamed = None


class TrackerNames(TrainingCallback):
    """The last of our callbacks. Only a tracker's comes later, and gets names that it accepts."""

    def __init__(self, supervisor: Supervisor) -> None:
        super().__init__()
        self.supervisor = supervisor

    def after_iteration(self, model: Any, epoch: int, evals_log: History) -> bool:
        self.supervisor.rename_for_tracker(evals_log)
        return False


class HeldStopping(TrainingCallback):
    """Early stopping that waits for learning to begin."""

    def __init__(self, stopping: EarlyStopping, supervisor: Supervisor) -> None:
        super().__init__()
        self.stopping = stopping
        self.supervisor = supervisor

    def before_training(self, model: Any) -> Any:
        private.forget_scores(self.stopping)
        return self.stopping.before_training(model)

    def before_iteration(self, model: Any, epoch: int, evals_log: History) -> bool:
        return self.stopping.before_iteration(model, epoch, evals_log)

    def after_iteration(self, model: Any, epoch: int, evals_log: History) -> bool:
        warmup = self.supervisor.warmup
        if warmup.restart:
            private.forget_scores(self.stopping)
        stop = self.stopping.after_iteration(model, epoch, evals_log) and not warmup.waiting
        if isinstance(model, xgboost.Booster):
            # Stopping just before the next round lets the log and a tracker see this one.
            self.supervisor.stop_requested |= stop
            return False
        return stop

    def after_training(self, model: Any) -> Any:
        kept = self.stopping.after_training(model)
        if kept is not model:  # With save_best, it is a slice.
            restore_categories(kept, model)
        return kept


class InOrder(TrainingCallback):
    """Several callbacks as one, because XGBoost 2 runs its callbacks in no fixed order."""

    def __init__(self, callbacks: list[TrainingCallback]) -> None:
        super().__init__()
        if not all(isinstance(callback, TrainingCallback) for callback in callbacks):
            raise TypeError("Each callback must be an xgboost.callback.TrainingCallback.")
        self.callbacks = callbacks

    def before_training(self, model: Any) -> Any:
        for callback in self.callbacks:
            model = callback.before_training(model)
        return model

    def before_iteration(self, model: Any, epoch: int, evals_log: History) -> bool:
        return any(each.before_iteration(model, epoch, evals_log) for each in self.callbacks)

    def after_iteration(self, model: Any, epoch: int, evals_log: History) -> bool:
        return any(each.after_iteration(model, epoch, evals_log) for each in self.callbacks)

    def after_training(self, model: Any) -> Any:
        for callback in self.callbacks:
            model = callback.after_training(model)
        return model


class KeepFolds(TrainingCallback):
    boosters: list[xgboost.Booster]

    def before_training(self, model: Any) -> Any:
        self.boosters = private.fold_boosters(model)
        return model


def _learning_rate(booster: xgboost.Booster) -> float:
    settings = json.loads(booster.save_config())["learner"]["gradient_booster"]
    settings = settings.get("gbtree", settings)  # Dart holds its trees' settings one level down.
    trees_or_linear = settings.get("tree_train_param") or settings["updater"]["linear_train_param"]
    return float(trees_or_linear["learning_rate"])


class BolderSteps(TrainingCallback):
    """Multiplies the learning rate while a tree is grown. Between rounds the user's callbacks
    read and set the plain rate, so that their schedule is multiplied too."""

    def __init__(self, boldness: float) -> None:
        super().__init__()
        self.boldness = boldness
        self.plain_rate = 0.0

    def around(self, callbacks: list[TrainingCallback]) -> list[TrainingCallback]:
        return [_PlainSteps(self), *callbacks, self]

    def before_iteration(self, model: Any, epoch: int, evals_log: History) -> bool:
        self.plain_rate = _learning_rate(model)
        model.set_param("learning_rate", self.plain_rate * self.boldness)
        return False


class _PlainSteps(TrainingCallback):
    def __init__(self, bolder: BolderSteps) -> None:
        super().__init__()
        self.bolder = bolder

    def after_iteration(self, model: Any, epoch: int, evals_log: History) -> bool:
        model.set_param("learning_rate", self.bolder.plain_rate)
        return False
