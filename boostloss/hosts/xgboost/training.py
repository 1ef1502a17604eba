"""XGBoost's ``train`` and ``cv`` with a ``loss``, giving ordinary binary:logistic models."""

import math
import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import xgboost
import xgboost.training
from scipy.special import logit
from xgboost.callback import EarlyStopping

from boostloss.boosting.arguments import is_one, refuse_class_weighting
from boostloss.boosting.xgboost import is_linear
from boostloss.callers.xgboost import BINARY, learner_of
from boostloss.data.checks import Params, ParamsLike, listed
from boostloss.hosts._interrupts import keeping_interrupts
from boostloss.hosts._shared import Task, base_rate, warn_no_split
from boostloss.hosts.xgboost.callbacks import Gradients, InOrder, MetricMonitor
from boostloss.hosts.xgboost.files import load
from boostloss.hosts.xgboost.model import base_score_of, to_probability_model
from boostloss.losses.base import Loss

SPLIT_LIMITS = "min_child_weight, gamma, reg_alpha"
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


def with_loss(options: Params, params: Params, task: Task) -> Params:
    """Return the options with boostloss's objective, metric and callbacks added.

    It also completes ``params`` in place.
    """
    for name in ("obj", "feval"):
        if options.get(name) is not None:
            raise ValueError(f"{name}= conflicts with loss=. Further metrics go in custom_metric=.")
    gradients = Gradients(task)
    callbacks = list(options.get("callbacks") or ())
    user_metric = options.get("custom_metric")
    options = dict(options)
    if patience := options.pop("early_stopping_rounds", None):
        callbacks.append(EarlyStopping(rounds=patience, maximize=options.get("maximize")))
    monitor = MetricMonitor(task, user_metric, restore="disable_default_eval_metric" not in params)
    is_named = any(getattr(each, "metric_name", None) == "logloss" for each in callbacks)
    is_the_loss = task.is_log_loss and task.reports_loss and user_metric is None
    params.setdefault("disable_default_eval_metric", not (is_named or is_the_loss))
    followed = listed(params.get("eval_metric")) + listed(user_metric)
    for each in callbacks:
        if isinstance(each, EarlyStopping) and each.maximize and not followed:
            raise ValueError(
                "maximize=True would maximise the loss, which drives early stopping. Leave it out, "
                "or name a metric to maximise, as in eval_metric='auc'."
            )
    return options | {
        "obj": None if task.built_in else gradients,
        "custom_metric": None if task.built_in else monitor.evaluate,
        "callbacks": [InOrder([monitor, *callbacks, gradients])],
    }


def has_new_splits(booster: xgboost.Booster, first_round: int = 0) -> bool:
    if is_linear(learner_of(booster)) or booster.num_boosted_rounds() <= first_round:
        return True
    return bool((booster[first_round:] if first_round else booster).get_score())


def _at_base_rate(booster: xgboost.Booster, rate: float) -> xgboost.Booster:
    """Return a model without splits moved to the base rate, since it may still be at the cutoff."""
    margin = booster.inplace_predict(
        np.zeros((1, booster.num_features())), validate_features=False, predict_type="margin"
    )
    intercept = logit(base_score_of(booster)) + logit(rate) - margin[0]
    return to_probability_model(booster, float(intercept), None)


def rounds_to_continue(params: Params, options: Params) -> int:
    """Check the model that is to be continued, if there is one, and return its rounds.

    A model file in ``options`` is replaced by its booster, as XGBoost would read it unchecked.
    """
    xgb_model = options.get("xgb_model")
    if xgb_model is None:
        return 0
    if isinstance(xgb_model, str | os.PathLike | bytearray):
        xgb_model = options["xgb_model"] = load(xgb_model)
    if learner_of(xgb_model)["objective"]["name"] != BINARY:
        raise ValueError(
            f"xgb_model must be a {BINARY} model. If it was trained with a custom objective, "
            "convert it with boostloss.to_probability_model first."
        )
    base_score = base_score_of(xgb_model)
    given = np.ravel(params.pop("base_score", base_score))  # XGBoost also takes a list of one.
    number = float(str(given[0]).strip("[]")) if len(given) == 1 else math.nan
    if not math.isclose(number, base_score, rel_tol=1e-6):
        raise ValueError(
            f"base_score would overwrite the intercept beneath xgb_model's trees ({base_score:g}). "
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
    params: ParamsOrPairs, dtrain: xgboost.DMatrix, rounds: int, task: Task, options: Params
) -> xgboost.Booster:
    """Train one booster for the task, and return it as an ordinary binary model."""
    checked = checked_params(params)
    rate = _base_rate(dtrain)
    first_round = rounds_to_continue(checked, options)
    # Trackers replace xgboost.train with a function of their own.
    engine: Any = xgboost.train if task.tracked else xgboost.training.train
    # Beside the built-in loss, our metrics would not get the margins.
    if options.get("evals") and (task.reports_loss or options.get("custom_metric")):
        task = replace(task, built_in=False)
    # The user may have set the start instead.
    chooses_start = not (first_round or "base_score" in checked)
    if chooses_start and (task.is_log_loss or dtrain.get_base_margin().size):
        checked["base_score"] = rate  # XGBoost 2 would only approximate it.
        chooses_start = False
    options = with_loss(options, checked, task)
    with keeping_interrupts():
        booster: xgboost.Booster = engine(checked, dtrain, rounds, **options)
    if has_new_splits(booster, first_round):
        return booster
    if task.warns:
        warn_no_split(SPLIT_LIMITS)
    return _at_base_rate(booster, rate) if chooses_start else booster


def train(
    params: ParamsOrPairs,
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
        XGBoost's parameters. Without ``base_score``, training starts at the loss's cutoff.
    dtrain : xgboost.DMatrix
        The training rows, with labels from 0 to 1.
    num_boost_round : int, default 10
        The most rounds to train.
    evals : list of (DMatrix, str), optional
        Named data sets to report the loss on; lower is better. Early stopping follows it,
        unless you name a metric of your own.
    loss : Loss
        The loss to minimise, such as ``BetaLoss.from_cutoff(0.3)``.
    blend : float, default 0
        The share of log-loss to mix in.
    **options
        Other arguments of `xgboost.train`. A ``custom_metric`` gets probabilities.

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
    params: ParamsOrPairs,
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
        XGBoost's parameters. Without ``base_score``, training starts at the loss's cutoff.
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
    >>> len(results["test-beta_6_14-mean"])
    5
    """
    _base_rate(dtrain)
    checked = checked_params(params)
    preprocess = options.get("fpreproc")

    def check_fold(*fold: Any) -> tuple[xgboost.DMatrix, xgboost.DMatrix, Params]:
        fold_train, fold_test, fold_params = preprocess(*fold) if preprocess else fold
        _base_rate(fold_train)
        return fold_train, fold_test, checked_params(fold_params)

    options = with_loss(options, checked, Task.of(loss, blend)) | {"fpreproc": check_fold}
    with keeping_interrupts():
        results = xgboost.cv(checked, dtrain, num_boost_round, nfold=nfold, **options)
    if not any(map(has_new_splits, options["obj"].boosters.values())):
        warn_no_split(SPLIT_LIMITS)
    return results
