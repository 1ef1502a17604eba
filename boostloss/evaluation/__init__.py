"""Score and compare forecasts, from plain arrays. This package needs no host."""

from boostloss.evaluation.comparison import compare_rows
from boostloss.evaluation.report import CANNOT_TELL

__all__ = ["CANNOT_TELL", "compare_rows"]
