"""Score and compare forecasts, from plain arrays. This package needs no host."""

from boostloss.evaluation.comparison import compare_rows
from boostloss.evaluation.report import CANNOT_TELL
from boostloss.evaluation.tables import as_html, as_text

__all__ = ["CANNOT_TELL", "as_html", "as_text", "compare_rows"]
