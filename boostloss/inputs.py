"""What a model knows of its features: their names, their categories, and how they were held."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import scipy.sparse

from boostloss._columns import (
    Categories,
    Column,
    Frame,
    as_frame,
    categories_of,
    check_names,
    column_position,
    host_features,
)

__all__ = [
    "Categories",
    "Column",
    "Frame",
    "Inputs",
    "as_frame",
    "categories_of",
    "check_names",
    "column_position",
    "host_features",
    "sparsity_problem",
]


@dataclass(frozen=True)
class Inputs:
    """None stands for what is not known, as in a model that only its host has seen trained."""

    columns: list[str] | None = None
    named: bool = False  # Whether scikit-learn counts the columns as names, and so checks them.
    categories: Categories | None = None
    sparse: bool | None = None
    # The host's parameters that predicting needs and a model file does not hold.
    settings: dict[str, Any] = field(default_factory=dict)
    summary: dict[str, Any] | None = None  # For an additive model: see additive/summary.py.

    @classmethod
    def learn(cls, X: Any, declared: Sequence[int | str] = ()) -> Self:
        """``declared`` names the columns that hold categories whatever their dtype."""
        frame = as_frame(X, bool(declared))
        columns = None if frame is None else list(map(str, frame.columns))
        return cls(columns, False, categories_of(frame, declared), scipy.sparse.issparse(X))

    def read(self, X: Any, frame: Frame | None) -> Any:
        """X in the form that all hosts read alike. ``frame`` is what `as_frame` makes of it."""
        if frame is None:
            return host_features(X, None, self.categories or {})
        if self.columns is not None and not self.named:
            check_names(frame, self.columns)
        if self.categories is None:
            return frame.to_pandas()  # Only the host can read it.
        return host_features(X, frame, self.categories)

    def to_json(self) -> dict[str, Any]:
        return {
            "columns": self.columns,
            "named": self.named,
            "categories": [[place, *each] for place, each in (self.categories or {}).items()],
            "lists_categories": self.categories is not None,
            "sparse": self.sparse,
            "settings": self.settings,
        } | ({} if self.summary is None else {"summary": self.summary})

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        kinds: dict[str, Any] = {
            "columns": list | None,
            "named": bool,
            "sparse": bool | None,
            "settings": dict,
        }
        for name, kind in kinds.items():
            if not isinstance(stored[name], kind):
                raise TypeError(f"the {name!r} of its inputs is {stored[name]!r}")
        categories: Categories = {}
        for place, values, ordered in stored["categories"]:
            if not (isinstance(place, int) and isinstance(values, list)):
                raise TypeError("its categories are not lists of values by column")
            categories[place] = values, bool(ordered)
        listed = categories if stored.get("lists_categories", True) else None
        summary = stored.get("summary")
        return cls(categories=listed, summary=summary, **{name: stored[name] for name in kinds})


def sparsity_problem(features: Any, fitted_on_sparse: bool | None) -> str | None:
    """For a library that tells a stored zero from one that a sparse matrix leaves out."""
    is_sparse = scipy.sparse.issparse(features)
    if fitted_on_sparse != (not is_sparse):
        return None
    now, then = ("sparse", "dense") if is_sparse else ("dense", "sparse")
    return (
        f"X is {now}, but was {then} in fit. This library reads the zeros that a sparse matrix "
        f"leaves out as missing values, so rows with zeros are predicted wrongly. Pass {then} "
        "features here too."
    )
