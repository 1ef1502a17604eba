"""Means of a rule over a data set, and its expectation under a known probability."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from boostloss.data.checks import Floats, as_probability, paired
from boostloss.decisions.actions import GivenActions
from boostloss.evaluation._scorer import RuleScorer
from boostloss.evaluation.measure import Measure, stated_rule
from boostloss.losses.base import Loss, by_label
from boostloss.losses.rules import Rule, apply_rule, check_representable, representable


def mean_score(
    y: ArrayLike, probability: ArrayLike, rule: Rule, *, sample_weight: ArrayLike | None = None
) -> float:
    """Average a rule's loss over the rows. Lower is better.

    Parameters
    ----------
    y : array-like of shape (n_rows,)
        The outcomes: 1 for a positive row and 0 for a negative one, or class numbers from 0.
    probability : array-like of shape (n_rows,) or (n_rows, n_classes)
        Each row's probability of being positive, or of each class if the rule allows that.
    rule : callable
        A loss for each row, such as ``CostLoss(0.3)`` or ``LogLoss()``.
    sample_weight : array-like of shape (n_rows,), optional
        How important each row is.

    Returns
    -------
    float
        The weighted mean loss.

    Examples
    --------
    >>> from boostloss import BrierScore
    >>> mean_score([0, 1], [0.25, 0.75], BrierScore())
    0.0625
    """
    check_representable(rule)
    return Measure(rule=rule).mean_loss(y, probability, sample_weight)


def skill_score(
    y: ArrayLike, probability: ArrayLike, rule: Rule, *, sample_weight: ArrayLike | None = None
) -> float:
    """Measure the share of the loss that a model saves over always forecasting the base rate.

    Parameters
    ----------
    y : array-like of shape (n_rows,)
        The outcomes: 1 for a positive row and 0 for a negative one, or class numbers from 0.
    probability : array-like of shape (n_rows,) or (n_rows, n_classes)
        Each row's probability of being positive, or of each class if the rule allows that.
    rule : callable
        A loss for each row, such as ``CostLoss(0.3)`` or ``LogLoss()``.
    sample_weight : array-like of shape (n_rows,), optional
        How important each row is.

    Returns
    -------
    float
        Unlike a loss, higher is better: 1 is perfect and 0 is no better than the base rate.

    Examples
    --------
    >>> from boostloss import BrierScore
    >>> skill_score([0, 1], [0.25, 0.75], BrierScore())
    0.75
    """
    rule, _ = representable(rule)
    rows = Measure(rule=rule).rows(y, probability, sample_weight)
    score = rows.mean(apply_rule(rule, rows.y, rows.prediction))
    shape = rows.prediction.shape
    outcomes = rows.y if len(shape) == 1 else rows.y[:, None] == np.arange(shape[1])
    rates = np.broadcast_to(np.average(outcomes, axis=0, weights=rows.sample_weight), shape)
    reference = rows.mean(apply_rule(rule, rows.y, rates))
    if not reference > 0:
        raise ValueError(
            "Skill is undefined: the base rate's mean loss is not positive. Does y hold one class?"
        )
    return 1 - score / reference


def partial_losses(rule: Rule, probability: Floats) -> Floats:
    """Return each forecast's loss if the outcome is 0 and if it is 1, as two rows."""
    outcomes = np.zeros(len(probability)), np.ones(len(probability))
    return np.array([apply_rule(rule, y, probability) for y in outcomes])


def expected_loss(rule: Rule, eta: ArrayLike, probability: ArrayLike) -> Floats:
    """Work out the mean loss of a forecast when the true probability is known. Lower is better.

    Parameters
    ----------
    rule : callable
        A loss for each row, such as ``CostLoss(0.3)`` or ``LogLoss()``.
    eta : float or array-like
        The true probability of a positive.
    probability : float or array-like
        The forecast.

    Returns
    -------
    float or ndarray
        ``eta * rule(1, probability) + (1 - eta) * rule(0, probability)``.

    Examples
    --------
    >>> from boostloss import BrierScore
    >>> expected_loss(BrierScore(), 0.5, [0.25, 0.5]).tolist()
    [0.3125, 0.25]
    """
    truth, q = paired(as_probability(eta, "eta"), as_probability(probability), "probability")
    return by_label(lambda y, some: apply_rule(rule, np.full(len(some), float(y)), some), truth, q)


