"""Check a short card's limits, and find the columns that its settings name."""

import math
from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import Any, TypeVar

import narwhals as nw
import numpy as np

from boostloss._features import Category, FeaturesLike
from boostloss._validation import as_float, preview, warn
from boostloss.inputs import Column, Frame, as_frame, column_position
from boostloss.scorecards.fitting.levels import MOST_SPECIAL_CODES, Feature
from boostloss.scorecards.fitting.splits import Limits
from boostloss.scorecards.reader import Reader
from boostloss.scorecards.terms import Columns

_Value = TypeVar("_Value")

_MOST_CODES = 200  # A text column with more different numbers than this is probably a quantity.


def checked_limits(max_splits: object, max_features: object, min_bin_share: object) -> Limits:
    splits = _count(max_splits, "max_splits")
    features = splits if max_features is None else _count(max_features, "max_features")
    share = as_float(min_bin_share, "min_bin_share")
    if not 0 <= share <= 0.5:
        raise ValueError(
            "min_bin_share must be a share from 0 to 0.5, such as 0.05, since a split makes two "
            f"bins; got {min_bin_share!r}."
        )
    return Limits(splits, features, share)


def _count(value: object, name: str) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name} must be a whole number; got {value!r}.")
    if value < 1:
        raise ValueError(f"{name} must be at least 1; got {value}.")
    return int(value)


def categorical_positions(X: FeaturesLike, listed: object) -> list[int]:
    """Return the positions of the columns that ``categorical_features`` lists or that hold text."""
    if listed is not None and (isinstance(listed, str) or not isinstance(listed, Iterable)):
        raise TypeError(f"categorical_features must be a list of columns; got {listed!r}.")
    listed = [] if listed is None else list(listed)
    frame = as_frame(X)
    if frame is not None:
        labels = list(map(str, frame.columns))
    elif listed or (np.asarray(X).dtype.kind in "OU" and np.ndim(X) == 2):
        frame = as_frame(X, has_categories=True)
        assert frame is not None
        labels = [f"x{position}" for position in range(len(frame.columns))]
    else:
        return []
    text = {place for place, column in enumerate(frame.iter_columns()) if _holds_text(column)}
    chosen = {column_position(key, labels, "categorical_features") for key in listed}
    for place in sorted(text - chosen):
        _warn_if_numbers(frame[:, place], labels[place])
    return sorted(text | chosen)


def _warn_if_numbers(column: Column, label: str) -> None:
    import pandas as pd

    numbers = pd.to_numeric(pd.Series(column.drop_nulls().to_list()), errors="coerce")
    if numbers.nunique() > _MOST_CODES and numbers.count() > len(numbers) / 2:
        warn(
            f"Column {label!r} holds numbers as text, so each is a category of its own, and most "
            "are too rare to learn from. Convert it to numbers. If they are codes, list it in "
            "categorical_features."
        )


def _holds_text(column: Column) -> bool:
    if column.dtype not in (nw.String, nw.Object):
        return False
    present = column.drop_nulls().to_list()
    is_text = [isinstance(value, str) for value in present]
    if any(is_text) and not all(is_text):
        raise ValueError(
            f"Column {column.name!r} mixes text, such as {present[is_text.index(True)]!r}, with "
            f"other values, such as {present[is_text.index(False)]!r}. Convert it to one type."
        )
    return any(is_text)


def _by_position(
    given: Mapping[object, _Value], labels: list[str], setting: str
) -> dict[int, _Value]:
    found = {column_position(key, labels, setting): value for key, value in given.items()}
    if len(found) < len(given):
        raise ValueError(f"{setting} names one column twice, by its name and by its position.")
    return found


