"""Read one column of a user's table as numbers, or as the codes of a card's categories."""

import math
from collections.abc import Sequence
from numbers import Real

import narwhals as nw
import numpy as np
from numpy.typing import NDArray

from boostloss.data.categories import plain_spelling
from boostloss.data.checks import Category, Features, FeaturesLike, Floats, preview
from boostloss.data.columns import Column, Frame, as_frame, host_features
from boostloss.scorecards.terms import UNSEEN

MISSING_MARKS = ("", "?", "na", "n/a", "nan", "null", "none")  # These stand for no number.
BOOLEANS = {"false": 0, "true": 1}


def as_table(X: FeaturesLike, has_categories: bool) -> Frame | Features:
    """Return X as a frame if it is one or holds text, and otherwise as a checked array."""
    frame = as_frame(X, has_categories)
    if frame is None and (array := np.asarray(X)).dtype.kind in "OU" and array.ndim == 2:
        frame = as_frame(X, any(isinstance(value, str) for value in array.flat))
    return host_features(X, None, {}) if frame is None else frame


def factorized(column: Column) -> tuple[NDArray[np.intp], list[Category]]:
    """Return the place of each value among the distinct ones, or -1 if it is missing, and those."""
    import pandas as pd

    is_pandas = column.implementation.is_pandas()
    values = column.to_native() if is_pandas else pd.Series(column.to_list(), dtype=object)
    places, distinct = pd.factorize(values)
    listed = distinct.tolist()
    return places, [each.item() if isinstance(each, np.generic) else each for each in listed]


def holds_text(column: Column) -> bool:
    if column.dtype == nw.Object:
        return any(isinstance(value, str) for value in column.to_numpy())
    return column.dtype == nw.String


def as_number(value: object) -> float | None:
    """Return the number that a cell holds, NaN for a mark of a missing one, and otherwise None."""
    if isinstance(value, str) and plain_spelling(value) in MISSING_MARKS:
        return math.nan
    if isinstance(value, str) and ("_" in value or not value.strip().isascii()):
        return None
    try:
        return float(value)  # type: ignore[arg-type]
    except (TypeError, ValueError):
        return None


def numbers_in(column: Column, remedy: str = "") -> Floats:
    """Read a column as doubles, with NaN for missing values. It may hold them as text."""
    if len(column) and not holds_text(column):
        frame = column.to_frame()
        return np.array(host_features(frame.to_native(), frame, {})[:, 0], dtype=np.float64)
    places, distinct = factorized(column)
    numbers = [as_number(BOOLEANS.get(str(plain_spelling(each)), each)) for each in distinct]
    if None in numbers:
        row = int(np.argmax(places == numbers.index(None)))
        raise ValueError(
            f"Column {column.name!r} should hold numbers, but row {row} holds "
            f"{distinct[places[row]]!r}, which cannot be read as one. Write its numbers "
            f"plainly, as in 1234.5, and leave missing ones empty.{remedy}"
        )
    return np.array([*numbers, math.nan], dtype=np.float64)[places]


def spelling(category: Category) -> Category:
    """Return what a category is matched by, if no category on the card equals it exactly."""
    return plain_spelling(str(category) if isinstance(category, bool) else category)


def codes_of(values: Sequence[Category], names: Sequence[Category]) -> list[float]:
    """Find each value among the names, whatever its case and spaces unless that is ambiguous."""
    exact = {name: float(code) for code, name in enumerate(names)}
    plain: dict[Category, float] = {}
    for code, key in enumerate(map(spelling, names)):
        plain[key] = UNSEEN if key in plain else code
    return [exact[each] if each in exact else plain.get(spelling(each), UNSEEN) for each in values]


def codes_in(column: Column, names: Sequence[Category]) -> Floats:
    """Read a column as codes, with UNSEEN for other categories and NaN for missing values."""
    places, distinct = factorized(column)
    strange: list[Category] = []
    if names and all(isinstance(name, str) for name in names):
        strange = [each for each in distinct if not isinstance(each, str | bool)]
    elif names and not any(isinstance(name, str | bool) for name in names):
        distinct = list(map(_as_numbered_category, distinct))
        strange = [each for each in distinct if not isinstance(each, Real)]
    if strange:
        raise ValueError(
            f"Column {column.name!r} holds {preview(np.array(strange, object))}, but its "
            f"categories on the card are {preview(np.array(names, object))}. Convert it to "
            f"{'text' if isinstance(names[0], str) else 'numbers'}."
        )
    codes = np.array([*codes_of(distinct, names), math.nan])
    # Blank text is a missing value, unless the card lists it.
    blank = () if "" in map(spelling, names) else ("",)
    codes[:-1][[each != each or spelling(each) in blank for each in distinct]] = math.nan
    return codes[places]


def _as_numbered_category(value: Category) -> Category:
    if isinstance(value, str) and value.strip().isdecimal():
        return int(value)  # A double would confuse long identifiers.
    number = None if isinstance(value, Real) else as_number(value)
    return value if number is None else number
