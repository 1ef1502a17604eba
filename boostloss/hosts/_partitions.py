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
from boostloss.data.checks import Features, Params, as_column, as_labels, check_lengths
from boostloss.data.rows import Rows
from boostloss.hosts._shared import share_of_positives

Collection: TypeAlias = Any  # a Dask Array, DataFrame or Series
Evals: TypeAlias = Mapping[str, Sequence[Collection]]  # name -> (X, y) or (X, y, sample_weight)
History: TypeAlias = Params  # The values of each metric by round, for each data set.


def persisted(client: Client, data: Sequence[Collection]) -> list[Collection]:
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
    """Futures of the partitions that have rows."""

    futures: list[Any]
    sizes: list[int]
    class_totals: tuple[float, float]

    @classmethod
    def of(cls, client: Client, data: Sequence[Collection]) -> "Parts":
        """Check every partition, so that bad input fails before any worker waits for another."""
        blocks = [
            collection.to_delayed().ravel()
            if isinstance(collection, dask.array.Array)
            else collection.to_delayed()
            for collection in data
        ]
        checked = delayed(_checked_part)
        futures = client.compute([checked(*block) for block in zip(*blocks, strict=True)])
        sizes, positive, negative = np.transpose(client.gather(client.map(_summary, futures)))
        filled = np.flatnonzero(sizes)
        totals = positive.sum(), negative.sum()
        return cls([futures[i] for i in filled], [int(sizes[i]) for i in filled], totals)

    @property
    def base_rate(self) -> float:
        return share_of_positives(*self.class_totals)


def stacked(blocks: Sequence[Any]) -> Any:
    if isinstance(blocks[0], pd.DataFrame):
        return pd.concat(blocks)
    if scipy.sparse.issparse(blocks[0]):
        return scipy.sparse.vstack(blocks, format="csr")
    return None if blocks[0] is None else np.concatenate(blocks)