def entropy(rule: Rule, eta: ArrayLike) -> Floats:
    """Work out the least expected loss that any forecast can have. Lower is better.

    A proper rule has it where the forecast equals the truth. For a rule that is not known to be
    proper, forecasts 0.001 apart are tried as well.

    Parameters
    ----------
    rule : callable
        A loss for each row, such as ``CostLoss(0.3)`` or ``LogLoss()``.
    eta : float or array-like
        The true probability of a positive.

    Returns
    -------
    float or ndarray
        The least expected loss for each ``eta``.

    Examples
    --------
    >>> from boostloss import BrierScore
    >>> entropy(BrierScore(), [0.25, 0.5]).tolist()
    [0.1875, 0.25]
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
    """Work out the part of the expected loss that a better forecast would avoid. Lower is better.

    Parameters
    ----------
    rule : callable
        A loss for each row, such as ``CostLoss(0.3)`` or ``LogLoss()``.
    eta : float or array-like
        The true probability of a positive.
    probability : float or array-like
        The forecast.

    Returns
    -------
    float or ndarray
        `expected_loss` minus `entropy`, which is never negative.

    Examples
    --------
    >>> from boostloss import BrierScore
    >>> regret(BrierScore(), 0.5, [0.25, 0.5]).tolist()
    [0.0625, 0.0]
    """
    return np.maximum(expected_loss(rule, eta, probability) - entropy(rule, eta), 0)


def scorer(
    rule: Rule | None = None,
    *,
    pos_label: object = None,
    cutoff: float | None = None,
    fp: float | str | None = None,
    fn: float | str | None = None,
    tp: float | str | None = None,
    tn: float | str | None = None,
    actions: GivenActions | None = None,
    budget: int | float | None = None,
) -> RuleScorer:
    """Make a scikit-learn scorer from a cutoff, costs, actions or a rule.

    It scores ``predict_proba``, and gives minus the mean loss, because in scikit-learn higher is
    better. A model with a tuned or fixed threshold is scored by its own ``predict``.
    It works in ``GridSearchCV``, ``cross_validate`` and ``TunedThresholdClassifierCV``.

    Parameters
    ----------
    rule : callable, optional
        A loss for each row, such as ``LogLoss()``. Without one, the loss is the cost of acting as
        `decide` would. As in `compare`, a forecast of only 0s and 1s is priced as it stands.
    pos_label : optional
        The positive class. The default is the ``pos_label`` of the estimator, or of one that it
        wraps, or else 1 or True. Other classes need it.
        ``TunedThresholdClassifierCV`` does not show its estimator to the scorer, so there the
        estimator's ``pos_label`` must be repeated here.
    cutoff : float, optional
        Flag the rows whose probability is above this. A false alarm then costs ``cutoff`` and a
        miss ``1 - cutoff``, as with the rule ``CostLoss(cutoff)``.
    fp, fn, tp, tn : float or str, optional
        The costs: each a number, or the name of the column of X that holds it. Others can come with
        the rows, through scikit-learn's metadata routing, like ``sample_weight``. Scoring without
        fp or fn is an error, while tp and tn default to 0.
    actions : dict, optional
        Each action's two costs, as in `decide`. Those that differ by row can only be passed
        when you call the scorer yourself.
    budget : int or float, optional
        The most rows that may be flagged among those that are scored, as in `compare`.

    Returns
    -------
    callable
        ``score(estimator, X, y, sample_weight=None, *, fp, fn, tp, tn, actions)``.

    Examples
    --------
    >>> from sklearn.dummy import DummyClassifier
    >>> X, y = [[0]] * 4, [0, 0, 0, 1]
    >>> model = DummyClassifier().fit(X, y)
    >>> scorer(fp=5)(model, X, y, fn=[100, 10, 10, 100])
    -1.25
    """
    given = {"fp": fp, "fn": fn, "tp": tp, "tn": tn}
    costs = {name: cost for name, cost in given.items() if cost is not None}
    return RuleScorer(stated_rule(rule, cutoff, costs, actions), pos_label, costs, actions, budget)
