"""Read X for a scorecard as its model reads it, but only the columns that are asked for."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import narwhals as nw
import numpy as np
import scipy.sparse

from boostloss.additive.refusals import PASS_REFERENCE
from boostloss.data.categories import MISSING_MARKS, UNKNOWN, Categories, codes_of, meaning
from boostloss.data.checks import Category, Features, FeaturesLike, Floats, preview
from boostloss.data.columns import (
    Column,
    Frame,
    as_frame,
    column_reader,
    factorized,
    host_features,
    numbers_in,
)
from boostloss.scorecards.bins import Term, number_for

LARGEST_EXACT = 2**53  # A double holds every integer up to this.
# DuckDB reads "31/01/2024", "9:30" and "0x1A" as values that it then spells in another way.
_RESPELT = re.compile(r"\d+[-/.]\d+[-/.]\d|\d:\d\d|^0x")


@dataclass(frozen=True)
class Columns:
    """The features of some rows, as a card reads them."""

    n_rows: int
    # It returns a term's column, with NaN for missing values. Categories come as their codes, and
    # unseen ones as UNKNOWN.
    of: Callable[[Term], Floats]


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
    booleans: tuple[int, ...] = ()  # Only the SQL of version 0.3 reads this key.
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
        table = as_table(X, self.raw_categories, self.categories)
        if isinstance(table, nw.DataFrame):
            read = self._from_frame(table, has_names=as_frame(X) is not None)
        else:
            is_rounded = self.rounds_integers and _holds_integers(X)
            read = self._from_array(table.astype(np.float32) if is_rounded else table)

        def checked(term: Term) -> Floats:
            column = read(term)
            if self.zeros_are_missing and not scipy.sparse.issparse(table):
                column[column == 0] = np.nan
            if self.finite_only and not np.isfinite(column).all():
                raise ValueError(
                    f"Column {term.name!r} holds NaN or infinity in row "
                    f"{np.argmin(np.isfinite(column))}, for which a linear card has no points. "
                    "Fill it in."
                )
            return column

        return Columns(table.shape[0], checked)

    def _from_array(self, features: Features) -> Callable[[Term], Floats]:
        self._check_width(features.shape[1])
        skips_zeros = self.sparse_zeros_are_missing and self.fitted_on_sparse is not False
        column_at = column_reader(features, skips_zeros)
        return lambda term: column_at(term.position)

    def _from_frame(self, frame: Frame, *, has_names: bool) -> Callable[[Term], Floats]:
        find = self.finder(frame, has_names=has_names)

        def read(term: Term) -> Floats:
            column = find(term.position)
            if term.position in self.categories:
                return codes_in(column, self.categories[term.position][0])
            # Such a model knows its categories by their codes in the training frame's dtype.
            takes_codes = term.bins[0].kind in ("categories", "other")
            if takes_codes and column.dtype in (nw.Categorical, nw.Enum):
                raise ValueError(
                    f"Column {column.name!r} has a categorical dtype, but the model holds no names "
                    "for its categories. If it was numeric in training, convert it. If not: "
                    f"{PASS_REFERENCE}"
                )
            return numbers_or_codes_in(column, term.special_codes)

        return read

    def finder(self, frame: Frame, *, has_names: bool = True) -> Callable[[int], Column]:
        """Return a function that finds a feature's column, in any case and spacing of its name.

        If the model has no names, it goes by position, unless the frame has x0, x1 and so on.
        """
        keys = frame.columns
        exact = {str(key): key for key in keys}
        labels = set(self.labels)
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
    return name.strip().lower().replace(" ", "_")  # LightGBM stores spaces as underscores.


def _holds_integers(X: FeaturesLike) -> bool:
    return (X if scipy.sparse.issparse(X) else np.asarray(X)).dtype.kind in "iu"


def as_table(X: FeaturesLike, has_categories: bool, categories: Categories) -> Frame | Features:
    """Return X as a frame if it is one or holds text, and otherwise as a checked array.

    An array is refused if the model has ``categories``.
    """
    frame = as_frame(X, has_categories)
    if frame is None and (array := np.asarray(X)).dtype.kind in "OU" and array.ndim == 2:
        frame = as_frame(X, any(isinstance(value, str) for value in array.flat))
    return host_features(X, None, categories) if frame is None else frame


def numbers_or_codes_in(column: Column, special_codes: Sequence[Category]) -> Floats:
    """Read a column as doubles. Special codes that are text become their `number_for`."""
    texts = [code for code in special_codes if isinstance(code, str)]
    if texts and not column.dtype.is_numeric():
        import pandas as pd

        places, distinct = factorized(column)
        for index, code in enumerate(codes_of(distinct, texts)):
            if code != UNKNOWN and isinstance(meaning(distinct[index]), str):
                distinct[index] = number_for(texts[code])
        cells = np.array([*distinct, None], object)[places]
        column = nw.from_native(pd.Series(cells, name=column.name), series_only=True)
    return np.array(numbers_in(column), np.float64)


def codes_in(column: Column, names: Sequence[Category]) -> Floats:
    """Read a column as codes, with UNKNOWN for other categories and NaN for missing values."""
    places, distinct = factorized(column)
    codes = np.array([*codes_of(distinct, names), math.nan])
    unmatched = np.flatnonzero(codes == UNKNOWN).tolist()
    # pandas reads "NA" as missing, so it must be missing from every other reader too.
    codes[[index for index in unmatched if meaning(distinct[index]) in MISSING_MARKS]] = math.nan
    if lost := lost_in_conversion([distinct[index] for index in unmatched], names):
        raise ValueError(
            f"Column {column.name!r} holds {lost[0]!r}, which does not show which of the card's "
            f"categories it was, if any: {preview(np.array(names, object))}. Read the column as "
            "text, as in pd.read_csv(path, dtype=str)."
        )
    return codes[places]


def lost_in_conversion(unmatched: Sequence[object], names: Sequence[Category]) -> list[object]:
    """Return those of the unmatched values that may have been a listed category in their file.

    The number 1 may have been "1" or "01", True may have been "yes" or "T", and a date may have
    been written in any way.
    """
    converted = [each for each in unmatched if not isinstance(each, str)]
    if not converted or any(_RESPELT.search(str(name)) for name in names):
        return converted
    meanings = set(map(meaning, names))
    for digit, truth in enumerate(["false", "true"]):  # Some databases hold truths as digits.
        if meanings & {digit, truth}:
            meanings |= {digit, truth}
    lost = [each for each in converted if meaning(each) in meanings]
    if any(map(is_long_integer, names)):
        lost += [k for k in converted if isinstance(k, float) and abs(k) > LARGEST_EXACT]
    return lost


def is_long_integer(value: Category) -> bool:
    meant = meaning(value)
    return isinstance(meant, int) and abs(meant) > LARGEST_EXACT
