"""Read and check a card's JSON, which may have been edited by hand."""

import json
import math
import re
from collections.abc import Sequence
from dataclasses import astuple, replace
from types import NoneType
from typing import Any, TypeAlias, get_args

import numpy as np

from boostloss.additive.ensemble import Bound
from boostloss.data.checks import Category
from boostloss.decisions.costs import COST_NAMES
from boostloss.decisions.thresholds import KINDS, Target
from boostloss.scorecards.bins import (
    Bin,
    Kind,
    Term,
    category_bin,
    number_for,
    special_bin,
    trend_of,
)
from boostloss.scorecards.export.json import FORMAT, MOST_BYTES, MOST_COLUMNS, checksums
from boostloss.scorecards.known import Figures
from boostloss.scorecards.reader import Reader
from boostloss.scorecards.scale import LARGEST_TOTAL, Action, Band, Scale
from boostloss.scorecards.table import PointsTable

_Json: TypeAlias = Any  # This is any value that JSON can hold.

_DEEPEST = 20
_EDIT = "edit a row's 'value' together with its 'low', 'high' or 'categories'"
_NUMBER = (int, float)
_CATEGORY = (str, bool, int, float)
_FLAGS = ("raw_categories", "sparse_zeros_are_missing", "finite_only", "rounds_integers")
_BAND_FIGURES = ("share", "positive_rate", "promised_odds", "observed_odds")
_TRENDS = {"increasing", "decreasing", None}
_FIXED_TEXTS = {
    "missing": ("missing", "missing or unseen"),
    "other": ("any other", "unseen"),
    "per unit": ("per unit",),
}
# The first letters of a feature's kinds of bin, in their order: ranges or categories, special
# codes, other and missing; or points per unit.
_LAYOUT = re.compile("r+s*m|c*s*o?m|p")
_RANGE_TEXTS = [
    re.compile(pattern.replace("START", r"(?P<start>\S+)").replace("END", r"(?P<end>\S+)"))
    for pattern in (
        "x (?P<to><=?) END",
        "x (?P<from>>=?) START(?: and x (?P<to><=?) END)?",
        "START (?P<from><=?) x (?P<to><=?) END",
        "x = (?=(?P<start>.+))END",
        "any number",
    )
]


def from_json(text: str | bytes) -> PointsTable:
    if not isinstance(text, str | bytes):
        raise TypeError(
            f"from_json takes the text that to_json gave, not a {type(text).__name__}. Read a "
            "file first, as in Path('card.json').read_text(encoding='utf-8')."
        )
    try:
        _require(len(text) <= MOST_BYTES, f"it has more than {MOST_BYTES:,} bytes")
        text = text.removeprefix("\N{BOM}") if isinstance(text, str) else text
        document = json.loads(text, object_pairs_hook=_object)
        _check_values([document], 0)
        if (version := _of(int, document, "scorecard_format")) == FORMAT:
            return _without_stale_figures(_card(document), document)
    except KeyError as error:
        raise ValueError(f"This is not a whole scorecard: it lacks the key {error}.") from error
    except (ValueError, TypeError, LookupError, ArithmeticError, RecursionError) as error:
        raise ValueError(f"This is not a scorecard's JSON, or it is damaged: {error}") from error
    raise ValueError(
        f"This scorecard has format {version!r}, and this boostloss reads {FORMAT}. Upgrade it."
    )


def _require(condition: object, problem: str) -> None:
    if not condition:
        raise ValueError(f"{problem}.")


def _object(pairs: list[tuple[str, _Json]]) -> dict[str, _Json]:
    _require(len(dict(pairs)) == len(pairs), "an object has the same key twice")
    return dict(pairs)


def _check_values(values: _Json, depth: int) -> None:
    _require(depth <= _DEEPEST, f"it is nested more than {_DEEPEST} deep")
    for value in values:
        if isinstance(value, dict | list):
            _check_values(value.values() if isinstance(value, dict) else value, depth + 1)
        elif isinstance(value, _NUMBER):
            _require(math.isfinite(value), f"{value} is not a finite number")


def _of(kinds: type | tuple[type, ...], stored: _Json, key: str) -> _Json:
    """Return a key's value if it has one of these types. If it may be null, it may be left out."""
    kinds = kinds if isinstance(kinds, tuple) else (kinds,)
    _require(isinstance(stored, dict), f"{stored!r:.40} stands where an object with {key!r} should")
    value = stored.get(key) if NoneType in kinds else stored[key]
    what = "a whole number" if kinds[0] is int and float not in kinds else "of the right type"
    _require(type(value) in kinds, f"its {key!r}, {value!r:.40}, is not {what}")
    return value


