"""The private names of XGBoost that boostloss uses exist, and mean what it takes them to mean."""

import numpy as np
import xgboost
from numpy.testing import assert_array_equal
from support import logistic_data, run_python
from xgboost.callback import EarlyStopping, TrainingCallback

from boostloss.hosts.xgboost import private

X, Y, _ = logistic_data(200)


def test_the_c_api_does_what_the_public_methods_do():
    data = xgboost.DMatrix(X, Y)
    assert private.has_c_api(data)
    ours, theirs = (xgboost.Booster({"objective": "binary:logistic"}, [data]) for _ in range(2))
    gradient, hessian = np.float32(0.5 - Y), np.float32(X[:, 0] ** 2)
    private.update(ours, data, 0)
    private.Boost(ours, data)(1, gradient, hessian)
    theirs.update(data, 0)
    theirs.boost(data, iteration=1, grad=gradient, hess=hessian)
    assert ours.get_dump() == theirs.get_dump()
    margins = private.Margins(ours, data, training=True)
    assert_array_equal(margins(), theirs.predict(data, output_margin=True))
    assert margins() is margins()  # So they did not come from predict.


def test_margins_of_an_unexpected_shape_come_from_predict():
    data = xgboost.DMatrix(X, np.column_stack([Y, 1 - Y]))
    booster = xgboost.train({}, data, 1)
    margins = private.Margins(booster, data, training=False)()
    assert_array_equal(margins, booster.predict(data, output_margin=True))


def test_early_stopping():
    stopping, booster = EarlyStopping(rounds=9, min_delta=0.25), xgboost.Booster()
    assert private.min_delta(stopping) == 0.25
    stopping.after_iteration(booster, 0, {"data": {"logloss": [1.0]}})
    private.forget_scores(stopping)
    stopping.after_iteration(booster, 1, {"data": {"logloss": [1.0, 2.0]}})
    assert booster.best_iteration == 1


def test_the_folds_of_cv():
    rounds = []

    class Count(TrainingCallback):
        def after_training(self, model):
            rounds.extend(each.num_boosted_rounds() for each in private.fold_boosters(model))
            return model

    xgboost.cv({}, xgboost.DMatrix(X, Y), 2, nfold=3, callbacks=[Count()])
    assert rounds == [2, 2, 2]


def test_importing_needs_none_of_them():
    run_python(
        "import xgboost.core as core, boostloss\n"
        "kept = {name: vars(core).pop(name) for name in ('_LIB', '_check_call')}\n"
        "boostloss.xgboost.train"
    )
