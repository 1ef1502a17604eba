"""Add up each feature's trees into the rows of a table."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from boostloss.additive.ensemble import Ensemble, FeatureTrees, Leaf
from boostloss.additive.summary import Summary
from boostloss.data.checks import Category, Floats
from boostloss.scorecards.reader import Reader
from boostloss.scorecards.terms import (
    FEWEST_TO_LEARN,
    PERHAPS_UNTRAINED,
    PERSONAL,
    UNTRAINED,
    Row,
    Term,
    category_row,
    direction,
    range_rows,
    trend_of,
)

_UNLISTED_CODE = 2.0**40  # No split lists this code, so it gets the points of any other category.


def tabulate(
    ensemble: Ensemble, reader: Reader, summary: Summary, *, has_means: bool
) -> tuple[float, tuple[Term, ...]]:
    """Return the base points, and a term for each feature that a tree splits on.

    The summary is more exact than what the trees show of the training rows. Unless they
    ``has_means``, their leaves' weights only serve to centre the points.
    """
    is_certain = ensemble.records_missing or summary.had_missing is not None
    untrained = UNTRAINED if is_certain else PERHAPS_UNTRAINED
    leaves = (tree.value for tree in ensemble.trees if isinstance(tree, Leaf))
    base, terms = sum(leaves, ensemble.intercept), []
    for position, trees in ensemble.by_feature().items():
        saw_missing = any(branch.saw_missing for branch in trees.branches)
        note = None if saw_missing or position in (summary.had_missing or ()) else untrained
        missing = Row("missing", "missing", trees.points([math.nan]).item(), note=note)
        if (names := ensemble.categories.get(position)) is not None:
            single = set(
                (ensemble.rare if summary.single is None else summary.single).get(position, ())
            )
            rows, trend = _named_rows_and_trend(trees, names, single, missing.points)
        else:
            rows, trend = _ranges_and_trend(trees) if trees.bounds else (_code_rows(trees), None)
        mean = summary.typical.get(position, trees.mean())
        constraint = direction(ensemble.constraints.get(position, 0))
        term = Term(position, reader.label(position), (*rows, missing), mean, trend, constraint)
        is_typical = has_means or position in summary.typical
        terms.append(replace(term.centred(), typical=0.0 if is_typical else None))
        base += mean
    return base, tuple(terms)


def _named_rows_and_trend(
    trees: FeatureTrees, names: list[Category], single: set[int], unseen: float
) -> tuple[list[Row], str | None]:
    """Make the rows of categories with names. ``single`` holds the codes of those of one row.

    Those are not listed if they score as an ``unseen`` category does.
    """
    points = trees.points(range(len(names)))
    trend = trend_of(points) if trees.bounds else None  # Only ordered categories are split by size.
    pooled = single.intersection(np.flatnonzero(points == unseen).tolist())
    rows = []
    for is_single in (False, True):
        codes = [k for k in range(len(names)) if k not in pooled and (k in single) == is_single]
        for row in _category_rows(codes, [names[code] for code in codes], points[codes]):
            rows.append(replace(row, value="rare categories", note=PERSONAL) if is_single else row)
    note = None if len(pooled) >= FEWEST_TO_LEARN else UNTRAINED
    return [*rows, Row("other", "any other", unseen, note=note)], trend


def _ranges_and_trend(trees: FeatureTrees) -> tuple[list[Row], str | None]:
    """Merge neighbouring ranges with equal points. Values that count as missing have no trend."""
    ends = trees.range_ends()
    highs = np.array([end.last for end in ends])
    points = trees.points(highs)
    kept = np.flatnonzero(np.append(points[:-1] != points[1:], True))
    is_number = np.ones(len(ends), dtype=bool)
    for below, last in trees.missing_ranges:
        is_number &= (highs <= below.last) | (highs > last.last)
    rows = range_rows([ends[index] for index in kept], points[kept].tolist())
    return rows, trend_of(points[is_number])


def _code_rows(trees: FeatureTrees) -> list[Row]:
    """Make the rows for categories that were given to the host as whole numbers."""
    tests = [branch.test for branch in trees.branches]
    listed = {code for test in tests if isinstance(test, frozenset) for code in test}
    for below, last in trees.missing_ranges:
        if math.isfinite(last.last) and math.floor(last.last) > below.last:
            listed.add(math.floor(last.last))
    codes = sorted(listed)
    other = Row("other", "any other", trees.points([_UNLISTED_CODE]).item())
    return [*_category_rows(codes, codes, trees.points(codes)), other]


def _category_rows(codes: Sequence[int], names: Sequence[Category], points: Floats) -> list[Row]:
    """Make one row for each group of categories that have equal points."""
    groups: dict[float, dict[int, Category]] = defaultdict(dict)
    for code, name, number in zip(codes, names, points.tolist(), strict=True):
        groups[number][code] = name
    return [category_row(group, number) for number, group in groups.items()]
