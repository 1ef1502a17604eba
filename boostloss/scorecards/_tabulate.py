"""Add up each feature's trees into the rows of a table."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from boostloss._validation import Floats
from boostloss.hosts.ensemble import Bound, Ensemble, Leaf, Lookup, Node, Split
from boostloss.scorecards.terms import Row, Term, direction

_UNLISTED_CODE = 2.0**40


def tabulate(ensemble: Ensemble, names: Sequence[str]) -> tuple[float, list[Term]]:
    """The constant, and a term for each feature that a tree splits on."""
    constant = ensemble.intercept
    by_feature: dict[int, list[Split | Lookup]] = defaultdict(list)
    for tree in ensemble.trees:
        if isinstance(tree, Leaf):
            constant += tree.value
        else:
            by_feature[tree.feature].append(tree)
    terms = [_term(each, names[each], by_feature[each], ensemble) for each in sorted(by_feature)]
    return constant, terms


def _term(position: int, name: str, trees: list[Split | Lookup], ensemble: Ensemble) -> Term:
    splits = [node for tree in trees for node in _nodes(tree) if isinstance(node, Split)]
    bounds = {split.test for split in splits if isinstance(split.test, Bound)}
    gaps = {split.also_missing for split in splits if split.also_missing}
    if position in ensemble.categories:
        categories = ensemble.categories[position]
        points = _total(trees, range(len(categories)))
        rows = _category_rows(range(len(categories)), categories, points)
        rows.append(Row("missing", "missing or unseen", _total(trees, [math.nan]).item()))
        trend = _trend(points) if bounds else None  # Only ordered categories are split by size.
    else:
        rows, trend = _range_rows(trees, bounds, gaps) if bounds else _code_rows(trees, splits)
        rows.append(Row("missing", "missing", _total(trees, [math.nan]).item()))
    constraint = direction(ensemble.constraints.get(position, 0))
    return Term(position, name, tuple(rows), sum(map(_mean, trees)), trend, constraint)


def _range_rows(
    trees: list[Split | Lookup], bounds: set[Bound], gaps: set[tuple[Bound, Bound]]
) -> tuple[list[Row], str | None]:
    every = bounds.union(*gaps, [Bound(math.inf, "inf", strict=False)])
    ends = sorted({bound.last: bound for bound in sorted(every)}.values())
    highs = np.array([end.last for end in ends])
    points = _total(trees, highs)
    rows, start = [], None
    for place, end in enumerate(ends):
        if end is ends[-1] or points[place] != points[place + 1]:
            low = -math.inf if start is None else start.last
            rows.append(Row("range", _range_text(start, end), float(points[place]), low, end.last))
            start = end
    is_number = np.ones(len(ends), dtype=bool)
    for below, last in gaps:
        is_number &= (highs <= below.last) | (highs > last.last)
    return rows, _trend(points[is_number])


def _range_text(start: Bound | None, end: Bound) -> str:
    upper = f"x {'<' if end.strict else '<='} {end.text}"
    if start is None:
        return "any number" if end.last == math.inf else upper
    if end.last == math.inf:
        return f"x {'>=' if start.strict else '>'} {start.text}"
    if start.text == end.text:
        return f"x = {end.text}"
    return f"{start.text} {'<=' if start.strict else '<'} {upper}"


def _code_rows(trees: list[Split | Lookup], splits: list[Split]) -> tuple[list[Row], None]:
    """For categories that were given to the host as whole numbers."""
    listed = {code for split in splits if isinstance(split.test, frozenset) for code in split.test}
    for below, last in {split.also_missing for split in splits if split.also_missing}:
        if math.isfinite(last.last) and math.floor(last.last) > below.last:
            listed.add(math.floor(last.last))
    codes = sorted(listed)
    rows = _category_rows(codes, codes, _total(trees, codes))
    return [*rows, Row("other", "any other", _total(trees, [_UNLISTED_CODE]).item())], None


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


def _trend(points: Floats) -> str | None:
    steps = np.diff(points)
    return direction(int((steps > 0).any()) - int((steps < 0).any()))


def _nodes(tree: Node | Lookup) -> Iterator[Node | Lookup]:
    yield tree
    if isinstance(tree, Split):
        yield from _nodes(tree.passed)
        yield from _nodes(tree.failed)


def _mean(tree: Split | Lookup) -> float:
    if isinstance(tree, Lookup):
        return tree.mean
    leaves = [node for node in _nodes(tree) if isinstance(node, Leaf)]
    weights = [leaf.weight for leaf in leaves]
    values = [leaf.value for leaf in leaves]
    return float(np.average(values, weights=weights if any(weights) else None))


def _total(trees: list[Split | Lookup], at: Sequence[float] | Floats) -> Floats:
    x = np.asarray(at, dtype=np.float64)
    total = np.zeros(len(x))
    for tree in trees:
        total += _value(tree, x)
    return total


def _value(node: Node | Lookup, x: Floats) -> Floats | float:
    if isinstance(node, Leaf):
        return node.value
    missing = np.isnan(x)
    if isinstance(node, Lookup):
        codes = np.where(missing, -1, x).astype(int)
        return np.asarray(np.append(node.by_code, node.otherwise)[codes])
    if node.also_missing:
        below, last = node.also_missing
        missing |= (below.last < x) & (x <= last.last)
    passes = x <= node.test.last if isinstance(node.test, Bound) else np.isin(x, list(node.test))
    passes = np.where(missing, node.missing_passes, passes)
    return np.where(passes, _value(node.passed, x), _value(node.failed, x))
