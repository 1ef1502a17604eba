"""Train CatBoost on a loss, with the intercept as a baseline that moves into the first tree."""

import os
from types import SimpleNamespace
from typing import Any

import catboost
from numpy.typing import ArrayLike
from scipy.special import logit

from boostloss.boosting.derivatives import derivatives_of
from boostloss.boosting.metric import metric
from boostloss.boosting.steps import start_of
from boostloss.callers.stack import warn
from boostloss.data.checks import Estimator, Params, ParamsLike, listed
from boostloss.hosts._shared import Task, base_rate, warn_no_split
from boostloss.hosts.catboost.callables import MeanLoss
from boostloss.hosts.catboost.fitting import default_learning_rate, fitted
from boostloss.hosts.catboost.gradients import TrainingObjective, size_per_round
from boostloss.hosts.catboost.metrics import ProbaBorder, WithPlainNames, counts_decisions
from boostloss.hosts.catboost.model import to_continue, to_probability_model
from boostloss.hosts.catboost.params import (
    LOGGING,
    checked_params,
    is_silent,
    patience_of,
    refuse_built_in_only,
    refuse_on_gpu,
    refuse_tailoring_on_gpu,
    without,
)
from boostloss.hosts.catboost.pools import (
    as_pool,
    as_pools,
    has_baseline,
    has_hard_labels,
    labels_of,
    shifted,
)
from boostloss.losses.base import Loss

# The arguments of CatBoost's train and fit that are also parameters.
_PARAMETERS = (
    *("iterations", "early_stopping_rounds", "use_best_model", "verbose_eval", *LOGGING),
    *("save_snapshot", "snapshot_file", "snapshot_interval"),
)


class _Schedule:
    """A callback that shortens the objective's steps as the model grows."""

    def __init__(
        self, objective: TrainingObjective, params: ParamsLike, pool: catboost.Pool, rounds: int
    ) -> None:
        self.objective = objective
        self.params = params
        self.size_per_round = size_per_round(params, pool)
        self.first_round = rounds
        self.after_iteration(SimpleNamespace(iteration=0))  # This sets the first round's step.

    def after_iteration(self, info: SimpleNamespace) -> bool:
        size = (self.first_round + info.iteration) * self.size_per_round
        self.objective.set_step(self.objective.step_at(size, self.params))
        return True


def _start(
    task: Task,
    pool: catboost.Pool,
    previous: Estimator,
    from_average: bool | None,
    base_score: float | None,
) -> tuple[float, ArrayLike]:
    """Return the intercept to put into the model, and the margins from which the rows start."""
    if previous is None and not has_baseline(pool):
        rate = base_rate(labels_of(pool), pool.get_weight())
        if base_score is not None:
            intercept = logit(base_score)
        elif from_average is not None:
            intercept = logit(rate) if from_average else 0.0
        else:
            steps = derivatives_of(task.loss, task.blend).steps
            intercept = start_of(task.loss, steps, lambda: rate)
        return float(intercept), [intercept]
    if from_average and base_score is None:
        raise ValueError(
            "boost_from_average conflicts with a baseline and with init_model, which also say "
            "where training starts. Leave it out."
        )
    if previous is None:
        return float(logit(base_score or 0.5)), pool.get_baseline()
    return 0.0, previous.predict(pool, prediction_type="RawFormulaVal")


