"""A card as one page of tables, for a terminal and for a notebook."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeAlias

from boostloss.scorecards.scale import Scale
from boostloss.scorecards.terms import NEUTRAL, Row

if TYPE_CHECKING:
    from boostloss.scorecards.card import Scorecard

Table: TypeAlias = tuple[str, list[list[str]]]  # A title, then the heading and the lines.

_WIDEST_VALUE = 48  # A longer list of categories goes on in the next line.
_MOST_LINES = 10


def tables(card: Scorecard) -> list[Table]:
    title = _title(card)
    if any(row.note == NEUTRAL for term in card._terms for row in term.rows):
        title += ". Neutral points go where too few rows were seen."
    page = [(title, _points(card))]
    if card._scale is not None:
        page.append(_bands(card._scale))
    return page


def points_format(card: Scorecard) -> Callable[[float], str]:
    if card._scale is not None:
        return lambda points: f"{points:+.0f}" if points else "0"
    digits = 4
    if any(term.is_linear for term in card._terms):
        # A large base cancels large products, as of a year and its points, and needs more digits.
        largest = max(abs(card.base), *(abs(term.typical or 0) for term in card._terms), 1)
        digits = 5 + math.ceil(math.log10(largest))
    return lambda points: f"{points:+.{digits}g}"


def percent(share: float) -> str:
    if math.isnan(share):
        return ""
    return "<0.1%" if 0 < share < 0.0005 else f"{share:.1%}"


def _title(card: Scorecard) -> str:
    if card._scale is not None:
        return f"Points. A total below {card.pass_mark} is flagged as class {card.pos_label!r}"
    title = f"Points, in log-odds of class {card.pos_label!r}"
    if card.threshold is not None:
        title += f", which is predicted above a total of {card.threshold:.4g}"
    return title


def _points(card: Scorecard) -> list[list[str]]:
    formatted = points_format(card)
    # A constraint is on the chance of the positive class, which scaled points run against.
    constrained = "constraint" if card._scale is None else "constraint on risk"
    lines = [["feature", "value", "points", "share", "positive rate", constrained, "note"]]
    for term in card._lines():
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


def _bands(scale: Scale) -> Table:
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
        lines.append(
            [
                f"{band.low} to {band.high}",
                "flag" if band.high < scale.pass_mark else "pass",
                percent(band.share),
                percent(band.positive_rate),
                _odds(band.promised_odds),
                _odds(band.observed_odds),
                "off the scale" if band.off else "",
            ]
        )
    return title, lines


def _odds(odds: float) -> str:
    if math.isinf(odds):
        return "no positives"
    return f"{odds:,.0f} to 1" if odds >= 100 else f"{odds:.3g} to 1"
