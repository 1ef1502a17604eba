"""A real Dask cluster of two worker processes on 127.0.0.1."""

import gc

import numpy as np
import pytest
from numpy.testing import assert_allclose

pytest.importorskip("distributed")

import dask.array
import dask.dataframe
import lightgbm
import pandas as pd
import xgboost
import xgboost.dask
from distributed import Client, LocalCluster, wait

import boostloss
from boostloss import BetaLoss, CostLoss, beta_metric, beta_objective, mean_score, training_record
from boostloss.datasets import make_changing_roles

pytestmark = [
    pytest.mark.cluster,
    pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore:Sending large graph"),
]

LOSS = BetaLoss(6, 14)
X, Y, RISK = make_changing_roles(30_000, random_state=0)
WEIGHT = np.random.default_rng(0).uniform(0.5, 2, len(Y))
X_TEST, _, RISK_TEST = make_changing_roles(100_000, random_state=1)
SHARDS = {
    "uneven": np.split(np.arange(len(Y)), [3000]),
    "one class": [np.flatnonzero(Y == 0), np.flatnonzero(Y == 1)],
    "empty": [np.arange(len(Y)), np.arange(0)],
    "sorted by risk": np.split(np.argsort(RISK), [4000]),
}
PARAMS = {"xgboost": {"max_depth": 3}, "lightgbm": {"num_leaves": 8, "verbose": -1}}


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        yield client


def spread(client, shards):
    """X, y and weights, with one shard on each worker."""
    collections = []
    for values in (X, Y, WEIGHT):
        blocks = []
        for rows, worker in zip(shards, client.nthreads(), strict=True):
            future = client.scatter(values[rows], workers=[worker], hash=False)
            blocks.append(dask.array.from_delayed(future, values[rows].shape, values.dtype))
        # dask.array.concatenate would drop an empty block.
        name = f"shards-{blocks[0].name}"
        graph = {key: task for block in blocks for key, task in block.dask.items()}
        rest = (0,) * (values.ndim - 1)
        graph |= {
            (name, index, *rest): (block.name, 0, *rest) for index, block in enumerate(blocks)
        }
        chunks = (tuple(map(len, shards)), *((size,) for size in values.shape[1:]))
        collections.append(dask.array.Array(graph, name, chunks, values.dtype).persist())
    wait(collections)
    assert len({worker for held in client.who_has(collections[0]).values() for worker in held}) == 2
    return collections


def predict(model, X):
    return model.inplace_predict(X) if isinstance(model, xgboost.Booster) else model.predict(X)


def true_cost(model):
    return CostLoss(0.3)(RISK_TEST, predict(model, X_TEST)).mean()


def whole_data_loss(model):
    return mean_score(Y, predict(model, X), LOSS.normalized(), sample_weight=WEIGHT)


@pytest.mark.parametrize("layout", SHARDS)
def test_bare_objective_and_metric_in_xgboost(client, layout):
    features, labels, weight = spread(client, SHARDS[layout])
    data = xgboost.dask.DaskDMatrix(client, features, labels, weight=weight)
    params = PARAMS["xgboost"] | {"objective": "binary:logistic"}
    options = {"obj": beta_objective(6, 14), "custom_metric": beta_metric(6, 14)}
    output = xgboost.dask.train(client, params, data, 30, evals=[(data, "own")], **options)
    model = output["booster"]
    assert output["history"]["own"]["beta_6_14"][-1] == pytest.approx(
        whole_data_loss(model), abs=2e-6
    )
    single = xgboost.train(params, xgboost.DMatrix(X, Y, weight=WEIGHT), 30, **options)
    assert true_cost(model) == pytest.approx(true_cost(single), rel=0.01)
    for pair, start in [((2, 18), 0.1), ((0, 0), np.average(Y, weights=WEIGHT))]:
        still = params | {"eta": 1e-9}
        output = xgboost.dask.train(client, still, data, 1, obj=beta_objective(*pair))
        assert_allclose(predict(output["booster"], X[:5]), start, atol=1e-6)


@pytest.mark.filterwarnings("ignore:Parameter n_jobs will be ignored")
def test_bare_objective_in_lightgbm_where_its_workers_agree(client):
    features, labels, _ = spread(client, SHARDS["uneven"])

    def fitted(kind, pair, *data):
        settings = PARAMS["lightgbm"] | {"objective": beta_objective(*pair), "n_estimators": 30}
        return boostloss.to_probability_model(kind(**settings).fit(*data))

    model = fitted(lightgbm.DaskLGBMClassifier, (6, 14), features, labels)
    single = fitted(lightgbm.LGBMClassifier, (6, 14), X, Y)
    assert true_cost(model) == pytest.approx(true_cost(single), rel=0.01)
    with pytest.raises(ValueError, match="train_lightgbm"):
        fitted(lightgbm.DaskLGBMClassifier, (0, 0), features, labels)


