"""LightGBM as a host."""

import lightgbm
import numpy as np

from boostloss.data.categories import Categories
from boostloss.data.checks import Estimator, Features, Floats, Params
from boostloss.data.columns import as_codes, category_dtypes, warn_of_codes
from boostloss.data.rows import Rows
from boostloss.hosts.lightgbm.files import categorical_features, load, parsed
from boostloss.hosts.lightgbm.model import (
    at_best_round,
    read_record,
    rescaled,
    to_probability_model,
)
from boostloss.hosts.lightgbm.trainer import LightGBMTrainer, thread_count
from boostloss.hosts.protocols import Host

_FEW_ROWS = 5000  # Up to here, coding a frame's categories is quicker than LightGBM's check of it.


class LightGBM(Host[lightgbm.Booster]):
    convert = staticmethod(to_probability_model)
    load = staticmethod(load)
    rescaled = staticmethod(rescaled)
    read_record = staticmethod(read_record)
    trainer = LightGBMTrainer

    def booster_of(self, model: Estimator) -> lightgbm.Booster:
        if isinstance(model, lightgbm.Booster):
            return at_best_round(model)
        if not isinstance(model, lightgbm.LGBMModel):
            raise TypeError(f"Expected one fitted LightGBM model; got {type(model).__name__}.")
        return at_best_round(model.booster_)

    def leaf_counts(
        self, booster: lightgbm.Booster, estimator: Estimator, rows: Rows
    ) -> tuple[Floats, Floats]:
        _, trees, _ = parsed(booster.model_to_string(1))
        stored = np.array(trees[0].get("leaf_count", []), float)
        threads = thread_count(estimator.__dict__)
        leaf = booster.predict(rows.X, num_iteration=1, pred_leaf=True, num_threads=threads)
        return stored, np.bincount(np.ravel(leaf), minlength=len(stored)).astype(np.float64)

    def shape(self, booster: lightgbm.Booster) -> tuple[int, int, list[str] | None]:
        names = booster.feature_name()
        given = None if names[0] == "Column_0" else names
        return booster.current_iteration(), booster.num_feature(), given

    def categories(self, booster: lightgbm.Booster, found: Categories) -> Categories:
        stored = booster.pandas_categorical
        if stored is None:
            warn_of_codes(found)
            return found
        # LightGBM does not store which columns had a categorical dtype. Unless they were ordered,
        # they are those that it split as categories, whichever dtype a reader gave them now.
        positions = list(found)
        if len(positions) != len(stored):
            positions = sorted({*found, *categorical_features(booster.model_to_string(1))})
        if len(positions) != len(stored):
            raise ValueError(
                f"The model was trained on {len(stored)} columns of a categorical dtype, "
                f"but X has {len(found)}. Give the same columns that dtype."
            )
        pairs = zip(positions, stored, strict=True)
        return {place: (list(values), found.get(place, ([], False))[1]) for place, values in pairs}

    def prediction_settings(self, estimator: Estimator) -> Params:
        settings = estimator.__dict__
        return {name: settings[name] for name in settings if name.startswith("pred_early_stop")}

    def classifier(self, booster: lightgbm.Booster, settings: Params) -> Estimator:
        return lightgbm.LGBMClassifier(**settings)

    def with_record(self, booster: lightgbm.Booster, record: str) -> lightgbm.Booster:
        return to_probability_model(booster, None, record)

    def margin(self, booster: lightgbm.Booster, estimator: Estimator, X: Features) -> Floats:
        if (positions := category_dtypes(X)) and len(X) <= _FEW_ROWS:
            X = as_codes(X, positions, np.float64)
        options = self.prediction_settings(estimator)
        threads = thread_count(estimator.__dict__)
        return np.asarray(booster.predict(X, raw_score=True, num_threads=threads, **options))

    def importances(self, booster: lightgbm.Booster, estimator: Estimator) -> Floats:
        return np.asarray(booster.feature_importance(estimator.importance_type))


HOST: Host[lightgbm.Booster] = LightGBM()
