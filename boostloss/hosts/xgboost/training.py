"""XGBoost's ``train`` and ``cv`` with a ``loss``, giving ordinary binary:logistic models."""

import math
import os
from collections.abc import Callable, Iterable
from typing import Any

import xgboost
from scipy.special import expit
from xgboost.callback import EarlyStopping, TrainingCallback

from boostloss._training import record_to_json
from boostloss.boosting.metric import Metric, metric
from boostloss.boosting.objective import objective
from boostloss.hosts._shared import base_rate, loss_metric, warn_no_split
from boostloss.hosts.xgboost.model import BINARY, RECORD_ATTRIBUTE, base_score_of, learner_of
from boostloss.hosts.xgboost.params import Params, checked_params
from boostloss.losses.base import Loss


def with_loss(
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
        model.set_attr(**{RECORD_ATTRIBUTE: self.record})
        return model


class _KeepFolds(TrainingCallback):
    boosters: list[xgboost.Booster]

    def before_training(self, model: Any) -> Any:
        self.boosters = [fold.bst for fold in model.cvfolds]
        return model


def check_splits(boosters: list[xgboost.Booster], first_round: int = 0) -> None:
    for booster in boosters:
        linear = learner_of(booster)["gradient_booster"]["name"] == "gblinear"
        if linear or booster.num_boosted_rounds() <= first_round:
            return
        if (booster[first_round:] if first_round else booster).get_score():
            return
    warn_no_split("min_child_weight, gamma, reg_alpha")


def set_start(params: dict[str, Any], rate: float, xgb_model: Any) -> int:
    """Put the intercept in ``params``, unless a model is continued. Returns its rounds."""
    if xgb_model is None:
        params.setdefault("base_score", rate)
        return 0
    if isinstance(xgb_model, str | os.PathLike | bytearray):
        xgb_model = xgboost.Booster(model_file=xgb_model)
    if learner_of(xgb_model)["objective"]["name"] != BINARY:
        raise ValueError(
            f"xgb_model must be a {BINARY} model. If it was trained with a bare objective, "
            "convert it with boostloss.to_probability_model first."
        )
    intercept = base_score_of(xgb_model)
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
    checked = checked_params(params)
    first_round = set_start(checked, _base_rate(dtrain), options.get("xgb_model"))
    options = with_loss(options, checked, loss, blend)
    booster = xgboost.train(checked, dtrain, num_boost_round, evals=list(evals or ()), **options)
    check_splits([booster], first_round)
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
    checked, preprocess, folds = checked_params(params), options.get("fpreproc"), _KeepFolds()

    def start_fold(*fold: Any) -> tuple[xgboost.DMatrix, xgboost.DMatrix, dict[str, Any]]:
        fold_train, fold_test, fold_params = preprocess(*fold) if preprocess else fold
        fold_params = checked_params(fold_params)
        set_start(fold_params, _base_rate(fold_train), None)
        return fold_train, fold_test, fold_params

    options = with_loss(options, checked, loss, blend) | {"fpreproc": start_fold}
    options["callbacks"].append(folds)
    results = xgboost.cv(checked, dtrain, num_boost_round, nfold=nfold, **options)
    check_splits(folds.boosters)
    return results
