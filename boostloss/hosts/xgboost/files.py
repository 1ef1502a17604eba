"""Load an XGBoost model file, whichever version wrote it and whatever has happened to it since."""

import codecs
import math
import os
from pathlib import Path

import xgboost

from boostloss.hosts._files import reading, refuse_newer, require, require_indices
from boostloss.hosts.xgboost.document import (
    Document,
    category_columns,
    dropout_weights,
    forest_of,
    is_outside_ascii,
    parsed,
    serialized,
    values_of,
)
from boostloss.hosts.xgboost.model import (
    BINARY,
    VERSION,
    has_usual_intercept,
    intercept_of,
    is_linear,
    set_intercept,
)

# The last version whose layout `_translate` knows. XGBoost itself reads newer ones in silence.
_NEWEST_KNOWN = (3, 5)
_BY_NODE = ("right_children", "parents", "split_indices", "split_conditions", "default_left")


def load(path: str | os.PathLike[str] | bytearray) -> xgboost.Booster:
    if isinstance(path, bytearray):
        source, content = "The model", bytes(path)
    else:
        source, content = repr(os.fspath(path)), Path(path).expanduser().read_bytes()
    content = content.removeprefix(codecs.BOM_UTF8).lstrip()
    is_old_format = content.startswith(b"binf")
    if is_old_format and VERSION >= (3, 1):
        raise ValueError(
            f"{source} is in XGBoost's old binary format, which it no longer reads from version "
            "3.1. Load it with an earlier version, and save it as .json or .ubj."
        )
    with reading(source, "XGBoost"):
        if is_old_format:
            return xgboost.Booster(model_file=bytearray(content))
        require(content, "it is empty")
        document = parsed(content)
        require("oblivious_trees" not in document, "save a CatBoost model as .cbm")
        written = tuple(map(int, document["version"][:2]))
    if written > max(VERSION, _NEWEST_KNOWN) or _has_unreadable_names(document):
        refuse_newer(source, "XGBoost", ".".join(map(str, written)), xgboost.__version__)
    with reading(source, "XGBoost"):
        _check(document)
        is_garbled = written < (3, 4) <= VERSION and any(
            map(is_outside_ascii, category_columns(document))
        )
        if is_garbled:  # Such names match no category, so only the codes can serve.
            forest_of(document)["cats"] = {"enc": [], "feature_segments": [], "sorted_idx": []}
        if is_garbled or written > VERSION or not has_usual_intercept(document):
            _translate(document)
            return xgboost.Booster(model_file=serialized(document))
        return xgboost.Booster(model_file=bytearray(content))


def _has_unreadable_names(document: Document) -> bool:
    """Return whether the model matches categories by name, which XGBoost cannot before 3.1."""
    try:
        return VERSION < (3, 1) and bool(forest_of(document)["cats"]["sorted_idx"])
    except (KeyError, TypeError, AttributeError):
        return False


def _translate(document: Document) -> None:
    """Rewrite the document in place, into the layout of the installed version."""
    learner, forest = document["learner"], forest_of(document)
    sizes = learner["learner_model_param"]
    if learner["objective"]["name"] == BINARY and not has_usual_intercept(document):
        set_intercept(document, intercept_of(document))
    if VERSION < (3, 1):
        sizes["base_score"] = sizes["base_score"].strip("[]")
    if VERSION < (3, 5):
        for column in category_columns(document):
            if "utf8_bytes" in column:
                column["values"] = column.pop("utf8_bytes")
    if VERSION < (3, 4) and (weights := dropout_weights(document)):
        forest.pop("weight_drop", None)
        trees = {"name": "gbtree", "model": forest}
        holder = trees if VERSION >= (3, 3) else {"name": "dart", "gbtree": trees}
        learner["gradient_booster"] = holder | {"weight_drop": weights}


def _check(document: Document) -> None:
    learner, forest = document["learner"], forest_of(document)
    sizes = learner["learner_model_param"]
    n_features = int(sizes["num_feature"])
    outputs = {int(sizes["num_class"]), int(sizes.get("num_target", 1))}
    require(outputs <= {0, 1}, "it has several outputs, where a binary model has one")
    require(math.isfinite(float(sizes["base_score"].strip("[]"))), "its base_score is not a number")
    for key in ("feature_names", "feature_types"):
        require(len(learner.get(key, ())) in (0, n_features), f"its {key} do not match its size")
    if is_linear(learner):
        require(len(forest["weights"]) == n_features + 1, "weights are missing")
        return
    trees = forest["trees"]
    counts = {len(trees), len(forest["tree_info"]), int(forest["gbtree_model_param"]["num_trees"])}
    require(counts == {len(dropout_weights(document) or trees)}, "trees are missing")
    require([tree["id"] for tree in trees] == list(range(len(trees))), "trees are misnumbered")
    require_indices(forest["tree_info"], 1, "a tree's output")
    rounds = forest.get("iteration_indptr", [0, len(trees)])
    require(_are_offsets(rounds, len(trees)), "its rounds do not match its trees")
    for tree in trees:
        _check_tree(tree, n_features)
    if category_columns(document):
        _check_names(forest["cats"], n_features)


def _are_offsets(offsets: list[int], total: int) -> bool:
    return offsets == sorted(offsets) and (offsets[0], offsets[-1]) == (0, total)


def _check_tree(tree: Document, n_features: int) -> None:
    name, left, right = f"tree {tree['id']}", tree["left_children"], tree["right_children"]
    sizes = {len(tree[key]) for key in _BY_NODE} | {int(tree["tree_param"]["num_nodes"])}
    require(sizes == {len(left)}, f"{name} lacks nodes")
    require(tree["tree_param"]["size_leaf_vector"] in ("0", "1"), f"{name} has several outputs")
    require_indices(tree["parents"][1:], len(left), f"a parent in {name}")
    splits = [node for node, child in enumerate(left) if child != -1]
    for node in splits:
        # With one parent each, and none for the root, no path can run in a circle.
        are_its_children = right[node] == left[node] + 1 and left[node] > 0
        parents = tree["parents"][left[node] : right[node] + 1]
        require(are_its_children and parents == [node, node], f"{name} is not a tree")
    features = [tree["split_indices"][node] for node in splits]
    require_indices(features, n_features, f"a feature in {name}")

    by_category = [node for node, kind in enumerate(tree.get("split_type", ())) if kind]
    require(by_category == tree.get("categories_nodes", []), f"{name} lacks categories")
    if by_category:
        starts, counts = tree["categories_segments"], tree["categories_sizes"]
        ends = [start + count for start, count in zip(starts, counts, strict=True)]
        fits = [*starts, len(tree["categories"])] == [0, *ends] and min(counts) > 0
        require(fits and len(starts) == len(by_category), f"{name} lacks categories")
        require_indices(tree["categories"], 2**24, f"a category in {name}")


def _check_names(names: Document, n_features: int) -> None:
    ends, order = [0], names["sorted_idx"]
    for column in names["enc"]:
        values = values_of(column)
        offsets = column.get("offsets")
        count = len(offsets) - 1 if offsets else len(values)
        if offsets:
            require(_are_offsets(offsets, min(offsets[-1], len(values))), "a category is cut off")
        require_indices(order[ends[-1] : ends[-1] + count], count, "a category")
        ends.append(ends[-1] + count)
    fits = ends == names["feature_segments"] and ends[-1] == len(order)
    require(fits and len(names["enc"]) == n_features, "categories are missing")
