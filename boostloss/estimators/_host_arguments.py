"""Read what `TailoredClassifier.fit` takes beyond the training rows.

That is the validation rows, and the arguments of the wrapped classifier's own ``fit``.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from boostloss.data.checks import Estimator, Features, Params, as_sample_weight, check_lengths
from boostloss.data.labels import class_indices
from boostloss.data.rows import Rows
from boostloss.estimators._boosters import booster_features
from boostloss.estimators.arguments import GivenCosts, read_cost_columns
from boostloss.estimators.base import DecisionClassifier
from boostloss.hosts import host_name
from boostloss.hosts.protocols import EvalSet
from boostloss.hosts.record import ModelContext

# These keep their meaning. A test holds them, with those below, against the hosts' signatures.
_HONOURED = {
    "xgboost": "eval_set sample_weight_eval_set verbose feature_weights",
    "lightgbm": "eval_set eval_X eval_y eval_names eval_sample_weight eval_metric feature_name "
    "categorical_feature callbacks",
    "catboost": "eval_set cat_features use_best_model early_stopping_rounds callbacks "
    "snapshot_file snapshot_interval "
    "verbose verbose_eval silent logging_level metric_period plot plot_file log_cout log_cerr",
}
HOST_ARGUMENTS = " ".join(_HONOURED.values()).split()
# These are refused both as arguments and as settings of the estimator.
_REFUSED = {
    "base_margin base_margin_eval_set init_score eval_init_score baseline": (
        "a decision needs the whole probability from X alone. Make the offset a column of X"
    ),
    "eval_class_weight": "a class weight moves the probabilities. Weigh rows by eval_sample_weight",
    "xgb_model init_model save_snapshot": (
        "it compares models that start afresh. To continue one, use boostloss's train function"
    ),
    "text_features embedding_features graph column_description": "use boostloss.catboost.train",
    "eval_fraction": "pass cv or eval_set instead",
    "callback": "pass callbacks to fit instead",
}


def checked_arguments(estimator: Estimator, given: Params) -> Params:
    """Return the host's arguments that are set, and refuse the others by name."""
    arguments = {name: value for name, value in given.items() if value is not None}
    settings = estimator.get_params()
    for names, reason in _REFUSED.items():
        for name in names.split():
            if name in arguments or settings.get(name):
                raise ValueError(f"TailoredClassifier cannot honour {name}: {reason}.")
    for name in arguments:
        if name not in _HONOURED[host_name(estimator)].split():
            raise TypeError(
                f"fit got an unexpected keyword argument {name!r}, which neither "
                f"TailoredClassifier nor {type(estimator).__name__} takes."
            )
    return arguments


def listed_eval_sets(arguments: Params, own: tuple[object, ...]) -> list[tuple[Features, ...]]:
    """Return X, y and the weights of each set. ``own`` is X_val, y_val and sample_weight_val."""
    pairs = arguments.get("eval_set", [])
    is_one_pair = isinstance(pairs, tuple) and not all(isinstance(each, tuple) for each in pairs)
    if is_one_pair or not isinstance(pairs, list | tuple):
        pairs = [pairs]
    X: Features = arguments.get("eval_X")
    y: Any = arguments.get("eval_y")
    has_own = any(each is not None for each in own)
    if bool(pairs) + has_own + (X is not None or y is not None) > 1:
        raise ValueError("Give validation rows in one way: as eval_set, eval_X or X_val.")
    if has_own:
        return [own]
    if X is not None or y is not None:
        pairs = list(zip(X, y, strict=True)) if isinstance(X, tuple) else [(X, y)]
    if not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in pairs):
        raise TypeError("eval_set must be a list of pairs (X, y). It cannot hold a Pool or a path.")
    weights: Any = arguments.get("eval_sample_weight", arguments.get("sample_weight_eval_set", []))
    by_place = weights if isinstance(weights, dict) else dict(enumerate(weights))
    if len(by_place) > len(pairs):
        raise ValueError(
            "eval_sample_weight or sample_weight_eval_set needs one array per eval_set."
        )
    return [(*pair, by_place.get(place)) for place, pair in enumerate(pairs)]


def read_eval_sets(
    classifier: DecisionClassifier,
    estimator: Estimator,
    context: ModelContext,
    training: tuple[object, object],
    sets: list[tuple[Features, ...]],
    costs: GivenCosts,
) -> list[EvalSet]:
    """Check the sets. The last one that is not the ``training`` X validates, with these costs."""
    last = max((i for i, each in enumerate(sets) if each[0] is not training[0]), default=None)
    if last is None and any(cost is not None for cost in costs.values()):
        raise ValueError("The costs that end in _val need X_val and y_val, or an eval_set.")
    read = []
    for place, (X, y, weight) in enumerate(sets):
        if X is None or y is None:
            raise ValueError("A validation set needs both X_val and y_val, or eval_X and eval_y.")
        features = booster_features(classifier, None, estimator, context.inputs, X)
        labels = (class_indices(y, classifier.classes_) == context.positive).astype(np.float64)
        check_lengths(X_val=range(features.shape[0]), y_val=labels)
        rows = Rows(labels, as_sample_weight(weight, labels), features)
        if place == last:
            read.append(EvalSet(_with_costs(rows, context, X, y, costs), "validation"))
        else:
            is_training = X is training[0] and y is training[1]
            read.append(EvalSet(rows, "training" if is_training else "other"))
    return read


def _with_costs(
    rows: Rows, context: ModelContext, X: Features, y: object, given: GivenCosts
) -> Rows:
    decision = context.decision
    named = read_cost_columns(X, context.cost_columns, given)
    costs = decision.costs_of(len(rows), named, {"X_val": X, "y_val": y}, "_val")
    if not decision.per_row and not decision.has(costs):
        raise ValueError(
            "The validation rows' costs differ from those of the training rows, which are the same "
            "for every row. Give both the same costs."
        )
    return replace(rows, costs=costs)
