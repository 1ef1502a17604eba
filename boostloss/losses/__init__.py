"""Losses that are defined by a weight function, and their derivatives, in float64."""
