"""The proper loss of any weight function, by quadrature in the margin."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, log_expit, logit

from boostloss.data.checks import Floats, as_numbers, as_probability
from boostloss.losses._panels import Panels, integrate
from boostloss.losses.base import Loss

WeightFunction = Callable[[Any], ArrayLike]

# 1-t is exact at these distances from an end. Beyond the last, omega is taken as a power law.
_NEAR_END = np.array([2.0**-36, 2.0**-40, 2.0**-44])
EDGE = float(-logit(_NEAR_END[-1]))
_TOLERANCE = 1e-6  # This is the largest error of an integral, or of an exponent, that passes.


def _log(values: ArrayLike) -> Floats:
    with np.errstate(divide="ignore"):
        return np.asarray(np.log(np.asarray(values)))


def _evaluate(function: WeightFunction, t: Floats, name: str) -> Floats:
    with np.errstate(all="ignore"):  # A user's np.where(...) evaluates both branches.
        try:
            result = function(t.copy())
        except (TypeError, ValueError):  # It may be written for one number, with `if` or `math`.
            result = np.vectorize(function, otypes=[np.float64])(t)
    values = as_numbers(result, f"{name}(t)")
    if values.shape not in (t.shape, ()):
        raise ValueError(f"{name} must return one value per t; got shape {values.shape}.")
    values = values.astype(np.float64, copy=False)
    return values if values.shape == t.shape else np.full(t.shape, values)


@dataclass(frozen=True, init=False, repr=False, eq=False)
class ProperLoss(Loss):
    """The proper loss whose weight function on (0, 1) is ``omega``.

    Lower is better. A row whose probability lands where ``omega`` is zero stops affecting
    training, even if it is wrong; train with ``blend=0.05`` so that every row keeps some influence.

    Parameters
    ----------
    omega : callable
        How much each cutoff t matters. It may have jumps, kinks, and poles at 0 and 1, provided
        that it is not negative and t (1-t) omega(t) is integrable. Its values are kept in tables,
        so they must not change. It can be pickled if it is defined at the top level of a module.
    derivative : callable, optional
        The derivative of ``omega``. Without it, `exact_hessian` differentiates numerically.
    breakpoints : iterable of float, optional
        A point inside each feature of ``omega`` that is narrower than 1e-4, and could otherwise
        be missed.

    Examples
    --------
    >>> window = ProperLoss(lambda t: (0.2 < t) & (t < 0.4))
    >>> round(window.cutoff, 9), window(0, 0.9).round(9).item()
    (0.3, 0.06)
    """

    omega: WeightFunction
    derivative: WeightFunction | None = field(default=None)
    breakpoints: tuple[float, ...] = ()

    def __init__(
        self,
        omega: WeightFunction,
        *,
        derivative: WeightFunction | None = None,
        breakpoints: Iterable[float] = (),
    ) -> None:
        if not callable(omega):
            raise TypeError(f"omega must be a function of t in (0, 1); got {omega!r}.")
        points = as_probability(list(breakpoints), "breakpoints")
        object.__setattr__(self, "omega", omega)
        object.__setattr__(self, "derivative", derivative)
        object.__setattr__(self, "breakpoints", tuple(points.tolist()))
        self._check_integrable()

    def _check_integrable(self) -> None:
        panels = self._panels
        if not panels.errors.sum() < _TOLERANCE:
            where = expit(panels.edges[np.argmax(panels.errors)])
            raise ValueError(
                f"omega is not integrable, or too rough to integrate, near t={where:.6g}. "
                "It may have poles only at 0 and 1."
            )
        if not self._cumulative[0][-1] > 0:
            raise ValueError(
                "omega must be positive somewhere, but is zero wherever it was sampled. If it is a "
                "very narrow peak, name its position in `breakpoints`; if it underflows, scale it."
            )

    def _omega(self, t: Floats) -> Floats:
        """Evaluate omega and check its values, for t strictly inside (0, 1)."""
        values = _evaluate(self.omega, t, "omega")
        if values.size and not (values.min() >= 0 and values.max() < np.inf):
            bad = np.flatnonzero(~(np.isfinite(values) & (values >= 0)))[0]
            raise ValueError(
                "omega must be finite, integrable and not negative on (0, 1), but "
                f"omega({t.flat[bad]:.6g}) is {values.flat[bad]:.6g}."
            )
        return values

    @cached_property
    def _exponents(self) -> tuple[float, ...]:
        """The a and b of the Beta weight that omega resembles at t = 0 and at t = 1."""
        exponents = []
        for end, t in enumerate((_NEAR_END, 1 - _NEAR_END)):
            tilt = self._omega(t) * t * (1 - t)
            with np.errstate(invalid="ignore"):
                slopes = np.diff(_log(tilt)) / np.diff(np.log(_NEAR_END))
            farther, nearer = slopes if tilt[-1] else (1.0, 1.0)
            # An exponent of -1 diverges, and so may one near it that has not yet settled.
            if nearer < -1 + _TOLERANCE or (nearer < -0.9 and abs(nearer - farther) > 1e-3):
                raise ValueError(
                    f"t (1-t) omega(t) is not integrable at t={end}: omega must grow more slowly "
                    "than the inverse square of the distance to that end."
                )
            exponents.append(round(float(nearer), 10))
        return tuple(exponents)

    def log_tilt(self, margin: Floats) -> Floats:
        q = expit(np.clip(margin, -EDGE, EDGE))
        rounded_u = 1 - q
        # The power laws carry the tilt beyond the edges. They also undo the rounding of q near 1,
        # which matters from a margin of 8.
        a, b = self._exponents
        correction = np.where(
            margin < 0,
            a * np.minimum(margin + EDGE, 0),
            b * (log_expit(-margin) - np.log(rounded_u)) * (margin > 8),
        )
        return np.asarray(_log(self._omega(q) * q * rounded_u) + correction)

    def _log_weight(self, t: Floats) -> Floats:
        inside = (t > 0) & (t < 1)
        result = np.empty(t.shape)
        result[inside] = _log(self._omega(t[inside]))
        for end, exponent in enumerate(self._exponents):
            nearest = _log(self._omega(np.abs(end - _NEAR_END[-1:])))[0]
            flat = math.isclose(exponent, 1, abs_tol=1e-8)
            result[t == end] = nearest if flat else math.copysign(math.inf, 1 - exponent)
        return result

    def _expected_hessian(self, margin: Floats) -> Floats:
        return np.exp(self._log_hessian(margin))

    def _loss_slope(self, label: int, margin: Floats) -> Floats:
        return np.abs(self._gradient(label, margin))

    def log_tilt_slope(self, margin: Floats) -> Floats:
        inner = np.clip(margin, -EDGE, EDGE)
        q, u = expit(inner), expit(-inner)
        if self.derivative is None:
            slope = self._panels.log_slope(self._expected_hessian, inner) - (u - q)
        else:
            weight, change = self._omega(q), _evaluate(self.derivative, q, "derivative")
            ratio = np.divide(change, weight, out=np.zeros_like(q), where=weight > 0)
            slope = ratio * q * (1 - q) + (u - q)
        a, b = self._exponents
        return np.select([margin < -EDGE, margin > EDGE], [a, -b], slope)

    @cached_property
    def _panels(self) -> Panels:
        named = np.clip(logit(np.array(self.breakpoints)), -EDGE, EDGE)
        coarse = np.arange(-30, 30.25, 2.0**-6)
        fine = np.arange(-8, 8, 2.0**-9)  # These find any feature of omega that is 1e-4 wide.
        edges = np.unique(np.concatenate([[-EDGE, EDGE], coarse, fine, named]))
        return Panels.fit(self._expected_hessian, edges)

    @property
    def landmarks(self) -> Floats:
        edges = self._panels.edges
        return np.append(edges, (edges[:-1] + edges[1:]) / 2)

    def _edge_slope(self, label: int, end: int) -> float:
        return float(self._loss_slope(label, np.array([EDGE if end else -EDGE]))[0])

    @cached_property
    def _cumulative(self) -> tuple[Floats, Floats]:
        """L(0|q) and L(1|q) at the panels' edges."""
        edges, totals = self._panels.edges, []
        for label, direction in ((0, 1), (1, -1)):
            pieces = integrate(partial(self._loss_slope, label), edges[:-1], edges[1:])
            tail = self._edge_slope(label, label) / (self._exponents[label] + 1)
            totals.append(np.cumsum(np.append(tail, pieces[::direction]))[::direction])
        return totals[0], totals[1]

    def _log_partial(self, label: int, margin: Floats) -> Floats:
        inner = np.clip(margin, -EDGE, EDGE)
        nearest = self._panels.locate(inner) + label
        within = integrate(partial(self._loss_slope, label), self._panels.edges[nearest], inner)
        result = _log(self._cumulative[label][nearest] + np.abs(within))

        # Beyond the edges, the power laws are integrated exactly: where the forecast is surely
        # right, and where it is surely wrong.
        towards_wrong = -margin if label else margin
        right = towards_wrong < -EDGE
        result[right] += (self._exponents[label] + 1) * (towards_wrong[right] + EDGE)
        wrong = towards_wrong > EDGE
        if wrong.any() and (slope := self._edge_slope(label, 1 - label)) > 0:
            span, rate = towards_wrong[wrong] - EDGE, self._exponents[1 - label]
            length = -np.expm1(-abs(rate) * span) / abs(rate) if rate else span
            log_rest = math.log(slope) + _log(length) + (-rate * span if rate < 0 else 0.0)
            result[wrong] = np.logaddexp(result[wrong], log_rest)
        return result

    @cached_property
    def _worst_losses(self) -> Floats:
        """L(0|1) and L(1|0), which are the integrals of t w and (1-t) w, in logarithms."""
        ends = np.array([np.inf, -np.inf])
        return np.concatenate([self._log_partial(label, ends[[label]]) for label in (0, 1)])

    @property
    def log_mass(self) -> float:
        return float(np.logaddexp(*self._worst_losses))

    @cached_property
    def cutoff(self) -> float:
        """The mean of omega, or of t (1-t) omega if omega has no mean."""
        if self.log_mass < math.inf:
            return round(math.exp(self._worst_losses[0] - self.log_mass), 12)
        left, right = self._panels.edges[:-1], self._panels.edges[1:]
        moment = integrate(lambda m: expit(m) * self._expected_hessian(m), left, right).sum()
        mass = integrate(self._expected_hessian, left, right).sum()
        # Beyond the edges the integrand is a power law, and t is as good as 0 or 1.
        at_edges = self._expected_hessian(np.array([-EDGE, EDGE]))
        near_zero, near_one = at_edges / (np.array(self._exponents) + 1)
        return round(float((moment + near_one) / (near_zero + mass + near_one)), 12)

    @cached_property
    def peak_margin(self) -> float:
        edges = self._panels.edges
        middles = (edges[:-1] + edges[1:]) / 2
        return float(middles[np.argmax(self._log_hessian(middles))])

    def _identity(self) -> tuple[object, ...]:
        # omega may be unhashable, and may read a global that has changed between two losses.
        return id(self.omega), id(self.derivative), self._cumulative[0][-1], self._cumulative[1][0]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ProperLoss) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())

    def __repr__(self) -> str:
        return f"ProperLoss({getattr(self.omega, '__name__', type(self.omega).__name__)})"
