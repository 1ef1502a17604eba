"""Turn a user's features into a booster's margins. ``settings`` is an unfitted host estimator."""

from dataclasses import replace

from boostloss.data.checks import Estimator, Features, FeaturesLike, Floats
from boostloss.data.checksums import checksums_of, known_categories
from boostloss.data.columns import Categories, Frame, categories_of
from boostloss.data.inputs import Inputs, match_sparsity
from boostloss.data.rows import Rows
from boostloss.estimators.arguments import read_features
from boostloss.estimators.base import DecisionClassifier
from boostloss.hosts import as_codes, category_dtypes, host_of

_FEW_ROWS = 5000  # Beyond this, copying a frame takes longer than the host's own check of it.
_FEWEST_ROWS_TO_NAME = 10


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
        if declared:  # CatBoost takes any value.
            return categories_of(frame, declared)
        return host.categories(booster, categories_of(frame))

    features = read_features(
        classifier, inputs, X, bool(declared), reset=reset, categories_for=categories_for
    )
    return match_sparsity(features, inputs.sparse) if host.sparse_zeros_are_missing else features


def booster_margin(booster: Estimator, settings: Estimator, features: Features) -> Floats:
    host = host_of(booster)
    categories = category_dtypes(features) if host.predicts_from_codes else {}
    if categories and len(features):
        # XGBoost refuses integer categories of another width than it was trained on.
        kinds = (dtype.categories.inferred_type for dtype in categories.values())
        if len(features) <= _FEW_ROWS or any(kind != "string" for kind in kinds):
            features = as_codes(features, categories, host.precision)
    return host.margin(booster, settings, features)


def without_private_categories(
    inputs: Inputs, booster: Estimator, rows: Rows | None = None
) -> Inputs:
    """Keep only the checksums of the categories, if the host's own file does not name them.

    An additive model keeps them for its scorecard, unless one is so rare that it names a person.
    """
    if not inputs.categories or host_of(booster).predicts_from_codes:
        return inputs
    if rows is not None and inputs.summary is not None:
        counts = (rows.X.iloc[:, position].value_counts() for position in inputs.categories)
        if all(each.min() >= _FEWEST_ROWS_TO_NAME for each in counts):
            return inputs
    return replace(inputs, categories=None, checksums=checksums_of(inputs.categories))
