"""The calibrator: a logistic regression of the labels on a piecewise linear map of the margin.

It works on totals over a fine grid of margins, so it takes one pass over the rows however many
there are. How much the map may bend is chosen by the marginal likelihood.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.special import expit, log_expit

from boostloss.data.checks import Floats
from boostloss.data.rows import Rows
from boostloss.decisions.calibration import CERTAIN, Calibration

_BINS = 512  # The grid has this many bins of equal width.
_FARTHEST = 40.0  # Margins beyond this are put into the outermost bins.
_QUANTILES = (0.02, 0.1, 0.25, 0.42, 0.58, 0.75, 0.9, 0.98)  # The map may bend at these.
_BENDS = (0.1, 0.35, 1.2)  # Prior standard deviations of a change in slope, relative to the slope.
_FLAT = 0.1  # A flatter map may bend as much as one with this slope.
_LEAST_SLOPE = 0.01  # The map must rise, so that it keeps the order of the rows.
_WEAK_PRIOR = 0.1  # The precision of the belief that the slope is 1 and the shift is 0.
_LEAST_VARIANCE = 1e-6  # It keeps that belief proper if all margins are equal.
_FIXED = 1e12  # A precision that holds a value in place.
_MOST_STEPS = 50  # Newton's method ends after so many, even if it has not converged.
_CONVERGED = 1e-6  # Newton's method stops once a step promises less log-likelihood than this.

# Margins are clearly off with either of these, which chance seldom gives a sound model.
_ERRORS_TO_NOTICE = 3.0
_LOG_BAYES_FACTOR = 3.0


@dataclass(frozen=True)
class Histogram:
    """Totals by bin of the margin, in effective rows."""

    margins: Floats  # The total of the weighted margins.
    positives: Floats
    totals: Floats

    @classmethod
    def of(cls, rows: Rows, anchor: float | None = None) -> Self:
        """Bin rows whose predictions are the margins of a model that was not trained on them."""
        margin = rows.prediction
        if (is_certain := np.abs(margin) >= CERTAIN).any():
            # Probabilities of 0 and 1 go just beyond the other rows, on their side of the cutoff.
            others = np.append(margin[~is_certain], [0.0, anchor or 0.0])
            margin = np.clip(margin, others.min() - 1, others.max() + 1)
        kept = np.clip(margin, -_FARTHEST, _FARTHEST)
        bins_per_unit = (_BINS - 1) / (np.ptp(kept) or 1.0)
        place = ((kept - kept.min()) * bins_per_unit).astype(np.intp)
        weight = rows.shares * independent_rows(rows)
        totals = (np.bincount(place, weight * each, _BINS) for each in (margin, rows.y, 1))
        return cls(*(each.astype(np.float64) for each in totals))


def independent_rows(rows: Rows) -> float:
    """Return how many independent rows of equal weight would show the base rate as precisely."""
    if rows.sample_weight is None and rows.groups is None:
        return len(rows)
    rate = rows.mean(rows.y)
    error = rows.standard_error(rows.y)
    return max(min(rate * (1 - rate) / error**2, len(rows)), 1) if error else len(rows)


class _Fit(NamedTuple):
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
        filled = histogram.totals > 0
        self.totals = histogram.totals[filled]
        self.positives = histogram.positives[filled]
        self.margins = histogram.margins[filled] / self.totals
        self.centre = float(self.totals @ self.margins / self.totals.sum())
        self.has_cutoff = anchor is not None
        self.anchor = self.centre if anchor is None else anchor

    def refitted(self, rows: Rows) -> "Calibrator":
        """Return a calibrator of other rows that reuses this one's knots and prior, for speed."""
        anchor = self.anchor if self.has_cutoff else None
        other = Calibrator(Histogram.of(rows, anchor), self.anchor)
        other.has_cutoff = self.has_cutoff
        best = self._best
        other._best = other._fitted(best.knots, best.parameters, best.prior_mean, best.precision)
        return other

    @property
    def straight(self) -> Calibration:
        """The best linear map, as in Platt scaling."""
        return self._map(self._straight)

    def calibration(self, errors: float = 1.0) -> Calibration:
        """Return the best map, which moves a fixed cutoff only as far as the rows justify.

        The decision stays in place if it is off by fewer than ``errors`` standard errors.
        """
        if not self.has_cutoff:
            return self._map(self._best)
        error, standard_error = self._error_at_anchor
        # The shift is shrunk by the share of the error that could be chance.
        by_chance = (errors * standard_error / error) ** 2 if error else 1.0
        return self._map(self._through(self.anchor + error * max(0.0, 1 - by_chance)))

    def _through(self, log_odds: float) -> _Fit:
        """Return the best map that has exactly these log-odds at the anchor."""
        best = self._best
        precision = best.precision.copy()
        precision[-1, -1] = _FIXED
        start = np.append(best.parameters[:-1], log_odds)
        prior_mean = np.append(best.prior_mean[:-1], log_odds)
        fit = self._fitted(best.knots, start, prior_mean, precision)
        return fit._replace(parameters=np.append(fit.parameters[:-1], log_odds))

    @property
    def _error_at_anchor(self) -> tuple[float, float]:
        """By how much the log-odds at the anchor are too low, and the standard error of that."""
        variance = np.linalg.inv(self._best.hessian)[-1, -1]
        return self._best.parameters[-1] - self.anchor, math.sqrt(variance)

    def is_off_by(self, tolerance: float) -> bool:
        """Return whether the margins are clearly off by this much, overall or at the cutoff."""
        error, standard_error = self._error_at_anchor
        is_clear = self.has_cutoff and abs(error) > _ERRORS_TO_NOTICE * standard_error
        if is_clear and abs(error) > tolerance:
            return True
        if self._best.log_evidence - self._log_likelihood(self.margins) < _LOG_BAYES_FACTOR:
            return False
        log_odds = self._map(self._best)(self.margins)
        information = self.totals * expit(log_odds) * expit(-log_odds)
        return bool(information @ (log_odds - self.margins) ** 2 > tolerance**2 * information.sum())

    @cached_property
    def _straight(self) -> _Fit:
        identity = np.array([1.0, self.anchor])
        return self._fitted(np.empty(0), identity, identity, self._weak_prior(np.empty(0)))

    def _weak_prior(self, knots: Floats) -> Floats:
        """Return the precision of a weak prior on the identity map."""
        variance = self.totals @ (self.margins - self.centre) ** 2 / self.totals.sum()
        n_slopes = len(knots) + 1
        on_slopes = np.full(n_slopes, min(max(variance, _LEAST_VARIANCE), 1) / n_slopes)
        at_centre = self._design(knots, np.array([self.centre]))
        on_level = at_centre.T @ at_centre
        return np.asarray(_WEAK_PRIOR * (np.diag(np.append(on_slopes, 0)) + on_level))

    @cached_property
    def _best(self) -> _Fit:
        # The rarer class gets half the weight in placing the knots, so some lie among its rows.
        rarer = min(self.positives, self.totals - self.positives, key=np.sum)
        rank = np.cumsum(self.totals / self.totals.sum() + rarer / (rarer.sum() or 1))
        knots = np.unique(self.margins[np.searchsorted(rank, np.multiply(_QUANTILES, rank[-1]))])
        slope, level = self._straight.parameters
        n_slopes = len(knots) + 1
        identity = np.append(np.ones(n_slopes), self.anchor)
        start = np.append(np.full(n_slopes, slope), level)
        changes = np.diff(np.eye(n_slopes + 1)[:-1], axis=0)
        weak = self._weak_prior(knots)
        fits = [self._straight]
        for bend in _BENDS:
            precision = weak + changes.T @ changes / (bend * max(slope, _FLAT)) ** 2
            fits.append(self._fitted(knots, start, identity, precision))
            start = fits[-1].parameters
            if fits[-1].log_evidence < fits[-2].log_evidence - 1:
                break  # The evidence fell by a factor of e, so more bending would do worse still.
        return max(fits, key=lambda fit: fit.log_evidence)

    def _design(self, knots: Floats, at: Floats) -> Floats:
        """Return the design matrix: each segment's length from the anchor to a point, then ones."""
        low = np.append(-np.inf, knots)
        high = np.append(knots, np.inf)
        walked = np.clip(at[:, None], low, high) - np.clip(self.anchor, low, high)
        return np.column_stack([walked, np.ones(len(at))])

    def _log_likelihood(self, log_odds: Floats) -> float:
        return float(self.totals @ log_expit(-log_odds) + self.positives @ log_odds)

    def _fitted(self, knots: Floats, start: Floats, mean: Floats, precision: Floats) -> _Fit:
        """Fit the map by Newton's method, with steps that keep the slopes positive."""
        design = self._design(knots, self.margins)

        def log_posterior(at: Floats) -> float:
            penalty = float((at - mean) @ precision @ (at - mean)) / 2
            return self._log_likelihood(design @ at) - penalty

        parameters = start
        value = log_posterior(parameters)
        for _ in range(_MOST_STEPS):
            chance = expit(design @ parameters)
            gradient = (self.positives - self.totals * chance) @ design
            gradient -= precision @ (parameters - mean)
            hessian = (design.T * (self.totals * chance * (1 - chance))) @ design + precision
            step = _bounded_step(parameters, gradient, hessian)
            while (
                gradient @ step > _CONVERGED and (tried := log_posterior(parameters + step)) < value
            ):
                step = step / 2
            if gradient @ step <= _CONVERGED:
                break
            parameters = parameters + step
            value = tried
        # Laplace's approximation gives the marginal likelihood.
        evidence = value + (np.linalg.slogdet(precision)[1] - np.linalg.slogdet(hessian)[1]) / 2
        return _Fit(knots, parameters, mean, precision, hessian, evidence)

    def _map(self, fit: _Fit) -> Calibration:
        ends = self.margins[0], self.margins[-1] + 1e-3  # They differ even if all rows tie.
        points = np.unique(np.concatenate([ends, fit.knots, [self.anchor]]))
        return Calibration.through(points, self._design(fit.knots, points) @ fit.parameters)


def _bounded_step(parameters: Floats, gradient: Floats, hessian: Floats) -> Floats:
    """Return Newton's step, or the nearest one that leaves no slope below the least."""
    step = np.linalg.solve(hessian, gradient).astype(np.float64)
    if (parameters + step)[:-1].min() >= _LEAST_SLOPE:
        return step
    from scipy.optimize import nnls  # This import is slow.

    # The value at the anchor is free, so it is eliminated, and follows from the slopes' step.
    coupling = hessian[-1, :-1] / hessian[-1, -1]
    root = np.linalg.cholesky(hessian[:-1, :-1] - np.outer(hessian[:-1, -1], coupling)).T
    least = _LEAST_SLOPE - parameters[:-1]
    bounded = least + nnls(root, root @ (step[:-1] - least))[0]
    return np.append(bounded, step[-1] - coupling @ (bounded - step[:-1]))
