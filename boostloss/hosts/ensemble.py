"""A model's trees in a form that is the same for every host."""

import math
from collections.abc import Callable, Mapping, Sequence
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
