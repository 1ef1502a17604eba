"""Train on Dask collections with the hosts' own distributed engines. Needs the extra ``dask``."""

from boostloss.hosts.lightgbm.dask import train_lightgbm
from boostloss.hosts.xgboost.dask import train_xgboost

__all__ = ["train_lightgbm", "train_xgboost"]
