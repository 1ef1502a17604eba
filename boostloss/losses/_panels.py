"""Cut an interval into panels on each of which a function is a polynomial to rounding error."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.polynomial import chebyshev, legendre

from boostloss.data.checks import Floats

Function = Callable[[Floats], Floats]

_DEGREE = 8
# These nodes include both ends, so that no jump can hide between a node and an edge.
_NODES = chebyshev.chebpts2(_DEGREE + 1)
_TO_COEFFICIENTS = np.linalg.inv(chebyshev.chebvander(_NODES, _DEGREE))
_GAUSS_NODES, _GAUSS_WEIGHTS = legendre.leggauss(6)
_NARROWEST = 1e-13  # Halving stops here, as it never resolves a jump.
_MISFIT = 1e-11  # A polynomial fits if its last terms are this share of the function's values.
_MOST_SPLITS = 100_000  # Only noise, and never a jump, makes this many in one pass.
_NARROWEST_FOR_SLOPES = 1e-6  # On a narrower panel, rounding swamps a derivative.


def _sample(function: Function, nodes: Floats, left: Floats, right: Floats) -> Floats:
    points = (left + right) / 2 + np.outer(nodes, (right - left) / 2)
    return function(points.reshape(-1)).reshape(points.shape)


def integrate(function: Function, left: Floats, right: Floats) -> Floats:
    """Return one integral for each pair of limits, which must lie in one panel."""
    values = _sample(function, _GAUSS_NODES, left, right)
    return np.asarray(_GAUSS_WEIGHTS @ values * (right - left) / 2)


@dataclass(frozen=True)
class Panels:
    edges: Floats
    errors: Floats  # Each panel's error is given as a share of the whole integral.

    @classmethod
    def fit(cls, function: Function, edges: Floats) -> "Panels":
        """Halve the panels between ``edges`` until the function, which is >= 0, is resolved."""
        left, right = edges[:-1], edges[1:]
        lefts, errors, settled_total = [], [], 0.0
        while left.size:
            values = _sample(function, _NODES, left, right)
            width = right - left
            misfit = np.abs(_TO_COEFFICIENTS[-2:] @ values).sum(axis=0)
            area = values.mean(axis=0) * width
            split = misfit > _MISFIT * values.max(axis=0)
            # A panel is also left alone if its error is lost in the rounding of the whole.
            split &= (misfit * width > 1e-15 * (settled_total + area.sum())) & (width > _NARROWEST)
            split &= split.sum() <= _MOST_SPLITS
            lefts.append(left[~split])
            errors.append((misfit * width)[~split])
            settled_total += area[~split].sum()
            middle = (left[split] + right[split]) / 2
            left, right = np.append(left[split], middle), np.append(middle, right[split])
        left = np.concatenate(lefts)
        order = np.argsort(left)
        shares = np.concatenate(errors)[order] / (settled_total or 1.0)
        return cls(np.append(left[order], edges[-1]), shares)

    def locate(self, x: Floats) -> np.typing.NDArray[np.intp]:
        return np.searchsorted(self.edges[1:-1], x, side="right")

    def log_slope(self, function: Function, x: Floats) -> Floats:
        """Return f'/f from each panel's polynomial, and 0 where f is 0.

        Around a jump or kink the panels are too narrow to differentiate on: the slope there is
        that of the left side.
        """
        wide = np.flatnonzero(np.diff(self.edges) >= _NARROWEST_FOR_SLOPES)
        panel = wide[np.maximum(np.searchsorted(wide, self.locate(x), side="right") - 1, 0)]
        left, right = self.edges[panel], self.edges[panel + 1]
        position = np.clip((2 * x - left - right) / (right - left), -1, 1)
        coefficients = _TO_COEFFICIENTS @ _sample(function, _NODES, left, right)
        slope = chebyshev.chebval(position, chebyshev.chebder(coefficients), tensor=False)
        value = function(np.clip(x, left, right)) * (right - left) / 2
        return np.asarray(np.divide(slope, value, out=np.zeros_like(x), where=value > 0))
