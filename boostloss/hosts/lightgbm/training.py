"""Train with the intercept held outside the model, then fold it into the first tree."""

import copy
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import lightgbm
import numpy as np
from scipy.special import expit, logit

from boostloss._validation import as_column, as_float, as_labels, check_weight_values
from boostloss.boosting._arguments import read_rows
from boostloss.boosting.metric import Metric
from boostloss.boosting.objective import objective
from boostloss.hosts._interrupts import keeping_interrupts
from boostloss.hosts._shared import Task, base_rate, listed, warn_no_split
from boostloss.hosts._warmup import Warmup
from boostloss.hosts.lightgbm import private
from boostloss.hosts.lightgbm.callbacks import at_order, held_stopping, tracker_names
from boostloss.hosts.lightgbm.files import load
from boostloss.hosts.lightgbm.model import InTraining, binary_params, check_log_odds
from boostloss.hosts.lightgbm.params import (
    ALIASES,
    check_params,
    is_on,
    split_metrics,
    value_of,
    without,
)
from boostloss.losses.base import Loss


class _Run:
    """One call of ``train`` or ``cv``.

    The intercept is added to the margins on their way to the objective and the metrics. Setting
    it as init_score would change the caller's data sets.
    """

    def __init__(self, params: Mapping[str, Any], task: Task, options: dict[str, Any]) -> None:
        check_params(params)
        if options.get("fobj") is not None:
            raise ValueError("fobj= conflicts with loss=, which sets the objective. Leave it out.")
        obj = objective(task.loss, blend=task.blend)
        self._record = task.record
        self._given_params = params
        self._warmup = Warmup()
        self._intercepts: dict[lightgbm.Dataset, float] = {}
        self._evaluated_with: dict[lightgbm.Dataset, lightgbm.Dataset] = {}
        self._from_average = is_on(value_of(params, "boost_from_average", True))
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
        callbacks = held_stopping(listed(options.get("callbacks")), params, self._warmup)
        native, stand_ins = split_metrics(
            value_of(params, "metric", "") if requested is None else requested,
            is_on(params.get("first_metric_only"))
            or any(getattr(callback, "first_metric_only", False) for callback in callbacks),
        )
        metrics = [*stand_ins, *listed(options.get("feval"))]
        feval = [self._on_its_scale(each) for each in metrics]
        if task.reports_loss or not options.get("feval"):
            feval += [
                self._on_its_scale(each, task.reports_loss) for each in task.loss_metric(metrics)
            ]
        self.params = without(params, "objective", "metric", "early_stopping_round") | {
            "objective": lambda margin, data: obj._derivatives(
                read_rows(margin, data, None), self._offset(data)
            ),
            "metric": native or "None",
        }
        self.options: dict[str, Any] = options | {
            "feval": feval,
            "callbacks": [*callbacks, at_order(-1e9, self._before_round, before=True)],
        }

    def evaluate(self, data: lightgbm.Dataset, trained_on: lightgbm.Dataset) -> None:
        self._evaluated_with[data] = trained_on

    def _before_round(self, env: Any) -> None:
        if env.iteration == env.begin_iteration:
            for booster in vars(env.model).get("boosters", [env.model]):
                private.mark_objective(booster, custom=True)
                InTraining.adopt(booster, self._intercept(booster.train_set), self._record)
                self._adopted.append(booster)

    def _intercept(self, train_set: lightgbm.Dataset) -> float:
        """Known only once LightGBM has constructed the data set."""
        if train_set not in self._intercepts:
            rate = base_rate(train_set.get_field("label"), train_set.get_field("weight"))
            has_start = self._first_round or private.has_own_init_score(train_set)
            start = self._base_score or (rate if self._from_average and not has_start else 0.5)
            self._intercepts[train_set] = float(logit(start))
        return self._intercepts[train_set]

    def _offset(self, data: lightgbm.Dataset) -> float:
        """What the margins of a data set lack. The training rows' init_score lacks nothing."""
        trained_on = self._evaluated_with.get(data, data)
        if data is trained_on and self._base_score and private.has_own_init_score(data):
            return 0.0
        return self._intercept(trained_on)

    def _on_its_scale(
        self, function: Callable[..., Any], reported: bool = True
    ) -> Callable[..., Any]:
        if not isinstance(function, Metric):
            return lambda margin, data: function(expit(margin + self._offset(data)), data)

        def evaluate(margin: Any, data: lightgbm.Dataset) -> list[tuple[str, float, bool]]:
            rows = read_rows(margin, data, None)
            rows = replace(rows, prediction=rows.prediction + self._offset(data))
            value = self._warmup.evaluate(function, rows)
            return [(function.name, value, False)] if reported else []

        return evaluate

    @contextmanager
    def finishing(self) -> Iterator[None]:
        """However training ends, it leaves ordinary models, which a callback may have kept."""
        try:
            yield
        finally:
            for booster in self._adopted:
                if isinstance(booster, InTraining) and booster.num_trees():
                    booster.model_from_string(booster.model_to_string(-1)).free_dataset()
                ours = without(booster.params, "objective", "metric")
                booster.params = binary_params(dict(self._given_params) | ours)
            # This object is in a reference cycle, which must not keep the data sets alive.
            for holder in (self._intercepts, self._evaluated_with, self.options):
                holder.clear()

    def check_splits(self, boosters: Sequence[lightgbm.Booster]) -> None:
        for booster in boosters:
            splits = booster.feature_importance(iteration=-1).sum()
            if self._first_round:
                splits -= booster.feature_importance(iteration=self._first_round).sum()
            if splits:
                return
        warn_no_split("min_data_in_leaf, min_sum_hessian_in_leaf, min_gain_to_split")


