"""Plots of losses and results. Each takes an optional ``ax`` and returns it.

Needs the extra ``plot``.
"""

from boostloss.plots._forecasts import (
    plot_budget_gain,
    plot_cost_curves,
    plot_cost_difference,
    plot_reliability,
)
from boostloss.plots._losses import plot_expected_loss, plot_partial_losses, plot_weights
from boostloss.plots._reports import plot_comparison, plot_split_costs
from boostloss.plots._scorecards import plot_scorecard

__all__ = [
    "plot_budget_gain",
    "plot_comparison",
    "plot_cost_curves",
    "plot_cost_difference",
    "plot_expected_loss",
    "plot_partial_losses",
    "plot_reliability",
    "plot_scorecard",
    "plot_split_costs",
    "plot_weights",
]
