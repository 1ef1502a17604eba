"""With log-loss, TailoredClassifier gives the host's own predictions, or refuses and says why.

The parameters come from the hosts' own lists, so one that a new version adds fails here until it
is given a value to try, or a reason not to.
"""

import inspect
from decimal import Decimal

import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
import xgboost
from host_settings import (
    CATBOOST,
    CATBOOST_NOT_TRIED,
    HOSTS,
    LIGHTGBM_NAMES,
    REFUSED,
    XGBOOST,
    X,
    Y,
    aliases,
    each_setting,
    estimator,
    lightgbm_defaults,
    xgboost_names,
)
from numpy.testing import assert_allclose, assert_array_equal

from boostloss import BetaLoss, TailoredClassifier

pytestmark = pytest.mark.filterwarnings("ignore")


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


def test_every_xgboost_parameter_has_a_value_to_try():
    # Early stopping needs validation rows, and has tests of its own below.
    unused = {"cache_opt", "sketch_ratio", "multi_projection_ratio"}  # A binary model ignores them.
    assert xgboost_names() - set(XGBOOST) - unused == {"early_stopping_rounds"}


@each_setting("xgboost", "catboost")
def test_parameters(host, name, params):
    check_parameter(host, name, params)


def test_every_lightgbm_constructor_parameter_is_tried():
    tried = set().union(*map(aliases, LIGHTGBM_NAMES))
    assert set(lightgbm.LGBMClassifier().get_params()) <= tried


@each_setting("lightgbm")
def test_lightgbm_parameters_under_every_alias(host, name, params):
    context = {key: value for key, value in params.items() if key != name}
    for alias in aliases(name):
        if name == "learning_rate" and alias != name:
            # LGBMClassifier drops these for its own default. Here they take effect.
            _, ours = both_outcomes(host, {alias: params[name]})
            assert_allclose(ours, both_outcomes(host, params)[0], atol=2e-6)
        else:
            check_parameter(host, alias, context | {alias: params[name]})


def test_every_catboost_parameter_has_a_value_to_try():
    listed = inspect.signature(pytest.importorskip("catboost").CatBoostClassifier).parameters
    assert {name for name in listed if not CATBOOST_NOT_TRIED.search(name)} == set(CATBOOST)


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
    "numbers to words": (FRAME, LETTERS, "'e' is not numeric"),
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
@pytest.mark.parametrize("is_categorical", [False, True])
def test_digits_mean_the_same_as_numbers_text_or_categories(host, is_categorical):
    forms = [FRAME.astype({"e": kind}) for kind in (int, str, "category")]
    training = forms[2] if is_categorical else FRAME
    model = TailoredClassifier(estimator(host), loss=BetaLoss(0, 0)).fit(training, Y)
    for form in forms:
        assert_array_equal(model.predict_proba(form), model.predict_proba(training))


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


@pytest.mark.parametrize("host", HOSTS)
def test_categories_match_in_any_case_and_a_column_of_new_ones_gets_a_warning(host):
    model = TailoredClassifier(estimator(host), loss=BetaLoss(0, 0)).fit(CATEGORIES, Y)
    respelt = LETTERS.assign(e=" " + LETTERS.e.str.upper())
    assert_array_equal(model.predict_proba(respelt), model.predict_proba(CATEGORIES))
    with pytest.warns(UserWarning, match="No value of column 'e'"):
        model.predict(LETTERS.assign(e=LETTERS.e + "!"))


def test_common_categories_that_differ_in_case_stay_apart():
    frame = pd.DataFrame({"grade": pd.Categorical(np.where(Y, "Aa", "aa"))})
    model = TailoredClassifier(estimator("lightgbm"), loss=BetaLoss(0, 0)).fit(frame, Y)
    new = pd.DataFrame({"grade": ["Aa", "aa", "AA", None]})
    higher, lower, ambiguous, missing = model.predict_proba(new)[:, 1]
    assert higher > lower
    assert ambiguous == missing


def test_case_counts_in_a_column_of_many_codes():
    codes = [f"{letters}{number}" for letters in ("ab", "Ab") for number in range(60)]
    frame = pd.DataFrame({"code": pd.Categorical(np.resize(codes, len(Y)))})
    model = TailoredClassifier(estimator("xgboost", enable_categorical=True), loss=BetaLoss(0, 0))
    new, missing = model.fit(frame, Y).predict_proba(pd.DataFrame({"code": ["AB1", None]}))
    assert_array_equal(new, missing)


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
            "twice, .*learning_rate.*eta",
        ),
        ("lightgbm", {"eta": 0.5, "learning_rate": 0.02}, "twice, .*learning_rate.*eta"),
    ],
)
def test_settings_that_cannot_take_effect_are_refused(host, params, message):
    with pytest.raises(ValueError, match=message):
        TailoredClassifier(estimator(host, **params)).fit(CATEGORIES, Y)


def test_a_categorical_dtype_that_categorical_feature_leaves_out_is_read_as_lightgbm_does():
    theirs = estimator("lightgbm").fit(CATEGORIES, Y, categorical_feature=[])
    ours = TailoredClassifier(estimator("lightgbm"), loss=BetaLoss(0, 0))
    ours.fit(CATEGORIES, Y, categorical_feature=[])
    assert_allclose(ours.predict_proba(CATEGORIES), theirs.predict_proba(CATEGORIES))
