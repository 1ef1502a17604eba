"""Custom objectives for XGBoost and LightGBM."""

import inspect
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from boostloss._rows import Rows
from boostloss._validation import as_float
from boostloss.boosting._arguments import read_rows
from boostloss.boosting._cluster import all_reduce
from boostloss.boosting._derivatives import Scale, Singles, derivatives_of
from boostloss.boosting._start import check_start
from boostloss.boosting._threads import as_thread_limit
from boostloss.losses.base import Loss
from boostloss.losses.beta import BetaLoss
from boostloss.losses.rules import BrierScore, LogLoss

T = TypeVar("T")


def as_loss(loss: object) -> object:
    """The two conventional scores that are Beta losses, as such. Anything else as it is."""
    if isinstance(loss, LogLoss):
        return BetaLoss.log_loss()
    return 2 * BetaLoss.brier() if isinstance(loss, BrierScore) else loss


def check_loss(loss: object) -> Loss:
    checked = as_loss(loss)
    if not isinstance(checked, Loss):
        raise TypeError(
            "loss must be a BetaLoss, a ProperLoss or a sum of them, such as "
            f"BetaLoss.from_cutoff(0.3); got {loss!r}, for which boostloss has no gradient."
        )
    return checked


def not_for_catboost(frozen_class: type[T]) -> type[T]:
    """Say what to use instead when CatBoost takes hold of one, which it does by marking it."""
    refuse_change = frozen_class.__setattr__

    def set_attribute(self: Any, name: str, value: object) -> None:
        frame = inspect.currentframe()
        setter = frame and frame.f_back
        if setter and setter.f_globals.get("__name__", "").partition(".")[0] == "catboost":
            raise TypeError(
                "This objective or metric is for XGBoost and LightGBM. For CatBoost, use "
                "boostloss.catboost.train, or boostloss.catboost.objective and .metric."
            )
        refuse_change(self, name, value)

    frozen_class.__setattr__ = set_attribute  # type: ignore[method-assign]
    return frozen_class


def as_blend(blend: object) -> float:
    share = as_float(blend, "blend")
    if not 0 <= share <= 1:
        raise ValueError(f"blend is the share of log-loss, from 0 to 1; got {share!r}.")
    return share


@not_for_catboost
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
        rows = read_rows(first, second, sample_weight)
        derivatives = self._derivatives(rows, 0.0)  # It checks the rows.
        check_start(self.loss, self.blend, rows)
        return derivatives

    def _derivatives(self, rows: Rows, intercept: float) -> tuple[Singles, Singles]:
        """At the margins plus ``intercept``, which the kernel adds to spare a copy."""
        out = np.empty(len(rows), np.float32), np.empty(len(rows), np.float32)
        derivatives = derivatives_of(self.loss, self.blend)

        def fill(scale: Scale) -> float:
            return derivatives.fill(rows, derivatives.kernel(scale, intercept), out, self.n_threads)

        highest = float(all_reduce([fill(derivatives.scale)], "max")[0])
        if (lifted := derivatives.lifted(highest)) != derivatives.scale:
            fill(lifted)
        return out


def objective(loss: Loss, *, blend: float = 0.0, n_threads: int | None = None) -> Objective:
    """Make a custom objective that minimises a loss, for XGBoost and LightGBM.

    Its gradient is the loss's times one positive factor. Its Hessian is the expected one, damped so
    that it learns at the libraries' default settings. For LightGBM on Dask, use
    `boostloss.dask.train_lightgbm`, as the workers of `lightgbm.dask` cannot agree on that factor.

    It warns if training starts so far from the cutoff that the first rounds would be wasted.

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