@pytest.mark.parametrize("host", PARAMS)
def test_a_shard_far_from_the_cutoff_does_not_move_the_optimum(client, host):
    """One leaf spans both workers, and the second's rows all sit far from the cutoff."""
    generator = np.random.default_rng(0)
    far = np.repeat([0.0, 1.0], 3000)
    features = np.column_stack([far, generator.integers(2, size=6000)])
    rate = np.where(far, 0.02 + 0.02 * features[:, 1], 0.4 - 0.2 * features[:, 1])
    labels = generator.binomial(1, rate)
    params = PARAMS[host] | {"max_depth": 1, "learning_rate": 0.5}
    shards = [
        dask.array.concatenate(
            [
                dask.array.from_delayed(
                    client.scatter(half, workers=[worker], hash=False), half.shape, half.dtype
                )
                for half, worker in zip(np.split(values, 2), client.nthreads(), strict=True)
            ]
        )
        for values in (features, labels)
    ]
    model = getattr(boostloss.dask, f"train_{host}")(params, *shards, 30, loss=LOSS)
    data = (xgboost.DMatrix if host == "xgboost" else lightgbm.Dataset)(features, labels)
    single = getattr(boostloss, host).train(params, data, 30, loss=LOSS)
    assert_allclose(predict(model, features), predict(single, features), atol=1e-4)


@pytest.mark.parametrize("host", PARAMS)
@pytest.mark.parametrize("layout", SHARDS)
def test_helpers_match_a_single_process(client, host, layout):
    data, history = spread(client, SHARDS[layout]), {}
    train = getattr(boostloss.dask, f"train_{host}")
    options = {"loss": LOSS, "sample_weight": data[2], "evals": {"own": data}}
    model = train(PARAMS[host], *data[:2], 40, evals_result=history, **options)
    assert history["own"]["beta_6_14"][-1] == pytest.approx(whole_data_loss(model), abs=2e-6)
    assert training_record(model).loss == LOSS
    whole = (xgboost.DMatrix if host == "xgboost" else lightgbm.Dataset)(X, Y, weight=WEIGHT)
    single = getattr(boostloss, host).train(PARAMS[host], whole, 40, loss=LOSS)
    assert true_cost(model) == pytest.approx(true_cost(single), rel=0.01)

    start = train(PARAMS[host] | {"learning_rate": 1e-9}, *data[:2], 1, **options)
    assert_allclose(predict(start, X[:5]), LOSS.cutoff, atol=1e-6)


@pytest.mark.parametrize("host", PARAMS)
def test_data_frames_categories_and_early_stopping(client, host):
    frame = pd.DataFrame(X[:4000], columns=list("abcd")).assign(y=Y[:4000] == 1)
    frame["kind"] = pd.Categorical(np.where(X[:4000, 0] > 0, "high", "low"))
    train, test = (dask.dataframe.from_pandas(half, 3) for half in (frame[:2000], frame[2000:]))
    stopping = {"early_stopping_rounds": 5}
    params, options = (
        (PARAMS[host], stopping) if host == "xgboost" else (PARAMS[host] | stopping, {})
    )
    model = getattr(boostloss.dask, f"train_{host}")(
        params,
        train.drop(columns="y"),
        train.y,
        300,
        loss=LOSS,
        evals={"test": (test.drop(columns="y"), test.y)},
        **options,
    )
    assert 0 < model.best_iteration < 290
    assert boostloss.skill_score(frame.y, predict(model, frame.drop(columns="y")), LOSS) > 0.3


@pytest.mark.parametrize("host", PARAMS)
def test_bad_input_fails_before_training(client, host):
    features, labels, weight = spread(client, SHARDS["uneven"])
    train = getattr(boostloss.dask, f"train_{host}")
    with pytest.raises(ValueError, match="only one class"):
        train({}, features, labels * 0, loss=LOSS)
    with pytest.raises(ValueError, match="negative"):
        train({}, features, labels, sample_weight=-weight, loss=LOSS)
    with pytest.raises(ValueError, match="partitioned alike"):
        train({}, features, labels.rechunk(1000), loss=LOSS)
    with pytest.raises(TypeError, match="Dask collection"):
        train({}, X, Y, loss=LOSS)
    with pytest.warns(UserWarning, match="No tree split"):
        train(PARAMS[host] | {"min_child_weight": 1e9}, features, labels, 2, loss=LOSS)


def _ports_in_use():
    """The ports that this worker's LightGBM boosters are still connected through."""
    boosters = [each for each in gc.get_objects() if issubclass(type(each), lightgbm.Booster)]
    return [each.params["local_listen_port"] for each in boosters if vars(each).get("_network")]


def test_a_refusal_on_the_workers_leaves_them_disconnected(client):
    data = spread(client, SHARDS["uneven"])[:2]
    params = PARAMS["lightgbm"] | {"interaction_constraints": [[0, 99]]}
    client.run(gc.disable)  # A collection would disconnect a booster too, at some later time.
    try:
        with pytest.raises(ValueError, match="interaction_constraints"):
            boostloss.dask.train_lightgbm(params, *data, 2, loss=LOSS)
        assert not any(client.run(_ports_in_use).values())
    finally:
        client.run(gc.enable)
    assert boostloss.dask.train_lightgbm(PARAMS["lightgbm"], *data, 2, loss=LOSS).num_trees() == 2
