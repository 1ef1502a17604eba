"""Learn the threshold that flags a share of the rows."""

from collections.abc import Sequence
from numbers import Integral

import numpy as np

from boostloss._rows import Rows
from boostloss._validation import Floats
from boostloss.decisions.budget import as_budget, priority, within_budget
from boostloss.decisions.costs import Costs, Flags

MISSES = Costs(fp=0.0, fn=1.0)  # Without costs, a budget is judged by the positives it misses.


def as_share(budget: object) -> float:
    if isinstance(budget, Integral) and not isinstance(budget, bool):
        raise ValueError(
            f"A classifier's budget is a share of the rows, such as 0.05; got {budget}. For that "
            "many rows of each batch, use decide(probability, budget=...) on its probabilities."
        )
    return as_budget(budget)


def threshold_for(score: Floats, rows: Rows, share: float) -> float:
    """The lowest threshold above which the scores hold at most this share of the rows' weight."""
    order = np.argsort(-score, kind="stable")
    weight = np.ones(len(score)) if rows.sample_weight is None else rows.sample_weight[order]
    allowed = np.searchsorted(np.cumsum(weight), share * weight.sum() * (1 + 1e-12), side="right")
    if allowed == len(score):
        return float(score.min())
    left_out = score[order[allowed]]
    higher = score[score > left_out]
    # Halfway to the next score, rounding in another program cannot move a row across it.
    return float(left_out + (higher.min() - left_out) / 2 if len(higher) else left_out)


def share_of_best(probability: Floats, rows: Rows, share: float) -> Flags:
    """The best rows up to this share of the weight, and none that is expected to lose."""
    if rows.sample_weight is None:
        return within_budget(probability, share, rows.costs)
    score = priority(probability, rows.costs)
    flagged = score > threshold_for(score, rows, share)
    return flagged if rows.costs is None else flagged & rows.costs.act(probability)


def in_sample_share(folds: Sequence[tuple[Rows, Rows]], share: float) -> float:
    """The share of its own training rows that a model flags, if it flags ``share`` of new rows.

    ``folds`` holds training and validation rows whose predictions are priorities. A model is surer
    of the rows that it has seen, so the two shares differ.
    """
    flagged = np.zeros(2)
    for training, validation in folds:
        threshold = threshold_for(validation.prediction, validation, share)
        flagged += [rows.mean(rows.prediction > threshold) for rows in (training, validation)]
    return float(share * flagged[0] / flagged[1]) if flagged.all() else share
