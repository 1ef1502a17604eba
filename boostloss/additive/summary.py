"""What a scorecard needs to know of the training rows, and a booster does not store.

A classifier keeps this summary in its `Inputs`, and so in its record.
docs/reference.md has the keys.
"""

from dataclasses import replace

import numpy as np
import scipy.sparse
from sklearn.base import BaseEstimator

from boostloss._features import column_reader
from boostloss._rows import Rows
from boostloss._validation import Floats
from boostloss.additive.ensemble import Bound, Ensemble, FeatureTrees, category_names
from boostloss.additive.reading import read_ensemble
from boostloss.hosts import host_of
from boostloss.inputs import Inputs


def with_missing_columns(inputs: Inputs, estimator: BaseEstimator, rows: Rows) -> Inputs:
    """Record which columns have missing values, if the estimator can train an additive model."""
    settings = estimator.get_params()
    is_stump = 1 in (settings.get("max_depth"), settings.get("depth"))
    has_two_leaves = 2 in (settings.get("num_leaves"), settings.get("max_leaves"))
    if not (is_stump or has_two_leaves or settings.get("interaction_constraints") is not None):
        return inputs
    X, zeros_are_missing = rows.X, host_of(estimator).sparse_zeros_are_missing
    if scipy.sparse.issparse(X):
        has_missing = np.isnan(np.asarray(X.sum(axis=0)).ravel())
        if zeros_are_missing:
            has_missing |= X.getnnz(axis=0) < X.shape[0]
    elif inputs.categories:
        has_missing = X.isna().any().to_numpy()
    else:
        has_missing = np.isnan(X.max(axis=0))
    if "missing" in inputs.settings:  # XGBoost also reads this number as a missing value.
        code, column = np.float32(inputs.settings["missing"]), column_reader(X, zeros_are_missing)
        has_code = [code in column(each).astype(np.float32) for each in range(X.shape[1])]
        has_missing = has_missing | has_code
    return replace(inputs, summary={"blanks": np.flatnonzero(has_missing).tolist()})


def with_typical_points(inputs: Inputs, booster: object, estimator: object, rows: Rows) -> Inputs:
    """Record each feature's weighted mean points, if an additive model was fitted with weights."""
    if inputs.summary is None or rows.sample_weight is None:
        return inputs
    try:
        ensemble = read_ensemble(booster, estimator, category_names(inputs.categories))
    except ValueError:  # No scorecard can be made of this model, so it needs no summary.
        return inputs
    column = column_reader(rows.X, host_of(booster).sparse_zeros_are_missing)
    typical = [
        [position, _mean_points(trees, column(position), rows.sample_weight)]
        for position, trees in ensemble.by_feature().items()
    ]
    summary = inputs.summary | {"trees": len(ensemble.trees), "typical": typical}
    return replace(inputs, summary=summary)


def _mean_points(trees: FeatureTrees, values: Floats, weight: Floats) -> float:
    if trees.branches and all(isinstance(branch.test, Bound) for branch in trees.branches):
        # The trees are constant on each range, so they are evaluated only at its upper end.
        distinct = np.array([*(end.last for end in trees.range_ends()), np.nan])
        found = np.searchsorted(distinct, values)
    else:
        distinct, found = np.unique(values, return_inverse=True)
    weights = np.bincount(found, weight, len(distinct))
    return float(np.average(trees.points(distinct), weights=weights))


def read_summary(inputs: Inputs, ensemble: Ensemble) -> tuple[set[int] | None, dict[int, float]]:
    """Return the columns that had missing values, and each feature's weighted mean points.

    The first is None, and the second is empty, where the summary does not hold them.
    """
    if inputs.summary is None:
        return None, {}
    try:
        had_missing = set(map(int, inputs.summary["blanks"]))
        # A model that was cut or trained further keeps its record, but has other mean points.
        is_current = inputs.summary.get("trees") == len(ensemble.trees)
        listed = inputs.summary["typical"] if is_current else []
        return had_missing, {int(position): float(mean) for position, mean in listed}
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError("The summary in this model's boostloss record is damaged.") from error


def without_typical_points(inputs: Inputs) -> Inputs:
    """Forget the mean points, which no longer hold once the model's leaves have changed."""
    if inputs.summary is None:
        return inputs
    return replace(inputs, summary={"blanks": inputs.summary["blanks"]})
