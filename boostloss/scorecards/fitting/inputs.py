"""Find out which of the training columns hold categories, and which of those a card may name."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from numbers import Real

import narwhals as nw
import numpy as np
from numpy.typing import NDArray

from boostloss.callers.stack import warn
from boostloss.data.checks import Category, Features, Floats, preview
from boostloss.data.columns import Column, Frame
from boostloss.scorecards.columns import as_number, factorized, holds_text, numbers_in, spelling
from boostloss.scorecards.terms import FEWEST_TO_SHOW, sums_by

# This matches a number as people write one, as in "$1,000", "USD 25", "(2,5)" or "36 months".
_QUANTITY = re.compile(r"([A-Z]{3}\s)?\W{0,3}\d[\d.,'\s]*(\W{0,2}|\s[^\W\d]+)\s*")
_DATE = re.compile(r"\s*(\d{4}-\d\d-\d\d|\d\d?[/.]\d\d?[/.]\d{4})\b")
_PADDED = re.compile(r"\s*0\d+\s*")  # Only a code has leading zeros.
_MOST_CATEGORIES = 12  # A text column with more different numbers than this is a quantity.
_DISTINCT = 0.8  # If this share of the rows is distinct, repeats among them do not matter.
_FEWEST_PATTERNS = 200
_MOST_UNEVEN = 10
_MIXED = 0.02  # So many of the rarer class's rows may have a twin of the other by chance.
_HASH_FACTOR = 6364136223846793005  # Products with it wrap around, and so scatter the rows.
_CLEARLY = 4.0  # Two spellings are two categories if their rates differ by so many standard errors.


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
    ones, key, most = np.ones(len(y), np.intp), np.zeros(len(y), np.int64), _DISTINCT * len(y)
    for places in columns:
        if places.max() > most:
            return ones
        key = key * _HASH_FACTOR + places
    patterns = np.unique(key, return_inverse=True)[1]
    n_patterns, sizes = patterns.max() + 1, np.bincount(2 * patterns + y.astype(np.intp))
    if sizes.max() == 1:
        return None if n_patterns <= min(most, weight.sum()) else ones
    copies = sizes[2 * patterns + y.astype(np.intp)]
    # One very common pattern, such as a row of zeros, is no sign of copying.
    by_class = [each[each > 0] for each in (sizes[::2], sizes[1::2])]
    is_even = all(each.max() <= _MOST_UNEVEN * np.median(each) for each in by_class)
    n_mixed, n_rarer = np.count_nonzero(sizes) - n_patterns, min(map(len, by_class))
    are_copies = _FEWEST_PATTERNS <= n_patterns <= most and n_mixed <= _MIXED * n_rarer
    return copies if are_copies and is_even else ones


def holds_categories(column: Column) -> bool:
    """Tell categories from numbers, and refuse a quantity whose text cannot be read."""
    if not holds_text(column):
        return column.dtype in (nw.Categorical, nw.Enum)
    places, distinct = factorized(column)
    numbers = list(map(as_number, distinct))
    is_present = np.array([number == number for number in numbers])
    is_all_text = all(isinstance(each, str) for each in distinct)
    if is_all_text and any(_PADDED.fullmatch(str(each)) for each in distinct):
        return True
    if None not in numbers:
        return False
    if sum(_DATE.match(str(each)) is not None for each in distinct) > _MOST_CATEGORIES:
        raise ValueError(
            f"Column {column.name!r} holds dates as text. Convert them to a number, such as an age "
            "in years, or list the column in categorical_features."
        )
    is_number = np.array([_QUANTITY.fullmatch(str(each)) is not None for each in distinct])
    is_number |= is_present & [number is not None for number in numbers]
    counts = np.bincount(places[places >= 0])
    is_quantity = (
        is_number.sum() > _MOST_CATEGORIES and 2 * counts @ is_number > counts @ is_present
    )
    if is_quantity or not is_all_text:
        numbers_in(column, " If they are categories, list the column in categorical_features.")
    return True


def declared_order(column: Column) -> list[Category] | None:
    """Return the categories of an ordered dtype, in their order."""
    return list(column.dtype.categories) if isinstance(column.dtype, nw.Enum) else None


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
    sizes, positives = (
        sums_by(places + 1, each)[1:].round(6) for each in (frequency, frequency * y)
    )
    if order is not None:
        present = {name for name, size in zip(distinct, sizes, strict=True) if size}
        return [name for name in order if name in present]
    spellings = defaultdict(list)
    for place in np.argsort(-sizes, kind="stable").tolist():
        spellings[spelling(distinct[place])].append(place)
    names, merged, apart = [], [], []
    for group in spellings.values():
        common = [place for place in group if sizes[place] >= FEWEST_TO_SHOW]
        if len(common) > 1 and _differ(sizes[common], positives[common]):
            apart += [distinct[place] for place in common]
        elif sum(sizes[place] for place in group) >= FEWEST_TO_SHOW:
            name = distinct[group[0]]
            names.append(name.strip() if isinstance(name, str) and len(group) > 1 else name)
            # Stray spaces never tell two real categories apart, but case may.
            if len({str(distinct[place]).strip() for place in common}) > 1:
                merged += [distinct[place] for place in common]
    if apart or merged:
        outcome = (
            "Their outcomes differ, so they stay apart, and any other spelling is unknown."
            if apart
            else "They count as one category."
        )
        warn(
            f"Column {column.name!r} has categories that differ only in case or spaces: "
            f"{preview(apart or merged)}. {outcome} If that is wrong, rename them."
        )
    return sorted(names + apart, key=lambda name: (isinstance(name, str), spelling(name), name))


def _differ(sizes: Floats, positives: Floats) -> bool:
    """Tell whether the positive rate of any of these spellings is clearly not that of the first."""
    rate, rates = positives.sum() / sizes.sum(), positives / sizes
    errors = np.sqrt(rate * (1 - rate) * (1 / sizes + 1 / sizes[0]))
    return bool((np.abs(rates - rates[0]) > _CLEARLY * errors).any())
