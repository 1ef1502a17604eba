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
from sklearn.model_selection import TunedThresholdClassifierCV, cross_val_predict
from support import logistic_data, run_python

import boostloss
from boostloss import BetaLoss, CostLoss, TailoredClassifier

X, Y, WEIGHT = logistic_data(1000)
X_VAL, Y_VAL, _ = logistic_data(500, seed=1)
LOSS = BetaLoss(6, 14)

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


@pytest.mark.parametrize("fit", [with_own_rows, with_auto, with_lightgbm_train])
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
    "voting": lambda model: ensemble.VotingClassifier([("only", model)]),
    "stacking": lambda model: ensemble.StackingClassifier([("only", model)], cv=2),
    "bagging": lambda model: ensemble.BaggingClassifier(model, n_estimators=2, random_state=0),
    "calibration": lambda model: CalibratedClassifierCV(model, cv=2, ensemble=False),
}


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_wrappers_work_and_never_recode_the_positive_class_in_silence(wrapper):
    wrap = WRAPPERS[wrapper]
    assert (wrap(tailored()).fit(X, Y, sample_weight=WEIGHT).predict(X) == Y).mean() > 0.7
    with pytest.raises(ValueError, match=r"pos_label=1 may no longer name.*encode y"):
        wrap(tailored(pos_label=1)).fit(X, np.where(Y, 1, 2))
    with pytest.raises(ValueError, match=r"recode the labels.*encode y"):
        wrap(tailored(pos_label="bad")).fit(X, np.where(Y, "bad", "good"))


def test_out_of_fold_predictions():
    with pytest.raises(ValueError, match="pos_label=1 may no longer name"):
        cross_val_predict(tailored(pos_label=1), X, np.where(Y, 1, 2), cv=2, method="predict_proba")
    assert_array_equal(
        cross_val_predict(tailored(pos_label=1), X, Y, cv=2),
        cross_val_predict(tailored(), X, Y, cv=2),
    )


def test_a_tuned_threshold_lands_near_the_cutoff():
    X, y, _ = logistic_data(6000)
    tuned = TunedThresholdClassifierCV(tailored(), scoring=boostloss.scorer(CostLoss(0.3)), cv=2)
    assert_allclose(tuned.fit(X, y).best_threshold_, 0.3, atol=0.06)
