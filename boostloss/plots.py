"""Plots of losses and results. Each takes an optional ``ax`` and returns it.

Needs the extra ``plot``.
"""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from boostloss._validation import Floats, as_cutoff
from boostloss.evaluation._forecasts import checked_rows
from boostloss.evaluation.comparison import baseline_name, by_name, cost_difference_band
from boostloss.evaluation.curves import CostCurve
from boostloss.evaluation.decomposition import Decomposition
from boostloss.evaluation.report import Report
from boostloss.evaluation.scores import expected_loss
from boostloss.losses.base import Loss
from boostloss.losses.rules import Rule, rule_name

__all__ = [
    "plot_comparison",
    "plot_cost_curves",
    "plot_cost_difference",
    "plot_expected_loss",
    "plot_partial_losses",
    "plot_reliability",
    "plot_split_costs",
    "plot_weights",
]

# The Okabe-Ito palette, without its yellow, which is faint on white.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_DASHES = ("-", "--", "-.", ":")
_GUIDE: dict[str, Any] = {"color": "0.45", "linewidth": 1}
_ENDS = np.geomspace(1e-5, 0.002, 40, endpoint=False)
_GRID = np.concatenate([_ENDS, np.arange(2, 999) / 1000, 1 - _ENDS[::-1]])
_INNER = _GRID[(_GRID >= 0.005) & (_GRID <= 0.995)]  # clear of the poles


def _plain(text: object) -> str:
    """Users' text, kept from being read as mathematics."""
    return str(text).replace("$", r"\$")


def _style(index: int) -> dict[str, Any]:
    turn, place = divmod(index, len(_COLOURS))
    return {"color": _COLOURS[place], "linestyle": _DASHES[turn % len(_DASHES)]}


def _axes(ax: Axes | None, xlabel: str, ylabel: str) -> Axes:
    if ax is None:
        _, ax = plt.subplots(figsize=(6.4, 4.2), layout="constrained")
    ax.set(xlabel=_plain(xlabel), ylabel=_plain(ylabel))
    return ax


def _finish(ax: Axes, labels: Iterable[object], lines: Sequence[Any], cutoff: float | None) -> Axes:
    """Mark the cutoff and add the legend. Explicit labels keep names that start with "_"."""
    names, handles = [_plain(label) for label in labels], list(lines)
    if cutoff is not None:
        handles.append(ax.axvline(as_cutoff(cutoff), linestyle=":", **_GUIDE))
        names.append(f"cutoff {cutoff:.3g}")
    legend = ax.legend(handles, [" "] * len(names), framealpha=0.9, fontsize="small")
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set_text(name)
    ax.set_xlim(0, 1)
    return ax


def _draw(ax: Axes, x: Floats, curves: Iterable[Floats]) -> list[Any]:
    return [ax.plot(x, curve, **_style(index))[0] for index, curve in enumerate(curves)]


def _named(results: Any, kind: type, maker: str) -> dict[Hashable, Any]:
    named = dict(results) if isinstance(results, Mapping) else {"model": results}
    if not named or not all(isinstance(result, kind) for result in named.values()):
        raise TypeError(f"Expected a result of {maker}(...), or a dict of them by name.")
    return named


def plot_weights(
    losses: Loss | Sequence[Loss] | Mapping[Any, Loss], *, ax: Axes | None = None
) -> Axes:
    """Weight functions, each scaled to a height of 1, with a dotted line at its cutoff."""
    listed = [losses] if isinstance(losses, Loss) else losses
    listed, names = (
        (list(listed.values()), listed) if isinstance(listed, Mapping) else (listed, listed)
    )
    ax, lines = _axes(ax, "Cutoff t", "Weight w(t), relative to its largest"), []
    for index, loss in enumerate(listed):
        t = np.union1d(_INNER, [loss.cutoff])
        weight = loss.normalized().weight(t)
        lines += ax.plot(t, weight / weight.max(), **_style(index))
        ax.axvline(loss.cutoff, color=_style(index)["color"], linestyle=":", linewidth=1)
    return _finish(ax, names, lines, None)


def plot_partial_losses(rule: Rule, *, ax: Axes | None = None) -> Axes:
    """A rule's loss against the forecast, for each outcome."""
    ax = _axes(ax, "Forecast probability q", "Loss")
    ax.set_title(_plain(rule_name(rule)))
    lines = _draw(ax, _INNER, (expected_loss(rule, label, _INNER) for label in (1, 0)))
    return _finish(ax, ["y = 1", "y = 0"], lines, getattr(rule, "cutoff", None))


