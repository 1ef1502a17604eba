"""Train gradient-boosted trees for the cutoff you act at, and find out whether it paid."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from boostloss import _stored as _stored
from boostloss import datasets as datasets
from boostloss.boosting.metric import beta_metric, metric
from boostloss.boosting.objective import beta_objective, objective
from boostloss.decisions.decide import decide
from boostloss.evaluation.comparison import compare
from boostloss.evaluation.curves import CostCurve, cost_curve
from boostloss.evaluation.decomposition import Decomposition, Reliability, decompose
from boostloss.evaluation.properties import Counterexample, Properties, Verdict, check_properties
from boostloss.evaluation.report import ModelResult, Report, Stretch
from boostloss.evaluation.scores import (
    entropy,
    expected_loss,
    mean_score,
    regret,
    scorer,
    skill_score,
)
from boostloss.losses.base import Loss
from boostloss.losses.beta import BetaLoss
from boostloss.losses.general import ProperLoss
from boostloss.losses.rules import (
    AbsoluteDeviation,
    BrierScore,
    CostLoss,
    LogLoss,
    Misclassification,
)

if TYPE_CHECKING:
    from boostloss import catboost as catboost
    from boostloss import dask as dask
    from boostloss import lightgbm as lightgbm
    from boostloss import plots as plots
    from boostloss import xgboost as xgboost
    from boostloss.estimators.linear import TailoredLinearClassifier
    from boostloss.estimators.loading import load_classifier
    from boostloss.estimators.trees import TailoredClassifier
    from boostloss.evaluation.splits import compare_estimators
    from boostloss.hosts.conversion import to_probability_model, training_record
    from boostloss.hosts.record import TrainingRecord
    from boostloss.scorecards.build import scorecard
    from boostloss.scorecards.card import Scorecard
    from boostloss.scorecards.classifier import ScorecardClassifier
    from boostloss.selection.report import FitReport

__version__ = "0.4.0"

__all__ = [
    "AbsoluteDeviation",
    "BetaLoss",
    "BrierScore",
    "CostCurve",
    "CostLoss",
    "Counterexample",
    "Decomposition",
    "FitReport",
    "LogLoss",
    "Loss",
    "Misclassification",
    "ModelResult",
    "ProperLoss",
    "Properties",
    "Reliability",
    "Report",
    "Scorecard",
    "ScorecardClassifier",
    "Stretch",
    "TailoredClassifier",
    "TailoredLinearClassifier",
    "TrainingRecord",
    "Verdict",
    "beta_metric",
    "beta_objective",
    "check_properties",
    "compare",
    "compare_estimators",
    "cost_curve",
    "decide",
    "decompose",
    "entropy",
    "expected_loss",
    "load_classifier",
    "mean_score",
    "metric",
    "objective",
    "regret",
    "scorecard",
    "scorer",
    "skill_score",
    "to_probability_model",
    "training_record",
]

# These need packages that are slow to import, or optional.
_LAZY_MODULES = ("catboost", "dask", "lightgbm", "plots", "xgboost")
_LAZY_NAMES = {
    "load_classifier": "estimators.loading",
    "FitReport": "selection.report",
    "Scorecard": "scorecards.card",
    "ScorecardClassifier": "scorecards.classifier",
    "TailoredClassifier": "estimators.trees",
    "TailoredLinearClassifier": "estimators.linear",
    "compare_estimators": "evaluation.splits",
    "scorecard": "scorecards.build",
    "TrainingRecord": "hosts.record",
    "to_probability_model": "hosts.conversion",
    "training_record": "hosts.conversion",
}


def __getattr__(name: str) -> Any:
    if name in _LAZY_MODULES:
        return import_module(f"{__name__}.{name}")
    if name in _LAZY_NAMES:
        return getattr(import_module(f"{__name__}.{_LAZY_NAMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
