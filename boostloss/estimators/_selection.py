"""Choose among log-loss and Beta losses on validation data, leaving log-loss only on evidence."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.special import expit
from tqdm import tqdm

from boostloss._rows import Rows
from boostloss._validation import Floats
from boostloss.boosting._derivatives import blended
from boostloss.boosting._steps import steps_for
from boostloss.boosting._table import tabulated_values
from boostloss.boosting.metric import metric
from boostloss.evaluation._standard_error import paired_standard_error
from boostloss.hosts import host_of
from boostloss.hosts.protocols import Candidate, Stopping, Trainer
from boostloss.losses.base import Loss
from boostloss.losses.beta import MAX_PARAMETER, BetaLoss
from boostloss.losses.rules import CostLoss

WIDTHS = (1.0, 0.7, 0.5)
BLEND = 0.02  # keeps a gradient on rows far from the cutoff
JUDGING_WIDTH = 0.3  # the cost averaged over nearby cutoffs is steadier than the cost at one
EVIDENCE = 1.5  # standard errors by which a Beta loss must beat log-loss
# If log-loss stops early, the model lacks data rather than capacity. Tailoring seldom helps then,
# and each candidate's best round flatters it on the rows that chose that round.
EVIDENCE_IF_OVERFITTING = 3.0


def _around(cutoff: float, width: float) -> BetaLoss:
    narrowest = 1.001 / math.sqrt(MAX_PARAMETER * min(cutoff, 1 - cutoff))
    return BetaLoss.from_cutoff(cutoff, width=max(width, narrowest))


def judging_loss(cutoff: float) -> Loss:
    """Scaled to a weight of mass 1, so that its values are costs."""
    loss = _around(cutoff, JUDGING_WIDTH)
    return loss._scaled(-loss._log_mass)


def auto_candidates(cutoff: float, blend: float | None, rates: Sequence[float]) -> list[Candidate]:
    candidates = [Candidate(BetaLoss.log_loss(), 0.0, rate) for rate in rates]
    blend = BLEND if blend is None else blend
    for width in WIDTHS:
        loss = _around(cutoff, width)
        # Caution makes the mean Hessian 2 * caution times the expected one. Undoing that gives
        # steps as long as log-loss's. Starting at the cutoff spends no rounds on getting there.
        boldness = max(1.0, 2 * steps_for(blended(loss, blend)).caution)
        candidates += [Candidate(loss, blend, rate * boldness, cutoff) for rate in rates]
    return candidates


@dataclass
class Trial:
    """A candidate's results, with one entry per split."""

    candidate: Candidate
    booster: Any = None  # of the last split
    rounds: list[int] = field(default_factory=list)
    margins: list[Floats] = field(default_factory=list)


def select(
    host: Trainer[Any, Any],
    estimator: Any,
    candidates: list[Candidate],
    splits: Iterable[tuple[Rows, Rows]],
    cutoff: float,
    patience: int | None,
    progress: tqdm,
) -> tuple[Trial, dict[str, list[Any]]]:
    """The chosen trial, and a table of all. The first candidate's loss is the one to beat."""
    judge, trials = judging_loss(cutoff), [Trial(candidate) for candidate in candidates]
    labels, weights, units = [], [], []
    for training, held_out in splits:
        data, stopping = host.data(training), None
        if patience:
            stopping = Stopping(host.data(held_out, data), metric(judge), patience)
        for trial in trials:
            trial.booster, rounds = host.train(data, trial.candidate, host.rounds, stopping)
            trial.rounds.append(rounds)
            trial.margins.append(host_of(estimator).margin(trial.booster, estimator, held_out.X))
            progress.update()
        labels.append(held_out.y)
        units.append(held_out.groups)
        weight = held_out.sample_weight
        weights.append(np.ones(len(held_out.y)) if weight is None else weight)

    y, share, unit = np.concatenate(labels), np.concatenate(weights), np.concatenate(units)
    share = share / share.sum()
    margins = [np.concatenate(trial.margins) for trial in trials]
    values = np.array([tabulated_values(judge, y, margin) for margin in margins])
    smoothed = values @ share
    is_default = np.array([each.loss == candidates[0].loss for each in candidates])
    default = int(np.argmin(np.where(is_default, smoothed, np.inf)))
    differences = smoothed - smoothed[default]
    rows = Rows(y, share, groups=unit)
    errors = [paired_standard_error(own - values[default], rows) for own in values]
    best = int(np.argmin(smoothed))
    overfits = patience and max(trials[default].rounds) + patience <= host.rounds
    needed = EVIDENCE_IF_OVERFITTING if overfits else EVIDENCE
    chosen = best if differences[best] < -needed * errors[best] else default
    table: dict[str, list[Any]] = {
        "loss": [each.loss for each in candidates],
        "learning_rate": [each.learning_rate for each in candidates],
        "rounds": [round(np.mean(trial.rounds)) for trial in trials],
        "cost": [float(share @ CostLoss(cutoff)(y, expit(margin))) for margin in margins],
        "smoothed_cost": smoothed.tolist(),
        "standard_error": errors,
        "chosen": [index == chosen for index in range(len(trials))],
    }
    return trials[chosen], table
