"""Check a card on other rows: how it ranks them, whether its odds hold, and what has drifted."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from boostloss.data.checks import FeaturesLike, Floats
from boostloss.decisions.costs import Costs
from boostloss.scorecards.export import frame, page
from boostloss.scorecards.known import Figures, KnownRows, Tally
from boostloss.scorecards.scale import Band, Scale, bands_of
from boostloss.scorecards.scoring import Scored, choices, must_flag, read_outcomes, unknown_bins
from boostloss.scorecards.table import PointsTable
from boostloss.scorecards.terms import FEWEST_TO_SHOW, sums_by

if TYPE_CHECKING:
    from pandas import DataFrame

_N_CANDIDATES = 100
_N_PRINTED = 10
_SHIFTS = {0.25: "large shift", 0.1: "some shift"}  # These are lenders' usual limits for the index.


@dataclass(frozen=True)
class Stability:
    feature: str
    psi: float
    unknown_before: float  # The share of missing values, and of unlearnt categories and codes.
    unknown: float


@dataclass(frozen=True)
class PassMark:
    pass_mark: float
    pass_rate: float
    bad_rate: float  # The share of positives among the rows that pass.
    cost: float  # This is the mean over all rows.
    is_current: bool


@dataclass(frozen=True, repr=False)
class Validation:
    """What `Scorecard.validate` found. A number that could not be measured is None.

    Attributes
    ----------
    n_rows : int
        The rows with positive weight.
    gini : float or None
        Twice the area under the ROC curve, less 1.
    ks : float or None
        The largest gap between the two classes' distributions of totals.
    psi : float or None
        The population stability index of the total, over the card's ten or so bands.
    """

    n_rows: int
    gini: float | None
    ks: float | None
    psi: float | None
    _features: tuple[Stability, ...]
    _bands: tuple[Band, ...]
    _marks: tuple[PassMark, ...]
    _scale: Scale | None

    def to_frame(self) -> DataFrame:
        """Give each feature's ``psi``, and its shares ``unknown_before`` and ``unknown`` now."""
        return frame.of_records(self._features, [each.name for each in fields(Stability)])

    def bands(self) -> DataFrame:
        """Give the promised and the observed odds by band, as `Scorecard.bands` does."""
        return frame.of_records(self._with_outcomes(self._bands))

    def pass_marks(self) -> DataFrame:
        """Give the ``pass_rate``, ``bad_rate`` and ``cost`` at about 100 values of ``pass_mark``.

        On a card that is not scaled, a row passes if its total is at most the mark.
        """
        return frame.of_records(self._with_outcomes(self._marks))

    def _with_outcomes(self, records: tuple[object, ...]) -> tuple[object, ...]:
        if not self._bands:
            raise ValueError(f"This takes the classes of {FEWEST_TO_SHOW} rows or more. Pass y.")
        return records

    def _sections(self) -> list[page.Section]:
        figures = {"Gini": self.gini, "KS": self.ks, "stability index of the total": self.psi}
        known = [f"{name} {value:.3f}" for name, value in figures.items() if value is not None]
        title = ", ".join([f"{self.n_rows:,} rows", *known]) + "."
        if self.psi is None:
            title += " For the stability of the total, pass earlier rows as reference."
        lines = [["feature", "stability index", "unknown before", "unknown now", ""]]
        for each in self._features:
            shift = next((text for limit, text in _SHIFTS.items() if each.psi > limit), "")
            shares = map(page.percent, (each.unknown_before, each.unknown))
            lines.append([each.feature, _number(each.psi, ".3f"), *shares, shift])
        sections = [(title, page.without_empty_columns(lines))]
        if self._bands:
            sections.append(("Odds by band", page.band_lines(self._bands, self._scale)))
            sections.append(("Pass marks", self._mark_lines()))
        return sections

    def _mark_lines(self) -> list[list[str]]:
        lines, step = [["pass mark", "pass rate", "bad rate", "cost per row", ""]], 1
        step += (len(self._marks) - 1) // _N_PRINTED
        for place, each in enumerate(self._marks):
            if each.is_current or place % step == 0:
                rates = map(page.percent, (each.pass_rate, each.bad_rate))
                cost, note = _number(each.cost, ".4g"), "current" if each.is_current else ""
                lines.append([page.total_text(each.pass_mark), *rates, cost, note])
        return page.without_empty_columns(lines)

    def __repr__(self) -> str:
        return page.to_text(self._sections())

    def _repr_html_(self) -> str:
        return page.to_html(self._sections())


def _number(value: float, form: str) -> str:
    return "" if math.isnan(value) else format(value, form)


