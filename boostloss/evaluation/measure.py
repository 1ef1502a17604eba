"""What models are scored by: a rule, costs, actions, a budget, or a range of cutoffs."""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from boostloss.data.checks import Array, Floats, ParamsLike, as_forecast, as_sample_weight
from boostloss.data.rows import Rows
from boostloss.decisions.actions import Actions
from boostloss.decisions.budget import as_budget, priority, rows_allowed, top_rows, within_budget
from boostloss.decisions.costs import COST_NAMES, Cost, Costs, Flags, check_same_order, exceeds
from boostloss.evaluation.forecasts import is_decision, weighted_only
from boostloss.losses.rules import CostLoss, RangeLoss, Rule, apply_rule, representable

_MISSES = Costs(fp=0.0, fn=1.0)
_WINDOW_POWER = 0.8  # A local mean errs least when its window grows as this power of the rows.


@dataclass(frozen=True)
class RowLosses:
    """One model's loss on each row, and what an interval needs to know beside it."""

    rows: Rows
    choices: Any  # These are as in `Measure.choices`.
    actual: Floats
    other_y: Floats  # For each row, this is an outcome that did not occur.
    if_other: Floats  # This is the loss had that outcome occurred.
    displacement: Cost = 0.0  # Under a budget, a flagged row takes the place of another.

    @property
    def mean(self) -> float:
        return self.rows.mean(self.actual)


