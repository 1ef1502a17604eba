"""Check a short card's settings, and find the columns that they name."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Self, TypeVar

import numpy as np

from boostloss.data.checks import Category, as_float
from boostloss.data.columns import column_position
from boostloss.scorecards.fitting.levels import MOST_LEVELS, MOST_SPECIAL_CODES
from boostloss.scorecards.fitting.splits import Limits
from boostloss.scorecards.table import PointsTable, check_names_no_one
from boostloss.scorecards.terms import Row, Term, category_row, exact_bound, range_rows

_Value = TypeVar("_Value")
_BINS_FORM = "as in {'age': [25, 40], 'home': [['own'], ['rent', 'other']], 'income': 'auto'}"


@dataclass(frozen=True)
class ColumnSettings:
    """What the user asked of the columns. Each mapping goes by their positions."""

    categorical: set[int]
    directions: dict[int, int]
    shares: dict[int, float]
    special_codes: dict[int, list[Category]]
    shared_codes: list[Category]  # These are special in each column that can hold them.
    given: dict[int, tuple[Row, ...]]  # It is empty for a feature that is only forced in.
    is_from_card: bool  # If so, the card has the given features and no others.

    @classmethod
    def of(cls, parameters: Mapping[str, object], labels: list[str], pos_label: object) -> Self:
        """Check a `ScorecardClassifier`'s parameters."""
        bins, codes = parameters["bins"], parameters["special_codes"]
        special = _by_position(codes, labels, "special_codes") if isinstance(codes, Mapping) else {}
        settings = cls(
            _listed_columns(parameters["categorical_features"], labels),
            _directions(parameters["monotone"], labels),
            _shares(parameters["min_bin_share"], labels),
            {position: _codes(each) for position, each in special.items()},
            [] if isinstance(codes, Mapping) else _codes(codes),
            {} if isinstance(bins, PointsTable) else _given(bins, labels),
            isinstance(bins, PointsTable),
        )
        if isinstance(bins, PointsTable):
            check_names_no_one(bins)
            for term in bins.terms:
                position = column_position(term.name, labels, "The card in bins")
                settings._keep(position, term, 1 if bins.pos_label == pos_label else -1)
        settings.categorical.update(
            position for position, rows in settings.given.items() if rows and rows[0].categories
        )
        return settings

    def _keep(self, position: int, term: Term, sign: int) -> None:
        """Keep an earlier card's rows and constraint. The default floor does not apply to them."""
        if term.is_linear:
            raise ValueError(
                "bins is a linear card, which has no bins to keep. Give edges instead."
            )
        self.given[position] = tuple(r for r in term.rows if r.kind in ("range", "categories"))
        if term.rows[0].kind != "range":
            self.categorical.add(position)
        codes = [row.categories[0] for row in term.rows if row.kind == "special" and row.categories]
        self.special_codes[position] = _codes([*codes, *self.special_codes.get(position, ())])
        self.shares.setdefault(position, 0.0)
        if term.constraint is not None:
            self.directions.setdefault(position, sign if term.constraint == "increasing" else -sign)

    def check_fits(self, limits: Limits) -> None:
        """Refuse bins that need more features or splits than the limits allow."""
        n_splits = sum(max(len(rows) - 1, 1) for rows in self.given.values())
        for name, needed in (("max_features", len(self.given)), ("max_splits", n_splits)):
            if needed > getattr(limits, name):
                raise ValueError(
                    f"bins needs {needed} {name.removeprefix('max_')}, but {name} is "
                    f"{getattr(limits, name)}. Raise {name}, or give fewer."
                )


def checked_limits(max_splits: object, max_features: object, n_features: int) -> Limits:
    features = n_features if max_features is None else _count(max_features, "max_features")
    return Limits(_count(max_splits, "max_splits"), features)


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
    distinct = _categories(
        [codes] if listed is None else list(dict.fromkeys(listed)), "special_codes"
    )
    if len(distinct) > MOST_SPECIAL_CODES:
        raise ValueError(
            f"special_codes may have up to {MOST_SPECIAL_CODES} for a column; got {len(distinct)}."
        )
    return distinct


def _categories(values: list[object], setting: str) -> list[Category]:
    if any(each is None for each in values):
        raise ValueError(f"There is a None in {setting}. Missing values always have their own row.")
    checked = [
        each if isinstance(each, str | int) else as_float(each, f"In {setting}, all but text")
        for each in values
    ]
    if odd := [each for each in checked if isinstance(each, float) and not math.isfinite(each)]:
        raise ValueError(f"{setting} must be finite; got {odd[0]}. NaN always has a separate row.")
    return checked


def _given(bins: object, labels: list[str]) -> dict[int, tuple[Row, ...]]:
    if bins is None:
        return {}
    if not isinstance(bins, Mapping):
        raise TypeError(
            f"bins must be a card from scorecard(model), or a dict, {_BINS_FORM}; got "
            f"{type(bins).__name__}."
        )
    by_position = _by_position(bins, labels, "bins").items()
    return {key: () if _is_auto(each) else _rows(each, labels[key]) for key, each in by_position}


def _rows(given: object, name: str) -> tuple[Row, ...]:
    """Make the rows, as yet without points, of a feature's given edges or groups."""
    setting, items = f"the bins of {name!r}", _items(given) or []
    groups = [group for group in map(_items, items) if group]
    are_edges = not groups and not any(isinstance(each, str) for each in items)
    if not 0 < len(items) < MOST_LEVELS or not (len(groups) == len(items) or are_edges):
        raise ValueError(
            f"The bins of {name!r} must be 'auto', or a list of up to {MOST_LEVELS - 1} edges or "
            f"of groups of categories, {_BINS_FORM}; got {given!r}."
        )
    if groups:
        return tuple(category_row(dict(enumerate(_categories(g, setting))), 0.0) for g in groups)
    edges = [as_float(each, f"Each edge in {setting}") for each in items]
    edges = edges[edges[0] == -math.inf : len(edges) - (edges[-1] == math.inf)]
    if not np.isfinite(edges).all() or sorted(set(edges)) != edges:
        raise ValueError(f"The edges in {setting} must be finite and rise; got {given!r}.")
    ends = list(map(exact_bound, [*edges, math.inf]))
    return tuple(range_rows(ends, [0.0] * len(ends)))
