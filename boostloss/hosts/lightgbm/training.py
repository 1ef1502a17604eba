"""Train with the intercept held outside the model, then fold it into the first tree."""

import copy
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Self

import lightgbm
import numpy as np
from lightgbm.basic import LightGBMError
from lightgbm.callback import CallbackEnv
from scipy.special import logit

from boostloss.boosting import Outputs, find_caller, read_rows
from boostloss.boosting.metric import Metric, with_probabilities
from boostloss.boosting.objective import objective
from boostloss.data.checks import Floats, Params, ParamsLike, as_float, listed
from boostloss.data.rows import Rows
from boostloss.hosts._interrupts import keeping_interrupts
from boostloss.hosts._shared import Task, base_rate, refuse_missing_gpu, warn_no_split
from boostloss.hosts._warmup import Warmup
from boostloss.hosts.lightgbm import private
from boostloss.hosts.lightgbm.callbacks import at_order, with_delayed_stopping
from boostloss.hosts.lightgbm.data_sets import borrowed, check_call, check_data
from boostloss.hosts.lightgbm.files import load
from boostloss.hosts.lightgbm.model import InTraining, Start, binary_params, check_log_odds
from boostloss.hosts.lightgbm.params import (
    check_constraints,
    check_params,
    given,
    is_on,
    split_metrics,
    starts_at_zero,
    value_of,
    without,
)
from boostloss.losses.base import Loss

SPLIT_LIMITS = "min_data_in_leaf, min_sum_hessian_in_leaf, min_gain_to_split"


