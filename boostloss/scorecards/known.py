"""The rows that a card knows: how many fall in each line of its table, and how they turned out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from boostloss._validation import Floats
from boostloss.scorecards.fitting.levels import as_counts, sums_by
from boostloss.scorecards.fitting.points import refined
from boostloss.scorecards.reader import Columns
from boostloss.scorecards.terms import Term


@dataclass(frozen=True, eq=False)
class KnownRows:
    """Rows that get the same line of every feature are one cell. None of their values is kept."""

    places: tuple[NDArray[np.integer], ...]  # For each term, each cell's line.
    counts: Floats  # How many rows each cell is worth, by their sample weights.
    positives: Floats | None  # None if the outcomes are not known.

    @classmethod
    def of(
        cls, terms: Sequence[Term], columns: Columns, y: Floats | None, weight: Floats | None
    ) -> "KnownRows":
        counted = np.arange(columns.n_rows) if weight is None else np.flatnonzero(weight)
        count = np.ones(len(counted)) if weight is None else as_counts(weight[counted])
        cell, places = np.zeros(len(counted), dtype=np.intp), []
        for term in terms:
            own = term.places(columns.at(term.position)[counted])
            places.append(own.astype(np.min_scalar_type(len(term.rows))))
            cell = refined(cell, own)
        member = np.empty(cell.max() + 1, dtype=np.intp)
        member[cell] = np.arange(len(cell))
        positives = None if y is None else sums_by(cell, count * y[counted])
        return cls(tuple(each[member] for each in places), sums_by(cell, count), positives)

    def totals(self, base: float, points: Sequence[Floats]) -> Floats:
        """Each cell's total, from the points of each term's lines."""
        total = np.full(len(self.counts), float(base))
        for own, places in zip(points, self.places, strict=True):
            total += own[places]
        return total

    @property
    def positive_rate(self) -> float:
        return np.nan if self.positives is None else float(self.positives.sum() / self.counts.sum())

    def written_into(self, terms: Sequence[Term]) -> tuple[Term, ...]:
        """The terms with each line's share and positive rate."""
        written = []
        for term, places in zip(terms, self.places, strict=True):
            counts = sums_by(places, self.counts, len(term.rows))
            rates = np.full(len(counts), np.nan)
            if self.positives is not None:
                positives = sums_by(places, self.positives, len(counts))
                np.divide(positives, counts, out=rates, where=counts > 0)
            figures = zip(term.rows, (counts / counts.sum()).tolist(), rates.tolist(), strict=True)
            rows = (replace(row, share=share, positive_rate=rate) for row, share, rate in figures)
            written.append(replace(term, rows=tuple(rows)))
        return tuple(written)
