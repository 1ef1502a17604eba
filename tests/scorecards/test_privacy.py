"""No pickle, file, query or page holds a single person's category or outcome."""

import pickle

import numpy as np
import pandas as pd
import pytest
from card_support import ACTIONS, LOG_LOSS, X, Y, applicants, fitted, short_card
from numpy.testing import assert_allclose, assert_array_equal
from test_scorecard import GAP, margin, stumps

from boostloss import TailoredClassifier, scorecard

PEOPLE = np.array([f"person {number}" for number in X.index])
EMPLOYED = X.assign(home=pd.Categorical(np.where(X.noise > 1, PEOPLE, X.home)))


def everything_written(card):
    texts = card.to_json(), repr(card), card._repr_html_(), card.to_frame().to_csv()
    return "".join([*texts, card.to_sql("t", top=0)]).encode() + pickle.dumps(card)


@pytest.mark.parametrize("dtype", ["category", object])
def test_a_short_card_names_no_one(dtype):
    rows = EMPLOYED.assign(email=PEOPLE).astype({"home": dtype, "email": dtype})
    model = short_card(loss="auto", cutoff=0.2).fit(rows, Y)
    assert b"person" not in pickle.dumps(model)
    for card in (scorecard(model), scorecard(model).scaled()):
        assert b"rent" in everything_written(card)
        assert b"person" not in everything_written(card)


def test_lightgbms_card_names_no_one_and_still_matches_it():
    model = stumps("lightgbm").fit(EMPLOYED, Y)
    card = scorecard(model)
    assert b"rent" in everything_written(card)
    assert b"person" not in everything_written(card)
    assert_allclose(card.log_odds(EMPLOYED), margin("lightgbm", model, EMPLOYED), atol=1e-9)


@pytest.mark.filterwarnings("ignore:The scale is off", "ignore:Whole points change")
@pytest.mark.filterwarnings("ignore:The odds that these scores promise cannot be checked")
@pytest.mark.parametrize("reference", [None, EMPLOYED], ids=["summary", "reference"])
def test_a_booster_that_learnt_single_people_is_only_written_down_scaled(reference):
    own = stumps("xgboost", min_child_weight=0, reg_lambda=0.01, max_cat_threshold=1000)
    model = (TailoredClassifier(own, loss=LOG_LOSS) if reference is None else own).fit(EMPLOYED, Y)
    card = scorecard(model, reference=reference)
    chance = 1 / (1 + np.exp(-card.log_odds(EMPLOYED)))
    assert_allclose(chance, model.predict_proba(EMPLOYED)[:, 1], atol=GAP["xgboost"])
    assert "person" not in repr(card) + card.to_frame().to_csv()
    for write in (card.to_json, lambda: card.to_sql("t"), lambda: pickle.dumps(card)):
        with pytest.raises(ValueError, match="would name single people"):
            write()
    assert b"person" not in everything_written(card.scaled())


def test_a_pickle_does_not_grow_with_the_rows():
    small, large = (
        len(pickle.dumps(short_card(max_splits=14).fit(*applicants(size))))
        for size in (2000, 20_000)
    )
    assert large < 1.1 * small


@pytest.mark.parametrize("scale", [(600, 50, 20), (500, 7.5, 40)])
def test_a_pickled_classifier_scales_as_it_did(scale):
    card = scorecard(pickle.loads(pickle.dumps(fitted()))).scaled(*scale)
    expected = scorecard(fitted()).scaled(*scale)
    assert (card.pass_mark, card.changed) == (expected.pass_mark, expected.changed)
    pd.testing.assert_frame_equal(card.to_frame(), expected.to_frame())
    pd.testing.assert_frame_equal(card.bands(), expected.bands(), rtol=1e-3)
    assert card.validate(X).psi == pytest.approx(0, abs=1e-12)


def test_a_pickled_classifier_keeps_its_bands_and_stability_with_actions():
    model = pickle.loads(pickle.dumps(fitted()))
    card, expected = (scorecard(each).scaled(actions=ACTIONS) for each in (model, fitted()))
    assert_array_equal(card.decide(X), expected.decide(X))
    assert card.validate(X).psi == pytest.approx(0, abs=1e-12)
    pd.testing.assert_frame_equal(card.bands(), scorecard(model).scaled().bands())
    assert "review or approve" in repr(card)


def test_a_pickled_card_shows_no_figures_that_it_cannot_know():
    model = pickle.loads(pickle.dumps(fitted()))
    for options in ({"pdo": 33}, {"pdo": 33, "actions": ACTIONS}):
        card, expected = (scorecard(each).scaled(**options) for each in (model, fitted()))
        assert_array_equal(card.total(X), expected.total(X))
        assert abs(card.pass_mark - expected.pass_mark) <= 1
        assert "observed odds" not in repr(card)
    model.cutoff_ = 0.5
    card = scorecard(model).scaled()
    assert card.changed is None
    assert np.mean(card.flag(X) != model.predict(X)) < 0.01


@pytest.mark.parametrize("n_missing", [1, 2, 9])
def test_no_rate_gives_a_few_rows_outcomes_away(n_missing):
    rows = X.assign(used=X.used.mask(X.index.isin(np.flatnonzero(Y)[:n_missing])))
    lines = scorecard(short_card().fit(rows, Y)).to_frame().query("feature == 'used'")
    assert lines.n_rows.iloc[-1] == n_missing
    assert np.isnan(lines.positive_rate.iloc[-1])
    by_subtraction = Y.sum() - (lines.n_rows * lines.positive_rate).sum()
    assert by_subtraction != pytest.approx(n_missing, abs=0.01)


def test_no_band_is_tiny():
    card = scorecard(fitted())
    model = short_card(cutoff=1 / (1 + np.exp(1e-9 - np.sort(card.total(X))[-3]))).fit(X, Y)
    points = scorecard(model).scaled()
    assert 0 < points.flag(X).sum() < 10
    assert points.bands().share.min() * len(X) >= 10
    assert "flag or pass" in repr(points)
