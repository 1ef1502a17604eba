"""Read and check LightGBM's parameters, under any of their names."""

import re
import sys
from collections.abc import Iterable
from typing import Any

from boostloss.boosting.arguments import is_one, refuse_class_weighting
from boostloss.boosting.steps import Steps
from boostloss.callers.lightgbm import OBJECTIVE_ALIASES
from boostloss.data.checks import Params, ParamsLike

# The first name wins, as in LightGBM. A test compares these with LightGBM's own list.
ALIASES = {
    "objective": OBJECTIVE_ALIASES,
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

_NO_METRIC = ("", "none", "null", "na", "custom")


def given(params: ParamsLike, name: str) -> Params:
    """Return the parameter's values, by each of the aliases under which it was set."""
    names = ALIASES.get(name, (name,))
    return {alias: params[alias] for alias in names if params.get(alias) is not None}


def value_of(params: ParamsLike, name: str, default: Any) -> Any:
    return next(iter(given(params, name).values()), default)


def metric_names(requested: str | Iterable[str]) -> list[str]:
    """Return the built-in metrics in a text or a list, without the names that mean none."""
    text = requested if isinstance(requested, str) else ",".join(requested)
    names = dict.fromkeys(part.strip().lower() for part in text.split(","))
    return [name for name in names if name not in _NO_METRIC]


def is_on(value: object) -> bool:
    return str(value).lower() in ("true", "+", "1")


def starts_at_zero(params: ParamsLike, steps: Steps) -> bool:
    """Return whether boost_from_average=False applies. It does not forbid a start at the cutoff."""
    from_average = is_on(value_of(params, "boost_from_average", True))
    return not (from_average or steps.starts_at_cutoff)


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
    version = sys.modules["lightgbm"].__version__
    if is_on(params.get("use_quantized_grad")) and version[:4] in ("4.0.", "4.1."):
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
