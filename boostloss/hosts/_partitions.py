"""Dask collections as checked partitions that sit on the workers."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import dask.array
import dask.dataframe
import numpy as np
import pandas as pd
import scipy.sparse
from dask.delayed import delayed
from distributed import Client
from numpy.typing import ArrayLike

from boostloss.boosting.cluster import class_totals
from boostloss.data.checks import Features, as_column, as_labels, check_lengths, check_total_weight
from boostloss.data.rows import Rows
from boostloss.hosts._shared import check_both_classes

Collection: TypeAlias = Any  # a Dask Array, DataFrame or Series
Evals: TypeAlias = Mapping[str, Sequence[Collection]]  # name -> (X, y) or (X, y, sample_weight)
History: TypeAlias = dict[str, Any]  # The values of each metric by round, for each data set.


def _persisted(client: Client, data: Sequence[Collection]) -> list[Collection]:
    """Check the collections (X, y[, sample_weight]), partition them by rows, and persist them."""
    collections = []
    for name, collection in zip(("X", "y", "sample_weight"), data, strict=False):
        if name == "sample_weight" and collection is None:
            continue
        if not isinstance(
            collection, dask.array.Array | dask.dataframe.DataFrame | dask.dataframe.Series
        ):
            raise TypeError(f"{name} must be a Dask collection; got {type(collection).__name__}.")
        if isinstance(collection, dask.array.Array) and collection.ndim == 2:
            collection = collection.rechunk({1: -1})
        if isinstance(collection, dask.dataframe.DataFrame):
            for column in collection.select_dtypes("category").columns:
                if not collection[column].cat.known:
                    raise ValueError(
                        f"The categories of {column!r} may differ between partitions. Call "
                        "X.categorize() first."
                    )
        collections.append(collection)
    if len(counts := {collection.npartitions for collection in collections}) > 1:
        raise ValueError(
            f"X, y and sample_weight must be partitioned alike; found {counts} parts. Rechunk or "
            "repartition them so that they match."
        )
    return [client.persist(collection) for collection in collections]


def _checked_part(X: Features, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Rows:
    labels = as_labels(y)
    check_lengths(X=range(X.shape[0]), y=labels)
    if sample_weight is not None:
        sample_weight = as_column(sample_weight, "sample_weight")
        check_lengths(y=labels, sample_weight=sample_weight)
    return Rows(labels, sample_weight, X)


def _summary(part: Rows) -> tuple[float, float, float]:
    return len(part.y), *class_totals(part)


class Parts(NamedTuple):
    """One checked data set, which sits on the workers."""

    collections: list[Collection]  # These are X, y and any sample_weight.
    futures: list[Any]  # Each gives the `Rows` of one partition that is not empty.
    n_rows: int


def checked_parts(client: Client, data: Sequence[Collection], *, trains: bool = False) -> Parts:
    """Check every partition, so that bad input fails before any worker waits for another."""
    collections = _persisted(client, data)
    blocks = [
        each.to_delayed().ravel() if isinstance(each, dask.array.Array) else each.to_delayed()
        for each in collections
    ]
    checked = delayed(_checked_part)
    futures = client.compute([checked(*block) for block in zip(*blocks, strict=True)])
    sizes, positive, negative = np.transpose(client.gather(client.map(_summary, futures)))
    if trains:
        check_both_classes(positive.sum(), negative.sum())
    check_total_weight(positive.sum() + negative.sum())
    return Parts(collections, [futures[i] for i in np.flatnonzero(sizes)], int(sizes.sum()))


def stacked(blocks: Sequence[Any]) -> Any:
    if isinstance(blocks[0], pd.DataFrame):
        return pd.concat(blocks)
    if scipy.sparse.issparse(blocks[0]):
        return scipy.sparse.vstack(blocks, format="csr")
    return None if blocks[0] is None else np.concatenate(blocks)
