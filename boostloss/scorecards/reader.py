"""Read X for a scorecard as its model reads it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import narwhals as nw
import numpy as np
import scipy.sparse
from sklearn.utils import check_array

from boostloss._validation import Floats
from boostloss.hosts.ensemble import PASS_REFERENCE
from boostloss.inputs import (
    Categories,
    Frame,
    as_frame,
    check_names,
    host_features,
    sparsity_problem,
)


@dataclass(frozen=True)
class Columns:
    n_rows: int
    at: Callable[[int], Floats]  # Categories come as their codes, and missing values as NaN.


@dataclass(frozen=True)
class Reader:
    n_features: int
    names: list[str] | None
    categories: Categories
    raw_categories: bool = False
    sparse_zeros_are_missing: bool = False
    fitted_on_sparse: bool | None = None
    finite_only: bool = False

    def read(self, X: Any) -> Columns:
        frame = as_frame(X, self.raw_categories)
        if frame is not None:
            self._check_width(len(frame.columns))
            self._check_columns(frame, has_names=as_frame(X) is not None)
        features = host_features(X, frame, self.categories)
        n_rows, width = features.shape
        self._check_width(width)
        if self.finite_only:
            features = check_array(features, dtype=np.float64, input_name="X")
        problem = sparsity_problem(features, self.fitted_on_sparse)
        if problem and self.sparse_zeros_are_missing:
            raise ValueError(problem)
        if scipy.sparse.issparse(features):
            by_column = features.tocsc()
            by_column.sum_duplicates()
            return Columns(n_rows, lambda position: self._from_sparse(by_column[:, [position]]))
        if self.categories:
            return Columns(n_rows, lambda position: self._from_frame(features, position))
        return Columns(n_rows, lambda position: features[:, position].astype(np.float64))

    def _check_width(self, width: int) -> None:
        if width != self.n_features:
            raise ValueError(
                f"X has {width} features, but the model has {self.n_features}. Pass all the "
                "columns that it was trained on, also those that are not in the table."
            )

    def _check_columns(self, frame: Frame, *, has_names: bool) -> None:
        if self.names is not None and has_names:
            check_names(frame, self.names)
        for position, (name, dtype) in enumerate(frame.schema.items()):
            if dtype in (nw.Categorical, nw.Enum) and position not in self.categories:
                raise ValueError(
                    f"Column {name!r} has a categorical dtype, but the model holds no names for "
                    f"its categories. {PASS_REFERENCE} If it was numeric in training, convert it."
                )

    def _from_sparse(self, column: Any) -> Floats:
        values = np.full(column.shape[0], np.nan if self.sparse_zeros_are_missing else 0.0)
        values[column.indices] = column.data
        return values

    def _from_frame(self, features: Any, position: int) -> Floats:
        column = features.iloc[:, position]
        if position not in self.categories:
            return np.asarray(column, dtype=np.float64)
        codes = column.cat.codes.to_numpy()
        return np.where(codes < 0, np.nan, codes.astype(np.float64))
