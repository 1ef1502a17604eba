"""From plain arrays to small immutable results. Needs no host.

Other packages import the names below from here, and never from a module with an underscore.
"""

from boostloss.evaluation._forecasts import as_groups
from boostloss.evaluation._tables import as_html, as_text, printable
from boostloss.evaluation.comparison import compare_rows
from boostloss.evaluation.report import CANNOT_TELL

__all__ = [
    "CANNOT_TELL",
    "as_groups",
    "as_html",
    "as_text",
    "compare_rows",
    "printable",
]
