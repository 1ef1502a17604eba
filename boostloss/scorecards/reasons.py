"""Rank the features that speak for each row's decision."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike, NDArray

from boostloss.data.checks import Array, Floats, check_lengths
from boostloss.data.labels import class_indices
from boostloss.decisions.costs import Flags
from boostloss.scorecards.scoring import Scored, choices
from boostloss.scorecards.table import PointsTable, typical_points
from boostloss.scorecards.terms import NO_EFFECT, Term, as_cell

if TYPE_CHECKING:
    from pandas import DataFrame


def _flagged(card: PointsTable, scored: Scored, predicted: ArrayLike | None) -> Flags:
    if predicted is None:
        return choices(card, scored) > 0
    try:
        classes = class_indices(predicted, np.array(card.classes))
    except ValueError as error:
        raise ValueError(
            f"predicted must hold one of the classes {list(card.classes)} for each row, as the "
            "result of model.predict does."
        ) from error
    check_lengths(X=scored.total, predicted=classes)
    return np.asarray(classes == card.positive)


def reasons_for(
    card: PointsTable, scored: Scored, predicted: ArrayLike | None, top: int
) -> DataFrame:
    """Return the frame that `Scorecard.reasons` describes."""
    import pandas as pd

    flagged = _flagged(card, scored, predicted)
    # A line is one value of one feature, as a reason would name it.
    texts: list[object] = []
    points, lines_by_term, owners = [np.empty(0)], [], []
    for index, (term, typical) in enumerate(zip(card.terms, typical_points(card), strict=True)):
        term_texts, term_points, places = _lines(term, scored.values[index], scored.bins[index])
        lines_by_term.append((len(texts), places))
        points.append(term_points - typical)
        texts += term_texts
        owners += [index] * len(term_texts)
    effects = np.concatenate(points)

    # Each line comes twice: for a row that passes, and for one that is flagged. All are put in one
    # order, with the strongest first, so that a row's reasons are its lowest ranks.
    sign = 1 if card.scale is None else -1
    strengths = sign * np.column_stack([-effects, effects]).ravel()
    order = np.argsort(-strengths, kind="stable")
    ranks = np.argsort(order).astype(np.min_scalar_type(len(order)))
    best = np.full((min(top, len(card.terms)), len(flagged)), len(order), ranks.dtype)
    for first, places in lines_by_term:
        rank = ranks[2 * first :].take(2 * places.astype(ranks.dtype) + flagged)
        for kept in best:
            rank, kept[:] = np.maximum(kept, rank), np.minimum(kept, rank)
    best = np.ascontiguousarray(best.T)
    is_reason = best < np.count_nonzero(strengths > NO_EFFECT)
    (rows, places), chosen = np.nonzero(is_reason), best[is_reason].astype(np.intp)

    def column(distinct: list[object], by_rank: Array) -> object:
        return pd.Index(list(map(as_cell, distinct))).array.take(by_rank.take(chosen))

    lines = order // 2
    frame = {
        "row": rows,
        "decision": column([*card.classes], order % 2 ^ (1 - card.positive)),
        "rank": places + 1,
        "feature": column([term.name for term in card.terms], np.array(owners, np.intp)[lines]),
        "value": column(texts, lines),
        "effect": effects[lines].astype(scored.total.dtype).take(chosen),
    }
    return pd.DataFrame(frame, copy=False)


def _lines(
    term: Term, values: Floats | None, bins: NDArray[np.integer]
) -> tuple[list[str], Floats, NDArray[np.integer]]:
    """Return the texts and points of a term's lines, and each row's line.

    A category is named without the others in its group.
    """
    texts, points = [row.value for row in term.rows], term.points_by_row
    if values is None:
        return texts, points, bins
    if term.is_linear:
        distinct, places = np.unique(values, return_inverse=True)
        return [f"x = {number:.7g}" for number in distinct.tolist()], points * distinct, places
    listed = sorted(
        (code, repr(name), row.points)
        for row in term.rows
        if row.kind == "categories" and not row.note
        for code, name in zip(row.codes, row.categories or (), strict=True)
    )
    codes, names, listed_points = zip(*listed, (np.nan, "", 0), strict=True)
    found = np.searchsorted(codes, values)
    places = np.where(np.take(codes, found) == values, len(texts) + found, bins)
    return [*texts, *names], np.append(points, listed_points), places
