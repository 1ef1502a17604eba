"""scikit-learn classifiers that act at a cutoff."""
