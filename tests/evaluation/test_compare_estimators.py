import numpy as np
import pandas as pd
import pytest
import sklearn
from joblib import parallel_config
from lightgbm import LGBMClassifier
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import logistic_data

from boostloss import (
    BrierScore,
    CostLoss,
    LogLoss,
    TailoredClassifier,
    TailoredLinearClassifier,
    compare,
    compare_estimators,
    scorer,
)

COST = CostLoss(0.3)
MODELS = {
    "prior": DummyClassifier(),
    "logistic": make_pipeline(StandardScaler(), LogisticRegression()),
}


def test_estimators_share_splits_and_get_a_corrected_interval(capsys):
    X, y, _ = logistic_data(600)
    labels, cv = np.where(y, "bad", "good"), KFold(6)
    options = {"pos_label": "bad", "cv": cv, "n_jobs": 2, "progress": True}
    with parallel_config(backend="threading"):  # New processes take seconds to start.
        report = compare_estimators(MODELS, pd.DataFrame(X), labels, rule=COST, **options)
    assert "12/12" in capsys.readouterr().err
    costs = [
        -cross_val_score(model, X, y, scoring=scorer(COST), cv=cv) for model in MODELS.values()
    ]
    assert_allclose([result.split_costs for result in report.values()], costs)
    error = np.sqrt((1 / 6 + 1 / 5) * np.var(costs[1] - costs[0], ddof=1))
    result = report["logistic"]
    assert result.high - result.difference == pytest.approx(stats.t(5).ppf(0.975) * error)
    assert result.verdict == "better"


def test_estimators_get_weights_and_the_same_splits_each_time():
    X, y, _ = logistic_data(600)
    weight = np.where(y, 1.0, 20.0)
    first, second = (
        compare_estimators(MODELS, X, y, fp=3, fn=7, sample_weight=weight) for _ in "12"
    )
    assert first["prior"].mean == pytest.approx(7 * np.average(y, weights=weight), rel=0.01)
    assert_array_equal(first["logistic"].split_costs, second["logistic"].split_costs)


def test_groups_do_not_leak():
    from sklearn.neighbors import KNeighborsClassifier

    X, y, _ = logistic_data(200)
    groups, models = np.tile(np.arange(200), 3), MODELS | {"memory": KNeighborsClassifier(1)}
    report = compare_estimators(models, X[groups], y[groups], rule=COST, groups=groups)
    assert report["memory"].mean > report["logistic"].mean


