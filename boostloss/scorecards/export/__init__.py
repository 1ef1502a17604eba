"""Write a `PointsTable` as JSON, as SQL or as a page. No module here imports `Scorecard`."""
