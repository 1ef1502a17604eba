"""Whole points on the industry's scale, where a higher score means fewer positives."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from boostloss._validation import Floats, warn
from boostloss.decisions.calibrator import Calibrator, Histogram
from boostloss.scorecards.known import KnownRows
from boostloss.scorecards.terms import NEUTRAL, Term, trend_of

PASS_OUTCOMES = "Pass rows with known outcomes, as in scorecard(model, reference=X, y=y)."
_BANDS = 10
# A band is off if its odds differ from the promised ones by this factor, and not by chance.
_OFF_BY = 1.5
_STANDARD_ERRORS = 3.0
_FEWEST_TO_CHECK = 30  # Checking the odds takes this many rows of each class.
_USUAL_CHANGE = 0.01  # The share of decisions that whole points may change without a warning.
_LARGEST_TOTAL = 2**31 - 1  # Every database can add integers up to this.
_OPPOSITE = {"increasing": "decreasing", "decreasing": "increasing", None: None}


@dataclass(frozen=True)
class Band:
    """The rows whose totals lie from ``low`` to ``high``. Odds are negatives to one positive."""

    low: int
    high: int
    share: float
    positive_rate: float
    promised_odds: float
    observed_odds: float
    off: bool


@dataclass(frozen=True)
class Scale:
    """A total of ``score`` stands for ``odds``, and ``pdo`` more points double those odds."""

    score: float
    odds: float
    pdo: float
    pass_mark: int = 0  # A row is flagged if its total is lower.
    changed: float | None = None  # The share of the known rows whose decision rounding changed.
    bands: tuple[Band, ...] = ()

    def log_odds(self, total: Floats | float) -> Floats:
        """Return the log-odds of the positive class that a total promises."""
        return np.asarray((self.score - total) * math.log(2) / self.pdo - math.log(self.odds))

    @property
    def threshold(self) -> float:
        """The log-odds between the highest total that is flagged and the lowest that passes."""
        return float(self.log_odds(self.pass_mark - 0.5))

    def total(self, log_odds: float) -> float:
        return self.score - (log_odds + math.log(self.odds)) * self.pdo / math.log(2)


def in_whole_points(
    base: float, threshold: float, terms: Sequence[Term], known: KnownRows | None, scale: Scale
) -> tuple[int, tuple[Term, ...], Scale]:
    """Scale centred terms. Return the base, the terms, and the scale with its pass mark."""
    unrounded = [term.points_by_row for term in terms]
    slope, shift = 1.0, 0.0
    if known is not None and known.positives is not None:
        slope, shift = _true_odds(known.totals(base, unrounded), known.counts, known.positives)
    per_log_odds = -slope * scale.pdo / math.log(2)
    exact = [per_log_odds * points for points in unrounded]
    whole_base = scale.total(slope * base + shift)
    if abs(whole_base) + sum(np.abs(points).max() for points in exact) > _LARGEST_TOTAL:
        raise ValueError("These points would not fit in an integer. Use a smaller score or pdo.")
    whole = [_rounded(term, points) for term, points in zip(terms, exact, strict=True)]
    # The base's own rounding moves every total alike, so the pass mark follows it.
    mark = scale.total(slope * threshold + shift) + round(whole_base) - whole_base
    scale = replace(scale, pass_mark=math.ceil(mark))
    if known is not None:
        flagged = known.totals(base, unrounded) > threshold
        totals = known.totals(round(whole_base), whole)
        pass_mark, changed = _best_pass_mark(totals, flagged, known.counts, mark)
        scale = replace(scale, pass_mark=pass_mark, changed=changed)
        scale = replace(scale, bands=bands_of(scale, totals, known))
    _warn_of_doubts(scale, known)
    scaled = (_with_points(term, points) for term, points in zip(terms, whole, strict=True))
    return round(whole_base), tuple(scaled), scale


def _true_odds(margin: Floats, counts: Floats, positives: Floats) -> tuple[float, float]:
    """The slope and the shift of a logistic regression of the outcomes on the card's log-odds."""
    if (margin - np.average(margin, weights=counts)) @ positives < 0:
        raise ValueError(
            "In the rows that the card knows, more points do not go with more positives, so no "
            "scale is true. Check that y belongs to the rows of reference, in the same order."
        )
    order = np.argsort(margin)
    totals = (each[None, order].astype(np.float64) for each in (counts * margin, positives, counts))
    at_zero, at_one = Calibrator(Histogram(*totals)).straight([0.0, 1.0]).tolist()
    return at_one - at_zero, at_zero


