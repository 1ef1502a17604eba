"""Decisions that flag a share of the rows, and the threshold that does so.

A budget is a share of all rows, a recall one of the positives, and a false-positive rate one of
the negatives. Each sets its threshold at a quantile of those rows' scores. A precision acts as the
largest budget that it allows.
"""

import math
from dataclasses import dataclass
from numbers import Integral
from typing import Literal, TypeAlias

import numpy as np
from scipy.special import bdtr, logit, ndtr

from boostloss.data.checks import Floats, as_float
from boostloss.data.rows import Rows
from boostloss.decisions.budget import as_budget, priority
from boostloss.decisions.costs import Costs
from boostloss.decisions.precision import share_in_hindsight, share_on_new_rows

Kind: TypeAlias = Literal["budget", "min_recall", "max_fpr", "min_precision"]
KINDS: tuple[Kind, ...] = ("budget", "min_recall", "max_fpr", "min_precision")
TARGET_SETTINGS = (*KINDS, "confidence")  # Classifiers, decisions and records share these names.

FEWEST_FLAGGED = 10  # A threshold that rests on fewer validation rows is mostly noise.
_ROUNDING = 1e-12  # Shares that differ by less than this count as equal.
_CLEARANCE = 1e-4  # This is more than single precision can move a probability.


def as_share(value: object, name: str) -> float:
    if name != "budget":
        if isinstance(value, bool) or not 0 < as_float(value, name) < 1:
            raise ValueError(f"{name} must lie strictly between 0 and 1; got {value!r}.")
    elif isinstance(value, Integral) and not isinstance(value, bool):
        raise ValueError(
            f"A classifier's budget is a share of the rows, such as 0.05; got {value}. For that "
            "many rows of each batch, use decide(probability, budget=...) on its probabilities."
        )
    return as_budget(value)


