"""Stored pickles look for this class here."""

from boostloss.selection.report import FitReport

__all__ = ["FitReport"]
