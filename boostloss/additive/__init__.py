"""Read a booster whose trees each use one feature, whichever host trained it.

Scorecards are made from these trees. `TailoredClassifier` also reads them, to store in its record
what a scorecard needs to know of the training rows.
"""
