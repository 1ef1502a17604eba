"""One way for the tests to call each host. A new host joins the contract suite here."""

from importlib.util import find_spec

import lightgbm
import numpy as np
import pytest
import xgboost
from support import logistic_data

import boostloss
from boostloss import BetaLoss

LOSS = BetaLoss(6, 14)
X, Y, WEIGHT = logistic_data()


class XGBoost:
    name, loader = "xgboost", "host.Booster(model_file=path).inplace_predict(X)"
    rising = ("monotone_constraints", (1, 0, 0, 0, 0))
    host, helper = xgboost, boostloss.xgboost
    params, binary, previous, file = {}, "binary:logistic", "xgb_model", "model.json"

    def data(self, X=X, y=Y, weight=WEIGHT, start=None):
        return xgboost.DMatrix(X, y, weight=weight, base_margin=start, enable_categorical=True)

    def predict(self, model, X=X, margin=False):
        return model.predict(xgboost.DMatrix(X, enable_categorical=True), output_margin=margin)

    def contributions(self, model):
        return model.predict(xgboost.DMatrix(X), pred_contribs=True)

    def evaluated(self, data, further=None, patience=None):
        history = {}
        options = {"evals": [(data, "test")], "early_stopping_rounds": patience}
        return options | {"custom_metric": further, "evals_result": history}, history

    def load(self, path):
        return xgboost.Booster(model_file=path)

    def rounds(self, model):
        return model.best_iteration + 1

    def bare(self, params):
        return xgboost.train(params, self.data(), 5, obj=boostloss.objective(LOSS))

    def cv_means(self, results, name):
        return results[f"test-{name}-mean"]


class LightGBM:
    name, loader = "lightgbm", "host.Booster(model_file=path).predict(X)"
    rising = ("monotone_constraints", [1, 0, 0, 0, 0])
    host, helper = lightgbm, boostloss.lightgbm
    params, binary, previous, file = {"verbose": -1}, "binary", "init_model", "model.txt"

    def data(self, X=X, y=Y, weight=WEIGHT, start=None):
        return lightgbm.Dataset(X, y, weight=weight, init_score=start)

    def predict(self, model, X=X, margin=False):
        return model.predict(X, raw_score=margin)

    def contributions(self, model):
        return model.predict(X, pred_contrib=True)

    def evaluated(self, data, further=None, patience=None):
        history = {}
        callbacks = [lightgbm.record_evaluation(history)]
        callbacks += [lightgbm.early_stopping(patience)] if patience else []
        options = {"valid_sets": [data], "valid_names": ["test"], "feval": further}
        return options | {"callbacks": callbacks}, history

    def load(self, path):
        return lightgbm.Booster(model_file=path)

    def rounds(self, model):
        return model.best_iteration

    def bare(self, params):
        return lightgbm.train(
            self.params | {"objective": boostloss.objective(LOSS)}, self.data(), 5
        )

    def cv_means(self, results, name):
        return results[f"valid {name}-mean"]


class CatBoost:
    name = "catboost"
    loader = "host.CatBoostClassifier().load_model(path).predict_proba(X)[:, 1]"
    rising = ("monotone_constraints", [1, 0, 0, 0, 0])
    binary, previous, file = "Logloss", "init_model", "model.cbm"

    @property
    def params(self):
        # Without CatBoost's randomness, a continued training can equal an unbroken one.
        settings = {"learning_rate": 0.3, "depth": 4, "random_strength": 0, "bootstrap_type": "No"}
        return settings | {"verbose": 0, "thread_count": 1, "allow_writing_files": False}

    @property
    def host(self):
        return pytest.importorskip("catboost")

    @property
    def helper(self):
        return boostloss.catboost

    def data(self, X=X, y=Y, weight=WEIGHT, start=None):
        categories = list(X.select_dtypes("category")) if hasattr(X, "columns") else None
        return self.host.Pool(X, y, weight=weight, baseline=start, cat_features=categories)

    def predict(self, model, X=X, margin=False):
        return model.predict(X, "RawFormulaVal") if margin else model.predict_proba(X)[:, 1]

    def contributions(self, model):
        return model.get_feature_importance(self.host.Pool(X), type="ShapValues")

    def evaluated(self, data, further=None, patience=None):
        history = {}

        class Recorder:
            def after_iteration(self, info):
                history["test"] = info.metrics["validation"]
                return True

        options = {"eval_set": data, "early_stopping_rounds": patience}
        return options | {"callbacks": [Recorder()]}, history

    def load(self, path):
        return self.host.CatBoostClassifier().load_model(str(path))

    def rounds(self, model):
        return model.tree_count_

    def bare(self, params):
        own = {"loss_function": self.helper.objective(LOSS), "eval_metric": "AUC", "iterations": 5}
        return self.host.CatBoostClassifier(**self.params | own).fit(self.data())


HOSTS = [XGBoost(), LightGBM(), *([CatBoost()] if find_spec("catboost") else [])]


def train(host, params=None, data=None, rounds=10, loss=LOSS, **options):
    data = host.data() if data is None else data
    return host.helper.train(host.params | (params or {}), data, rounds, loss=loss, **options)


def built_in(host, params, data, rounds=10, **options):
    if host.name == "catboost":
        return host.host.CatBoostClassifier(**host.params | params, iterations=rounds).fit(data)
    start = {}
    if host.host is xgboost:  # Before 3.0, it only approximates the base rate.
        start["base_score"] = np.average(data.get_label(), weights=data.get_weight())
    return host.host.train(
        host.params | params | start | {"objective": host.binary}, data, rounds, **options
    )
