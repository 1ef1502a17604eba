"""Write a card as JSON, and read and check one that may have been edited by hand.

docs/reference.md has the keys.
"""

import hashlib
import json
import math
import re
from collections.abc import Hashable, Mapping
from dataclasses import MISSING, asdict, astuple, fields, is_dataclass, replace
from functools import cache
from types import NoneType
from typing import Any, Literal, TypeAlias, get_args, get_origin, get_type_hints

import numpy as np

from boostloss.additive.ensemble import Bound
from boostloss.data.checks import Category
from boostloss.decisions.costs import COST_NAMES
from boostloss.scorecards.bins import Bin, Term, number_for, trend_of
from boostloss.scorecards.reader import Reader
from boostloss.scorecards.scale import LARGEST_TOTAL, Band, Scale
from boostloss.scorecards.table import PointsTable, check_anonymous, with_listed_categories

_Json: TypeAlias = Any  # This is any value that JSON can hold.

_FORMAT = 1
_MOST_BYTES = 20_000_000
_MOST_COLUMNS = 1_000_000
_DEEPEST = 20
_EDIT = "edit a row's 'value' together with its 'low', 'high' or 'categories'"
# These keys may be left out, where their class has a default.
_OPTIONAL = {"low", "high", "share", "positive_rate", "actions", "booleans", "skipped"}
_MAY_BE_INFINITE = {"low", "high", "promised_odds", "observed_odds", "threshold"}
_SHARES = {"share", "shares", "positive_rate", "changed", "confidence"}
_OPTIONAL |= {"needs_outcomes", "lacks_empty_rows"}  # The first files lack these.
_SCALARS = [str, bool, int, float]
_TYPES = {float: [int, float], Category: _SCALARS, Hashable: _SCALARS}  # These JSON types will do.
_hints = cache(get_type_hints)
_TRENDS = {"increasing", "decreasing", None}
_FIXED_TEXTS = {
    "missing": ("missing", "missing or unseen"),
    "other": ("any other", "unseen"),
    "per unit": ("per unit",),
}
# The first letters of a feature's kinds of bin, in their order: ranges or categories, special
# codes, other and missing; or points per unit.
_LAYOUT = re.compile("r+s*m|c*s*o?m|p")
_RANGE = re.compile(r"any number|(?=x)(?:x (>=?) (\S+)(?: and (?=x)|$))?(?:x (<=?) (\S+))?")


def to_json(card: PointsTable) -> str:
    if not all(isinstance(label, str | int | float) for label in card.classes):
        raise ValueError(
            f"JSON cannot hold the classes {list(card.classes)}. Fit with strings or numbers."
        )
    check_anonymous(card)
    card = with_listed_categories(card)
    categories = [
        {"position": position, "values": values}
        for position, (values, _) in card.reader.categories.items()
    ]
    document = {
        "scorecard_format": _FORMAT,
        "classes": card.classes,
        "pos_label": card.pos_label,
        "base": card.base,
        "positive_rate": None if math.isnan(card.positive_rate) else card.positive_rate,
        "threshold": card.threshold if card.scale is None else None,
        "scale": None if card.scale is None else asdict(card.scale),
        "features": [_term_object(term) for term in card.terms],
        "inputs": vars(card.reader) | {"categories": categories},
        "figures": None if card.figures is None else asdict(card.figures),
        "costs": card.costs,
        "row_costs": card.row_costs,
        "target": None if card.target is None else asdict(card.target),
        "line": card.line,
        "needs_outcomes": card.needs_outcomes,
        "lacks_empty_rows": card.lacks_empty_rows,
        "checksums": _checksums(card),
    }
    text = _formatted(_without_infinities(document), "") + "\n"
    if len(text.encode()) > _MOST_BYTES or card.reader.n_features > _MOST_COLUMNS:
        raise ValueError(
            f"A card's file may have {_MOST_BYTES:,} bytes and {_MOST_COLUMNS:,} columns, and "
            "this one would have more. Pickle the card, or use fewer columns and categories."
        )
    return text


