"""Read and check XGBoost's parameters."""

from collections.abc import Iterable, Mapping
from typing import Any

from boostloss.data.checks import Params, ParamsLike
from boostloss.hosts._shared import is_one, refuse_class_weighting
from boostloss.hosts.xgboost.model import BINARY

ParamsOrPairs = ParamsLike | Iterable[tuple[str, Any]]


def checked_params(params: ParamsOrPairs) -> Params:
    """Return checked parameters for a binary model, whose built-in metrics get probabilities."""
    pairs = params.items() if isinstance(params, Mapping) else params
    checked: Params = {}
    for name, value in pairs:
        if name == "eval_metric" and value is not None:
            checked.setdefault(name, []).extend([value] if isinstance(value, str) else value)
        elif value is not None:
            checked[name] = value
    if checked.setdefault("objective", BINARY) != BINARY:
        raise ValueError(
            f"objective={checked['objective']!r} conflicts with loss=. Leave it out, or set it to "
            f"{BINARY!r}."
        )
    if not is_one(checked.get("scale_pos_weight", 1)):
        refuse_class_weighting("scale_pos_weight")
    for name in ("num_class", "num_target"):
        if int(checked.get(name, 0)) > 1:
            raise ValueError(f"boostloss is for binary labels: leave {name} out.")
    return checked
