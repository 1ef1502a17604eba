"""XGBoost as a host."""

from typing import Any

import numpy as np
import xgboost

from boostloss._validation import Floats
from boostloss.hosts.protocols import Host
from boostloss.hosts.xgboost.model import RECORD_ATTRIBUTE, to_probability_model
from boostloss.hosts.xgboost.trainer import XGBoostTrainer


class XGBoost:
    convert = staticmethod(to_probability_model)
    trainer = XGBoostTrainer

    def booster_of(self, model: Any) -> xgboost.Booster:
        return model if isinstance(model, xgboost.Booster) else model.get_booster()

    def read_record(self, booster: xgboost.Booster) -> str | None:
        return booster.attr(RECORD_ATTRIBUTE)

    def margin(self, booster: xgboost.Booster, estimator: Any, X: Any) -> Floats:
        matrix = xgboost.DMatrix(
            X,
            missing=estimator.missing,
            feature_names=booster.feature_names,
            feature_types=estimator.feature_types,
            nthread=estimator.n_jobs,
            enable_categorical=True,
        )
        return np.asarray(booster.predict(matrix, output_margin=True), dtype=np.float64)

    def importances(self, booster: xgboost.Booster, estimator: Any) -> Floats:
        default = "weight" if estimator.booster == "gblinear" else "gain"
        scores = booster.get_score(importance_type=estimator.importance_type or default)
        names = booster.feature_names or [f"f{index}" for index in range(booster.num_features())]
        values = np.array([scores.get(name, 0.0) for name in names])
        return np.asarray(values / (values.sum() or 1))


HOST: Host[xgboost.Booster] = XGBoost()
