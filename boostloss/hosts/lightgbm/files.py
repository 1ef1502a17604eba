"""Parse LightGBM's model text, and load a model file.

LightGBM ends the process on most kinds of damage, so a file is checked before LightGBM reads it.
"""

import json
import os
import re
from operator import methodcaller
from pathlib import Path
from typing import TypeAlias

import lightgbm
import numpy as np
from lightgbm.basic import LightGBMError
from numpy.typing import NDArray

from boostloss.data.checks import Category
from boostloss.hosts._files import reading, refuse_newer, require, require_indices
from boostloss.hosts.lightgbm.model import RECORD_LINE

# This holds the words of each line "key=words", by key.
Fields: TypeAlias = dict[str, list[str]]
Lines: TypeAlias = dict[str, str]  # This is the same before the slow splitting into words.

# These are the bits of a split's decision_type.
CATEGORICAL, DEFAULT_LEFT, ZERO_IS_MISSING, NAN_IS_MISSING = 1, 2, 4, 8
_CATEGORIES_LINE = "pandas_categorical:"
_BY_SPLIT = (
    *("split_feature", "split_gain", "threshold", "decision_type", "left_child", "right_child"),
    *("internal_value", "internal_weight", "internal_count"),
)
_BY_LEAF = ("leaf_value", "leaf_weight", "leaf_count")
_KEYS = {"num_leaves", "num_cat", "is_linear", "shrinkage", *_BY_SPLIT, *_BY_LEAF}
_NO_TREE = "a tree's nodes do not form a tree"
_AT_EQUALS = methodcaller("partition", "=")


def load(path: str | os.PathLike[str]) -> lightgbm.Booster:
    source = repr(os.fspath(path))
    with reading(source, "LightGBM"):
        text = Path(path).read_text(encoding="utf-8-sig")  # This undoes Windows's line ends too.
        text = "\n".join([line.rstrip(" \t") for line in text.split("\n")])
        require(text, "it is empty")
        require("\0" not in text, "it holds zero bytes")
        written = re.match(r"tree\nversion=v(\d+)\n", text)
        if written is None:
            raise ValueError("it does not begin like one")
    if int(written[1]) > int(lightgbm.__version__.partition(".")[0]):
        refuse_newer(source, "LightGBM", written[1], lightgbm.__version__)
    with reading(source, "LightGBM", LightGBMError):
        header, trees, ending = _sections(text)
        _check_trees(_words(header), trees)
        _check_ending(ending, has_categories=any(tree["num_cat"] != "0" for tree in trees))
        # With tree_sizes, LightGBM jumps to where the trees once began, and cannot report errors.
        return lightgbm.Booster(model_str=re.sub(r"\ntree_sizes=.*", "", text, count=1))


def parsed(text: str) -> tuple[Fields, list[Fields], str]:
    """Split a model's text into its header, its trees, and the text that follows the trees."""
    header, trees, ending = _sections(text)
    return _words(header), list(map(_words, trees)), ending


def _sections(text: str) -> tuple[Lines, list[Lines], str]:
    body, end, ending = text.partition("\nend of trees\n")
    require(end, "its last trees are missing")
    header, *blocks = re.split(r"\nTree=\d+\n", body)
    require(not any("\n\n" in block.strip() for block in blocks), "a tree has a gap")
    return _lines(header), list(map(_lines, blocks)), ending


def _lines(block: str) -> Lines:
    return {key: value for key, _, value in map(_AT_EQUALS, block.split("\n")) if key or value}


def _words(lines: Lines) -> Fields:
    return {key: value.split() for key, value in lines.items()}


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


