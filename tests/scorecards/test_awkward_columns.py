"""Columns whose names, types or codes could be misread."""

import json
import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
from card_support import LOG_LOSS, X, Y, fitted, short_card
from numpy.testing import assert_allclose, assert_array_equal
from test_scorecard import stumps

from boostloss import Scorecard, ScorecardClassifier, TailoredClassifier, scorecard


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


@pytest.mark.parametrize("form", [pd.DataFrame, pl.from_pandas, np.asarray])
def test_numbers_held_as_text_give_the_same_card(form):
    numbers = X[["income", "used"]]
    text = numbers.map(lambda each: f" {each!r}").mask(numbers.isna(), "?")
    model = ScorecardClassifier(loss=LOG_LOSS).fit(form(text), Y)
    expected = scorecard(ScorecardClassifier(loss=LOG_LOSS).fit(numbers, Y))
    assert_array_equal(scorecard(model).total(form(text)), expected.total(numbers))
    assert_array_equal(expected.total(form(text)), expected.total(numbers))


@pytest.mark.parametrize("form", ["{},5", "1,{:03}", "${}", "{} %", "{} months", "({})"])
def test_a_quantity_that_cannot_be_read_is_refused_with_its_cell(form):
    rows = pd.DataFrame({"age": ["20", *map(form.format, X.age[1:])]})
    with pytest.raises(ValueError, match=rf"'age'.*row 1 holds '{re.escape(rows.age[1])}'"):
        ScorecardClassifier().fit(rows, Y)
    with pytest.raises(ValueError, match=r"'age'.*row 1 holds") as caught:
        scorecard(fitted()).total(X.assign(age=rows.age))
    assert "categor" not in str(caught.value)
    listed = ScorecardClassifier(loss=LOG_LOSS, categorical_features=["age"]).fit(rows, Y)
    assert "categories" in set(scorecard(listed).to_frame().kind)


@pytest.mark.parametrize("names", [["0", "1", "2", "3+"], ["01", "02", "03", "04"]])
def test_codes_that_look_like_numbers_stay_categories(names):
    rows = pd.DataFrame({"home": np.array(names)[X.home.cat.codes]})
    table = scorecard(ScorecardClassifier(loss=LOG_LOSS).fit(rows, Y)).to_frame()
    assert sorted(table.categories.dropna().sum()) == names


def test_columns_are_found_by_name():
    card = scorecard(fitted())
    shuffled = X.drop(columns="noise").iloc[:, ::-1].assign(when=pd.Timestamp("2020-01-01"))
    shouted = X.rename(columns=lambda name: f"{name.upper()} ")
    for rows in (shuffled, pl.from_pandas(shuffled), shouted):
        assert_array_equal(card.total(rows), card.total(X))
    with pytest.raises(ValueError, match="no column named 'used'"):
        card.total(X.drop(columns="used"))
    unnamed = scorecard(ScorecardClassifier(loss=LOG_LOSS).fit(X[["age", "used"]].to_numpy(), Y))
    named = pd.DataFrame({"x1": X.used, "id": 0, "x0": X.age})
    assert_array_equal(unnamed.total(named), unnamed.total(X[["age", "used"]]))


def test_another_training_column_does_not_stand_in_for_a_feature():
    rows = X.rename(columns={"noise": "AGE"})
    with pytest.raises(ValueError, match="no column named 'age'"):
        scorecard(short_card().fit(rows, Y)).total(rows.drop(columns="age"))


def test_categories_are_found_whatever_their_case_and_spaces():
    dirty = X.assign(home=np.where(X.noise > 1, X.home.str.upper() + " ", X.home.astype(str)))
    assert_array_equal(scorecard(fitted()).total(dirty), scorecard(fitted()).total(X))
    with pytest.warns(UserWarning, match="'home'.*'own', 'OWN '.*count as one"):
        model = short_card(fp=1, fn=4).fit(dirty, Y)
    assert repr(scorecard(model)) == repr(scorecard(fitted()))


def test_stray_spaces_in_training_need_no_warning():
    padded = X.assign(home=np.where(X.noise > 1, X.home.astype(str) + " ", X.home.astype(str)))
    assert repr(scorecard(short_card(fp=1, fn=4).fit(padded, Y))) == repr(scorecard(fitted()))


