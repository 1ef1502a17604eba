"""The private names of XGBoost that boostloss uses exist, and mean what it takes them to mean."""

import xgboost
from support import logistic_data
from xgboost.callback import EarlyStopping, TrainingCallback

from boostloss.hosts.xgboost import private

X, Y, _ = logistic_data(200)


def test_early_stopping():
    assert private.min_delta(EarlyStopping(rounds=9, min_delta=0.25)) == 0.25


def test_the_folds_of_cv():
    rounds = []

    class Count(TrainingCallback):
        def after_training(self, model):
            rounds.extend(each.num_boosted_rounds() for each in private.folds(model).values())
            return model

    xgboost.cv({}, xgboost.DMatrix(X, Y), 2, nfold=3, callbacks=[Count()])
    assert rounds == [2, 2, 2]
