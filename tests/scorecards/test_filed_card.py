"""A card as JSON, as a page, and as it was stored by earlier releases."""

import json
import pickle
import re
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import polars as pl
import pytest
from card_support import LOG_LOSS, X, Y, applicants, fitted, short_card
from lightgbm import LGBMClassifier
from numpy.testing import assert_allclose, assert_array_equal
from support import DATA, ROOT
from xgboost import XGBClassifier

from boostloss import Scorecard, ScorecardClassifier, TailoredLinearClassifier, scorecard

pytestmark = pytest.mark.filterwarnings("ignore:X has missing values or unseen categories")

NEW = applicants(300, seed=1)[0].astype({"home": object})
NEW.loc[:1, ["home", "used"]] = [["tent", np.nan], [None, np.inf]]
STUMPS = {"max_depth": 1, "n_estimators": 20}
CARDS = {
    "short": lambda: scorecard(fitted()),
    "scaled": lambda: scorecard(fitted()).scaled(),
    "labels": lambda: scorecard(short_card(pos_label="b").fit(X, np.where(Y, "b", "g"))).scaled(),
    "lightgbm": lambda: scorecard(LGBMClassifier(verbose=-1, n_jobs=1, **STUMPS).fit(X, Y)),
    "xgboost": lambda: scorecard(
        XGBClassifier(enable_categorical=True, **STUMPS).fit(X, Y), reference=X, y=Y
    ),
}


def refuse(constant):
    raise AssertionError(f"{constant} is not JSON.")


@pytest.mark.parametrize("kind", CARDS)
def test_json_gives_the_same_card(kind):
    card = CARDS[kind]()
    text = card.to_json()
    json.loads(text, parse_constant=refuse)
    loaded = Scorecard.from_json(text.encode())
    assert_array_equal(loaded.total(NEW), card.total(NEW))
    pd.testing.assert_frame_equal(loaded.reasons(NEW), card.reasons(NEW))
    pd.testing.assert_frame_equal(loaded.to_frame(), card.to_frame())
    assert (repr(loaded), loaded.to_json()) == (repr(card), text)
    assert loaded.to_sql("t") == card.to_sql("t")
    assert text.count('"points"') == len(re.findall('^.*"points".*$', text, re.MULTILINE))


def test_json_holds_a_linear_card_and_one_without_a_threshold():
    rows = X[["age", "used"]]
    linear = scorecard(TailoredLinearClassifier(LOG_LOSS).fit(rows, Y))
    assert Scorecard.from_json(linear.to_json()).reasons(rows).equals(linear.reasons(rows))
    by_row = scorecard(short_card().fit(X, Y, fp=1, fn=X.age))
    assert Scorecard.from_json(by_row.to_json()).threshold is None


def test_json_leaves_out_the_categories_that_the_card_does_not_use():
    rows = X.drop(columns="home").assign(name=[f"Person {number}" for number in X.index])
    card = scorecard(short_card().fit(rows, Y))
    assert "Person" not in card.to_json()
    loaded = Scorecard.from_json(card.to_json())
    for form in (rows, pl.from_pandas(rows), rows.astype({"name": "category"}), rows.to_numpy()):
        assert_array_equal(loaded.total(form), card.total(rows))
    assert rows.name[0] == "Person 0"


def test_the_manual_lists_every_key():
    def keys(value):
        if isinstance(value, dict):
            yield from value
            value = list(value.values())
        for each in value if isinstance(value, list) else ():
            yield from keys(each)

    page = (ROOT / "docs" / "shipping-a-card.md").read_text()
    listed = set(keys(json.loads(CARDS["scaled"]().to_json())))
    assert [key for key in listed if f"`{key}`" not in page] == []


