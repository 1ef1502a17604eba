"""Warn when a bare objective starts so far from its cutoff that the first rounds are wasted.

Until the rows have crossed that distance, in the short steps that `Steps.caution` allows, they all
get the same decision. A start at the cutoff has no distance to cross, whatever the data.
"""

import math
import threading
import weakref

import numpy as np
from scipy.special import logit

from boostloss._rows import Rows
from boostloss._validation import warn
from boostloss.boosting._caller import Caller, find_caller
from boostloss.boosting._derivatives import derivatives_of
from boostloss.boosting._steps import NEAR_TILT
from boostloss.losses.base import Loss

_RATE = 0.1  # The learning rate for which rounds are counted.
_MOST_ROUNDS = 25  # From probability 0.5, a cutoff of 0.3 is 10 rounds away and 0.1 is 55.
_REMEDIES = {
    "xgboost": (
        'Start at the cutoff: set base_score={cutoff:.3g}, with objective="binary:logistic" in '
        "the parameters of xgboost.train. Or use boostloss.xgboost.train."
    ),
    "lightgbm": (
        "Use boostloss.lightgbm.train. Or start at the cutoff: give all rows an init_score of "
        "{margin:.3g}, and predict with boostloss.to_probability_model(model, "
        "intercept={margin:.3g})."
    ),
    "catboost": (
        "Use boostloss.catboost.train. Or start at the cutoff: give each Pool a baseline of "
        "{margin:.3g}, and predict with boostloss.to_probability_model(model, "
        "intercept={margin:.3g})."
    ),
}
_latest = threading.local()  # The last warning's text and booster.


def distant_start(loss: Loss, blend: float, start: float, host: str) -> str | None:
    """The warning for a training whose rows all start at this margin, if it needs one."""
    derivatives = derivatives_of(loss, blend)
    margin = float(logit(loss.cutoff))
    rounds = abs(start - margin) * derivatives.steps.caution / _RATE
    if rounds <= _MOST_ROUNDS:
        return None
    # A loss with several peaks may have one at the start.
    if derivatives.normalized._log_tilt(np.array([start]))[0] >= math.log(NEAR_TILT):
        return None
    outcome = "every row is flagged" if start > margin else "no row is flagged"
    return (
        f"Training starts at log-odds {start:.3g}, far from the cutoff {loss.cutoff:.3g} at "
        f"log-odds {margin:.3g}. At a learning rate of {_RATE} that wastes at least {rounds:.0f} "
        f"rounds, in which {outcome} and early stopping can end the training. "
    ) + _REMEDIES[host].format(cutoff=loss.cutoff, margin=margin)


def check_start(loss: Loss, blend: float, rows: Rows) -> None:
    """For XGBoost and LightGBM, in every round. The cheapest tests come first."""
    margin = rows.prediction
    if not len(margin) or margin[0] != margin[-1] or margin.min() != margin.max():
        return
    if (caller := find_caller()) is None or caller.rounds:
        return
    start = float(margin[0])
    message = distant_start(loss, blend, start, caller.host)
    if message and not _is_base_rate(start, rows) and not _is_another_fold(message, caller):
        warn(message, through=caller.host)


def _is_base_rate(start: float, rows: Rows) -> bool:
    """The user chose that start, and the train functions choose the same."""
    rates = [rows.y.mean(dtype=np.float64)]
    if rows.sample_weight is not None and rows.sample_weight.any():
        rates.append(rows.mean(rows.y))
    return start != 0 and bool(np.isclose(logit(rates), start, rtol=0, atol=0.05).any())


def _is_another_fold(message: str, caller: Caller) -> bool:
    """A host's cv starts each fold's booster when the one before it has had one round."""
    booster = _latest.booster() if getattr(_latest, "message", None) == message else None
    if booster is not None and caller._replace(booster=booster).rounds == 1:
        return True
    _latest.message = message
    _latest.booster = weakref.ref(caller.booster)
    return False
