"""The costs of the four outcomes of a decision, and all arithmetic on them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from boostloss.data.checks import Array, Floats, as_numbers

Cost: TypeAlias = float | Floats
Flags: TypeAlias = NDArray[np.bool_]

COST_NAMES = ("fp", "fn", "tp", "tn")
BLOCK = 49_152  # The temporaries of this many rows stay in the processor's cache.
_LARGEST = 1e150  # Sums and squares of smaller costs cannot overflow.


def exceeds(probability: Floats, cutoff: Cost, out: Flags | None = None) -> Flags:
    """Return whether each row is positive. A probability equal to the cutoff is negative."""
    return np.greater(probability, cutoff, out=out)


def check_same_order(arguments: Mapping[str, Any]) -> None:
    """Refuse pandas objects that hold the same rows in different orders, which is ambiguous.

    Unrelated indexes pass, since a forecast or a column of costs often gets a fresh one.
    """
    indexes = {name: each.index for name, each in arguments.items() if hasattr(each, "iloc")}
    for (first, index), (second, other) in combinations(indexes.items(), 2):
        if not index.equals(other) and len(index) == len(other) and index.isin(other).all():
            raise ValueError(
                f"{second} and {first} have different pandas indexes: the index of {second} is "
                f"that of {first} in another order. Align them with .loc, or pass NumPy arrays if "
                "the rows already match by position."
            )


def as_cost(values: ArrayLike, name: str, n_rows: int) -> Cost:
    """Check a cost. Return one finite number, or a vector if the rows differ."""
    if isinstance(values, bool | np.bool_):
        raise TypeError(f"{name} must be a number or one number per row; got {values!r}.")
    try:
        array = np.asanyarray(values)
    except ValueError as error:
        raise ValueError(f"{name} must be a number or one number per row.") from error
    array = as_numbers(array, name, "Give a number, or one number per row.")
    if array.ndim and array.shape not in ((n_rows,), (n_rows, 1)):
        found = f"{len(array):,} values" if array.ndim == 1 else f"shape {array.shape}"
        raise ValueError(
            f"{name} has {found}, but there are {n_rows:,} rows. Give one number for all rows, or "
            "one for each row."
        )
    column = array.reshape(-1).astype(np.float64, copy=False)
    _check_finite(column, name)
    # Most columns show in their first block that they vary.
    blocks = (column[start : start + BLOCK] for start in range(0, len(column), BLOCK))
    if len(column) and all((block == column[0]).all() for block in blocks):
        return float(column[0])
    return column


def _check_finite(column: Floats, name: str) -> None:
    with np.errstate(over="ignore", invalid="ignore"):
        if column @ column < _LARGEST**2:  # One fast pass clears all real costs.
            return
    is_bad = ~(np.abs(column) < _LARGEST)
    if is_bad.any():
        row = int(is_bad.argmax())
        place = f" at position {row}" if len(column) > 1 else ""
        raise ValueError(
            f"{name} must be finite (within {_LARGEST:g} of zero) and not NaN, but is "
            f"{column[row]}{place}. Give every row a real cost, or drop the rows without one."
        )


@dataclass(frozen=True, eq=False)
class Costs:
    """What each outcome costs: a float for all rows, or a vector with one value per row.

    ``fp`` and ``tp`` are the costs of acting on a negative and on a positive row. ``tn`` and ``fn``
    are those of leaving such rows alone. A gain is a negative cost.
    """

    fp: Cost
    fn: Cost
    tp: Cost = 0.0
    tn: Cost = 0.0

    @classmethod
    def of(
        cls,
        n_rows: int,
        *,
        fp: ArrayLike | None,
        fn: ArrayLike | None,
        tp: ArrayLike | None = None,
        tn: ArrayLike | None = None,
        aligned_with: Mapping[str, object] | None = None,
    ) -> Costs:
        """Check the costs as a user gave them.

        ``aligned_with`` holds the other arguments of the user's call by name, as in
        ``{"X": X, "y": y}``. Pandas costs must not hold their rows in another order.
        """
        if fp is None or fn is None:
            missing = " and ".join(name for name, cost in (("fp", fp), ("fn", fn)) if cost is None)
            raise ValueError(
                f"Give both costs fp and fn, each as a number or one value per row. Missing: "
                f"{missing}."
            )
        costs = zip(COST_NAMES, (fp, fn, tp, tn), strict=True)
        given = {name: values for name, values in costs if values is not None}
        checked = {name: as_cost(values, name, n_rows) for name, values in given.items()}
        check_same_order({**(aligned_with or {}), **given})
        return cls(**checked)

    @classmethod
    def at(cls, cutoff: float) -> Costs:
        """Return the costs with a stake of 1 for which this cutoff is optimal."""
        return cls(fp=cutoff, fn=1 - cutoff)

    def by_name(self) -> dict[str, Cost]:
        """Return the four costs as keyword arguments."""
        return {name: getattr(self, name) for name in COST_NAMES}

    def stated(self) -> dict[str, Cost]:
        """Return fp and fn by name, and also tp and tn where they are not zero."""
        costs = self.by_name().items()
        return {name: cost for name, cost in costs if name in ("fp", "fn") or np.any(cost)}

    @property
    def per_row(self) -> bool:
        """Whether any cost differs between rows."""
        return any(isinstance(cost, np.ndarray) for cost in self.by_name().values())

    @property
    def false_alarm(self) -> Cost:
        """What is lost by acting on a negative row: fp - tn."""
        return _minus(self.fp, self.tn)

    @property
    def miss(self) -> Cost:
        """What is lost by leaving a positive row alone: fn - tp."""
        return _minus(self.fn, self.tp)

    @property
    def stake(self) -> Cost:
        """How much the outcome matters to the choice: (fp - tn) + (fn - tp)."""
        return self.false_alarm + self.miss

    @property
    def cutoff(self) -> Cost:
        """The probability at which both actions cost the same: (fp - tn) / stake.

        It lies between 0 and 1 on the `ordinary` rows. On others it may be anything, even NaN.
        """
        return _ratio(self.false_alarm, self.stake)

    @property
    def ordinary(self) -> bool | Flags:
        """Whether both mistakes lose something, so that a high probability calls for action."""
        return (self.false_alarm > 0) & (self.miss > 0)

    def take(self, index: slice | Array) -> Costs:
        """Return the costs of the rows at these positions, or under this mask."""
        costs = self.by_name().values()
        return Costs(*(cost[index] if isinstance(cost, np.ndarray) else cost for cost in costs))

    def act(self, probability: Floats) -> Flags:
        """Return where acting has the lower expected cost. On a tie the row is left alone."""
        false_alarm = self.false_alarm
        stake = self.miss + false_alarm
        if np.minimum.reduce(stake, axis=None, initial=0) < 0:
            # Dividing by a negative stake turns the comparison round.
            cutoff = _ratio(false_alarm, stake)
            return np.where(stake < 0, probability < cutoff, exceeds(probability, cutoff))
        spare = stake if isinstance(stake, np.ndarray) else None
        return exceeds(probability, _ratio(false_alarm, stake, out=spare))

    def saving(self, probability: Floats) -> Floats:
        """Return the expected cost of leaving each row alone, minus that of acting on it."""
        return probability * self.stake - self.false_alarm

    def incurred(self, y: Floats, acted: Flags | bool) -> Floats:
        """Return what each row cost, given its outcome ``y``, which may be a soft label."""
        left_alone = np.logical_not(acted)  # Multiplying by flags is faster than np.where.
        if_positive = acted * self.tp + left_alone * self.fn
        if_negative = acted * self.fp + left_alone * self.tn
        return np.asarray(y * if_positive + (1 - y) * if_negative)


def _minus(cost: Cost, other: Cost) -> Cost:
    """Subtract, without a pass over the rows when ``other`` is the usual zero."""
    return cost if isinstance(other, float) and other == 0 else cost - other


def _ratio(false_alarm: Cost, stake: Cost, out: Floats | None = None) -> Cost:
    # With no stake, the ratio is infinite or NaN, and comparing with it gives the right action.
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        ratio = np.divide(false_alarm, stake, out=out)
    return ratio if isinstance(ratio, np.ndarray) else float(ratio)
