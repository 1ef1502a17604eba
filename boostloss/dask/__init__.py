"""Train on Dask collections with the hosts' own distributed engines. Needs the extra ``dask``."""

from boostloss.dask._lightgbm import train_lightgbm
from boostloss.dask._xgboost import train_xgboost

__all__ = ["train_lightgbm", "train_xgboost"]
