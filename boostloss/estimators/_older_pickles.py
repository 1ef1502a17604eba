"""Bring the attributes of a classifier that an earlier release pickled up to date."""

from typing import Any

from boostloss.data.inputs import Inputs
from boostloss.decisions.rule import Decision
from boostloss.hosts.record import ModelContext


def upgraded(state: dict[str, Any]) -> dict[str, Any]:
    """Return the state with the separate attributes of version 0.1 merged into a context."""
    if "_positive" not in state:
        return state
    state = dict(state)
    inputs = Inputs(
        state.pop("_column_names", None),
        "feature_names_in_" in state,
        state.pop("_categories", {}),
        state.pop("_fitted_on_sparse", None),
    )
    state["_context"] = ModelContext(
        tuple(state["classes_"].tolist()),
        state.pop("_positive"),
        _decision_in_two_numbers(state) if "cutoff_" in state else state.pop("_decision"),
        inputs,
        state.pop("_calibration", None),
    )
    return state


def _decision_in_two_numbers(state: dict[str, Any]) -> Decision:
    cutoff = state.pop("cutoff_")
    stake = state.pop("_cost_unit")
    if state["fp"] is None or state["fn"] is None:
        return Decision(cutoff)
    if float(state["fp"]) + float(state["fn"]) == stake:
        return Decision(cutoff, float(state["fp"]), float(state["fn"]), 0.0, 0.0)
    # The parameters were changed after the fit.
    return Decision(cutoff, cutoff * stake, (1 - cutoff) * stake, 0.0, 0.0)
