"""Plots of the reports that comparisons give."""

from collections.abc import Hashable
from textwrap import fill

import numpy as np
from matplotlib.axes import Axes

from boostloss.evaluation.report import CANNOT_TELL, OVER_BUDGET, ModelResult, Report
from boostloss.plots._style import COLOURS, GUIDE, labelled_axes, plain

_INTERVAL = "_interval"
_TITLE_WIDTH = 55  # So many characters fit over a figure of the default width.


def _with_caveats(name: Hashable, result: ModelResult) -> str:
    caveats = {OVER_BUDGET: result.over_budget, CANNOT_TELL: result.verdict == CANNOT_TELL}
    return str(name) + "".join(f" ({caveat})" for caveat, holds in caveats.items() if holds)


def plot_comparison(report: Report, *, ax: Axes | None = None) -> Axes:
    """Plot each model's difference from the baseline, with its interval. Below zero is better.

    Parameters
    ----------
    report : Report
        A result of `compare` or `compare_estimators`.
    ax : matplotlib.axes.Axes, optional
        Where to draw. The default is a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from boostloss import compare
    >>> forecasts = {"old": [0.4, 0.5] * 50, "new": [0.1, 0.8] * 50}
    >>> ax = plot_comparison(compare([0, 1] * 50, forecasts, fp=3, fn=7))
    """
    others = {name: result for name, result in report.items() if name != report.baseline}
    baseline = _with_caveats(report.baseline, report[report.baseline])
    xlabel = f"Difference from {baseline}, with 95% interval (below 0 is better)"
    ax = labelled_axes(ax, xlabel, "Model", height=1.5 + 0.45 * len(others))
    # A second report goes below the first, whose names stay.
    earlier = sum(line.get_label() == _INTERVAL for line in ax.lines)
    names = [label.get_text() for label in ax.get_yticklabels()[:earlier]]
    colours = {"better": COLOURS[0], "worse": COLOURS[1]}
    for row, (name, result) in enumerate(others.items(), start=earlier):
        colour = colours.get(result.verdict, "0.3")
        ax.plot([result.low, result.high], [row, row], color=colour, linewidth=2, label=_INTERVAL)
        ax.plot(result.difference, row, "o", color=colour)
        names.append(plain(_with_caveats(name, result)))
    ax.axvline(0, **GUIDE)
    ax.set_yticks(range(len(names)), names)
    ax.set(ylim=(len(names) - 0.5, -0.5), title=plain(fill(report.measure, _TITLE_WIDTH)))
    ax.locator_params(axis="x", nbins=6)
    return ax


def plot_split_costs(report: Report, model: Hashable, *, ax: Axes | None = None) -> Axes:
    """Plot a model's sorted costs per split against the baseline's. Below the diagonal is better.

    Parameters
    ----------
    report : Report
        A result of `compare_estimators`.
    model : hashable
        The name of one model in it.
    ax : matplotlib.axes.Axes, optional
        Where to draw. The default is a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from sklearn.dummy import DummyClassifier
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from boostloss import compare_estimators, datasets
    >>> X, y, _ = datasets.make_fanning_contours(500, random_state=0)
    >>> models = {"prior": DummyClassifier(), "Bayes": GaussianNB()}
    >>> ax = plot_split_costs(compare_estimators(models, X, y, fp=3, fn=7), "Bayes")
    """
    reference, costs = report[report.baseline].split_costs, report[model].split_costs
    if reference is None or costs is None:
        raise ValueError("This report has no costs per split: make it with compare_estimators.")
    ylabel = f"Quantiles of {model} (lower is better)"
    ax = labelled_axes(ax, f"Quantiles of {report.baseline}", ylabel)
    span = [min(reference.min(), costs.min()), max(reference.max(), costs.max())]
    ax.plot(span, span, **GUIDE)
    ax.plot(np.sort(reference), np.sort(costs), "o", color=COLOURS[0], markersize=3)
    ax.set(aspect="equal", title=plain(fill(report.measure, _TITLE_WIDTH)))
    ax.locator_params(nbins=5)
    return ax
