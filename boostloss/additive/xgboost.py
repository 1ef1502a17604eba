"""Read the trees of an XGBoost model."""

import math
import re
from collections.abc import Mapping

import xgboost
from xgboost.sklearn import XGBModel

from boostloss.additive.ensemble import Bound, Branch, CategoryNames, Ensemble, Leaf, Node
from boostloss.additive.refusals import check_additive, refuse_objective
from boostloss.callers.xgboost import WITH_LINK
from boostloss.hosts.xgboost.categories import stored_categories
from boostloss.hosts.xgboost.document import Document, document_of, dropout_weights, forest_of
from boostloss.hosts.xgboost.model import base_score_of, has_one_output, intercept_of

_REMEDY = (
    "max_depth=1, or with interaction_constraints that put each feature in a list of its own, as "
    "in [['age'], ['income']]"
)
_FLOAT32_SUM_ERROR = 1e-5  # XGBoost adds its trees up in single precision.


def read_trees(booster: xgboost.Booster, estimator: object, known: CategoryNames) -> Ensemble:
    document = document_of(booster)
    learner = document["learner"]
    objective = learner["objective"]["name"]
    if objective not in (*WITH_LINK, "binary:logitraw") or not has_one_output(learner):
        refuse_objective(objective, "objective='binary:logistic'")
    if learner["gradient_booster"]["name"] == "gblinear":
        raise ValueError(
            "A scorecard cannot be made from booster='gblinear'. For points per unit, fit a "
            "TailoredLinearClassifier. For points by range, use trees with max_depth=1."
        )
    trees = forest_of(document)["trees"]
    names = learner["feature_names"] or None
    factors = dropout_weights(document) or [1.0] * len(trees)
    missing_range = _missing_range(getattr(estimator, "missing", None))
    is_exact = "grow_colmaker" in booster.save_config()
    roots = [
        _tree(tree, float(factor), missing_range, names, is_exact)
        for tree, factor in zip(trees, factors, strict=True)
    ]
    return Ensemble(
        roots,
        intercept_of(document) if objective in WITH_LINK else base_score_of(booster),
        booster.num_features(),
        names,
        {**known, **_stored_names(booster, estimator)},
        _constraints(booster, estimator),
        rounding=_FLOAT32_SUM_ERROR,
        counts_rows=False,
        records_missing=False,
    )


def _missing_range(missing: float | None) -> tuple[Bound, Bound] | None:
    """Return the range of doubles that XGBoost rounds to the estimator's ``missing`` value."""
    if missing is None or math.isnan(missing):
        return None
    return Bound.in_float32(missing, strict=True), Bound.in_float32(missing, strict=False)


def _tree(
    tree: Document,
    factor: float,
    missing_range: tuple[Bound, Bound] | None,
    names: list[str] | None,
    is_exact: bool,
) -> Node:
    segments = zip(tree["categories_segments"], tree["categories_sizes"], strict=True)
    codes = {
        index: frozenset(tree["categories"][start : start + size])
        for index, (start, size) in zip(tree["categories_nodes"], segments, strict=True)
    }

    def node(index: int) -> Node:
        number = float(tree["split_conditions"][index])
        if tree["left_children"][index] < 0:
            return Leaf(number * factor, float(tree["sum_hessian"][index]))
        feature = tree["split_indices"][index]
        missing_left = bool(tree["default_left"][index])
        check_additive({tree["split_indices"][0], feature}, names, _REMEDY)
        left, right = node(tree["left_children"][index]), node(tree["right_children"][index])
        # If training had no missing values, each tree method sends them to one fixed side.
        saw = missing_left != (is_exact or index in codes)
        if index in codes:  # The listed categories go to the right.
            return Branch(feature, codes[index], right, left, not missing_left, saw, missing_range)
        bound = Bound.in_float32(number, strict=True)
        return Branch(feature, bound, left, right, missing_left, saw, missing_range)

    return node(0)


def _stored_names(booster: xgboost.Booster, estimator: object) -> CategoryNames:
    """Return the names of categories that the model stores, except those that may be garbled."""
    if isinstance(estimator, XGBModel) and estimator.__sklearn_is_fitted__():
        booster = estimator.get_booster()  # A copy that was cut at its best round may lack them.
    stored = stored_categories(booster).items()
    return {position: names for position, names in stored if isinstance(names, list)}


def _constraints(booster: xgboost.Booster, estimator: object) -> dict[int, int]:
    """Return the monotone constraints. A booster that was loaded from a file has lost them."""
    in_booster = re.findall(r'"monotone_constraints":"(\([^"]+\))"', booster.save_config())
    setting = in_booster[0] if in_booster else getattr(estimator, "monotone_constraints", None)
    if isinstance(setting, Mapping):
        setting = [setting.get(name, 0) for name in booster.feature_names or ()]
    elif isinstance(setting, str):
        setting = re.findall(r"-?\d+", setting)
    return {} if setting is None else dict(enumerate(map(int, setting)))
