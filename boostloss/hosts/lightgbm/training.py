"""Train with the intercept held outside the model, then fold it into the first tree."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
from scipy.special import expit, logit

from boostloss._training import record_to_json
from boostloss._validation import as_column, as_float, as_labels, check_weight_values
from boostloss.boosting._blocks import read_rows
from boostloss.boosting.metric import Metric
from boostloss.boosting.objective import objective
from boostloss.hosts._shared import base_rate, loss_metric, warn_no_split
from boostloss.hosts.lightgbm.model import check_log_odds, to_probability_model
from boostloss.hosts.lightgbm.params import (
    ALIASES,
    check_params,
    is_on,
    split_metrics,
    value_of,
    without,
)
from boostloss.losses.base import Loss


def _listed(value: Any) -> list[Any]:
    return [] if value is None else list(value) if isinstance(value, list | tuple) else [value]


def _own_init_score(data: lightgbm.Dataset) -> bool:
    """Whether the user set one, as opposed to LightGBM on behalf of an init_model."""
    score = data.init_score if data._handle is None else data.get_field("init_score")
    return score is not None and data._predictor is None


class _Run:
    """One call of ``train`` or ``cv``.

    The intercept is added to the margins on their way to the objective and the metrics. Setting
    it as init_score would change the caller's data sets.
    """

    def __init__(
        self, params: Mapping[str, Any], loss: Loss, blend: float, options: dict[str, Any]
    ) -> None:
        check_params(params)
        if options.get("fobj") is not None:
            raise ValueError("fobj= conflicts with loss=.")
        threads = int(value_of(params, "num_threads", 0))
        self._objective = objective(loss, blend=blend, n_threads=threads if threads > 0 else None)
        self._record = record_to_json(loss, self._objective.blend)
        self._intercepts: dict[lightgbm.Dataset, float] = {}
        self._evaluated_with: dict[lightgbm.Dataset, lightgbm.Dataset] = {}
        self._from_average = is_on(value_of(params, "boost_from_average", True))
        self._first_round = _rounds_of(options.get("init_model"))
        self._base_score = options.pop("base_score", None)
        if self._base_score is not None and not 0 < as_float(self._base_score, "base_score") < 1:
            raise ValueError(f"base_score must lie between 0 and 1; got {self._base_score}.")

        requested = options.pop("metrics", None)
        callbacks = _listed(options.get("callbacks"))
        native, stand_ins = split_metrics(
            value_of(params, "metric", "") if requested is None else requested,
            is_on(params.get("first_metric_only"))
            or any(getattr(callback, "first_metric_only", False) for callback in callbacks),
        )
        metrics = [*stand_ins, *_listed(options.get("feval"))]
        metrics += loss_metric(loss, blend, metrics)
        self.params = without(params, "objective", "metric") | {
            "objective": lambda margin, data: self._objective._derivatives(
                read_rows(margin, data, None), self._intercept(data)
            ),
            "metric": native or "None",
        }
        self.options: dict[str, Any] = options | {
            "feval": [self._on_its_scale(each) for each in metrics],
            "callbacks": [*callbacks, _skip_objective_reset()],
        }

    def evaluate(self, data: lightgbm.Dataset, trained_on: lightgbm.Dataset) -> None:
        self._evaluated_with[data] = trained_on

    def _intercept(self, train_set: lightgbm.Dataset) -> float:
        """Known only once LightGBM has constructed the data set."""
        if train_set not in self._intercepts:
            rate = base_rate(train_set.get_field("label"), train_set.get_field("weight"))
            has_start = self._first_round or _own_init_score(train_set)
            if has_start and self._base_score is not None:
                raise ValueError("base_score conflicts with init_score and init_model: give one.")
            start = self._base_score or (rate if self._from_average and not has_start else 0.5)
            self._intercepts[train_set] = float(logit(start))
        return self._intercepts[train_set]

    def _full(self, margin: Any, data: lightgbm.Dataset) -> Any:
        intercept = self._intercept(self._evaluated_with.get(data, data))
        return margin + intercept if intercept else margin

    def _on_its_scale(self, function: Callable[..., Any]) -> Callable[..., Any]:
        if isinstance(function, Metric) and function.predictions == "margin":
            return lambda margin, data: function(self._full(margin, data), data)
        return lambda margin, data: function(expit(self._full(margin, data)), data)

    def finish(self, booster: lightgbm.Booster, train_set: lightgbm.Dataset) -> lightgbm.Booster:
        return to_probability_model(booster, self._intercept(train_set), self._record)

    def check_splits(self, boosters: Sequence[lightgbm.Booster]) -> None:
        for booster in boosters:
            splits = booster.feature_importance(iteration=-1).sum()
            if self._first_round:
                splits -= booster.feature_importance(iteration=self._first_round).sum()
            if splits:
                return
        warn_no_split("min_data_in_leaf, min_sum_hessian_in_leaf, min_gain_to_split")


def _skip_objective_reset() -> Callable[[Any], None]:
    """LightGBM resets the objective to "none" though it already is, and that reset fails with an
    internal error when no feature can be split. Skipping it lets our warning name the cause."""

    def callback(env: Any) -> None:
        for booster in vars(env.model).get("boosters", [env.model]):
            booster._Booster__set_objective_to_none = True

    vars(callback)["before_iteration"] = True
    return callback


def _rounds_of(init_model: str | Path | lightgbm.Booster | None) -> int:
    if init_model is None:
        return 0
    if isinstance(init_model, str | Path):
        init_model = lightgbm.Booster(model_file=init_model)
    if not isinstance(init_model, lightgbm.Booster):
        raise TypeError(f"init_model must be a Booster or a path; got {type(init_model).__name__}.")
    check_log_odds(init_model.model_to_string(num_iteration=1))
    return init_model.current_iteration()


@contextmanager
def _borrowed(data_sets: Sequence[lightgbm.Dataset], continued: bool) -> Iterator[None]:
    """Check data sets, keep their raw data, and take back the objective and scores set in them."""
    for data in data_sets:
        if not isinstance(data, lightgbm.Dataset):
            raise TypeError(
                f"Expected a lightgbm.Dataset; got {type(data).__name__}. For Dask, see "
                "boostloss.dask."
            )
        if continued and _own_init_score(data):
            raise ValueError(
                "LightGBM would overwrite init_score with init_model's predictions. Pass only one; "
                "to build on both, add the model's raw scores to init_score."
            )
        # Constructing a data set silently turns NaN into 0, so look first.
        if data._handle is None and data.weight is not None:
            check_weight_values(as_column(np.asarray(data.weight), "sample_weight"))
        if data._handle is None and data.label is not None:
            as_labels(np.asarray(data.label))
    before = [
        (data, dict(data.params or {}), data._predictor, data.init_score, data.free_raw_data)
        for data in data_sets
    ]
    try:
        for data in data_sets:
            data.free_raw_data = False
        yield
    finally:
        for data, params, predictor, init_score, free_raw_data in before:
            data.free_raw_data = free_raw_data
            ours = {*ALIASES["objective"], *ALIASES["metric"]}
            own = {name: value for name, value in params.items() if name in ours}
            data.params = without(data.params or {}, "objective", "metric") | own
            if continued:
                data._predictor, data.init_score = predictor, init_score
                if data._handle is not None:
                    data.set_field("init_score", init_score)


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
    """`lightgbm.train` that minimises ``loss``, starting at the weighted base rate.

    The loss is reported on ``valid_sets`` after any other metrics. A ``feval`` gets probabilities,
    as with the built-in objective. The model that callbacks see has no intercept or link yet.
    The option ``base_score`` starts at that probability instead, as XGBoost's parameter does.
    """
    if options.get("keep_training_booster"):
        raise ValueError(
            "keep_training_booster is not possible: the result is rebuilt as a binary model. "
            "To continue training, pass it as init_model."
        )
    if "metrics" in options:
        raise TypeError("train() takes no metrics=; set params['metric'].")
    run, evaluated = _Run(params, loss, blend, options), _listed(valid_sets)
    with _borrowed([train_set, *evaluated], options.get("init_model") is not None):
        for data in evaluated:
            run.evaluate(data, train_set)
        booster = lightgbm.train(
            run.params,
            train_set,
            num_boost_round,
            valid_sets=evaluated or None,
            valid_names=_listed(valid_names) or None,
            **run.options,
        )
    model = run.finish(booster, train_set)
    run.check_splits([model])
    return model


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
    """`lightgbm.cv` that minimises ``loss``. Each fold starts at its own weighted base rate."""
    run, preprocess = _Run(params, loss, blend, options), options.get("fpreproc")

    def start_fold(*fold: Any) -> tuple[lightgbm.Dataset, lightgbm.Dataset, dict[str, Any]]:
        fold_train, fold_test, fold_params = preprocess(*fold) if preprocess else fold
        check_params(without(fold_params, "objective"))
        run.evaluate(fold_test, fold_train)
        return fold_train, fold_test, fold_params

    own: dict[str, Any] = {"fpreproc": start_fold, "return_cvbooster": True}
    with _borrowed([train_set], options.get("init_model") is not None):
        results: dict[str, Any] = lightgbm.cv(
            run.params, train_set, num_boost_round, folds=folds, nfold=nfold, **run.options | own
        )
    trained = results.pop("cvbooster")
    run.check_splits(trained.boosters)
    if options.get("return_cvbooster"):
        trained.boosters = [run.finish(booster, booster.train_set) for booster in trained.boosters]
        results["cvbooster"] = trained
    return results
