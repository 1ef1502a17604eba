"""Tell whether the rows that are passed as recent ones are those that the model was trained on."""

from typing import NoReturn

import numpy as np
from scipy.special import bdtrc, chdtr
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.pipeline import Pipeline

from boostloss.data.checks import Estimator, FeaturesLike, Floats

_BY_CHANCE = 1e-6  # Rows are refused if new ones would match so well less often than this.
_FEWEST_SINGLE_LEAVES = 50
_TREES = 10
_MEMORISED = 0.99  # A fully grown forest is right on this share of its training rows.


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


def check_forest(model: Estimator, X: FeaturesLike, accuracy: float) -> None:
    """Refuse rows that reach a forest's single-row leaves as only its training rows do.

    All of those rows reach every such leaf. A part of them is predicted almost without fault, and
    reaches more of the leaves than as many random visits would.
    """
    forest = model[-1] if isinstance(model, Pipeline) else model
    if not isinstance(forest, RandomForestClassifier | ExtraTreesClassifier):
        return
    trees = [each.tree_ for each in forest.estimators_[:_TREES]]
    is_single = [tree.n_node_samples == 1 for tree in trees]
    # Many times as many new rows would reach them all too.
    if (
        is_single[0].sum() < _FEWEST_SINGLE_LEAVES
        or np.shape(X)[0] > 3 * trees[0].n_node_samples[0]
    ):
        return
    features = model[:-1].transform(X) if isinstance(model, Pipeline) and len(model) > 1 else X
    by_tree = zip(forest.apply(features).T, is_single, strict=False)
    visits = [np.bincount(leaves, minlength=len(single))[single] for leaves, single in by_tree]
    pooled = np.concatenate(visits)
    by_chance = bdtrc(np.count_nonzero(pooled) - 1, len(pooled), -np.expm1(-pooled.mean()))
    if visits[0].all() or (accuracy >= _MEMORISED and by_chance < _BY_CHANCE):
        _refuse()


def _refuse() -> NoReturn:
    raise ValueError(
        "These rows are, or largely include, the frozen model's own training rows: they fill the "
        "leaves of its trees just as those did. A model looks better there than on new rows, "
        "so the decision would be wrong. Pass rows that it was not trained on."
    )
