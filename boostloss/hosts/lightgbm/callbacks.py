"""The callbacks that boostloss adds to a LightGBM training."""

import copy
import math
import sys
from collections.abc import Callable
from typing import Any, TypeAlias

import lightgbm
from lightgbm.callback import CallbackEnv

from boostloss.boosting.lightgbm import private
from boostloss.boosting.lightgbm.params import is_on, value_of
from boostloss.data.checks import ParamsLike
from boostloss.hosts._warmup import Warmup

Callback: TypeAlias = Callable[[CallbackEnv], None]


def at_order(order: float, function: Callback, *, before: bool = False) -> Callback:
    """Return a callback that LightGBM runs at this ``order``.

    LightGBM sorts its callbacks by it, and gives those without one their negative index.
    """

    def callback(env: CallbackEnv) -> None:
        function(env)

    vars(callback).update(order=order, before_iteration=before)
    return callback


class _DelayedStopping:
    """A copy of an early stopping callback, which waits for learning to begin."""

    def __init__(self, callback: Any, warmup: Warmup, ignored: list[str]) -> None:
        self.callback = copy.copy(callback)
        self._patience = callback.stopping_rounds
        self._warmup = warmup
        self._ignored = ignored
        if isinstance(callback.min_delta, list) and len(callback.min_delta) > 1:
            self.callback.min_delta = callback.min_delta + [0.0] * len(ignored)

    def prepare(self, env: CallbackEnv) -> None:
        """Adjust the callback before it sees this round."""
        self.callback.stopping_rounds = sys.maxsize if self._warmup.waiting else self._patience
        if env.iteration == env.begin_iteration:  # It starts afresh by itself.
            return
        best_scores = self.callback.best_score
        for place, result in enumerate((env.evaluation_result_list or [])[: len(best_scores)]):
            # In cv, older versions put the data set's name before the metric's.
            name, higher_is_better = result[1].rpartition(" ")[2], result[3]
            if self._warmup.restart or name in self._ignored:
                best_scores[place] = -math.inf if higher_is_better else math.inf


def with_delayed_stopping(
    given: list[Callback], params: ParamsLike, warmup: Warmup, ignored: list[str]
) -> list[Callback]:
    """Return the user's callbacks, with early stopping that waits for learning to begin.

    This includes early stopping that ``params`` asks for. It never follows the ``ignored`` metrics.
    """
    callbacks = list(given)
    if (patience := int(value_of(params, "early_stopping_round", 0))) > 0:
        callbacks.append(
            lightgbm.early_stopping(
                patience,
                first_metric_only=is_on(params.get("first_metric_only")),
                verbose=int(value_of(params, "verbosity", 1)) > 0,
                min_delta=params.get("early_stopping_min_delta", 0.0),
            )
        )
    delayed = [
        _DelayedStopping(each, warmup, ignored)
        for each in callbacks
        if private.is_early_stopping(each)
    ]

    def end_round(env: CallbackEnv) -> None:
        warmup.end_round()
        for stopping in delayed:
            stopping.prepare(env)

    others = [each for each in callbacks if not private.is_early_stopping(each)]
    return [*others, *(stopping.callback for stopping in delayed), at_order(0, end_round)]
