"""Bins that a committee gives are kept as they are, with points as an outside fit finds them."""

import json

import numpy as np
import pandas as pd
import pytest
from card_support import LOG_LOSS, X, Y, applicants, fitted, places_by_hand, short_card
from lightgbm import LGBMClassifier
from numpy.testing import assert_allclose
from sklearn.base import clone
from support import logistic_regression

from boostloss import BetaLoss, Scorecard, ScorecardClassifier, TailoredLinearClassifier, scorecard

BINS = {"age": [25, 40, 60], "home": [["OWN"], ["rent", "boat"]], "noise": "auto"}


def values(card, name):
    return list(card.to_frame().query("feature == @name").value)


@pytest.mark.parametrize("loss", [LOG_LOSS, BetaLoss(3, 12), "auto"], ids=str)
def test_given_bins_are_kept_and_count_towards_the_limits(loss):
    model = short_card(bins=BINS, loss=loss, cutoff=0.2, max_splits=8, max_features=4).fit(X, Y)
    card = scorecard(model)
    assert values(card, "age") == ["x <= 25", "25 < x <= 40", "40 < x <= 60", "x > 60", "missing"]
    assert values(card, "home") == ["'OWN'", "'rent', 'boat'", "any other", "missing"]
    assert set(card.to_frame().feature[1:]) == {"age", "home", "noise", "used"}
    assert card.to_frame().kind.isin(["range", "categories"]).sum() - 4 == model.n_splits_ == 8


def test_points_are_refitted_around_given_bins():
    card = scorecard(
        short_card(bins=BINS | {"home": [["own"], ["boat"]]}, monotone={"age": 0}).fit(X, Y)
    )
    design = pd.get_dummies(places_by_hand(card, X).astype(str))
    expected = logistic_regression(1e-6).fit(design, Y).decision_function(design)
    assert np.abs(card.log_odds(X) - expected).mean() < 0.08


def test_given_bins_turn_only_on_evidence_and_keep_their_rows_when_flat():
    def steps(**monotone):
        model = short_card(bins={"noise": np.arange(-3, 4) / 2}, monotone=monotone).fit(X, Y)
        return np.diff(scorecard(model).to_frame().query("feature == 'noise'").points[:-1])

    assert len(steps()) == 7
    assert steps().min() >= 0 or steps().max() <= 0
    assert steps(noise=0).min() < 0 < steps(noise=0).max()
    assert steps(noise=1).min() >= 0 >= steps(noise=-1).max()


def test_groups_make_a_column_of_numbers_categorical():
    rows = X.assign(home=X.home.cat.codes).to_numpy()
    model = ScorecardClassifier(loss=LOG_LOSS, bins={4: [[0, 2], [1, 3]]}).fit(rows, Y)
    assert values(scorecard(model), "x4")[:2] == ["0, 2", "1, 3"]


