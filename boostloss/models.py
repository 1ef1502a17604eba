"""Work on a trained model of either host."""

import math
from typing import Any

from boostloss._training import TrainingRecord, record_from_json, record_to_json
from boostloss._validation import as_float
from boostloss.boosting.objective import as_blend, check_loss
from boostloss.losses.base import Loss


def host_of(model: object) -> str | None:
    """The name of the model's host package, found without importing it."""
    packages = [kind.__module__.partition(".")[0] for kind in type(model).__mro__]
    return next((name for name in packages if name in ("xgboost", "lightgbm")), None)


def _booster_of(model: Any) -> Any:
    booster = model.get_booster() if hasattr(model, "get_booster") else model
    booster = getattr(booster, "booster_", booster)
    if host_of(booster) is None or not hasattr(booster, "save_model"):
        raise TypeError(
            f"Expected a fitted XGBoost or LightGBM model; got {type(model).__name__}. Load a file "
            "with the host's Booster(model_file=...)."
        )
    return booster


def to_probability_model(
    model: Any, *, loss: Loss | None = None, blend: float = 0.0, intercept: float | None = None
) -> Any:
    """An ordinary binary Booster, from a model that was trained with a bare objective.

    ``model`` is a Booster or a fitted scikit-learn wrapper, and is left as it was. If you trained
    with a constant ``init_score`` or ``base_margin``, which hosts do not save, pass it as
    ``intercept``. ``loss`` and ``blend`` are only recorded, for `training_record`.
    """
    booster, record = _booster_of(model), None
    if intercept is not None and not math.isfinite(as_float(intercept, "intercept")):
        raise ValueError(f"intercept must be finite; got {intercept}.")
    if loss is not None:
        record = record_to_json(check_loss(loss), as_blend(blend))
    if host_of(booster) == "xgboost":
        from boostloss.xgboost import _to_probability_model

        return _to_probability_model(booster, intercept, record)
    from boostloss.lightgbm import _model_text

    return _model_text.to_probability_model(booster, float(intercept or 0), record)


def training_record(model: Any) -> TrainingRecord | None:
    """The ``loss``, ``cutoff``, ``blend`` and ``description`` stored in a model, if any."""
    booster = _booster_of(model)
    if host_of(booster) == "xgboost":
        from boostloss.xgboost import _read_record

        text = _read_record(booster)
    else:
        from boostloss.lightgbm import _model_text

        text = _model_text.read_record(booster)
    return None if text is None else record_from_json(text)
