"""LightGBM on Dask: each worker runs `boostloss.lightgbm.train` on LightGBM's own network.

`lightgbm.dask` is not used, because it reports one shard's metric, fails on empty partitions, and
takes each feature's bins from one shard, which harms the model when the shards differ.
"""

import math
import socket
import uuid
from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import urlparse

import lightgbm
import numpy as np
from distributed import Client, MultiLock, Queue, get_client

from boostloss.boosting.cluster import Operation, supplied_all_reduce
from boostloss.boosting.lightgbm.params import check_params, given, value_of, without
from boostloss.data.checks import Floats, Params, ParamsLike
from boostloss.data.rows import Rows
from boostloss.hosts._partitions import Collection, Evals, History, checked_parts, stacked
from boostloss.hosts._shared import Task, warn_no_split
from boostloss.hosts.lightgbm.callbacks import at_order
from boostloss.hosts.lightgbm.data_sets import check_call
from boostloss.hosts.lightgbm.training import SPLIT_LIMITS, boost, has_new_splits
from boostloss.losses.base import Loss

_PATIENCE_SECONDS = 600  # LightGBM keeps the workers in step, so a longer wait is a failure.
_ROWS_FOR_BINS = 200_000  # This is LightGBM's default.


class _QueueAllReduce:
    """All-reduce through the scheduler's queues: worker 0 collects, and answers the others."""

    def __init__(self, job: str, rank: int, n_workers: int) -> None:
        self.rank = rank
        self.inboxes = [Queue(f"{job}-{each}", client=get_client()) for each in range(n_workers)]

    def __call__(self, values: Floats, operation: Operation) -> Floats:
        if self.rank:
            self.inboxes[0].put(values.tolist())
            return np.array(self.inboxes[self.rank].get(timeout=_PATIENCE_SECONDS))
        received = [self.inboxes[0].get(timeout=_PATIENCE_SECONDS) for _ in self.inboxes[1:]]
        result = getattr(np, operation)([values, *sorted(received)], axis=0)
        for inbox in self.inboxes[1:]:
            inbox.put(result.tolist())
        return np.asarray(result)


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def _sample(part: Rows, share: float, seed: int) -> Rows:
    rows = np.random.default_rng(seed).permutation(len(part))[: math.ceil(share * len(part))]
    return Rows(part.y[rows], X=part.take(rows).X)


@dataclass(frozen=True)
class _Job:
    name: str
    machines: list[tuple[str, int]]
    params: Params
    categorical_feature: Any
    rounds: int
    task: Task
    options: Params

    def _data_set(self, parts: list[Rows], reference: lightgbm.Dataset | None) -> lightgbm.Dataset:
        return lightgbm.Dataset(
            stacked([part.X for part in parts]),
            stacked([part.y for part in parts]),
            weight=stacked([part.sample_weight for part in parts]),
            reference=reference,
            categorical_feature=self.categorical_feature,
            params=self.params,
            free_raw_data=False,
        )

    def run(
        self, rank: int, shard: list[Rows], sample: list[Rows], evals: dict[str, list[Rows]]
    ) -> tuple[lightgbm.Booster, History, bool]:
        """Train on one worker. Return the model, its history, and whether any tree split."""
        bins = self._data_set(sample, None).construct()  # Every worker gets the same bins.
        train_set = self._data_set(shard, bins)
        network = {
            "machines": ",".join(f"{host}:{port}" for host, port in self.machines),
            "local_listen_port": self.machines[rank][1],
            "num_machines": len(self.machines),
            "tree_learner": value_of(self.params, "tree_learner", "data"),
        }
        history: History = {}
        # The booster is noted before any other callback can fail, so that it is disconnected.
        connected: set[Any] = set()
        callbacks = [
            at_order(-math.inf, lambda env: connected.add(env.model), before=True),
            lightgbm.record_evaluation(history),
            *(self.options.get("callbacks") or ()),
        ]
        options: Params = self.options | {
            "callbacks": callbacks,
            "valid_sets": [self._data_set(parts, train_set) for parts in evals.values()] or None,
            "valid_names": list(evals) or None,
        }
        check_call(train_set, options)
        params = without(self.params, "tree_learner") | (network if self.machines[1:] else {})
        token = supplied_all_reduce.set(_QueueAllReduce(self.name, rank, len(self.machines)))
        try:
            model = boost(params, train_set, self.rounds, self.task, options)
        finally:
            supplied_all_reduce.reset(token)
            for booster in connected:
                booster.free_network()
        model.params = {name: value for name, value in model.params.items() if name not in network}
        return model, history, has_new_splits(model, options.get("init_model"))


