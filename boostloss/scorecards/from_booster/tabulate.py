"""Add up each feature's trees into the rows of a table."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from boostloss._features import Category
from boostloss._validation import Floats
from boostloss.additive.ensemble import Ensemble, FeatureTrees, Leaf
from boostloss.scorecards.terms import (
    PERHAPS_UNTRAINED,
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
    ensemble: Ensemble,
    names: Sequence[str],
    had_missing: set[int] | None,
    typical: Mapping[int, float],
) -> tuple[float, tuple[Term, ...]]:
    """Return the base points, and a term for each feature that a tree splits on.

    ``had_missing`` and ``typical`` come from `read_summary`. They are more exact than what the
    trees show of the training rows.
    """
    is_certain = ensemble.records_missing or had_missing is not None
    untrained = UNTRAINED if is_certain else PERHAPS_UNTRAINED
    terms = []
    for position, trees in ensemble.by_feature().items():
        rows, trend = _rows_and_trend(trees, ensemble.categories.get(position))
        saw_missing = any(branch.saw_missing for branch in trees.branches)
        note = None if saw_missing or position in (had_missing or ()) else untrained
        text = "missing or unseen" if position in ensemble.categories else "missing"
        missing = Row("missing", text, trees.points([math.nan]).item(), note=note)
        mean = typical.get(position, trees.mean())
        constraint = direction(ensemble.constraints.get(position, 0))
        terms.append(Term(position, names[position], (*rows, missing), mean, trend, constraint))
    leaves = (tree.value for tree in ensemble.trees if isinstance(tree, Leaf))
    return sum(leaves, ensemble.intercept), tuple(terms)


def _rows_and_trend(
    trees: FeatureTrees, categories: list[Category] | None
) -> tuple[list[Row], str | None]:
    """Return a feature's rows, without the one for missing values, and their trend."""
    if categories is None:
        return _ranges_and_trend(trees) if trees.bounds else (_code_rows(trees), None)
    points = trees.points(range(len(categories)))
    trend = trend_of(points) if trees.bounds else None  # Only ordered categories are split by size.
    return _category_rows(range(len(categories)), categories, points), trend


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
