"""The data of a scorecard, which scoring, reasons and the exporters all read."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias, TypeVar

from boostloss.additive.refusals import PASS_REFERENCE
from boostloss.data.checks import Floats
from boostloss.decisions.thresholds import Target
from boostloss.scorecards.bins import PERSONAL, Term
from boostloss.scorecards.known import Figures, KnownRows
from boostloss.scorecards.reader import Reader
from boostloss.scorecards.scale import Scale

Line: TypeAlias = tuple[float, float]  # A slope and a shift.
# For each pdo and threshold, this holds the base, the scale and the figures that scaling found.
Prepared: TypeAlias = Mapping[tuple[float, float | None], tuple[float, Scale, Figures | None]]


@dataclass(frozen=True, repr=False)
class PointsTable:
    """The base points, each feature's bins, and how a total becomes a decision."""

    base: float
    threshold: float | None  # It is in log-odds. None if the model has no one cutoff.
    classes: tuple[object, ...]
    positive: int  # The index in ``classes`` of the class that a flagged row is given.
    terms: tuple[Term, ...]
    reader: Reader
    # Older pickles lack the fields below, so they need their defaults.
    scale: Scale | None = None  # None while the points are log-odds.
    known: KnownRows | None = field(default=None, compare=False)
    positive_rate: float = field(default=math.nan, compare=False)
    figures: Figures | None = None
    costs: tuple[float, float, float, float] | None = None  # They are fp, fn, tp and tn.
    # With costs that name a column of X, this holds each of the four as a number or a name.
    row_costs: Mapping[str, float | str] | None = field(default=None, compare=False)
    target: Target | None = None  # The threshold was learned to meet this.
    # It turns totals into true log-odds. Without it, scaling fits one to the reference outcomes.
    line: Line | None = None
    needs_outcomes: bool = False  # Whether the odds cannot be trusted unless outcomes show them.
    lacks_empty_rows: bool = False  # Whether hardly any reference row lacked all of its values.
    prepared: Prepared | None = field(default=None, compare=False)

    @property
    def pos_label(self) -> Any:
        return self.classes[self.positive]

    @property
    def pass_mark(self) -> int | None:
        return None if self.scale is None else self.scale.pass_mark

    @property
    def changed(self) -> float | None:
        return None if self.scale is None else self.scale.changed


Card = TypeVar("Card", bound=PointsTable)


def totals_of(card: PointsTable, rows: KnownRows) -> Floats:
    """Return the totals of rows whose bins on this card are known."""
    return rows.totals(card.base, [term.points_by_bin for term in card.terms])


def single_threshold(card: PointsTable) -> float:
    """Return the card's threshold, and refuse a card that has none."""
    if card.threshold is None:
        raise ValueError(
            "This model has no one threshold or pass mark, as its costs differ by row or it was "
            "trained for several actions. With costs by row, decide with model.predict, and "
            "explain with reasons(X, predicted=model.predict(X)). For pass marks, call "
            "scaled(actions=...), or fit with one cutoff."
        )
    return card.threshold


def typical_points(card: PointsTable) -> list[float]:
    """Return each term's mean points, from which reasons are measured."""
    typical = [term.typical for term in card.terms if term.typical is not None]
    if len(typical) < len(card.terms):
        raise ValueError(
            "A reason is measured from a feature's mean points in the training rows, which this "
            f"model does not store. {PASS_REFERENCE} If they had weights, pass sample_weight too."
        )
    return typical


def with_listed_categories(card: Card) -> Card:
    """Forget the categories that no bin lists, which may be many, or be people's names."""
    reader = card.reader
    terms = list(card.terms)
    categories = {}
    for index, term in enumerate(card.terms):
        if term.position not in reader.categories:
            continue
        names, is_ordered = reader.categories[term.position]
        listed = sorted(int(code) for each in term.bins for code in each.codes)
        new = {float(old): code for code, old in enumerate(listed)}
        bins = (replace(each, codes=tuple(new[old] for old in each.codes)) for each in term.bins)
        terms[index] = replace(term, bins=tuple(bins))
        categories[term.position] = [names[code] for code in listed], is_ordered
    skipped = tuple(sorted({*reader.skipped, *reader.categories} - set(categories)))
    reader = replace(reader, categories=categories, skipped=skipped)
    return replace(card, terms=tuple(terms), reader=reader)


def check_anonymous(card: PointsTable) -> None:
    """Refuse to write down a card that could only score by naming the category of a single row."""
    for term in card.terms:
        if any(each.note == PERSONAL for each in term.bins):
            raise ValueError(
                f"The booster gives points to categories of {term.name!r} that only one row had, "
                "so this card would name single people. Write down card.scaled(), which pools them."
            )
