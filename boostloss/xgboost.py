"""XGBoost's ``train`` and ``cv`` with a ``loss``, giving ordinary binary:logistic models."""

import json
import math
import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import xgboost
from scipy.special import expit
from xgboost.callback import EarlyStopping, TrainingCallback

from boostloss._training import (
    base_rate,
    is_one,
    loss_metric,
    record_to_json,
    refuse_class_weighting,
    warn_no_split,
)
from boostloss.boosting.metric import Metric, metric
from boostloss.boosting.objective import objective
from boostloss.losses.base import Loss

__all__ = ["cv", "train"]

Params = Mapping[str, Any] | Iterable[tuple[str, Any]]

_BINARY = "binary:logistic"
_RECORD_ATTRIBUTE = "boostloss"


def _learner(booster: xgboost.Booster) -> dict[str, Any]:
    return dict(json.loads(booster.save_config())["learner"])


def _base_score(booster: xgboost.Booster) -> float:
    return float(_learner(booster)["learner_model_param"]["base_score"].strip("[]"))


def _checked_params(params: Params) -> dict[str, Any]:
    """A copy for a binary model, in which built-in metrics get probabilities."""
    pairs = params.items() if isinstance(params, Mapping) else params
    checked: dict[str, Any] = {}
    for name, value in pairs:
        if name == "eval_metric" and value is not None:
            checked.setdefault(name, []).extend([value] if isinstance(value, str) else value)
        elif value is not None:
            checked[name] = value
    if checked.setdefault("objective", _BINARY) != _BINARY:
        raise ValueError(
            f"objective={checked['objective']!r} conflicts with loss=. Leave it out, or set it to "
            f"{_BINARY!r}."
        )
    if not is_one(checked.get("scale_pos_weight", 1)):
        refuse_class_weighting("scale_pos_weight")
    if int(checked.get("num_class", 0)) > 1:
        raise ValueError("boostloss is for binary labels: leave num_class out.")
    checked.setdefault("disable_default_eval_metric", True)
    return checked


def _with_loss(
    options: dict[str, Any], params: dict[str, Any], loss: Loss, blend: float
) -> dict[str, Any]:
    """The caller's options, with the objective, the metric and the record attached."""
    for name in ("obj", "feval"):
        if options.get(name) is not None:
            raise ValueError(f"{name}= conflicts with loss=. Further metrics go in custom_metric=.")
    threads = int(params.get("nthread", params.get("n_jobs", 0)))
    obj = objective(loss, blend=blend, n_threads=threads if threads > 0 else None)
    own, further = metric(loss, blend=blend), options.get("custom_metric")
    callbacks = list(options.get("callbacks") or ())
    maximized = options.get("maximize") or any(
        isinstance(callback, EarlyStopping)
        and callback.maximize
        and callback.metric_name in (None, own.name)
        for callback in callbacks
    )
    if maximized and further is None:
        raise ValueError(
            "maximize=True would maximise the loss, which drives early stopping. To stop on "
            "another metric, pass callbacks=[EarlyStopping(rounds=..., metric_name='auc')]."
        )
    return options | {
        "obj": obj,
        "custom_metric": own
        if further is None
        else _both_metrics(loss_metric(loss, blend, [further]), further),
        "callbacks": [_Record(record_to_json(loss, obj.blend)), *callbacks],
    }


def _both_metrics(own: list[Metric], further: Callable[..., Any]) -> Callable[..., Any]:
    wants_margins = isinstance(further, Metric) and further.predictions == "margin"

    def both(margin: Any, data: xgboost.DMatrix) -> list[tuple[str, float]]:
        result = further(margin if wants_margins else expit(margin), data)
        results = result if isinstance(result, list) else [result]
        return [each(margin, data) for each in own if each.name not in dict(results)] + results

    return both


class _Record(TrainingCallback):
    """Notes the loss before the first round, so that checkpoints carry it too."""

    def __init__(self, record: str) -> None:
        super().__init__()
        self.record = record

    def before_training(self, model: Any) -> Any:
        model.set_attr(**{_RECORD_ATTRIBUTE: self.record})
        return model


class _KeepFolds(TrainingCallback):
    boosters: list[xgboost.Booster]

    def before_training(self, model: Any) -> Any:
        self.boosters = [fold.bst for fold in model.cvfolds]
        return model


def _check_splits(boosters: list[xgboost.Booster], first_round: int = 0) -> None:
    for booster in boosters:
        linear = _learner(booster)["gradient_booster"]["name"] == "gblinear"
        if linear or booster.num_boosted_rounds() <= first_round:
            return
        if (booster[first_round:] if first_round else booster).get_score():
            return
    warn_no_split("min_child_weight, gamma, reg_alpha")


