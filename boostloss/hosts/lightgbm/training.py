"""Train with the intercept held outside the model, then fold it into the first tree."""

import copy
import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, Self

import lightgbm
import numpy as np
from lightgbm.basic import LightGBMError
from lightgbm.callback import CallbackEnv
from scipy.special import logit

from boostloss.boosting.arguments import read_rows
from boostloss.boosting.derivatives import Outputs, derivatives_of
from boostloss.boosting.lightgbm import private
from boostloss.boosting.lightgbm.metrics import DEFAULT_METRIC, correct_metrics
from boostloss.boosting.lightgbm.params import (
    check_constraints,
    check_params,
    given,
    metric_names,
    starts_at_zero,
    value_of,
    without,
)
from boostloss.boosting.lightgbm.training import LightGBMTraining
from boostloss.boosting.metric import Metric, with_probabilities
from boostloss.boosting.objective import objective
from boostloss.data.checks import Floats, Params, ParamsLike, as_float, listed
from boostloss.data.rows import Rows
from boostloss.hosts._interrupts import keeping_interrupts
from boostloss.hosts._shared import Task, base_rate, refuse_missing_gpu, warn_no_split
from boostloss.hosts.lightgbm.callbacks import at_order, never_stopping_on
from boostloss.hosts.lightgbm.data_sets import borrowed, check_call, check_data
from boostloss.hosts.lightgbm.files import load
from boostloss.hosts.lightgbm.model import InTraining, Start, binary_params, check_log_odds
from boostloss.losses.base import Loss

SPLIT_LIMITS = "min_data_in_leaf, min_sum_hessian_in_leaf, min_gain_to_split"


class _TrainingCall:
    """The arguments for one call of ``train`` or ``cv``. It is also that call's objective.

    The intercept is added to the margins on their way to the objective and the metrics. Setting
    it as init_score would change the caller's data sets.
    """

    def __init__(self, params: ParamsLike, task: Task, options: Params) -> None:
        check_params(params)
        if options.get("fobj") is not None:
            raise ValueError("fobj= conflicts with loss=, which sets the objective. Leave it out.")
        self._task = task
        self._derivatives = derivatives_of(task.loss, task.blend)
        self._given_params = params
        self._trainings: dict[lightgbm.Dataset, LightGBMTraining] = {}
        self._boosters: list[lightgbm.Booster] = []
        if isinstance(options.get("init_model"), InTraining):
            options["init_model"] = copy.copy(options["init_model"])
        elif isinstance(options.get("init_model"), str | os.PathLike):
            options["init_model"] = load(options["init_model"])
        self._first_round = _rounds_of(options.get("init_model"))
        self._base_score = options.pop("base_score", None)
        if self._base_score is not None and not 0 < as_float(self._base_score, "base_score") < 1:
            raise ValueError(f"base_score must lie between 0 and 1; got {self._base_score}.")

        requested = options.pop("metrics", None)
        named = metric_names(value_of(params, "metric", "") if requested is None else requested)
        functions = listed(options.get("feval"))
        loss_metrics = task.loss_metric(functions) if task.reports_loss else []
        # As in LightGBM, the user's metrics drive early stopping if there are any.
        follows_loss = not (named or functions)
        has_default = requested is None and not value_of(params, "metric", "")
        if follows_loss and has_default and task.reports_loss and task.is_log_loss:
            named = [DEFAULT_METRIC]
        self.params = without(params, "objective", "metric")
        self.params |= {"objective": self, "metric": named or "None"}
        callbacks = listed(options.get("callbacks"))
        if loss_metrics and not follows_loss:
            callbacks = never_stopping_on(loss_metrics[0].name, callbacks, params)
            self.params = without(self.params, "early_stopping_round")
        # Our callback runs before any of the user's. Only that of `dask.py` comes earlier.
        self.options: Params = options | {
            "feval": [partial(_evaluate, each) for each in functions + loss_metrics],
            "callbacks": [*callbacks, at_order(-sys.maxsize, self._before_round, before=True)],
        }

    def __call__(self, margin: Floats, data: lightgbm.Dataset) -> Outputs:
        return self._trainings[data].step(self._derivatives, read_rows(margin, data))

    def __repr__(self) -> str:
        return repr(objective(self._task.loss, blend=self._task.blend))  # A tracker logs this.

    def __deepcopy__(self, memo: object) -> Self:
        return self  # LightGBM copies its parameters.

    def _before_round(self, env: CallbackEnv) -> None:
        if env.iteration == env.begin_iteration:
            for booster in vars(env.model).get("boosters", [env.model]):
                self._begin(booster)

    def _begin(self, booster: lightgbm.Booster) -> None:
        check_constraints(self._given_params, booster.num_feature())
        private.mark_objective(booster, custom=True)
        correct_metrics(booster, are_named=True)
        train_set = booster.train_set
        start = self._start(train_set)
        # Beside base_score, the training rows' own init_score is taken to include it.
        is_included = self._base_score and private.has_user_init_score(train_set)
        private.shift_margins(booster, {0: 0.0} if is_included else {}, start.intercept)
        InTraining.adopt(booster, start, self._task.record)
        self._boosters.append(booster)
        self._trainings[train_set] = LightGBMTraining(booster)

    def _start(self, train_set: lightgbm.Dataset) -> Start:
        y = train_set.get_field("label")
        weight = train_set.get_field("weight")
        at_base_rate = float(logit(base_rate(y, weight)))
        if self._base_score:
            given = float(logit(self._base_score))
            return Start(given, given)
        if self._first_round or private.has_user_init_score(train_set):
            return Start(0.0, 0.0)
        if starts_at_zero(self._given_params, self._derivatives.steps):
            return Start(0.0, at_base_rate)
        return Start(self._derivatives.start(Rows(np.asarray(y), weight)), at_base_rate)

    @contextmanager
    def finishing(self) -> Iterator[None]:
        """Turn the boosters back into ordinary ones however the training ends.

        A callback may have kept one.
        """
        try:
            yield
        finally:
            for booster in self._boosters:
                if isinstance(booster, InTraining) and booster.num_trees():
                    booster.model_from_string(booster.model_to_string(-1)).free_dataset()
                ours = without(booster.params, "objective", "metric")
                booster.params = binary_params(dict(self._given_params) | ours)
            # This object is in a reference cycle, which must not keep the data sets alive.
            for holder in (self._trainings, self._boosters, self.options):
                holder.clear()


