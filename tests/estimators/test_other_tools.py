"""MLflow, Optuna and scikit-learn's own wrappers, with the real packages."""

import json
import os

import lightgbm
import numpy as np
import pytest
import xgboost
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble
from sklearn.calibration import CalibratedClassifierCV
from sklearn.model_selection import GridSearchCV, TunedThresholdClassifierCV, cross_val_predict
from sklearn.pipeline import Pipeline
from support import logistic_data, run_python

import boostloss
from boostloss import BetaLoss, CostLoss, TailoredClassifier, TailoredLinearClassifier

X, Y, WEIGHT = logistic_data(1000)
X_VAL, Y_VAL, _ = logistic_data(500, seed=1)
LOSS, LOG_LOSS = BetaLoss(6, 14), BetaLoss(0, 0)

# Autologging patches the hosts for good, so it gets a process of its own.
AUTOLOGGED = """
import json, lightgbm, mlflow, numpy as np, xgboost, boostloss as bl
mlflow.set_tracking_uri("sqlite:///runs.db")
mlflow.lightgbm.autolog(log_datasets=False, log_model_signatures=False, silent=True)
mlflow.xgboost.autolog(log_models=False, log_datasets=False, importance_types=[], silent=True)

X, y, _ = bl.datasets.make_changing_roles(600, random_state=0)
y, loss, found, history = y * (X[:, 2] > 0), bl.BetaLoss(6, 14), {}, [{}, {}]
with mlflow.start_run() as run:
    data = lightgbm.Dataset(X, y)
    returned = bl.lightgbm.train(
        {"metric": "auc", "verbose": -1}, data, 3, [lightgbm.Dataset(X, y)], loss=loss,
        callbacks=[lightgbm.record_evaluation(history[0])],
    )
run = mlflow.get_run(run.info.run_id)
stored = mlflow.lightgbm.load_model(f"models:/{run.outputs.model_outputs[0].model_id}")
found["gap"] = float(np.abs(stored.predict(X) - returned.predict(X)).max())
found["lightgbm"] = sorted(run.data.metrics)
found["losses"] = [run.data.params["objective"]]
with mlflow.start_run() as run:
    data = xgboost.DMatrix(X, y)
    options = {"loss": loss, "evals_result": history[1]}
    bl.xgboost.train({"eval_metric": "auc"}, data, 3, [(data, "v")], **options)
found["xgboost"] = sorted(mlflow.get_run(run.info.run_id).data.metrics)
found["history"] = [{k: len(v) for log in h.values() for k, v in log.items()} for h in history]
trees = xgboost.XGBClassifier(n_estimators=3)
model = bl.TailoredClassifier(trees, learning_rates=[0.01, 0.4], cv=2)
model.fit(X, y)
runs = mlflow.search_runs(output_format="list")
found["runs"] = len(runs)
found["rates"] = [float(runs[0].data.params["learning_rate"]), model.learning_rate_]
with mlflow.start_run() as run:
    options = {"obj": bl.objective(loss), "custom_metric": bl.metric(bl.CostLoss(0.25))}
    xgboost.train({"objective": "binary:logistic"}, data, 3, evals=[(data, "v")], **options)
bare = mlflow.get_run(run.info.run_id).data
found["bare"] = sorted(bare.metrics)
found["losses"].append(bare.tags["boostloss.objective"])
print(json.dumps(found))
"""


def test_mlflow_autologging(tmp_path):
    pytest.importorskip("mlflow")
    quiet = os.environ | {"MLFLOW_DISABLE_TELEMETRY": "true", "DO_NOT_TRACK": "1"}
    quiet["MLFLOW_REQUIREMENTS_INFERENCE_TIMEOUT"] = "1"  # It starts another interpreter.
    found = json.loads(run_python(AUTOLOGGED, cwd=tmp_path, env=quiet).splitlines()[-1])
    assert found["gap"] == 0
    assert found["lightgbm"] == ["valid_0-auc", "valid_0-beta_6_14"]
    assert found["xgboost"] == ["v-auc", "v-beta_6_14"]
    assert found["history"] == [{"auc": 3, "beta_6_14": 3}] * 2
    assert found["runs"] == 3
    assert found["bare"] == ["v-cost_0.25", "v-logloss"]
    assert all("BetaLoss(a=6, b=14)" in each for each in found["losses"])
    assert found["rates"][0] == found["rates"][1]


def with_own_rows(trial, rate, integration):
    callback = integration.XGBoostPruningCallback(trial, "validation_0-logloss")
    estimator = xgboost.XGBClassifier(
        n_estimators=8, learning_rate=rate, max_depth=2, callbacks=[callback]
    )
    TailoredClassifier(estimator, cutoff=0.3, loss=LOSS).fit(X, Y, X_val=X_VAL, y_val=Y_VAL)


def with_auto(trial, rate, integration):
    callback = integration.XGBoostPruningCallback(trial, "validation_0-smoothed_cost")
    estimator = xgboost.XGBClassifier(
        n_estimators=8, learning_rate=rate, max_depth=2, callbacks=[callback]
    )
    TailoredClassifier(estimator, cutoff=0.3, cv=2, random_state=0).fit(X, Y)


