"""XGBoost's ``train`` and ``cv`` with a ``loss``, giving ordinary binary:logistic models."""

import math
import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xgboost
import xgboost.training
from xgboost.callback import EarlyStopping

from boostloss.boosting._arguments import read_rows
from boostloss.boosting.metric import metric
from boostloss.boosting.objective import Objective, objective
from boostloss.hosts._interrupts import keeping_interrupts
from boostloss.hosts._shared import Task, base_rate, warn_no_split
from boostloss.hosts.xgboost.callbacks import (
    HeldStopping,
    InOrder,
    KeepFolds,
    Supervisor,
    TrackerNames,
)
from boostloss.hosts.xgboost.direct import can_train_directly, train_directly
from boostloss.hosts.xgboost.files import load
from boostloss.hosts.xgboost.model import BINARY, base_score_of, learner_of
from boostloss.hosts.xgboost.params import Params, checked_params
from boostloss.losses.base import Loss


@dataclass(frozen=True)
class TrainingObjective:
    """The objective of a training whose start is ours to choose, so it does not warn of that."""

    bare: Objective

    def __call__(self, margin: Any, data: xgboost.DMatrix) -> tuple[Any, Any]:
        return self.bare._derivatives(read_rows(margin, data, None), 0.0)


def with_loss(options: dict[str, Any], params: dict[str, Any], task: Task) -> dict[str, Any]:
    """The caller's options, with our objective, metric and callbacks. Completes ``params``."""
    for name in ("obj", "feval"):
        if options.get(name) is not None:
            raise ValueError(f"{name}= conflicts with loss=. Further metrics go in custom_metric=.")
    obj = None if task.built_in else TrainingObjective(objective(task.loss, blend=task.blend))
    callbacks = list(options.get("callbacks") or ())
    further, maximize = options.get("custom_metric"), options.get("maximize")
    maximized = maximize or any(
        isinstance(callback, EarlyStopping)
        and callback.maximize
        and callback.metric_name in (None, metric(task.loss, blend=task.blend).name)
        for callback in callbacks
    )
    if maximized and further is None and task.reports_loss:
        raise ValueError(
            "maximize=True would maximise the loss, which drives early stopping. To stop on "
            "another metric, pass callbacks=[EarlyStopping(rounds=..., metric_name='auc')]."
        )
    options = dict(options)
    if patience := options.pop("early_stopping_rounds", None):
        callbacks.append(EarlyStopping(rounds=patience, maximize=maximize))
    supervisor = Supervisor(task, further, restore="disable_default_eval_metric" not in params)
    params.setdefault("disable_default_eval_metric", True)
    held = [
        HeldStopping(callback, supervisor) if isinstance(callback, EarlyStopping) else callback
        for callback in callbacks
    ]
    return options | {
        "obj": obj,
        "custom_metric": supervisor.evaluate,
        "callbacks": [InOrder([supervisor, *held])],
    }


def check_splits(boosters: list[xgboost.Booster], first_round: int = 0) -> None:
    for booster in boosters:
        linear = learner_of(booster)["gradient_booster"]["name"] == "gblinear"
        if linear or booster.num_boosted_rounds() <= first_round:
            return
        if (booster[first_round:] if first_round else booster).get_score():
            return
    warn_no_split("min_child_weight, gamma, reg_alpha")


def set_start(params: dict[str, Any], rate: float, options: dict[str, Any]) -> int:
    """Put the intercept in ``params``, unless a model is continued. Returns its rounds.

    A model file in ``options`` is replaced by its booster, as XGBoost would read it unchecked.
    """
    xgb_model = options.get("xgb_model")
    if xgb_model is None:
        params.setdefault("base_score", rate)
        return 0
    if isinstance(xgb_model, str | os.PathLike | bytearray):
        xgb_model = options["xgb_model"] = load(xgb_model)
    if learner_of(xgb_model)["objective"]["name"] != BINARY:
        raise ValueError(
            f"xgb_model must be a {BINARY} model. If it was trained with a custom objective, "
            "convert it with boostloss.to_probability_model first."
        )
    intercept = base_score_of(xgb_model)
    given = np.ravel(params.pop("base_score", intercept))  # XGBoost also takes a list of one.
    if len(given) != 1 or not math.isclose(
        float(str(given[0]).strip("[]")), intercept, rel_tol=1e-6
    ):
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


