"""From plain arrays to small immutable results. Needs no host."""
