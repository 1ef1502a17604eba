"""Train short cards for the search that also chooses the loss of boosted trees."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from boostloss._rows import Rows
from boostloss._validation import Floats
from boostloss.additive.ensemble import Bound
from boostloss.boosting._derivatives import blended
from boostloss.losses.beta import BetaLoss
from boostloss.scorecards.fitting.levels import Feature, Levels, as_counts, levels_of
from boostloss.scorecards.fitting.points import PointsFit, Sample, bins_of, tabulated
from boostloss.scorecards.fitting.splits import Limits, SplitSearch, can_split, n_splits
from boostloss.scorecards.reader import Reader
from boostloss.scorecards.terms import (
    NEUTRAL,
    Columns,
    Row,
    Term,
    direction,
    number_text,
    range_text,
    total_points,
    trend_of,
)
from boostloss.selection.trainer import Run, Trainer


@dataclass(frozen=True)
class Table:
    base: float
    terms: tuple[Term, ...]
    n_splits: int

    def margin(self, columns: Columns) -> Floats:
        return total_points(self.base, self.terms, columns)


@dataclass(frozen=True, eq=False)
class Binned:
    sample: Sample
    limits: Limits

    @cached_property
    def log_loss_fit(self) -> PointsFit:
        """Every loss starts from it, as a narrow one has no gradient far from its cutoff."""
        search = SplitSearch(self.sample, tabulated(BetaLoss.log_loss()), self.limits)
        return search.improved(search.grown())


@dataclass(frozen=True)
class CardTrainer(Trainer[Table, Binned]):
    reader: Reader
    features: Sequence[Feature]
    limits: Limits

    is_boosted = False

    def data(self, rows: Rows, reference: Binned | None = None) -> Binned:
        columns, weight = self.reader.columns(rows.X), rows.sample_weight
        counted = slice(None) if weight is None or weight.all() else np.flatnonzero(weight)
        y = rows.y[counted]
        count = np.ones(len(y)) if weight is None else as_counts(weight[counted])
        levels, codes = [], []
        for position, feature in enumerate(self.features):
            column = columns.at(position)[counted]
            levels.append(levels_of(feature, column, y, count, self.limits.min_bin_share))
            codes.append(levels[-1].of(column))
        importance = 1.0 if rows.importance is None else rows.importance[counted]
        offset = None if rows.offset is None else rows.offset[counted]
        return Binned(Sample(levels, codes, y, count, count * importance, offset), self.limits)

    def trial(self, data: Binned, run: Run[Binned]) -> tuple[Table, int]:
        candidate, sample, fit = run.candidate, data.sample, data.log_loss_fit
        if candidate.loss != BetaLoss.log_loss():
            loss = tabulated(blended(candidate.loss, candidate.blend))
            search = SplitSearch(sample, loss, self.limits)
            # With few rows near the cutoff, no split would earn its place, and no score be left.
            fit = search.improved(search.refitted(fit.splits, fit), may_shorten=False)
        base = fit.base
        if sample.offset is not None:
            assert candidate.base_score is not None
            base += float(np.log(candidate.base_score / (1 - candidate.base_score)))
        terms = tuple(self._term(position, sample, fit) for position in fit.splits)
        return Table(base, terms, n_splits(fit.splits)), self.rounds

    def final(self, data: Binned, run: Run[Binned], record: str) -> tuple[Table, int]:
        floor = self.limits.min_bin_share
        if not any(can_split(data.sample, each, floor) for each in range(len(self.features))):
            raise ValueError(
                f"No column can be split into bins that each hold min_bin_share={floor:g} of the "
                "rows: each is nearly constant, or nearly all blanks and special codes. Lower "
                "min_bin_share, or add columns."
            )
        return self.trial(data, run)

    def margin(self, model: Table, X: Any, rounds: int | None = None) -> Floats:
        return model.margin(self.reader.columns(X))

    def _term(self, position: int, sample: Sample, fit: PointsFit) -> Term:
        levels, cuts, points = sample.levels[position], fit.splits[position], fit.points[position]
        by_bin = points[[*cuts, levels.n_ordered - 1]].tolist()
        names = self.reader.categories.get(position, (None,))[0]
        if names is None:
            rows = _range_rows(levels.edges[list(cuts)].tolist(), by_bin)
        else:
            rows = _category_rows(levels, cuts, names, by_bin)

        def own_points(level: int, row: Row) -> Row:
            is_learnt = level in sample.estimable[position]
            return replace(row, points=float(points[level]), note=None) if is_learnt else row

        for level, codes in enumerate(levels.feature.special_codes, levels.n_ordered):
            values = codes if names is None else tuple(names[int(code)] for code in codes)
            text = f"x = {number_text(codes[0])}" if names is None else repr(values[0])
            row = Row("special", text, 0.0, categories=values, codes=codes, note=NEUTRAL)
            rows.append(own_points(level, row))
        missing = own_points(levels.missing, Row("missing", "missing", 0.0, note=NEUTRAL))
        if names is not None and missing.note == NEUTRAL:
            missing = replace(missing, value="missing or unseen")
        elif names is not None:
            rows.append(Row("other", "unseen", 0.0, note=NEUTRAL))
        trend = None if levels.is_ranked_by_outcome else trend_of(np.array(by_bin))
        name, constraint = self.reader.labels[position], direction(levels.feature.direction)
        return Term(position, name, (*rows, missing), 0.0, trend, constraint)


def _range_rows(edges: list[float], points: list[float]) -> list[Row]:
    rows, start = [], None
    for edge, own in zip([*edges, np.inf], points, strict=True):
        end = Bound(edge, number_text(edge), strict=False)
        low = -np.inf if start is None else start.last
        rows.append(Row("range", range_text(start, end), own, low, edge))
        start = end
    return rows


def _category_rows(
    levels: Levels, cuts: tuple[int, ...], names: list[Any], points: list[float]
) -> list[Row]:
    bins = np.where(levels.by_category < 0, -1, bins_of(levels, cuts)[levels.by_category])
    rows = []
    for place, own in enumerate(points):
        codes = tuple(np.flatnonzero(bins == place).tolist())
        categories = tuple(names[code] for code in codes)
        text = ", ".join(map(repr, categories))
        rows.append(Row("categories", text, own, categories=categories, codes=codes))
    return rows
