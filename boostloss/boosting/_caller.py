"""The booster that is calling an objective or a metric.

The hosts pass nothing but the rows, so their booster is looked for on the call stack. What differs
by host is in ``hosts/<host>/caller.py``, which is imported when that host first calls.
"""

from __future__ import annotations

import ctypes
import functools
import sys
from abc import ABC, abstractmethod
from dataclasses import dataclass
from importlib import import_module
from types import FrameType
from typing import TYPE_CHECKING, Any, Generic, Literal, TypeVar
from weakref import WeakKeyDictionary

from boostloss.callers.stack import stack
from boostloss.data.checks import ParamsLike

if TYPE_CHECKING:
    from boostloss.boosting.derivatives import Outputs
    from boostloss.boosting.objective import Objective
    from boostloss.data.rows import Rows

Booster = TypeVar("Booster")
Predictions = Literal["margin", "probability"]

# An objective holds no state, so each booster's size per round and scale are kept here.
_KNOWN: WeakKeyDictionary[object, tuple[float, float]] = WeakKeyDictionary()


@dataclass(frozen=True)
class Caller(ABC, Generic[Booster]):
    """A host's booster that is calling an objective or a metric. Each host has a subclass."""

    booster: Booster
    frame: FrameType  # This is the frame of the booster's method that made the call.

    @property
    def is_training(self) -> bool:
        """Whether it wants gradients. Otherwise it wants a metric's value."""
        return self.frame.f_code.co_name in ("update", "boost")

    @property
    def library(self) -> ctypes.CDLL | None:
        """The host's compiled code."""
        names = list(self.frame.f_globals.values())
        return next((each for each in names if isinstance(each, ctypes.CDLL)), None)

    def arguments_of(self, *functions: str) -> ParamsLike:
        """Return the variables of the host's nearest running function with one of these names."""
        (host, _), *outer = stack(self.frame)
        frames = (frame for package, frame in outer if package == host)
        return next((each.f_locals for each in frames if each.f_code.co_name in functions), {})

    def derivatives(self, objective: Objective, rows: Rows) -> Outputs:
        """Return this round's gradients and Hessians. A new training is checked first."""
        if self.booster not in _KNOWN:
            self.check(objective, rows)
            if not self.rounds:
                _tag_tracked_run(objective)
                return self.first_derivatives(objective, rows)
        return self.later_derivatives(objective, rows)

    def later_derivatives(
        self, objective: Objective, rows: Rows, intercept: float = 0.0
    ) -> Outputs:
        """Return the derivatives once the start is in the model, or held in ``intercept``."""
        rounds = self.rounds
        if rounds and self.booster not in _KNOWN:
            is_needed = objective.steps.narrowness > 0
            _KNOWN[self.booster] = (self.size_per_round(rows), self.scale) if is_needed else (0, 1)
        size, scale = _KNOWN[self.booster] if rounds else (0.0, self.scale)
        options = {"scale": scale, "intercept": intercept}
        return objective.derivatives(rows, rounds * size, rescales=self.can_rescale, **options)

    @property
    def scale(self) -> float:
        """The factor on both the gradient and the Hessian, as in `Step`."""
        return 1.0

    @property
    def can_rescale(self) -> bool:
        """Whether all workers can agree on the factor of `Derivatives.rescaling_for`."""
        return True

    @property
    @abstractmethod
    def rounds(self) -> int:
        """How many rounds the booster has."""

    @property
    @abstractmethod
    def n_threads(self) -> int:
        """The booster's limit on threads, or 0 if it has none."""

    @abstractmethod
    def predictions(self) -> Predictions:
        """Return whether the booster passes margins or probabilities to a metric."""

    @abstractmethod
    def check(self, objective: Objective, rows: Rows) -> None:
        """Refuse the settings and the built-in metrics that would go wrong beside the objective."""

    @abstractmethod
    def first_derivatives(self, objective: Objective, rows: Rows) -> Outputs:
        """Return the derivatives of the first round, and put the start into the model."""

    @abstractmethod
    def size_per_round(self, rows: Rows) -> float:
        """Return the learning rate, times the splits of the first tree, over the number of rows."""


def _tag_tracked_run(objective: Objective) -> None:
    """Tag an active MLflow run with the objective, which its autologging does not record."""
    mlflow = sys.modules.get("mlflow")
    if mlflow and any(package == "mlflow" for package, _ in stack()) and mlflow.active_run():
        mlflow.set_tag("boostloss.objective", repr(objective))


@functools.cache
def _caller_class(host: str) -> type[Caller[Any]]:
    kind: type[Caller[Any]] = import_module(f"boostloss.hosts.{host}.caller").CALLER
    return kind


def find_caller() -> Caller[Any] | None:
    """Return the XGBoost or LightGBM booster that is making this call, or None."""
    for package, frame in stack():
        if package in ("xgboost", "lightgbm") and "Booster" in frame.f_globals:
            booster = frame.f_locals.get("self")
            if isinstance(booster, frame.f_globals["Booster"]):
                return _caller_class(package)(booster, frame)
    return None
