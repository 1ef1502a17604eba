"""A fit of trees, once its validation is planned: run trials, choose, calibrate and refit."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from boostloss._rows import Rows
from boostloss.decisions.calibration import Calibration, calibration_for
from boostloss.decisions.rule import Decision
from boostloss.estimators._aim import Aim
from boostloss.estimators._judging import Jury, Trial
from boostloss.estimators._race import Race
from boostloss.estimators._selection import Request
from boostloss.estimators._trials import Workshop
from boostloss.estimators.report import FitReport, report_on
from boostloss.hosts import host_of
from boostloss.hosts.protocols import Candidate

_DEFAULT_PATIENCE = 50


@dataclass(frozen=True)
class Fitted:
    booster: Any
    rounds: int
    candidate: Candidate
    decision: Decision
    calibration: Calibration | None
    table: dict[str, list[Any]]
    report: FitReport


@dataclass(frozen=True)
class _Choice:
    """What is kept of the trials. The rest is freed before the final training."""

    trial: Trial
    rounds: int
    refits: bool
    table: dict[str, list[Any]]
    report: FitReport


def fit_trees(workshop: Workshop, request: Request, *, calibrate: bool) -> Fitted:
    plan, budget = workshop.plan, workshop.decision.budget
    if not plan:
        return _unvalidated(workshop, request)
    asked_to_stop = workshop.trainer.patience is not None
    if request.competes and not asked_to_stop:
        patience = min(_DEFAULT_PATIENCE, math.ceil(workshop.trainer.rounds / 2))
        workshop = replace(workshop, trainer=workshop.trainer.with_patience(patience))
    aim = _aim(workshop)
    choice = _choose(
        Race(workshop, Jury(plan, aim, budget), request.takes_short_cuts, asked_to_stop),
        request,
        needs_all_folds=calibrate or budget is not None,
    )
    best = choice.trial
    if calibrate:
        calibration = _calibration(best, plan.validation_rows(), workshop.decision)
        workshop = replace(workshop, calibration=calibration)
    booster, rounds = best.boosters[0], best.rounds[0]
    if choice.refits:
        booster, rounds = workshop.refit(best.candidate, choice.rounds, aim)
    if budget is not None:
        threshold = workshop.final_threshold(booster, best, budget)
        workshop = replace(workshop, decision=workshop.decision.with_threshold(threshold))
    if budget is not None or (calibrate and not choice.refits):
        booster = host_of(booster).with_record(booster, workshop.record(best.candidate))
    return _fitted(workshop, booster, rounds, best.candidate, choice.table, choice.report)


def _choose(race: Race, request: Request, *, needs_all_folds: bool) -> _Choice:
    workshop, jury, plan = race.workshop, race.jury, race.workshop.plan
    trials = [Trial(candidate) for candidate in request.candidates(jury.aim, plan.rows)]
    # The user's callbacks are owed a training of the model that is kept.
    refits = plan.own_validation is None or (workshop.trainer.has_callbacks and len(trials) > 1)
    workshop.progress.reset(len(plan) * len(trials) + refits)
    default, best = race.run(trials)
    race.finish(best, always=needs_all_folds)
    workshop.progress.total = workshop.progress.n + refits
    outcome = jury.outcome(trials, default, best)
    report = report_on(outcome, plan, request, jury.aim, jury.budget)
    return _Choice(best, race.rounds(best), refits, outcome.table, report)


def _unvalidated(workshop: Workshop, request: Request) -> Fitted:
    aim = _aim(workshop)
    first = request.candidates(aim, workshop.plan.rows)[0]
    workshop.progress.reset(1)
    booster, rounds = workshop.refit(first, request.unvalidated_rounds, aim)
    report = report_on(None, workshop.plan, request, aim, workshop.decision.budget)
    return _fitted(workshop, booster, rounds, first, {}, report)


def _aim(workshop: Workshop) -> Aim:
    decision, rows = workshop.decision, workshop.plan.rows
    if decision.budget is not None:
        decision = decision.with_threshold(workshop.pilot_threshold(decision.budget))
    if decision.cutoff is None:
        return Aim.at_costs(rows, decision.least_saving)
    if rows.costs is None or decision.cutoff == rows.costs.cutoff:
        return Aim(decision.cutoff)
    return Aim(decision.cutoff, price=float(rows.costs.saving(np.array(decision.cutoff))))


def _calibration(best: Trial, rows: Rows, decision: Decision) -> Calibration:
    return calibration_for(decision, replace(rows, X=None, prediction=np.concatenate(best.margins)))


def _fitted(
    workshop: Workshop,
    booster: Any,
    rounds: int,
    candidate: Candidate,
    table: dict[str, list[Any]],
    report: FitReport,
) -> Fitted:
    return Fitted(
        booster, rounds, candidate, workshop.decision, workshop.calibration, table, report
    )