def _checksums(card: PointsTable) -> dict[str, str | list[str]]:
    """Fingerprint what the card's figures describe, so that an edit shows which are out of date."""
    bins = []
    for term in card.terms:
        held = [(each.kind, each.low, each.high, each.categories) for each in term.bins]
        bins.append(_checksum(card.pos_label, term.name, held))
    scale = None if card.scale is None else list(map(float, astuple(card.scale)[:3]))
    points = [float(card.base), *(term.points_by_bin.astype(float).tolist() for term in card.terms)]
    totals = _checksum(bins, points, scale)
    marks = card.threshold if card.scale is None else card.scale.marks
    return {"bins": bins, "totals": totals, "decisions": _checksum(totals, marks)}


def _checksum(*values: object) -> str:
    return hashlib.sha256(json.dumps(values).encode()).hexdigest()[:12]


def _term_object(term: Term) -> dict[str, object]:
    bins = [
        {
            name: value
            for name, value in vars(each).items()
            if name != "codes" and value is not None and value == value  # NaN differs from itself.
        }
        for each in term.bins
    ]
    keys = ("name", "position", "typical", "trend", "constraint")
    return {key: getattr(term, key) for key in keys} | {"rows": bins}


def _without_infinities(value: object, key: str = "") -> object:
    """Replace each infinite number by its text, since JSON has no infinity."""
    if isinstance(value, dict):
        return {name: _without_infinities(each, name) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [_without_infinities(each, key) for each in value]
    if isinstance(value, float) and math.isinf(value):
        if key in ("categories", "values"):
            raise ValueError("JSON cannot hold an infinite category. Rename it, and refit.")
        return str(value)
    return value


def _formatted(value: object, indent: str) -> str:
    """Write JSON with each innermost object on one line, so that an edit shows as one line."""
    inner = indent + "  "
    if isinstance(value, dict) and any(map(_holds_objects, value.values())):
        lines = [f"{inner}{json.dumps(key)}: {_formatted(value[key], inner)}" for key in value]
        return "{\n" + ",\n".join(lines) + f"\n{indent}}}"
    if isinstance(value, list) and _holds_objects(value):
        lines = [inner + _formatted(each, inner) for each in value]
        return "[\n" + ",\n".join(lines) + f"\n{indent}]"
    return json.dumps(value, ensure_ascii=False, allow_nan=False)


def _holds_objects(value: object) -> bool:
    return isinstance(value, dict) or (isinstance(value, list) and any(map(_holds_objects, value)))


def from_json(text: str | bytes) -> PointsTable:
    if not isinstance(text, str | bytes):
        raise TypeError(
            f"from_json takes the text that to_json gave, not a {type(text).__name__}. Read a "
            "file first, as in Path('card.json').read_text(encoding='utf-8')."
        )
    try:
        _require(len(text) <= _MOST_BYTES, f"it has more than {_MOST_BYTES:,} bytes")
        text = text.removeprefix("\N{BOM}") if isinstance(text, str) else text
        document = json.loads(text, object_pairs_hook=_object)
        _check_values([document], 0)
        if (version := _of(int, document, "scorecard_format")) == _FORMAT:
            return _without_stale_figures(_card(document), document)
    except KeyError as error:
        raise ValueError(f"This is not a whole scorecard: it lacks the key {error}.") from error
    except (ValueError, TypeError, LookupError, ArithmeticError, RecursionError) as error:
        raise ValueError(f"This is not a scorecard's JSON, or it is damaged: {error}") from error
    raise ValueError(
        f"This scorecard has format {version!r}, and this boostloss reads {_FORMAT}. Upgrade it."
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
        elif isinstance(value, int | float):
            _require(math.isfinite(value), f"{value} is not a finite number")


def _of(hint: Any, stored: _Json, key: str) -> _Json:
    """Return a key's value as the type ``hint``. If it may be None, it may be left out."""
    _require(isinstance(stored, dict), f"{stored!r:.40} stands where an object with {key!r} should")
    return _typed(hint, stored.get(key) if NoneType in get_args(hint) else stored[key], key)


def _typed(hint: Any, value: _Json, key: str) -> _Json:
    """Convert a value to the type ``hint``, or refuse it."""
    options = get_args(hint)
    if NoneType in options:
        return None if value is None else _typed(options[0], value, key)
    if is_dataclass(hint):
        return _record(hint, value)
    if get_origin(hint) is Mapping:
        return {name: _of(options[1], value, name) for name in COST_NAMES}
    if get_origin(hint) in (tuple, list):
        return get_origin(hint)(_typed(options[0], each, key) for each in _typed(list, value, key))
    if get_origin(hint) is Literal:
        _require(value in options, f"its {key!r}, {value!r:.40}, is none of {options}")
        return value
    if hint is float and key in _MAY_BE_INFINITE and value in ("inf", "-inf"):
        return float(value)
    if hint is float and key in _SHARES and type(value) in (int, float):
        _require(0 <= value <= 1 + 1e-9, f"its {key!r} cannot be {value}")
    what = "a whole number" if hint is int else "of the right type"
    _require(type(value) in _TYPES.get(hint, [hint]), f"its {key!r}, {value!r:.40}, is not {what}")
    return float(value) if hint is float else value


def _record(kind: Any, stored: _Json, /, **read: object) -> _Json:
    """Make a dataclass from the keys named as its fields, but for those that are already read."""
    for field in fields(kind):
        may_lack = field.name in _OPTIONAL and field.default is not MISSING
        is_lacking = may_lack and isinstance(stored, dict) and stored.get(field.name) is None
        if field.name not in read and not is_lacking:
            read[field.name] = _of(_hints(kind)[field.name], stored, field.name)
    return kind(**read)


def _card(document: _Json) -> PointsTable:
    reader = _reader(_of(dict, document, "inputs"))
    scale = None if document["scale"] is None else _scale(_of(dict, document, "scale"))
    threshold = _of(float | None, document, "threshold")
    _require(scale is None or threshold is None, "a scaled card's threshold must be null")
    classes = _of(tuple[Category, ...], document, "classes")
    label = document["pos_label"]
    _require(len(set(classes)) == len(classes) == 2 and label in classes, "pos_label is no class")
    points = float if scale is None else int
    terms = tuple(_term(each, reader, points) for each in _of(list, document, "features"))
    _require(len({term.position for term in terms}) == len(terms), "a feature is listed twice")
    is_linear = {term.is_linear for term in terms}
    _require(is_linear <= {reader.finite_only and scale is None}, "it mixes kinds of card")
    base = _of(points, document, "base")
    largest = abs(base) + sum(max(abs(each.points) for each in term.bins) for term in terms)
    _require(largest <= (LARGEST_TOTAL if scale else 1e300), "its totals would be too large")
    card: PointsTable = _record(
        PointsTable,
        document,
        base=base,
        threshold=scale.threshold if scale else threshold,
        classes=classes,
        positive=classes.index(label),
        terms=terms,
        reader=reader,
        scale=scale,
        known=None,
        prepared=None,
    )
    _require(card.costs is None or len(card.costs) == 4, "its costs are not four numbers")
    line = card.line or (1, 0)
    _require(len(line) == 2 and line[0] > 0, "its line is no slope and shift")
    if figures := card.figures:
        _require(list(figures.edges) == sorted(figures.edges), "its figures' edges do not rise")
        _require(len(figures.shares) == len(figures.edges) + 1, "its figures lack a band's share")
    return card


def _reader(inputs: _Json) -> Reader:
    categories = {}
    for each in _of(list, inputs, "categories"):
        values = _of(list[Category], each, "values")
        _require(len(set(values)) == len(values), "a column lists a category twice")
        categories[_of(int, each, "position")] = values, False
    reader: Reader = _record(Reader, inputs, categories=categories)
    width = reader.n_features
    _require(0 < width <= _MOST_COLUMNS, f"it must have from 1 to {_MOST_COLUMNS:,} columns")
    names = reader.names
    _require(names is None or len(set(names)) == len(names) == width, "its names do not fit")
    return reader


def _scale(stored: _Json) -> Scale:
    bands = tuple(
        _record(Band, each, low=_of(int, each, "low"), high=_of(int, each, "high"))
        for each in _of(list, stored, "bands")
    )
    scale: Scale = _record(Scale, stored, bands=bands)
    actions = scale.actions
    _require(scale.odds > 0 and scale.pdo > 0, "odds and pdo must be positive")
    # The marked actions come first, then the riskiest, and then those that are never cheapest.
    n_marked = len(scale.marks)
    found = [(each.pass_mark is not None, each.never_cheapest) for each in actions]
    expected = [(k < n_marked, k > n_marked) for k in range(max(len(actions), n_marked + 1))]
    is_ordered = found in ([], expected) and scale.marks == sorted(scale.marks, reverse=True)
    _require(is_ordered, "each action but the riskiest needs a pass mark, and these must fall")
    _require(len({each.name for each in actions}) == len(actions), "an action is listed twice")
    _require(scale.marks[0] == scale.pass_mark, "its pass_mark differs from its first action's")
    _require(max(map(abs, scale.marks)) <= LARGEST_TOTAL, "a pass mark is too large")
    return scale


def _term(stored: _Json, reader: Reader, points: type) -> Term:
    term: Term = _record(Term, stored, bins=())
    name = term.name
    # LightGBM stores a name's spaces as underscores.
    labels = name, name.replace(" ", "_")
    is_input = term.position in range(reader.n_features) and reader.label(term.position) in labels
    _require(is_input, f"{name!r} is not among the inputs at position {term.position}")
    _require({term.trend, term.constraint} <= _TRENDS, f"{name!r} has an odd trend")
    known = reader.categories.get(term.position)
    codes = None if known is None else {value: code for code, value in enumerate(known[0])}
    try:
        bins = tuple(_bin(each, codes, points) for each in _of(list, stored, "rows"))
    except ValueError as error:
        raise ValueError(f"in a row of {name!r}, {error}") from error
    _check_bins(bins, name, is_numeric=codes is None)
    ordered = np.array([each.points for each in bins if each.kind in ("range", "categories")])
    if term.trend is None or len(set(ordered)) < 2 or trend_of(ordered) == term.trend:
        return replace(term, bins=bins)
    return replace(term, bins=bins, trend=trend_of(ordered), constraint=None)  # It was edited.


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
        is_true = _says(each, is_numeric, is_first=each is bins[0])
        _require(is_true, f"{each.value!r} does not say what its row of {name!r} holds; {_EDIT}")


def _bin(stored: _Json, codes: dict[Category, int] | None, points: type) -> Bin:
    line: Bin = _record(Bin, stored, points=_of(points, stored, "points"), codes=())
    names = line.categories or ()
    has_names = line.kind in ("categories", "special")
    _require(bool(names) == has_names, f"a {line.kind} row is incomplete")
    _require(codes is None or codes.keys() >= set(names), f"{names} are not all among the inputs")
    return replace(line, codes=tuple(number_for(k) if codes is None else codes[k] for k in names))


def _says(line: Bin, is_numeric: bool, *, is_first: bool) -> bool:
    """Tell whether a bin's text, which people review, agrees with the keys that score it."""
    names = line.categories or ()
    if line.kind == "categories":
        return line.value == Bin.of_group(dict(enumerate(names))).value
    if line.kind == "special":
        with np.errstate(over="ignore"):
            in_single = (float(np.float32(line.codes[0])),) if is_numeric else ()
        is_one = tuple(names[1:]) in ((), in_single)
        return is_one and line.value == Bin.of_code(names[0], line.codes, is_numeric).value
    if line.kind == "range":
        return _says_range(line, is_first)
    return line.value in _FIXED_TEXTS[line.kind]


def _says_range(line: Bin, is_first: bool) -> bool:
    # A range may be written in three ways. Each becomes the form "x > 1 and x <= 5".
    text = re.sub(r"^x = (\S+)$", r"\1 <= x <= \1", line.value)
    text = re.sub(r"^(\S+) <(=?) (?=x <)", r"x >\2 \1 and ", text)
    if (found := _RANGE.fullmatch(text)) is None:
        return False
    above, start, below, end = found.groups()
    if (start is None) != is_first or (end is None) != (line.high == math.inf):
        return False
    is_low = start is None or _is_bound(line.low, start, above == ">=")
    return is_low and (end is None or _is_bound(line.high, end, below == "<"))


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
    stored = _of(dict | None, document, "checksums") or {}
    actual = _checksums(card)
    unedited = set(_of(list[str] | None, stored, "bins") or ())
    terms = []
    for term, checksum in zip(card.terms, actual["bins"], strict=True):
        bare = (replace(k, share=math.nan, positive_rate=math.nan, n_rows=None) for k in term.bins)
        terms.append(term if checksum in unedited else replace(term, bins=tuple(bare)))
    if stored.get("decisions") != actual["decisions"]:
        card = replace(card, target=None, scale=card.scale and replace(card.scale, changed=None))
    if stored.get("totals") != actual["totals"]:
        card = replace(card, figures=None, scale=card.scale and replace(card.scale, bands=()))
    return replace(card, terms=tuple(terms))
