"""Evaluation metrics for XGBoost and LightGBM."""

import re
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, logit

from boostloss.boosting.arguments import as_blend, not_for_catboost, read_rows
from boostloss.boosting.cluster import all_reduce, refuse_cluster, sees_all_workers
from boostloss.boosting.derivatives import blended
from boostloss.boosting.kernels.tables import SMALLEST_ACCURATE_MEAN, tabulated_values
from boostloss.callers.boosters import find_call
from boostloss.callers.call import Call, Predictions
from boostloss.data.checks import (
    Array,
    Floats,
    as_labels,
    as_margin,
    as_probability,
    check_probabilities,
    check_total_weight,
    check_weight_values,
)
from boostloss.data.rows import Rows
from boostloss.losses.base import Loss, MixedLoss
from boostloss.losses.beta import BetaLoss
from boostloss.losses.rules import CostLoss, Rule, apply_rule

_BLOCK = 65_536  # The rows are summed in blocks, so that the temporaries stay small.
# XGBoost splits its log on these characters, and maximises names with these beginnings.
_UNSAFE_NAME = re.compile(r"[\s:\x00]|^(auc|map|ndcg|pre|$)")

# The train functions give a user's metric probabilities, and that metric may call one of ours.
_PASSED: ContextVar[Predictions | None] = ContextVar("given_predictions", default=None)


def with_probabilities(function: Callable[..., Any], margin: Array, data: object) -> Any:
    """Call a user's metric as a built-in objective would."""
    token = _PASSED.set("probability")
    try:
        return function(expit(margin), data)
    finally:
        _PASSED.reset(token)


class WrapperScore(float):
    """A float that also unpacks as a triple: XGBClassifier wants one, LGBMClassifier the other."""

    name: str

    def __iter__(self) -> Iterator[Any]:
        return iter((self.name, float(self), False))

    def __getitem__(self, index: int) -> Any:
        return tuple(self)[index]


@not_for_catboost
@dataclass(frozen=True)
class Metric:
    """What `metric` returns. It holds no training state, so it can be shared and pickled."""

    rule: Rule
    blend: float
    predictions: Predictions | Literal["auto"]
    name: str

    @property
    def __name__(self) -> str:
        return self.name

    def __call__(self, first: Any, second: Any, sample_weight: ArrayLike | None = None) -> Any:
        """Return the mean, from (prediction, data set) or (y, prediction, sample_weight)."""
        # A train function says what it passes, so that the stack need not be searched.
        call = None if _PASSED.get() else find_call()
        return self.answer(call, first, second, sample_weight)

    def answer(
        self, call: Call | None, first: Any, second: Any, sample_weight: ArrayLike | None
    ) -> Any:
        """Return the mean, in the form that the caller expects."""
        if call is not None and call.is_direct and call.is_training:
            raise TypeError(
                "This is a metric, and has no gradient. To train on its loss, pass "
                "boostloss.beta_objective(a, b) or boostloss.objective(loss)."
            )
        given = _PASSED.get() if self.predictions == "auto" else self.predictions
        if given is None:
            if call is None:
                raise ValueError(
                    "No booster is calling this metric, so it cannot know whether it is given "
                    "probabilities or log-odds. Make it with predictions='probability' or 'margin'."
                )
            if not sees_all_workers(call.booster):
                refuse_cluster(call.booster, "a metric would show one worker's rows")
            given = call.predictions()
        value = self.mean(read_rows(first, second, sample_weight), given)
        if hasattr(second, "num_row"):  # XGBoost's DMatrix
            return self.name, value
        if hasattr(second, "num_data"):  # LightGBM's Dataset
            return self.name, value, False
        score = WrapperScore(value)
        score.name = self.name
        return score

    def mean(self, rows: Rows, given: Predictions = "margin") -> float:
        """Return the weighted mean over these rows and those of the other workers."""
        are_margins = given == "margin"
        if not are_margins:
            check_probabilities(rows.prediction, "With predictions='probability', the predictions")

        def by_rule(y: Array, prediction: Array) -> Floats:
            q = expit(as_margin(prediction)) if are_margins else as_probability(prediction)
            return apply_rule(self.rule, as_labels(y), q)

        if not isinstance(self.rule, Loss):
            return _mean(by_rule, rows)
        loss = blended(self.rule, self.blend)

        def margins(prediction: Array) -> Array:
            return prediction if are_margins else _clipped_log_odds(prediction)

        mean = _mean(lambda y, prediction: tabulated_values(loss, y, margins(prediction)), rows)
        if mean < SMALLEST_ACCURATE_MEAN:
            return _mean(lambda y, prediction: loss.value(y, margins(prediction)), rows)
        return mean


def _clipped_log_odds(probability: Array) -> Floats:
    """Return the log-odds, without a host's rounded 0 or 1, which could score infinity."""
    limits = np.finfo(probability.dtype if probability.dtype.kind == "f" else np.float64)
    clipped = np.clip(probability.astype(np.float64), float(limits.tiny), 1 - float(limits.epsneg))
    return np.asarray(logit(clipped))


