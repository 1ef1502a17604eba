"""Read the training columns as the user's settings ask, and code them for the fit."""

import math
from dataclasses import replace

import narwhals as nw
import numpy as np
from numpy.typing import NDArray

from boostloss.data.checks import Category, Features, Floats, as_float, preview
from boostloss.data.columns import Column, Frame, column_reader
from boostloss.data.rows import Rows
from boostloss.scorecards.columns import codes_in, codes_of, factorized, numbers_in, spelling
from boostloss.scorecards.fitting.coding import Coding, Feature
from boostloss.scorecards.fitting.inputs import declared_order, holds_categories, named_categories
from boostloss.scorecards.fitting.settings import ColumnSettings
from boostloss.scorecards.terms import FEWEST_TO_SHOW, UNSEEN, sums_by


def coded_features(
    table: Frame | Features,
    labels: list[str],
    rows: Rows,
    frequency: Floats,
    settings: ColumnSettings,
) -> tuple[list[Coding], list[NDArray[np.integer]]]:
    """Return the coding of each column that the card may use, and the rows' codes in each."""
    codings, columns, shares = [], [], rows.shares
    for position in sorted(settings.given) if settings.is_from_card else range(len(labels)):
        feature = Feature(
            position,
            labels[position],
            direction=settings.directions.get(position),
            given=settings.given.get(position, ()),
            is_forced=position in settings.given,
        )
        if (share := settings.shares.get(position)) is not None:
            feature = replace(feature, min_share=share, usual_share=share)
        column = table[:, position] if isinstance(table, nw.DataFrame) else None
        if column is not None and (position in settings.categorical or holds_categories(column)):
            feature = _categorical(feature, column, rows.y, frequency, settings)
            values = codes_in(column, feature.categories or [])
        else:
            values = column_reader(table, False)(position) if column is None else numbers_in(column)
            feature = _numeric(feature, values, settings)
        coding = Coding.of(feature, values, shares)
        codes = coding(values)
        if feature.given and feature.categories and not settings.is_from_card:
            _check_all_occur(feature, values)
        _check_sizes(feature, *(sums_by(codes, k, coding.missing + 1) for k in (shares, frequency)))
        codings.append(coding)
        columns.append(codes.astype(np.min_scalar_type(coding.missing)))
    _check_codes_are_used(settings, [coding.feature for coding in codings])
    return codings, columns


def _numeric(feature: Feature, values: Floats, settings: ColumnSettings) -> Feature:
    shared = [code for code in settings.shared_codes if not isinstance(code, str)]
    codes = dict.fromkeys([*settings.special_codes.get(feature.position, ()), *shared])
    numbers = [as_float(code, "Each of a numeric column's special_codes") for code in codes]
    return replace(feature, special_codes=_in_both_precisions(numbers, values))


def _categorical(
    feature: Feature, column: Column, y: Floats, frequency: Floats, settings: ColumnSettings
) -> Feature:
    """List the feature's categories: those of its given groups, or else the common ones."""
    name, order = feature.name, declared_order(column)
    if feature.given and feature.given[0].kind == "range":
        raise ValueError(
            f"bins gives edges for {name!r}, which holds categories. Give groups of them, as in "
            "[['own'], ['rent', 'other']], or convert the column to numbers."
        )
    if not (feature.direction or column.implementation.is_pandas()):
        order = None  # A Polars Enum always has an order, whether or not that means anything.
    if feature.direction and order is None and not feature.given:
        raise ValueError(
            f"monotone names {name!r}, whose categories have no order. Give it one, as in "
            "pd.CategoricalDtype([...], ordered=True) or pl.Enum([...])."
        )
    if feature.given:
        names = [each for row in feature.given for each in row.categories or ()]
        _check_groups(feature, names, order)
    else:
        names = named_categories(column, y, frequency, order)
    special = _special_categories(feature, column, settings)
    found = dict(zip(special, codes_of(special, names), strict=True))
    if feature.given and (both := [each for each in special if found[each] != UNSEEN]):
        raise ValueError(f"{both[0]!r} is both in the bins of {name!r} and a special code. Choose.")
    names += [each for each in special if found[each] == UNSEEN]
    given = [replace(r, codes=tuple(codes_of(r.categories or (), names))) for r in feature.given]
    return replace(
        feature,
        categories=names,
        is_ordered=bool(feature.direction) or (order is not None and not feature.given),
        special_codes=tuple((code,) for code in dict.fromkeys(codes_of(special, names))),
        given=tuple(given),
    )


