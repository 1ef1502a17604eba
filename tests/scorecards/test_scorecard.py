"""The hosts' own raw predictions are the reference for every table."""

import pickle

import lightgbm
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import xgboost
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logit
from sklearn.exceptions import NotFittedError

from boostloss import (
    BetaLoss,
    TailoredClassifier,
    TailoredLinearClassifier,
    load_classifier,
    scorecard,
)
from boostloss.additive.ensemble import Bound

# Two come from the way in which LightGBM calls scikit-learn. The third has tests of its own.
pytestmark = pytest.mark.filterwarnings(
    "ignore:X does not have valid feature names",
    "ignore:.force_all_finite. was renamed",
    "ignore:X has missing values or unseen categories",
)

HOSTS = ["xgboost", "lightgbm", "catboost"]
GAP = {"xgboost": 3e-6, "lightgbm": 1e-12, "catboost": 1e-12}  # XGBoost adds in single precision.
LOG_LOSS = BetaLoss.log_loss()
FILE = "model.json"


def make_data(n=600):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=(n, 2)), rng.integers(-2, 3, n), rng.integers(0, 5, n)])
    X[:60, 0] = np.nan
    frame = pd.DataFrame({"net income": X[:, 0], "debt": X[:, 1]})
    frame["town"] = pd.Categorical.from_codes(X[:, 3].astype(int), ["e", "<b>", "c", "a", "$d"])
    frame["plan"] = pd.Categorical.from_codes(X[:, 2].astype(int) + 2, [50, 10, 30, 20, 40])
    margin = np.nan_to_num(X[:, 0], nan=2) - X[:, 1] + 2 * (X[:, 2] == 0) + 2 * (X[:, 3] % 2) - 2
    return X, frame, (rng.logistic(size=n) < margin).astype(int)


X, FRAME, Y = make_data()
LABELS = np.where(Y, "bad", "good")


def stumps(host, **options):
    options = {"n_estimators": 30, "max_depth": 1, "learning_rate": 0.5} | options
    if host == "xgboost":
        return xgboost.XGBClassifier(enable_categorical=True, n_jobs=1, **options)
    if host == "lightgbm":
        return lightgbm.LGBMClassifier(verbose=-1, n_jobs=1, min_data_per_group=5, **options)
    quiet = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}
    return pytest.importorskip("catboost").CatBoostClassifier(**quiet, **options)


def margin(host, model, rows):
    if host == "xgboost":
        return model.predict(rows, output_margin=True)
    if host == "lightgbm":
        return model.booster_.predict(rows, raw_score=True)
    return model.predict(rows, "RawFormulaVal")


def reloaded(host, booster, folder):
    path = str(folder / FILE)
    booster.save_model(path)
    if host == "catboost":
        return type(booster)().load_model(path)
    return {"xgboost": xgboost, "lightgbm": lightgbm}[host].Booster(model_file=path)


def awkward_rows(card):
    """Every edge of the table, its neighbours in both precisions, and the special values."""
    edges = card.to_frame()["high"].dropna().to_numpy()
    special = [0, -0.0, np.nan, np.inf, -np.inf, 1e300, -1e300, 1e-35, -1e-35, -1e-36, -999, 1]
    with np.errstate(over="ignore"):
        near = [
            np.nextafter(edges.astype(kind), kind(side))
            for kind in (np.float32, np.float64)
            for side in (-np.inf, np.inf)
        ]
        values = np.concatenate([edges, edges.astype(np.float32), *near, special])
    return np.repeat(values[:, None], X.shape[1], axis=1)


def by_hand(table, rows):
    total = np.full(len(rows), table["points"][0])
    for line in table[1:].itertuples():
        x = rows[:, int(line.feature[1:])]
        inside = ((line.low < x) | (line.low == -np.inf)) & (x <= line.high)
        total += line.points * (np.isnan(x) if line.kind == "missing" else inside)
    return total


