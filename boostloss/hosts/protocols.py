"""What the rest of boostloss asks of a host."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, Protocol, Self, TypeVar

import numpy as np

from boostloss._rows import Rows
from boostloss._validation import Floats
from boostloss.boosting.metric import Metric
from boostloss.losses.base import Loss

if TYPE_CHECKING:
    from boostloss.inputs import Categories

Booster = TypeVar("Booster")
Model = TypeVar("Model")
Data = TypeVar("Data")


@dataclass(frozen=True)
class Candidate:
    """One way to train."""

    loss: Loss
    blend: float
    learning_rate: float
    base_score: float | None = None  # The model's intercept, if the rows have an ``offset``.
    weighting: str = "none"  # How costs that differ by row shape the training rows.


@dataclass(frozen=True)
class Run(Generic[Data]):
    """One training."""

    candidate: Candidate
    rounds: int
    validation: Data | None = None
    patience: int | None = None
    judge: Metric | None = None  # What early stopping follows, unless the estimator names a metric.
    first: bool = False  # A tuner's pruning follows the first training of a fit.

    @classmethod
    def watching(
        cls,
        trainer: "Trainer[Model, Data]",
        candidate: Candidate,
        data: Data,
        validation: Rows,
        judge: Metric,
    ) -> "Run[Data]":
        """With all the trainer's rounds, and the validation rows if anything will look at them."""
        is_watched = trainer.patience or trainer.has_callbacks or trainer.needs_validation
        watched = trainer.data(validation, data) if is_watched else None
        return cls(candidate, trainer.rounds, watched, trainer.patience, judge)


class Trainer(Protocol[Model, Data]):
    """The settings of the user's estimator, frozen for one fit."""

    @property
    def rounds(self) -> int: ...

    @property
    def learning_rate(self) -> float: ...

    @property
    def patience(self) -> int | None: ...

    @property
    def has_callbacks(self) -> bool:
        return False

    @property
    def needs_validation(self) -> bool:
        """Whether a callback reads validation results, even without early stopping."""
        return False

    @property
    def can_be_cut(self) -> bool:
        """Whether a model's first rounds are the model that fewer rounds would have given."""
        return False

    def for_sample(self, share: float) -> Self:
        """The same settings, with limits that count rows scaled to this share of the rows."""
        return self

    def data(self, rows: Rows, reference: Data | None = None) -> Data:
        """The host's data set. If the rows have an ``offset``, training starts from those
        margins, and the candidate's ``base_score`` becomes the model's intercept."""

    def trial(self, data: Data, run: Run[Data]) -> tuple[Model, int]:
        """A model, cut at its best round if it stopped early, and its rounds. Nobody sees it."""

    def final(self, data: Data, run: Run[Data], record: str) -> tuple[Model, int]:
        """The same with this record, in sight of trackers and of the user's callbacks."""

    def margin(self, model: Model, X: Any, rounds: int | None = None) -> Floats:
        """The log-odds of rows like those that `data` is given, from only the first ``rounds``."""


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


class Host(Protocol[Booster]):
    """One library. It holds no state."""

    sparse_zeros_are_missing: bool = False
    predicts_from_codes: bool = True  # Whether an array of category codes may replace a frame.
    precision: type[np.floating] = np.float64  # What it rounds the features to.

    def booster_of(self, model: Any) -> Booster:
        """The trees that a booster or a fitted estimator predicts with."""

    def at_best_round(self, booster: Booster) -> Booster:
        """Without the rounds after that at which early stopping found it best."""
        return booster

    def convert(self, booster: Booster, intercept: float | None, record: str | None) -> Booster:
        """A copy that is an ordinary binary model, from one trained with a custom objective."""

    def negated(self, booster: Booster) -> Booster:
        """An ordinary binary model of the other class, without a record."""

    def own_cutoff(self, model: Any) -> float:
        """The probability above which the host's own ``predict`` says the second class."""
        return 0.5

    def categories(self, booster: Booster, found: "Categories") -> "Categories | None":
        """Those that it was trained on, for a frame in which these were found.

        None if it keeps no list, and matches any value by itself.
        """

    def load(self, path: str) -> Booster: ...

    def shape(self, booster: Booster) -> tuple[int, int, list[str] | None]:
        """The number of rounds, the number of features, and their names if it was given any."""

    def prediction_settings(self, estimator: Any) -> dict[str, Any]:
        """The parameters that `margin` needs and a model file does not hold, as JSON values."""

    def classifier(self, booster: Booster, settings: dict[str, Any]) -> Any:
        """An estimator with these `prediction_settings`."""

    def read_record(self, booster: Booster) -> str | None: ...

    def with_record(self, booster: Booster, record: str) -> Booster:
        """The booster with this record. The one that was passed may be changed."""

    def margin(self, booster: Booster, estimator: Any, X: Any) -> Floats: ...

    def importances(self, booster: Booster, estimator: Any) -> Floats: ...

    def trainer(
        self, estimator: Any, rows: Rows, names: list[str] | None, overrides: Overrides
    ) -> Trainer[Booster, Any]:
        """Refuses the settings that cannot take effect. The estimator is only read."""

    def unfitted_copy(self, estimator: Any) -> Any:
        from sklearn.base import clone  # slow to import

        return clone(estimator)

    def declared_categories(self, estimator: Any) -> Sequence[int | str]:
        """The columns whose raw values the estimator is told to read as categories."""
        return ()

    def reads_text(self, estimator: Any) -> bool:
        """Whether some columns hold texts or vectors, which only the host can read."""
        return False

    def upgrade(self, estimator: Any) -> None:
        """Complete an estimator that an older version of the host pickled."""
        return None
