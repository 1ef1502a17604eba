"""Open what earlier releases stored: the old paths of classes, and the upgrades of their state.

Importing boostloss imports this module, so it imports the rest of the package only on use.
"""

import sys
from importlib import import_module
from types import ModuleType
from typing import Any

# By a module's old path: its classes, and the path of each today.
_MOVED = {
    "_training": {
        "ModelContext": "hosts.record.ModelContext",
        "TrainingRecord": "hosts.record.TrainingRecord",
    },
    "inputs": {"Inputs": "data.inputs.Inputs"},
    "estimators.report": {"FitReport": "selection.report.FitReport"},
    "scorecards.terms": {"Row": "scorecards.bins.Bin", "Term": "scorecards.bins.Term"},
}


class _OldModule(ModuleType):
    def __getattr__(self, name: str) -> object:
        path = _MOVED[self.__name__.removeprefix("boostloss.")].get(name)
        if path is None:
            raise AttributeError(name)
        module, _, new_name = path.rpartition(".")
        return getattr(import_module(f"boostloss.{module}"), new_name)


for _path in _MOVED:
    sys.modules[f"boostloss.{_path}"] = _OldModule(f"boostloss.{_path}")


def upgraded_classifier(state: dict[str, Any]) -> dict[str, Any]:
    """Return a classifier's attributes, with the separate ones of version 0.1 and 0.2 merged."""
    if "_positive" not in state:
        return state
    from boostloss.data.inputs import Inputs
    from boostloss.hosts import host_of
    from boostloss.hosts.record import ModelContext
    from boostloss.losses.beta import BetaLoss
    from boostloss.selection.report import unmeasured

    state = dict(state)
    settings = state.get("_settings")
    inputs = Inputs(
        state.pop("_column_names", None),
        "feature_names_in_" in state,
        state.pop("_categories", {}),
        state.pop("_fitted_on_sparse", None),
        {} if settings is None else host_of(settings).prediction_settings(settings),
    )
    if "cutoff_" in state:  # This is the first release, which had no report.
        state["_decision"] = _first_decision(state)
        if "booster_" in state:
            is_tailored = state["loss_"] != BetaLoss.log_loss()
            state["report_"] = unmeasured(is_tailored, "an older boostloss fitted it")
    state["_context"] = ModelContext(
        tuple(state["classes_"].tolist()),
        state.pop("_positive"),
        state.pop("_decision"),
        inputs,
        state.pop("_calibration", None),
    )
    return state


def _first_decision(state: dict[str, Any]) -> object:
    """Take out the first release's decision, which was a cutoff and the sum of both costs."""
    from boostloss.decisions.rule import Decision

    cutoff = state.pop("cutoff_")
    stake = state.pop("_cost_unit")
    if state["fp"] is None or state["fn"] is None:
        return Decision(cutoff)
    if float(state["fp"]) + float(state["fn"]) == stake:
        return Decision(cutoff, float(state["fp"]), float(state["fn"]), 0.0, 0.0)
    # The parameters were changed after the fit.
    return Decision(cutoff, cutoff * stake, (1 - cutoff) * stake, 0.0, 0.0)
