"""The data of a scorecard, which scoring, reasons and the exporters all read."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from boostloss._labels import class_indices
from boostloss._validation import as_sample_weight, check_lengths, warn
from boostloss.additive.ensemble import PASS_REFERENCE
from boostloss.scorecards.known import KnownRows
from boostloss.scorecards.reader import Reader
from boostloss.scorecards.scale import Scale
from boostloss.scorecards.terms import Columns, Row, Term


@dataclass(frozen=True, repr=False)
class PointsTable:
    """The base points, each feature's rows of points, and how a total becomes a decision."""

    base: float
    threshold: float | None  # It is in log-odds. None if costs give each row its own cutoff.
    classes: tuple[object, ...]
    positive: int  # The index in ``classes`` of the class that a flagged row is given.
    terms: tuple[Term, ...]
    reader: Reader
    # Older pickles lack the fields below, so they need their defaults.
    scale: Scale | None = None  # None while the points are log-odds.
    known: KnownRows | None = field(default=None, compare=False)
    positive_rate: float = field(default=math.nan, compare=False)
    ignores_weights: bool = False  # Whether typical points are unweighted means of weighted rows.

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


def terms_with_base(card: PointsTable) -> tuple[Term, ...]:
    """Return the terms as they are printed: first one for the base points, then the features."""
    has_shares = card.terms and not math.isnan(card.terms[0].rows[0].share)
    share = 1.0 if has_shares else math.nan
    base = Row("base", "every row", card.base, share=share, positive_rate=card.positive_rate)
    return Term(-1, "(base)", (base,), None), *card.terms


def single_threshold(card: PointsTable) -> float:
    """Return the card's threshold, and refuse a card on which each row has its own."""
    if card.threshold is None:
        raise ValueError(
            "This model's costs differ by row, so no one threshold or pass mark tells a row's "
            "decision. Decide with model.predict(X, fn=amount), and explain with reasons(X, "
            "predicted=model.predict(X, fn=amount)). For one pass mark, fit with one cutoff."
        )
    return card.threshold


def typical_points(card: PointsTable) -> list[float]:
    """Return each term's mean points, from which reasons are measured."""
    typical = [term.typical for term in card.terms if term.typical is not None]
    if len(typical) < len(card.terms):
        raise ValueError(
            "A reason is measured from a feature's typical value, which this linear model "
            f"does not store. {PASS_REFERENCE}"
        )
    if card.ignores_weights:
        warn(
            "This model shows signs of sample weights, but stores only counts of rows, so its "
            "reasons come from unweighted means. Pass the rows and their weights, as in "
            "scorecard(model, reference=X_train, sample_weight=weights)."
        )
    return typical


def count_rows(
    card: PointsTable, columns: Columns, y: ArrayLike | None, sample_weight: ArrayLike | None
) -> KnownRows:
    """Check a user's classes and weights, and count their rows in the card's bins."""
    rows, labels = range(columns.n_rows), None
    if not rows:
        raise ValueError("There are no rows to learn from. Pass some, or leave them out.")
    if y is not None:
        labels = (class_indices(y, np.array(card.classes)) == card.positive).astype(float)
        check_lengths(X=rows, y=labels)
    return KnownRows.of(card.terms, columns, labels, as_sample_weight(sample_weight, rows))


def with_known_rows(card: Card, known: KnownRows) -> Card:
    """Return the card with these rows' counts, and with the shares and rates that they give."""
    terms = known.with_shares_and_rates(card.terms)
    return replace(card, terms=terms, known=known, positive_rate=known.positive_rate)
