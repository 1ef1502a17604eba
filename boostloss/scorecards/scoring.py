"""Find each row's points and decision, and warn of a feed that has changed."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from boostloss.additive.refusals import PASS_REFERENCE
from boostloss.callers.stack import warn
from boostloss.data.checks import FeaturesLike, Floats, as_sample_weight, check_lengths, preview
from boostloss.data.labels import class_indices
from boostloss.decisions.costs import Flags, check_same_order
from boostloss.scorecards.bins import FEWEST_COMMON, NEUTRAL, PERHAPS_UNTRAINED, Term
from boostloss.scorecards.known import KnownRows, Tally
from boostloss.scorecards.reader import Columns
from boostloss.scorecards.table import Card, PointsTable, single_threshold, totals_of

_FEWEST_TO_WARN = 200  # A smaller batch may well come from one shop, or one kind of applicant.
_COMMON_SHARE = 0.005  # A kind of row was also common in training if it had this share.


@dataclass(frozen=True, eq=False)
class Scored:
    """Some rows, as a card sees them."""

    places: list[NDArray[np.integer]]  # For each term, the index of each row's bin.
    values: list[Floats | None]  # For each term without ranges, the column that was read.
    total: NDArray[Any]  # These are integers on a scaled card.

    @classmethod
    def of(cls, card: PointsTable, columns: Columns) -> "Scored":
        scored = cls([], [], np.full(columns.n_rows, card.base))
        for term in card.terms:
            column = columns.of(term)
            places = term.places(column)
            np.add(scored.total, term.points(column, places), out=scored.total)
            scored.places.append(places.astype(np.min_scalar_type(len(term.bins))))
            scored.values.append(None if term.bins[0].kind == "range" else column)
        return scored


def score(card: PointsTable, X: FeaturesLike) -> Scored:
    """Score a user's rows. Warn of a feature that has gone, and of untrained points."""
    scored = Scored.of(card, card.reader.read(X))
    untrained = {}
    for term, places in zip(card.terms, scored.places, strict=True):
        counts = np.bincount(places, minlength=len(term.bins))
        _warn_if_unknown(term, counts, unknown_bins(card, term))
        if count := counts @ [each.is_untrained for each in term.bins]:
            untrained[term.name] = count
    if untrained:
        is_unsure = any(term.bins[-1].note == PERHAPS_UNTRAINED for term in card.terms)
        warn(
            "X has missing values or unseen categories that the model shows no sign of having "
            f"met in training: {sum(untrained.values()):,}, in {preview(list(untrained))}. They "
            "get the booster's points for those, which may be the feature's safest. Decide with "
            "card.scaled(), which gives them neutral points."
            + (f" XGBoost may have met them. {PASS_REFERENCE}" if is_unsure else "")
        )
    return scored


def unknown_bins(card: PointsTable, term: Term) -> Flags:
    """Tell which bins are for missing values, unlisted categories or codes that were not learnt."""
    if card.reader.zeros_are_missing:  # Most of what this model calls missing is a known 0.
        return np.zeros(len(term.bins), bool)
    kinds = ("missing", "other") if term.position in card.reader.categories else ("missing",)
    is_unlearnt = [each.kind == "special" and each.note == NEUTRAL for each in term.bins]
    return np.logical_or([each.kind in kinds for each in term.bins], is_unlearnt)


def _warn_if_unknown(term: Term, counts: NDArray[np.intp], is_unknown: Flags) -> None:
    """Warn of a large batch in which a feature is known less than half as often as before."""
    usual = is_unknown @ np.array([each.share for each in term.bins])
    if math.isnan(usual):  # Without shares, only the notes show which bins used to be rare.
        usual = 0.0
        is_unknown = is_unknown & [each.note is not None for each in term.bins]
    n_rows = counts.sum()
    n_known = counts[~is_unknown].sum()
    expected = n_rows * (1 - usual)
    if n_rows >= _FEWEST_TO_WARN and expected >= FEWEST_COMMON and n_known < expected / 2:
        warn(
            f"{term.name!r} is missing, or holds a category or a code that is new or rare, in "
            f"{1 - n_known / n_rows:.0%} of these {n_rows:,} rows, against {usual:.0%} before. "
            "Check where the column comes from; card.validate(X) shows what has changed."
        )


def flags_empty_rows(card: PointsTable) -> bool:
    """Tell whether a row without any known value is flagged, as the model never learnt of such."""
    if not card.terms or card.terms[0].is_linear or card.reader.zeros_are_missing:
        return False
    return card.lacks_empty_rows or any(term.bins[-1].note for term in card.terms)


def _is_empty(card: PointsTable, places: Iterable[NDArray[np.integer]], n_rows: int) -> Flags:
    is_empty = np.ones(n_rows, bool)
    for term, places_in_term in zip(card.terms, places, strict=True):
        is_empty &= unknown_bins(card, term).take(places_in_term)
        if not is_empty.any():
            break
    return is_empty


def must_flag(card: PointsTable, places: Iterable[NDArray[np.integer]], n_rows: int) -> Flags:
    """Tell which rows are flagged whatever their total, because nothing is known of them."""
    return _is_empty(card, places, n_rows) if flags_empty_rows(card) else np.zeros(n_rows, bool)


def choices(card: PointsTable, scored: Scored) -> NDArray[np.intp]:
    """Return 0 where a row passes, and otherwise 1 or, if there are actions, its action's index."""
    if card.scale is None:
        failed = (scored.total > single_threshold(card)).astype(np.intp)
    else:
        failed = np.sum([scored.total < mark for mark in card.scale.marks], axis=0)
    return np.maximum(failed, must_flag(card, scored.places, len(failed)))


def read_outcomes(
    card: PointsTable, X: FeaturesLike, y: ArrayLike | None, sample_weight: ArrayLike | None
) -> tuple[Scored, Floats | None, Floats]:
    """Score rows that are to be counted. Return them, labels of 0 and 1, and weights."""
    columns = card.reader.read(X)
    if not columns.n_rows:
        raise ValueError("There are no rows to count. Pass some.")
    check_same_order({"X": X, "y": y, "sample_weight": sample_weight})
    labels = None
    if y is not None:
        labels = (class_indices(y, np.array(card.classes)) == card.positive).astype(float)
        check_lengths(X=range(columns.n_rows), y=labels)
    weight = as_sample_weight(sample_weight, range(columns.n_rows))
    return Scored.of(card, columns), labels, np.ones(columns.n_rows) if weight is None else weight


def with_known_rows(card: Card, known: KnownRows) -> Card:
    """Return an unscaled card with these rows, and with the figures that they give."""
    totals = totals_of(card, known)
    is_empty = _is_empty(card, known.places, len(totals))
    is_rare = known.counts @ is_empty < _COMMON_SHARE * known.counts.sum()
    return replace(
        card,
        terms=tuple(map(known.counted, card.terms, known.places)),
        known=known,
        positive_rate=known.positive_rate,
        figures=Tally.of(known, totals).figures((), is_scaled=False),
        lacks_empty_rows=bool(is_rare and known.sizes @ is_empty < FEWEST_COMMON),
        prepared=None,
    )
