"""A 95% interval for the difference between two models, which holds when events are rare.

The usual interval takes its width from the differences that were seen. If the rows on which two
models disagree happen to hold no positive, it sees no risk in them and is far too narrow. Yet we
know how far each row would move the difference if its outcome were the other one. As in Wilson's
score interval, each end therefore uses the variance that would hold at that end: the variance seen,
plus that of the few unseen events that would move the difference there.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri, stdtrit

from boostloss.data.checks import Floats
from boostloss.data.rows import Rows, effective_size
from boostloss.evaluation.measure import RowLosses, other_outcome

QUANTILE = 0.975
FEWEST_EVENTS = 20  # With fewer positives or negatives than this, no verdict is given.
FEWEST_DIFFERING = 20  # Fewer rows than this do not show in what ways two models can differ.
_FEWEST_DRAWS = 5  # Fewer independent rows or groups than this do not show their own spread.
_UNSEEN_EVENTS = ndtri(QUANTILE) ** 2  # This is Wilson's upper limit for a count of zero.
_LEAST_CHANCE = 1e-9  # An outcome may happen although both models rule it out.


class Interval(NamedTuple):
    """How far the interval reaches on each side of the mean, and on how many rows models differ."""

    below: float
    above: float
    differing: float


def _chance_of(outcome: Floats, first: Rows, second: Rows) -> Floats:
    """Return the mean of the two models' probabilities for each row's ``outcome``."""

    def chance(forecast: Floats) -> Floats:
        if forecast.ndim == 1:
            return np.abs(1 - outcome - forecast)  # It is the forecast for 1, and the rest for 0.
        return forecast[np.arange(len(forecast)), outcome.astype(np.intp)]

    return (chance(first.prediction) + chance(second.prediction)) / 2 + _LEAST_CHANCE


def lack_of_evidence(rows: Rows) -> str | None:
    """Return the reason why these rows cannot support a verdict, or None if they can."""
    if rows.y.max() > 1:
        events = float(len(rows) - np.bincount(rows.y.astype(np.intp)).max())
        kind = "rows outside the largest class"
    else:
        positives = float(rows.y.sum())
        events, kind = min((positives, "positives"), (len(rows) - positives, "negatives"))
    if events < FEWEST_EVENTS:
        return f"there are too few {kind}: {events:g}, where {FEWEST_EVENTS} are needed"
    if independent_draws(rows) < _FEWEST_DRAWS - 0.5:
        kind = "rows" if rows.groups is None else "groups"
        return f"most of the weight lies on fewer than {_FEWEST_DRAWS} {kind}"
    return None


def are_identical(first: Rows, second: Rows) -> bool:
    are_of_one_kind = (first.taken is None) == (second.taken is None)
    return are_of_one_kind and np.array_equal(first.prediction, second.prediction)


def paired_interval(first: RowLosses, second: RowLosses) -> Interval:
    """Return the interval for the second model's mean loss minus the first's."""
    rows = first.rows
    if are_identical(rows, second.rows):
        return Interval(0.0, 0.0, np.inf)  # No further rows could show a difference.
    chance = _chance_of(first.other_y, rows, second.rows)
    share = rows.shares
    difference = second.actual - first.actual
    if_other = second.if_other - first.if_other
    independent = difference + (second.displacement - first.displacement)
    error = rows.standard_error(independent)

    # This is how far each row's other outcome would move the mean, downwards and upwards.
    moves = share * (if_other - difference)
    events = np.array([_event_size(np.maximum(side, 0), chance) for side in (-moves, moves)])
    differing = effective_size(np.maximum(np.abs(difference), np.abs(if_other)))
    if differing < FEWEST_DIFFERING:  # Then any row might be one on which they differ.
        swings = [share * np.abs(each.if_other - each.actual) for each in (first, second)]
        events = np.maximum(events, _event_size(np.concatenate(swings), 1.0))
    events *= bunching(rows, independent, error) ** 2
    below, above = _half_width(error, events, rows).tolist()
    return Interval(below, above, differing)


def bunching(rows: Rows, values: Floats, error: float) -> float:
    """Return the factor by which groups raise the standard ``error`` of the values' mean.

    Events come in bunches to that extent.
    """
    ungrouped = error if rows.groups is None else replace(rows, groups=None).standard_error(values)
    return max(1.0, error / ungrouped) if ungrouped and error < np.inf else 1.0


def cost_difference_band(first: Rows, second: Rows, cutoffs: Floats) -> tuple[Floats, ...]:
    """Return the second's mean `CostLoss` minus the first's, and its interval, at each cutoff.

    The cutoffs ascend. This is `paired_interval` from running sums, in one pass over the rows.
    """
    share, y, other_y = first.shares, first.y, other_outcome(first)
    # A row is flagged at the cutoffs before this index.
    ends = [np.searchsorted(cutoffs, rows.prediction, side="left") for rows in (first, second)]
    sign = np.sign(ends[1] - ends[0])

    def where_flagged(end: NDArray[np.intp], values: Floats) -> Floats:
        totals = np.bincount(end, values, len(cutoffs) + 1)
        return np.cumsum(totals[::-1])[-2::-1].astype(np.float64)

    def where_they_differ(values: Floats) -> Floats:
        return where_flagged(ends[1], sign * values) - where_flagged(ends[0], sign * values)

    def signed_total(weight: Floats) -> Floats:  # Flagging a row changes its cost by cutoff - y.
        return cutoffs * where_they_differ(sign * weight) - where_they_differ(sign * weight * y)

    mean, squared = signed_total(share), share**2
    moments = [where_they_differ(squared * y**power) for power in range(3)]
    variance = cutoffs**2 * moments[0] - 2 * cutoffs * moments[1] + moments[2]
    variance += mean**2 * squared.sum() - 2 * mean * signed_total(squared)
    error = np.sqrt(np.maximum(variance, 0) * len(y) / max(len(y) - 1, 1))

    moves = share * sign * (y - other_y)
    chance = _chance_of(other_y, first, second)
    events = np.zeros((2, len(cutoffs)))
    for event, side in zip(events, (np.maximum(-moves, 0), np.maximum(moves, 0)), strict=True):
        total = where_they_differ(chance * side)
        possible = (where_they_differ(np.sign(side)) > 0) & (total > 0)
        np.divide(where_they_differ(chance * side**2), total, out=event, where=possible)

    def swings(power: int) -> Floats:
        sizes = (share * np.abs(y - other_y)) ** power
        flagged = where_flagged(ends[0], sizes) + where_flagged(ends[1], sizes)
        passed_over = 2 * float(sizes.sum()) - flagged
        return cutoffs**power * flagged + (1 - cutoffs) ** power * passed_over

    if not are_identical(first, second):
        few = where_they_differ(np.ones(len(y))) < FEWEST_DIFFERING
        events = np.where(few, np.maximum(events, swings(2) / swings(1)), events)
    below, above = _half_width(error, events, first)
    return mean, mean - below, mean + above


def _half_width(error: float | Floats, event: Floats, rows: Rows) -> Floats:
    """Return the distance to one end of the interval. One unseen event moves the mean ``event``."""
    multiplier = stdtrit(max(independent_draws(rows) - 1, 1), QUANTILE)
    return np.asarray(multiplier * np.hypot(error, np.sqrt(_UNSEEN_EVENTS) * event))


def independent_draws(rows: Rows) -> float:
    return effective_size(rows.by_draw(rows.shares))


def _event_size(sizes: Floats, chance: Floats | float) -> float:
    """Return the variance that events of these sizes add, per unit by which they move the mean."""
    unit = sizes.max()
    if not unit:
        return 0.0
    scaled = sizes / unit  # The squares of a narrow loss would underflow.
    weight = chance * scaled
    return float(unit * (scaled @ weight) / weight.sum())
