"""Read and convert a trained XGBoost model."""

import json
from typing import Any

import xgboost
from scipy.special import expit

BINARY = "binary:logistic"
RECORD_ATTRIBUTE = "boostloss"


def learner_of(booster: xgboost.Booster) -> dict[str, Any]:
    return dict(json.loads(booster.save_config())["learner"])


def base_score_of(booster: xgboost.Booster) -> float:
    return float(learner_of(booster)["learner_model_param"]["base_score"].strip("[]"))


def to_probability_model(
    booster: xgboost.Booster, intercept: float | None, record: str | None
) -> xgboost.Booster:
    learner = learner_of(booster)
    name, sizes = learner["objective"]["name"], learner["learner_model_param"]
    single_output = max(int(sizes["num_class"]), int(sizes["num_target"])) <= 1
    if name not in (BINARY, "reg:squarederror") or not single_output:
        raise ValueError(
            f"This is a {name} model, whose raw scores are not binary log-odds. Pass a model that "
            "was trained with a boostloss objective, or with binary:logistic."
        )
    if intercept is None and name != BINARY:  # Without a link, base_score is a margin.
        intercept = base_score_of(booster)
    converted = booster.copy()
    if intercept is not None:
        converted.set_param({"objective": BINARY, "base_score": float(expit(intercept))})
    if record is not None:
        converted.set_attr(**{RECORD_ATTRIBUTE: record})
    # A round trip through the file format drops what only the old objective used.
    return xgboost.Booster(model_file=converted.save_raw("ubj"))
