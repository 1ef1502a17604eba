"""Custom objectives for XGBoost and LightGBM."""

import functools
import math
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from boostloss._validation import as_float, as_labels, check_weight_values
from boostloss.boosting._cluster import all_reduce
from boostloss.boosting._rows import Rows, as_thread_limit, map_blocks, packed, read_rows
from boostloss.boosting._steps import NEAR_TILT, Steps, steps_for
from boostloss.losses.base import Loss
from boostloss.losses.beta import BetaLoss
from boostloss.losses.general import EDGE

Singles: TypeAlias = NDArray[np.float32]

_FLOAT32_SIZE_LIMIT = 256  # float32 arithmetic errs by about (|a| + |b|) 2e-7
_BETA_BLOCK, _GENERAL_BLOCK = 1 << 17, 1 << 14


def check_loss(loss: object) -> Loss:
    if not isinstance(loss, Loss):
        raise TypeError(
            "loss must be a BetaLoss, a ProperLoss or a sum of them, such as "
            f"BetaLoss.from_cutoff(0.3); got {loss!r}, which has no gradient."
        )
    return loss


def as_blend(blend: object) -> float:
    share = as_float(blend, "blend")
    if not 0 <= share <= 1:
        raise ValueError(f"blend is the share of log-loss, from 0 to 1; got {share!r}.")
    return share


def blended(loss: Loss, blend: float) -> Loss:
    """The loss that an objective minimises and its metric reports."""
    if blend == 1:
        return BetaLoss.log_loss()
    tailored = (1 - blend) * loss.normalized()
    return tailored + blend * BetaLoss.log_loss() if blend else tailored


@functools.lru_cache(maxsize=64)
def _steps(loss: Loss, _cutoff: float, blend: float) -> Steps:
    """The cutoff is part of the key, because equal losses can be made for different ones."""
    return steps_for(blended(loss, blend))


def _reject(y: NDArray[Any]) -> None:
    as_labels(y)
    raise ValueError("The margins are not finite. Check base_margin or init_score for NaN or inf.")


def _fill_beta(
    loss: BetaLoss,
    rows: Rows,
    out: tuple[Singles, Singles],
    log_scale: float,
    flat: float,
    steps: Steps,
) -> float:
    from boostloss.boosting._kernels import beta_derivatives

    size = abs(loss.a) + abs(loss.b)
    # Log-loss gets float64 too, which makes it the same as LightGBM's own to the last bit.
    real = np.float32 if 0 < size <= _FLOAT32_SIZE_LIMIT else np.float64
    y, margin = packed(rows.y, np.float32), packed(rows.prediction, real)
    highest = beta_derivatives(real)(y, margin, *out, loss.a, loss.b, log_scale, flat, *steps)
    return float(highest)


def _fill_general(
    loss: Loss,
    rows: Rows,
    out: tuple[Singles, Singles],
    log_scale: float,
    flat: float,
    steps: Steps,
) -> float:
    from boostloss.boosting._kernels import general_derivatives

    before, after = general_derivatives()
    y, margin = packed(rows.y, np.float32), packed(rows.prediction, np.float64)
    odds, q = np.empty_like(margin), np.empty_like(margin)
    any_extreme = before(margin, EDGE, odds, q)
    if any_extreme and not np.isfinite(margin).all():
        return math.nan
    weight = loss._inner_weight(q, 0.0)
    if any_extreme:
        far = np.abs(margin) > EDGE
        weight[far] = np.exp(np.minimum(loss._log_tilt(margin[far]), 600)) / (q * (1 - q))[far]
    highest = after(y, margin, odds, q, weight, *out, math.exp(log_scale), flat, *steps)
    return -math.inf if highest < 1e-200 else math.log(highest)


