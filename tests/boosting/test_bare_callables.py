"""The bare objective and metric in every entry point of both hosts, LightGBM 3.3.5 included."""

import pickle

import lightgbm
import numpy as np
import pytest
import xgboost
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.metrics import roc_auc_score
from support import credit_data, logistic_data, window

from boostloss import BetaLoss, CostLoss, ProperLoss, beta_metric, beta_objective, metric, objective

OLD_LIGHTGBM = lightgbm.__version__.startswith("3.")
# LightGBM before 4.6 calls a part of scikit-learn that warns.
pytestmark = pytest.mark.filterwarnings("ignore:.*force_all_finite", "ignore:X does not have valid")


def lightgbm_call(function, obj, *arguments, **options):
    params = {"verbose": -1} | options.pop("params", {})
    if OLD_LIGHTGBM and callable(obj):
        return function(params, *arguments, fobj=obj, **options)
    return function(params | {"objective": obj or "binary"}, *arguments, **options)


def host_start(obj, y, weight):
    """XGBoost 2's own objective only approximates the base rate."""
    return {} if obj else {"base_score": np.average(y, weights=weight)}


def xgboost_train(obj, X, y, weight, rounds):
    params = {"objective": "binary:logistic"} | host_start(obj, y, weight)
    booster = xgboost.train(params, xgboost.DMatrix(X, y, weight=weight), rounds, obj=obj)
    return lambda X: booster.predict(xgboost.DMatrix(X))


def xgboost_wrapper(obj, X, y, weight, rounds):
    model = xgboost.XGBClassifier(
        objective=obj or "binary:logistic", n_estimators=rounds, **host_start(obj, y, weight)
    )
    model = pickle.loads(pickle.dumps(model.fit(X, y, sample_weight=weight)))
    return lambda X: model.predict_proba(X)[:, 1]


def lightgbm_train(obj, X, y, weight, rounds):
    booster = lightgbm_call(lightgbm.train, obj, lightgbm.Dataset(X, y, weight=weight), rounds)
    return lambda X: expit(booster.predict(X, raw_score=True))


def lightgbm_update(obj, X, y, weight, rounds):
    params = {"objective": "none" if obj else "binary", "verbose": -1}
    booster = lightgbm.Booster(params, lightgbm.Dataset(X, y, weight=weight, params=params))
    for _ in range(rounds):
        booster.update(fobj=obj)
    return lambda X: expit(booster.predict(X, raw_score=True))


def lightgbm_wrapper(obj, X, y, weight, rounds):
    model = lightgbm.LGBMClassifier(objective=obj, n_estimators=rounds, verbose=-1, n_jobs=1)
    model = pickle.loads(pickle.dumps(model.fit(X, y, sample_weight=weight)))
    return lambda X: expit(model.predict(X, raw_score=True))


every_entry_point = pytest.mark.parametrize(
    "fit", [xgboost_train, xgboost_wrapper, lightgbm_train, lightgbm_update, lightgbm_wrapper]
)


@every_entry_point
def test_log_loss_reproduces_the_built_in(fit):
    X, y, weight = logistic_data()
    own, built_in = (fit(obj, X, y, weight, 20)(X) for obj in (beta_objective(0, 0), None))
    assert_allclose(own, built_in, atol=1e-6)


@every_entry_point
@pytest.mark.parametrize("pair", [(6, 14), (1, 3), (2, 18)])
def test_converges_to_the_weighted_rate(fit, pair):
    X = np.repeat([[0.0], [1.0]], 500, axis=0)
    y = np.concatenate([np.arange(500) < 300, np.arange(500) < 350]).astype(int)
    predict = fit(beta_objective(*pair), X, y, np.where(y, 1.0, 10.0), 300)
    assert_allclose(predict(X[[0, -1]]), [300 / 2300, 350 / 1850], atol=2e-3)


