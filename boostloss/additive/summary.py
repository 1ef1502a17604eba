"""What a scorecard needs to know of the training rows, and a booster does not store.

A classifier keeps this summary in its `Inputs`, and so in its record.
docs/reference.md has the keys.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from sklearn.base import BaseEstimator

from boostloss.additive.ensemble import Bound, Ensemble, FeatureTrees, category_names, read_ensemble
from boostloss.data.checks import Floats
from boostloss.data.columns import column_reader
from boostloss.data.inputs import Inputs
from boostloss.data.rows import Rows
from boostloss.hosts import host_name, host_of


class Summary(NamedTuple):
    """Each field goes by the columns' positions, and is None or empty where it is not known."""

    had_missing: set[int] | None
    typical: dict[int, float]  # These are the features' weighted mean points.
    single: dict[int, list[int]] | None  # These are the codes of categories that may name a person.


def with_missing_columns(inputs: Inputs, estimator: BaseEstimator, rows: Rows) -> Inputs:
    """Record missing values and single rows' categories, if the model may be additive."""
    settings = estimator.get_params()
    is_stump = 1 in (settings.get("max_depth"), settings.get("depth"))
    has_two_leaves = 2 in (settings.get("num_leaves"), settings.get("max_leaves"))
    if not (is_stump or has_two_leaves or settings.get("interaction_constraints") is not None):
        return inputs
    column = column_reader(rows.X, host_of(estimator).sparse_zeros_are_missing)
    code = np.float32(inputs.settings.get("missing", np.nan))  # XGBoost reads it as missing too.

    def has_missing(position: int) -> bool:
        with np.errstate(over="ignore"):
            values = column(position).astype(np.float32)
        return bool(np.isnan(values).any() or code in values)

    summary: dict[str, object] = {"blanks": list(filter(has_missing, range(rows.X.shape[1])))}
    if inputs.categories:
        summary["single"] = [
            [position, single_codes(column(position), len(names))]
            for position, (names, _) in inputs.categories.items()
        ]
    return replace(inputs, summary=summary)


def single_codes(codes: Floats, n_categories: int) -> list[int]:
    """Return the categories of one row. Where there are such, those of no row count too."""
    counts = np.bincount(codes[codes >= 0].astype(np.intp), minlength=n_categories)
    return np.flatnonzero(counts <= 1).tolist() if (counts == 1).any() else []


def with_typical_points(inputs: Inputs, booster: object, estimator: object, rows: Rows) -> Inputs:
    """Record each feature's weighted mean points, if the model is additive and lacks them."""
    if inputs.summary is None or (rows.sample_weight is None and host_name(booster) != "xgboost"):
        return inputs
    try:
        ensemble = read_ensemble(booster, estimator, category_names(inputs.categories))
    except ValueError:  # No scorecard can be made of this model, so it needs no summary.
        return inputs
    column = column_reader(rows.X, host_of(booster).sparse_zeros_are_missing)
    typical = [
        [position, _mean_points(trees, column(position), rows.weight)]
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


def read_summary(inputs: Inputs, ensemble: Ensemble) -> Summary:
    if (stored := inputs.summary) is None:
        return Summary(None, {}, None)
    try:
        # A model that was cut or trained further keeps its record, but has other mean points.
        listed = stored["typical"] if stored.get("trees") == len(ensemble.trees) else []
        # The codes are those of the record's own list of categories.
        singles = stored.get("single") if inputs.categories else None
        return Summary(
            set(map(int, stored["blanks"])),
            {int(position): float(mean) for position, mean in listed},
            singles and {int(position): list(map(int, codes)) for position, codes in singles},
        )
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError("The summary in this model's boostloss record is damaged.") from error


def without_typical_points(inputs: Inputs) -> Inputs:
    """Forget the mean points, which no longer hold once the model's leaves have changed."""
    if inputs.summary is None:
        return inputs
    kept = {key: each for key, each in inputs.summary.items() if key not in ("trees", "typical")}
    return replace(inputs, summary=kept)
