"""With log-loss, TailoredClassifier gives the host's own predictions, or refuses and says why.

The parameters come from the hosts' own lists, so one that a new version adds fails here until it
is given a value to try, or a reason not to.
"""

import inspect
import re
import warnings
from decimal import Decimal
from functools import cache
from importlib.util import find_spec

import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
import xgboost
from numpy.testing import assert_allclose
from support import logistic_data

from boostloss import BetaLoss, TailoredClassifier

X, Y, WEIGHT = logistic_data(500)
X[:, 4] = (X[:, 0] > 0) * 2 + np.random.default_rng(0).integers(3, size=len(Y))
X[::7, 2], X[::5, 1] = np.nan, 0
pytestmark = pytest.mark.filterwarnings("ignore")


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


def outcome(model, fit_on, predict_on, errors):
    try:
        return model.fit(fit_on, Y).predict_proba(predict_on)
    except errors as error:
        return error


def both_outcomes(host, params, fit_on=X, predict_on=X):
    theirs = outcome(estimator(host, **params), fit_on, predict_on, Exception)
    # Whatever boostloss raises itself must be a refusal, not a crash.
    errors = Exception if isinstance(theirs, Exception) else (ValueError, TypeError)
    tailored = TailoredClassifier(estimator(host, **params), loss=BetaLoss(0, 0), cutoff=0.3)
    return theirs, outcome(tailored, fit_on, predict_on, errors)


def check_parameter(host, name, params):
    theirs, ours = both_outcomes(host, params)
    if isinstance(ours, Exception):
        assert isinstance(theirs, Exception) or name in str(ours), ours
        assert isinstance(theirs, Exception) or name in REFUSED[host], ours
    else:
        assert not isinstance(theirs, Exception), theirs
        assert_allclose(ours, theirs, atol=2e-6)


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
    "callbacks": [[xgboost.callback.LearningRateScheduler([0.9, 0.1, 0.5, 0.2])]],
}
# What a parameter needs beside it to have an effect.
XGBOOST_CONTEXT = {
    **dict.fromkeys(["random_state", "seed"], (("subsample", 0.5),)),
    "feature_weights": (("colsample_bynode", 0.5),),
    "feature_types": (("enable_categorical", True),),
}


def cases(values):
    for name, given in values.items():
        for value in given if isinstance(given, list) else [given]:
            yield pytest.param(name, value, id=f"{name}={value!r:.20}")


def test_every_xgboost_parameter_has_a_value_to_try():
    # Early stopping needs validation rows, and has tests of its own below.
    assert set(xgboost.XGBClassifier().get_params()) - set(XGBOOST) == {"early_stopping_rounds"}


@pytest.mark.parametrize(("name", "value"), list(cases(XGBOOST)))
def test_xgboost_parameters(name, value):
    if name == "feature_weights" and name not in xgboost.XGBClassifier().get_params():
        pytest.skip("This version takes them in fit.")
    check_parameter("xgboost", name, dict(XGBOOST_CONTEXT.get(name, ())) | {name: value})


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


def test_every_lightgbm_constructor_parameter_is_tried():
    tried = set().union(*map(aliases, LIGHTGBM_NAMES))
    assert set(lightgbm.LGBMClassifier().get_params()) <= tried


@pytest.mark.parametrize("name", LIGHTGBM_NAMES)
def test_lightgbm_parameters_under_every_alias(name):
    context = {"subsample": 0.8, "subsample_freq": 1} if re.search("seed|bagging", name) else {}
    for value in lightgbm_values(name):
        for alias in aliases(name):
            if name == "learning_rate" and alias != name:
                # LGBMClassifier drops these for its own default. Here they take effect.
                _, ours = both_outcomes("lightgbm", {alias: value})
                assert_allclose(ours, both_outcomes("lightgbm", {name: value})[0], atol=2e-6)
            else:
                check_parameter("lightgbm", alias, context | {alias: value})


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