def validate(
    card: PointsTable,
    X: FeaturesLike,
    y: ArrayLike | None,
    sample_weight: ArrayLike | None,
    costs: Mapping[str, ArrayLike | None],
    reference: FeaturesLike,
) -> Validation:
    """Do what `Scorecard.validate` describes."""
    scored, labels, weight = read_outcomes(card, X, y, sample_weight)
    rows, scale = KnownRows.of(scored.bins, labels, weight), card.scale
    tally, marks = Tally.of(rows, scored.total[weight > 0]), [] if scale is None else scale.marks
    before, figures = [np.array([r.share for r in term.rows]) for term in card.terms], card.figures
    if reference is not None:
        earlier, _, ones = read_outcomes(card, reference, None, None)
        known = KnownRows.of(earlier.bins, None, ones)
        before = _shares_by_bin(card, known)
        figures = Tally.of(known, earlier.total).figures(marks, is_scaled=scale is not None)
    elif figures is None and scale is not None and scale.bands:  # Format 1 began with only these.
        edges = [band.high + 0.5 for band in scale.bands[:-1]]
        figures = Figures(tuple(edges), tuple(band.share for band in scale.bands), None)

    n_rows, psi, features = len(rows.counts), None, []
    if figures is not None:
        band = np.searchsorted(figures.edges, tally.totals)
        now = sums_by(band, tally.sums(rows.counts / rows.counts.sum()), len(figures.shares))
        psi = _stability_index(np.array(figures.shares), now, n_rows)
    for term, old, new in zip(card.terms, before, _shares_by_bin(card, rows), strict=True):
        index = math.nan if term.is_linear else _stability_index(old, new, n_rows)
        unknown = (float(each @ unknown_bins(card, term)) for each in (old, new))
        features.append(Stability(term.name, index, *unknown))
    gini, ks = tally.separation(is_scaled=scale is not None)
    slope, shift = card.line or (1.0, 0.0)
    bands = bands_of(tally, scale.log_odds if scale else lambda at: slope * at + shift, marks)
    if labels is None and any(cost is not None for cost in costs.values()):
        raise ValueError("fp and fn price the outcomes of the rows. Pass y too.")
    priced = () if labels is None else _pass_marks(card, scored, labels, weight, costs, X)
    return Validation(n_rows, gini, ks, psi, tuple(features), bands, priced, scale)


def _shares_by_bin(card: PointsTable, rows: KnownRows) -> list[Floats]:
    pairs = zip(card.terms, rows.places, strict=True)
    return [sums_by(bins, rows.counts / rows.counts.sum(), len(term.rows)) for term, bins in pairs]


def _stability_index(before: Floats, now: Floats, n_rows: int) -> float:
    """A bin that is empty on one side counts as half a row there, which keeps the index finite."""
    least = np.minimum(0.5 / n_rows, np.maximum(before, now))
    before, now = (np.where(each == 0, least, each)[least != 0] for each in (before, now))
    return float((now - before) @ np.log(now / before))


def _pass_marks(
    card: PointsTable,
    scored: Scored,
    y: Floats,
    weight: Floats,
    given: Mapping[str, ArrayLike | None],
    X: FeaturesLike,
) -> tuple[PassMark, ...]:
    """Price the current pass mark, and one for about every percent of the rows."""
    if_passed = if_failed = np.full(len(y), np.nan)
    if any(cost is not None for cost in given.values()):
        costs = Costs.of(len(y), fp=given["fp"], fn=given["fn"], aligned_with={"X": X})
        if_passed, if_failed = costs.incurred(y, False), costs.incurred(y, True)
    elif card.scale is not None and card.scale.actions:
        actions, chosen = card.scale.as_actions(), choices(card, scored)
        if_passed, if_failed = (actions.incurred(y, k) for k in (0 * chosen, np.maximum(chosen, 1)))
    elif card.costs is not None:
        if_passed, if_failed = (Costs(*card.costs).incurred(y, acts) for acts in (False, True))

    sign, current = (-1, card.threshold) if card.scale is None else (1, card.scale.pass_mark)
    kept, share = weight > 0, weight / weight.sum()
    tally = Tally.of(KnownRows.of((), y, weight), sign * scored.total[kept])
    current_marks = [] if current is None else [sign * current]
    starts = tally.band_starts(_N_CANDIDATES, current_marks)
    others = starts[~np.isin(starts, np.searchsorted(tally.totals, current_marks))]
    marks = np.sort([*tally.totals[others], *current_marks])
    may_pass = ~must_flag(card, scored.bins, len(y))

    def passed(values: Floats) -> Floats:
        """Sum a value of each row over the rows that pass each mark."""
        from_each = np.cumsum([0, *tally.sums((may_pass * values)[kept])[::-1]])[::-1]
        return from_each[np.searchsorted(tally.totals, marks)]

    rates, cost = passed(share), share @ if_failed + passed(share * (if_passed - if_failed))
    cost[np.abs(cost) < 1e-12 * np.abs(cost).max()] = 0  # This is only the rounding of a sum.
    is_shown = passed(np.ones(len(y))) >= FEWEST_TO_SHOW
    bad = np.divide(passed(share * y), rates, out=np.full(len(marks), np.nan), where=is_shown)
    columns = sign * marks, rates, bad, cost, np.isin(marks, current_marks)
    return tuple(PassMark(*each) for each in zip(*(k.tolist() for k in columns), strict=True))
