"""Write a card as JSON, with a line for each bin. docs/reference.md has the keys."""

import hashlib
import json
import math
from dataclasses import asdict, astuple

from boostloss.scorecards.bins import Term
from boostloss.scorecards.table import PointsTable, check_anonymous, with_listed_categories

FORMAT = 1
MOST_BYTES = 20_000_000
MOST_COLUMNS = 1_000_000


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
        "scorecard_format": FORMAT,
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
        "checksums": checksums(card),
    }
    text = _formatted(_without_infinities(document), "") + "\n"
    if len(text.encode()) > MOST_BYTES or card.reader.n_features > MOST_COLUMNS:
        raise ValueError(
            f"A card's file may have {MOST_BYTES:,} bytes and {MOST_COLUMNS:,} columns, and "
            "this one would have more. Pickle the card, or use fewer columns and categories."
        )
    return text


def checksums(card: PointsTable) -> dict[str, str | list[str]]:
    """Fingerprint what the card's figures describe, so that an edit shows which are out of date."""
    bins = [
        _checksum(
            card.pos_label,
            term.name,
            [(each.kind, each.low, each.high, each.categories) for each in term.bins],
        )
        for term in card.terms
    ]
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
