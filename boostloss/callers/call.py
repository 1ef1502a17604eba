"""What is known of a booster's call to an objective or a metric, whichever host it belongs to."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from types import FrameType
from typing import Any, ClassVar, Literal, NoReturn

from boostloss.callers.stack import stack

Predictions = Literal["margin", "probability"]


def refuse_unrecognised(host: str) -> NoReturn:
    raise RuntimeError(
        f"This version of {host} calls its objective or metric in a way that boostloss does not "
        "recognise, so the start of training and the scale of the predictions are unknown. Use "
        f"the train function, boostloss.{host}.train(..., loss=), or upgrade boostloss."
    )


@dataclass
class Call(ABC):
    """One call from a booster. Each host has a subclass, which lists the names it relies on."""

    HOST: ClassVar[str]
    TRAINS: ClassVar[tuple[str, ...]]  # These methods of the booster call an objective,
    EVALUATES: ClassVar[tuple[str, ...]]  # and these call a metric.

    booster: Any
    frame: FrameType  # This is the frame of that method.
    is_direct: bool  # It is false if a function of the user's stands between the host and us.

    @property
    def is_training(self) -> bool:
        return self.frame.f_code.co_name in self.TRAINS

    @abstractmethod
    def predictions(self) -> Predictions:
        """Return what the booster passes to a metric."""

    def _variable(self, name: str) -> Any:
        variables = self.frame.f_locals
        if name not in variables:
            refuse_unrecognised(self.HOST)
        return variables[name]

    def _variables_of(self, *functions: str) -> Mapping[str, Any]:
        """Return the variables of the host's nearest running function with one of these names."""
        for package, frame in stack(self.frame):
            if package == self.HOST and frame.f_code.co_name in functions:
                return frame.f_locals
        return {}

    @property
    def estimator(self) -> Any:
        """The host's scikit-learn estimator whose ``fit`` is running, or None."""
        return self._variables_of("fit").get("self")

    def _refuse_scale(self, objective: str, binary: str) -> NoReturn:
        raise ValueError(
            f"The objective {objective!r} gives this metric neither probabilities nor log-odds. "
            f"Set objective={binary!r}, or say what it gives with the metric's predictions=."
        )
