"""The methods that benchmarks/tailoring.py compares. A peer returns its test decisions.

All train on the same rows, and choose their learning rate and rounds on the same validation rows
by the same smoothed cost, measured around their own decision boundary.
"""

from importlib.util import find_spec
from typing import NamedTuple

import lightgbm
import numpy as np
import xgboost
from scipy.optimize import brentq
from scipy.special import expit, log_expit, logit
from sklearn.metrics import make_scorer
from sklearn.model_selection import TunedThresholdClassifierCV

from boostloss import CostLoss, TailoredClassifier, metric
from boostloss.selection.aim import judging_loss


class ModelClass(NamedTuple):
    leaves: int
    rounds: int
    patience: int
    learning_rates: tuple[float, ...]


CLASSES = {
    "additive": ModelClass(2, 800, 80, (0.25, 0.5)),
    "monotone": ModelClass(2, 800, 80, (0.25, 0.5)),
    "small": ModelClass(8, 15, 15, (0.25, 0.5, 1.0)),
    "unconstrained": ModelClass(31, 1000, 30, (0.1,)),
}


def baseline_rates(model_class):
    """The tailored candidates train at up to five times their nominal rate, so others may too."""
    highest = max(model_class.learning_rates)
    return (*model_class.learning_rates, 2 * highest, 4 * highest)


class Task(NamedTuple):
    host: str
    model_class: ModelClass
    signs: tuple[int, ...] | None
    cutoff: float
    training: tuple[np.ndarray, np.ndarray]
    validation: tuple[np.ndarray, np.ndarray]
    X_test: np.ndarray

    def estimator(self, **options):
        leaves, rounds, patience, _ = self.model_class
        options |= {"n_estimators": rounds, "n_jobs": 1, "early_stopping_rounds": patience}
        if self.signs:
            options["monotone_constraints"] = self.signs
        if self.host == "xgboost":
            shape = {"max_leaves": leaves, "max_depth": 0, "grow_policy": "lossguide"}
            return xgboost.XGBClassifier(**shape, **options)
        quiet = {"verbose": -1, "metric": "None", "force_col_wise": True}
        return lightgbm.LGBMClassifier(num_leaves=leaves, **quiet, **options)

    def margin(self, model, X):
        return model.predict(
            X, **{"output_margin" if self.host == "xgboost" else "raw_score": True}
        )

    def booster(self, model):
        if self.host == "xgboost":
            return model.get_booster()[: model.best_iteration + 1]
        return model.booster_

    def staged_margins(self, booster, X, stages=25):
        """Numbers of rounds, evenly spaced in their logarithm, and the margins after each."""
        is_xgboost = self.host == "xgboost"
        total = booster.num_boosted_rounds() if is_xgboost else booster.current_iteration()
        rounds = np.unique(np.geomspace(total, 1, stages).round().astype(int))
        return rounds, [
            booster.inplace_predict(X, (0, each), "margin").astype(float)
            if is_xgboost
            else booster.predict(X, num_iteration=each, raw_score=True, num_threads=1)
            for each in rounds
        ]

    def tune(self, boundary, fit=None, gives_margins=False, **options):
        """The best model of a method that says "positive" above the margin ``boundary``."""
        # The trace of log-loss keeps early stopping going while no row is near the cutoff.
        smoothed = metric(judging_loss(self.cutoff), blend=1e-6)
        shift = logit(self.cutoff) - boundary
        return self.tune_by(lambda y, m: smoothed(y, m + shift), fit, gives_margins, **options)

    def tune_by(self, cost_of, fit=None, gives_margins=False, **options):
        def judge(y, prediction):
            margin = prediction if gives_margins else logit(prediction.clip(1e-7, 1 - 1e-7))
            value = 1e9 * float(cost_of(y, margin))  # XGBoost rounds it to six decimals.
            return value if self.host == "xgboost" else ("judge", value, False)

        models = []
        for rate in baseline_rates(self.model_class):
            model = self.estimator(learning_rate=rate, **options)
            fit_params = {"eval_set": [self.validation]}
            if self.host == "xgboost":
                model.set_params(eval_metric=judge, disable_default_eval_metric=True)
                fit_params["verbose"] = False
            else:
                fit_params["eval_metric"] = judge
            models.append(
                fit(model, fit_params) if fit else model.fit(*self.training, **fit_params)
            )
        X, y = self.validation
        return min(models, key=lambda model: cost_of(y, self.margin(model, X)))


def log_loss(task):
    return task.tune(logit(task.cutoff))


def auto(task):
    model = TailoredClassifier(
        task.estimator(),
        cutoff=task.cutoff,
        learning_rates=task.model_class.learning_rates,
        calibrate=True,
    )
    return model.fit(*task.training, X_val=task.validation[0], y_val=task.validation[1])


def class_weights(task):
    X, y = task.training
    weight = np.where(y, 1 - task.cutoff, task.cutoff)

    def fit(model, fit_params):
        return model.fit(X, y, sample_weight=weight / weight.mean(), **fit_params)

    return task.margin(task.tune(0, fit), task.X_test) > 0


def _focal_derivatives(y, margin):
    """Of -(1-p)^2 log p, where p is the probability of the outcome."""
    sign = 2 * y - 1
    p, miss, log_p = expit(sign * margin), expit(-sign * margin), log_expit(sign * margin)
    inner = 2 * p * log_p - miss
    return sign * miss**2 * inner, p * miss**2 * (miss * (2 * log_p + 3) - 2 * inner)


def _focal_margin(rate):
    """Focal loss is improper: this is the margin it prefers when the truth is ``rate``."""
    return brentq(lambda m: [1 - rate, rate] @ _focal_derivatives(np.array([0, 1]), m)[0], -20, 20)


def focal(task):
    start = _focal_margin(task.training[1].mean())

    def objective(y, margin):
        gradient, hessian = _focal_derivatives(y, margin + start)
        return gradient, np.maximum(hessian, 1e-6)

    boundary = _focal_margin(task.cutoff) - start
    model = task.tune(boundary, gives_margins=True, objective=objective)
    return task.margin(model, task.X_test) > boundary


def tuned_threshold(task):
    scoring = make_scorer(lambda y, decided: -CostLoss(task.cutoff)(y, decided).mean())
    model = task.tune(logit(task.cutoff))
    tuned = TunedThresholdClassifierCV(model, scoring=scoring, cv="prefit", refit=False)
    return tuned.fit(*task.validation).predict(task.X_test) == 1


def csboost(task):
    from empulse.models import CSBoostClassifier

    def fit(model, fit_params):
        costs = {"fp_cost": task.cutoff, "fn_cost": 1 - task.cutoff}
        wrapper = CSBoostClassifier(model, **costs)
        return wrapper.fit(*task.training, fit_params=fit_params).estimator_

    return task.margin(task.tune(0, fit, gives_margins=True), task.X_test) > 0


PEERS = {"class weights": class_weights, "focal": focal, "tuned threshold": tuned_threshold}
if find_spec("empulse"):
    PEERS["CSBoost"] = csboost