def boost(
    params: Params,
    pool: catboost.Pool,
    task: Task,
    options: Params,
    base_score: float | None = None,
) -> catboost.CatBoostClassifier:
    """Train on the pool, and return an ordinary Logloss model.

    If ``base_score`` is given, the pool's baseline is taken to include it.
    """
    base_rate(labels_of(pool), pool.get_weight())  # Both classes must have weight.
    params = dict(params)
    options = dict(options)
    evals = as_pools(options.pop("eval_set", None), pool, options.pop("column_description", None))
    callbacks = listed(options.pop("callbacks", None))
    previous = options.get("init_model")
    if previous is not None:
        previous = options["init_model"] = to_continue(previous)
        if has_baseline(pool):
            raise ValueError(
                "CatBoost cannot continue init_model on a Pool with a baseline. Pass only one; to "
                "build on both, add the model's raw scores to the baseline."
            )
    first_tree = 0 if previous is None else previous.tree_count_

    intercept = 0.0
    is_built_in = task.is_log_loss and base_score is None and has_hard_labels(pool)
    if not is_built_in:
        refuse_tailoring_on_gpu(params)
        refuse_built_in_only(params)
        if "learning_rate" not in params:
            plain = without(params, "boost_from_average") if has_baseline(pool) else params
            params["learning_rate"] = default_learning_rate(plain, pool)
        from_average = params.pop("boost_from_average", None)
        intercept, margins = _start(task, pool, previous, from_average, base_score)
        if not has_baseline(pool):
            pool = shifted(pool, intercept)
        evals = [shifted(each, intercept) for each in evals]
        tailored = TrainingObjective(task.loss, task.blend, margins)
        if tailored.lift is None:
            tailored.refuse_distant_start()
        params["loss_function"] = tailored
        params.setdefault("model_shrink_rate", 0)  # Monotone constraints would turn it on.
        # CatBoost needs a metric even if nobody reads it, and computes its own ones faster.
        needs_ours = evals or callbacks or not is_silent(params) or not has_hard_labels(pool)
        loss_metric = MeanLoss(metric(task.loss, blend=task.blend))
        params.setdefault("eval_metric", loss_metric if needs_ours else "Logloss")
        if tailored.steps.narrowness:
            callbacks.append(_Schedule(tailored, params, pool, first_tree))

    followed = params.get("eval_metric")
    patience = patience_of(params)
    if patience and not evals and not params.get("eval_fraction"):
        raise ValueError("Early stopping needs validation rows. Pass eval_set.")
    if isinstance(followed, MeanLoss):
        refuse_on_gpu(params, "stopping on a loss or a cost", "Name a built-in eval_metric")
    if callbacks:
        refuse_on_gpu(params, "a callback", "Leave the callbacks out")
    if border := ProbaBorder.add_to(params, task.loss.cutoff):
        callbacks = [WithPlainNames(each, border) for each in callbacks]

    model = fitted(params, pool, eval_set=evals or None, callbacks=callbacks or None, **options)
    if border:
        metadata = model.get_metadata()
        metadata["training"] = border.removed_from(metadata["training"])
    if task.warns and not (model.get_tree_leaf_counts()[first_tree:] > 1).any():
        warn_no_split("min_data_in_leaf")
    if task.warns and patience and counts_decisions(followed) and model.best_iteration_ == 0:
        warn(
            "Early stopping kept one tree, as eval_metric did not improve at first. A metric that "
            "counts decisions can stay flat for many rounds. Leave eval_metric out to stop on the "
            "loss, or raise early_stopping_rounds."
        )
    return to_probability_model(model, intercept, task.record)


def train(
    params: ParamsLike,
    pool: catboost.Pool | str | os.PathLike[str],
    num_boost_round: int | None = None,
    *,
    loss: Loss,
    blend: float = 0.0,
    **options: Any,
) -> catboost.CatBoostClassifier:
    """Train CatBoost on a loss, as `catboost.train` does on Logloss.

    Log-loss itself is trained by CatBoost's built-in objective. A tailored loss starts at its
    cutoff.

    Parameters
    ----------
    params : dict
        CatBoost's parameters. No files are left behind unless they ask for some. Metrics that count
        decisions, such as F1, use the loss's cutoff unless they have a ``proba_border``.
    pool : catboost.Pool or path
        The training rows, with labels from 0 to 1. It is left as it was.
    num_boost_round : int, optional
        The most rounds to train, if ``params`` has no ``iterations``.
    loss : Loss
        The loss to minimise, such as ``BetaLoss.from_cutoff(0.3)``.
    blend : float, default 0
        The share of log-loss to mix in.
    **options
        Other arguments of `catboost.train`, such as ``eval_set``, ``early_stopping_rounds`` and
        ``init_model``, and ``callbacks``. Early stopping follows the loss, where lower is better,
        unless ``params`` has an ``eval_metric``.

    Returns
    -------
    catboost.CatBoostClassifier
        An ordinary Logloss model, whose ``predict`` uses the loss's cutoff. It holds a
        `training_record`.

    Examples
    --------
    >>> import catboost, boostloss
    >>> X, y, _ = boostloss.datasets.make_changing_roles(500, random_state=0)
    >>> loss = boostloss.BetaLoss.from_cutoff(0.3)
    >>> model = boostloss.catboost.train({"verbose": 0}, catboost.Pool(X, y), 20, loss=loss)
    >>> bool((model.predict(X) == (model.predict_proba(X)[:, 1] > 0.3)).all())
    True
    """
    pool = as_pool(pool, options.get("column_description"))
    if "evals" in options and "eval_set" in options:
        raise ValueError("evals is another name for eval_set. Give only one.")
    options.setdefault("eval_set", options.pop("evals", None))
    arguments = {name: options.pop(name) for name in _PARAMETERS if name in options}
    checked = checked_params(params, arguments, {"num_boost_round": num_boost_round})
    if options.get("plot") or options.get("plot_file"):
        checked["allow_writing_files"] = True
    return boost(checked, pool, Task.of(loss, blend), options)
