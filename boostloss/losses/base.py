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
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, log_expit, logit

from boostloss.data.checks import Floats, as_labels, as_margin, as_positive, as_probability, paired

_BLOCK = 1 << 14  # The temporary arrays of this many rows fit in the processor's cache.
_HUGE_MARGIN = 1e100  # It stands in for infinity, because 0 * margin must be 0.


def _exp(logarithm: Floats) -> Floats:
    with np.errstate(over="ignore", under="ignore"):
        return np.exp(logarithm)


def _finite_margin(margin: ArrayLike) -> Floats:
    return np.clip(as_margin(margin), -_HUGE_MARGIN, _HUGE_MARGIN)


def by_label(term: Callable[[int, Floats], Floats], y: Floats, margin: Floats) -> Floats:
    """Return y term(1) + (1-y) term(0), skipping an absent label, whose term may be infinite."""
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

    Here q is the forecast probability. Lower is better, and methods give one float64 per row.
    This is the type of `BetaLoss`, of `ProperLoss`, and of their multiples and sums. It is not
    meant to be subclassed.

    Examples
    --------
    >>> from boostloss import BetaLoss
    >>> 2 * BetaLoss(1, 3) + BetaLoss(2, 2)
    2 * BetaLoss(a=1, b=3) + 1 * BetaLoss(a=2, b=2)
    """

    __array_ufunc__ = None  # This makes a NumPy scalar on the left defer to __rmul__.

    @property
    @abstractmethod
    def cutoff(self) -> float:
        """The cutoff that the loss aims at: the mean of w, or of t(1-t)w if w has no mean."""

    @property
    @abstractmethod
    def peak_margin(self) -> float:
        """The log-odds at which the expected Hessian is largest."""

    @property
    @abstractmethod
    def log_mass(self) -> float:
        """The logarithm of the integral of w, which may be infinite."""

    @abstractmethod
    def _log_weight(self, t: Floats) -> Floats: ...

    @abstractmethod
    def log_tilt(self, margin: Floats) -> Floats:
        """The logarithm of the tilt, which is this loss's gradient over log-loss's.

        Parameters
        ----------
        margin : ndarray of shape (n_rows,)
            Finite log-odds.

        Returns
        -------
        ndarray of shape (n_rows,)
            The value log(w(q) q (1-q)), where q is the probability.
        """

    @abstractmethod
    def log_tilt_slope(self, margin: Floats) -> Floats:
        """The derivative of `log_tilt` in the margin.

        Parameters
        ----------
        margin : ndarray of shape (n_rows,)
            Finite log-odds.

        Returns
        -------
        ndarray of shape (n_rows,)
            It is 0 for log-loss.
        """

    @abstractmethod
    def _log_partial(self, label: int, margin: Floats) -> Floats:
        """Return log L(label|q), for a vector of margins that may be infinite."""

    @property
    def components(self) -> tuple[tuple[float, Loss], ...]:
        """The loss as a sum of (log factor, unmixed loss)."""
        return ((0.0, self),)

    @property
    def landmarks(self) -> Floats:
        """Margins that lie within every narrow feature of w, which a grid could miss."""
        return np.empty(0)

    @property
    def centre(self) -> float:
        """The cutoff that follows from the weight alone, ignoring any that was stated."""
        return self._weight_only().cutoff

    @property
    def with_unit_mass(self) -> Loss:
        """The same loss with a weight whose integral is 1, so that its values are costs."""
        return self._scaled(-self.log_mass)

    def _weight_only(self) -> Loss:
        """Return an equal loss whose cutoff follows from its weight alone."""
        return self

    def weight(self, t: ArrayLike) -> Floats:
        """How much the loss cares about each cutoff.

        Parameters
        ----------
        t : float or array-like of shape (n_rows,)
            Cutoffs from 0 to 1.

        Returns
        -------
        ndarray of shape (n_rows,)
            The weight w(t), which may be infinite at 0 and 1.
        """
        return _exp(self._log_weight(as_probability(t, "t")))

    def __call__(self, y: ArrayLike, probability: ArrayLike) -> Floats:
        """The loss of each row, from probabilities.

        Parameters
        ----------
        y : float or array-like of shape (n_rows,)
            Labels 0 and 1, or soft labels between them.
        probability : float or array-like of shape (n_rows,)
            The forecast probability of the positive class.

        Returns
        -------
        ndarray of shape (n_rows,)
            Lower is better, and a certain, right forecast gets 0.
        """
        labels, q = paired(as_labels(y), as_probability(probability), "probability")
        return by_label(self._partial, labels, np.asarray(logit(q)))

    def value(self, y: ArrayLike, margin: ArrayLike) -> Floats:
        """The loss of each row, from log-odds.

        Parameters
        ----------
        y : float or array-like of shape (n_rows,)
            Labels 0 and 1, or soft labels between them.
        margin : float or array-like of shape (n_rows,)
            The log-odds of the positive class.

        Returns
        -------
        ndarray of shape (n_rows,)
            Lower is better. It stays accurate where a probability would round to 0 or 1.
        """
        return by_label(self._partial, *paired(as_labels(y), as_margin(margin), "margin"))

    def gradient(self, y: ArrayLike, margin: ArrayLike) -> Floats:
        """The first derivative of each row's loss in the margin.

        Parameters
        ----------
        y : float or array-like of shape (n_rows,)
            Labels 0 and 1, or soft labels between them.
        margin : float or array-like of shape (n_rows,)
            The log-odds of the positive class.

        Returns
        -------
        ndarray of shape (n_rows,)
            (q-y) w(q) q (1-q), where q is the probability.
        """
        return by_label(self._gradient, *paired(as_labels(y), _finite_margin(margin), "margin"))

    def hessian(self, margin: ArrayLike) -> Floats:
        """The second derivative that is expected if the forecast is right (Fisher's).

        Parameters
        ----------
        margin : float or array-like of shape (n_rows,)
            The log-odds of the positive class.

        Returns
        -------
        ndarray of shape (n_rows,)
            The value w(q) (q (1-q))^2, where q is the probability. It is never negative.
        """
        margins = _finite_margin(margin)
        return _exp(self._log_hessian(margins.reshape(-1)).reshape(margins.shape))

    def exact_hessian(self, y: ArrayLike, margin: ArrayLike) -> Floats:
        """The second derivative of each row's loss in the margin.

        Parameters
        ----------
        y : float or array-like of shape (n_rows,)
            Labels 0 and 1, or soft labels between them.
        margin : float or array-like of shape (n_rows,)
            The log-odds of the positive class.

        Returns
        -------
        ndarray of shape (n_rows,)
            It is negative where the loss is not convex.
        """
        labels, margins = paired(as_labels(y), _finite_margin(margin), "margin")
        return by_label(self._exact_hessian, labels, margins)

    def normalized(self) -> Loss:
        """The same loss, scaled to have log-loss's curvature where its own curvature peaks.

        Objectives and metrics use this scale. It is also the one on which to mix losses.

        Returns
        -------
        Loss
            A positive multiple of this loss, which ranks forecasts in the same way.
        """
        return self._scaled(-self._log_tilt_at_peak)

    @cached_property
    def _log_tilt_at_peak(self) -> float:
        return float(self.log_tilt(np.array([self.peak_margin]))[0])

    def _partial(self, label: int, margin: Floats) -> Floats:
        return _exp(self._log_partial(label, margin))

    def _gradient(self, label: int, margin: Floats) -> Floats:
        sign = 1 - 2 * label
        return sign * _exp(self.log_tilt(margin) + log_expit(sign * margin))

    def _log_hessian(self, margin: Floats) -> Floats:
        return np.asarray(self.log_tilt(margin) + log_expit(margin) + log_expit(-margin))

    def _exact_hessian(self, label: int, margin: Floats) -> Floats:
        sign = 1 - 2 * label
        log_slope: Floats = sign * expit(-sign * margin) + self.log_tilt_slope(margin)
        return self._gradient(label, margin) * log_slope

    def _scaled(self, log_factor: float) -> Loss:
        return MixedLoss(tuple((log_c + log_factor, loss) for log_c, loss in self.components))

    def __mul__(self, factor: float) -> Loss:
        return self._scaled(math.log(as_positive(factor, "A loss's factor")))

    __rmul__ = __mul__

    def __truediv__(self, divisor: float) -> Loss:
        return self._scaled(-math.log(as_positive(divisor, "A loss's divisor")))

    def __add__(self, other: Loss) -> Loss:
        if not isinstance(other, Loss):
            return NotImplemented
        return MixedLoss(self.components + other.components)

    def __radd__(self, other: Literal[0]) -> Loss:
        # The built-in sum() starts from 0.
        return self if isinstance(other, int) and other == 0 else NotImplemented

    def __getstate__(self) -> dict[str, object]:
        # Cached properties stay out of pickles.
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def __deepcopy__(self, memo: object) -> Self:
        return self


@dataclass(frozen=True, repr=False)
class MixedLoss(Loss):
    """A sum of losses with positive factors, as made by ``*``, ``/`` and ``+``."""

    terms: tuple[tuple[float, Loss], ...]

    @property
    def components(self) -> tuple[tuple[float, Loss], ...]:
        return self.terms

    def _weight_only(self) -> Loss:
        return MixedLoss(tuple((log_c, loss._weight_only()) for log_c, loss in self.terms))

    def _log_sum(self, logarithm: Callable[[Loss], Floats]) -> Floats:
        return np.asarray(
            reduce(np.logaddexp, [log_c + logarithm(loss) for log_c, loss in self.terms])
        )

    def _log_weight(self, t: Floats) -> Floats:
        return self._log_sum(lambda loss: loss._log_weight(t))

    @property
    def landmarks(self) -> Floats:
        return np.concatenate([loss.landmarks for _, loss in self.terms])

    def log_tilt(self, margin: Floats) -> Floats:
        return self._log_sum(lambda loss: loss.log_tilt(margin))

    def _log_partial(self, label: int, margin: Floats) -> Floats:
        return self._log_sum(lambda loss: loss._log_partial(label, margin))

    def log_tilt_slope(self, margin: Floats) -> Floats:
        if len(self.terms) == 1:  # A factor does not change the slope of a logarithm.
            return self.terms[0][1].log_tilt_slope(margin)
        total = np.nan_to_num(self.log_tilt(margin), neginf=0.0)
        slopes = [
            _exp(log_c + loss.log_tilt(margin) - total) * loss.log_tilt_slope(margin)
            for log_c, loss in self.terms
        ]
        return np.asarray(np.sum(slopes, axis=0))

    @property
    def log_mass(self) -> float:
        return float(self._log_sum(lambda loss: np.array(loss.log_mass)))

    @cached_property
    def peak_margin(self) -> float:
        # A sum peaks at or between the peaks of its terms.
        peaks = [loss.peak_margin for _, loss in self.terms]
        candidates = np.concatenate([peaks, np.linspace(min(peaks), max(peaks), 1025)])
        return float(candidates[np.argmax(self._log_hessian(candidates))])

    @property
    def cutoff(self) -> float:
        """The terms' cutoffs, averaged by mass. Terms without a mean, as log-loss, do not count."""
        aimed = [
            (log_c + loss.log_mass, loss) for log_c, loss in self.terms if loss.log_mass < np.inf
        ]
        log_shares, losses = zip(*(aimed or self.terms), strict=True)
        cutoffs = np.array([loss.cutoff for loss in losses])
        shares = _exp(np.array(log_shares) - max(log_shares))
        # Measuring from the first gives equal cutoffs exactly their own mean.
        return float(cutoffs[0] + np.average(cutoffs - cutoffs[0], weights=shares))

    def __repr__(self) -> str:
        def factor(log_c: float) -> str:  # Beyond e^700, a float soon overflows.
            return f"{math.exp(log_c):.6g}" if abs(log_c) < 700 else f"exp({log_c:.6g})"

        return " + ".join(f"{factor(log_c)} * {loss!r}" for log_c, loss in self.terms)


@dataclass(frozen=True, repr=False)
class ActionsLoss(MixedLoss):
    """The loss for three or more actions, which has a peak between each two."""

    @property
    def cutoff(self) -> float:
        """The cutoff of the peak with the most at stake. Training starts there."""
        return max(self.terms, key=lambda term: term[0] + term[1].log_mass)[1].cutoff

    def _scaled(self, log_factor: float) -> Loss:
        return ActionsLoss(tuple((log_c + log_factor, loss) for log_c, loss in self.terms))
