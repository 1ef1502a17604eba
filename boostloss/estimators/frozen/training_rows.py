"""Tell whether the rows that are passed as recent ones are those that the model was trained on."""

from typing import NoReturn

import numpy as np
from scipy.special import chdtr
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.pipeline import Pipeline

from boostloss._features import Estimator, FeaturesLike
from boostloss._validation import Floats

_BY_CHANCE = 1e-6  # Rows are refused if new ones would match so well less often than this.
_FEWEST_SINGLE_LEAVES = 50


def check_leaf_counts(trained: Floats, given: Floats) -> None:
    """Refuse rows whose counts by leaf match the training's more closely than chance allows."""
    filled = trained > 0
    if filled.sum() < 2 or given[~filled].any():
        return
    trained, given = trained[filled], given[filled]
    expected = trained * given.sum() / trained.sum()
    variance = expected * (1 + given.sum() / trained.sum())
    # The quarter allows for the counts being whole numbers.
    if chdtr(len(given) - 1, np.sum(((given - expected) ** 2 + 0.25) / variance)) < _BY_CHANCE:
        _refuse()


def check_forest(model: Estimator, X: FeaturesLike) -> None:
    """Refuse rows that reach every single-row leaf of a forest, as only its training rows do."""
    forest = model[-1] if isinstance(model, Pipeline) else model
    if not isinstance(forest, RandomForestClassifier | ExtraTreesClassifier):
        return
    tree = forest.estimators_[0].tree_
    single = np.flatnonzero(tree.n_node_samples == 1)
    # Many times as many new rows would reach them all too.
    if len(single) < _FEWEST_SINGLE_LEAVES or np.shape(X)[0] > 3 * tree.n_node_samples[0]:
        return
    features = model[:-1].transform(X) if isinstance(model, Pipeline) and len(model) > 1 else X
    if np.isin(single, forest.apply(features)[:, 0]).all():
        _refuse()


def _refuse() -> NoReturn:
    raise ValueError(
        "These rows are, or largely include, the frozen model's own training rows: they fill the "
        "leaves of its first tree just as those did. A model looks better there than on new rows, "
        "so the decision would be wrong. Pass rows that it was not trained on."
    )
