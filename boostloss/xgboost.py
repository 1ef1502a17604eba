"""XGBoost's ``train`` and ``cv`` with a ``loss``, giving ordinary binary:logistic models."""

from boostloss.hosts.xgboost.training import cv, train

__all__ = ["cv", "train"]
