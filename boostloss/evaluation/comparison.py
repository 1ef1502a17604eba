"""Compare models' forecasts on one test set."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Mapping
from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, logit

from boostloss.callers.stack import warn
from boostloss.data.checks import Floats, label_column
from boostloss.data.rows import Rows
from boostloss.decisions.actions import GivenActions
from boostloss.decisions.budget import rows_allowed
from boostloss.evaluation._miscalibration import saving_by_calibration
from boostloss.evaluation.forecasts import as_groups, by_name, named_inputs, weighted_only
from boostloss.evaluation.interval import (
    FEWEST_DIFFERING,
    are_identical,
    cost_difference_band,
    lack_of_evidence,
    paired_interval,
)
from boostloss.evaluation.measure import Measure, stated_rule
from boostloss.evaluation.report import CANNOT_TELL, ModelResult, Report, Stretch, verdict_of
from boostloss.losses.rules import CostLoss, RangeLoss, Rule

_RANGE_STEPS = 25  # A range of cutoffs gets a verdict for so many parts, equal in log-odds.


def baseline_name(names: Collection[Hashable], baseline: Hashable | None) -> Hashable:
    if not names:
        raise ValueError("A comparison needs at least one model.")
    if baseline is not None and baseline not in names:
        raise ValueError(
            f"baseline={baseline!r} is not one of the models {list(names)}. Name one of them, or "
            "leave baseline out to use the first."
        )
    return next(iter(names)) if baseline is None else baseline


def has_evidence(rows: Rows) -> bool:
    """Return whether the rows can support a verdict, and warn if they cannot."""
    reason = lack_of_evidence(rows)
    if reason:
        warn(f"The comparison cannot tell which model is better, as {reason}. Use more data.")
    return reason is None


def _compared(measure: Measure, first: Rows, second: Rows) -> tuple[float, ModelResult]:
    """Return the first forecast's mean loss, and the second's result against it."""
    reference = measure.losses(first)
    losses = measure.losses(second, pair=reference)
    below, above, _ = paired_interval(reference, losses)
    can_tell = lack_of_evidence(first) is None
    return reference.mean, ModelResult._against(reference.mean, losses.mean, below, above, can_tell)


def _verdicts(first: Rows, second: Rows, cutoffs: Floats) -> list[str]:
    if first.groups is None:  # Running sums are much faster, but cannot follow groups.
        _, low, high = cost_difference_band(first, second, cutoffs)
        return list(map(verdict_of, low, high))
    compared = (_compared(Measure(rule=CostLoss(cutoff)), first, second) for cutoff in cutoffs)
    return [result.verdict for _, result in compared]


def _stretches(span: RangeLoss, first: Rows, second: Rows) -> tuple[Stretch, ...]:
    """Return the verdict at small steps of the range, joining neighbours with the same verdict."""
    if lack_of_evidence(first):
        return (Stretch(span.low, span.high, CANNOT_TELL),)
    points = expit(np.linspace(logit(span.low), logit(span.high), 2 * _RANGE_STEPS + 1))
    edges = [span.low, *points[2:-1:2].tolist(), span.high]
    verdicts = _verdicts(first, second, points[1::2])
    runs = [list(steps) for _, steps in groupby(range(_RANGE_STEPS), verdicts.__getitem__)]
    return tuple(Stretch(edges[run[0]], edges[run[-1] + 1], verdicts[run[0]]) for run in runs)


def _in_doubles(rows: Rows) -> Rows:
    y, prediction = (each.astype(np.float64) for each in (rows.y, rows.prediction))
    return weighted_only(replace(rows, y=y, X=None, prediction=prediction))


def compare_rows(first: Rows, second: Rows, budget: float | None) -> tuple[float, ModelResult]:
    """Return the first forecast's mean cost, and the second's result against it. It never warns.

    Both hold the same checked rows, with costs unless there is a budget. Each ``prediction`` is a
    probability, or else only 0s and 1s, which are priced as they stand.
    """
    first, second = map(_in_doubles, (first, second))
    return _compared(Measure(costs=first.costs, budget=budget), first, second)


def compare(
    y: ArrayLike,
    forecasts: Mapping[Any, ArrayLike],
    *,
    rule: Rule | None = None,
    baseline: Hashable | None = None,
    cutoff: float | None = None,
    fp: ArrayLike | None = None,
    fn: ArrayLike | None = None,
    tp: ArrayLike | None = None,
    tn: ArrayLike | None = None,
    budget: int | float | None = None,
    cutoff_range: tuple[float, float] | None = None,
    actions: GivenActions | None = None,
    sample_weight: ArrayLike | None = None,
    groups: ArrayLike | None = None,
) -> Report:
    """Compare models on one test set: each one's mean loss, and its difference from a baseline.

    Say what to score by with a ``cutoff``, costs, a ``budget``, a ``cutoff_range``, ``actions``
    or a ``rule``. A budget can also go with a cutoff or costs. Lower is better.

    Parameters
    ----------
    y : array-like of shape (n_rows,)
        The outcomes: 1 for a positive row and 0 for a negative one.
    forecasts : mapping or data frame
        Each model's probabilities of the positive class, by the model's name. A forecast of only 0s
        and 1s, or of booleans, holds decisions that were already made. They are priced as they
        stand, and marked if they flag more rows than the budget allows. One model alone may be
        given as a vector.
    rule : callable, optional
        A loss for each row, such as ``LogLoss()``.
    baseline : hashable, optional
        The name of the model that the others are measured against. The default is the first.
    cutoff : float, optional
        Each model flags the rows whose probability is above this. A false alarm then costs
        ``cutoff`` and a miss ``1 - cutoff``, as with ``rule=CostLoss(cutoff)``.
    fp, fn, tp, tn : float or array-like of shape (n_rows,), optional
        The costs, as in `decide`. Each model acts as `decide` would, and the report is in money.
    budget : int or float, optional
        The most rows that each model may flag, as in `decide`. It counts rows, whatever their
        weights. Without costs, the loss is the number of positives missed, per row. Its last
        places go to a cross-section of the rows that tie for them, whatever their order.
    cutoff_range : (float, float), optional
        The lowest and highest cutoff that could be right, if costs are known only roughly. The loss
        is `CostLoss` averaged over that range, and the report says where in it each model wins.
    actions : dict, optional
        Each action's two costs, as in `decide`. A forecast may then also be a column of the names
        of the actions that were taken.
    sample_weight : array-like of shape (n_rows,), optional
        How important each row is; not a count of copies. Rows of weight 0 are left out.
    groups : array-like of shape (n_rows,), optional
        Labels, such as customer numbers, that mark rows which are not independent of each other.
        They change only the interval.

    Returns
    -------
    Report
        A `ModelResult` for each name, with a 95% interval for the difference and a verdict. With
        fewer than 20 positives or 20 negatives, the verdict is "cannot tell". A report on decisions
        also gives each model's flag rate, recall, precision and false-positive rate, or each
        action's share, and says if miscalibration raises its cost.

    Examples
    --------
    >>> y = [0, 0, 0, 1] * 50
    >>> forecasts = {"old": [0.1, 0.1, 0.4, 0.2] * 50, "new": [0.1, 0.1, 0.4, 0.8] * 50}
    >>> report = compare(y, forecasts, fp=3, fn=7)
    >>> report["old"].mean, report["new"].mean, report["new"].verdict
    (2.5, 0.75, 'better')
    """
    named = by_name(forecasts)
    inputs = named_inputs(y, named)
    n_rows = label_column(y).size
    costs = {"fp": fp, "fn": fn, "tp": tp, "tn": tn}
    rule = stated_rule(rule, cutoff, costs, actions, cutoff_range)
    measure = Measure.of(n_rows, rule, costs, inputs, budget, actions)
    baseline = baseline_name(named, baseline)
    units = as_groups(groups, n_rows, inputs)

    forecast = {
        name: measure.rows(y, probability, sample_weight, f"probability of {name!r}", units)
        for name, probability in named.items()
    }
    first = forecast[baseline]
    reference = measure.losses(first, baseline)
    # With one forecast, or identical ones, there is no difference for more rows to measure.
    are_alike = all(are_identical(first, rows) for rows in forecast.values() if rows is not first)
    can_tell = lack_of_evidence(first) is None if are_alike else has_evidence(first)

    results = {}
    for name, rows in forecast.items():
        if rows is first:
            losses = reference
            result = ModelResult._of_baseline(reference.mean)
        else:
            losses = measure.losses(rows, name, pair=reference)
            below, above, differing = paired_interval(reference, losses)
            if can_tell and differing < FEWEST_DIFFERING:
                warn(
                    f"Too few rows differ between {name!r} and {baseline!r} to measure the "
                    f"difference well: about {differing:.0f}. Use more test rows, or "
                    "compare_estimators."
                )
            result = ModelResult._against(reference.mean, losses.mean, below, above, can_tell)
            if isinstance(measure.rule, RangeLoss):
                result = replace(result, stretches=_stretches(measure.rule, first, rows))
        if measure.budget is not None:
            allowed = rows_allowed(measure.budget, len(rows))
            result = replace(result, over_budget=int(np.count_nonzero(losses.choices)) > allowed)
        result = result._with_choices(measure.totals(losses), measure.actions)
        if can_tell:
            result = result._with_calibration(saving_by_calibration(measure, losses))
        results[name] = result
    basis = f"on {len(first):,} rows"
    if first.groups is not None:
        basis += f" in {len(np.unique(first.groups)):,} groups"
    return Report._of(results, baseline, measure, basis, measure.without_model(first))
