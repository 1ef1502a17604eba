"""What is particular to CatBoost."""

import pickle
import shutil

import numpy as np
import pandas as pd
import pytest
from host_adapters import LOSS, WEIGHT, CatBoost, X, Y, train
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics
from sklearn.model_selection import GridSearchCV
from support import logistic_data

import boostloss
from boostloss import BetaLoss, CostLoss, TailoredClassifier

catboost = pytest.importorskip("catboost")
boost = pytest.importorskip("boostloss.hosts.catboost.training").boost
HOST = CatBoost()


def classifier(**params):
    return catboost.CatBoostClassifier(**HOST.params | {"iterations": 10} | params)


def test_the_objective_at_log_loss_is_the_built_in_one():
    log_loss, settings = BetaLoss(0, 0), {"leaf_estimation_iterations": 1}
    own = classifier(
        loss_function=boostloss.catboost.objective(log_loss),
        eval_metric=boostloss.catboost.metric(log_loss),
        custom_metric="Logloss",
        **settings,
    ).fit(HOST.data(), eval_set=HOST.data())
    assert_allclose(
        own.predict_proba(X), classifier(**settings).fit(HOST.data()).predict_proba(X), atol=1e-6
    )
    history = own.evals_result_["validation"]
    assert_allclose(history["MeanLoss"], history["Logloss:use_weights=true"], rtol=1e-6)


def test_a_rows_derivatives_do_not_depend_on_its_block():
    obj, margin = boostloss.catboost.objective(BetaLoss.from_cutoff(0.1)), np.linspace(-3, 3, 8)
    whole = obj.calc_ders_range(margin, Y[:8], WEIGHT[:8])
    assert_array_equal(obj.calc_ders_range(margin[6:], Y[6:8], WEIGHT[6:8]), whole[6:])
    ratio = whole[:, 0] / (WEIGHT[:8] * obj.loss.gradient(Y[:8], margin))
    assert_allclose(ratio[:6], -abs(ratio[0]), rtol=1e-4)
    assert pickle.loads(pickle.dumps(obj)) == obj


@pytest.mark.parametrize(
    "params",
    [
        {"loss_function": boostloss.beta_objective(6, 14), "eval_metric": "AUC"},
        {"eval_metric": boostloss.beta_metric(6, 14)},
    ],
)
def test_the_other_hosts_callables_say_what_to_use(params):
    with pytest.raises(TypeError, match=r"boostloss\.catboost\.train"):
        classifier(**params).fit(X, Y)


def test_the_result_is_a_logloss_model_that_cuts_at_the_cutoff(tmp_path):
    pool = HOST.data()
    train(HOST, data=pool).save_model(str(tmp_path / "model.cbm"))
    model = HOST.load(tmp_path / "model.cbm")
    assert not pool.get_baseline().size
    assert model.get_scale_and_bias() == (1, 0)
    assert model.get_all_params()["loss_function"] == "Logloss"
    assert_array_equal(model.predict(X), model.predict_proba(X)[:, 1] > 0.3)
    assert classifier().fit(X, Y, init_model=model).tree_count_ == 20


def test_built_in_metrics_see_the_intercept():
    model = train(HOST, {"custom_metric": "Logloss"}, eval_set=(X, Y), use_best_model=False)
    (logged,) = (
        v
        for k, v in model.evals_result_["validation"].items()
        if k.endswith(("true", "ss")) and k != "MeanLoss"
    )
    assert logged[-1] == pytest.approx(boostloss.LogLoss()(Y, HOST.predict(model)).mean())


def test_a_tailored_loss_gets_the_learning_rate_that_logloss_would():
    quiet = {"verbose": 0, "thread_count": 1, "allow_writing_files": False, "iterations": 5}
    own = boostloss.catboost.train(quiet, HOST.data(), loss=LOSS)
    built_in = catboost.CatBoostClassifier(**quiet).fit(HOST.data())
    assert own.learning_rate_ == built_in.learning_rate_ > 0.1


def test_soft_labels():
    soft = np.where(X[:, 0] > 0, 0.4, 0.2)
    for loss in (LOSS, BetaLoss(0, 0)):
        model = train(HOST, data=HOST.data(y=soft), rounds=60, loss=loss)
        assert np.abs(HOST.predict(model) - soft).mean() < 0.01


@pytest.mark.parametrize(
    ("params", "options", "message"),
    [
        ({"auto_class_weights": "Balanced"}, {}, "auto_class_weights.*cutoff"),
        ({"objective": "RMSE"}, {}, "conflicts with loss="),
        ({"n_estimators": 3}, {}, "conflicts with iterations"),
        ({"model_shrink_rate": 0.1}, {}, "model_shrink_rate"),
        ({}, {"save_snapshot": True}, "init_model"),
        ({}, {"early_stopping_rounds": 3}, "eval_set"),
        ({}, {"eval_set": (X, 2 * Y)}, "labels"),
    ],
)
def test_what_cannot_work_is_refused(params, options, message):
    with pytest.raises(ValueError, match=message):
        train(HOST, params, **options)


