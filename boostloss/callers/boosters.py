"""Find the booster that is calling an objective or a metric.

XGBoost and LightGBM pass nothing but the rows, and have no public hook for what their built-in
loss does, such as setting the start. So their booster is looked for on the call stack.
"""

import sys

from boostloss.callers.call import Call, refuse_unrecognised
from boostloss.callers.lightgbm import LightGBMCall
from boostloss.callers.stack import stack
from boostloss.callers.xgboost import XGBoostCall

_CALL_CLASSES: dict[str, type[Call]] = {"xgboost": XGBoostCall, "lightgbm": LightGBMCall}


def find_call() -> Call | None:
    """Return the booster's call that led to the function that asks, or None if there is none."""
    caller = None  # This is the package whose code called the objective or the metric.
    for package, frame in stack(sys._getframe(2)):  # Frame 1 is the function that asks.
        caller = caller or package
        kind = _CALL_CLASSES.get(package)
        if kind is None or "Booster" not in frame.f_globals:
            continue
        booster = frame.f_locals.get("self")
        if isinstance(booster, frame.f_globals["Booster"]):
            if frame.f_code.co_name not in kind.TRAINS + kind.EVALUATES:
                refuse_unrecognised(package)
            return kind(booster, frame, is_direct=caller == package)
    if caller in _CALL_CLASSES:
        refuse_unrecognised(caller)
    return None
