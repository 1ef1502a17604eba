"""The interface that each host implements for the rest of boostloss."""

import math
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

import numpy as np

from boostloss.data.checks import Estimator, Features, Floats, Params
from boostloss.data.rows import Rows
from boostloss.selection.trainer import Candidate, Data, Run, Trainer

if TYPE_CHECKING:
    from boostloss.data.columns import Categories

Booster = TypeVar("Booster")


@dataclass(frozen=True)
class Overrides:
    """The settings that a classifier's parameters impose on the host's estimator."""

    seed: int | None
    patience: int | None
    tunes_learning_rate: bool
    record: Callable[[Candidate], str] = lambda candidate: ""
    tailors: bool = False  # Whether a loss other than log-loss may be trained.
    cutoff: float | None = None  # Where the classifier acts, if that is known before training.

    def check_stopping_metric(self, name: str, counts_at: float) -> None:
        """Refuse to stop early on a metric that counts decisions at another cutoff than ours."""
        if self.cutoff is None or not math.isclose(counts_at, self.cutoff, rel_tol=1e-3):
            raise ValueError(
                f"Early stopping would follow the metric {name!r}, which counts the decisions at "
                f"{counts_at:g}, where this classifier does not act. It can stay flat, and end the "
                "training after one tree. Leave the metric out, to stop on the decision's cost."
            )


class BoosterTrainer(Trainer[Booster, Data]):
    """The trainer of a host, whose trials differ from its final training only in the record."""

    overrides: Overrides

    def trial(self, data: Data, run: Run[Data]) -> tuple[Booster, int]:
        return self._train(data, run, None)

    def final(self, data: Data, run: Run[Data]) -> tuple[Booster, int]:
        return self._train(data, run, self.overrides.record(run.candidate))

    @abstractmethod
    def _train(self, data: Data, run: Run[Data], record: str | None) -> tuple[Booster, int]:
        """Train a booster, and return it with its number of rounds. A trial has no record."""


class Host(Protocol[Booster]):
    """The operations on the models of one boosting library. A host holds no state."""

    sparse_zeros_are_missing: bool = False
    predicts_from_codes: bool = True  # Whether an array of category codes may replace a frame.
    precision: type[np.floating] = np.float64  # The library rounds features to this type.

    def booster_of(self, model: Estimator) -> Booster:
        """Return the booster that a fitted estimator or a booster predicts with."""

    def at_best_round(self, booster: Booster) -> Booster:
        """Return the booster without the rounds after the best one of early stopping."""
        return booster

    def without_best_round(self, booster: Booster) -> Booster:
        """Make the booster predict with all its rounds, and return it."""
        return booster

    def stopped_early(self, booster: Booster) -> bool:
        """Return whether a train function stopped it early, and no rounds were added since."""
        return False

    def convert(self, booster: Booster, intercept: float | None, record: str | None) -> Booster:
        """Return a copy as an ordinary binary model, with this intercept and record if given."""

    def negated(self, booster: Booster) -> Booster:
        """Return an ordinary binary model of the other class, without a record."""
        return self.rescaled(booster, -1, 0)

    def rescaled(self, booster: Booster, slope: float, shift: float) -> Booster:
        """Return a copy of an ordinary binary model whose margin is ``slope * margin + shift``."""

    def leaf_counts(
        self, booster: Booster, estimator: Estimator, rows: Rows
    ) -> tuple[Floats, Floats]:
        """Return the counts of training rows, and of these rows, by leaf of the first tree."""

    def gives_log_odds(self, model: Estimator) -> bool:
        """Return whether the model's objective shows that its margins are log-odds."""
        return True

    def own_cutoff(self, model: Estimator) -> float:
        """Return the probability above which the library's ``predict`` says the second class."""
        return 0.5

    def categories(self, booster: Booster, found: "Categories") -> "Categories | None":
        """Return the categories that the booster was trained on, given those ``found`` in a frame.

        It returns None if the library keeps no list, and matches any value by itself.
        """

    def load(self, path: str) -> Booster:
        """Check a model file for damage, and load it."""

    def shape(self, booster: Booster) -> tuple[int, int, list[str] | None]:
        """Return the number of rounds, the number of features, and their names if it has any."""

    def prediction_settings(self, estimator: Estimator) -> Params:
        """Return the parameters that `margin` needs and a model file lacks, as JSON values."""

    def classifier(self, booster: Booster, settings: Params) -> Estimator:
        """Return an unfitted estimator with these `prediction_settings`."""

    def read_record(self, booster: Booster) -> str | None:
        """Return the text of the booster's boostloss record, or None."""

    def with_record(self, booster: Booster, record: str) -> Booster:
        """Return the booster with this record. The one that was passed may be changed."""

    def margin(self, booster: Booster, estimator: Estimator, X: Features) -> Floats:
        """Return the log-odds for X, with the estimator's settings for predicting."""

    def importances(self, booster: Booster, estimator: Estimator) -> Floats:
        """Return each feature's importance, of the type that the estimator asks for."""

    def trainer(
        self, estimator: Estimator, rows: Rows, names: list[str] | None, overrides: Overrides
    ) -> Trainer[Booster, Any]:
        """Return a trainer with the estimator's settings, and refuse those that cannot work."""

    def unfitted_copy(self, estimator: Estimator) -> Estimator:
        from sklearn.base import clone  # slow to import

        return clone(estimator)

    def declared_categories(self, estimator: Estimator) -> Sequence[int | str]:
        """Return the columns whose raw values the estimator is told to read as categories."""
        return ()

    def reads_text(self, estimator: Estimator) -> bool:
        """Return whether some columns hold texts or vectors, which only the host can read."""
        return False

    def upgrade(self, estimator: Estimator) -> None:
        """Complete an estimator that an older version of the host pickled."""
        return None
