"""Calibrate the chosen model on what its trials did on new rows.

A calibration and a threshold need margins of rows that the model has not seen. The final model has
seen them all, so the margins of its trials on their validation rows are used.
"""

import math
from dataclasses import dataclass, replace
from typing import Generic

import numpy as np
from scipy.special import logit

from boostloss.data.checks import Floats
from boostloss.data.rows import Rows
from boostloss.decisions.calibration import Calibration
from boostloss.decisions.calibrator import Calibrator, Histogram
from boostloss.decisions.rule import Decision
from boostloss.selection.aim import Aim
from boostloss.selection.folds import (
    ENOUGH_VALIDATION_ROWS,
    FEWEST_OF_A_CLASS,
    HARMLESS_NOISE_FACTOR,
)
from boostloss.selection.plan import Plan, check_can_calibrate
from boostloss.selection.search import Choice
from boostloss.selection.trainer import Data, Model
from boostloss.selection.trials import Option, Trials

# Under calibrate="auto", a log-loss model is left alone unless its trials' log-odds are off by this
# much. It is generous, because trials overfit more than the final model does.
FAR_OFF = 0.4
_TAILORED_ERRORS = 2.0  # A tailored decision moves only if it is off by so many standard errors.
_ROWS_TO_MATCH_SCALES = 20_000  # A trial and the final model are compared on at most so many.
_NO_SPREAD = 1e-9  # Margins with a smaller standard deviation count as constant.
# A trial memorises its fewer rows more, so only this power of the change in their margins' spread
# carries over to new rows. With all of it, trees that overfit spend a small budget 15% too freely.
_STRETCH_ON_NEW_ROWS = 0.75
# A trial overfits fully if its margins of seen and of unseen rows are this far apart, by
# Kolmogorov and Smirnov's distance.
_OVERFITTING_DISTANCE = 0.1


@dataclass(frozen=True)
class OutOfFoldMargins(Generic[Model, Data]):
    """The first ``n_folds`` trials of the chosen option, which resemble the final training."""

    trials: Trials[Model, Data]
    option: Option
    n_folds: int

    @classmethod
    def of(
        cls, trials: Trials[Model, Data], choice: Choice, plan: Plan
    ) -> "OutOfFoldMargins[Model, Data] | None":
        """Return the winner's margins, or None if the fit learns nothing from them.

        It is trained on the default folds if the user's are too small, or unlike the other rows.
        """
        folds, option = trials.folds, choice.best
        n_folds = min(folds.n_representative_folds(), trials.n_folds(option))
        if not (plan.needs_margins or (plan.calibrate and option.candidate.is_tailored)):
            # A winning log-loss model is only checked, which is not worth another training.
            can_be_checked = n_folds and folds.noise_factor < HARMLESS_NOISE_FACTOR
            return cls(trials, option, n_folds) if plan.calibrate and can_be_checked else None
        if folds.given_validation is not None or (n_folds and _has_enough_rows(trials, n_folds)):
            return cls(trials, option, n_folds)
        others = trials.on_shuffled_folds(plan.settings.seed)
        if not others.folds:
            return cls(trials, option, len(folds))
        if not trials.trainer.patience:
            option = Option(option.candidate, choice.rounds)
        others.run(option, len(others.folds))
        return cls(others, option, len(others.folds))

    def unseen(self) -> Rows:
        """Return the validation rows, with their out-of-fold margins as predictions."""
        rows = self.trials.folds.validation_rows(self.n_folds)
        return replace(rows, X=None, prediction=self.trials.margins(self.option, self.n_folds))

    def rescaled_to(self, final: Model) -> Rows:
        """Return the validation rows, with their margins moved to the final model's scale."""
        margins = []
        for fold in range(self.n_folds):
            seen = self.trials.folds.training(fold, _ROWS_TO_MATCH_SCALES)
            of_trial = self.trials.predict(self.option, fold, seen.X)
            of_final = self.trials.trainer.margin(final, seen.X)
            margins.append(_rescaled(self.trials.margin(self.option, fold), of_trial, of_final))
        return replace(self.unseen(), prediction=np.concatenate(margins))


