"""The rows that a host hands to a callback."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from boostloss._rows import Rows
from boostloss._validation import as_column, as_numbers, check_lengths, label_column


def read_rows(first: Any, second: Any, sample_weight: ArrayLike | None) -> Rows:
    """From (prediction, data set), the native call, or (y, prediction), the wrappers' call."""
    if hasattr(second, "get_label"):
        y, prediction, sample_weight = second.get_label(), first, second.get_weight()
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
    y, prediction = label_column(y).reshape(-1), prediction.reshape(-1)
    check_lengths(y=y, prediction=prediction)
    if sample_weight is None:
        return Rows(y, prediction=prediction)
    weight = as_column(sample_weight, "sample_weight").reshape(-1)
    check_lengths(y=y, sample_weight=weight)
    return Rows(y, weight, prediction=prediction)
