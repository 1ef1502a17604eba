"""Every private name of LightGBM that boostloss touches. Tests notice if one of them goes."""

import copy
import math
import sys
from collections.abc import Callable
from typing import Any

import lightgbm
from lightgbm.callback import CallbackEnv


def is_constructed(data: lightgbm.Dataset) -> bool:
    return data._handle is not None


def has_user_init_score(data: lightgbm.Dataset) -> bool:
    """Return whether the user set an init_score, as opposed to LightGBM for an init_model."""
    score = data.get_field("init_score") if is_constructed(data) else data.init_score
    return score is not None and data._predictor is None


def remember_start(data: lightgbm.Dataset) -> Callable[[], None]:
    """Return a function that takes an init_model's scores out of the data set again."""
    predictor, init_score = data._predictor, data.init_score

    def restore() -> None:
        data._predictor = predictor
        data.init_score = init_score
        if is_constructed(data):
            data.set_field("init_score", init_score)

    return restore


def mark_objective(booster: lightgbm.Booster, *, custom: bool) -> None:
    """Tell the booster whether its objective is a custom one.

    Without this mark LightGBM resets the objective to "none", which fails when no feature can be
    split. With it, `refit` is refused.
    """
    vars(booster)["_Booster__set_objective_to_none"] = custom


def skip_built_in_metrics(booster: lightgbm.Booster) -> None:
    """Turn off the booster's built-in metrics, which no public call can do."""
    vars(booster).update(_Booster__need_reload_eval_info=False, _Booster__num_inner_eval=0)


def is_early_stopping(callback: object) -> bool:
    return isinstance(callback, lightgbm.callback._EarlyStoppingCallback)


class DelayedStopping:
    """A copy of an early stopping callback, which can be told to wait or to start afresh."""

    def __init__(self, callback: Any) -> None:
        self.callback = copy.copy(callback)
        self._patience = callback.stopping_rounds

    def prepare(
        self, env: CallbackEnv, *, waiting: bool, restart: bool, ignored: list[str]
    ) -> None:
        """Adjust the callback before it sees this round. ``ignored`` metrics never stop it."""
        self.callback.stopping_rounds = sys.maxsize if waiting else self._patience
        if env.iteration == env.begin_iteration:  # It starts afresh by itself.
            return
        for place, row in enumerate(env.evaluation_result_list or ()):
            # In cv, older versions put the data set's name before the metric's.
            is_ignored = row[1].rpartition(" ")[2] in ignored
            if (restart or is_ignored) and place < len(self.callback.best_score):
                self.callback.best_score[place] = -math.inf if row[3] else math.inf