def _set_start(params: dict[str, Any], rate: float, xgb_model: Any) -> int:
    """Put the intercept in ``params``, unless a model is continued. Returns its rounds."""
    if xgb_model is None:
        params.setdefault("base_score", rate)
        return 0
    if isinstance(xgb_model, str | os.PathLike | bytearray):
        xgb_model = xgboost.Booster(model_file=xgb_model)
    if _learner(xgb_model)["objective"]["name"] != _BINARY:
        raise ValueError(
            f"xgb_model must be a {_BINARY} model. If it was trained with a bare objective, "
            "convert it with boostloss.to_probability_model first."
        )
    intercept = _base_score(xgb_model)
    if not math.isclose(float(params.pop("base_score", intercept)), intercept, rel_tol=1e-6):
        raise ValueError(
            f"base_score would overwrite the intercept beneath xgb_model's trees ({intercept:g}). "
            "Leave it out."
        )
    return int(xgb_model.num_boosted_rounds())


def _base_rate(data: xgboost.DMatrix) -> float:
    if not isinstance(data, xgboost.DMatrix):
        raise TypeError(
            f"dtrain must be a DMatrix; got {type(data).__name__}. For Dask, see boostloss.dask."
        )
    labels = data.get_label()
    return base_rate(None if data.num_row() and not labels.size else labels, data.get_weight())


def train(
    params: Params,
    dtrain: xgboost.DMatrix,
    num_boost_round: int = 10,
    evals: Iterable[tuple[xgboost.DMatrix, str]] | None = None,
    *,
    loss: Loss,
    blend: float = 0.0,
    **options: Any,
) -> xgboost.Booster:
    """`xgboost.train` that minimises ``loss``, starting at the weighted base rate.

    The loss is reported on ``evals`` after any built-in metrics, and so drives early stopping.
    A ``custom_metric`` comes after it, and gets probabilities as with the built-in objective.
    """
    checked = _checked_params(params)
    first_round = _set_start(checked, _base_rate(dtrain), options.get("xgb_model"))
    options = _with_loss(options, checked, loss, blend)
    booster = xgboost.train(checked, dtrain, num_boost_round, evals=list(evals or ()), **options)
    _check_splits([booster], first_round)
    return booster


def cv(
    params: Params,
    dtrain: xgboost.DMatrix,
    num_boost_round: int = 10,
    nfold: int = 3,
    *,
    loss: Loss,
    blend: float = 0.0,
    **options: Any,
) -> Any:
    """`xgboost.cv` that minimises ``loss``. Each fold starts at its own weighted base rate."""
    _base_rate(dtrain)
    checked, preprocess, folds = _checked_params(params), options.get("fpreproc"), _KeepFolds()

    def start_fold(*fold: Any) -> tuple[xgboost.DMatrix, xgboost.DMatrix, dict[str, Any]]:
        fold_train, fold_test, fold_params = preprocess(*fold) if preprocess else fold
        fold_params = _checked_params(fold_params)
        _set_start(fold_params, _base_rate(fold_train), None)
        return fold_train, fold_test, fold_params

    options = _with_loss(options, checked, loss, blend) | {"fpreproc": start_fold}
    options["callbacks"].append(folds)
    results = xgboost.cv(checked, dtrain, num_boost_round, nfold=nfold, **options)
    _check_splits(folds.boosters)
    return results


def _to_probability_model(
    booster: xgboost.Booster, intercept: float | None, record: str | None
) -> xgboost.Booster:
    learner = _learner(booster)
    name, sizes = learner["objective"]["name"], learner["learner_model_param"]
    single_output = max(int(sizes["num_class"]), int(sizes["num_target"])) <= 1
    if name not in (_BINARY, "reg:squarederror") or not single_output:
        raise ValueError(f"This is a {name} model, not one trained with a bare binary objective.")
    if intercept is None and name != _BINARY:  # without a link, base_score is a margin
        intercept = _base_score(booster)
    converted = booster.copy()
    if intercept is not None:
        converted.set_param({"objective": _BINARY, "base_score": float(expit(intercept))})
    if record is not None:
        converted.set_attr(**{_RECORD_ATTRIBUTE: record})
    # A round trip through the file format drops what only the old objective used.
    return xgboost.Booster(model_file=converted.save_raw("ubj"))


def _read_record(booster: xgboost.Booster) -> str | None:
    return booster.attr(_RECORD_ATTRIBUTE)
