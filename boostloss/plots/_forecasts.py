"""Plots of models' forecasts, across cutoffs and budgets."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from boostloss.data.checks import label_column
from boostloss.decisions.budget import as_budget, rows_allowed
from boostloss.decisions.costs import Costs
from boostloss.evaluation.comparison import baseline_name, has_evidence
from boostloss.evaluation.curves import CostCurve, gain_by_budget
from boostloss.evaluation.decomposition import Decomposition
from boostloss.evaluation.forecasts import by_name, is_decision, named_inputs
from boostloss.evaluation.interval import cost_difference_band
from boostloss.evaluation.measure import Measure, describe_budget
from boostloss.plots._style import GRID, add_legend, draw, finish, guide, labelled_axes

_BUDGETS_DRAWN = 500
_BUDGETS_SHOWN = 4  # A plot for one budget runs to this multiple of it.


def _named(results: Any, kind: type, maker: str) -> dict[Hashable, Any]:
    named = dict(results) if isinstance(results, Mapping) else {"model": results}
    if not named or not all(isinstance(result, kind) for result in named.values()):
        raise TypeError(f"Expected a result of {maker}(...), or a dict of them by name.")
    return named


def plot_cost_curves(
    curves: CostCurve | Mapping[Any, CostCurve],
    *,
    cutoff: float | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot each model's mean cost against the cutoff. Lower is better.

    Parameters
    ----------
    curves : CostCurve, or a dict of them by name
        Results of `cost_curve`.
    cutoff : float, optional
        A cutoff to mark. The plot zooms in on one that is below 0.1 or above 0.9.
    ax : matplotlib.axes.Axes, optional
        Where to draw. The default is a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from boostloss import cost_curve
    >>> ax = plot_cost_curves({"model": cost_curve([0, 1], [0.2, 0.7])}, cutoff=0.3)
    """
    named = _named(curves, CostCurve, "cost_curve")
    ax = labelled_axes(ax, "Cutoff", "Mean cost")
    for name, curve in named.items():
        draw(ax, GRID, curve(GRID), name)
    return finish(ax, cutoff)


