"""What the chosen model will do on new rows, as far as its trials can tell.

A calibration and a threshold need margins of rows that the model has not seen. The final model has
seen them all, so those of its trials stand in.
"""

from dataclasses import dataclass, replace
from typing import Generic

import numpy as np

from boostloss._rows import Rows
from boostloss._validation import Floats
from boostloss.selection import constants
from boostloss.selection.trainer import Data, Model
from boostloss.selection.trials import Option, Trials


@dataclass(frozen=True)
class OutOfFoldMargins(Generic[Model, Data]):
    """The first ``n_folds`` trials of the chosen option, which resemble the final training."""

    trials: Trials[Model, Data]
    option: Option
    n_folds: int

    @classmethod
    def of(
        cls, trials: Trials[Model, Data], option: Option, rounds: int, seed: int | None
    ) -> "OutOfFoldMargins[Model, Data]":
        """If the user's folds are too small, or unlike the other rows, default ones are trained."""
        folds = trials.folds
        n_folds = folds.n_like_the_final_training()
        if folds.own_validation is not None or (n_folds and _are_enough(trials, n_folds)):
            return cls(trials, option, n_folds)
        others = trials.on_shuffled_folds(seed)
        if not others.folds:
            return cls(trials, option, len(folds))
        if not trials.trainer.patience:
            option = Option(option.candidate, rounds)
        others.run(option, len(others.folds))
        return cls(others, option, len(others.folds))

    def unseen(self) -> Rows:
        """The validation rows, with their margins as predictions."""
        rows = self.trials.folds.validation_rows(self.n_folds)
        return replace(rows, X=None, prediction=self.trials.margins(self.option, self.n_folds))

    def rescaled_to(self, final: Model) -> Rows:
        """The same, with the margins moved to the final model's scale."""
        margins = []
        for fold in range(self.n_folds):
            seen = self.trials.folds.training(fold, constants.ROWS_TO_MATCH_SCALES)
            own = replace(seen, prediction=self.trials.predict(self.option, fold, seen.X))
            wanted = self.trials.trainer.margin(final, seen.X)
            margins.append(rescaled(self.trials.margin(self.option, fold), own, wanted))
        return replace(self.unseen(), prediction=np.concatenate(margins))


def _are_enough(trials: Trials[Model, Data], n_folds: int) -> bool:
    """Whether the first folds validate on enough rows, or on as many as the default ones would."""
    folds = trials.folds
    rows = folds.validation_rows(n_folds)
    if len(rows) >= min(len(folds.rows), constants.ENOUGH_VALIDATION_ROWS):
        return True
    target = trials.aim.target
    beyond = np.inf if target is None else target.slack * np.count_nonzero(target.weights(rows))
    return bool(min(rows.class_sizes.min(), beyond) >= constants.FEWEST_OF_A_CLASS)


def rescaled(margin: Floats, seen: Rows, final: Floats) -> Floats:
    """A trial's margins on the final model's scale. Both were trained on the rows ``seen``.

    How far a model's margins spread depends on its rows and its rounds. So they get the shift and
    stretch that make the trial's margins of those rows match the ``final`` ones.
    """
    own_mean, own_spread = _moments(seen.prediction, seen)
    mean, spread = _moments(final, seen)
    stretch = spread / own_spread if own_spread > constants.NO_SPREAD else 1.0
    return mean + stretch * (margin - own_mean)


def _moments(margin: Floats, rows: Rows) -> tuple[float, float]:
    mean = rows.mean(margin)
    return mean, rows.mean((margin - mean) ** 2) ** 0.5
