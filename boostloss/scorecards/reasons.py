"""Rank the features that speak for each row's decision."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike, NDArray

from boostloss.data.checks import Array, Floats, check_lengths
from boostloss.data.labels import class_indices
from boostloss.decisions.costs import Flags
from boostloss.scorecards.bins import NO_EFFECT, Term, as_cell
from boostloss.scorecards.scoring import Scored, choices
from boostloss.scorecards.table import PointsTable, typical_points

if TYPE_CHECKING:
    from pandas import DataFrame


def reasons_for(
    card: PointsTable, scored: Scored, predicted: ArrayLike | None, top: int
) -> DataFrame:
    """Return the frame that `Scorecard.reasons` describes."""
    import pandas as pd

    if predicted is None:
        flagged = choices(card, scored) > 0
    else:
        try:
            flagged = class_indices(predicted, np.array(card.classes)) == card.positive
        except ValueError as error:
            raise ValueError(f"predicted must hold one of the classes {card.classes}.") from error
        check_lengths(X=scored.total, predicted=flagged)
    # A line is one value of one feature, as a reason would name it.
    texts: list[object] = []
    features: list[object] = []
    effects_by_term = [np.empty(0)]
    lines_by_term = []
    for index, (term, typical) in enumerate(zip(card.terms, typical_points(card), strict=True)):
        term_texts, points, lines = _lines(term, scored.values[index], scored.places[index])
        lines_by_term.append((len(texts), lines))
        effects_by_term.append(points - typical)
        texts += term_texts
        features += [term.name] * len(term_texts)
    effects = np.concatenate(effects_by_term)

    # Each line comes twice: for a row that passes, and for one that is flagged. All are put in one
    # order, with the strongest first, so that a row's reasons are its lowest ranks.
    towards_flag = effects if card.scale is None else -effects
    strengths = np.column_stack([-towards_flag, towards_flag]).ravel()
    order = np.argsort(-strengths, kind="stable")
    best = _lowest_ranks(order, lines_by_term, flagged, min(top, len(card.terms)))
    is_reason = best < np.count_nonzero(strengths > NO_EFFECT)
    rows, columns = np.nonzero(is_reason)
    chosen = best[is_reason].astype(np.intp)
    line_by_rank, is_flagged_by_rank = np.divmod(order, 2)

    def column(distinct: list[object], by_rank: Array) -> object:
        return pd.Index(list(map(as_cell, distinct))).array.take(by_rank.take(chosen))

    frame = {
        "row": rows,
        "decision": column([card.classes[1 - card.positive], card.pos_label], is_flagged_by_rank),
        "rank": columns + 1,
        "feature": column(features, line_by_rank),
        "value": column(texts, line_by_rank),
        "effect": effects[line_by_rank].astype(scored.total.dtype).take(chosen),
    }
    return pd.DataFrame(frame, copy=False)


def _lowest_ranks(
    order: Array, lines_by_term: list[tuple[int, NDArray[np.integer]]], flagged: Flags, top: int
) -> Array:
    """Return each row's lowest ranks, in rising order. A term comes with its first line's index."""
    ranks = np.argsort(order).astype(np.min_scalar_type(len(order)))
    best = np.full((top, len(flagged)), len(order), ranks.dtype)
    for first, lines in lines_by_term:
        rank = ranks[2 * first :].take(2 * lines.astype(ranks.dtype) + flagged)
        for kept in best:  # This is an insertion sort of all rows at once.
            displaced = np.maximum(kept, rank)
            np.minimum(kept, rank, out=kept)
            rank = displaced
    return np.ascontiguousarray(best.T)


def _lines(
    term: Term, values: Floats | None, places: NDArray[np.integer]
) -> tuple[list[str], Floats, NDArray[np.integer]]:
    """Return the texts and points of a term's lines, and each row's line.

    A category is named without the others in its group.
    """
    texts = [each.value for each in term.bins]
    points = term.points_by_bin
    if values is None:
        return texts, points, places
    if term.is_linear:
        distinct, lines = np.unique(values, return_inverse=True)
        return [f"x = {number:.7g}" for number in distinct.tolist()], points * distinct, lines
    listed = sorted(
        (code, repr(name), each.points)
        for each in term.bins
        if each.kind == "categories" and not each.note
        for code, name in zip(each.codes, each.categories or (), strict=True)
    )
    codes, names, listed_points = zip(*listed, (np.nan, "", 0), strict=True)
    found = np.searchsorted(codes, values)
    lines = np.where(np.take(codes, found) == values, len(texts) + found, places)
    return [*texts, *names], np.append(points, listed_points), lines