def _evaluate(function: Callable[..., Any], margin: Floats, data: lightgbm.Dataset) -> Any:
    """Call a metric for LightGBM. A function of the user's is given probabilities."""
    if isinstance(function, Metric):
        return function.name, function.mean(read_rows(margin, data)), False
    return with_probabilities(function, margin, data)


def has_new_splits(booster: lightgbm.Booster, init_model: lightgbm.Booster | None) -> bool:
    before = 0 if init_model is None else init_model.feature_importance(iteration=-1).sum()
    return bool(booster.feature_importance(iteration=-1).sum() > before)


@contextmanager
def translating_errors(params: ParamsLike) -> Iterator[None]:
    """Keep Ctrl-C a KeyboardInterrupt in this block, and explain a missing GPU."""
    with keeping_interrupts():
        try:
            yield
        except LightGBMError as error:
            if re.search("Tree Learner was not enabled|No OpenCL device", str(error)):
                refuse_missing_gpu(" and ".join(given(params, "device_type")), error)
            raise


def _rounds_of(init_model: object) -> int:
    if init_model is None:
        return 0
    if not isinstance(init_model, lightgbm.Booster):
        raise TypeError(f"init_model must be a Booster or a path; got {type(init_model).__name__}.")
    check_log_odds(init_model.model_to_string(num_iteration=1))
    return init_model.current_iteration()


def boost(
    params: ParamsLike,
    train_set: lightgbm.Dataset,
    rounds: int,
    task: Task,
    options: Params,
) -> lightgbm.Booster:
    """Train one booster for the task, and return it as an ordinary binary model."""
    call = _TrainingCall(params, task, options)
    evaluated = listed(options.get("valid_sets"))
    # Trackers replace lightgbm.train with a function of their own.
    engine = lightgbm.train if task.tracked else lightgbm.engine.train
    with translating_errors(params), borrowed([train_set, *evaluated], options), call.finishing():
        booster = engine(call.params, train_set, rounds, **call.options)
    if task.warns and not has_new_splits(booster, options.get("init_model")):
        warn_no_split(SPLIT_LIMITS)
    return booster


