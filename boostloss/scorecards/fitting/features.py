"""Read the training columns as the user's settings ask, and code them for the fit."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from numbers import Real

import narwhals as nw
import numpy as np
from numpy.typing import NDArray
from scipy.special import rel_entr

from boostloss.callers.stack import warn
from boostloss.data.categories import TRUTHS, UNKNOWN, as_number, codes_of, meaning, plain_spelling
from boostloss.data.checks import Category, Features, Floats, preview
from boostloss.data.columns import Column, Frame, column_reader, factorized
from boostloss.data.rows import Rows
from boostloss.scorecards.bins import FEWEST_TO_SHOW, number_for, sums_by
from boostloss.scorecards.fitting.coding import LEAST_SHARE, SLACK, Coding, Feature
from boostloss.scorecards.fitting.levels import MOST_SPECIAL_CODES, RARE_ROWS
from boostloss.scorecards.reader import codes_in, numbers_or_codes_in

# This matches a number as people write one, as in "$1,000", "USD 25", "(2,5)" or "36 months".
_QUANTITY = r"([A-Z]{3}\s)?\W{0,3}\d[\d.,'\s]*(\W{0,2}|\s[^\W\d]+)\s*"
_DATE = r"\s*(\d{4}-\d\d-\d\d|\d\d?[/.]\d\d?[/.]\d{4})\b.*"
_PADDED = re.compile(r"\s*0\d+\s*")  # Only a code has leading zeros.
_MOST_CATEGORIES = 12  # A text column with more different numbers than this is a quantity.
# pandas reads these as missing values, so as categories they would score by the reader.
_READ_AS_MISSING = {"", "NA", "N/A", "n/a", "#N/A", "<NA>", "NULL", "null", "NaN", "nan", "None"}
_CLEARLY = 4.0  # Two positive rates clearly differ if they are so many standard errors apart.


def coded_features(
    table: Frame | Features, rows: Rows, frequency: Floats, features: list[Feature], most: int
) -> tuple[list[Coding], list[NDArray[np.integer]]]:
    """Return the coding of each column that the card may use, and the rows' codes in each.

    If ``bins`` fills the ``most`` features, the other columns only serve the report.
    """
    codings = []
    columns = []
    shares = rows.shares
    is_full = sum(each.is_forced for each in features) >= most
    for feature in features:
        try:
            feature, values = _read(table, feature, rows.y, frequency)
        except ValueError:
            if feature.is_forced or not is_full:
                raise
            continue
        coding = Coding.of(feature, values, shares)
        codes = coding(values)
        _check_sizes(feature, codes, shares, frequency)
        codings.append(coding)
        columns.append(codes.astype(np.min_scalar_type(coding.missing)))
    used = {meaning(code) for coding in codings for code in coding.feature.special_values}
    if unused := [k for each in features[:1] for k in each.shared_values if meaning(k) not in used]:
        raise ValueError(
            f"special_codes holds {unused}, which no column has. To give such a code a bin "
            "anyway, name its column, as in special_codes={'score': ['NOHIT']}."
        )
    return codings, columns


def _read(
    table: Frame | Features, feature: Feature, y: Floats, frequency: Floats
) -> tuple[Feature, Floats]:
    """Return a feature with what its column shows, and the column as numbers or as codes."""
    column = table[:, feature.position] if isinstance(table, nw.DataFrame) else None
    special = _numeric_codes(feature, column)
    if column is None:
        values = column_reader(table, False)(feature.position)
    elif feature.is_listed or _holds_categories(feature, column, special):
        feature = _categorical(feature, column, y, frequency)
        values = codes_in(column, feature.categories or [])
        return _with_standouts(feature, values, y, frequency), values
    else:
        values = numbers_or_codes_in(column, special)
        feature = replace(feature, was_text=_holds_text(column) and not np.isnan(values).all())
    numbers = _in_both_precisions(list(map(number_for, special)), values)
    return replace(feature, special_codes=numbers, special_values=tuple(special)), values


def _holds_text(column: Column) -> bool:
    if column.dtype == nw.Object:
        return any(isinstance(value, str) for value in column.to_numpy())
    return column.dtype == nw.String


def _holds_categories(feature: Feature, column: Column, special_codes: Sequence[Category]) -> bool:
    """Tell categories from numbers, and refuse a quantity whose text cannot be read."""
    is_categorical = column.dtype in (nw.Categorical, nw.Enum)
    if not (is_categorical or _holds_text(column)):
        return False
    places, distinct = factorized(column)
    is_special = np.not_equal(codes_of(distinct, special_codes), UNKNOWN)
    ordinary = np.flatnonzero(~is_special).tolist()
    # Edges or a direction ask for numbers, which another reader may have made of "yes" or "007".
    wants_numbers = len(feature.given) > 1 or (feature.direction and not is_categorical)
    if wants_numbers and all(as_number(distinct[k]) is not None for k in ordinary):
        return False
    if is_categorical or any(_PADDED.fullmatch(str(distinct[k])) for k in ordinary):
        return True
    numbers = {
        k: None if meaning(distinct[k]) in TRUTHS else as_number(distinct[k]) for k in ordinary
    }
    words = [k for k in ordinary if numbers[k] is None]
    if not words:
        return False
    quantities = [k for k in words if re.fullmatch(f"{_QUANTITY}|{_DATE}", str(distinct[k]))]
    plain = [k for k, number in numbers.items() if number is not None and not math.isnan(number)]
    counts = np.bincount(places[places >= 0])
    is_mostly_numbers = 2 * counts[plain + quantities].sum() > counts[plain + words].sum()
    if is_mostly_numbers and len(plain + quantities) > _MOST_CATEGORIES:
        raise ValueError(
            f"Column {column.name!r} should hold numbers, but row {np.argmax(places == words[0])} "
            f"holds {distinct[words[0]]!r}. Write its numbers plainly, as in 1234.5, and leave "
            "missing ones empty. Convert dates to a number, such as an age. List a code in "
            "special_codes, or a column of categories in categorical_features."
        )
    return True


def _held(column: Column | None, codes: Sequence[Category]) -> list[Category]:
    """Return those of the codes that some row of the column holds."""
    if column is None or not codes:
        return []
    found = set(codes_of(factorized(column)[1], codes))
    return [code for index, code in enumerate(codes) if index in found]


def _numeric_codes(feature: Feature, column: Column | None) -> list[Category]:
    """Return the special codes for a column of numbers. A shared text must occur in it."""
    stated = [*feature.special_values, *feature.shared_values]
    texts = [code for code in stated if isinstance(meaning(code), str)]
    absent = set(texts) - {*feature.special_values, *_held(column, texts)}
    return list(dict.fromkeys(k if k in texts else float(k) for k in stated if k not in absent))


def _categorical(feature: Feature, column: Column, y: Floats, frequency: Floats) -> Feature:
    """List the feature's categories: those of its given groups, or else the common ones."""
    name = feature.name
    if len(feature.given) > 1 and feature.given[0].kind == "range":
        raise ValueError(
            f"bins gives edges for {name!r}, which holds categories. Give groups of them, as in "
            "[['own'], ['rent', 'other']], or convert the column to numbers."
        )
    groups = [each for each in feature.given if each.categories]
    order: list[Category] | None = None
    # A Polars Enum always has an order, whether or not that means anything.
    means_order = feature.direction or column.implementation.is_pandas()
    if isinstance(column.dtype, nw.Enum) and means_order:
        order = list(column.dtype.categories)
    if feature.direction and order is None and not groups:
        raise ValueError(
            f"monotone names {name!r}, whose categories have no order. Give it one, as in "
            "pd.CategoricalDtype([...], ordered=True) or pl.Enum([...])."
        )
    listed = [category for each in groups for category in each.categories or ()]
    _check_groups(feature, listed, order)
    names = list(listed) or _named_categories(column, y, frequency, order)
    special = [*feature.special_values, *_held(column, feature.shared_values)]
    for code in special:
        if codes_of([code], listed) != [UNKNOWN]:
            raise ValueError(f"{code!r} is both in the bins of {name!r} and a special code.")
        if codes_of([code], names) == [UNKNOWN]:
            names.append(code)
    stated = [*listed, *feature.special_values]
    if absent := sorted(set(stated) - set(_held(column, stated)), key=stated.index):
        warn(f"No row of X has {absent} in {name!r}. If that is a surprise, check the spelling.")
    code_of = {category: code for code, category in enumerate(listed)}
    given = (replace(k, codes=tuple(map(code_of.__getitem__, k.categories or ()))) for k in groups)
    special_codes = list(dict.fromkeys(codes_of(special, names)))
    return replace(
        feature,
        categories=names,
        is_ordered=bool(feature.direction) or (order is not None and not groups),
        special_codes=tuple((code,) for code in special_codes),
        special_values=tuple(names[code] for code in special_codes),
        given=tuple(given),
    )


