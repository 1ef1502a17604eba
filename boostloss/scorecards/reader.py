"""Read X for a scorecard as its model reads it, but only the columns that are asked for."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

import narwhals as nw
import numpy as np
import scipy.sparse

from boostloss.additive.ensemble import PASS_REFERENCE
from boostloss.data.categories import plain_spelling
from boostloss.data.checks import Features, FeaturesLike, Floats, preview
from boostloss.data.columns import Categories, Column, Frame, as_frame, column_reader
from boostloss.scorecards.columns import as_table, codes_in, numbers_in
from boostloss.scorecards.terms import Columns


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

    def label(self, position: int) -> str:
        return self.names[position] if self.names else f"x{position}"

    @property
    def labels(self) -> list[str]:
        return list(map(self.label, range(self.n_features)))

    @property
    def zeros_are_missing(self) -> bool:
        """Whether the model takes 0 for a missing value, as XGBoost does after a sparse fit."""
        return bool(self.sparse_zeros_are_missing and self.fitted_on_sparse)

    def read(self, X: FeaturesLike) -> Columns:
        """Return the columns of a user's X. Each is found and checked when it is asked for."""
        table = as_table(X, self.raw_categories)
        if isinstance(table, nw.DataFrame):
            read = self._from_frame(table, has_names=as_frame(X) is not None)
        else:
            is_rounded = self.rounds_integers and _holds_integers(X)
            read = self._from_array(table.astype(np.float32) if is_rounded else table)

        def at(position: int) -> Floats:
            column = read(position)
            if self.zeros_are_missing and not scipy.sparse.issparse(table):
                column[column == 0] = np.nan
            if self.finite_only and not np.isfinite(column).all():
                raise ValueError(
                    f"Column {self.label(position)!r} holds NaN or infinity in row "
                    f"{np.argmin(np.isfinite(column))}, for which a linear card has no points. "
                    "Fill it in."
                )
            return column

        return Columns(table.shape[0], at)

    def _from_array(self, features: Features) -> Callable[[int], Floats]:
        if self.categories:
            raise ValueError("X must be a data frame, since the model has categorical features.")
        self._check_width(features.shape[1])
        skips_zeros = self.sparse_zeros_are_missing and self.fitted_on_sparse is not False
        return column_reader(features, skips_zeros)

    def _from_frame(self, frame: Frame, *, has_names: bool) -> Callable[[int], Floats]:
        find = self.finder(frame, has_names=has_names)

        def at(position: int) -> Floats:
            column = find(position)
            if position in self.categories:
                return codes_in(column, self.categories[position][0])
            if column.dtype in (nw.Categorical, nw.Enum):
                raise ValueError(
                    f"Column {column.name!r} has a categorical dtype, but the model holds no names "
                    "for its categories. If it was numeric in training, convert it. If not: "
                    f"{PASS_REFERENCE}"
                )
            return numbers_in(column)

        return at

    def finder(self, frame: Frame, *, has_names: bool = True) -> Callable[[int], Column]:
        """Return a function that finds a feature's column, in any case and spacing of its name.

        If the model has no names, it goes by position, unless the frame has x0, x1 and so on.
        """
        keys = frame.columns
        exact, labels = {str(key): key for key in keys}, set(self.labels)
        if not (has_names and (self.names or labels <= exact.keys())):
            self._check_width(len(keys))
            return lambda position: frame.get_column(keys[position])
        alike = defaultdict(list)
        for name in exact.keys() - labels:
            alike[_plain_name(name)].append(exact[name])

        def find(position: int) -> Column:
            label = self.label(position)
            found = [exact[label]] if label in exact else alike[_plain_name(label)]
            if len(found) != 1:
                raise ValueError(
                    f"X has no column named {label!r}, which is on the card. Its columns are "
                    f"{preview(list(exact))}. Add or rename that column."
                )
            return frame.get_column(found[0])

        return find

    def _check_width(self, width: int) -> None:
        if width != self.n_features:
            raise ValueError(
                f"X has {width} features, but the model has {self.n_features}. Without names to "
                "find them by, pass all the columns that it was trained on, in their order."
            )


def _plain_name(name: str) -> str:
    return str(plain_spelling(name)).replace(" ", "_")  # LightGBM stores spaces as underscores.


def _holds_integers(X: FeaturesLike) -> bool:
    return (X if scipy.sparse.issparse(X) else np.asarray(X)).dtype.kind in "iu"


def boolean_columns(frame: Frame | None) -> tuple[int, ...]:
    dtypes = [] if frame is None else frame.schema.values()
    return tuple(position for position, dtype in enumerate(dtypes) if dtype == nw.Boolean)
