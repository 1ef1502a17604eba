"""What the user asked of a fit, apart from the model and the decision."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self, TypeAlias

import numpy as np

from boostloss.boosting.arguments import as_blend, as_loss
from boostloss.data.checks import as_positive, listed
from boostloss.data.rows import Rows
from boostloss.losses.base import Loss

Losses: TypeAlias = Loss | str | Sequence[Loss | str]
CrossValidation: TypeAlias = Any  # A number of folds, a splitter, an iterable of splits, or None.
Calibrate: TypeAlias = bool | Literal["auto"]


def as_calibrate(value: object) -> Calibrate:
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if not isinstance(value, str) or value.strip().lower() != "auto":
        kind = ValueError if isinstance(value, str) else TypeError
        raise kind(f"calibrate must be 'auto', True or False; got {value!r}.")
    return "auto"


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The checked parameters of a classifier that steer its search."""

    losses: tuple[Loss | Literal["auto"], ...]
    competes: bool  # It is False for a single given loss, which is used without a contest.
    blend: float | None = None
    learning_rates: tuple[float, ...] = ()  # If there are none, the estimator's own is used.
    calibrate: Calibrate = False
    cv: CrossValidation = None
    validation: Rows | None = None  # The user's own validation rows, in place of ``cv``.
    seed: int = 0
    progress: bool = False
    # If it is set, a fit without validation trains this many rounds.
    unvalidated_rounds: int | None = None

    @classmethod
    def of(
        cls,
        loss: object,
        *,
        calibrate: object,
        blend: float | None = None,
        learning_rates: float | Iterable[float] | None = None,
        **others: Any,
    ) -> Self:
        """Check a classifier's parameters."""
        given = [as_loss(each) for each in listed(loss)]
        if not given or not all(isinstance(each, Loss) or each == "auto" for each in given):
            raise ValueError(
                "loss must be 'auto', a loss such as BetaLoss(6, 14), or a list of those; got "
                f"{loss!r}. Log-loss is BetaLoss(0, 0)."
            )
        rates = [] if learning_rates is None else np.ravel(np.asarray(learning_rates)).tolist()
        if learning_rates is not None and not rates:
            raise ValueError("learning_rates is empty. Give at least one, or leave it out.")
        return cls(
            losses=tuple(each if isinstance(each, Loss) else "auto" for each in given),
            competes=not isinstance(as_loss(loss), Loss),
            calibrate=as_calibrate(calibrate),
            blend=None if blend is None else as_blend(blend),
            learning_rates=tuple(as_positive(each, "Each of learning_rates") for each in rates),
            **others,
        )
