"""An additive model as a table of points.

`table.PointsTable` holds a card's data, and `card.Scorecard` adds the methods that users call.
`build.scorecard` makes a card from any additive model, and `classifier` fits a short one.

Pickles name the classes in card, classifier, known, reader, report, scale and terms, and hold their
fields by name. Moving or renaming one needs a migration, as in `Scorecard.__setstate__`.
"""
