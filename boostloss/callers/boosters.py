"""Find the booster that is calling an objective or a metric.

XGBoost and LightGBM pass nothing but the rows, and have no public hook for what their built-in
loss does, such as setting the start. So their booster is looked for on the call stack.
"""

import sys

from boostloss.callers.call import Call, refuse_unrecognised
from boostloss.callers.lightgbm import LightGBMCall
from boostloss.callers.stack import stack
from boostloss.callers.xgboost import XGBoostCall

_KINDS: dict[str, type[Call]] = {"xgboost": XGBoostCall, "lightgbm": LightGBMCall}


def find_call() -> Call | None:
    """Return the booster's call that led to the function that asks, or None if there is none."""
    caller = None
    for package, frame in stack(sys._getframe(2)):
        caller = caller or package
        kind = _KINDS.get(package)
        if kind is None or "Booster" not in frame.f_globals:
            continue
        booster = frame.f_locals.get("self")
        if isinstance(booster, frame.f_globals["Booster"]):
            if frame.f_code.co_name not in kind.TRAINS + kind.EVALUATES:
                refuse_unrecognised(package)
            return kind(booster, frame, caller == package)
    if caller in _KINDS:
        refuse_unrecognised(caller)
    return None
