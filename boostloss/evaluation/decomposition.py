"""Split a mean loss into what recalibration would mend and what it would not."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from boostloss._rows import Rows
from boostloss._validation import Floats
from boostloss.evaluation._forecasts import by_probability, checked_rows, frozen
from boostloss.evaluation.scores import expected_loss
from boostloss.losses.rules import Rule, apply_rule, warn_of_underflow


class Reliability(NamedTuple):
    """The isotonic fit, as steps: forecasts from ``low`` to ``high`` came true at the rate
    ``observed``, and hold ``share`` of the weight."""

    low: Floats
    high: Floats
    observed: Floats
    share: Floats


@dataclass(frozen=True)
class Decomposition:
    """score = miscalibration - discrimination + uncertainty."""

    score: float
    miscalibration: float
    discrimination: float
    uncertainty: float
    reliability: Reliability = field(repr=False, compare=False)


def _reliability(rows: Rows) -> Reliability:
    from scipy.optimize import isotonic_regression  # slow to import

    probability, positive, negative = by_probability(rows)
    share = positive + negative
    blocks = isotonic_regression(positive / share, weights=share).blocks
    positive, share = np.add.reduceat(positive, blocks[:-1]), np.add.reduceat(share, blocks[:-1])
    steps = probability[blocks[:-1]], probability[blocks[1:] - 1], positive / share, share
    return Reliability(*map(frozen, steps))


def decompose(
    y: ArrayLike, probability: ArrayLike, rule: Rule, *, sample_weight: ArrayLike | None = None
) -> Decomposition:
    """Decompose the mean of a proper rule, by isotonic regression of y on the forecast.

    Miscalibration is what the recalibrated forecast saves, uncertainty is the base rate's loss,
    and discrimination is what the recalibrated forecast saves over the base rate.
    """
    warn_of_underflow(rule)
    rows = checked_rows(y, probability, sample_weight)
    score, steps = rows.mean(apply_rule(rule, rows.y, rows.prediction)), _reliability(rows)
    recalibrated = float(steps.share @ expected_loss(rule, steps.observed, steps.observed))
    rate = rows.mean(rows.y)
    uncertainty = float(expected_loss(rule, rate, rate))
    if recalibrated - min(score, uncertainty) > 1e-9 * abs(recalibrated):
        raise ValueError(
            "The rule is not proper: it scores the recalibrated forecast worse than the original "
            "or the base rate. See check_properties."
        )
    gains = max(score - recalibrated, 0.0), max(uncertainty - recalibrated, 0.0)
    return Decomposition(score, *gains, uncertainty, steps)
