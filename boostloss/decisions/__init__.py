"""From probabilities to actions: costs, cutoffs and budgets. Needs NumPy and SciPy only."""
