"""Each row's gradient and Hessian, which depend on that row alone."""

import functools
import math
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from boostloss._validation import as_labels, check_weight_values
from boostloss.boosting._blocks import packed
from boostloss.boosting._steps import NEAR_TILT, Steps, steps_for
from boostloss.losses.base import Loss
from boostloss.losses.beta import BetaLoss
from boostloss.losses.general import EDGE

Singles: TypeAlias = NDArray[np.float32]
Outputs: TypeAlias = tuple[Singles, Singles]

_FLOAT32_SIZE_LIMIT = 256  # Arithmetic in float32 errs by about (|a| + |b|) 2e-7.
_BETA_BLOCK, _GENERAL_BLOCK = 1 << 17, 1 << 14


def blended(loss: Loss, blend: float) -> Loss:
    """The loss that an objective minimises and its metric reports."""
    if blend == 1:
        return BetaLoss.log_loss()
    tailored = (1 - blend) * loss.normalized()
    return tailored + blend * BetaLoss.log_loss() if blend else tailored


class Scale(NamedTuple):
    """A row's tilt is exp(log_factor) times the normalized loss's, plus ``flat``."""

    log_factor: float
    flat: float


@dataclass(frozen=True)
class Derivatives:
    """What can be worked out once for a loss and a blend."""

    normalized: Loss
    beta: BetaLoss | None  # A single Beta loss has a kernel of its own.
    scale: Scale
    steps: Steps

    @property
    def block_rows(self) -> int:
        return _GENERAL_BLOCK if self.beta is None else _BETA_BLOCK

    def lifted(self, highest: float) -> Scale:
        """The scale for rows whose largest normalized tilt is exp(highest).

        While no row is near the cutoff, the gradients are too small for a host to act on. One
        factor for all rows, on all workers, lifts them and leaves the optimum in place.
        """
        log_flat = math.log(self.scale.flat) if self.scale.flat else -math.inf
        largest = float(np.logaddexp(highest + self.scale.log_factor, log_flat))
        if largest == -math.inf:  # The loss is flat at every row, so log-loss stands in.
            return Scale(-math.inf, 1.0)
        if largest >= math.log(NEAR_TILT):
            return self.scale
        return Scale(self.scale.log_factor - largest, math.exp(log_flat - largest))

    def fill(
        self, y: Any, margin: Any, weight: NDArray[Any] | None, out: Outputs, scale: Scale
    ) -> float:
        """Write the gradients and Hessians. Returns the log of the largest normalized tilt."""
        counts = True
        if weight is not None:
            weight = packed(weight, np.float32)
            check_weight_values(weight)
            if not weight.min():  # Rows of no weight must not decide the lift.
                margin = np.where(weight > 0, margin, margin[weight.argmax()])
                counts = bool(weight.max())
        fill = self._fill_general if self.beta is None else self._fill_beta
        highest = fill(packed(y, np.float32), margin, out, scale)
        if math.isnan(highest):
            as_labels(y)
            raise ValueError(
                "The margins are not finite. Check base_margin or init_score for NaN or inf."
            )
        if weight is not None:
            for output in out:
                output *= weight
        return highest if counts else -math.inf

    def _fill_beta(self, y: Singles, margin: Any, out: Outputs, scale: Scale) -> float:
        from boostloss.boosting._kernels import beta_derivatives

        real, constants = self.beta_settings(scale)
        highest = beta_derivatives(real)(y, packed(margin, real), *out, *constants)
        return float(highest) + self.normalized._terms[0][0]

    def beta_settings(self, scale: Scale) -> tuple[type[np.floating], tuple[float, ...]]:
        """The precision and the constants of the kernel for a single Beta loss."""
        assert self.beta is not None
        a, b, log_factor = self.beta.a, self.beta.b, self.normalized._terms[0][0]
        # Log-loss gets float64 too, which makes it the same as LightGBM's own to the last bit.
        real = np.float32 if 0 < abs(a) + abs(b) <= _FLOAT32_SIZE_LIMIT else np.float64
        return real, (a, b, scale.log_factor + log_factor, scale.flat, *self.steps)

    def _fill_general(self, y: Singles, margin: Any, out: Outputs, scale: Scale) -> float:
        from boostloss.boosting._kernels import general_derivatives

        before, after = general_derivatives()
        margin = packed(margin, np.float64)
        odds, q = np.empty_like(margin), np.empty_like(margin)
        any_extreme = before(margin, EDGE, odds, q)
        if any_extreme and not np.isfinite(margin).all():
            return math.nan
        weight = self.normalized._inner_weight(q, 0.0)
        if any_extreme:
            far = np.abs(margin) > EDGE
            log_tilt = np.minimum(self.normalized._log_tilt(margin[far]), 600)
            weight[far] = np.exp(log_tilt) / (q * (1 - q))[far]
        constants = math.exp(scale.log_factor), scale.flat, *self.steps
        highest = after(y, margin, odds, q, weight, *out, *constants)
        return -math.inf if highest < 1e-200 else math.log(highest)


@functools.lru_cache(maxsize=64)
def derivatives_of(loss: Loss, blend: float) -> Derivatives:
    normalized = loss.normalized()
    (_, first), *others = normalized._terms
    beta = first if isinstance(first, BetaLoss) and not others else None
    scale = Scale(math.log1p(-blend) if blend < 1 else -math.inf, blend)
    return Derivatives(normalized, beta, scale, steps_for(blended(loss, blend)))