def train_lightgbm(
    params: ParamsLike,
    X: Collection,
    y: Collection,
    num_boost_round: int = 100,
    *,
    loss: Loss,
    blend: float = 0.0,
    sample_weight: Collection | None = None,
    evals: Evals | None = None,
    evals_result: History | None = None,
    client: Client | None = None,
    categorical_feature: Any = "auto",
    **options: Any,
) -> lightgbm.Booster:
    """Train LightGBM on a loss, from Dask collections.

    The intercept and the reported loss are those of the whole data, however it is partitioned.

    Parameters
    ----------
    params : dict
        LightGBM's parameters.
    X : Dask array or data frame of shape (n_rows, n_features)
        The features. Categorical columns need known categories.
    y : Dask array or series of shape (n_rows,)
        Labels from 0 to 1, partitioned as X is.
    num_boost_round : int, default 100
        The most rounds to train.
    loss : Loss
        The loss to minimise, such as ``BetaLoss.from_cutoff(0.3)``.
    blend : float, default 0
        The share of log-loss to mix in.
    sample_weight : Dask array or series of shape (n_rows,), optional
        The rows' weights, partitioned as X is.
    evals : dict, optional
        Maps names to (X, y) or (X, y, sample_weight), on which to report the loss; lower is better.
        Each set is copied whole to every worker, so it must fit in a worker's memory.
    evals_result : dict, optional
        It is filled with the history of the metrics.
    client : distributed.Client, optional
        By default, the current client.
    categorical_feature : list or "auto", default "auto"
        As in `lightgbm.Dataset`.
    **options
        Other arguments of `boostloss.lightgbm.train`. Callbacks run on the workers.

    Returns
    -------
    lightgbm.Booster
        An ordinary ``binary`` model, which holds a `training_record`.

    Examples
    --------
    >>> import dask.array as da, distributed, boostloss
    >>> X, y, _ = boostloss.datasets.make_changing_roles(2000, random_state=0)
    >>> X, y = da.from_array(X, chunks=(1000, -1)), da.from_array(y, chunks=1000)
    >>> loss = boostloss.BetaLoss.from_cutoff(0.3)
    >>> with distributed.Client(n_workers=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"):
    ...     model = boostloss.dask.train_lightgbm({"verbose": -1}, X, y, 5, loss=loss)
    >>> boostloss.training_record(model).cutoff
    0.3
    """
    client = client or get_client()
    check_params(params)
    task = replace(Task.of(loss, blend), warns=False)  # Nobody would see a worker's warning.
    if {"valid_sets", "valid_names"} & set(options):
        raise TypeError("train_lightgbm() takes its validation rows as evals=.")
    for name in ("machines", "num_machines", "local_listen_port"):
        for alias in given(params, name):
            raise ValueError(f"{alias} is set from the Dask cluster. Leave it out of params.")
    if not str(value_of(params, "tree_learner", "data")).startswith(("data", "voting")):
        raise ValueError("tree_learner must be 'data' or 'voting': a worker has only its own rows.")
    parts = checked_parts(client, (X, y, sample_weight), trains=True)
    eval_sets = {name: checked_parts(client, data).futures for name, data in (evals or {}).items()}
    share = int(value_of(params, "bin_construct_sample_cnt", _ROWS_FOR_BINS)) / parts.n_rows
    sample = [client.submit(_sample, part, share, seed) for seed, part in enumerate(parts.futures)]

    holders = client.who_has(parts.futures)
    by_worker = defaultdict(list)
    for part in parts.futures:
        by_worker[holders[part.key][0]].append(part)
    workers = list(by_worker)
    n_threads = value_of(params, "num_threads", min(map(client.nthreads().get, workers)))
    with MultiLock(workers, client):  # Two fits on the same workers would wait for each other.
        ports = client.run(_free_port, workers=workers)
        job = _Job(
            f"boostloss-{uuid.uuid4().hex}",
            [(str(urlparse(worker).hostname), ports[worker]) for worker in workers],
            without(params, "num_threads") | {"num_threads": n_threads, "pre_partition": True},
            categorical_feature,
            num_boost_round,
            task,
            options,
        )
        runs = [
            client.submit(job.run, rank, shard, sample, eval_sets, workers=[worker], pure=False)
            for rank, (worker, shard) in enumerate(by_worker.items())
        ]
        model: lightgbm.Booster
        model, history, has_split = client.gather(runs)[0]
    if not has_split:
        warn_no_split(SPLIT_LIMITS)
    if evals_result is not None:
        evals_result.update(history)
    return model
