from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from support import held_as

from boostloss import CostLoss, decide
from boostloss.data.rows import Rows
from boostloss.decisions.costs import BLOCK, Costs

# Eighths and small integers tie often, and their products are exact in floating point.
ROW = st.tuples(st.integers(0, 8).map(lambda eighths: eighths / 8), *[st.integers(-4, 4)] * 4)
TABLES = st.lists(ROW, min_size=1, max_size=30)


def exact_saving(probability, fp, fn, tp, tn):
    p = Fraction(probability)
    return (p * fn + (1 - p) * tn) - (p * tp + (1 - p) * fp)


def decided(table, **options):
    probability, fp, fn, tp, tn = zip(*table, strict=True)
    return decide(probability, fp=fp, fn=fn, tp=tp, tn=tn, **options).tolist()


@given(TABLES)
def test_acts_where_that_is_cheaper_whatever_the_signs_of_the_costs(table):
    assert decided(table) == [exact_saving(*row) > 0 for row in table]


@given(TABLES, st.integers(0, 35))
def test_a_budget_goes_to_the_largest_savings_and_then_to_the_earliest_rows(table, budget):
    savings = [exact_saving(*row) for row in table]
    best = sorted(range(len(table)), key=lambda row: -savings[row])[:budget]
    expected = [row in best and savings[row] > 0 for row in range(len(table))]
    assert decided(table, budget=budget) == expected


@given(st.lists(st.sampled_from([0, 0.2, 0.3, 0.7, 1]), max_size=20), st.integers(0, 25))
def test_a_budget_alone_or_with_a_cutoff(probability, budget):
    best = sorted(range(len(probability)), key=lambda row: -probability[row])[:budget]
    assert np.flatnonzero(decide(probability, budget=budget)).tolist() == sorted(best)
    above = [row for row in sorted(best) if probability[row] > 0.3]
    assert np.flatnonzero(decide(probability, budget=budget, cutoff=0.3)).tolist() == above


