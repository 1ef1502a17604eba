"""Set the cutoff at which a fitted model meets a budget, a recall or a false-positive rate."""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit

from boostloss._rows import Rows, effective_size
from boostloss._validation import Floats, warn
from boostloss.decisions.budget import priority
from boostloss.decisions.costs import Flags
from boostloss.decisions.rule import Decision
from boostloss.decisions.thresholds import Target
from boostloss.selection import constants

_PER_BATCH = "decide(probability, budget=...)"


def check_enough_rows(target: Target, rows: Rows | None, what: str) -> None:
    """``rows`` are those that the cutoff will be learned from, and ``what`` says which they are."""
    needed = rows_needed(target)
    if rows is None:
        raise ValueError(
            f"There are too few rows to learn a cutoff from: {target} needs "
            f"{constants.FEWEST_OF_A_CLASS} rows of each class, and {needed:,} "
            f"{target.counted_name}."
        )
    counted = np.count_nonzero(target.weights(rows))
    if counted >= needed:
        return
    remedy = {
        "budget": f"fit without a budget and call {_PER_BATCH}",
        "min_recall": "lower min_recall",
        "max_fpr": "raise max_fpr",
    }[target.kind]
    sure = "" if target.confidence is None else f" with confidence={target.confidence:g}"
    raise ValueError(
        f"The {what} hold {counted:,} {target.counted_name}, too few to learn a cutoff from: "
        f"{target}{sure} needs {needed:,}. Use more rows, or {remedy}."
    )


def rows_needed(target: Target) -> int:
    if target.confidence is not None:
        return target.rows_needed
    # A class may be rare, so a target on one asks only for a row beyond the threshold.
    beyond = constants.FEWEST_FLAGGED if target.kind == "budget" else 1
    return int(np.ceil(round(beyond / target.slack, 6)))


def check_independent(target: Target, *parts: Rows | None) -> None:
    """A guarantee counts rows, each of which must be one independent draw."""
    for rows in parts:
        if rows is None or target.confidence is None:
            continue
        if rows.sample_weight is not None or rows.groups is not None:
            given = "sample weights" if rows.groups is None else "groups"
            raise ValueError(
                f"confidence cannot be combined with {given} (sample_weight, groups): its bound "
                f"holds only for independent rows of equal weight. Without confidence, {target} "
                "is met on average."
            )


def warn_if_weights_are_left_out(target: Target, rows: Rows, validation: Rows | None) -> None:
    is_weighted = rows.sample_weight is not None and np.ptp(rows.sample_weight) > 0
    if is_weighted and validation is not None and validation.sample_weight is None:
        warn(
            f"{target} is met on the validation rows, which have no weights, so it counts rows and "
            "not sample_weight. Pass sample_weight_val too; if rows are what you mean, as ones."
        )


def _warn_if_few_rows_decide(target: Target, rows: Rows) -> None:
    """A quantile of n effective rows overshoots a small share by about 0.5 / n on average."""
    weight = target.weights(rows)
    weight = weight[weight > 0]
    effective = effective_size(weight)
    if effective < len(weight) / 2 and effective * target.slack < constants.FEWEST_EFFECTIVE_ROWS:
        warn(
            f"A few rows hold most of the weight: these {len(weight):,} {target.counted_name} are "
            f"worth only {effective:.0f} of equal weight. So new rows will miss {target} even on "
            "average. Use more rows, or cap the largest weights."
        )


def held_out(target: Target, rows: Rows, seed: int | None, what: str = "rows") -> Flags:
    """Which rows are kept from training and choosing, so that they can give the guarantee."""
    counted = np.count_nonzero(target.weights(rows))
    needed = target.rows_needed
    if counted < 2 * needed:
        raise ValueError(
            f"The {what} hold {counted:,} {target.counted_name}, too few for {target} with "
            f"confidence={target.confidence:g}. It needs {needed:,} that nothing is trained or "
            f"chosen on, and so {2 * needed:,} in all. Use more rows, or a lower confidence."
        )
    share = max(constants.HELD_OUT_SHARE, needed / counted)
    generator = np.random.default_rng(seed)
    chosen = np.zeros(len(rows), bool)
    for label in (0, 1):
        places = np.flatnonzero(rows.y == label)
        chosen[generator.permutation(places)[: round(share * len(places))]] = True
    return chosen


def _scores(rows: Rows) -> Floats:
    return priority(expit(rows.prediction), rows.costs)


def _reached(target: Target, score: Floats, rows: Rows, threshold: float) -> float:
    return float(np.average(score > threshold, weights=target.weights(rows)))


