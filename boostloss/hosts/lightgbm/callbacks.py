"""The callbacks that boostloss adds to a LightGBM training."""

from collections.abc import Callable
from typing import TypeAlias

import lightgbm
from lightgbm.callback import CallbackEnv

from boostloss.data.checks import ParamsLike
from boostloss.hosts._warmup import Warmup
from boostloss.hosts.lightgbm import private
from boostloss.hosts.lightgbm.params import is_on, value_of

Callback: TypeAlias = Callable[[CallbackEnv], None]


def at_order(order: float, function: Callback, *, before: bool = False) -> Callback:
    """Return a callback that LightGBM runs at this ``order``.

    LightGBM sorts its callbacks by it, and gives those without one their negative index.
    """

    def callback(env: CallbackEnv) -> None:
        function(env)

    vars(callback).update(order=order, before_iteration=before)
    return callback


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
        private.DelayedStopping(each) for each in callbacks if private.is_early_stopping(each)
    ]

    def end_round(env: CallbackEnv) -> None:
        warmup.end_round()
        for stopping in delayed:
            stopping.prepare(env, waiting=warmup.waiting, restart=warmup.restart, ignored=ignored)

    others = [each for each in callbacks if not private.is_early_stopping(each)]
    return [*others, *(stopping.callback for stopping in delayed), at_order(0, end_round)]
