"""What the candidates aim at: one cutoff, or each row's own.

A row with the cutoff c is served by a loss centred on c0 if its margin is shifted by
logit(c0) - logit(c) and its two outcomes are reweighted to match. The loss stays proper, so the
model's margin is still the log-odds, and it needs no shift to predict.
"""

import functools
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import expit, logit

from boostloss._rows import Rows
from boostloss._validation import Floats
from boostloss.boosting._table import tabulated_values
from boostloss.boosting.metric import Metric
from boostloss.decisions.costs import Costs
from boostloss.decisions.rule import Decision
from boostloss.decisions.thresholds import MISSES, share_of_best, threshold_for
from boostloss.losses.base import Loss
from boostloss.losses.beta import covering_loss
from boostloss.selection.settings import JUDGING_WIDTH

# Where no row is near the cutoff the cost is flat, and this much log-loss picks the best round.
_TIE_BREAK = 1e-6
_EDGE = 1e-4  # A row's cutoff counts as no closer than this to 0 or 1.


@functools.lru_cache(maxsize=16)
def judging_loss(cutoff: float) -> Loss:
    """Scaled to a weight of mass 1, so that its values are costs."""
    loss = covering_loss(cutoff, 1.0, JUDGING_WIDTH)
    return loss._scaled(-loss._log_mass)


@dataclass(frozen=True, eq=False)
class _RowJudge(Metric):
    """The smoothed cost of one validation set, each row at its own cutoff."""

    shift: Floats = field(repr=False)
    weight: Floats = field(repr=False)

    def _evaluate(self, rows: Rows) -> float:
        if len(rows) != len(self.shift):  # CatBoost also passes the training rows.
            return 0.0
        return super()._evaluate(Rows(rows.y, self.weight, prediction=rows.prediction + self.shift))


@dataclass(frozen=True)
class Aim:
    cutoff: float  # With costs by row, the mean of their cutoffs, weighted by stake.
    price: float = 0.0  # What a budget adds to the cost of acting on a row.

    @classmethod
    def of(cls, decision: Decision, rows: Rows) -> "Aim":
        """For a decision whose threshold, if it has to be learned, is already in place."""
        if decision.cutoff is None:
            price = decision.least_saving
            return cls(cls(0.5, price).covering(rows, JUDGING_WIDTH).cutoff, price)
        if rows.costs is None or decision.cutoff == rows.costs.cutoff:
            return cls(decision.cutoff)
        return cls(decision.cutoff, price=float(rows.costs.saving(np.array(decision.cutoff))))

    def costs(self, rows: Rows) -> Costs:
        """The costs of which the aim's cutoff, or each row's own, is the right one."""
        given = rows.costs
        if given is None:
            return Costs(fp=self.cutoff, fn=1 - self.cutoff)
        return replace(given, fp=given.fp + self.price, tp=given.tp + self.price)

    def covering(self, rows: Rows, width: float) -> Loss:
        """The Beta loss whose weight covers the rows' cutoffs."""
        if not by_row(rows):
            return covering_loss(self.cutoff, 1.0, width)
        costs = self.costs(rows)
        return covering_loss(costs.cutoff, costs.stake * _weight_of(rows), width)

    def _centring(self, rows: Rows) -> tuple[Floats, Floats, Floats]:
        """Each row's shift, its outcome's weight, and its stake (0 if nothing is to decide)."""
        costs = self.costs(rows)
        ordinary = np.broadcast_to(costs.ordinary, len(rows))
        own = np.clip(np.where(ordinary, costs.cutoff, self.cutoff), _EDGE, 1 - _EDGE)
        outcome = np.where(rows.y, (1 - own) / (1 - self.cutoff), own / self.cutoff)
        return logit(self.cutoff) - logit(own), outcome, np.where(ordinary, costs.stake, 0.0)

    def training_rows(self, rows: Rows, weighting: str) -> Rows:
        if weighting == "none":
            return rows
        shift, outcome, stake = self._centring(rows)
        # The root is a compromise: large stakes matter more, but a few must not drown the rest.
        if weighting == "row cutoffs":
            importance = np.sqrt(stake) * outcome
            rows = replace(rows, offset=shift + logit(self.cutoff))
        else:
            importance = np.sqrt(np.abs(np.broadcast_to(self.costs(rows).stake, len(rows))))
        return replace(rows, importance=importance / rows.mean(importance))

    def judge(self, validation: Rows) -> Metric:
        """What early stopping follows."""
        loss, name = judging_loss(self.cutoff), "smoothed_cost"
        if by_row(validation):
            shift, outcome, stake = self._centring(validation)
            if (weight := _weight_of(validation) * outcome * stake).any():
                return _RowJudge(loss, _TIE_BREAK, "margin", name, shift, weight)
        return Metric(loss, _TIE_BREAK, "margin", name)

    def smoothed_costs(self, rows: Rows, margin: Floats) -> Floats:
        """Each row's cost in money, averaged over cutoffs near its own."""
        costs, judge = self.costs(rows), judging_loss(self.cutoff)
        unavoidable = rows.y * costs.tp + (1 - rows.y) * costs.tn
        if not by_row(rows):
            return np.asarray(costs.stake * tabulated_values(judge, rows.y, margin) + unavoidable)
        shift, outcome, stake = self._centring(rows)
        smoothed = stake * outcome * tabulated_values(judge, rows.y, margin + shift) + unavoidable
        return np.where(costs.ordinary, smoothed, costs.incurred(rows.y, costs.act(expit(margin))))

    def avoidable_cost(self, rows: Rows, margin: Floats) -> float:
        """The mean smoothed cost, less that of deciding in hindsight."""
        costs = self.costs(rows)
        hindsight = np.minimum(costs.incurred(rows.y, True), costs.incurred(rows.y, False))
        weight = np.broadcast_to(_weight_of(rows), len(rows))
        return float(weight @ (self.smoothed_costs(rows, margin) - hindsight) / (weight.sum() or 1))


def costs_of(margin: Floats, rows: Rows, aim: Aim, budget: float | None) -> tuple[float, Floats]:
    """The mean cost of the decisions, and each row's smoothed cost."""
    costs = aim.costs(rows)
    if budget is None:
        flagged = costs.act(expit(margin))
        return rows.mean(costs.incurred(rows.y, flagged)), aim.smoothed_costs(rows, margin)
    flagged = share_of_best(expit(margin), rows, budget)
    cost = rows.mean((rows.costs or MISSES).incurred(rows.y, flagged))
    if rows.costs is None or (aim.price and not by_row(rows)):
        # Only the rows' order matters under a budget, so each trial's threshold moves to the aim.
        margin = margin + logit(aim.cutoff) - threshold_for(margin, rows, budget)
    return cost, aim.smoothed_costs(rows, margin)


def by_row(rows: Rows) -> bool:
    return rows.costs is not None and rows.costs.per_row


def _weight_of(rows: Rows) -> Floats | float:
    return 1.0 if rows.sample_weight is None else rows.sample_weight
