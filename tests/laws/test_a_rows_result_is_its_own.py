"""A row's probability, decision and refusal depend neither on its batch nor on its dtypes."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from classifier_kinds import KINDS, LEVELS, READERS, csv_of, features_for, forms, loans
from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

ORDINARY, _ = loans(5, seed=2)
CHANGES = [
    {"kids": "4+", "branch": "A1", "amount": 2.5},  # These make a reader keep text and fractions.
    {"kids": "1", "branch": "007", "amount": 3, "verified": "true"},
    {"job": " DRIVER", "owner": "Yes "},
    {"job": "pilot", "kids": "3", "branch": "011", "owner": "maybe"},
    dict.fromkeys(LEVELS),
    # Some kinds of model refuse the rest.
    {"age": None},
    {"amount": None},
    {"debt": np.inf},
    {"age": "unknown"},
]
FIRST = ORDINARY.astype(object).iloc[0].to_dict()
ROWS = pd.DataFrame(
    ORDINARY.astype(object).to_dict("records") + [FIRST | each for each in CHANGES], dtype=object
)
N_USUAL = len(ROWS) - 4
# A column in which nothing is known may warn.
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def result(classifier, model, table):
    """Each row's probability and decision. Either is None if the table is refused for it."""
    found = []
    for method in (classifier.predict_proba, classifier.predict):
        try:
            found.append(method(features_for(model, table)))
        except (TypeError, ValueError):
            found.append(None)
    return found


@cache
def alone(kind, row):
    table = READERS["pandas"](csv_of(ROWS.iloc[[row]]))
    return result(forms(*kind)["fitted"], kind[0], table)


def batches(n_different):
    return st.lists(st.integers(0, n_different - 1), min_size=1, max_size=4)


@pytest.mark.parametrize("kind", KINDS, ids=", ".join)
@settings(max_examples=4, phases=[Phase.explicit, Phase.generate])
@given(
    rows=batches(N_USUAL) | batches(len(ROWS)),
    copies=st.sampled_from([1, 300]),
    reader=st.sampled_from(list(READERS)),
    form=st.integers(0, 3),
)
@example(rows=list(range(N_USUAL)), copies=1, reader="polars", form=2)
@example(rows=[9], copies=1, reader="arrow", form=1)
@example(rows=[8, 9], copies=300, reader="pandas", form=0)
def test_a_row_gets_in_any_batch_what_it_gets_alone(kind, rows, copies, reader, form):
    stored = list(forms(*kind).values())
    table = READERS[reader](csv_of(ROWS.iloc[rows * copies]))
    in_batch = result(stored[form % len(stored)], kind[0], table)
    by_method = zip(*(alone(kind, row) for row in rows), strict=True)
    for found, singly in zip(in_batch, by_method, strict=True):
        assert (found is None) == any(each is None for each in singly)
        if found is not None:
            assert_allclose(found, np.concatenate(singly * copies), rtol=0, atol=1e-12)


@pytest.mark.parametrize("kind", KINDS, ids=", ".join)
def test_rows_alone_from_a_file_get_what_they_get_with_the_types_of_training(kind):
    probability, decision = result(forms(*kind)["fitted"], kind[0], ORDINARY)
    singly = [alone(kind, row) for row in range(len(ORDINARY))]
    assert_allclose(np.concatenate([each[0] for each in singly]), probability, rtol=0, atol=1e-12)
    assert_array_equal(np.concatenate([each[1] for each in singly]), decision)
    assert all(alone(kind, row)[1] is not None for row in range(N_USUAL))
