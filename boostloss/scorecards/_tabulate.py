"""Add up each feature's trees into the rows of a table."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from boostloss._validation import Floats
from boostloss.additive.ensemble import Bound, Ensemble, FeatureTrees, Leaf
from boostloss.scorecards.terms import PERHAPS_UNTRAINED, UNTRAINED, Row, Term, direction, trend_of

_UNLISTED_CODE = 2.0**40


def tabulate(ensemble: Ensemble, names: Sequence[str]) -> tuple[float, list[Term]]:
    """The constant, and a term for each feature that a tree splits on."""
    leaves = (tree.value for tree in ensemble.trees if isinstance(tree, Leaf))
    by_feature = ensemble.by_feature()
    terms = [_term(each, names[each], trees, ensemble) for each, trees in by_feature.items()]
    return sum(leaves, ensemble.intercept), terms


def _term(position: int, name: str, trees: FeatureTrees, ensemble: Ensemble) -> Term:
    if position in ensemble.categories:
        categories = ensemble.categories[position]
        points = trees.points(range(len(categories)))
        rows = _category_rows(range(len(categories)), categories, points)
        missing = "missing or unseen"
        trend = (
            trend_of(points) if trees.bounds else None
        )  # Only ordered categories are split by size.
    else:
        rows, trend = _range_rows(trees) if trees.bounds else _code_rows(trees)
        missing = "missing"
    note = None
    if not any(
        split.saw_missing for split in trees.branches
    ):  # CatBoost's categories are never blank.
        note = UNTRAINED if ensemble.records_missing else PERHAPS_UNTRAINED
    rows.append(Row("missing", missing, trees.points([math.nan]).item(), note=note))
    constraint = direction(ensemble.constraints.get(position, 0))
    return Term(position, name, tuple(rows), trees.mean(), trend, constraint)


def _range_rows(trees: FeatureTrees) -> tuple[list[Row], str | None]:
    ends = trees.range_ends()
    highs = np.array([end.last for end in ends])
    points = trees.points(highs)
    rows, start = [], None
    for place, end in enumerate(ends):
        if end is ends[-1] or points[place] != points[place + 1]:
            low = -math.inf if start is None else start.last
            rows.append(Row("range", range_text(start, end), float(points[place]), low, end.last))
            start = end
    is_number = np.ones(len(ends), dtype=bool)
    for below, last in trees.missing_ranges:
        is_number &= (highs <= below.last) | (highs > last.last)
    return rows, trend_of(points[is_number])


def range_text(start: Bound | None, end: Bound) -> str:
    upper = f"x {'<' if end.strict else '<='} {end.text}"
    if start is None:
        return "any number" if end.last == math.inf else upper
    if end.last == math.inf:
        return f"x {'>=' if start.strict else '>'} {start.text}"
    if start.text == end.text:
        return f"x = {end.text}"
    return f"{start.text} {'<=' if start.strict else '<'} {upper}"


def _code_rows(trees: FeatureTrees) -> tuple[list[Row], None]:
    """For categories that were given to the host as whole numbers."""
    listed = {
        code for split in trees.branches if isinstance(split.test, frozenset) for code in split.test
    }
    for below, last in trees.missing_ranges:
        if math.isfinite(last.last) and math.floor(last.last) > below.last:
            listed.add(math.floor(last.last))
    codes = sorted(listed)
    rows = _category_rows(codes, codes, trees.points(codes))
    return [*rows, Row("other", "any other", trees.points([_UNLISTED_CODE]).item())], None


def _category_rows(codes: Sequence[int], names: Sequence[Any], points: Floats) -> list[Row]:
    groups: dict[float, dict[int, Any]] = defaultdict(dict)
    for code, name, number in zip(codes, names, points.tolist(), strict=True):
        groups[number][code] = name
    return [
        Row(
            "categories",
            ", ".join(map(repr, group.values())),
            number,
            categories=tuple(group.values()),
            codes=tuple(group),
        )
        for number, group in groups.items()
    ]
