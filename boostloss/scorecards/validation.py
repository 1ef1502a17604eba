"""Check a card on other rows: how it ranks them, whether its odds hold, and what has drifted."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from boostloss.callers.stack import warn
from boostloss.data.checks import FeaturesLike, Floats
from boostloss.data.columns import with_named_costs
from boostloss.decisions.costs import COST_NAMES, Costs
from boostloss.scorecards.bins import FEWEST_TO_SHOW, Term, sums_by
from boostloss.scorecards.export import page
from boostloss.scorecards.known import Figures, KnownRows, Tally
from boostloss.scorecards.scale import Band, Scale, bands_of
from boostloss.scorecards.scoring import Scored, choices, must_flag, read_outcomes, unknown_bins
from boostloss.scorecards.table import PointsTable

if TYPE_CHECKING:
    from pandas import DataFrame

_N_MARKS = 100  # About so many pass marks are priced.
_N_PRINTED_MARKS = 10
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
    _terms: tuple[Term, ...] = ()  # They hold the figures of these rows. Older pickles lack them.

    def to_frame(self) -> DataFrame:
        """Give each feature's ``psi``, and its shares ``unknown_before`` and ``unknown`` now."""
        return page.frame_of(map(vars, self._features), [each.name for each in fields(Stability)])

    def bins(self) -> DataFrame:
        """Give each bin's ``feature`` and ``value``, and its figures in these rows.

        These are ``n_rows``, ``share`` and ``positive_rate``, as in `Scorecard.to_frame`.
        """
        columns = ["feature", "value", "n_rows", "share", "positive_rate"]
        return page.bins_frame(self._terms)[columns]

    def bands(self) -> DataFrame:
        """Give the promised and the observed odds by band, as `Scorecard.bands` does."""
        return self._of_outcomes(self._bands)

    def pass_marks(self) -> DataFrame:
        """Give the ``pass_rate``, ``bad_rate`` and ``cost`` at about 100 values of ``pass_mark``.

        On a card that is not scaled, a row passes if its total is at most the mark.
        """
        return self._of_outcomes(self._marks)

    def _of_outcomes(self, records: tuple[object, ...]) -> DataFrame:
        if not self._bands:
            raise ValueError(f"This takes the classes of {FEWEST_TO_SHOW} rows or more. Pass y.")
        return page.frame_of(map(vars, records))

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
        lines = [["pass mark", "pass rate", "bad rate", "cost per row", ""]]
        step = math.ceil(len(self._marks) / _N_PRINTED_MARKS)
        for index, each in enumerate(self._marks):
            if each.is_current or index % step == 0:
                rates = map(page.percent, (each.pass_rate, each.bad_rate))
                note = "current" if each.is_current else ""
                cost = _number(each.cost, ".4g")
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
    given_costs: Mapping[str, ArrayLike | None],
    reference: FeaturesLike,
) -> Validation:
    """Do what `Scorecard.validate` describes."""
    scored, labels, weight = read_outcomes(card, X, y, sample_weight)
    stated = {name: cost for name, cost in given_costs.items() if cost is not None}
    if labels is None and stated:
        raise ValueError("fp and fn price the outcomes of the rows. Pass y too.")
    rows = KnownRows.of(scored.places, labels, weight)
    n_rows = len(rows.counts)
    tally = Tally.of(rows, scored.total[weight > 0])
    terms = _counted(card, rows)
    earlier_terms, figures = _earlier(card, reference)

    psi = None
    if figures is not None:
        band = np.searchsorted(figures.edges, tally.totals)
        now = sums_by(band, tally.sums(rows.counts / rows.counts.sum()), len(figures.shares))
        psi = _stability_index(np.array(figures.shares), now, n_rows)
    features = []
    for earlier, term in zip(earlier_terms, terms, strict=True):
        before = np.array([each.share for each in earlier.bins])
        now = np.array([each.share for each in term.bins])
        index = math.nan if term.is_linear else _stability_index(before, now, n_rows)
        unknown = unknown_bins(card, term)
        features.append(Stability(term.name, index, float(before @ unknown), float(now @ unknown)))

    gini, ks = tally.separation(is_scaled=card.scale is not None)
    if card.scale is None:
        slope, shift = card.line or (1.0, 0.0)
        bands = bands_of(tally, lambda totals: slope * totals + shift, [])
    else:
        bands = bands_of(tally, card.scale.log_odds, card.scale.marks)
    marks: tuple[PassMark, ...] = ()
    if labels is not None:
        incurred = _incurred(card, scored, labels, stated, X)
        marks = _pass_marks(card, scored, labels, weight, incurred)
    return Validation(n_rows, gini, ks, psi, tuple(features), bands, marks, card.scale, terms)


