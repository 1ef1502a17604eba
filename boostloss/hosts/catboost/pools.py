"""CatBoost's data sets, from memory or from files."""

import os
from typing import Any

import catboost
import numpy as np

from boostloss.data.checks import Features, Floats, as_labels, listed, preview
from boostloss.data.columns import category_dtypes
from boostloss.hosts._interrupts import keeping_interrupts

_UNSEEN = "\N{SYMBOL FOR NULL}"


def new_pool(*arguments: Any, **options: Any) -> catboost.Pool:
    with keeping_interrupts(postponed=True):
        return catboost.Pool(*arguments, **options)


def labels_of(pool: catboost.Pool) -> Floats:
    """Return the pool's checked labels. A Pool that was read from a file holds them as text."""
    if not pool.has_label():
        raise ValueError("The Pool has no labels. Build it with label=y.")
    labels = np.asarray(pool.get_label())
    if labels.dtype.kind in "OU" and all(isinstance(label, str) for label in labels):
        try:
            labels = labels.astype(np.float64)
        except ValueError:
            raise ValueError(
                f"The Pool's labels must be numbers from 0 to 1; found {preview(labels)}. Write "
                "the positive class as 1 and the other as 0."
            ) from None
    return as_labels(labels)


def has_hard_labels(pool: catboost.Pool) -> bool:
    return bool(np.isin(labels_of(pool), (0, 1)).all())


def has_baseline(pool: catboost.Pool) -> bool:
    return bool(pool.get_baseline().size)


def shifted(pool: catboost.Pool, intercept: float) -> catboost.Pool:
    """Return a copy of the pool with the intercept added to its baseline."""
    if not intercept:
        return pool
    baseline = pool.get_baseline() if has_baseline(pool) else np.zeros((pool.num_row(), 1))
    with keeping_interrupts(postponed=True):
        return pool.slice(np.arange(pool.num_row())).set_baseline(baseline + intercept)


def as_pool(data: object, column_description: str | None) -> catboost.Pool:
    if isinstance(data, str | os.PathLike):
        return new_pool(os.fspath(data), column_description=column_description)
    if not isinstance(data, catboost.Pool):
        raise TypeError(f"pool must be a catboost.Pool or a path; got {type(data).__name__}.")
    return data


def feature_kinds(holder: catboost.Pool | catboost.CatBoost) -> dict[str, list[int]]:
    """Return the positions of the features that are not numbers, by their parameter's name."""
    return {
        "cat_features": holder.get_cat_feature_indices(),
        "text_features": holder.get_text_feature_indices(),
        "embedding_features": holder.get_embedding_feature_indices(),
    }


def as_pools(
    eval_set: object, like: catboost.Pool, column_description: str | None
) -> list[catboost.Pool]:
    """Return a list of pools, from a Pool, a path or (X, y), or a list of those."""
    pools = [
        new_pool(*each, **feature_kinds(like))
        if isinstance(each, tuple | list)
        else as_pool(each, column_description)
        for each in ([eval_set] if isinstance(eval_set, tuple) else listed(eval_set))
    ]
    for pool in pools:
        labels_of(pool)
    return pools


def with_unseen_categories(X: Features) -> Features:
    """Replace missing categories, which CatBoost refuses, by an unseen one that gets the prior.

    The other categories keep their type: CatBoost hashes True as "1", not as "True".
    """
    for place, dtype in category_dtypes(X).items():
        column = given = X.iloc[:, place]
        if dtype.categories.dtype.kind == "f" and not (dtype.categories.to_numpy() % 1).any():
            # One missing value turns integers into floats.
            column = column.cat.rename_categories(int)
        if column.isna().any():
            if _UNSEEN not in column.cat.categories.tolist():
                column = column.cat.add_categories(_UNSEEN)
            column = column.fillna(_UNSEEN)
        if column is not given:
            X = X.copy(deep=False)
            X.isetitem(place, column)
    return X
