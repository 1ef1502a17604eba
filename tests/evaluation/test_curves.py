"""Cost curves and the decomposition, also against other packages' stored results."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from support import DATA

from boostloss import (
    AbsoluteDeviation,
    BetaLoss,
    BrierScore,
    CostLoss,
    LogLoss,
    cost_curve,
    decompose,
    mean_score,
)

PEERS = json.loads((DATA / "peer_reference.json").read_text())
Y, Q, WEIGHT = (np.array(PEERS[name]) for name in ("y", "probability", "weight"))

tenths = st.integers(0, 10).map(lambda tenth: tenth / 10)
rows = st.lists(st.tuples(st.sampled_from([0, 0.5, 1]), tenths, st.integers(0, 3)), min_size=1)
columns = rows.filter(lambda rows: any(row[2] for row in rows)).map(np.transpose)


@given(columns)
def test_curve_is_the_cost_at_each_cutoff_ties_included(columns):
    y, q, weight = columns
    cutoffs = np.arange(1, 20) / 20
    expected = [np.average(CostLoss(cutoff)(y, q), weights=weight) for cutoff in cutoffs]
    assert_allclose(cost_curve(y, q, sample_weight=weight)(cutoffs), expected, atol=1e-12)


@pytest.mark.parametrize("loss", [BetaLoss(1, 1), BetaLoss(6, 14), BetaLoss(0, 0)], ids=repr)
def test_integrating_the_curve_against_the_weight_gives_the_mean_loss(loss):
    t = (np.arange(200_000) + 0.5) / 200_000
    integral = np.mean(cost_curve(Y, Q, sample_weight=WEIGHT)(t) * loss.weight(t))
    assert integral == pytest.approx(mean_score(Y, Q, loss, sample_weight=WEIGHT), rel=1e-7)


def test_curve_agrees_with_model_diagnostics_and_dcurves():
    cutoffs = PEERS["cutoffs"]
    assert_allclose(cost_curve(Y, Q, sample_weight=WEIGHT)(cutoffs), PEERS["weighted_costs"])
    assert_allclose(cost_curve(Y, Q).net_benefit(cutoffs), PEERS["net_benefit"], atol=1e-14)
    assert_allclose(cost_curve(Y, Q).net_benefit([0, 1]), [Y.mean(), 0], atol=1e-14)


@pytest.mark.parametrize(
    ("name", "rule"), [("brier", BrierScore()), ("log", LogLoss()), ("cost", CostLoss(0.305))]
)
def test_decomposition_agrees_with_model_diagnostics(name, rule):
    result, expected = decompose(Y, Q, rule, sample_weight=WEIGHT), PEERS["weighted_decompositions"]
    assert {part: getattr(result, part) for part in expected[name]} == pytest.approx(expected[name])


@pytest.mark.parametrize("ratio", PEERS["h_measure"])
def test_discrimination_agrees_with_hmeasure(ratio):
    result = decompose(Y, Q, BetaLoss(2, 1 + 1 / float(ratio)))
    assert result.discrimination / result.uncertainty == pytest.approx(PEERS["h_measure"][ratio])


@given(columns, st.sampled_from([BrierScore(), LogLoss(), CostLoss(0.3), BetaLoss(6, 14)]))
def test_parts_add_up_and_weights_are_repeats(columns, rule):
    y, q, weight = columns
    result = decompose(y, q, rule, sample_weight=weight)
    total = result.miscalibration - result.discrimination + result.uncertainty
    assert result.score == pytest.approx(total)
    repeated = decompose(*np.repeat([y, q], weight.astype(int), axis=1), rule)
    assert repeated.discrimination == pytest.approx(result.discrimination)
    assert (np.diff(result.reliability.observed) >= -1e-15).all()


def test_nearly_tied_forecasts():
    result = decompose([0, 1, 0, 1], [0.1, 1 - 2e-16, 1 - 1e-16, 1], BrierScore())
    assert result.reliability.observed.tolist() == [0, 0.5, 1]


def test_an_improper_rule_is_refused():
    with pytest.raises(ValueError, match="not proper"):
        decompose(Y, Q.round(), AbsoluteDeviation())


@given(
    st.lists(st.tuples(st.booleans(), st.sampled_from([-0.0, 0, 5e-324, 0.3, 0.5, 1])), min_size=1)
)
def test_weights_of_one_change_nothing(pairs):
    """Without weights the rows are sorted in another way."""
    y, probability = np.array(pairs, float).T
    plain, weighted = (cost_curve(y, probability, sample_weight=w) for w in (None, y * 0 + 1))
    np.testing.assert_array_equal(plain.knots, weighted.knots)
    np.testing.assert_allclose(*(curve([0, 0.2, 0.3, 0.5, 1]) for curve in (plain, weighted)))
