"""CatBoost with a ``loss``, giving ordinary Logloss models. Needs the extra ``catboost``."""

from boostloss.hosts.catboost.callables import metric, objective
from boostloss.hosts.catboost.training import train

__all__ = ["metric", "objective", "train"]
