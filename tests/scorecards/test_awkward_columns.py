"""Columns whose names, types or codes could be misread."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from card_support import LOG_LOSS, X, Y, fitted, short_card
from numpy.testing import assert_array_equal
from test_scorecard import stumps

from boostloss import Scorecard, TailoredClassifier, scorecard


@pytest.mark.parametrize("names", [[1, 2, 3, 4, 5, 6], [4, 3, 2, 1, 0, 5]])
def test_columns_named_by_other_numbers_than_their_positions(names):
    text = X.astype({"home": object})
    renamed = text.set_axis(names, axis=1)
    plain, model = (short_card(special_codes=None).fit(each, Y) for each in (text, renamed))
    assert_array_equal(model.decision_function(renamed), plain.decision_function(text))


def test_a_cards_settings_take_an_integer_as_a_name_before_a_position():
    rows = X[["age", "used"]].set_axis([1, 7], axis=1)
    for key in (1, "1", 0):
        card = scorecard(short_card(special_codes=None, monotone={key: -1}).fit(rows, Y))
        assert set(card.to_frame().dropna(subset="constraint").feature) == {"1"}


def test_catboosts_cat_features_take_an_integer_as_a_position():
    rows = X[["age", "home"]].astype({"home": str}).set_axis([1, 0], axis=1)
    model = TailoredClassifier(stumps("catboost", cat_features=[1]), loss=LOG_LOSS).fit(rows, Y)
    assert set(scorecard(model).to_frame().query("kind == 'categories'").feature) == {"0"}
    with pytest.raises(ValueError, match="cat_features names 2, which is not a column of X"):
        TailoredClassifier(stumps("catboost", cat_features=[2])).fit(rows, Y)


@pytest.mark.parametrize("code", [99_999_999, -999.9])
@pytest.mark.parametrize("fitted_in", [np.float32, np.float64])
def test_a_special_code_is_found_in_either_precision(code, fitted_in):
    months = X[["months"]].replace(-999, code)
    card = scorecard(short_card(special_codes=[code]).fit(months.astype(fitted_in), Y))
    special = card.base + card.to_frame().query("kind == 'special'").points.item()
    for each in (card, Scorecard.from_json(card.to_json())):
        for dtype in (np.float32, np.float64):
            row = pd.DataFrame({"months": np.array([code], dtype)})
            assert each.total(row) == pytest.approx(special)


def test_special_codes_that_single_precision_merges():
    codes = [99_999_998, 99_999_999]
    months = X[["months"]].replace({-999: codes[0], 0: codes[1]})
    table = scorecard(short_card(special_codes=codes).fit(months, Y)).to_frame()
    shares = [np.mean(months == code) for code in codes]
    assert table.query("kind == 'special'").share.tolist() == pytest.approx(shares)
    with pytest.raises(ValueError, match="In single precision"):
        short_card(special_codes=codes).fit(months.astype(np.float32), Y)


def test_numbers_held_as_text_warn_unless_they_are_listed_as_categories():
    text = X.assign(used=X.used.round(3).astype(str))
    with pytest.warns(UserWarning, match="'used' holds numbers as text"):
        short_card().fit(text, Y)
    short_card(categorical_features=["used"]).fit(text, Y)


def test_sql_refuses_columns_that_differ_only_in_case():
    card = scorecard(short_card().fit(X.rename(columns={"noise": "AGE"}), Y))
    with pytest.raises(ValueError, match="only in case"):
        card.to_sql("applicants", dialect="duckdb")


def test_a_scaled_card_holds_no_text_of_columns_that_are_not_on_it():
    named = X.assign(name=[f"person {k}" for k in range(len(X))])
    card = scorecard(short_card().fit(named, Y)).scaled()
    assert b"person" not in pickle.dumps(card)
    assert_array_equal(card.total(named), scorecard(short_card().fit(X, Y)).scaled().total(X))


def test_one_row_as_a_series_is_told_how_to_pass_it():
    with pytest.raises(ValueError, match=r"X\.iloc\[\[0\]\]"):
        scorecard(short_card().fit(X.astype({"home": object}), Y)).total(X.iloc[0])


def test_an_edited_file_cannot_count_a_feature_twice_or_claim_a_trend_that_it_lacks():
    document = json.loads(scorecard(short_card(monotone={"age": -1}).fit(X, Y)).to_json())
    document["features"][0]["rows"][0]["points"] = -9.0
    age = Scorecard.from_json(json.dumps(document)).to_frame().query("feature == 'age'")
    assert age.trend.isna().all()
    assert age.constraint.isna().all()
    document = json.loads(scorecard(fitted()).to_json())
    document["features"].append(document["features"][0])
    with pytest.raises(ValueError, match="listed twice"):
        Scorecard.from_json(json.dumps(document))
