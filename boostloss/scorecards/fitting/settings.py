"""Check a short card's settings, and find the columns that they name."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Self, TypeVar

import numpy as np

from boostloss.data.checks import Category, as_float
from boostloss.data.columns import column_position
from boostloss.scorecards.bins import Bin, Term
from boostloss.scorecards.fitting.coding import Feature
from boostloss.scorecards.fitting.levels import MOST_LEVELS, MOST_SPECIAL_CODES
from boostloss.scorecards.fitting.splits import Limits
from boostloss.scorecards.table import PointsTable, check_names_no_one

_Value = TypeVar("_Value")
_USUAL_SPLITS = 20  # A card of so many splits fits on one page.
_BINS_FORM = "as in {'age': [25, 40], 'home': [['own'], ['rent', 'other']], 'income': 'auto'}"


@dataclass(frozen=True)
class ColumnSettings:
    """What the user asked of the columns. Each mapping goes by their positions."""

    categorical: set[int]
    directions: dict[int, int]
    shares: dict[int, float]
    special_codes: dict[int, list[Category]]
    shared_codes: list[Category]  # These are special in each column that can hold them.
    given: dict[int, tuple[Bin, ...]]  # It is empty for a feature that is only forced in.
    is_from_card: bool  # If so, the card has the given features and no others.

    @classmethod
    def of(cls, parameters: Mapping[str, object], labels: list[str], pos_label: object) -> Self:
        """Check a `ScorecardClassifier`'s parameters."""
        bins = parameters["bins"]
        codes = parameters["special_codes"]
        special = _by_position(codes, labels, "special_codes") if isinstance(codes, Mapping) else {}
        settings = cls(
            categorical=_listed_columns(parameters["categorical_features"], labels),
            directions=_directions(parameters["monotone"], labels),
            shares=_shares(parameters["min_bin_share"], labels),
            special_codes={position: _codes(each) for position, each in special.items()},
            shared_codes=[] if isinstance(codes, Mapping) else _codes(codes),
            given={},
            is_from_card=isinstance(bins, PointsTable),
        )
        if isinstance(bins, PointsTable):
            _check_has_bins(bins)
            for term in bins.terms:
                position = column_position(term.name, labels, "The card in bins")
                settings._keep(position, term, 1 if bins.pos_label == pos_label else -1)
        elif isinstance(bins, Mapping):
            for position, given in _by_position(bins, labels, "bins").items():
                settings._give(position, *_parsed_bins(given, labels[position]))
        elif bins is not None:
            raise TypeError(
                f"bins must be a card from scorecard(model), or a dict, {_BINS_FORM}; got "
                f"{type(bins).__name__}."
            )
        return settings

    def _give(self, position: int, bins: tuple[Bin, ...], codes: list[Category]) -> None:
        self.given[position] = bins
        self.special_codes[position] = _codes([*codes, *self.special_codes.get(position, ())])
        if bins:
            self.shares.setdefault(position, 0.0)  # The default floor is for the fit's own bins.
        if bins and bins[0].categories:
            self.categorical.add(position)

    def _keep(self, position: int, term: Term, sign: int) -> None:
        """Keep an earlier card's bins and constraint."""
        ordinary = tuple(each for each in term.bins if each.kind in ("range", "categories"))
        self._give(position, ordinary, term.special_codes)
        if term.bins[0].kind != "range":
            self.categorical.add(position)
        if term.constraint is not None:
            self.directions.setdefault(position, sign if term.constraint == "increasing" else -sign)

    def feature(self, position: int, name: str) -> Feature:
        """Return a column with those of its settings that do not depend on its values."""
        feature = Feature(
            position,
            name,
            direction=self.directions.get(position),
            given=self.given.get(position, ()),
            is_forced=position in self.given,
        )
        share = self.shares.get(position)
        return feature if share is None else replace(feature, min_share=share, usual_share=share)

    def limits(self, max_splits: object, max_features: object, n_features: int) -> Limits:
        """Check the limits on the card's length, and that the given bins are within them."""
        n_splits = sum(max(len(bins) - 1, 1) for bins in self.given.values())
        limits = Limits(
            max(_USUAL_SPLITS, n_splits)
            if _is_auto(max_splits)
            else _count(max_splits, "max_splits"),
            n_features if max_features is None else _count(max_features, "max_features"),
        )
        for name, needed in (("max_features", len(self.given)), ("max_splits", n_splits)):
            if needed > getattr(limits, name):
                raise ValueError(
                    f"bins needs {needed} {name.removeprefix('max_')}, but {name} is "
                    f"{getattr(limits, name)}. Raise {name}, or give fewer."
                )
        return limits


