"""The booster that is calling an objective.

Hosts tell an objective nothing but the rows, so their booster is looked for on the call stack.
Only its public methods are used, and whoever asks must be able to do without it.
"""

import ctypes
import inspect
import json
from typing import Any, NamedTuple


class Caller(NamedTuple):
    host: str  # "xgboost" or "lightgbm"
    booster: Any
    module: dict[str, Any]  # The names of the module that defines the booster's class.

    @property
    def library(self) -> ctypes.CDLL | None:
        """The host's compiled code."""
        loaded = (each for each in list(self.module.values()) if isinstance(each, ctypes.CDLL))
        return next(loaded, None)

    @property
    def rounds(self) -> int:
        """How many rounds the booster has."""
        if self.host == "xgboost":
            return int(self.booster.num_boosted_rounds())
        return int(self.booster.current_iteration())

    @property
    def settings(self) -> dict[str, Any]:
        """Its parameters. Of XGBoost's, only the general ones, such as nthread and device."""
        if self.host == "xgboost":
            return dict(json.loads(self.booster.save_config())["learner"]["generic_param"])
        return dict(self.booster.params)


def find_caller() -> Caller | None:
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        host = frame.f_globals.get("__name__", "").partition(".")[0]
        if host in ("xgboost", "lightgbm") and "Booster" in frame.f_globals:
            booster = frame.f_locals.get("self")
            if isinstance(booster, frame.f_globals["Booster"]):
                return Caller(host, booster, frame.f_globals)
    return None
