"""Every setting of each host, with values to try, and rows on which they make a difference."""

import json
import re
from functools import cache
from importlib.util import find_spec

import lightgbm
import numpy as np
import pytest
import xgboost
from support import logistic_data

from boostloss import BetaLoss, TailoredClassifier

HOSTS = ["xgboost", "lightgbm", *(["catboost"] if find_spec("catboost") else [])]
X, Y, WEIGHT = logistic_data(500)
X[:, 4] = (X[:, 0] > 0) * 2 + np.random.default_rng(0).integers(3, size=len(Y))
X[::7, 2], X[::5, 1] = np.nan, 0


def estimator(host, **params):
    if host == "xgboost":
        # Before version 3, XGBoost only approximates the base rate.
        start = {"base_score": Y.mean()} if xgboost.__version__ < "3" else {}
        return xgboost.XGBClassifier(**{"n_estimators": 4, "n_jobs": 1} | start | params)
    if host == "lightgbm":
        return lightgbm.LGBMClassifier(**{"n_estimators": 4, "n_jobs": 1, "verbose": -1} | params)
    base = {"thread_count": 1, "allow_writing_files": False, "iterations": 4, "verbose": False}
    if {"n_estimators", "num_boost_round", "num_trees"} & set(params):
        del base["iterations"]
    if {"silent", "logging_level"} & set(params):
        del base["verbose"]
    return pytest.importorskip("catboost").CatBoostClassifier(**base | params)


def aliases(name):
    return lightgbm.basic._ConfigAliases.get(name)


REFUSED = {
    "xgboost": {"scale_pos_weight", "objective"},
    "lightgbm": {"class_weight", "sigmoid"}.union(
        *map(aliases, ["objective", "is_unbalance", "scale_pos_weight"]),
        *map(aliases, ["pos_bagging_fraction", "neg_bagging_fraction"]),
    ),
    "catboost": {"class_weights", "auto_class_weights", "scale_pos_weight", "eval_fraction"}
    | {"target_border", "class_names", "loss_function", "objective"},
}

XGBOOST = {
    **dict.fromkeys(["subsample", "learning_rate", "eta", "base_score", "max_delta_step"], 0.6),
    **dict.fromkeys(["colsample_bytree", "colsample_bylevel", "colsample_bynode"], 0.5),
    **dict.fromkeys(["gamma", "min_split_loss", "reg_alpha", "alpha", "reg_lambda", "lambda"], 3),
    **dict.fromkeys(["max_depth", "max_leaves", "n_estimators", "num_parallel_tree"], 3),
    **dict.fromkeys(["min_child_weight", "max_bin", "scale_pos_weight"], 8),
    **dict.fromkeys(["n_jobs", "nthread", "verbosity", "max_cat_to_onehot"], 1),
    "max_cat_threshold": 2,
    "random_state": [3, np.int64(3)],
    "seed": 3,
    "grow_policy": "lossguide",
    "objective": ["binary:logistic", "binary:logitraw", "binary:hinge"],
    "booster": ["dart", "gblinear"],
    "tree_method": ["exact", "approx"],
    "sampling_method": "uniform",
    "missing": 0.0,
    # Constraints against the data make splits tie, and the built-in loss's rounding then decides.
    "monotone_constraints": [(1, -1, 0, 0, 0), "(1,-1,0,0,0)"],
    "interaction_constraints": "[[0, 1], [2, 3]]",
    "importance_type": "cover",
    "device": "cpu",
    "validate_parameters": False,
    "enable_categorical": True,
    "feature_types": [["q", "q", "q", "q", "c"]],
    "feature_weights": [np.array([0.1, 5, 5, 1, 1])],
    "multi_strategy": "one_output_per_tree",
    "eval_metric": ["auc", ["error", "auc"]],
    # XGBClassifier passes these on as further keywords.
    **dict.fromkeys(["rate_drop", "skip_drop", "sparse_threshold"], 0.5),
    "one_drop": 1,
    "refresh_leaf": 0,
    "sample_type": "weighted",
    "normalize_type": "forest",
    "callbacks": [[xgboost.callback.LearningRateScheduler([0.9, 0.1, 0.5, 0.2])]],
}
# What a parameter needs beside it to have an effect.
XGBOOST_CONTEXT = {
    **dict.fromkeys(["random_state", "seed"], (("subsample", 0.5),)),
    **dict.fromkeys(["rate_drop", "one_drop"], (("booster", "dart"),)),
    **dict.fromkeys(
        ["skip_drop", "sample_type", "normalize_type"], (("booster", "dart"), ("rate_drop", 0.5))
    ),
    "feature_weights": (("colsample_bynode", 0.5),),
    "feature_types": (("enable_categorical", True),),
}


