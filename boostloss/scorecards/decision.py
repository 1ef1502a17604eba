"""Put a model's decision on its card: the threshold on the total, the costs and any target."""

import math
from dataclasses import replace

from scipy.special import logit

from boostloss.decisions.costs import Costs
from boostloss.hosts.record import ModelContext
from boostloss.scorecards.table import Card


def with_decision(card: Card, context: ModelContext, rounding: float = 0.0) -> Card:
    """Give an unscaled card the uncalibrated log-odds above which its model flags a row.

    ``rounding`` is how far the model's sum may be from the card's.
    """
    decision = context.decision
    if decision.cutoff is None:
        return replace(card, threshold=None, costs=None, target=None)
    margin = logit(decision.cutoff)
    if context.calibration is not None:
        margin = context.calibration.inverse(margin)
    # A budget's cutoff may be the score of an unflagged row, which rounding must not flag.
    threshold = float(margin) + (0.0 if decision.budget is None else rounding)
    costs = decision.costs_of(1, {}, {})
    if decision.target is None and not (costs and math.isclose(costs.cutoff, decision.cutoff)):
        costs = Costs.at(decision.cutoff)
    listed = costs and (float(costs.fp), float(costs.fn), float(costs.tp), float(costs.tn))
    return replace(card, threshold=threshold, costs=listed or None, target=decision.target)