ALONE = [[0], [1], [2], [3]]
SETTINGS = [
    *[(host, {}) for host in HOSTS],
    ("xgboost", {"max_depth": 3, "interaction_constraints": str(ALONE)}),
    ("xgboost", {"missing": 0, "base_score": 0.9}),
    ("xgboost", {"missing": -999, "num_parallel_tree": 2, "subsample": 0.6}),
    ("xgboost", {"booster": "dart", "rate_drop": 0.3}),
    ("xgboost", {"objective": "binary:logitraw", "base_score": 0.3}),
    ("xgboost", {"gamma": 15}),
    ("lightgbm", {"max_depth": 3, "interaction_constraints": ALONE}),
    ("lightgbm", {"zero_as_missing": True}),
    ("lightgbm", {"use_missing": False}),
    ("lightgbm", {"boosting_type": "dart"}),
    ("lightgbm", {"min_child_samples": 1000}),
    ("catboost", {"nan_mode": "Max", "boost_from_average": True}),
    ("catboost", {"grow_policy": "Depthwise"}),
]


@pytest.mark.filterwarnings("ignore:overflow encountered in cast")
@pytest.mark.parametrize(("host", "options"), SETTINGS, ids=str)
@pytest.mark.filterwarnings("ignore:.*(dart|logitraw).*deprecated")
def test_points_add_up_to_the_hosts_margin_on_every_edge(host, options):
    model = stumps(host, **options).fit(X, Y)
    card = scorecard(model)
    rows = np.vstack([X, awkward_rows(card)])
    assert_allclose(card.log_odds(rows), margin(host, model, rows), rtol=0, atol=GAP[host])
    assert_allclose(by_hand(card.to_frame(), rows), card.log_odds(rows), rtol=0, atol=1e-12)


@given(st.floats(width=32, allow_nan=False), st.booleans())
def test_a_bound_is_the_last_double_that_passes_in_single_precision(threshold, strict):
    last = Bound.in_float32(threshold, strict=strict).last
    with np.errstate(over="ignore"):
        x = np.array([last, np.nextafter(last, np.inf)])
        single = x.astype(np.float32)
    if not (strict and threshold == -np.inf):
        assert_array_equal(single < threshold if strict else single <= threshold, x <= last)


def test_scales_are_applied():
    model = stumps("lightgbm", sigmoid=2.5).fit(X, Y)
    assert_allclose(scorecard(model).log_odds(X), logit(model.predict_proba(X)[:, 1]), atol=1e-9)
    model = stumps("catboost", max_depth=3).fit(X[:, :1], Y)
    model.set_scale_and_bias(0.7, -1.5)
    assert_allclose(scorecard(model).log_odds(X[:, :1]), margin("catboost", model, X[:, :1]))


@pytest.mark.parametrize("host", HOSTS)
def test_early_stopping_is_respected(host):
    model = stumps(host, n_estimators=200, learning_rate=1, early_stopping_rounds=5)
    if host == "lightgbm":
        sets = [lightgbm.Dataset(X[:300], Y[:300]), lightgbm.Dataset(X[300:], Y[300:])]
        params = {"objective": "binary", "max_depth": 1, "learning_rate": 1, "verbose": -1}
        params["early_stopping_round"] = 5
        model = lightgbm.train(params, sets[0], 200, sets[1:], keep_training_booster=True)
        expected = model.predict(X, raw_score=True)
    else:
        model.fit(X[:300], Y[:300], eval_set=[(X[300:], Y[300:])], verbose=False)
        expected = margin(host, model, X)
    assert_allclose(scorecard(model).log_odds(X), expected, atol=GAP[host])


@pytest.mark.parametrize("host", HOSTS)
def test_sparse_zeros_are_read_as_the_host_reads_them(host):
    sparse = scipy.sparse.csr_matrix(X)
    model = stumps(host).fit(sparse, Y)
    sparse.data[::7] = 0  # A zero that is stored is a number to every host.
    assert_allclose(scorecard(model).log_odds(sparse), margin(host, model, sparse), atol=GAP[host])


