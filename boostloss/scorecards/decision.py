"""Put a model's decision on its card: its threshold, its calibrated odds and a whole pass mark."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import expit, logit

from boostloss.data.checks import Floats
from boostloss.decisions.calibration import Calibration
from boostloss.decisions.calibrator import Calibrator, Histogram
from boostloss.decisions.costs import COST_NAMES, Costs
from boostloss.hosts.record import ModelContext
from boostloss.scorecards.bins import sums_by
from boostloss.scorecards.known import Tally
from boostloss.scorecards.table import Card, Line, PointsTable, single_threshold, totals_of

PASS_OUTCOMES = "Pass rows with known outcomes, as in scorecard(model, reference=X, y=y)."
_USUAL_ROUNDING = 1.5  # Rounding seldom moves a total by more points than this.
_DECIMALS = 12  # Sums of shares that agree to so many decimals are a tie.
# Counting each row for less strengthens the calibrator's pull towards leaving the points alone.
_ROW_WEIGHT = 0.1
# Without its rows, each point of a calibration counts for so many, which leaves no such pull.
_MANY_ROWS = 1e6


def with_decision(card: Card, context: ModelContext, rounding: float = 0.0) -> Card:
    """Give an unscaled card the uncalibrated log-odds above which its model flags a row.

    ``rounding`` is how far the model's sum may be from the card's.
    """
    decision = context.decision
    if decision.cutoff is None:
        return replace(card, threshold=None, costs=None, target=None, row_costs=_named(context))
    margin = logit(decision.cutoff)
    if context.calibration is not None:
        margin = context.calibration.inverse(margin)
    # A budget's cutoff may be the score of an unflagged row, which rounding must not flag.
    threshold = float(margin) + (0.0 if decision.budget is None else rounding)
    costs = decision.costs_of(1, {}, {})
    if decision.target is None and not (costs and math.isclose(costs.cutoff, decision.cutoff)):
        costs = Costs.at(decision.cutoff)
    listed = costs and (float(costs.fp), float(costs.fn), float(costs.tp), float(costs.tn))
    return replace(
        card, threshold=threshold, costs=listed or None, target=decision.target, row_costs=None
    )


def _named(context: ModelContext) -> dict[str, float | str] | None:
    """Return the costs, if each is a number or the name of a column."""
    columns = dict(context.cost_columns or {})
    if not columns or columns.keys() != set(context.decision.per_row_names):
        return None
    return {name: getattr(context.decision, name) or 0.0 for name in COST_NAMES} | columns


def line_of(card: PointsTable) -> Line:
    """Return the slope and the shift that turn the card's totals into true log-odds."""
    known = card.known
    if card.line is None and known is not None and known.positives is not None:
        return _fitted_line(totals_of(card, known), known.counts, known.positives)
    if card.needs_outcomes:
        raise ValueError(
            "This model is tailored to its cutoff, so its odds elsewhere would not be those that "
            f"the scale promises, and the card has no outcomes to show them by. {PASS_OUTCOMES}"
        )
    return card.line or (1.0, 0.0)


def _fitted_line(totals: Floats, counts: Floats, positives: Floats) -> Line:
    """Fit a logistic regression of the outcomes on the totals."""
    if (totals - np.average(totals, weights=counts)) @ positives < -1e-9 * positives.sum():
        raise ValueError(
            "In the reference rows, more points do not go with more positives, so no "
            "scale is true. Check that y belongs to the rows of reference, in the same order."
        )
    distinct, ranks = np.unique(totals, return_inverse=True)
    counts = sums_by(ranks, _ROW_WEIGHT * counts)[None]
    positives = sums_by(ranks, _ROW_WEIGHT * positives)[None]
    calibrator = Calibrator(Histogram(counts * distinct, positives, counts))
    at_zero, at_one = calibrator.straight([0.0, 1.0]).tolist()
    return at_one - at_zero, at_zero


def with_calibration(card: Card, calibration: Calibration) -> Card:
    """Give an unscaled card the straight line that comes nearest to its model's calibration."""
    if (known := card.known) is not None:
        totals = totals_of(card, known)
        counts = known.counts
    else:  # The calibration's inner points are quantiles of the rows that it was fitted on.
        margins = calibration.margins
        totals = np.array(margins[1:-1] if len(margins) > 3 else margins)
        counts = np.full(len(totals), _MANY_ROWS)
    line = _fitted_line(totals, counts, counts * expit(calibration(totals)))
    return replace(card, line=line, needs_outcomes=False, prepared=None)


def with_line(card: Card) -> Card:
    """Keep the line that the reference outcomes give, for when the card no longer has them."""
    if card.known is None or card.known.positives is None:
        return card
    try:
        return replace(card, line=line_of(card), needs_outcomes=False)
    except ValueError:
        return replace(card, needs_outcomes=True)


def safe_pass_mark(
    card: PointsTable, mark: float, exact: Sequence[Floats], whole: Sequence[Floats]
) -> int:
    """Round a mark without any rows to go by. For a target, it errs on the safe side.

    A guarantee allows for the most that rounding can do to any total. Then a card with a recall
    flags every row that its model flags, and any other flags only those.
    """
    if card.target is None:
        return math.ceil(mark)
    sign = 1 if card.target.kind == "min_recall" else -1
    worst = 0.0
    for term, before, after in zip(card.terms, exact, whole, strict=True):
        occurs = [not each.is_untrained for each in term.bins]
        worst += (sign * (after - before))[occurs].max()
    if card.target.confidence is None:
        worst = min(worst, _USUAL_ROUNDING)
    return math.ceil(mark + sign * (worst + 1e-9))


def best_pass_mark(card: PointsTable, tally: Tally, mark: float, safe: int) -> tuple[int, float]:
    """Return the mark that changes the fewest of the reference rows' decisions, and their share.

    The card is the unscaled one, and the tally is of its whole totals. The mark keeps a target at
    least as well as the model does. A tie goes to the one that is nearest to the exact ``mark``.
    """
    known = tally.rows
    target = card.target
    flagged = totals_of(card, known) > single_threshold(card)
    marks = np.unique([*tally.totals, *tally.totals + 1, math.ceil(mark), safe])
    share = known.counts / known.counts.sum()
    newly_flagged = tally.sums_below(share * ~flagged, marks)
    newly_passed = share @ flagged - tally.sums_below(share * flagged, marks)
    changed = (newly_flagged + newly_passed).round(_DECIMALS)
    is_unsafe = np.zeros(len(marks), bool)
    if target is not None and target.confidence is not None:
        is_unsafe = marks != safe
    elif target is not None:
        if known.positives is not None and target.kind in ("min_recall", "max_fpr"):
            rates = known.positives / known.counts
            share = share * (rates if target.kind == "min_recall" else 1 - rates)
        excess = (tally.sums_below(share, marks) - share @ flagged).round(_DECIMALS)
        is_unsafe = excess < 0 if target.kind == "min_recall" else excess > 0
    best = np.lexsort([np.abs(marks - 0.5 - mark), changed, is_unsafe])[0]
    return int(marks[best]), abs(float(changed[best]))
