"""One rule matches categories, whatever a reader made of a batch, in every host's model."""

import io
import json
import pickle
from datetime import date
from decimal import Decimal
from importlib.util import find_spec

import numpy as np
import pandas as pd
import polars as pl
import pyarrow.csv
import pytest
from host_adapters import HOSTS, LOSS
from host_settings import estimator
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import expit

from boostloss import TailoredClassifier, load_classifier
from boostloss.data.categories import UNKNOWN, codes_of, hidden, recovered

MATCHES = [
    (["a", "A", "a "], {"a": "a", "A": "A", "a ": "a ", " a": None, "A ": None}),
    (["McDonald", " New york"], {"MCDONALD ": "McDonald", "new York": " New york", "new": None}),
    (["007", "1.50", "4+"], {7: "007", "7.0": "007", Decimal("1.5"): "1.50", 4: None}),
    (["1", "01"], {"1": "1", " 01": "01", 1: None, "1.0": None}),
    ([30, 1, 2**60 + 1], {"30": 30, 1.0: 1, str(2**60 + 1): 2**60 + 1, str(2**60): None}),
    (["no", "Yes", "maybe"], {True: "Yes", False: "no", "TRUE": "Yes", 2: None}),
    (["no", "Yes", "maybe"], {1: "Yes", 0: "no"}),
    ([False, True], {"yes": True, " False": False, 1: True, "0.0": False}),
    (["yes", "no", "1"], {1: "1", "true": "yes"}),
    (["A", "F"], {False: "F", "0": None}),
    (["2024-01-31"], {date(2024, 1, 31): "2024-01-31", pd.Timestamp("2024-01-31"): "2024-01-31"}),
]


def matched(value, known):
    (code,) = codes_of([value], known)
    return None if code == UNKNOWN else known[code]


@pytest.mark.parametrize(("known", "expected"), MATCHES)
def test_the_closest_category_wins_and_a_tie_is_unknown(known, expected):
    for value, category in expected.items():
        assert repr(matched(value, known)) == repr(category)
        assert repr(matched(value, recovered([value], *hidden(known)))) == repr(category)


SPELLINGS = st.text("aAbBßİ 01.", min_size=1, max_size=4) | st.integers(2, 11)


@settings(max_examples=150)
@given(st.lists(SPELLINGS, max_size=12, unique=True), st.lists(SPELLINGS, max_size=12))
def test_hidden_categories_match_as_listed_ones_do(known, values):
    found = recovered(values, *hidden(known))
    assert [matched(each, found) for each in values] == [matched(each, known) for each in values]


def test_hidden_categories_are_not_named():
    stored = json.dumps(hidden(["McDonald", "Smith"]))
    assert not any(name in stored or name.encode().hex() in stored for name in ("Donald", "Smith"))


# Readers turn a batch without the last cell of a column, or with only blanks, into another type.
CELLS = {
    "children": ["0", "1", "2", "", "4+"],
    "branch": ["007", "012", "", "HQ"],
    "owner": ["yes", "no", "", "unsure"],
    "sex": ["F", "", "M"],
    "shop": ["aldi", "ALDI", "Spar ", "McDonald", ""],
    "grade": ["1", "2", "3", ""],
    "paid": ["true", "false", ""],
    "amount": ["1", "2.5", "", "NA"],
}
LATER = {"children": ["3", "1.0"], "shop": ["mcdonald", "Aldi", "SPAR"], "grade": ["x", "9"]}
ROW = {name: cells[0] for name, cells in CELLS.items()}
CATEGORICAL = list(CELLS)[:6]


def as_csv(rows):
    return pd.DataFrame(rows, columns=list(CELLS)).to_csv(index=False).encode()


def with_duckdb(text, folder):
    import duckdb

    (folder / "batch.csv").write_bytes(text)
    return duckdb.read_csv(str(folder / "batch.csv"), header=True, delimiter=",").df()


READERS = [
    lambda text, _: pd.read_csv(io.BytesIO(text)),
    lambda text, _: pd.read_csv(io.BytesIO(text), dtype="category"),
    lambda text, _: pd.read_csv(io.BytesIO(text), dtype_backend="numpy_nullable"),
    lambda text, _: pl.read_csv(text),
    lambda text, _: pyarrow.csv.read_csv(io.BytesIO(text)),
    *([with_duckdb] if find_spec("duckdb") else []),
]


@pytest.fixture(scope="module", params=HOSTS, ids=lambda host: host.name)
def forms(request, tmp_path_factory):
    """A fitted classifier, its file and its pickle, and a folder to write in."""
    host, generator = request.param, np.random.default_rng(0)
    codes = {name: generator.integers(len(cells), size=1500) for name, cells in CELLS.items()}
    X = pd.read_csv(io.BytesIO(as_csv({k: np.array(CELLS[k])[codes[k]] for k in CELLS})))
    X = X.astype(dict.fromkeys(CATEGORICAL, "category"))
    if host.name == "catboost":  # It refuses missing categories in fit.
        for name in CATEGORICAL:
            X[name] = X[name].fillna(X[name].cat.categories[-1])
        X["grade"] = X["grade"].cat.rename_categories(int)
    y = generator.binomial(1, expit(sum(each % 2 - 0.45 for each in codes.values()) * 1.5))
    trees = estimator(host.name, n_estimators=20, max_depth=4, learning_rate=0.5)
    model = TailoredClassifier(trees, loss=LOSS, calibrate=False).fit(X, y)
    folder = tmp_path_factory.mktemp("categories")
    model.booster_.save_model(str(folder / host.file))
    return [model, load_classifier(folder / host.file), pickle.loads(pickle.dumps(model))], folder


ROWS = st.fixed_dictionaries(
    {name: st.sampled_from(cells + LATER.get(name, [])) for name, cells in CELLS.items()}
)


@settings(max_examples=12, deadline=None, phases=[Phase.generate])
@given(st.lists(ROWS, min_size=1, max_size=3))
def test_a_rows_probability_does_not_depend_on_the_types_that_a_reader_infers(forms, rows):
    models, folder = forms
    as_text = pd.DataFrame(rows, columns=list(CELLS))
    expected = models[0].predict_proba(as_text)
    for place, read in enumerate(READERS):
        batch = read(as_csv(rows), folder)
        assert_allclose(models[place % 3].predict_proba(batch), expected, atol=1e-7)


def test_another_spelling_counts_as_its_category_and_an_ambiguous_one_as_missing(forms):
    shops = ["McDonald", "Spar ", None, " mcdonald", "SPAR", "Aldi", "aldi", "ALDI"]
    for model in forms[0]:
        batches = (pd.DataFrame([ROW | {"shop": shop}]) for shop in shops)
        probability = [model.predict_proba(batch)[0, 1] for batch in batches]
        assert_allclose(probability[3:6], probability[:3])
        assert probability[0] > probability[1]
        assert probability[7] > probability[6]


def test_a_large_batch_of_new_categories_warns_and_is_scored_as_its_rows_are(forms):
    model = forms[0][0]
    batch = pd.DataFrame(ROW | {"shop": ["Lidl", "Tesco"] * 40})
    with pytest.warns(UserWarning, match="No value of column 'shop'"):
        whole = model.predict_proba(batch)
    assert_allclose(whole[:2], model.predict_proba(batch[:2]))


def test_text_that_is_no_number_is_named_with_its_row(forms):
    batch = pd.DataFrame(ROW | {"amount": ["1", "1,5"]})
    with pytest.raises(ValueError, match="'amount' is not numeric: row 1 holds '1,5'"):
        forms[0][0].predict(batch)