def _mean(values_of: Callable[[Array, Array], Floats], rows: Rows) -> float:
    """Return the weighted mean over the rows of all workers."""

    def sums(block: slice) -> tuple[float, float]:
        values = values_of(rows.y[block], rows.prediction[block])
        if rows.sample_weight is None:
            return values.sum(), len(values)
        weight = rows.sample_weight[block].astype(np.float64, copy=False)
        check_weight_values(weight)
        values[weight == 0] = 0  # A row without weight counts as 0, even if its loss is infinite.
        return (values * weight).sum(), weight.sum()

    blocks = [sums(slice(start, start + _BLOCK)) for start in range(0, len(rows), _BLOCK)]
    local = np.reshape(blocks, (-1, 2)).sum(axis=0)
    total, total_weight = all_reduce(local, "sum")
    check_total_weight(total_weight)
    return float(total / total_weight)


def default_name(rule: Rule, blend: float) -> str:
    """Return a metric's name, of only letters, digits and ``_.-``, which every tracker accepts."""
    if isinstance(rule, CostLoss):
        return f"cost_{rule.cutoff:g}"
    if not isinstance(rule, Loss):
        name = re.sub(r"\W", "", getattr(rule, "__name__", type(rule).__name__))
        return f"mean_{name}"
    if isinstance(rule, BetaLoss):
        name = f"beta_{rule.a:.4g}_{rule.b:.4g}".replace("+", "")
    else:
        name = "mixed_loss" if isinstance(rule, MixedLoss) else "proper_loss"
    return f"{name}_blend_{blend:g}" if blend else name


def metric(
    loss: Loss | Rule,
    *,
    blend: float = 0.0,
    predictions: Predictions | Literal["auto"] = "auto",
    name: str | None = None,
) -> Metric:
    """Make an evaluation metric from a loss or a scoring rule, for XGBoost and LightGBM.

    Parameters
    ----------
    loss : Loss or rule
        A `Loss` is put on the scale of ``loss.normalized()``. Any other rule keeps its own, so
        ``metric(CostLoss(0.3))`` is the cost of the decisions at that cutoff.
    blend : float, default 0
        The share of log-loss to mix in, as in `objective`.
    predictions : {"auto", "margin", "probability"}, default "auto"
        What the metric is given. "auto" asks the library that calls it. If you call it
        yourself, say whether you pass log-odds ("margin") or probabilities.
    name : str, optional
        Its name in the training log. The default is like "beta_6_14".

    Returns
    -------
    callable
        Pass it as XGBoost's ``custom_metric``, LightGBM's ``feval``, or either classifier's
        ``eval_metric``. It gives the weighted mean over the rows, and lower is better.

    Examples
    --------
    >>> import xgboost, boostloss
    >>> data = xgboost.DMatrix([[0.0], [0.0]], label=[0, 1])
    >>> boostloss.metric(boostloss.CostLoss(0.25), predictions="margin")([0.0, 0.0], data)
    ('cost_0.25', 0.125)
    """
    if isinstance(loss, type) or not callable(loss):
        raise TypeError(f"loss must be a loss or a scoring rule, as BetaLoss(6, 14); got {loss!r}.")
    blend = as_blend(blend)
    if blend and not isinstance(loss, Loss):
        raise ValueError(
            "blend applies only to a BetaLoss, a ProperLoss or a sum of them. Leave it out for "
            "other rules."
        )
    if predictions not in ("auto", "margin", "probability"):
        raise ValueError(
            f"predictions must be 'auto', 'margin' or 'probability'; got {predictions!r}."
        )
    name = default_name(loss, blend) if name is None else name
    if _UNSAFE_NAME.search(name):
        raise ValueError(
            f"name {name!r} would break XGBoost's log or be maximised: it must have no white space "
            "or colon, and not be empty or start with auc, map, ndcg or pre."
        )
    return Metric(loss, blend, predictions, name)


def beta_metric(
    a: float,
    b: float,
    *,
    blend: float = 0.0,
    predictions: Predictions | Literal["auto"] = "auto",
    name: str | None = None,
) -> Metric:
    """Make the metric that `beta_objective` minimises: short for ``metric(BetaLoss(a, b))``.

    Parameters
    ----------
    a, b : float
        The parameters of `BetaLoss`. If both are positive, it aims at the cutoff a / (a + b), and a
        larger a + b makes it narrower.
    blend : float, default 0
        The share of log-loss to mix in, as in `objective`.
    predictions : {"auto", "margin", "probability"}, default "auto"
        What the metric is given. "auto" asks the library that calls it. If you call it
        yourself, say whether you pass log-odds ("margin") or probabilities.
    name : str, optional
        Its name in the training log. The default is like "beta_6_14".

    Returns
    -------
    callable
        Pass it as XGBoost's ``custom_metric``, LightGBM's ``feval``, or either classifier's
        ``eval_metric``. It gives the weighted mean over the rows, and lower is better.

    Examples
    --------
    >>> import xgboost, boostloss
    >>> data = xgboost.DMatrix([[0.0], [0.0]], label=[0, 1])
    >>> log_loss = boostloss.beta_metric(0, 0, predictions="probability")
    >>> name, value = log_loss([0.5, 0.5], data)
    >>> name, round(value, 3)
    ('beta_0_0', 0.693)
    """
    return metric(BetaLoss(a, b), blend=blend, predictions=predictions, name=name)