@pytest.mark.parametrize("fit", [xgboost_train, lightgbm_train])
@pytest.mark.parametrize(
    "loss",
    [
        *(BetaLoss(*ab) for ab in [(1, 3), (6, 14), (60, 140), (9, 1), (1, 49), (3, 57)]),
        ProperLoss(window),
    ],
    ids=repr,
)
def test_learns_real_data_at_default_settings(fit, loss):
    X, y = credit_data()
    tailored, baseline = (
        fit(obj, X[::2], y[::2], None, 100)(X[1::2]) for obj in (objective(loss), None)
    )
    cost, truth = CostLoss(loss.cutoff), y[1::2]
    # Over six splits, the window without a blend cost 1.19 to 1.29 in LightGBM.
    most = 1.25 if isinstance(loss, BetaLoss) else 1.35
    assert cost(truth, tailored).mean() < most * cost(truth, baseline).mean()
    # At an extreme cutoff a constant forecast costs as little, but it cannot sort the rows.
    assert roc_auc_score(truth, tailored) > roc_auc_score(truth, baseline) - 0.05
    flagged = tailored > loss.cutoff
    assert 0.02 < flagged.mean() < 0.98
    assert truth[flagged].mean() > 2 * truth[~flagged].mean()


@pytest.mark.parametrize("fit", [xgboost_train, lightgbm_train])
def test_reaches_a_very_low_cutoff_at_default_settings(fit):
    X, y, _ = logistic_data(30_000, intercept=-7)
    flagged = fit(objective(BetaLoss.from_cutoff(0.001)), X, y, None, 100)(X) > 0.001
    assert flagged.mean() < 0.7
    assert flagged[y == 1].mean() > 0.9


@pytest.mark.parametrize("fit", [xgboost_train, lightgbm_train])
def test_labels_are_checked_and_soft_ones_work(fit):
    X, y, _ = logistic_data()
    for wrong in (2 * y - 1, y + 1):
        with pytest.raises(ValueError, match="labels y must be 0 or 1"):
            fit(beta_objective(6, 14), X, wrong, None, 2)
    soft = np.where(X[:, 0] > 0, 0.4, 0.2)
    assert np.abs(fit(beta_objective(6, 14), X, soft, None, 100)(X) - soft).mean() < 0.01


@pytest.mark.parametrize("fit", [xgboost_train, lightgbm_train])
def test_a_used_objective_is_as_good_as_a_fresh_one(fit):
    X, y, weight = logistic_data()
    used = beta_objective(6, 14)
    fit(used, X, 1 - y, None, 5)
    assert_array_equal(
        fit(used, X, y, weight, 5)(X), fit(beta_objective(6, 14), X, y, weight, 5)(X)
    )


def test_cv_matches_the_built_in_with_weights():
    X, y, weight = logistic_data()
    params = {"objective": "binary:logistic", "base_score": 0.5}
    data = xgboost.DMatrix(X, y, weight=weight)
    own = xgboost.cv(params, data, 5, obj=beta_objective(0, 0), custom_metric=beta_metric(0, 0))
    assert_allclose(
        own["test-beta_0_0-mean"], xgboost.cv(params, data, 5)["test-logloss-mean"], 1e-5
    )

    own, built_in = (
        lightgbm_call(lightgbm.cv, obj, lightgbm.Dataset(X, y, weight=weight), 5, feval=feval)
        for obj, feval in [(beta_objective(0, 0), beta_metric(0, 0)), (None, None)]
    )
    assert_allclose(list(own.values()), list(built_in.values()), rtol=1e-5)