def test_two_real_categories_that_differ_only_in_case_stay_apart():
    rows = X.assign(home=X.home.cat.rename_categories({"own": "a", "boat": "A"}))
    with pytest.warns(UserWarning, match="'a', 'A'.*stay apart"):
        card = scorecard(short_card().fit(rows, Y))
    assert_allclose(card.total(rows), scorecard(fitted()).total(X))


def test_nan_among_polars_codes_is_a_missing_value():
    rows = pl.DataFrame({"home": np.where(X.used > 0.8, np.nan, X.home.cat.codes)})
    model = ScorecardClassifier(loss=LOG_LOSS, categorical_features=["home"]).fit(rows, Y)
    assert scorecard(model).to_frame().share.iloc[-1] == pytest.approx(np.mean(X.used > 0.8))


def test_short_decimals_score_alike_in_single_precision():
    rows = X[["used"]].round(1)
    card = scorecard(ScorecardClassifier(loss=LOG_LOSS).fit(rows, Y))
    assert_array_equal(card.total(rows.astype(np.float32)), card.total(rows))


def test_text_in_a_table_stays_text_in_a_spreadsheet():
    rows = pd.DataFrame({"=1+1": -X.age, "@used": X.used - 2, "+home": -1 - X.home.cat.codes})
    model = ScorecardClassifier(loss=LOG_LOSS, categorical_features=["+home"], pos_label="=bad")
    card = scorecard(model.fit(rows, np.where(Y, "=bad", "-good"))).scaled()
    for table in (card.to_frame(), card.reasons(rows), card.validate(rows).to_frame()):
        texts = {each for each in table.to_numpy().ravel() if isinstance(each, str)}
        assert "'=1+1" in texts
        assert not [each for each in texts if each.startswith(tuple("=+-@"))]


def test_sql_refuses_columns_that_differ_only_in_case():
    card = scorecard(short_card().fit(X.rename(columns={"noise": "AGE"}), Y))
    with pytest.raises(ValueError, match="only in case"):
        card.to_sql("applicants", dialect="duckdb")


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


@pytest.mark.parametrize("form", [pd.DataFrame, pl.from_pandas, np.asarray])
def test_a_special_code_may_be_text_among_numbers(form):
    numbers = X[["months", "used"]]
    text = numbers.assign(months=numbers.months.astype(str).replace("-999.0", "NOHIT"))
    expected = scorecard(short_card().fit(numbers, Y))
    card = scorecard(short_card(special_codes=["NOHIT"]).fit(form(text), Y))
    assert list(card.to_frame().query("kind == 'special'").value) == ["'NOHIT'"]
    for each in (card, Scorecard.from_json(card.to_json())):
        assert_allclose(each.total(form(text.replace("NOHIT", " nohit"))), expected.total(numbers))
    with pytest.raises(ValueError, match="holds 'THIN'"):
        card.total(form(text.replace("NOHIT", "THIN")))
    with pytest.raises(ValueError, match=r"holds 'NOHIT'.*special_codes"):
        short_card(special_codes=None).fit(form(text), Y)


@pytest.mark.parametrize("sign", [-1, 1])
@pytest.mark.parametrize(
    "finite", [X.age - 18, 0 * X.age, 1e308 * X.used], ids=["ages", "0", "huge"]
)
def test_infinity_is_an_ordinary_end_of_a_range(sign, finite):
    is_infinite = (Y == 1) & (X.noise > 0)
    rows = pd.DataFrame({"x": sign * np.where(is_infinite, np.inf, finite)})
    card = scorecard(ScorecardClassifier(max_splits=1).fit(rows, Y))
    assert_array_equal(card.flag(rows), is_infinite)
    assert np.isfinite(card.bins["x"]).all()


def test_the_report_says_which_text_was_read_as_numbers():
    rows = X.assign(age=X.age.astype(str))
    assert "The text in 'age' was read as numbers" in repr(short_card().fit(rows, Y).report_)
    assert "read as numbers" not in repr(fitted().report_)
    listed = short_card(categorical_features=["age"]).fit(rows, Y)
    assert "read as numbers" not in repr(listed.report_)
