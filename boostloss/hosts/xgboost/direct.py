"""The loop of `xgboost.train`, straight on XGBoost's C API.

On a few thousand rows, XGBoost's Python layer takes longer over a custom objective and metric than
a small tree takes to grow. With the same objective this gives the same model, but it reports no
built-in metric.
"""

from collections.abc import Sequence
from typing import Any

import xgboost

from boostloss.hosts.xgboost import private

MOST_ROWS = 100_000  # Beyond this it saves nothing, and an objective may want XGBoost's threads.


def can_train_directly(dtrain: xgboost.DMatrix) -> bool:
    return dtrain.num_row() <= MOST_ROWS and private.has_c_api(dtrain)


def train_directly(
    params: dict[str, Any],
    dtrain: xgboost.DMatrix,
    rounds: int,
    *,
    obj: Any,
    custom_metric: Any,
    callbacks: Sequence[xgboost.callback.TrainingCallback],
    evals: Sequence[tuple[xgboost.DMatrix, str]] = (),
) -> xgboost.Booster:
    """The custom metric gets margins even without ``obj``, and returns a list."""
    (callback,) = callbacks
    booster = xgboost.Booster(params, [dtrain, *(data for data, _ in evals)])
    callback.before_training(booster)
    training_margins = private.Margins(booster, dtrain, training=True)
    watched = [(data, name, private.Margins(booster, data, training=False)) for data, name in evals]
    boost = private.Boost(booster, dtrain)
    history: dict[str, Any] = {name: {} for _, name in evals}
    for number in range(rounds):
        if callback.before_iteration(booster, number, history):
            break
        if obj is None:
            private.update(booster, dtrain, number)
        else:
            boost(number, *obj(training_margins(), dtrain))
        for data, name, margins in watched:
            for metric, value in custom_metric(margins(), data):
                history[name].setdefault(metric, []).append(value)
        if callback.after_iteration(booster, number, history):
            break
    trained: xgboost.Booster = callback.after_training(booster)
    # A copy or a slice holds no gradients, and does not keep the data sets alive.
    return booster.copy() if trained is booster else trained
