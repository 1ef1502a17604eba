"""The types of features, and how one of their columns is read as numbers."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
import scipy.sparse

from boostloss._validation import Floats

# What a user passes as X: an array, nested lists, a sparse matrix or any data frame.
FeaturesLike: TypeAlias = Any
# X after it was checked: a float array, a CSR matrix or, if it has categories, a pandas frame.
Features: TypeAlias = Any
Estimator: TypeAlias = Any  # A scikit-learn estimator, or a booster of any host.
Category: TypeAlias = str | float


def frame_column(frame: Features, position: int) -> Floats:
    """Copy a column of a pandas frame. Categories become their codes, and missing values NaN."""
    column = frame.iloc[:, position]
    if column.dtype.name != "category":
        return np.array(column, dtype=np.float64)
    codes = np.asarray(column.array.codes, np.float64)
    return np.where(codes < 0, np.nan, codes)


def column_reader(features: Features, sparse_zeros_are_missing: bool) -> Callable[[int], Floats]:
    """Return a function that copies the column at a position, coded as by `frame_column`."""
    if hasattr(features, "iloc"):
        return lambda position: frame_column(features, position)
    if not scipy.sparse.issparse(features):
        return lambda position: features[:, position].astype(np.float64)
    by_column = features.tocsc()

    def sparse_column(position: int) -> Floats:
        stored = by_column[:, [position]]
        values = np.full(stored.shape[0], np.nan if sparse_zeros_are_missing else 0.0)
        values[stored.indices] = stored.data
        return values

    return sparse_column
