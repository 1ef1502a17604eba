"""Find a short table of points. It reads the training columns, chooses splits and fits points."""
