"""Parse LightGBM's model text, and load a model file.

LightGBM ends the process on most kinds of damage, so a file is checked before LightGBM reads it.
"""

import json
import math
import os
import re
from pathlib import Path
from typing import TypeAlias

import lightgbm
from lightgbm.basic import LightGBMError

from boostloss._features import Category
from boostloss.hosts._files import reading, refuse_newer, require, require_indices
from boostloss.hosts.lightgbm.model import RECORD_LINE

Fields: TypeAlias = dict[str, list[str]]  # The words of each line "key=words", by key.

# These are the bits of a split's decision_type.
CATEGORICAL, DEFAULT_LEFT, ZERO_IS_MISSING, NAN_IS_MISSING = 1, 2, 4, 8
_CATEGORIES_LINE = "pandas_categorical:"
_BY_SPLIT = (
    *("split_feature", "split_gain", "threshold", "decision_type", "left_child", "right_child"),
    *("internal_value", "internal_weight", "internal_count"),
)
_BY_LEAF = ("leaf_value", "leaf_weight", "leaf_count")


def load(path: str | os.PathLike[str]) -> lightgbm.Booster:
    source = repr(os.fspath(path))
    with reading(source, "LightGBM"):
        text = Path(path).read_text(encoding="utf-8-sig")  # This undoes Windows's line ends too.
        text = re.sub(r"^(end of \w+|parameters:|Tree=\d+|tree)[ \t]+$", r"\1", text, flags=re.M)
        require(text, "it is empty")
        require("\0" not in text, "it holds zero bytes")
        written = re.match(r"tree\nversion=v(\d+)\n", text)
        if written is None:
            raise ValueError("it does not begin like one")
    if int(written[1]) > int(lightgbm.__version__.partition(".")[0]):
        refuse_newer(source, "LightGBM", written[1], lightgbm.__version__)
    with reading(source, "LightGBM", LightGBMError):
        header, trees, ending = parsed(text)
        _check_trees(header, trees)
        _check_ending(ending, has_categories=any(tree["num_cat"] != ["0"] for tree in trees))
        # With tree_sizes, LightGBM jumps to where the trees once began, and cannot report errors.
        return lightgbm.Booster(model_str=re.sub(r"\ntree_sizes=.*", "", text, count=1))


def parsed(text: str) -> tuple[Fields, list[Fields], str]:
    """Split a model's text into its header, its trees, and the text that follows the trees."""
    body, end, ending = text.partition("\nend of trees\n")
    require(end, "its last trees are missing")
    header, *blocks = re.split(r"^Tree=\d+\n", body, flags=re.M)
    for index, block in enumerate(blocks):
        require("\n\n" not in block.strip(), f"tree {index} has a gap")
    return _fields(header), list(map(_fields, blocks)), ending


def _fields(block: str) -> Fields:
    lines = (line.partition("=") for line in block.split("\n") if line)
    return {key: values.split() for key, _, values in lines}


def stored_categories(ending: str) -> list[list[Category]] | None:
    """Return the categories of each column of a categorical dtype, or None if their line is absent.

    ``ending`` is the text that follows the trees.
    """
    last = ending.strip().rpartition("\n")[2]
    if not last.startswith(_CATEGORIES_LINE):
        return None
    columns = json.loads(last.removeprefix(_CATEGORIES_LINE)) or []
    require(all(isinstance(names, list) for names in columns), "its categories are no lists")
    return columns


def _check_trees(header: Fields, trees: list[Fields]) -> None:
    n_features = int(header["max_feature_idx"][0]) + 1
    require(len(header.get("tree_sizes", trees)) == len(trees), "trees are missing")
    per_round = int(header.get("num_tree_per_iteration", header["num_class"])[0])
    require(per_round == int(header["num_class"][0]) > 0, "its number of classes is wrong")
    require(header.get("objective", ["custom"]), "its objective is blank")
    for index, tree in enumerate(trees):
        _check_tree(tree, n_features, f"tree {index}")


def _check_tree(fields: Fields, n_features: int, name: str) -> None:
    def integers(key: str) -> list[int]:
        return [int(value) for value in fields[key]]

    (n_leaves,), (n_sets,) = integers("num_leaves"), integers("num_cat")
    known = {"num_leaves", "num_cat", "is_linear", "shrinkage", *_BY_SPLIT, *_BY_LEAF}
    sizes = {"leaf_value": n_leaves, "shrinkage": 1}
    if n_leaves != 1:
        sizes |= dict.fromkeys(_BY_SPLIT, n_leaves - 1) | dict.fromkeys(_BY_LEAF, n_leaves)
    if n_sets:
        ends = integers("cat_boundaries")
        require(ends == sorted(ends) and ends[0] == 0, f"{name} lacks categories")
        sizes |= {"cat_boundaries": n_sets + 1, "cat_threshold": ends[-1]}
    if "is_linear" in fields and integers("is_linear") != [0]:
        counts = integers("num_features")
        require_indices(counts, n_features + 1, f"a leaf's size in {name}")
        require_indices(integers("leaf_features"), n_features, f"a feature in {name}")
        sizes |= dict.fromkeys(["leaf_const", "num_features"], n_leaves)
        sizes |= dict.fromkeys(["leaf_features", "leaf_coeff"], sum(counts))
    require(set(fields) <= known | set(sizes), f"{name} has a line of no known kind")
    for key, size in sizes.items():
        if key.endswith("_weight") and key not in fields:  # Early versions wrote none.
            continue
        require(len([float(value) for value in fields[key]]) == size, f"{name} lacks a {key}")
    require(all(math.isfinite(float(value)) for value in fields["leaf_value"]), "a leaf is NaN")
    if n_leaves == 1:
        return
    require_indices(integers("split_feature"), n_features, f"a feature in {name}")
    # Leaves count down from -1. With one parent each, and none for the root, no path is a circle.
    children = sorted(integers("left_child") + integers("right_child"))
    require(children == [*range(-n_leaves, 0), *range(1, n_leaves - 1)], f"{name} is not a tree")
    splits = zip(integers("decision_type"), fields["threshold"], strict=True)
    sets = [int(float(threshold)) for kind, threshold in splits if kind & CATEGORICAL]
    require_indices(sets, n_sets, f"a set of categories in {name}")


def _check_ending(text: str, *, has_categories: bool) -> None:
    """What follows the trees is optional, but must be whole if it is there."""
    _, start, rest = text.partition("\nparameters:\n")
    if not start:
        return
    parameters, end, rest = rest.partition("\nend of parameters")
    require(end and rest[:1] in ("", "\n"), "its last parameters are missing")
    for line in parameters.splitlines():
        require(re.fullmatch(r"(\[[^:]+: .*\])?", line), f"{line[:40]!r} is no parameter")
    # Python always writes the line of categories. Without it, a frame's own codes would be taken.
    if stored_categories(rest) is None:
        from_python, last = RECORD_LINE.search(parameters), rest.strip().rpartition("\n")[2]
        is_cut = last and _CATEGORIES_LINE.startswith(last)
        require(not (is_cut or (from_python and has_categories)), "its categories are missing")