def _list(kinds: tuple[type, ...], stored: _Json, key: str) -> list[_Json]:
    """Return a key's list of values of these types, which is empty if it is null or left out."""
    values = _of((list, NoneType), stored, key) or []
    _require(all(type(each) in kinds for each in values), f"its {key!r} holds a wrong type")
    return values


def _figure(stored: _Json, key: str, least: float = -math.inf, most: float = math.inf) -> float:
    """Return a number that may be infinite, or NaN if it is left out."""
    value = _of((*_NUMBER, str, NoneType), stored, key)
    _require(not isinstance(value, str) or value in ("inf", "-inf"), f"its {key!r} is text")
    _require(value is None or least <= float(value) <= most, f"its {key!r} cannot be {value}")
    return math.nan if value is None else float(value)


def _points(stored: _Json, key: str, is_whole: bool) -> float:
    return int(_of(int, stored, key)) if is_whole else float(_of(_NUMBER, stored, key))


def _card(document: _Json) -> PointsTable:
    reader = _reader(_of(dict, document, "inputs"))
    scale = None if document["scale"] is None else _scale(document["scale"])
    threshold = _figure(document, "threshold")
    _require(scale is None or math.isnan(threshold), "a scaled card's threshold must be null")
    classes = tuple(_list(_CATEGORY, document, "classes"))
    label = document["pos_label"]
    _require(len(set(classes)) == len(classes) == 2 and label in classes, "pos_label is no class")
    is_whole = scale is not None
    terms = tuple(_term(each, reader, is_whole) for each in _of(list, document, "features"))
    _require(len({term.position for term in terms}) == len(terms), "a feature is listed twice")
    is_linear = {term.is_linear for term in terms}
    _require(is_linear <= {reader.finite_only and scale is None}, "it mixes kinds of card")
    base = _points(document, "base", is_whole)
    largest = abs(base) + sum(max(abs(each.points) for each in term.bins) for term in terms)
    _require(largest <= (LARGEST_TOTAL if scale else 1e300), "its totals would be too large")
    costs, line = (tuple(map(float, _list(_NUMBER, document, key))) for key in ("costs", "line"))
    _require(len(costs) in (0, 4), "its costs are not four numbers")
    _require(not line or (len(line) == 2 and line[0] > 0), "its line is no slope and shift")
    row_costs = _of((dict, NoneType), document, "row_costs")
    if row_costs is not None:
        row_costs = {name: _of((str, *_NUMBER), row_costs, name) for name in COST_NAMES}
    return PointsTable(
        base,
        scale.threshold if scale else None if math.isnan(threshold) else threshold,
        classes,
        classes.index(label),
        terms,
        reader,
        scale,
        positive_rate=_figure(document, "positive_rate", 0, 1),
        figures=_figures(_of((dict, NoneType), document, "figures")),
        costs=(costs[0], costs[1], costs[2], costs[3]) if costs else None,
        row_costs=row_costs,
        target=_target(_of((dict, NoneType), document, "target")),
        line=(line[0], line[1]) if line else None,
        needs_outcomes=bool(_of((bool, NoneType), document, "needs_outcomes")),
        lacks_empty_rows=bool(_of((bool, NoneType), document, "lacks_empty_rows")),
    )


def _reader(inputs: _Json) -> Reader:
    n_features = _of(int, inputs, "n_features")
    names = _list((str,), inputs, "names") or None
    _require(0 < n_features <= MOST_COLUMNS, f"it must have from 1 to {MOST_COLUMNS:,} columns")
    _require(names is None or len(set(names)) == len(names) == n_features, "its names do not fit")
    categories = {}
    for each in _of(list, inputs, "categories"):
        values = _list(_CATEGORY, each, "values")
        _require(len(set(values)) == len(values), "a column lists a category twice")
        categories[_of(int, each, "position")] = values, False
    return Reader(
        n_features,
        names,
        categories,
        fitted_on_sparse=_of((bool, NoneType), inputs, "fitted_on_sparse"),
        booleans=tuple(_list((int,), inputs, "booleans")),
        skipped=tuple(_list((int,), inputs, "skipped")),
        **{key: _of(bool, inputs, key) for key in _FLAGS},
    )