def plot_expected_loss(
    rule: Rule, *, etas: Sequence[float] = (0.1, 0.3, 0.6), ax: Axes | None = None
) -> Axes:
    """The expected loss against the forecast, for several truths. Dots mark honest forecasts."""
    ax = _axes(ax, "Forecast probability q", "Expected loss")
    ax.set_title(_plain(rule_name(rule)))
    lines = _draw(ax, _INNER, (expected_loss(rule, eta, _INNER) for eta in etas))
    for eta, line in zip(etas, lines, strict=True):
        ax.plot(eta, expected_loss(rule, eta, eta), "o", color=line.get_color())
    return _finish(ax, [f"η = {eta:g}" for eta in etas], lines, getattr(rule, "cutoff", None))


def plot_cost_curves(
    curves: CostCurve | Mapping[Any, CostCurve],
    *,
    cutoff: float | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Results of `cost_curve`, by name."""
    named = _named(curves, CostCurve, "cost_curve")
    ax = _axes(ax, "Cutoff", "Mean cost")
    lines = _draw(ax, _GRID, (curve(_GRID) for curve in named.values()))
    return _finish(ax, named, lines, cutoff)


def plot_cost_difference(
    y: ArrayLike,
    forecasts: Mapping[Any, ArrayLike],
    *,
    baseline: Hashable | None = None,
    cutoff: float | None = None,
    sample_weight: ArrayLike | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Each model's cost curve minus the baseline's, with a pointwise 95% band."""
    named = by_name(forecasts)
    baseline = baseline_name(named, baseline)
    reference = checked_rows(y, named.pop(baseline), sample_weight)
    bands = [
        cost_difference_band(reference, checked_rows(y, probability, sample_weight), _GRID)
        for probability in named.values()
    ]
    ax = _axes(ax, "Cutoff", f"Mean cost minus that of {baseline}\n(below 0 is better)")
    ax.axhline(0, **_GUIDE)
    lines = _draw(ax, _GRID, (mean for mean, _, _ in bands))
    for (_, low, high), line in zip(bands, lines, strict=True):
        ax.fill_between(_GRID, low, high, color=line.get_color(), alpha=0.2, linewidth=0)
    return _finish(ax, [f"{name}, with 95% band" for name in named], lines, cutoff)


def plot_reliability(
    decompositions: Decomposition | Mapping[Any, Decomposition],
    *,
    cutoff: float | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The reliability curves of results of `decompose`, by name."""
    named = _named(decompositions, Decomposition, "decompose")
    ax, lines = _axes(ax, "Forecast probability", "Observed rate (isotonic fit)"), []
    for index, result in enumerate(named.values()):
        low, high, observed, _ = result.reliability
        marker = "o" if len(low) < 10 else ""  # a constant forecast is one point
        x, rate = np.column_stack([low, high]).ravel(), np.repeat(observed, 2)
        lines += ax.plot(x, rate, marker=marker, **_style(index))
    lines += ax.plot([0, 1], [0, 1], zorder=1, **_GUIDE)
    return _finish(ax, [*named, "calibrated"], lines, cutoff)


def plot_comparison(report: Report, *, ax: Axes | None = None) -> Axes:
    """Each model's difference from the baseline, with its 95% interval."""
    others = {name: result for name, result in report.items() if name != report.baseline}
    if ax is None:
        _, ax = plt.subplots(figsize=(6.4, 1.5 + 0.45 * len(others)), layout="constrained")
    _axes(ax, f"Difference from {report.baseline}, with 95% interval (below 0 is better)", "Model")
    colours = {"better": _COLOURS[0], "worse": _COLOURS[1]}
    for row, result in enumerate(others.values()):
        colour = colours.get(result.verdict, "0.3")
        ax.plot([result.low, result.high], [row, row], color=colour, linewidth=2)
        ax.plot(result.difference, row, "o", color=colour)
    ax.axvline(0, **_GUIDE)
    ax.set_yticks(range(len(others)), [_plain(name) for name in others])
    ax.set(ylim=(len(others) - 0.5, -0.5), title=_plain(report.measure))
    ax.locator_params(axis="x", nbins=6)
    return ax


def plot_split_costs(report: Report, model: Hashable, *, ax: Axes | None = None) -> Axes:
    """A QQ plot of a model's costs per split against the baseline's, from `compare_estimators`."""
    reference, own = report[report.baseline].split_costs, report[model].split_costs
    if reference is None or own is None:
        raise ValueError("This report has no costs per split: make it with compare_estimators.")
    ax = _axes(ax, f"Quantiles of {report.baseline}", f"Quantiles of {model} (lower is better)")
    span = [min(reference.min(), own.min()), max(reference.max(), own.max())]
    ax.plot(span, span, **_GUIDE)
    ax.plot(np.sort(reference), np.sort(own), "o", color=_COLOURS[0], markersize=3)
    ax.set(aspect="equal", title=_plain(report.measure))
    ax.locator_params(nbins=5)
    return ax
