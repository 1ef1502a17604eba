"""The rows of a scorecard, and how one feature's value finds its row."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from boostloss._features import Category
from boostloss._validation import Floats, preview
from boostloss.additive.ensemble import Bound

Kind: TypeAlias = Literal["base", "range", "categories", "special", "other", "missing", "per unit"]

UNSEEN = -1.0  # The code of a category that the model does not know.
NO_EFFECT = 1e-9  # An effect below this, in log-odds, is only the rounding error of a mean.
# These notes on a row are stored in pickles and card files, so their texts must not change.
NEUTRAL = "neutral: too few rows to learn from"
UNTRAINED = "not seen in training"
PERHAPS_UNTRAINED = "perhaps not seen in training"


@dataclass(frozen=True)
class Columns:
    """The features of some rows, as a card reads them."""

    n_rows: int
    # It returns the column at a position. Categories come as their codes, unseen ones as UNSEEN,
    # and missing values as NaN.
    at: Callable[[int], Floats]


@dataclass(frozen=True)
class Row:
    """One bin of a feature, with its points. `Scorecard.to_frame` describes the fields."""

    kind: Kind
    value: str
    points: float
    low: float = math.nan
    high: float = math.nan
    categories: tuple[Category, ...] | None = None
    codes: tuple[float, ...] = ()  # What the column holds for each of the categories.
    share: float = math.nan
    positive_rate: float = math.nan
    note: str | None = None


@dataclass(frozen=True)
class Term:
    """One feature's rows, in this order: ranges or categories, special codes, other, missing.

    A linear feature has one row. If there is no "other" row, an unseen category counts as missing.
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

    @property
    def points_by_row(self) -> Floats:
        return np.array([row.points for row in self.rows])

    @property
    def unseen_bin(self) -> int:
        """The index of the row that an unseen category gets."""
        kinds = [row.kind for row in self.rows]
        return kinds.index("other" if "other" in kinds else "missing")

    def bins(self, column: Floats) -> NDArray[np.intp]:
        """Return the index of each value's row, for a term that is not linear."""
        if self.rows[0].kind == "range":
            bins = np.searchsorted([row.high for row in self.rows if row.kind == "range"], column)
            for index, row in enumerate(self.rows):
                if row.kind == "special":
                    bins[np.isin(column, row.codes)] = index
        else:
            bins = self._bins_of_codes(column)
        return np.where(np.isnan(column), len(self.rows) - 1, bins)

    def _bins_of_codes(self, column: Floats) -> NDArray[np.intp]:
        codes, found = np.unique(column, return_inverse=True)
        if len(fractions := codes[np.floor(codes) < codes]):
            raise ValueError(
                f"The model reads {self.name!r} as the codes of categories, which are whole "
                f"numbers, but X holds {preview(fractions)}. Check the order of the columns."
            )
        listed = {code: index for index, row in enumerate(self.rows) for code in row.codes}
        other = self.unseen_bin
        return np.array([listed.get(code, other) for code in codes.tolist()], np.intp)[found]

    def points(self, column: Floats) -> Floats:
        if self.is_linear:
            return self.rows[0].points * column
        return self.points_by_row[self.bins(column)]

    def describe(self, column: Floats) -> NDArray[np.object_]:
        """Return each value as text. A category is named without those that share its row."""
        values, found = np.unique(column, return_inverse=True)
        if self.is_linear:
            return np.array([f"x = {number:.7g}" for number in values.tolist()], object)[found]
        names = {
            code: repr(category)
            for row in self.rows
            if row.kind == "categories"
            for code, category in zip(row.codes, row.categories or (), strict=True)
        }
        pairs = zip(values.tolist(), self.bins(values).tolist(), strict=True)
        texts = [names.get(value, self.rows[index].value) for value, index in pairs]
        return np.array(texts, dtype=object)[found]

    def count_untrained(self, column: Floats) -> int:
        """Count the missing values and unseen categories whose points a booster never learnt."""
        note = self.rows[-1].note
        missing = np.isnan(column).sum() if note in (UNTRAINED, PERHAPS_UNTRAINED) else 0
        unseen_is_missing = self.rows[0].kind == "categories" and self.rows[-2].kind != "other"
        unseen = (column == UNSEEN).sum() if unseen_is_missing and note != NEUTRAL else 0
        return int(missing + unseen)

    def centred(self) -> Self:
        """Subtract the typical points from every row. The caller adds them to the base."""
        assert self.typical is not None
        rows = tuple(replace(row, points=row.points - self.typical) for row in self.rows)
        return replace(self, rows=rows, typical=0.0)


def total_points(base: float, terms: Sequence[Term], columns: Columns) -> Floats:
    """Add up the base and each term's points. The totals are integers if the points are."""
    total = np.full(columns.n_rows, base)
    for term in terms:
        total += term.points(columns.at(term.position))
    return total


def range_rows(ends: Sequence[Bound], points: Sequence[float]) -> list[Row]:
    """Make the rows of ranges with these sorted upper ends, the last of which is infinite."""
    return [
        Row("range", range_text(start, end), number, start.last if start else -math.inf, end.last)
        for start, end, number in zip([None, *ends[:-1]], ends, points, strict=True)
    ]


def range_text(start: Bound | None, end: Bound) -> str:
    """Print the range above ``start`` and up to ``end``. The first range has no start."""
    upper = f"x {'<' if end.strict else '<='} {end.text}"
    if start is None:
        return "any number" if end.last == math.inf else upper
    if end.last == math.inf:
        return f"x {'>=' if start.strict else '>'} {start.text}"
    if start.text == end.text:
        return f"x = {end.text}"
    return f"{start.text} {'<=' if start.strict else '<'} {upper}"


def category_row(names: Mapping[int, Category], points: float) -> Row:
    """Make the row of a group of categories, whose names are given by code."""
    text = ", ".join(map(repr, names.values()))
    return Row("categories", text, points, categories=tuple(names.values()), codes=tuple(names))


def direction(sign: float) -> str | None:
    return "increasing" if sign > 0 else "decreasing" if sign < 0 else None


def trend_of(points: Floats) -> str | None:
    """Return the direction of the points, or None if they are flat or go both ways."""
    steps = np.diff(points)
    return direction(int((steps > 0).any()) - int((steps < 0).any()))


def number_text(number: float) -> str:
    """Return the shortest text that reads back as this number."""
    return repr(float(number)).removesuffix(".0")
