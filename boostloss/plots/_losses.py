"""Plots of losses and rules, which need no data."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from boostloss.data.checks import Floats, listed
from boostloss.evaluation.scores import expected_loss
from boostloss.losses.base import Loss
from boostloss.losses.beta import BetaLoss
from boostloss.losses.rules import Rule, rule_name
from boostloss.plots._style import GRID, IN_FOCUS, draw, finish, labelled_axes, plain, window

_ETAS = (0.1, 0.3, 0.6)


def _points(focus: Sequence[float]) -> Floats:
    """Return the probabilities to draw at, which keep clear of the poles at 0 and 1."""
    low, high = window(focus)
    gap = 0.005 * (high - low)
    return np.union1d(GRID[(gap <= GRID) & (1 - gap >= GRID)], focus)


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
    given = [losses] if isinstance(losses, Loss) else losses
    named = given.items() if isinstance(given, Mapping) else [(loss, loss) for loss in given]
    ax = labelled_axes(ax, "Cutoff t", "Weight w(t), relative to its largest")
    # Log-loss aims at no cutoff, so it does not keep the plot from zooming in on another's.
    aimed = [loss.cutoff for _, loss in named if loss != BetaLoss.log_loss()]
    for name, loss in named:
        t = np.union1d(_points(aimed), [loss.cutoff])
        weight = loss.normalized().weight(t)
        line = draw(ax, t, weight / weight.max(), name)
        gid = IN_FOCUS if loss.cutoff in aimed else None
        ax.axvline(loss.cutoff, color=line.get_color(), linestyle=":", linewidth=1, gid=gid)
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
    cutoff = getattr(rule, "cutoff", None)
    q = _points(listed(cutoff))
    for label in (1, 0):
        draw(ax, q, expected_loss(rule, label, q), f"y = {label}")
    return finish(ax, cutoff)


def plot_expected_loss(
    rule: Rule, *, etas: Sequence[float] | None = None, ax: Axes | None = None
) -> Axes:
    """Plot the expected loss against the forecast. Lower is better, and dots mark the truth.

    Parameters
    ----------
    rule : callable
        A loss for each row, such as ``CostLoss(0.3)``.
    etas : sequence of float, optional
        The true probabilities. Each gets a curve. The default is 0.1, 0.3 and 0.6, or three values
        near the rule's cutoff if that is below 0.1 or above 0.9.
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
    cutoff = getattr(rule, "cutoff", None)
    low, high = window(listed(cutoff))
    if etas is None:
        etas = [low + (high - low) * eta for eta in _ETAS]
    q = _points(listed(cutoff))
    for eta in etas:
        line = draw(ax, q, expected_loss(rule, eta, q), f"η = {eta:g}")
        gid = None if low <= eta <= high else IN_FOCUS
        ax.plot(eta, expected_loss(rule, eta, eta), "o", color=line.get_color(), gid=gid)
    return finish(ax, cutoff)
