"""What the train helpers of both hosts share."""

import json
import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from boostloss._validation import as_column, as_labels, check_total_weight, check_weight_values
from boostloss.boosting._cluster import all_reduce
from boostloss.boosting.metric import Metric, metric
from boostloss.losses.base import Loss, MixedLoss
from boostloss.losses.beta import BetaLoss

_RECORD_FORMAT = 1


def class_totals(y: ArrayLike | None, sample_weight: ArrayLike | None) -> tuple[float, float]:
    """The weight of the positives and of the negatives, once labels and weights are checked."""
    if y is None:
        raise ValueError("The training data has no labels.")
    labels = as_labels(y)
    if sample_weight is None or not np.size(sample_weight):
        return labels.sum(), len(labels) - labels.sum()
    weight = as_column(sample_weight, "sample_weight").astype(np.float64)
    check_weight_values(weight)
    return (weight * labels).sum(), (weight * (1 - labels)).sum()


def base_rate(y: ArrayLike | None, sample_weight: ArrayLike | None) -> float:
    """The weighted share of positives, on all workers."""
    return share_of_positives(*all_reduce(class_totals(y, sample_weight), "sum"))


def share_of_positives(positive: float, negative: float) -> float:
    check_total_weight(positive + negative)
    if not (positive and negative):
        raise ValueError(
            f"The training labels hold only one class ({int(positive > 0)}) among the rows with "
            "positive sample_weight. Training needs both classes."
        )
    return float(positive / (positive + negative))


def loss_metric(loss: Loss, blend: float, further: Sequence[object]) -> list[Metric]:
    """The metric of the training loss, unless it is among the user's further metrics."""
    own, known = metric(loss, blend=blend), [each for each in further if isinstance(each, Metric)]
    if any((each.rule, each.blend) == (own.rule, own.blend) for each in known):
        return []
    clash = any(each.name == own.name for each in known)
    return [replace(own, name=f"training_{own.name}") if clash else own]


def refuse_class_weighting(name: str) -> None:
    raise ValueError(
        f"{name} belongs to the built-in objective and would be ignored. To flag more positives, "
        "lower the cutoff, as in BetaLoss.from_costs(fp=1, fn=10). To undo sampling, pass sample "
        "weights."
    )


def is_one(value: object) -> bool:
    return float(value) == 1 if isinstance(value, Real | str) else False


def warn_no_split(limits: str) -> None:
    warnings.warn(
        "No tree split, so this training added nothing but a constant. Likely causes: constant "
        f"features; too few rows for the limits on a split ({limits}); or a loss so narrow that "
        "few rows carry weight, in which case widen it or set blend=0.05.",
        UserWarning,
        stacklevel=4,
    )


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
