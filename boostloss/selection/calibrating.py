"""Whether to calibrate a model, and how far that may move its decision."""

from dataclasses import replace

from scipy.special import logit

from boostloss.data.rows import Rows
from boostloss.decisions.calibration import Calibration
from boostloss.decisions.calibrator import Calibrator, Histogram
from boostloss.decisions.rule import Decision
from boostloss.selection.aim import Aim
from boostloss.selection.constants import FEWEST_OF_A_CLASS
from boostloss.selection.settings import Calibrate as Calibrate
from boostloss.selection.settings import as_calibrate as as_calibrate


def check_can_calibrate(rows: Rows, what: str = "validation rows") -> None:
    rarer = int(rows.class_sizes.min())
    if rarer < FEWEST_OF_A_CLASS:
        raise ValueError(
            f"calibrate=True needs at least {FEWEST_OF_A_CLASS} {what} of each class, "
            f"but one class has {rarer}. Use more rows, or leave calibrate out."
        )


def calibrator_for(decision: Decision, unseen: Rows) -> Calibrator:
    """Return a calibrator for rows that hold the margins of a model that was not trained on them.

    With costs by row, the mean of the rows' cutoffs stands for the decision. A target's cutoff is
    learned afterwards, so it needs no protection.
    """
    cutoff = None if decision.target else Aim.of(decision, unseen).cutoff
    return Calibrator(Histogram.of(unseen), None if cutoff is None else float(logit(cutoff)))


def calibrated(rows: Rows, calibration: Calibration | None) -> Rows:
    """Return the rows with their margins mapped to calibrated log-odds."""
    return rows if calibration is None else replace(rows, prediction=calibration(rows.prediction))