def plot_cost_difference(
    y: ArrayLike,
    forecasts: Mapping[Any, ArrayLike],
    *,
    baseline: Hashable | None = None,
    cutoff: float | None = None,
    sample_weight: ArrayLike | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot each model's cost minus the baseline's against the cutoff. Below zero is better.

    The band is the 95% interval that `compare` gives at each cutoff.

    Parameters
    ----------
    y : array-like of shape (n_rows,)
        Labels 0 and 1.
    forecasts : dict or data frame
        Each model's probabilities of the positive class, by name. Decisions, given as 0s and 1s,
        stay the same at every cutoff.
    baseline : str, optional
        The model that the others are measured from. By default the first.
    cutoff : float, optional
        A cutoff to mark. The plot zooms in on one that is below 0.1 or above 0.9.
    sample_weight : array-like of shape (n_rows,), optional
        The rows' weights.
    ax : matplotlib.axes.Axes, optional
        Where to draw. The default is a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> ax = plot_cost_difference([0, 1] * 50, {"old": [0.4, 0.5] * 50, "new": [0.1, 0.8] * 50})
    """
    named = by_name(forecasts)
    baseline = baseline_name(named, baseline)
    rows = {
        name: Measure().rows(y, probability, sample_weight, f"probability of {name!r}")
        for name, probability in named.items()
    }
    reference = rows.pop(baseline)
    has_evidence(reference)
    ax = labelled_axes(ax, "Cutoff", f"Mean cost minus that of {baseline}\n(below 0 is better)")
    ax.axhline(0, **guide(ax))
    for name, each in rows.items():
        mean, low, high = cost_difference_band(reference, each, GRID)
        line = draw(ax, GRID, mean, f"{name}, with 95% band")
        ax.fill_between(GRID, low, high, color=line.get_color(), alpha=0.2, linewidth=0)
    return finish(ax, cutoff)


def plot_budget_gain(
    y: ArrayLike,
    forecasts: Mapping[Any, ArrayLike],
    *,
    fp: ArrayLike | None = None,
    fn: ArrayLike | None = None,
    tp: ArrayLike | None = None,
    tn: ArrayLike | None = None,
    budget: int | float | None = None,
    sample_weight: ArrayLike | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot what each model gains against the number of rows that it may flag. Higher is better.

    With costs, the gain is the money saved per row over flagging none, and a curve turns flat where
    no further row is worth flagging. Without costs, it is the share of the positives caught.

    Parameters
    ----------
    y : array-like of shape (n_rows,)
        Labels 0 and 1.
    forecasts : dict or data frame
        Each model's probabilities of the positive class, by name. One model is enough. Decisions,
        given as 0s and 1s, are drawn as one point, at the number of rows that they flag.
    fp, fn, tp, tn : float or array-like of shape (n_rows,), optional
        The costs, as in `decide`.
    budget : int or float, optional
        A budget to mark, as in `decide`. The plot then runs to four times as many rows.
    sample_weight : array-like of shape (n_rows,), optional
        The rows' weights.
    ax : matplotlib.axes.Axes, optional
        Where to draw. The default is a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> ax = plot_budget_gain([0, 1, 1], {"model": [0.1, 0.4, 0.8]}, fp=5, fn=[10, 90, 20])
    """
    named = by_name(forecasts)
    first = baseline_name(named, None)
    costs = None
    if any(cost is not None for cost in (fp, fn, tp, tn)):
        inputs = named_inputs(y, named)
        costs = Costs.of(label_column(y).size, fp=fp, fn=fn, tp=tp, tn=tn, aligned_with=inputs)
    limit = None if budget is None else as_budget(budget)
    rows = {
        name: Measure(costs=costs).rows(y, probability, sample_weight, f"probability of {name!r}")
        for name, probability in named.items()
    }
    gains = {name: gain_by_budget(each) for name, each in rows.items()}
    spent = {
        name: int(each.prediction.sum())
        for name, each in rows.items()
        if is_decision(each.prediction)
    }
    n_rows = len(rows[first])
    marked = 0 if limit is None else rows_allowed(limit, n_rows)
    most = max([min(_BUDGETS_SHOWN * marked, n_rows) or n_rows, *spent.values()])
    counts = np.union1d(np.linspace(0, most, _BUDGETS_DRAWN).round(), marked).astype(np.intp)
    gained = "Saving per row over flagging none" if costs else "Share of positives caught"
    ax = labelled_axes(ax, f"Budget: the most rows flagged, of {n_rows:,}", gained)
    for name, gain in gains.items():
        if name in spent:
            point = draw(ax, spent[name], gain[spent[name]], name, marker="o", clip_on=False)
            point.set_linestyle("none")
        else:
            draw(ax, counts, gain[counts], name)
    if limit is not None:
        ax.axvline(marked, linestyle=":", **guide(ax, f"budget of {describe_budget(limit)}"))
    ax.set_xlim(0, most)
    return add_legend(ax)


def plot_reliability(
    decompositions: Decomposition | Mapping[Any, Decomposition],
    *,
    cutoff: float | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot how often forecasts came true. Closer to the diagonal is better.

    Parameters
    ----------
    decompositions : Decomposition, or a dict of them by name
        Results of `decompose`.
    cutoff : float, optional
        A cutoff to mark. The plot zooms in on one that is below 0.1 or above 0.9.
    ax : matplotlib.axes.Axes, optional
        Where to draw. The default is a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from boostloss import BrierScore, decompose
    >>> ax = plot_reliability(decompose([0, 1, 0, 1], [0.1, 0.4, 0.6, 0.9], BrierScore()))
    """
    named = _named(decompositions, Decomposition, "decompose")
    ax = labelled_axes(ax, "Forecast probability", "Observed rate (isotonic fit)")
    for name, result in named.items():
        steps = result.reliability
        marker = "o" if len(steps.low) < 10 else ""  # A constant forecast is a single point.
        x = np.column_stack([steps.low, steps.high]).ravel()
        draw(ax, x, np.repeat(steps.observed, 2), name, marker=marker)
    ax.plot(GRID, GRID, zorder=1, **guide(ax, "calibrated"))
    return finish(ax, cutoff)