def features_of(
    reader: Reader, columns: Columns, frame: Frame | None, monotone: object, special_codes: object
) -> list[Feature]:
    """Check ``monotone`` and ``special_codes``, and return what they say of each column."""
    directions = _directions(reader, frame, monotone)
    special = _special_codes(reader, special_codes)
    features = []
    for position in range(reader.n_features):
        values, direction = special.get(position, []), directions.get(position, 0)
        if position not in reader.categories:
            codes = _in_both_precisions(values, columns, position)
            features.append(Feature(None, direction, codes))
            continue
        names = reader.categories[position][0]
        if unknown := [value for value in values if value not in names]:
            raise ValueError(
                f"special_codes has {unknown} for {reader.labels[position]!r}, but its categories "
                f"are {preview(np.array(names, dtype=object))}."
            )
        codes = tuple((names.index(value),) for value in values)
        features.append(Feature(len(names), direction, codes))
    return features


def _special_codes(reader: Reader, given: object) -> dict[int, list[Category]]:
    """Return each column's special codes. From one list, a column gets those that it can hold."""
    if isinstance(given, Mapping):
        by_position = _by_position(given, reader.labels, "special_codes")
        return {position: _listed(codes) for position, codes in by_position.items()}
    listed = _listed(given)
    numbers: list[Category] = [code for code in listed if not isinstance(code, str)]
    special = dict.fromkeys(range(reader.n_features), numbers)
    for position, (names, _) in reader.categories.items():
        special[position] = [code for code in listed if code in names]
    if unused := [code for code in listed if all(code not in each for each in special.values())]:
        raise ValueError(f"special_codes holds {unused}, which no column has as a category.")
    return special


def _listed(codes: Any) -> list[Category]:
    """Return one code or several as a list without repeats."""
    if codes is None:
        return []
    is_one = isinstance(codes, str) or not isinstance(codes, Iterable)
    listed = list(dict.fromkeys([codes] if is_one else codes))
    if len(listed) > MOST_SPECIAL_CODES:
        raise ValueError(
            f"special_codes may have at most {MOST_SPECIAL_CODES} for a column; got {len(listed)}."
        )
    return listed


def _in_both_precisions(
    codes: list[Category], columns: Columns, position: int
) -> tuple[tuple[float, ...], ...]:
    """Return, for each special code of a numeric column, the numbers that stand for it.

    Single precision holds a code such as 99999999 as the nearest number that it can. New rows may
    come in either precision, so that number counts too, unless it already means something else.
    """
    numbers = [as_float(code, "Each of a numeric column's special_codes") for code in codes]
    if odd := [number for number in numbers if not math.isfinite(number)]:
        raise ValueError(f"special_codes must be finite; got {odd[0]}. NaN always has its own row.")
    with np.errstate(over="ignore"):
        singles = np.array(numbers, np.float32).tolist()
    variants: list[tuple[float, ...]] = []
    for number, single in zip(numbers, singles, strict=True):
        if single == number or math.isinf(single):
            variants.append((number,))
            continue
        column = columns.at(position)
        is_shared = singles.count(single) > 1
        if is_shared and single in column and single not in numbers and number not in column:
            raise ValueError(
                f"In single precision, {number!r} and another of the special_codes are both "
                f"{single!r}. List that number in their place, or pass X in double precision."
            )
        is_taken = is_shared or (single in column and number in column)
        variants.append((number,) if is_taken else (number, single))
    return tuple(variants)


def _directions(reader: Reader, frame: Frame | None, monotone: object) -> dict[int, int]:
    if monotone is None:
        return {}
    if not isinstance(monotone, Mapping):
        raise TypeError(f"monotone must be a dict such as {{'age': -1}}; got {monotone!r}.")
    directions = _by_position(monotone, reader.labels, "monotone")
    for position, sign in directions.items():
        name = reader.labels[position]
        if isinstance(sign, bool) or np.ndim(sign) or sign not in (-1, 0, 1):
            raise ValueError(
                f"monotone must be 1 where the chance of the positive class rises, -1 where it "
                f"falls, or 0; got {sign!r} for {name!r}."
            )
        if sign and position in reader.categories:
            assert frame is not None
            if not (reader.categories[position][1] or frame[:, position].dtype == nw.Enum):
                raise ValueError(
                    f"monotone names {name!r}, whose categories have no order. Give it one, as in "
                    "pd.CategoricalDtype([...], ordered=True) or pl.Enum([...])."
                )
    return {position: int(sign) for position, sign in directions.items()}
