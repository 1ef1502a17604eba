"""A scaled card with several actions, held to the cheapest action in plain NumPy."""

import json

import lightgbm
import numpy as np
import pytest
from card_support import ACTIONS, X, Y, fitted, short_card
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import boostloss
from boostloss import BetaLoss, Scorecard, scorecard

COSTS = st.tuples(st.integers(-5, 60), st.integers(-5, 60))


def expected_costs(card, actions, rows):
    chance = 1 / (1 + 50 * 2 ** ((card.total(rows)[:, None] - 600) / 20))
    if_negative, if_positive = np.array(list(actions.values())).T
    return (1 - chance) * if_negative + chance * if_positive


@given(st.lists(COSTS, min_size=3, max_size=5))
@pytest.mark.filterwarnings("ignore:The scale is off")
def test_each_total_gets_the_cheapest_action(costs):
    actions, rows = {f"do {place}": pair for place, pair in enumerate(costs)}, X[:300]
    try:
        card = scorecard(fitted()).scaled(actions=actions)
    except ValueError:
        assert tuple(np.min(costs, axis=0)) in costs  # One action is best whatever happens.
        return
    expected = expected_costs(card, actions, rows)
    chosen = [list(actions).index(name) for name in card.decide(rows)]
    assert expected[np.arange(len(rows)), chosen] == pytest.approx(expected.min(axis=1))
    assert_array_equal(Scorecard.from_json(card.to_json()).decide(rows), card.decide(rows))


def test_the_page_has_each_actions_totals_and_says_which_get_none():
    card = scorecard(fitted()).scaled(actions=ACTIONS | {"ask": (30, 60)})
    totals, decided = card.total(X), card.decide(X)
    low, high = totals[decided == "review"].min(), totals[decided == "review"].max()
    page = " ".join(repr(card).split())
    assert f"approve {high + 1} or more 0 100 review {low} to {high} 8 45" in page
    assert f"decline below {low} 25 0 ask none: it is never cheapest" in page
    assert_array_equal(card.flag(X), decided != "approve")
    assert {low, high + 1} < set(card.bands().low)


@pytest.mark.parametrize("earlier", [None, {"no": (1, 0), "yes": (0, 9)}], ids=["plain", "actions"])
def test_a_filed_card_takes_actions_and_keeps_its_scale(earlier):
    card = scorecard(fitted())
    filed = Scorecard.from_json(card.scaled(500, 10, 40, actions=earlier).to_json())
    expected = card.scaled(500, 10, 40, actions=ACTIONS)
    for acting in (filed.scaled(actions=ACTIONS), filed.scaled(500, 10, 40, actions=ACTIONS)):
        for each in (acting, Scorecard.from_json(acting.to_json())):
            assert_array_equal(each.total(X), filed.total(X))
            assert_array_equal(each.decide(X), expected.decide(X))
            assert_array_equal(each.flag(X), expected.flag(X))
    for options in ({}, {"pdo": 20, "actions": ACTIONS}):
        with pytest.raises(ValueError, match="already scaled"):
            filed.scaled(**options)


def test_a_model_without_a_cutoff_can_take_actions():
    rows, params = X[["age", "used"]], {"max_depth": 1, "verbose": -1}
    loss = BetaLoss.from_costs(actions=ACTIONS)
    booster = boostloss.lightgbm.train(params, lightgbm.Dataset(rows, Y), 60, loss=loss)
    by_row = short_card().fit(X, Y, fp=1, fn=X.age)
    for card in (scorecard(booster, reference=rows, y=Y), scorecard(by_row)):
        assert set(card.scaled(actions=ACTIONS).decide(X)) == set(ACTIONS)
        with pytest.raises(ValueError, match=r"scaled\(actions=...\)"):
            card.scaled()


def test_a_mark_may_be_edited_but_must_stay_in_order():
    card = scorecard(fitted()).scaled(actions=ACTIONS)
    document = json.loads(card.to_json())
    document["scale"]["actions"][1]["pass_mark"] = 480
    assert_array_equal(
        Scorecard.from_json(json.dumps(document)).decide(X) == "decline", card.total(X) < 480
    )
    document["scale"]["actions"][1]["pass_mark"] = 600
    with pytest.raises(ValueError, match="must fall"):
        Scorecard.from_json(json.dumps(document))


def test_what_cannot_be_marked_is_refused():
    card = scorecard(fitted())
    for actions, message in [
        (ACTIONS | {"approve": (0, X.age)}, "'approve' differ by row"),
        ({"approve": (0, 1)}, "at least two"),
        (ACTIONS | {"review": (1, np.nan)}, "finite"),
        ({"approve": (0, 0), "decline": (1, 1)}, "nothing for a card to decide"),
        ({"approve": (0, 1), None: (1, 0)}, "names that are all text"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            card.scaled(actions=actions)
    with pytest.raises(ValueError, match="has no actions"):
        card.scaled().decide(X)
