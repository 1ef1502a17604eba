"""Which rows train, and which validate."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import logit

from boostloss.data.checks import Floats
from boostloss.data.rows import Rows
from boostloss.selection import constants

Split = tuple[NDArray[np.intp], NDArray[np.intp]]


class Drift(NamedTuple):
    """The lowest and the highest base rate, in folds that differ by more than chance."""

    lowest: float
    highest: float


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
        if self.given_validation is not None and most_rows is None:
            return self.rows
        index = self.splits[fold][0] if self.given_validation is None else np.arange(len(self.rows))
        return self._take(self.rows, index[:: math.ceil(len(index) / (most_rows or len(index)))])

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
    def _base_rates(self) -> list[tuple[float, float, bool]]:
        """Each fold's base rate in training and in validation, and whether they clearly differ."""
        labels = replace(self, rows=replace(self.rows, X=None))
        return [_rate_change(labels.training(k), labels.validation(k)) for k in range(len(self))]

    @cached_property
    def drift(self) -> Drift | None:
        if not any(differ for _, _, differ in self._base_rates):
            return None
        rates = [rate for *both, _ in self._base_rates for rate in both]
        return Drift(min(rates), max(rates))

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
            reach = (logit(self.drift.highest) - logit(self.drift.lowest)) / 2
            yield from (np.exp(sign * reach * y) for sign in (-1, 1))

    def base_rate_shift(self, fold: int) -> float:
        """Return how far a fold's base rate has drifted from its training rows', in log-odds."""
        before, after, differ = self._base_rates[fold]
        return float(logit(after) - logit(before)) if differ else 0.0

    def n_representative_folds(self) -> int:
        """Return how many of the first folds resemble the final training and new rows."""
        if self.given_validation is not None:
            return 1
        if self.drift and not self.in_time_order:
            return 0
        least = constants.LEAST_TRAINING_SHARE * self.sample_share * len(self.rows)
        return ([len(training) >= least for training, _ in self.splits] + [False]).index(False)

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
        place = np.cumsum(~chosen) - 1
        splits = [(place[a[~chosen[a]]], place[b[~chosen[b]]]) for a, b in self.splits]
        rest = self.rows.take(~chosen)
        usable = [(a, b) for a, b in splits if len(b) and 0 < rest.y[a].sum() < len(a)]
        return Folds(rest, usable, held_out=self.rows.take(chosen))

    def subsampled(self, enough_rows: int, order: Callable[[], NDArray[np.intp]]) -> "Folds":
        """Return folds on a sample that favours the rarer class, if there are rows to spare.

        ``order`` gives the rows in a random order, of which the first are kept.
        """
        small = self._subsampled_to(min(constants.FEWEST_TRAINING_ROWS, enough_rows))
        is_harmless = small.noise_factor < constants.HARMLESS_NOISE_FACTOR
        sampled = small if is_harmless else self._subsampled_to(enough_rows)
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
        share = max(
            constants.SMALLEST_SAMPLE, training_rows / (sizes.sum() * (1 - 1 / constants.N_FOLDS))
        )
        if share > constants.LARGEST_SAMPLE:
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
    if len(validation) * min(before, 1 - before) < constants.FEWEST_EVENTS_TO_SEE_DRIFT:
        return before, before, False
    half_a_row = 0.5 / len(validation)
    after = float(np.clip(validation.mean(validation.y), half_a_row, 1 - half_a_row))
    error = math.hypot(
        training.standard_error(training.y),
        # Rows of one class alone would show no spread of their own.
        max(
            validation.standard_error(validation.y),
            math.sqrt(before * (1 - before) / len(validation)),
        ),
    )
    is_notable = abs(logit(after) - logit(before)) > constants.NOTABLE_DRIFT
    return before, after, bool(is_notable and abs(after - before) > constants.DRIFT_ERRORS * error)