@dataclass(frozen=True)
class Target:
    """A budget, recall, false-positive rate or precision that a threshold must meet."""

    kind: Kind
    share: float
    confidence: float | None = None

    def __str__(self) -> str:
        sure = "" if self.confidence is None else f" with confidence={self.confidence:g}"
        return f"{self.kind}={self.share:g}{sure}"

    @property
    def counted_name(self) -> str:
        return {"min_recall": "positives", "max_fpr": "negatives"}.get(self.kind, "rows")

    @property
    def slack(self) -> float:
        """The share of the counted rows that the target caps: those flagged, or those missed."""
        return {"min_recall": 1 - self.share, "min_precision": 1.0}.get(self.kind, self.share)

    def weights(self, rows: Rows) -> Floats:
        """Return how much each row counts towards the share."""
        if self.counted_name == "rows":
            return rows.weight
        return np.asarray(rows.weight * (rows.y == (self.kind == "min_recall")))

    def n_counted(self, rows: Rows) -> int:
        """Return how many of the rows count towards the share."""
        return int(np.count_nonzero(self.weights(rows)))

    def mistakes(self, rows: Rows) -> Costs:
        """Return the costs by which to compare models that all meet the target."""
        if self.kind == "min_recall":
            return Costs(fp=1.0, fn=0.0)
        return rows.costs or Costs(fp=0.0, fn=1.0)

    def in_hindsight(self, score: Floats, rows: Rows) -> "Target":
        """Return the target for these very rows, on which a precision is a budget."""
        if self.kind == "min_precision":
            return Target("budget", share_in_hindsight(score, rows, self.share))
        return Target(self.kind, self.share)

    def for_new_rows(self, score: Floats, rows: Rows) -> "Target":
        """Turn a precision into the budget that these rows justify. Keep any other target."""
        if self.kind == "min_precision":
            return Target("budget", share_on_new_rows(score, rows, self.share, self.confidence))
        return self

    def threshold(self, score: Floats, rows: Rows) -> float:
        """Return the score above which flagging meets the target on new rows like these.

        It does so on average or, with ``confidence``, with that probability.
        """
        if self.kind == "min_precision":
            return self.for_new_rows(score, rows).threshold(score, rows)
        weight = self.weights(rows)
        counts = weight > 0
        # For a recall, what is capped lies below the threshold, so the scores are turned round.
        turned = -score if self.kind == "min_recall" else score
        if self.confidence is None:
            if self.slack >= 1:  # A precision may allow every row.
                return -math.inf
            edge = _upper_quantile(turned[counts], weight[counts], self.slack)
            neighbours = turned[counts]
        else:
            edge = np.sort(turned[counts])[-1 - self._most_exceedances(int(counts.sum()))]
            neighbours = turned
        higher = neighbours[neighbours > edge]
        # Halfway to the next score, rounding in another program cannot move a row across it.
        halfway = edge + (higher.min() - edge) / 2 if len(higher) else edge + _CLEARANCE * abs(edge)
        if self.kind == "min_recall":  # The last positive that is needed lies strictly above it.
            return float(min(-halfway, np.nextafter(-edge, -np.inf)))
        return float(halfway if not len(higher) or halfway < higher.min() else edge)

    @property
    def rows_needed(self) -> int:
        """The fewest counted rows from which a threshold can be learned."""
        if self.confidence is None:
            # A class may be rare, so a target on one asks only for a row beyond the threshold.
            beyond = FEWEST_FLAGGED if self.counted_name == "rows" else 1
            return math.ceil(round(beyond / self.slack, 6))
        # Even the strictest threshold needs chance ** n <= 1 - confidence: 22 positives for a
        # recall of 0.9 with a confidence of 0.9.
        chance = self.share if self.kind == "min_precision" else 1 - self.slack
        return math.ceil(math.log1p(-self.confidence) / math.log(chance) - _ROUNDING)

    def _most_exceedances(self, n_rows: int) -> int:
        """Return how many counted rows may lie beyond the threshold.

        If the threshold were too lax, their number would be binomial with more than the slack as
        its rate, whatever the distribution of the scores.
        """
        assert self.confidence is not None
        chance_of_so_few = bdtr(np.arange(n_rows), n_rows, self.slack)
        n_safe = int(np.count_nonzero(chance_of_so_few <= 1 - self.confidence + _ROUNDING))
        return max(n_safe - 1, 0)

    def flags(self, probability: Floats, rows: Rows, smoothing: float = 0.0) -> Floats:
        """Return the chance that each row is flagged when these rows meet the target.

        Tied rows share what is left, as they would on average in a random order. With
        ``smoothing``, the result is averaged over shares whose log-odds have that standard
        deviation.
        """
        if self.kind == "min_precision":
            return self.in_hindsight(probability, rows).flags(probability, rows, smoothing)
        weight = self.weights(rows)
        if not (weight.any() and self.share):
            return np.zeros(len(rows))
        _, level = np.unique(-priority(probability, rows.costs), return_inverse=True)
        mass = np.bincount(level, weight) / weight.sum()
        above = np.cumsum(mass) - mass
        if smoothing:
            rank = np.clip(above + mass / 2, 0, 1)
            flagged = ndtr((logit(min(self.share, 1 - _ROUNDING)) - logit(rank)) / smoothing)
        else:
            left = self._in_whole_rows(weight) - above
            left[np.abs(left) < _ROUNDING] = 0
            # Rows that do not count are flagged freely if they are positives, and else sparingly.
            free = left > 0 if self.kind == "min_recall" else left >= 0
            flagged = np.clip(np.divide(left, mass, out=free * 1.0, where=mass > 0), 0, 1)
        if rows.costs is None:
            return np.asarray(flagged[level])
        return np.asarray(flagged[level] * rows.costs.act(probability))

    def _in_whole_rows(self, weight: Floats) -> float:
        """Return the share, rounded to whole rows on its safe side as `decide` rounds a budget."""
        n_rows = weight.sum() / weight[weight > 0].min()
        slack = float(np.floor(self.slack * n_rows * (1 + _ROUNDING)) / n_rows)
        return 1 - slack if self.kind == "min_recall" else slack


def _upper_quantile(score: Floats, weight: Floats, share: float) -> float:
    """Return the highest score outside the top ``share`` of the weight."""
    order = np.argsort(-score)
    limit = share * weight.sum() * (1 + _ROUNDING)
    allowed = np.searchsorted(np.cumsum(weight[order]), limit, side="right")
    return float(score[order[min(int(allowed), len(score) - 1)]])


def expected_costs(costs: Costs, y: Floats, flagged: Floats) -> Floats:
    """Return each row's expected cost, if it is flagged with this chance."""
    return flagged * costs.incurred(y, True) + (1 - flagged) * costs.incurred(y, False)
