"""Warn if the rows that are passed as recent ones look like those that the model was trained on.

Nothing can prove it: the same customers a month later fill the same leaves, with new outcomes.
"""

from contextlib import suppress

import numpy as np
from scipy.special import bdtrc, chdtr
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from boostloss.callers.stack import warn
from boostloss.data.checks import Estimator, FeaturesLike
from boostloss.data.rows import Rows
from boostloss.hosts import find_host, host_of

_BY_CHANCE = 1e-6  # Rows get a warning if new ones would match so well less often than this.
_FEWEST_SINGLE_LEAVES = 50  # New rows could reach every one of fewer such leaves by chance.
_MOST_ROWS = 3  # So could this many times as many new rows as a tree was trained on.
_TREES = 10  # This many of a forest's trees are evidence enough.
_MEMORISED = 0.99  # A fully grown forest is right on this share of its training rows.


def warn_of_training_rows(model: Estimator, rows: Rows, settings: Estimator = None) -> None:
    """Check rows whose labels and margins are those of the model's second class.

    A bare booster comes with the ``settings`` for its predictions.
    """
    is_alike = False
    with suppress(Exception):  # A model that predicts, but does not show its leaves, is no fault.
        model, X = _last_step(model, rows.X)
        if isinstance(model, RandomForestClassifier | ExtraTreesClassifier):
            is_alike = _fill_single_leaves(model, X, np.mean((rows.prediction > 0) == rows.y))
        elif host := find_host(booster := getattr(model, "booster_", model)):
            if settings is None:
                booster = host.booster_of(booster)
                settings = model if find_host(model) else host.classifier(booster, {})
            is_alike = _fill_first_tree(booster, settings, Rows(rows.y, X=X))
    if is_alike:
        warn(
            "These rows look like the frozen model's own training rows: they fill the leaves of "
            "its trees just as those did. A model looks better there than on new rows, so the "
            "decision would be wrong. If their outcomes are new to the model, all is well."
        )


def _last_step(model: Estimator, X: FeaturesLike) -> tuple[Estimator, FeaturesLike]:
    """Return the classifier inside a pipeline or a search, and the features that it gets."""
    if isinstance(model, FrozenEstimator):
        return _last_step(model.estimator, X)
    if isinstance(model, Pipeline):
        return _last_step(model[-1], model[:-1].transform(X) if len(model) > 1 else X)
    return _last_step(model.best_estimator_, X) if hasattr(model, "best_estimator_") else (model, X)


def _fill_first_tree(booster: Estimator, settings: Estimator, rows: Rows) -> bool:
    """Return whether the counts by leaf match the training's more closely than chance allows."""
    trained, given = host_of(booster).leaf_counts(booster, settings, rows)
    filled = trained > 0
    if filled.sum() < 2 or given[~filled].any():
        return False
    ratio = given.sum() / trained.sum()
    expected = ratio * trained[filled]
    # The quarter allows for the counts being whole numbers.
    chi_squared = np.sum(((given[filled] - expected) ** 2 + 0.25) / (expected * (1 + ratio)))
    return bool(chdtr(len(expected) - 1, chi_squared) < _BY_CHANCE)


def _fill_single_leaves(forest: Estimator, X: FeaturesLike, accuracy: float) -> bool:
    """Return whether the rows reach a forest's single-row leaves as only its training rows do.

    All of those rows reach every such leaf. A part of them is predicted almost without fault, and
    reaches more of the leaves than as many random visits would.
    """
    counts = [each.tree_.n_node_samples for each in forest.estimators_[:_TREES]]
    is_single = [each == 1 for each in counts]
    if is_single[0].sum() < _FEWEST_SINGLE_LEAVES or np.shape(X)[0] > _MOST_ROWS * counts[0][0]:
        return False
    by_tree = zip(forest.apply(X).T, is_single, strict=False)
    visits = [np.bincount(leaves, minlength=len(single))[single] for leaves, single in by_tree]
    pooled = np.concatenate(visits)
    by_chance = bdtrc(np.count_nonzero(pooled) - 1, len(pooled), -np.expm1(-pooled.mean()))
    return bool(visits[0].all() or (accuracy >= _MEMORISED and by_chance < _BY_CHANCE))
