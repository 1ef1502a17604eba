"""The cutoff that the candidates aim at, and the smoothed cost by which they are compared.

A row with the cutoff c is served by a loss centred on c0 if its margin is shifted by
logit(c0) - logit(c) and its two outcomes are reweighted to match. The loss stays proper, so the
model's margin is still the log-odds, and it needs no shift to predict.

With a target such as a budget, a model is scored on its ranking alone, so no shift or rescaling of
its margins can change its score.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from boostloss.boosting.kernels.tables import tabulated_values
from boostloss.boosting.metric import Metric
from boostloss.callers.call import Predictions
from boostloss.data.checks import Floats
from boostloss.data.rows import Rows
from boostloss.decisions.budget import priority
from boostloss.decisions.costs import Costs
from boostloss.decisions.rule import Decision
from boostloss.decisions.thresholds import FEWEST_FLAGGED, Target, expected_costs
from boostloss.losses.base import Loss
from boostloss.losses.beta import covering_loss

SMOOTHING_WIDTH = 0.3  # The cost averaged over nearby cutoffs is steadier than the cost at one.
# Where no row is near the cutoff the cost is flat, so this much log-loss is added to break ties.
_TIE_BREAK = 1e-6
_LEAST_SHORTFALL = 0.05  # It keeps a precision's shadow price finite where the curve is flat.
_GAP = 1e-4  # A row's cutoff counts as no closer than this to 0 or 1.


@functools.lru_cache(maxsize=16)
def smoothed_cost(cutoff: float) -> Loss:
    """Return a narrow loss around the cutoff, scaled so that its values are costs."""
    return covering_loss(cutoff, 1.0, SMOOTHING_WIDTH).with_unit_mass


@dataclass(frozen=True, eq=False)
class _ReweightedMetric(Metric):
    """The smoothed cost of one validation set, with its rows shifted and reweighted."""

    shift: Floats = field(repr=False)
    weight: Floats = field(repr=False)

    def mean(self, rows: Rows, given: Predictions = "margin") -> float:
        if len(rows) != len(self.weight):  # CatBoost also passes the training rows.
            return 0.0
        return super().mean(Rows(rows.y, self.weight, prediction=rows.prediction + self.shift))


@dataclass(frozen=True, eq=False)
class _RankingMetric(Metric):
    """The smoothed cost of one validation set's ranking."""

    target: Target
    validation: Rows = field(repr=False)

    def mean(self, rows: Rows, given: Predictions = "margin") -> float:
        validation = self.validation
        if len(rows) != len(validation):  # CatBoost also passes the training rows.
            return 0.0
        probability = expit(rows.prediction.astype(np.float64))
        flagged = self.target.flags(probability, validation, SMOOTHING_WIDTH)
        costs = self.target.mistakes(validation)
        return validation.mean(expected_costs(costs, validation.y, flagged))


class Evaluation(NamedTuple):
    """The performance of one model on some validation rows."""

    cost: float  # The mean cost of its decisions.
    smoothed: Floats  # Each row's cost, averaged over nearby cutoffs or shares.
    # Its probabilities or, with a target, the chance that it flags each row.
    forecast: Floats


