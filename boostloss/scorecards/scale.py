"""The industry's scale of whole points, where a higher score means fewer positives."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import astuple, dataclass, replace
from typing import Self

import numpy as np
from scipy.special import expit, logit

from boostloss.data.checks import Floats
from boostloss.decisions.actions import Actions
from boostloss.scorecards.bins import FEWEST_TO_SHOW
from boostloss.scorecards.known import N_BANDS, Tally

LARGEST_TOTAL = 2**31 - 1  # Every database can add integers up to this.
# A band is off if its odds miss the promise by this factor, and by so many standard errors.
_OFF_FACTOR = 1.5
_OFF_ERRORS = 3.0


@dataclass(frozen=True)
class Band:
    """The rows whose totals lie from ``low`` to ``high``. Odds are negatives to one positive."""

    low: float
    high: float
    share: float
    positive_rate: float
    promised_odds: float
    observed_odds: float
    off: bool


@dataclass(frozen=True)
class Action:
    """One of a card's actions, with its two costs."""

    name: Hashable
    if_negative: float
    if_positive: float
    # It is taken from this total up, as far as a safer action's mark. The riskiest has no mark.
    pass_mark: int | None = None
    never_cheapest: bool = False


@dataclass(frozen=True)
class Scale:
    """A total of ``score`` stands for ``odds``, and ``pdo`` more points double those odds."""

    score: float
    odds: float
    pdo: float
    pass_mark: int = 0  # A row is flagged if its total is lower.
    changed: float | None = None  # The share of the reference rows whose decision rounding changed.
    bands: tuple[Band, ...] = ()
    # They run from the highest totals to the lowest. Those that are never cheapest come last.
    actions: tuple[Action, ...] = ()

    def log_odds(self, total: Floats | float) -> Floats:
        """Return the log-odds of the positive class that a total promises."""
        return np.asarray((self.score - total) * math.log(2) / self.pdo - math.log(self.odds))

    @property
    def threshold(self) -> float:
        """The log-odds between the highest total that is flagged and the lowest that passes."""
        return float(self.log_odds(self.pass_mark - 0.5))

    def total(self, log_odds: float) -> float:
        return self.score - (log_odds + math.log(self.odds)) * self.pdo / math.log(2)

    @property
    def marks(self) -> list[int]:
        """The totals at which the decision changes, from the highest down."""
        marks = [each.pass_mark for each in self.actions if each.pass_mark is not None]
        return marks or [self.pass_mark]

    def as_actions(self) -> Actions:
        """Return the actions that some odds make cheapest, from the safest to the riskiest."""
        used = [astuple(each)[:3] for each in self.actions if not each.never_cheapest]
        return Actions(*zip(*used, strict=True))

    def with_actions(self, actions: Actions) -> Self:
        """Give each total the action that is cheapest at the odds which it promises."""
        boundaries = sorted(actions.boundaries(), key=lambda each: float(each.costs.cutoff))
        if not boundaries:
            raise ValueError(
                f"These actions leave nothing for a card to decide: {list(actions.never_cheapest)} "
                "would never be cheapest. Check their costs."
            )
        marks = {
            each.below: math.ceil(round(self.total(logit(each.costs.cutoff)), 9))
            for each in boundaries
        }
        used = [*marks, boundaries[-1].above]
        unused = [index for index in range(len(actions.names)) if index not in used]
        listed = []
        for k in used + unused:
            costs = float(actions.if_negative[k]), float(actions.if_positive[k])
            listed.append(Action(actions.names[k], *costs, marks.get(k), k in unused))
        return replace(self, actions=tuple(listed), pass_mark=marks[used[0]], changed=None)


def bands_of(
    tally: Tally, log_odds: Callable[[Floats], Floats], marks: Sequence[float]
) -> tuple[Band, ...]:
    """Set the promised odds beside the observed ones, in about ten bands that end at the marks."""
    rows = tally.rows
    if rows.positives is None or rows.sizes.sum() < FEWEST_TO_SHOW:
        return ()
    starts = tally.band_starts(N_BANDS, marks)
    promised = rows.counts * expit(log_odds(tally.totals))[tally.ranks]
    sums = (tally.sums(each, starts).tolist() for each in (rows.counts, rows.positives, promised))
    lows = tally.totals[starts].tolist()
    highs = tally.totals[np.append(starts[1:], 0) - 1].tolist()
    # Weights make the count of each class vary by this factor more than that of unweighted rows.
    of_negatives, of_positives = (
        each @ (rows.counts / rows.sizes) / (each.sum() or 1)
        for each in (rows.counts - rows.positives, rows.positives)
    )
    total = float(rows.counts.sum())
    bands = []
    for low, high, size, seen, expected in zip(lows, highs, *sums, strict=True):
        observed_odds = _odds(size, seen)
        promised_odds = _odds(size, expected)
        rate = expected / size
        spread = rate * of_negatives + (1 - rate) * of_positives
        # The last term allows for a count too small to be near normal.
        by_chance = _OFF_ERRORS * math.sqrt(expected * max(1 - rate, 0) * spread) + spread
        is_near = promised_odds / _OFF_FACTOR <= observed_odds <= promised_odds * _OFF_FACTOR
        off = bool(not is_near and abs(seen - expected) > by_chance)
        bands.append(Band(low, high, size / total, seen / size, promised_odds, observed_odds, off))
    return tuple(bands)


def _odds(size: float, positives: float) -> float:
    return max(size - positives, 0) / positives if positives else math.inf
