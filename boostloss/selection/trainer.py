"""What the search asks of a kind of model: boosted trees, a linear model or a card."""

from dataclasses import dataclass
from typing import ClassVar, Generic, Protocol, Self, TypeVar

from boostloss.boosting.metric import Metric
from boostloss.data.checks import Features, Floats
from boostloss.data.rows import Rows
from boostloss.losses.base import Loss
from boostloss.losses.beta import BetaLoss

Model = TypeVar("Model")
Data = TypeVar("Data")


@dataclass(frozen=True)
class Candidate:
    """One way to train: a loss, its share of log-loss, and a learning rate."""

    loss: Loss
    blend: float
    learning_rate: float
    base_score: float | None = None  # The model's intercept, if the rows have an ``offset``.
    # How costs by row shape the training: "none", "stakes" or "row cutoffs". `Aim` applies it.
    weighting: str = "none"

    @property
    def is_tailored(self) -> bool:
        return self.blend < 1 and self.loss != BetaLoss.log_loss()


@dataclass(frozen=True)
class Run(Generic[Data]):
    """The settings of one training."""

    candidate: Candidate
    rounds: int
    validation: Data | None = None
    patience: int | None = None
    # A tailored loss stops early on this metric, and log-loss on itself, unless the user names one.
    stopping_metric: Metric | None = None
    # It is set for the first training of a fit, which a tuner's pruning follows.
    first: bool = False

    @classmethod
    def validated(
        cls,
        trainer: "Trainer[Model, Data]",
        candidate: Candidate,
        data: Data,
        validation: Rows,
        stopping_metric: Metric,
    ) -> "Run[Data]":
        """Return a run of all the trainer's rounds, with validation data if anything reads it."""
        is_read = trainer.patience or trainer.has_callbacks or trainer.needs_validation
        validation_data = trainer.data(validation, data) if is_read else None
        return cls(candidate, trainer.rounds, validation_data, trainer.patience, stopping_metric)


class Trainer(Protocol[Model, Data]):
    """Trains one kind of ``Model`` on its ``Data``, with the settings of the user's estimator."""

    is_boosted: ClassVar[bool] = True  # Otherwise it has neither rounds nor a learning rate.
    # However many rows there are, the losses compete on a sample with about so many for training.
    enough_rows: ClassVar[int] = 200_000

    @property
    def rounds(self) -> int:
        return 1

    @property
    def learning_rate(self) -> float:
        return 1.0

    @property
    def patience(self) -> int | None:
        return None

    @property
    def takes_offsets(self) -> bool:
        """Whether `data` honours the rows' ``offset``."""
        return True

    @property
    def has_callbacks(self) -> bool:
        return False

    @property
    def needs_validation(self) -> bool:
        """Whether a callback reads validation results, even without early stopping."""
        return False

    @property
    def can_be_truncated(self) -> bool:
        """Whether a model's first rounds are the model that fewer rounds would have given."""
        return False

    def for_sample(self, share: float) -> Self:
        """Return a trainer whose limits on row counts are scaled to this share of the rows."""
        return self

    def data(self, rows: Rows, reference: Data | None = None) -> Data:
        """Return the rows as the model's data set. Validation rows get a training ``reference``.

        If the rows have an ``offset``, training starts from those margins, and the candidate's
        ``base_score`` becomes the model's intercept.
        """

    def trial(self, data: Data, run: Run[Data]) -> tuple[Model, int]:
        """Train a model for validation, unseen by trackers, and return it with its rounds.

        A model that stopped early is truncated at its best round.
        """

    def final(self, data: Data, run: Run[Data]) -> tuple[Model, int]:
        """Train the model to keep, and return it with its rounds.

        Trackers and the user's callbacks see this training.
        """

    def for_predicting(self, X: Features) -> Features:
        """Return X in the form in which `margin` reads it quickest, for many calls."""
        return X

    def margin(self, model: Model, X: Features, rounds: int | None = None) -> Floats:
        """Return the model's log-odds for X, from only its first ``rounds`` if they are given."""
