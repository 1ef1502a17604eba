"""How many rows can be flagged at a given precision."""

import math

import numpy as np
from scipy.special import bdtrc, rel_entr

from boostloss.data.checks import Floats
from boostloss.data.rows import Rows
from boostloss.decisions.calibrator import independent_rows

_FEWEST_ROWS = 10  # The precision of fewer rows is mostly chance.
_ROUNDING = 1e-12  # Precisions that differ by less than this count as equal.
# New rows get a precision only as far as these rows rule out a clearly lower one, which lies this
# multiple of the precision's root below it: 0.39 for 0.5, and 0.84 for 0.99.
_CLEARLY_LOWER = 0.15
# No row is flagged up to the first of these standard errors, and all that reach the precision are
# from the second. `python benchmarks/frozen.py few_rows_reach` shows what they are for.
_ERRORS_FOR_ANY = 2.5
_ERRORS_FOR_ALL = 4.0
_TEST_RATIO = 1.02  # Each test takes this many times the rows of the one before.
_START_RATIO = 3.0  # Each starting point has this many times the rows of the one before.


def precision_curve(score: Floats, rows: Rows) -> tuple[Floats, Floats, Floats]:
    """Return the count, share of weight and precision of the rows above each threshold."""
    order = np.argsort(-score)
    order = order[rows.weight[order] > 0]
    weight = rows.weight[order]
    count = np.append(np.flatnonzero(np.diff(score[order])) + 1, len(order))
    count = count[count >= min(_FEWEST_ROWS, len(order))]
    flagged = np.cumsum(weight)[count - 1]
    caught = np.cumsum(weight * rows.y[order])[count - 1]
    return count.astype(np.float64), flagged / flagged[-1], caught / flagged


def share_in_hindsight(score: Floats, rows: Rows, precision: float) -> float:
    """Return the largest share of these rows, from the highest score down, with this precision."""
    _, share, reached = precision_curve(score, rows)
    return float(share[reached >= precision - _ROUNDING].max(initial=0))


def share_on_new_rows(
    score: Floats, rows: Rows, precision: float, confidence: float | None
) -> float:
    """Return the largest share at which new rows have this precision, or 0 if none is shown to.

    They have it on average or, with ``confidence``, with that probability.
    """
    count, share, reached = precision_curve(score, rows)
    if confidence is not None:
        return float(share[_passing(count, reached, precision, 1 - confidence)].max(initial=0))
    # The last share to reach the precision has had luck. Among many rows that hardly moves it, but
    # among a few it is mostly luck, so the share shrinks with the evidence.
    reaches = reached >= precision - _ROUNDING
    lower = max(precision - _CLEARLY_LOWER * math.sqrt(precision), precision / 2)
    divergence = rel_entr(reached, lower) + rel_entr(np.maximum(1 - reached, 0), 1 - lower)
    independent = count * min(independent_rows(rows) / count[-1], 1)
    errors = math.sqrt(2 * (independent * divergence)[reaches].max(initial=0))
    trusted = np.interp(errors, [_ERRORS_FOR_ANY, _ERRORS_FOR_ALL], [0, 1])
    return float(trusted * share[reaches].max(initial=0))


def _passing(count: Floats, reached: Floats, precision: float, risk: float) -> list[int]:
    """Return the thresholds that pass an exact binomial test, by Wiens's fallback method.

    The tests go from few rows to many, in an order that does not depend on the labels. A test that
    passes hands its share of the risk on to the next, and one that fails loses it. The first rows
    are too few to pass, so the risk is divided among several starts.
    """
    fewest = 2 * math.log(risk) / math.log(precision)  # Half as many pass only if all are positive.
    tested = _geometric(count, fewest, _TEST_RATIO)
    starts = _geometric(count, fewest, _START_RATIO)
    passed = []
    level = 0.0
    for place in sorted({*tested, *starts}):
        level += (place in starts) * risk / len(starts)
        positives = round(reached[place] * count[place])
        if level and bdtrc(positives - 1, int(count[place]), precision) <= level:
            passed.append(place)
        else:
            level = 0.0
    return passed


def _geometric(count: Floats, fewest: float, ratio: float) -> set[int]:
    """Return the indices of the first counts to reach ``fewest`` times each power of a ratio."""
    steps = np.arange(max(math.log(count[-1] / fewest, ratio), 1))
    return set(np.minimum(np.searchsorted(count, fewest * ratio**steps), len(count) - 1).tolist())
