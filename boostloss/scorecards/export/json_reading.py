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
from boostloss.decisions.thresholds import KINDS, Target
from boostloss.scorecards.export.json import FORMAT, MOST_BYTES, MOST_COLUMNS, checksums
from boostloss.scorecards.known import Figures
from boostloss.scorecards.reader import Reader
from boostloss.scorecards.scale import LARGEST_TOTAL, Action, Band, Scale
from boostloss.scorecards.table import PointsTable
from boostloss.scorecards.terms import Kind, Row, Term, category_row, special_row, trend_of

_Json: TypeAlias = Any  # This is any value that JSON can hold.

_DEEPEST = 20
_EDIT = "edit a row's 'value' together with its 'low', 'high' or 'categories'"
_NUMBER = (int, float)
_FLAGS = ("raw_categories", "sparse_zeros_are_missing", "finite_only", "rounds_integers")
_BAND_FIGURES = ("share", "positive_rate", "promised_odds", "observed_odds")
_FIXED_TEXTS = {
    "missing": ("missing", "missing or unseen"),
    "other": ("any other", "unseen"),
    "per unit": ("per unit",),
}
# The first letters of a feature's kinds of row, in their order. "p" is for points per unit.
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


def _card(document: _Json) -> PointsTable:
    reader, stored = _reader(_of(dict, document, "inputs")), document["scale"]
    scale = None if stored is None else _scale(stored)
    threshold = _figure(document, "threshold")
    _require(scale is None or math.isnan(threshold), "a scaled card's threshold must be null")
    classes, label = tuple(_list((str, bool, *_NUMBER), document, "classes")), document["pos_label"]
    _require(len(set(classes)) == len(classes) == 2 and label in classes, "pos_label is no class")
    kinds = _NUMBER if scale is None else (int,)
    terms = tuple(_term(each, reader, kinds) for each in _of(list, document, "features"))
    _require(len({term.position for term in terms}) == len(terms), "a feature is listed twice")
    is_linear = {term.is_linear for term in terms}
    _require(is_linear <= {reader.finite_only and scale is None}, "it mixes kinds of card")
    base = kinds[-1](_of(kinds, document, "base"))
    largest = abs(base) + sum(max(abs(row.points) for row in term.rows) for term in terms)
    _require(largest <= (LARGEST_TOTAL if scale else 1e300), "its totals would be too large")
    costs, line = (tuple(map(float, _list(_NUMBER, document, key))) for key in ("costs", "line"))
    _require(len(costs) in (0, 4), "its costs are not four numbers")
    _require(not line or (len(line) == 2 and line[0] > 0), "its line is no slope and shift")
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
        target=_target(_of((dict, NoneType), document, "target")),
        line=(line[0], line[1]) if line else None,
        needs_outcomes=bool(_of((bool, NoneType), document, "needs_outcomes")),
        lacks_empty_rows=bool(_of((bool, NoneType), document, "lacks_empty_rows")),
    )


def _reader(inputs: _Json) -> Reader:
    n_features, names = _of(int, inputs, "n_features"), _list((str,), inputs, "names") or None
    _require(0 < n_features <= MOST_COLUMNS, f"it must have from 1 to {MOST_COLUMNS:,} columns")
    _require(names is None or len(set(names)) == len(names) == n_features, "its names do not fit")
    categories = {}
    for each in _of(list, inputs, "categories"):
        values = _list((str, bool, *_NUMBER), each, "values")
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
    layout = "".join("mnlx"[2 * (k.pass_mark is None) + k.never_cheapest] for k in actions)
    is_ordered = re.fullmatch("(m+lx*)?", layout) and scale.marks == sorted(scale.marks)[::-1]
    _require(is_ordered, "each action but the riskiest needs a pass mark, and these must fall")
    _require(len({each.name for each in actions}) == len(actions), "an action is listed twice")
    _require(scale.marks[0] == scale.pass_mark, "its pass_mark differs from its first action's")
    _require(max(map(abs, scale.marks)) <= LARGEST_TOTAL, "a pass mark is too large")
    return scale


def _figures(stored: _Json) -> Figures | None:
    if stored is None:
        return None
    edges, shares = _list(_NUMBER, stored, "edges"), _list(_NUMBER, stored, "shares")
    are_bands = len(shares) == len(edges) + 1 and edges == sorted(edges) and min(shares) >= 0
    _require(are_bands, "its figures are not the edges and shares of bands")
    return Figures(tuple(edges), tuple(shares), _of((*_NUMBER, NoneType), stored, "gini"))


def _target(stored: _Json) -> Target | None:
    if stored is None:
        return None
    _require(_of(str, stored, "kind") in KINDS, f"its target is none of {KINDS}")
    confidence = _of((float, NoneType), stored, "confidence")
    return Target(stored["kind"], _of(float, stored, "share"), confidence)


