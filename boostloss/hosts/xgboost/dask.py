"""XGBoost on Dask."""

from typing import Any

import xgboost
import xgboost.dask
from distributed import Client, get_client

from boostloss._validation import check_total_weight
from boostloss.hosts._partitions import Collection, Evals, Parts, persisted
from boostloss.hosts._shared import Task
from boostloss.hosts.xgboost.params import Params, checked_params
from boostloss.hosts.xgboost.training import check_splits, set_start, with_loss
from boostloss.losses.base import Loss


def train_xgboost(
    params: Params,
    X: Collection,
    y: Collection,
    num_boost_round: int = 10,
    *,
    loss: Loss,
    blend: float = 0.0,
    sample_weight: Collection | None = None,
    evals: Evals | None = None,
    evals_result: dict[str, Any] | None = None,
    client: Client | None = None,
    **options: Any,
) -> xgboost.Booster:
    """`boostloss.xgboost.train` on Dask collections, with the whole data's intercept and metric.

    ``evals`` maps names to (X, y) or (X, y, sample_weight), and ``evals_result`` is filled with
    their history. Other options go to `xgboost.dask.train`.
    """
    client = client or get_client()
    checked = checked_params(params)
    options = with_loss(options, checked, Task.of(loss, blend))

    def matrix(X: Collection, y: Collection, weight: Collection = None) -> xgboost.dask.DaskDMatrix:
        return xgboost.dask.DaskDMatrix(client, X, y, weight=weight, enable_categorical=True)

    training = persisted(client, (X, y, sample_weight))
    rate = Parts.of(client, training).base_rate
    first_round = set_start(checked, rate, options.get("xgb_model"))
    watched = []
    for name, collections in (evals or {}).items():
        data = persisted(client, collections)
        check_total_weight(sum(Parts.of(client, data).class_totals))
        watched.append((matrix(*data), name))
    output = xgboost.dask.train(
        client, checked, matrix(*training), num_boost_round, evals=watched, **options
    )
    if evals_result is not None:
        evals_result.update(output["history"])
    booster: xgboost.Booster = output["booster"]
    check_splits([booster], first_round)
    return booster
