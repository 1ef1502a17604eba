"""Choosing a Beta loss from costs that differ by row, or from a range of cutoffs."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.integrate import quad
from scipy.special import expit, logit
from support import held_as

from boostloss import BetaLoss
from boostloss.losses.beta import covering_loss

AMOUNT = np.array([1.0, 5, 20, 100])
costs = st.floats(0.01, 1000)


def moments(loss):
    return stats.beta(loss.a, loss.b).stats("mv")


def test_recovers_the_weight_from_which_cutoffs_were_drawn():
    # With one stake for all rows, the cutoffs' own distribution is the weight.
    cutoffs = stats.beta(0.6, 1.7).ppf((np.arange(20_000) + 0.5) / 20_000)
    loss = BetaLoss.from_costs(fp=40 * cutoffs, fn=40 * (1 - cutoffs))
    assert (loss.a, loss.b) == pytest.approx((0.6, 1.7), rel=1e-3)
    assert len(pickle.dumps(loss)) < 200


@given(st.lists(st.tuples(costs, costs), min_size=1, max_size=6), st.floats(0.7, 3))
def test_has_the_mean_of_the_cutoffs_and_the_larger_variance(rows, width):
    fp, fn = np.transpose(rows)
    mean = fp.sum() / (fp + fn).sum()
    if not 1e-4 < mean < 1 - 1e-4:
        return
    spread = float(np.cov(fp / (fp + fn), aweights=fp + fn, ddof=0))
    least = moments(BetaLoss.from_cutoff(mean, width=width))[1]
    loss = BetaLoss.from_costs(fp=fp, fn=fn, width=width)
    assert moments(loss) == pytest.approx((mean, max(spread, least)))
    assert loss.cutoff == pytest.approx(mean)
    assert loss == covering_loss(fp / (fp + fn), fp + fn, width)


@pytest.mark.parametrize("options", [{}, {"width": 0.3}, {"variance": 0.01}, {"match": "mode"}])
def test_one_cutoff_gives_exactly_the_loss_for_that_cutoff(options):
    expected = BetaLoss.from_cutoff(0.7 / (0.7 + 1.9), **options)
    for given_costs in (
        {"fp": 0.7, "fn": 1.9},
        {"fp": [0.7] * 7, "fn": np.full(7, 1.9), "tp": 0, "sample_weight": np.arange(7) / 3},
        {"fp": 0.7 * np.array([1, 2, 8]), "fn": 1.9 * np.array([1, 2, 8])},
    ):
        loss = BetaLoss.from_costs(**given_costs, **options)
        assert (loss, loss.cutoff) == (expected, expected.cutoff)


def test_only_what_a_mistake_adds_counts():
    expected = BetaLoss.from_costs(fp=5, fn=AMOUNT)
    assert BetaLoss.from_costs(fp=3, tn=-2, fn=AMOUNT + 4, tp=4) == expected


def test_rows_where_one_action_is_always_better_do_not_count():
    fp, fn = [5, 5, 5, 5, 0, 900, -3, 0, 7], [*AMOUNT, 900, 0, 50, 0, -7]
    assert BetaLoss.from_costs(fp=fp, fn=fn) == BetaLoss.from_costs(fp=5, fn=AMOUNT)


def test_a_weight_is_a_repeat():
    counts = [3, 0, 1, 2]
    weighted = BetaLoss.from_costs(fp=5, fn=AMOUNT, sample_weight=counts)
    assert moments(weighted) == pytest.approx(
        moments(BetaLoss.from_costs(fp=5, fn=np.repeat(AMOUNT, counts)))
    )


def test_costs_as_people_hold_them():
    expected = BetaLoss.from_costs(fp=5, fn=AMOUNT, sample_weight=AMOUNT)
    for held in held_as(AMOUNT):
        assert BetaLoss.from_costs(fp=5, fn=held, sample_weight=held) == expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"fn": [1, np.nan]}, "fn must be finite"),
        ({"fn": [1, 2], "tp": [0, 0, 0]}, "tp has 3 values"),
        ({"fn": [1, 2], "sample_weight": [1]}, "sample_weight has 1"),
        ({"fn": [1, 2], "sample_weight": [1, -1]}, "negative"),
        ({"fn": [1, 2], "sample_weight": [0, 0]}, "nothing for a model to decide"),
        ({"fn": [1, 2], "tp": 2}, "nothing for a model to decide"),
        ({"fn": []}, "nothing for a model to decide"),
        ({"fn": [1, 2], "match": "mode"}, "needs one cutoff"),
        ({"fn": pd.Series([1, 2]), "sample_weight": pd.Series([1, 2], [1, 0])}, "indexes"),
    ],
)
def test_bad_costs_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        BetaLoss.from_costs(fp=5, **arguments)


@pytest.mark.parametrize(("low", "high"), [(0.05, 0.17), (0.001, 0.5), (0.6, 0.99)])
def test_a_range_is_spread_evenly_in_log_odds(low, high):
    start, end = logit([low, high])
    mean, square = (
        quad(lambda margin, power: expit(margin) ** power, start, end, power)[0] / (end - start)
        for power in (1, 2)
    )
    loss = BetaLoss.from_cutoff_range(low, high, width=0.1)
    assert moments(loss) == pytest.approx((mean, square - mean**2), rel=1e-4)


def test_a_short_range_keeps_the_default_width():
    assert BetaLoss.from_cutoff_range(0.3, 0.3) == BetaLoss.from_cutoff(0.3)
    loss = BetaLoss.from_cutoff_range(0.05, 0.17)
    assert loss == BetaLoss.from_cutoff(loss.cutoff)


@pytest.mark.parametrize(
    ("low", "high", "message"), [(0.2, 0.1, "Swap"), (0, 0.1, "between 0 and 1"), (5, 20, "got 5")]
)
def test_bad_ranges_are_named(low, high, message):
    with pytest.raises(ValueError, match=message):
        BetaLoss.from_cutoff_range(low, high)
