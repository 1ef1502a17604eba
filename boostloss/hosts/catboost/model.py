"""Turn a trained CatBoost model into an ordinary Logloss one, through its metadata."""

import json
import os
from pathlib import Path
from tempfile import TemporaryDirectory

import catboost
import numpy as np
from scipy.special import expit, logit

from boostloss.hosts.catboost.files import load
from boostloss.hosts.record import record_from_json

_RECORD_KEY = "boostloss"
THRESHOLD_KEY = "binclass_probability_threshold"
_CUSTOM = "PythonUserDefinedPerObject"
_CLASSES = {
    "classes_count": 0,
    "class_names": [0, 1],
    "class_to_label": [0, 1],
    "class_label_type": "Integer",
}


def _reloaded(model: catboost.CatBoost) -> catboost.CatBoostClassifier:
    """Return a copy that is read back from a file, and so holds no Python objects."""
    with TemporaryDirectory() as folder:
        path = str(Path(folder) / "model.cbm")
        model.save_model(path)
        return catboost.CatBoostClassifier().load_model(path)


def _objectives(model: catboost.CatBoost) -> set[str]:
    """Return the names of the objectives that the model was trained with.

    A model from `catboost.sum_models` holds the parameters of its parts, as "model0:params".
    """
    texts = {key: text for key, text in dict(model.get_metadata()).items() if text}
    keys = ["params"] if "params" in texts else [key for key in texts if key.endswith(":params")]
    listed = [json.loads(texts[key]) for key in keys]
    return {params.get("loss_function", {}).get("type", "unknown") for params in listed}


def _check_log_odds(model: catboost.CatBoost) -> None:
    if others := (_objectives(model) or {"unknown"}) - {_CUSTOM, "Logloss", "CrossEntropy"}:
        raise ValueError(
            f"This {min(others)!r} model's raw scores are not binary log-odds: it must have been "
            "trained with a boostloss objective, or with Logloss."
        )
    if np.size(model.get_scale_and_bias()[1]) > 1:
        raise ValueError(
            "This CatBoost model has several outputs, as one that was read from ONNX has, so its "
            "raw scores are not binary log-odds. Load the model from its .cbm file."
        )


def to_probability_model(
    booster: catboost.CatBoost, intercept: float | None, record: str | None
) -> catboost.CatBoostClassifier:
    _check_log_odds(booster)
    if intercept:
        converted = rescaled(booster, 1, intercept)
    else:  # CatBoost's own copy of a model with text saves a file that ends the process when read.
        converted = _reloaded(booster) if booster.get_text_feature_indices() else booster.copy()
    metadata = converted.get_metadata()
    if dict(metadata).get("params"):  # Loading a sum of models leaves them empty.
        params = json.loads(metadata["params"])
        params["flat_params"] = {
            name: value for name, value in params["flat_params"].items() if value != _CUSTOM
        } | {"loss_function": "Logloss"}
        params["loss_function"]["type"] = "Logloss"
        metadata["params"] = json.dumps(params).replace(f'"type": "{_CUSTOM}"', '"type": "Logloss"')
    else:
        metadata["loss_function"] = _compact({"type": "Logloss", "params": {}})
    if "class_params" not in dict(metadata):
        metadata["class_params"] = _compact(_CLASSES)
    converted = _reloaded(converted)
    return converted if record is None else with_record(converted, record)


def _compact(value: object) -> str:
    """Write JSON exactly as CatBoost does, since it compares two models' classes as text."""
    return json.dumps(value, separators=(",", ":"))


def rescaled(booster: catboost.CatBoost, slope: float, shift: float) -> catboost.CatBoostClassifier:
    """Return a copy whose margin is ``slope * margin + shift``.

    The leaves are changed, since exporters misread a model's scale and bias.
    """
    copied = _reloaded(booster)
    scale, bias = copied.get_scale_and_bias()
    leaves = slope * copied.get_leaf_values()
    leaves[: copied.get_tree_leaf_counts()[0]] += shift / scale
    copied.set_leaf_values(leaves)
    copied.set_scale_and_bias(scale, slope * bias + 0.0)  # Adding 0 turns -0.0 into 0.0.
    return copied


def negated(booster: catboost.CatBoost) -> catboost.CatBoostClassifier:
    """Return a model of the other class, with the classes 0 and 1."""
    opposite = rescaled(booster, -1, 0)
    metadata = opposite.get_metadata()
    entries = dict(metadata)
    metadata["class_params"] = _compact(_CLASSES)
    if THRESHOLD_KEY in entries:
        opposite.set_probability_threshold(1 - float(entries[THRESHOLD_KEY]))
    if _RECORD_KEY in entries:
        del metadata[_RECORD_KEY]
    if entries.get("params"):
        params = json.loads(entries["params"])
        for section in filter(lambda each: isinstance(each, dict), params.values()):
            if section.get("class_names"):
                section["class_names"] = _CLASSES["class_names"]
            if signs := section.get("monotone_constraints"):
                section["monotone_constraints"] = {key: -sign for key, sign in signs.items()}
        metadata["params"] = json.dumps(params)
    return _reloaded(opposite)


def with_record(booster: catboost.CatBoostClassifier, record: str) -> catboost.CatBoostClassifier:
    """Store the record, and its cutoff as the threshold of CatBoost's own ``predict``."""
    metadata = booster.get_metadata()
    known = record_from_json(record)
    cutoff = known.cutoff
    if cutoff is not None and known.calibration is not None:  # CatBoost does not calibrate.
        cutoff = float(expit(known.calibration.inverse(logit(cutoff))))
    metadata[_RECORD_KEY] = record
    if cutoff is not None:
        booster.set_probability_threshold(cutoff)
    elif THRESHOLD_KEY in dict(metadata):
        del metadata[THRESHOLD_KEY]
    return booster


def read_record(booster: catboost.CatBoost) -> str | None:
    record: str | None = dict(booster.get_metadata()).get(_RECORD_KEY)
    return record


def to_continue(init_model: object) -> catboost.CatBoost:
    """Return a copy of ``init_model`` without classes, which a custom objective cannot have."""
    if isinstance(init_model, str | os.PathLike):
        init_model = load(init_model)
    if not isinstance(init_model, catboost.CatBoost) or not init_model.is_fitted():
        raise TypeError(
            f"init_model must be a fitted CatBoost model or a path; got {init_model!r}."
        )
    _check_log_odds(init_model)
    model = init_model.copy()
    if "class_params" in dict(model.get_metadata()):
        del model.get_metadata()["class_params"]
    return model
