"""The objective and the metric in the form that CatBoost takes."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from boostloss.boosting.arguments import as_blend, check_loss
from boostloss.boosting.derivatives import Singles
from boostloss.boosting.metric import Metric
from boostloss.boosting.metric import metric as mean_of
from boostloss.boosting.steps import start_of
from boostloss.callers.catboost import CatBoostCall, find_catboost_call, is_listing_params
from boostloss.data.checks import Floats
from boostloss.data.rows import Rows
from boostloss.hosts.catboost.fitting import FIXED_RATE, default_learning_rate
from boostloss.hosts.catboost.gradients import TrainingObjective, size_per_round
from boostloss.hosts.catboost.metrics import cuts_at_one_half
from boostloss.hosts.catboost.params import check_class_weights, without
from boostloss.hosts.catboost.pools import has_baseline, has_hard_labels
from boostloss.losses.base import Loss
from boostloss.losses.rules import Rule

# A training that starts at 0.5 may spend this share of its rounds on reaching the cutoff.
_MOST_ROUNDS_TO_ARRIVE = 1 / 3
# A cutoff within these log-odds of 0.5, so from 0.25 to 0.75, is never refused. Logloss also starts
# at 0.5, and takes as long to get there.
_NEAR = 1.1
_LOG_LOSS_FLOOR = 0.5  # At a probability of 0.5, log-loss's Hessian is half its gradient.
_DEFAULT_ROUNDS = 1000  # This is CatBoost's own.


@dataclass(frozen=True)
class CatBoostObjective:
    """What `objective` returns. CatBoost trains with a copy, so it can be shared and pickled."""

    loss: Loss
    blend: float

    @property
    def no_jit(self) -> bool:
        """True, or CatBoost would try to compile the objective, and warn.

        CatBoost reads this before each training, which is the one chance to see its settings.
        """
        try:
            call = find_catboost_call()
            if call is not None and call.stage == "prepare":
                _name_classes(call)
            elif call is not None:
                vars(self)["_training"] = self._training_for(call)
        except BaseException as error:  # CatBoost would drop it here, so the first round raises it.
            vars(self)["_error"] = error
        return True

    def _training_for(self, call: CatBoostCall) -> TrainingObjective:
        """Prepare the gradients for one training, and refuse a start too far from the cutoff.

        CatBoost does not say which round it is in, so every round gets the middle one's step size.
        """
        params = call.params
        pool = call.pool
        check_class_weights(params)
        if call.stage == "train" and call.evaluates:
            _check_metric(params.get("eval_metric"), self.loss.cutoff)
        has_start = call.init_model is not None or has_baseline(pool)
        margins = pool.get_baseline() if has_baseline(pool) else [0.0]
        if call.init_model is not None:
            margins = call.init_model.predict(pool, prediction_type="RawFormulaVal")
        training = TrainingObjective(self.loss, self.blend, margins)
        steps = training.steps

        # Beside a custom loss, CatBoost's default is far below the rate that it picks for Logloss.
        # CatBoost trains at ``used_rate``, so the step's factor makes up the difference.
        rate = used_rate = params.get("learning_rate", FIXED_RATE)
        if call.stage == "train" and "learning_rate" not in params:
            plain = without(params, "loss_function", "class_names", "callbacks")
            rate = default_learning_rate(plain, pool)
        rounds = int(params.get("iterations", _DEFAULT_ROUNDS))
        size = rounds / 2 * size_per_round({**params, "learning_rate": rate}, pool)
        step = training.step_at(size, params)

        # In a search the rate and the rounds may come from the grid, and the refit checks them.
        if steps.starts_at_cutoff and not has_start and call.stage != "search":
            distance = abs(start_of(self.loss, steps, lambda: 0.5))
            longest_step = rate * step.factor / max(steps.hessian_floor, _LOG_LOSS_FLOOR)
            if distance > max(_NEAR, longest_step * rounds * _MOST_ROUNDS_TO_ARRIVE):
                training.refuse_distant_start()
        training.set_step(step._replace(factor=step.factor * rate / used_rate))
        return training

    def calc_ders_range(self, approxes: Floats, targets: Singles, weights: Singles | None) -> Any:
        """Return the negated gradient and Hessian of each row, as two columns."""
        if "_error" in vars(self):
            raise vars(self)["_error"]
        if "_training" not in vars(self):
            vars(self)["_training"] = TrainingObjective(self.loss, self.blend, [0.0])
        return vars(self)["_training"].calc_ders_range(approxes, targets, weights)

    def __getstate__(self) -> dict[str, object]:
        return {"loss": self.loss, "blend": self.blend}

    def __deepcopy__(self, memo: object) -> Self:
        # scikit-learn's clone insists that get_params, which copies, returns the same object.
        return self if is_listing_params() else replace(self)


def _check_metric(metric: object, cutoff: float) -> None:
    """Refuse a metric that counts decisions at 0.5, since it would pick the wrong best round."""
    if cuts_at_one_half(metric) and cutoff != 0.5:
        raise ValueError(
            f"The eval_metric {metric!r} counts the decisions at 0.5, and would keep a model that "
            f"never reached the cutoff. Write '{metric}:proba_border={cutoff:.3g}', or use "
            "boostloss.catboost.metric."
        )


def _name_classes(call: CatBoostCall) -> None:
    """Add the class names to the parameters, as CatBoost stores none beside a custom objective.

    Without them it cannot predict classes.
    """
    if call.init_model is None and "class_names" not in call.params and has_hard_labels(call.pool):
        call.params["class_names"] = np.unique(call.pool.get_label()).tolist()


@dataclass(frozen=True)
class MeanLoss:
    """What `metric` returns. CatBoost reports it under this class's name."""

    metric: Metric

    no_jit = True

    def evaluate(
        self, approxes: tuple[Floats], target: Singles, weight: Singles | None
    ) -> tuple[float, float]:
        """Return the weighted mean, as a total and a weight of 1."""
        if len(approxes) != 1:
            raise ValueError(
                "boostloss is for binary labels, but the model has several outputs. Train it with "
                "Logloss or a boostloss objective."
            )
        weights = None if weight is None else np.asarray(weight)
        rows = Rows(np.asarray(target), weights, prediction=np.asarray(approxes[0]))
        return self.metric.mean(rows), 1.0

    def get_final_error(self, error: float, weight: float) -> float:
        """Return the mean, from what `evaluate` gave."""
        return error / weight

    def is_max_optimal(self) -> bool:
        """Return False, since lower is better."""
        return False

    def __deepcopy__(self, memo: object) -> Self:
        return self  # scikit-learn's clone insists that get_params returns the same object.


def objective(loss: Loss, *, blend: float = 0.0) -> CatBoostObjective:
    """Make a ``loss_function`` for CatBoost's own API.

    CatBoost starts at probability 0.5 unless the Pool has a ``baseline``. It is refused if the
    cutoff is below 0.25 or above 0.75, and a third of the rounds away.
    `train` starts at the cutoff.

    Parameters
    ----------
    loss : Loss
        The loss to minimise, such as ``BetaLoss.from_cutoff(0.3)``.
    blend : float, default 0
        The share of log-loss to mix in.

    Returns
    -------
    objective
        Pass it as ``loss_function``. CatBoost then also needs an ``eval_metric``.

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
    ...     verbose=False,
    ...     allow_writing_files=False,
    ... )
    >>> act = model.fit(X, y).predict_proba(X)[:, 1] > loss.cutoff
    >>> model.set_probability_threshold(loss.cutoff)
    >>> bool((model.predict(X) == act).all())
    True
    """
    return CatBoostObjective(check_loss(loss), as_blend(blend))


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
