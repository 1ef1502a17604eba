"""A least precision, on average and with confidence."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, ndtri
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import precision_recall_curve, precision_score
from support import logistic_data

from boostloss import TailoredClassifier, compare
from boostloss.data.rows import Rows
from boostloss.decisions.thresholds import Target

X, Y, WEIGHT = logistic_data(3000, -2)
MODEL = LogisticRegression().fit(*logistic_data(seed=1)[:2])


@given(st.floats(0.3, 0.8), st.integers(1, 4), st.booleans())
def test_in_hindsight_it_flags_as_many_rows_as_the_precision_allows(wanted, digits, is_weighted):
    score, weight = MODEL.predict_proba(X)[:, 1].round(digits), WEIGHT if is_weighted else None
    precision, _, lowest = precision_recall_curve(Y, score, sample_weight=weight)
    rows = Rows(Y, weight)
    threshold = Target("min_precision", wanted).in_hindsight(score, rows).threshold(score, rows)
    assert ((score > threshold) == (score >= lowest[precision[:-1] >= wanted].min())).all()


@pytest.mark.parametrize(("confidence", "least", "most"), [(None, 0.35, 0.65), (0.9, 0.9, 0.999)])
def test_how_often_new_rows_have_the_precision(confidence, least, most):
    generator, reached = np.random.default_rng(0), []
    for _ in range(400):
        score = generator.random(800)
        rows = Rows(1.0 * (generator.random(800) < score))
        # With uniform and true scores, the precision above t is (1 + t) / 2.
        reached.append((1 + Target("min_precision", 0.75, confidence).threshold(score, rows)) / 2)
    assert least <= np.mean(np.array(reached) >= 0.75) <= most
    assert np.mean(reached) < 0.83


def fits_on_ranks(truth, size, wanted, n_fits):
    """The true precision of each fit that flags any row. Scores are the rows' true ranks."""
    generator, ranks = np.random.default_rng(0), np.linspace(1, 0, 100_001)[1:-1]
    true_precision = np.cumsum(truth(ndtri(ranks))) / np.arange(1, len(ranks) + 1)
    reached = []
    for _ in range(n_fits):
        score = generator.random(size)
        rows = Rows(1.0 * (generator.random(size) < truth(ndtri(score))))
        threshold = Target("min_precision", wanted).threshold(score, rows)
        if (score > threshold).any():
            reached.append(true_precision[np.count_nonzero(ranks > threshold)])
    return np.array(reached)


@pytest.mark.parametrize(
    ("intercept", "slope", "size", "wanted", "least_accepted"),
    [(-3, 1, 3000, 0.5, 0.02), (-2, 1, 500, 0.5, 0.1), (-5, 2.5, 3000, 0.8, 0.4)],
)
def test_a_precision_that_few_rows_reach_is_met_on_average_or_refused(
    intercept, slope, size, wanted, least_accepted
):
    reached = fits_on_ranks(lambda x: expit(intercept + slope * x), size, wanted, 800)
    assert len(reached) > least_accepted * 800
    assert reached.mean() > wanted - 0.01


def test_a_precision_just_above_all_rows_chances_is_refused():
    assert len(fits_on_ranks(lambda x: 0.45 * expit(2 * x - 3), 3000, 0.5, 200)) < 20


def test_a_high_precision_of_well_separated_classes_flags_all_positives():
    score = np.linspace(0, 1, 500)
    rows = Rows(1.0 * (score > 0.7))
    assert Target("min_precision", 0.99).threshold(score, rows) == pytest.approx(0.7, abs=0.005)


def test_a_precision_that_is_out_of_reach_is_refused_with_the_best_found():
    model = TailoredClassifier(FrozenEstimator(MODEL), min_precision=0.9)
    with pytest.raises(ValueError, match=r"No cutoff reaches.*best precision found is 0\.[1-4]"):
        model.fit(X, Y[::-1])


def test_one_model_can_be_compared_and_shows_its_precision():
    q = MODEL.predict_proba(X)[:, 1]
    result = compare(Y, {"new": q}, cutoff=0.3, sample_weight=WEIGHT)["new"]
    assert result.precision == pytest.approx(precision_score(Y, q > 0.3, sample_weight=WEIGHT))
