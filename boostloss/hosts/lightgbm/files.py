"""Parse LightGBM's model text, and load a model file.

LightGBM ends the process on most kinds of damage, so a file is checked before LightGBM reads it.
"""

import json
import os
import re
from pathlib import Path
from typing import TypeAlias

import lightgbm
import numpy as np
from lightgbm.basic import LightGBMError
from numpy.typing import NDArray

from boostloss.data.checks import Category
from boostloss.hosts._files import reading, refuse_newer, require, require_finite, require_indices
from boostloss.hosts.lightgbm.model import RECORD_LINE

# This holds the words of each line "key=words", by key.
Fields: TypeAlias = dict[str, list[str]]
Lines: TypeAlias = dict[str, str]  # This is the same before the slow splitting into words.

# These are the bits of a split's decision_type.
CATEGORICAL = 1
DEFAULT_LEFT = 2
ZERO_IS_MISSING = 4
NAN_IS_MISSING = 8

_CATEGORIES_LINE = "pandas_categorical:"
_BY_SPLIT = (
    *("split_feature", "split_gain", "threshold", "decision_type", "left_child", "right_child"),
    *("internal_value", "internal_weight", "internal_count"),
)
_BY_LEAF = ("leaf_value", "leaf_weight", "leaf_count")
_KEYS = {"num_leaves", "num_cat", "is_linear", "shrinkage", *_BY_SPLIT, *_BY_LEAF}
_NO_TREE = "a tree's nodes do not form a tree"
_NUMBER_CHARACTERS = b"0123456789.+-e infa"  # The letters also spell inf and nan.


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
        _check_trees(header, trees)
        _check_ending(ending, has_categories=any(tree["num_cat"] != "0" for tree in trees))
        # With tree_sizes, LightGBM jumps to where the trees once began, and cannot report errors.
        return lightgbm.Booster(model_str=re.sub(r"\ntree_sizes=.*", "", text, count=1))


def parsed(text: str) -> tuple[Fields, list[Fields], str]:
    """Split a model's text into its header, its trees, and the text that follows the trees."""
    header, trees, ending = _sections(text)
    return header, list(map(_words, trees)), ending


def _sections(text: str) -> tuple[Fields, list[Lines], str]:
    body, end, ending = text.partition("\nend of trees\n")
    require(end, "its last trees are missing")
    start, *blocks = re.split(r"\nTree=\d+\n", body)
    # Some lines of the header, such as "average_output", are a key alone.
    header = {key: words.split() for key, words in re.findall(r"([^=\n]+)=?(.*)", start)}
    try:
        trees = [dict(line.split("=", 1) for line in each.strip().split("\n")) for each in blocks]
    except ValueError as error:
        raise ValueError("a tree has a gap") from error
    return header, trees, ending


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


def categorical_features(text: str) -> list[int]:
    """Return the positions of the columns that the model was told to split as categories."""
    found = re.search(r"^\[categorical_feature: ([\d,]+)\]$", text, re.MULTILINE)
    return list(map(int, found[1].split(","))) if found else []


def _check_trees(header: Fields, trees: list[Lines]) -> None:
    """Refuse damaged trees. Each kind of line is checked for all trees at once, for speed."""
    n_features = int(header["max_feature_idx"][0]) + 1
    require(len(header.get("tree_sizes", trees)) == len(trees), "trees are missing")
    per_round = int(header.get("num_tree_per_iteration", header["num_class"])[0])
    require(per_round == int(header["num_class"][0]) > 0, "its number of classes is wrong")
    require(header.get("objective", ["custom"]), "its objective is empty")
    n_leaves = np.array([tree["num_leaves"] for tree in trees], np.int64)
    _joined(trees, "shrinkage", np.ones_like(n_leaves))
    leaves = _joined(trees, "leaf_value", n_leaves).split()
    require_finite(list(map(float, leaves)), "a leaf")
    for tree in trees:
        if tree["num_cat"] != "0" or tree.get("is_linear", "0") != "0" or tree.keys() - _KEYS:
            _check_further_lines(_words(tree), n_features)
    _check_splits([tree for tree in trees if tree["num_leaves"] != "1"], n_features)


def _joined(trees: list[Lines], key: str, sizes: NDArray[np.int64]) -> str:
    """Return one line of all the trees as one text, and check how many numbers each tree has."""
    lines = [tree[key] for tree in trees]
    text = " ".join(lines)
    counts = [line.count(" ") + bool(line) for line in lines]
    require(counts == sizes.tolist() and "  " not in text, f"a tree lacks a {key}")
    require(not text.encode().translate(None, _NUMBER_CHARACTERS), f"a {key} is no number")
    return text


def _check_splits(trees: list[Lines], n_features: int) -> None:
    n_splits = np.array([tree["num_leaves"] for tree in trees], np.int64) - 1
    sizes = dict.fromkeys(_BY_SPLIT, n_splits) | dict.fromkeys(_BY_LEAF[1:], n_splits + 1)
    if not any("leaf_weight" in tree or "internal_weight" in tree for tree in trees):
        del sizes["leaf_weight"], sizes["internal_weight"]  # Old files have no weights.
    texts = {key: _joined(trees, key, size) for key, size in sizes.items()}

    def integers(key: str) -> NDArray[np.int64]:
        numbers = np.fromstring(texts[key], np.int64, sep=" ")
        require(len(numbers) == n_splits.sum(), f"a {key} is no integer")
        return numbers

    require_indices(integers("split_feature"), n_features, "a feature")
    # A tree's splits count up from its root, which is 0, and its leaves count down from -1.
    children = np.array([integers("left_child"), integers("right_child")])
    size = np.repeat(n_splits, n_splits)
    require(((children >= -size - 1) & (children < size) & (children != 0)).all(), _NO_TREE)
    # With one parent each, and none for the root, no path can run in a circle. To count parents,
    # the 2 * n_splits children of each tree are numbered in one row, without a place for the root.
    first_split = np.repeat(np.cumsum(2 * n_splits) - n_splits + 1, n_splits)
    places = first_split + children - (children > 0)
    require((np.bincount(places.ravel()) == 1).all(), _NO_TREE)
    is_categorical = integers("decision_type") & CATEGORICAL > 0
    if is_categorical.any():  # Such a split's threshold is the index of its set of categories.
        n_sets = np.repeat([int(tree["num_cat"]) for tree in trees], n_splits)
        sets = np.array(texts["threshold"].split(), np.float64)
        require_indices(sets[is_categorical], n_sets[is_categorical], "a set of categories")


def _check_further_lines(fields: Fields, n_features: int) -> None:
    """Check a tree's lines for categories and for linear leaves."""

    def integers(key: str) -> list[int]:
        return [int(value) for value in fields[key]]

    (n_leaves,) = integers("num_leaves")
    (n_sets,) = integers("num_cat")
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
        require(len(fields[key]) == size, f"a tree lacks a {key}")
        require_finite(list(map(float, fields[key])), f"a {key}")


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
        from_python = RECORD_LINE.search(parameters)
        last = rest.strip().rpartition("\n")[2]
        is_cut = last and _CATEGORIES_LINE.startswith(last)
        require(not (is_cut or (from_python and has_categories)), "its categories are missing")
