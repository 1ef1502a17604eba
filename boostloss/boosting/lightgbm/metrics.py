"""Give LightGBM's built-in metrics their true values.

Beside a custom objective, it would compute them on log-odds as if those were probabilities.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.special import entr

from boostloss.boosting.arguments import read_rows
from boostloss.boosting.lightgbm import private
from boostloss.boosting.metric import Metric
from boostloss.data.checks import Floats, listed
from boostloss.data.rows import Rows
from boostloss.losses.beta import BetaLoss

DEFAULT_METRIC = "binary_logloss"
_BY_QUERY = ("ndcg@", "map@")  # These are the same on log-odds, and are left to LightGBM.
_LOG_LOSS = BetaLoss.log_loss()
_RULES: dict[str, Callable[[Floats, Floats], Any]] = {
    "binary_logloss": _LOG_LOSS,
    "cross_entropy": _LOG_LOSS,
    "kullback_leibler": lambda y, q: _LOG_LOSS(y, q) - entr(y) - entr(1 - y),
    "binary_error": lambda y, q: ((q > 0.5) != (y > 0)).astype(np.float64),
    "l2": lambda y, q: (y - q) ** 2,
    "rmse": lambda y, q: (y - q) ** 2,
    "l1": lambda y, q: np.abs(y - q),
    "mape": lambda y, q: np.abs(y - q),  # LightGBM divides by max(1, |y|).
}


def _flagged_weights(rows: Rows) -> tuple[Floats, Floats]:
    """Return the weight of flagged positives and negatives, as the threshold falls from the top."""
    order = np.argsort(rows.prediction)[::-1]
    ends_a_tie = np.diff(rows.prediction[order], append=-np.inf) != 0
    is_positive = rows.y[order] > 0
    weight = rows.weight[order].astype(np.float64)
    return np.cumsum(weight * is_positive)[ends_a_tie], np.cumsum(weight * ~is_positive)[ends_a_tie]


def _value(name: str, rows: Rows) -> float:
    if name in _RULES:
        mean = Metric(_RULES[name], 0.0, "margin", name).mean(rows)
        return math.sqrt(mean) if name == "rmse" else mean
    if name not in ("auc", "average_precision"):
        raise ValueError(
            f"LightGBM would compute the metric {name!r} on margins, not probabilities. Pass a "
            f"function in its place, or choose from: auc, average_precision, {', '.join(_RULES)}."
        )
    # These two are written out here. LightGBM's own would see the margins without the start, where
    # rounding breaks true ties, and scikit-learn's take as long as a round of training.
    hits, false_alarms = _flagged_weights(rows)
    if not (hits[-1] and false_alarms[-1]):
        return 1.0  # As in LightGBM.
    recall_gained = np.diff(hits, prepend=0) / hits[-1]
    if name == "average_precision":
        precision = hits / np.maximum(hits + false_alarms, 1e-300)  # The top rows may weigh 0.
        return float(recall_gained @ precision)
    negatives_above = false_alarms - np.diff(false_alarms, prepend=0) / 2  # A tie counts as half.
    return float(1 - recall_gained @ negatives_above / false_alarms[-1])


def _replacement(name: str, margin: Floats, data: Any) -> tuple[str, float, bool]:
    higher_is_better = name not in _RULES
    return name, _value(name, read_rows(margin, data)), higher_is_better


def correct_metrics(booster: Any, *, are_named: bool) -> None:
    """Make the booster report its built-in metrics truly, in their order, before any functions.

    Unless they ``are_named`` by the user, it reports log-loss, or only the user's functions.
    """
    built_in = private.metric_names(booster) if are_named else []
    if not any(name.startswith(_BY_QUERY) for name in built_in):
        private.skip_built_in_metrics(booster)
    n_computed = len(private.metric_names(booster))

    def evaluate(original: Callable[..., Any], data_name: str, data_idx: int, feval: Any) -> Any:
        functions = listed(feval)
        names = built_in if are_named or functions else [DEFAULT_METRIC]
        replacements = [
            partial(_replacement, name) for name in names if not name.startswith(_BY_QUERY)
        ]
        results = original(data_name=data_name, data_idx=data_idx, feval=replacements + functions)
        # LightGBM's own results come first, so a replacement of the same name overwrites them.
        end = n_computed + len(replacements)
        by_name = {result[1]: result for result in results[:end]}
        return [by_name[name] for name in names] + results[end:]

    private.wrap_evaluation(booster, evaluate)
