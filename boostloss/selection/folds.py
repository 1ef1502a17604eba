"""Split rows into those that train and those that validate."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice, takewhile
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
from boostloss.selection.settings import CrossValidation

FEWEST_OF_A_CLASS = 20  # With fewer, a validation split says nothing.
N_FOLDS = 3
ENOUGH_VALIDATION_ROWS = 10_000  # Only as many of the default folds are used as give this many.
_MANY_GROUPS = 200  # So many groups balance the folds without any search.
_LEAST_TRAINING_SHARE = 0.6  # A trial on fewer of the rows does not resemble the final model.

# Losses compete on half of the rows, if that leaves this many to train on. On real sets of 100,000
# rows, that takes a fit from 2.4 plain fits to 1.7, at the same test cost.
_FEWEST_TRAINING_ROWS = 35_000
# This many are enough for a sample that is hardly noisier than all the rows, as when it keeps the
# whole of a rare class.
_ENOUGH_IF_HARMLESS = 60_000
HARMLESS_NOISE_FACTOR = 1.1
_SMALLEST_SAMPLE = 0.25  # The best number of rounds for a smaller one says little about all rows.
_LARGEST_SAMPLE = 0.8  # A larger one would save too little time.

# A base rate drifts if that of a fold's validation rows differs from that of its training rows
# by both of these.
DRIFT_ERRORS = 4.0  # standard errors
NOTABLE_DRIFT = 0.2  # in log-odds
_FEWEST_EVENTS_TO_SEE_DRIFT = 5  # So many of the rarer class must be expected in a fold.

_PLAIN_COLUMNS = 64  # The order of up to this many columns does not change a row's hash.
_MANY_COPIES = 0.05  # If a smaller share of the rows are copies, they hardly flatter a model.
_LABELS_AGREE = 0.02  # Copies disagree on their label this much, at most, of what chance gives.

Split = tuple[NDArray[np.intp], NDArray[np.intp]]


def are_in_time_order(splits: Sequence[Split]) -> bool:
    return bool(splits) and all(training.max() < later.min() for training, later in splits)


@dataclass(frozen=True)
class Folds:
    """The training and validation splits of one fit. It is falsy if there are none.

    A fold's rows are copied only when they are asked for.
    """

    rows: Rows
    splits: list[Split] = field(default_factory=list)
    # These are the user's X_val and y_val, which replace the splits.
    given_validation: Rows | None = None
    # After subsampling, this is the share kept of each class.
    class_shares: Floats | None = None
    held_out: Rows | None = None  # No fold has these, and no model is trained on them.
    _pooled: dict[int, Rows] = field(default_factory=dict, init=False, repr=False)

    def __len__(self) -> int:
        return len(self.splits) if self.given_validation is None else 1

    def training(self, fold: int, most_rows: int | None = None) -> Rows:
        """Return a fold's training rows, thinned evenly to at most ``most_rows``."""
        if self.given_validation is not None:
            return self.rows
        index = self.splits[fold][0]
        step = math.ceil(len(index) / (most_rows or len(index)))
        return self._take(self.rows, index[::step])

    def validation(self, fold: int) -> Rows:
        if self.given_validation is not None:
            return self.given_validation
        return self._take(self.rows, self.splits[fold][1])

    def validation_rows(self, n_folds: int | None = None) -> Rows:
        """Return the validation rows of the first ``n_folds`` folds in turn, without features."""
        if self.given_validation is not None:
            return self.given_validation
        n_folds = n_folds or len(self)
        if n_folds not in self._pooled:
            index = np.concatenate([validation for _, validation in self.splits[:n_folds]])
            rows = self._take(replace(self.rows, X=None), index)
            if rows.groups is None and np.bincount(index).max() > 1:
                # A row that validates in several folds is still one draw.
                rows = replace(rows, groups=index)
            self._pooled[n_folds] = rows
        return self._pooled[n_folds]

    @cached_property
    def in_time_order(self) -> bool:
        """Whether every fold validates on later rows. If so, the first fold is the latest."""
        return are_in_time_order(self.splits)

    @cached_property
    def drift(self) -> tuple[float, float] | None:
        """The lowest and the highest base rate, if a fold's differs from its training's."""
        labels = replace(self, rows=replace(self.rows, X=None))
        changes = [_rate_change(labels.training(k), labels.validation(k)) for k in range(len(self))]
        rates = [rate for *both, _ in changes for rate in both]
        return (min(rates), max(rates)) if any(differ for *_, differ in changes) else None

    @property
    def may_drift(self) -> bool:
        return self.in_time_order or self.drift is not None

    def drift_weights(self, n_folds: int) -> Iterator[Floats]:
        """Yield weights that make the validation rows resemble the rows that may come next.

        They pick out the latest fold, and move the base rate to each end of its range.
        """
        y = self.validation_rows(n_folds).y
        if self.in_time_order:
            yield (np.arange(len(y)) < len(self.splits[0][1])).astype(np.float64)
        if self.drift is not None:
            reach = np.ptp(logit(self.drift)) / 2
            yield from (np.exp(sign * reach * y) for sign in (-1, 1))

    def n_representative_folds(self) -> int:
        """Return how many of the first folds resemble the final training and new rows."""
        if self.given_validation is not None:
            return 1
        if self.drift and not self.in_time_order:
            return 0
        least = _LEAST_TRAINING_SHARE * self.sample_share * len(self.rows)
        return len(list(takewhile(lambda split: len(split[0]) >= least, self.splits)))

    def _take(self, rows: Rows, index: NDArray[np.intp]) -> Rows:
        taken = rows.take(index)
        if self.class_shares is None:
            return taken
        # Weighting a sample up to the full size keeps the meaning of the host's limits on leaves.
        weight = 1 / self.class_shares[taken.y.astype(np.intp)]
        return replace(taken, sample_weight=taken.weight * weight)

    def holding_out(self, chosen: NDArray[np.bool_]) -> "Folds":
        """Return the folds with the chosen rows moved to ``held_out``.

        ``chosen`` masks the user's validation rows if there are any, and otherwise all rows.
        """
        if (given := self.given_validation) is not None:
            return replace(self, given_validation=given.take(~chosen), held_out=given.take(chosen))
        place = np.cumsum(~chosen) - 1  # This is each row's position among those that are left.
        rest = self.rows.take(~chosen)
        usable = []
        for split in self.splits:
            training, validation = (place[index[~chosen[index]]] for index in split)
            if len(validation) and 0 < rest.y[training].sum() < len(training):
                usable.append((training, validation))
        return Folds(rest, usable, held_out=self.rows.take(chosen))

    def subsampled(self, enough_rows: int, order: Callable[[], NDArray[np.intp]]) -> "Folds":
        """Return folds on a sample that favours the rarer class, if there are rows to spare.

        ``order`` gives the rows in a random order, of which the first are kept.
        """
        most = min(max(len(self.splits[0][0]) // 2, _FEWEST_TRAINING_ROWS), enough_rows)
        sampled = self._subsampled_to(min(most, _ENOUGH_IF_HARMLESS))
        if sampled.noise_factor >= HARMLESS_NOISE_FACTOR:
            sampled = self._subsampled_to(most)
        if sampled.class_shares is None:
            return self
        draws = np.empty(len(self.rows))
        draws[order()] = np.arange(len(self.rows)) / len(self.rows)
        kept = draws < sampled.class_shares[self.rows.y.astype(np.int8)]
        splits = [(first[kept[first]], second[kept[second]]) for first, second in self.splits]
        return replace(sampled, splits=splits)

    def _subsampled_to(self, training_rows: int) -> "Folds":
        """Return the folds with the ``class_shares`` for such a sample, and unchanged splits."""
        sizes = self.rows.class_sizes
        share = max(_SMALLEST_SAMPLE, training_rows / (sizes.sum() * (1 - 1 / N_FOLDS)))
        if share > _LARGEST_SAMPLE:
            return self
        wanted = share * sizes.sum()
        rarer = min(sizes.min(), wanted / 2)
        shares = np.where(np.arange(2) == sizes.argmin(), rarer, wanted - rarer) / sizes
        return replace(self, class_shares=shares)

    @property
    def sample_share(self) -> float:
        """The share of the rows that subsampling has kept."""
        if self.class_shares is None:
            return 1.0
        return float(np.average(self.class_shares, weights=self.rows.class_sizes))

    @property
    def noise_factor(self) -> float:
        """The factor by which subsampling has raised the standard error of a mean.

        The best number of rounds shrinks by about this factor.
        """
        if self.class_shares is None:
            return 1.0
        sizes = self.rows.class_sizes
        return math.sqrt(np.sum(1 / (sizes * self.class_shares)) / np.sum(1 / sizes))


def _rate_change(training: Rows, validation: Rows) -> tuple[float, float, bool]:
    """Return the base rates of both sets of rows, and whether they differ beyond chance."""
    before = training.mean(training.y)
    if len(validation) * min(before, 1 - before) < _FEWEST_EVENTS_TO_SEE_DRIFT:
        return before, before, False
    half_a_row = 0.5 / len(validation)
    after = float(np.clip(validation.mean(validation.y), half_a_row, 1 - half_a_row))
    # Validation rows of one class alone would show no spread of their own.
    least = math.sqrt(before * (1 - before) / len(validation))
    on_validation = max(validation.standard_error(validation.y), least)
    error = math.hypot(training.standard_error(training.y), on_validation)
    is_notable = abs(logit(after) - logit(before)) > NOTABLE_DRIFT
    return before, after, bool(is_notable and abs(after - before) > DRIFT_ERRORS * error)


def splits_of(rows: Rows, cv: CrossValidation, seed: int) -> list[Split]:
    """Return the positions of each fold's training and validation rows.

    There are no folds if ``cv`` is None and a class is too rare. Folds in time order come with the
    latest first.
    """
    counted = rows.weight > 0

    def rarer_class(index: slice | NDArray[np.intp]) -> int:
        return int(np.bincount(rows.y[index][counted[index]].astype(int), minlength=2).min())

    if cv is None:
        if rarer_class(slice(None)) < FEWEST_OF_A_CLASS:
            return []
        needed = math.ceil(N_FOLDS * ENOUGH_VALIDATION_ROWS / counted.sum())
        splits: Iterable[Split] = islice(_stratified(rows, N_FOLDS, seed), needed)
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
    if rows.groups is None:
        if n_folds > len(rows):
            raise ValueError(f"cv={n_folds} asks for more folds than there are rows, {len(rows)}.")
        order = shuffled_order(rows, seed)
        fold = np.empty(len(rows), np.intp)
        # The shuffled negatives, and then the shuffled positives, are dealt out in turn.
        fold[order[np.argsort(rows.y[order] > 0, kind="stable")]] = np.arange(len(rows)) % n_folds
        return ((np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(n_folds))
    if (n_groups := len(np.unique(rows.groups))) < n_folds:
        raise ValueError(
            f"groups has {n_groups} different values, too few for {n_folds} folds that keep each "
            "group whole. Use more groups, or fewer folds, as in cv=2."
        )
    if rows.groups.max() < max(_MANY_GROUPS, n_folds):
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
    # Each key goes into the upper half of 64 bits, and its position into the lower half. Sorting
    # those is several times faster than a stable argsort.
    ordered = np.sort(key.astype(np.uint64) << np.uint64(32) | np.arange(len(key), dtype=np.uint64))
    positions = ordered.astype(np.uint32).astype(np.intp)
    return positions[np.random.default_rng(seed).permutation(len(rows))]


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
    # If labels were unrelated to being a copy, each repeat would add the labels' variance here.
    is_agreed = np.sum((rows.y - share) ** 2) < _LABELS_AGREE * n_repeats * np.var(rows.y)
    return replace(rows, groups=group) if is_agreed and group.max() >= _MANY_GROUPS else rows


def _keys(rows: Rows) -> NDArray[np.uint32]:
    """Return a hash of each row's features, which is the same for a sparse X as for a dense one."""
    X = rows.X
    if X is None:
        X = (rows.prediction if len(rows.prediction) else rows.y)[:, None]
    # The hash is a sum over the columns, of the value's bits times an odd factor for the column.
    # The shifts by 7 and 15 bring high bits down, since round numbers have only zeros in the low
    # ones. The factor comes from the column's own values, so the columns' order does not matter.
    # In a wide X many columns hold the same values, as one-hot ones do, so there it does count.
    by_position = np.random.default_rng(0).integers(2**32, size=X.shape[1], dtype=np.uint32) | 1
    by_position[:_PLAIN_COLUMNS] = 1
    if scipy.sparse.issparse(X):
        cells = scipy.sparse.csr_array(X)
        cells.data = _bits(cells.data)
        factors = (cells.T @ np.ones(len(rows), np.uint32) >> 7 | 1) * by_position
        cells.data ^= cells.data >> 15
        return np.asarray(cells @ factors)
    key = np.zeros(len(rows), np.uint32)
    for position, column in enumerate(map(column_reader(X, False), range(X.shape[1]))):
        bits = _bits(column)
        factor = (bits.sum(dtype=np.uint32, keepdims=True) >> 7 | 1) * by_position[position]
        key += (bits ^ (bits >> 15)) * factor
    return key


def _bits(values: Floats) -> NDArray[np.uint32]:
    with np.errstate(over="ignore"):
        rounded = values.astype(np.float32) + 0  # Adding 0 turns -0.0 into 0.0.
    return np.where(np.isnan(rounded), 1, rounded.view(np.uint32))