@pytest.mark.parametrize("tailored", [True, False])
@pytest.mark.parametrize("rule", [BetaLoss(6, 14), CostLoss(0.3)], ids=repr)
class TestEarlyStopping:
    """The best round is the metric's minimum, and its value is the weighted mean."""

    X, y, weight = logistic_data(seed=1)
    X_test, y_test, weight_test = logistic_data(seed=2)

    def parts(self, rule, tailored):
        evaluate = metric(rule)
        return (beta_objective(6, 14) if tailored else None), evaluate

    def check(self, rule, history, best, margin):
        assert 0 < best == np.argmin(history) < len(history) - 1
        scaled = rule.normalized() if isinstance(rule, BetaLoss) else rule
        expected = np.average(scaled(self.y_test, expit(margin)), weights=self.weight_test)
        assert history[best] == pytest.approx(expected, abs=2e-6)

    def test_xgboost(self, rule, tailored):
        (obj, evaluate), history = self.parts(rule, tailored), {}
        test = xgboost.DMatrix(self.X_test, self.y_test, weight=self.weight_test)
        booster = xgboost.train(
            {"objective": "binary:logistic"},
            xgboost.DMatrix(self.X, self.y),
            500,
            evals=[(test, "test")],
            obj=obj,
            custom_metric=evaluate,
            early_stopping_rounds=20,
            evals_result=history,
        )
        best = booster.best_iteration
        margin = booster[: best + 1].predict(test, output_margin=True)
        self.check(rule, history["test"][evaluate.name], best, margin)

    def test_xgboost_wrapper(self, rule, tailored):
        obj, evaluate = self.parts(rule, tailored)
        model = xgboost.XGBClassifier(
            objective=obj or "binary:logistic", eval_metric=evaluate, early_stopping_rounds=20
        )
        model.set_params(n_estimators=500).fit(
            self.X,
            self.y,
            eval_set=[(self.X_test, self.y_test)],
            sample_weight_eval_set=[self.weight_test],
        )
        history = model.evals_result()["validation_0"][evaluate.name]
        self.check(
            rule, history, model.best_iteration, model.predict(self.X_test, output_margin=True)
        )

    def test_lightgbm(self, rule, tailored):
        (obj, evaluate), history = self.parts(rule, tailored), {}
        booster = lightgbm_call(
            lightgbm.train,
            obj,
            lightgbm.Dataset(self.X, self.y),
            500,
            params={"metric": "None"},
            valid_sets=[lightgbm.Dataset(self.X_test, self.y_test, weight=self.weight_test)],
            feval=evaluate,
            callbacks=[lightgbm.early_stopping(20), lightgbm.record_evaluation(history)],
        )
        margin = booster.predict(self.X_test, raw_score=True)
        self.check(rule, history["valid_0"][evaluate.name], booster.best_iteration - 1, margin)

    def test_lightgbm_wrapper(self, rule, tailored):
        obj, evaluate = self.parts(rule, tailored)
        model = lightgbm.LGBMClassifier(
            objective=obj, metric="None", n_estimators=500, verbose=-1, n_jobs=1
        )
        if tuple(map(int, lightgbm.__version__.split(".")[:2])) >= (4, 7):
            evaluation = {"eval_X": self.X_test, "eval_y": self.y_test}
        else:
            evaluation = {"eval_set": [(self.X_test, self.y_test)]}
        model.fit(
            self.X,
            self.y,
            eval_sample_weight=[self.weight_test],
            eval_metric=evaluate,
            callbacks=[lightgbm.early_stopping(20)],
            **evaluation,
        )
        history = model.evals_result_["valid_0"][evaluate.name]
        self.check(
            rule, history, model.best_iteration_ - 1, model.predict(self.X_test, raw_score=True)
        )


def test_xgboosts_labels_and_weights_are_read_afresh_in_every_call():
    margin, obj = np.array([-1, 0, 1], np.float32), objective(BetaLoss(6, 14))
    data = xgboost.DMatrix(margin[:, None], [0, 1, 1])
    np.testing.assert_array_equal(obj(margin, data), obj([0, 1, 1], margin))
    data.set_info(label=[1, 0, 0], weight=[2, 0, 3])
    np.testing.assert_array_equal(obj(margin, data), obj([1, 0, 0], margin, [2, 0, 3]))

    class Flipped(xgboost.DMatrix):
        def get_label(self):
            return 1 - super().get_label()

    flipped = Flipped(margin[:, None], [0, 1, 1])
    np.testing.assert_array_equal(obj(margin, flipped), obj([1, 0, 0], margin))
