"""The objective and the metric in the form that CatBoost takes."""

import functools
import math
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from boostloss._rows import Rows
from boostloss._validation import Floats
from boostloss.boosting._backends import bare_loop
from boostloss.boosting._derivatives import Derivatives, Kernel, Scale, Singles, derivatives_of
from boostloss.boosting._namespace import WIDTH
from boostloss.boosting.metric import Metric
from boostloss.boosting.metric import metric as mean_of
from boostloss.boosting.objective import as_blend, check_loss
from boostloss.hosts._warmup import Warmup
from boostloss.losses.base import Loss
from boostloss.losses.rules import Rule

# A larger lift would take the tilt at the cutoff past what the kernels can hold.
_LARGEST_LOG_LIFT = 40.0


def lift_from(derivatives: Derivatives, margins: ArrayLike) -> Scale | None:
    """The scale for a training that starts at these margins. None if they are too far away.

    CatBoost passes its rows in blocks, so one factor must serve for the whole training.
    """
    highest = derivatives.normalized._log_tilt(np.asarray(margins, np.float64).reshape(-1)).max()
    scale = derivatives.lifted(float(highest))
    is_flat = highest == -math.inf and not derivatives.scale.flat
    return None if is_flat or scale.log_factor > _LARGEST_LOG_LIFT else scale


def refuse_distant_start(loss: Loss) -> None:
    raise ValueError(
        f"Training starts too far from the cutoff {loss.cutoff:.3g} for {loss!r} to give a "
        "gradient. Let boostloss.catboost.train choose the start, give the Pool a baseline near "
        f"{math.log(loss.cutoff / (1 - loss.cutoff)):.3g}, or set blend=0.02."
    )


@dataclass(frozen=True)
class CatBoostObjective:
    """What `objective` returns. It holds no training state, so it can be shared and pickled."""

    loss: Loss
    blend: float
    lift: tuple[float, float] | None  # None: margin 0 is too far from the cutoff to start at.
    # Multiplying the gradient does what a higher learning rate would, and CatBoost complains of
    # rates above 1.
    boldness: float = 1.0

    no_jit = True  # Otherwise CatBoost tries to compile the method, and warns.

    def calc_ders_range(self, approxes: Floats, targets: Singles, weights: Singles | None) -> Any:
        """The negated gradient and Hessian of each row, as two columns."""
        margin = np.ascontiguousarray(approxes, np.float64)
        y = np.ascontiguousarray(targets, np.float32)
        weight = () if weights is None else (np.ascontiguousarray(weights, np.float32),)
        n_rows = len(margin)
        if not (y.shape == margin.shape == (n_rows,)) or (weight and weight[0].shape != y.shape):
            raise ValueError("approxes, targets and weights must have one value for each row.")
        if self.lift is None and not margin.any():
            refuse_distant_start(self.loss)
        derivatives, kernel, loop = _prepared(self, bool(weight))
        out = np.empty((2, n_rows), np.float32)
        outputs = out[0], out[1]
        # CatBoost calls this hundreds of times a round, so the usual case is one compiled call.
        if (
            loop is None
            or n_rows < WIDTH
            or loop(n_rows, kernel.constants, None, y, margin, *weight, *outputs) == math.inf
        ):
            rows = Rows(y, weight[0] if weight else None, prediction=margin)
            derivatives.fill(rows, kernel, outputs, n_threads=1)
        return out.T


@functools.lru_cache(maxsize=16)
def _prepared(objective: CatBoostObjective, weighted: bool) -> tuple[Derivatives, Kernel, Any]:
    derivatives = derivatives_of(objective.loss, objective.blend)
    scale = derivatives.scale if objective.lift is None else Scale(*objective.lift)
    kernel = derivatives.kernel(scale, factors=(-objective.boldness, -1.0))
    if kernel.table is not None:
        return derivatives, kernel, None
    columns = np.float32, np.float64, np.float32 if weighted else None
    return derivatives, kernel, bare_loop(kernel.formula, columns, kernel.constants)


