"""Every private name of XGBoost that boostloss touches. Tests notice if one of them goes.

None is looked up on import, so that losing one costs no more than what uses it.
"""

import ctypes
import json
import math
from functools import partial
from typing import Any

import numpy as np
import xgboost
from numpy.typing import NDArray
from xgboost.callback import EarlyStopping

C_FUNCTIONS = ("XGBoosterPredictFromDMatrix", "XGBoosterTrainOneIter", "XGBoosterUpdateOneIter")
_MARGIN = 1  # The type of prediction.


def min_delta(stopping: EarlyStopping) -> float:
    return stopping._min_delta


def forget_scores(stopping: EarlyStopping) -> None:
    """The next round is then the best so far."""
    stopping.stopping_history = {}


def fold_boosters(model: Any) -> list[xgboost.Booster]:
    """From what `xgboost.cv` gives its callbacks as the model."""
    return [fold.bst for fold in model.cvfolds]


def has_c_api(data: xgboost.DMatrix) -> bool:
    """Whether `Margins`, `Boost` and `update` can work."""
    library = getattr(xgboost.core, "_LIB", None)
    return (
        all(hasattr(library, name) for name in C_FUNCTIONS)
        and hasattr(xgboost.core, "_check_call")
        and isinstance(getattr(data, "handle", None), ctypes.c_void_p)
    )


class Margins:
    """``booster.predict(data, output_margin=True)``, with its arguments made once."""

    def __init__(self, booster: xgboost.Booster, data: xgboost.DMatrix, *, training: bool) -> None:
        options = {"type": _MARGIN, "training": training, "strict_shape": False}
        options |= {"iteration_begin": 0, "iteration_end": 0}
        self._shape = ctypes.POINTER(ctypes.c_uint64)()
        self._n_axes = ctypes.c_uint64()
        self._result = ctypes.c_void_p()
        outputs = map(ctypes.byref, (self._shape, self._n_axes, self._result))
        self._arguments = booster.handle, data.handle, json.dumps(options).encode(), *outputs
        self._plainly = partial(booster.predict, data, output_margin=True, training=training)
        self._margins = np.empty(data.num_row(), np.float32)
        self._address = self._margins.ctypes.data

    def __call__(self) -> NDArray[np.float32]:
        """The next call writes over the result."""
        xgboost.core._check_call(xgboost.core._LIB.XGBoosterPredictFromDMatrix(*self._arguments))
        if not self._result or math.prod(self._shape[: self._n_axes.value]) != len(self._margins):
            return self._plainly()
        ctypes.memmove(self._address, self._result, self._margins.nbytes)
        return self._margins


class Boost:
    """``booster.boost(data, number, grad=gradient, hess=hessian)``, likewise."""

    def __init__(self, booster: xgboost.Booster, data: xgboost.DMatrix) -> None:
        self._handles = booster.handle, data.handle
        self._derivatives = np.empty((2, data.num_row(), 1), np.float32)
        self._described = [
            json.dumps(each.__array_interface__).encode() for each in self._derivatives
        ]

    def __call__(self, number: int, gradient: NDArray[Any], hessian: NDArray[Any]) -> None:
        self._derivatives[0, :, 0] = gradient
        self._derivatives[1, :, 0] = hessian
        train = xgboost.core._LIB.XGBoosterTrainOneIter
        xgboost.core._check_call(train(*self._handles, number, *self._described))


def update(booster: xgboost.Booster, data: xgboost.DMatrix, number: int) -> None:
    """``booster.update(data, number)``, without comparing the features' names again."""
    xgboost.core._check_call(
        xgboost.core._LIB.XGBoosterUpdateOneIter(booster.handle, number, data.handle)
    )