def test_every_catboost_parameter_has_a_value_to_try():
    listed = inspect.signature(pytest.importorskip("catboost").CatBoostClassifier).parameters
    assert {name for name in listed if not CATBOOST_NOT_TRIED.search(name)} == set(CATBOOST)


@pytest.mark.parametrize("name", CATBOOST)
def test_catboost_parameters(name):
    context = {"grow_policy": "Lossguide"} if re.search("leaves|min_(data|child)", name) else {}
    for value in CATBOOST[name] if isinstance(CATBOOST[name], tuple) else [CATBOOST[name]]:
        check_parameter("catboost", name, context | {name: value})


HOSTS = ["xgboost", "lightgbm", *(["catboost"] if find_spec("catboost") else [])]
FRAME = pd.DataFrame(X, columns=list("abcde")).astype({"e": int})
LETTERS = FRAME.assign(e=FRAME.e.map(dict(enumerate("vwxyz"))))
CATEGORIES = LETTERS.astype({"e": "category"})
DAYS = pd.Timestamp("2024-01-01") + pd.to_timedelta(FRAME.e, "D")
NUMBERS = {
    "array": X,
    "list": X.tolist(),
    "fortran": np.asfortranarray(X),
    "strided": np.repeat(X, 2, axis=1)[:, ::2],
    "objects": X.astype(object),
    "pandas": FRAME,
    "nullable": FRAME.convert_dtypes(),
    "pandas on arrow": FRAME.convert_dtypes(dtype_backend="pyarrow"),
    "pandas sparse": FRAME.astype(pd.SparseDtype(float, 0)),
    "decimals": FRAME.assign(e=FRAME.e.map(Decimal)),
    "unnamed": pd.DataFrame(X),
    "polars": pl.from_pandas(FRAME),
    "arrow": pa.Table.from_pandas(FRAME),
}
CATEGORICAL = {
    "pandas": CATEGORIES,
    "reordered": CATEGORIES.assign(e=CATEGORIES.e.cat.reorder_categories(list("zyxwv"))),
    "text": LETTERS,
    "polars": pl.from_pandas(LETTERS).cast({"e": pl.Categorical}),
    "enum": pl.from_pandas(LETTERS).cast({"e": pl.Enum(list("vwxyz"))}),
    "arrow": pa.Table.from_pandas(CATEGORIES),
}


def with_categories(host):
    return {"xgboost": {"enable_categorical": True}, "catboost": {"cat_features": ["e"]}}.get(
        host, {}
    )


@pytest.mark.parametrize("host", HOSTS)
@pytest.mark.parametrize("kind", NUMBERS)
def test_the_same_numbers_give_the_hosts_model_however_they_are_held(host, kind):
    expected = estimator(host).fit(X, Y).predict_proba(X)
    for fit_on, predict_on in [(NUMBERS[kind], X), (X, NUMBERS[kind]), (NUMBERS[kind],) * 2]:
        model = TailoredClassifier(estimator(host), loss=BetaLoss(0, 0)).fit(fit_on, Y)
        assert_allclose(model.predict_proba(predict_on), expected, atol=2e-6)


@pytest.mark.parametrize("host", HOSTS)
@pytest.mark.parametrize("kind", CATEGORICAL)
def test_the_same_categories_give_the_hosts_model_however_they_are_held(host, kind):
    params = with_categories(host)
    expected = estimator(host, **params).fit(CATEGORIES, Y).predict_proba(CATEGORIES)
    model = TailoredClassifier(estimator(host, **params), loss=BetaLoss(0, 0))
    assert_allclose(model.fit(CATEGORIES, Y).predict_proba(CATEGORICAL[kind]), expected, atol=2e-6)
    if kind != "text" or host == "catboost":
        assert_allclose(
            model.fit(CATEGORICAL[kind], Y).predict_proba(CATEGORIES), expected, atol=2e-6
        )


