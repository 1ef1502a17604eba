"""A model's trees in a form that is the same for every host."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from boostloss._validation import Floats

CategoryNames: TypeAlias = Mapping[int, list[Any]]  # By the column's position, in order of code.
# What the caller knows of the categories. It is told which columns hold them whatever their dtype.
KnownCategories: TypeAlias = Callable[[Sequence[int]], CategoryNames]

PASS_REFERENCE = "Pass the training features, as in scorecard(model, reference=X_train)."
_FLOAT32_OVERFLOW = 2.0**128


@dataclass(frozen=True, order=True)
class Bound:
    """A host's comparison, as ``x <= last`` in double precision and as a reader would write it."""

    last: float
    text: str
    strict: bool  # Whether it reads "x < text" rather than "x <= text".

    @classmethod
    def in_float32(cls, threshold: float, *, strict: bool) -> "Bound":
        """For a host that rounds x to single precision before it compares."""
        with np.errstate(over="ignore"):
            single = np.float32(threshold)
            below = np.nextafter(single, np.float32(-np.inf)) if strict else single
            above = np.nextafter(below, np.float32(np.inf))
            pair = np.clip([float(below), float(above)], -_FLOAT32_OVERFLOW, _FLOAT32_OVERFLOW)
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
class Split:
    feature: int
    test: Bound | frozenset[int]  # The numbers, or the categories' codes, that pass.
    passed: "Node"
    failed: "Node"
    missing_passes: bool
    also_missing: tuple[Bound, Bound] | None = None  # Values between these count as missing.
    saw_missing: bool = False  # Whether it shows that training had missing values of the feature.


@dataclass(frozen=True)
class Lookup:
    """A whole tree on one categorical feature, whose splits do not name the categories."""

    feature: int
    by_code: Floats
    otherwise: float
    mean: float


Node: TypeAlias = Leaf | Split


@dataclass(frozen=True)
class Ensemble:
    """The log-odds are the intercept plus every tree's value. Each tree uses one feature."""

    trees: list[Node | Lookup]
    intercept: float
    n_features: int
    names: list[str] | None
    categories: CategoryNames
    constraints: Mapping[int, int] = field(default_factory=dict)  # 1 is increasing.
    raw_categories: bool = False  # Whether an array holds the categories themselves, not codes.
    rounding: float = 1e-11  # How far the host's own sum may be from the exact one.
    cutoff: float = 0.5  # The one that the host's own classifier predicts with.
    rounds_integers: bool = False  # Whether an array of integers is read in single precision.
    ignores_weights: bool = False  # Whether leaves count rows, although the rows had weights.
    records_blanks: bool = True  # Whether a split always shows it if training had blanks.

    def by_feature(self) -> dict[int, list[Split | Lookup]]:
        """The trees that split, in the order of their features."""
        found: dict[int, list[Split | Lookup]] = {}
        for tree in self.trees:
            if not isinstance(tree, Leaf):
                found.setdefault(tree.feature, []).append(tree)
        return dict(sorted(found.items()))


def nodes_of(tree: Node | Lookup) -> Iterator[Node | Lookup]:
    yield tree
    if isinstance(tree, Split):
        yield from nodes_of(tree.passed)
        yield from nodes_of(tree.failed)


def splits_in(tree: Node | Lookup) -> Iterator[Split]:
    return (node for node in nodes_of(tree) if isinstance(node, Split))


def total_of(trees: list[Split | Lookup], at: Sequence[float] | Floats) -> Floats:
    """The sum of one feature's trees at these values, or at these codes of categories."""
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


def check_additive(features: set[int], names: list[str] | None, remedy: str) -> None:
    """Every path starts at the root, so paths of one feature make a tree of one feature."""
    if len(features) > 1:
        first, second = (names[each] if names else f"x{each}" for each in sorted(features)[:2])
        raise ValueError(
            f"This model is not additive: one of its trees combines {first!r} and {second!r}, so "
            f"neither has points of its own. Train it with {remedy}."
        )


def refuse_objective(name: str, binary: str) -> None:
    raise ValueError(
        f"A scorecard needs a binary model whose scores are log-odds, but this one's objective is "
        f"{name!r}. Train it with {binary} and one label per row. If it was trained with a "
        "boostloss objective, pass it through boostloss.to_probability_model first."
    )
