"""The loop of `xgboost.train`, straight on XGBoost's C API.

On a few thousand rows, XGBoost's Python layer takes longer over a custom objective and metric than
a small tree takes to grow. With the same objective this gives the same model, but it reports no
built-in metric.
"""

import ctypes
import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import xgboost
from numpy.typing import NDArray
from xgboost.core import _LIB, _check_call

MOST_ROWS = 100_000  # Beyond this it saves nothing, and an objective may want XGBoost's threads.


class _Margins:
    """Gives a booster's current margins on one data set, always in the same array."""

    def __init__(self, booster: xgboost.Booster, data: xgboost.DMatrix, *, training: bool) -> None:
        options = {"type": 1, "training": training, "strict_shape": False}  # Type 1 is the margin.
        options |= {"iteration_begin": 0, "iteration_end": 0}
        self._result = ctypes.c_void_p()
        outputs = map(ctypes.byref, (ctypes.c_void_p(), ctypes.c_uint64(), self._result))
        self._arguments = booster.handle, data.handle, json.dumps(options).encode(), *outputs
        self._margins = np.empty(data.num_row(), np.float32)
        self._address = self._margins.ctypes.data

    def __call__(self) -> NDArray[np.float32]:
        _check_call(_LIB.XGBoosterPredictFromDMatrix(*self._arguments))
        ctypes.memmove(self._address, self._result, self._margins.nbytes)
        return self._margins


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
    training_margins = _Margins(booster, dtrain, training=True)
    watched = [(data, name, _Margins(booster, data, training=False)) for data, name in evals]
    derivatives = np.empty((2, dtrain.num_row(), 1), np.float32)
    described = [json.dumps(each.__array_interface__).encode() for each in derivatives]
    history: dict[str, Any] = {name: {} for _, name in evals}
    for number in range(rounds):
        if callback.before_iteration(booster, number, history):
            break
        if obj is None:
            _check_call(_LIB.XGBoosterUpdateOneIter(booster.handle, number, dtrain.handle))
        else:
            derivatives[0, :, 0], derivatives[1, :, 0] = obj(training_margins(), dtrain)
            _check_call(
                _LIB.XGBoosterTrainOneIter(booster.handle, dtrain.handle, number, *described)
            )
        for data, name, margins in watched:
            for metric, value in custom_metric(margins(), data):
                history[name].setdefault(metric, []).append(value)
        if callback.after_iteration(booster, number, history):
            break
    trained: xgboost.Booster = callback.after_training(booster)
    # A copy or a slice holds no gradients, and does not keep the data sets alive.
    return booster.copy() if trained is booster else trained
