"""Split a mean loss into what recalibration would mend and what it would not."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from boostloss.data.checks import Floats
from boostloss.data.rows import Rows
from boostloss.evaluation.forecasts import by_probability, read_only
from boostloss.evaluation.measure import Measure
from boostloss.evaluation.scores import expected_loss
from boostloss.losses.rules import Rule, apply_rule, check_representable


class Reliability(NamedTuple):
    """How often forecasts came true, as the steps of an isotonic regression.

    Attributes
    ----------
    low, high : ndarray
        The lowest and highest forecast of each step.
    observed : ndarray
        The rate of positives in each step. Closer to the forecasts is better.
    share : ndarray
        Each step's share of the total weight.
    """

    low: Floats
    high: Floats
    observed: Floats
    share: Floats


@dataclass(frozen=True)
class Decomposition:
    """The result of `decompose`: score = miscalibration - discrimination + uncertainty.

    Attributes
    ----------
    score : float
        The mean loss. Lower is better.
    miscalibration : float
        What recalibrating the forecasts would save. Lower is better.
    discrimination : float
        What the recalibrated forecasts save over the base rate. Higher is better.
    uncertainty : float
        The loss of always forecasting the base rate.
    reliability : Reliability
        How often the forecasts came true.
    """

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
    return Reliability(*map(read_only, steps))


def decompose(
    y: ArrayLike, probability: ArrayLike, rule: Rule, *, sample_weight: ArrayLike | None = None
) -> Decomposition:
    """Split a mean loss into what recalibration would mend and what it would not.

    The forecasts are recalibrated by isotonic regression on these same rows.

    Parameters
    ----------
    y : array-like of shape (n_rows,)
        The outcomes: 1 for a positive row and 0 for a negative one.
    probability : array-like of shape (n_rows,)
        Each row's probability of being positive.
    rule : callable
        A proper rule, such as ``BrierScore()``: one under which the true probability is best.
    sample_weight : array-like of shape (n_rows,), optional
        How important each row is.

    Returns
    -------
    Decomposition
        Lower miscalibration is better, and higher discrimination is better.

    Examples
    --------
    >>> from boostloss import BrierScore
    >>> parts = decompose([0, 1], [0.25, 0.75], BrierScore())
    >>> parts.miscalibration, parts.discrimination, parts.uncertainty
    (0.0625, 0.25, 0.25)
    """
    check_representable(rule)
    rows = Measure().rows(y, probability, sample_weight)
    score = rows.mean(apply_rule(rule, rows.y, rows.prediction))
    steps = _reliability(rows)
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
