"""Read X for a scorecard as its model reads it."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Self

import narwhals as nw
import numpy as np
import scipy.sparse
from sklearn.utils import check_array

from boostloss._features import Features, FeaturesLike, column_reader
from boostloss._validation import Floats
from boostloss.additive.ensemble import PASS_REFERENCE
from boostloss.inputs import (
    Categories,
    Frame,
    as_frame,
    check_names,
    held_as,
    host_features,
)
from boostloss.scorecards.terms import UNSEEN, Columns


@dataclass(frozen=True)
class Reader:
    """How a card's model reads X. The fields are also the keys of "inputs" in a card's JSON."""

    n_features: int
    names: list[str] | None
    categories: Categories
    raw_categories: bool = False  # Whether an array holds the categories themselves, not codes.
    sparse_zeros_are_missing: bool = False
    fitted_on_sparse: bool | None = None
    finite_only: bool = False  # Whether missing and infinite values are refused.
    rounds_integers: bool = False  # Whether an array of integers is read in single precision.
    booleans: tuple[int, ...] = ()  # The columns that are known to hold True and False.
    skipped: tuple[int, ...] = ()  # Columns of categories that are not on the card.

    @property
    def labels(self) -> list[str]:
        return self.names or [f"x{position}" for position in range(self.n_features)]

    def restricted_to(self, positions: Collection[int]) -> Self:
        """Forget the categories of all other columns, which may be many, or be people's names."""
        kept = {key: each for key, each in self.categories.items() if key in positions}
        skipped = sorted({*self.skipped, *self.categories} - set(kept))
        return replace(self, categories=kept, skipped=tuple(skipped))

    def read(self, X: FeaturesLike) -> Columns:
        """Check a user's X against the training features, and return its columns."""
        frame = as_frame(X, self.raw_categories)
        if frame is not None:
            self._check_width(len(frame.columns))
            self._check_columns(frame, has_names=as_frame(X) is not None)
            if self.skipped:
                frame = frame.with_columns(
                    nw.lit(0.0).alias(frame.columns[k]) for k in self.skipped
                )
        features = host_features(X, frame, self.categories)
        if self.rounds_integers and frame is None and _holds_integers(X):
            features = features.astype(np.float32)
        return self.columns(features, frame)

    def columns(self, features: Features, frame: Frame | None = None) -> Columns:
        """Return the columns of features that are already checked.

        ``frame`` is the user's own X. Without it, an unseen category counts as missing.
        """
        n_rows, width = features.shape
        self._check_width(width)
        if self.finite_only:
            features = check_array(features, dtype=np.float64, input_name="X")
        if self.sparse_zeros_are_missing:
            features = held_as(features, self.fitted_on_sparse)
        coded = column_reader(features, self.sparse_zeros_are_missing)

        def at(position: int) -> Floats:
            if frame is None or position not in self.categories:
                return coded(position)
            return _with_unseen_marked(coded(position), frame, position)

        return Columns(n_rows, at)

    def _check_width(self, width: int) -> None:
        if width != self.n_features:
            raise ValueError(
                f"X has {width} features, but the model has {self.n_features}. Pass all the "
                "columns that it was trained on, also those that are not in the table."
            )

    def _check_columns(self, frame: Frame, *, has_names: bool) -> None:
        if self.names is not None and has_names:
            check_names(frame, self.names)
        for position, (name, dtype) in enumerate(frame.schema.items()):
            is_expected = position in self.categories or position in self.skipped
            if dtype in (nw.Categorical, nw.Enum) and not is_expected:
                raise ValueError(
                    f"Column {name!r} has a categorical dtype, but the model holds no names for "
                    "its categories. If it was numeric in training, convert it. If not: "
                    f"{PASS_REFERENCE}"
                )


def _with_unseen_marked(codes: Floats, frame: Frame, position: int) -> Floats:
    """Write UNSEEN where a value has no code, although it is not missing in the user's frame."""
    if len(unknown := np.flatnonzero(np.isnan(codes))):
        given = frame[:, position][unknown]
        is_missing = given.is_null() | given.is_nan() if given.dtype.is_float() else given.is_null()
        codes[unknown[~is_missing.to_numpy().astype(bool)]] = UNSEEN
    return codes


def _holds_integers(X: FeaturesLike) -> bool:
    return (X if scipy.sparse.issparse(X) else np.asarray(X)).dtype.kind in "iu"


def boolean_columns(X: FeaturesLike) -> tuple[int, ...]:
    frame = as_frame(X)
    dtypes = [] if frame is None else frame.schema.values()
    return tuple(position for position, dtype in enumerate(dtypes) if dtype == nw.Boolean)
