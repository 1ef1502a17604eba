"""Budgets, recalls and false-positive rates: the thresholds, and what they do on new rows."""

import lightgbm
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import beta
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import recall_score, roc_curve
from sklearn.model_selection import KFold, ShuffleSplit, TimeSeriesSplit
from sklearn.neighbors import KNeighborsClassifier
from support import logistic_data

from boostloss import (
    BetaLoss,
    TailoredClassifier,
    TailoredLinearClassifier,
    load_classifier,
    training_record,
)
from boostloss.data.rows import Rows
from boostloss.decisions.thresholds import Target

X, Y, WEIGHT = logistic_data(4000, -1.5, seed=1)
X_NEW, Y_NEW, _ = logistic_data(20_000, -1.5, seed=99)
LOG_LOSS = BetaLoss(0, 0)
DEPLOYED = lightgbm.LGBMClassifier(n_estimators=30, verbose=-1, n_jobs=1).fit(
    *logistic_data(seed=98)[:2]
)


def trees(**params):
    return lightgbm.LGBMClassifier(
        **{"n_estimators": 20, "max_depth": 3, "verbose": -1, "n_jobs": 1} | params
    )


KINDS = {
    "trees": lambda **target: TailoredClassifier(trees(), random_state=0, **target),
    "frozen": lambda **target: TailoredClassifier(FrozenEstimator(DEPLOYED), **target),
    "linear": TailoredLinearClassifier,
}
each_kind = pytest.mark.parametrize("classifier", KINDS.values(), ids=KINDS)


def rate(kind, flagged, y=Y_NEW, weight=None):
    if kind == "min_precision":
        return y[flagged == 1].mean()
    counted = {"budget": y >= 0, "min_recall": y == 1, "max_fpr": y == 0}[kind]
    return np.average(flagged[counted], weights=None if weight is None else weight[counted])


@given(
    st.lists(st.tuples(st.integers(1, 9), st.integers(1, 4), st.booleans()), min_size=1),
    st.floats(0.01, 0.99),
)
def test_thresholds_are_the_tightest_points_of_the_roc_curve(table, share):
    score, weight, y = np.array([*table, (3, 1, True), (4, 1, False)], dtype=float).T
    rows = Rows(y, weight)
    false_alarms, recalls, _ = roc_curve(y, score, sample_weight=weight, drop_intermediate=False)
    flagged = score > Target("min_recall", share).threshold(score, rows)
    assert rate("min_recall", flagged, y, weight) == pytest.approx(
        recalls[recalls >= share - 1e-11].min()
    )
    flagged = score > Target("max_fpr", share).threshold(score, rows)
    assert rate("max_fpr", flagged, y, weight) == pytest.approx(
        false_alarms[false_alarms <= share + 1e-11].max()
    )


@pytest.mark.parametrize(("kind", "share"), [("min_recall", 0.9), ("max_fpr", 0.01)])
@pytest.mark.parametrize("size", [299, 473, 2000])
def test_the_bound_is_the_laxest_order_statistic_that_has_the_confidence(kind, share, size):
    score = np.arange(1, size + 1) / (size + 1)
    rows = Rows(np.full(size, float(kind == "min_recall")))
    flagged = score > Target(kind, share, 0.95).threshold(score, rows)
    beyond = int(np.sum(~flagged if kind == "min_recall" else flagged))
    # The share of new rows beyond an order statistic has a Beta distribution.
    slack = min(share, 1 - share)
    assert beta.cdf(slack, beyond + 1, size - beyond) >= 0.95
    assert beta.cdf(slack, beyond + 2, size - beyond - 1) < 0.95


@each_kind
@pytest.mark.parametrize(
    ("kind", "share"),
    [("budget", 0.1), ("min_recall", 0.8), ("max_fpr", 0.1), ("min_precision", 0.55)],
)
def test_a_target_is_met_on_new_rows(classifier, kind, share):
    model = classifier(**{kind: share}).fit(X, Y)
    flagged = model.predict(X_NEW)
    assert rate(kind, flagged) == pytest.approx(share, abs=0.025 if share < 0.5 else 0.04)
    assert_array_equal(flagged, model.predict_proba(X_NEW)[:, 1] > model.cutoff_)


@each_kind
def test_recall_is_counted_in_sample_weights(classifier):
    def money(features):  # The large amounts are the hard ones to catch.
        return np.exp(-features[:, 0])

    flagged = classifier(min_recall=0.8).fit(X, Y, money(X)).predict(X_NEW)
    assert recall_score(Y_NEW, flagged, sample_weight=money(X_NEW)) == pytest.approx(0.8, abs=0.05)
    assert recall_score(Y_NEW, flagged) > 0.88


