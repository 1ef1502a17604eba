"""An additive model as a table of points.

A card has a `Term` for each feature, and a term has a `Bin` for each range or group of categories.
A *row* is always one of X, and its *place* in a term is the index of its bin.
`table.PointsTable` holds a card's data, and `card.Scorecard` adds the methods that users call.
`build.scorecard` makes a card from any additive model, and `classifier` fits a short one.

Pickles name the classes in bins, card, classifier, known, reader, report, scale and validation, and
hold their fields by name. Moving one needs an entry in `boostloss._stored`.
"""
