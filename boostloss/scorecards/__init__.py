"""An additive model as a table of points."""
