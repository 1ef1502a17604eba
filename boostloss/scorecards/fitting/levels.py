"""Sort each feature's values into at most 255 levels, between which a card may split."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import NDArray

from boostloss._validation import Floats

FEWEST_TO_LEARN = 30  # Fewer missing values, or rows with one special code, get neutral points.
MOST_SPECIAL_CODES = 40  # With the ordinary levels, they must fit in one byte.
_QUANTILES = np.arange(1, 100) / 100
_MOVED_SHARE = 0.005  # A rounder edge may move this share of the rows.
_RARE_SHARE = 0.005  # Categories below this share are pooled, which leaves at most 200.
_RARE_ROWS = 20  # So are unordered categories with fewer rows than this.
_PRIOR_ROWS = 20  # A category's positive rate is shrunk as if it had this many average rows too.
_MOST_REPEATS = 100  # One tiny weight must not make every other row stand for millions.
SLACK = 1 - 1e-12  # A share that is exactly at its minimum must not fail by rounding.


@dataclass(frozen=True)
class Feature:
    """The user's settings for one column."""

    n_categories: int | None = None  # It is None for a numeric column.
    direction: int = 0  # The monotone constraint: 1, -1, or 0 for none.
    special_codes: tuple[tuple[float, ...], ...] = ()  # For each code, the numbers that mean it.


@dataclass(frozen=True, eq=False)
class Levels:
    """How one feature's values map to levels.

    The ordered levels come first. One level follows for each special code, one for missing values,
    and one for unseen categories.
    """

    feature: Feature
    n_ordered: int
    edges: Floats  # Level i of a number is edges[i - 1] < x <= edges[i].
    by_category: NDArray[np.intp]  # Each category's level, or -1 if no row had it.

    @property
    def missing(self) -> int:
        return self.n_ordered + len(self.feature.special_codes)

    @property
    def unseen(self) -> int:
        return self.missing + 1

    @property
    def is_ranked_by_outcome(self) -> bool:
        return self.feature.n_categories is not None and not self.feature.direction

    def of(self, column: Floats) -> NDArray[np.uint8]:
        """Return each value's level. Categories come as their codes, and missing values as NaN."""
        is_missing = np.isnan(column)
        if self.feature.n_categories is None:
            levels = np.searchsorted(self.edges, column)
        else:
            known = np.append(np.where(self.by_category < 0, self.unseen, self.by_category), 0)
            levels = known[np.where(is_missing, -1, column).astype(np.intp)]
        for index, variants in enumerate(self.feature.special_codes):
            levels[np.isin(column, variants)] = self.n_ordered + index
        levels[is_missing] = self.missing
        return levels.astype(np.uint8)


def levels_of(
    feature: Feature, column: Floats, y: Floats, count: Floats, min_share: float
) -> Levels:
    """Choose a feature's levels from its training values.

    ``count`` is how many rows each value stands for, and ``min_share`` the least share of a bin.
    """
    total = float(count.sum())
    ordinary = ~np.isnan(column) & ~np.isin(column, sum(feature.special_codes, ()))
    if not ordinary.all():
        column, y, count = column[ordinary], y[ordinary], count[ordinary]
    if feature.n_categories is None:
        edges = _round_edges(column, count / total, min_share)
        return Levels(feature, len(edges) + 1, edges, np.empty(0, np.intp))
    codes = column.astype(np.intp)
    sizes = sums_by(codes, count, feature.n_categories)
    if feature.direction:
        ranks = _in_given_order(sizes)
    else:
        ranks = _by_positive_rate(sizes, sums_by(codes, count * y, len(sizes)), total)
    return Levels(feature, int(ranks.max(initial=0)) + 1, np.empty(0), ranks)


def _in_given_order(sizes: Floats) -> NDArray[np.intp]:
    """Give ordered categories their levels, pooling rare ones with their neighbours."""
    ranks = np.full(len(sizes), -1)
    seen = sizes[sizes > 0]
    steps = np.floor(np.cumsum(seen) / (_RARE_SHARE * seen.sum()) + 1e-9)
    ranks[sizes > 0] = np.unique(steps, return_inverse=True)[1]
    return ranks


def _by_positive_rate(sizes: Floats, positives: Floats, total: float) -> NDArray[np.intp]:
    """Rank categories by positive rate. Rare ones are pooled, as their rates are mostly noise."""
    ranks, seen = np.full(len(sizes), -1), np.flatnonzero(sizes)
    if not len(seen):
        return ranks
    is_rare = sizes[seen] < max(_RARE_SHARE * total, min(_RARE_ROWS, total / 10)) * SLACK
    pools = np.unique(np.where(is_rare, -1, seen), return_inverse=True)[1]
    prior = _PRIOR_ROWS * positives.sum() / sizes.sum()
    pooled_sizes = np.bincount(pools, sizes[seen])
    rates = (np.bincount(pools, positives[seen]) + prior) / (pooled_sizes + _PRIOR_ROWS)
    ranks[seen] = np.argsort(np.argsort(rates.round(12), kind="stable"))[pools]
    return ranks