def xgboost_names():
    """Those of XGBClassifier, and those that a booster's configuration lists for its trees."""
    booster = xgboost.train({"booster": "dart"}, xgboost.DMatrix(X, Y), 1)
    config = json.loads(booster.save_config())["learner"]["gradient_booster"]
    trees = config.get("gbtree", config)["tree_train_param"]
    return {*xgboost.XGBClassifier().get_params(), *trees, *config["dart_train_param"]}


@cache
def lightgbm_defaults():
    """Every parameter that shapes a model, with its default, as a model's text lists them."""
    text = lightgbm.train({"verbose": -1}, lightgbm.Dataset(X, Y), 1).model_to_string()
    return dict(re.findall(r"^\[(\w+): (.*)\]$", text, re.MULTILINE))


LIGHTGBM = {
    "boosting": ["dart", "goss"],
    "objective": ["binary", "cross_entropy"],
    "metric": "auc",
    "data_sample_strategy": "goss",
    "categorical_feature": [[4], "4", 4],
    "monotone_constraints": [[-1, 1, 0, 0, 0]],
    "monotone_constraints_method": "advanced",
    "interaction_constraints": [[[0, 1], [2, 3]]],
    "feature_contri": [[0.1, 1, 1, 1, 1]],
    "max_bin_by_feature": [[3, 9, 9, 9, 9]],
    "cegb_penalty_feature_lazy": [[1, 0, 0, 0, 0]],
    "cegb_penalty_feature_coupled": [[99, 0, 0, 0, 0]],
    "class_weight": "balanced",
    "importance_type": "gain",
    "pred_early_stop": True,
    "num_threads": [1, -1],
    "verbosity": -1,
    "num_iterations": 3,
    "seed": [3, True],
}
LIGHTGBM_CONTEXT = {
    "seed|bagging": {"subsample": 0.8, "subsample_freq": 1},
    "^(drop_rate|max_drop|uniform_drop|xgboost_dart_mode)": {"boosting": "dart", "skip_drop": 0},
    "pred_early_stop": {"pred_early_stop_freq": 1, "pred_early_stop_margin": 1.5},
}
LIGHTGBM_NOT_TRIED = re.compile(
    "early_stopping_round"  # It needs validation rows, and has tests of its own below.
    "|machine|listen_port|time_out|tree_learner|gpu|device"  # Clusters and GPUs.
    "|^(data|valid|header|save_binary|two_round)$|_column$|file|parser"  # Files.
    "|label_gain|eval_at|auc_mu|num_class|query"  # Other tasks.
    "|quant"  # It crashes LightGBM 4.0, and draws on a global seed.
)


def changed(default):
    """Other values of the type that the default seems to have."""
    number = float(default)
    if number in (0, 1):
        return [not number, 0.5, 3]
    return [number / 2 if number % 1 else 3]


def lightgbm_values(name):
    given = LIGHTGBM[name] if name in LIGHTGBM else changed(lightgbm_defaults()[name])
    return given if isinstance(given, list) else [given]


LIGHTGBM_NAMES = sorted(
    name for name in {*lightgbm_defaults(), *LIGHTGBM} if not LIGHTGBM_NOT_TRIED.search(name)
)


