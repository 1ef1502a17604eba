"""Find a short table of points. This package knows arrays and losses, and no card or estimator."""
