"""What the rest of boostloss asks of a host."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

import numpy as np

from boostloss._features import Estimator, Features
from boostloss._rows import Rows
from boostloss._validation import Floats, Params
from boostloss.selection.trainer import Data, Run, Trainer

if TYPE_CHECKING:
    from boostloss.inputs import Categories

Booster = TypeVar("Booster")


@dataclass(frozen=True)
class Overrides:
    """What the classifier's own parameters decide in place of the estimator's."""

    seed: int | None
    patience: int | None
    tunes_learning_rate: bool
    tailors: bool = False  # Whether a loss other than log-loss may be trained.
    cutoff: float | None = None  # Where the classifier acts, if that is known before training.

    def check_stopping_metric(self, name: str, counts_at: float) -> None:
        """For a metric that counts the decisions at some cutoff, and drives early stopping."""
        if self.cutoff is None or not math.isclose(counts_at, self.cutoff, rel_tol=1e-3):
            raise ValueError(
                f"Early stopping would follow the metric {name!r}, which counts the decisions at "
                f"{counts_at:g}, where this classifier does not act. It can stay flat, and end the "
                "training after one tree. Leave the metric out, to stop on the decision's cost."
            )


class BoosterTrainer(Trainer[Booster, Data]):
    """The trainer of a host, whose trials differ from its final training only in the record."""

    def trial(self, data: Data, run: Run[Data]) -> tuple[Booster, int]:
        return self._train(data, run, None)

    def final(self, data: Data, run: Run[Data], record: str) -> tuple[Booster, int]:
        return self._train(data, run, record)

    @abstractmethod
    def _train(self, data: Data, run: Run[Data], record: str | None) -> tuple[Booster, int]:
        """Train a booster, and return it with its number of rounds. A trial has no record."""


class Host(Protocol[Booster]):
    """One library. It holds no state."""

    sparse_zeros_are_missing: bool = False
    predicts_from_codes: bool = True  # Whether an array of category codes may replace a frame.
    precision: type[np.floating] = np.float64  # What it rounds the features to.

    def booster_of(self, model: Estimator) -> Booster:
        """The trees that a booster or a fitted estimator predicts with."""

    def at_best_round(self, booster: Booster) -> Booster:
        """Without the rounds after that at which early stopping found it best."""
        return booster

    def without_best_round(self, booster: Booster) -> Booster:
        """The same booster, which now predicts with all its rounds."""
        return booster

    def stopped_early(self, booster: Booster) -> bool:
        """Whether a train function left it with later rounds, and nobody has added any since."""
        return False

    def convert(self, booster: Booster, intercept: float | None, record: str | None) -> Booster:
        """A copy that is an ordinary binary model, from one trained with a custom objective."""

    def negated(self, booster: Booster) -> Booster:
        """An ordinary binary model of the other class, without a record."""
        return self.rescaled(booster, -1, 0)

    def rescaled(self, booster: Booster, slope: float, shift: float) -> Booster:
        """A copy of an ordinary binary model, whose margin is ``slope * margin + shift``."""

    def leaf_counts(
        self, booster: Booster, estimator: Estimator, rows: Rows
    ) -> tuple[Floats, Floats]:
        """How many training rows reached each leaf of the first tree, and how many of these do."""

    def gives_log_odds(self, model: Estimator) -> bool:
        """Whether the model says so itself. That of a custom objective may not."""
        return True

    def own_cutoff(self, model: Estimator) -> float:
        """The probability above which the host's own ``predict`` says the second class."""
        return 0.5

    def categories(self, booster: Booster, found: "Categories") -> "Categories | None":
        """Those that it was trained on, for a frame in which these were found.

        None if it keeps no list, and matches any value by itself.
        """

    def load(self, path: str) -> Booster: ...

    def shape(self, booster: Booster) -> tuple[int, int, list[str] | None]:
        """The number of rounds, the number of features, and their names if it was given any."""

    def prediction_settings(self, estimator: Estimator) -> Params:
        """The parameters that `margin` needs and a model file does not hold, as JSON values."""

    def classifier(self, booster: Booster, settings: Params) -> Estimator:
        """An estimator with these `prediction_settings`."""

    def read_record(self, booster: Booster) -> str | None: ...

    def with_record(self, booster: Booster, record: str) -> Booster:
        """The booster with this record. The one that was passed may be changed."""

    def margin(self, booster: Booster, estimator: Estimator, X: Features) -> Floats: ...

    def importances(self, booster: Booster, estimator: Estimator) -> Floats: ...

    def trainer(
        self, estimator: Estimator, rows: Rows, names: list[str] | None, overrides: Overrides
    ) -> Trainer[Booster, Any]:
        """Refuses the settings that cannot take effect. The estimator is only read."""

    def unfitted_copy(self, estimator: Estimator) -> Estimator:
        from sklearn.base import clone  # slow to import

        return clone(estimator)

    def declared_categories(self, estimator: Estimator) -> Sequence[int | str]:
        """The columns whose raw values the estimator is told to read as categories."""
        return ()

    def reads_text(self, estimator: Estimator) -> bool:
        """Whether some columns hold texts or vectors, which only the host can read."""
        return False

    def upgrade(self, estimator: Estimator) -> None:
        """Complete an estimator that an older version of the host pickled."""
        return None
