"""Compare models' forecasts on one test set."""

import math
import warnings
from collections.abc import Collection, Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from boostloss._rows import Rows
from boostloss._validation import Floats, cutoff_from_costs
from boostloss.evaluation._forecasts import checked_rows
from boostloss.evaluation._standard_error import paired_standard_error, weight_shares
from boostloss.evaluation.report import ModelResult, Report
from boostloss.losses.rules import CostLoss, Rule, apply_rule, representable

_FEWEST_ROWS = 20  # below this, intervals cover too seldom


class Measure(NamedTuple):
    """The rule to compare by, in the user's money if costs were given."""

    rule: Rule
    factor: float
    name: str

    @classmethod
    def of(cls, rule: Rule | None, fp: float | None, fn: float | None) -> "Measure":
        if rule is not None and fp is None and fn is None:
            rule, name = representable(rule)
            return cls(rule, 1.0, f"Mean {name}")
        if rule is not None or fp is None or fn is None:
            raise ValueError("Give either rule=, such as CostLoss(0.3), or both costs fp= and fn=.")
        cutoff = cutoff_from_costs(fp, fn)
        name = f"Cost per row (fp={fp:g}, fn={fn:g}, cutoff {cutoff:.3g})"
        return cls(CostLoss(cutoff), float(fp) + float(fn), name)

    def values(self, rows: Rows, model: Hashable) -> Floats:
        values = apply_rule(self.rule, rows.y, rows.prediction)
        if np.isinf(values).any():
            raise ValueError(
                f"{model!r} has an infinite loss, as when a probability of exactly 0 or 1 is wrong "
                "under log-loss. Clip its probabilities, or use a bounded rule."
            )
        return self.factor * values


def baseline_name(names: Collection[Hashable], baseline: Hashable | None) -> Hashable:
    if len(names) < 2:
        raise ValueError("A comparison needs at least two models: a baseline and another.")
    if baseline is not None and baseline not in names:
        raise ValueError(f"baseline={baseline!r} is not one of the models {list(names)}.")
    return next(iter(names)) if baseline is None else baseline


def by_name(forecasts: Any) -> dict[Hashable, ArrayLike]:
    if hasattr(forecasts, "columns"):  # a pandas or Polars frame
        return {name: forecasts[name] for name in forecasts.columns}
    if not isinstance(forecasts, Mapping):
        raise TypeError("forecasts must map each model's name to its probabilities.")
    return dict(forecasts)


def _half_width(differences: Floats, rows: Rows) -> tuple[float, float]:
    """Of the 95% interval for the weighted mean; and the number of rows that it rests on."""
    size, error = len(differences), paired_standard_error(differences, rows)
    if error in (0, math.inf):
        return error, int(np.count_nonzero(differences))
    squares = (weight_shares(rows) * (differences - rows.mean(differences)) / error) ** 2
    # Satterthwaite's count: small where a few rows, rare or heavy, make up the variance.
    effective = squares.sum() ** 2 / (squares**2).sum()
    freedom = min(size - 1, 2 / max(1 / effective - 1 / size, 1e-300))
    support = min(np.count_nonzero(differences), 4 * effective)
    return float(stdtrit(freedom, 0.975) * error), support


def compare(
    y: ArrayLike,
    forecasts: Mapping[Any, ArrayLike],
    *,
    rule: Rule | None = None,
    baseline: Hashable | None = None,
    fp: float | None = None,
    fn: float | None = None,
    sample_weight: ArrayLike | None = None,
) -> Report:
    """Each model's mean loss and its paired difference from the baseline, with a 95% interval.

    ``forecasts`` maps names to probabilities; the first is the baseline unless one is named.
    Give a ``rule``, or the costs ``fp`` and ``fn`` for a report in their units. The interval takes
    rows as independent draws, and weights as their importance, not as counts of copies.
    """
    measure, named = Measure.of(rule, fp, fn), by_name(forecasts)
    baseline = baseline_name(named, baseline)

    def scored(name: Hashable) -> tuple[Rows, Floats]:
        rows = checked_rows(y, named[name], sample_weight, f"probability of {name!r}", tables=True)
        return rows, measure.values(rows, name)

    rows, reference = scored(baseline)
    reference_mean, results = rows.mean(reference), {}
    for name in named:
        if name == baseline:
            results[name] = ModelResult.of_baseline(reference_mean)
            continue
        _, values = scored(name)
        half_width, support = _half_width(values - reference, rows)
        if support < _FEWEST_ROWS:
            warnings.warn(
                f"Too few rows differ between {name!r} and {baseline!r} for the interval to be "
                f"trusted: it rests on about {support:.0f}. Use more test rows, or "
                "compare_estimators.",
                stacklevel=2,
            )
        results[name] = ModelResult.against(reference_mean, rows.mean(values), half_width)
    return Report(results, baseline, measure.name, f"on {len(reference):,} rows")


def cost_difference_band(first: Rows, second: Rows, cutoffs: Floats) -> tuple[Floats, ...]:
    """At ascending cutoffs: the second's mean cost minus the first's, and a pointwise 95% band."""
    share = weight_shares(first)
    # A row is flagged at the cutoffs before this index.
    ends = [np.searchsorted(cutoffs, rows.prediction, side="left") for rows in (first, second)]
    start, stop, sign = np.minimum(*ends), np.maximum(*ends), np.sign(ends[1] - ends[0])

    def where_they_differ(values: Floats) -> Floats:
        changes = [np.bincount(index, values, len(cutoffs) + 1) for index in (start, stop)]
        return np.cumsum(changes[0] - changes[1])[:-1].astype(np.float64)

    def signed_total(weight: Floats) -> Floats:  # flagging a row changes its cost by cutoff - y
        return cutoffs * where_they_differ(sign * weight) - where_they_differ(
            sign * weight * first.y
        )

    mean, squared = signed_total(share), share**2
    moments = [where_they_differ(squared * first.y**power) for power in range(3)]
    variance = cutoffs**2 * moments[0] - 2 * cutoffs * moments[1] + moments[2]
    variance += mean**2 * squared.sum() - 2 * mean * signed_total(squared)
    half_width = 1.96 * np.sqrt(np.maximum(variance, 0))
    return mean, mean - half_width, mean + half_width
