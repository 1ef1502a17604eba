"""LightGBM's ``train`` and ``cv`` with a ``loss``, giving ordinary binary models."""

from boostloss.hosts.lightgbm.training import cv, train

__all__ = ["cv", "train"]
