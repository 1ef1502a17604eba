"""Split rows into those that train and those that validate."""

import math
from collections.abc import Iterable
from itertools import islice
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.model_selection import (
    PredefinedSplit,
    StratifiedGroupKFold,
    StratifiedKFold,
    check_cv,
)
from sklearn.utils import check_scalar

from boostloss._rows import Rows
from boostloss.selection import constants
from boostloss.selection.folds import Split, are_in_time_order


def splits_of(rows: Rows, cv: Any, seed: int | None) -> list[Split]:
    """None at all if ``cv`` is None and a class is too rare. In time order, the latest is first."""
    counted = np.ones(len(rows), bool) if rows.sample_weight is None else rows.sample_weight > 0

    def rarer_class(index: Any) -> int:
        return int(np.bincount(rows.y[index][counted[index]].astype(int), minlength=2).min())

    if cv is None:
        if rarer_class(slice(None)) < constants.FEWEST_OF_A_CLASS:
            return []
        needed = math.ceil(constants.N_FOLDS * constants.ENOUGH_VALIDATION_ROWS / counted.sum())
        splits: Iterable[Split] = islice(_stratified(rows, constants.N_FOLDS, seed), needed)
    elif isinstance(cv, Integral):
        check_scalar(cv, "cv, the number of splits,", Integral, min_val=2)
        splits = _stratified(rows, int(cv), seed)
    else:
        places = np.arange(len(rows))  # A split may also be given as lists, or as masks.
        given = check_cv(cv).split(rows.X, rows.y, rows.groups)
        splits = ((places[training], places[validation]) for training, validation in given)
    # The first folds of a time series may not have met both classes yet.
    usable = [split for split in splits if rarer_class(split[0]) and counted[split[1]].any()]
    if not usable:
        raise ValueError(
            "cv gave no split whose training rows hold both classes. If it is a generator, it "
            "is spent after one fit: pass the splitter or a list."
        )
    if are_in_time_order(usable):
        usable.sort(key=lambda split: -split[1].max())
    return usable


def _stratified(rows: Rows, n_folds: int, seed: int | None) -> Iterable[Split]:
    splits: Iterable[Split]
    if rows.groups is not None and (n_groups := len(np.unique(rows.groups))) < n_folds:
        raise ValueError(
            f"groups has {n_groups} different values, too few for {n_folds} folds that keep each "
            "group whole. Use more groups, or fewer folds, as in cv=2."
        )
    if rows.groups is None or rows.groups.max() < max(constants.MANY_GROUPS, n_folds):
        kind = StratifiedKFold if rows.groups is None else StratifiedGroupKFold
        splits = kind(n_folds, shuffle=True, random_state=seed).split(rows.y, rows.y, rows.groups)
        return splits
    # scikit-learn places one group at a time. So many balance well if they are dealt in turn.
    positives = np.bincount(rows.groups, rows.y)
    chance = np.random.default_rng(seed).random(len(positives))
    turn = np.lexsort((chance, np.bincount(rows.groups), positives)).argsort()
    splits = PredefinedSplit(turn[rows.groups] % n_folds).split()
    return splits
