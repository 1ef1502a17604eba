"""A card's tables: as pandas frames, and as one page for a terminal or a notebook."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from boostloss.evaluation.tables import as_html, as_text
from boostloss.scorecards.bins import NEUTRAL, PERSONAL, Bin, Term, as_cell
from boostloss.scorecards.scale import Band, Scale
from boostloss.scorecards.scoring import flags_empty_rows
from boostloss.scorecards.table import PointsTable

if TYPE_CHECKING:
    from pandas import DataFrame

Section: TypeAlias = tuple[str, list[list[str]]]  # A title and its lines, headings first.

_WIDEST_VALUE = 48  # In a terminal, a longer list of categories goes on in the next line.
_MOST_LINES = 10  # A terminal shows this many lines of categories for one bin.
_COLUMNS = [
    *("feature", "value", "points", "kind", "low", "high", "categories", "trend", "constraint"),
    *("share", "positive_rate", "note", "n_rows"),
]


def to_frame(card: PointsTable) -> DataFrame:
    """Make the frame that `Scorecard.to_frame` describes."""
    table = bins_frame(_with_base(card))
    positives = table.share * table.positive_rate / card.positive_rate
    negatives = table.share * (1 - table.positive_rate) / (1 - card.positive_rate)
    # A bin that lacks a class has no finite weight of evidence. By convention it gets 0.
    lacks_class = table.positive_rate.isin([0, 1]) | (table.share == 0)
    table["woe"] = np.log((negatives / positives).mask(lacks_class, 1))
    table["iv"] = ((negatives - positives) * table.woe).mask(lacks_class, 0)
    table.loc[0, ["woe", "iv"]] = math.nan  # This is the base.
    return table


def _with_base(card: PointsTable) -> tuple[Term, ...]:
    """Return the terms as they are printed: first one for the base points, then the features."""
    share = 1.0 if any(not math.isnan(term.bins[0].share) for term in card.terms) else math.nan
    sizes = (sum(each.n_rows or 0 for each in term.bins) for term in card.terms)
    n_rows = max(sizes, default=0) or None
    rate = card.positive_rate
    base = Bin("base", "every row", card.base, share=share, positive_rate=rate, n_rows=n_rows)
    return Term(-1, "(base)", (base,), None), *card.terms


def bins_frame(terms: Iterable[Term]) -> DataFrame:
    """Make a frame with one line for each bin, which also describes its feature."""
    lines = []
    for term in terms:
        feature = {"feature": term.name, "trend": term.trend, "constraint": term.constraint}
        for each in term.bins:
            categories = None if each.note == PERSONAL else each.categories
            n_rows = math.nan if each.n_rows is None else each.n_rows
            lines.append(vars(each) | feature | {"categories": categories, "n_rows": n_rows})
    return frame_of(lines, _COLUMNS)


def frame_of(lines: Iterable[Mapping[str, object]], columns: list[str] | None = None) -> DataFrame:
    """Make a frame whose text stays text in a spreadsheet."""
    import pandas as pd

    cells = [{key: as_cell(value) for key, value in line.items()} for line in lines]
    return pd.DataFrame(cells, columns=columns)


def to_text(sections: Iterable[Section]) -> str:
    return "\n\n".join(as_text(*section) for section in sections)


def to_html(sections: Iterable[Section]) -> str:
    return "".join(as_html(*section) for section in sections)


def sections_of(card: PointsTable, *, is_html: bool = False) -> list[Section]:
    title = _title(card)
    if any(each.note == NEUTRAL for term in card.terms for each in term.bins):
        title += ". Neutral points go where too few rows were seen."
    sections = [(title, _points(card, is_html))]
    if card.scale is not None:
        sections += [_actions(card.scale)] if card.scale.actions else []
        sections.append(_scale(card.scale))
    if notes := _notes(card):
        sections.append(("Notes", [[note] for note in notes]))
    return sections


def _notes(card: PointsTable) -> list[str]:
    notes = []
    target = card.target
    if card.figures is not None and card.figures.gini is not None:
        notes.append(f"Gini is {card.figures.gini:.3f} in the rows that are counted above.")
    if card.scale is not None and target is not None:
        sure = (
            "on average" if target.confidence is None else f"with confidence={target.confidence:g}"
        )
        notes.append(f"The pass mark keeps {target} {sure}.")
    if card.scale is not None and flags_empty_rows(card):
        notes.append("A row in which no feature is known does not pass, whatever its total.")
    return notes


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


def _points(card: PointsTable, is_html: bool) -> list[list[str]]:
    formatted = points_format(card)
    # A constraint is on the chance of the positive class, which scaled points run against.
    constrained = "constraint" if card.scale is None else "constraint on risk"
    lines = [["feature", "value", "points", "rows", "share", "positive rate", constrained, "note"]]
    for term in _with_base(card):
        for each in term.bins:
            name = "" if is_html and each is not term.bins[0] else term.name
            first, *rest = [each.value] if is_html else _wrapped(each)
            count = "" if each.n_rows is None else f"{each.n_rows:,}"
            rates = percent(each.share), percent(each.positive_rate)
            figures = formatted(each.points), count, *rates
            constraint = None if each.kind in ("special", "other", "missing") else term.constraint
            note = "neutral" if each.note == NEUTRAL else each.note
            lines.append([name, first, *figures, constraint or "", note or ""])
            lines += [["", more, *[""] * 6] for more in rest]
    return without_empty_columns(lines)


def without_empty_columns(lines: list[list[str]]) -> list[list[str]]:
    shown = [column for column in zip(*lines, strict=True) if any(column[1:])]
    return [list(line) for line in zip(*shown, strict=True)] or lines


def _wrapped(group: Bin) -> list[str]:
    """Break a long list of categories into lines, and cut a very long one short."""
    if group.kind != "categories":
        return [group.value]
    ending = f" ... ({len(group.categories or ()):,} in all; see to_frame)"
    return textwrap.wrap(group.value, _WIDEST_VALUE, max_lines=_MOST_LINES, placeholder=ending)


def _actions(scale: Scale) -> Section:
    totals = [f"{scale.marks[0]} or more"]
    for above, mark in pairwise(scale.marks):
        totals.append(
            f"{mark} to {above - 1}" if mark < above else "none: no whole total falls here"
        )
    totals.append(f"below {scale.marks[-1]}")
    totals += ["none: it is never cheapest"] * (len(scale.actions) - len(totals))
    lines = [["action", "total", "cost if negative", "cost if positive"]]
    for action, text in zip(scale.actions, totals, strict=True):
        lines.append([str(action.name), text, f"{action.if_negative:g}", f"{action.if_positive:g}"])
    return "Actions", lines


def _scale(scale: Scale) -> Section:
    title = (
        f"{scale.score:g} points are odds of {scale.odds:g} negatives to 1 positive, and "
        f"{scale.pdo:g} more double them."
    )
    if scale.changed is not None:
        title += f" Whole points change {scale.changed:.2%} of decisions."
    elif not scale.actions:
        title += " How many decisions whole points change is not known."
    if not scale.bands:
        return title, [["The odds are not checked, as the card knows no outcomes."]]
    return title, band_lines(scale.bands, scale)


def band_lines(bands: Sequence[Band], scale: Scale | None) -> list[list[str]]:
    lines = [["total", "decision", "share", "positive rate", "promised odds", "observed odds", ""]]
    for band in bands:
        totals = f"{total_text(band.low)} to {total_text(band.high)}"
        decision = "" if scale is None else _decisions(band, scale)
        rates = percent(band.share), percent(band.positive_rate)
        odds = _odds(band.promised_odds), _odds(band.observed_odds)
        lines.append([totals, decision, *rates, *odds, "off the scale" if band.off else ""])
    return without_empty_columns(lines)


def total_text(total: float) -> str:
    return str(total) if isinstance(total, int) else f"{total:.4g}"


def _decisions(band: Band, scale: Scale) -> str:
    """Name the decisions in a band, which has several if a pass mark lies inside it."""
    names = [str(action.name) for action in scale.actions] or ["pass", "flag"]
    worst, best = (sum(total < mark for mark in scale.marks) for total in (band.low, band.high))
    return " or ".join(reversed(names[best : worst + 1]))


def _odds(odds: float) -> str:
    if math.isinf(odds):
        return "no positives"
    return f"{odds:,.0f} to 1" if odds >= 100 else f"{odds:.3g} to 1"