def boost(
    params: Params, dtrain: xgboost.DMatrix, rounds: int, task: Task, options: dict[str, Any]
) -> xgboost.Booster:
    checked = checked_params(params)
    first_round = set_start(checked, _base_rate(dtrain), options)
    # Trackers replace xgboost.train with a function of their own.
    engine: Any = xgboost.train if task.tracked else xgboost.training.train
    has_tracker = engine is not xgboost.training.train
    if task.unobserved and not has_tracker and can_train_directly(dtrain):
        engine = train_directly
        del options["verbose_eval"]
    elif options.get("evals"):  # Beside the built-in loss, metrics would not get the margins.
        task = replace(task, built_in=False)
    options = with_loss(options, checked, task)
    if has_tracker:
        ours = options["callbacks"][0].callbacks
        ours.append(TrackerNames(ours[0]))
    with keeping_interrupts():
        booster: xgboost.Booster = engine(checked, dtrain, rounds, **options)
    if task.warns:
        check_splits([booster], first_round)
    return booster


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
    """Train XGBoost on a loss, as `xgboost.train` does on log-loss.

    Parameters
    ----------
    params : dict or list of pairs
        XGBoost's parameters. Without ``base_score``, training starts at the weighted base rate.
    dtrain : xgboost.DMatrix
        The training rows, with labels from 0 to 1.
    num_boost_round : int, default 10
        The most rounds to train.
    evals : list of (DMatrix, str), optional
        Named data sets to report the loss on; lower is better. The loss comes after any built-in
        metrics, so early stopping follows it.
    loss : Loss
        The loss to minimise, such as ``BetaLoss.from_cutoff(0.3)``.
    blend : float, default 0
        The share of log-loss to mix in.
    **options
        Other arguments of `xgboost.train`. A ``custom_metric`` gets probabilities, and early
        stopping then follows it.

    Returns
    -------
    xgboost.Booster
        An ordinary ``binary:logistic`` model, which holds a `training_record`.

    Examples
    --------
    >>> import xgboost, boostloss
    >>> X, y, _ = boostloss.datasets.make_changing_roles(500, random_state=0)
    >>> loss = boostloss.BetaLoss.from_cutoff(0.3)
    >>> model = boostloss.xgboost.train({"max_depth": 1}, xgboost.DMatrix(X, y), 20, loss=loss)
    >>> act = model.inplace_predict(X) > loss.cutoff
    """
    options["evals"] = list(evals or ())
    return boost(params, dtrain, num_boost_round, Task.of(loss, blend), options)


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
    """Cross-validate XGBoost on a loss, as `xgboost.cv` does on log-loss.

    Parameters
    ----------
    params : dict or list of pairs
        XGBoost's parameters. Without ``base_score``, each fold starts at its own base rate.
    dtrain : xgboost.DMatrix
        The rows, with labels from 0 to 1.
    num_boost_round : int, default 10
        The most rounds to train.
    nfold : int, default 3
        The number of folds.
    loss : Loss
        The loss to minimise and report; lower is better.
    blend : float, default 0
        The share of log-loss to mix in.
    **options
        Other arguments of `xgboost.cv`.

    Returns
    -------
    pandas.DataFrame or dict
        Each metric's mean and standard deviation over the folds, by round.

    Examples
    --------
    >>> import xgboost, boostloss
    >>> X, y, _ = boostloss.datasets.make_changing_roles(500, random_state=0)
    >>> results = boostloss.xgboost.cv({}, xgboost.DMatrix(X, y), 5, loss=boostloss.BetaLoss(6, 14))
    >>> len(results["test-beta(6,14)-mean"])
    5
    """
    _base_rate(dtrain)
    checked, preprocess, folds = checked_params(params), options.get("fpreproc"), KeepFolds()

    def start_fold(*fold: Any) -> tuple[xgboost.DMatrix, xgboost.DMatrix, dict[str, Any]]:
        fold_train, fold_test, fold_params = preprocess(*fold) if preprocess else fold
        fold_params = checked_params(fold_params)
        set_start(fold_params, _base_rate(fold_train), {})
        return fold_train, fold_test, fold_params

    options = with_loss(options, checked, Task.of(loss, blend)) | {"fpreproc": start_fold}
    options["callbacks"].append(folds)
    with keeping_interrupts():
        results = xgboost.cv(checked, dtrain, num_boost_round, nfold=nfold, **options)
    check_splits(folds.boosters)
    return results