@pytest.mark.parametrize("host", HOSTS)
@pytest.mark.parametrize("form", ["csr_matrix", "csc_array", "coo_matrix"])
def test_sparse_matrices(host, form):
    dense = np.nan_to_num(X)
    sparse, canonical = getattr(scipy.sparse, form)(dense), scipy.sparse.csr_matrix(dense)
    expected = estimator(host).fit(canonical, Y).predict_proba(canonical)
    model = TailoredClassifier(estimator(host), loss=BetaLoss(0, 0)).fit(sparse, Y)
    assert_allclose(model.predict_proba(sparse), expected, atol=2e-6)
    if host == "xgboost":
        with pytest.warns(UserWarning, match="dense, but was sparse"):
            model.predict(dense)
    else:
        assert_allclose(model.predict_proba(dense), expected, atol=2e-6)


CHANGES = {
    "column order": (FRAME, FRAME[list("bacde")], "feature names"),
    "order of numbered columns": (
        pd.DataFrame(X),
        pd.DataFrame(X)[[1, 0, 2, 3, 4]],
        "feature names",
    ),
    "name": (FRAME, FRAME.rename(columns={"a": "A"}), "feature names"),
    "order in arrow": (NUMBERS["arrow"], NUMBERS["arrow"].select(list("bacde")), "feature names"),
    "one column less": (X, X[:, 1:], "features"),
    "strings to numbers": (
        CATEGORIES.assign(e=FRAME.e.astype(str).astype("category")),
        FRAME,
        "'e' holds numbers",
    ),
    "numbers to strings": (
        FRAME.astype({"e": "category"}),
        FRAME.astype({"e": str}),
        "'e' holds strings",
    ),
    "categories to codes": (CATEGORIES, FRAME, "'e' holds numbers"),
    "numbers to categories": (FRAME, FRAME.astype({"e": "category"}), "'e' is not numeric"),
    "numbers to text": (
        FRAME,
        FRAME.assign(e=FRAME.e.astype(str).astype(object)),
        "'e' is not numeric",
    ),
    "categories to an array": (CATEGORIES, X, "data frame"),
    "dates": (FRAME.assign(e=DAYS), None, "'e' holds dates"),
    "dates in polars": (pl.from_pandas(FRAME.assign(e=DAYS)), None, "'e' holds dates"),
    "durations": (FRAME, FRAME.assign(e=DAYS - DAYS[0]), "'e' holds dates"),
    "an array of dates": (DAYS.to_numpy()[:, None], None, "dates"),
    "intervals": (FRAME.assign(e=pd.cut(FRAME.a, 3)), None, "column 'e'"),
    "lazy": (NUMBERS["polars"].lazy(), None, "collect"),
    "masked": (np.ma.masked_invalid(X), None, "masked"),
}


@pytest.mark.parametrize("host", HOSTS)
@pytest.mark.parametrize("change", CHANGES)
def test_features_that_changed_their_meaning_are_refused(host, change):
    fit_on, predict_on, message = CHANGES[change]
    model = TailoredClassifier(estimator(host), loss=BetaLoss(0, 0))
    with pytest.raises((TypeError, ValueError), match=message):
        model.fit(fit_on, Y).predict(predict_on)


@pytest.mark.parametrize("host", HOSTS)
@pytest.mark.parametrize(
    "names", [["é", "ü", "日本", "z", "ß"], [0.5, 1.5, 2, 3, 4]], ids=["accents", "floats"]
)
def test_unusual_categories_work_or_are_named(host, names):
    frame = CATEGORIES.assign(e=CATEGORIES.e.cat.rename_categories(names))
    params = with_categories(host)
    _, ours = both_outcomes(host, params, frame, frame)
    if isinstance(ours, Exception):
        assert names[0] == 0.5
        assert "'e'" in str(ours) or "cat_features" in str(ours)
    elif host != "catboost":  # Its model depends on the categories' hashes.
        assert_allclose(ours, both_outcomes(host, params, CATEGORIES, CATEGORIES)[0], atol=2e-6)