def _round_edges(column: Floats, share: Floats, min_share: float) -> Floats:
    """Place a round edge near each percentile, and as near to each end as ``min_share`` allows."""
    values, below = _distribution(column, share)
    if len(values) < 2:
        return np.empty(0)
    total, below = below[-1], below[:-1]  # Gap i lies between values[i] and values[i + 1].
    first = int(np.searchsorted(below, min_share * SLACK))
    last = int(np.searchsorted(below, total - min_share * SLACK, side="right")) - 1
    if first > last:
        return np.empty(0)
    # The gaps on both sides of a percentile differ much where many rows have one value.
    after = np.searchsorted(below, total * _QUANTILES * SLACK)
    before = (
        after[below[np.minimum(after, last)] - below[np.clip(after - 1, 0, last)] > _MOVED_SHARE]
        - 1
    )
    gaps = np.unique(np.clip([first, *before, *after, last], first, last))
    moved = _MOVED_SHARE * total / SLACK
    lowest = np.maximum(np.searchsorted(below, below[gaps] - moved), first)
    highest = np.minimum(np.searchsorted(below, below[gaps] + moved, side="right") - 1, last)
    edges = _roundest(values[lowest], values[gaps], values[highest + 1], values)
    edges = np.sort(edges[np.isfinite(edges)])
    # Two edges in one gap would leave a range empty.
    return edges[np.unique(np.searchsorted(values, edges, side="right"), return_index=True)[1]]


def _distribution(column: Floats, share: Floats) -> tuple[Floats, Floats]:
    """Return the distinct values, and the share of all rows up to each."""
    if len(share) and share.min() == share.max():  # Sorting alone is several times faster.
        values, counts = np.unique(column, return_counts=True)
        return values, np.cumsum(counts) * share[0]
    values, places = np.unique(column, return_inverse=True)
    return values, np.cumsum(np.bincount(places, share), dtype=np.float64)


def _roundest(low: Floats, aim: Floats, high: Floats, values: Floats) -> Floats:
    """In each range low <= edge < high, find the number with the fewest digits nearest ``aim``."""
    low = np.where(np.isinf(low), aim, low)
    high = np.where(np.isinf(high), np.nextafter(aim, np.inf), high)
    edges = np.where((low <= 0) & (high > 0), 0.0, aim)
    size = np.maximum(np.abs(low), np.abs(high))
    open_ = np.flatnonzero((edges != 0) & (size > 1e-290) & (size < 1e290))
    power = np.floor(np.log10(size[open_]))
    for digit, multiple in product(range(15), (5, 1)):
        if not len(open_):
            break
        exponent = power - digit
        # Dividing by an exact power of ten gives the double that the printed number reads as.
        up, down = multiple * 10 ** np.maximum(exponent, 0), 10 ** np.maximum(-exponent, 0)
        nearest = np.round(aim[open_] * down / up)
        is_open = np.ones(len(open_), dtype=bool)
        for step in (0, 1, -1):
            edge = (nearest + step) * up / down
            fits = is_open & (low[open_] <= edge) & (edge < high[open_]) & _is_clear(edge, values)
            edges[open_[fits]] = edge[fits]
            is_open &= ~fits
        open_, power = open_[is_open], power[is_open]
    return edges


def _is_clear(edges: Floats, values: Floats) -> NDArray[np.bool_]:
    """Tell which edges are not rounded up to a value of the column by single precision.

    A single-precision 0.1 is a little more than 0.1, and would fail "x <= 0.1" by surprise.
    """
    following = values[np.minimum(np.searchsorted(values, edges, side="right"), len(values) - 1)]
    with np.errstate(over="ignore"):
        return np.asarray((following <= edges) | (following != edges.astype(np.float32)))


def sums_by(group: NDArray[np.integer], values: Floats, size: int = 0) -> Floats:
    return np.asarray(np.bincount(group, values, size), dtype=np.float64)


def as_counts(weight: Floats) -> Floats:
    """Turn positive weights into the number of rows that each is worth, whatever their scale.

    Small whole multiples of one unit are repeats. Others are worth Kish's effective sample size.
    """
    for least in (1, 2, 3):
        multiples = least * weight / weight.min()
        whole = np.round(multiples)
        if np.abs(multiples - whole).max() < 1e-6 and np.median(whole) <= _MOST_REPEATS:
            return np.asarray(whole)
    relative = weight / weight.max()
    return np.asarray(relative * relative.sum() / (relative @ relative))
