"""Turn what users hold into checked arrays and numbers. Inputs are never written to."""

import math
from collections.abc import Mapping, Sized
from decimal import Decimal
from numbers import Integral, Real
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats: TypeAlias = NDArray[np.float64]
Array: TypeAlias = NDArray[Any]  # Numbers or labels, of any dtype.
Seed: TypeAlias = int | np.random.Generator | np.random.RandomState | None
Number: TypeAlias = Real | Decimal  # Databases hold money as Decimal, which is no Real.
Params: TypeAlias = dict[str, Any]  # A host's parameters, or other keyword arguments, by name.
ParamsLike: TypeAlias = Mapping[str, Any]  # The same, where they are only read.
JsonObject: TypeAlias = dict[str, Any]
# What a user passes as X: an array, nested lists, a sparse matrix or any data frame.
FeaturesLike: TypeAlias = Any
# X after it was checked: a float array, a CSR matrix or, if it has categories, a pandas frame.
Features: TypeAlias = Any
Estimator: TypeAlias = Any  # A scikit-learn estimator, or a booster of any host.
Category: TypeAlias = str | float

# Taking a damaged file or record apart can raise any of these.
PARSING_ERRORS = (
    ValueError,
    TypeError,
    LookupError,
    AttributeError,
    ArithmeticError,
    RecursionError,
)

_LABEL_REMEDY = "Encode the positive class as 1 and the other as 0, as in `y == positive_label`."


def listed(value: object) -> list[Any]:
    """Return the items of a list or tuple, no items for None, and any other value as one item."""
    return [] if value is None else list(value) if isinstance(value, list | tuple) else [value]


def preview(values: ArrayLike) -> str:
    """Return the first few distinct values as text, for an error message."""
    distinct = list(dict.fromkeys(map(repr, np.ravel(values)[:100_000].tolist())))
    return ", ".join(distinct[:5]) + (", ..." if len(distinct) > 5 else "")


def as_numbers(values: ArrayLike, name: str, remedy: str = "") -> Array:
    """Return a numeric array of any shape. Numeric input keeps its dtype and is not copied."""
    array = np.asarray(values)
    if np.ma.is_masked(values):
        raise ValueError(f"{name} has masked entries. Drop or fill those rows.")
    if array.dtype.kind in "biuf":
        return array
    if array.dtype.kind == "O" and all(isinstance(v, Number | np.bool_) for v in array.flat):
        return array.astype(np.float64)
    raise ValueError(
        f"{name} must hold numbers and no missing values; found {preview(array)}. {remedy}".strip()
    )


def as_column(values: ArrayLike, name: str, remedy: str = "") -> Array:
    """Return a numeric scalar or vector. An (n, 1) column becomes a vector."""
    array = as_numbers(values, name, remedy)
    if array.ndim > 1 and (array.size == 0 or array.shape[1:] == (1,)):
        return array.reshape(-1)
    if array.ndim > 1:
        raise ValueError(
            f"{name} must have one value per row, but has shape {array.shape}. If the columns are "
            "classes, pass the positive class's column, as in `[:, 1]`."
        )
    return array


def label_column(y: ArrayLike) -> Array:
    """Return numeric labels, without checking their range."""
    return as_column(y, "labels y", _LABEL_REMEDY)


def _in_unit_interval(values: Array) -> bool:
    return values.size == 0 or bool(values.min() >= 0 and values.max() <= 1)


def as_labels(y: ArrayLike) -> Floats:
    """Return checked labels: 0 and 1, or soft labels between them."""
    labels = label_column(y)
    if not _in_unit_interval(labels):
        raise ValueError(
            "labels y must be 0 or 1 (or soft labels between them), and not NaN; "
            f"found {preview(np.unique(labels))}. {_LABEL_REMEDY}"
        )
    return labels.astype(np.float64, copy=False)


def check_probabilities(values: Array, name: str) -> None:
    if _in_unit_interval(values):
        return
    if np.isnan(values).any():
        raise ValueError(f"{name} contains NaN. Drop those rows, or fill in their values.")
    raise ValueError(
        f"{name} must lie in [0, 1], but runs from {values.min():g} to {values.max():g}. "
        "If these are margins (raw scores), apply scipy.special.expit first."
    )


