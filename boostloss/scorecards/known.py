"""A card's reference rows, and the figures that it shows of them.

These are the training rows of a short card, or the rows that were passed as ``reference``.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from boostloss.data.checks import Array, Floats
from boostloss.data.rows import effective_size
from boostloss.scorecards.bins import FEWEST_TO_SHOW, Term, sums_by

N_BANDS = 10


@dataclass(frozen=True, eq=False)
class KnownRows:
    """Each row's bins, weight and outcome. They stay in memory: no pickle or file holds them."""

    places: tuple[NDArray[np.integer], ...]  # For each term, the index of each row's bin.
    counts: Floats  # The sample weights, scaled by `as_counts`.
    positives: Floats | None  # The counts of the positive rows. None if outcomes are not known.
    # How many real rows each stands for. Older pickles lack it, and hold merged rows.
    frequency: Floats | None = None

    @classmethod
    def of(
        cls,
        places: Sequence[NDArray[np.integer]],
        y: Floats | None,
        weight: Floats,
        frequency: Floats | None = None,
    ) -> Self:
        """Keep the rows that have weight."""
        kept = weight > 0
        weight = weight[kept]
        y = None if y is None else y[kept]
        frequency = np.ones(len(weight)) if frequency is None else frequency[kept]
        counts = as_counts(weight, y, frequency)
        positives = None if y is None else counts * y
        return cls(tuple(each[kept] for each in places), counts, positives, frequency)

    @property
    def sizes(self) -> Floats:
        return self.counts if self.frequency is None else self.frequency

    def totals(self, base: float, points: Sequence[Floats]) -> Floats:
        """Return each row's total, given for each term the points of its bins."""
        total = np.full(len(self.counts), float(base))
        for by_bin, places in zip(points, self.places, strict=True):
            total += by_bin.take(places)
        return total

    @property
    def positive_rate(self) -> float:
        if self.positives is None or self.sizes.sum() < FEWEST_TO_SHOW:
            return math.nan
        return float(self.positives.sum() / self.counts.sum())

    def counted(self, term: Term, places: NDArray[np.integer], *, is_filed: bool = True) -> Term:
        """Return the term with the number of rows, the share and the positive rate of each bin.

        On a card that may be filed, subtraction must not give away the rates that are not shown.
        """
        counts = sums_by(places, self.counts, len(term.bins))
        sizes = sums_by(places, self.sizes, len(term.bins))
        is_shown = sizes.round(6) >= FEWEST_TO_SHOW
        rates = np.full(len(counts), np.nan)
        if self.positives is not None:
            # A single hidden row, or a few that are all of the rarer class, count in the rate of
            # the largest bin.
            is_rarer = (self.positives > 0) == (2 * self.positives.sum() <= self.counts.sum())
            is_exposed = round(sizes[~is_shown].sum()) == 1 or is_rarer[~is_shown[places]].all()
            counts_in = np.arange(len(counts))
            if is_filed and is_exposed:
                counts_in[~is_shown] = sizes.argmax()
            positives = sums_by(counts_in[places], self.positives, len(counts))
            np.divide(positives, sums_by(counts_in, counts, len(counts)), out=rates, where=is_shown)
        figures = zip(term.bins, sizes.tolist(), counts / counts.sum(), rates.tolist(), strict=True)
        bins = (
            replace(each, n_rows=round(size), share=float(share), positive_rate=rate)
            for each, size, share, rate in figures
        )
        return replace(term, bins=tuple(bins))


def as_counts(weight: Floats, y: Floats | None, frequency: Floats) -> Floats:
    """Scale weights to the number of unweighted rows that would show the odds as precisely.

    A row counts by its distance from the base rate, so heavy weights on the common class do not
    hide the rare one.
    """
    if np.ptp(weight / frequency) == 0:
        return frequency
    share = weight / weight.sum()
    if y is None or y.min() == y.max():
        return np.asarray(share * effective_size(weight))
    rate = share @ y
    variance_of_rate = (share * (y - rate)) ** 2 @ (1 / frequency)
    return np.asarray(share * rate * (1 - rate) / variance_of_rate)


@dataclass(frozen=True)
class Figures:
    """How the totals of the reference rows are spread, and how well they tell the classes apart."""

    edges: tuple[float, ...]  # These lie between the bands of totals.
    shares: tuple[float, ...]
    gini: float | None  # It is None if the outcomes are not known.


@dataclass(frozen=True, eq=False)
class Tally:
    """Some rows, summed by their distinct totals in rising order."""

    rows: KnownRows
    totals: Floats
    ranks: NDArray[np.intp]  # The index of each row's total.

    @classmethod
    def of(cls, rows: KnownRows, totals: Array) -> Self:
        return cls(rows, *np.unique(totals, return_inverse=True))

    def sums(self, values: Array, starts: NDArray[np.intp] | None = None) -> Floats:
        """Sum a value of each row by total, or by the bands that start at these indices."""
        by_total = sums_by(self.ranks, values)
        return by_total if starts is None else np.add.reduceat(by_total, starts)

    def sums_below(self, values: Array, marks: Array | float) -> Floats:
        """Sum a value of each row over the rows whose total is lower than each mark."""
        below: Floats = np.cumsum([0, *self.sums(values)])
        return below.take(np.searchsorted(self.totals, marks))

    def band_starts(self, n_bands: int, marks: Sequence[float] = ()) -> NDArray[np.intp]:
        """Cut the totals into about equally full bands, and at each mark. No band is tiny."""
        counts = self.sums(self.rows.counts)
        below = np.cumsum([0, *self.sums(self.rows.sizes)])
        middles = (np.cumsum(counts) - counts / 2) / counts.sum()
        equal = np.flatnonzero(np.diff(np.floor(middles * n_bands))) + 1
        starts = [0, len(counts)]
        for start in [*np.searchsorted(self.totals, marks), *equal]:
            if np.abs(below[starts] - below[start]).min() >= FEWEST_TO_SHOW:
                starts.append(start)
        return np.sort(starts)[:-1]

    def separation(self, *, is_scaled: bool) -> tuple[float | None, float | None]:
        """Return Gini and the Kolmogorov-Smirnov statistic. They need rows of both classes."""
        counts = self.rows.counts
        positives = self.rows.positives
        if positives is None or not positives.any() or (positives == counts).all():
            return None, None
        negative = self.sums(counts - positives) / (counts - positives).sum()
        positive = self.sums(positives) / positives.sum()
        gap = np.cumsum(negative - positive)
        gini = positive @ (2 * np.cumsum(negative) - negative) - 1
        return float(-gini if is_scaled else gini), float(np.abs(gap).max())

    def figures(self, marks: Sequence[float], *, is_scaled: bool) -> Figures:
        starts = self.band_starts(N_BANDS, marks)
        edges = (self.totals[starts[1:] - 1] + self.totals[starts[1:]]) / 2
        shares = self.sums(self.rows.counts, starts) / self.rows.counts.sum()
        gini = self.separation(is_scaled=is_scaled)[0]
        return Figures(tuple(edges.tolist()), tuple(shares.tolist()), gini)