def test_the_losses_are_aimed_where_the_target_is_met():
    for target in ({"min_recall": 0.95}, {"max_fpr": 0.02}):
        model = TailoredClassifier(trees(learning_rate=0.3), random_state=0, **target).fit(X, Y)
        assert model.candidates_["loss"][-1].cutoff == pytest.approx(model.cutoff_, abs=0.08)


def test_the_guarantee_holds_for_a_model_that_learns_its_rows_by_heart():
    def is_met(seed, **options):
        features, y, _ = logistic_data(500, 0, seed)
        overfitted = trees(max_depth=-1, learning_rate=0.6, min_child_samples=2, n_estimators=8)
        model = TailoredClassifier(
            overfitted, loss=LOG_LOSS, min_recall=0.8, random_state=seed, **options
        )
        return rate("min_recall", model.fit(features, y).predict(new), new_y) >= 0.8

    new, new_y, _ = logistic_data(4000, 0, 999)
    assert np.mean([is_met(seed, confidence=0.9) for seed in range(60)]) >= 0.85
    assert np.mean([is_met(seed) for seed in range(20)]) < 0.85


@pytest.mark.parametrize("validation", ["list", "own"])
@pytest.mark.filterwarnings("ignore:So many rows")  # Spoilt positives get the lowest score.
def test_the_rows_that_give_the_guarantee_shape_nothing_else(validation, monkeypatch):
    """Spoiling their features changes the cutoff, and no tree."""
    chosen = np.arange(len(Y)) % 4 == 0
    monkeypatch.setattr("boostloss.selection.targets.held_out", lambda *_: chosen)

    def fitted(features):
        cv = list(KFold(2).split(X)) if validation == "list" else None
        model = TailoredClassifier(trees(), min_recall=0.9, confidence=0.95, cv=cv, calibrate=False)
        if validation == "own":
            return model.fit(X_NEW[:2000], Y_NEW[:2000], X_val=features, y_val=Y)
        return model.fit(features, Y)

    clean, changed = fitted(X), fitted(np.where(chosen[:, None], -X, X))
    assert clean.candidates_["cost"] == changed.candidates_["cost"]
    assert_array_equal(clean.booster_.predict(X), changed.booster_.predict(X))
    assert changed.cutoff_ < 0.8 * clean.cutoff_


def test_a_frozen_models_guarantee_uses_every_row_and_its_file_keeps_it(tmp_path):
    kept = np.r_[np.flatnonzero(Y == 1)[:29], np.flatnonzero(Y == 0)[:100]]
    model = KINDS["frozen"](min_recall=0.9, confidence=0.95).fit(X[kept], Y[kept])
    lowest = DEPLOYED.predict_proba(X[kept[:29]])[:, 1].min()
    assert 0.9 * lowest < model.cutoff_ < lowest
    model.booster_.save_model(tmp_path / "model.txt")
    loaded = load_classifier(tmp_path / "model.txt")
    assert (loaded.min_recall, loaded.confidence, loaded.cutoff) == (0.9, 0.95, None)
    assert training_record(loaded).min_recall == 0.9
    assert_array_equal(loaded.predict(X), model.predict(X))
    with pytest.raises(ValueError, match=r"28 positives.*needs 29"):
        model.fit(X[kept[1:]], Y[kept[1:]])


@each_kind
def test_a_guarantee_needs_enough_independent_rows(classifier):
    with pytest.raises(ValueError, match="299"):
        classifier(max_fpr=0.01, confidence=0.95).fit(X[:300], Y[:300])
    model = classifier(min_recall=0.9, confidence=0.95)
    assert rate("min_recall", model.fit(X, Y).predict(X_NEW)) > 0.9
    with pytest.raises(ValueError, match="confidence cannot be combined with sample weights"):
        model.fit(X, Y, WEIGHT)
    if isinstance(model, TailoredClassifier):
        with pytest.raises(ValueError, match="confidence cannot be combined with groups"):
            model.fit(X, Y, groups=np.arange(len(Y)) // 2)


@each_kind
@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"min_recall": 1}, "strictly between 0 and 1"),
        ({"max_fpr": float("nan")}, "strictly between 0 and 1"),
        ({"min_recall": 0.9, "confidence": 95}, "confidence must lie"),
        ({"min_recall": 0.9, "max_fpr": 0.1}, "only one of min_recall and max_fpr"),
        ({"max_fpr": 0.1, "budget": 0.1}, "only one of budget and max_fpr"),
        ({"min_recall": 0.9, "cutoff": 0.1}, "either cutoff or min_recall"),
        ({"max_fpr": 0.1, "fp": 1, "fn": 2}, "either max_fpr or costs"),
        ({"budget": 0.1, "confidence": 0.9}, "confidence applies to"),
        ({"budget": 100}, "a share of the rows"),
    ],
)
def test_a_decision_is_stated_in_one_way(classifier, settings, cause):
    with pytest.raises(ValueError, match=cause):
        classifier(**settings).fit(X, Y)


