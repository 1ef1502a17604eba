"""What the train functions of all hosts share."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from boostloss.boosting.arguments import as_blend, check_loss
from boostloss.boosting.cluster import all_reduce, class_totals
from boostloss.boosting.metric import Metric, metric
from boostloss.callers.stack import warn
from boostloss.data.checks import Params, as_column, as_labels, check_total_weight
from boostloss.data.rows import Rows
from boostloss.hosts.record import record_to_json
from boostloss.losses.base import Loss
from boostloss.losses.beta import BetaLoss
from boostloss.selection.trainer import Data, Run

_SMALL_COUNT = 20  # A limit of this many rows, LightGBM's default, is not scaled further down.


def base_rate(y: ArrayLike | None, sample_weight: ArrayLike | None) -> float:
    """Return the weighted share of positives on all workers. Both classes must have weight."""
    if y is None:
        raise ValueError("The training data has no labels. Build the data set with label=y.")
    weight = None
    if sample_weight is not None and np.size(sample_weight):
        weight = as_column(sample_weight, "sample_weight")
    positive, negative = all_reduce(class_totals(Rows(as_labels(y), weight)), "sum")
    check_both_classes(positive, negative)
    return float(positive / (positive + negative))


def check_both_classes(positive: float, negative: float) -> None:
    check_total_weight(positive + negative)
    if not (positive and negative):
        raise ValueError(
            f"The training labels hold only one class ({int(positive > 0)}) among the rows with "
            "positive sample_weight. A fit needs both classes."
        )


@dataclass(frozen=True)
class Task:
    """The loss of one call to a host's training function, and what that call reports."""

    loss: Loss
    blend: float
    record: str
    reports_loss: bool = True  # Whether the loss is logged as a metric of the eval sets.
    tracked: bool = True  # Whether a tracker such as MLflow may take it for the user's own call.
    warns: bool = True  # A candidate that fails and is dropped is not worth a warning.
    built_in: bool = False  # The host's own log-loss may train it, which spares a trip to Python.

    @classmethod
    def of(cls, loss: object, blend: object) -> "Task":
        checked = check_loss(loss)
        share = as_blend(blend)
        return cls(checked, share, record_to_json(checked, share))

    @classmethod
    def of_run(cls, run: Run[Data], record: str | None) -> "Task":
        """Return the task of a run in a search. ``record`` is None for a trial."""
        candidate = run.candidate
        is_final = record is not None
        return cls(
            candidate.loss,
            candidate.blend,
            record or record_to_json(candidate.loss, candidate.blend),
            reports_loss=False,
            tracked=is_final,
            warns=is_final or run.first,
        )

    @property
    def is_log_loss(self) -> bool:
        return self.blend == 1 or self.loss == BetaLoss.log_loss()

    def loss_metric(self, others: Sequence[object]) -> list[Metric]:
        """Return a list with the metric of the training loss, or none if the others include it."""
        training = metric(self.loss, blend=self.blend)
        known = [each for each in others if isinstance(each, Metric)]
        if any((each.rule, each.blend) == (training.rule, training.blend) for each in known):
            return []
        clash = any(each.name == training.name for each in known)
        return [replace(training, name=f"training_{training.name}") if clash else training]


def refuse_missing_gpu(name: str, error: Exception) -> None:
    cause = str(error).strip().partition("\n")[0]
    raise ValueError(
        f"{name} asks for a GPU, but this machine has none that the installed library can use "
        f"({cause}). Leave {name} out to train on the CPU."
    ) from error


def warn_no_split(limits: str) -> None:
    warn(
        "No tree split, so this training added nothing but a constant. Likely causes: constant "
        f"features; too few rows for the limits on a split ({limits}); or a loss so narrow that "
        "few rows carry weight, in which case widen it or set blend=0.05."
    )


def scaled_count(limit: int | str, share: float) -> int:
    """Scale a minimum row count to a sample. A small one guards against noise, and is kept."""
    return max(min(int(limit), _SMALL_COUNT), round(int(limit) * share))


def pop_first(params: Params, names: tuple[str, ...], default: Any) -> Any:
    """Remove a parameter under all its names; the first that was set gives the value."""
    values = [params.pop(name, None) for name in names]
    return next((value for value in values if value is not None), default)
