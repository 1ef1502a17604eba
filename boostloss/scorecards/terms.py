"""The rows of a scorecard, and how one feature's value finds its row."""

import math
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from boostloss._validation import Floats, preview


@dataclass(frozen=True)
class Row:
    kind: Literal["base", "range", "categories", "other", "missing", "per unit"]
    value: str
    points: float
    low: float = math.nan
    high: float = math.nan
    categories: tuple[Any, ...] | None = None
    codes: tuple[int, ...] = ()


@dataclass(frozen=True)
class Term:
    """One feature's rows. Unless it is linear, the last one is for missing values."""

    position: int
    name: str
    rows: tuple[Row, ...]
    typical: float | None  # The mean points, if they are known.
    trend: str | None = None
    constraint: str | None = None

    @property
    def is_linear(self) -> bool:
        return self.rows[0].kind == "per unit"

    def places(self, column: Floats) -> NDArray[np.intp]:
        """Each value's row. Categories come as their codes, and missing values as NaN."""
        if self.is_linear:
            return np.zeros(len(column), dtype=np.intp)
        if self.rows[0].kind == "range":
            places = np.searchsorted([row.high for row in self.rows[:-1]], column)
        else:
            places = self._places_of_codes(column)
        return np.where(np.isnan(column), len(self.rows) - 1, places)

    def _places_of_codes(self, column: Floats) -> NDArray[np.intp]:
        codes, found = np.unique(column, return_inverse=True)
        if len(fractions := codes[np.floor(codes) < codes]):
            raise ValueError(
                f"The model reads {self.name!r} as the codes of categories, which are whole "
                f"numbers, but X holds {preview(fractions)}. Check the order of the columns."
            )
        listed = {code: place for place, row in enumerate(self.rows) for code in row.codes}
        other = len(self.rows) - 2
        return np.array([listed.get(code, other) for code in codes.tolist()], np.intp)[found]

    def points(self, column: Floats) -> Floats:
        if self.is_linear:
            return self.rows[0].points * column
        return np.array([row.points for row in self.rows])[self.places(column)]

    def centred(self) -> Self:
        """With the typical points taken out of every row, for the base row to hold."""
        assert self.typical is not None
        rows = tuple(replace(row, points=row.points - self.typical) for row in self.rows)
        return replace(self, rows=rows, typical=0.0)


def direction(sign: float) -> str | None:
    return "increasing" if sign > 0 else "decreasing" if sign < 0 else None
