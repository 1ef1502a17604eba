"""Means of a rule over a data set, and its expectation under a known probability."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from boostloss._validation import (
    Floats,
    as_numbers,
    as_probability,
    as_sample_weight,
    check_probabilities,
    label_column,
    paired,
)
from boostloss.evaluation._forecasts import Forecasts
from boostloss.losses.base import Loss
from boostloss.losses.rules import Rule, apply_rule, has_class_columns


def mean_score(
    y: ArrayLike, probability: ArrayLike, rule: Rule, *, sample_weight: ArrayLike | None = None
) -> float:
    """The weighted mean of a rule. ``probability`` is (n, K) for the rules that take K classes."""
    if not has_class_columns(probability):
        rows = Forecasts.of(y, probability, sample_weight)
        return rows.mean(apply_rule(rule, rows.y, rows.probability))
    labels, table = label_column(y), as_numbers(probability, "probability")
    check_probabilities(table, "probability")
    values, weight = apply_rule(rule, labels, table), as_sample_weight(sample_weight, labels)
    if weight is not None:
        values[weight == 0] = 0
    return float(np.average(values, weights=weight))


def on_safe_scale(rule: Rule) -> Rule:
    """For results that do not depend on a rule's scale: one on which it cannot underflow."""
    return rule.normalized() if isinstance(rule, Loss) else rule


def skill_score(
    y: ArrayLike, probability: ArrayLike, rule: Rule, *, sample_weight: ArrayLike | None = None
) -> float:
    """1 - mean loss / mean loss of always forecasting the base rate.

    Unlike a loss, higher is better: 1 is perfect and 0 is no better than the base rate.

    >>> from boostloss import BrierScore
    >>> skill_score([0, 1], [0.25, 0.75], BrierScore())
    0.75
    """
    rule = on_safe_scale(rule)
    score = mean_score(y, probability, rule, sample_weight=sample_weight)
    labels = np.atleast_1d(label_column(y))
    weight = as_sample_weight(sample_weight, labels)
    if has_class_columns(probability):
        totals = np.bincount(labels.astype(np.intp), weight, np.shape(probability)[1])
        rates = np.broadcast_to(totals / totals.sum(), np.shape(probability))
    else:
        rates = np.full(len(labels), np.average(labels.astype(np.float64), weights=weight))
    reference = mean_score(labels, rates, rule, sample_weight=weight)
    if not reference > 0:
        raise ValueError(
            "Skill is undefined: the base rate's mean loss is not positive. Does y hold one class?"
        )
    return 1 - score / reference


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
        forecasts = np.linspace(0, 1, 1001)
        partials = [apply_rule(rule, np.full(1001, label), forecasts) for label in (0.0, 1.0)]
        for if_negative, if_positive in np.unique(np.transpose(partials), axis=0):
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