def _scale(stored: _Json) -> Scale:
    score, odds, pdo = (float(_of(_NUMBER, stored, key)) for key in ("score", "odds", "pdo"))
    _require(odds > 0 and pdo > 0, "odds and pdo must be positive")
    bands = tuple(
        Band(
            low=_of(int, band, "low"),
            high=_of(int, band, "high"),
            off=_of(bool, band, "off"),
            **{key: _figure(band, key, 0) for key in _BAND_FIGURES},
        )
        for band in _of(list, stored, "bands")
    )
    _require(all(not math.isnan(sum(astuple(band))) for band in bands), "a band lacks a figure")
    actions = tuple(
        Action(
            _of((str, int, bool), each, "name"),
            float(_of(_NUMBER, each, "if_negative")),
            float(_of(_NUMBER, each, "if_positive")),
            _of((int, NoneType), each, "pass_mark"),
            _of(bool, each, "never_cheapest"),
        )
        for each in _list((dict,), stored, "actions")
    )
    changed = _of((*_NUMBER, NoneType), stored, "changed")
    scale = Scale(score, odds, pdo, _of(int, stored, "pass_mark"), changed, bands, actions)
    n_marked = sum(each.pass_mark is not None for each in actions)
    # The marked actions come first, then the riskiest, and then those that are never cheapest.
    is_ordered = scale.marks == sorted(scale.marks, reverse=True) and all(
        (each.pass_mark is not None, each.never_cheapest) == (index < n_marked, index > n_marked)
        for index, each in enumerate(actions)
    )
    is_ordered = is_ordered and (not actions or 0 < n_marked < len(actions))
    _require(is_ordered, "each action but the riskiest needs a pass mark, and these must fall")
    _require(len({each.name for each in actions}) == len(actions), "an action is listed twice")
    _require(scale.marks[0] == scale.pass_mark, "its pass_mark differs from its first action's")
    _require(max(map(abs, scale.marks)) <= LARGEST_TOTAL, "a pass mark is too large")
    return scale


def _figures(stored: _Json) -> Figures | None:
    if stored is None:
        return None
    edges = _list(_NUMBER, stored, "edges")
    shares = _list(_NUMBER, stored, "shares")
    are_bands = len(shares) == len(edges) + 1 and edges == sorted(edges) and min(shares) >= 0
    _require(are_bands, "its figures are not the edges and shares of bands")
    return Figures(tuple(edges), tuple(shares), _of((*_NUMBER, NoneType), stored, "gini"))


def _target(stored: _Json) -> Target | None:
    if stored is None:
        return None
    _require(_of(str, stored, "kind") in KINDS, f"its target is none of {KINDS}")
    confidence = _of((float, NoneType), stored, "confidence")
    return Target(stored["kind"], _of(float, stored, "share"), confidence)


def _term(stored: _Json, reader: Reader, is_whole: bool) -> Term:
    name = _of(str, stored, "name")
    position = _of(int, stored, "position")
    # LightGBM stores a name's spaces as underscores.
    labels = name, name.replace(" ", "_")
    is_an_input = position in range(reader.n_features) and reader.label(position) in labels
    _require(is_an_input, f"{name!r} is not among the inputs at position {position}")
    known = reader.categories.get(position)
    codes = None if known is None else {value: code for code, value in enumerate(known[0])}
    try:
        bins = tuple(_bin(each, codes, is_whole) for each in _of(list, stored, "rows"))
    except ValueError as error:
        raise ValueError(f"in a row of {name!r}, {error}") from error
    _check_bins(bins, name, is_numeric=codes is None)
    typical = _of((*_NUMBER, NoneType), stored, "typical")
    trend, constraint = (_of((str, NoneType), stored, key) for key in ("trend", "constraint"))
    _require({trend, constraint} <= _TRENDS, f"{name!r} has an odd trend")
    term = Term(position, name, bins, typical and float(typical), trend, constraint)
    points = np.array([each.points for each in bins if each.kind in ("range", "categories")])
    if trend is None or len(set(points)) < 2 or trend_of(points) == trend:
        return term
    return replace(term, trend=trend_of(points), constraint=None)  # The points were edited.


