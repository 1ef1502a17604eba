"""The fit that all classifiers share: split, search, train, calibrate and set the threshold."""

import math
from dataclasses import dataclass, replace
from typing import Generic

from tqdm import tqdm

from boostloss.callers.stack import warn
from boostloss.data.rows import Rows
from boostloss.decisions.calibration import Calibration
from boostloss.decisions.rule import Decision
from boostloss.selection import constants, targets
from boostloss.selection.aim import Aim
from boostloss.selection.calibrating import calibrated, calibrator_for, check_can_calibrate
from boostloss.selection.candidates import candidates_for, requested_candidate
from boostloss.selection.folds import Folds
from boostloss.selection.out_of_fold import OutOfFoldMargins
from boostloss.selection.report import FitReport, on_calibration, report_on, report_without_search
from boostloss.selection.search import Choice, Results, search
from boostloss.selection.settings import Settings
from boostloss.selection.splitting import (
    check_validation_weights,
    shuffled_order,
    splits_of,
    with_copies_grouped,
)
from boostloss.selection.trainer import Candidate, Data, Model, Run, Trainer
from boostloss.selection.trials import Trials


@dataclass(frozen=True)
class FitResult(Generic[Model, Data]):
    """The trained model, and everything that a classifier keeps of its fit."""

    model: Model
    candidate: Candidate  # How the model was trained.
    rounds: int
    rows: Rows  # These are the rows that the model was trained on.
    decision: Decision  # It includes the threshold that was learned, if there is one.
    calibration: Calibration | None
    report: FitReport
    table: Results  # The validation results of every candidate.
    # These are None if nothing was validated.
    trials: Trials[Model, Data] | None = None
    choice: Choice | None = None


def fit(
    trainer: Trainer[Model, Data], rows: Rows, decision: Decision, settings: Settings
) -> FitResult[Model, Data]:
    """Train the model that makes this decision at the least cost, as far as validation can tell."""
    folds = _plan(trainer, rows, decision, settings)
    _check_enough_rows(folds, decision, settings)
    with tqdm(desc="Fitting", disable=not settings.progress) as bar:
        train = _search_and_train if folds else _train_unvalidated
        result = train(trainer, folds, decision, settings, bar)
        bar.total = bar.n  # Some of the trials that were planned may not have been needed.
    if folds.held_out is not None:
        unseen = _scored(trainer, result, folds.held_out)
        result = replace(result, decision=targets.meeting_target(decision, unseen))
    if folds.in_time_order and decision.target is not None:
        periods = [_scored(trainer, result, folds.rows.take(later)) for _, later in folds.splits]
        targets.warn_if_target_drifts(result.decision, periods)
    return result


def _needs_margins(decision: Decision, settings: Settings) -> bool:
    """Return whether the fit needs out-of-fold margins, whichever candidate wins."""
    learns_threshold = decision.target is not None and decision.confidence is None
    return settings.calibrate is True or learns_threshold


def _plan(
    trainer: Trainer[Model, Data], rows: Rows, decision: Decision, settings: Settings
) -> Folds:
    """Return the validation folds, which are empty if nothing is to be chosen or learned."""
    validation, seed, target = settings.validation, settings.seed, decision.target
    if validation is not None and (settings.cv is not None or rows.groups is not None):
        raise ValueError("Validate either on X_val and y_val, or by cv and groups; not both.")
    chooses = bool(settings.competes or trainer.patience or len(settings.learning_rates) > 1)
    learns = _needs_margins(decision, settings) or trainer.needs_validation
    is_tailored = requested_candidate(settings, trainer.learning_rate).is_tailored
    calibrates = settings.calibrate == "auto" and is_tailored
    if validation is not None:
        check_validation_weights(rows, validation, is_needed=learns or target is not None)
    if target is not None:
        targets.check_independent(target, rows, validation)
    if validation is not None:
        folds = Folds(rows, given_validation=validation)
    elif chooses or learns or calibrates or settings.cv is not None:
        if settings.cv is None and (target is None or target.confidence is None):
            rows = with_copies_grouped(rows)
        folds = Folds(rows, splits_of(rows, settings.cv, seed))
    else:
        folds = Folds(rows)
    if target is not None and target.confidence is not None:
        if validation is None:
            folds = folds.holding_out(targets.held_out(target, rows, seed))
        elif chooses or trainer.has_callbacks:
            folds = folds.holding_out(targets.held_out(target, validation, seed, "validation rows"))
        else:
            folds = replace(folds, held_out=validation)
    if chooses and not folds and not learns:
        loss = "log-loss" if settings.competes else "the loss"
        warn(
            f"With fewer than {constants.FEWEST_OF_A_CLASS} rows of a class nothing is validated, "
            f"and the model is trained with {loss}. To validate anyway, pass cv=3."
        )
    # A calibration or a threshold is only right for a model that has seen about as many rows.
    if folds and settings.uses_fast_search and not _needs_margins(decision, settings):
        return folds.subsampled(trainer.enough_rows, lambda: shuffled_order(folds.rows, seed + 1))
    return folds


def _check_enough_rows(folds: Folds, decision: Decision, settings: Settings) -> None:
    """Refuse too few rows for the calibration or the target, before any training.

    With the user's ``cv`` all rows count, since default folds are added if its own are too small.
    """
    rows = folds.validation_rows() if folds and settings.cv is None else folds.rows
    if settings.calibrate is True:
        check_can_calibrate(rows)
    if decision.target is not None:
        unseen = folds.held_out or (rows if folds else None)
        targets.check_enough_rows(decision.target, unseen, "validation rows")