def _check_trees(header: Fields, trees: list[Lines]) -> None:
    """Refuse damaged trees. Each kind of line is checked for all trees at once, for speed."""
    n_features = int(header["max_feature_idx"][0]) + 1
    require(len(header.get("tree_sizes", trees)) == len(trees), "trees are missing")
    per_round = int(header.get("num_tree_per_iteration", header["num_class"])[0])
    require(per_round == int(header["num_class"][0]) > 0, "its number of classes is wrong")
    require(header.get("objective", ["custom"]), "its objective is empty")
    n_leaves = np.array([tree["num_leaves"] for tree in trees], np.int64)
    _joined(trees, "shrinkage", np.ones_like(n_leaves))
    values = np.array(_joined(trees, "leaf_value", n_leaves).split(), np.float64)
    require(np.isfinite(values).all(), "a leaf is NaN")
    for tree in trees:
        if tree["num_cat"] != "0" or tree.get("is_linear", "0") != "0" or tree.keys() - _KEYS:
            _check_further_lines(_words(tree), n_features)
    _check_splits(
        [tree for tree, size in zip(trees, n_leaves, strict=True) if size != 1], n_features
    )


def _joined(trees: list[Lines], key: str, sizes: NDArray[np.int64]) -> str:
    """Return one line of all the trees as one text, and check how many numbers each tree has."""
    lines = [tree[key] for tree in trees]
    text = " ".join(lines)
    counts = [line.count(" ") + bool(line) for line in lines]
    require(counts == sizes.tolist() and "  " not in text, f"a tree lacks a {key}")
    require(not text.encode().translate(None, b"0123456789.+-e infa"), f"a {key} is no number")
    return text


def _check_splits(trees: list[Lines], n_features: int) -> None:
    n_splits = np.array([tree["num_leaves"] for tree in trees], np.int64) - 1
    texts = {
        key: _joined(trees, key, n_splits + (key in _BY_LEAF))
        for key in (*_BY_SPLIT, *_BY_LEAF[1:])
        if not key.endswith("_weight") or any(key in tree for tree in trees)  # Old files have none.
    }
    feature, kind, left, right = (
        np.fromstring(texts[key], np.int64, sep=" ")
        for key in ("split_feature", "decision_type", "left_child", "right_child")
    )
    require({*map(len, (feature, kind, left, right))} == {n_splits.sum()}, "an index is no integer")
    require(((feature >= 0) & (feature < n_features)).all(), "a feature is out of range")
    # Leaves count down from -1. With one parent each, and none for the root, no path is a circle.
    children, size = np.array([left, right]), np.repeat(n_splits, n_splits)
    require(((children >= -size - 1) & (children < size) & (children != 0)).all(), _NO_TREE)
    first = np.repeat(np.cumsum(2 * n_splits) - n_splits + 1, n_splits)
    require((np.bincount((first + children - (children > 0)).ravel()) == 1).all(), _NO_TREE)
    if (by_category := np.flatnonzero(kind & CATEGORICAL)).size:
        n_sets = np.repeat([int(tree["num_cat"]) for tree in trees], n_splits)[by_category]
        sets = np.array(texts["threshold"].split(), np.float64)[by_category]
        require(((sets >= 0) & (sets < n_sets)).all(), "a set of categories is out of range")


def _check_further_lines(fields: Fields, n_features: int) -> None:
    """Check a tree's lines for categories and for linear leaves."""

    def integers(key: str) -> list[int]:
        return [int(value) for value in fields[key]]

    (n_leaves,), (n_sets,) = integers("num_leaves"), integers("num_cat")
    sizes: dict[str, int] = {}
    if n_sets:
        ends = integers("cat_boundaries")
        require(ends == sorted(ends) and ends[0] == 0, "a tree lacks categories")
        sizes |= {"cat_boundaries": n_sets + 1, "cat_threshold": ends[-1]}
    if "is_linear" in fields and integers("is_linear") != [0]:
        counts = integers("num_features")
        require_indices(counts, n_features + 1, "a leaf's size")
        require_indices(integers("leaf_features"), n_features, "a feature")
        sizes |= dict.fromkeys(["leaf_const", "num_features"], n_leaves)
        sizes |= dict.fromkeys(["leaf_features", "leaf_coeff"], sum(counts))
    require(set(fields) <= _KEYS | set(sizes), "a tree has a line of no known kind")
    for key, size in sizes.items():
        require(len([float(value) for value in fields[key]]) == size, f"a tree lacks a {key}")


def _check_ending(text: str, *, has_categories: bool) -> None:
    """Check the text after the trees, which is optional but must be complete if it is there."""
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