def meeting_target(asked: Decision, unseen: Rows, seen: Rows | None = None) -> Decision:
    """The decision with its threshold, from rows that hold calibrated log-odds.

    If ``unseen`` holds those of the trials, ``seen`` holds the final model's, of its training rows.
    """
    target = asked.target
    assert target is not None
    rows = seen if seen is not None and _has_large_tie(target, seen) else unseen
    score = _scores(rows)
    threshold = target.threshold(score, rows)
    if rows is seen and target.kind == "budget":
        threshold = _nearer_side_of_tie(target, score, rows, threshold)
    decision = asked.with_threshold(threshold)
    flagged = decision.act(expit(rows.prediction), rows.costs)
    reached = float(np.average(flagged, weights=target.weights(rows)))
    used = (1 - reached if target.kind == "min_recall" else reached) / target.slack
    if used > 1 + constants.MOST_OVERRUN:
        raise ValueError(
            f"No cutoff can meet {target}: so many probabilities round to 0 or 1 that the nearest "
            f"flags {reached:.1%} of the {target.counted_name}. Regularise the model, or pass "
            "calibrate=True."
        )
    costs_forbid_more = decision == asked and rows.costs is not None
    is_wasted = used < constants.ENOUGH_OF_A_BUDGET and not costs_forbid_more
    if target.confidence is not None:  # A guarantee leaves some of the share unused anyway.
        n_counted = int(np.count_nonzero(target.weights(rows)))
        is_wasted = used == 0 and n_counted >= 2 * target.rows_needed
    if is_wasted and _has_large_tie(target, rows):
        warn(_ties_message(target, reached))
    _warn_if_few_rows_decide(target, rows)
    return decision


def _ties_message(target: Target, reached: float) -> str:
    if target.kind == "budget":
        return (
            f"So many rows get the same probability that a cutoff can flag only {reached:.1%} of "
            "them within the budget. Use a model with more levels of risk, or break the ties with "
            f"{_PER_BATCH}."
        )
    return (
        f"So many rows get the same probability that the cutoff which meets {target} flags "
        f"{reached:.1%} of the {target.counted_name}. A finer model would come closer."
    )


def _has_large_tie(target: Target, rows: Rows) -> bool:
    """Whether many rows share the score at which the target is met.

    Only the model's own scores show on which side of them to cut. And a model that gives so many
    rows one score has not learned them by heart, so its training rows can stand for new ones.
    """
    score = _scores(rows)
    weight = target.weights(rows)
    threshold = target.threshold(score, rows)
    if target.kind == "min_recall":
        edge = score[(score > threshold) & (weight > 0)].min()
    else:
        edge = score[(score <= threshold) & (weight > 0)].max()
    tied = weight[(score == edge) & (weight > 0)]
    is_large = tied.sum() >= constants.LARGE_TIE * target.slack * weight.sum()
    return bool(is_large and len(tied) >= constants.FEWEST_FLAGGED)


def _nearer_side_of_tie(target: Target, score: Floats, rows: Rows, threshold: float) -> float:
    """A budget is met on average, so a tie that overruns it a little beats leaving much unspent."""
    levels = np.unique(score[score <= threshold])
    if len(levels) < 2:
        return threshold
    below = float(levels[-2:].mean())
    over = _reached(target, score, rows, below) / target.share - 1
    under = 1 - _reached(target, score, rows, threshold) / target.share
    return below if over < min(under, constants.MOST_OVERRUN) else threshold


def warn_if_target_drifts(decision: Decision, periods: Sequence[Rows]) -> None:
    """``periods`` hold the final model's log-odds, on stretches of rows in time order."""
    target = decision.target
    assert target is not None
    shares, errors = [], []
    for rows in periods:
        weight = target.weights(rows)
        if target.slack * np.count_nonzero(weight) >= constants.FEWEST_FLAGGED / 2:
            probability = expit(rows.prediction)
            flagged = decision.act(probability, rows.costs).astype(np.float64)
            counted = Rows(rows.y, weight, groups=rows.groups)
            shares.append(counted.mean(flagged))
            errors.append(counted.standard_error(flagged))
    if len(shares) < 2:
        return
    low, high = np.argmin(shares), np.argmax(shares)
    gap = shares[high] - shares[low]
    beyond_chance = gap > constants.DRIFT_ERRORS * np.hypot(errors[low], errors[high])
    if beyond_chance and gap > constants.NOTABLE_DRIFT * target.slack:
        remedy = f"For a hard cap on each batch, use {_PER_BATCH}."
        warn(
            f"The rows drift, so no fixed cutoff can promise {target}: the one that was learned "
            f"flags from {shares[low]:.1%} to {shares[high]:.1%} of the {target.counted_name}, "
            "depending on the period. "
            + (remedy if target.kind == "budget" else "Learn it again often, from recent rows.")
        )
