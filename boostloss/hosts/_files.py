"""What all hosts check before they read a model file.

The hosts trust their files: an index that points outside a tree ends the process, or hangs it.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from numpy.typing import ArrayLike

from boostloss.data.checks import PARSING_ERRORS


@contextmanager
def reading(source: str, library: str, *errors: type[Exception]) -> Iterator[None]:
    """Turn whatever goes wrong while a file is taken apart into one error that names the file."""
    errors += PARSING_ERRORS
    try:
        yield
    except errors as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else str(error)
        cause = cause.strip().partition("\n")[0][:200]  # A host's error ends in its C++ stack.
        raise ValueError(
            f"{source} is damaged or cut off, or is not a binary model of {library} ({cause}). "
            "Copy it again, or save the model again."
        ) from error


def require(holds: object, problem: str) -> None:
    if not holds:
        raise ValueError(problem)


def require_indices(indices: ArrayLike, size: ArrayLike, name: str) -> None:
    places = np.asarray(indices)
    require(((places >= 0) & (places < np.asarray(size))).all(), f"{name} is out of range")


def require_finite(values: ArrayLike, name: str, precision: type[np.floating] = np.float64) -> None:
    """Refuse NaN, which no cutoff flags, and whatever is infinite in the host's precision."""
    is_finite = np.abs(np.asarray(values, np.float64)) <= np.finfo(precision).max
    require(is_finite.all(), f"{name} is NaN or infinite")


def refuse_newer(source: str, library: str, written: str, installed: str) -> None:
    raise ValueError(
        f"{source} was written by {library} {written}, which is newer than the installed "
        f"{installed}, and could be misread. Upgrade {library}."
    )