def _named_categories(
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


def _with_standouts(feature: Feature, codes: Floats, y: Floats, frequency: Floats) -> Feature:
    """Make a special code of each rare category whose rate a shared bin would hide.

    Its rate must clearly differ from that of all rows, and from that of the other rare ones.
    """
    if feature.given or feature.is_ordered or not feature.has_standouts:
        return feature
    places = np.nan_to_num(codes, nan=-2).astype(np.intp) + 2  # Missing and unlisted come first.
    sizes, positives = (sums_by(places, each, 2)[1:] for each in (frequency, frequency * y))
    floor = LEAST_SHARE * frequency.sum()
    is_rare = sizes < max(floor, RARE_ROWS)
    is_rare[0] = True
    rate = np.average(y, weights=frequency)
    # One average row keeps this defined where no other category is rare.
    others = (positives @ is_rare - positives + rate) / np.maximum(sizes @ is_rare - sizes + 1, 1)
    expected = np.clip(positives, *np.sort([sizes * rate, sizes * others], axis=0))
    deviance = 2 * (rel_entr(positives, expected) + rel_entr(sizes - positives, sizes - expected))
    stands_out = is_rare & (deviance > _CLEARLY**2)
    if sizes @ stands_out >= floor:  # Those that are not pooled can then fill a bin together.
        stands_out &= sizes < RARE_ROWS
    found = [(code,) for code in np.flatnonzero(stands_out[1:]).tolist()]
    special = tuple(dict.fromkeys([*feature.special_codes, *found]))[:MOST_SPECIAL_CODES]
    names = tuple((feature.categories or [])[int(code)] for (code,) in special)
    return replace(feature, special_codes=special, special_values=names)


def _check_groups(feature: Feature, names: list[Category], order: list[Category] | None) -> None:
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"bins lists {twice[0]!r} twice for {feature.name!r}. Give it one group.")
    if order is not None and feature.direction:
        groups = [sorted(codes_of(each.categories or (), order)) for each in feature.given]
        if (np.diff([code for group in groups for code in group if code != UNKNOWN]) < 0).any():
            raise ValueError(
                f"The bins of {feature.name!r} do not follow the order of its categories, which "
                "monotone needs. List neighbouring categories together, from the first to the last."
            )


