"""The rows of a scorecard, and how one feature's value finds its row."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from boostloss.additive.ensemble import Bound
from boostloss.data.checks import Array, Category, Floats, preview

Kind: TypeAlias = Literal["base", "range", "categories", "special", "other", "missing", "per unit"]

UNSEEN = -1.0  # The code of a category that the model does not know.
NO_EFFECT = 1e-9  # An effect below this, in log-odds, is only the rounding error of a mean.
FEWEST_TO_LEARN = 30  # Fewer missing values, or rows with one special code, get neutral points.
FEWEST_TO_SHOW = 10  # A card names no category of fewer rows, and gives no rate from fewer.
# These notes on a row are stored in pickles and card files, so their texts must not change.
NEUTRAL = "neutral: too few rows to learn from"
UNTRAINED = "not seen in training"
PERHAPS_UNTRAINED = "perhaps not seen in training"
PERSONAL = "learnt from single rows"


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
    n_rows: int | None = None

    @property
    def is_unlearnt_code(self) -> bool:
        """Whether it is a special code with neutral points, which tells no more than a blank."""
        return self.kind == "special" and self.note == NEUTRAL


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
        """Return the index of each value's row. All values share the one row of a linear term."""
        if self.is_linear:
            return np.zeros(len(column), np.intp)
        if ranges := [row.high for row in self.rows if row.kind == "range"]:
            bins = np.searchsorted(ranges, column)
            for index, row in enumerate(self.rows):
                if row.kind == "special":
                    bins[np.isin(column, row.codes)] = index
        else:
            bins = self._bins_of_codes(column)
        bins[np.isnan(column)] = len(self.rows) - 1
        return bins

    def _bins_of_codes(self, column: Floats) -> NDArray[np.intp]:
        if len(fractions := column[np.floor(column) < column]):
            raise ValueError(
                f"The model reads {self.name!r} as the codes of categories, which are whole "
                f"numbers, but X holds {preview(fractions)}. Check the order of the columns."
            )
        listed = sorted((code, index) for index, row in enumerate(self.rows) for code in row.codes)
        codes, bins = np.array([*listed, (math.inf, self.unseen_bin)]).T
        found = np.searchsorted(codes[:-1], column)
        return np.asarray(np.where(codes[found] == column, bins[found], bins[-1]), np.intp)

    def points(self, column: Floats, bins: NDArray[np.integer]) -> Floats:
        return self.rows[0].points * column if self.is_linear else self.points_by_row.take(bins)

    def centred(self) -> Self:
        """Subtract the typical points from every row. The caller adds them to the base."""
        if not self.typical:
            return self
        rows = tuple(replace(row, points=row.points - self.typical) for row in self.rows)
        return replace(self, rows=rows, typical=0.0)


def sums_by(group: NDArray[np.integer], values: Array, size: int = 0) -> Floats:
    return np.asarray(np.bincount(group, values, size), dtype=np.float64)


def exact_bound(edge: float) -> Bound:
    """Make the end of a range that holds the numbers up to and including ``edge``."""
    return Bound(edge, number_text(edge), strict=False)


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
    lower = f"x {'>=' if start.strict else '>'} {start.text}"
    if end.last == math.inf:
        return lower
    if start.text == end.text:
        return f"x = {end.text}"
    if start.text.startswith("-"):  # A spreadsheet reads a leading minus sign as a formula.
        return f"{lower} and {upper}"
    return f"{start.text} {'<=' if start.strict else '<'} {upper}"


def category_row(names: Mapping[int, Category], points: float) -> Row:
    """Make the row of a group of categories, whose names are given by code."""
    text = ", ".join(map(repr, names.values()))
    return Row("categories", text, points, categories=tuple(names.values()), codes=tuple(names))


def special_row(values: Sequence[Category], codes: Sequence[float], is_number: bool) -> Row:
    """Make the row of a special code, with neutral points. A number may have two spellings."""
    text = f"x = {number_text(codes[0])}" if is_number else repr(values[0])
    return Row("special", text, 0.0, categories=tuple(values), codes=tuple(codes), note=NEUTRAL)


def direction(sign: float) -> str | None:
    return "increasing" if sign > 0 else "decreasing" if sign < 0 else None


def trend_of(points: Floats) -> str | None:
    """Return the direction of the points, or None if they are flat or go both ways."""
    steps = np.diff(points)
    return direction(int((steps > 0).any()) - int((steps < 0).any()))


def number_text(number: float) -> str:
    """Return the shortest text that reads back as this number."""
    return repr(float(number)).removesuffix(".0")


def as_cell(value: object) -> object:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    is_text = isinstance(value, str) and len(value) > 1
    return f"'{value}" if is_text and str(value).lstrip()[:1] in tuple("=+-@") else value
