"""Find each row's points and decision, and refuse to act on what the card cannot read."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from boostloss.additive.ensemble import PASS_REFERENCE
from boostloss.callers.stack import warn
from boostloss.data.checks import (
    Array,
    FeaturesLike,
    Floats,
    as_sample_weight,
    check_lengths,
    preview,
)
from boostloss.data.labels import class_indices
from boostloss.decisions.costs import Flags, check_same_order
from boostloss.scorecards.known import KnownRows, Tally
from boostloss.scorecards.table import Card, PointsTable, single_threshold, totals_of
from boostloss.scorecards.terms import (
    FEWEST_TO_LEARN,
    PERHAPS_UNTRAINED,
    UNTRAINED,
    Columns,
    Term,
)

_LARGE_BATCH = 200
_RARE_SHARE = 0.005


@dataclass(frozen=True, eq=False)
class Scored:
    """Some rows, as a card sees them."""

    bins: list[NDArray[np.integer]]  # For each term, the index of each row's bin.
    values: list[Floats | None]  # For each term without ranges, the column that was read.
    total: Array

    @classmethod
    def of(cls, card: PointsTable, columns: Columns) -> "Scored":
        scored = cls([], [], np.full(columns.n_rows, card.base))
        for term in card.terms:
            column = columns.at(term.position)
            bins = term.bins(column)
            np.add(scored.total, term.points(column, bins), out=scored.total)
            scored.bins.append(bins.astype(np.min_scalar_type(len(term.rows))))
            scored.values.append(None if term.rows[0].kind == "range" else column)
        return scored


def score(card: PointsTable, X: FeaturesLike) -> Scored:
    """Score a user's rows. Refuse a batch that lacks a feature, and warn of untrained points."""
    scored = Scored.of(card, card.reader.read(X))
    untrained = {}
    for term, bins in zip(card.terms, scored.bins, strict=True):
        counts = np.bincount(bins, minlength=len(term.rows))
        _check_is_known(term, counts, unknown_bins(card, term))
        if count := counts @ [row.note in (UNTRAINED, PERHAPS_UNTRAINED) for row in term.rows]:
            untrained[term.name] = count
    if untrained:
        is_unsure = any(term.rows[-1].note == PERHAPS_UNTRAINED for term in card.terms)
        warn(
            "X has missing values or unseen categories that the model shows no sign of having "
            f"met in training: {sum(untrained.values()):,}, in {preview(list(untrained))}. They "
            "get the booster's points for those, which may be the feature's safest. Decide with "
            "card.scaled(), which gives them neutral points."
            + (f" XGBoost may have met them. {PASS_REFERENCE}" if is_unsure else "")
        )
    return scored


def unknown_bins(card: PointsTable, term: Term) -> Flags:
    """Tell which rows are for missing values, unlisted categories or codes that were not learnt."""
    if card.reader.zeros_are_missing:  # Most of what this model calls missing is a known 0.
        return np.zeros(len(term.rows), bool)
    kinds = ("missing", "other") if term.position in card.reader.categories else ("missing",)
    return np.array([row.kind in kinds or row.is_unlearnt_code for row in term.rows])


def _check_is_known(term: Term, counts: Array, is_unknown: Flags) -> None:
    """Refuse a large batch in which a feature is known less than half as often as it used to be."""
    n_rows, usual = counts.sum(), is_unknown @ np.array([row.share for row in term.rows])
    if math.isnan(usual):  # Without shares, only the notes show which rows used to be rare.
        usual, is_unknown = 0.0, is_unknown & [row.note is not None for row in term.rows]
    expected, known = n_rows * (1 - usual), counts[~is_unknown].sum()
    if n_rows >= _LARGE_BATCH and expected >= FEWEST_TO_LEARN and known < expected / 2:
        is_unsure = term.rows[-1].note == PERHAPS_UNTRAINED and math.isnan(term.rows[-1].share)
        raise ValueError(
            f"{term.name!r} is missing, or holds a category or a code that is new or rare, in "
            f"{1 - known / n_rows:.0%} of these {n_rows:,} rows, against {usual:.0%} before. Check "
            "where the column comes from; card.validate(X) shows what has changed. If it is meant "
            f"to be so, score fewer than {_LARGE_BATCH} rows at a time."
            + (f" XGBoost may have met such rows. {PASS_REFERENCE}" if is_unsure else "")
        )


def flags_empty_rows(card: PointsTable) -> bool:
    """Tell whether a row without any known value is flagged, as the model never learnt of such."""
    if not card.terms or card.terms[0].is_linear or card.reader.zeros_are_missing:
        return False
    return card.lacks_empty_rows or any(term.rows[-1].note for term in card.terms)


def _is_empty(card: PointsTable, bins: Iterable[NDArray[np.integer]], n_rows: int) -> Flags:
    is_empty = np.ones(n_rows, bool)
    for term, term_bins in zip(card.terms, bins, strict=True):
        is_empty &= unknown_bins(card, term).take(term_bins)
        if not is_empty.any():
            break
    return is_empty


def must_flag(card: PointsTable, bins: Iterable[NDArray[np.integer]], n_rows: int) -> Flags:
    """Tell which rows are flagged whatever their total, because nothing is known of them."""
    return _is_empty(card, bins, n_rows) if flags_empty_rows(card) else np.zeros(n_rows, bool)


def choices(card: PointsTable, scored: Scored) -> NDArray[np.intp]:
    """Return 0 where a row passes, and otherwise 1 or, if there are actions, its action's place."""
    if card.scale is None:
        failed = (scored.total > single_threshold(card)).astype(np.intp)
    else:
        failed = np.sum([scored.total < mark for mark in card.scale.marks], axis=0)
    return np.maximum(failed, must_flag(card, scored.bins, len(failed)))


def read_outcomes(
    card: PointsTable, X: FeaturesLike, y: ArrayLike | None, sample_weight: ArrayLike | None
) -> tuple[Scored, Floats | None, Floats]:
    """Score rows that are to be counted. Return them, labels of 0 and 1, and weights."""
    columns, labels = card.reader.read(X), None
    if not columns.n_rows:
        raise ValueError("There are no rows to count. Pass some.")
    check_same_order({"X": X, "y": y, "sample_weight": sample_weight})
    if y is not None:
        labels = (class_indices(y, np.array(card.classes)) == card.positive).astype(float)
        check_lengths(X=range(columns.n_rows), y=labels)
    weight = as_sample_weight(sample_weight, range(columns.n_rows))
    return Scored.of(card, columns), labels, np.ones(columns.n_rows) if weight is None else weight


def with_known_rows(card: Card, known: KnownRows) -> Card:
    """Return an unscaled card with these rows, and with the figures that they give."""
    totals = totals_of(card, known)
    is_empty = _is_empty(card, known.places, len(totals))
    is_rare = known.counts @ is_empty < _RARE_SHARE * known.counts.sum()
    return replace(
        card,
        terms=tuple(map(known.counted, card.terms, known.places)),
        known=known,
        positive_rate=known.positive_rate,
        figures=Tally.of(known, totals).figures((), is_scaled=False),
        lacks_empty_rows=bool(is_rare and known.sizes @ is_empty < FEWEST_TO_LEARN),
        prepared=None,
    )
