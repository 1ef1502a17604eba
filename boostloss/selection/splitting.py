"""Split rows into those that train and those that validate."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from numbers import Integral

import numpy as np
import scipy.sparse
from numpy.typing import NDArray
from scipy.special import logit
from sklearn.model_selection import PredefinedSplit, StratifiedGroupKFold, check_cv
from sklearn.utils import check_scalar

from boostloss.data.checks import Floats
from boostloss.data.columns import column_reader
from boostloss.data.rows import Rows
from boostloss.selection import constants
from boostloss.selection.folds import Split, are_in_time_order
from boostloss.selection.settings import CrossValidation

_MOST_COLUMNS = 64  # This many are enough to tell rows apart.
_MANY_COPIES = 0.05  # This is a share of the rows.
_LABELS_AGREE = 0.02  # This is a share of the disagreement that chance would give.


def splits_of(rows: Rows, cv: CrossValidation, seed: int) -> list[Split]:
    """Return the positions of each fold's training and validation rows.

    There are no folds if ``cv`` is None and a class is too rare. Folds in time order come with the
    latest first.
    """
    counted = np.ones(len(rows), bool) if rows.sample_weight is None else rows.sample_weight > 0

    def rarer_class(index: slice | NDArray[np.intp]) -> int:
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
        given = check_cv(cv).split(places if rows.X is None else rows.X, rows.y, rows.groups)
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


def _stratified(rows: Rows, n_folds: int, seed: int) -> Iterable[Split]:
    if rows.groups is not None and (n_groups := len(np.unique(rows.groups))) < n_folds:
        raise ValueError(
            f"groups has {n_groups} different values, too few for {n_folds} folds that keep each "
            "group whole. Use more groups, or fewer folds, as in cv=2."
        )
    if rows.groups is None:
        if n_folds > len(rows):
            raise ValueError(f"cv={n_folds} asks for more folds than there are rows, {len(rows)}.")
        order = shuffled_order(rows, seed)
        fold = np.empty(len(rows), np.intp)
        fold[order[np.argsort(rows.y[order] > 0, kind="stable")]] = np.arange(len(rows)) % n_folds
        return ((np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(n_folds))
    if rows.groups.max() < max(constants.MANY_GROUPS, n_folds):
        splitter = StratifiedGroupKFold(n_folds, shuffle=True, random_state=seed)
        return list(splitter.split(rows.y, rows.y, rows.groups))
    # scikit-learn is slow with many groups, which balance well if they are dealt out in turn.
    positives = np.bincount(rows.groups, rows.y)
    chance = np.random.default_rng(seed).random(len(positives))
    turn = np.lexsort((chance, np.bincount(rows.groups), positives)).argsort()
    return list(PredefinedSplit(turn[rows.groups] % n_folds).split())


def shuffled_order(rows: Rows, seed: int) -> NDArray[np.intp]:
    """Return a random order of the rows that depends on their values, not on their positions."""
    key = (_keys(rows) if rows.key is None else rows.key) + (rows.y > 0)
    # Sorting keys that carry their positions is several times faster than a stable argsort.
    ordered = np.sort(key.astype(np.uint64) << np.uint64(32) | np.arange(len(key), dtype=np.uint64))
    return ordered.astype(np.uint32).astype(np.intp)[
        np.random.default_rng(seed).permutation(len(rows))
    ]


def with_copies_grouped(rows: Rows) -> Rows:
    """Return the rows with their hashes and, if many are copies, with copies grouped together.

    A copy in another fold would show a model the answer. Rows with equal features are taken for
    copies only if their labels nearly always agree, as those of different people do not.
    """
    key = _keys(rows)
    rows = replace(rows, key=key)
    ordered = np.sort(key)
    n_repeats = np.count_nonzero(ordered[1:] == ordered[:-1])
    if rows.groups is not None or n_repeats < _MANY_COPIES * len(rows):
        return rows
    group = np.unique(key, return_inverse=True)[1]
    share = (np.bincount(group, rows.y) / np.bincount(group))[group]
    is_agreed = np.sum((rows.y - share) ** 2) < _LABELS_AGREE * n_repeats * np.var(rows.y)
    return (
        replace(rows, groups=group) if is_agreed and group.max() >= constants.MANY_GROUPS else rows
    )


def _keys(rows: Rows) -> NDArray[np.uint32]:
    """Return a hash of each row's features."""
    key = np.zeros(len(rows), np.uint32)
    for column in _columns_of(rows):
        with np.errstate(over="ignore"):
            values = column.astype(np.float32) + 0
        bits = np.where(np.isnan(values), 1, values.view(np.uint32))
        # Each column's factor comes from its own values, so that their order does not matter.
        key += (bits ^ (bits >> 15)) * (bits.sum(dtype=np.uint32, keepdims=True) >> 7 | 1)
    return key


def _columns_of(rows: Rows) -> Iterator[Floats]:
    if rows.X is None:
        yield rows.prediction if len(rows.prediction) else rows.y
    elif scipy.sparse.issparse(rows.X):
        yield from _columns_of(replace(rows, X=rows.X[:, :_MOST_COLUMNS].toarray()))
    else:
        yield from map(column_reader(rows.X, False), range(min(rows.X.shape[1], _MOST_COLUMNS)))


def check_validation_weights(rows: Rows, validation: Rows, *, is_needed: bool) -> None:
    """Refuse validation rows that seem to lack the weights which the training rows have."""
    if validation.sample_weight is not None or not np.ptp(rows.weight):
        return
    weighted, plain, seen = logit([rows.mean(rows.y), rows.y.mean(), validation.y.mean()])
    is_sampled = abs(weighted - plain) > constants.NOTABLE_DRIFT
    if is_needed or (is_sampled and abs(seen - plain) < abs(seen - weighted)):
        raise ValueError(
            "The training rows have weights and the validation rows have none, so the validation "
            "would count other things than the training does. Pass sample_weight_val too; if its "
            "rows all count alike, pass ones."
        )
