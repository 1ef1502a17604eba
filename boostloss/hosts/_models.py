"""Work on a trained model of either host."""

import math
from typing import Any

from boostloss._training import TrainingRecord, record_from_json, record_to_json
from boostloss._validation import as_float
from boostloss.boosting.objective import as_blend, check_loss
from boostloss.hosts import host_of
from boostloss.losses.base import Loss


def _unwrapped(model: Any) -> Any:
    return getattr(model, "booster_", model)


def to_probability_model(
    model: Any, *, loss: Loss | None = None, blend: float = 0.0, intercept: float | None = None
) -> Any:
    """An ordinary binary Booster, from a model that was trained with a bare objective.

    ``model`` is a Booster or a fitted scikit-learn wrapper, and is left as it was. If you trained
    with a constant ``init_score`` or ``base_margin``, which hosts do not save, pass it as
    ``intercept``. ``loss`` and ``blend`` are only recorded, for `training_record`.
    """
    model, record = _unwrapped(model), None
    if intercept is not None and not math.isfinite(as_float(intercept, "intercept")):
        raise ValueError(f"intercept must be finite; got {intercept}.")
    if loss is not None:
        record = record_to_json(check_loss(loss), as_blend(blend))
    host = host_of(model)
    return host.convert(host.booster_of(model), intercept, record)


def training_record(model: Any) -> TrainingRecord | None:
    """The ``loss``, ``cutoff``, ``blend`` and ``description`` stored in a model, if any."""
    model = _unwrapped(model)
    host = host_of(model)
    text = host.read_record(host.booster_of(model))
    return None if text is None else record_from_json(text)