@pytest.mark.parametrize(
    ("host", "options", "ordered"),
    [
        ("xgboost", {}, False),
        ("xgboost", {"max_cat_to_onehot": 9, "missing": 1}, False),
        ("lightgbm", {}, False),
        ("lightgbm", {}, True),
        ("catboost", {}, False),
        ("catboost", {"one_hot_max_size": 9}, False),
        ("catboost", {"grow_policy": "Lossguide"}, False),
    ],
    ids=str,
)
def test_categories_go_by_name_also_from_a_file(host, options, ordered, tmp_path):
    frame = FRAME.assign(town=FRAME["town"].cat.as_ordered()) if ordered else FRAME
    model = TailoredClassifier(stumps(host, **options), loss=LOG_LOSS, pos_label="bad", cutoff=0.3)
    model.fit(frame, LABELS)
    new = FRAME.assign(town=[None, "new", *FRAME["town"][2:]], plan=FRAME["plan"].astype(int))
    card = scorecard(model)
    assert_allclose(card.log_odds(new), model._margin(new), atol=GAP[host])
    listed = card.to_frame().query("feature == 'town'")["categories"].dropna().sum()
    assert sorted(listed) == sorted(FRAME["town"].cat.categories)
    for from_file in (reloaded(host, model.booster_, tmp_path), load_classifier(tmp_path / FILE)):
        loaded = scorecard(from_file)
        assert_allclose(loaded.log_odds(new), model._margin(new), atol=GAP[host])
        assert (loaded.pos_label, loaded.threshold) == ("bad", logit(0.3))


@pytest.mark.parametrize("host", ["xgboost", "lightgbm"])
def test_stored_category_names_need_no_reference(host):
    if host == "xgboost" and xgboost.__version__ < "3.1":
        pytest.skip("This version stores no names.")
    model = stumps(host).fit(FRAME, Y)
    if host == "xgboost":
        model.get_booster().set_attr(best_iteration="20")
    assert_allclose(scorecard(model).log_odds(FRAME), margin(host, model, FRAME), atol=GAP[host])


@pytest.mark.parametrize("constraints", [{"debt": -1}, [0, 0, -1]], ids=str)
def test_catboosts_constraints_allow_for_categorical_columns(constraints):
    model = stumps("catboost", monotone_constraints=constraints, cat_features=["town"])
    frame = FRAME[["town", "net income", "debt"]]
    table = scorecard(model.fit(frame, Y), reference=frame).to_frame()
    assert set(table.dropna(subset="constraint")["feature"]) == {"debt"}


def test_names_that_are_not_known_are_asked_for():
    accented = FRAME.assign(town=FRAME["town"].cat.rename_categories({"e": "\N{EURO SIGN}"}))
    ordered = FRAME.assign(town=FRAME["town"].cat.as_ordered())
    for host, frame in [("xgboost", accented), ("lightgbm", ordered)]:
        model = stumps(host).fit(frame, Y)
        if host == "xgboost" and xgboost.__version__ >= "3.4":  # It keeps such names whole.
            card = scorecard(model)
        else:
            with pytest.raises(ValueError, match="reference=X_train"):
                scorecard(model).log_odds(frame)
            card = scorecard(model, reference=frame)
        assert_allclose(card.log_odds(frame), margin(host, model, frame), atol=GAP[host])
    raw = FRAME.astype({"town": object, "plan": int})
    for one_hot in (1, 9):
        model = stumps("catboost", one_hot_max_size=one_hot).fit(raw, Y, cat_features=[2, 3])
        for reference in (None, raw[raw["plan"] != 30]):
            with pytest.raises(ValueError, match="reference=X_train"):
                scorecard(model, reference=reference)
        card = scorecard(model, reference=raw)
        assert_allclose(card.log_odds(raw.to_numpy()), margin("catboost", model, raw))


@pytest.mark.parametrize("host", ["xgboost", "lightgbm"])
def test_categories_given_as_codes(host):
    if host == "xgboost":
        model = stumps(host, feature_types=["q", "q", "q", "c"]).fit(X, Y)
    else:
        model = stumps(host).fit(X, Y, categorical_feature=[3])
    card, rows = scorecard(model), X.copy()
    rows[:4, 3] = [np.nan, 77, -1, 5]
    assert "other" in set(card.to_frame()["kind"])
    assert_allclose(card.log_odds(rows), margin(host, model, rows), atol=GAP[host])
    with pytest.raises(ValueError, match="whole numbers"):
        card.log_odds(X + 0.5)


