"""The default folds follow from the rows' values, however they are held."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal

from boostloss.data.rows import Rows
from boostloss.selection.folds import splits_of, with_copies_grouped


def one_hot_rows():
    generator = np.random.default_rng(0)
    levels = generator.integers(100, size=(2000, 3))
    X = np.column_stack([*(np.eye(100)[each] for each in levels.T), np.full(2000, np.nan)])
    return X, 1.0 * (generator.random(2000) < 0.3)


def first_fold(X, y):
    return splits_of(Rows(y, X=X), None, 0)[0][1]


@pytest.mark.parametrize("form", [scipy.sparse.csr_matrix, scipy.sparse.csc_array])
def test_a_sparse_x_gets_the_folds_of_its_dense_twin_and_is_left_alone(form):
    X, y = one_hot_rows()
    sparse = form(X)
    assert_array_equal(first_fold(sparse, y), first_fold(X, y))
    assert_array_equal(sparse.toarray(), X)


def test_wide_one_hot_rows_are_told_apart():
    X, y = one_hot_rows()
    key = with_copies_grouped(Rows(y, X=scipy.sparse.csr_array(X))).key
    assert len(np.unique(key)) > 0.995 * len(np.unique(X[:, :-1], axis=0))