@pytest.mark.parametrize(
    ("cv", "key"),
    [
        (None, None),
        (TimeSeriesSplit(), None),
        (KFold(3), "class"),
        (ShuffleSplit(2, train_size=0.15, random_state=0), None),
    ],
    ids=["default", "time", "sorted", "small"],
)
def test_an_overfitted_model_spends_its_budget_under_any_splitter(cv, key):
    def spent(seed):
        features, y, _ = logistic_data(2000, -1.5, seed)
        order = np.argsort(y, kind="stable") if key else slice(None)
        overfitted = trees(max_depth=-1, n_estimators=25, learning_rate=0.5)
        model = TailoredClassifier(overfitted, loss=LOG_LOSS, budget=0.1, cv=cv, random_state=0)
        return model.fit(features[order], y[order]).predict(X_NEW[:5000]).mean() / 0.1

    assert 0.85 < np.mean([spent(seed) for seed in range(3)]) < 1.15


def test_folds_that_validate_on_one_class_still_give_a_calibration():
    order = np.argsort(Y, kind="stable")
    model = TailoredClassifier(trees(), loss=LOG_LOSS, budget=0.1, calibrate=True, cv=KFold(3))
    model.set_params(random_state=0).fit(X[order], Y[order])
    assert model.predict_proba(X_NEW)[:, 1].mean() == pytest.approx(Y_NEW.mean(), abs=0.02)
    assert model.predict(X_NEW).mean() == pytest.approx(0.1, abs=0.02)


def test_validation_rows_with_one_cost_are_still_ranked_in_money():
    amount = np.random.default_rng(0).lognormal(2.5, 1, len(Y))
    model = TailoredClassifier(trees(), fp=3, budget=0.05, loss=LOG_LOSS)
    model.fit(X, Y, fn=amount, X_val=X_NEW, y_val=Y_NEW, fn_val=20)
    assert model.predict(X_NEW, fn=20).mean() == pytest.approx(0.05, abs=0.005)


def test_a_score_with_tied_rows_depends_on_neither_their_order_nor_weights_of_one():
    model = TailoredClassifier(trees(max_depth=1), budget=0.1, random_state=0).fit(X, Y)
    order = np.argsort(Y)
    scores = [model.score(X[o], Y[o]) for o in (order, order[::-1])]
    assert_allclose([*scores, model.score(X, Y, np.ones(len(Y)))], model.score(X, Y))


def test_probabilities_that_round_to_one_are_not_flagged_beyond_the_budget():
    certain = KNeighborsClassifier(1).fit(X_NEW[:500], Y_NEW[:500])
    with pytest.raises(ValueError, match="No cutoff can meet budget"):
        TailoredClassifier(FrozenEstimator(certain), budget=0.05, calibrate=False).fit(X, Y)


def test_validation_rows_without_weights_count_one_each():
    model = KINDS["trees"](min_recall=0.9, loss=LOG_LOSS)
    model.fit(X, Y, WEIGHT, X_val=X_NEW, y_val=Y_NEW)
    assert rate("min_recall", model.predict(X_NEW)) == pytest.approx(0.9, abs=0.005)


def test_a_guarantee_that_ties_make_useless_warns():
    stump = FrozenEstimator(trees(n_estimators=1, max_depth=1).fit(X_NEW, Y_NEW))
    with pytest.warns(UserWarning, match="flags 100.0% of the positives"):
        TailoredClassifier(stump, min_recall=0.9, confidence=0.95).fit(X, Y)


def test_errors_name_the_setting_that_was_given():
    with pytest.raises(ValueError, match=r"such as 0\.95"):
        KINDS["frozen"](min_recall=0.9, confidence=0.05).fit(X, Y)
    with pytest.raises(ValueError, match="amounts as sample_weight"):
        KINDS["frozen"](min_recall=0.9).fit(X, Y, fn=WEIGHT)
    with pytest.raises(ValueError, match="groups has 2 different values"):
        KINDS["frozen"](budget=0.1).fit(X, Y, groups=np.arange(len(Y)) % 2)


@pytest.mark.filterwarnings("ignore:So many rows")
@pytest.mark.parametrize("tied", [0.101, 0.11, 0.14])
def test_a_tie_that_just_passes_the_budget_is_not_flagged(tied):
    level = np.repeat([2, 1, 0], [200, round(4000 * tied) - 200, 4000 - round(4000 * tied)])[
        :, None
    ]
    y = np.random.default_rng(0).random(4000) < 0.1 + 0.4 * level[:, 0]
    assert KINDS["trees"](budget=0.1).fit(level, y).predict(level).mean() == 0.05
