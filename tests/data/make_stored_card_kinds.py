"""Pickle the kinds of card that make_stored_cards.py leaves out, with what each of them shows.

As with make_stored.py, run it once for a format, on the oldest supported libraries:
`python make_stored_card_kinds.py card_kinds1`. Version 0.2.0 wrote that folder.
"""

import json
import pickle
import sys
from pathlib import Path

from lightgbm import LGBMClassifier
from xgboost import XGBClassifier

import boostloss as bl

sys.path.append(str(Path(__file__).parents[1]))
from card_support import LOG_LOSS, X, Y, short_card

folder = Path(__file__).with_name(sys.argv[1])
folder.mkdir()
stumps = {"max_depth": 1, "n_estimators": 12, "learning_rate": 0.8, "n_jobs": 1}
numbers = ["age", "used"]
xgboost = XGBClassifier(enable_categorical=True, **stumps).fit(X, Y)
weighted = LGBMClassifier(verbose=-1, **stumps).fit(X, Y, sample_weight=X.age)
classifier = short_card(fp=1, fn=4, max_splits=4).fit(X, Y)  # Its report has no price.
cards = {
    "short": bl.scorecard(classifier),
    "costs by row": bl.scorecard(short_card(max_splits=4).fit(X, Y, fp=10, fn=X.age)),
    "linear": bl.scorecard(bl.TailoredLinearClassifier(LOG_LOSS).fit(X[numbers], Y)),
    "booster with outcomes": bl.scorecard(xgboost, reference=X, y=Y),
    "scaled booster": bl.scorecard(xgboost, reference=X, y=Y).scaled(),
    "booster with weights": bl.scorecard(weighted),
}
rows = X[:20]
expected = {
    "rows": rows.astype(object).where(rows.notna(), None).to_dict("list"),
    "report": repr(classifier.report_),
    "predicted": classifier.predict(rows).tolist(),
    "cards": {
        name: {
            "page": repr(card),
            "json": card.to_json(),
            "totals": card.total(rows[numbers] if name == "linear" else rows).tolist(),
        }
        for name, card in cards.items()
    },
}
(folder / "cards.pickle").write_bytes(pickle.dumps((classifier, cards)))
(folder / "expected.json").write_text(json.dumps(expected))
