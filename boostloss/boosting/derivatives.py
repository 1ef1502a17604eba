"""Each row's gradient and Hessian, which depend on that row alone."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, NoReturn, TypeAlias

import numpy as np
from numpy.typing import NDArray

from boostloss.boosting.cluster import all_reduce, base_rate_of
from boostloss.boosting.kernels import formulas
from boostloss.boosting.kernels.backends import run
from boostloss.boosting.kernels.namespace import Formula
from boostloss.boosting.kernels.tables import TILT_CELLS_PER_UNIT, log_tilt_cubics
from boostloss.boosting.kernels.threads import Team, map_blocks, own_team
from boostloss.boosting.steps import NEAR_TILT, Step, Steps, start_of, steps_for
from boostloss.data.checks import Array, as_labels, check_weight_values
from boostloss.data.rows import Rows
from boostloss.losses.base import Loss
from boostloss.losses.beta import BetaLoss

Singles: TypeAlias = NDArray[np.float32]
Outputs: TypeAlias = tuple[Singles, Singles]

_FLOAT32_SIZE_LIMIT = 256  # Arithmetic in float32 errs by about (|a| + |b|) 2e-7.
_LOG_NEAR = math.log(NEAR_TILT)
_LOG_OF_NOTHING = math.log(1e-200)  # A user's omega may underflow not far below this.


@functools.lru_cache(maxsize=64)
def blended(loss: Loss, blend: float) -> Loss:
    """Return the loss that an objective minimises and its metric reports."""
    if blend == 1:
        return BetaLoss.log_loss()
    tailored = (1 - blend) * loss.normalized()
    return tailored + blend * BetaLoss.log_loss() if blend else tailored


class Lift(NamedTuple):
    """A factor on all gradients, which raises them while no row is near the cutoff.

    A row's tilt is exp(log_factor) times the normalized loss's, plus ``flat``, which is the share
    of log-loss. Without a lift, these two are log(1 - blend) and the blend.
    """

    log_factor: float
    flat: float


class Kernel(NamedTuple):
    """What `backends.run` needs, besides the rows."""

    formula: Formula
    constants: Array
    table: Singles | None = None


@dataclass(frozen=True, eq=False)
class Derivatives:
    """Computes the gradients and Hessians of one loss and blend, from parts prepared once."""

    loss: Loss
    normalized: Loss
    beta: BetaLoss | None  # A single Beta loss has a formula of its own. Any other has a table.
    table: Singles | None
    log_scale: float  # The kernel's log tilt plus this is the normalized loss's.
    no_lift: Lift
    steps: Steps

    def start(self, rows: Rows) -> float:
        """Return the log-odds at which to start training, given the rows of all workers."""
        return start_of(self.loss, self.steps, lambda: base_rate_of(rows))

    def compute(
        self,
        rows: Rows,
        n_threads: int | None,
        size: float | None = None,
        *,
        lifts: bool = True,
        team: Callable[[], Team] = own_team,
    ) -> Outputs:
        """Return the rows' gradients and Hessians.

        ``size`` is that of the model so far, if it is known, and sets the length of the step.
        """
        out = np.empty(len(rows), np.float32), np.empty(len(rows), np.float32)
        step = Step() if size is None else self.steps.at(size)
        highest = self.fill(rows, self.kernel(self.no_lift, step), out, n_threads, team)
        lift = self.lift_for(float(all_reduce([highest], "max")[0]))
        if lifts and lift != self.no_lift:
            # While no row is near the cutoff, none can be overfitted, so the steps stay long.
            step = Step() if size is None else self.steps.at(0.0)
            self.fill(rows, self.kernel(lift, step), out, n_threads, team)
        return out

    def lift_for(self, highest: float) -> Lift:
        """Return the lift for rows whose largest normalized tilt is exp(highest).

        While no row is near the cutoff, the gradients are too small for a host to act on. One
        factor for all rows, on all workers, raises them and leaves the optimum in place.
        """
        log_flat = math.log(self.no_lift.flat) if self.no_lift.flat else -math.inf
        largest = float(np.logaddexp(highest + self.no_lift.log_factor, log_flat))
        if largest == -math.inf:  # The loss is flat at every row, so log-loss stands in.
            return Lift(-math.inf, 1.0)
        if largest >= _LOG_NEAR:
            return self.no_lift
        return Lift(self.no_lift.log_factor - largest, math.exp(log_flat - largest))

    def kernel(self, lift: Lift, step: Step) -> Kernel:
        """Return the formula and its constants."""
        log_factor = lift.log_factor + self.log_scale
        settings = log_factor, lift.flat, self.steps.hessian_floor, *step
        if self.beta is None:
            constants = np.array([TILT_CELLS_PER_UNIT, *settings], np.float32)
            return Kernel(formulas.tabulated_derivatives, constants, self.table)
        a, b = self.beta.a, self.beta.b
        if a == b == 0:  # In float64, it is the same as LightGBM's own to the last bit.
            return Kernel(formulas.log_loss_derivatives, np.array(settings))
        real = np.float32 if abs(a) + abs(b) <= _FLOAT32_SIZE_LIMIT else np.float64
        return Kernel(formulas.beta_derivatives, np.array([a, b, *settings], real))

    def fill(
        self,
        rows: Rows,
        kernel: Kernel,
        out: Outputs,
        n_threads: int | None,
        team: Callable[[], Team] = own_team,
    ) -> float:
        """Write the gradients and Hessians. Returns the log of the largest normalized tilt."""

        def fill_block(block: slice) -> float:
            weight = None if rows.sample_weight is None else rows.sample_weight[block]
            columns = rows.y[block], rows.prediction[block], weight
            outputs = out[0][block], out[1][block]
            return run(kernel.formula, columns, kernel.constants, outputs, kernel.table)

        highest = max(map_blocks(fill_block, len(rows), n_threads, team))
        if highest == math.inf:  # This is how a kernel reports a row that is not valid.
            _refuse(rows)
        if self.beta is not None:
            return highest + self.log_scale
        highest = max(highest, self._fill_gaps(rows, kernel, out))
        return highest if highest > _LOG_OF_NOTHING else -math.inf

    def _fill_gaps(self, rows: Rows, kernel: Kernel, out: Outputs) -> float:
        """Compute exactly the rows for which the table has no value.

        This runs outside the worker threads, since it may call the user's omega.
        """
        missing = np.flatnonzero(np.isnan(out[0]))
        if not missing.size:
            return -math.inf
        part = rows.take(missing)
        settings = kernel.constants[1:]  # The first is the table's density.
        margin = np.nan_to_num(part.prediction.astype(np.float64), posinf=0, neginf=0)
        log_tilt = np.minimum(self.normalized.log_tilt(margin), -_LOG_OF_NOTHING)
        exact = np.empty((2, len(part)), np.float32)
        columns = log_tilt, part.y, margin, part.sample_weight
        highest = run(formulas.given_derivatives, columns, settings, list(exact))
        out[0][missing], out[1][missing] = exact
        return highest


def _refuse(rows: Rows) -> NoReturn:
    """Find out why the kernel met a row that is not valid: its label, its weight or its margin."""
    as_labels(rows.y)
    if rows.sample_weight is not None:
        with np.errstate(over="ignore"):  # The hosts work in float32.
            check_weight_values(rows.sample_weight.astype(np.float32))
    raise ValueError("The margins are not finite. Check base_margin or init_score for NaN or inf.")


@functools.lru_cache(maxsize=64)
def derivatives_of(loss: Loss, blend: float) -> Derivatives:
    normalized = loss.normalized()
    (log_scale, first), *others = normalized.components
    no_lift = Lift(math.log1p(-blend) if blend < 1 else -math.inf, blend)
    steps = steps_for(blended(loss, blend))
    if isinstance(first, BetaLoss) and not others:
        return Derivatives(loss, normalized, first, None, log_scale, no_lift, steps)
    return Derivatives(loss, normalized, None, log_tilt_cubics(normalized), 0.0, no_lift, steps)
