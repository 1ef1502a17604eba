"""From a loss to the objectives and metrics that hosts take. This package imports no host."""
