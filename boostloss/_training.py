"""The record that is stored in a model. Pickles name this module, so it stays here."""

import json
import math
from dataclasses import dataclass
from typing import Any

from boostloss.losses.base import Loss, MixedLoss
from boostloss.losses.beta import BetaLoss

_RECORD_FORMAT = 1


@dataclass(frozen=True)
class TrainingRecord:
    """What a model was trained for.

    ``loss`` is None if it involved a user's weight function, since model files hold no code.
    """

    loss: Loss | None
    cutoff: float
    blend: float
    description: str


def record_to_json(loss: Loss, blend: float) -> str:
    terms = [
        [log_factor, term.a, term.b, term.cutoff]
        for log_factor, term in loss._terms
        if isinstance(term, BetaLoss)
    ]
    record = {
        "format": _RECORD_FORMAT,
        "cutoff": loss.cutoff,
        "blend": blend,
        "description": repr(loss),
        "beta_terms": terms if len(terms) == len(loss._terms) else None,
    }
    return json.dumps(record)


def record_from_json(text: str) -> TrainingRecord:
    record: dict[str, Any] = json.loads(text)
    if record["format"] > _RECORD_FORMAT:
        raise ValueError("This model's loss was recorded by a later boostloss. Upgrade to read it.")
    loss: Loss | None = None
    if record["beta_terms"]:
        terms = tuple((own, BetaLoss(a, b, cutoff=c)) for own, a, b, c in record["beta_terms"])
        plain = len(terms) == 1 and math.isclose(terms[0][0], 0)
        loss = terms[0][1] if plain else MixedLoss(terms)
    return TrainingRecord(loss, record["cutoff"], record["blend"], record["description"])
