"""Write a ScorecardClassifier, its scaled card and that card's JSON.

As with make_stored.py, run it once for a format, on the oldest supported libraries:
`python make_stored_cards.py cards1`.
"""

import json
import pickle
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import boostloss as bl

sys.path.append(str(Path(__file__).parents[1]))
from card_support import X, Y

folder = Path(__file__).with_name(sys.argv[1])
folder.mkdir()
model = bl.ScorecardClassifier(
    fp=1,
    fn=4,
    pos_label="bad",
    calibrate=True,
    max_splits=8,
    monotone={"age": -1},
    special_codes={"months": [-999]},
).fit(X, np.where(Y, "bad", "good"))
card = bl.scorecard(model).scaled()
listed = X[:40].assign(home=["tent", None, *X.home[2:40]]).astype(object)
listed = listed.where(listed.notna(), None).to_dict("list")
rows = pd.DataFrame(listed)
expected = {
    "rows": listed,
    "probability": model.predict_proba(rows)[:, 0].tolist(),
    "report": repr(model.report_),
    "totals": card.total(rows).tolist(),
    "flags": card.flag(rows).tolist(),
}
(folder / "short_card.pickle").write_bytes(pickle.dumps((model, card)))
(folder / "card.json").write_text(card.to_json(), encoding="utf-8")
(folder / "expected.json").write_text(json.dumps(expected))