def _rounded(term: Term, points: Floats) -> Floats:
    """Round a term's points, keeping neutral rows below the feature's safest points."""
    whole = np.round(points)
    is_neutral = np.array([row.note == NEUTRAL for row in term.rows])
    learnt = whole[~is_neutral]
    if learnt.min() < learnt.max():
        whole[is_neutral] = np.minimum(whole[is_neutral], learnt.max() - 1)
    return whole


def _with_points(term: Term, points: Floats) -> Term:
    rows = [replace(row, points=int(each)) for row, each in zip(term.rows, points, strict=True)]
    is_ordered = np.array([row.kind in ("range", "categories") for row in rows])
    trend = _OPPOSITE[term.trend] if term.trend else None
    if term.rows[0].kind == "range" and not trend:
        trend = trend_of(points[is_ordered])
    return replace(term, rows=tuple(rows), trend=trend)


def _best_pass_mark(
    totals: Floats, flagged: NDArray[np.bool_], counts: Floats, unrounded: float
) -> tuple[int, float]:
    """Return the pass mark that changes the fewest decisions, and the share that it changes.

    A tie goes to the mark that is nearest to the ``unrounded`` one.
    """
    marks = np.unique([*np.unique(totals), *np.unique(totals) + 1, math.ceil(unrounded)])
    first_above = np.searchsorted(marks, totals, side="right")

    def flagged_by_each_mark(weight: Floats) -> Floats:
        return np.cumsum(np.bincount(first_above, weight, len(marks)), dtype=np.float64)

    newly_flagged = flagged_by_each_mark(counts * ~flagged)
    still_flagged = flagged_by_each_mark(counts * flagged)
    changed = (newly_flagged + still_flagged[-1] - still_flagged) / counts.sum()
    best = np.lexsort([np.abs(marks - 0.5 - unrounded), changed.round(12)])[0]
    return int(marks[best]), float(round(changed[best], 12))


def bands_of(scale: Scale, totals: Floats, known: KnownRows) -> tuple[Band, ...]:
    """Cut the totals into about ten equally full bands, none of which straddles the pass mark."""
    if known.positives is None:
        return ()
    scores, found = np.unique(totals, return_inverse=True)
    counts, positives = np.bincount(found, known.counts), np.bincount(found, known.positives)
    promised = counts * expit(scale.log_odds(scores))
    middles = (np.cumsum(counts) - counts / 2) / counts.sum()
    starts = np.diff(np.floor(middles * _BANDS), prepend=-1) > 0
    starts |= np.diff(scores >= scale.pass_mark, prepend=False)
    bands = []
    for inside in np.split(np.arange(len(scores)), np.flatnonzero(starts)[1:]):
        size, seen, expected = (float(each[inside].sum()) for each in (counts, positives, promised))
        observed_odds, promised_odds = _odds(size, seen), _odds(size, expected)
        # The 1 allows for a count too small to be near normal.
        by_chance = _STANDARD_ERRORS * math.sqrt(expected * max(1 - expected / size, 0)) + 1
        is_near = promised_odds / _OFF_BY <= observed_odds <= promised_odds * _OFF_BY
        off = not is_near and abs(seen - expected) > by_chance
        low, high, share = int(scores[inside[0]]), int(scores[inside[-1]]), size / counts.sum()
        bands.append(Band(low, high, float(share), seen / size, promised_odds, observed_odds, off))
    return tuple(bands)


def _odds(size: float, positives: float) -> float:
    return max(size - positives, 0) / positives if positives else math.inf


def _warn_of_doubts(scale: Scale, known: KnownRows | None) -> None:
    if known is None or known.positives is None:
        warn(
            "The odds that these scores promise cannot be checked, as the card knows no outcomes. "
            f"They are the model's own, and a tailored model's can be far off. {PASS_OUTCOMES}"
        )
    elif min(known.positives.sum(), (known.counts - known.positives).sum()) < _FEWEST_TO_CHECK:
        warn(
            "The odds that these scores promise cannot be checked, as the card knows fewer than "
            f"{_FEWEST_TO_CHECK} rows of one class. Use more rows."
        )
    elif off := [band for band in scale.bands if band.off]:
        warn(
            f"The scale is off in {len(off)} of {len(scale.bands)} bands of score: {off[0].low} to "
            f"{off[0].high} promises odds of {off[0].promised_odds:.3g} to 1, and has "
            f"{off[0].observed_odds:.3g} to 1. The decisions are not affected. Quote the observed "
            "odds from bands(). If the model is tailored, one with loss=LogLoss() may be closer."
        )
    if scale.changed is not None and scale.changed > _USUAL_CHANGE:
        warn(
            f"Whole points change {scale.changed:.1%} of the decisions, even at the best pass "
            "mark. A larger pdo gives finer points."
        )
