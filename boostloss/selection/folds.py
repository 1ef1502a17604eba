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
from boostloss.selection import settings

Split = tuple[NDArray[np.intp], NDArray[np.intp]]


@dataclass(frozen=True)
class Folds:
    """Its items are (training rows, validation rows). Each is copied only when it is asked for."""

    rows: Rows
    splits: list[Split] = field(default_factory=list)
    own_validation: Rows | None = None  # The user's, in which case nothing is refitted.
    class_shares: Floats | None = None  # What is left of each class, if the folds were thinned.

    def __len__(self) -> int:
        return len(self.splits) if self.own_validation is None else 1

    def __iter__(self) -> Iterator[tuple[Rows, Rows]]:
        return (self[fold] for fold in range(len(self)))

    def __getitem__(self, fold: int) -> tuple[Rows, Rows]:
        if self.own_validation is not None:
            return self.rows, self.own_validation
        training, validation = self.splits[fold]
        return self._take(self.rows, training), self._take(self.rows, validation)

    def validation_rows(self, folds: slice = slice(None)) -> Rows:
        """Those of these folds in turn, without their features."""
        if self.own_validation is not None:
            return self.own_validation
        index = np.concatenate([validation for _, validation in self.splits[folds]])
        rows = self._take(replace(self.rows, X=None), index)
        # A row that validates in several folds is still one draw.
        return replace(rows, groups=index) if rows.groups is None else rows

    def training_sample(self, fold: int, most_rows: int) -> Rows:
        index = self.splits[fold][0] if self.own_validation is None else np.arange(len(self.rows))
        return self._take(self.rows, index[:: math.ceil(len(index) / most_rows)])

    def _take(self, rows: Rows, index: NDArray[np.intp]) -> Rows:
        taken = rows.take(index)
        if self.class_shares is None:
            return taken
        # With the weight of all rows, the host's limits on a leaf or a split act as they will then.
        weight = 1 / self.class_shares[taken.y.astype(np.intp)]
        own = 1.0 if taken.sample_weight is None else taken.sample_weight
        return replace(taken, sample_weight=own * weight)

    def thinned(self, seed: int | None) -> "Folds":
        """On many rows, a sample tells the candidates apart. It favours the rarer class."""
        small = self._thinned_to(settings.FEWEST_TRAINING_ROWS, seed)
        is_harmless = small.growth < settings.HARMLESS_GROWTH
        return small if is_harmless else self._thinned_to(settings.ENOUGH_TRAINING_ROWS, seed)

    def _thinned_to(self, training_rows: int, seed: int | None) -> "Folds":
        sizes = class_sizes(self.rows)
        share = max(
            settings.SMALLEST_SAMPLE, training_rows / (sizes.sum() * (1 - 1 / settings.N_FOLDS))
        )
        if share > settings.LARGEST_SAMPLE:
            return self
        wanted = share * sizes.sum()
        rarer = min(sizes.min(), wanted / 2)
        shares = np.where(np.arange(2) == sizes.argmin(), rarer, wanted - rarer) / sizes
        draws = np.random.default_rng(seed).random(len(self.rows), np.float32)
        kept = draws < shares.astype(np.float32)[self.rows.y.astype(np.int8)]
        splits = [(first[kept[first]], second[kept[second]]) for first, second in self.splits]
        return replace(self, splits=splits, class_shares=shares)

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


def splits_of(rows: Rows, cv: Any, seed: int | None) -> list[Split]:
    """None at all if ``cv`` is None and a class is too rare."""
    if cv is None or isinstance(cv, Integral):
        kind = StratifiedKFold if rows.groups is None else StratifiedGroupKFold
        splitter = kind(settings.N_FOLDS if cv is None else cv, shuffle=True, random_state=seed)
    else:
        splitter = check_cv(cv)
    counted = np.ones(len(rows), bool) if rows.sample_weight is None else rows.sample_weight > 0

    def rarer_class(index: Any) -> int:
        return int(np.bincount(rows.y[index][counted[index]].astype(int), minlength=2).min())

    if cv is None and rarer_class(slice(None)) < settings.FEWEST_OF_A_CLASS:
        return []
    folds = splitter.split(rows.X, rows.y, rows.groups)
    if cv is None:
        folds = islice(
            folds, math.ceil(settings.N_FOLDS * settings.ENOUGH_VALIDATION_ROWS / counted.sum())
        )
    # The first folds of a time series may not have met both classes yet.
    usable = [(training, validation) for training, validation in folds if rarer_class(training)]
    if not usable:
        raise ValueError(
            "cv gave no split whose training rows hold both classes. If it is a generator, it "
            "is spent after one fit: pass the splitter or a list."
        )
    return usable
