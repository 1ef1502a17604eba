"""A card as JSON, with one line for each row of its table. docs/shipping-a-card.md has the keys."""

import json
import math
from dataclasses import asdict, fields, replace
from typing import Any, TypeAlias, get_args

import numpy as np

from boostloss._features import Category
from boostloss.scorecards.reader import Reader
from boostloss.scorecards.scale import Band, Scale
from boostloss.scorecards.table import PointsTable
from boostloss.scorecards.terms import Kind, Row, Term, trend_of

_Object: TypeAlias = dict[str, Any]  # A JSON object.

FORMAT = 1
_FIGURES = ("low", "high", "share", "positive_rate")


def to_json(card: PointsTable) -> str:
    if not all(isinstance(label, str | int | float) for label in card.classes):
        raise ValueError(
            f"JSON cannot hold the classes {list(card.classes)}. Fit with strings or numbers."
        )
    reader = card.reader.restricted_to({term.position for term in card.terms})
    categories = [
        {"position": position, "values": values}
        for position, (values, _) in reader.categories.items()
    ]
    document = {
        "scorecard_format": FORMAT,
        "classes": card.classes,
        "pos_label": card.pos_label,
        "base": card.base,
        "positive_rate": None if math.isnan(card.positive_rate) else card.positive_rate,
        "threshold": card.threshold if card.scale is None else None,
        "scale": None if card.scale is None else asdict(card.scale),
        "features": [_term_object(term) for term in card.terms],
        "inputs": asdict(reader) | {"categories": categories},
    }
    return _formatted(_without_infinities(document), "") + "\n"


def _term_object(term: Term) -> _Object:
    rows = [
        {
            name: value
            for name, value in asdict(row).items()
            if name != "codes" and value is not None and value == value  # NaN differs from itself.
        }
        for row in term.rows
    ]
    keys = ("name", "position", "typical", "trend", "constraint")
    return {key: getattr(term, key) for key in keys} | {"rows": rows}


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
    """Read and check a card's JSON, which may have been edited by hand."""
    if not isinstance(text, str | bytes):
        raise TypeError(
            f"from_json takes the text that to_json gave, not a {type(text).__name__}. Read a "
            "file first, as in Path('card.json').read_text(encoding='utf-8')."
        )
    try:
        document = json.loads(text)
        version = document["scorecard_format"]
        if version == FORMAT:
            return _card(document)
    except KeyError as error:
        raise ValueError(f"This is not a whole scorecard: it lacks the key {error}.") from error
    except (ValueError, TypeError, IndexError, AttributeError) as error:
        raise ValueError(f"This is not a scorecard's JSON, or it is damaged: {error}") from error
    raise ValueError(
        f"This scorecard has format {version!r}, and this boostloss reads {FORMAT}. Upgrade it."
    )


def _card(document: _Object) -> PointsTable:
    inputs = document["inputs"]
    categories = {each["position"]: (each["values"], False) for each in inputs["categories"]}
    settings = {field.name: inputs[field.name] for field in fields(Reader)}
    settings |= {name: tuple(inputs[name]) for name in ("booleans", "skipped")}
    settings["categories"] = categories
    reader = Reader(**settings)
    scale = None if document["scale"] is None else _scale(document["scale"])
    threshold = None if document["threshold"] is None else float(document["threshold"])
    if scale is not None:
        threshold = scale.threshold
    classes, rate = tuple(document["classes"]), document["positive_rate"]
    _require(len(set(classes)) == 2 and document["pos_label"] in classes, "pos_label is no class")
    terms = tuple(_term(each, reader, scale) for each in document["features"])
    _require(len({term.position for term in terms}) == len(terms), "a feature is listed twice")
    base, positive = _points(document["base"], scale), classes.index(document["pos_label"])
    rate = math.nan if rate is None else float(rate)
    return PointsTable(base, threshold, classes, positive, terms, reader, scale, positive_rate=rate)


def _require(condition: bool, problem: str) -> None:
    if not condition:
        raise ValueError(f"{problem}.")


