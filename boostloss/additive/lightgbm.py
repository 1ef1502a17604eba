"""Read the trees of a LightGBM model."""

import math
import re

import lightgbm
import numpy as np

from boostloss.additive.ensemble import Bound, Branch, CategoryNames, Ensemble, Leaf, Node
from boostloss.additive.refusals import PASS_REFERENCE, check_additive, refuse_objective
from boostloss.callers.stack import warn
from boostloss.hosts.lightgbm import files
from boostloss.hosts.lightgbm.files import Fields

_REMEDY = (
    "max_depth=1, or with interaction_constraints that put each feature in a list of its own, as "
    "in [[0], [1], [2]]"
)
# LightGBM reads every number up to this size as zero.
_TINY = float(np.float32(1e-35))
_BELOW_ZERO = Bound(math.nextafter(-_TINY, -math.inf), "0", strict=True)
_UP_TO_ZERO = Bound(_TINY, "0", strict=False)


def read_trees(booster: lightgbm.Booster, estimator: object, known: CategoryNames) -> Ensemble:
    # The text ends at the best round, as predictions do. Unlike the JSON dump, it keeps infinities.
    header, trees, ending = files.parsed(booster.model_to_string())
    objective = " ".join(header.get("objective", ["custom"]))
    if objective.split()[0] not in ("binary", "cross_entropy"):
        refuse_objective(objective, "objective='binary'")
    _check_plain_sum(header, trees, estimator)
    factor = float(objective.partition("sigmoid:")[2] or 1)
    listed = booster.feature_name()
    names = None if listed == [f"Column_{position}" for position in range(len(listed))] else listed
    categories = _categories(header, ending, known)
    return Ensemble(
        [_tree(tree, factor, names) for tree in trees],
        0.0,
        len(listed),
        names,
        categories,
        dict(enumerate(map(int, header.get("monotone_constraints", ())))),
        rare=_without_bins(header["feature_infos"], categories),
        rounds_integers=True,
        ignores_weights=_had_weights(trees, ending),
    )


def _without_bins(infos: list[str], categories: CategoryNames) -> dict[int, list[int]]:
    """List the categories that LightGBM left out for being rare. It names the others' codes."""
    return {
        position: sorted(set(range(len(names))) - set(map(int, infos[position].split(":"))))
        for position, names in categories.items()
        if infos[position] != "none" and not infos[position].startswith("[")
    }


def _had_weights(trees: list[Fields], ending: str) -> bool:
    """Tell from the first tree whether a log-loss model was trained with sample weights.

    All rows start from one score, so only weights can make their first Hessians differ.
    """
    weighs_classes = "[is_unbalance: 1]" in ending or "[scale_pos_weight: 1]" not in ending
    if weighs_classes or not trees or trees[0]["num_leaves"] == ["1"]:
        return False
    weights, counts = (np.array(trees[0][key], float) for key in ("leaf_weight", "leaf_count"))
    return not np.allclose(weights * counts.sum(), counts * weights.sum(), rtol=1e-4, atol=0)


def _check_plain_sum(header: Fields, trees: list[Fields], estimator: object) -> None:
    settings = {
        "boosting='rf'": "average_output" in header,
        "linear_tree=True": any(tree.get("is_linear") == ["1"] for tree in trees),
        "pred_early_stop=True": getattr(estimator, "pred_early_stop", False),
    }
    for setting, is_set in settings.items():
        if is_set:
            raise ValueError(
                f"A scorecard cannot be made from a model with {setting}, whose score is not the "
                "sum of one number from each tree. Train it without that setting."
            )


def _bound(threshold: float) -> Bound:
    if abs(threshold) <= _TINY:
        return _BELOW_ZERO if threshold < 0 else _UP_TO_ZERO
    # A threshold lies one step above a midpoint, which the 16th and 17th digits would show.
    return Bound(threshold, f"{threshold:.15g}", strict=False)


def _codes(tree: Fields, index: int) -> frozenset[int]:
    """Unpack one of a tree's bit sets into the codes of the categories that go left."""
    start, end = map(int, tree["cat_boundaries"][index : index + 2])
    words = np.array(tree["cat_threshold"][start:end], "<u4")
    return frozenset(np.flatnonzero(np.unpackbits(words.view("u1"), bitorder="little")).tolist())


def _tree(tree: Fields, factor: float, names: list[str] | None) -> Node:
    values = [factor * float(value) for value in tree["leaf_value"]]
    if len(values) == 1:
        return Leaf(values[0], 1.0)
    features, kinds, lefts, rights, counts = (
        list(map(int, tree[key]))
        for key in ("split_feature", "decision_type", "left_child", "right_child", "leaf_count")
    )
    check_additive(set(features), names, _REMEDY)

    def node(index: int) -> Node:
        if index < 0:
            return Leaf(values[~index], counts[~index])
        left, right = node(lefts[index]), node(rights[index])
        kind = kinds[index]
        threshold = float(tree["threshold"][index])
        saw_missing = bool(kind & (files.ZERO_IS_MISSING | files.NAN_IS_MISSING))
        if kind & files.CATEGORICAL:
            codes = _codes(tree, int(threshold))
            return Branch(features[index], codes, left, right, False, saw_missing)
        bound = _bound(threshold)
        # A feature that had no missing values in training reads NaN as zero.
        missing_left = bool(kind & files.DEFAULT_LEFT) if saw_missing else bound.last >= 0
        zero = (_BELOW_ZERO, _UP_TO_ZERO) if kind & files.ZERO_IS_MISSING else None
        return Branch(features[index], bound, left, right, missing_left, saw_missing, zero)

    return node(0)


def _categories(header: Fields, ending: str, known: CategoryNames) -> CategoryNames:
    """Match the stored lists of categories to columns, whose positions LightGBM omits."""
    stored = files.stored_categories(ending)
    if not stored:
        return {}
    # A summary lists the codes of a feature that is split as categories. That of any other is its
    # range in brackets, or "none" if it is constant.
    summaries = header["feature_infos"]
    listed = [position for position, summary in enumerate(summaries) if summary[0] not in "[n"]
    positions = sorted(known or {*listed, *files.categorical_features(ending)})
    codes = [map(int, re.findall(r"(?<!-)\b\d+", summaries[position])) for position in positions]
    have_names = all(
        max(each, default=0) < len(names) for each, names in zip(codes, stored, strict=False)
    )
    if len(positions) != len(stored) or not (known or have_names):
        raise ValueError(
            f"This model was trained on {len(stored)} columns of a categorical dtype, and does not "
            f"say which they were. {PASS_REFERENCE}"
        )
    # With categorical_feature, those columns may have held plain integers, while one of a
    # categorical dtype was split by size, on its codes.
    if not known and any(f"[0:{len(names) - 1}]" in summaries for names in stored):
        warn(
            "This model does not say which columns had a categorical dtype. The card takes them to "
            "be those that were split as categories, which is right unless categorical_feature "
            f"named others. {PASS_REFERENCE}"
        )
    return dict(zip(positions, stored, strict=True))
