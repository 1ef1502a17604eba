"""One booster's training on a loss: where it starts, and how long each round's step is.

The one line and the train functions both train through this. Each host has a subclass.
"""

import sys
import weakref
from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any

from boostloss.boosting.cluster import sees_all_workers
from boostloss.boosting.derivatives import Derivatives, Outputs
from boostloss.boosting.kernels.threads import Team
from boostloss.data.checks import Array
from boostloss.data.rows import Rows


class Training(ABC):
    """What has to be remembered from round to round. It does not keep the booster alive."""

    def __init__(self, booster: Any) -> None:
        self._booster = weakref.ref(booster)
        self._lifts = sees_all_workers(booster)  # All workers must agree on one `Lift`.
        self._size_per_round: float | None = None
        # A host fetches its first margins before we can set the start, so these replace them.
        self._first_margins: Array | None = None

    @property
    def booster(self) -> Any:
        return self._booster()

    def step(self, derivatives: Derivatives, rows: Rows, n_threads: int | None = None) -> Outputs:
        """Return this round's gradients and Hessians. Asking twice gives the same answer."""
        rounds = self.rounds
        if rounds:
            self._first_margins = None
        elif self._first_margins is not None and len(self._first_margins) == len(rows):
            rows = replace(rows, prediction=self._first_margins)
        # The first tree is measured once. Log-loss is not narrow, so its steps never shorten.
        if rounds and derivatives.steps.narrowness and self._size_per_round is None:
            self._size_per_round = self.size_per_round(rows)
        size = rounds * (self._size_per_round or 0.0)
        return derivatives.compute(rows, n_threads, size, lifts=self._lifts, team=self.team)

    @property
    @abstractmethod
    def rounds(self) -> int:
        """How many rounds the booster has."""

    @abstractmethod
    def team(self) -> Team:
        """Return the threads that the booster trains with."""

    @abstractmethod
    def size_per_round(self, rows: Rows) -> float:
        """Return the learning rate, times the splits of the first tree, over the number of rows."""


def tag_mlflow_run(objective: object) -> None:
    """Tag an active MLflow run with the objective, which its autologging does not record."""
    mlflow = sys.modules.get("mlflow")
    if mlflow and mlflow.active_run():
        mlflow.set_tag("boostloss.objective", repr(objective))