def bins_of(card: PointsTable) -> dict[str, list[Any]]:
    """Write a card's bins in the form that `_parsed_bins` reads."""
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
    check_names_no_one(card)
    if any(term.is_linear for term in card.terms):
        raise ValueError("A linear card has no bins to keep. Give edges instead.")


def _count(value: object, name: str) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name} must be a whole number; got {value!r}.")
    if value < 1:
        raise ValueError(f"{name} must be at least 1; got {value}.")
    return int(value)


def _by_position(
    given: Mapping[object, _Value], labels: list[str], setting: str
) -> dict[int, _Value]:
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
        if _is_auto(value):
            continue
        shares[position] = as_float(value, "min_bin_share, unless it is 'auto',")
        if not 0 <= shares[position] <= 0.5:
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


def _codes(codes: object) -> list[Category]:
    """Return one special code or several as a list without repeats."""
    listed = [] if codes is None else _items(codes)
    distinct = list(
        dict.fromkeys(_categories([codes] if listed is None else listed, "special_codes"))
    )
    if len(distinct) > MOST_SPECIAL_CODES:
        raise ValueError(
            f"special_codes may have up to {MOST_SPECIAL_CODES} for a column; got {len(distinct)}."
        )
    return distinct


def _categories(values: list[object], setting: str) -> list[Category]:
    if any(each is None for each in values):
        raise ValueError(f"There is a None in {setting}. Missing values always have their own bin.")
    checked = [
        each if isinstance(each, str | int) else as_float(each, f"In {setting}, all but text")
        for each in values
    ]
    if odd := [each for each in checked if isinstance(each, float) and not math.isfinite(each)]:
        raise ValueError(f"{setting} must be finite; got {odd[0]}. NaN always has its own bin.")
    return checked


def _parsed_bins(given: object, name: str) -> tuple[tuple[Bin, ...], list[Category]]:
    """Return a feature's given bins, as yet without points, and the special codes beside them."""
    if _is_auto(given):
        return (), []
    setting = f"the bins of {name!r}"
    items = _items(given)
    codes = []
    if items and isinstance(items[-1], Mapping) and list(items[-1]) == ["special_codes"]:
        codes = _codes(items[-1]["special_codes"])
        items.pop()
    if items is not None and len(items) < MOST_LEVELS:
        groups = [_categories(group, setting) for group in map(_items, items) if group]
        if groups and len(groups) == len(items):
            return tuple(Bin.of_group(dict(enumerate(group))) for group in groups), codes
        if not groups and not any(isinstance(each, str) for each in items):
            return _ranges([as_float(k, f"Each edge in {setting}") for k in items], setting), codes
    raise ValueError(
        f"The bins of {name!r} must be 'auto', or a list of up to {MOST_LEVELS - 1} edges or "
        f"of groups of categories, {_BINS_FORM}; got {given!r}."
    )


def _ranges(edges: list[float], setting: str) -> tuple[Bin, ...]:
    """The edges may start at minus infinity and end at infinity, as those of ``pd.cut`` do."""
    if np.isnan(edges).any() or sorted(set(edges)) != edges:
        raise ValueError(f"The edges in {setting} must be finite and rise; got {edges}.")
    return tuple(Bin.of_edges(filter(math.isfinite, edges)))