class _Training:
    """One call of ``train`` or ``cv``.

    The intercept is added to the margins on their way to the objective and the metrics. Setting
    it as init_score would change the caller's data sets.
    """

    def __init__(self, params: ParamsLike, task: Task, options: Params) -> None:
        check_params(params)
        if options.get("fobj") is not None:
            raise ValueError("fobj= conflicts with loss=, which sets the objective. Leave it out.")
        self._objective = objective(task.loss, blend=task.blend)
        self._record = task.record
        self._given_params = params
        self._warmup = Warmup()
        self._starts: dict[lightgbm.Dataset, Start] = {}
        self._evaluated_with: dict[lightgbm.Dataset, lightgbm.Dataset] = {}
        self._at_zero = starts_at_zero(params, self._objective)
        self._adopted: list[lightgbm.Booster] = []
        if isinstance(options.get("init_model"), InTraining):
            options["init_model"] = copy.copy(options["init_model"])
        elif isinstance(options.get("init_model"), str | os.PathLike):
            options["init_model"] = load(options["init_model"])
        self._first_round = _rounds_of(options.get("init_model"))
        self._base_score = options.pop("base_score", None)
        if self._base_score is not None and not 0 < as_float(self._base_score, "base_score") < 1:
            raise ValueError(f"base_score must lie between 0 and 1; got {self._base_score}.")

        requested = options.pop("metrics", None)
        given_callbacks = listed(options.get("callbacks"))
        native, replacements = split_metrics(
            value_of(params, "metric", "") if requested is None else requested,
            is_on(params.get("first_metric_only"))
            or any(getattr(each, "first_metric_only", False) for each in given_callbacks),
        )
        functions = listed(options.get("feval"))
        loss_metrics = task.loss_metric([*replacements, *functions]) if task.reports_loss else []
        # As in LightGBM, the user's metrics drive early stopping if there are any.
        is_followed = not (native or replacements or functions)
        feval = [
            *(self._wrap_metric(each, warms_up=False) for each in replacements),
            *(self._wrap_metric(each, warms_up=True) for each in functions),
            *(self._wrap_metric(each, warms_up=is_followed) for each in loss_metrics),
        ]
        ignored = [] if is_followed else [each.name for each in loss_metrics]
        callbacks = with_delayed_stopping(given_callbacks, params, self._warmup, ignored)
        self.params = without(params, "objective", "metric", "early_stopping_round") | {
            "objective": self,
            "metric": native or "None",
        }
        self.options: Params = options | {
            "feval": feval,
            "callbacks": [*callbacks, at_order(-1e9, self._before_round, before=True)],
        }

    def __call__(self, margin: Floats, data: lightgbm.Dataset) -> Outputs:
        """Return the gradients and Hessians, since this object is also the objective."""
        rows, caller = read_rows(margin, data, None), find_caller()
        assert caller is not None
        return caller.later_derivatives(self._objective, rows, self._offset(data))

    def __repr__(self) -> str:
        return repr(self._objective)  # A tracker logs this.

    def __deepcopy__(self, memo: object) -> Self:
        return self  # LightGBM copies its parameters.

    def evaluate(self, data: lightgbm.Dataset, trained_on: lightgbm.Dataset) -> None:
        self._evaluated_with[data] = trained_on

    def _before_round(self, env: CallbackEnv) -> None:
        if env.iteration == env.begin_iteration:
            for booster in vars(env.model).get("boosters", [env.model]):
                check_constraints(self._given_params, booster.num_feature())
                private.mark_objective(booster, custom=True)
                InTraining.adopt(booster, self._start(booster.train_set), self._record)
                self._adopted.append(booster)

    def _start(self, train_set: lightgbm.Dataset) -> Start:
        """Return where training starts. LightGBM must have constructed the data set."""
        if train_set not in self._starts:
            y, weight = train_set.get_field("label"), train_set.get_field("weight")
            rate = float(logit(base_rate(y, weight)))
            if self._base_score:
                given = float(logit(self._base_score))
                start = Start(given, given)
            elif self._first_round or self._at_zero or private.has_user_init_score(train_set):
                start = Start(0.0, 0.0)
            else:
                start = Start(self._objective.start(Rows(np.asarray(y), weight)), rate)
            self._starts[train_set] = start
        return self._starts[train_set]

    def _offset(self, data: lightgbm.Dataset) -> float:
        """Return the intercept to add to a data set's margins, or 0 if init_score includes it."""
        trained_on = self._evaluated_with.get(data, data)
        if data is trained_on and self._base_score and private.has_user_init_score(data):
            return 0.0
        return self._start(trained_on).intercept

    def _wrap_metric(self, function: Callable[..., Any], *, warms_up: bool) -> Callable[..., Any]:
        """Return a metric that adds the intercept, and gives a user's function probabilities.

        With ``warms_up``, early stopping waits until a boostloss metric has moved.
        """

        def evaluate(margin: Floats, data: lightgbm.Dataset) -> Any:
            margin = margin + self._offset(data)
            if not isinstance(function, Metric):
                return with_probabilities(function, margin, data)
            rows = read_rows(margin, data, None)
            value = self._warmup.evaluate(function, rows) if warms_up else function.mean(rows)
            return function.name, value, False

        return evaluate

    @contextmanager
    def finishing(self) -> Iterator[None]:
        """Turn the boosters back into ordinary ones however the training ends.

        A callback may have kept one.
        """
        try:
            yield
        finally:
            for booster in self._adopted:
                if isinstance(booster, InTraining) and booster.num_trees():
                    booster.model_from_string(booster.model_to_string(-1)).free_dataset()
                ours = without(booster.params, "objective", "metric")
                booster.params = binary_params(dict(self._given_params) | ours)
            # This object is in a reference cycle, which must not keep the data sets alive.
            for holder in (self._starts, self._evaluated_with, self.options):
                holder.clear()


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
    run, evaluated = _Training(params, task, options), listed(options.get("valid_sets"))
    for data in evaluated:
        run.evaluate(data, train_set)
    # Trackers replace lightgbm.train with a function of their own.
    engine = lightgbm.train if task.tracked else lightgbm.engine.train
    continued = options.get("init_model") is not None
    with translating_errors(params), borrowed([train_set, *evaluated], continued), run.finishing():
        booster = engine(run.params, train_set, rounds, **run.options)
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
    run, preprocess = _Training(params, Task.of(loss, blend), options), options.get("fpreproc")
    frees_raw_data = train_set.free_raw_data

    def start_fold(*fold: Any) -> tuple[lightgbm.Dataset, lightgbm.Dataset, Params]:
        for data in fold[:2]:
            data.free_raw_data = frees_raw_data  # Otherwise every fold would copy its part of X.
        fold_train, fold_test, fold_params = preprocess(*fold) if preprocess else fold
        check_params(without(fold_params, "objective"))
        run.evaluate(fold_test, fold_train)
        return fold_train, fold_test, fold_params

    extras: Params = {"fpreproc": start_fold, "return_cvbooster": True}
    continued = options.get("init_model") is not None
    with translating_errors(params), borrowed([train_set], continued), run.finishing():
        results: dict[str, Any] = lightgbm.cv(
            run.params, train_set, num_boost_round, folds=folds, nfold=nfold, **run.options | extras
        )
    trained = results.pop("cvbooster")
    if not any(has_new_splits(each, options.get("init_model")) for each in trained.boosters):
        warn_no_split(SPLIT_LIMITS)
    if options.get("return_cvbooster"):
        results["cvbooster"] = trained
    return results