CATBOOST = {
    **dict.fromkeys(["iterations", "n_estimators", "num_boost_round", "num_trees"], 3),
    **dict.fromkeys(["depth", "max_depth", "l2_leaf_reg", "reg_lambda", "random_strength"], 2),
    **dict.fromkeys(["border_count", "max_bin", "random_seed", "random_state"], 7),
    **dict.fromkeys(["learning_rate", "eta", "rsm", "colsample_bylevel", "subsample"], 0.6),
    **dict.fromkeys(["model_shrink_rate", "mvs_reg", "eval_fraction", "target_border"], 0.2),
    **dict.fromkeys(["leaf_estimation_iterations", "scale_pos_weight", "metric_period"], 3),
    **dict.fromkeys(["min_data_in_leaf", "min_child_samples", "max_leaves", "num_leaves"], 9),
    **dict.fromkeys(["has_time", "langevin", "posterior_sampling", "boost_from_average"], True),
    **dict.fromkeys(["silent", "allow_const_label", "approx_on_full_history"], True),
    **dict.fromkeys(["verbose", "allow_writing_files"], False),
    **dict.fromkeys(["loss_function", "objective"], ("Logloss", "CrossEntropy")),
    **dict.fromkeys(["custom_loss", "custom_metric", "eval_metric"], "AUC"),
    **dict.fromkeys(["feature_weights", "first_feature_use_penalties"], ([0.1, 1, 1, 1, 9],)),
    "per_object_feature_penalties": ([0.1, 0, 0, 0, 0],),
    **dict.fromkeys(["bagging_temperature", "fold_len_multiplier", "diffusion_temperature"], 3),
    **dict.fromkeys(["model_size_reg", "penalties_coefficient", "fold_permutation_block"], 2),
    "feature_border_type": "Uniform",
    "per_float_feature_quantization": (["0:border_count=2"],),
    "nan_mode": ("Max", "Forbidden"),
    "leaf_estimation_method": "Gradient",
    "leaf_estimation_backtracking": "No",
    "thread_count": 2,
    "logging_level": "Silent",
    "class_weights": ([1, 3],),
    "auto_class_weights": "Balanced",
    "class_names": ([1, 0],),
    "classes_count": 2,
    "random_score_type": "Gumbel",
    "ignored_features": ([0],),
    "boosting_type": "Ordered",
    "bootstrap_type": "Bernoulli",
    "sampling_frequency": "PerTreeLevel",
    "sampling_unit": "Object",
    "grow_policy": "Depthwise",
    "score_function": "L2",
    "monotone_constraints": ([-1, 1, 0, 0, 0],),
    "model_shrink_mode": "Decreasing",
    "sparse_features_conflict_fraction": 0.1,
    "metadata": ({"owner": "risk"},),
    "name": "trial",
    "used_ram_limit": "1gb",
}
CATBOOST_NOT_TRIED = re.compile(
    "^od_|best_model|early_stopping"  # They need validation rows.
    "|ctr|cat_features|one_hot|counter_calc"  # They need categories, which are tried below.
    "|gpu|device|task_type|pinned|data_partition|fixed_binary|^dev_"  # GPUs and internals.
    "|snapshot|_dir$|put_borders"  # Files.
    "|text|token|dictionaries|calcers|embedding|callback"  # Refused.
)


def settings_of(host):
    """Each setting's name, with the parameters that try one of its values."""
    if host == "xgboost":
        known = xgboost.XGBClassifier().get_params()
        for name, given in XGBOOST.items():
            # Before version 3, feature_weights go to fit.
            if name != "feature_weights" or name in known:
                for value in given if isinstance(given, list) else [given]:
                    yield name, dict(XGBOOST_CONTEXT.get(name, ())) | {name: value}
    elif host == "lightgbm":
        for name in LIGHTGBM_NAMES:
            found = (each for names, each in LIGHTGBM_CONTEXT.items() if re.search(names, name))
            context = next(found, {})
            for value in lightgbm_values(name):
                yield name, context | {name: value}
    else:
        for name, given in CATBOOST.items():
            is_of_leaves = re.search("leaves|min_(data|child)", name)
            context = {"grow_policy": "Lossguide"} if is_of_leaves else {}
            for value in given if isinstance(given, tuple) else [given]:
                yield name, context | {name: value}


def each_setting(*hosts, chosen=lambda host, name, params: True):
    cases = [
        pytest.param(host, name, params, id=f"{host}-{name}={params[name]!r:.20}")
        for host in hosts
        if host in HOSTS
        for name, params in settings_of(host)
        if chosen(host, name, params)
    ]
    return pytest.mark.parametrize(("host", "name", "params"), cases)


def is_usable(host, name, params):
    """Whether a model can be had with it. LightGBM's values are guessed, so ask LightGBM."""
    if name in REFUSED[host] or f"{name}={params[name]}" in NEVER_FIT:
        return False
    try:
        if host == "lightgbm" and name not in LIGHTGBM:
            lightgbm.Dataset(X[:50], Y[:50], params=params | {"verbose": -1}).construct()
    except lightgbm.basic.LightGBMError:
        return False
    return True


# The hosts' own classifiers fail with these too, but for the first.
NEVER_FIT = [
    *("seed=True", "sparse_threshold=0.5", "classes_count=2", "nan_mode=Forbidden"),
    "approx_on_full_history=True",
]


@cache
def each_usable_setting():
    return each_setting(*HOSTS, chosen=is_usable)


def fitted(host, params, depth):
    """A classifier of at most this depth, on a tailored loss unless the settings rule that out."""
    name = "depth" if "depth" in params else "max_depth"
    if params.get("booster") != "gblinear":
        params = params | {name: min(params.get(name) or depth, depth)}
    needs_log_loss = re.search("shrink_rate|langevin|posterior|diffusion", " ".join(params))
    loss = BetaLoss(0, 0) if needs_log_loss else BetaLoss(3, 7)
    return TailoredClassifier(
        estimator(host, **params), loss=loss, cutoff=0.3, calibrate=False
    ).fit(X, Y)