def _rounds_of(init_model: object) -> int:
    if init_model is None:
        return 0
    if not isinstance(init_model, lightgbm.Booster):
        raise TypeError(f"init_model must be a Booster or a path; got {type(init_model).__name__}.")
    check_log_odds(init_model.model_to_string(num_iteration=1))
    return init_model.current_iteration()


def _check_data(data_sets: Sequence[lightgbm.Dataset], options: Mapping[str, Any]) -> None:
    continued = options.get("init_model") is not None
    for data in data_sets:
        if not isinstance(data, lightgbm.Dataset):
            raise TypeError(
                f"Expected a lightgbm.Dataset; got {type(data).__name__}. For Dask, see "
                "boostloss.dask."
            )
        if continued and private.has_own_init_score(data):
            raise ValueError(
                "LightGBM would overwrite init_score with init_model's predictions. Pass only one; "
                "to build on both, add the model's raw scores to init_score."
            )
        # Constructing a data set silently turns NaN into 0, so look first.
        if not private.is_constructed(data) and data.weight is not None:
            check_weight_values(as_column(np.asarray(data.weight), "sample_weight"))
        if not private.is_constructed(data) and data.label is not None:
            as_labels(np.asarray(data.label))
    has_start = continued or private.has_own_init_score(data_sets[0])
    if has_start and options.get("base_score") is not None:
        raise ValueError("base_score conflicts with init_score and init_model: give one.")


@contextmanager
def _borrowed(data_sets: Sequence[lightgbm.Dataset], continued: bool) -> Iterator[None]:
    """Keep the data sets' raw data, and take back the objective and scores set in them."""
    before = [
        (data, dict(data.params or {}), private.remember_start(data), data.free_raw_data)
        for data in data_sets
    ]
    try:
        for data in data_sets:
            data.free_raw_data = False
        yield
    finally:
        for data, params, restore_start, free_raw_data in before:
            data.free_raw_data = free_raw_data
            ours = {*ALIASES["objective"], *ALIASES["metric"]}
            own = {name: value for name, value in params.items() if name in ours}
            data.params = without(data.params or {}, "objective", "metric") | own
            if continued:
                restore_start()


def boost(
    params: Mapping[str, Any],
    train_set: lightgbm.Dataset,
    rounds: int,
    task: Task,
    options: dict[str, Any],
) -> lightgbm.Booster:
    run, evaluated = _Run(params, task, options), listed(options.get("valid_sets"))
    for data in evaluated:
        run.evaluate(data, train_set)
    # Trackers replace lightgbm.train with a function of their own.
    engine = lightgbm.train if task.tracked else lightgbm.engine.train
    if engine is not lightgbm.engine.train:
        run.options["callbacks"] += tracker_names()
    continued = options.get("init_model") is not None
    with keeping_interrupts(), _borrowed([train_set, *evaluated], continued), run.finishing():
        booster = engine(run.params, train_set, rounds, **run.options)
    if task.warns:
        run.check_splits([booster])
    return booster


def train(
    params: Mapping[str, Any],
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
        Data sets to report the loss on, after any other metrics; lower is better.
    valid_names : list of str, optional
        Their names.
    loss : Loss
        The loss to minimise, such as ``BetaLoss.from_cutoff(0.3)``.
    blend : float, default 0
        The share of log-loss to mix in.
    **options
        Other arguments of `lightgbm.train`. A ``feval`` gets probabilities. ``base_score`` is the
        probability to start at, in place of the weighted base rate.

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
    if options.get("keep_training_booster"):
        raise ValueError(
            "keep_training_booster is not possible: the result is rebuilt as a binary model. "
            "To continue training, pass it as init_model."
        )
    if "metrics" in options:
        raise TypeError("train() takes no metrics=; set params['metric'].")
    _check_data([train_set, *listed(valid_sets)], options)
    options["valid_sets"] = listed(valid_sets) or None
    options["valid_names"] = listed(valid_names) or None
    return boost(params, train_set, num_boost_round, Task.of(loss, blend), options)


def cv(
    params: Mapping[str, Any],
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
        The rows, with labels from 0 to 1. Each fold starts at its own weighted base rate.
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
    >>> len(boostloss.lightgbm.cv({"verbose": -1}, data, 5, loss=loss)["valid beta(6,14)-mean"])
    5
    """
    _check_data([train_set], options)
    run, preprocess = _Run(params, Task.of(loss, blend), options), options.get("fpreproc")
    frees_raw_data = train_set.free_raw_data

    def start_fold(*fold: Any) -> tuple[lightgbm.Dataset, lightgbm.Dataset, dict[str, Any]]:
        for data in fold[:2]:
            data.free_raw_data = frees_raw_data  # Otherwise every fold would copy its part of X.
        fold_train, fold_test, fold_params = preprocess(*fold) if preprocess else fold
        check_params(without(fold_params, "objective"))
        run.evaluate(fold_test, fold_train)
        return fold_train, fold_test, fold_params

    own: dict[str, Any] = {"fpreproc": start_fold, "return_cvbooster": True}
    continued = options.get("init_model") is not None
    with keeping_interrupts(), _borrowed([train_set], continued), run.finishing():
        results: dict[str, Any] = lightgbm.cv(
            run.params, train_set, num_boost_round, folds=folds, nfold=nfold, **run.options | own
        )
    trained = results.pop("cvbooster")
    run.check_splits(trained.boosters)
    if options.get("return_cvbooster"):
        results["cvbooster"] = trained
    return results