@pytest.mark.parametrize("host", HOSTS)
def test_monotone_constraints_show(host):
    estimator = stumps(
        host, monotone_constraints="1,-1,0,0" if host == "lightgbm" else "(1,-1,0,0)"
    )
    expected = {"x0": "increasing", "x1": "decreasing"}
    for model in (TailoredClassifier(estimator, loss=LOG_LOSS).fit(X, Y), estimator.fit(X, Y)):
        table = scorecard(model).to_frame().set_index("feature")
        for column in ("constraint", "trend"):
            assert dict(table[column].dropna()[["x0", "x1"]].items()) == expected
            assert table[column]["x2"].isna().all()


@pytest.mark.parametrize(
    ("host", "options", "message"),
    [
        ("xgboost", {"max_depth": 2}, "not additive.*max_depth=1.*interaction_constraints"),
        ("lightgbm", {"max_depth": 2}, "not additive.*max_depth=1.*interaction_constraints"),
        ("catboost", {"max_depth": 2}, "not additive.* depth=1"),
        ("xgboost", {"booster": "gblinear", "max_depth": None}, "TailoredLinearClassifier"),
        ("xgboost", {"objective": "binary:hinge"}, "log-odds"),
        ("lightgbm", {"linear_tree": True}, "linear_tree"),
        ("lightgbm", {"pred_early_stop": True}, "pred_early_stop"),
        ("lightgbm", {"boosting_type": "rf", "colsample_bytree": 0.5}, "'rf'"),
        ("lightgbm", {"objective": "regression"}, "log-odds"),
        ("catboost", {"loss_function": "MultiClass"}, "log-odds"),
    ],
    ids=str,
)
@pytest.mark.filterwarnings("ignore:.*gblinear.*deprecated")
def test_other_models_are_refused_with_a_remedy(host, options, message):
    model = stumps(host, n_estimators=5, **options).fit(X, Y)
    with pytest.raises(ValueError, match=message):
        scorecard(model)


@pytest.mark.parametrize("host", HOSTS)
def test_effects_are_the_hosts_own_contributions(host):
    model = stumps(host).fit(X, Y)
    if host == "xgboost":
        expected = model.get_booster().predict(xgboost.DMatrix(X), pred_contribs=True)
    elif host == "lightgbm":
        expected = model.booster_.predict(X, pred_contrib=True)
    else:
        pool = pytest.importorskip("catboost").Pool(X, Y)
        expected = model.get_feature_importance(pool, type="ShapValues")
    card, predicted = scorecard(model, reference=X if host == "xgboost" else None), model.predict(X)
    reasons = card.reasons(X, top=2)
    if host == "xgboost":  # It centres its own contributions by the rows' Hessians.
        expected[:, :-1] -= expected[:, :-1].mean(axis=0)
    else:
        assert card.base == pytest.approx(expected[0, -1], abs=1e-5)
    towards = expected[:, :-1] * (2 * predicted[:, None] - 1)
    strongest = -np.sort(-towards)[:, :2]
    assert_allclose(reasons["effect"].abs(), strongest[strongest > 0], atol=1e-5)
    features = reasons["feature"].str[1:].astype(int)
    assert_allclose(reasons["effect"], expected[reasons["row"], features], atol=1e-5)


@pytest.mark.parametrize("pos_label", ["bad", "good"])
@pytest.mark.parametrize(
    ("host", "options"),
    [
        ("linear", {"cutoff": 0.3}),
        ("lightgbm", {"cutoff": 0.3, "calibrate": True}),
        ("lightgbm", {"budget": 0.3, "calibrate": True}),
        ("xgboost", {"budget": 0.3}),
    ],
    ids=str,
)
def test_reasons_speak_for_the_decision_that_the_row_got(host, options, pos_label):
    rows, options = np.nan_to_num(X), options | {"loss": LOG_LOSS, "pos_label": pos_label}
    if host == "linear":
        model = TailoredLinearClassifier(**options)
    else:
        model = TailoredClassifier(stumps(host, n_estimators=8), random_state=0, **options)
    card = scorecard(model.fit(rows, LABELS), reference=rows)
    assert_allclose(card.log_odds(rows), model._margin(rows), atol=GAP.get(host, 1e-12))
    assert_array_equal(card.log_odds(rows) > card.threshold, model.predict(rows) == pos_label)
    reasons = card.reasons(rows)
    assert_array_equal(reasons["decision"], model.predict(rows)[reasons["row"]])
    assert_array_equal(reasons["effect"] > 0, reasons["decision"] == pos_label)
    by_debt = reasons.query("feature == 'x1'")  # In these data, low debt speaks for "bad".
    assert (rows[by_debt["row"], 1] * np.where(by_debt["decision"] == "bad", -1, 1)).mean() > 0.3


