"""The user's own model is the one to beat, above all on rows in time order."""

import warnings
from concurrent.futures import ThreadPoolExecutor

import lightgbm
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.model_selection import TimeSeriesSplit
from support import logistic_data

from boostloss import TailoredClassifier
from boostloss.data.rows import Rows
from boostloss.decisions.thresholds import Target
from boostloss.selection.aim import Aim
from boostloss.selection.folds import Folds, splits_of
from boostloss.selection.report import Saving
from boostloss.selection.search import may_still_win
from boostloss.selection.trials import Improvement

X, Y, _ = logistic_data()


def trees(**params):
    return lightgbm.LGBMClassifier(**{"verbose": -1, "n_jobs": 1} | params)


def rising_rate(size=6000):
    generator = np.random.default_rng(0)
    features = generator.normal(size=(size, 6))
    log_odds = features @ np.linspace(0.8, 0.2, 6) + np.linspace(-5, -0.5, size)
    return features, generator.binomial(1, expit(log_odds))


def test_rounds_that_only_later_rows_have_no_use_for_are_kept():
    generator = np.random.default_rng(0)
    features = generator.normal(size=(4000, 3))
    features[:, 0] = period = np.arange(4000) // 1000
    # Each period has a rule of its own, which trees can learn but cannot foresee.
    y = generator.binomial(1, expit(3 * features[:, 1] * (-1) ** period))
    model = TailoredClassifier(trees(n_estimators=30), cutoff=0.3, cv=TimeSeriesSplit(3))
    assert model.fit(features, y).n_iter_ == 30


def test_a_challenger_that_trails_goes_on_only_while_folds_remain_to_save_it():
    def going_on(done):
        gains = (Improvement(0, gain, 1) for gain in (2, 0.5, -1, -3))
        return [each.smoothed for each in gains if may_still_win(each, 1, done / 4)]

    assert list(map(going_on, (1, 3, 4))) == [[2, 0.5, -1], [2, 0.5], [2]]


@pytest.mark.parametrize("decision", [{"cutoff": 0.3}, {"budget": 0.05}])
def test_a_drifting_base_rate_does_not_truncate_the_users_trees(decision):
    features, y = rising_rate()
    own = trees(max_depth=1, learning_rate=0.2)
    model = TailoredClassifier(own, cv=TimeSeriesSplit(3), **decision).fit(features, y)
    assert model.n_iter_ == 100
    assert "The share of positives drifts" in str(model.report_)


def test_trees_that_plainly_overfit_are_truncated_in_time_order_too_and_the_report_says_so():
    features, y, _ = logistic_data(3000)
    new, new_y, _ = logistic_data(20_000, seed=1)
    own = trees(learning_rate=0.4, n_estimators=80)
    model = TailoredClassifier(own, cutoff=0.1, cv=TimeSeriesSplit(3)).fit(features, y)
    plain = own.fit(features, y).predict_proba(new)[:, 1] > 0.1
    assert -model.score(new, new_y) < 0.8 * np.mean(np.where(plain, 0.1 * (1 - new_y), 0.9 * new_y))
    assert f"Kept {model.n_iter_} of your 80 trees" in str(model.report_)
    assert "drifts" not in str(model.report_)


@pytest.mark.parametrize(("direction", "is_truncated"), [(1, True), (-1, False)])
def test_under_drift_trees_are_truncated_only_if_that_wins_at_every_base_rate_seen(
    direction, is_truncated
):
    features, y = (each[::direction][:4500] for each in rising_rate(6000))
    model = TailoredClassifier(trees(learning_rate=0.5), cutoff=0.1, cv=TimeSeriesSplit(3))
    assert (model.fit(features, y).n_iter_ < 100) == is_truncated


def test_a_lead_that_is_gone_on_the_latest_rows_is_not_acted_on():
    generator = np.random.default_rng(0)
    features = generator.normal(size=(6000, 4))
    # Early on y is noise, for which few rounds are best. By the last fold it has become learnable.
    learnable = np.arange(6000) >= 3000
    y = np.where(learnable, features[:, 0] * features[:, 1] > 0.45, generator.random(6000) < 0.2)
    places = np.arange(6000)
    early = [(places[:end], places[end : end + 1000]) for end in (1000, 2000)]
    latest = (places[3000:5800], places[5800:])
    own = trees(learning_rate=0.3, n_estimators=40)
    rounds = [
        TailoredClassifier(own, cutoff=0.5, cv=cv).fit(features, y).n_iter_
        for cv in (early, [*early, latest])
    ]
    assert rounds[0] < 10 < 20 < rounds[1]


@given(st.floats(-3, 3), st.floats(0.05, 3), st.sampled_from(["budget", "min_recall", "max_fpr"]))
def test_under_a_target_no_shift_or_squeeze_of_the_scores_gains_anything(shift, stretch, kind):
    rows, margin = Rows(Y.astype(float)), X[:, 0]
    aim = Aim(0.5, Target(kind, 0.2)).at_target(margin, rows)
    plain, moved = (aim.evaluate([each], rows) for each in (margin, shift + stretch * margin))
    assert plain.cost == moved.cost
    assert_allclose(plain.smoothed, moved.smoothed)


def test_steady_rows_are_not_said_to_drift():
    for seed in range(30):
        _, y, weight = logistic_data(1500, -2.5, seed)
        rows = Rows(y.astype(float), weight, np.zeros((len(y), 1)))
        assert Folds(rows, splits_of(rows, TimeSeriesSplit(), 0)).drift is None


def test_many_small_groups_stay_whole_and_the_folds_balanced():
    groups = np.arange(len(Y)) // 3
    splits = splits_of(Rows(Y.astype(float), groups=groups), None, 0)
    assert sorted(np.concatenate([validation for _, validation in splits])) == list(range(len(Y)))
    for training, validation in splits:
        assert not set(groups[training]) & set(groups[validation])
        assert Y[validation].mean() == pytest.approx(Y.mean(), abs=0.005)


@pytest.mark.parametrize("groups", [[1, 2], np.r_[np.nan, np.arange(len(Y) - 1)]])
def test_groups_are_checked(groups):
    with pytest.raises(ValueError, match="groups"):
        TailoredClassifier(trees(n_estimators=2)).fit(X, Y, groups=groups)


def test_a_saving_is_told_in_percent_from_low_to_high():
    words = Saving(10, -1, -4, 2, True).in_words("saving")
    assert words == "Estimated saving: -10.0% (95% interval: -40.0% to 20.0%)."


def test_fits_in_threads_leave_the_warning_filters_alone():
    def fit(_):
        return TailoredClassifier(trees(n_estimators=3), cutoff=0.3).fit(X[:400], Y[:400])

    fit(0)
    before = list(warnings.filters)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(fit, range(8)))
    assert warnings.filters == before