@pytest.mark.parametrize("kind", [float, np.float32])
@pytest.mark.parametrize("size", [7, 100, 1300])
def test_a_share_is_rounded_down_as_in_decimal_arithmetic(size, kind):
    probability = np.linspace(0, 1, size)
    counts = [decide(probability, budget=kind(percent / 100)).sum() for percent in range(1, 100)]
    assert counts == [percent * size // 100 for percent in range(1, 100)]


@given(st.floats(0.01, 100), st.floats(0.01, 100))
def test_numbers_and_columns_agree_with_cost_loss_at_the_very_cutoff(fp, fn):
    cutoff = fp / (fp + fn)
    probability = [np.nextafter(cutoff, 0), cutoff, np.nextafter(cutoff, 1)]
    flagged = CostLoss(cutoff)([0, 0, 0], probability) > 0
    assert_array_equal(decide(probability, cutoff=cutoff), flagged)
    assert_array_equal(decide(probability, fp=fp, fn=[fn] * 3), flagged)
    assert_array_equal(decide([*probability, 0], fp=fp, fn=[fn, fn, fn, 200])[:3], flagged)


def test_only_constant_columns_become_numbers():
    size = 2 * BLOCK
    constant = Costs.of(size, fp=np.full(size, 3), fn=[7.0] * size)
    assert (constant.per_row, constant.cutoff, constant.stake) == (False, 0.3, 10)
    assert Costs.of(size, fp=3, fn=np.repeat([7, 8], BLOCK)).per_row


def test_rows_carry_their_costs():
    rows = Rows(np.array([0.0, 1, 1]), costs=Costs.of(3, fp=5, fn=[10, 20, 30], tp=1, tn=-2))
    part = rows.take(np.array([2, 0]))
    assert_array_equal(part.costs.incurred(part.y, False), [30, -2])
    assert_array_equal(part.costs.incurred(part.y, True), [1, 5])


def test_many_rows_are_all_decided_and_all_checked():
    generator = np.random.default_rng(0)
    probability, amount = generator.random((2, 2 * BLOCK + 5))
    assert_array_equal(decide(probability, fp=0.2, fn=amount, tp=0.2), probability * amount > 0.2)
    assert_array_equal(decide(probability, cutoff=0.3), probability > 0.3)
    amount[-1] = np.inf
    with pytest.raises(ValueError, match=f"fn must be finite.*position {len(amount) - 1}"):
        decide(probability, fp=1, fn=amount)
    probability[-1] = np.nan
    with pytest.raises(ValueError, match="probability contains NaN"):
        decide(probability, cutoff=0.3)


def test_input_as_people_hold_it():
    probability, amount = np.array([0.125, 0.25, 0.5, 0.75]), np.array([64.0, 8, 16, 1])
    for p, fn in zip(held_as(probability), held_as(amount), strict=True):
        assert decide(p, fp=4, fn=fn).tolist() == [True, False, True, False]
        assert decide(p, fp=4, fn=fn, budget=1).tolist() == [False, False, True, False]
        assert_array_equal(np.ravel(fn), amount)
        assert_array_equal(np.ravel(p), probability)
    money = pl.Series([Decimal(int(value)) for value in amount])
    assert decide(probability, fp=Decimal(4), fn=money).tolist() == [True, False, True, False]
    unsigned = amount.astype(np.uint8)
    assert decide(probability, fp=4, fn=unsigned, tp=np.uint8(9)).tolist() == [1, 0, 1, 0]
    assert decide([-0.0, 1], cutoff=0.5).tolist() == [False, True]
    assert decide(np.float32([0.3]), cutoff=0.3).tolist() == [float(np.float32(0.3)) > 0.3]
    assert decide(0.4, fp=3, fn=7) is np.True_
    assert decide([], fp=1, fn=[]).shape == (0,)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "Say how to decide"),
        ({"cutoff": 0.3, "tp": 1}, "not both"),
        ({"cutoff": 30}, "cutoff must be"),
        ({"fp": 1}, "Missing: fn"),
        ({"tp": 1, "budget": 1}, "Missing: fp and fn"),
        ({"fp": np.nan, "fn": 1}, "fp must be finite"),
        ({"fp": 1, "fn": 1, "tn": [0, -np.inf]}, "tn must be finite.*position 1"),
        ({"fp": 1, "fn": pl.Series([1, None])}, "fn must be finite"),
        ({"fp": 1, "fn": [1, None]}, "fn must hold numbers"),
        ({"fp": 1, "fn": np.ma.array([1, 2], mask=[0, 1])}, "fn has masked"),
        ({"fp": 1, "fn": "amount"}, "fn must hold numbers"),
        ({"fp": True, "fn": 1}, "fp must be a number"),
        ({"fp": 1, "fn": [1, [2, 3]]}, "fn must be a number"),
        ({"fp": 1, "fn": [1]}, "fn has 1 values, but there are 2 rows"),
        ({"fp": 1, "fn": 1, "tp": np.ones((2, 2))}, r"tp has shape \(2, 2\)"),
        ({"fp": 1, "fn": pd.Series([1, 2], [1, 0])}, "fn and probability have different"),
        *(({"budget": bad}, "budget must be") for bad in (-1, 1.0, 0.0, 200.0, True, "5%", np.nan)),
    ],
)
def test_bad_settings_are_named(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        decide(pd.Series([0.2, 0.6]), **options)


def test_costs_must_be_aligned_with_each_other():
    with pytest.raises(ValueError, match="fn and fp have different pandas indexes"):
        decide([0.2, 0.6], fp=pd.Series([1, 2]), fn=pd.Series([1, 2], [1, 0]))


@pytest.mark.parametrize("options", [{"cutoff": 0.3}, {"budget": 1}, {"fp": 1, "fn": [1, 2]}])
@pytest.mark.parametrize("bad", [[-0.1, 0.5], [0.5, 1.1], [0.5, np.nan], [[0.4, 0.6]] * 2])
def test_bad_probabilities_are_refused(bad, options):
    with pytest.raises(ValueError, match=r"probability (must|contains)"):
        decide(bad, **options)
