"""Load a CatBoost model file.

A .cbm file is a FlatBuffer with the trees, and then one for each table of category statistics.
CatBoost checks that the first is well formed, but follows the indices in all of them blindly.
"""

import json
import os
import struct
from collections.abc import Iterator
from pathlib import Path

import catboost
import numpy as np
from numpy.typing import DTypeLike

from boostloss.data.checks import Array
from boostloss.hosts._files import reading, require, require_finite, require_indices

# The fields of the tables that are checked, in the order of CatBoost's schema.
_CORE = ("format", "trees", "metadata", "parts")
_TREES = (
    *("outputs", "splits", "sizes", "starts", "categorical", "numeric", "one_hot", "statistics"),
    *("leaf_values", "leaf_weights", "steps", "leaf_of_node", "text", "estimated"),
    *("scale", "bias", "biases", "packed_splits", "embedded"),
)
_NUMERIC = ("has_nans", "index", "position", "borders")
_OTHER_FEATURE = ("index", "position", "name", "is_used")
_COUNTS = ("key", "slots", "counts", "denominator", "classes")
_SLOT = np.dtype([("hash", "<u8"), ("row", "<u4")])
_EMPTY_SLOT = 2**64 - 1
_KNOWN_FORMAT = b"FlabuffersModel_v1"  # CatBoost's own spelling.
_DEEPEST = 16  # CatBoost trains no deeper symmetric tree.
_MOST_FEATURES = 2**24  # No real model is this wide, and CatBoost makes room for every position.
_MOST_CLASSES = 256  # CatBoost numbers a statistic's class with one byte.
_OFFSET_SIZE = 4  # An offset, a length and a count each take four bytes.
_HEADER_SIZE = 8  # A file starts with "CBM1", and the size of its first FlatBuffer.


def _read(content: bytes, place: int, dtype: DTypeLike, count: int = 1) -> Array:
    end = place + count * np.dtype(dtype).itemsize
    require(0 <= place <= end <= len(content), "it points past its end")
    return np.frombuffer(content, dtype, count, place)


def _size(content: bytes, place: int) -> int:
    return int(struct.unpack_from("<I", content, place)[0])


class _Table:
    """The table of a FlatBuffer that the offset at this place points to."""

    def __init__(self, content: bytes, place: int, fields: tuple[str, ...]) -> None:
        start = place + _size(content, place)
        layout = start - int(_read(content, start, "<i4")[0])
        # A layout holds its own size, the table's size, and each field's offset, in two bytes each.
        n_entries = int(_read(content, layout, "<u2")[0]) // 2
        offsets = _read(content, layout, "<u2", n_entries)[2:]
        self.content = content
        # A field that is left out has the offset 0.
        listed = zip(fields, offsets.tolist(), strict=False)
        self.places: dict[str, int] = {name: start + offset for name, offset in listed if offset}

    def number(self, name: str, default: int = 0, code: str = "<i") -> int:
        if name not in self.places:
            return default
        return int(struct.unpack_from(code, self.content, self.places[name])[0])

    def _vector_at(self, name: str) -> int:
        return self.places[name] + _size(self.content, self.places[name])

    def vector(self, name: str, dtype: DTypeLike = "<i4") -> Array:
        if name not in self.places:
            return np.empty(0, dtype)
        start = self._vector_at(name)
        return _read(self.content, start + _OFFSET_SIZE, dtype, _size(self.content, start))

    def table(self, name: str, fields: tuple[str, ...]) -> "_Table":
        return _Table(self.content, self.places[name], fields)

    def tables(self, name: str, fields: tuple[str, ...]) -> Iterator["_Table"]:
        for index in range(len(self.vector(name))):
            yield _Table(self.content, self._vector_at(name) + _OFFSET_SIZE * (1 + index), fields)


def load(path: str | os.PathLike[str]) -> catboost.CatBoostClassifier:
    source = repr(os.fspath(path))
    content = Path(path).read_bytes()
    with reading(source, "CatBoost", struct.error):
        require(content, "it is empty")
        require(content.startswith(b"CBM1"), "only the format .cbm is read")
        end = _HEADER_SIZE + _size(content, len(b"CBM1"))
        require(end <= len(content), "it ends too early")
        core = _Table(content[_HEADER_SIZE:end], 0, _CORE)
        written = core.vector("format", "u1").tobytes()
    if written != _KNOWN_FORMAT:
        raise ValueError(
            f"{source} is in the format {written[:40]!r}, which is damaged or newer than this "
            "boostloss knows. Copy it again, or upgrade CatBoost and boostloss."
        )
    with reading(source, "CatBoost", struct.error, catboost.CatBoostError):
        trees = core.table("trees", _TREES)
        _check_trees(trees, _checked_splits(trees))
        if len(trees.vector("statistics")):
            _check_statistics(content, end)
        model = catboost.CatBoostClassifier().load_model(os.fspath(path))
        _check_prediction(model)
    return model


