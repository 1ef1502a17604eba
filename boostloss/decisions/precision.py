"""How many rows can be flagged at a given precision."""

import math

import numpy as np
from scipy.special import bdtrc

from boostloss.data.checks import Floats
from boostloss.data.rows import Rows

_FEWEST_ROWS = 10  # The precision of fewer rows is mostly chance.
_ROUNDING = 1e-12
_TEST_RATIO = 1.02  # Each test takes this many times the rows of the one before.
_START_RATIO = 3.0  # Each starting point has this many times the rows of the one before.


def precision_curve(score: Floats, rows: Rows) -> tuple[Floats, Floats, Floats]:
    """Return the count, share of weight and precision of the rows above each threshold."""
    order = np.argsort(-score)
    order = order[rows.weight[order] > 0]
    weight = rows.weight[order]
    count = np.append(np.flatnonzero(np.diff(score[order])) + 1, len(order))
    count = count[count >= min(_FEWEST_ROWS, len(order))]
    flagged, caught = (np.cumsum(each)[count - 1] for each in (weight, weight * rows.y[order]))
    return count.astype(np.float64), flagged / flagged[-1], caught / flagged


def share_with_precision(
    score: Floats, rows: Rows, precision: float, confidence: float | None
) -> float:
    """Return the largest share of the rows, from the highest score down, with this precision.

    With ``confidence``, new rows have it with that probability. It is 0 if no share does.
    """
    count, share, reached = precision_curve(score, rows)
    if confidence is None:
        return float(share[reached >= precision - _ROUNDING].max(initial=0))
    return float(share[_passing(count, reached, precision, 1 - confidence)].max(initial=0))


def _passing(count: Floats, reached: Floats, precision: float, risk: float) -> list[int]:
    """Return the thresholds that pass an exact binomial test, by Wiens's fallback method.

    The tests go from few rows to many, in an order that does not depend on the labels. A test that
    passes hands its share of the risk on to the next, and one that fails loses it. The first rows
    are too few to pass, so the risk is divided among several starts.
    """
    fewest = 2 * math.log(risk) / math.log(precision)
    tested, starts = (_geometric(count, fewest, ratio) for ratio in (_TEST_RATIO, _START_RATIO))
    passed, level = [], 0.0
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
