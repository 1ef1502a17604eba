"""LightGBM as a host."""

from typing import Any

import lightgbm
import numpy as np
from joblib import effective_n_jobs

from boostloss._validation import Floats
from boostloss.hosts.lightgbm.model import read_record, to_probability_model
from boostloss.hosts.lightgbm.params import value_of
from boostloss.hosts.lightgbm.trainer import LightGBMTrainer
from boostloss.hosts.protocols import Host


class LightGBM:
    convert = staticmethod(to_probability_model)
    read_record = staticmethod(read_record)
    trainer = LightGBMTrainer

    def booster_of(self, model: Any) -> lightgbm.Booster:
        return model if isinstance(model, lightgbm.Booster) else model.booster_

    def margin(self, booster: lightgbm.Booster, estimator: Any, X: Any) -> Floats:
        threads = int(value_of(vars(estimator), "num_threads", 0))
        threads = effective_n_jobs(threads) if threads else 0
        return np.asarray(booster.predict(X, raw_score=True, num_threads=threads))

    def importances(self, booster: lightgbm.Booster, estimator: Any) -> Floats:
        return np.asarray(booster.feature_importance(estimator.importance_type))


HOST: Host[lightgbm.Booster] = LightGBM()
