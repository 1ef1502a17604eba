"""Turn probabilities into actions, by costs, cutoffs and targets. It needs only NumPy and SciPy."""