@pytest.mark.parametrize("kind", ["short", "filed", "booster"])
def test_an_earlier_card_keeps_all_its_rows_and_gets_new_points(kind):
    earlier = scorecard(short_card(monotone={"age": -1}).fit(X, Y))
    if kind == "filed":
        earlier = Scorecard.from_json(earlier.scaled().to_json())
    elif kind == "booster":
        earlier = scorecard(LGBMClassifier(max_depth=1, n_estimators=15, verbose=-1).fit(X, Y))
    rows, y = applicants(3000, seed=5)
    rows = rows.iloc[:, ::-1].assign(leak=y)
    card = scorecard(clone(ScorecardClassifier(bins=earlier, cutoff=0.2)).fit(rows, y))
    old, new = (each.to_frame().set_index(["feature", "value"]) for each in (earlier, card))
    assert sorted(old.index) == sorted(new.index)
    assert new.constraint.dropna().sort_index().equals(old.constraint.dropna().sort_index())
    assert_allclose(new.n_rows.groupby("feature").sum(), len(y))
    assert np.corrcoef(card.log_odds(X), earlier.log_odds(X))[0, 1] > 0.85


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"bins": {"agee": [30]}}, "bins names 'agee', which is not a column"),
        ({"bins": BINS, "max_splits": 4}, "needs 5 splits, but max_splits is 4"),
        ({"bins": BINS, "max_features": 2}, "needs 3 features, but max_features is 2"),
        ({"bins": BINS, "min_bin_share": 0.2}, "x <= 25 of 'age' holds.*min_bin_share"),
        ({"bins": {"age": [40, 100]}}, "x > 100 of 'age' holds 0 of these rows"),
        ({"bins": {"age": [40, 25]}}, "must be finite and rise"),
        ({"bins": {"age": [np.nan]}}, "must be finite and rise"),
        ({"bins": {"age": 4}}, "must be 'auto', or a list"),
        ({"bins": {"home": ["own", "rent"]}}, "or of groups of categories"),
        ({"bins": {"home": [1, 2]}}, "gives edges for 'home', which holds categories"),
        ({"bins": {"home": [["own"], ["own", "rent"]]}}, "lists 'own' twice"),
        ({"bins": {"home": [["own"], ["rnet"]]}}, "'rnet' of 'home' holds 0 of these rows"),
        ({"bins": {"age": [30, {"special": [1]}]}}, "Each edge"),
        ({"bins": {"home": [["own"], ["boat"]]}, "special_codes": ["boat"]}, "'boat'.*special"),
        ({"bins": {"used": "auto"}, "monotone": {"used": -1}, "min_bin_share": 0.2}, "no split"),
        ({"bins": [25, 40]}, "bins must be a card"),
        ({"bins": fitted()}, r"scorecard\(model\)"),
    ],
    ids=lambda each: str(each)[:50],
)
@pytest.mark.filterwarnings("ignore:No row of X has")
def test_bins_that_cannot_be_kept_are_named(given, message):
    with pytest.raises((TypeError, ValueError), match=message):
        short_card(**given).fit(X, Y)


def test_an_earlier_card_that_does_not_fit_is_named():
    linear = scorecard(TailoredLinearClassifier(LOG_LOSS).fit(X[["age"]], Y))
    for card, message in [(scorecard(fitted()), "names 'used'"), (linear, "linear card")]:
        with pytest.raises(ValueError, match=message):
            ScorecardClassifier(bins=card).fit(X.drop(columns="used"), Y)


@pytest.mark.parametrize("n_kept", [0, 1])
def test_a_bin_of_an_earlier_card_gets_no_points_without_rows(n_kept):
    card = scorecard(short_card(bins={"age": [25, 50]}).fit(X, Y))
    accepted = (X.age > 25) | X.index.isin(X.index[X.age <= 25][:n_kept])
    with pytest.raises(ValueError, match=f"x <= 25 of 'age' holds {n_kept} of these rows"):
        short_card(bins=card).fit(X[accepted], Y[accepted])


def rows_of(card, names):
    return {name: values(card, name) for name in names}


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.filterwarnings("ignore:The scale is off")
def test_one_feature_is_rebinned_or_dropped_while_the_others_keep_their_bins(seed):
    rows, y = applicants([300, 3000, 12_000, 12_000][seed], seed)
    rows = rows.assign(home=rows.home.astype(object).mask(rows.noise > 2, "refused"))
    rows["asked"] = np.where(y & (rows.noise > 0), np.nan, 1)  # Only its blanks tell anything.
    codes = {"months": [-999], "home": ["refused"]}
    card = scorecard(ScorecardClassifier(special_codes=codes).fit(rows, y)).scaled()
    bins = json.loads(json.dumps(card.bins))
    assert bins == card.bins
    assert bins["asked"] == []
    edges = list(np.arange(1, 10) / 10)
    for changed in (bins | {"used": edges}, {name: bins[name] for name in bins if name != "used"}):
        model = ScorecardClassifier(bins=changed, max_features=len(changed)).fit(rows, y)
        new = scorecard(model)
        assert new.bins == changed
        assert rows_of(new, set(bins) - {"used"}) == rows_of(card, set(bins) - {"used"})
    assert seed < 2 or bins["months"][-1] == {"special_codes": [-999]}


def test_a_listed_category_that_these_rows_lack_keeps_its_group():
    bins = {"home": [["own", "castle"], ["rent"]]}
    with pytest.warns(UserWarning, match=r"No row of X has \['castle', 'tent'\] in 'home'"):
        card = scorecard(short_card(bins=bins, special_codes={"home": ["tent"]}).fit(X, Y))
    assert values(card, "home")[:3] == ["'own', 'castle'", "'rent'", "'tent'"]
