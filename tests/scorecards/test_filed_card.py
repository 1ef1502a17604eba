"""A card as JSON, as a page, and as it was stored by earlier releases."""

import json
import pickle
import re
from functools import cache
from html.parser import HTMLParser
from random import Random
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from card_support import ACTIONS, LOG_LOSS, X, Y, applicants, fitted, lines_of, short_card
from hypothesis import given, settings
from hypothesis import strategies as st
from lightgbm import LGBMClassifier
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import roc_auc_score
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
    "actions": lambda: scorecard(fitted()).scaled(actions=ACTIONS | {"ask": (90, 90)}),
    "labels": lambda: scorecard(short_card(pos_label="b").fit(X, np.where(Y, "b", "g"))).scaled(),
    "lightgbm": lambda: scorecard(LGBMClassifier(verbose=-1, n_jobs=1, **STUMPS).fit(X, Y)),
    "xgboost": lambda: scorecard(
        XGBClassifier(enable_categorical=True, **STUMPS).fit(X, Y), reference=X, y=Y
    ),
}


@cache
def filed(kind):
    return CARDS[kind]().to_json()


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

    page = (ROOT / "docs" / "reference.md").read_text()
    listed = set(keys(json.loads(CARDS["actions"]().to_json())))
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
        (r'"value": "x <= ', '"value": "x < ', "does not say"),
        (r'"value": "x <= ', '"value": "x > ', "does not say"),
        (r'"value": "x > [^"]+', '"value": "any number', "does not say"),
        (r'"value": "missing"', '"value": "any other"', "does not say"),
        (r'"value": "x = -999"', '"value": "x = -99"', "does not say"),
        (r'"points": ', '"points": 7, "points": ', "same key twice"),
        (r'"odds": [\d.]+', '"odds": NaN', "not a finite number"),
        (r'"base": ', '"base": ' + "9" * 400, "too large"),
        (r'"base": ', '"base": 9999999999', "too large"),
        (r'"n_features": ', '"n_features": 999999', "1,000,000 columns"),
        (r"^{", '{"x": ' + "[" * 25 + "]" * 25 + ",", "nested more than 20"),
        (r"^", "[" * 100_000, "damaged"),
        (r"^", " " * 20_000_000, "20,000,000 bytes"),
    ],
    ids=lambda text: text[:20],
)
def test_damaged_json_is_named(old, new, message):
    text, count = re.subn(old, new, filed("scaled"), count=1)
    assert count == 1
    with pytest.raises(ValueError, match=message):
        Scorecard.from_json(text)


def test_an_edited_file_shows_only_the_figures_that_still_hold():
    def edited(old, new):
        return Scorecard.from_json(re.sub(old, new, filed("scaled")))

    card = Scorecard.from_json(filed("scaled"))
    marked = edited('"pass_mark": 5', '"pass_mark": 4')
    assert marked.changed is None
    assert marked.bands().equals(card.bands())
    for other in (edited('"base": 5', '"base": 6'), edited('"pdo": 20', '"pdo": 40')):
        assert other.changed is None
        assert "Gini" not in repr(other)
        assert other.to_frame().share.equals(card.to_frame().share)
        with pytest.raises(ValueError, match="was edited"):
            other.bands()
    document = json.loads(filed("scaled"))
    first, second = document["features"][0]["rows"][:2]
    first |= {"high": 19, "value": "x <= 19"}
    second |= {"low": 19, "value": f"19 < x <= {second['high']:g}"}
    table = Scorecard.from_json(json.dumps(document)).to_frame()
    figures = table[["share", "positive_rate", "n_rows"]]
    assert_array_equal(figures.isna().all(axis=1), table.feature == "age")


def places_in(value, path=()):
    """Yield the path to every value in a JSON document."""
    pairs = value.items() if isinstance(value, dict) else enumerate(value)
    for key, each in pairs:
        yield (*path, key)
        if isinstance(each, dict | list):
            yield from places_in(each, (*path, key))


EDITS = [None, True, 0, -1, 3, 0.5, 10**30, 1e308, "", "inf", "own", "x <= 1", [], [[]], {}, ...]


@settings(max_examples=300)
@given(st.sampled_from(["actions", "short", "xgboost"]), st.integers(0, 10**6))
def test_a_file_with_a_random_edit_loads_rightly_or_is_refused(kind, seed):
    random = Random(seed)
    parent = document = json.loads(filed(kind))
    *path, key = random.choice(list(places_in(document)))
    for step in path:
        parent = parent[step]
    parent[key] = random.choice(EDITS)
    if parent[key] is ...:
        del parent[key]
    rows = NEW[:6]
    try:
        card = Scorecard.from_json(json.dumps(document))
        totals = card.total(rows)
    except ValueError:
        return
    expected = np.full(len(rows), document["base"], float)
    for feature in document["features"]:
        table = [
            SimpleNamespace(feature=0, categories=row.get("categories"), **by_hand(row))
            for row in feature["rows"]
        ]
        expected += [lines_of(table, 0, value)[0].points for value in rows[feature["name"]]]
    assert_allclose(totals, expected)
    assert repr(Scorecard.from_json(card.to_json())) == repr(card)


def by_hand(row):
    ends = {key: float(row.get(key) or 0) for key in ("low", "high")}
    return {"kind": row["kind"], "points": row["points"]} | ends


def test_a_file_reads_its_own_odd_rows():
    kind = X.home.cat.codes.to_numpy()
    short = {"loss": LOG_LOSS, "categorical_features": ["c"]}
    for values, model in [
        ([-999, 1, 2, 3], ScorecardClassifier(special_codes=[-999], **short)),
        (["Code 99", *"abc"], ScorecardClassifier(special_codes=["code 99"], **short)),
        ([-np.inf, -2, -1e-36, 3], LGBMClassifier(verbose=-1, n_jobs=1, **STUMPS)),
        ([-0.1, 0, 1e30, 0.3], XGBClassifier(missing=0, **STUMPS)),
    ]:
        rows = pd.DataFrame({"c": np.array(values)[kind]})
        card = scorecard(model.fit(rows, Y))
        assert_array_equal(Scorecard.from_json(card.to_json()).total(rows), card.total(rows))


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
    assert html.text.count("income") == 1
    assert len(printed.splitlines()) < 60
    for page in (printed, html.text):
        assert f"below {card.pass_mark}" in page
        assert "observed odds" in page
        assert f"Gini is {2 * roc_auc_score(Y, -card.total(rows)) - 1:.3f}" in page
        assert "<script>$a$" in page
        for line in card.to_frame().query("share > 0").itertuples():
            figures = [
                f"{line.points:+}" if line.points else "0",
                f"{line.n_rows:,}",
                f"{line.share:.1%}",
            ]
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
