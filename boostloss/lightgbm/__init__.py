"""LightGBM's ``train`` and ``cv`` with a ``loss``, giving ordinary binary models."""

from boostloss.lightgbm._engine import cv, train

__all__ = ["cv", "train"]
