"""Turn a feature's values into small whole numbers, between which a card may split.

The codes do not depend on the outcomes, so they are found once for all validation folds.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import NDArray

from boostloss.data.categories import UNKNOWN
from boostloss.data.checks import Category, Floats
from boostloss.scorecards.bins import Bin

USUAL_SHARE = 0.05  # By default, a smaller bin needs overwhelming evidence.
LEAST_SHARE = 0.01  # By default, no bin is smaller.
SLACK = 1 - 1e-12  # A share that is exactly at its minimum must not fail by rounding.
_QUANTILES = np.arange(1, 100) / 100
_OUTERMOST_SHARE = 0.002  # Where small bins are allowed, an edge may cut off so little.
_MOVED_SHARE = 0.005  # A rounder edge may move this share of the rows.
_MOST_DIGITS = 15  # A double holds so many decimal digits.
_LARGEST_ROUNDED = 1e290  # Beyond this, and below its inverse, the powers of ten would overflow.


@dataclass(frozen=True)
class Feature:
    """One column, with the user's settings for it."""

    position: int
    name: str
    categories: list[Category] | None = None  # It is None for a numeric column.
    is_ordered: bool = True  # Otherwise its categories are ranked by their outcomes.
    direction: int | None = None  # It is 1 or -1 if monotone, 0 if free, and None by default.
    min_share: float = LEAST_SHARE  # No bin holds less of the rows.
    usual_share: float = USUAL_SHARE  # A bin that holds less needs overwhelming evidence.
    special_values: tuple[Category, ...] = ()  # These are its special codes, as users write them.
    shared_values: tuple[Category, ...] = ()  # These are special in each column that can hold them.
    special_codes: tuple[tuple[float, ...], ...] = ()  # For each value, the numbers that mean it.
    is_listed: bool = False  # Whether the user says that it holds categories.
    was_text: bool = False  # Whether its numbers were held as text.
    given: tuple[Bin, ...] = ()  # The ranges or groups that the user fixed.
    has_standouts: bool = False  # Whether a rare category's outcomes may earn it its own bin.
    is_forced: bool = False  # Whether it must be on the card.

    @property
    def floor(self) -> float:
        """The least share of a bin, allowing for rounding. No bin may be empty."""
        return max(self.min_share * SLACK, 1e-14)


@dataclass(frozen=True, eq=False)
class Coding:
    """How one feature's values map to codes.

    The ordinary values come first. One code follows for each special code, one for categories that
    are not listed, and one for missing values.
    """

    feature: Feature
    n_ordinary: int
    edges: Floats  # Code i of a number is edges[i - 1] < x <= edges[i].
    by_category: NDArray[np.intp]  # Each category's code.

    @classmethod
    def of(cls, feature: Feature, column: Floats, share: Floats) -> "Coding":
        """Choose the codes from the training values, each of which has this share of the weight."""
        given = feature.given
        special = sum(feature.special_codes, ())
        if feature.categories is None:
            if given:
                edges = np.array([each.high for each in given[:-1]])
            else:
                ordinary = (share > 0) & ~np.isnan(column) & ~np.isin(column, special)
                edges = _round_edges(column[ordinary], share[ordinary], feature.min_share)
            return cls(feature, len(edges) + 1, edges, np.empty(0, np.intp))
        names = range(len(feature.categories))
        groups = [each.codes for each in given] or [(k,) for k in names if k not in special]
        by_category = np.full(len(names), max(len(groups), 1) + len(feature.special_codes))
        for code, group in enumerate(groups):
            by_category[list(map(int, group))] = code
        return cls(feature, max(len(groups), 1), np.empty(0), by_category)

    @property
    def other(self) -> int:
        return self.n_ordinary + len(self.feature.special_codes)

    @property
    def missing(self) -> int:
        return self.other + 1

    def __call__(self, column: Floats) -> NDArray[np.intp]:
        """Return the code of each value in a column that a `Reader` gave."""
        is_missing = np.isnan(column)
        if self.feature.categories is None:
            codes = np.searchsorted(self.edges, column)
        else:
            categories = np.where(is_missing, UNKNOWN, column).astype(np.intp)
            codes = np.append(self.by_category, self.other)[categories]
        for code, variants in enumerate(self.feature.special_codes, self.n_ordinary):
            codes[np.isin(column, variants)] = code
        codes[is_missing] = self.missing
        return codes