def _check_bins(bins: tuple[Bin, ...], name: str, *, is_numeric: bool) -> None:
    """Check that each value has one bin, whose text says so."""
    layout = "".join(each.kind[0] for each in bins)
    _require(layout[-1:] in ("m", "p"), f"the last row of {name!r} is not for missing values")
    is_readable = layout[0] in ("rcop" if is_numeric else "cso")
    _require(_LAYOUT.fullmatch(layout) and is_readable, f"the rows of {name!r} are out of order")
    listed = [code for each in bins for code in each.codes]
    _require(len(listed) == len(set(listed)), f"a category of {name!r} has two rows")
    if highs := [each.high for each in bins if each.kind == "range"]:
        lows = [each.low for each in bins[: len(highs)]]
        joined = [*lows, math.inf] == [-math.inf, *highs] and highs == sorted(set(highs))
        _require(joined, f"the ranges of {name!r} overlap or leave a gap")
    for each in bins:
        is_true = (
            _says_range(each, each is bins[0]) if each.kind == "range" else _says(each, is_numeric)
        )
        _require(is_true, f"{each.value!r} does not say what its row of {name!r} holds; {_EDIT}")


def _bin(stored: _Json, codes: dict[Category, int] | None, is_whole: bool) -> Bin:
    kind = _of(str, stored, "kind")
    _require(kind in get_args(Kind)[1:], f"{kind!r} is no kind of row")
    may_be_text = codes is not None or kind == "special"
    categories = _list(_CATEGORY if may_be_text else _NUMBER, stored, "categories")
    _require(bool(categories) == (kind in ("categories", "special")), f"a {kind} row is incomplete")
    if codes is not None:
        _require(codes.keys() >= set(categories), f"{categories} are not all among the inputs")
    return Bin(
        kind,
        _of(str, stored, "value"),
        _points(stored, "points", is_whole),
        _figure(stored, "low"),
        _figure(stored, "high"),
        tuple(categories) or None,
        tuple(number_for(each) if codes is None else codes[each] for each in categories),
        _figure(stored, "share", 0, 1 + 1e-9),
        _figure(stored, "positive_rate", 0, 1 + 1e-9),
        _of((str, NoneType), stored, "note"),
        _of((int, NoneType), stored, "n_rows"),
    )


def _says(line: Bin, is_numeric: bool) -> bool:
    """Tell whether a bin's text, which people review, agrees with the keys that score it."""
    names: Sequence[Category] = line.categories or ()
    if line.kind == "categories":
        return line.value == category_bin(dict(enumerate(names)), 0).value
    if line.kind == "special":
        with np.errstate(over="ignore"):
            in_single = (float(np.float32(line.codes[0])),) if is_numeric else ()
        is_one = tuple(names[1:]) in ((), in_single)
        return is_one and line.value == special_bin(names, line.codes, is_numeric).value
    return line.value in _FIXED_TEXTS[line.kind]


def _says_range(line: Bin, is_first: bool) -> bool:
    found = next(filter(None, (each.fullmatch(line.value) for each in _RANGE_TEXTS)), None)
    if found is None:
        return False
    parts = found.groupdict()
    start = parts.get("start")
    end = parts.get("end")
    if (start is None) != is_first or (end is None) != (line.high == math.inf):
        return False
    # In "x = 5", the range starts below the number and ends at it.
    return (start is None or _is_bound(line.low, start, "=" in parts.get("from", "="))) and (
        end is None or _is_bound(line.high, end, parts.get("to") == "<")
    )


def _is_bound(last: float, text: str, strict: bool) -> bool:
    """Tell whether some model's "x < text", or "x <= text", holds the numbers up to ``last``."""
    number = float(text)
    if last == Bound.in_float32(number, strict=strict).last:
        return True
    if number == 0 and 0 < abs(last) < 1e-34:  # LightGBM takes such tiny numbers for 0.
        return strict == (last < 0)
    return not strict and (last == number or f"{last:.15g}" == text)


def _without_stale_figures(card: PointsTable, document: _Json) -> PointsTable:
    """Drop what was measured on the card before its bins, its points or its marks were edited."""
    if "checksums" not in document and "figures" not in document:  # Format 1 began without them.
        return card
    stored = _of((dict, NoneType), document, "checksums") or {}
    actual = checksums(card)
    unedited = set(_list((str,), stored, "bins"))
    terms = []
    for term, checksum in zip(card.terms, actual["bins"], strict=True):
        bare = (replace(k, share=math.nan, positive_rate=math.nan, n_rows=None) for k in term.bins)
        terms.append(term if checksum in unedited else replace(term, bins=tuple(bare)))
    if stored.get("decisions") != actual["decisions"]:
        card = replace(card, target=None, scale=card.scale and replace(card.scale, changed=None))
    if stored.get("totals") != actual["totals"]:
        card = replace(card, figures=None, scale=card.scale and replace(card.scale, bands=()))
    return replace(card, terms=tuple(terms))
