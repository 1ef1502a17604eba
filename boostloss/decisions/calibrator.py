"""The calibrator: a logistic regression of the labels on a piecewise linear map of the margin.

It works on totals over a fine grid of margins, so it takes one pass over the rows however many
there are. How much the line may bend is chosen by the marginal likelihood.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, log_expit

from boostloss.data.checks import Floats
from boostloss.data.rows import Rows
from boostloss.decisions.calibration import CERTAIN, Calibration

_BINS = 512
_QUANTILES = (0.02, 0.1, 0.25, 0.42, 0.58, 0.75, 0.9, 0.98)  # The line may bend at these.
_BENDS = (0.1, 0.35, 1.2)  # Prior standard deviations of a change in slope, relative to the slope.
_LEAST_SLOPE = 0.01  # The map must rise, so that it keeps the order of the rows.
_WEAK_PRIOR = 0.1  # The precision of the belief that the slope is 1 and the shift is 0.
_LEAST_VARIANCE = 1e-6
_FIXED = 1e12  # A precision that holds a value in place.
_MOST_STEPS = 50
_FARTHEST = 40.0  # Margins beyond this are put into the outermost bins.

_ERRORS_TO_NOTICE = 3.0
_LOG_BAYES_FACTOR = 3.0


@dataclass(frozen=True)
class Histogram:
    """Totals by bin of the margin, in effective rows. The arrays have a row for each fold."""

    margins: Floats  # The total of the weighted margins.
    positives: Floats
    totals: Floats

    @classmethod
    def of(cls, rows: Rows, folds: NDArray[np.intp] | None = None) -> Self:
        """Bin rows whose predictions are the margins of a model that was not trained on them."""
        margin, is_certain = rows.prediction, np.abs(rows.prediction) >= CERTAIN
        if is_certain.any():  # They are placed just beyond the other rows.
            others = margin[~is_certain]
            margin = np.clip(margin, others.min(initial=0) - 1, others.max(initial=0) + 1)
        kept = np.clip(margin, -_FARTHEST, _FARTHEST)
        low, span = kept.min(), np.ptp(kept) or 1.0
        place = ((kept - low) * ((_BINS - 1) / span)).astype(np.intp)
        n_folds = 1 if folds is None else int(folds.max()) + 1
        place += 0 if folds is None else _BINS * folds
        weight = rows.shares * _independent_rows(rows)
        totals = (
            np.bincount(place, weight * each, n_folds * _BINS) for each in (margin, rows.y, 1)
        )
        return cls(*(each.reshape(n_folds, _BINS).astype(np.float64) for each in totals))

    def without(self, fold: int) -> "Histogram":
        parts = self.margins, self.positives, self.totals
        return Histogram(*(np.delete(each, fold, axis=0) for each in parts))


def _independent_rows(rows: Rows) -> float:
    """Return how many independent rows of equal weight would show the base rate as precisely."""
    if rows.sample_weight is None and rows.groups is None:
        return len(rows)
    rate, error = rows.mean(rows.y), rows.standard_error(rows.y)
    return max(min(rate * (1 - rate) / error**2, len(rows)), 1) if error else len(rows)


class _Line(NamedTuple):
    """A fitted map. Its parameters are each segment's slope, then its value at the anchor."""

    knots: Floats
    parameters: Floats
    prior_mean: Floats
    precision: Floats  # This is the precision matrix of the prior.
    hessian: Floats
    log_evidence: float


