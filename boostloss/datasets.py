"""Simulations whose true probabilities are known, so that the least possible cost is too."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from boostloss.data.checks import Floats

__all__ = ["Simulation", "make_changing_roles", "make_fanning_contours"]


class Simulation(NamedTuple):
    """Simulated rows and their true probabilities. It unpacks as ``X, y, probability``.

    Attributes
    ----------
    X : ndarray of shape (n_samples, n_features)
        The features.
    y : ndarray of shape (n_samples,)
        Labels 0 and 1.
    probability : ndarray of shape (n_samples,)
        The true probability that each label is 1.
    """

    X: Floats
    y: NDArray[np.int64]
    probability: Floats


def _draw(X: Floats, probability: Floats, generator: np.random.Generator) -> Simulation:
    return Simulation(X, generator.binomial(1, probability), probability)


def make_fanning_contours(
    n_samples: int = 4000, *, random_state: int | np.random.Generator | None = None
) -> Simulation:
    """Simulate data on which a linear model can be right at any one cutoff, but not at all.

    Two features are uniform on the unit square, and the probability is (2/pi) atan2(x1, x0). Its
    contours are straight lines, but no two are parallel. In the manner of Buja, Stuetzle and Shen
    (2005).

    Parameters
    ----------
    n_samples : int, default 4000
        The number of rows.
    random_state : int or numpy.random.Generator, optional
        Seeds the draw.

    Returns
    -------
    Simulation
        The features, the labels and the true probabilities.

    Examples
    --------
    >>> X, y, probability = make_fanning_contours(100, random_state=0)
    >>> X.shape
    (100, 2)
    """
    generator = np.random.default_rng(random_state)
    X = generator.random((n_samples, 2))
    return _draw(X, np.arctan2(X[:, 1], X[:, 0]) * 2 / np.pi, generator)


def make_changing_roles(
    n_samples: int = 40_000, *, random_state: int | np.random.Generator | None = None
) -> Simulation:
    """Simulate four normal features whose effects change with the risk.

    An additive model can be right for low risks or for high ones, but not for both. With z = 1.5 x0
    and s = sigmoid(2z), the log-odds are z + (1-s)(x1 + 0.7 x2) + s (x3 - x1).

    Parameters
    ----------
    n_samples : int, default 40000
        The number of rows.
    random_state : int or numpy.random.Generator, optional
        Seeds the draw.

    Returns
    -------
    Simulation
        The features, the labels and the true probabilities.

    Examples
    --------
    >>> X, y, probability = make_changing_roles(100, random_state=0)
    >>> X.shape
    (100, 4)
    """
    generator = np.random.default_rng(random_state)
    X = generator.standard_normal((n_samples, 4))
    risk = 1.5 * X[:, 0]
    high = expit(2 * risk)
    margin = risk + (1 - high) * (X[:, 1] + 0.7 * X[:, 2]) + high * (X[:, 3] - X[:, 1])
    return _draw(X, expit(margin), generator)