@dataclass(frozen=True)
class Objective:
    """What `objective` returns. It holds no training state, so it can be shared and pickled."""

    loss: Loss
    blend: float
    n_threads: int | None

    # Both wrappers inspect this signature: LightGBM counts, XGBoost looks for "sample_weight".
    def __call__(
        self, first: Any, second: Any, sample_weight: ArrayLike | None = None
    ) -> tuple[Singles, Singles]:
        """Gradient and Hessian, from (margin, data set) or from (y, margin, sample_weight)."""
        return self._derivatives(read_rows(first, second, sample_weight), 0.0)

    def _derivatives(self, rows: Rows, intercept: float) -> tuple[Singles, Singles]:
        """At the margins plus ``intercept``, which is added block by block to spare a copy."""
        out = np.empty(len(rows.y), np.float32), np.empty(len(rows.y), np.float32)
        log_share = math.log1p(-self.blend) if self.blend < 1 else -math.inf
        highest = self._fill(rows, intercept, out, log_share, self.blend) + log_share

        # While no row is near the cutoff, the gradients are too small for a host to act on.
        # One factor for all rows, on all workers, lifts them and leaves the optimum in place.
        highest = float(all_reduce([highest], "max")[0])
        if self.blend:
            highest = float(np.logaddexp(highest, math.log(self.blend)))
        if highest == -math.inf:  # flat at every row: the limit of a vanishing blend, lifted
            self._fill(rows, intercept, out, -math.inf, 1.0)
        elif highest < math.log(NEAR_TILT):
            flat = math.exp(math.log(self.blend) - highest) if self.blend else 0.0
            self._fill(rows, intercept, out, log_share - highest, flat)
        return out

    def _fill(
        self,
        rows: Rows,
        intercept: float,
        out: tuple[Singles, Singles],
        log_scale: float,
        flat: float,
    ) -> float:
        """Write the derivatives for the tilt exp(log_scale) * normalized tilt + flat.

        Returns the log of the largest normalized tilt.
        """
        normalized, steps = self.loss.normalized(), _steps(self.loss, self.loss.cutoff, self.blend)
        (log_factor, first), *others = normalized._terms
        beta = first if isinstance(first, BetaLoss) and not others else None

        def fill_block(block: slice) -> float:
            y, margin = rows.y[block], rows.prediction[block]
            if intercept:
                margin = margin + intercept
            outputs = out[0][block], out[1][block]
            weight, counts = None, True
            if rows.sample_weight is not None:
                weight = packed(rows.sample_weight[block], np.float32)
                check_weight_values(weight)
                if not weight.min():  # rows of no weight must not decide the lift
                    margin = np.where(weight > 0, margin, margin[weight.argmax()])
                    counts = bool(weight.max())
            part = Rows(y, margin, None)
            if beta is None:
                highest = _fill_general(normalized, part, outputs, log_scale, flat, steps)
            else:
                highest = (
                    _fill_beta(beta, part, outputs, log_scale + log_factor, flat, steps)
                    + log_factor
                )
            if math.isnan(highest):
                _reject(rows.y)
            if weight is not None:
                for output in outputs:
                    output *= weight
            return highest if counts else -math.inf

        if beta is None:  # a user's function may not be thread-safe
            return max(map_blocks(fill_block, len(rows.y), _GENERAL_BLOCK, 1), default=-math.inf)
        highest = map_blocks(fill_block, len(rows.y), _BETA_BLOCK, self.n_threads)
        return max(highest, default=-math.inf)


def objective(loss: Loss, *, blend: float = 0.0, n_threads: int | None = None) -> Objective:
    """A custom objective that minimises ``loss``, for XGBoost, LightGBM and their wrappers.

    Its gradient is the loss's times one positive factor, and its Hessian is the expected one,
    damped, so that it learns at the hosts' default settings.
    ``blend`` mixes in that share of log-loss, which changes the optimum. ``n_threads`` limits the
    threads used on large inputs; the default obeys OMP_NUM_THREADS.

    For LightGBM on Dask, use `boostloss.dask.train_lightgbm`: in `lightgbm.dask` the workers
    cannot agree on that factor.
    """
    return Objective(check_loss(loss), as_blend(blend), as_thread_limit(n_threads))


def beta_objective(
    a: float, b: float, *, blend: float = 0.0, n_threads: int | None = None
) -> Objective:
    """``objective(BetaLoss(a, b))``: aims a model at the cutoff a / (a+b)."""
    return objective(BetaLoss(a, b), blend=blend, n_threads=n_threads)
