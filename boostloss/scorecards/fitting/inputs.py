"""Find out which of the training columns hold categories, and which of those a card may name."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from numbers import Real

import narwhals as nw
import numpy as np
from numpy.typing import NDArray

from boostloss.callers.stack import warn
from boostloss.data.categories import TRUTHS, UNKNOWN, as_number, codes_of, meaning, plain_spelling
from boostloss.data.checks import Category, Features, Floats, preview
from boostloss.data.columns import Column, Frame, factorized
from boostloss.scorecards.bins import FEWEST_TO_SHOW, sums_by

# This matches a number as people write one, as in "$1,000", "USD 25", "(2,5)" or "36 months".
_QUANTITY = re.compile(r"([A-Z]{3}\s)?\W{0,3}\d[\d.,'\s]*(\W{0,2}|\s[^\W\d]+)\s*")
_DATE = re.compile(r"\s*(\d{4}-\d\d-\d\d|\d\d?[/.]\d\d?[/.]\d{4})\b")
_PADDED = re.compile(r"\s*0\d+\s*")  # Only a code has leading zeros.
_MOST_CATEGORIES = 12  # A text column with more different numbers than this is a quantity.
# pandas reads these as missing values, so as categories they would score by the reader.
_READ_AS_MISSING = {"", "NA", "N/A", "n/a", "#N/A", "<NA>", "NULL", "null", "NaN", "nan", "None"}
_CLEARLY = 4.0  # Two spellings are two categories if their rates differ by so many standard errors.

_DISTINCT = 0.8  # If this share of the rows is distinct, repeats among them do not matter.
_FEWEST_PATTERNS = 200  # Fewer distinct rows may each have one outcome without being copies.
_MOST_UNEVEN = 10  # Oversampling copies no row so many times as often as the usual one.
_MIXED = 0.02  # So many of the rarer class's rows may have a twin of the other by chance.
_HASH_FACTOR = 6364136223846793005  # Products with it wrap around, and so scatter the rows.


def repeats_in(table: Frame | Features, y: Floats, weight: Floats) -> NDArray[np.intp] | None:
    """Count the copies of each row, as after oversampling. Return None for a frequency table.

    Rows that are alike by chance often differ in outcome, and copies never do. In a frequency
    table no row repeats another, although most have a twin with the other outcome.
    """
    columns: Iterable[NDArray[np.intp]]
    if isinstance(table, nw.DataFrame):
        columns = (factorized(column)[0] for column in table.iter_columns())
    else:
        columns = (np.unique(column, return_inverse=True)[1] for column in table.T)
    ones = np.ones(len(y), np.intp)
    most = _DISTINCT * len(y)
    key = np.zeros(len(y), np.int64)
    for codes in columns:
        if codes.max() > most:
            return ones
        key = key * _HASH_FACTOR + codes
    patterns = np.unique(key, return_inverse=True)[1]  # Rows with equal features share a pattern.
    n_patterns = patterns.max() + 1
    with_class = 2 * patterns + y.astype(np.intp)
    sizes = np.bincount(with_class)
    if sizes.max() == 1:
        return None if n_patterns <= min(most, weight.sum()) else ones
    # One very common pattern, such as a row of zeros, is no sign of copying.
    by_class = [each[each > 0] for each in (sizes[::2], sizes[1::2])]
    is_even = all(each.max() <= _MOST_UNEVEN * np.median(each) for each in by_class)
    n_mixed = np.count_nonzero(sizes) - n_patterns
    is_pure = n_mixed <= _MIXED * min(map(len, by_class))
    are_copies = _FEWEST_PATTERNS <= n_patterns <= most and is_even and is_pure
    return sizes[with_class] if are_copies else ones


def holds_text(column: Column) -> bool:
    if column.dtype == nw.Object:
        return any(isinstance(value, str) for value in column.to_numpy())
    return column.dtype == nw.String


def holds_categories(column: Column, special_codes: Sequence[Category]) -> bool:
    """Tell categories from numbers, and refuse a quantity whose text cannot be read."""
    if not holds_text(column):
        return column.dtype in (nw.Categorical, nw.Enum)
    places, distinct = factorized(column)
    is_special = np.not_equal(codes_of(distinct, special_codes), UNKNOWN)
    ordinary = np.flatnonzero(~is_special).tolist()
    if any(_PADDED.fullmatch(str(distinct[k])) for k in ordinary):
        return True
    numbers = {
        k: None if meaning(distinct[k]) in TRUTHS else as_number(distinct[k]) for k in ordinary
    }
    words = [k for k in ordinary if numbers[k] is None]
    if not words:
        return False
    if sum(bool(_DATE.match(str(distinct[k]))) for k in words) > _MOST_CATEGORIES:
        raise ValueError(
            f"Column {column.name!r} holds dates as text. Convert them to a number, such as an age "
            "in years, or list the column in categorical_features."
        )
    quantities = [k for k in words if _QUANTITY.fullmatch(str(distinct[k]))]
    plain = [k for k, number in numbers.items() if number is not None and not math.isnan(number)]
    counts = np.bincount(places[places >= 0])
    is_mostly_numbers = 2 * counts[plain + quantities].sum() > counts[plain + words].sum()
    if is_mostly_numbers and len(plain + quantities) > _MOST_CATEGORIES:
        raise ValueError(
            f"Column {column.name!r} should hold numbers, but row {np.argmax(places == words[0])} "
            f"holds {distinct[words[0]]!r}. Write its numbers plainly, as in 1234.5, and leave "
            "missing ones empty. List a code in special_codes, or a column of categories in "
            "categorical_features."
        )
    return True


def named_categories(
    column: Column, y: Floats, frequency: Floats, order: Sequence[Category] | None
) -> list[Category]:
    """Return the categories that have enough rows to be named, each in its commonest spelling.

    Those of an ``order`` are named however rare they are, as they cannot be people's names.
    """
    places, distinct = factorized(column)
    if odd := [each for each in distinct if not isinstance(each, str | Real)]:
        raise ValueError(
            f"Column {column.name!r} has the category {odd[0]!r}, which is neither text nor a "
            "number, so a card's file cannot hold it. Convert the column to text."
        )
    sizes = sums_by(places + 1, frequency)[1:].round(6)
    positives = sums_by(places + 1, frequency * y)[1:].round(6)
    if order is not None:
        present = {name for name, size in zip(distinct, sizes, strict=True) if size}
        return [name for name in order if name in present]
    spellings = defaultdict(list)
    for index in np.argsort(-sizes, kind="stable").tolist():
        if str(distinct[index]).strip() not in _READ_AS_MISSING:
            spellings[_spelling(distinct[index])].append(index)
    names = []
    merged = []
    apart = []
    for group in spellings.values():
        common = [index for index in group if sizes[index] >= FEWEST_TO_SHOW]
        if len(common) > 1 and _differ(sizes[common], positives[common]):
            apart += [distinct[index] for index in common]
        elif sum(sizes[index] for index in group) >= FEWEST_TO_SHOW:
            name = distinct[group[0]]
            names.append(name.strip() if isinstance(name, str) and len(group) > 1 else name)
            # Stray spaces never tell two real categories apart, but case may.
            if len({str(distinct[index]).strip() for index in common}) > 1:
                merged += [distinct[index] for index in common]
    if apart or merged:
        outcome = (
            "Their outcomes differ, so they stay apart, and any other spelling is unknown."
            if apart
            else "They count as one category."
        )
        warn(
            f"Column {column.name!r} has categories that differ only in case, spaces or zeros: "
            f"{preview(apart or merged)}. {outcome} If that is wrong, rename them."
        )
    return sorted(names + apart, key=lambda k: (isinstance(k, str), plain_spelling(k), k))


def _spelling(value: Category) -> Category:
    """Return what all spellings of a category share. 1 and "01" are one, "F" and "no" two."""
    meant = meaning(value)
    return str(value).strip().lower() if isinstance(meant, str) else meant


def _differ(sizes: Floats, positives: Floats) -> bool:
    """Tell whether the positive rate of any of these spellings is clearly not that of the first."""
    rate = positives.sum() / sizes.sum()
    rates = positives / sizes
    errors = np.sqrt(rate * (1 - rate) * (1 / sizes + 1 / sizes[0]))
    return bool((np.abs(rates - rates[0]) > _CLEARLY * errors).any())
