"""A card as JSON, with one line for each row of its table. docs/shipping-a-card.md has the keys."""

from __future__ import annotations

import json
import math
from dataclasses import asdict, fields, replace
from typing import TYPE_CHECKING, Any, get_args

import numpy as np

from boostloss.scorecards.reader import Reader
from boostloss.scorecards.scale import Band, Scale
from boostloss.scorecards.terms import Kind, Row, Term, trend_of

if TYPE_CHECKING:
    from boostloss.scorecards.card import Scorecard

FORMAT = 1
_FIGURES = ("low", "high", "share", "positive_rate")


def to_json(card: Scorecard) -> str:
    if not all(isinstance(label, str | int | float) for label in card._classes):
        raise ValueError(
            f"JSON cannot hold the classes {list(card._classes)}. Fit with strings or numbers."
        )
    reader = card._reader.of_only({term.position for term in card._terms})
    inputs = {field.name: getattr(reader, field.name) for field in fields(reader)}
    inputs["categories"] = [
        {"position": position, "values": values}
        for position, (values, _) in reader.categories.items()
    ]
    document = {
        "scorecard_format": FORMAT,
        "classes": card._classes,
        "pos_label": card.pos_label,
        "base": card.base,
        "positive_rate": None if math.isnan(card._positive_rate) else card._positive_rate,
        "threshold": card.threshold if card._scale is None else None,
        "scale": None if card._scale is None else asdict(card._scale),
        "features": [_of_term(term) for term in card._terms],
        "inputs": inputs,
    }
    return _laid_out(_spelt_out(document), "") + "\n"


def _of_term(term: Term) -> dict[str, Any]:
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


def _spelt_out(value: Any, key: str = "") -> Any:
    """JSON has no infinity."""
    if isinstance(value, dict):
        return {name: _spelt_out(each, name) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [_spelt_out(each, key) for each in value]
    if isinstance(value, float) and math.isinf(value):
        if key in ("categories", "values"):
            raise ValueError("JSON cannot hold an infinite category. Rename it, and refit.")
        return str(value)
    return value


def _laid_out(value: Any, indent: str) -> str:
    """Whatever holds no further objects takes one line, so that a change shows as one line."""
    inner = indent + "  "
    if isinstance(value, dict) and any(map(_holds_objects, value.values())):
        lines = [f"{inner}{json.dumps(key)}: {_laid_out(value[key], inner)}" for key in value]
        return "{\n" + ",\n".join(lines) + f"\n{indent}}}"
    if isinstance(value, list) and _holds_objects(value):
        return "[\n" + ",\n".join(inner + _laid_out(each, inner) for each in value) + f"\n{indent}]"
    return json.dumps(value, ensure_ascii=False, allow_nan=False)


def _holds_objects(value: Any) -> bool:
    return isinstance(value, dict) or (isinstance(value, list) and any(map(_holds_objects, value)))


def fields_from_json(text: str | bytes) -> dict[str, Any]:
    """The arguments of `Scorecard`."""
    if not isinstance(text, str | bytes):
        raise TypeError(
            f"from_json takes the text that to_json gave, not a {type(text).__name__}. Read a "
            "file first, as in Path('card.json').read_text(encoding='utf-8')."
        )
    try:
        document = json.loads(text)
        version = document["scorecard_format"]
        if version == FORMAT:
            return _fields(document)
    except KeyError as error:
        raise ValueError(f"This is not a whole scorecard: it lacks the key {error}.") from error
    except (ValueError, TypeError, IndexError, AttributeError) as error:
        raise ValueError(f"This is not a scorecard's JSON, or it is damaged: {error}") from error
    raise ValueError(
        f"This scorecard has format {version!r}, and this boostloss reads {FORMAT}. Upgrade it."
    )


def _fields(document: dict[str, Any]) -> dict[str, Any]:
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
    return {
        "base": _points(document["base"], scale),
        "threshold": threshold,
        "_classes": classes,
        "_positive": classes.index(document["pos_label"]),
        "_terms": terms,
        "_reader": reader,
        "_scale": scale,
        "_positive_rate": math.nan if rate is None else float(rate),
    }


def _require(condition: bool, problem: str) -> None:
    if not condition:
        raise ValueError(f"{problem}.")


def _scale(stored: dict[str, Any]) -> Scale:
    bands = tuple(
        Band(**band | {key: float(band[key]) for key in ("promised_odds", "observed_odds")})
        for band in stored["bands"]
    )
    score, odds, pdo = (float(stored[key]) for key in ("score", "odds", "pdo"))
    _require(odds > 0 and pdo > 0, "odds and pdo must be positive")
    _require(type(stored["pass_mark"]) is int, "the pass mark is not a whole number")
    return Scale(score, odds, pdo, stored["pass_mark"], stored["changed"], bands)


def _points(points: Any, scale: Scale | None) -> float:
    if scale is not None:
        _require(type(points) is int, f"{points!r} is not a whole number of points")
        return int(points)
    _require(type(points) in (int, float) and math.isfinite(points), f"{points!r} is not points")
    return float(points)


def _term(stored: dict[str, Any], reader: Reader, scale: Scale | None) -> Term:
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
        _require(_says_what_it_holds(row), f"{row.value!r} does not say what its row holds")
    return _without_a_false_trend(term)


def _without_a_false_trend(term: Term) -> Term:
    """Edited points may no longer go the one way that the file says."""
    points = np.array([row.points for row in term.rows if row.kind in ("range", "categories")])
    if term.trend is None or len(set(points)) < 2 or trend_of(points) == term.trend:
        return term
    return replace(term, trend=trend_of(points), constraint=None)


def _says_what_it_holds(row: Row) -> bool:
    """People review the text, and the other keys score, so an edit must change both."""
    if row.kind == "categories":
        return row.value == ", ".join(map(repr, row.categories or ()))
    words = [word for word in row.value.split() if word[-1].isdigit()]
    ends = [row.low, row.high] if row.kind == "range" else row.codes
    # A host may round to single precision before it compares, or take tiny numbers for 0.
    return not (words and ends) or all(
        any(math.isclose(float(word), end, rel_tol=1e-6, abs_tol=1e-30) for end in ends)
        for word in words
    )


def _row(stored: dict[str, Any], codes: dict[Any, int] | None, scale: Scale | None) -> Row:
    _require(stored["kind"] in get_args(Kind), f"{stored['kind']!r} is no kind of row")
    categories = stored.get("categories")
    own = categories or ()
    if codes is not None:
        _require(all(name in codes for name in own), f"{own} are not all among the inputs")
        own = [codes[name] for name in own]
    return Row(
        stored["kind"],
        str(stored["value"]),
        _points(stored["points"], scale),
        categories=None if categories is None else tuple(categories),
        codes=tuple(own),
        note=stored.get("note"),
        **{name: float(stored[name]) for name in _FIGURES if name in stored},
    )
