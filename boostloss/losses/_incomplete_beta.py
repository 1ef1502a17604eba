"""The incomplete beta integral in logarithms, where SciPy's does not reach.

F(p, r, margin) is the integral of t^(p-1) (1-t)^(r-1) from 0 to sigmoid(margin), for p > 0 and
r > -1. SciPy needs r > 0, underflows in the tails, and cannot be told 1-q apart from q.
"""

import math

import numpy as np
from scipy.special import betainc, expit, log_expit

from boostloss.data.checks import Floats

_SAFELY_NORMAL = 1e-250  # Nearer to underflow than this, SciPy's result loses digits.
_SETTLED = 2e-15  # A factor this near to 1 differs from it only by rounding.
_NEGLIGIBLE = 1e-18  # A term this small no longer changes a sum of about 1.


def _stirling_remainder(x: float) -> float:
    if x < 20:  # From 20 up, four terms of Stirling's series are exact to rounding.
        return math.lgamma(x) - (x - 0.5) * math.log(x) + x - 0.5 * math.log(math.tau)
    return 1 / (12 * x) - 1 / (360 * x**3) + 1 / (1260 * x**5) - 1 / (1680 * x**7)


def log_beta(p: float, r: float) -> float:
    """Return log B(p, r), two digits more accurately than SciPy's betaln."""
    if min(p, r) < 1e-100:  # Here the gamma function is 1 / x, and the ratios below could overflow.
        return math.log(p + r) - math.log(p) - math.log(r)
    leading = (0.5 - p) * math.log1p(r / p) + (0.5 - r) * math.log1p(p / r)
    remainder = _stirling_remainder(p) + _stirling_remainder(r) - _stirling_remainder(p + r)
    return leading + 0.5 * math.log(math.tau / (p + r)) + remainder


def _log_continued_fraction(p: float, r: float, margin: Floats) -> Floats:
    """Return log F by DLMF 8.17.22 and Lentz's method, for margins below the integrand's bulk."""
    q = expit(margin)
    denominator = 1 / (1 - (p + r) / (p + 1) * q)
    numerator, fraction = np.ones_like(q), denominator.copy()
    rows = np.arange(q.size)
    k = 0
    while rows.size:
        k += 1
        even = k * (r - k) / ((p + 2 * k - 1) * (p + 2 * k))
        odd = -(p + k) * (p + r + k) / ((p + 2 * k) * (p + 2 * k + 1))
        for coefficient in (even, odd):
            numerator = 1 + coefficient * q / numerator
            denominator = 1 / (1 + coefficient * q * denominator)
            change = numerator * denominator
            fraction[rows] *= change
        pending = np.abs(change - 1) > _SETTLED
        rows, q = rows[pending], q[pending]
        numerator, denominator = numerator[pending], denominator[pending]
    return np.asarray(p * log_expit(margin) + r * log_expit(-margin) + np.log(fraction / p))


def _log_below_bulk(p: float, r: float, margin: Floats) -> Floats:
    if r < 1:
        return _log_continued_fraction(p, r, margin)
    q = expit(margin)
    share = betainc(p, r, q)
    result: Floats = log_beta(p, r) + np.log(share)
    underflowed = np.minimum(share, q) < _SAFELY_NORMAL
    result[underflowed] = _log_continued_fraction(p, r, margin[underflowed])
    return result


def _log_towards_pole(p: float, r: float, split: float, margin: Floats) -> Floats:
    """Return log F beyond the split, by the binomial series of t^(p-1) about t = 1."""
    log_u = float(log_expit(-split))
    span = log_u - log_expit(-margin)
    # The first term tends to the span as r tends to 0.
    first = span if abs(r) < _SAFELY_NORMAL else -np.expm1(-abs(r) * span) / abs(r)
    log_first = np.log(first) + (-r * span if r < 0 else 0.0)
    rest = np.zeros_like(span)
    coefficient, k = 1.0, 0
    while abs(coefficient) > _NEGLIGIBLE:
        k += 1
        coefficient *= (k - p) / k * math.exp(log_u)
        rest -= coefficient * np.expm1(-(r + k) * span) / (r + k)
    rest += math.exp(_log_below_bulk(p, r, np.array([split]))[0] - r * log_u)
    largest = np.maximum(log_first, 0.0)  # It is factored out, so that nothing overflows.
    scaled = np.exp(np.minimum(log_first, 0.0)) + rest * np.exp(-largest)
    return np.asarray(r * log_u + largest + np.log(scaled))


def log_incomplete_beta(p: float, r: float, margin: Floats) -> Floats:
    """Return log F for a vector of margins, which may be infinite."""
    split = math.log((p + 1) / (max(r, 1.0) + 1))
    below = margin <= split
    result = np.empty_like(margin)
    with np.errstate(divide="ignore", under="ignore", over="ignore"):
        result[below] = _log_below_bulk(p, r, margin[below])
        if r >= 1:
            total = log_beta(p, r)
            beyond = _log_below_bulk(r, p, -margin[~below])
            result[~below] = total + np.log1p(-np.exp(beyond - total))
        else:
            result[~below] = _log_towards_pole(p, r, split, margin[~below])
    return result
