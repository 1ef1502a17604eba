"""Add up each feature's trees into the bins of a card."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from boostloss.additive.ensemble import Ensemble, FeatureTrees, Leaf
from boostloss.additive.summary import Summary
from boostloss.data.checks import Category, Floats
from boostloss.scorecards.bins import (
    FEWEST_COMMON,
    PERHAPS_UNTRAINED,
    PERSONAL,
    UNTRAINED,
    Bin,
    Term,
    category_bin,
    direction,
    range_bins,
    trend_of,
)
from boostloss.scorecards.reader import Reader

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
    base = sum(leaves, ensemble.intercept)
    terms = []
    single = ensemble.rare if summary.single is None else summary.single
    for position, trees in ensemble.by_feature().items():
        saw_missing = any(branch.saw_missing for branch in trees.branches)
        note = None if saw_missing or position in (summary.had_missing or ()) else untrained
        missing = Bin("missing", "missing", trees.points([math.nan]).item(), note=note)
        if (names := ensemble.categories.get(position)) is not None:
            single_codes = set(single.get(position, ()))
            bins, trend = _named_bins_and_trend(trees, names, single_codes, missing.points)
        else:
            bins, trend = _ranges_and_trend(trees) if trees.bounds else (_code_bins(trees), None)
        mean = summary.typical.get(position, trees.mean())
        constraint = direction(ensemble.constraints.get(position, 0))
        term = Term(position, reader.label(position), (*bins, missing), mean, trend, constraint)
        is_typical = has_means or position in summary.typical
        terms.append(replace(term.centred(), typical=0.0 if is_typical else None))
        base += mean
    return base, tuple(terms)


def _named_bins_and_trend(
    trees: FeatureTrees, names: list[Category], single: set[int], unseen: float
) -> tuple[list[Bin], str | None]:
    """Make the bins of categories with names. ``single`` holds the codes of those of one row.

    Those are not listed if they score as an ``unseen`` category does.
    """
    points = trees.points(range(len(names)))
    trend = trend_of(points) if trees.bounds else None  # Only ordered categories are split by size.
    pooled = single.intersection(np.flatnonzero(points == unseen).tolist())
    bins = []
    for is_single in (False, True):
        codes = [k for k in range(len(names)) if k not in pooled and (k in single) == is_single]
        for each in _category_bins(codes, [names[code] for code in codes], points[codes]):
            personal = replace(each, value="rare categories", note=PERSONAL)
            bins.append(personal if is_single else each)
    note = None if len(pooled) >= FEWEST_COMMON else UNTRAINED
    return [*bins, Bin("other", "any other", unseen, note=note)], trend


def _ranges_and_trend(trees: FeatureTrees) -> tuple[list[Bin], str | None]:
    """Merge neighbouring ranges with equal points. Values that count as missing have no trend."""
    ends = trees.range_ends()
    highs = np.array([end.last for end in ends])
    points = trees.points(highs)
    kept = np.flatnonzero(np.append(points[:-1] != points[1:], True))
    is_number = np.ones(len(ends), dtype=bool)
    for below, last in trees.missing_ranges:
        is_number &= (highs <= below.last) | (highs > last.last)
    bins = range_bins([ends[index] for index in kept], points[kept].tolist())
    return bins, trend_of(points[is_number])


def _code_bins(trees: FeatureTrees) -> list[Bin]:
    """Make the bins for categories that were given to the host as whole numbers."""
    tests = [branch.test for branch in trees.branches]
    listed = {code for test in tests if isinstance(test, frozenset) for code in test}
    for below, last in trees.missing_ranges:
        if math.isfinite(last.last) and math.floor(last.last) > below.last:
            listed.add(math.floor(last.last))
    codes = sorted(listed)
    other = Bin("other", "any other", trees.points([_UNLISTED_CODE]).item())
    return [*_category_bins(codes, codes, trees.points(codes)), other]


def _category_bins(codes: Sequence[int], names: Sequence[Category], points: Floats) -> list[Bin]:
    """Make one bin for each group of categories that have equal points."""
    groups: dict[float, dict[int, Category]] = defaultdict(dict)
    for code, name, number in zip(codes, names, points.tolist(), strict=True):
        groups[number][code] = name
    return [category_bin(group, number) for number, group in groups.items()]