def _train_unvalidated(
    trainer: Trainer[Model, Data], folds: Folds, decision: Decision, settings: Settings, bar: tqdm
) -> FitResult[Model, Data]:
    """Train the requested candidate on all rows, where there are no folds to validate on."""
    candidate = requested_candidate(settings, trainer.learning_rate)
    run = Run[Data](candidate, settings.unvalidated_rounds or trainer.rounds, first=True)
    model, rounds = trainer.final(trainer.data(folds.rows), run, settings.record(candidate))
    bar.update()
    report = report_without_search(settings, candidate)
    return FitResult(model, candidate, rounds, folds.rows, decision, None, report, {})


def _search_and_train(
    trainer: Trainer[Model, Data], folds: Folds, decision: Decision, settings: Settings, bar: tqdm
) -> FitResult[Model, Data]:
    """Choose a candidate on the folds, train it, and learn its calibration and threshold."""

    def train_to_keep(data: Data, run: Run[Data]) -> tuple[Model, int]:
        return trainer.final(data, run, settings.record(run.candidate))

    aim = Aim.of(decision, folds.rows)
    n_candidates = len(candidates_for(trainer, settings, aim, folds.rows))
    may_truncate = settings.competes and not trainer.patience
    is_one_training = folds.given_validation is not None and n_candidates == 1 and not may_truncate
    bar.reset(len(folds) * n_candidates + 1)
    trials = Trials(trainer, folds, aim, bar.update, train_to_keep if is_one_training else None)
    needs_margins = _needs_margins(decision, settings)
    choice = search(trials, settings, needs_all_folds=needs_margins or settings.needs_all_folds)
    report, candidate = report_on(trials, choice, settings), choice.best.candidate
    margins = None
    if needs_margins or (settings.calibrate and candidate.is_tailored):
        margins = OutOfFoldMargins.of(trials, choice.best, choice.rounds, settings.seed)
    elif settings.calibrate:  # Log-loss is checked on the margins that the search already has.
        margins = OutOfFoldMargins.without_training(trials, choice.best)
    trials.release_data()  # The final training needs the memory.

    trial = trials.of[candidate][0]
    # With the user's validation rows, a trial has seen all training rows and can be kept as it is,
    # unless the user's callbacks have yet to see a final training.
    is_final = is_one_training or not trainer.has_callbacks
    if folds.given_validation is not None and is_final and trial.rounds <= choice.rounds:
        model, rounds = trial.model, trial.rounds
    else:
        model, rounds = train_to_keep(*_final_run(trainer, folds, trials.aim, choice))
        bar.update()
    calibration = None if margins is None else _calibration(margins, model, decision, settings)
    report = report.followed_by(on_calibration(calibration, decision))
    result = FitResult(
        model,
        candidate,
        rounds,
        folds.rows,
        decision,
        calibration,
        report,
        choice.results,
        trials,
        choice,
    )
    if margins is None or decision.target is None or folds.held_out is not None:
        return result
    if folds.given_validation is not None:
        unseen, seen = _scored(trainer, result, folds.given_validation), None
    else:
        unseen = calibrated(margins.rescaled_to(model), calibration)
        seen = _scored(trainer, result, folds.rows)
        targets.check_enough_rows(decision.target, unseen, "validation rows")
    return replace(result, decision=targets.meeting_target(decision, unseen, seen))


def _calibration(
    margins: OutOfFoldMargins[Model, Data], final: Model, decision: Decision, settings: Settings
) -> Calibration | None:
    """Return the final model's calibration, or None if it gets none.

    Under "auto", a tailored model is calibrated, and a log-loss one only if it is clearly off.
    """
    if not settings.calibrate:
        return None
    folds, is_tailored = margins.trials.folds, margins.option.candidate.is_tailored
    # The margins of a model that saw only a sample of the rows are on another scale.
    unseen = (
        margins.rescaled_to(final) if folds.sample_share < 1 and is_tailored else margins.unseen()
    )
    if settings.calibrate is True:
        check_can_calibrate(unseen)
    elif unseen.class_sizes.min() < constants.FEWEST_OF_A_CLASS:
        return None
    calibrator = calibrator_for(decision, unseen)
    if settings.calibrate == "auto" and not is_tailored:
        # A user who names log-loss gets the host's own model.
        is_open = settings.competes and not folds.may_drift
        is_off = is_open and calibrator.is_off_by(constants.TRIAL_TOLERANCE)
        return calibrator.calibration() if is_off else None
    # Trials of another period, or of a small sample, cannot show where the decision should lie.
    if folds.may_drift or folds.noise_factor >= constants.HARMLESS_NOISE_FACTOR:
        return calibrator.calibration(errors=math.inf)
    return calibrator.calibration(constants.TAILORED_ERRORS if is_tailored else 1.0)


def _final_run(
    trainer: Trainer[Model, Data], folds: Folds, aim: Aim, choice: Choice
) -> tuple[Data, Run[Data]]:
    """Return the data and the settings with which the winner is trained on all rows."""
    candidate = choice.best.candidate
    data = trainer.data(aim.training_rows(folds.rows, candidate.weighting))
    if (validation := folds.given_validation) is None:
        return data, Run(candidate, choice.rounds)
    # The final training keeps the validation rows, since callbacks may want to see them.
    stopping_metric = aim.stopping_metric(validation, folds.base_rate_shift(0))
    run = Run.validated(trainer, candidate, data, validation, stopping_metric)
    return data, run if trainer.patience else replace(run, rounds=choice.rounds)


def _scored(trainer: Trainer[Model, Data], result: FitResult[Model, Data], rows: Rows) -> Rows:
    """Return the rows with the final model's calibrated log-odds as their predictions."""
    margin = trainer.margin(result.model, rows.X)
    return calibrated(replace(rows, X=None, prediction=margin), result.calibration)
