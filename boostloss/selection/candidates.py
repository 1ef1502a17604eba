"""Which candidates a fit tries: log-loss, and the losses that compete with it."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from boostloss.data.rows import Rows
from boostloss.losses.base import Loss
from boostloss.losses.beta import DEFAULT_WIDTH, BetaLoss, covering_loss
from boostloss.selection import constants
from boostloss.selection.aim import Aim, by_row
from boostloss.selection.settings import Settings
from boostloss.selection.trainer import Candidate, Data, Model, Trainer


def requested_candidate(settings: Settings, estimator_rate: float) -> Candidate:
    """Return the candidate that the user asked for, which every other one must beat.

    If ``learning_rates`` replaces the estimator's rate, the nearest of them is used.
    """
    rates = settings.learning_rates or [estimator_rate]
    rate = min(rates, key=lambda each: abs(math.log(each / estimator_rate)))
    if not settings.competes and isinstance(loss := settings.losses[0], Loss):
        return Candidate(loss, settings.blend or 0.0, rate)
    return Candidate(BetaLoss.log_loss(), 0.0, rate)


def candidates_for(
    trainer: Trainer[Model, Data], settings: Settings, aim: Aim, rows: Rows
) -> list[Candidate]:
    """Return every candidate to try, starting with those that have the requested loss."""
    requested = requested_candidate(settings, trainer.learning_rate)
    rates = settings.learning_rates or [requested.learning_rate]
    candidates = [replace(requested, learning_rate=rate) for rate in rates]
    for loss in settings.losses if settings.competes else ():
        if not isinstance(loss, Loss):
            candidates += _auto_candidates(aim, rows, settings.blend, rates)
        elif loss != BetaLoss.log_loss():
            candidates += [Candidate(loss, settings.blend or 0.0, rate) for rate in rates]
    usable = (each for each in candidates if trainer.takes_offsets or each.base_score is None)
    return list(dict.fromkeys(usable))


def _auto_candidates(
    aim: Aim, rows: Rows, blend: float | None, rates: Sequence[float]
) -> list[Candidate]:
    blend = constants.BLEND if blend is None else blend
    if by_row(rows):
        losses = [(aim.covering(rows, DEFAULT_WIDTH), "stakes")]
        # The next loss trains only on rows that have something to decide, so it needs enough.
        undecided = rows.y[np.broadcast_to(aim.costs(rows).ordinary, len(rows))]
        if min(undecided.sum(), (1 - undecided).sum()) >= constants.FEWEST_OF_A_CLASS:
            losses.append((covering_loss(aim.cutoff, 1.0, constants.WIDTH), "row cutoffs"))
    else:
        losses = [(covering_loss(aim.cutoff, 1.0, constants.WIDTH), "none")]
    return [
        Candidate(loss, blend, rate, loss.cutoff if weighting == "row cutoffs" else None, weighting)
        for loss, weighting in losses
        for rate in rates
    ]
