"""The one fit of all classifiers, which starts in `fit.py`.

It chooses a loss, a learning rate and a number of rounds on validation rows, then calibrates and
sets the threshold. It sees a model only through a `Trainer`.
"""
