"""Check a short card's settings, and find the columns that they name."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import check_scalar

from boostloss.data.checks import Category, as_float
from boostloss.data.columns import column_position
from boostloss.scorecards.bins import Bin
from boostloss.scorecards.fitting.coding import Feature
from boostloss.scorecards.fitting.levels import MOST_LEVELS, MOST_SPECIAL_CODES
from boostloss.scorecards.fitting.splits import Limits
from boostloss.scorecards.table import PointsTable, check_anonymous

_USUAL_SPLITS = 20  # A card of so many splits fits on one page.
_BINS_FORM = "as in {'age': [25, 40], 'home': [['own'], ['rent', 'other']], 'income': 'auto'}"


def features_of(settings: Mapping[str, Any], labels: list[str], pos_label: object) -> list[Feature]:
    """Check a `ScorecardClassifier`'s parameters, and return the columns that its card may use."""
    listed = _listed_columns(settings["categorical_features"], labels)
    directions = _directions(settings["monotone"], labels)
    shares = _shares(settings["min_bin_share"], labels)
    codes = settings["special_codes"]
    own_codes = _by_position(codes, labels, "special_codes") if isinstance(codes, Mapping) else {}
    given = {each.position: each for each in _given(settings["bins"], labels, pos_label)}
    is_from_card = isinstance(settings["bins"], PointsTable)  # It gains no other features.
    features = []
    for position in sorted(given) if is_from_card else range(len(labels)):
        feature = given.get(position) or Feature(position, labels[position])
        # The default floor is only for bins of the fit's own choosing.
        if (share := shares.get(position, 0.0 if feature.given else None)) is not None:
            feature = replace(feature, min_share=share, usual_share=share)
        feature = replace(
            feature,
            direction=directions.get(position, feature.direction),
            special_values=_codes([*feature.special_values, *_codes(own_codes.get(position))]),
            shared_values=() if isinstance(codes, Mapping) else _codes(codes),
            is_listed=feature.is_listed or position in listed,
            is_forced=position in given,
            # A guarantee needs rows whose outcomes had no part in choosing the bins.
            has_standouts=position not in shares and settings["confidence"] is None,
        )
        features.append(feature)
    return features


def _given(bins: object, labels: list[str], pos_label: object) -> Iterator[Feature]:
    """Yield the features that ``bins`` puts on the card."""
    if isinstance(bins, PointsTable):
        _check_has_bins(bins)
        rising = "increasing" if bins.pos_label == pos_label else "decreasing"
        for term in bins.terms:
            yield Feature(
                column_position(term.name, labels, "The card in bins"),
                term.name,
                direction=None if not term.constraint else 1 if term.constraint == rising else -1,
                special_values=tuple(term.special_codes),
                given=tuple(each for each in term.bins if each.kind in ("range", "categories")),
                is_listed=term.bins[0].kind != "range",
            )
    elif isinstance(bins, Mapping):
        for position, given in _by_position(bins, labels, "bins").items():
            feature = Feature(position, labels[position])
            yield feature if _is_auto(given) else _with_bins(feature, given)
    elif bins is not None:
        raise TypeError(
            f"bins must be a card from scorecard(model), or a dict, {_BINS_FORM}; got "
            f"{type(bins).__name__}."
        )


def limits_of(max_splits: Any, max_features: Any, features: list[Feature]) -> Limits:
    """Check the limits on the card's length, and that the given bins are within them."""
    forced = [max(len(each.given) - 1, 1) for each in features if each.is_forced]
    max_splits = max(_USUAL_SPLITS, sum(forced)) if _is_auto(max_splits) else max_splits
    max_features = max(len(features), 1) if max_features is None else max_features
    limits = Limits(max_splits, max_features)
    for name, needed in (("max_features", len(forced)), ("max_splits", sum(forced))):
        if needed > check_scalar(getattr(limits, name), name, Integral, min_val=1):
            raise ValueError(
                f"bins needs {needed} {name.removeprefix('max_')}, but {name} is "
                f"{getattr(limits, name)}. Raise {name}, or give fewer."
            )
    return limits


def bins_of(card: PointsTable) -> dict[str, list[Any]]:
    """Write a card's bins in the form that `_with_bins` reads."""
    _check_has_bins(card)
    bins: dict[str, list[Any]] = {}
    for term in card.terms:
        edges = [each.high for each in term.bins if each.kind == "range"]
        groups = [list(each.categories or ()) for each in term.bins if each.kind == "categories"]
        bins[term.name] = [*filter(math.isfinite, edges), *groups]
        if term.special_codes:
            bins[term.name].append({"special_codes": term.special_codes})
    return bins