def test_a_committees_change_to_the_points_takes_effect():
    card = CARDS["scaled"]()
    document = json.loads(card.to_json())
    document["features"][0]["rows"][0]["points"] += 5
    high = document["features"][0]["rows"][0]["high"]
    changed = Scorecard.from_json(json.dumps(document))
    assert_array_equal(changed.total(X) - card.total(X), 5 * (X.age <= high))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"scorecard_format": 1', '"scorecard_format": 2', "Upgrade"),
        ('"base"', '"bass"', "lacks the key 'base'"),
        (r'("points": -?\d+)', r"\1.5", "not a whole number"),
        (r'(-inf", "high": )', r"\g<1>1", "overlap or leave a gap"),
        (r'"value": "x <= (\d)', r'"value": "x <= 1\1', "does not say"),
        (r'"categories": \["', '"categories": ["x', "not all among"),
        (r'"position": 0', '"position": 1', "not among the inputs"),
        (r'"kind": "missing"', '"kind": "range"', "not for missing"),
        (r'"inputs"(.|\n)*', "", "damaged"),
    ],
)
def test_damaged_json_is_named(old, new, message):
    text, count = re.subn(old, new, CARDS["scaled"]().to_json(), count=1)
    assert count == 1
    with pytest.raises(ValueError, match=message):
        Scorecard.from_json(text)


class Cells(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data


def test_the_page_holds_the_whole_card_and_its_text_stays_text():
    rows = X.rename(columns={"age": "<script>$a$"})
    card = scorecard(short_card(cutoff=0.2, monotone={"used": 1}).fit(rows, Y)).scaled()
    printed, html = repr(card), Cells(card._repr_html_())
    assert "script" not in html.tags
    assert len(printed.splitlines()) < 60
    for page in (printed, html.text):
        assert f"below {card.pass_mark}" in page
        assert "observed odds" in page
        assert "<script>$a$" in page
        for line in card.to_frame().query("share > 0").itertuples():
            figures = [f"{line.points:+}" if line.points else "0", f"{line.share:.1%}"]
            figures = [line.value, *figures, f"{line.positive_rate:.1%}"]
            assert re.search(r"\s*".join(map(re.escape, figures)), page)


def test_the_plot_shows_points_shares_and_the_pass_mark():
    plt = pytest.importorskip("matplotlib.pyplot")
    from boostloss import plots

    card = CARDS["scaled"]()
    table, ax = card.to_frame()[1:], plots.plot_scorecard(card)
    assert_allclose([bar.get_width() for bar in ax.patches], table.points)
    assert {f"{share:.1%}" for share in table.share} <= {text.get_text() for text in ax.texts}
    assert f"pass mark {card.pass_mark}" in ax.get_title()
    plt.close(ax.figure)


@pytest.mark.parametrize("kind", [np.str_, np.int64])
def test_numpys_scalars_are_written_as_plain_values(kind):
    rows = pd.DataFrame({"home": pd.Series(list(map(kind, X.home.cat.codes)), dtype=object)})
    card = scorecard(ScorecardClassifier(loss=LOG_LOSS, categorical_features=[0]).fit(rows, Y))
    assert "np." not in repr(card) + card.to_sql("t")
    assert_array_equal(Scorecard.from_json(card.to_json()).total(rows), card.total(rows))


@pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.InconsistentVersionWarning", "ignore:numpy.core:DeprecationWarning"
)
def test_stored_cards_open_and_score_as_they_did():
    folder = DATA / "cards1"
    known = json.loads((folder / "expected.json").read_text())
    rows = pd.DataFrame(known["rows"])
    model, card = pickle.loads((folder / "short_card.pickle").read_bytes())
    assert isinstance(model, ScorecardClassifier)
    assert_allclose(model.predict_proba(rows)[:, 0], known["probability"])
    assert repr(model.report_) == known["report"]
    from_json = Scorecard.from_json((folder / "card.json").read_bytes())
    for each in (card, from_json, scorecard(model).scaled()):
        assert each.total(rows).tolist() == known["totals"]
        assert each.flag(rows).tolist() == known["flags"]
