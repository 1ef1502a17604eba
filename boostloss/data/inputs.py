"""The `Inputs` of a model: the names and categories of its features, and their storage."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import scipy.sparse

from boostloss.data.categories import UNKNOWN, Categories, Checksums, codes_of, hidden, recovered
from boostloss.data.checks import Features, FeaturesLike, JsonObject, Params
from boostloss.data.columns import (
    Frame,
    as_frame,
    categories_of,
    check_names,
    factorized,
    host_features,
)


@dataclass(frozen=True)
class Inputs:
    """The columns that a model was trained on.

    None stands for what is not known, as in a model that was trained outside boostloss.
    """

    columns: list[str] | None = None
    named: bool = False  # Whether scikit-learn counts the columns as names, and so checks them.
    categories: Categories | None = None
    sparse: bool | None = None
    # The host's parameters that predicting needs and a model file does not hold.
    settings: Params = field(default_factory=dict)
    summary: JsonObject | None = None  # For an additive model: see additive/summary.py.
    checksums: Checksums | None = None  # These stand for categories that are not listed.
    # The same for a frozen CatBoost model's recent rows. The model itself may know more.
    seen: Checksums | None = None

    @classmethod
    def learn(cls, X: FeaturesLike, declared: Sequence[int | str] = ()) -> Self:
        """Describe X. ``declared`` names the columns that hold categories whatever their dtype."""
        frame = as_frame(X, bool(declared))
        categories = categories_of(frame, declared)
        if frame is None:
            return cls(None, False, categories, scipy.sparse.issparse(X))
        columns = list(map(str, frame.columns))
        return cls(columns, False, categories, False)

    def read(self, X: FeaturesLike, frame: Frame | None) -> Features:
        """Return X in the form that all hosts read alike. ``frame`` is ``as_frame(X)``."""
        if frame is None:
            unnamed: Categories = {position: ([], False) for position in self.checksums or ()}
            return host_features(X, None, self.categories or unnamed)
        if self.columns is not None and not self.named:
            check_names(frame, self.columns)
        if self.categories is None:
            return frame.to_pandas()  # Only the host can read it.
        return host_features(X, frame, self.categories)

    def to_json(self) -> JsonObject:
        stored: JsonObject = {
            "columns": self.columns,
            "named": self.named,
            "categories": [[place, *each] for place, each in (self.categories or {}).items()],
            "lists_categories": self.categories is not None,
            "sparse": self.sparse,
            "settings": self.settings,
        }
        if self.summary is not None:
            stored["summary"] = self.summary
        if self.checksums:
            # The empty list is where version 0.3 looks for the types that a column may hold.
            stored["checksums"] = [[place, [], sums] for place, (_, sums) in self.checksums.items()]
            stored["masked"] = {place: masked for place, (masked, _) in self.checksums.items()}
        if self.seen:
            stored["seen"] = self.seen
        return stored

    @classmethod
    def from_json(cls, stored: JsonObject) -> Self:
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
        masked = stored.get("masked", {})
        checksums = {
            int(place): (list(map(str, masked.get(str(place), ()))), list(map(int, sums)))
            for place, _, sums in stored.get("checksums", ())
        }
        seen = {
            int(place): (list(map(str, texts)), list(map(int, sums)))
            for place, (texts, sums) in stored.get("seen", {}).items()
        }
        return cls(
            seen=seen or None,
            categories=listed,
            summary=stored.get("summary"),
            checksums=checksums or None,
            **{name: stored[name] for name in kinds},
        )


def match_sparsity(features: Features, was_sparse: bool | None) -> Features:
    """Return the features as sparse or dense as in training.

    This matters to a host that reads the zeros of a sparse matrix as missing.
    """
    if was_sparse is None or scipy.sparse.issparse(features) == was_sparse:
        return features
    if was_sparse:
        return scipy.sparse.csr_matrix(features)
    return features.toarray()


def checksums_of(categories: Categories) -> Checksums:
    return {position: hidden(values) for position, (values, _) in categories.items()}


def known_categories(frame: Frame, checksums: Checksums) -> Categories:
    """Return the categories of fit that the frame's values could match."""
    return {
        position: (recovered(factorized(frame[:, position])[1], *stored), False)
        for position, stored in checksums.items()
    }


def seen_or_own_categories(frame: Frame, seen: Checksums) -> Categories:
    """Return the ``seen`` categories that the frame's values match, and its other values too."""
    categories = known_categories(frame, seen)
    for position, (known, _) in categories.items():
        values = factorized(frame[:, position])[1]
        codes = codes_of(values, known)
        others = [each for each, code in zip(values, codes, strict=True) if code == UNKNOWN]
        # A blank turns a column of integers into floats, and CatBoost takes no other floats.
        known += [int(each) for each in others if isinstance(each, float) and each.is_integer()]
        known += [each for each in others if not isinstance(each, float)]
    return categories
