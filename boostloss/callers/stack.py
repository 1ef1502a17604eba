"""Walk the call stack."""

import inspect
import warnings
from collections.abc import Iterator
from types import FrameType


def stack(frame: FrameType | None = None) -> Iterator[tuple[str, FrameType]]:
    """Yield each frame of the call stack, from this one outwards, with its package's name."""
    frame = frame or inspect.currentframe()
    while frame is not None:
        yield frame.f_globals.get("__name__", "").partition(".")[0], frame
        frame = frame.f_back


def is_called_by(library: str) -> bool:
    return any(package == library for package, _ in stack())


def warn(message: str) -> None:
    """Issue a UserWarning that points at the first caller outside boostloss."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith("boostloss."):
        frame = frame.f_back
        level += 1
    warnings.warn(message, UserWarning, stacklevel=level)