@dataclass(frozen=True)
class MeanLoss:
    """What `metric` returns. CatBoost reports it under this class's name."""

    metric: Metric
    warmup: Warmup | None = field(default=None, repr=False)

    no_jit = True

    def evaluate(
        self, approxes: tuple[Floats], target: Singles, weight: Singles | None
    ) -> tuple[float, float]:
        """The weighted mean, as a total and a weight of 1."""
        if len(approxes) != 1:
            raise ValueError(
                "boostloss is for binary labels, but the model has several outputs. Train it with "
                "Logloss or a boostloss objective."
            )
        weights = None if weight is None else np.asarray(weight)
        rows = Rows(np.asarray(target), weights, prediction=np.asarray(approxes[0]))
        if self.warmup is None:
            return self.metric._evaluate(rows), 1.0
        return self.warmup.evaluate(self.metric, rows), 1.0

    def get_final_error(self, error: float, weight: float) -> float:
        """The mean, from what `evaluate` gave."""
        return error / weight

    def is_max_optimal(self) -> bool:
        """False: lower is better."""
        return False

    def __deepcopy__(self, memo: object) -> Self:
        return self  # CatBoost copies its parameters, and must not copy the warm-up.


def objective_from(loss: Loss, blend: float, margins: ArrayLike) -> CatBoostObjective:
    lift = lift_from(derivatives_of(loss, blend), margins)
    return CatBoostObjective(loss, blend, None if lift is None else (lift.log_factor, lift.flat))


def objective(loss: Loss, *, blend: float = 0.0) -> CatBoostObjective:
    """Make a ``loss_function`` for CatBoost's own API.

    CatBoost starts at probability 0.5 unless the Pool has a ``baseline``. If that is too far from
    the cutoff to learn from, training stops with an error. `train` chooses the start for you.

    Parameters
    ----------
    loss : Loss
        The loss to minimise, such as ``BetaLoss.from_cutoff(0.3)``.
    blend : float, default 0
        The share of log-loss to mix in.

    Returns
    -------
    objective
        Pass it as ``loss_function``. CatBoost then also needs an ``eval_metric``. If that is
        `metric`, give ``class_names=[0, 1]`` too: CatBoost otherwise stores no classes, so that its
        ``predict`` fails and class weights are dropped.

    Examples
    --------
    >>> from catboost import CatBoostClassifier
    >>> import boostloss
    >>> X, y, _ = boostloss.datasets.make_changing_roles(500, random_state=0)
    >>> loss = boostloss.BetaLoss.from_cutoff(0.3)
    >>> model = CatBoostClassifier(
    ...     iterations=20,
    ...     loss_function=boostloss.catboost.objective(loss),
    ...     eval_metric=boostloss.catboost.metric(loss),
    ...     class_names=[0, 1],
    ...     verbose=False,
    ...     allow_writing_files=False,
    ... )
    >>> act = model.fit(X, y).predict_proba(X)[:, 1] > loss.cutoff
    >>> model.set_probability_threshold(loss.cutoff)
    >>> bool((model.predict(X) == act).all())
    True
    """
    return objective_from(check_loss(loss), as_blend(blend), [0.0])


def metric(loss: Loss | Rule, *, blend: float = 0.0) -> MeanLoss:
    """Make an ``eval_metric`` for CatBoost, beside a custom loss or its own Logloss.

    Parameters
    ----------
    loss : Loss or rule
        What to average over the rows, such as ``BetaLoss(6, 14)`` or ``CostLoss(0.3)``.
    blend : float, default 0
        The share of log-loss to mix into a `Loss`.

    Returns
    -------
    metric
        CatBoost reports it as "MeanLoss". Lower is better.

    Examples
    --------
    >>> import boostloss
    >>> boostloss.catboost.metric(boostloss.CostLoss(0.25)).evaluate(([0.0, 0.0],), [0, 1], None)
    (0.125, 1.0)
    """
    return MeanLoss(mean_of(loss, blend=blend))
