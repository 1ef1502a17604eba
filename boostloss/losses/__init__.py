"""From a weight function to a loss and its derivatives, in float64. Knows no host."""
