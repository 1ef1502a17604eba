"""From a loss to the objectives and metrics that hosts take. This package imports no host.

Other packages use `objective.py`, `metric.py` and the names below, and no module with an
underscore.
"""

from boostloss.boosting.arguments import as_blend, as_loss, check_loss, read_rows
from boostloss.boosting.cluster import (
    Operation,
    all_reduce,
    base_rate_of,
    class_totals,
    supplied_all_reduce,
)
from boostloss.boosting.derivatives import Outputs, Singles, blended, derivatives_of
from boostloss.boosting.kernels.backends import bare_loop
from boostloss.boosting.kernels.namespace import WIDTH
from boostloss.boosting.kernels.tables import tabulated_values
from boostloss.boosting.steps import Step, Steps, start_of
from boostloss.callers.call import Predictions

__all__ = [
    "WIDTH",
    "Operation",
    "Outputs",
    "Predictions",
    "Singles",
    "Step",
    "Steps",
    "all_reduce",
    "as_blend",
    "as_loss",
    "bare_loop",
    "base_rate_of",
    "blended",
    "check_loss",
    "class_totals",
    "derivatives_of",
    "read_rows",
    "start_of",
    "supplied_all_reduce",
    "tabulated_values",
]
