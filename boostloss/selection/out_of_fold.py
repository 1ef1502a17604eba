"""What the chosen model will do on new rows, as far as its trials can tell.

A calibration and a threshold need margins of rows that the model has not seen. The final model has
seen them all, so the margins of its trials on their validation rows are used.
"""

from dataclasses import dataclass, replace
from typing import Generic

import numpy as np

from boostloss.data.checks import Floats
from boostloss.data.rows import Rows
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
        cls, trials: Trials[Model, Data], option: Option, rounds: int, seed: int
    ) -> "OutOfFoldMargins[Model, Data]":
        """Return the option's margins, training it on default folds if the user's will not do.

        They will not do if they are too small, or unlike the other rows.
        """
        folds = trials.folds
        n_folds = folds.n_representative_folds()
        if folds.given_validation is not None or (n_folds and _has_enough_rows(trials, n_folds)):
            return cls(trials, option, n_folds)
        others = trials.on_shuffled_folds(seed)
        if not others.folds:
            return cls(trials, option, len(folds))
        if not trials.trainer.patience:
            option = Option(option.candidate, rounds)
        others.run(option, len(others.folds))
        return cls(others, option, len(others.folds))

    @classmethod
    def without_training(
        cls, trials: Trials[Model, Data], option: Option
    ) -> "OutOfFoldMargins[Model, Data] | None":
        """Return the margins of the trials so far, or None if they are not representative."""
        folds = trials.folds
        n_folds = min(folds.n_representative_folds(), trials.n_folds(option))
        is_like = n_folds and folds.noise_factor < constants.HARMLESS_NOISE_FACTOR
        return cls(trials, option, n_folds) if is_like else None

    def unseen(self) -> Rows:
        """Return the validation rows, with their out-of-fold margins as predictions."""
        rows = self.trials.folds.validation_rows(self.n_folds)
        return replace(rows, X=None, prediction=self.trials.margins(self.option, self.n_folds))

    def rescaled_to(self, final: Model) -> Rows:
        """Return the validation rows, with their margins moved to the final model's scale."""
        margins = []
        for fold in range(self.n_folds):
            seen = self.trials.folds.training(fold, constants.ROWS_TO_MATCH_SCALES)
            of_trial = self.trials.predict(self.option, fold, seen.X)
            of_final = self.trials.trainer.margin(final, seen.X)
            margins.append(rescaled(self.trials.margin(self.option, fold), of_trial, of_final))
        return replace(self.unseen(), prediction=np.concatenate(margins))


def _has_enough_rows(trials: Trials[Model, Data], n_folds: int) -> bool:
    """Return whether the first folds validate on enough rows, or on as many as by default."""
    folds = trials.folds
    rows = folds.validation_rows(n_folds)
    if len(rows) >= min(len(folds.rows), constants.ENOUGH_VALIDATION_ROWS):
        return True
    target = trials.aim.target
    beyond = np.inf if target is None else target.slack * target.n_counted(rows)
    return bool(min(rows.class_sizes.min(), beyond) >= constants.FEWEST_OF_A_CLASS)


def rescaled(margin: Floats, trial: Floats, final: Floats) -> Floats:
    """Return a trial's validation margins, moved to the final model's scale.

    ``trial`` and ``final`` are the two models' margins of rows that both were trained on. Matching
    their quantiles is the most precise, but only if such rows look like new ones. The more the
    trial overfits, the more a shift and a stretch take its place.
    """
    stretch = final.std() / trial.std() if trial.std() > constants.NO_SPREAD else 1.0
    stretch **= constants.STRETCH_ON_NEW_ROWS
    by_moments = final.mean() + stretch * (margin - trial.mean())
    levels = np.linspace(0, 1, 101)
    source, wanted = np.quantile([trial, final], levels, axis=1).T
    by_quantiles = margin + np.interp(margin, source, wanted - source)
    distance = np.abs(np.searchsorted(np.sort(margin), source) / len(margin) - levels).max()
    overfitting = min(distance / constants.OVERFITTING_DISTANCE, 1)
    return np.asarray(overfitting * by_moments + (1 - overfitting) * by_quantiles)
