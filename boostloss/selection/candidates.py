"""Which candidates a fit tries: log-loss, and the losses that compete with it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from boostloss._rows import Rows
from boostloss.hosts.protocols import Candidate
from boostloss.losses.base import Loss
from boostloss.losses.beta import DEFAULT_WIDTH, BetaLoss, covering_loss
from boostloss.selection import settings
from boostloss.selection.smoothed_cost import Aim, by_row


@dataclass(frozen=True)
class Request:
    """What the user asked to be tried."""

    losses: list[Loss | str]
    competes: bool  # Otherwise there is one loss, which is used as given.
    blend: float | None
    rates: list[float]
    own_rate: float  # The estimator's.
    unvalidated_rounds: int

    @property
    def own_candidate(self) -> Candidate:
        """The one to beat. If ``rates`` replace the estimator's rate, the nearest stands for it."""
        rate = min(self.rates, key=lambda each: abs(math.log(each / self.own_rate)))
        if not self.competes and isinstance(self.losses[0], Loss):
            return Candidate(self.losses[0], self.blend or 0.0, rate)
        return Candidate(BetaLoss.log_loss(), 0.0, rate)

    def scout(self, rivals: Sequence[Candidate]) -> Candidate | None:
        """If the rivals differ only in width, the widest shows whether any is worth training."""
        only_widths = self.losses == ["auto"] and len(self.rates) == 1
        return rivals[0] if only_widths and rivals[0].weighting == "none" else None

    def candidates(self, aim: Aim, rows: Rows) -> list[Candidate]:
        """Those of the loss to beat come first."""
        candidates = [replace(self.own_candidate, learning_rate=rate) for rate in self.rates]
        if not self.competes:
            return list(dict.fromkeys(candidates))
        blend = self.blend or 0.0
        for loss in self.losses:
            if not isinstance(loss, Loss):
                candidates += _auto_candidates(aim, rows, self.blend, self.rates)
            elif loss != BetaLoss.log_loss():
                candidates += [Candidate(loss, blend, rate) for rate in self.rates]
        return list(dict.fromkeys(candidates))


def _auto_candidates(
    aim: Aim, rows: Rows, blend: float | None, rates: Sequence[float]
) -> list[Candidate]:
    blend = settings.BLEND if blend is None else blend
    if by_row(rows):
        losses = [(aim.covering(rows, DEFAULT_WIDTH), "stakes")]
        # Only the rows with something to decide would train these.
        undecided = rows.y[np.broadcast_to(aim.costs(rows).ordinary, len(rows))]
        if min(undecided.sum(), (1 - undecided).sum()) >= settings.FEWEST_OF_A_CLASS:
            losses += [
                (covering_loss(aim.cutoff, 1.0, each), "row cutoffs")
                for each in settings.WIDTHS[:2]
            ]
    else:
        losses = [(covering_loss(aim.cutoff, 1.0, width), "none") for width in settings.WIDTHS]
    return [
        Candidate(loss, blend, rate, loss.cutoff if weighting == "row cutoffs" else None, weighting)
        for loss, weighting in losses
        for rate in rates
    ]
