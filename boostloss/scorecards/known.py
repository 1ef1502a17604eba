"""The rows that a card knows: how many fall in each of its bins, and how many are positive."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from boostloss._validation import Floats
from boostloss.scorecards.fitting.levels import as_counts, sums_by
from boostloss.scorecards.fitting.points import one_member_of_each, subdivided
from boostloss.scorecards.terms import Columns, Term


@dataclass(frozen=True, eq=False)
class KnownRows:
    """Counts by cell, where a cell holds the rows that share a bin of every feature.

    No value of any feature is kept.
    """

    places: tuple[NDArray[np.integer], ...]  # For each term, the bin of each cell.
    counts: Floats  # How many rows each cell is worth, by their sample weights.
    positives: Floats | None  # None if the outcomes are not known.

    @classmethod
    def of(
        cls, terms: Sequence[Term], columns: Columns, y: Floats | None, weight: Floats | None
    ) -> "KnownRows":
        """Count the rows that have positive weight. ``y`` holds 0 and 1, or is None."""
        counted = np.arange(columns.n_rows) if weight is None else np.flatnonzero(weight)
        count = np.ones(len(counted)) if weight is None else as_counts(weight[counted])
        cell, places = np.zeros(len(counted), dtype=np.intp), []
        for term in terms:
            bins = term.bins(columns.at(term.position)[counted])
            places.append(bins.astype(np.min_scalar_type(len(term.rows))))
            cell = subdivided(cell, bins)
        member = one_member_of_each(cell)
        positives = None if y is None else sums_by(cell, count * y[counted])
        return cls(tuple(each[member] for each in places), sums_by(cell, count), positives)

    def totals(self, base: float, points: Sequence[Floats]) -> Floats:
        """Return each cell's total, given for each term the points of its bins."""
        total = np.full(len(self.counts), float(base))
        for by_bin, bins in zip(points, self.places, strict=True):
            total += by_bin[bins]
        return total

    @property
    def positive_rate(self) -> float:
        return np.nan if self.positives is None else float(self.positives.sum() / self.counts.sum())

    def with_shares_and_rates(self, terms: Sequence[Term]) -> tuple[Term, ...]:
        """Return the terms with the share and the positive rate of each bin filled in."""
        written = []
        for term, bins in zip(terms, self.places, strict=True):
            counts = sums_by(bins, self.counts, len(term.rows))
            rates = np.full(len(counts), np.nan)
            if self.positives is not None:
                positives = sums_by(bins, self.positives, len(counts))
                np.divide(positives, counts, out=rates, where=counts > 0)
            figures = zip(term.rows, (counts / counts.sum()).tolist(), rates.tolist(), strict=True)
            rows = (replace(row, share=share, positive_rate=rate) for row, share, rate in figures)
            written.append(replace(term, rows=tuple(rows)))
        return tuple(written)
