"""A card's tables as pandas frames, whose text stays text in a spreadsheet."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import TYPE_CHECKING

from boostloss.scorecards.table import PointsTable, terms_with_base
from boostloss.scorecards.terms import PERSONAL, as_cell

if TYPE_CHECKING:
    from pandas import DataFrame


def to_frame(card: PointsTable) -> DataFrame:
    import pandas as pd

    return pd.DataFrame(
        {
            "feature": as_cell(term.name),
            "value": as_cell(row.value),
            "points": row.points,
            "kind": row.kind,
            "low": row.low,
            "high": row.high,
            "categories": None if row.note == PERSONAL else row.categories,
            "trend": term.trend,
            "constraint": term.constraint,
            "share": row.share,
            "positive_rate": row.positive_rate,
            "note": row.note,
            "n_rows": math.nan if row.n_rows is None else row.n_rows,
        }
        for term in terms_with_base(card)
        for row in term.rows
    )


def of_records(records: Iterable[object], columns: list[str] | None = None) -> DataFrame:
    """Make a frame with one line for each of these dataclasses."""
    import pandas as pd

    lines = [{key: as_cell(value) for key, value in vars(each).items()} for each in records]
    return pd.DataFrame(lines, columns=columns)
