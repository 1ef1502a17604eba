"""Every kind of card that an earlier release pickled. See data/make_stored_card_kinds.py."""

import json
import pickle

import pandas as pd
import pytest
from card_support import X, Y
from numpy.testing import assert_allclose, assert_array_equal
from support import DATA

from boostloss import LogLoss, Scorecard, ScorecardClassifier, scorecard

pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.InconsistentVersionWarning", "ignore:numpy.core:DeprecationWarning"
)

FOLDER = DATA / "card_kinds1"
EXPECTED = json.loads((FOLDER / "expected.json").read_text())
ROWS = pd.DataFrame(EXPECTED["rows"])


@pytest.fixture
def stored():
    return pickle.loads((FOLDER / "cards.pickle").read_bytes())


@pytest.mark.parametrize("name", EXPECTED["cards"])
def test_a_card_scores_and_prints_as_it_did(stored, name):
    card, expected = stored[1][name], EXPECTED["cards"][name]
    rows = ROWS[["age", "used"]] if name == "linear" else ROWS
    for each in (card, pickle.loads(pickle.dumps(card)), Scorecard.from_json(expected["json"])):
        assert type(each) is Scorecard
        assert_allclose(each.total(rows), expected["totals"], rtol=1e-12)
        assert repr(each).partition("\n\nNotes")[0] == expected["page"]
        old, new = json.loads(expected["json"]), json.loads(each.to_json())
        assert (new["scale"] or {}).pop("actions", []) == []
        assert all(new[key] == old[key] for key in old if key != "inputs")


def test_a_card_still_knows_the_rows_that_scaling_needs(stored):
    cards = stored[1]
    scaled = cards["booster with outcomes"].scaled()
    assert_array_equal(scaled.total(ROWS), cards["scaled booster"].total(ROWS))
    assert scaled.pass_mark == cards["scaled booster"].pass_mark


def test_a_classifier_whose_limits_were_not_priced(stored):
    classifier = stored[0]
    assert classifier.predict(ROWS).tolist() == EXPECTED["predicted"]
    assert repr(classifier.report_) == EXPECTED["report"]
    assert classifier.report_.price is None
    assert repr(scorecard(classifier)) == EXPECTED["cards"]["short"]["page"]


def test_a_stored_card_can_be_validated_and_refitted(stored):
    card = Scorecard.from_json(EXPECTED["cards"]["scaled booster"]["json"])
    assert card.validate(X).psi == pytest.approx(0, abs=1e-12)
    earlier = stored[1]["short"]
    refitted = scorecard(ScorecardClassifier(bins=earlier, loss=LogLoss()).fit(X, Y))
    assert refitted.bins == earlier.bins
    assert abs(refitted.total(X) - earlier.total(X)).mean() < 0.05
