"""Turn a trained CatBoost model into an ordinary Logloss one, through its metadata."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import catboost
from scipy.special import expit, logit

from boostloss._training import record_from_json

_RECORD_KEY = "boostloss"
_THRESHOLD_KEY = "binclass_probability_threshold"
_CUSTOM = "PythonUserDefinedPerObject"
_CLASSES = {
    "classes_count": 0,
    "class_names": [0, 1],
    "class_to_label": [0, 1],
    "class_label_type": "Integer",
}


def _reloaded(model: catboost.CatBoost) -> catboost.CatBoostClassifier:
    """A copy that takes its parameters from the metadata, and so holds no Python objects."""
    with TemporaryDirectory() as folder:
        path = str(Path(folder) / "model.cbm")
        model.save_model(path)
        return catboost.CatBoostClassifier().load_model(path)


def _check_log_odds(model: catboost.CatBoost) -> None:
    name = json.loads(model.get_metadata()["params"])["loss_function"]["type"]
    if name not in (_CUSTOM, "Logloss", "CrossEntropy"):
        raise ValueError(
            f"This {name!r} model's raw scores are not binary log-odds: it must have been trained "
            "with a boostloss objective, or with Logloss."
        )


def to_probability_model(
    booster: catboost.CatBoost, intercept: float | None, record: str | None
) -> catboost.CatBoostClassifier:
    _check_log_odds(booster)
    converted = booster.copy()
    if intercept:
        scale, bias = converted.get_scale_and_bias()
        converted.set_scale_and_bias(scale, bias + intercept)
    metadata = converted.get_metadata()
    params = json.loads(metadata["params"])
    params["flat_params"] = {
        name: value for name, value in params["flat_params"].items() if value != _CUSTOM
    } | {"loss_function": "Logloss"}
    params["loss_function"]["type"] = "Logloss"
    metadata["params"] = json.dumps(params).replace(f'"type": "{_CUSTOM}"', '"type": "Logloss"')
    if "class_params" not in dict(metadata):
        metadata["class_params"] = json.dumps(
            _CLASSES, separators=(",", ":")
        )  # It is compared as text.
    converted = _reloaded(converted)
    return converted if record is None else with_record(converted, record)


def with_record(booster: catboost.CatBoostClassifier, record: str) -> catboost.CatBoostClassifier:
    metadata, known = booster.get_metadata(), record_from_json(record)
    cutoff = known.cutoff
    if cutoff is not None and known.calibration is not None:  # CatBoost does not calibrate.
        cutoff = float(expit(known.calibration.inverse(logit(cutoff))))
    metadata[_RECORD_KEY] = record
    if cutoff is not None:
        booster.set_probability_threshold(cutoff)
    elif _THRESHOLD_KEY in dict(metadata):
        del metadata[_THRESHOLD_KEY]
    return booster


def read_record(booster: catboost.CatBoost) -> str | None:
    record: str | None = dict(booster.get_metadata()).get(_RECORD_KEY)
    return record


def to_continue(init_model: Any) -> catboost.CatBoost:
    """A copy without classes, as CatBoost refuses them beside a custom objective."""
    if isinstance(init_model, str | Path):
        init_model = catboost.CatBoost().load_model(str(init_model))
    if not isinstance(init_model, catboost.CatBoost) or not init_model.is_fitted():
        raise TypeError(
            f"init_model must be a fitted CatBoost model or a path; got {init_model!r}."
        )
    _check_log_odds(init_model)
    model = init_model.copy()
    if "class_params" in dict(model.get_metadata()):
        del model.get_metadata()["class_params"]
    return model
