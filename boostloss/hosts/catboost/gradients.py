"""The gradients of one CatBoost training."""

import math
from typing import Any, NoReturn, Self

import catboost
import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logit

from boostloss.boosting.derivatives import Singles, derivatives_of
from boostloss.boosting.kernels.backends import bare_loop
from boostloss.boosting.kernels.namespace import WIDTH
from boostloss.boosting.steps import Step
from boostloss.data.checks import Floats, ParamsLike
from boostloss.data.rows import Rows
from boostloss.losses.base import Loss

# A larger lift would take the tilt at the cutoff past what the kernels can hold.
_LARGEST_LOG_LIFT = 40.0


def size_per_round(params: ParamsLike, pool: catboost.Pool) -> float:
    """Return how much a round adds to the model size of `Steps.at`, from the leaves of a tree."""
    depth = int(params.get("depth", params.get("max_depth", 6)))  # 6 is CatBoost's default.
    leaves = min(2**depth, int(params.get("max_leaves", params.get("num_leaves", 2**depth))))
    n_rows = np.count_nonzero(pool.get_weight())
    return float(params["learning_rate"] * max(leaves - 1, 1) / max(n_rows, 1))


class TrainingObjective:
    """A ``loss_function`` for one training, which starts at these margins."""

    no_jit = True  # Otherwise CatBoost tries to compile the method, and warns.

    def __init__(self, loss: Loss, blend: float, margins: ArrayLike) -> None:
        self.loss = loss
        self._derivatives = derivatives = derivatives_of(loss, blend)
        self.steps = derivatives.steps
        # CatBoost passes its rows in blocks, so one lift must serve the whole training.
        highest = derivatives.normalized.log_tilt(np.ravel(margins).astype(np.float64)).max()
        lift = derivatives.lift_for(float(highest))
        is_flat = highest == -math.inf and not derivatives.no_lift.flat
        # It is None if the start is too far from the cutoff to give a gradient.
        self.lift = None if is_flat or lift.log_factor > _LARGEST_LOG_LIFT else lift
        self._loops: dict[bool, Any] = {}
        self.set_step(Step())

    def refuse_distant_start(self) -> NoReturn:
        loss = self.loss
        margin = float(logit(loss.cutoff))
        raise ValueError(
            f"Training starts too far from the cutoff {loss.cutoff:.3g} of {loss!r}, and CatBoost "
            "lets no objective choose the start. Use boostloss.catboost.train, which starts at the "
            f"cutoff. Or give each Pool a baseline of {margin:.3g}, and predict with "
            f"boostloss.to_probability_model(model, intercept={margin:.3g})."
        )

    def step_at(self, size: float, params: ParamsLike) -> Step:
        """Return the step for a model of this size.

        With repeated Newton steps for each leaf, the factor stays 1, or they would oscillate.
        """
        repeats = int(params.get("leaf_estimation_iterations", 1)) > 1
        return self.steps.at(size)._replace(factor=1.0) if repeats else self.steps.at(size)

    def set_step(self, step: Step) -> None:
        lift = self.lift or self._derivatives.no_lift
        # CatBoost maximises its objective, so the derivatives are negated.
        self._kernel = self._derivatives.kernel(lift, step._replace(sign=-1.0))

    def _loop(self, weighted: bool) -> Any:
        """Return the compiled loop, or None if the loss needs a table or there is no compiler."""
        formula, constants, table = self._kernel
        if table is None and weighted not in self._loops:
            columns = np.float32, np.float64, np.float32 if weighted else None  # y, margin, weight
            self._loops[weighted] = bare_loop(formula, columns, constants)
        return self._loops.get(weighted)

    def calc_ders_range(
        self, approxes: Floats, targets: Singles, weights: Singles | None
    ) -> Singles:
        """Return the negated gradient and Hessian of each row, as two columns."""
        margin = np.ascontiguousarray(approxes, np.float64)
        y = np.ascontiguousarray(targets, np.float32)
        weight = () if weights is None else (np.ascontiguousarray(weights, np.float32),)
        n_rows = len(margin)
        if not (y.shape == margin.shape == (n_rows,)) or (weight and weight[0].shape != y.shape):
            raise ValueError("approxes, targets and weights must have one value for each row.")
        if self.lift is None and not margin.any():
            self.refuse_distant_start()
        kernel = self._kernel
        loop = self._loop(bool(weight))
        out = np.empty((2, n_rows), np.float32)
        outputs = out[0], out[1]
        # CatBoost calls this hundreds of times a round, so the usual case is one compiled call.
        # That gives infinity for a row that is not valid, and `fill` then says what is wrong.
        if (
            loop is None
            or n_rows < WIDTH
            or loop(n_rows, kernel.constants, None, y, margin, *weight, *outputs) == math.inf
        ):
            rows = Rows(y, weight[0] if weight else None, prediction=margin)
            self._derivatives.fill(rows, kernel, outputs, n_threads=1)
        return out.T

    def __deepcopy__(self, memo: object) -> Self:
        return self  # CatBoost copies its parameters, and a callback must reach this very object.