def _check_sizes(feature: Feature, codes: NDArray[np.intp], shares: Floats, sizes: Floats) -> None:
    """Refuse a given bin that is too small, unless it is the feature's only one."""
    for code, each in enumerate(feature.given if len(feature.given) > 1 else ()):
        share = shares @ (codes == code)
        size = round(sizes @ (codes == code), 6)
        # Its points would be a guess. A default card has no such bin, so its own are accepted.
        if size < FEWEST_TO_SHOW and not each.note and share < LEAST_SHARE * SLACK:
            raise ValueError(
                f"The given bin {each.value} of {feature.name!r} holds {size:.0f} of these rows, "
                f"and its points need {FEWEST_TO_SHOW}. Use more rows, or wider edges or groups."
            )
        if feature.min_share and share < feature.floor:
            raise ValueError(
                f"The given bin {each.value} of {feature.name!r} holds {share:.2%} of the rows, "
                f"but min_bin_share allows no less than {feature.min_share:.2%}. Widen the bin, or "
                f"lower the limit, as in min_bin_share={{{feature.name!r}: 0}}."
            )


def _in_both_precisions(numbers: list[float], column: Floats) -> tuple[tuple[float, ...], ...]:
    """Return, for each special code of a numeric column, the numbers that stand for it.

    Single precision holds a code such as 99999999 as the nearest number that it can. New rows may
    come in either precision, so that number counts too, unless it already means something else.
    """
    with np.errstate(over="ignore"):
        singles = np.array(numbers, np.float32).tolist()
    variants: list[tuple[float, ...]] = []
    for number, single in zip(numbers, singles, strict=True):
        is_shared = singles.count(single) > 1
        if is_shared and single in column and single not in numbers and number not in column:
            raise ValueError(
                f"In single precision, {number!r} and another of the special_codes are both "
                f"{single!r}. List that number in their place, or pass X in double precision."
            )
        is_taken = is_shared or math.isinf(single) or (single in column and number in column)
        variants.append((number,) if is_taken or single == number else (number, single))
    return tuple(variants)
