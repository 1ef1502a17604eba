"""Turn a model's cutoff into a threshold on its card's total."""

from scipy.special import logit

from boostloss._training import ModelContext


def threshold_of(context: ModelContext, rounding: float = 0.0) -> float | None:
    """Return the uncalibrated log-odds above which the model flags a row.

    The result is None if each row has its own cutoff. ``rounding`` is how far the model's own sum
    may be from the card's.
    """
    if context.decision.cutoff is None:
        return None
    margin = logit(context.decision.cutoff)
    if context.calibration is not None:
        margin = context.calibration.inverse(margin)
    # A budget's cutoff is the score of an unflagged row, which rounding must not flag.
    return float(margin) + (0.0 if context.decision.budget is None else rounding)
