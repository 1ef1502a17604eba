"""XGBoost and the names of categories, which it stores and looks up from version 3.1.

Before 3.4 it cuts a column's UTF-8 text into names by their lengths in characters. Names outside
ASCII come out garbled, and two that come out alike are taken for one. The classifier's frames are
always coded as in training, so they can do without the names.
"""

from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from boostloss.hosts._frames import as_codes, category_dtypes
from boostloss.hosts.xgboost.model import VERSION


def check_categories(X: Any) -> None:
    if VERSION < (3, 1):
        return
    for position, dtype in category_dtypes(X).items():
        names = dtype.categories
        if names.inferred_type not in ("string", "integer", "empty"):
            kinds = " and ".join(sorted({type(name).__name__ for name in names.tolist()}))
            raise ValueError(
                "XGBoost takes either strings or integers as categories, and column "
                f"{X.columns[position]!r} has {kinds}. Convert them, as in "
                ".cat.rename_categories(str)."
            )


def _names_outside_ascii(X: Any) -> list[list[str]]:
    columns = [dtype.categories for dtype in category_dtypes(X).values()]
    texts = [names.tolist() for names in columns if names.inferred_type == "string"]
    return [names for names in texts if not "".join(names).isascii()]


def _collide(names: list[str]) -> bool:
    text, cuts = "".join(names).encode(), accumulate(map(len, names), initial=0)
    return len({text[start:end] for start, end in pairwise(cuts)}) < len(names)


def for_prediction(X: Any) -> Any:
    """In every version, since an older one may have stored the model's names."""
    return as_codes(X, category_dtypes(X), np.float32) if _names_outside_ascii(X) else X


def for_matrix(X: Any) -> tuple[Any, list[str] | None]:
    """The features, and their types if codes hide them. Names that stay distinct are kept."""
    if not ((3, 1) <= VERSION < (3, 4) and any(map(_collide, _names_outside_ascii(X)))):
        return X, None
    positions = category_dtypes(X)
    types = ["c" if position in positions else "q" for position in range(X.shape[1])]
    return as_codes(X, positions, np.float32), types
