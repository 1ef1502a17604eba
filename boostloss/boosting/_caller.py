"""The booster that is calling an objective or a metric.

The hosts pass nothing but the rows, so their booster is looked for on the call stack. What differs
by host is in ``hosts/<host>/caller.py``, which is imported when that host first calls.
"""

from __future__ import annotations

import ctypes
import functools
import inspect
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from importlib import import_module
from types import FrameType
from typing import TYPE_CHECKING, Any, Generic, Literal, TypeVar
from weakref import WeakKeyDictionary

if TYPE_CHECKING:
    from boostloss._rows import Rows
    from boostloss.boosting._derivatives import Outputs
    from boostloss.boosting.objective import Objective

Booster = TypeVar("Booster")
Predictions = Literal["margin", "probability"]

# An objective holds no state, so what it has learned of a training is kept by the booster.
_SIZE_PER_ROUND: WeakKeyDictionary[object, float] = WeakKeyDictionary()


def stack(frame: FrameType | None = None) -> Iterator[tuple[str, FrameType]]:
    """Each frame from this one outwards, with the name of its package."""
    frame = frame or inspect.currentframe()
    while frame is not None:
        yield frame.f_globals.get("__name__", "").partition(".")[0], frame
        frame = frame.f_back


@dataclass(frozen=True)
class Caller(ABC, Generic[Booster]):
    booster: Booster
    frame: FrameType  # That of the booster's method which made the call.

    @property
    def is_training(self) -> bool:
        """Whether it wants gradients. Otherwise it wants a metric's value."""
        return self.frame.f_code.co_name in ("update", "boost")

    @property
    def library(self) -> ctypes.CDLL | None:
        """The host's compiled code."""
        names = list(self.frame.f_globals.values())
        return next((each for each in names if isinstance(each, ctypes.CDLL)), None)

    def arguments_of(self, *functions: str) -> Mapping[str, Any]:
        """The variables of the host's nearest function with one of these names, if one runs."""
        (host, _), *outer = stack(self.frame)
        frames = (frame for package, frame in outer if package == host)
        return next((each.f_locals for each in frames if each.f_code.co_name in functions), {})

    def derivatives(self, objective: Objective, rows: Rows) -> Outputs:
        """This round's gradients and Hessians. A new training is checked and started first."""
        if self.booster not in _SIZE_PER_ROUND:
            self.check(objective, rows)
            if not self.rounds:
                return self.first_derivatives(objective, rows)
        return objective.derivatives(rows, self.size(objective, rows), lifts=self.can_lift)

    def size(self, objective: Objective, rows: Rows) -> float:
        """The size of the model so far, as `Steps.at` takes it."""
        if not (rounds := self.rounds):
            return 0.0
        if self.booster not in _SIZE_PER_ROUND:
            is_needed = objective.steps.narrowness > 0
            _SIZE_PER_ROUND[self.booster] = self.size_per_round(rows) if is_needed else 0.0
        return rounds * _SIZE_PER_ROUND[self.booster]

    @property
    def can_lift(self) -> bool:
        """Whether all workers can agree on the factor of `Derivatives.lifted`."""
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
        """What the booster passes to a metric."""

    @abstractmethod
    def check(self, objective: Objective, rows: Rows) -> None:
        """Refuse the settings and the built-in metrics that would go wrong beside the objective."""

    @abstractmethod
    def first_derivatives(self, objective: Objective, rows: Rows) -> Outputs:
        """Those of the first round, which also puts the start into the model."""

    @abstractmethod
    def size_per_round(self, rows: Rows) -> float:
        """The learning rate, times the splits of the first tree, over the number of rows."""


@functools.cache
def _caller_class(host: str) -> type[Caller[Any]]:
    kind: type[Caller[Any]] = import_module(f"boostloss.hosts.{host}.caller").CALLER
    return kind


def find_caller() -> Caller[Any] | None:
    """None unless a booster of XGBoost or LightGBM is making this call."""
    for package, frame in stack():
        if package in ("xgboost", "lightgbm") and "Booster" in frame.f_globals:
            booster = frame.f_locals.get("self")
            if isinstance(booster, frame.f_globals["Booster"]):
                return _caller_class(package)(booster, frame)
    return None