@dataclass(frozen=True)
class Measure:
    """A rule, or else the cost of the decisions that the rows' costs and the budget lead to."""

    name: str = ""
    rule: Rule | None = None
    costs: Costs | None = None
    budget: int | float | None = None
    actions: Actions | None = None  # Two actions are scored through ``costs``.

    @classmethod
    def of(
        cls,
        n_rows: int,
        rule: Rule | None,
        costs: ParamsLike,
        aligned_with: Mapping[str, object],
        budget: object,
        actions: object,
    ) -> Measure:
        """Check the user's arguments. ``rule`` is from `stated_rule`, and ``costs`` go by name."""
        limit = None if budget is None else as_budget(budget)
        if actions is not None:
            choice = Actions.of(n_rows, actions, aligned_with)
            is_yes_or_no = len(choice.names) == 2 or limit is not None
            as_costs = choice.as_costs_for("A budget") if is_yes_or_no else None
            name = f"Cost per row (actions {', '.join(map(str, choice.names))})"
            return cls(name, costs=as_costs, budget=limit, actions=choice)
        if any(cost is not None for cost in costs.values()):
            given = {name: costs.get(name) for name in COST_NAMES}
            checked = Costs.of(n_rows, **given, aligned_with=aligned_with)
            if limit is None and not any(map(np.ndim, costs.values())):
                _check_ordinary(checked)
            return cls(f"Cost per row ({_described(checked)})", costs=checked, budget=limit)
        if rule is None and limit is None:
            raise ValueError(
                "Give either rule=, such as LogLoss(), or cutoff=, or both costs fp= and fn=."
            )
        if rule is None:
            return cls("Positives missed per row", budget=limit)
        rule, name = representable(rule)
        if limit is None:
            return cls(f"Mean {name}", rule)
        if not isinstance(rule, CostLoss):
            raise ValueError(
                f"A budget cannot go with {name}, which does not score decisions. Give the budget "
                "alone, with the costs fp= and fn=, or with a cutoff."
            )
        return cls(f"Mean {name}", costs=Costs.at(rule.cutoff), budget=limit)

    def __str__(self) -> str:
        if self.budget is None:
            return self.name
        return f"{self.name} with a budget of {describe_budget(self.budget)}"

    @property
    def many_actions(self) -> Actions | None:
        """The actions, if they are more than a yes and a no."""
        return self.actions if self.costs is None else None

    @property
    def takes_tables(self) -> bool:
        """Whether the rule may be given probabilities with a column for each class."""
        return not isinstance(self.rule, RangeLoss | CostLoss | None)

    @property
    def depends_on_calibration(self) -> bool:
        """Whether this is a cost that a rising map of the probabilities can change."""
        return bool(self.costs or self.actions) or isinstance(self.rule, RangeLoss | CostLoss)

    @property
    def cutoff(self) -> float | None:
        """The one cutoff at which all rows are decided, if there is one."""
        if isinstance(self.rule, CostLoss):
            return self.rule.cutoff
        if self.costs is None or self.costs.per_row or self.budget is not None:
            return None
        return float(self.costs.cutoff) if self.costs.ordinary else None

    def rows(
        self,
        y: ArrayLike,
        probability: ArrayLike,
        sample_weight: ArrayLike | None,
        name: str = "probability",
        groups: NDArray[np.intp] | None = None,
    ) -> Rows:
        """Check labels and a forecast, and return the rows of positive weight, with their costs.

        The forecast may be a table if a rule is to accept or refuse it, or name actions if there
        are any.
        """
        check_same_order({"y": y, name: probability, "sample_weight": sample_weight})
        taken = self.actions.read(probability, name) if self.actions else None
        if self.actions and taken is not None:  # An interval needs a rough chance for each row.
            probability = taken / (len(self.actions.names) - 1)
        labels, q = as_forecast(np.atleast_1d(y), probability, name, tables=self.takes_tables)
        weight = as_sample_weight(sample_weight, labels)
        rows = Rows(labels, weight, prediction=q, groups=groups, costs=self.costs)
        if self.many_actions:
            rows = replace(rows, actions=self.actions, taken=taken)
        return weighted_only(rows)

    def estimator_rows(self, y: ArrayLike, probability: Any, weight: ArrayLike | None) -> Rows:
        """Return `rows` for an estimator. Even if it gives only 0s and 1s, it keeps to a budget."""
        if self.budget is not None:
            probability = np.clip(probability, np.finfo(float).tiny, np.nextafter(1, 0))
        return self.rows(y, probability, weight)

    def take(self, index: Array) -> Measure:
        """Return the measure of the rows at these positions."""
        costs = self.costs and self.costs.take(index)
        return replace(self, costs=costs, actions=self.actions and self.actions.take(index))

    def choices(self, rows: Rows) -> Any:
        """Return each row's flag, or its place among three or more actions.

        A rule that does not score decisions gives None.
        """
        if isinstance(self.rule, CostLoss):
            return exceeds(rows.prediction, self.rule.cutoff)
        if self.rule is not None:
            return None
        if rows.actions is None:
            return acted_on(rows, self.budget)
        return rows.actions.choose(rows.prediction) if rows.taken is None else rows.taken

    def totals(self, losses: RowLosses) -> Floats:
        """Return the weights of the negatives and the positives, with a column for each choice."""
        if losses.choices is None:
            return np.empty((2, 0))
        n_choices = len(self.actions.names) if self.actions else 2
        rows = losses.rows
        by_class = rows.weight * (1 - rows.y), rows.weight * rows.y
        return np.array([np.bincount(losses.choices, weight, n_choices) for weight in by_class])

    def mean_loss(self, y: ArrayLike, probability: ArrayLike, weight: ArrayLike | None) -> float:
        """Return the mean loss of `estimator_rows`, without the work that an interval needs."""
        rows = self.estimator_rows(y, probability, weight)
        if self.rule is not None:
            return rows.mean(apply_rule(self.rule, rows.y, rows.prediction))
        prices = rows.actions or _costs_of(rows)
        return rows.mean(prices.incurred(rows.y, self.choices(rows)))

    def losses(self, rows: Rows, name: Hashable = None, pair: RowLosses | None = None) -> RowLosses:
        """Return the model's losses as they were, and as they would be had other outcomes occurred.

        ``name`` is the model's. If these losses are to be compared with an earlier ``pair``, they
        need its other outcomes.
        """
        other_y = other_outcome(rows) if pair is None else pair.other_y
        choices = self.choices(rows)
        if self.rule is None:
            prices = rows.actions or _costs_of(rows)
            actual = prices.incurred(rows.y, choices)
            if_other = prices.incurred(other_y, choices)
            displacement = self._displacement(rows, choices)
            return RowLosses(rows, choices, actual, other_y, if_other, displacement)
        actual = apply_rule(self.rule, rows.y, rows.prediction)
        if np.isinf(actual).any():
            raise ValueError(
                f"{name!r} has an infinite loss, as when a probability of exactly 0 or 1 is wrong "
                "under log-loss. Clip its probabilities, or use a bounded rule."
            )
        if_other = apply_rule(self.rule, other_y, rows.prediction)
        # An infinite loss marks an outcome that the model rules out.
        if_other = np.where(np.isinf(if_other), actual, if_other)
        return RowLosses(rows, choices, actual, other_y, if_other)

    def without_model(self, rows: Rows) -> dict[str, float]:
        """Return the mean cost of each policy that needs no model, such as flagging none, by name.

        Flagging all counts only if the budget allows it. A rule has no such policies.
        """
        if self.rule is not None:
            return {}
        policies = _cost_by_policy(rows)
        if self.budget is not None and rows_allowed(self.budget, len(rows)) < len(rows):
            del policies["flagging all"]
        return {name: rows.mean(costs) for name, costs in policies.items()}

    def oracle_cost(self, rows: Rows) -> float:
        """Return the mean cost of acting with the outcomes known, which no forecast can beat."""
        if self.rule is not None:
            return 0.0
        return rows.mean(reduce(np.minimum, _cost_by_policy(rows).values()))

    def _displacement(self, rows: Rows, acted: Flags) -> Cost:
        """Return each row's share of the saving that is lost when a flag displaces a marginal row.

        With this term, whose mean is zero, the rows count as independent again.
        """
        if self.budget is None or is_decision(rows.prediction):
            return 0.0
        count = int(np.count_nonzero(acted))
        # The marginal rows are those within this many places of the last that is flagged.
        reach = math.ceil(min(count, len(rows) - count) ** _WINDOW_POWER)
        if count < rows_allowed(self.budget, len(rows)) or not reach:
            return 0.0
        score = priority(rows.prediction, rows.costs)
        at_edge = top_rows(score, count + reach) & ~top_rows(score, count - reach)
        share = rows.shares
        forgone = float(np.mean((share * _costs_of(rows).saving(rows.y))[at_edge]))
        return np.asarray(forgone * (acted - count / len(rows)) / share)


