"""Rank the features that speak for each row's decision."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from boostloss.scorecards.table import PointsTable, typical_points
from boostloss.scorecards.terms import NO_EFFECT, Columns

if TYPE_CHECKING:
    from pandas import DataFrame


def reasons_for(
    card: PointsTable, columns: Columns, flagged: NDArray[np.bool_], top: int
) -> DataFrame:
    """Return the frame that `Scorecard.reasons` describes, for rows with these decisions."""
    import pandas as pd

    terms, is_scaled = card.terms, card.pass_mark is not None
    effects = np.empty((columns.n_rows, len(terms)), np.int64 if is_scaled else np.float64)
    for index, (term, typical) in enumerate(zip(terms, typical_points(card), strict=True)):
        effects[:, index] = term.points(columns.at(term.position)) - typical
    # Scaled points fall as the chance of the positive class rises.
    strength = np.where(flagged[:, None] != is_scaled, effects, -effects)
    order = np.argsort(-strength, axis=1, kind="stable")[:, :top]
    rows, ranks = np.nonzero(np.take_along_axis(strength, order, axis=1) > NO_EFFECT)
    chosen = order[rows, ranks]
    values = np.empty(len(rows), dtype=object)
    for index in np.unique(chosen):
        here = chosen == index
        values[here] = terms[index].describe(columns.at(terms[index].position)[rows[here]])
    classes = np.where(flagged[rows], card.positive, 1 - card.positive)
    return pd.DataFrame(
        {
            "row": rows,
            "decision": np.array(card.classes)[classes],
            "rank": ranks + 1,
            "feature": np.array([term.name for term in terms], dtype=object)[chosen],
            "value": values,
            "effect": effects[rows, chosen],
        }
    )
