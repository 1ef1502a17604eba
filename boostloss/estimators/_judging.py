"""Judge trials on their validation rows, leaving log-loss only on evidence."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, logit

from boostloss._rows import Rows
from boostloss._validation import Floats
from boostloss.estimators._aim import Aim, by_row
from boostloss.estimators._budget import MISSES, share_of_best, threshold_for
from boostloss.estimators._validation_plan import Plan
from boostloss.evaluation._standard_error import paired_standard_error
from boostloss.hosts.protocols import Candidate

EVIDENCE = 1.0  # The standard errors by which another candidate must beat log-loss.
# A model that does much better on its training rows lacks data rather than capacity. Tailoring
# seldom helps then, and each candidate's best round flatters it on the rows that chose that round.
EVIDENCE_IF_OVERFITTING = 3.0


@dataclass(eq=False)
class Trial:
    """A candidate's results on the first folds, with one entry for each."""

    candidate: Candidate
    boosters: list[Any] = field(default_factory=list)
    rounds: list[int] = field(default_factory=list)
    margins: list[Floats] = field(default_factory=list)  # Of the validation rows.
    # The avoidable cost on training and on validation rows, if it has been asked for.
    fit_costs: list[tuple[float, float]] = field(default_factory=list)

    @property
    def n_folds(self) -> int:
        return len(self.margins)


class Lead(NamedTuple):
    """How much less one trial costs than another, on the folds that both have."""

    cost: float
    smoothed: float
    error: float  # The standard error of ``smoothed``.

    def exceeds(self, errors: float) -> bool:
        return self.smoothed > errors * self.error


@dataclass(frozen=True)
class Outcome:
    table: dict[str, list[Any]]
    chosen: Trial
    default: Trial  # The best trial of the loss to beat.
    rivals: list[Trial]  # Those of other losses, the best first.


@dataclass(frozen=True)
class Jury:
    plan: Plan
    aim: Aim
    budget: float | None
    _known: dict[tuple[Trial, int], tuple[float, Floats]] = field(default_factory=dict)

    def _costs(self, trial: Trial, rows: Rows, n_folds: int) -> tuple[float, Floats]:
        if (trial, n_folds) not in self._known:
            margin = np.concatenate(trial.margins[:n_folds])
            self._known[trial, n_folds] = _costs_of(margin, rows, self.aim, self.budget)
        return self._known[trial, n_folds]

    def means(self, trial: Trial) -> tuple[float, float]:
        """The cost of its decisions, and its smoothed cost."""
        rows = self.plan.validation_rows(slice(trial.n_folds))
        cost, smoothed = self._costs(trial, rows, trial.n_folds)
        return cost, rows.mean(smoothed)

    def ranked(self, trials: Sequence[Trial]) -> list[Trial]:
        """The cheapest first. They must have the same folds."""
        return sorted(trials, key=lambda trial: self.means(trial)[1])

    def lead(self, trial: Trial, over: Trial) -> Lead:
        n_folds = min(trial.n_folds, over.n_folds)
        rows = self.plan.validation_rows(slice(n_folds))
        cost, values = self._costs(trial, rows, n_folds)
        other_cost, other_values = self._costs(over, rows, n_folds)
        savings = other_values - values
        return Lead(other_cost - cost, rows.mean(savings), paired_standard_error(savings, rows))

    def outcome(self, trials: Sequence[Trial], default: Trial, chosen: Trial) -> Outcome:
        """A trial that was dropped is shown at the default's cost less its lead over that."""
        candidates = [trial.candidate for trial in trials]
        leads = {trial: self.lead(trial, default) for trial in trials}
        cost, smoothed = self.means(default)
        table: dict[str, list[Any]] = {
            "loss": [each.loss for each in candidates],
            "weighting": [each.weighting for each in candidates],
            "learning_rate": [each.learning_rate * each.boldness for each in candidates],
            "rounds": [round(np.mean(trial.rounds)) for trial in trials],
            "cost": [cost - lead.cost for lead in leads.values()],
            "smoothed_cost": [smoothed - lead.smoothed for lead in leads.values()],
            "standard_error": [lead.error for lead in leads.values()],
            "chosen": [trial is chosen for trial in trials],
            "folds": [min(trial.n_folds, default.n_folds) for trial in trials],
        }
        rivals = [trial for trial in trials if trial.candidate.loss != default.candidate.loss]
        rivals.sort(key=lambda trial: (-trial.n_folds, -leads[trial].smoothed))
        return Outcome(table, chosen, default, rivals)


def _costs_of(margin: Floats, rows: Rows, aim: Aim, budget: float | None) -> tuple[float, Floats]:
    """The mean cost of the decisions, and each row's smoothed cost."""
    costs = aim.costs(rows)
    if budget is None:
        flagged = costs.act(expit(margin))
        return rows.mean(costs.incurred(rows.y, flagged)), aim.smoothed_costs(rows, margin)
    flagged = share_of_best(expit(margin), rows, budget)
    cost = rows.mean((rows.costs or MISSES).incurred(rows.y, flagged))
    if rows.costs is None or (aim.price and not by_row(rows)):
        # Only the rows' order matters under a budget, so each trial's threshold moves to the aim.
        margin = margin + logit(aim.cutoff) - threshold_for(margin, rows, budget)
    return cost, aim.smoothed_costs(rows, margin)


def evidence_needed(overfits: bool) -> float:
    return EVIDENCE_IF_OVERFITTING if overfits else EVIDENCE