def as_probability(probability: ArrayLike, name: str = "probability") -> Floats:
    values = as_column(probability, name)
    check_probabilities(values, name)
    return values.astype(np.float64, copy=False)


def as_margin(margin: ArrayLike) -> Floats:
    values = as_column(margin, "margin").astype(np.float64, copy=False)
    if np.isnan(values).any():
        raise ValueError("margin contains NaN. Drop those rows, or fill in their values.")
    return values


def check_lengths(**columns: Sized) -> None:
    if len({len(column) for column in columns.values()}) > 1:
        lengths = ", ".join(f"{name} has {len(column)}" for name, column in columns.items())
        raise ValueError(f"Lengths differ: {lengths} rows. Give each the same rows.")


def paired(y: Floats, values: Floats, name: str) -> tuple[Floats, Floats]:
    """Return the labels and values broadcast to one shape. Either may be a scalar."""
    if y.ndim and values.ndim:
        check_lengths(**{"y": y, name: values})
    if y.size == 0 or values.size == 0:
        raise ValueError(f"y and {name} must not be empty. Pass at least one row.")
    y, values = np.broadcast_arrays(y, values)
    return y, values


def as_forecast(
    y: ArrayLike, probability: ArrayLike, name: str = "probability", *, tables: bool = False
) -> tuple[Floats, Floats]:
    """Return checked labels and probabilities of the positive class, in one shape.

    With ``tables``, the probabilities may instead have a column for each class.
    """
    if not (tables and np.ndim(probability) == 2 and np.shape(probability)[1] > 1):
        return paired(as_labels(y), as_probability(probability, name), name)
    table = as_numbers(probability, name).astype(np.float64, copy=False)
    check_probabilities(table, name)
    labels, _ = paired(np.atleast_1d(label_column(y)), table[:, 0], name)
    return labels.astype(np.float64), table


def check_weight_values(sample_weight: Array) -> None:
    if sample_weight.size and not (sample_weight.min() >= 0 and sample_weight.max() < np.inf):
        bad = sample_weight[~(np.isfinite(sample_weight) & (sample_weight >= 0))]
        raise ValueError(
            f"sample_weight must be finite, not NaN and not negative; found {preview(bad)}."
        )


def check_total_weight(total: float) -> None:
    if not total > 0:
        raise ValueError(
            "The total sample_weight is zero: there are no rows, or all weights are zero. That "
            "leaves nothing for a model to decide. Give at least one row a positive weight."
        )


def as_sample_weight(sample_weight: ArrayLike | None, y: Sized, name: str = "y") -> Floats | None:
    """Return checked weights, one for each item of ``y``, which an error calls ``name``."""
    if sample_weight is None:
        return None
    values = np.atleast_1d(as_column(sample_weight, "sample_weight")).astype(np.float64, copy=False)
    check_lengths(**{name: y, "sample_weight": values})
    check_weight_values(values)
    check_total_weight(values.sum())
    return values


def as_float(value: object, name: str) -> float:
    if isinstance(value, bool) or not isinstance(value, Number):
        raise TypeError(f"{name} must be a number; got {value!r}.")
    return float(value)


def as_positive(value: object, name: str) -> float:
    number = as_float(value, name)
    if not 0 < number < math.inf:
        raise ValueError(f"{name} must be positive and finite; got {number!r}.")
    return number


def as_cutoff(cutoff: object) -> float:
    number = as_float(cutoff, "cutoff")
    if not 0 < number < 1:
        raise ValueError(f"cutoff must be a probability strictly between 0 and 1; got {number!r}.")
    return number


def cutoff_from_costs(fp: object, fn: object) -> float:
    """Return the probability above which acting is cheaper than not acting."""
    false_positive = as_positive(fp, "The false-positive cost fp")
    false_negative = as_positive(fn, "The false-negative cost fn")
    return false_positive / (false_positive + false_negative)


def as_seed(random_state: object) -> int | None:
    if random_state is None:
        return None
    if isinstance(random_state, Integral | str) and not isinstance(random_state, bool):
        return int(random_state)
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**31 - 1))
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31 - 1))
    raise TypeError(f"random_state must be an int or a NumPy generator; got {random_state!r}.")
