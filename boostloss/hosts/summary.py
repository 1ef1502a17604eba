"""What a scorecard needs to know of the training rows, and a booster does not store."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse

from boostloss._rows import Rows
from boostloss._validation import Floats
from boostloss.hosts import host_of
from boostloss.hosts.ensemble import Bound, Ensemble, Lookup, Split, splits_in, total_of
from boostloss.inputs import Inputs


def with_blanks(inputs: Inputs, estimator: Any, rows: Rows) -> Inputs:
    """Note which columns have blanks, if the estimator's settings can make its model additive."""
    settings = estimator.get_params()
    is_stump = 1 in (settings.get("max_depth"), settings.get("depth"))
    has_two_leaves = 2 in (settings.get("num_leaves"), settings.get("max_leaves"))
    if not (is_stump or has_two_leaves or settings.get("interaction_constraints") is not None):
        return inputs
    X = rows.X
    if scipy.sparse.issparse(X):
        has_blanks = np.isnan(np.asarray(X.sum(axis=0)).ravel())
        if host_of(estimator).sparse_zeros_are_missing:
            has_blanks |= X.getnnz(axis=0) < X.shape[0]
    elif inputs.categories:
        has_blanks = X.isna().any().to_numpy()
    else:
        has_blanks = np.isnan(X.max(axis=0))
    if "missing" in inputs.settings:  # XGBoost takes this number for a blank too.
        code, column = np.float32(inputs.settings["missing"]), _columns(inputs, estimator, X)
        has_code = [code in column(each).astype(np.float32) for each in range(X.shape[1])]
        has_blanks = has_blanks | has_code
    return replace(inputs, summary={"blanks": np.flatnonzero(has_blanks).tolist()})


def with_typical(inputs: Inputs, booster: Any, estimator: Any, rows: Rows) -> Inputs:
    """After an additive model's fit with weights, also note each feature's mean points."""
    if inputs.summary is None or rows.sample_weight is None:
        return inputs
    categories = {place: values for place, (values, _) in (inputs.categories or {}).items()}
    try:
        ensemble = host_of(booster).trees(booster, estimator, lambda _: categories)
    except ValueError:  # No scorecard can be made of it either.
        return inputs
    column = _columns(inputs, estimator, rows.X)
    typical = [
        [position, _mean_points(trees, column(position), rows.sample_weight)]
        for position, trees in ensemble.by_feature().items()
    ]
    summary = inputs.summary | {"trees": len(ensemble.trees), "typical": typical}
    return replace(inputs, summary=summary)


def _columns(inputs: Inputs, estimator: Any, features: Any) -> Callable[[int], Floats]:
    """Categories come as their codes, and blanks as NaN."""
    X = features.tocsc() if scipy.sparse.issparse(features) else features

    def column(position: int) -> Floats:
        if scipy.sparse.issparse(X):
            stored = X[:, [position]]
            left_out = np.nan if host_of(estimator).sparse_zeros_are_missing else 0.0
            values = np.full(X.shape[0], left_out)
            values[stored.indices] = stored.data
            return values
        if position in (inputs.categories or {}):
            codes = X.iloc[:, position].array.codes
            return np.where(codes < 0, np.nan, codes)
        return np.asarray(getattr(X, "iloc", X)[:, position], dtype=np.float64)

    return column


def _mean_points(trees: list[Split | Lookup], values: Floats, weight: Floats) -> float:
    splits = [split for tree in trees for split in splits_in(tree)]
    bounds = [split.test for split in splits if isinstance(split.test, Bound)]
    if bounds and len(bounds) == len(splits):  # One value can stand for each range.
        bounds += [bound for split in splits for bound in split.also_missing or ()]
        distinct = np.array([*sorted({np.inf, *(bound.last for bound in bounds)}), np.nan])
        found = np.searchsorted(distinct, values)
    else:
        distinct, found = np.unique(values, return_inverse=True)
    weights = np.bincount(found, weight, len(distinct))
    return float(np.average(total_of(trees, distinct), weights=weights))


def noted(inputs: Inputs, ensemble: Ensemble) -> tuple[set[int] | None, dict[int, float]]:
    """The columns that had blanks, and the weighted mean points, as far as they were noted."""
    if inputs.summary is None:
        return None, {}
    try:
        blanks = set(map(int, inputs.summary["blanks"]))
        # A model that was cut or trained on keeps its record, but not its mean points.
        is_current = inputs.summary.get("trees") == len(ensemble.trees)
        listed = inputs.summary["typical"] if is_current else []
        return blanks, {int(position): float(mean) for position, mean in listed}
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError("The summary in this model's boostloss record is damaged.") from error
