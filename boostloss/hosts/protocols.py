"""What the rest of boostloss asks of a host."""

from typing import Any, NamedTuple, Protocol, TypeVar

from boostloss._rows import Rows
from boostloss._validation import Floats
from boostloss.boosting.metric import Metric
from boostloss.losses.base import Loss

Booster = TypeVar("Booster")
Trained = TypeVar("Trained", covariant=True)
Data = TypeVar("Data")


class Candidate(NamedTuple):
    loss: Loss
    blend: float
    learning_rate: float
    base_score: float | None = None


class Stopping(NamedTuple):
    data: Any  # the host's own data set
    metric: Metric
    patience: int


class Trainer(Protocol[Trained, Data]):
    """The settings of the user's estimator, for one fit."""

    rounds: int
    learning_rate: float
    patience: int | None

    def data(self, rows: Rows, reference: Data | None = None) -> Data: ...

    def train(
        self, data: Data, candidate: Candidate, rounds: int, stopping: Stopping | None = None
    ) -> tuple[Trained, int]:
        """An ordinary booster, cut at its best round if it stopped early, and its rounds."""


class Host(Protocol[Booster]):
    """One library. It holds no state."""

    def booster_of(self, model: Any) -> Booster: ...

    def convert(self, booster: Booster, intercept: float | None, record: str | None) -> Booster: ...

    def read_record(self, booster: Booster) -> str | None: ...

    def margin(self, booster: Booster, estimator: Any, X: Any) -> Floats: ...

    def importances(self, booster: Booster, estimator: Any) -> Floats: ...

    def trainer(
        self, estimator: Any, names: list[str] | None, seed: int | None
    ) -> Trainer[Booster, Any]: ...
