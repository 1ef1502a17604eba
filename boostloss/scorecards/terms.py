"""The rows of a scorecard, and how one feature's value finds its row."""

import math
from dataclasses import dataclass, replace
from typing import Any, Literal, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from boostloss._validation import Floats, preview

Kind: TypeAlias = Literal["base", "range", "categories", "special", "other", "missing", "per unit"]

UNSEEN = -1.0  # The code of a category that the model does not know.
NO_EFFECT = 1e-9  # An effect this small, in log-odds, is the rounding of a mean.
NEUTRAL = "neutral: too few rows to learn from"
UNTRAINED = "not seen in training"
PERHAPS_UNTRAINED = "perhaps not seen in training"


@dataclass(frozen=True)
class Row:
    kind: Kind
    value: str
    points: float
    low: float = math.nan
    high: float = math.nan
    categories: tuple[Any, ...] | None = None
    codes: tuple[float, ...] = ()  # What the column holds for each of the categories.
    share: float = math.nan
    positive_rate: float = math.nan
    note: str | None = None


@dataclass(frozen=True)
class Term:
    """One feature's rows: ranges or categories, special codes, any other, and missing values.

    A linear feature has one row. Without a row for any other, an unseen category is missing.
    """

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
            places = np.searchsorted([row.high for row in self.rows if row.kind == "range"], column)
            for place, row in enumerate(self.rows):
                if row.kind == "special":
                    places[np.isin(column, row.codes)] = place
        else:
            places = self._places_of_codes(column)
        return np.where(np.isnan(column), len(self.rows) - 1, places)

    @property
    def place_of_unseen(self) -> int:
        kinds = [row.kind for row in self.rows]
        return kinds.index("other" if "other" in kinds else "missing")

    def _places_of_codes(self, column: Floats) -> NDArray[np.intp]:
        codes, found = np.unique(column, return_inverse=True)
        if len(fractions := codes[np.floor(codes) < codes]):
            raise ValueError(
                f"The model reads {self.name!r} as the codes of categories, which are whole "
                f"numbers, but X holds {preview(fractions)}. Check the order of the columns."
            )
        listed = {code: place for place, row in enumerate(self.rows) for code in row.codes}
        other = self.place_of_unseen
        return np.array([listed.get(code, other) for code in codes.tolist()], np.intp)[found]

    def points(self, column: Floats) -> Floats:
        if self.is_linear:
            return self.rows[0].points * column
        return self.points_by_row[self.places(column)]

    @property
    def points_by_row(self) -> Floats:
        return np.array([row.points for row in self.rows])

    def described(self, column: Floats) -> NDArray[np.object_]:
        """Each value in words. A category is named alone, without those that share its points."""
        values, found = np.unique(column, return_inverse=True)
        if self.is_linear:
            return np.array([f"x = {number:.7g}" for number in values.tolist()], object)[found]
        own = {
            code: repr(category)
            for row in self.rows
            if row.kind == "categories"
            for code, category in zip(row.codes, row.categories or (), strict=True)
        }
        places = zip(values.tolist(), self.places(values).tolist(), strict=True)
        texts = [own.get(value, self.rows[place].value) for value, place in places]
        return np.array(texts, dtype=object)[found]

    def count_untrained(self, column: Floats) -> int:
        """How many values get points that a booster never learnt for them."""
        last = self.rows[-1]
        blanks = np.isnan(column).sum() if last.note in (UNTRAINED, PERHAPS_UNTRAINED) else 0
        shares_a_row = self.rows[0].kind == "categories" and self.rows[-2].kind != "other"
        unseen = (column == UNSEEN).sum() if shares_a_row and last.note != NEUTRAL else 0
        return int(blanks + unseen)

    def with_note_on_blanks(self, note: str | None) -> Self:
        return replace(self, rows=(*self.rows[:-1], replace(self.rows[-1], note=note)))

    def centred(self) -> Self:
        """With the typical points taken out of every row, for the base row to hold."""
        assert self.typical is not None
        rows = tuple(replace(row, points=row.points - self.typical) for row in self.rows)
        return replace(self, rows=rows, typical=0.0)


def direction(sign: float) -> str | None:
    return "increasing" if sign > 0 else "decreasing" if sign < 0 else None


def trend_of(points: Floats) -> str | None:
    steps = np.diff(points)
    return direction(int((steps > 0).any()) - int((steps < 0).any()))


def as_typed(number: float) -> str:
    """The shortest text that reads back as this number."""
    return repr(float(number)).removesuffix(".0")
