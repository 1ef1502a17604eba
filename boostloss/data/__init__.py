"""Turn what users hold into checked numbers, labels, columns and rows."""
