"""An additive model's trees, in a form that is the same for every host."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from typing import TypeAlias

import numpy as np

from boostloss.data.categories import Categories
from boostloss.data.checks import Category, Floats
from boostloss.hosts import host_name

# The names of each column's categories in the order of their codes, by the column's position.
CategoryNames: TypeAlias = Mapping[int, list[Category]]

_FLOAT32_OVERFLOW = 2.0**128  # Single precision rounds as if its infinity lay here.


@dataclass(frozen=True, order=True)
class Bound:
    """The upper end of a range of numbers, both exactly and as it is printed."""

    last: float  # The range holds exactly the doubles with x <= last.
    text: str
    strict: bool  # Whether it reads "x < text" rather than "x <= text".

    @classmethod
    def in_float32(cls, threshold: float, *, strict: bool) -> "Bound":
        """Make the bound for a host that rounds x to single precision before it compares."""
        with np.errstate(over="ignore"):
            single = np.float32(threshold)
            below = np.nextafter(single, np.float32(-np.inf)) if strict else single
            above = np.nextafter(below, np.float32(np.inf))
            pair = np.clip([float(below), float(above)], -_FLOAT32_OVERFLOW, _FLOAT32_OVERFLOW)
            # A double is rounded to the nearer of the two, and their middle to the even one.
            middle = float(pair.mean())
            last = middle if np.float32(middle) == below else math.nextafter(middle, -math.inf)
        if math.isinf(single) and (single < 0) == strict:  # All values lie on one side.
            last = float(single)
        return cls(last, str(single).removesuffix(".0"), strict)


@dataclass(frozen=True)
class Leaf:
    value: float  # It is in log-odds, with every scale factor applied.
    weight: float  # How much of the training data reached it.


@dataclass(frozen=True)
class Branch:
    """An inner node of a tree, which sends each value to one of its two children."""

    feature: int
    test: Bound | frozenset[int]  # The numbers, or the categories' codes, that pass.
    passed: "Node"
    failed: "Node"
    missing_passes: bool
    saw_missing: bool  # Whether it shows that training had missing values of the feature.
    missing_range: tuple[Bound, Bound] | None = None  # Values between these count as missing.


@dataclass(frozen=True)
class Lookup:
    """A whole tree on one categorical feature, whose splits do not name the categories."""

    feature: int
    by_code: Floats  # Its last entry is for a missing value or an unseen category.
    mean: float


Node: TypeAlias = Leaf | Branch
Tree: TypeAlias = Node | Lookup


class FeatureTrees:
    """All the trees that split on one feature. Their sum is that feature's points."""

    def __init__(self, trees: list[Branch | Lookup]) -> None:
        self._trees = trees
        self.branches = [
            node for tree in trees for node in _nodes(tree) if isinstance(node, Branch)
        ]
        self.bounds = {branch.test for branch in self.branches if isinstance(branch.test, Bound)}
        self.missing_ranges = {each.missing_range for each in self.branches if each.missing_range}

    def points(self, at: Sequence[float] | Floats) -> Floats:
        """Add up the trees at these values, or at these codes of categories."""
        x = np.asarray(at, dtype=np.float64)
        return np.asarray(sum(_value(tree, x) for tree in self._trees))

    def mean(self) -> float:
        """Return the mean points of the training rows, as the leaves' weights tell it."""
        return sum(map(_mean, self._trees))

    def range_ends(self) -> list[Bound]:
        """Return the sorted upper ends of the ranges of numbers on which all trees are constant."""
        every = self.bounds.union(*self.missing_ranges, [Bound(math.inf, "inf", strict=False)])
        return list({bound.last: bound for bound in sorted(every)}.values())


@dataclass(frozen=True)
class Ensemble:
    """The log-odds are the intercept plus every tree's value. Each tree uses one feature."""

    trees: Sequence[Tree]
    intercept: float
    n_features: int
    names: list[str] | None
    categories: CategoryNames
    constraints: Mapping[int, int]  # The monotone constraints by position, where 1 is increasing.
    raw_categories: bool = False  # Whether an array holds the categories themselves, not codes.
    rounding: float = 1e-11  # How far the host's sum may be from the exact one.
    rounds_integers: bool = False  # Whether an array of integers is read in single precision.
    ignores_weights: bool = False  # Whether leaves count rows, although the rows had weights.
    # By position, the codes of the categories that had too few rows for the host to tell apart.
    rare: Mapping[int, list[int]] = field(default_factory=dict)
    counts_rows: bool = True  # Otherwise a leaf's weight is the sum of its rows' Hessians.
    records_missing: bool = True  # Whether a branch always shows if training had missing values.

    def by_feature(self) -> dict[int, FeatureTrees]:
        """Group the trees that split by their feature's position, in ascending order."""
        found: dict[int, list[Branch | Lookup]] = {}
        for tree in self.trees:
            if not isinstance(tree, Leaf):
                found.setdefault(tree.feature, []).append(tree)
        return {position: FeatureTrees(found[position]) for position in sorted(found)}


def read_ensemble(booster: object, estimator: object, categories: CategoryNames) -> Ensemble:
    """Read a booster's trees, and raise ValueError if they are not additive.

    ``estimator`` holds the settings that a booster does not store, and may be the booster itself.
    ``categories`` are those that the caller knows of, as not every host stores their names.
    """
    module = import_module(f"boostloss.additive.{host_name(booster)}")
    ensemble: Ensemble = module.read_trees(booster, estimator, categories)
    return ensemble


def _nodes(tree: Tree) -> Iterator[Tree]:
    yield tree
    if isinstance(tree, Branch):
        yield from _nodes(tree.passed)
        yield from _nodes(tree.failed)


def _value(node: Tree, x: Floats) -> Floats | float:
    if isinstance(node, Leaf):
        return node.value
    missing = np.isnan(x)
    if isinstance(node, Lookup):
        return np.asarray(node.by_code[np.where(missing, -1, x).astype(int)])
    if node.missing_range:
        below, last = node.missing_range
        missing |= (below.last < x) & (x <= last.last)
    passes = x <= node.test.last if isinstance(node.test, Bound) else np.isin(x, list(node.test))
    passes = np.where(missing, node.missing_passes, passes)
    return np.where(passes, _value(node.passed, x), _value(node.failed, x))


def _mean(tree: Branch | Lookup) -> float:
    if isinstance(tree, Lookup):
        return tree.mean
    leaves = [node for node in _nodes(tree) if isinstance(node, Leaf)]
    values, weights = [leaf.value for leaf in leaves], [leaf.weight for leaf in leaves]
    return float(np.average(values, weights=weights if any(weights) else None))


def category_names(categories: Categories | None) -> CategoryNames:
    return {position: values for position, (values, _) in (categories or {}).items()}
