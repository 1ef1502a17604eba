"""Predict with a booster, and finish it for saving. ``settings`` is an unfitted host estimator."""

from dataclasses import replace

from scipy.special import expit, logit

from boostloss.additive.summary import without_typical_points
from boostloss.data.categories import Categories
from boostloss.data.checks import Estimator, Features, FeaturesLike
from boostloss.data.columns import Frame, categories_of
from boostloss.data.inputs import (
    Inputs,
    checksums_of,
    known_categories,
    match_sparsity,
    seen_or_own_categories,
)
from boostloss.data.rows import Rows
from boostloss.estimators.arguments import read_features
from boostloss.estimators.base import DecisionClassifier
from boostloss.hosts import host_of
from boostloss.hosts.record import ModelContext
from boostloss.losses.base import Loss

_FEWEST_ROWS_TO_NAME = 10  # A rarer category might name a person.
_ROUNDING = 2e-5  # In log-odds, this is more than XGBoost's single precision loses in a sum.


def booster_features(
    classifier: DecisionClassifier,
    booster: Estimator,
    settings: Estimator,
    inputs: Inputs,
    X: FeaturesLike,
    *,
    reset: bool = False,
) -> Features:
    """Return X in the form that the booster was trained on."""
    host = host_of(settings)
    declared = host.declared_categories(settings)

    def categories_for(frame: Frame) -> Categories | None:
        if host.reads_text(settings):
            return None
        if inputs.checksums:
            return known_categories(frame, inputs.checksums)
        if inputs.seen:
            return seen_or_own_categories(frame, inputs.seen)
        if declared:  # CatBoost takes any value.
            return categories_of(frame, declared)
        return host.categories(booster, categories_of(frame))

    features = read_features(
        classifier, inputs, X, bool(declared), reset=reset, categories_for=categories_for
    )
    return match_sparsity(features, inputs.sparse) if host.sparse_zeros_are_missing else features


def without_private_categories(
    inputs: Inputs, booster: Estimator, rows: Rows | None = None
) -> Inputs:
    """Keep only the checksums of the categories, if the host's own file does not name them.

    An additive model keeps them for its scorecard, unless one is so rare that it names a person.
    """
    if not inputs.categories or host_of(booster).names_categories:
        return inputs
    if rows is not None and inputs.summary is not None:
        counts = (rows.X.iloc[:, position].value_counts() for position in inputs.categories)
        if all(each.min() >= _FEWEST_ROWS_TO_NAME for each in counts):
            return inputs
    return replace(inputs, categories=None, checksums=checksums_of(inputs.categories))


def with_calibration_in_trees(
    booster: Estimator, context: ModelContext
) -> tuple[Estimator, ModelContext]:
    """Rescale the booster, so that its own probability gives the calibrated decisions."""
    line, context = context.split_calibration()
    if line is None:
        return booster, context
    inputs = without_typical_points(context.inputs)
    return host_of(booster).rescaled(booster, *line), replace(context, inputs=inputs)


def with_record(booster: Estimator, record: str) -> Estimator:
    host = host_of(booster)
    # LightGBM has to reload its model to take a record, so one that is right is left alone.
    return booster if host.read_record(booster) == record else host.with_record(booster, record)


def up_to_date(
    booster: Estimator, context: ModelContext, loss: Loss | None, blend: float
) -> tuple[Estimator, ModelContext]:
    """Return a stored model as this version would save it, with the same decisions."""
    decision = context.decision
    if decision.cutoff and decision.budget and context.split_calibration()[0]:
        # Version 0.2 cut a budget at the very score of the best rows that were left alone.
        cutoff = float(expit(logit(decision.cutoff) + _ROUNDING))
        context = replace(context, decision=replace(decision, cutoff=cutoff))
    earlier = host_of(booster).read_record(booster)
    if decision.cutoff is not None:
        booster, context = with_calibration_in_trees(booster, context)
    return with_record(booster, context.to_record(loss, blend, earlier)), context
