"""CatBoost as a host."""

from collections.abc import Sequence

import catboost
import numpy as np
from sklearn.exceptions import NotFittedError

from boostloss.data.categories import Categories
from boostloss.data.checks import Estimator, Features, Floats, Params
from boostloss.data.rows import Rows
from boostloss.hosts._interrupts import keeping_interrupts
from boostloss.hosts.catboost.files import load
from boostloss.hosts.catboost.model import (
    THRESHOLD_KEY,
    negated,
    read_record,
    rescaled,
    to_probability_model,
    with_record,
)
from boostloss.hosts.catboost.pools import feature_kinds, with_unseen_categories
from boostloss.hosts.catboost.trainer import CatBoostTrainer
from boostloss.hosts.protocols import Host


class CatBoost(Host[catboost.CatBoostClassifier]):
    names_categories = False
    convert = staticmethod(to_probability_model)
    load = staticmethod(load)
    negated = staticmethod(negated)
    rescaled = staticmethod(rescaled)
    read_record = staticmethod(read_record)
    with_record = staticmethod(with_record)
    trainer = CatBoostTrainer

    def booster_of(self, model: Estimator) -> catboost.CatBoostClassifier:
        if not isinstance(model, catboost.CatBoost) or not model.is_fitted():
            raise NotFittedError(f"Expected a fitted CatBoost model; got {model!r}.")
        return model

    def leaf_counts(
        self, booster: catboost.CatBoost, estimator: Estimator, rows: Rows
    ) -> tuple[Floats, Floats]:
        stored = booster.get_leaf_weights()[: booster.get_tree_leaf_counts()[0]]
        with keeping_interrupts(postponed=True):  # It builds a Pool.
            leaf = booster.calc_leaf_indexes(with_unseen_categories(rows.X), ntree_end=1)
        return stored, np.bincount(np.ravel(leaf), minlength=len(stored)).astype(np.float64)

    def shape(self, booster: catboost.CatBoostClassifier) -> tuple[int, int, list[str] | None]:
        names = booster.feature_names_
        return booster.tree_count_, len(names), None if names[0] == "0" else names

    def own_cutoff(self, model: Estimator) -> float:
        return float(dict(model.get_metadata()).get(THRESHOLD_KEY, 0.5))

    def categories(self, booster: catboost.CatBoost, found: Categories) -> Categories | None:
        return None if any(feature_kinds(booster).values()) else {}

    def prediction_settings(self, estimator: Estimator) -> Params:
        return {}

    def classifier(self, booster: catboost.CatBoostClassifier, settings: Params) -> Estimator:
        kinds = {name: columns for name, columns in feature_kinds(booster).items() if columns}
        return catboost.CatBoostClassifier(**kinds)

    def margin(
        self, booster: catboost.CatBoostClassifier, estimator: Estimator, X: Features
    ) -> Floats:
        threads = estimator.get_param("thread_count") or -1
        features = with_unseen_categories(X)
        with keeping_interrupts(postponed=True):  # It builds a Pool.
            return np.asarray(booster.predict(features, "RawFormulaVal", thread_count=threads))

    def importances(self, booster: catboost.CatBoostClassifier, estimator: Estimator) -> Floats:
        return np.asarray(booster.get_feature_importance())

    def unfitted_copy(self, estimator: Estimator) -> Estimator:
        # scikit-learn's clone fails on a CatBoostClassifier that has a list as a parameter.
        return type(estimator)(**estimator.get_params())

    def declared_categories(self, estimator: Estimator) -> Sequence[int | str]:
        declared = estimator.get_param("cat_features")
        return [] if declared is None else list(declared)

    def reads_text(self, estimator: Estimator) -> bool:
        return any(map(estimator.get_param, ["text_features", "embedding_features"]))


HOST: Host[catboost.CatBoostClassifier] = CatBoost()
