"""Custom objectives for XGBoost and LightGBM."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from boostloss.boosting._caller import find_caller
from boostloss.boosting.arguments import as_blend, check_loss, not_for_catboost, read_rows
from boostloss.boosting.cluster import all_reduce, base_rate_of
from boostloss.boosting.derivatives import Outputs, Rescaling, derivatives_of
from boostloss.boosting.kernels.threads import as_thread_limit
from boostloss.boosting.metric import default_name, metric
from boostloss.boosting.steps import Step, Steps, start_of
from boostloss.data.rows import Rows
from boostloss.losses.base import Loss
from boostloss.losses.beta import BetaLoss


@not_for_catboost
@dataclass(frozen=True)
class Objective:
    """What `objective` returns. It holds no training state, so it can be shared and pickled."""

    loss: Loss
    blend: float
    n_threads: int | None

    @property
    def __name__(self) -> str:
        return default_name(self.loss, self.blend)

    # Both wrappers inspect this signature: LightGBM counts, XGBoost looks for "sample_weight".
    def __call__(self, first: Any, second: Any, sample_weight: ArrayLike | None = None) -> Any:
        """Return the gradient and Hessian, from (margin, data set) or (y, margin, sample_weight).

        Where a host calls it as a metric, it gives the mean of its loss instead.
        """
        caller = find_caller()
        if caller is not None and not caller.is_training:
            return metric(self.loss, blend=self.blend)(first, second, sample_weight)
        rows = read_rows(first, second, sample_weight)
        return self.derivatives(rows) if caller is None else caller.derivatives(self, rows)

    @property
    def steps(self) -> Steps:
        return derivatives_of(self.loss, self.blend).steps

    def start(self, rows: Rows) -> float:
        """Return the log-odds at which to start training, given the rows of all workers."""
        return start_of(self.loss, self.steps, lambda: base_rate_of(rows))

    def derivatives(
        self,
        rows: Rows,
        size: float | None = None,
        *,
        scale: float = 1.0,
        intercept: float = 0.0,
        rescales: bool = True,
    ) -> Outputs:
        """Return the gradients and Hessians at the rows' margins plus ``intercept``.

        ``size`` is that of the model so far, if it is known, and sets the length of the step.
        """
        out = np.empty(len(rows), np.float32), np.empty(len(rows), np.float32)
        derivatives = derivatives_of(self.loss, self.blend)

        def fill(rescaling: Rescaling, size: float | None) -> float:
            step = Step() if size is None else derivatives.steps.at(size, scale)
            kernel = derivatives.kernel(rescaling, step, intercept)
            return derivatives.fill(rows, kernel, out, self.n_threads)

        highest = float(all_reduce([fill(derivatives.unscaled, size)], "max")[0])
        rescaling = derivatives.rescaling_for(highest)
        if rescales and rescaling != derivatives.unscaled:
            # While no row is near the cutoff, none can be overfitted, so the steps stay long.
            fill(rescaling, None if size is None else 0.0)
        return out


def objective(loss: Loss, *, blend: float = 0.0, n_threads: int | None = None) -> Objective:
    """Make a custom objective that minimises a loss, for XGBoost and LightGBM.

    Training starts at the loss's cutoff unless you give a start, and the start is saved in the
    model. The steps are sized so that a learning rate means about what it means with log-loss.
    Class weights, and built-in metrics that would be computed on the wrong scale, are refused.

    Parameters
    ----------
    loss : Loss
        The loss to minimise, such as ``BetaLoss.from_cutoff(0.3)``.
    blend : float, default 0
        The share of log-loss to mix in. It keeps some influence for rows far from the cutoff, and
        moves the optimum a little.
    n_threads : int, optional
        The most threads to use on large inputs. It never uses more than the library that calls it.

    Returns
    -------
    callable
        Pass it as XGBoost's ``obj``, or as ``objective`` in LightGBM's parameters or to either
        library's scikit-learn classifier. It can be shared and pickled.

    Examples
    --------
    >>> import xgboost, boostloss
    >>> X, y, _ = boostloss.datasets.make_changing_roles(500, random_state=0)
    >>> obj = boostloss.objective(boostloss.BetaLoss.from_cutoff(0.3))
    >>> model = xgboost.train({"objective": "binary:logistic"}, xgboost.DMatrix(X, y), 20, obj=obj)
    >>> act = model.inplace_predict(X) > 0.3
    """
    return Objective(check_loss(loss), as_blend(blend), as_thread_limit(n_threads))


def beta_objective(
    a: float, b: float, *, blend: float = 0.0, n_threads: int | None = None
) -> Objective:
    """Make the custom objective of a Beta loss: short for ``objective(BetaLoss(a, b))``.

    Parameters
    ----------
    a, b : float
        The parameters of `BetaLoss`. If both are positive, it aims at the cutoff a / (a + b), and a
        larger a + b makes it narrower.
    blend : float, default 0
        The share of log-loss to mix in. It keeps some influence for rows far from the cutoff, and
        moves the optimum a little.
    n_threads : int, optional
        The most threads to use on large inputs. It never uses more than the library that calls it.

    Returns
    -------
    callable
        Pass it as XGBoost's ``obj``, or as ``objective`` in LightGBM's parameters or to either
        library's scikit-learn classifier. It can be shared and pickled.

    Examples
    --------
    >>> import lightgbm, boostloss
    >>> X, y, _ = boostloss.datasets.make_changing_roles(500, random_state=0)
    >>> params = {"objective": boostloss.beta_objective(6, 14), "verbose": -1}
    >>> log_odds = lightgbm.train(params, lightgbm.Dataset(X, y), 20).predict(X)
    """
    return objective(BetaLoss(a, b), blend=blend, n_threads=n_threads)