def _term(stored: _Json, reader: Reader, kinds: tuple[type, ...]) -> Term:
    name, position = _of(str, stored, "name"), _of(int, stored, "position")
    is_an_input = position in range(reader.n_features)
    # LightGBM stores a name's spaces as underscores.
    is_an_input = is_an_input and reader.label(position) in (name, name.replace(" ", "_"))
    _require(is_an_input, f"{name!r} is not among the inputs at position {position}")
    known = reader.categories.get(position)
    codes = None if known is None else {value: code for code, value in enumerate(known[0])}
    try:
        rows = tuple(_row(each, codes, kinds) for each in _of(list, stored, "rows"))
    except ValueError as error:
        raise ValueError(f"in a row of {name!r}, {error}") from error
    layout = "".join(row.kind[0] for row in rows)
    _require(layout[-1:] in ("m", "p"), f"the last row of {name!r} is not for missing values")
    is_readable = layout[0] in "cso" if codes is not None else layout[0] in "rcop"
    _require(_LAYOUT.fullmatch(layout) and is_readable, f"the rows of {name!r} are out of order")
    listed = [code for row in rows for code in row.codes]
    _require(len(listed) == len(set(listed)), f"a category of {name!r} has two rows")
    if ranges := [row for row in rows if row.kind == "range"]:
        lows, highs = [row.low for row in ranges], [row.high for row in ranges]
        joined = [*lows, math.inf] == [-math.inf, *highs] and highs == sorted(set(highs))
        _require(joined, f"the ranges of {name!r} overlap or leave a gap")
    for row in rows:
        is_true = _says_range(row, row is rows[0]) if row.kind == "range" else _says(row, codes)
        _require(is_true, f"{row.value!r} does not say what its row of {name!r} holds; {_EDIT}")
    typical = _of((*_NUMBER, NoneType), stored, "typical")
    trend, constraint = (_of((str, NoneType), stored, key) for key in ("trend", "constraint"))
    _require(
        {trend, constraint} <= {"increasing", "decreasing", None}, f"{name!r} has an odd trend"
    )
    term = Term(position, name, rows, typical and float(typical), trend, constraint)
    points = np.array([row.points for row in rows if row.kind in ("range", "categories")])
    if trend is None or len(set(points)) < 2 or trend_of(points) == trend:
        return term
    return replace(term, trend=trend_of(points), constraint=None)  # The points were edited.


def _row(stored: _Json, codes: dict[Category, int] | None, kinds: tuple[type, ...]) -> Row:
    kind = _of(str, stored, "kind")
    _require(kind in get_args(Kind)[1:], f"{kind!r} is no kind of row")
    categories = _list(_NUMBER if codes is None else (str, bool, *_NUMBER), stored, "categories")
    _require(bool(categories) == (kind in ("categories", "special")), f"a {kind} row is incomplete")
    if codes is not None:
        _require(codes.keys() >= set(categories), f"{categories} are not all among the inputs")
    return Row(
        kind,
        _of(str, stored, "value"),
        kinds[-1](_of(kinds, stored, "points")),
        _figure(stored, "low"),
        _figure(stored, "high"),
        tuple(categories) or None,
        tuple(categories if codes is None else map(codes.__getitem__, categories)),
        _figure(stored, "share", 0, 1 + 1e-9),
        _figure(stored, "positive_rate", 0, 1 + 1e-9),
        _of((str, NoneType), stored, "note"),
        _of((int, NoneType), stored, "n_rows"),
    )


def _says(row: Row, codes: dict[Category, int] | None) -> bool:
    """Tell whether a row's text, which people review, agrees with the keys that score it."""
    names: Sequence[Category] = row.categories or ()
    if row.kind == "categories":
        return row.value == category_row(dict(enumerate(names)), 0).value
    if row.kind == "special":
        with np.errstate(over="ignore"):
            twin = () if codes is not None else (float(np.float32(names[0])),)
        is_one = tuple(names[1:]) in ((), twin)
        return is_one and row.value == special_row(names, row.codes, codes is None).value
    return row.value in _FIXED_TEXTS[row.kind]


def _says_range(row: Row, is_first: bool) -> bool:
    found = next(filter(None, (each.fullmatch(row.value) for each in _RANGE_TEXTS)), None)
    if found is None:
        return False
    parts = found.groupdict()
    start, end = parts.get("start"), parts.get("end")
    if (start is None) != is_first or (end is None) != (row.high == math.inf):
        return False
    # In "x = 5", the range starts below the number and ends at it.
    return (start is None or _is_bound(row.low, start, "=" in parts.get("from", "="))) and (
        end is None or _is_bound(row.high, end, parts.get("to") == "<")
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
    stored, actual = _of((dict, NoneType), document, "checksums") or {}, checksums(card)
    scale, terms, unedited = card.scale, [], set(_list((str,), stored, "bins"))
    for term, checksum in zip(card.terms, actual["bins"], strict=True):
        bare = (
            replace(row, share=math.nan, positive_rate=math.nan, n_rows=None) for row in term.rows
        )
        terms.append(term if checksum in unedited else replace(term, rows=tuple(bare)))
    if stored.get("decisions") != actual["decisions"]:
        card, scale = replace(card, target=None), scale and replace(scale, changed=None)
    if stored.get("totals") != actual["totals"]:
        card, scale = replace(card, figures=None), scale and replace(scale, bands=())
    return replace(card, terms=tuple(terms), scale=scale)
