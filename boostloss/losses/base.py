"""What all smooth proper losses share, and their weighted sums.

With q = sigmoid(margin), the *tilt* w(q) q (1-q) is the ratio of a loss's gradient to log-loss's.
Subclasses give logarithms, because a narrow weight underflows on the textbook scale.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cached_property, reduce
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, log_expit, logit

from boostloss._validation import (
    Floats,
    as_labels,
    as_margin,
    as_positive,
    as_probability,
    paired,
)

_BLOCK = 1 << 14  # rows whose temporaries fit in cache
_HUGE_MARGIN = 1e100  # stands in for infinity, where 0 * margin must be 0


def _exp(logarithm: Floats) -> Floats:
    with np.errstate(over="ignore", under="ignore"):
        return np.exp(logarithm)


def _finite_margin(margin: ArrayLike) -> Floats:
    return np.clip(as_margin(margin), -_HUGE_MARGIN, _HUGE_MARGIN)


def _by_label(term: Callable[[int, Floats], Floats], y: Floats, margin: Floats) -> Floats:
    """y term(1) + (1-y) term(0), skipping the absent label, whose term may be infinite."""
    result = np.zeros(y.size)
    labels, margins = y.reshape(-1), margin.reshape(-1)
    for start in range(0, y.size, _BLOCK):
        block = slice(start, start + _BLOCK)
        for label, share in ((1, labels[block]), (0, 1 - labels[block])):
            rows = np.flatnonzero(share > 0)
            if rows.size:
                result[block][rows] += share[rows] * term(label, margins[block][rows])
    return result.reshape(y.shape)[()]


@dataclass(frozen=True)
class Loss(ABC):
    """A proper scoring rule for a binary outcome, defined by a weight w(t) over cutoffs.

        L(1|q) = integral from q to 1 of (1-t) w(t) dt
        L(0|q) = integral from 0 to q of t w(t) dt

    Methods give one float64 per row. Losses can be scaled and added: ``2 * first + second``.
    """

    __array_ufunc__ = None  # makes a NumPy scalar on the left defer to __rmul__

    @property
    @abstractmethod
    def cutoff(self) -> float:
        """The cutoff that the loss aims at: the mean of w, or of t(1-t)w if w has no mean."""

    @property
    @abstractmethod
    def _peak_margin(self) -> float:
        """Where the expected Hessian is largest."""

    @property
    @abstractmethod
    def _log_mass(self) -> float:
        """Log of the integral of w, which may be infinite."""

    @abstractmethod
    def _log_weight(self, t: Floats) -> Floats: ...

    @abstractmethod
    def _log_tilt(self, margin: Floats) -> Floats: ...

    @abstractmethod
    def _log_tilt_slope(self, margin: Floats) -> Floats: ...

    @abstractmethod
    def _log_partial(self, label: int, margin: Floats) -> Floats:
        """log L(label|q), for a vector of margins that may be infinite."""

    @property
    def _terms(self) -> tuple[tuple[float, Loss], ...]:
        """The loss as a sum of (log factor, unmixed loss)."""
        return ((0.0, self),)

    def weight(self, t: ArrayLike) -> Floats:
        """The weight w(t) that the loss gives to the cutoff t."""
        return _exp(self._log_weight(as_probability(t, "t")))

    def __call__(self, y: ArrayLike, probability: ArrayLike) -> Floats:
        """The loss of each row, from probabilities."""
        labels, q = paired(as_labels(y), as_probability(probability), "probability")
        return _by_label(self._partial, labels, np.asarray(logit(q)))

    def value(self, y: ArrayLike, margin: ArrayLike) -> Floats:
        """The loss of each row, from margins."""
        return _by_label(self._partial, *paired(as_labels(y), as_margin(margin), "margin"))

    def gradient(self, y: ArrayLike, margin: ArrayLike) -> Floats:
        """The first derivative in the margin: (q-y) w(q) q (1-q)."""
        return _by_label(self._gradient, *paired(as_labels(y), _finite_margin(margin), "margin"))

    def hessian(self, margin: ArrayLike) -> Floats:
        """The expected (Fisher) second derivative, w(q) (q (1-q))^2. Never negative."""
        margins = _finite_margin(margin)
        return _exp(self._log_hessian(margins.reshape(-1)).reshape(margins.shape))

    def exact_hessian(self, y: ArrayLike, margin: ArrayLike) -> Floats:
        """The second derivative in the margin. Negative where the loss is not convex."""
        labels, margins = paired(as_labels(y), _finite_margin(margin), "margin")
        return _by_label(self._exact_hessian, labels, margins)

    def normalized(self) -> Loss:
        """The same loss, scaled to have log-loss's curvature where its own curvature peaks.

        Objectives and metrics use this scale. It is also the one on which to mix losses.
        """
        return self._scaled(-self._log_tilt_at_peak)

    @cached_property
    def _log_tilt_at_peak(self) -> float:
        return float(self._log_tilt(np.array([self._peak_margin]))[0])

    def _inner_weight(self, t: Floats, log_factor: float) -> Floats:
        """A multiple of w, as fast as it can be had, for t known to lie strictly inside (0, 1)."""
        return _exp(self._log_weight(t) + log_factor)

    def _partial(self, label: int, margin: Floats) -> Floats:
        return _exp(self._log_partial(label, margin))

    def _gradient(self, label: int, margin: Floats) -> Floats:
        sign = 1 - 2 * label
        return sign * _exp(self._log_tilt(margin) + log_expit(sign * margin))

    def _log_hessian(self, margin: Floats) -> Floats:
        return np.asarray(self._log_tilt(margin) + log_expit(margin) + log_expit(-margin))

    def _exact_hessian(self, label: int, margin: Floats) -> Floats:
        sign = 1 - 2 * label
        log_slope: Floats = sign * expit(-sign * margin) + self._log_tilt_slope(margin)
        return self._gradient(label, margin) * log_slope

    def _scaled(self, log_factor: float) -> Loss:
        return MixedLoss(tuple((own + log_factor, loss) for own, loss in self._terms))

    def __mul__(self, factor: float) -> Loss:
        return self._scaled(math.log(as_positive(factor, "A loss's factor")))

    __rmul__ = __mul__

    def __truediv__(self, divisor: float) -> Loss:
        return self._scaled(-math.log(as_positive(divisor, "A loss's divisor")))

    def __add__(self, other: Loss) -> Loss:
        if not isinstance(other, Loss):
            return NotImplemented
        return MixedLoss(self._terms + other._terms)

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}  # no caches

    def __deepcopy__(self, memo: object) -> Self:
        return self


@dataclass(frozen=True, repr=False)
class MixedLoss(Loss):
    """A sum of losses with positive factors, as made by ``*``, ``/`` and ``+``."""

    terms: tuple[tuple[float, Loss], ...]

    @property
    def _terms(self) -> tuple[tuple[float, Loss], ...]:
        return self.terms

    def _log_sum(self, logarithm: Callable[[Loss], Floats]) -> Floats:
        return np.asarray(np.logaddexp.reduce([own + logarithm(loss) for own, loss in self.terms]))

    def _log_weight(self, t: Floats) -> Floats:
        return self._log_sum(lambda loss: loss._log_weight(t))

    def _inner_weight(self, t: Floats, log_factor: float) -> Floats:
        return reduce(np.add, (loss._inner_weight(t, own + log_factor) for own, loss in self.terms))

    def _log_tilt(self, margin: Floats) -> Floats:
        return self._log_sum(lambda loss: loss._log_tilt(margin))

    def _log_partial(self, label: int, margin: Floats) -> Floats:
        return self._log_sum(lambda loss: loss._log_partial(label, margin))

    def _log_tilt_slope(self, margin: Floats) -> Floats:
        total = np.nan_to_num(self._log_tilt(margin), neginf=0.0)
        slopes = [
            _exp(own + loss._log_tilt(margin) - total) * loss._log_tilt_slope(margin)
            for own, loss in self.terms
        ]
        return np.asarray(np.sum(slopes, axis=0))

    @property
    def _log_mass(self) -> float:
        return float(self._log_sum(lambda loss: np.array(loss._log_mass)))

    @cached_property
    def _peak_margin(self) -> float:
        peaks = [loss._peak_margin for _, loss in self.terms]
        candidates = np.concatenate([peaks, np.linspace(min(peaks), max(peaks), 1025)])
        return float(candidates[np.argmax(self._log_hessian(candidates))])

    @property
    def cutoff(self) -> float:
        """The terms' cutoffs, averaged by mass. Terms without a mean, as log-loss, do not count."""
        aimed = [
            (own + loss._log_mass, loss) for own, loss in self.terms if loss._log_mass < np.inf
        ]
        log_shares, losses = zip(*(aimed or self.terms), strict=True)
        cutoffs = np.array([loss.cutoff for loss in losses])
        shares = _exp(np.array(log_shares) - max(log_shares))
        return float(cutoffs[0] + np.average(cutoffs - cutoffs[0], weights=shares))

    def __repr__(self) -> str:
        return " + ".join(
            f"{math.exp(own):.6g} * {loss!r}" if abs(own) < 700 else f"exp({own:.6g}) * {loss!r}"
            for own, loss in self.terms
        )
