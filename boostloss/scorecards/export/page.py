"""A card as one page of tables, for a terminal and for a notebook."""

import math
from collections.abc import Callable
from typing import TypeAlias

from boostloss.evaluation import as_html, as_text
from boostloss.scorecards.scale import Scale
from boostloss.scorecards.table import PointsTable, terms_with_base
from boostloss.scorecards.terms import NEUTRAL, Row

_Section: TypeAlias = tuple[str, list[list[str]]]  # A title and its lines, headings first.

_WIDEST_VALUE = 48  # A longer list of categories goes on in the next line.
_MOST_LINES = 10  # This many lines of categories are shown for one row.


def to_text(card: PointsTable) -> str:
    return "\n\n".join(as_text(*section) for section in _sections(card))


def to_html(card: PointsTable) -> str:
    return "".join(as_html(*section) for section in _sections(card))


def _sections(card: PointsTable) -> list[_Section]:
    title = _title(card)
    if any(row.note == NEUTRAL for term in card.terms for row in term.rows):
        title += ". Neutral points go where too few rows were seen."
    points = title, _points(card)
    return [points] if card.scale is None else [points, _bands(card.scale)]


def points_format(card: PointsTable) -> Callable[[float], str]:
    """Return a function that prints points with as many digits as this card needs."""
    if card.scale is not None:
        return lambda points: f"{points:+.0f}" if points else "0"
    digits = 4
    if any(term.is_linear for term in card.terms):
        # A large base can cancel a large product, such as a year times its points per unit.
        largest = max(abs(card.base), *(abs(term.typical or 0) for term in card.terms), 1)
        digits = 5 + math.ceil(math.log10(largest))
    return lambda points: f"{points:+.{digits}g}"


def percent(share: float) -> str:
    if math.isnan(share):
        return ""
    return "<0.1%" if 0 < share < 0.0005 else f"{share:.1%}"


def _title(card: PointsTable) -> str:
    if card.scale is not None:
        return f"Points. A total below {card.pass_mark} is flagged as class {card.pos_label!r}"
    title = f"Points, in log-odds of class {card.pos_label!r}"
    if card.threshold is not None:
        title += f", which is predicted above a total of {card.threshold:.4g}"
    return title


def _points(card: PointsTable) -> list[list[str]]:
    formatted = points_format(card)
    # A constraint is on the chance of the positive class, which scaled points run against.
    constrained = "constraint" if card.scale is None else "constraint on risk"
    lines = [["feature", "value", "points", "share", "positive rate", constrained, "note"]]
    for term in terms_with_base(card):
        for row in term.rows:
            first, *rest = _wrapped(row)
            figures = [formatted(row.points), percent(row.share), percent(row.positive_rate)]
            constraint = None if row.kind in ("special", "other", "missing") else term.constraint
            note = "neutral" if row.note == NEUTRAL else row.note
            lines.append([term.name, first, *figures, constraint or "", note or ""])
            lines += [["", more, "", "", "", "", ""] for more in rest]
    shown = [column for column in zip(*lines, strict=True) if any(column[1:])]
    return [list(line) for line in zip(*shown, strict=True)]


def _wrapped(row: Row) -> list[str]:
    """Break a long list of categories into lines, and cut a very long one short."""
    if row.kind != "categories" or len(row.value) <= _WIDEST_VALUE:
        return [row.value]
    lines = [""]
    for name in map(repr, row.categories or ()):
        if lines[-1] and len(lines[-1]) + len(name) > _WIDEST_VALUE:
            lines.append("")
        lines[-1] += f"{name}, "
    if len(lines) > _MOST_LINES:
        lines[_MOST_LINES - 1 :] = [f"... ({len(row.categories or ()):,} in all; see to_frame)"]
    return [*(line.rstrip() for line in lines[:-1]), lines[-1].removesuffix(", ")]


def _bands(scale: Scale) -> _Section:
    title = (
        f"{scale.score:g} points are odds of {scale.odds:g} negatives to 1 positive, and "
        f"{scale.pdo:g} more double them. "
    )
    if scale.changed is None:
        title += "How many decisions whole points change is not known."
    else:
        title += f"Whole points change {scale.changed:.2%} of decisions."
    if not scale.bands:
        return title, [["The odds are not checked, as the card knows no outcomes."]]
    lines = [["total", "decision", "share", "positive rate", "promised odds", "observed odds", ""]]
    for band in scale.bands:
        decision = "flag" if band.high < scale.pass_mark else "pass"
        rates = percent(band.share), percent(band.positive_rate)
        odds = _odds(band.promised_odds), _odds(band.observed_odds)
        note = "off the scale" if band.off else ""
        lines.append([f"{band.low} to {band.high}", decision, *rates, *odds, note])
    return title, lines


def _odds(odds: float) -> str:
    if math.isinf(odds):
        return "no positives"
    return f"{odds:,.0f} to 1" if odds >= 100 else f"{odds:.3g} to 1"
