"""A row's decision depends neither on the other rows of its batch nor on its container."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
import xgboost
from host_adapters import HOSTS, LOSS, XGBoost, train
from host_settings import X, Y, each_usable_setting, estimator, fitted
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import expit

from boostloss import TailoredClassifier, load_classifier

ARRAYS = {
    "list": np.ndarray.tolist,
    "fortran": np.asfortranarray,
    "objects": lambda rows: rows.astype(object),
    "pandas": pd.DataFrame,
    "nullable": lambda rows: pd.DataFrame(rows).convert_dtypes(),
    "polars": lambda rows: pl.DataFrame(rows, orient="row", nan_to_null=True),
}


@each_usable_setting()
@pytest.mark.filterwarnings("ignore")
def test_under_every_setting(host, name, params):
    model = fitted(host, params, depth=3)
    generator = np.random.default_rng(len(name))
    expected = model.predict_proba(X)
    for size in (1, 20):
        rows, holder = generator.choice(len(X), size), generator.choice(list(ARRAYS))
        assert_allclose(model.predict_proba(ARRAYS[holder](X[rows])), expected[rows], atol=1e-7)
    if host != "xgboost":  # It warns that it reads a sparse matrix's zeros as missing.
        assert_allclose(model.predict_proba(scipy.sparse.csc_array(X)), expected, atol=1e-12)


@pytest.mark.parametrize("host", HOSTS, ids=lambda host: host.name)
def test_a_sparse_matrix_means_what_it_means_to_scipy(host):
    plain = scipy.sparse.csr_matrix(np.nan_to_num(X))
    parts = np.repeat(plain.data / 2, 2), np.repeat(plain.indices, 2), plain.indptr * 2
    halves = scipy.sparse.csr_matrix(parts, plain.shape)
    model = TailoredClassifier(estimator(host.name), loss=LOSS)
    expected = model.fit(plain, Y).predict_proba(plain)
    assert_allclose(model.fit(halves, Y).predict_proba(halves), expected)
    assert halves.nnz == 2 * plain.nnz
    for broken in (plain.copy(), plain.tocsc()):
        broken.indices[3] = 10**8
        with pytest.raises(ValueError, match=r"ind(ex|ices).*must be <"):
            model.predict(broken)


@pytest.mark.parametrize("host", HOSTS[:2], ids=lambda host: host.name)
def test_a_categorical_column_that_is_all_missing_changes_nothing(host):
    frame = pd.DataFrame({"x": X[:, 0], "kind": pd.Categorical([None] * len(Y))})
    model = TailoredClassifier(estimator(host.name), loss=LOSS, calibrate=False)
    expected = model.fit(frame[["x"]], Y).predict_proba(frame[["x"]])
    many = pd.concat([frame] * 11)
    assert_allclose(model.fit(frame, Y).predict_proba(many)[: len(Y)], expected)


# Each column matters, and is of a kind whose type or codes a batch can change.
LEVELS = {
    "word": ["pear", "apple", "nan", "fig"],
    "city": ["Köln", "北京", "Bonn", "Αθήνα"],
    "grade": [30, 1, 0, 2],
    "abroad": [True, False],
    "account": [2**24 + 1, 2**24, 2**24 + 3, 5],
    "paid": [False, True],
    "amount": [0.0, 0.1, -2.5, 1e6 + 0.5],
}
CATEGORICAL = ["word", "city", "grade", "abroad"]
GENERATOR = np.random.default_rng(0)
CODES = {name: GENERATOR.integers(len(levels), size=1200) for name, levels in LEVELS.items()}
LABELS = GENERATOR.binomial(1, expit(sum(codes % 2 - 0.6 for codes in CODES.values()) * 1.5))
TRAINING = pd.DataFrame(
    {
        name: pd.Categorical.from_codes(CODES[name], levels)
        if name in CATEGORICAL
        else np.array(levels)[CODES[name]]
        for name, levels in LEVELS.items()
    }
)
UNSEEN = {"word": ["plum"], "city": ["Ulm", "Łódź"], "grade": [3, -1], "account": [2**40]}
ROWS = st.fixed_dictionaries(
    {name: st.sampled_from([*own, *UNSEEN.get(name, ()), None]) for name, own in LEVELS.items()}
)


def as_categories(rows):
    frame = pd.DataFrame(rows)
    return frame.astype(dict.fromkeys(frame.columns.intersection(CATEGORICAL), "category"))


def with_decimals(rows):
    frame = as_categories(rows)
    frame["amount"] = [None if row["amount"] is None else Decimal(row["amount"]) for row in rows]
    return frame


TABLES = {
    "categories": as_categories,
    "decimals": with_decimals,
    "pandas": pd.DataFrame,
    "objects": lambda rows: pd.DataFrame(rows, dtype=object),
    "nullable": lambda rows: pd.DataFrame(rows).convert_dtypes(),
    "polars": pl.DataFrame,
    "arrow": pa.Table.from_pylist,
}


@pytest.fixture(
    scope="module",
    params=[(host, source) for host in HOSTS for source in ("classifier", "train function")],
    ids=lambda param: f"{param[0].name}, {param[1]}",
)
def case(request, tmp_path_factory):
    """A model, its columns, and the containers that it takes."""
    host, source = request.param
    frame = TRAINING
    if host.name == "xgboost" and xgboost.__version__ >= "3.1":  # It refuses True/False categories.
        frame = frame.drop(columns="abroad")
    if source == "classifier":
        trees = estimator(host.name, n_estimators=12, max_depth=4, learning_rate=0.5)
        return TailoredClassifier(trees, loss=LOSS).fit(frame, LABELS), list(frame), list(TABLES)
    if host.name == "xgboost" and xgboost.__version__ < "3.1":
        pytest.skip("This XGBoost holds no names, which has a test of its own.")
    if host.name == "xgboost" and xgboost.__version__ < "3.4":
        frame = frame.drop(columns="city")
    path = tmp_path_factory.mktemp("batches") / host.file
    booster = train(host, data=host.data(frame, LABELS, None))
    booster.save_model(str(path))
    loaded = load_classifier(path)
    assert_allclose(loaded.predict_proba(frame)[:, 1], host.predict(booster, frame), atol=1e-6)
    return loaded, list(frame), list(TABLES)


@settings(max_examples=10, phases=[Phase.generate])  # Shrinking would take minutes.
@given(st.lists(ROWS, min_size=1, max_size=4))
@pytest.mark.filterwarnings("ignore:No value of column")
def test_with_missing_values_and_unseen_categories(case, rows):
    model, columns, tables = case
    rows = [{name: row[name] for name in columns} for row in rows]
    alone = np.vstack([model.predict_proba(as_categories([row])) for row in rows])
    for table in tables:
        assert_allclose(model.predict_proba(TABLES[table](rows)), alone, atol=1e-7, err_msg=table)


def test_a_few_rows_as_among_thousands(case):
    model, columns, _ = case
    frame = TRAINING[columns]
    among_many = model.predict_proba(pd.concat([frame] * 5))[: len(frame)]
    assert (model.feature_importances_[:2] > 0).all()
    for level in LEVELS["grade"]:
        chosen = (frame.grade == level) & (frame.word != "apple")
        few = as_categories(frame[chosen].to_dict("records"))
        assert_allclose(model.predict_proba(few), among_many[chosen], atol=1e-7)


@pytest.mark.parametrize("host", HOSTS, ids=lambda host: host.name)
@pytest.mark.filterwarnings("ignore:.*only by their codes")
def test_a_train_functions_model_does_not_take_integer_categories_for_codes(host, tmp_path):
    frame = pd.DataFrame({"grade": pd.Categorical(np.int32(TRAINING.grade))})
    booster = train(host, data=host.data(frame, LABELS, None))
    booster.save_model(str(tmp_path / host.file))
    loaded, expected = load_classifier(tmp_path / host.file), host.predict(booster, frame)
    many = pd.concat([frame] * 5)
    assert_allclose(loaded.predict_proba(many)[: len(frame), 1], expected, atol=1e-6)
    if host.name != "xgboost" or xgboost.__version__ >= "3.1":
        assert_allclose(loaded.predict_proba(frame.astype(int))[:, 1], expected, atol=1e-6)


def test_an_xgboost_model_without_the_names_never_misreads_a_batch_in_silence(tmp_path):
    host, frame = XGBoost(), TRAINING[["city"]]
    booster = train(host, data=host.data(frame, LABELS, None))
    booster.save_model(tmp_path / host.file)
    loaded = load_classifier(tmp_path / host.file)
    expected = booster.inplace_predict(CODES["city"][:, None])
    if xgboost.__version__ < "3.1":
        with pytest.warns(UserWarning, match="only by their codes"):
            assert_allclose(loaded.predict_proba(frame)[:, 1], expected, atol=1e-6)
        return
    assert_allclose(loaded.predict_proba(frame)[:, 1], expected, atol=1e-6)
    batch = as_categories(frame[:3].to_dict("records"))
    if xgboost.__version__ < "3.4":
        with pytest.raises(ValueError, match="needs the very dtype"):
            loaded.predict(batch)
    else:
        assert_allclose(loaded.predict_proba(batch)[:, 1], expected[:3], atol=1e-6)
