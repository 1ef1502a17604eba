"""A card's tables as pandas frames, whose text stays text in a spreadsheet."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from boostloss.scorecards.bins import PERSONAL, Term, as_cell
from boostloss.scorecards.table import PointsTable, terms_with_base

if TYPE_CHECKING:
    from pandas import DataFrame


def to_frame(card: PointsTable) -> DataFrame:
    """Make the frame that `Scorecard.to_frame` describes."""
    table = of_bins(terms_with_base(card))
    positives = table.share * table.positive_rate / card.positive_rate
    negatives = table.share * (1 - table.positive_rate) / (1 - card.positive_rate)
    # A bin that lacks a class has no finite weight of evidence. By convention it gets 0.
    lacks_class = table.positive_rate.isin([0, 1]) | (table.share == 0)
    table["woe"] = np.log((negatives / positives).mask(lacks_class, 1))
    table["iv"] = ((negatives - positives) * table.woe).mask(lacks_class, 0)
    table.loc[0, ["woe", "iv"]] = math.nan  # This is the base.
    return table


def of_bins(terms: Iterable[Term], columns: list[str] | None = None) -> DataFrame:
    import pandas as pd

    lines = [
        {
            "feature": as_cell(term.name),
            "value": as_cell(each.value),
            "points": each.points,
            "kind": each.kind,
            "low": each.low,
            "high": each.high,
            "categories": None if each.note == PERSONAL else each.categories,
            "trend": term.trend,
            "constraint": term.constraint,
            "share": each.share,
            "positive_rate": each.positive_rate,
            "note": each.note,
            "n_rows": math.nan if each.n_rows is None else each.n_rows,
        }
        for term in terms
        for each in term.bins
    ]
    return pd.DataFrame(lines, columns=columns)


def of_records(records: Iterable[object], columns: list[str] | None = None) -> DataFrame:
    """Make a frame with one line for each of these dataclasses."""
    import pandas as pd

    lines = [{key: as_cell(value) for key, value in vars(each).items()} for each in records]
    return pd.DataFrame(lines, columns=columns)
