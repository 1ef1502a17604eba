"""Put a model's decision on its card: a threshold on the total, or a whole pass mark."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import logit

from boostloss.data.checks import Floats
from boostloss.decisions.costs import COST_NAMES, Costs
from boostloss.hosts.record import ModelContext
from boostloss.scorecards.known import Tally
from boostloss.scorecards.table import Card, PointsTable, single_threshold, totals_of

_USUAL_ROUNDING = 1.5  # Rounding seldom moves a total by more points than this.
_DECIMALS = 12  # Sums of shares that agree to so many decimals are a tie.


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
