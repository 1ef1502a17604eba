"""Custom objectives for XGBoost and LightGBM."""

from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

from numpy.typing import ArrayLike

from boostloss.boosting.arguments import as_blend, check_loss, not_for_catboost, read_rows
from boostloss.boosting.derivatives import derivatives_of
from boostloss.boosting.kernels.threads import as_thread_limit
from boostloss.boosting.lightgbm.training import LightGBMTraining
from boostloss.boosting.metric import default_name, metric
from boostloss.boosting.training import Training, tag_mlflow_run
from boostloss.boosting.xgboost import XGBoostTraining
from boostloss.callers.boosters import find_call
from boostloss.callers.stack import is_called_by
from boostloss.losses.base import Loss
from boostloss.losses.beta import BetaLoss

_TRAINING_CLASSES: dict[str, Any] = {"xgboost": XGBoostTraining, "lightgbm": LightGBMTraining}
# An objective is shared and pickled, so what it knows of each booster's training is kept here.
_TRAININGS: WeakKeyDictionary[object, Training] = WeakKeyDictionary()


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

    # The hosts' classifiers inspect this signature to decide whether to pass weights. LightGBM's
    # counts the parameters, and XGBoost's looks for the name "sample_weight".
    def __call__(self, first: Any, second: Any, sample_weight: ArrayLike | None = None) -> Any:
        """Return the gradient and Hessian, from (margin, data set) or (y, margin, sample_weight).

        Where a host itself calls it as a metric, it gives the mean of its loss instead.
        """
        call = find_call()
        if call is not None and call.is_direct and not call.is_training:
            return metric(self.loss, blend=self.blend).answer(call, first, second, sample_weight)
        rows = read_rows(first, second, sample_weight)
        derivatives = derivatives_of(self.loss, self.blend)
        if call is None or not call.is_training:  # There is no booster to start or to follow.
            return derivatives.compute(rows, self.n_threads)
        training = _TRAININGS.get(call.booster)
        if training is None:
            training = _TRAINING_CLASSES[call.HOST].of_call(call, derivatives, rows)
            _TRAININGS[call.booster] = training
            if is_called_by("mlflow"):
                tag_mlflow_run(self)
        return training.step(derivatives, rows, self.n_threads)


def objective(loss: Loss, *, blend: float = 0.0, n_threads: int | None = None) -> Objective:
    """Make a custom objective that minimises a loss, for XGBoost and LightGBM.

    Training starts at the loss's cutoff unless you give a start, and the start is saved in the
    model. The steps are sized so that a learning rate means about what it means with log-loss.
    Built-in metrics show their true values, and class weights are refused.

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
