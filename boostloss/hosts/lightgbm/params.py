"""Read and check LightGBM's parameters, under any of their names."""

import re
from collections.abc import Callable, Iterable
from typing import Any

import lightgbm
import numpy as np

from boostloss.boosting.metric import Metric, metric
from boostloss.boosting.objective import Objective
from boostloss.data.checks import Floats, Params, ParamsLike
from boostloss.hosts._shared import is_one, refuse_class_weighting
from boostloss.losses.beta import BetaLoss

# The first name wins, as in LightGBM. A test compares these with LightGBM's own list.
ALIASES = {
    "objective": ("objective", "objective_type", "app", "application", "loss"),
    "metric": ("metric", "metrics", "metric_types"),
    "boosting": ("boosting", "boost", "boosting_type"),
    "is_unbalance": ("is_unbalance", "unbalance", "unbalanced_sets"),
    "num_class": ("num_class", "num_classes"),
    "num_threads": ("num_threads", "num_thread", "nthread", "nthreads", "n_jobs"),
    "num_iterations": (
        *("num_iterations", "num_iteration", "n_iter", "num_tree", "num_trees", "num_round"),
        *("num_rounds", "nrounds", "num_boost_round", "max_iter", "n_estimators"),
    ),
    "early_stopping_round": (
        "early_stopping_round",
        "early_stopping_rounds",
        "early_stopping",
        "n_iter_no_change",
    ),
    "categorical_feature": (
        *("categorical_feature", "cat_feature", "categorical_column", "cat_column"),
        "categorical_features",
    ),
    "learning_rate": ("learning_rate", "shrinkage_rate", "eta"),
    "min_data_in_leaf": (
        *("min_data_in_leaf", "min_data", "min_samples_leaf", "min_child_samples"),
        "min_data_per_leaf",
    ),
    "seed": ("seed", "random_seed", "random_state"),
    "device_type": ("device_type", "device"),
    "verbosity": ("verbosity", "verbose"),
    "tree_learner": ("tree_learner", "tree", "tree_type", "tree_learner_type"),
    "machines": ("machines", "workers", "nodes"),
    "num_machines": ("num_machines", "num_machine"),
    "local_listen_port": ("local_listen_port", "local_port", "port"),
    "bin_construct_sample_cnt": ("bin_construct_sample_cnt", "subsample_for_bin"),
    "pos_bagging_fraction": ("pos_bagging_fraction", "pos_sub_row", "pos_subsample", "pos_bagging"),
    "neg_bagging_fraction": ("neg_bagging_fraction", "neg_sub_row", "neg_subsample", "neg_bagging"),
}

RANK_METRICS = ("auc", "average_precision")  # These are the same on margins as on probabilities.
_NO_METRIC = ("", "none", "null", "na", "custom")


def given(params: ParamsLike, name: str) -> Params:
    """Return the parameter's values, by each of the aliases under which it was set."""
    names = ALIASES.get(name, (name,))
    return {alias: params[alias] for alias in names if params.get(alias) is not None}


def value_of(params: ParamsLike, name: str, default: Any) -> Any:
    return next(iter(given(params, name).values()), default)


def names_a_metric(params: ParamsLike) -> bool:
    return bool(metric_names(value_of(params, "metric", "")))


def metric_names(requested: str | Iterable[str]) -> list[str]:
    """Return the built-in metrics in a text or a list, without the names that mean none."""
    text = requested if isinstance(requested, str) else ",".join(requested)
    names = dict.fromkeys(part.strip().lower() for part in text.split(","))
    return [name for name in names if name not in _NO_METRIC]


def is_on(value: object) -> bool:
    return str(value).lower() in ("true", "+", "1")


def starts_at_zero(params: ParamsLike, objective: Objective) -> bool:
    """Return whether boost_from_average=False applies. It does not forbid a start at the cutoff."""
    from_average = is_on(value_of(params, "boost_from_average", True))
    return not (from_average or objective.steps.starts_at_cutoff)


