"""XGBoost and the names of categories, which it stores and looks up from version 3.1.

Before 3.4 it cuts a column's UTF-8 text into names by their lengths in characters. Names outside
ASCII come out garbled, and two that come out alike are taken for one. A classifier's frames are
always coded as in training, so they can do without the names.
"""

import math
from itertools import accumulate, pairwise
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import xgboost

from boostloss.data.categories import Categories
from boostloss.data.checks import Features
from boostloss.data.columns import as_codes, category_dtypes, warn_of_codes
from boostloss.hosts.xgboost.document import category_columns, document_of, forest_of, values_of
from boostloss.hosts.xgboost.model import VERSION

# XGBoost writes unsigned integers with a sign. By its number for their type, this undoes that.
_UNSIGNED = {12: 2**16, 14: 2**32}


def _takes_names(categories: Any) -> bool:
    """Return whether XGBoost can tell the categories of a pandas dtype apart by their names."""
    if VERSION < (3, 1):  # It looks only at the codes, but needs at least one category.
        return not categories.empty
    if categories.empty or categories.inferred_type not in ("string", "integer"):
        return False
    if VERSION >= (3, 4) or categories.inferred_type == "integer":
        return True
    names = categories.tolist()
    text = "".join(names).encode()
    ends = accumulate(map(len, names), initial=0)
    return len({text[start:end] for start, end in pairwise(ends)}) == len(names)


def for_matrix(X: Features) -> tuple[Features, list[str] | None]:
    """Return X for a DMatrix, and its feature types if codes had to replace the categories."""
    dtypes = category_dtypes(X)
    if all(_takes_names(dtype.categories) for dtype in dtypes.values()):
        return X, None
    types = ["c" if position in dtypes else "q" for position in range(X.shape[1])]
    return as_codes(X, dtypes, np.float32), types


def stored_categories(booster: xgboost.Booster) -> dict[int, list[Any] | bytes]:
    """Return the categories by column position. Names that may be garbled come as bytes."""
    stored: dict[int, list[Any] | bytes] = {}
    for position, column in enumerate(category_columns(document_of(booster))):
        values = values_of(column)
        if values and "offsets" not in column:  # They are integers.
            modulus = _UNSIGNED.get(column["type"])
            stored[position] = [value % modulus for value in values] if modulus else values
        elif values:
            text = bytes(byte % 256 for byte in values)  # XGBoost writes them with a sign.
            spans = pairwise(column["offsets"])
            names = [text[start:end].decode(errors="replace") for start, end in spans]
            is_whole = text.isascii() or (VERSION >= (3, 4) and "".join(names).encode() == text)
            stored[position] = names if is_whole else text
    return stored


# Reading them takes as long as loading the model, which is too long for every prediction.
_STORED: WeakKeyDictionary[xgboost.Booster, dict[int, list[Any] | bytes]] = WeakKeyDictionary()


def trained_categories(booster: xgboost.Booster, found: Categories) -> Categories:
    """Return the categories that the booster stores, and those ``found`` in X for the rest."""
    coded = {place for place, kind in enumerate(booster.feature_types or ()) if kind == "c"}
    if booster not in _STORED:
        _STORED[booster] = stored_categories(booster) if coded else {}
    stored = _STORED[booster]
    if strange := sorted(found.keys() - coded):
        raise ValueError(
            f"The columns at {strange} have a categorical dtype, but the model was trained on "
            "numbers there."
        )
    if unnamed := found.keys() - stored.keys():
        _check_codes(booster, {place: len(found[place][0]) for place in unnamed})
        warn_of_codes(unnamed)
    categories = dict(found)
    for place, names in stored.items():
        given, ordered = found.get(place, ([], False))
        if isinstance(names, list):
            categories[place] = names, ordered
        elif not "".join(map(str, given)).encode().startswith(names):
            raise ValueError(
                "XGBoost does not keep category names outside ASCII whole, so the column at "
                f"{place} needs the very dtype that it had in training, with all its categories."
            )
    return categories


def _check_codes(booster: xgboost.Booster, sizes: dict[int, int]) -> None:
    """Refuse a dtype with fewer categories than the trees use, as it is not the training's."""
    for tree in forest_of(document_of(booster)).get("trees", ()):
        keys = "categories_nodes", "categories_segments", "categories_sizes"
        for node, start, size in zip(*(tree[key] for key in keys), strict=True):
            place = tree["split_indices"][node]
            if max(tree["categories"][start : start + size]) >= sizes.get(place, math.inf):
                raise ValueError(
                    f"The model knows the categories of the column at {place} only by their codes, "
                    "and X lacks some of them. Give that column the very dtype that it had in "
                    "training, with all its categories."
                )