def _checked_splits(trees: _Table) -> int:
    """Check the features, and return the number of splits that they offer to the trees."""
    features = {"numeric": list(trees.tables("numeric", _NUMERIC))}
    for name in ("categorical", "text", "embedded"):
        features[name] = list(trees.tables(name, _OTHER_FEATURE))
    # A feature has a position among all features, and an index among those of its kind. There are
    # gaps in both if the unused features were dropped.
    taken = []
    for listed in filter(None, features.values()):
        positions = [each.number("position", -1) for each in listed]
        indices = [each.number("index", -1) for each in listed]
        require_indices(positions, _MOST_FEATURES, "a feature's position")
        require_indices(indices, np.add(positions, 1), "a feature's index")
        require(indices == sorted(set(indices)), "a feature is misnumbered")
        taken += positions
    require(len(set(taken)) == len(taken), "a feature is misplaced")

    categorical = features["categorical"]
    used = {each.number("index") for each in categorical if each.number("is_used", 1, "B")}
    one_hot = list(trees.tables("one_hot", ("index", "borders")))
    require({each.number("index", -1) for each in one_hot} <= used, "a category has no feature")
    statistics = list(trees.tables("statistics", ("kind", "borders")))
    for each in statistics:
        kind = each.table("kind", ("key", "class"))
        require(0 <= kind.number("class") < _MOST_CLASSES, "a statistic has no class")
        combined = _features_of(kind.table("key", ("features",)))
        require(combined <= used, "a statistic has no feature")
    estimated = trees.tables("estimated", ("source", "method", "index", "borders"))
    offering = [*features["numeric"], *one_hot, *statistics, *estimated]
    return sum(len(each.vector("borders")) for each in offering)


def _features_of(key: _Table) -> set[int]:
    """Return the categorical features that a statistic combines."""
    combination = key.table("features", ("categorical", "numeric", "one_hot"))
    for name in ("numeric", "one_hot"):
        combination.vector(name, "<i8")  # Reading it checks that it lies within the file.
    return set(combination.vector("categorical").tolist())


def _check_trees(trees: _Table, n_splits: int) -> None:
    splits = trees.vector("splits")
    sizes = trees.vector("sizes").astype(np.int64)
    outputs = trees.number("outputs")
    values = trees.vector("leaf_values", "<f8")
    ends = np.cumsum(sizes)
    fits = sizes.sum() == len(splits) and np.array_equal(trees.vector("starts"), ends - sizes)
    require(fits and (sizes >= 0).all() and outputs > 0, "its trees do not match their sizes")
    require_indices(splits, max(n_splits, 1), "a split")
    require_finite(values, "a leaf")
    n_weights = len(trees.vector("leaf_weights", "<f8"))
    require(n_weights * outputs in (0, len(values)), "leaves are missing")
    steps = trees.vector("steps", np.dtype(("<u2", 2)))  # From each node to its two children.
    if not len(steps):
        require(not len(trees.vector("leaf_of_node")), "its symmetric trees have nodes")
        is_whole = (sizes <= _DEEPEST).all() and (2**sizes).sum() * outputs == len(values)
        require(is_whole, "leaves are missing")
        return
    leaves = trees.vector("leaf_of_node", "<u4").astype(np.int64)
    require(len(steps) == len(leaves) == len(splits) and sizes.all(), "nodes are missing")
    inside = np.arange(len(steps)) + steps.max(axis=1) < np.repeat(ends, sizes)
    reached = leaves[steps.min(axis=1) == 0]  # A step of 0 ends at the node's own leaf.
    is_each_once = np.array_equal(np.sort(reached), np.arange(0, len(values), outputs))
    require(inside.all() and is_each_once, "a node is out of range")


def _check_statistics(content: bytes, place: int) -> None:
    n_tables = _size(content, place)
    place += _OFFSET_SIZE
    for _ in range(n_tables):
        size = _size(content, place)
        table = _Table(_read(content, place + _OFFSET_SIZE, "u1", size).tobytes(), 0, _COUNTS)
        place += _OFFSET_SIZE + size
        _features_of(table.table("key", ("features",)))
        slots = table.vector("slots", "u1").view(_SLOT)
        has_empty_slot = (slots["hash"] == _EMPTY_SLOT).any()
        # A look-up wraps round by a bit mask, and goes on until it meets an empty slot.
        require(has_empty_slot and len(slots).bit_count() == 1, "a table is misshapen")
        # Exporting a model reads the rows of the empty slots too.
        n_counts = (int(slots["row"].max()) + 1) * max(table.number("classes"), 1)
        is_whole = n_counts * _OFFSET_SIZE <= len(table.vector("counts", "u1"))
        require(is_whole, "a category's statistics are missing")


def _check_prediction(model: catboost.CatBoostClassifier) -> None:
    """Predict one row, since CatBoost reads metadata and statistics only when it needs them."""
    json.loads(dict(model.get_metadata()).get("params") or "{}")
    require(model.tree_count_, "it has no trees")
    if not model.get_embedding_feature_indices():
        row = np.zeros((1, model.n_features_in_ or len(model.feature_names_)), dtype=object)
        row[:, model.get_cat_feature_indices() + model.get_text_feature_indices()] = ""
        model.predict(row, "RawFormulaVal", thread_count=1)
