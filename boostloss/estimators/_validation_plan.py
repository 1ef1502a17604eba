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
from boostloss._validation import Floats

FEWEST_OF_A_CLASS = 20  # With fewer, a validation split says nothing.
_FOLDS = 4
_ENOUGH_VALIDATION_ROWS = 10_000
# Trees of the hosts' default size lost up to 3% when 65,000 rows chose their loss. So a sample is
# only that small if it keeps nearly all that the rows can tell, as it does if one class is rare.
_ENOUGH_TRAINING_ROWS, _FEWEST_TRAINING_ROWS, _HARMLESS_GROWTH = 200_000, 60_000, 1.1
_THINNED_SHARE, _NOT_WORTH_THINNING = 0.25, 0.8

Fold = tuple[NDArray[np.intp], NDArray[np.intp]]


@dataclass(frozen=True)
class Plan:
    """Its items are (training rows, validation rows). Each is copied only when it is asked for."""

    rows: Rows
    folds: list[Fold] = field(default_factory=list)
    own_validation: Rows | None = None  # The user's, in which case nothing is refitted.
    class_shares: Floats | None = None  # What is left of each class, if the folds were thinned.

    def __len__(self) -> int:
        return len(self.folds) if self.own_validation is None else 1

    def __iter__(self) -> Iterator[tuple[Rows, Rows]]:
        return (self[fold] for fold in range(len(self)))

    def __getitem__(self, fold: int) -> tuple[Rows, Rows]:
        if self.own_validation is not None:
            return self.rows, self.own_validation
        training, validation = self.folds[fold]
        return self._take(self.rows, training), self._take(self.rows, validation)

    def validation_rows(self, folds: slice = slice(None)) -> Rows:
        """Those of these folds in turn, without their features."""
        if self.own_validation is not None:
            return self.own_validation
        index = np.concatenate([validation for _, validation in self.folds[folds]])
        rows = self._take(replace(self.rows, X=None), index)
        # A row that validates in several folds is still one draw.
        return replace(rows, groups=index) if rows.groups is None else rows

    def training_sample(self, fold: int, most_rows: int) -> Rows:
        index = self.folds[fold][0] if self.own_validation is None else np.arange(len(self.rows))
        return self._take(self.rows, index[:: math.ceil(len(index) / most_rows)])

    def _take(self, rows: Rows, index: NDArray[np.intp]) -> Rows:
        taken = rows.take(index)
        if self.class_shares is None:
            return taken
        # With the weight of all rows, the host's limits on a leaf or a split act as they will then.
        weight = 1 / self.class_shares[taken.y.astype(np.intp)]
        own = 1.0 if taken.sample_weight is None else taken.sample_weight
        return replace(taken, sample_weight=own * weight)

    def thinned(self, seed: int | None) -> "Plan":
        """On many rows, a sample tells the candidates apart. It favours the rarer class."""
        small = self._thinned_to(_FEWEST_TRAINING_ROWS, seed)
        is_harmless = small.growth < _HARMLESS_GROWTH
        return small if is_harmless else self._thinned_to(_ENOUGH_TRAINING_ROWS, seed)

    def _thinned_to(self, training_rows: int, seed: int | None) -> "Plan":
        sizes = class_sizes(self.rows)
        share = max(_THINNED_SHARE, training_rows / (sizes.sum() * (1 - 1 / _FOLDS)))
        if share > _NOT_WORTH_THINNING:
            return self
        wanted = share * sizes.sum()
        rarer = min(sizes.min(), wanted / 2)
        shares = np.where(np.arange(2) == sizes.argmin(), rarer, wanted - rarer) / sizes
        draws = np.random.default_rng(seed).random(len(self.rows), np.float32)
        kept = draws < shares.astype(np.float32)[self.rows.y.astype(np.int8)]
        folds = [(first[kept[first]], second[kept[second]]) for first, second in self.folds]
        return replace(self, folds=folds, class_shares=shares)

    @property
    def share(self) -> float:
        """What thinning has left of the rows."""
        if self.class_shares is None:
            return 1.0
        return float(np.average(self.class_shares, weights=class_sizes(self.rows)))

    @property
    def growth(self) -> float:
        """How many times noisier thinning has made a mean over a fold's rows.

        The best number of rounds shrinks by about this factor, and overfitting grows by it.
        """
        if self.class_shares is None:
            return 1.0
        sizes = class_sizes(self.rows)
        return math.sqrt(np.sum(1 / (sizes * self.class_shares)) / np.sum(1 / sizes))


def class_sizes(rows: Rows) -> Floats:
    """How many negative and positive rows have weight."""
    y = rows.y if rows.sample_weight is None else rows.y[rows.sample_weight > 0]
    return np.array([len(y) - y.sum(), y.sum()])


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