def test_auto_searches_with_text_categories_and_leaves_no_files(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    frame = pd.DataFrame({"kind": np.where(X[:, 0] > 0, "high", "low"), "x": X[:, 1]})
    estimator = catboost.CatBoostClassifier(
        iterations=8, cat_features=["kind"], thread_count=1, early_stopping_rounds=3
    )
    model = TailoredClassifier(estimator, cutoff=0.3, cv=2, random_state=0)
    best = GridSearchCV(model, {"estimator__depth": [1, 2]}, cv=2).fit(frame, Y).best_estimator_
    new = frame.assign(kind=np.where(X[:, 2] > 1, "unseen", frame.kind))
    assert len(best.candidates_["loss"]) == 2
    assert_array_equal(pickle.loads(pickle.dumps(best)).predict(new), best.booster_.predict(new))
    assert not list(tmp_path.iterdir())
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("policy", ["SymmetricTree", "Depthwise", "Lossguide"])
def test_the_logged_loss_is_that_of_the_returned_model(policy):
    X_test, y_test, _ = logistic_data(seed=1)
    model = train(
        HOST, {"grow_policy": policy}, rounds=60, eval_set=(X_test, y_test), early_stopping_rounds=3
    )
    expected = LOSS.normalized()(y_test, HOST.predict(model, X_test)).mean()
    assert min(model.evals_result_["validation"]["MeanLoss"]) == pytest.approx(expected, abs=1e-6)


def test_a_flat_built_in_metric_that_keeps_one_tree_gets_a_warning():
    params = {"eval_metric": "Accuracy", "learning_rate": 0.01}
    with pytest.warns(UserWarning, match="kept one tree, as eval_metric"):
        train(HOST, params, eval_set=(X, Y), early_stopping_rounds=2)


@pytest.fixture
def files(tmp_path):
    """The same rows in each form that CatBoost reads, rounded so that text holds them exactly."""
    features = np.round(X * 64) / 64
    np.savetxt(tmp_path / "rows.tsv", np.c_[Y, features], delimiter="\t", fmt="%.9g")
    np.savetxt(tmp_path / "decimals.tsv", np.c_[Y, features], delimiter="\t", fmt="%.6f")
    np.savetxt(tmp_path / "rows.svm", np.c_[Y, features], fmt="%d 1:%f 2:%f 3:%f 4:%f 5:%f")
    quantized = catboost.Pool(features, Y)
    quantized.quantize()
    quantized.save(str(tmp_path / "rows.bin"))
    paths = [tmp_path / "rows.tsv", str(tmp_path / "decimals.tsv")]
    return features, [*paths, f"libsvm://{tmp_path}/rows.svm", f"quantized://{tmp_path}/rows.bin"]


@pytest.mark.parametrize("loss", [LOSS, BetaLoss(0, 0)])
def test_rows_from_files_give_the_same_model(files, loss):
    features, paths = files
    pool = catboost.Pool(features, Y)
    expected = train(HOST, {"learning_rate": None}, pool, 5, loss, eval_set=pool)
    for path in paths:
        for data in (path, catboost.Pool(path)):
            model = train(HOST, {"learning_rate": None}, data, 5, loss, eval_set=data)
            assert_allclose(model.predict_proba(features), expected.predict_proba(features))
            assert_allclose(
                *(list(m.best_score_["validation"].values()) for m in (model, expected))
            )


def test_a_file_with_a_column_description(tmp_path):
    frame = pd.DataFrame({"kind": np.where(X[:, 0] > 0, "high", "low"), "y": Y, "w": 1 + Y})
    rows, columns = tmp_path / "rows.tsv", tmp_path / "columns"
    frame.to_csv(rows, sep="\t", header=False, index=False)
    columns.write_text("0\tCateg\n1\tLabel\n2\tWeight\n")
    model = train(HOST, data=rows, eval_set=rows, column_description=str(columns))
    pool = catboost.Pool(frame[["kind"]], Y, weight=frame.w, cat_features=[0])
    new = [["high"], ["low"]]
    assert_allclose(
        HOST.predict(model, new), HOST.predict(train(HOST, None, pool, eval_set=pool), new)
    )
    frame.assign(y=np.where(Y, "yes", "no")).to_csv(rows, sep="\t", header=False, index=False)
    with pytest.raises(ValueError, match=r"labels must be numbers.*'yes'"):
        train(HOST, data=rows, column_description=str(columns))


@pytest.mark.parametrize("kind", ["text_features", "embedding_features"])
def test_texts_and_vectors_are_trained_on_saved_and_loaded(kind, tmp_path):
    own = np.where(X[:, 1] > 0, "a b c", "d e f") if kind == "text_features" else list(X[:, 1:])
    frame = pd.DataFrame({"sign": pd.Categorical(np.where(X[:, 0] > 0, "+", "-")), "own": own})
    pool = catboost.Pool(frame[:300], Y[:300], cat_features=["sign"], **{kind: ["own"]})
    model = train(HOST, data=pool, rounds=3)
    model.save_model(str(tmp_path / "model.cbm"))
    probability = boostloss.load_classifier(tmp_path / "model.cbm").predict_proba(frame)
    assert_allclose(probability, model.predict_proba(frame))
    assert len(np.unique(probability[:, 1])) > 2


def test_metrics_count_the_models_own_decisions_under_their_own_names():
    seen = []

    class Callback:
        def after_iteration(self, info):
            seen.append(info.metrics["validation"]["F1"][-1])
            return True

    further = ["Accuracy", "F:beta=2", "Recall:proba_border=0.3", "Precision:proba_border=0.6"]
    params, data = {"eval_metric": "F1", "custom_metric": further}, catboost.Pool(X, Y)
    model = train(HOST, params, data, 20, eval_set=data, callbacks=[Callback()])
    decided, last = model.predict(X), model.tree_count_ - 1
    expected = {
        "F1": metrics.f1_score(Y, decided),
        "Accuracy": metrics.accuracy_score(Y, decided),
        "F:beta=2": metrics.fbeta_score(Y, decided, beta=2),
        "Recall:proba_border=0.3": metrics.recall_score(Y, decided),
        "Precision:proba_border=0.6": metrics.precision_score(Y, HOST.predict(model) > 0.6),
    }
    history = model.evals_result_["validation"]
    assert {name: history[name][last] for name in expected} == pytest.approx(expected)
    assert max(seen) == pytest.approx(expected["F1"])
    assert params["eval_metric"] == "F1"


GPU = {"task_type": "GPU", "learning_rate": 0.1}


@pytest.mark.parametrize(
    ("params", "options", "remedy"),
    [
        ({}, {}, "tailored loss.*Use plain log-loss"),
        ({"learning_rate": None}, {}, "tailored loss.*Use plain log-loss"),
        ({"eval_metric": boostloss.catboost.metric(LOSS)}, {"loss": BetaLoss(0, 0)}, "built-in"),
        ({}, {"loss": BetaLoss(0, 0), "callbacks": [object()]}, "Leave the callbacks out"),
    ],
)
def test_what_a_gpu_cannot_do_is_refused_by_the_train_function(params, options, remedy):
    with pytest.raises(ValueError, match=f"task_type='GPU'.*{remedy}.*train on the CPU"):
        train(HOST, GPU | params, **options)


@pytest.mark.skipif(shutil.which("nvidia-smi") is not None, reason="This machine has a GPU.")
def test_a_missing_gpu_is_named():
    for _ in range(2):  # CatBoost gives another error the second time.
        with pytest.raises(ValueError, match=r"task_type asks for a GPU.*train on the CPU"):
            train(HOST, GPU, loss=BetaLoss(0, 0))


@pytest.mark.parametrize(
    ("params", "options"),
    [({}, {}), ({}, {"loss": LOSS}), ({"learning_rate": None}, {"loss": BetaLoss(0, 0)})],
)
def test_what_a_gpu_cannot_do_is_refused_by_the_classifier(params, options):
    with pytest.raises(ValueError, match=r"task_type='GPU'.*train on the CPU"):
        TailoredClassifier(classifier(**GPU | params), cutoff=0.3, **options).fit(X, Y)


def bare(cutoff, **settings):
    loss = BetaLoss.from_cutoff(cutoff)
    ours = {
        "loss_function": boostloss.catboost.objective(loss),
        "eval_metric": boostloss.catboost.metric(loss),
    }
    return catboost.CatBoostClassifier(verbose=0, allow_writing_files=False, **ours | settings)


@pytest.mark.parametrize(("cutoff", "iterations"), [(0.3, 20), (0.1, 100)])
def test_at_catboosts_default_rate_the_bare_objective_decides_as_well_as_logloss(
    cutoff, iterations
):
    X, y, _ = logistic_data(24_000, intercept=-2.5)
    plain = catboost.CatBoostClassifier(iterations, depth=3, verbose=0, allow_writing_files=False)
    models = [
        each.fit(X[:4000], y[:4000])
        for each in (bare(cutoff, iterations=iterations, depth=3), plain)
    ]
    ours, theirs = (
        CostLoss(cutoff)(y[4000:], m.predict_proba(X[4000:])[:, 1]).mean() for m in models
    )
    assert ours < 1.05 * theirs
    assert set(models[0].predict(X)) == {0, 1}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"iterations": 30, "learning_rate": 0.03}, "too far from the cutoff.*catboost.train"),
        ({"class_weights": [1, 5]}, "class_weights cannot"),
        ({"auto_class_weights": "Balanced"}, "auto_class_weights cannot"),
    ],
)
def test_the_bare_objective_refuses_what_it_cannot_do(settings, message):
    X, y, _ = logistic_data()
    with pytest.raises(catboost.CatBoostError, match=message):
        bare(0.1, **settings).fit(X, y)


def test_the_bare_objective_is_not_cut_by_a_metric_that_counts_at_one_half():
    X, y, _ = logistic_data()
    with pytest.raises(catboost.CatBoostError, match=r"proba_border=0\.3"):
        bare(0.3, iterations=20, eval_metric="Accuracy").fit(X, y, eval_set=(X, y))
    model = bare(0.3, iterations=20, eval_metric="AUC").fit(X, y, eval_set=(X, y))
    assert set(model.predict(X)) == {0, 1}
