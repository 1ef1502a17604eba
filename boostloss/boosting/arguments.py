"""Check the arguments of objectives and metrics: the user's, and the rows from a host."""

import ctypes
from numbers import Real
from typing import Any, NoReturn, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from boostloss.boosting.kernels.threads import library_in
from boostloss.callers.stack import is_called_by
from boostloss.data.checks import as_column, as_float, as_numbers, check_lengths, label_column
from boostloss.data.rows import Rows
from boostloss.losses.base import Loss
from boostloss.losses.beta import BetaLoss
from boostloss.losses.rules import BrierScore, LogLoss

T = TypeVar("T")


def _field(data: Any, name: str) -> Any:
    """Return the "label" or the "weight" of a host's data set, to be used within this call."""
    getter = getattr(data, f"get_{name}")
    if getattr(getter, "__module__", None) != "xgboost.core":
        return getter()
    # XGBoost's own getters copy, and take longer than all the rest of a round's derivatives.
    size, address = ctypes.c_uint64(), ctypes.c_void_p()
    read = getattr(library_in("xgboost.core"), "XGDMatrixGetFloatInfo", None)
    if read is None or read(data.handle, name.encode(), ctypes.byref(size), ctypes.byref(address)):
        return getter()
    values = (ctypes.c_float * size.value).from_address(address.value or 0)
    return np.frombuffer(memoryview(values), np.float32)


def read_rows(first: Any, second: Any, sample_weight: ArrayLike | None = None) -> Rows:
    """Return the rows of (prediction, data set), or of a classifier's call with (y, prediction)."""
    if hasattr(second, "get_label"):
        prediction = first
        y, sample_weight = _field(second, "label"), _field(second, "weight")
        if sample_weight is not None and not np.size(sample_weight):  # XGBoost's "no weights"
            sample_weight = None
    else:
        y, prediction = first, second
    prediction = as_numbers(prediction, "The predictions")
    if prediction.ndim > 1 and prediction.size > len(prediction):
        raise ValueError(
            f"boostloss is for binary labels, but the model gives {prediction.shape[1]} outputs "
            "per row. Check that the labels are 0 and 1, and that num_class is not set."
        )
    y = label_column(y).reshape(-1)
    prediction = prediction.reshape(-1)
    check_lengths(y=y, prediction=prediction)
    if sample_weight is None:
        return Rows(y, prediction=prediction)
    weight = as_column(sample_weight, "sample_weight").reshape(-1)
    check_lengths(y=y, sample_weight=weight)
    return Rows(y, weight, prediction=prediction)


def as_loss(loss: object) -> object:
    """Turn `LogLoss` and `BrierScore` into the equal Beta losses. Return anything else as it is."""
    if isinstance(loss, LogLoss):
        return BetaLoss.log_loss()
    return 2 * BetaLoss.brier() if isinstance(loss, BrierScore) else loss


def check_loss(loss: object) -> Loss:
    checked = as_loss(loss)
    if not isinstance(checked, Loss):
        raise TypeError(
            "loss must be a BetaLoss, a ProperLoss or a sum of them, such as "
            f"BetaLoss.from_cutoff(0.3); got {loss!r}, for which boostloss has no gradient."
        )
    return checked


def not_for_catboost(frozen_class: type[T]) -> type[T]:
    """Make a class raise a helpful error when CatBoost sets an attribute on an instance."""
    refuse_change = frozen_class.__setattr__

    def set_attribute(self: object, name: str, value: object) -> None:
        if is_called_by("catboost"):
            raise TypeError(
                "This objective or metric is for XGBoost and LightGBM. For CatBoost, use "
                "boostloss.catboost.train, or boostloss.catboost.objective and .metric."
            )
        refuse_change(self, name, value)

    frozen_class.__setattr__ = set_attribute  # type: ignore[method-assign]
    return frozen_class


def as_blend(blend: object) -> float:
    share = as_float(blend, "blend")
    if not 0 <= share <= 1:
        raise ValueError(f"blend is the share of log-loss, from 0 to 1; got {share!r}.")
    return share


def is_one(value: object) -> bool:
    return float(value) == 1 if isinstance(value, Real | str) else False


def refuse_class_weighting(name: str) -> NoReturn:
    raise ValueError(
        f"{name} cannot be honoured: a class weight is either ignored beside this loss, or moves "
        "the probabilities away from its cutoff. Leave it out. To flag more positives, aim at a "
        "lower cutoff: beta_objective(2, 18) and fp=1, fn=9 both mean 0.1. To undo sampling, pass "
        "sample weights. A model that is already trained can be wrapped in FrozenEstimator."
    )
