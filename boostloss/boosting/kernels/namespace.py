"""What a formula may use, and so what a back end must supply.

A formula says what to compute for one row. It is called as ``formula(xp, *columns, *constants)``,
with a table after ``xp`` if it has one. It returns a value for each output and one more, the
*summary*, whose largest over the rows goes back to the caller.

Its numbers are columns of float32 or float64. They have ``+ - * / < <= > >=`` and ``abs``, and
truth values have ``& |``. The two sides of an operator must have one precision, unless one is a
Python number. A comparison with NaN is false. Rows cannot branch, so there is no ``if`` on them.
"""

from collections.abc import Callable
from typing import Any, Protocol, TypeAlias

Column: TypeAlias = Any  # Each back end has its own: an array, or a name in code that it writes.
Results: TypeAlias = tuple[Column, ...]
Formula: TypeAlias = Callable[..., Results]

# The rows that compiled code takes at once. They are more than a register holds, so that the
# processor has independent work while it waits for a result.
WIDTH = 32


class Namespace(Protocol):
    def exp(self, x: Column, /) -> Column:
        """Return exp(x) for x < 80. Results below 1e-34 may be flushed to zero."""

    def log1p(self, x: Column, /) -> Column:
        """Return log(1 + x) for x in [0, 1]."""

    def sqrt(self, x: Column, /) -> Column: ...

    def floor(self, x: Column, /) -> Column: ...

    def larger(self, first: Column, second: Column | float, /) -> Column:
        """Return the larger value, or the second if the first is NaN."""

    def where(self, condition: Column, chosen: Column, otherwise: Column | float, /) -> Column: ...

    def like(self, model: Column, value: Column | float, /) -> Column:
        """Return the value in the precision of ``model``."""


class Cubics(Protocol):
    """A table with the four coefficients of one cubic in each row, the highest power first."""

    @property
    def n_rows(self) -> int: ...

    def at(self, row: Column, x: Column, /) -> Column:
        """Evaluate the cubic of each ``row`` at x. It is NaN for a row outside the table."""


class CannotCompileError(Exception):
    """The vector compiler cannot be used in this process."""
