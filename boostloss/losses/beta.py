"""The Beta family of losses, and choosing a member from a cutoff or from costs."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from scipy.special import expit, log_expit, xlog1py, xlogy

from boostloss._validation import Floats, as_cutoff, as_float, as_positive, cutoff_from_costs
from boostloss.losses._incomplete_beta import log_beta, log_incomplete_beta
from boostloss.losses.base import Loss

MAX_PARAMETER = 100_000.0
DEFAULT_WIDTH = 0.7

Match = Literal["mean", "mode"]


@dataclass(frozen=True, init=False, repr=False)
class BetaLoss(Loss):
    """The proper loss with weight w(t) = t^(a-1) (1-t)^(b-1), for -1 < a, b <= 100,000.

    The weight centres on a / (a+b) and narrows as a+b grows (Buja, Stuetzle and Shen, 2005).
    ``cutoff`` records a target other than that mean; it does not change the loss.

    >>> BetaLoss(6, 14).cutoff
    0.3
    >>> BetaLoss(1, 1)([1, 0], [0.8, 0.8]).round(6).tolist()
    [0.02, 0.32]
    """

    a: float
    b: float
    _cutoff: float | None = field(compare=False, init=False)

    def __init__(self, a: float, b: float, *, cutoff: float | None = None) -> None:
        for name, given in (("a", a), ("b", b)):
            value = as_float(given, name)
            if not -1 < value <= MAX_PARAMETER:
                raise ValueError(
                    f"{name} must be greater than -1 and at most {MAX_PARAMETER:,.0f}; got {value}."
                )
            object.__setattr__(self, name, value)
        object.__setattr__(self, "_cutoff", None if cutoff is None else as_cutoff(cutoff))

    @classmethod
    def log_loss(cls) -> BetaLoss:
        """a = b = 0: exactly log-loss."""
        return cls(0, 0)

    @classmethod
    def brier(cls) -> BetaLoss:
        """a = b = 1: (y-q)^2 / 2, half the conventional Brier score."""
        return cls(1, 1)

    @classmethod
    def exponential(cls) -> BetaLoss:
        """a = b = -1/2: 2 exp(-(2y-1) margin / 2), the loss of AdaBoost."""
        return cls(-0.5, -0.5)

    @classmethod
    def from_cutoff(
        cls,
        cutoff: float,
        *,
        width: float | None = None,
        variance: float | None = None,
        match: Match = "mean",
    ) -> BetaLoss:
        """The loss whose weight has its mean, or its mode, at ``cutoff``.

        Give at most one of ``width``, roughly the weight's standard deviation on the margin's
        scale (0.7 by default), and ``variance``, its exact variance on the probability scale.

        >>> BetaLoss.from_cutoff(0.3, variance=0.01)
        BetaLoss(a=6, b=14)
        """
        cutoff = as_cutoff(cutoff)
        if match not in ("mean", "mode"):
            raise ValueError(f"match must be 'mean' or 'mode'; got {match!r}.")
        if width is not None and variance is not None:
            raise ValueError("Give width or variance, not both.")
        offset = 1.0 if match == "mode" else 0.0
        largest = (MAX_PARAMETER - offset) / max(cutoff, 1 - cutoff)
        if variance is not None:
            size = _size_for_variance(as_float(variance, "variance"), cutoff, offset, largest)
        else:
            width = as_positive(DEFAULT_WIDTH if width is None else width, "width")
            narrowest = 1 / math.sqrt(largest * cutoff * (1 - cutoff))
            if width < narrowest:
                raise ValueError(
                    f"At cutoff {cutoff:g}, width must be at least {narrowest:.4g}; got {width:g}."
                )
            size = 1 / (width**2 * cutoff * (1 - cutoff))
        a, b = (min(offset + size * share, MAX_PARAMETER) for share in (cutoff, 1 - cutoff))
        return cls(a, b, cutoff=cutoff)

    @classmethod
    def from_costs(
        cls,
        *,
        fp: float,
        fn: float,
        width: float | None = None,
        variance: float | None = None,
        match: Match = "mean",
    ) -> BetaLoss:
        """The loss for a false positive that costs ``fp`` and a false negative that costs ``fn``.

        Its cutoff is fp / (fp+fn); the other arguments are those of `from_cutoff`.
        """
        cutoff = cutoff_from_costs(fp, fn)
        return cls.from_cutoff(cutoff, width=width, variance=variance, match=match)

    @property
    def cutoff(self) -> float:
        """The cutoff it was made for; else a / (a+b), or (a+1) / (a+b+2) if a or b is <= 0."""
        if self._cutoff is not None:
            return self._cutoff
        offset = 0 if min(self.a, self.b) > 0 else 1
        return (self.a + offset) / (self.a + self.b + 2 * offset)

    @property
    def _peak_margin(self) -> float:
        return math.log((self.a + 1) / (self.b + 1))

    @property
    def _log_mass(self) -> float:
        return log_beta(self.a, self.b) if min(self.a, self.b) > 0 else math.inf

    def _log_weight(self, t: Floats) -> Floats:
        return np.asarray(xlogy(self.a - 1, t) + xlog1py(self.b - 1, -t))

    def _log_tilt(self, margin: Floats) -> Floats:
        return np.asarray(self.a * log_expit(margin) + self.b * log_expit(-margin))

    def _log_tilt_slope(self, margin: Floats) -> Floats:
        return np.asarray(self.a * expit(-margin) - self.b * expit(margin))

    def _log_partial(self, label: int, margin: Floats) -> Floats:
        if label:
            return log_incomplete_beta(self.b + 1, self.a, -margin)
        return log_incomplete_beta(self.a + 1, self.b, margin)

    def __repr__(self) -> str:
        implied = math.isclose(self.cutoff, BetaLoss(self.a, self.b).cutoff)
        target = "" if implied else f", cutoff={self.cutoff:.6g}"
        return f"BetaLoss(a={self.a:.6g}, b={self.b:.6g}{target})"


def _size_for_variance(variance: float, cutoff: float, offset: float, largest: float) -> float:
    """The s for which Beta(offset + s cutoff, offset + s (1-cutoff)) has this variance."""

    def variance_at(size: float) -> float:
        total = size + 2 * offset
        mean = (offset + size * cutoff) / total if offset else cutoff
        return mean * (1 - mean) / (total + 1)

    if not variance_at(largest) <= variance < variance_at(0):
        raise ValueError(
            f"At cutoff {cutoff:g}, variance must be at least {variance_at(largest):.3g} and "
            f"below {variance_at(0):.6g}; got {variance:g}."
        )
    if not offset:
        return cutoff * (1 - cutoff) / variance - 1
    from scipy.optimize import brentq  # slow to import

    return float(brentq(lambda size: variance_at(size) - variance, 0, largest))