def with_lightgbm_train(trial, rate, integration):
    boostloss.lightgbm.train(
        {"learning_rate": rate, "num_leaves": 4, "verbose": -1},
        lightgbm.Dataset(X, Y),
        8,
        [lightgbm.Dataset(X_VAL, Y_VAL)],
        loss=LOSS,
        callbacks=[integration.LightGBMPruningCallback(trial, "beta_6_14")],
    )


def with_lightgbm_eval_set(trial, rate, integration):
    estimator = lightgbm.LGBMClassifier(n_estimators=8, learning_rate=rate, num_leaves=4)
    callbacks = [integration.LightGBMPruningCallback(trial, "binary_logloss")]
    model = TailoredClassifier(estimator, cutoff=0.3)
    model.fit(X, Y, eval_set=[(X_VAL, Y_VAL)], callbacks=callbacks)


@pytest.mark.parametrize(
    "fit", [with_own_rows, with_auto, with_lightgbm_train, with_lightgbm_eval_set]
)
def test_optuna_prunes_a_hopeless_trial(fit):
    optuna, integration = pytest.importorskip("optuna"), pytest.importorskip("optuna_integration")
    study = optuna.create_study(pruner=optuna.pruners.MedianPruner(1, 2))
    study.optimize(lambda trial: fit(trial, [0.3, 1e-4][trial.number], integration) or 0.0, 2)
    states = [(trial.state.name, len(trial.intermediate_values)) for trial in study.trials]
    assert states == [("COMPLETE", 8), ("PRUNED", 3)]


def tailored(**options):
    stumps = lightgbm.LGBMClassifier(n_estimators=15, max_depth=1, learning_rate=0.6)
    return TailoredClassifier(stumps, cutoff=0.3, loss=LOSS, **options)


WRAPPERS = {
    "voting": lambda model, **jobs: ensemble.VotingClassifier([("only", model)], **jobs),
    "stacking": lambda model, **jobs: ensemble.StackingClassifier([("only", model)], cv=2, **jobs),
    "bagging": lambda model, **jobs: ensemble.BaggingClassifier(model, 2, random_state=0, **jobs),
    "calibration": lambda model, **jobs: CalibratedClassifierCV(
        model, cv=2, ensemble=False, **jobs
    ),
}


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_wrappers_work_unless_they_recode_the_positive_class(wrapper):
    wrap = WRAPPERS[wrapper]
    expected = wrap(tailored()).fit(X, Y, sample_weight=WEIGHT).predict(X)
    assert (expected == Y).mean() > 0.7
    signs = wrap(tailored(pos_label=1)).fit(X, 2 * Y - 1, sample_weight=WEIGHT)
    assert_array_equal(signs.predict(X), 2 * expected - 1)
    with pytest.raises(ValueError, match=r"recode the labels.*encode y"):
        wrap(tailored(pos_label="bad")).fit(X, np.where(Y, "bad", "good"))


def test_a_recoded_pos_label_is_refused_on_proof_whatever_n_jobs_is(n_jobs):
    def out_of_fold(model, y):
        return cross_val_predict(model, X, y, cv=2, method="predict_proba", n_jobs=n_jobs)

    model, ones_and_twos = TailoredLinearClassifier(LOG_LOSS, pos_label=1), np.where(Y, 1, 2)
    assert_array_equal(out_of_fold(model, Y), out_of_fold(TailoredLinearClassifier(LOG_LOSS), Y))
    with pytest.raises(ValueError, match="pos_label=1 would name the other class"):
        out_of_fold(model, ones_and_twos)
    for wrap in WRAPPERS.values():
        with pytest.raises(ValueError, match="pos_label=1 would name the other class"):
            wrap(model, n_jobs=n_jobs).fit(X, ones_and_twos)


def test_a_search_over_losses_is_refused_only_if_their_cutoffs_differ(n_jobs):
    def scores(losses, scoring=None, **options):
        model = Pipeline([("model", TailoredLinearClassifier(calibrate=False, **options))])
        search = GridSearchCV(model, {"model__loss": losses}, scoring=scoring, cv=2, n_jobs=n_jobs)
        return search.fit(X, Y).cv_results_["mean_test_score"]

    widths = [BetaLoss.from_cutoff(0.3, width=width) for width in (10, 1)]
    assert_allclose(scores(widths), scores(widths, cutoff=0.3))
    apart = [BetaLoss(1, 3), BetaLoss(1, 9)]
    with pytest.raises(ValueError, match=r"cutoffs \[0.1, 0.25\].*different units"):
        scores(apart)
    assert np.isfinite([*scores(apart, "roc_auc"), *scores(apart, fp=1, fn=4)]).all()


def test_a_tuned_threshold_lands_near_the_cutoff():
    X, y, _ = logistic_data(6000)
    tuned = TunedThresholdClassifierCV(tailored(), scoring=boostloss.scorer(CostLoss(0.3)), cv=2)
    assert_allclose(tuned.fit(X, y).best_threshold_, 0.3, atol=0.06)
