"""Read the trees of a LightGBM model."""

import json
import math
import re
from typing import Any

import lightgbm
import numpy as np

from boostloss._validation import warn
from boostloss.hosts.ensemble import (
    PASS_REFERENCE,
    Bound,
    CategoryNames,
    Ensemble,
    KnownCategories,
    Leaf,
    Lookup,
    Node,
    Split,
    check_additive,
    refuse_objective,
)

_REMEDY = (
    "max_depth=1, or with interaction_constraints that put each feature in a list of its own, as "
    "in [[0], [1], [2]]"
)
# LightGBM reads every number up to this size as zero.
_TINY = float(np.float32(1e-35))
_BELOW_ZERO = Bound(math.nextafter(-_TINY, -math.inf), "0", strict=True)
_UP_TO_ZERO = Bound(_TINY, "0", strict=False)
# These are the bits of a split's decision_type.
_CATEGORICAL, _DEFAULT_LEFT, _ZERO_IS_MISSING, _NAN_IS_MISSING = 1, 2, 4, 8
_WORD_BITS = 32
_LEAF_SIZES = ("leaf_weight", "leaf_count")


def read_trees(booster: lightgbm.Booster, estimator: Any, known: KnownCategories) -> Ensemble:
    # The text ends at the best round, as predictions do. Unlike the JSON dump, it keeps infinities.
    text = booster.model_to_string()
    body, _, footer = text.partition("\nend of trees\n")
    header, *trees = map(_fields, re.split(r"\nTree=\d+\n", body))
    objective = header.get("objective", "custom")
    if objective.split()[0] not in ("binary", "cross_entropy"):
        refuse_objective(objective, "objective='binary'")
    _check_plain_sum(header, trees, estimator)
    scale = float(objective.partition("sigmoid:")[2] or 1)
    listed = header["feature_names"].split(" ")
    names = None if listed == [f"Column_{place}" for place in range(len(listed))] else listed
    nodes: list[Node | Lookup] = [_tree(tree, scale, names) for tree in trees]
    constraints = dict(enumerate(map(int, header.get("monotone_constraints", "").split())))
    categories = _categories(header, footer, known(()))
    return Ensemble(
        nodes,
        0.0,
        len(listed),
        names,
        categories,
        constraints,
        rounds_integers=True,
        ignores_weights=_had_weights(trees, footer),
    )


def _had_weights(trees: list[dict[str, str]], footer: str) -> bool:
    """All rows start from one score, so only weights make log-loss's first Hessians differ."""
    weighs_classes = "[is_unbalance: 1]" in footer or "[scale_pos_weight: 1]" not in footer
    if weighs_classes or not trees or trees[0]["num_leaves"] == "1":
        return False
    weights, counts = (np.array(trees[0][key].split(), float) for key in _LEAF_SIZES)
    return not np.allclose(weights * counts.sum(), counts * weights.sum(), rtol=1e-4, atol=0)


def _fields(block: str) -> dict[str, str]:
    lines = (line.partition("=") for line in block.split("\n"))
    return {key: value for key, _, value in lines}


def _check_plain_sum(header: dict[str, str], trees: list[dict[str, str]], estimator: Any) -> None:
    settings = {
        "boosting='rf'": "average_output" in header,
        "linear_tree=True": any(tree.get("is_linear") == "1" for tree in trees),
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


def _codes(tree: dict[str, str], place: int) -> frozenset[int]:
    start, end = map(int, tree["cat_boundaries"].split()[place : place + 2])
    words = map(int, tree["cat_threshold"].split()[start:end])
    return frozenset(
        _WORD_BITS * index + bit
        for index, word in enumerate(words)
        for bit in range(_WORD_BITS)
        if word >> bit & 1
    )


def _tree(tree: dict[str, str], scale: float, names: list[str] | None) -> Node:
    values = [scale * float(value) for value in tree["leaf_value"].split()]
    if len(values) == 1:
        return Leaf(values[0], 1.0)
    features, kinds, lefts, rights, counts = (
        list(map(int, tree[key].split()))
        for key in ("split_feature", "decision_type", "left_child", "right_child", "leaf_count")
    )
    thresholds = list(map(float, tree["threshold"].split()))
    check_additive(set(features), names, _REMEDY)

    def node(index: int) -> Node:
        if index < 0:
            return Leaf(values[~index], counts[~index])
        left, right, kind = node(lefts[index]), node(rights[index]), kinds[index]
        saw_missing = bool(kind & (_ZERO_IS_MISSING | _NAN_IS_MISSING))
        if kind & _CATEGORICAL:
            codes = _codes(tree, int(thresholds[index]))
            return Split(features[index], codes, left, right, False, saw_missing=saw_missing)
        bound = _bound(thresholds[index])
        # A feature that had no missing values in training reads NaN as zero.
        missing_left = bool(kind & _DEFAULT_LEFT) if saw_missing else bound.last >= 0
        zero = (_BELOW_ZERO, _UP_TO_ZERO) if kind & _ZERO_IS_MISSING else None
        return Split(features[index], bound, left, right, missing_left, zero, saw_missing)

    return node(0)


def _categories(header: dict[str, str], footer: str, known: CategoryNames) -> CategoryNames:
    """LightGBM stores a list for each column of a categorical dtype, but not which column it is."""
    stored = json.loads(footer.rpartition("pandas_categorical:")[2].strip() or "null") or []
    if not stored:
        return {}
    # A numeric feature's summary is a range in brackets, and a constant one's is "none".
    summaries = header["feature_infos"].split()
    if known:
        positions = sorted(known)
    else:
        positions = [place for place, summary in enumerate(summaries) if summary[0] not in "[n"]
        declared = re.findall(r"^\[categorical_feature: ([\d,]+)\]$", footer, re.MULTILINE)
        positions = sorted({*positions, *map(int, declared[0].split(",") if declared else ())})
    if len(positions) != len(stored) or not (known or _must_be(positions, stored, summaries)):
        raise ValueError(
            f"This model was trained on {len(stored)} columns of a categorical dtype, and does not "
            f"say which they were. {PASS_REFERENCE}"
        )
    return dict(zip(positions, stored, strict=True))


def _must_be(positions: list[int], stored: list[list[Any]], summaries: list[str]) -> bool:
    """Whether the lists of names can only belong to the columns that were split as categories.

    With ``categorical_feature``, those may have held plain integers, while the columns of a
    categorical dtype were split by size, on their codes.
    """
    for place, names in zip(positions, stored, strict=True):
        if any(int(code) >= len(names) for code in re.findall(r"(?<!-)\b\d+", summaries[place])):
            return False
    alike = [len(names) for names in stored if f"[0:{len(names) - 1}]" in summaries]
    if alike and max(alike) == 2:  # Columns of 0 and 1 are too common to refuse for.
        warn(
            "This model does not say which columns had a categorical dtype. The card takes them to "
            "be those that were split as categories, which is right unless categorical_feature "
            f"named others. {PASS_REFERENCE}"
        )
    return max(alike, default=0) <= 2
