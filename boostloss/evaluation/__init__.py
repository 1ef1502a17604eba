"""Score and compare forecasts, from plain arrays. This package needs no host.

Other packages import the names below from here, and never from a module with an underscore.
"""

from boostloss.evaluation._forecasts import (
    as_groups,
    by_name,
    checked_rows,
    is_decision,
    named_inputs,
)
from boostloss.evaluation._interval import cost_difference_band
from boostloss.evaluation._measure import describe_budget
from boostloss.evaluation._tables import as_html, as_text, printable
from boostloss.evaluation.comparison import compare_rows
from boostloss.evaluation.report import CANNOT_TELL

__all__ = [
    "CANNOT_TELL",
    "as_groups",
    "as_html",
    "as_text",
    "by_name",
    "checked_rows",
    "compare_rows",
    "cost_difference_band",
    "describe_budget",
    "is_decision",
    "named_inputs",
    "printable",
]