class Calibrator:
    """Fits maps to a histogram. ``anchor`` is the cutoff's log-odds, if the cutoff is fixed."""

    def __init__(self, histogram: Histogram, anchor: float | None = None) -> None:
        totals = histogram.totals.sum(axis=0)
        filled = totals > 0
        self.totals, self.positives = totals[filled], histogram.positives.sum(axis=0)[filled]
        self.margins = histogram.margins.sum(axis=0)[filled] / self.totals
        self.has_cutoff = anchor is not None
        self.anchor = (
            float(np.average(self.margins, weights=self.totals)) if anchor is None else anchor
        )

    def refitted(self, histogram: Histogram) -> "Calibrator":
        """Return a calibrator of other rows that reuses this one's knots and prior, for speed."""
        other = Calibrator(histogram, self.anchor)
        other.has_cutoff = self.has_cutoff
        vars(other)["_best"] = other._fitted(*self._best[:4])
        return other

    @property
    def straight(self) -> Calibration:
        """The best linear map, as in Platt scaling."""
        return self._map(self._straight)

    def calibration(self, errors: float = 1.0) -> Calibration:
        """Return the best map, which moves a fixed cutoff only as far as the rows justify.

        The decision stays in place if it is off by fewer than ``errors`` standard errors.
        """
        return self.with_shift(self._shift(errors)) if self.has_cutoff else self._map(self._best)

    def with_shift(self, shift: float) -> Calibration:
        """Return the best map that adds exactly ``shift`` to the log-odds at the anchor."""
        knots, start, mean, precision, *_ = self._best
        mean, precision = np.append(mean[:-1], self.anchor + shift), precision.copy()
        precision[-1, -1] = _FIXED
        line = self._fitted(knots, np.append(start[:-1], mean[-1]), mean, precision)
        return self._map(line._replace(parameters=np.append(line.parameters[:-1], mean[-1])))

    @cached_property
    def _error_at_anchor(self) -> tuple[float, float]:
        """By how much the log-odds at the anchor are too low, and the standard error of that."""
        line = self._best
        return line.parameters[-1] - self.anchor, math.sqrt(np.linalg.inv(line.hessian)[-1, -1])

    def _shift(self, errors: float) -> float:
        """Return the error at the cutoff, shrunk by the share of it that could be chance."""
        error, spread = self._error_at_anchor
        return error * max(0.0, 1 - (errors * spread / error) ** 2) if error else 0.0

    def is_off_by(self, tolerance: float) -> bool:
        """Return whether the margins are clearly off by this much, overall or at the cutoff."""
        error, spread = self._error_at_anchor
        is_clear = self.has_cutoff and abs(error) > _ERRORS_TO_NOTICE * spread
        if is_clear and abs(error) > tolerance:
            return True
        if self._best.log_evidence - self._log_likelihood(self.margins) < _LOG_BAYES_FACTOR:
            return False
        log_odds = self._map(self._best)(self.margins)
        information = self.totals * expit(log_odds) * expit(-log_odds)
        return bool(information @ (log_odds - self.margins) ** 2 > tolerance**2 * information.sum())

    @cached_property
    def _straight(self) -> _Line:
        identity = np.array([1.0, self.anchor])
        return self._fitted(np.empty(0), identity, identity, self._weak_prior(np.empty(0)))

    def _weak_prior(self, knots: Floats) -> Floats:
        """Return the precision of a weak prior on the identity map."""
        centre = np.average(self.margins, weights=self.totals, keepdims=True)
        variance = np.average((self.margins - centre) ** 2, weights=self.totals)
        on_slopes = np.full(
            len(knots) + 1, np.clip(variance, _LEAST_VARIANCE, 1) / (len(knots) + 1)
        )
        at_centre = self._design(knots, centre)
        return np.asarray(
            _WEAK_PRIOR * (np.diag(np.append(on_slopes, 0)) + at_centre.T @ at_centre)
        )

    @cached_property
    def _best(self) -> _Line:
        # The rarer class gets half the weight in placing the knots, so some lie among its rows.
        rarer = min(self.positives, self.totals - self.positives, key=np.sum)
        rank = np.cumsum(self.totals / self.totals.sum() + rarer / (rarer.sum() or 1))
        knots = np.unique(self.margins[np.searchsorted(rank, np.multiply(_QUANTILES, rank[-1]))])
        slope, level = self._straight.parameters
        n_slopes = len(knots) + 1
        mean, start = (
            np.append(np.full(n_slopes, a), b) for a, b in [(1, self.anchor), (slope, level)]
        )
        changes = np.diff(np.eye(n_slopes + 1)[:-1], axis=0)
        weak = self._weak_prior(knots)
        lines = [self._straight]
        for bend in _BENDS:
            precision = weak + changes.T @ changes / (bend * max(slope, 0.1)) ** 2
            lines.append(self._fitted(knots, start, mean, precision))
            start = lines[-1].parameters
            if lines[-1].log_evidence < lines[-2].log_evidence - 1:
                break
        return max(lines, key=lambda line: line.log_evidence)

    def _design(self, knots: Floats, at: Floats) -> Floats:
        """Return the design matrix: each segment's length from the anchor to a point, then ones."""
        low, high = np.append(-np.inf, knots), np.append(knots, np.inf)
        walked = np.clip(at[:, None], low, high) - np.clip(self.anchor, low, high)
        return np.column_stack([walked, np.ones(len(at))])

    def _log_likelihood(self, log_odds: Floats) -> float:
        return float(self.totals @ log_expit(-log_odds) + self.positives @ log_odds)

    def _fitted(self, knots: Floats, start: Floats, mean: Floats, precision: Floats) -> _Line:
        """Fit the map by Newton's method, with steps that keep the slopes positive."""
        design, parameters = self._design(knots, self.margins), start

        def log_posterior(at: Floats) -> float:
            return (
                self._log_likelihood(design @ at) - float((at - mean) @ precision @ (at - mean)) / 2
            )

        value = log_posterior(parameters)
        for _ in range(_MOST_STEPS):
            chance = expit(design @ parameters)
            gradient = (self.positives - self.totals * chance) @ design
            gradient -= precision @ (parameters - mean)
            hessian = (design.T * (self.totals * chance * (1 - chance))) @ design + precision
            step = _bounded_step(parameters, gradient, hessian)
            if gradient @ step < 1e-6:
                break
            while (tried := log_posterior(parameters + step)) < value and gradient @ step > 1e-9:
                step = step / 2
            parameters, value = parameters + step, tried
        # Laplace's approximation gives the marginal likelihood.
        evidence = value + (np.linalg.slogdet(precision)[1] - np.linalg.slogdet(hessian)[1]) / 2
        return _Line(knots, parameters, mean, precision, hessian, evidence)

    def _map(self, line: _Line) -> Calibration:
        ends = self.margins[0], self.margins[-1] + 1e-3
        points = np.unique(np.concatenate([ends, line.knots, [self.anchor]]))
        return Calibration.through(points, self._design(line.knots, points) @ line.parameters)


def _bounded_step(parameters: Floats, gradient: Floats, hessian: Floats) -> Floats:
    step = np.linalg.solve(hessian, gradient).astype(np.float64)
    if (parameters + step)[:-1].min() >= _LEAST_SLOPE:
        return step
    from scipy.optimize import lsq_linear  # This import is slow.

    root = np.linalg.cholesky(hessian).T
    least = np.append(_LEAST_SLOPE - parameters[:-1], -np.inf)
    return np.asarray(lsq_linear(root, root @ step, (least, np.inf), "bvls").x)