@dataclass(frozen=True)
class Aim:
    """The cutoff that a search trains for, and how it turns margins into costs.

    A `Decision` says how the fitted model acts. An aim is the one cutoff that stands for that
    decision during the search, also when costs differ by row or a target sets the cutoff.
    """

    cutoff: float  # With costs by row, the mean of their cutoffs, weighted by stake.
    target: Target | None = None
    # Under a target a flagged row takes another's place, and this is what that place is worth.
    shadow_price: float = 0.0

    @classmethod
    def of(cls, decision: Decision, rows: Rows) -> "Aim":
        """Return the aim of a decision. With a target, it is provisional until `at_target`."""
        # With costs by row there is no cutoff yet. `covering` then reads the rows, and not the 0.5.
        cutoff = decision.cutoff or cls(0.5).covering(rows, SMOOTHING_WIDTH).cutoff
        return cls(cutoff, decision.target)

    def at_target(self, margin: Floats, rows: Rows) -> "Aim":
        """Return the aim at the cutoff where a model with these margins meets the target."""
        assert self.target is not None
        probability = expit(margin)
        score = priority(probability, rows.costs)
        target = self.target.in_hindsight(score, rows)
        threshold = target.threshold(score, rows)
        if by_row(rows):
            aim = replace(self, shadow_price=max(threshold, 0.0))
            return replace(aim, cutoff=aim.covering(rows, SMOOTHING_WIDTH).cutoff)
        cutoff = float(np.clip(threshold, _GAP, 1 - _GAP))
        if rows.costs is not None:
            cutoff = max(cutoff, self.cutoff)
            return Aim(cutoff, self.target, max(float(rows.costs.saving(np.array(cutoff))), 0.0))
        # The *edge* is where the flagged rows end. An overfitted model's probability is no guide to
        # how often a row there is positive, so that rate is measured on the rows near it.
        flagged = target.flags(probability, rows, SMOOTHING_WIDTH)
        nearness = 4 * flagged * (1 - flagged)  # It is 1 at the edge, and 0 far from it.
        one_row = 1 / len(rows)  # An imagined row at the cutoff keeps the rate off 0 and 1.
        rate = (rows.mean(nearness * rows.y) + one_row * cutoff) / (rows.mean(nearness) + one_row)
        odds = rate / (1 - rate)
        # At this price, flagging a row at the edge neither gains nor loses, on average.
        shadow_price = {
            "budget": rate,
            "max_fpr": odds,
            "min_recall": -1 / odds,
            # Such a row lacks ``share - rate`` of a positive, which better rows must make up for.
            "min_precision": rate / max(self.target.share - rate, _LEAST_SHORTFALL),
        }[self.target.kind]
        return Aim(cutoff, self.target, shadow_price)

    def costs(self, rows: Rows) -> Costs:
        """Return costs whose optimal cutoff is the aim's or, with costs by row, each row's."""
        return Costs.at(self.cutoff) if rows.costs is None else self.with_shadow_price(rows)

    def with_shadow_price(self, rows: Rows) -> Costs:
        """Return the costs in the reported unit, with the shadow price on each flagged row.

        Every model pays the same total price. Charging it by row makes the rows independent again,
        which a standard error needs.
        """
        if self.target is None:
            return rows.costs or self.costs(rows)
        mistakes = self.target.mistakes(rows)
        share = self.target.share
        # This is how much of the target a flagged negative, and a flagged positive, uses up.
        uses = {"min_recall": (0, 1), "max_fpr": (1, 0), "min_precision": (share, share - 1)}
        by_negative, by_positive = uses.get(self.target.kind, (1, 1))
        fp = mistakes.fp + self.shadow_price * by_negative
        tp = mistakes.tp + self.shadow_price * by_positive
        return replace(mistakes, fp=fp, tp=tp)

    def covering(self, rows: Rows, width: float) -> Loss:
        """Return a Beta loss of at least this width, whose weight covers the rows' cutoffs."""
        if not by_row(rows):
            return covering_loss(self.cutoff, 1.0, width)
        costs = self.costs(rows)
        return covering_loss(costs.cutoff, costs.stake * rows.weight, width)

    def _row_adjustments(self, rows: Rows) -> tuple[Floats, Floats, Floats]:
        """Return each row's margin shift, outcome weight and stake, for costs that differ by row.

        The first two let a loss at the aim's cutoff serve the row's own cutoff, as the module says.
        The stake is 0 in a row where one action is always the cheaper.
        """
        costs = self.costs(rows)
        ordinary = np.broadcast_to(costs.ordinary, len(rows))
        row_cutoff = np.clip(np.where(ordinary, costs.cutoff, self.cutoff), _GAP, 1 - _GAP)
        outcome = np.where(rows.y, (1 - row_cutoff) / (1 - self.cutoff), row_cutoff / self.cutoff)
        return logit(self.cutoff) - logit(row_cutoff), outcome, np.where(ordinary, costs.stake, 0.0)

    def training_rows(self, rows: Rows, weighting: str) -> Rows:
        """Return the rows with the weights and offsets of a candidate's ``weighting``."""
        if weighting == "none":
            return rows
        shift, outcome, stake = self._row_adjustments(rows)
        # The root is a compromise: large stakes matter more, but a few must not drown the rest.
        if weighting == "row cutoffs":
            importance = np.sqrt(stake) * outcome
            rows = replace(rows, offset=shift + logit(self.cutoff))
        else:
            importance = np.sqrt(np.abs(np.broadcast_to(self.costs(rows).stake, len(rows))))
        return replace(rows, importance=importance / rows.mean(importance))

    def stopping_metric(self, validation: Rows) -> Metric:
        """Return the metric on which a tailored loss stops early, for these validation rows."""
        common: tuple[Loss, float, Predictions, str]
        common = smoothed_cost(self.cutoff), _TIE_BREAK, "margin", "smoothed_cost"
        if self.target is not None:
            return _RankingMetric(*common, self.target, replace(validation, X=None))
        if by_row(validation):
            shift, outcome, stake = self._row_adjustments(validation)
            if (weight := validation.weight * outcome * stake).any():
                return _ReweightedMetric(*common, shift, weight)
        return Metric(*common)

    def evaluate(self, margins: Sequence[Floats], rows: Rows) -> Evaluation:
        """Score a model from its margins on each fold. ``rows`` holds those folds' rows in turn."""
        if self.target is None:
            margin = np.concatenate(margins)
            costs = self.costs(rows)
            cost = rows.mean(costs.incurred(rows.y, costs.act(expit(margin))))
            return Evaluation(cost, self.smoothed_costs(rows, margin), expit(margin))
        flagged = self._flags(margins, rows, 0.0)
        soft = self._flags(margins, rows, SMOOTHING_WIDTH)
        mistakes = self.target.mistakes(rows)
        smoothed = expected_costs(self.with_shadow_price(rows), rows.y, soft)
        # The shadow price belongs in the spread of the rows' costs, but not in their mean.
        smoothed += rows.mean(expected_costs(mistakes, rows.y, soft) - smoothed)
        return Evaluation(rows.mean(expected_costs(mistakes, rows.y, flagged)), smoothed, flagged)

    def _flags(self, margins: Sequence[Floats], rows: Rows, smoothing: float) -> Floats:
        """Return the chance that each row is flagged when the model meets the target.

        Each fold's model has its own scale, so each fold meets the target separately, unless the
        folds are too small for that.
        """
        assert self.target is not None
        if self.target.slack * self.target.n_counted(rows) < FEWEST_FLAGGED / 2 * len(margins):
            margins = [np.concatenate(margins)]
        ends = np.cumsum([len(margin) for margin in margins])
        flags = [
            self.target.flags(expit(margin), rows.take(slice(end - len(margin), end)), smoothing)
            for margin, end in zip(margins, ends, strict=True)
        ]
        return np.concatenate(flags)

    def smoothed_costs(self, rows: Rows, margin: Floats) -> Floats:
        """Return each row's cost in money, averaged over cutoffs near that row's cutoff."""
        costs = self.costs(rows)
        loss = smoothed_cost(self.cutoff)
        unavoidable = rows.y * costs.tp + (1 - rows.y) * costs.tn
        if not by_row(rows):
            return np.asarray(costs.stake * tabulated_values(loss, rows.y, margin) + unavoidable)
        shift, outcome, stake = self._row_adjustments(rows)
        smoothed = stake * outcome * tabulated_values(loss, rows.y, margin + shift) + unavoidable
        return np.where(costs.ordinary, smoothed, costs.incurred(rows.y, costs.act(expit(margin))))


def by_row(rows: Rows) -> bool:
    """Return whether the rows have costs that differ from row to row."""
    return rows.costs is not None and rows.costs.per_row
