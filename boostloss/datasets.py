"""Simulations whose true probabilities are known, so that the least possible cost is too."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from boostloss._validation import Floats

__all__ = ["make_changing_roles", "make_fanning_contours"]


class Simulation(NamedTuple):
    X: Floats
    y: NDArray[np.int64]
    probability: Floats


def _draw(X: Floats, probability: Floats, generator: np.random.Generator) -> Simulation:
    return Simulation(X, generator.binomial(1, probability), probability)


def make_fanning_contours(
    n_samples: int = 4000, *, random_state: int | np.random.Generator | None = None
) -> Simulation:
    """(X, y, probability) on the unit square, with probability = (2/pi) atan2(x1, x0).

    Every contour is a straight line, but no two are parallel: a linear model can get any one of
    them right, and not all. In the manner of Buja, Stuetzle and Shen (2005).
    """
    generator = np.random.default_rng(random_state)
    X = generator.random((n_samples, 2))
    return _draw(X, np.arctan2(X[:, 1], X[:, 0]) * 2 / np.pi, generator)


def make_changing_roles(
    n_samples: int = 40_000, *, random_state: int | np.random.Generator | None = None
) -> Simulation:
    """(X, y, probability) with four normal features, whose effects change with the risk.

    With z = 1.5 x0 and s = sigmoid(2z), the margin is z + (1-s)(x1 + 0.7 x2) + s (x3 - x1).
    An additive model can be right for low risks or for high ones, and not for both.
    """
    generator = np.random.default_rng(random_state)
    X = generator.standard_normal((n_samples, 4))
    risk = 1.5 * X[:, 0]
    high = expit(2 * risk)
    margin = risk + (1 - high) * (X[:, 1] + 0.7 * X[:, 2]) + high * (X[:, 3] - X[:, 1])
    return _draw(X, expit(margin), generator)