def test_groups_reach_a_classifiers_own_validation():
    X, y, _ = logistic_data(300)
    tailored = TailoredClassifier(LGBMClassifier(n_estimators=3), cutoff=0.3, cv=GroupKFold(2))
    models = MODELS | {"tailored": make_pipeline(StandardScaler(), tailored)}
    report = compare_estimators(models, X, y, rule=COST, groups=np.arange(300) // 3, cv=2)
    assert len(report["tailored"].split_costs) == 2


def test_a_nested_pos_label_decides_which_class_is_scored():
    X, y, _ = logistic_data()
    model = make_pipeline(StandardScaler(), TailoredLinearClassifier(cutoff=0.3, pos_label=0))
    own = cross_val_score(model, X, y, cv=KFold(2))
    assert_allclose(cross_val_score(model, X, y, cv=KFold(2), scoring=scorer(COST)), own)
    report = compare_estimators(MODELS | {"own": model}, X, y, rule=COST, cv=KFold(2))
    assert_allclose(report["own"].split_costs, -own)


def test_several_classes():
    X, y, _ = logistic_data(600)
    y = y + (X[:, 4] > 0)
    tables = {name: clone(model).fit(X, y).predict_proba(X) for name, model in MODELS.items()}
    assert compare(y, tables, rule=LogLoss())["logistic"].verdict == "better"
    assert compare_estimators(MODELS, X, y, rule=BrierScore())["logistic"].verdict == "better"


class CostWeighted(ClassifierMixin, BaseEstimator):
    """Forecasts the positives' share of the costs at stake, so its forecast shows what it got."""

    def __init__(self, cutoff=None, pos_label=None):
        self.cutoff = cutoff
        self.pos_label = pos_label

    def fit(self, X, y, *, fp=1, fn=1, tp=0, tn=0):
        self.classes_ = np.unique(y)
        place = 1 if self.pos_label is None else self.classes_.tolist().index(self.pos_label)
        positive = y == self.classes_[place]
        share = np.average(positive, weights=np.where(positive, fn - tp, fp - tn))
        self.table_ = [1 - share, share] if place else [share, 1 - share]
        return self

    def predict_proba(self, X):
        return np.tile(self.table_, (len(X), 1))

    def score(self, X, y):
        return 0.0


def bills(y, fp, fn, tp, trained_with_costs):
    """The cost of `CostWeighted` on three folds, worked out without boostloss."""
    fn = np.broadcast_to(fn, len(y))
    for train, test in KFold(3).split(y):
        stakes = np.where(y, fn - tp, fp)[train] if trained_with_costs else None
        p = np.average(y[train], weights=stakes)
        acted = p * tp + (1 - p) * fp < p * fn[test]
        yield np.where(acted, np.where(y[test], tp, fp), y[test] * fn[test]).mean()


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("per_row", [False, True])
def test_each_folds_costs_reach_the_estimators_that_can_use_them(per_row, routing):
    X, y, weight = logistic_data(300)
    fn = 5 * weight if per_row else 8
    models = {
        "prior": DummyClassifier(),
        "plain": CostWeighted(),
        "piped": make_pipeline(StandardScaler(), make_pipeline(StandardScaler(), CostWeighted())),
        "own cutoff": CostWeighted(cutoff=0.4),
    }
    trained = {"prior": False, "plain": True, "piped": True, "own cutoff": False}
    with sklearn.config_context(enable_metadata_routing=routing):
        if routing:
            asking = CostWeighted().set_fit_request(fp=True, fn=True, tp=True)
            models["search"] = GridSearchCV(asking, {}, cv=2)
            trained["search"] = True
        report = compare_estimators(models, X, y, fp=5, fn=fn, tp=1, cv=KFold(3))
    assert report["plain"].mean != report["prior"].mean
    for name, with_costs in trained.items():
        assert_allclose(report[name].split_costs, list(bills(y, 5, fn, 1, with_costs)))
    without_model = min(np.mean(y * fn), np.mean(np.where(y, 1, 5)))
    assert report["plain"].saving_over_no_model == pytest.approx(
        without_model - report["plain"].mean
    )


def test_costs_are_trained_for_the_class_that_they_are_scored_on():
    X, y, weight = logistic_data(300)
    options = {"fp": 5, "fn": 5 * weight, "cv": KFold(3), "pos_label": 0}
    report = compare_estimators(MODELS | {"own": CostWeighted()}, X, 1 - y, **options)
    assert_allclose(report["own"].split_costs, list(bills(y, 5, 5 * weight, 0, True)))
    with pytest.raises(ValueError, match="another pos_label"):
        compare_estimators(MODELS | {"own": CostWeighted(pos_label=1)}, X, 1 - y, **options)


def test_costs_that_do_not_fit_the_rows_are_refused():
    X, y, weight = logistic_data(300)
    with pytest.raises(ValueError, match="fn and X have different pandas indexes"):
        compare_estimators(MODELS, pd.DataFrame(X), y, fp=1, fn=pd.Series(weight)[::-1])
    with pytest.raises(ValueError, match="Costs need two classes"):
        compare_estimators(MODELS, X, y + (X[:, 4] > 0), fp=1, fn=weight)


def test_too_few_positives_give_no_verdict():
    X, _, _ = logistic_data(300)
    with pytest.warns(UserWarning, match="too few positives: 15"):
        report = compare_estimators(MODELS, X, X[:, 0] > np.sort(X[:, 0])[-16], rule=COST, cv=3)
    assert report["logistic"].verdict == "cannot tell"
