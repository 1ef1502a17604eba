"""A model developer's ordinary work gives one result, whatever reader typed the columns."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from boostloss import Scorecard, ScorecardClassifier, scorecard


def loans(n_rows=3000):
    random = np.random.default_rng(0)
    X = pd.DataFrame({"ratio": random.normal(size=n_rows), "term": random.integers(1, 20, n_rows)})
    X["arrears"] = random.random(n_rows) < 0.3
    return X, (random.random(n_rows) < expit(X.ratio + X.term / 10 + X.arrears - 4)).to_numpy(int)


def card_of(X, y, **settings):
    return scorecard(ScorecardClassifier(**{"fp": 1, "fn": 5} | settings).fit(X, y))


@pytest.mark.parametrize("kind", ["dict", "card", "monotone"])
def test_edges_and_directions_read_numbers_from_any_reader(kind):
    X, y = loans()
    card = card_of(X, y)
    monotone = {"arrears": 1, "term": 1}
    settings = {"dict": {"bins": card.bins}, "card": {"bins": card}}.get(
        kind, {"monotone": monotone}
    )
    text = X.assign(arrears=np.where(X.arrears, " Yes", "no"), term=X.term.map("{:03d}".format))
    expected = card_of(X, y, **settings).total(X)
    for rows in [text] if kind == "monotone" else [text, text.astype({"term": "category"})]:
        np.testing.assert_array_equal(card_of(rows, y, **settings).total(X), expected)


def test_a_dropped_column_need_not_be_readable():
    X, y = loans()
    X["bureau"] = (X.ratio * 50).round().astype(object).mask(X.term > 17, "NOHIT")
    X["applied"] = pd.date_range("2020", periods=len(X))
    bins = {"ratio": [0.0], "term": [10.0]}
    model = ScorecardClassifier(bins=bins, max_features=2).fit(X, y)
    assert scorecard(model).bins == bins
    assert "max_features=2 kept off splits of 'arrears'" in str(model.report_)
    for settings in ({"bins": bins}, {"bins": {"bureau": "auto"}, "max_features": 1}):
        with pytest.raises(ValueError, match="holds 'NOHIT'"):
            card_of(X, y, **settings)


def with_rare_grade(n_rows, n_bad):
    """Grade G has so many rows, beside rare grades that are safe and too small to name."""
    X, y = loans()
    grade = np.resize(np.array(["A", "B"], object), len(X))
    grade[:n_rows] = "G"
    grade[100:250] = [f"small {k // 5}" for k in range(150)]
    y[:n_rows] = np.arange(n_rows) < n_bad
    y[100:250] &= np.arange(150) % 2
    return X.assign(grade=grade), y


@pytest.mark.parametrize(("n_rows", "n_bad"), [(14, 11), (25, 18)])
def test_a_clearly_risky_rare_category_is_not_hidden_by_its_neighbours(n_rows, n_bad):
    X, y = with_rare_grade(n_rows, n_bad)
    card = card_of(X, y)
    risky, usual, new = card.total(X.iloc[[0, 0, 0]].assign(grade=["G", "A", "never seen"]))
    assert risky > usual + 2
    assert risky > new + 2
    assert "small" not in card.to_json()
    assert card_of(X, y, bins=card.bins).bins == card.bins
    np.testing.assert_array_equal(Scorecard.from_json(card.to_json()).total(X), card.total(X))


@pytest.mark.parametrize(
    ("n_rows", "n_bad", "settings"), [(9, 9, {}), (14, 4, {}), (14, 11, {"min_bin_share": 0.05})]
)
def test_a_rare_category_needs_rows_evidence_and_the_default_floor(n_rows, n_bad, settings):
    X, y = with_rare_grade(n_rows, n_bad)
    card = card_of(X, y, bins={"grade": "auto"}, **settings)
    assert "special" not in set(card.to_frame().kind)


def test_the_outcomes_behind_a_guarantee_choose_no_bin():
    X, y = with_rare_grade(14, 11)
    model = ScorecardClassifier(min_recall=0.8, confidence=0.9, bins={"grade": "auto"}).fit(X, y)
    assert "special" not in set(scorecard(model).to_frame().kind)


def test_a_month_with_a_blank_cost_is_validated_without_prices():
    X, y = loans()
    card = card_of(X, y, fn="term")
    later = X.assign(term=X.term.mask(X.index == 7))
    with pytest.warns(UserWarning, match="not priced.*'term'.*position 7"):
        check = card.validate(later, y)
    assert check.gini == pytest.approx(card.validate(X, y).gini, abs=0.01)
    assert check.pass_marks().cost.isna().all()
    with pytest.raises(ValueError, match="position 7"):
        card.validate(later, y, fp=1, fn="term")
