"""Score and compare forecasts, from plain arrays. This package needs no host."""