def _has_enough_rows(trials: Trials[Model, Data], n_folds: int) -> bool:
    """Return whether the first folds validate on enough rows, or on as many as by default."""
    folds = trials.folds
    rows = folds.validation_rows(n_folds)
    if len(rows) >= min(len(folds.rows), ENOUGH_VALIDATION_ROWS):
        return True
    target = trials.aim.target
    beyond = np.inf if target is None else target.slack * target.n_counted(rows)
    return bool(min(rows.class_sizes.min(), beyond) >= FEWEST_OF_A_CLASS)


def _rescaled(margin: Floats, trial: Floats, final: Floats) -> Floats:
    """Return a trial's validation margins, moved to the final model's scale.

    ``trial`` and ``final`` are the two models' margins of rows that both were trained on. Matching
    their quantiles is the most precise, but only if such rows look like new ones. The more the
    trial overfits, the more a shift and a stretch take its place.
    """
    stretch = final.std() / trial.std() if trial.std() > _NO_SPREAD else 1.0
    stretch **= _STRETCH_ON_NEW_ROWS
    by_moments = final.mean() + stretch * (margin - trial.mean())
    levels = np.linspace(0, 1, 101)  # These are the percentiles.
    source, wanted = np.quantile([trial, final], levels, axis=1).T
    by_quantiles = margin + np.interp(margin, source, wanted - source)
    distance = np.abs(np.searchsorted(np.sort(margin), source) / len(margin) - levels).max()
    overfitting = min(distance / _OVERFITTING_DISTANCE, 1)
    return np.asarray(overfitting * by_moments + (1 - overfitting) * by_quantiles)


def calibration_of(
    margins: OutOfFoldMargins[Model, Data], final: Model, plan: Plan
) -> Calibration | None:
    """Return the final model's calibration, or None if it gets none.

    Under "auto", a tailored model is calibrated, and a log-loss one only if it is clearly off.
    """
    folds = margins.trials.folds
    is_tailored = margins.option.candidate.is_tailored
    only_if_off = plan.calibrate == "auto" and not is_tailored
    if not plan.calibrate or (only_if_off and folds.may_drift):
        return None
    # The margins of a model that saw only a sample of the rows are on another scale.
    is_rescaled = folds.sample_share < 1 and is_tailored
    unseen = margins.rescaled_to(final) if is_rescaled else margins.unseen()
    if plan.calibrate is True:
        check_can_calibrate(unseen)
    elif unseen.class_sizes.min() < FEWEST_OF_A_CLASS:
        return None
    calibrator = calibrator_for(plan.decision, unseen)
    if only_if_off:
        return calibrator.calibration() if calibrator.is_off_by(FAR_OFF) else None
    # Trials of another period, or of a small sample, cannot show where the decision should lie.
    if folds.may_drift or folds.noise_factor >= HARMLESS_NOISE_FACTOR:
        return calibrator.calibration(errors=math.inf)
    return calibrator.calibration(_TAILORED_ERRORS if is_tailored else 1.0)


def calibrator_for(decision: Decision, unseen: Rows) -> Calibrator:
    """Return a calibrator for rows that hold the margins of a model that was not trained on them.

    With costs by row, the mean of the rows' cutoffs stands for the decision. A target's cutoff is
    learned afterwards, so it needs no protection.
    """
    anchor = None if decision.target else float(logit(Aim.of(decision, unseen).cutoff))
    return Calibrator(Histogram.of(unseen, anchor), anchor)


def calibrated(rows: Rows, calibration: Calibration | None) -> Rows:
    """Return the rows with their margins mapped to calibrated log-odds."""
    return rows if calibration is None else replace(rows, prediction=calibration(rows.prediction))