@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize("names", [list("dbeac"), [30, 10, 0, 20, 4]])
@pytest.mark.parametrize(
    ("host", "params"), [("lightgbm", {}), ("xgboost", {}), ("xgboost", {"missing": 0})]
)
def test_a_few_rows_with_categories_are_predicted_as_among_many(host, params, names, ordered):
    codes = np.where(np.arange(len(Y)) % 9, X[:, 4], -1).astype(int)
    frame = pd.DataFrame({"x": X[:, 2], "kind": pd.Categorical.from_codes(codes, names, ordered)})
    model = TailoredClassifier(estimator(host, **params), loss=BetaLoss(0, 0)).fit(frame, Y)
    assert model.feature_importances_[1] > 0
    unseen = frame.kind.cat.rename_categories({names[1]: names[1] * 2 + names[0]})
    for few in (frame, frame.assign(kind=unseen)):
        before = few.copy()
        among_many = model.predict_proba(pd.concat([few] * 20))[: len(few)]
        np.testing.assert_array_equal(model.predict_proba(few), among_many)
        pd.testing.assert_frame_equal(few, before)


def test_respelled_categories_warn():
    model = TailoredClassifier(estimator("lightgbm"), loss=BetaLoss(0, 0)).fit(CATEGORIES, Y)
    with (
        warnings.catch_warnings(action="error"),
        pytest.raises(UserWarning, match="No value of column 'e'"),
    ):
        model.predict(LETTERS.assign(e=LETTERS.e.str.upper()))


STOPPING = [
    ("xgboost", {"eval_metric": "auc", "early_stopping_rounds": 3}),
    ("xgboost", {"eval_metric": "logloss", "early_stopping_rounds": 3}),
    ("xgboost", {"eval_metric": lambda y, q: np.mean((y - q) ** 2), "early_stopping_rounds": 3}),
    (
        "xgboost",
        {
            "callbacks": [
                xgboost.callback.EarlyStopping(rounds=3, metric_name="logloss", min_delta=0.01)
            ]
        },
    ),
    ("lightgbm", {"metric": "auc", "early_stopping_round": 3}),
    (
        "lightgbm",
        {"metric": "binary_logloss", "n_iter_no_change": 3, "early_stopping_min_delta": 0.01},
    ),
    ("catboost", {"eval_metric": "AUC", "early_stopping_rounds": 3, "learning_rate": 0.5}),
    ("catboost", {"od_pval": 0.1, "od_wait": 2, "learning_rate": 0.5}),
]


@pytest.mark.parametrize(("host", "params"), STOPPING)
def test_stopping_on_the_estimators_own_metric(host, params):
    if (
        "early_stopping_min_delta" in params
        and "early_stopping_min_delta" not in lightgbm_defaults()
    ):
        pytest.skip("This version does not know the parameter.")
    rest, params = (X[300:], Y[300:]), params | {"n_estimators": 80, "base_score": 0.4}
    if host != "xgboost":
        del params["base_score"]
    ours = TailoredClassifier(estimator(host, **params), loss=BetaLoss(0, 0), cutoff=0.3)
    ours.fit(X[:300], Y[:300], X_val=rest[0], y_val=rest[1])
    theirs = estimator(host, **params).fit(X[:300], Y[:300], eval_set=[rest])
    assert ours.n_iter_ < 70
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=2e-6)


@pytest.mark.parametrize(
    ("host", "params", "message"),
    [
        (
            "xgboost",
            {"eta": 0.5, "learning_rate": 0.02},
            "both learning_rate=0.02 and its alias eta",
        ),
        ("lightgbm", {"eta": 0.5, "learning_rate": 0.02}, "learning rate twice"),
        ("lightgbm", {"early_stopping_round": 3, "early_stopping_min_delta": 0.1}, "min_delta"),
        (
            "xgboost",
            {"callbacks": [xgboost.callback.EarlyStopping(rounds=3, min_delta=1)]},
            "min_delta",
        ),
        ("lightgbm", {"categorical_feature": [0]}, r"leaves out \['e'\]"),
    ],
)
def test_settings_that_cannot_take_effect_are_refused(host, params, message):
    with pytest.raises(ValueError, match=message):
        TailoredClassifier(estimator(host, **params)).fit(CATEGORIES, Y)
