"""Load a LightGBM model file. LightGBM ends the process on most kinds of damage, so look first."""

import json
import math
import os
import re
from pathlib import Path

import lightgbm
from lightgbm.basic import LightGBMError

from boostloss.hosts._files import reading, refuse_newer, require, require_indices
from boostloss.hosts.lightgbm.model import RECORD_LINE

_IS_CATEGORICAL = 1  # A bit of decision_type.
_BY_SPLIT = (
    *("split_feature", "split_gain", "threshold", "decision_type", "left_child", "right_child"),
    *("internal_value", "internal_weight", "internal_count"),
)
_BY_LEAF = ("leaf_value", "leaf_weight", "leaf_count")


def load(path: str | os.PathLike[str]) -> lightgbm.Booster:
    source = repr(os.fspath(path))
    with reading(source, "LightGBM"):
        text = Path(path).read_text(encoding="utf-8-sig")  # This undoes Windows's line ends too.
        require(text, "it is empty")
        require("\0" not in text, "it holds zero bytes")
        written = re.match(r"tree\nversion=v(\d+)\n", text)
        if written is None:
            raise ValueError("it does not begin like one")
    if int(written[1]) > int(lightgbm.__version__.partition(".")[0]):
        refuse_newer(source, "LightGBM", written[1], lightgbm.__version__)
    with reading(source, "LightGBM", LightGBMError):
        trees, end, rest = text.partition("\nend of trees\n")
        require(end, "its last trees are missing")
        _check_trees(trees)
        _check_ending(rest, has_categories=bool(re.search(r"^num_cat=[1-9]", trees, re.M)))
        # With tree_sizes, LightGBM jumps to where the trees once began, and cannot report errors.
        return lightgbm.Booster(model_str=re.sub(r"\ntree_sizes=.*", "", text, count=1))


def _fields(block: str) -> dict[str, list[str]]:
    lines = (line.partition("=") for line in block.split("\n") if line)
    return {key: values.split() for key, _, values in lines}


def _check_trees(text: str) -> None:
    first, *blocks = re.split(r"^Tree=\d+\n", text, flags=re.M)
    header = _fields(first)
    n_features = int(header["max_feature_idx"][0]) + 1
    require(len(header.get("tree_sizes", blocks)) == len(blocks), "trees are missing")
    per_round = int(header.get("num_tree_per_iteration", header["num_class"])[0])
    require(per_round == int(header["num_class"][0]) > 0, "its number of classes is wrong")
    require(header.get("objective", ["custom"]), "its objective is blank")
    for index, block in enumerate(blocks):
        require("\n\n" not in block.strip(), f"tree {index} has a gap")
        _check_tree(_fields(block), n_features, f"tree {index}")


def _check_tree(fields: dict[str, list[str]], n_features: int, name: str) -> None:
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
    sets = [int(float(threshold)) for kind, threshold in splits if kind & _IS_CATEGORICAL]
    require_indices(sets, n_sets, f"a set of categories in {name}")


def _check_ending(text: str, *, has_categories: bool) -> None:
    """What follows the trees is optional, but must be whole if it is there."""
    _, start, rest = text.partition("\nparameters:\n")
    if not start:
        return
    parameters, end, rest = rest.partition("\nend of parameters")
    require(end, "its last parameters are missing")
    for line in parameters.splitlines():
        require(re.fullmatch(r"(\[[^:]+: .*\])?", line), f"{line[:40]!r} is no parameter")
    last = rest.strip().rpartition("\n")[2]
    if last.startswith("pandas_categorical:"):
        columns = json.loads(last.partition(":")[2]) or []
        require(all(isinstance(names, list) for names in columns), "its categories are no lists")
    else:  # Python always writes that line. Without it, a frame's own codes would be taken.
        from_python = RECORD_LINE.search(parameters)
        is_cut = last and "pandas_categorical:".startswith(last)
        require(not (is_cut or (from_python and has_categories)), "its categories are missing")
