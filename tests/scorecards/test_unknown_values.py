"""A card does not pass what it cannot read, and gives rare values what their evidence supports."""

import numpy as np
import pandas as pd
import pytest
from card_support import ACTIONS, LOG_LOSS, X, Y, applicants, fitted, short_card
from lightgbm import LGBMClassifier
from numpy.testing import assert_array_equal
from scipy.special import logit
from sklearn.frozen import FrozenEstimator

from boostloss import Scorecard, ScorecardClassifier, TailoredClassifier, scorecard

EMPTY = pd.DataFrame({name: [np.nan] * 2 for name in X}).assign(home=[None, "tent"])


@pytest.mark.parametrize("has_missing", [False, True])
def test_a_row_of_which_nothing_is_known_is_flagged(has_missing):
    rows = X.mask(np.random.default_rng(0).random(X.shape) < 0.1 * has_missing)
    model = short_card(cutoff=0.5).fit(rows, Y)
    card = scorecard(model)
    assert (card.total(EMPTY) < card.threshold).all()
    assert model.predict(EMPTY).all()
    for each in (card, card.scaled(), Scorecard.from_json(card.scaled().to_json())):
        assert list(each.flag(pd.concat([EMPTY, EMPTY.assign(age=70)]))) == [1, 1, 0, 0]
    lenient = {"approve": (0, 3), "review": (1, 2), "decline": (9, 0)}
    assert list(card.scaled(actions=lenient).decide(EMPTY)) == ["review"] * 2


def test_empty_rows_that_were_common_in_training_go_by_their_points():
    rows = pd.DataFrame({"arrears": X.used.where(X.used > 0.7)})
    card = scorecard(ScorecardClassifier(loss=LOG_LOSS, cutoff=0.2).fit(rows, Y)).scaled()
    assert_array_equal(card.flag(rows), rows.arrears.notna())


@pytest.mark.parametrize("change", [{"used": np.nan}, {"income": None}, {"home": "tent"}], ids=str)
def test_a_large_batch_that_suddenly_lacks_a_feature_warns_and_scores(change):
    card, rows = scorecard(fitted()).scaled(actions=ACTIONS), X[:1000].assign(**change)
    for call in (card.total, card.flag, card.decide, fitted().predict_proba):
        with pytest.warns(UserWarning, match=f"'{next(iter(change))}' is missing.*100% of these"):
            whole = call(rows)
        assert_array_equal(call(rows[:150]), whole[:150])


def test_a_feature_that_was_mostly_missing_may_stay_so():
    rows = X.assign(used=X.used.where(X.used > 0.9))
    card = scorecard(short_card().fit(rows, Y))
    card.total(rows[:500])
    with pytest.warns(UserWarning, match="against 90% before"):
        card.total(rows.assign(used=np.nan))


@pytest.mark.filterwarnings("ignore:X has missing values or unseen")
def test_a_booster_that_knows_no_rows_warns_of_such_a_batch_too():
    card = scorecard(LGBMClassifier(max_depth=1, verbose=-1, n_jobs=1).fit(X, Y))
    for change in ({"used": np.nan}, {"home": "tent"}):
        with pytest.warns(UserWarning, match="is missing, or holds a category"):
            card.total(X.assign(**change))


def test_a_special_code_that_was_not_learnt_is_unknown():
    rows = X[["age", "used"]].mask(X.index.to_series() < 5, -999, axis=0)
    card = scorecard(ScorecardClassifier(cutoff=0.5, special_codes=[-999]).fit(rows, Y)).scaled()
    outage = 0 * rows - 999
    assert card.total(outage[:1]) > card.pass_mark
    assert card.flag(outage[:1])
    with pytest.warns(UserWarning, match="in 100% of these"):
        card.flag(outage)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("USD " + X.age.astype(str), "row 0 holds 'USD"),
        ((2020 - X.age).astype(str) + "-05-01", "Convert dates"),
    ],
)
def test_a_quantity_held_as_text_does_not_vanish(text, cause):
    with pytest.raises(ValueError, match=cause):
        short_card().fit(X.assign(age=text), Y)


def test_the_report_names_a_column_whose_values_are_all_rare():
    model = short_card().fit(X.assign(name=[f"person {number}" for number in X.index]), Y)
    assert "Most values of 'name' are too rare" in str(model.report_)


def test_one_row_as_a_dict_is_named_and_no_rows_get_no_totals():
    card = scorecard(fitted())
    with pytest.raises(ValueError, match="one row as a dict"):
        card.total(X.iloc[0].to_dict())
    assert card.total(X[:0]).shape == (0,)


def test_score_and_a_frozen_card_flag_empty_rows_as_predict_does():
    rows = pd.concat([EMPTY.astype({"home": object}), X[:50].astype({"home": object})])
    y = Y[: len(rows)]
    model = short_card(fp=7, fn=3).fit(X, Y)
    frozen = TailoredClassifier(FrozenEstimator(model), fp=7, fn=3).fit(*applicants(seed=3))
    for each in (model, frozen):
        flagged = each.predict(rows)
        assert flagged[:2].all()
        assert_array_equal(scorecard(each).flag(rows), flagged)
        assert -each.score(rows, y) == pytest.approx(np.mean(np.where(flagged, 7 - 7 * y, 3 * y)))


def points_of_rare_rows(kind, size, n_positive):
    """Add so many rare rows to two common groups, of which 5% are positive on average."""
    y = np.concatenate([np.arange(2000) < 60, np.arange(2000) < 140, np.arange(size) < n_positive])
    rare = {
        "missing": [None] * size,
        "special": ["refused"] * size,
        "other": [f"person {number}" for number in range(size)],
        "named": [f"person {number % 2}" for number in range(size)],
    }
    rows = pd.DataFrame({"job": ["clerk"] * 2000 + ["cook"] * 2000 + rare[kind]})
    codes = ["refused"] if kind == "special" else None
    card = scorecard(ScorecardClassifier(special_codes=codes).fit(rows, y))
    assert "person" not in card.to_json()
    return card.total(rows[-1:]).item() - card.base


@pytest.mark.parametrize("kind", ["missing", "special", "other", "named"])
def test_rare_rows_get_the_points_that_their_evidence_supports(kind):
    for size, n_positive in [(1, 1), (5, 0), (14, 1), (24, 0), (28, 2)]:
        assert points_of_rare_rows(kind, size, n_positive) == 0
    own_rate = logit(12 / 26) - logit(0.05)
    assert 0.7 * own_rate < points_of_rare_rows(kind, 26, 12) < own_rate


def test_points_grow_with_the_evidence_without_a_cliff():
    by_positives = [points_of_rare_rows("other", 20, n_positive) for n_positive in range(1, 12)]
    assert (np.diff(by_positives) >= 0).all()
    by_size = [points_of_rare_rows("missing", size, 8) for size in range(27, 44, 2)]
    assert min(by_size) > 0.8
    assert np.abs(np.diff(by_size)).max() < 0.12