def other_outcome(rows: Rows) -> Floats:
    """Return, for each row, the likeliest class that did not occur."""
    if rows.prediction.ndim == 1:
        return (rows.y <= 0.5).astype(np.float64)
    occurred = rows.y[:, None] == np.arange(rows.prediction.shape[1])
    return np.asarray(np.where(occurred, -1, rows.prediction).argmax(axis=1), dtype=np.float64)


def stated_rule(
    rule: Rule | None, cutoff: float | None, costs: ParamsLike, actions: object, span: object = None
) -> Rule | None:
    """Check that the user said at most once what to score by. Return it, if it is a rule."""
    ways = {"actions": actions, "cutoff": cutoff, "a rule": rule, "cutoff_range": span}
    ways["costs"] = next((cost for cost in costs.values() if cost is not None), None)
    stated = [name for name, way in ways.items() if way is not None]
    if len(stated) > 1:
        raise ValueError(f"Give either {stated[0]} or {stated[1]}, not both.")
    if span is not None:
        return RangeLoss.of(span)
    return rule if cutoff is None else CostLoss(cutoff)


def acted_on(rows: Rows, budget: int | float | None = None) -> Flags:
    """Return a forecast of 0s and 1s as flags, or else what `decide` would flag."""
    if is_decision(rows.prediction):
        return np.asarray(rows.prediction == 1)
    if budget is None:
        return _costs_of(rows).act(rows.prediction)
    return _spread_over_ties(rows, within_budget(rows.prediction, budget, rows.costs))


def _cost_by_policy(rows: Rows) -> dict[str, Floats]:
    """Return each row's cost under each policy that treats all rows alike."""
    if rows.actions is None:
        policies = {"flagging none": False, "flagging all": True}
        return {name: _costs_of(rows).incurred(rows.y, flag) for name, flag in policies.items()}
    return {
        f"always {name!r}": rows.actions.incurred(rows.y, np.full(len(rows), place))
        for place, name in enumerate(rows.actions.names)
    }


def _costs_of(rows: Rows) -> Costs:
    """Return the rows' costs. Under a budget alone, a missed positive costs 1 and all else 0."""
    return rows.costs or _MISSES


def _check_ordinary(costs: Costs) -> None:
    """Refuse costs for all rows under which a better model cannot save anything."""
    if not costs.ordinary:
        raise ValueError(
            "The cost of each mistake must be positive, beyond that of the right action: fp must "
            f"exceed tn, and fn must exceed tp. Got fp={costs.fp:g}, fn={costs.fn:g}, "
            f"tp={costs.tp:g} and tn={costs.tn:g}. Give a loss as a positive number."
        )


def _spread_over_ties(rows: Rows, acted: Flags) -> Flags:
    """Give the budget's last places to a cross-section of the rows that tie for them.

    `decide` takes the earlier rows, whose outcomes may differ from the later ones'.
    """
    score = priority(rows.prediction, rows.costs)
    tied = np.flatnonzero(score == score[acted].min(initial=np.inf))
    places = np.count_nonzero(acted[tied])
    if places < len(tied):
        saving = _costs_of(rows).saving(rows.y)
        tied = tied[np.lexsort((rows.weight[tied], saving[tied], rows.y[tied]))]
        acted[tied] = False
        # The sorted rows are cut into one stretch for each place, and its middle row is taken.
        acted[tied[(2 * np.arange(places) + 1) * len(tied) // (2 * places)]] = True
    return acted


def describe_budget(budget: int | float) -> str:
    if isinstance(budget, int):
        return "1 row" if budget == 1 else f"{budget:,} rows"
    return f"{100 * budget:g}% of rows"


def _described(costs: Costs) -> str:
    parts = [
        f"{name} by row" if isinstance(cost, np.ndarray) else f"{name}={cost:g}"
        for name, cost in costs.stated().items()
    ]
    if not costs.per_row and costs.ordinary:
        parts.append(f"cutoff {costs.cutoff:.3g}")
    return ", ".join(parts)