def test_linear_reasons_do_not_depend_on_where_zero_is():
    def reasons(rows):
        model = TailoredLinearClassifier(LOG_LOSS).fit(rows, Y)
        return scorecard(model, reference=rows).reasons(rows).drop(columns="value")

    rows = np.nan_to_num(X)
    pd.testing.assert_frame_equal(reasons(rows), reasons(rows + np.array([1000, 0, -50, 0])))


def test_costs_by_row_need_the_decisions():
    fn = np.linspace(0.1, 20, len(Y))
    model = TailoredClassifier(stumps("lightgbm"), loss=LOG_LOSS).fit(X, Y, fp=1, fn=fn)
    card, predicted = scorecard(model), model.predict(X, fn=fn)
    with pytest.raises(ValueError, match=r"predicted=model\.predict"):
        card.reasons(X)
    reasons = card.reasons(X, predicted=predicted)
    assert_array_equal(reasons["effect"] > 0, predicted[reasons["row"]])
    for wrong, message in [(LABELS, "one of the classes"), (predicted[1:], "Lengths differ")]:
        with pytest.raises(ValueError, match=message):
            card.reasons(X, predicted=wrong)


@pytest.fixture(scope="module")
def card():
    return scorecard(stumps("lightgbm").fit(FRAME, Y))


def test_a_card_is_a_plain_value_whose_text_stays_text(card):
    stored = pickle.dumps(card)
    assert b"lightgbm" not in stored
    assert pickle.loads(stored).reasons(FRAME).equals(card.reasons(FRAME))
    assert "<b>" in repr(card)
    assert "<b>" not in card._repr_html_()


def test_input_as_people_hold_it(card):
    polars = pytest.importorskip("polars")
    assert_array_equal(card.log_odds(polars.DataFrame(FRAME.to_dict("list"))), card.log_odds(FRAME))
    plain, single = scorecard(stumps("lightgbm").fit(X, Y)), X.astype(np.float32)
    single.flags.writeable = False
    for form in (single, np.asfortranarray(single), pd.DataFrame(single)):
        assert_array_equal(plain.log_odds(form), plain.log_odds(single.tolist()))


def test_bad_input_is_named(card):
    for rows, message in [
        (FRAME.iloc[:, :3], "no column named 'plan'"),
        (X, "must be a data frame"),
    ]:
        with pytest.raises(ValueError, match=message):
            card.log_odds(rows)
    with pytest.raises(ValueError, match="top"):
        card.reasons(FRAME, top=0)
    with pytest.raises(TypeError, match="Load a file first"):
        scorecard("model.json")
    with pytest.raises(NotFittedError):
        scorecard(TailoredClassifier())
    with pytest.raises(ValueError, match="NaN"):
        scorecard(TailoredLinearClassifier(LOG_LOSS).fit(X[60:], Y[60:])).log_odds(X)
    dense = TailoredClassifier(stumps("xgboost"), loss=LOG_LOSS).fit(X, Y)
    assert_allclose(
        scorecard(dense).log_odds(scipy.sparse.csr_matrix(X)), scorecard(dense).log_odds(X)
    )
    with pytest.raises(ValueError, match="has 3 features"):
        scorecard(dense).log_odds(X[:, :3])


def test_the_plot_draws_the_table(card):
    plt = pytest.importorskip("matplotlib.pyplot")
    from boostloss import plots

    ax = plots.plot_scorecard(card, features=["town"])
    points = card.to_frame().query("feature == 'town'")["points"]
    assert_allclose([bar.get_width() for bar in ax.patches], points)
    plt.close(ax.figure)
    with pytest.raises(ValueError, match="Choose from"):
        plots.plot_scorecard(card, features=["age"])
