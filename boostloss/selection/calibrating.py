"""Warnings for probabilities that are not what they seem."""

import numpy as np
from scipy.special import expit, logit

from boostloss._rows import Rows
from boostloss._validation import warn
from boostloss.selection.constants import FEWEST_OF_A_CLASS

_NEAR = 0.6  # in log-odds
_NOTABLE_MISS = 0.25  # about so much in log-odds
_CLEAR_MISS = 2.75  # standard errors
_PLAIN_MISS = 0.4  # in log-odds, which is odds that are off by half
_CERTAIN_MISS = 4.0  # standard errors


def warn_if_wrong_at(cutoff: float, rows: Rows) -> None:
    """A calibration that changes no decision cannot mend the probabilities at the cutoff."""
    nearness = np.exp(-((rows.prediction - logit(cutoff)) ** 2) / (2 * _NEAR**2))
    if nearness.sum() < FEWEST_OF_A_CLASS or not rows.mean(nearness):
        return
    misses = nearness * (rows.y - expit(rows.prediction))
    gap = rows.mean(misses) / rows.mean(nearness)
    is_notable = abs(gap) > _NOTABLE_MISS * cutoff * (1 - cutoff)
    if is_notable and abs(rows.mean(misses)) > _CLEAR_MISS * rows.standard_error(misses):
        warn(
            "The calibration is wrong near the cutoff: in validation, rows given about "
            f"{cutoff:.3g} were positive about {np.clip(cutoff + gap, 0, 1):.2g} of the time. "
            "calibrate=True changes no decision, so it cannot mend that. If the model overfits, "
            "make it smaller. Or freeze it, and calibrate on other rows: "
            "TailoredClassifier(FrozenEstimator(model), calibrate=True)."
        )


def wrong_level(rows: Rows) -> str | None:
    """In words, if the probabilities of these log-odds are plainly too high or too low."""
    probability = expit(rows.prediction)
    promised = rows.mean(probability)
    observed = rows.mean(rows.y)
    # A few rows may all be classed rightly, and then show no spread of their own.
    error = max(
        rows.standard_error(probability - rows.y),
        np.sqrt(rows.mean(probability * (1 - probability)) / len(rows)),
    )
    is_plain = abs(logit(promised) - logit(observed)) > _PLAIN_MISS
    if is_plain and abs(promised - observed) > _CERTAIN_MISS * error:
        return f"they average {promised:.1%}, but {observed:.1%} of these rows are positive"
    return None


def check_can_calibrate(rows: Rows, what: str = "validation rows") -> None:
    rarer = int(rows.class_sizes.min())
    if rarer < FEWEST_OF_A_CLASS:
        raise ValueError(
            f"calibrate=True needs at least {FEWEST_OF_A_CLASS} {what} of each class, "
            f"but one class has {rarer}. Use more rows, or leave calibrate out."
        )