def train(
    params: ParamsLike,
    train_set: lightgbm.Dataset,
    num_boost_round: int = 100,
    valid_sets: Sequence[lightgbm.Dataset] | None = None,
    valid_names: Sequence[str] | None = None,
    *,
    loss: Loss,
    blend: float = 0.0,
    **options: Any,
) -> lightgbm.Booster:
    """Train LightGBM on a loss, as `lightgbm.train` does on log-loss.

    Parameters
    ----------
    params : dict
        LightGBM's parameters.
    train_set : lightgbm.Dataset
        The training rows, with labels from 0 to 1.
    num_boost_round : int, default 100
        The most rounds to train.
    valid_sets : list of lightgbm.Dataset, optional
        Data sets to report the loss on, after any other metrics; lower is better. Early
        stopping follows it, unless you name a metric of your own.
    valid_names : list of str, optional
        Their names.
    loss : Loss
        The loss to minimise, such as ``BetaLoss.from_cutoff(0.3)``.
    blend : float, default 0
        The share of log-loss to mix in.
    **options
        Other arguments of `lightgbm.train`. A ``feval`` gets probabilities. ``base_score`` is the
        probability to start at, in place of the loss's cutoff.

    Returns
    -------
    lightgbm.Booster
        An ordinary ``binary`` model, which holds a `training_record`.

    Examples
    --------
    >>> import lightgbm, boostloss
    >>> X, y, _ = boostloss.datasets.make_changing_roles(500, random_state=0)
    >>> loss = boostloss.BetaLoss.from_cutoff(0.3)
    >>> model = boostloss.lightgbm.train({"verbose": -1}, lightgbm.Dataset(X, y), 20, loss=loss)
    >>> act = model.predict(X) > loss.cutoff
    """
    options["valid_sets"] = listed(valid_sets) or None
    options["valid_names"] = listed(valid_names) or None
    check_call(train_set, options)
    return boost(params, train_set, num_boost_round, Task.of(loss, blend), options)


def cv(
    params: ParamsLike,
    train_set: lightgbm.Dataset,
    num_boost_round: int = 100,
    folds: Any = None,
    nfold: int = 5,
    *,
    loss: Loss,
    blend: float = 0.0,
    **options: Any,
) -> dict[str, Any]:
    """Cross-validate LightGBM on a loss, as `lightgbm.cv` does on log-loss.

    Parameters
    ----------
    params : dict
        LightGBM's parameters.
    train_set : lightgbm.Dataset
        The rows, with labels from 0 to 1.
    num_boost_round : int, default 100
        The most rounds to train.
    folds : splitter or list of (train, test) indices, optional
        Your own folds.
    nfold : int, default 5
        The number of folds otherwise.
    loss : Loss
        The loss to minimise and report; lower is better.
    blend : float, default 0
        The share of log-loss to mix in.
    **options
        Other arguments of `lightgbm.cv`, and ``base_score`` as in `train`.

    Returns
    -------
    dict
        Each metric's mean and standard deviation over the folds, by round.

    Examples
    --------
    >>> import lightgbm, boostloss
    >>> X, y, _ = boostloss.datasets.make_changing_roles(500, random_state=0)
    >>> data, loss = lightgbm.Dataset(X, y), boostloss.BetaLoss(6, 14)
    >>> len(boostloss.lightgbm.cv({"verbose": -1}, data, 5, loss=loss)["valid beta_6_14-mean"])
    5
    """
    check_data([train_set], options)
    call = _TrainingCall(params, Task.of(loss, blend), options)
    preprocess = options.get("fpreproc")
    frees_raw_data = train_set.free_raw_data

    def start_fold(*fold: Any) -> tuple[lightgbm.Dataset, lightgbm.Dataset, Params]:
        for data in fold[:2]:
            data.free_raw_data = frees_raw_data  # Otherwise every fold would copy its part of X.
        fold_train, fold_test, fold_params = preprocess(*fold) if preprocess else fold
        check_params(without(fold_params, "objective"))
        return fold_train, fold_test, fold_params

    extras: Params = call.options | {"fpreproc": start_fold, "return_cvbooster": True}
    with translating_errors(params), borrowed([train_set], options), call.finishing():
        results: dict[str, Any] = lightgbm.cv(
            call.params, train_set, num_boost_round, folds=folds, nfold=nfold, **extras
        )
    trained = results.pop("cvbooster")
    if not any(has_new_splits(each, options.get("init_model")) for each in trained.boosters):
        warn_no_split(SPLIT_LIMITS)
    if options.get("return_cvbooster"):
        results["cvbooster"] = trained
    return results
