"""The bins of a scorecard, and how one feature's value finds its bin."""

import math
import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from boostloss.additive.ensemble import Bound
from boostloss.data.checks import Array, Category, Floats, preview

Kind: TypeAlias = Literal["base", "range", "categories", "special", "other", "missing", "per unit"]

NO_EFFECT = 1e-9  # An effect below this, in log-odds, is only the rounding error of a mean.
FEWEST_COMMON = 30  # A kind of row was common in training if there were so many.
FEWEST_TO_SHOW = 10  # A card names no category of fewer rows, and gives no rate from fewer.
# These notes on a bin are stored in pickles and card files, so their texts must not change.
NEUTRAL = "neutral: too few rows to learn from"
UNTRAINED = "not seen in training"
PERHAPS_UNTRAINED = "perhaps not seen in training"
PERSONAL = "learnt from single rows"


@dataclass(frozen=True)
class Bin:
    """One line of a card, with its points. `Scorecard.to_frame` describes the fields."""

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

    @classmethod
    def of_ranges(cls, ends: Sequence[Bound], points: Sequence[float]) -> list[Self]:
        """Make the bins of ranges with these sorted upper ends, the last of which is infinite."""
        return [
            cls("range", _range_text(low, high), each, low.last if low else -math.inf, high.last)
            for low, high, each in zip([None, *ends[:-1]], ends, points, strict=True)
        ]

    @classmethod
    def of_edges(cls, edges: Iterable[float]) -> list[Self]:
        """Make the bins, as yet without points, that end at these edges and then at infinity."""
        ends = [Bound(edge, _number_text(edge), strict=False) for edge in [*edges, math.inf]]
        return cls.of_ranges(ends, [0.0] * len(ends))

    @classmethod
    def of_group(cls, names: Mapping[int, Category], points: float = 0.0) -> Self:
        """Make the bin of a group of categories, whose names are given by code."""
        text = ", ".join(map(repr, names.values()))
        return cls("categories", text, points, categories=tuple(names.values()), codes=tuple(names))

    @classmethod
    def of_code(cls, value: Category, codes: tuple[float, ...], is_numeric: bool) -> Self:
        """Make the bin of a special code. A number is listed in each of its precisions."""
        if is_numeric and not isinstance(value, str):
            return cls("special", f"x = {_number_text(value)}", 0.0, categories=codes, codes=codes)
        return cls("special", repr(value), 0.0, categories=(value,), codes=codes)

    @property
    def is_untrained(self) -> bool:
        """Whether it holds a booster's points for values that it may never have met."""
        return self.note in (UNTRAINED, PERHAPS_UNTRAINED)


@dataclass(frozen=True)
class Term:
    """One feature's bins, in this order: ranges or categories, special codes, other, missing.

    A linear feature has one bin. If there is no "other" bin, an unseen category counts as missing.
    """

    position: int
    name: str
    bins: tuple[Bin, ...]
    typical: float | None  # The mean points, if they are known.
    trend: str | None = None
    constraint: str | None = None

    @property
    def is_linear(self) -> bool:
        return self.bins[0].kind == "per unit"

    @property
    def points_by_bin(self) -> Floats:
        return np.array([each.points for each in self.bins])

    @property
    def unseen_place(self) -> int:
        """The index of the bin that an unseen category gets."""
        kinds = [each.kind for each in self.bins]
        return kinds.index("other" if "other" in kinds else "missing")

    @property
    def special_codes(self) -> list[Category]:
        return [k.categories[0] for k in self.bins if k.kind == "special" and k.categories]

    def places(self, column: Floats) -> NDArray[np.intp]:
        """Return the index of each value's bin. All values share the one bin of a linear term."""
        if self.is_linear:
            return np.zeros(len(column), np.intp)
        if edges := [each.high for each in self.bins if each.kind == "range"]:
            places = np.searchsorted(edges, column)
            for place, each in enumerate(self.bins):
                if each.kind == "special":
                    places[np.isin(column, each.codes)] = place
        else:
            places = self._places_of_codes(column)
        places[np.isnan(column)] = len(self.bins) - 1
        return places

    def _places_of_codes(self, column: Floats) -> NDArray[np.intp]:
        if len(fractions := column[np.floor(column) < column]):
            raise ValueError(
                f"The model reads {self.name!r} as the codes of categories, which are whole "
                f"numbers, but X holds {preview(fractions)}. Check the order of the columns."
            )
        listed = [(code, place) for place, each in enumerate(self.bins) for code in each.codes]
        codes, places = np.array([*sorted(listed), (math.inf, self.unseen_place)]).T
        found = np.searchsorted(codes[:-1], column)
        return np.asarray(
            np.where(codes[found] == column, places[found], self.unseen_place), np.intp
        )

    def points(self, column: Floats, places: NDArray[np.integer]) -> Floats:
        return self.bins[0].points * column if self.is_linear else self.points_by_bin.take(places)

    def centred(self) -> Self:
        """Subtract the typical points from every bin. The caller adds them to the base."""
        if not self.typical:
            return self
        bins = tuple(replace(each, points=each.points - self.typical) for each in self.bins)
        return replace(self, bins=bins, typical=0.0)

    def __setstate__(self, state: dict[str, object]) -> None:
        if "rows" in state:  # This is their name in pickles of version 0.3 and earlier.
            state["bins"] = state.pop("rows")
        vars(self).update(state)


def sums_by(group: NDArray[np.integer], values: Array, size: int = 0) -> Floats:
    return np.asarray(np.bincount(group, values, size), dtype=np.float64)


def _range_text(start: Bound | None, end: Bound) -> str:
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


def number_for(code: Category) -> float:
    """Return what stands for a special code in a column of numbers.

    A text such as "NOHIT" gets a number of its own, far from any that data hold.
    """
    return -1e300 - 1e290 * zlib.crc32(ascii(code).encode()) if isinstance(code, str) else code


def direction(sign: float) -> str | None:
    return "increasing" if sign > 0 else "decreasing" if sign < 0 else None


def trend_of(points: Floats) -> str | None:
    """Return the direction of the points, or None if they are flat or go both ways."""
    steps = np.diff(points)
    rises = bool((steps > 0).any())
    falls = bool((steps < 0).any())
    return direction(rises - falls)


def _number_text(number: float) -> str:
    """Return the shortest text that reads back as this number."""
    return repr(float(number)).removesuffix(".0")


def as_cell(value: object) -> object:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    is_text = isinstance(value, str) and len(value) > 1
    return f"'{value}" if is_text and str(value).lstrip()[:1] in tuple("=+-@") else value
