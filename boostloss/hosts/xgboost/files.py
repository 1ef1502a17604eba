"""Load an XGBoost model file, whichever version wrote it and whatever has happened to it since."""

import codecs
import os
from itertools import chain
from pathlib import Path

import numpy as np
import xgboost

from boostloss.boosting.xgboost import is_linear
from boostloss.data.checks import Array
from boostloss.hosts._files import reading, refuse_newer, require, require_finite, require_indices
from boostloss.hosts.xgboost.document import (
    Document,
    category_columns,
    document_of,
    dropout_weights,
    forest_of,
    parsed,
    values_of,
)
from boostloss.hosts.xgboost.model import VERSION, has_one_output, translated

# The last version whose layout `translated` knows. XGBoost itself reads newer ones in silence.
_NEWEST_KNOWN = (3, 5)
_NO_TREE = "a tree's nodes do not form a tree"
_MOST_CATEGORIES = 2**24  # XGBoost holds a code in single precision, which is exact up to this.


def load(path: str | os.PathLike[str] | bytearray) -> xgboost.Booster:
    source = "The model" if isinstance(path, bytearray) else repr(os.fspath(path))
    stored = path if isinstance(path, bytearray) else Path(path).expanduser().read_bytes()
    content = bytearray(stored.removeprefix(codecs.BOM_UTF8).lstrip())
    is_old_format = content.startswith(b"binf")
    if is_old_format and VERSION >= (3, 1):
        raise ValueError(
            f"{source} is in XGBoost's old binary format, which it no longer reads from version "
            "3.1. Load it with an earlier version, and save it as .json or .ubj."
        )
    with reading(source, "XGBoost"):
        if is_old_format:
            booster = xgboost.Booster(model_file=content)
            _check(document_of(booster))
            return booster
        require(content, "it is empty")
        document = parsed(content)
        require("oblivious_trees" not in document, "save a CatBoost model as .cbm")
        written = tuple(map(int, document["version"][:2]))
        # XGBoost matches categories by name from 3.1. An earlier one would ignore the names.
        needs_names = VERSION < (3, 1) and forest_of(document).get("cats", {}).get("sorted_idx")
    if written > max(VERSION, _NEWEST_KNOWN) or needs_names:
        refuse_newer(source, "XGBoost", ".".join(map(str, written)), xgboost.__version__)
    with reading(source, "XGBoost"):
        _check(document)
        return xgboost.Booster(model_file=translated(document, written) or content)


def _check(document: Document) -> None:
    learner = document["learner"]
    forest = forest_of(document)
    sizes = learner["learner_model_param"]
    n_features = int(sizes["num_feature"])
    require(has_one_output(learner), "it has several outputs, where a binary model has one")
    require_finite(float(sizes["base_score"].strip("[]")), "its base_score", np.float32)
    for key in ("feature_names", "feature_types"):
        require(len(learner.get(key, ())) in (0, n_features), f"its {key} do not match its size")
    if is_linear(learner):
        require(len(forest["weights"]) == n_features + 1, "weights are missing")
        require_finite(forest["weights"], "a weight", np.float32)
        return
    trees = forest["trees"]
    counts = {len(trees), len(forest["tree_info"]), int(forest["gbtree_model_param"]["num_trees"])}
    require(counts == {len(dropout_weights(document) or trees)}, "trees are missing")
    require([tree["id"] for tree in trees] == list(range(len(trees))), "trees are misnumbered")
    require_indices(forest["tree_info"], 1, "a tree's output")
    rounds = forest.get("iteration_indptr", [0, len(trees)])
    require(_are_offsets(rounds, len(trees)), "its rounds do not match its trees")
    require_finite(dropout_weights(document), "a tree's weight", np.float32)
    _check_nodes(trees, n_features)
    for tree in trees:
        if any(tree.get("split_type", ())) or tree.get("categories_nodes"):
            _check_sets_of_categories(tree)
    if category_columns(document):
        _check_names(forest["cats"], n_features)


def _are_offsets(offsets: list[int], total: int) -> bool:
    return offsets == sorted(offsets) and (offsets[0], offsets[-1]) == (0, total)


def _check_nodes(trees: list[Document], n_features: int) -> None:
    """Check the nodes of all trees at once, which is many times faster than tree by tree."""
    sizes = np.array([tree["tree_param"]["num_nodes"] for tree in trees], np.int64)
    leaf_sizes = {tree["tree_param"]["size_leaf_vector"] for tree in trees}
    require(leaf_sizes <= {"0", "1"}, "a tree has several outputs")

    def joined(key: str, dtype: type = np.int64) -> Array:
        lists = [tree[key] for tree in trees]
        require(list(map(len, lists)) == sizes.tolist() and sizes.all(), f"a tree lacks {key}")
        return np.fromiter(chain.from_iterable(lists), dtype)

    joined("default_left")
    left = joined("left_children")
    parents = joined("parents")
    is_split = left != -1
    require_finite(joined("split_conditions", np.float64)[~is_split], "a leaf", np.float32)
    require_indices(joined("split_indices")[is_split], n_features, "a feature")

    # Each tree numbers its nodes from its root, which is 0.
    size = np.repeat(sizes, sizes)
    root = np.repeat(np.cumsum(sizes) - sizes, sizes)
    number = np.arange(len(root)) - root
    require_indices(parents[number > 0], size[number > 0], "a parent")
    are_siblings = joined("right_children") == left + 1
    require((are_siblings & (left > 0) & (left + 1 < size))[is_split].all(), _NO_TREE)
    # With one parent each, and none for the root, no path can run in a circle.
    for children in (left, left + 1):
        require((parents[(root + children)[is_split]] == number[is_split]).all(), _NO_TREE)


def _check_sets_of_categories(tree: Document) -> None:
    problem = f"tree {tree['id']} lacks categories"
    nodes = [node for node, is_categorical in enumerate(tree["split_type"]) if is_categorical]
    starts = tree["categories_segments"]
    counts = tree["categories_sizes"]
    require(nodes == tree["categories_nodes"] and len(starts) == len(nodes), problem)
    ends = [start + count for start, count in zip(starts, counts, strict=True)]
    require([*starts, len(tree["categories"])] == [0, *ends] and min(counts) > 0, problem)
    require_indices(tree["categories"], _MOST_CATEGORIES, "a category")


def _check_names(names: Document, n_features: int) -> None:
    """Check the names of the categories, and the order by which XGBoost looks them up."""
    order = names["sorted_idx"]
    ends = [0]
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
