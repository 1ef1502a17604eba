"""Choose among log-loss and Beta losses on validation rows, leaving log-loss only on evidence."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import expit, logit

from boostloss._rows import Rows
from boostloss._validation import Floats
from boostloss.boosting._derivatives import derivatives_of
from boostloss.estimators._aim import Aim, by_row
from boostloss.estimators._aim import judging_loss as judging_loss
from boostloss.estimators._budget import MISSES, share_of_best, threshold_for
from boostloss.estimators._validation_plan import FEWEST_OF_A_CLASS
from boostloss.evaluation._standard_error import paired_standard_error
from boostloss.hosts.protocols import Candidate
from boostloss.losses.base import Loss
from boostloss.losses.beta import DEFAULT_WIDTH, BetaLoss, covering_loss

WIDTHS = (1.0, 0.7, 0.5)
BLEND = 0.02  # It keeps a gradient on rows far from the cutoff.
EVIDENCE = 1.0  # The standard errors by which another candidate must beat log-loss.
# A model that does much better on its training rows lacks data rather than capacity. Tailoring
# seldom helps then, and each candidate's best round flatters it on the rows that chose that round.
EVIDENCE_IF_OVERFITTING = 3.0
_GAIN_OF_A_NARROW_LOSS = 0.6  # A wider loss has a gradient at the base rate, and starts there.


def _tailored(loss: Loss, blend: float, rate: float, weighting: str = "none") -> Candidate:
    # Caution makes the mean Hessian 2 * caution times the expected one. Undoing that gives steps
    # as long as log-loss's. Starting at the cutoff spends no rounds on getting there.
    boldness = max(1.0, 2 * derivatives_of(loss, blend).steps.caution)
    return Candidate(loss, blend, rate, boldness, loss.cutoff, weighting)


@dataclass(frozen=True)
class Request:
    """What the user asked to be tried."""

    losses: list[Loss | str]
    competes: bool  # Otherwise there is one loss, which is used as given.
    blend: float | None
    rates: list[float]
    unvalidated_rounds: int

    def candidates(self, aim: Aim, rows: Rows) -> list[Candidate]:
        """Those of the loss to beat come first."""
        blend, first = self.blend or 0.0, self.losses[0]
        if not self.competes and isinstance(first, Loss):
            return [Candidate(first, blend, rate) for rate in self.rates]
        candidates = [Candidate(BetaLoss.log_loss(), 0.0, rate) for rate in self.rates]
        for loss in self.losses:
            if not isinstance(loss, Loss):
                candidates += _auto_candidates(aim, rows, self.blend, self.rates)
            elif loss != BetaLoss.log_loss():
                own = [_tailored(loss, blend, rate) for rate in self.rates]
                is_narrow = derivatives_of(loss, blend).steps.gain < _GAIN_OF_A_NARROW_LOSS
                candidates += own if is_narrow else [replace(each, base_score=None) for each in own]
        return list(dict.fromkeys(candidates))


def _auto_candidates(
    aim: Aim, rows: Rows, blend: float | None, rates: Sequence[float]
) -> list[Candidate]:
    blend = BLEND if blend is None else blend
    if by_row(rows):
        losses = [(aim.covering(rows, DEFAULT_WIDTH), "stakes")]
        # Only the rows with something to decide would train these.
        undecided = rows.y[np.broadcast_to(aim.costs(rows).ordinary, len(rows))]
        if min(undecided.sum(), (1 - undecided).sum()) >= FEWEST_OF_A_CLASS:
            losses += [(covering_loss(aim.cutoff, 1.0, each), "row cutoffs") for each in WIDTHS[:2]]
    else:
        losses = [(covering_loss(aim.cutoff, 1.0, width), "none") for width in WIDTHS]
    return [_tailored(loss, blend, rate, weighting) for loss, weighting in losses for rate in rates]


@dataclass(frozen=True)
class Trial:
    """A candidate's results, with one entry for each fold."""

    candidate: Candidate
    boosters: list[Any]
    rounds: list[int]
    margins: list[Floats]  # Of the validation rows.


def _costs_of(trial: Trial, rows: Rows, aim: Aim, budget: float | None) -> tuple[float, Floats]:
    """The mean cost of the trial's decisions, and each row's smoothed cost."""
    margin, costs = np.concatenate(trial.margins), aim.costs(rows)
    if budget is None:
        flagged = costs.act(expit(margin))
        return rows.mean(costs.incurred(rows.y, flagged)), aim.smoothed_costs(rows, margin)
    flagged = share_of_best(expit(margin), rows, budget)
    cost = rows.mean((rows.costs or MISSES).incurred(rows.y, flagged))
    if rows.costs is None or (aim.price and not by_row(rows)):
        # Only the rows' order matters under a budget, so each trial's threshold moves to the aim.
        margin = margin + logit(aim.cutoff) - threshold_for(margin, rows, budget)
    return cost, aim.smoothed_costs(rows, margin)


@dataclass(frozen=True)
class Outcome:
    table: dict[str, list[Any]]
    chosen: Trial
    default: Trial  # The best trial of the loss to beat.
    rivals: list[Trial]  # Those of other losses, the best first.


def outcome_of(
    trials: Sequence[Trial],
    rows: Rows,
    aim: Aim,
    budget: float | None,
    overfits: Callable[[Trial], bool],
) -> Outcome:
    """Judge the trials and choose one. The first one's loss is the one to beat.

    ``rows`` are all validation rows.
    """
    candidates = [trial.candidate for trial in trials]
    costs, values = zip(*(_costs_of(trial, rows, aim, budget) for trial in trials), strict=True)
    smoothed = [rows.mean(own) for own in values]
    is_default = [each.loss == candidates[0].loss for each in candidates]
    default = int(np.argmin(np.where(is_default, smoothed, np.inf)))
    errors = [paired_standard_error(own - values[default], rows) for own in values]
    has_rival = choose(smoothed, errors, default, overfits=False) != default
    chosen = choose(smoothed, errors, default, overfits=has_rival and overfits(trials[default]))
    table: dict[str, list[Any]] = {
        "loss": [each.loss for each in candidates],
        "weighting": [each.weighting for each in candidates],
        "learning_rate": [each.learning_rate * each.boldness for each in candidates],
        "rounds": [round(np.mean(trial.rounds)) for trial in trials],
        "cost": list(costs),
        "smoothed_cost": smoothed,
        "standard_error": errors,
        "chosen": [index == chosen for index in range(len(trials))],
    }
    rivals = [trials[index] for index in np.argsort(smoothed) if not is_default[index]]
    return Outcome(table, trials[chosen], trials[default], rivals)


def choose(
    smoothed: Sequence[float],
    errors: Sequence[float],
    default: int,
    *,
    overfits: bool,
) -> int:
    """The cheapest candidate if it clearly beats the default one, and otherwise that."""
    best = int(np.argmin(smoothed))
    needed = EVIDENCE_IF_OVERFITTING if overfits else EVIDENCE
    return best if smoothed[default] - smoothed[best] > needed * errors[best] else default
