"""Read the trees of an XGBoost model."""

import json
import math
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import xgboost
from scipy.special import expit

from boostloss.hosts.ensemble import (
    Bound,
    Ensemble,
    KnownCategories,
    Leaf,
    Lookup,
    Node,
    Split,
    check_additive,
    refuse_objective,
)
from boostloss.hosts.xgboost.categories import stored_categories
from boostloss.hosts.xgboost.model import BINARY, base_score_of

_RAW = "binary:logitraw"
_REMEDY = (
    "max_depth=1, or with interaction_constraints that put each feature in a list of its own, as "
    "in [['age'], ['income']]"
)
_FLOAT32_SUM_ERROR = 1e-5


def read_trees(booster: xgboost.Booster, estimator: Any, known: KnownCategories) -> Ensemble:
    learner = json.loads(booster.save_raw("json"))["learner"]
    objective, sizes = learner["objective"]["name"], learner["learner_model_param"]
    outputs = max(int(sizes["num_class"]), int(sizes["num_target"]))
    if objective not in (BINARY, _RAW, "reg:logistic") or outputs > 1:
        refuse_objective(objective, f"objective={BINARY!r}")
    forest = learner["gradient_booster"]
    if forest["name"] == "gblinear":
        raise ValueError(
            "A scorecard cannot be made from booster='gblinear'. For points per unit, fit a "
            "TailoredLinearClassifier. For points by range, use trees with max_depth=1."
        )
    model, names = forest.get("gbtree", forest)["model"], learner["feature_names"] or None
    scales = forest.get("weight_drop") or model.get("weight_drop") or [1.0] * len(model["trees"])
    also_missing = _missing_range(getattr(estimator, "missing", None))
    is_exact = "grow_colmaker" in booster.save_config()
    trees: list[Node | Lookup] = [
        _tree(tree, _single(scale), also_missing, names, is_exact)
        for tree, scale in zip(model["trees"], scales, strict=True)
    ]
    start = np.float32(base_score_of(booster))
    one = np.float32(1)
    return Ensemble(
        trees,
        float(start if objective == _RAW else -np.log(one / start - one)),
        int(sizes["num_feature"]),
        names,
        {**known(()), **_whole_names(booster, estimator)},
        _constraints(booster, estimator),
        rounding=_FLOAT32_SUM_ERROR,
        records_blanks=False,
        # XGBClassifier cuts at 0.5 whatever the objective puts out, even if that is the margin.
        cutoff=float(expit(0.5)) if objective == _RAW else 0.5,
    )


def _single(number: float) -> float:
    """The file spells out only the digits that tell a single-precision number."""
    return float(np.float32(number))


def _missing_range(missing: float | None) -> tuple[Bound, Bound] | None:
    if missing is None or math.isnan(missing):
        return None
    return Bound.in_float32(missing, strict=True), Bound.in_float32(missing, strict=False)


def _tree(
    tree: dict[str, Any],
    scale: float,
    also_missing: tuple[Bound, Bound] | None,
    names: list[str] | None,
    is_exact: bool,
) -> Node:
    segments = zip(tree["categories_segments"], tree["categories_sizes"], strict=True)
    codes = {
        index: frozenset(tree["categories"][start : start + size])
        for index, (start, size) in zip(tree["categories_nodes"], segments, strict=True)
    }

    def node(index: int) -> Node:
        number = _single(tree["split_conditions"][index])
        if tree["left_children"][index] < 0:
            return Leaf(number * scale, tree["sum_hessian"][index])
        feature, missing_left = tree["split_indices"][index], bool(tree["default_left"][index])
        check_additive({tree["split_indices"][0], feature}, names, _REMEDY)
        left, right = node(tree["left_children"][index]), node(tree["right_children"][index])
        # Where training has no missing values, each method always sends them to the same side.
        saw = missing_left != (is_exact or index in codes)
        if index in codes:  # The listed categories go to the right.
            return Split(feature, codes[index], right, left, not missing_left, also_missing, saw)
        bound = Bound.in_float32(number, strict=True)
        return Split(feature, bound, left, right, missing_left, also_missing, saw)

    return node(0)


def _whole_names(booster: xgboost.Booster, estimator: Any) -> dict[int, list[Any]]:
    if isinstance(estimator, xgboost.XGBModel) and estimator.__sklearn_is_fitted__():
        booster = estimator.get_booster()  # One that was cut at its best round has lost them.
    stored = stored_categories(booster).items()
    return {position: names for position, names in stored if isinstance(names, list)}


def _constraints(booster: xgboost.Booster, estimator: Any) -> dict[int, int]:
    """A model file does not hold them, so a booster that went through one has forgotten them."""
    in_booster = re.findall(r'"monotone_constraints":"(\([^"]+\))"', booster.save_config())
    setting = in_booster[0] if in_booster else getattr(estimator, "monotone_constraints", None)
    if isinstance(setting, Mapping):
        setting = [setting.get(name, 0) for name in booster.feature_names or ()]
    elif isinstance(setting, str):
        setting = re.findall(r"-?\d+", setting)
    return {} if setting is None else dict(enumerate(map(int, setting)))
