"""Features in the one form that both hosts read alike, with the categories seen in training."""

from typing import Any

import scipy.sparse
from sklearn.utils import check_array

Categories = dict[int, tuple[list[Any], bool]]  # column position -> values, and whether ordered

_NUMERIC: dict[str, Any] = {
    "accept_sparse": "csr",
    "dtype": ["float64", "float32"],
    "ensure_all_finite": False,
    "input_name": "X",
}


def _columns(X: Any) -> list[Any]:
    """Of a pandas or Polars frame; none for anything else."""
    if hasattr(X, "get_columns"):
        return list(X.get_columns())
    return [column for _, column in X.items()] if hasattr(X, "columns") else []


def _is_polars(column: Any) -> bool:
    return hasattr(column, "drop_nulls")


def _is_categorical(column: Any) -> bool:
    return str(column.dtype).startswith(("category", "Categorical", "Enum"))


def categories_of(X: Any) -> Categories:
    categories = {}
    for position, column in enumerate(_columns(X)):
        if not _is_categorical(column):
            continue
        if _is_polars(column):  # Polars shares its codes between columns
            categories[position] = column.drop_nulls().unique().sort().to_list(), False
        else:
            categories[position] = column.cat.categories.tolist(), column.cat.ordered
    return categories


def host_features(X: Any, categories: Categories) -> Any:
    """A float array, a CSR matrix or, if there are categories, a pandas frame.

    Categories are coded as in training; new ones count as missing.
    """
    columns = _columns(X)
    for position, column in enumerate(columns):
        is_text = str(column.dtype) in ("str", "string", "String")
        if position not in categories and (is_text or _is_categorical(column)):
            raise ValueError(
                f"Column {column.name!r} is not numeric. Give it a categorical dtype, in fit too."
            )
    if not categories:
        array = check_array(X, **_NUMERIC)
        if not scipy.sparse.issparse(array):
            return array
        # Built from its parts, it gets the narrowest index type.
        return scipy.sparse.csr_matrix((array.data, array.indices, array.indptr), array.shape)
    if not columns:
        raise ValueError("X must be a data frame, since the model has categorical features.")

    import pandas as pd

    converted = {}
    for position, column in enumerate(columns):
        if position not in categories:
            converted[column.name] = check_array(column.to_frame(), **_NUMERIC)[:, 0]
            continue
        known, ordered = categories[position]
        codes = pd.Index(known).get_indexer(column.to_list() if _is_polars(column) else column)
        converted[column.name] = pd.Categorical.from_codes(codes, known, ordered)
    return pd.DataFrame(converted)