def _check_groups(feature: Feature, names: list[Category], order: list[Category] | None) -> None:
    if len(set(names)) < len(names):
        twice = next(each for each in names if names.count(each) > 1)
        raise ValueError(f"bins lists {twice!r} twice for {feature.name!r}. Give it one group.")
    if order is not None and feature.direction:
        places = [sorted(codes_of(row.categories or (), order)) for row in feature.given]
        if (np.diff([code for each in places for code in each if code != UNSEEN]) < 0).any():
            raise ValueError(
                f"The bins of {feature.name!r} do not follow the order of its categories, which "
                "monotone needs. List neighbouring categories together, from the first to the last."
            )


def _special_categories(
    feature: Feature, column: Column, settings: ColumnSettings
) -> list[Category]:
    """Return the special codes given for this column, and the shared ones that it holds."""
    for_column = settings.special_codes.get(feature.position, [])
    if not (for_column or settings.shared_codes):
        return []
    distinct = factorized(column)[1]
    present = set(map(spelling, distinct))
    if not settings.is_from_card and (
        absent := [k for k in for_column if spelling(k) not in present]
    ):
        raise ValueError(
            f"special_codes has {absent} for {feature.name!r}, but its categories are "
            f"{preview(np.array(distinct, dtype=object))}."
        )
    return [*for_column, *(code for code in settings.shared_codes if spelling(code) in present)]


def _check_codes_are_used(settings: ColumnSettings, features: list[Feature]) -> None:
    named = {spelling(name) for feature in features for name in feature.categories or ()}
    has_numbers = any(feature.categories is None for feature in features)
    if unused := [
        code
        for code in settings.shared_codes
        if spelling(code) not in named and (isinstance(code, str) or not has_numbers)
    ]:
        raise ValueError(f"special_codes holds {unused}, which no column has as a category.")


def _check_all_occur(feature: Feature, codes: Floats) -> None:
    """Refuse a given category that X lacks, since a misspelt one would leave the real one out."""
    present = set(np.unique(codes).tolist())
    if absent := [
        name for code, name in enumerate(feature.categories or ()) if code not in present
    ]:
        raise ValueError(
            f"bins lists {absent} for {feature.name!r}, which no row of X has. Check the spelling, "
            "or leave that out."
        )


def _check_sizes(feature: Feature, shares: Floats, sizes: Floats) -> None:
    """Refuse a given bin that is too small. One that an earlier card left neutral may be."""
    for row, share, size in zip(feature.given, shares, sizes.round(6), strict=False):
        if row.note and size < FEWEST_TO_SHOW:
            continue
        if size < FEWEST_TO_SHOW:  # Its points would be a guess, and would show a few outcomes.
            raise ValueError(
                f"The given bin {row.value} of {feature.name!r} holds {size:.0f} of these rows, "
                f"and its points need {FEWEST_TO_SHOW}. Use more rows, or wider edges or groups."
            )
        if feature.min_share and share < feature.floor:
            raise ValueError(
                f"The given bin {row.value} of {feature.name!r} holds {share:.2%} of the rows, but "
                f"min_bin_share allows no less than {feature.min_share:.2%}. Widen the bin, or "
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
        if single == number or math.isinf(single):
            variants.append((number,))
            continue
        is_shared = singles.count(single) > 1
        if is_shared and single in column and single not in numbers and number not in column:
            raise ValueError(
                f"In single precision, {number!r} and another of the special_codes are both "
                f"{single!r}. List that number in their place, or pass X in double precision."
            )
        is_taken = is_shared or (single in column and number in column)
        variants.append((number,) if is_taken else (number, single))
    return tuple(variants)
