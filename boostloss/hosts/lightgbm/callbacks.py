"""The callbacks that boostloss adds to a LightGBM training."""

import copy
import math
from collections.abc import Callable
from typing import Any, TypeAlias

import lightgbm
from lightgbm.callback import CallbackEnv

from boostloss.boosting.lightgbm import private
from boostloss.boosting.lightgbm.params import is_on, value_of
from boostloss.data.checks import ParamsLike

Callback: TypeAlias = Callable[[CallbackEnv], None]


def at_order(order: float, function: Callback, *, before: bool = False) -> Callback:
    """Return a callback that LightGBM runs at this ``order``.

    LightGBM sorts its callbacks by it, and gives those without one their negative index.
    """

    def callback(env: CallbackEnv) -> None:
        function(env)

    vars(callback).update(order=order, before_iteration=before)
    return callback


def never_stopping_on(name: str, given: list[Callback], params: ParamsLike) -> list[Callback]:
    """Return the user's callbacks, with early stopping that ignores the last metric, of this name.

    This includes early stopping that ``params`` asks for.
    """
    stoppers: list[Any] = [copy.copy(each) for each in given if private.is_early_stopping(each)]
    if (patience := int(value_of(params, "early_stopping_round", 0))) > 0:
        from_params = lightgbm.early_stopping(
            patience,
            first_metric_only=is_on(params.get("first_metric_only")),
            verbose=int(value_of(params, "verbosity", 1)) > 0,
            min_delta=params.get("early_stopping_min_delta", 0.0),
        )
        stoppers.append(from_params)
    for stopper in stoppers:
        if isinstance(stopper.min_delta, list) and len(stopper.min_delta) > 1:
            stopper.min_delta = [*stopper.min_delta, 0.0]

    def forget_best_score(env: CallbackEnv) -> None:
        for stopper in stoppers:
            for place, result in enumerate(env.evaluation_result_list or ()):
                # In cv, older versions put the data set's name before the metric's.
                if result[1].rpartition(" ")[2] == name and place < len(stopper.best_score):
                    stopper.best_score[place] = math.inf

    others = [each for each in given if not private.is_early_stopping(each)]
    return [*others, *stoppers, at_order(0, forget_best_score)]
