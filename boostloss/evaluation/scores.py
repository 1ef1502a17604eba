"""Means of a rule over a data set, and its expectation under a known probability."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from boostloss._validation import (
    Floats,
    as_probability,
    paired,
)
from boostloss.evaluation._forecasts import checked_rows
from boostloss.losses.base import Loss
from boostloss.losses.rules import Rule, apply_rule, representable, warn_of_underflow


def mean_score(
    y: ArrayLike, probability: ArrayLike, rule: Rule, *, sample_weight: ArrayLike | None = None
) -> float:
    """The weighted mean of a rule. ``probability`` is (n, K) for the rules that take K classes."""
    warn_of_underflow(rule)
    rows = checked_rows(y, probability, sample_weight, tables=True)
    return rows.mean(apply_rule(rule, rows.y, rows.prediction))


def skill_score(
    y: ArrayLike, probability: ArrayLike, rule: Rule, *, sample_weight: ArrayLike | None = None
) -> float:
    """1 - mean loss / mean loss of always forecasting the base rate.

    Unlike a loss, higher is better: 1 is perfect and 0 is no better than the base rate.

    >>> from boostloss import BrierScore
    >>> skill_score([0, 1], [0.25, 0.75], BrierScore())
    0.75
    """
    rule, _ = representable(rule)
    rows = checked_rows(y, probability, sample_weight, tables=True)
    score, shape = rows.mean(apply_rule(rule, rows.y, rows.prediction)), rows.prediction.shape
    outcomes = rows.y if len(shape) == 1 else rows.y[:, None] == np.arange(shape[1])
    rates = np.broadcast_to(np.average(outcomes, axis=0, weights=rows.sample_weight), shape)
    reference = rows.mean(apply_rule(rule, rows.y, rates))
    if not reference > 0:
        raise ValueError(
            "Skill is undefined: the base rate's mean loss is not positive. Does y hold one class?"
        )
    return 1 - score / reference


def partial_losses(rule: Rule, probability: Floats) -> Floats:
    """The losses of each forecast if the outcome is 0 and if it is 1, as two rows."""
    outcomes = np.zeros(len(probability)), np.ones(len(probability))
    return np.array([apply_rule(rule, y, probability) for y in outcomes])


def expected_loss(rule: Rule, eta: ArrayLike, probability: ArrayLike) -> Floats:
    """R(eta, q) = eta L(1|q) + (1-eta) L(0|q): forecasting q when the truth is ``eta``."""
    truth, q = paired(as_probability(eta, "eta"), as_probability(probability), "probability")
    total = np.zeros(q.size)
    for label, share in ((1.0, truth.reshape(-1)), (0.0, 1 - truth.reshape(-1))):
        if (possible := share > 0).any():  # an impossible outcome's loss may be infinite
            values = apply_rule(rule, np.full(possible.sum(), label), q.reshape(-1)[possible])
            total[possible] += share[possible] * values
    return total.reshape(q.shape)[()]


def entropy(rule: Rule, eta: ArrayLike) -> Floats:
    """The least expected loss at ``eta``: R(eta, eta) if the rule is proper.

    For a rule not known to be proper, forecasts 0.001 apart are tried as well.
    """
    truth = as_probability(eta, "eta")
    least = np.array(expected_loss(rule, truth, truth))
    if not isinstance(rule, Loss):
        partials = partial_losses(rule, np.linspace(0, 1, 1001))
        for if_negative, if_positive in np.unique(partials.T, axis=0):
            with np.errstate(invalid="ignore"):  # 0 * inf is NaN, which fmin passes over
                np.fmin(least, truth * if_positive + (1 - truth) * if_negative, out=least)
    return least[()]


def regret(rule: Rule, eta: ArrayLike, probability: ArrayLike) -> Floats:
    """R(eta, q) minus the entropy: the avoidable part of the expected loss."""
    return np.maximum(expected_loss(rule, eta, probability) - entropy(rule, eta), 0)


def scorer(rule: Rule, *, pos_label: object = None) -> Any:
    """A scikit-learn scorer: minus the mean of ``rule``, since there higher is better.

    Unless the classes are 0/1, -1/1 or False/True, ``pos_label`` must name the positive one.
    """
    from boostloss.evaluation._scorer import RuleScorer

    return RuleScorer(rule, pos_label)