def check_objective_params(params: ParamsLike) -> None:
    """Refuse the settings of the built-in objective, which a custom one would silently ignore."""
    for name, value in given(params, "is_unbalance").items():
        if is_on(value):
            refuse_class_weighting(name)
    for parameter in ("scale_pos_weight", "pos_bagging_fraction", "neg_bagging_fraction"):
        for name, value in given(params, parameter).items():
            if not is_one(value):
                refuse_class_weighting(name)
    if not is_one(value_of(params, "sigmoid", 1)):
        raise ValueError(
            "sigmoid must be 1, because a boostloss model's raw score is the log-odds. Leave "
            "sigmoid out."
        )
    if not is_one(value_of(params, "num_class", 1)):
        raise ValueError("boostloss is for binary labels: leave num_class out.")


def check_params(params: ParamsLike) -> None:
    """Refuse what a train function cannot honour."""
    for name, value in given(params, "objective").items():
        if value != "binary":
            raise ValueError(
                f"{name}={value!r} in params conflicts with loss=. Leave it out, or set it to "
                "'binary'."
            )
    check_objective_params(params)
    if str(value_of(params, "boosting", "gbdt")).lower() in ("rf", "random_forest"):
        raise ValueError(
            "boosting='rf' is not possible: LightGBM refuses custom objectives in a random "
            "forest. Use boosting='gbdt'."
        )
    if is_on(params.get("use_quantized_grad")) and lightgbm.__version__[:4] in ("4.0.", "4.1."):
        raise ValueError(
            "use_quantized_grad ends the process in this version of LightGBM. Upgrade to 4.2."
        )


def check_constraints(params: ParamsLike, n_features: int) -> None:
    """Refuse an interaction constraint on a feature that does not exist, which crashes LightGBM."""
    groups = str(params.get("interaction_constraints"))  # A text, or lists of any kind.
    places = map(int, re.findall(r"-?\b\d+", groups))
    if strange := [place for place in places if not 0 <= place < n_features]:
        raise ValueError(
            f"interaction_constraints lists the features {strange}, but the {n_features} features "
            "are numbered from 0."
        )


def without(params: ParamsLike, *names: str) -> Params:
    dropped = {alias for name in names for alias in ALIASES[name]}
    return {name: value for name, value in params.items() if name not in dropped}


def _error(y: Floats, q: Floats) -> Floats:
    return np.asarray((q > 0.5) != (y > 0), dtype=np.float64)


def _squared_error(y: Floats, q: Floats) -> Floats:
    return (y - q) ** 2


def _absolute_error(y: Floats, q: Floats) -> Floats:
    return np.abs(y - q)


_RULES: dict[tuple[str, ...], Callable[[Floats, Floats], Floats]] = {
    ("binary_logloss", "binary"): BetaLoss.log_loss(),
    ("cross_entropy", "xentropy"): BetaLoss.log_loss(),
    ("binary_error",): _error,
    ("l2", "mse", "mean_squared_error", "regression", "regression_l2"): _squared_error,
    ("l1", "mae", "mean_absolute_error", "regression_l1"): _absolute_error,
}


def split_metrics(
    requested: str | Iterable[str], first_decides: bool
) -> tuple[list[str], list[Metric]]:
    """Return the built-in metrics that LightGBM may compute, and replacements for the others.

    Beside a custom objective, LightGBM gives its metrics margins where they expect probabilities.
    """
    native: list[str] = []
    replacements = {}
    for name in metric_names(requested):
        names = next((names for names in _RULES if name in names), None)
        if names is not None:
            replacements[names] = metric(_RULES[names], name=names[0])
        elif name in RANK_METRICS:
            if first_decides and replacements and not native:
                raise ValueError(
                    f"LightGBM would put {name!r} first, and first_metric_only would follow it. "
                    "List it first if you mean that, or leave it out."
                )
            native.append(name)
        else:
            available = ", ".join([*RANK_METRICS, *(names[0] for names in _RULES)])
            raise ValueError(
                f"LightGBM would compute the metric {name!r} on margins, not probabilities. "
                f"Pass a function as feval instead, or choose from: {available}."
            )
    return native, list(replacements.values())