def _scale(stored: _Object) -> Scale:
    bands = tuple(
        Band(**band | {key: float(band[key]) for key in ("promised_odds", "observed_odds")})
        for band in stored["bands"]
    )
    score, odds, pdo = (float(stored[key]) for key in ("score", "odds", "pdo"))
    _require(odds > 0 and pdo > 0, "odds and pdo must be positive")
    _require(type(stored["pass_mark"]) is int, "the pass mark is not a whole number")
    return Scale(score, odds, pdo, stored["pass_mark"], stored["changed"], bands)


def _points(points: float, scale: Scale | None) -> float:
    if scale is not None:
        _require(type(points) is int, f"{points!r} is not a whole number of points")
        return int(points)
    _require(type(points) in (int, float) and math.isfinite(points), f"{points!r} is not points")
    return float(points)


def _term(stored: _Object, reader: Reader, scale: Scale | None) -> Term:
    name, position = stored["name"], stored["position"]
    is_an_input = position in range(reader.n_features)
    # LightGBM stores a name's spaces as underscores.
    is_an_input = is_an_input and reader.labels[position] in (name, name.replace(" ", "_"))
    _require(is_an_input, f"{name!r} is not among the inputs at position {position}")
    known = reader.categories.get(position)
    codes = None if known is None else {value: code for code, value in enumerate(known[0])}
    rows = tuple(_row(each, codes, scale) for each in stored["rows"])
    typical = None if stored["typical"] is None else float(stored["typical"])
    term = Term(position, name, rows, typical, stored["trend"], stored["constraint"])
    if term.is_linear:
        return term
    _require(rows[-1].kind == "missing", f"the last row of {name!r} is not for missing values")
    listed = [code for row in rows for code in row.codes]
    _require(len(listed) == len(set(listed)), f"a category of {name!r} has two rows")
    if ranges := [row for row in rows if row.kind == "range"]:
        lows, highs = [row.low for row in ranges], [row.high for row in ranges]
        in_order = list(rows[: len(ranges)]) == ranges and highs == sorted(set(highs))
        joined = [*lows, math.inf] == [-math.inf, *highs]
        _require(in_order and joined, f"the ranges of {name!r} overlap or leave a gap")
    for row in rows:
        _require(_text_matches(row), f"{row.value!r} does not say what its row holds")
    return _with_checked_trend(term)


def _with_checked_trend(term: Term) -> Term:
    """Correct the trend and drop the constraint if edited points no longer follow the trend."""
    points = np.array([row.points for row in term.rows if row.kind in ("range", "categories")])
    if term.trend is None or len(set(points)) < 2 or trend_of(points) == term.trend:
        return term
    return replace(term, trend=trend_of(points), constraint=None)


def _text_matches(row: Row) -> bool:
    """Tell whether a row's text, which people review, agrees with the keys that score it."""
    if row.kind == "categories":
        return row.value == ", ".join(map(repr, row.categories or ()))
    words = [word for word in row.value.split() if word[-1].isdigit()]
    ends = [row.low, row.high] if row.kind == "range" else row.codes
    # A host may round to single precision before it compares, or take tiny numbers for 0.
    return not (words and ends) or all(
        any(math.isclose(float(word), end, rel_tol=1e-6, abs_tol=1e-30) for end in ends)
        for word in words
    )


def _row(stored: _Object, codes: dict[Category, int] | None, scale: Scale | None) -> Row:
    _require(stored["kind"] in get_args(Kind), f"{stored['kind']!r} is no kind of row")
    categories = stored.get("categories")
    listed = categories or ()
    if codes is not None:
        _require(all(name in codes for name in listed), f"{listed} are not all among the inputs")
        listed = [codes[name] for name in listed]
    return Row(
        stored["kind"],
        str(stored["value"]),
        _points(stored["points"], scale),
        categories=None if categories is None else tuple(categories),
        codes=tuple(listed),
        note=stored.get("note"),
        **{name: float(stored[name]) for name in _FIGURES if name in stored},
    )
