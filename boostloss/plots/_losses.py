"""Plots of losses and rules, which need no data."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from boostloss.evaluation.scores import expected_loss
from boostloss.losses.base import Loss
from boostloss.losses.rules import Rule, rule_name
from boostloss.plots._style import GRID, draw, finish, labelled_axes, plain

_INNER = GRID[(GRID >= 0.005) & (GRID <= 0.995)]  # These points stay clear of the poles.


def plot_weights(
    losses: Loss | Sequence[Loss] | Mapping[Any, Loss], *, ax: Axes | None = None
) -> Axes:
    """Plot how much each loss cares about each cutoff, with a dotted line at the one it aims at.

    Parameters
    ----------
    losses : Loss, or a list or dict of them
        Each one's weight function is scaled to a height of 1. A dict's keys go in the legend.
    ax : matplotlib.axes.Axes, optional
        Where to draw. The default is a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from boostloss import BetaLoss
    >>> ax = plot_weights({"narrow": BetaLoss(6, 14), "wide": BetaLoss(1, 3)})
    """
    listed = [losses] if isinstance(losses, Loss) else losses
    named = listed.items() if isinstance(listed, Mapping) else [(loss, loss) for loss in listed]
    ax = labelled_axes(ax, "Cutoff t", "Weight w(t), relative to its largest")
    for name, loss in named:
        t = np.union1d(_INNER, [loss.cutoff])
        weight = loss.normalized().weight(t)
        line = draw(ax, t, weight / weight.max(), name)
        ax.axvline(loss.cutoff, color=line.get_color(), linestyle=":", linewidth=1)
    return finish(ax, None)


def plot_partial_losses(rule: Rule, *, ax: Axes | None = None) -> Axes:
    """Plot a rule's loss against the forecast, for each outcome. Lower is better.

    Parameters
    ----------
    rule : callable
        A loss for each row, such as ``CostLoss(0.3)``.
    ax : matplotlib.axes.Axes, optional
        Where to draw. The default is a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from boostloss import LogLoss
    >>> ax = plot_partial_losses(LogLoss())
    """
    ax = labelled_axes(ax, "Forecast probability q", "Loss")
    ax.set_title(plain(rule_name(rule)))
    for label in (1, 0):
        draw(ax, _INNER, expected_loss(rule, label, _INNER), f"y = {label}")
    return finish(ax, getattr(rule, "cutoff", None))


def plot_expected_loss(
    rule: Rule, *, etas: Sequence[float] = (0.1, 0.3, 0.6), ax: Axes | None = None
) -> Axes:
    """Plot the expected loss against the forecast. Lower is better, and dots mark the truth.

    Parameters
    ----------
    rule : callable
        A loss for each row, such as ``CostLoss(0.3)``.
    etas : sequence of float
        The true probabilities. Each gets a curve.
    ax : matplotlib.axes.Axes, optional
        Where to draw. The default is a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from boostloss import BrierScore
    >>> ax = plot_expected_loss(BrierScore(), etas=[0.2, 0.5])
    """
    ax = labelled_axes(ax, "Forecast probability q", "Expected loss")
    ax.set_title(plain(rule_name(rule)))
    for eta in etas:
        line = draw(ax, _INNER, expected_loss(rule, eta, _INNER), f"η = {eta:g}")
        ax.plot(eta, expected_loss(rule, eta, eta), "o", color=line.get_color())
    return finish(ax, getattr(rule, "cutoff", None))
