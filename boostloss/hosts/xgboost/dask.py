"""XGBoost on Dask."""

from typing import Any

import xgboost
import xgboost.dask
from distributed import Client, get_client

from boostloss.hosts._partitions import Collection, Evals, History, checked_parts
from boostloss.hosts._shared import Task, warn_no_split
from boostloss.hosts.xgboost.training import (
    SPLIT_LIMITS,
    ParamsOrPairs,
    checked_params,
    has_new_splits,
    rounds_to_continue,
    with_loss,
)
from boostloss.losses.base import Loss


def train_xgboost(
    params: ParamsOrPairs,
    X: Collection,
    y: Collection,
    num_boost_round: int = 10,
    *,
    loss: Loss,
    blend: float = 0.0,
    sample_weight: Collection | None = None,
    evals: Evals | None = None,
    evals_result: History | None = None,
    client: Client | None = None,
    **options: Any,
) -> xgboost.Booster:
    """Train XGBoost on a loss, from Dask collections.

    The intercept and the reported loss are those of the whole data, however it is partitioned.

    Parameters
    ----------
    params : dict
        XGBoost's parameters.
    X : Dask array or data frame of shape (n_rows, n_features)
        The features. Categorical columns need known categories.
    y : Dask array or series of shape (n_rows,)
        Labels from 0 to 1, partitioned as X is.
    num_boost_round : int, default 10
        The most rounds to train.
    loss : Loss
        The loss to minimise, such as ``BetaLoss.from_cutoff(0.3)``.
    blend : float, default 0
        The share of log-loss to mix in.
    sample_weight : Dask array or series of shape (n_rows,), optional
        The rows' weights, partitioned as X is.
    evals : dict, optional
        Maps names to (X, y) or (X, y, sample_weight), on which to report the loss; lower is better.
    evals_result : dict, optional
        It is filled with the history of the metrics.
    client : distributed.Client, optional
        By default, the current client.
    **options
        Other arguments of `xgboost.dask.train`. Callbacks run on the workers.

    Returns
    -------
    xgboost.Booster
        An ordinary ``binary:logistic`` model, which holds a `training_record`.

    Examples
    --------
    >>> import dask.array as da, distributed, boostloss
    >>> X, y, _ = boostloss.datasets.make_changing_roles(2000, random_state=0)
    >>> X, y = da.from_array(X, chunks=(1000, -1)), da.from_array(y, chunks=1000)
    >>> loss = boostloss.BetaLoss.from_cutoff(0.3)
    >>> with distributed.Client(n_workers=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"):
    ...     model = boostloss.dask.train_xgboost({}, X, y, 5, loss=loss)
    >>> boostloss.training_record(model).cutoff
    0.3
    """
    client = client or get_client()
    checked = checked_params(params)
    options = with_loss(options, checked, Task.of(loss, blend))

    def matrix(X: Collection, y: Collection, weight: Collection = None) -> xgboost.dask.DaskDMatrix:
        return xgboost.dask.DaskDMatrix(client, X, y, weight=weight, enable_categorical=True)

    training = checked_parts(client, (X, y, sample_weight), trains=True).collections
    first_round = rounds_to_continue(checked, options)
    eval_sets = [
        (matrix(*checked_parts(client, data).collections), name)
        for name, data in (evals or {}).items()
    ]
    output = xgboost.dask.train(
        client, checked, matrix(*training), num_boost_round, evals=eval_sets, **options
    )
    if evals_result is not None:
        evals_result.update(output["history"])
    booster: xgboost.Booster = output["booster"]
    if not has_new_splits(booster, first_round):
        warn_no_split(SPLIT_LIMITS)
    return booster
