"""The fit that all classifiers share: plan, search, train, calibrate and set the threshold."""

from dataclasses import dataclass, replace
from typing import Generic

from tqdm import tqdm

from boostloss.data.rows import Rows
from boostloss.decisions.calibration import Calibration
from boostloss.decisions.rule import Decision
from boostloss.selection import targets
from boostloss.selection.aim import Aim
from boostloss.selection.calibrating import OutOfFoldMargins, calibrated, calibration_of
from boostloss.selection.plan import Keep, Plan
from boostloss.selection.report import NO_CONTEST, FitReport, on_calibration, report_on, unmeasured
from boostloss.selection.search import Choice, Results, aimed_at_target, search
from boostloss.selection.settings import Settings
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
    trials: Trials[Model, Data] | None = None  # It is None if nothing was validated.


def fit(
    trainer: Trainer[Model, Data], rows: Rows, decision: Decision, settings: Settings
) -> FitResult[Model, Data]:
    """Train the model that makes this decision at the least cost, as far as validation can tell."""
    plan = Plan.of(trainer, rows, decision, settings)
    rows = plan.folds.rows  # These lack any rows that a target with confidence holds out.
    trials = margins = calibration = None
    with tqdm(desc="Fitting", disable=not settings.progress) as bar:
        if plan.folds:
            trials, choice = _search(trainer, plan, bar)
            candidate = choice.best.candidate
            table = choice.results
            report = report_on(trials, choice)
            margins = OutOfFoldMargins.of(trials, choice, plan)
            trials.release_data()  # The final training needs the memory.
            model, rounds = _final_model(trainer, plan, trials, choice)
        else:
            candidate = plan.requested.candidate
            table = {}
            why = "one class has too few rows" if settings.competes else NO_CONTEST
            report = unmeasured(candidate.is_tailored, why)
            run = Run[Data](candidate, plan.requested.rounds, first=True)
            model, rounds = trainer.final(trainer.data(rows), run)
        bar.update()
        bar.total = bar.n  # Some of the trials that were planned may not have been needed.
    if margins is not None:
        calibration = calibration_of(margins, model, plan)
        report = report.followed_by(on_calibration(calibration, decision))
    if decision.target is not None:
        decision = _meeting_target(trainer, plan, model, calibration, margins)
    return FitResult(model, candidate, rounds, rows, decision, calibration, report, table, trials)


def _search(
    trainer: Trainer[Model, Data], plan: Plan, bar: tqdm
) -> tuple[Trials[Model, Data], Choice]:
    """Try the candidates on the folds, and choose one."""
    folds = plan.folds
    if folds.sample_share < 1:
        trainer = trainer.for_sample(folds.sample_share)

    def train(data: Data, run: Run[Data]) -> tuple[Model, int]:
        if plan.keep is Keep.ONLY_TRIAL:
            return trainer.final(data, run)
        trial = trainer.trial(data, run)
        bar.update()
        return trial

    trials = Trials(trainer, folds, Aim.of(plan.decision, folds.rows), train)
    trials = aimed_at_target(trials, plan.requested)
    candidates = plan.candidates(trials.aim, takes_offsets=trainer.takes_offsets)
    bar.total = len(folds) * len(candidates) + 1
    return trials, search(trials, plan, candidates)


def _final_model(
    trainer: Trainer[Model, Data], plan: Plan, trials: Trials[Model, Data], choice: Choice
) -> tuple[Model, int]:
    """Return the winner as trained on all rows, with its rounds."""
    candidate = choice.best.candidate
    trial = trials.by_candidate[candidate][0]
    if plan.keep is not Keep.NEW_TRAINING and trial.rounds <= choice.rounds:
        return trial.model, trial.rounds
    data = trainer.data(trials.aim.training_rows(plan.folds.rows, candidate.weighting))
    run = Run[Data](candidate, choice.rounds)
    if (validation := plan.folds.given_validation) is not None:  # Callbacks may want to see them.
        stopping_metric = trials.aim.stopping_metric(validation)
        run = Run.validated(trainer, candidate, data, validation, stopping_metric)
        run = run if trainer.patience else replace(run, rounds=choice.rounds)
    return trainer.final(data, run)


def _meeting_target(
    trainer: Trainer[Model, Data],
    plan: Plan,
    model: Model,
    calibration: Calibration | None,
    margins: OutOfFoldMargins[Model, Data] | None,
) -> Decision:
    """Return the decision with the threshold at which the final model meets its target."""

    def scored(rows: Rows) -> Rows:
        margin = trainer.margin(model, rows.X)
        return calibrated(replace(rows, X=None, prediction=margin), calibration)

    folds = plan.folds
    if folds.given_validation is not None:
        unseen = scored(folds.held_out or folds.given_validation)
        return targets.meeting_target(plan.decision, unseen)
    seen = scored(folds.rows)
    if folds.held_out is not None:
        decision = targets.meeting_target(plan.decision, scored(folds.held_out))
    else:
        assert margins is not None
        unseen = calibrated(margins.rescaled_to(model), calibration)
        decision = targets.meeting_target(plan.decision, unseen, seen)
    targets.warn_if_target_drifts(decision, seen, folds)
    return decision
