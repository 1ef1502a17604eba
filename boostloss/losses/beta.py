"""The Beta family of losses, and choosing a member from a cutoff or from costs."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, logit, xlog1py, xlogy

from boostloss.data.checks import Floats, as_cutoff, as_float, as_positive, as_sample_weight
from boostloss.decisions.actions import Actions, GivenActions
from boostloss.decisions.costs import Cost, Costs
from boostloss.losses._incomplete_beta import log_beta, log_incomplete_beta
from boostloss.losses.base import ActionsLoss, Loss

MAX_PARAMETER = 100_000.0  # The formulas are tested up to this exponent.
DEFAULT_WIDTH = 0.7  # It is in log-odds. At a cutoff of 0.5, it is close to Beta(4, 4).
_WIDEST = 1e150  # The loss is log-loss long before this width, and a larger square overflows.
_LARGEST_LOG_MASS = 5.0  # A peak as wide as log-loss has an infinite mass.
_RANGE_STEPS = 1000  # So many points give a range's mean and variance to about six digits.
_ROUNDING = 1e-6  # Proportional costs held as float32 give cutoffs that differ by less.

Match = Literal["mean", "mode"]


@dataclass(frozen=True, init=False, repr=False)
class BetaLoss(Loss):
    """The proper loss with weight w(t) = t^(a-1) (1-t)^(b-1), for -1 < a, b <= 100,000.

    The weight centres on a / (a+b) and narrows as a+b grows (Buja, Stuetzle and Shen, 2005).
    Lower is better. `from_cutoff`, `from_costs` and `from_cutoff_range` choose a and b for you.

    Parameters
    ----------
    a, b : float
        The exponents. Both 0 gives log-loss, and both 1 gives half the Brier score.
    cutoff : float, optional
        The cutoff at which to act, if it is not the weight's mean. It leaves the loss's values as
        they are, but training starts from it, so the trained model depends on it too.

    Examples
    --------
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
        """Log-loss, which ordinary classifiers minimise.

        Returns
        -------
        BetaLoss

        Examples
        --------
        >>> BetaLoss.log_loss()
        BetaLoss(a=0, b=0)
        """
        return cls(0, 0)

    @classmethod
    def brier(cls) -> BetaLoss:
        """Half the conventional Brier score: (y - probability)^2 / 2.

        Returns
        -------
        BetaLoss

        Examples
        --------
        >>> BetaLoss.brier()
        BetaLoss(a=1, b=1)
        """
        return cls(1, 1)

    @classmethod
    def exponential(cls) -> BetaLoss:
        """The loss of AdaBoost, on this scale: 2 exp(-(2y - 1) margin / 2).

        Returns
        -------
        BetaLoss

        Examples
        --------
        >>> BetaLoss.exponential()
        BetaLoss(a=-0.5, b=-0.5)
        """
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

        Parameters
        ----------
        cutoff : float
            The probability above which you act, strictly between 0 and 1.
        width : float, default=0.7
            Roughly the weight's standard deviation in log-odds. A narrower loss spends more of
            the model on the cutoff, and learns from fewer rows.
        variance : float, optional
            The weight's exact variance on the probability scale. Give it instead of ``width``.
        match : {"mean", "mode"}, default="mean"
            Whether the weight's mean or its peak lies at ``cutoff``.

        Returns
        -------
        BetaLoss

        Examples
        --------
        >>> BetaLoss.from_cutoff(0.3, variance=0.01)
        BetaLoss(a=6, b=14)
        """
        cutoff = as_cutoff(cutoff)
        if match not in ("mean", "mode"):
            raise ValueError(f"match must be 'mean' or 'mode'; got {match!r}.")
        if width is not None and variance is not None:
            raise ValueError("Give width or variance, not both.")
        # Beta(offset + size * cutoff, offset + size * (1 - cutoff)) has its mean at the cutoff if
        # the offset is 0, and its mode there if it is 1. The size sets its width.
        offset = 1.0 if match == "mode" else 0.0
        if variance is not None:
            size = _size_for_variance(as_float(variance, "variance"), cutoff, offset)
        else:
            width = as_positive(DEFAULT_WIDTH if width is None else width, "width")
            narrowest = _narrowest_width(cutoff, offset)
            if width < narrowest:
                raise ValueError(
                    f"At cutoff {cutoff:g}, width must be at least {narrowest:.4g}; got {width:g}."
                )
            size = 1 / (min(width, _WIDEST) ** 2 * cutoff * (1 - cutoff))
        a, b = (min(offset + size * share, MAX_PARAMETER) for share in (cutoff, 1 - cutoff))
        return cls(a, b, cutoff=cutoff)

    @classmethod
    def from_cutoff_range(cls, low: float, high: float, *, width: float | None = None) -> BetaLoss:
        """The loss for a cutoff that is only known to lie between ``low`` and ``high``.

        The cutoff is taken to be spread evenly over the range in log-odds, so that a miss is as
        likely to cost 5 to 10 false alarms as 10 to 20. The weight has the mean of that spread,
        and at least its variance.

        Parameters
        ----------
        low, high : float
            The ends of the range, strictly between 0 and 1. If a miss costs k false alarms, the
            cutoff is 1 / (1 + k).
        width : float, default=0.7
            The least width, as in `from_cutoff`.

        Returns
        -------
        BetaLoss

        Examples
        --------
        A miss costs 5 to 20 false alarms:

        >>> round(BetaLoss.from_cutoff_range(1 / 21, 1 / 6).cutoff, 3)
        0.096
        """
        low, high = as_cutoff(low), as_cutoff(high)
        if low > high:
            raise ValueError(f"low must not exceed high; got {low:g} and {high:g}. Swap them.")
        edges = np.linspace(logit(low), logit(high), _RANGE_STEPS + 1)
        cutoffs = np.clip(expit((edges[:-1] + edges[1:]) / 2), low, high)
        mean, variance = _spread(cutoffs, 1.0)
        return _widened(cls.from_cutoff(mean, width=width), variance)

    @classmethod
    def from_costs(
        cls,
        *,
        fp: ArrayLike | None = None,
        fn: ArrayLike | None = None,
        tp: ArrayLike | None = None,
        tn: ArrayLike | None = None,
        actions: GivenActions | None = None,
        sample_weight: ArrayLike | None = None,
        width: float | None = None,
        variance: float | None = None,
        match: Match = "mean",
    ) -> Loss:
        """The loss for a decision with these costs, which may differ from row to row.

        A row's stake is (fp - tn) + (fn - tp), and its cutoff is (fp - tn) / stake. The weight
        has the mean of the rows' cutoffs, weighted by stake, and at least their variance. A row
        counts only if fp > tn and fn > tp; one where the same action is always better does not.

        Parameters
        ----------
        fp, fn : float or array-like of shape (n_rows,)
            The cost of a false positive and of a false negative.
        tp, tn : float or array-like of shape (n_rows,), default=0
            The cost of a true positive and of a true negative. A gain is a negative cost.
        actions : dict, optional
            In place of those costs, as in `decide`. The weight then has a peak at each cutoff
            between two actions, in proportion to what is at stake there.
        sample_weight : array-like of shape (n_rows,), optional
            How many rows each row stands for.
        width, variance : float, optional
            The least spread of the weight, as in `from_cutoff`.
        match : {"mean", "mode"}, default="mean"
            As in `from_cutoff`. "mode" needs all rows to have one cutoff.

        Returns
        -------
        Loss
            A `BetaLoss`, or a sum of them for three or more actions. It holds no array. Its
            ``cutoff`` is only the mean, so still decide by the costs themselves.

        Examples
        --------
        >>> BetaLoss.from_costs(fp=3, fn=7) == BetaLoss.from_cutoff(0.3)
        True
        >>> BetaLoss.from_costs(fp=5, fn=[1, 5, 20, 100])
        BetaLoss(a=0.320788, b=2.02096)
        """
        given = {"fp": fp, "fn": fn, "tp": tp, "tn": tn}
        arrays: list[Any] = [*given.values(), *costs_in(actions), sample_weight]
        n_rows = next((len(each) for each in arrays if np.ndim(each)), 1)
        weight = as_sample_weight(sample_weight, range(n_rows), "each cost")
        if weight is None:
            weight = np.ones(n_rows)

        def peak(costs: Costs, stakes: Floats) -> BetaLoss:
            mean, spread = _spread(costs.cutoff, stakes)
            if match == "mode" and math.sqrt(spread) > _ROUNDING * mean:
                raise ValueError(
                    "match='mode' needs one cutoff, but these costs give the rows different ones. "
                    "Leave match out, and the weight is centred on their mean."
                )
            narrowest = cls.from_cutoff(mean, width=width, variance=variance, match=match)
            return _widened(narrowest, spread)

        aligned = {"sample_weight": sample_weight}
        if actions is None:
            costs = Costs.of(n_rows, **given, aligned_with=aligned)
            return peak(costs, costs.stake * weight)
        choice = Actions.of(n_rows, actions, aligned, **given)
        if len(choice.names) == 2:
            return peak(choice.between(0, 1), choice.between(0, 1).stake * weight)
        peaks = []
        for boundary in choice.boundaries():
            stakes = boundary.costs.stake * boundary.holds * weight
            if stakes.any():
                peaks.append((stakes.sum() / weight.sum(), peak(boundary.costs, stakes)))
        if not peaks:
            raise ValueError("These actions leave nothing to decide: one is always the cheapest.")
        if len(peaks) == 1:
            return peaks[0][1]
        # Each peak's mass becomes what is at stake there.
        terms = [(math.log(k) - min(loss.log_mass, _LARGEST_LOG_MASS), loss) for k, loss in peaks]
        return ActionsLoss(tuple(terms))

    @property
    def cutoff(self) -> float:
        """The stated cutoff, or else a / (a+b), or (a+1) / (a+b+2) if a or b is <= 0."""
        if self._cutoff is not None:
            return self._cutoff
        offset = 0 if min(self.a, self.b) > 0 else 1
        return (self.a + offset) / (self.a + self.b + 2 * offset)

    def _weight_only(self) -> Loss:
        return BetaLoss(self.a, self.b)

    @property
    def peak_margin(self) -> float:
        return math.log((self.a + 1) / (self.b + 1))

    @property
    def log_mass(self) -> float:
        return log_beta(self.a, self.b) if min(self.a, self.b) > 0 else math.inf

    def _log_weight(self, t: Floats) -> Floats:
        return np.asarray(xlogy(self.a - 1, t) + xlog1py(self.b - 1, -t))

    def log_tilt(self, margin: Floats) -> Floats:
        # This is a log(q) + b log(1-q), with one logarithm serving both terms.
        linear = self.a * np.minimum(margin, 0) - self.b * np.maximum(margin, 0)
        return np.asarray(linear - (self.a + self.b) * np.log1p(np.exp(-np.abs(margin))))

    def log_tilt_slope(self, margin: Floats) -> Floats:
        return np.asarray(self.a * expit(-margin) - self.b * expit(margin))

    def _log_partial(self, label: int, margin: Floats) -> Floats:
        if label:
            return log_incomplete_beta(self.b + 1, self.a, -margin)
        return log_incomplete_beta(self.a + 1, self.b, margin)

    def __repr__(self) -> str:
        implied = math.isclose(self.cutoff, BetaLoss(self.a, self.b).cutoff)
        target = "" if implied else f", cutoff={self.cutoff:.6g}"
        return f"BetaLoss(a={self.a:.6g}, b={self.b:.6g}{target})"


def costs_in(actions: object) -> list[ArrayLike]:
    """List the costs of actions that are not yet checked. `Actions.of` refuses a wrong form."""
    pairs = actions.values() if isinstance(actions, Mapping) else ()
    return [cost for pair in pairs if isinstance(pair, tuple | list) for cost in pair]


def covering_loss(cutoffs: Cost, stakes: Cost, width: float) -> BetaLoss:
    """Return the Beta loss for rows with these cutoffs, at least as wide as ``width``.

    Its weight has the mean of the cutoffs, weighted by ``stakes``, and at least their variance.
    Rows count if their stake is positive and their cutoff lies strictly between 0 and 1. At a
    cutoff too extreme for this width, the loss is the narrowest one that exists.
    """
    mean, variance = _spread(cutoffs, stakes)
    width = max(as_positive(width, "width"), _narrowest_width(mean, 0.0))
    return _widened(BetaLoss.from_cutoff(mean, width=width), variance)


def _spread(cutoffs: Cost, stakes: Cost) -> tuple[float, float]:
    """Return the weighted mean and variance of the cutoffs that lie strictly between 0 and 1."""
    cutoffs, stakes = np.broadcast_arrays(np.atleast_1d(cutoffs), stakes)
    counted = (stakes > 0) & (cutoffs > 0) & (cutoffs < 1)
    if not counted.any():
        raise ValueError(
            "These costs leave nothing for a model to decide. In at least one row that has weight, "
            "fp and fn must be positive, beyond the cost of the right action: fp > tn and fn > tp."
        )
    cutoffs = cutoffs[counted]
    stakes = stakes[counted] / stakes[counted].max()
    # Measuring from the least cutoff gives equal cutoffs exactly their own mean, and no variance.
    mean = float(cutoffs.min() + np.average(cutoffs - cutoffs.min(), weights=stakes))
    return mean, float(np.average((cutoffs - mean) ** 2, weights=stakes))


def _widened(loss: BetaLoss, variance: float) -> BetaLoss:
    """Return the loss with the same mean and this variance, unless it is already as wide."""
    mean = loss.cutoff
    size = max(mean * (1 - mean) / variance - 1, 0.0) if variance else math.inf
    if size >= loss.a + loss.b:
        return loss
    return BetaLoss(size * mean, size * (1 - mean), cutoff=mean)


def _largest_size(cutoff: float, offset: float) -> float:
    return (MAX_PARAMETER - offset) / max(cutoff, 1 - cutoff)


def _narrowest_width(cutoff: float, offset: float) -> float:
    return 1 / math.sqrt(_largest_size(cutoff, offset) * cutoff * (1 - cutoff))


def _size_for_variance(variance: float, cutoff: float, offset: float) -> float:
    """Return the s for which Beta(offset + s cutoff, offset + s (1-cutoff)) has this variance."""

    def variance_at(size: float) -> float:
        total = size + 2 * offset
        mean = (offset + size * cutoff) / total if offset else cutoff
        return mean * (1 - mean) / (total + 1)

    largest = _largest_size(cutoff, offset)
    if not variance_at(largest) <= variance < variance_at(0):
        raise ValueError(
            f"At cutoff {cutoff:g}, variance must be at least {variance_at(largest):.3g} and "
            f"below {variance_at(0):.6g}; got {variance:g}."
        )
    if not offset:
        return cutoff * (1 - cutoff) / variance - 1
    from scipy.optimize import brentq  # slow to import

    return float(brentq(lambda size: variance_at(size) - variance, 0, largest))
