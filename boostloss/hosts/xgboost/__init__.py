"""XGBoost as a host."""

from inspect import Parameter, signature

import numpy as np
import xgboost
from scipy.special import expit
from xgboost.sklearn import XGBClassifier, XGBModel

from boostloss.boosting.xgboost import is_linear
from boostloss.callers.xgboost import WITH_LINK, learner_of
from boostloss.data.checks import Estimator, Features, Floats, Params
from boostloss.data.columns import as_codes, category_dtypes
from boostloss.hosts.protocols import Host
from boostloss.hosts.xgboost.categories import trained_categories
from boostloss.hosts.xgboost.files import load
from boostloss.hosts.xgboost.model import (
    RECORD_ATTRIBUTE,
    ROUNDS_ATTRIBUTE,
    leaf_counts,
    rescaled,
    to_probability_model,
    truncated,
)
from boostloss.hosts.xgboost.trainer import XGBoostTrainer


class XGBoost(Host[xgboost.Booster]):
    sparse_zeros_are_missing = True
    categories = staticmethod(trained_categories)
    convert = staticmethod(to_probability_model)
    load = staticmethod(load)
    leaf_counts = staticmethod(leaf_counts)
    rescaled = staticmethod(rescaled)
    trainer = XGBoostTrainer

    def booster_of(self, model: Estimator) -> xgboost.Booster:
        if isinstance(model, xgboost.Booster):
            return model
        if not isinstance(model, XGBModel):
            raise TypeError(f"Expected a fitted XGBoost model; got {type(model).__name__}.")
        return self.at_best_round(model.get_booster())

    def at_best_round(self, booster: xgboost.Booster) -> xgboost.Booster:
        if booster.attr("best_iteration") is None or is_linear(learner_of(booster)):
            return booster
        return truncated(booster, booster.best_iteration + 1)

    def stopped_early(self, booster: xgboost.Booster) -> bool:
        return booster.attr(ROUNDS_ATTRIBUTE) == str(booster.num_boosted_rounds())

    def gives_log_odds(self, model: Estimator) -> bool:
        name = learner_of(self.booster_of(model))["objective"]["name"]
        return name in (*WITH_LINK, "binary:logitraw")

    def shape(self, booster: xgboost.Booster) -> tuple[int, int, list[str] | None]:
        names = list(booster.feature_names or ()) or None
        return booster.num_boosted_rounds(), booster.num_features(), names

    def own_cutoff(self, model: Estimator) -> float:
        # XGBoost's predict applies the threshold 0.5 to any output, even to a margin.
        objective = learner_of(self.booster_of(model))["objective"]["name"]
        return float(expit(0.5)) if objective == "binary:logitraw" else 0.5

    def prediction_settings(self, estimator: Estimator) -> Params:
        missing = estimator.missing
        return {} if missing is None or np.isnan(missing) else {"missing": float(missing)}

    def classifier(self, booster: xgboost.Booster, settings: Params) -> Estimator:
        kind = learner_of(booster)["gradient_booster"]["name"]
        return XGBClassifier(booster=kind, **settings)

    def read_record(self, booster: xgboost.Booster) -> str | None:
        return booster.attr(RECORD_ATTRIBUTE)

    def with_record(self, booster: xgboost.Booster, record: str) -> xgboost.Booster:
        booster.set_attr(**{RECORD_ATTRIBUTE: record})
        return booster

    def margin(self, booster: xgboost.Booster, estimator: Estimator, X: Features) -> Floats:
        # XGBoost garbles some names of categories, and refuses integers of another width.
        if positions := category_dtypes(X):
            X = as_codes(X, positions, np.float32)
        if estimator.booster == "gblinear":
            matrix = xgboost.DMatrix(X, missing=estimator.missing, nthread=estimator.n_jobs)
            margin = booster.predict(matrix, output_margin=True, validate_features=False)
        else:
            margin = booster.inplace_predict(
                X, predict_type="margin", missing=estimator.missing, validate_features=False
            )
        return np.asarray(margin, dtype=np.float64)

    def upgrade(self, estimator: Estimator) -> None:
        # Without the parameters that XGBoost has added since, it can be neither printed nor cloned.
        for name, parameter in signature(XGBModel.__init__).parameters.items():
            if parameter.default is not Parameter.empty:
                estimator.__dict__.setdefault(name, parameter.default)

    def importances(self, booster: xgboost.Booster, estimator: Estimator) -> Floats:
        default = "weight" if estimator.booster == "gblinear" else "gain"
        scores = booster.get_score(importance_type=estimator.importance_type or default)
        names = booster.feature_names or [f"f{index}" for index in range(booster.num_features())]
        values = np.array([scores.get(name, 0.0) for name in names])
        return np.asarray(values / (values.sum() or 1))


HOST: Host[xgboost.Booster] = XGBoost()