def _round_edges(column: Floats, share: Floats, floor: float) -> Floats:
    """Place a round edge near each percentile, and as near to each end as each floor allows."""
    values, below = _distribution(column, share)
    if len(values) < 2:
        return np.empty(0)
    values = _with_finite_ends(values)
    total = below[-1]
    below = below[:-1]  # Gap i lies between values[i] and values[i + 1].
    floors = np.unique([0, _OUTERMOST_SHARE, LEAST_SHARE, USUAL_SHARE, floor]) * SLACK
    firsts = np.searchsorted(below, floors)
    lasts = np.searchsorted(below, total - floors, side="right") - 1
    # The gaps on both sides of a percentile differ much where many rows have one value.
    after = np.minimum(np.searchsorted(below, total * _QUANTILES * SLACK), len(below) - 1)
    before = after[below[after] - below[np.maximum(after - 1, 0)] > _MOVED_SHARE] - 1
    gaps = np.concatenate([firsts[1:], before, after, lasts[1:]])
    gaps = np.unique(np.clip(gaps, 0, len(below) - 1))
    # Rounding must not take an edge below a floor that it meets.
    met = ((firsts[:, None] <= gaps) & (gaps <= lasts[:, None])).sum(axis=0) - 1
    moved = _MOVED_SHARE * total / SLACK
    lowest = np.maximum(np.searchsorted(below, below[gaps] - moved), firsts[met])
    highest = np.minimum(np.searchsorted(below, below[gaps] + moved, side="right") - 1, lasts[met])
    edges = np.sort(_roundest(values[lowest], values[gaps], values[highest + 1], values))
    # Two edges in one gap would leave a range empty.
    return edges[np.unique(np.searchsorted(values, edges, side="right"), return_index=True)[1]]


def _with_finite_ends(values: Floats) -> Floats:
    """Bring infinities to just beyond the other sorted values, so that finite edges part them."""
    finite = values[np.isfinite(values)].tolist() or [0.0]
    lowest = finite[0] - max(abs(finite[0]), 1)
    highest = finite[-1] + max(abs(finite[-1]), 1)
    return np.asarray(np.nan_to_num(np.clip(values, lowest, highest)))


def _distribution(column: Floats, share: Floats) -> tuple[Floats, Floats]:
    """Return the distinct values, and the share of all rows up to each."""
    if len(share) and share.min() == share.max():  # Sorting alone is several times faster.
        values, counts = np.unique(column, return_counts=True)
        return values, np.cumsum(counts) * share[0]
    values, places = np.unique(column, return_inverse=True)
    return values, np.cumsum(np.bincount(places, share), dtype=np.float64)


def _roundest(low: Floats, aim: Floats, high: Floats, values: Floats) -> Floats:
    """In each range low <= edge < high, find the number with the fewest digits nearest ``aim``."""
    edges = np.where((low <= 0) & (high > 0), 0.0, aim)
    size = np.maximum(np.abs(low), np.abs(high))
    left = np.flatnonzero((edges != 0) & (size > 1 / _LARGEST_ROUNDED) & (size < _LARGEST_ROUNDED))
    # For 1,234 this tries the multiples of 5,000, then of 1,000, 500, 100 and so on.
    for digit, multiple in product(range(_MOST_DIGITS), (5, 1)):
        if not len(left):
            break
        exponent = np.floor(np.log10(size[left])) - digit
        # Dividing by an exact power of ten gives the double that the printed number reads as.
        up = multiple * 10 ** np.maximum(exponent, 0)
        down = 10 ** np.maximum(-exponent, 0)
        tried = (np.round(aim[left] * down / up) + np.array([[0], [1], [-1]])) * up / down
        fits = (low[left] <= tried) & (tried < high[left]) & _is_clear(tried, values)
        is_found = fits.any(axis=0)
        edges[left[is_found]] = tried[fits.argmax(axis=0), np.arange(len(left))][is_found]
        left = left[~is_found]
    return edges


def _is_clear(edges: Floats, values: Floats) -> NDArray[np.bool_]:
    """Tell which edges put the column's values on the same side in single and double precision.

    A single-precision 0.1 is a little more than 0.1, and would fail "x <= 0.1" by surprise.
    """
    nearest = values[np.minimum(np.searchsorted(values, edges), len(values) - 1)]
    with np.errstate(over="ignore"):
        single = edges.astype(np.float32)
    is_exposed = (nearest == single) | ((nearest == edges) & (edges % 1 != 0))
    return np.asarray((single <= edges) | ~is_exposed)
