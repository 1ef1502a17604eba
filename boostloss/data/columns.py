"""Turn arrays and the columns of any data frame into the one form that all hosts read alike."""

import copy
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from numbers import Integral, Real
from typing import Any, TypeAlias

import narwhals as nw
import numpy as np
import scipy.sparse
from numpy.typing import NDArray
from sklearn.utils import check_array

from boostloss.callers.stack import warn
from boostloss.data.categories import UNKNOWN, Categories, as_number, codes_of
from boostloss.data.checks import (
    Array,
    Category,
    Features,
    FeaturesLike,
    Floats,
    Number,
    Params,
    preview,
)

Frame: TypeAlias = nw.DataFrame[Any]
Column: TypeAlias = nw.Series[Any]

_FEWEST_ROWS_TO_WARN = 50  # In fewer rows, all categories may well be new by chance.
_POLARS_PLAIN = {"Float32", "Float64", "Int8", "Int16", "Int32", "Int64"}


def as_frame(X: FeaturesLike, has_categories: bool = False) -> Frame | None:
    """Wrap a pandas, Polars or Arrow table as a narwhals frame.

    A sparse matrix gives None. So does an array or a list, unless it ``has_categories``.
    """
    if isinstance(X, np.ndarray) and not has_categories:
        return None
    if type(X) is dict and not any(map(np.ndim, X.values())):
        raise ValueError("X must be a table, but is one row as a dict. Pass pd.DataFrame([row]).")
    frame = nw.from_native(X, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        raise TypeError("X is a lazy frame. Compute it first, as in X.collect().")
    if isinstance(frame, nw.DataFrame):
        return frame
    if not has_categories or scipy.sparse.issparse(X):
        return None
    if getattr(X, "ndim", 2) == 1:
        raise ValueError(
            "X must be a table, but has one dimension. Reshape your data: one row of a data frame "
            "is X.iloc[[0]], and one column is X[[name]]."
        )
    import pandas as pd

    table: Frame = nw.from_native(pd.DataFrame(X).infer_objects())
    return table


def check_names(frame: Frame, fitted: list[str]) -> None:
    """Refuse a frame with other column names than in fit. scikit-learn checks only strings."""
    names = list(map(str, frame.columns))
    # LightGBM stores a name's spaces as underscores.
    if [name.replace(" ", "_") for name in names] != [name.replace(" ", "_") for name in fitted]:
        raise ValueError(
            f"The feature names should match those seen in fit, in the same order. X has "
            f"{preview(names)}, and fit had {preview(fitted)}."
        )


def column_position(key: object, names: list[str], setting: str, *, by_name: bool = True) -> int:
    """Return the position of the column that a setting refers to, by its name or its position.

    A frame's names may be integers. An integer key then means the column with that name, unless
    ``by_name`` is false, in which case it is always a position.
    """
    if str(key) in names and (by_name or isinstance(key, str)):
        return names.index(str(key))
    if isinstance(key, Integral) and not isinstance(key, bool) and 0 <= int(key) < len(names):
        return int(key)
    raise ValueError(
        f"{setting} names {key!r}, which is not a column of X. Its columns are {preview(names)}."
    )


def categories_of(frame: Frame | None, declared: Sequence[int | str] = ()) -> Categories:
    """Return the categories of the columns that have a categorical dtype or are ``declared``.

    An integer in ``declared`` is always a position, as it is in CatBoost's ``cat_features``.
    """
    if frame is None:
        if declared:
            raise ValueError("A sparse matrix cannot hold cat_features. Pass a data frame.")
        return {}
    names = list(map(str, frame.columns))
    listed = {column_position(key, names, "cat_features", by_name=False) for key in declared}
    # Wrapping each of a thousand pandas columns would take longer than predicting from them.
    is_pandas = frame.implementation.is_pandas()
    dtypes = frame.to_native().dtypes if is_pandas else frame.schema.dtypes()
    listed |= {place for place, dtype in enumerate(dtypes) if _is_categorical(dtype)}
    return {position: _own_categories(frame[:, position]) for position in sorted(listed)}


def _is_categorical(dtype: Any) -> bool:
    return isinstance(dtype, nw.Categorical | nw.Enum) or getattr(dtype, "name", "") == "category"


def _own_categories(column: Column) -> tuple[list[Category], bool]:
    """Return a column's categories, and whether they are ordered."""
    dtype: Any = getattr(column.to_native(), "dtype", None)
    is_ordered = bool(getattr(dtype, "ordered", False))
    if hasattr(dtype, "ordered"):  # It is pandas' categorical dtype.
        values = dtype.categories.tolist()
    elif isinstance(column.dtype, nw.Enum):
        values = list(column.dtype.categories)
    else:  # Polars shares its codes between columns, so only the values tell.
        values = sorted(factorized(column)[1], key=_sortable)
    values = [value.item() if isinstance(value, np.generic) else value for value in values]
    if not all(isinstance(value, str | Real) for value in values):
        raise ValueError(
            f"The categories of column {column.name!r} are neither strings nor numbers, so a "
            "model file cannot hold them. Convert them, as in .cat.rename_categories(str)."
        )
    return values, is_ordered


def _sortable(value: object) -> tuple[bool, object]:
    return (False, value) if isinstance(value, Real) else (True, str(value))


def factorized(column: Column) -> tuple[NDArray[np.intp], list[Category]]:
    """Return the place of each value among the distinct ones, or -1 if it is missing, and those."""
    import pandas as pd

    if column.null_count() == len(column):  # pandas takes Arrow's untyped null for a value.
        return np.full(len(column), -1), []
    values = column.to_native()
    if column.implementation.is_pyarrow():  # As floats, long identifiers would be confused.
        values = values.to_pandas(integer_object_nulls=True)
    elif not column.implementation.is_pandas():
        values = pd.Series(column.to_list(), dtype=object)
    places, distinct = pd.factorize(values)
    listed = distinct.tolist()
    return places, [each.item() if isinstance(each, np.generic) else each for each in listed]


def numbers_in(column: Column, remedy: str = "") -> Array:
    """Read a column as numbers, with NaN for missing ones. A reader may have left them as text."""
    if column.dtype.is_numeric() or column.dtype == nw.Boolean:
        values = column.to_numpy()
        if values.dtype.kind in "biuf":  # Nullable booleans and decimals arrive as objects.
            return values
    if column.null_count() == len(column):  # A column of blanks may have any dtype.
        return np.full(len(column), np.nan)
    if column.dtype.is_temporal():
        raise ValueError(
            f"Column {column.name!r} holds dates or times, whose numbers depend on their unit. "
            "Convert it to a number yourself, such as days since a fixed date."
        )
    places, distinct = factorized(column)
    numbers = list(map(as_number, distinct))
    if None in numbers:
        row = int(np.argmax(places == numbers.index(None)))
        raise ValueError(
            f"Column {column.name!r} is not numeric: row {row} holds {distinct[places[row]]!r}. "
            f"Write its numbers plainly, as in 1234.5, and leave missing ones empty.{remedy}"
        )
    return np.asarray(np.take([*numbers, math.nan], places))


def with_named_costs(X: FeaturesLike, costs: Mapping[str, object]) -> Params:
    """Return the costs by their names, such as "fn", with each string replaced by X's column."""
    return {
        setting: _cost_column(X, cost, setting) if isinstance(cost, str) else cost
        for setting, cost in costs.items()
    }


def _cost_column(X: FeaturesLike, name: str, setting: str) -> Floats:
    named = f"{setting} names the column {name!r}"
    frame = as_frame(X)
    if frame is None:
        raise ValueError(
            f"{named}, but X has no column names. Pass a data frame. In a Pipeline, keep that "
            "column's name, and call set_output(transform='pandas')."
        )
    names = list(map(str, frame.columns))
    if name not in names:
        raise ValueError(f"{named}, which X lacks. Its columns are {preview(names)}.")
    column = frame.get_column(frame.columns[names.index(name)])
    if not (column.dtype.is_numeric() or column.dtype == nw.Boolean):
        others = [each for each in column.drop_nulls().to_list() if not isinstance(each, Number)]
        if others or _is_categorical(column.dtype):
            found = repr(others[0]) if others else "categories"
            raise ValueError(f"{named}, which is not numeric: it holds {found}. Convert it.")
    values = numbers_in(column).astype(np.float64, copy=False)
    if not np.isfinite(values).all():
        row = int(np.isfinite(values).argmin())
        kind = "missing" if np.isnan(values[row]) else "infinite"
        raise ValueError(
            f"{named}, which is {kind} at position {row}. Give every row a finite cost, or drop "
            "the rows without one."
        )
    return values


def _recoded(column: Column, known: list[Category], ordered: bool) -> Any:
    """Return a column with the known categories as its dtype. Any other value becomes missing."""
    import pandas as pd

    places, distinct = factorized(column)
    codes = np.array([*codes_of(distinct, known), UNKNOWN])
    are_many = len(distinct) > 1 and len(places) >= _FEWEST_ROWS_TO_WARN
    if are_many and codes.max() == UNKNOWN:
        warn(
            f"No value of column {column.name!r} ({preview(distinct)}) is among its categories in "
            "fit, so they all count as missing. If only their spelling has changed, undo that."
        )
    return pd.Categorical.from_codes(codes[places], known, ordered)


def host_features(X: FeaturesLike, frame: Frame | None, categories: Categories) -> Features:
    """Return X as a float array, a CSR matrix or, if there are categories, a pandas frame.

    Categories are coded as in training, and new ones count as missing.
    """
    if frame is None:
        if categories:
            raise ValueError("X must be a data frame, since the model has categorical features.")
        return _checked_array(X)
    # Converting a frame column by column takes several times as long, so it is the last resort.
    native = frame.to_native()
    if categories and frame.implementation.is_pandas():
        return _with_fitted_types(frame, categories)
    dtypes = set(getattr(native, "dtypes", [None]))
    if not categories and all(map(_is_plain, dtypes)):
        return _checked_array(native.to_numpy(np.result_type(np.float32, *dtypes)))
    if not categories and frame.implementation.is_polars() and {*map(str, dtypes)} <= _POLARS_PLAIN:
        return _checked_array(native.to_numpy())
    columns = {
        column.name: _converted(column, categories.get(position))
        for position, column in enumerate(frame.iter_columns())
    }
    if not categories:
        return _checked_array(np.array(list(columns.values())).T)

    import pandas as pd

    return pd.DataFrame(columns)


def _is_plain(dtype: object) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "biuf"


def _converted(column: Column, known: tuple[list[Category], bool] | None) -> Any:
    if known is not None:
        return _recoded(column, *known)
    return numbers_in(column, " If it holds categories, give it a categorical dtype, in fit too.")


def _with_fitted_types(frame: Frame, categories: Categories) -> Features:
    """Convert a pandas frame's columns to their fitted types, without copying those that match."""
    native = result = frame.to_native()
    for position, dtype in enumerate(native.dtypes.tolist()):
        known = categories.get(position)
        if _is_plain(dtype) if known is None else _is_coded_as(dtype, *known):
            continue
        if result is native:
            result = native.copy(deep=False)
        result.isetitem(position, _converted(frame.get_column(native.columns[position]), known))
    return result


def _is_coded_as(dtype: object, known: list[Category], ordered: bool) -> bool:
    import pandas as pd

    return bool(
        isinstance(dtype, pd.CategoricalDtype)
        and dtype.ordered == ordered
        and dtype.categories.tolist() == known
        and dtype.categories.dtype == pd.Index(known).dtype
    )


def _checked_array(X: FeaturesLike) -> Features:
    if type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype in (np.float32, np.float64):
        return X
    if np.ma.is_masked(X):
        raise ValueError("X has masked entries. Fill them, as in X.filled(np.nan).")
    if getattr(getattr(X, "dtype", None), "kind", None) in ("m", "M"):
        raise ValueError(
            "X holds dates or times, whose numbers depend on their unit. Convert them."
        )
    if hasattr(X, "check_format"):  # A sparse matrix with a stray index would end the process.
        copy.copy(X).check_format()
    array = check_array(
        X,
        accept_sparse="csr",
        dtype=["float64", "float32"],
        ensure_all_finite=False,
        input_name="X",
    )
    if not scipy.sparse.issparse(array):
        return array
    # A matrix that is built from its parts gets the narrowest index type.
    matrix = scipy.sparse.csr_matrix((array.data, array.indices, array.indptr), array.shape)
    if not matrix.has_canonical_format:  # Repeated entries mean their sum, but not to the hosts.
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return matrix


def _frame_column(frame: Features, position: int) -> Floats:
    """Copy a column of a pandas frame. Categories become their codes, and missing values NaN."""
    column = frame.iloc[:, position]
    if column.dtype.name != "category":
        return np.array(column, dtype=np.float64)
    codes = np.asarray(column.array.codes, np.float64)
    return np.where(codes < 0, np.nan, codes)


def category_dtypes(X: FeaturesLike) -> dict[int, Any]:
    """Return the categorical dtypes by position. Arrays and sparse matrices have none."""
    dtypes = enumerate(getattr(X, "dtypes", ()))
    return {place: dtype for place, dtype in dtypes if dtype.name == "category"}


def as_codes(frame: Features, positions: Iterable[int], precision: type[np.floating]) -> Features:
    """Turn a pandas frame into an array, with the codes of the categories at these positions."""
    coded = frame.copy(deep=False)
    for position in positions:
        coded.isetitem(position, _frame_column(frame, position))
    with np.errstate(over="ignore"):  # The host would round to infinity too.
        return coded.to_numpy(precision)


def warn_of_codes(positions: Iterable[int]) -> None:
    if listed := sorted(positions):
        warn(
            f"The model knows the categories of the columns at {listed} only by their codes. "
            "Their dtypes in X must list the same categories in the same order as in its "
            "training, or its decisions will be wrong."
        )


def column_reader(features: Features, sparse_zeros_are_missing: bool) -> Callable[[int], Floats]:
    """Return a function that copies the column at a position, coded as by `_frame_column`."""
    if hasattr(features, "iloc"):
        return lambda position: _frame_column(features, position)
    if not scipy.sparse.issparse(features):
        return lambda position: features[:, position].astype(np.float64)
    by_column = features.tocsc()

    def sparse_column(position: int) -> Floats:
        stored = slice(*by_column.indptr[position : position + 2])
        values = np.full(by_column.shape[0], np.nan if sparse_zeros_are_missing else 0.0)
        values[by_column.indices[stored]] = by_column.data[stored]
        return values

    return sparse_column
