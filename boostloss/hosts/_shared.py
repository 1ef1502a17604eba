"""What the train functions of all hosts share."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state

from boostloss._validation import as_column, as_labels, check_total_weight, check_weight_values
from boostloss.boosting._cluster import all_reduce
from boostloss.boosting.metric import Metric, metric
from boostloss.losses.base import Loss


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


def as_seed(random_state: Any) -> int | None:
    if random_state is None or isinstance(random_state, int):
        return random_state
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**31 - 1))
    return int(check_random_state(random_state).randint(2**31 - 1))


def pop_first(params: dict[str, Any], names: tuple[str, ...], default: Any) -> Any:
    """Remove a parameter under all its names; the first that was set gives the value."""
    values = [params.pop(name, None) for name in names]
    return next((value for value in values if value is not None), default)
