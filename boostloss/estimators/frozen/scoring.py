"""Read the rows that a frozen model is fitted on, and predict for them."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from boostloss.data.checks import Estimator, FeaturesLike, check_lengths
from boostloss.data.rows import Rows
from boostloss.decisions.calibration import margins_of
from boostloss.decisions.costs import Flags
from boostloss.estimators._boosters import booster_features
from boostloss.estimators.arguments import GivenCosts, read_rows
from boostloss.estimators.base import DecisionClassifier
from boostloss.estimators.frozen.any_classifier import FrozenClassifier, positive_column
from boostloss.estimators.frozen.boosters import FrozenBooster
from boostloss.estimators.frozen.training_rows import warn_of_training_rows
from boostloss.hosts import host_of
from boostloss.hosts.record import ModelContext


@dataclass(frozen=True)
class ScoredRows:
    """Recent rows with a frozen model's margins, and the decisions that it makes today."""

    model: FrozenBooster | FrozenClassifier
    rows: Rows
    context: ModelContext
    deployed_flags: Callable[[NDArray[np.intp]], Flags]
    opening: str  # This is the first sentence of the report.


def score_rows(
    classifier: DecisionClassifier,
    model: Estimator,
    X: FeaturesLike,
    y: ArrayLike,
    sample_weight: ArrayLike | None,
    costs: GivenCosts,
    groups: ArrayLike | None,
) -> ScoredRows:
    """Read the arguments of a frozen model's ``fit``, and predict for its rows."""
    booster = FrozenBooster.of(model)
    if booster is None:
        stored = FrozenClassifier.check(model)
    else:
        stored = booster.deployed if booster.has_decision else None
    rows, context = read_rows(classifier, X, y, sample_weight, costs, groups, stored)
    if booster is not None:
        booster = booster.for_positive_class(context).with_costs(X, rows)
        return _by_booster(classifier, booster, X, rows, context)

    model_classes = tuple(np.asarray(model.classes_).tolist())
    frozen = FrozenClassifier(model, positive_column(model_classes, context))
    margin = margins_of(frozen.probability(X))
    check_lengths(X=margin, y=rows.y)
    second_class = margin if frozen.column else -margin
    warn_of_training_rows(model, Rows(rows.y == frozen.column, X=X, prediction=second_class))
    for name in ("n_features_in_", "feature_names_in_"):
        if hasattr(model, name):
            setattr(classifier, name, getattr(model, name))
    rows = replace(rows, prediction=margin)
    return ScoredRows(
        frozen, rows, context, lambda at: frozen.deployed_flags(X, at), "Kept the frozen model."
    )


def _by_booster(
    classifier: DecisionClassifier,
    frozen: FrozenBooster,
    X: FeaturesLike,
    rows: Rows,
    context: ModelContext,
) -> ScoredRows:
    host = host_of(frozen.booster)
    settings = frozen.settings
    inputs = replace(frozen.inputs_for(X), settings=host.prediction_settings(settings))
    features = booster_features(classifier, frozen.booster, settings, inputs, X, reset=True)
    check_lengths(X=range(features.shape[0]), y=rows.y)
    inputs = replace(inputs, named=hasattr(classifier, "feature_names_in_"))
    rows = replace(rows, prediction=host.margin(frozen.booster, settings, features))
    frozen.check_scale(rows.prediction)
    warn_of_training_rows(frozen.booster, Rows(rows.y != frozen.is_negated, X=features), settings)
    full = None if frozen.full is None else host.margin(frozen.full, settings, features)
    today = frozen.flags(rows, full)
    context = replace(context, inputs=inputs, calibration=frozen.calibration)
    return ScoredRows(frozen, rows, context, today.__getitem__, frozen.opening())
