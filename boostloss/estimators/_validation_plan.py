"""Which rows train, and which validate."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import islice
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold, check_cv

from boostloss._rows import Rows

FEWEST_OF_A_CLASS = 20  # With fewer, a validation split says nothing.
_FOLDS = 4
_ENOUGH_VALIDATION_ROWS = 10_000

Fold = tuple[NDArray[np.intp], NDArray[np.intp]]


@dataclass(frozen=True)
class Plan:
    """Iterating gives (training rows, validation rows), one fold in memory at a time."""

    rows: Rows
    folds: list[Fold] = field(default_factory=list)
    own_validation: Rows | None = None  # The user's, in which case nothing is refitted.

    def __len__(self) -> int:
        return len(self.folds) if self.own_validation is None else 1

    def __iter__(self) -> Iterator[tuple[Rows, Rows]]:
        if self.own_validation is not None:
            yield self.rows, self.own_validation
        for training, validation in self.folds:
            yield self.rows.take(training), self.rows.take(validation)

    def validation_rows(self) -> Rows:
        """Those of all folds in turn, without their features."""
        if self.own_validation is not None:
            return self.own_validation
        index = np.concatenate([validation for _, validation in self.folds])
        # A row that validates in several folds is still one draw.
        groups = np.arange(len(self.rows)) if self.rows.groups is None else self.rows.groups
        return replace(self.rows, X=None, groups=groups).take(index)


def folds_of(rows: Rows, cv: Any, groups: Any, seed: int | None) -> list[Fold]:
    """None at all if ``cv`` is None and a class is too rare."""
    if cv is None or isinstance(cv, Integral):
        kind = StratifiedKFold if groups is None else StratifiedGroupKFold
        splitter = kind(_FOLDS if cv is None else cv, shuffle=True, random_state=seed)
    else:
        splitter = check_cv(cv)
    counted = np.ones(len(rows), bool) if rows.sample_weight is None else rows.sample_weight > 0

    def rarer_class(index: Any) -> int:
        return int(np.bincount(rows.y[index][counted[index]].astype(int), minlength=2).min())

    if cv is None and rarer_class(slice(None)) < FEWEST_OF_A_CLASS:
        return []
    folds = splitter.split(rows.X, rows.y, groups)
    if cv is None:
        folds = islice(folds, math.ceil(_FOLDS * _ENOUGH_VALIDATION_ROWS / counted.sum()))
    # The first folds of a time series may not have met both classes yet.
    usable = [(training, validation) for training, validation in folds if rarer_class(training)]
    if not usable:
        raise ValueError(
            "cv gave no split whose training rows hold both classes. If it is a generator, it "
            "is spent after one fit: pass the splitter or a list."
        )
    return usable