def _check_has_bins(card: PointsTable) -> None:
    check_anonymous(card)
    if any(term.is_linear for term in card.terms):
        raise ValueError("A linear card has no bins to keep. Give edges instead.")


def _by_position(given: Mapping[object, Any], labels: list[str], setting: str) -> dict[int, Any]:
    found = {column_position(key, labels, setting): value for key, value in given.items()}
    if len(found) < len(given):
        raise ValueError(f"{setting} names one column twice, by its name and by its position.")
    return found


def _items(value: object) -> list[object] | None:
    """Return the items of a list, an array or the like, and None for text or a single value."""
    if isinstance(value, str | Mapping) or not isinstance(value, Iterable):
        return None
    return [each.item() if isinstance(each, np.generic) else each for each in value]


def _is_auto(value: object) -> bool:
    return isinstance(value, str) and value.strip().lower() == "auto"


def _listed_columns(listed: object, labels: list[str]) -> set[int]:
    if (keys := [] if listed is None else _items(listed)) is None:
        raise TypeError(f"categorical_features must be a list of columns; got {listed!r}.")
    return {column_position(key, labels, "categorical_features") for key in keys}


def _shares(given: object, labels: list[str]) -> dict[int, float]:
    by_position = dict.fromkeys(range(len(labels)), given)
    if isinstance(given, Mapping):
        by_position = _by_position(given, labels, "min_bin_share")
    shares = {}
    for position, value in by_position.items():
        if not _is_auto(value):
            shares[position] = as_float(value, "min_bin_share, unless it is 'auto',")
        if not 0 <= shares.get(position, 0) <= 0.5:
            raise ValueError(
                "min_bin_share must be a share from 0 to 0.5, such as 0.05, since a split makes "
                f"two bins; got {value!r}."
            )
    return shares


def _directions(monotone: object, labels: list[str]) -> dict[int, int]:
    if monotone is None:
        return {}
    if not isinstance(monotone, Mapping):
        raise TypeError(f"monotone must be a dict such as {{'age': -1}}; got {monotone!r}.")
    directions = _by_position(monotone, labels, "monotone")
    for position, sign in directions.items():
        if isinstance(sign, bool) or np.ndim(sign) or sign not in (-1, 0, 1):
            raise ValueError(
                "monotone must be 1 where the chance of the positive class rises, -1 where it "
                f"falls, or 0 where it may turn freely; got {sign!r} for {labels[position]!r}."
            )
    return {position: int(sign) for position, sign in directions.items()}


def _codes(codes: object) -> tuple[Category, ...]:
    """Return one special code or several, without repeats."""
    listed = [] if codes is None else _items(codes)
    checked = _categories([codes] if listed is None else listed, "special_codes")
    if len(set(checked)) > MOST_SPECIAL_CODES:
        raise ValueError(f"special_codes may have up to {MOST_SPECIAL_CODES} for a column.")
    return tuple(dict.fromkeys(checked))


def _categories(values: list[object], setting: str) -> list[Category]:
    checked = [
        each if isinstance(each, str | int) else as_float(each, f"In {setting}, all but text")
        for each in values
    ]
    if odd := [each for each in checked if isinstance(each, float) and not math.isfinite(each)]:
        raise ValueError(f"{setting} must be finite; got {odd[0]}. NaN always has its own bin.")
    return checked


def _with_bins(feature: Feature, given: object) -> Feature:
    """Give a feature the bins, as yet without points, of a list of edges or of groups."""
    setting = f"the bins of {feature.name!r}"
    items = _items(given)
    if items and isinstance(items[-1], Mapping) and list(items[-1]) == ["special_codes"]:
        feature = replace(feature, special_values=_codes(items[-1]["special_codes"]))
        items.pop()
    groups = [_categories(group, setting) for group in map(_items, items or ()) if group]
    are_edges = not groups and not any(isinstance(each, str) for each in items or ())
    if items is None or len(items) >= MOST_LEVELS or not (are_edges or len(groups) == len(items)):
        raise ValueError(
            f"The bins of {feature.name!r} must be 'auto', or a list of up to {MOST_LEVELS - 1} "
            f"edges or of groups of categories, {_BINS_FORM}; got {given!r}."
        )
    if groups:
        bins = tuple(Bin.of_group(dict(enumerate(group))) for group in groups)
        return replace(feature, given=bins, is_listed=True)
    edges = [as_float(each, f"Each edge in {setting}") for each in items]
    if np.isnan(edges).any() or sorted(set(edges)) != edges:
        raise ValueError(f"The edges in {setting} must be finite and rise; got {given!r}.")
    # They may start at minus infinity and end at infinity, as those of pd.cut do.
    return replace(feature, given=tuple(Bin.of_edges(filter(math.isfinite, edges))))
