"""A fit of trees, once its validation is planned: run trials, choose, calibrate and refit."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from boostloss._rows import Rows
from boostloss.decisions.calibration import Calibration, calibration_for
from boostloss.decisions.rule import Decision
from boostloss.estimators._aim import Aim
from boostloss.estimators._selection import Outcome, Request, Trial, outcome_of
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


def fit_trees(workshop: Workshop, request: Request, *, calibrate: bool) -> Fitted:
    plan, budget = workshop.plan, workshop.decision.budget
    if not plan:
        return _unvalidated(workshop, request)
    asked_to_stop = workshop.trainer.patience is not None
    if request.competes and not asked_to_stop:
        patience = min(_DEFAULT_PATIENCE, math.ceil(workshop.trainer.rounds / 2))
        workshop = replace(workshop, trainer=workshop.trainer.with_patience(patience))
    aim = _aim(workshop)
    candidates = request.candidates(aim, plan.rows)
    # The user's callbacks are owed a training of the model that is kept.
    refits = plan.own_validation is None or (workshop.trainer.has_callbacks and len(candidates) > 1)
    workshop.progress.reset(len(plan) * len(candidates) + refits)

    trials, rows = workshop.trials(candidates, aim), plan.validation_rows()
    outcome = outcome_of(trials, rows, aim, budget, partial(workshop.overfits, aim=aim))
    best = outcome.chosen
    if calibrate:
        workshop = replace(workshop, calibration=_calibration(best, rows, workshop.decision))
    booster, rounds = best.boosters[0], best.rounds[0]
    if refits:
        booster, rounds = workshop.refit(
            best.candidate, _rounds(workshop, best, asked_to_stop), aim
        )
    if budget is not None:
        threshold = workshop.final_threshold(booster, best, budget)
        workshop = replace(workshop, decision=workshop.decision.with_threshold(threshold))
    if budget is not None or (calibrate and not refits):
        booster = host_of(booster).with_record(booster, workshop.record(best.candidate))
    return _fitted(workshop, booster, rounds, best.candidate, request, outcome, aim)


def _unvalidated(workshop: Workshop, request: Request) -> Fitted:
    aim = _aim(workshop)
    first = request.candidates(aim, workshop.plan.rows)[0]
    workshop.progress.reset(1)
    booster, rounds = workshop.refit(first, request.unvalidated_rounds, aim)
    return _fitted(workshop, booster, rounds, first, request, None, aim)


def _aim(workshop: Workshop) -> Aim:
    decision, rows = workshop.decision, workshop.plan.rows
    if decision.budget is not None:
        decision = decision.with_threshold(workshop.pilot_threshold(decision.budget))
    if decision.cutoff is None:
        return Aim.at_costs(rows, decision.least_saving)
    if rows.costs is None or decision.cutoff == rows.costs.cutoff:
        return Aim(decision.cutoff)
    return Aim(decision.cutoff, price=float(rows.costs.saving(np.array(decision.cutoff))))


def _rounds(workshop: Workshop, best: Trial, asked_to_stop: bool) -> int:
    """Unasked, the user's number of trees is cut only if the last ones clearly do harm."""
    most, patience = workshop.trainer.rounds, workshop.trainer.patience
    best_round = round(np.mean(best.rounds))
    return best_round if patience and (asked_to_stop or best_round + patience <= most) else most


def _calibration(best: Trial, rows: Rows, decision: Decision) -> Calibration:
    return calibration_for(decision, replace(rows, X=None, prediction=np.concatenate(best.margins)))


def _fitted(
    workshop: Workshop,
    booster: Any,
    rounds: int,
    candidate: Candidate,
    request: Request,
    outcome: Outcome | None,
    aim: Aim,
) -> Fitted:
    report = report_on(outcome, workshop.plan, request, aim, workshop.decision.budget)
    table = {} if outcome is None else outcome.table
    return Fitted(
        booster, rounds, candidate, workshop.decision, workshop.calibration, table, report
    )