def _counted(card: PointsTable, rows: KnownRows) -> tuple[Term, ...]:
    pairs = zip(card.terms, rows.places, strict=True)
    return tuple(rows.counted(term, places, is_filed=False) for term, places in pairs)


def _earlier(card: PointsTable, reference: FeaturesLike) -> tuple[tuple[Term, ...], Figures | None]:
    """Return the shares of bins and of totals that stability is measured against."""
    scale = card.scale
    if reference is not None:
        scored, _, ones = read_outcomes(card, reference, None, None)
        rows = KnownRows.of(scored.places, None, ones)
        marks = [] if scale is None else scale.marks
        figures = Tally.of(rows, scored.total).figures(marks, is_scaled=scale is not None)
        return _counted(card, rows), figures
    if card.figures is None and scale is not None and scale.bands:  # Early files have only these.
        edges = [band.high + 0.5 for band in scale.bands[:-1]]
        return card.terms, Figures(tuple(edges), tuple(band.share for band in scale.bands), None)
    return card.terms, card.figures


def _stability_index(before: Floats, now: Floats, n_rows: int) -> float:
    """A bin that is empty on one side counts as half a row there, which keeps the index finite."""
    least = np.minimum(0.5 / n_rows, np.maximum(before, now))
    before, now = (np.where(each == 0, least, each)[least != 0] for each in (before, now))
    return float((now - before) @ np.log(now / before))


def _incurred(
    card: PointsTable, scored: Scored, y: Floats, given: Mapping[str, object], X: FeaturesLike
) -> tuple[Floats, Floats]:
    """Return each row's cost if it passes, and if it does not. They are NaN without costs."""
    if not given and card.scale is not None and card.scale.actions:
        actions = card.scale.as_actions()
        if_failed = np.maximum(choices(card, scored), 1)
        return actions.incurred(y, np.zeros_like(if_failed)), actions.incurred(y, if_failed)
    stated = given or card.row_costs or dict(zip(COST_NAMES, card.costs or (), strict=False))
    try:
        named = with_named_costs(X, stated)
    except ValueError as error:
        if given:
            raise
        # The card only remembers this column, and all its other figures can do without it.
        warn(f"The pass marks are not priced, since the card's cost {error}")
        named = {}
    if not named:
        return np.full(len(y), np.nan), np.full(len(y), np.nan)
    costs = Costs.of(len(y), **({"fp": None, "fn": None} | named), aligned_with={"X": X})
    return costs.incurred(y, False), costs.incurred(y, True)


def _pass_marks(
    card: PointsTable, scored: Scored, y: Floats, weight: Floats, incurred: tuple[Floats, Floats]
) -> tuple[PassMark, ...]:
    """Price the current pass mark, and one for about every percent of the rows."""
    # With this sign, a higher total is safer on any card.
    sign = -1 if card.scale is None else 1
    current = card.threshold if card.scale is None else card.scale.pass_mark
    current_marks = [] if current is None else [sign * current]
    kept = weight > 0
    tally = Tally.of(KnownRows.of((), y, weight), sign * scored.total[kept])
    starts = tally.band_starts(_N_MARKS, current_marks)
    others = starts[~np.isin(starts, np.searchsorted(tally.totals, current_marks))]
    marks = np.sort([*tally.totals[others], *current_marks])
    may_pass = ~must_flag(card, scored.places, len(y))

    def passed(values: Floats) -> Floats:
        """Sum a value of each row over the rows that pass each mark."""
        passing = (may_pass * values)[kept]
        return tally.sums_below(passing, math.inf) - tally.sums_below(passing, marks)

    if_passed, if_failed = incurred
    share = weight / weight.sum()
    rates = passed(share)
    cost = share @ if_failed + passed(share * (if_passed - if_failed))
    cost[np.abs(cost) < 1e-12 * np.abs(cost).max()] = 0  # This is only the rounding of a sum.
    is_shown = passed(np.ones(len(y))) >= FEWEST_TO_SHOW
    bad = np.divide(passed(share * y), rates, out=np.full(len(marks), np.nan), where=is_shown)
    columns = sign * marks, rates, bad, cost, np.isin(marks, current_marks)
    return tuple(map(PassMark, *(each.tolist() for each in columns)))
