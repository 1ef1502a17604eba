"""Choose the whole pass mark that stands for a model's threshold."""

import math
from collections.abc import Sequence

import numpy as np

from boostloss.data.checks import Floats
from boostloss.scorecards.known import Tally
from boostloss.scorecards.table import PointsTable, single_threshold, totals_of
from boostloss.scorecards.terms import PERHAPS_UNTRAINED, UNTRAINED

_USUAL_ROUNDING = 1.5  # Rounding seldom moves a total by more points than this.


def safe_pass_mark(
    card: PointsTable, mark: float, exact: Sequence[Floats], whole: Sequence[Floats]
) -> int:
    """Round a mark without any rows to go by. For a target, it errs on the safe side.

    A guarantee allows for the most that rounding can do to any total. Then a card with a recall
    flags every row that its model flags, and any other flags only those.
    """
    if card.target is None:
        return math.ceil(mark)
    sign, worst = 1 if card.target.kind == "min_recall" else -1, 0.0
    for term, before, after in zip(card.terms, exact, whole, strict=True):
        occurs = [row.note not in (UNTRAINED, PERHAPS_UNTRAINED) for row in term.rows]
        worst += (sign * (after - before))[occurs].max()
    if card.target.confidence is None:
        worst = min(worst, _USUAL_ROUNDING)
    return math.ceil(mark + sign * (worst + 1e-9))


def best_pass_mark(card: PointsTable, tally: Tally, mark: float, safe: int) -> tuple[int, float]:
    """Return the mark that changes the fewest of the reference rows' decisions, and their share.

    The card is the unscaled one, and the tally is of its whole totals. The mark keeps a target at
    least as well as the model does. A tie goes to the one that is nearest to the exact ``mark``.
    """
    known, target = tally.rows, card.target
    flagged = totals_of(card, known) > single_threshold(card)
    marks = np.unique([*tally.totals, *tally.totals + 1, math.ceil(mark), safe])

    def flagged_by_each_mark(weight: Floats) -> Floats:
        below: Floats = np.cumsum([0, *tally.sums(weight)])
        return below[np.searchsorted(tally.totals, marks)]

    share = known.counts / known.counts.sum()
    changed = (flagged_by_each_mark(share * (1 - 2 * flagged)) + share @ flagged).round(12)
    is_unsafe = np.zeros(len(marks), bool)
    if target is not None and target.confidence is not None:
        is_unsafe = marks != safe
    elif target is not None:
        if known.positives is not None and target.kind in ("min_recall", "max_fpr"):
            rates = known.positives / known.counts
            share = share * (rates if target.kind == "min_recall" else 1 - rates)
        excess = (flagged_by_each_mark(share) - share @ flagged).round(12)
        is_unsafe = excess < 0 if target.kind == "min_recall" else excess > 0
    best = np.lexsort([np.abs(marks - 0.5 - mark), changed, is_unsafe])[0]
    return int(marks[best]), abs(float(changed[best]))
