"""Set the cutoff at which a fitted model meets a budget or another target."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NoReturn

import numpy as np
from scipy.special import expit

from boostloss.callers.stack import warn
from boostloss.data.checks import Floats
from boostloss.data.rows import Rows, effective_size
from boostloss.decisions.budget import priority
from boostloss.decisions.costs import Flags
from boostloss.decisions.precision import precision_curve
from boostloss.decisions.rule import Decision
from boostloss.decisions.thresholds import Target
from boostloss.selection.folds import DRIFT_ERRORS, FEWEST_OF_A_CLASS, NOTABLE_DRIFT, shuffled_order

FEWEST_FLAGGED = 10  # A threshold that rests on fewer validation rows is mostly noise.
_FEWEST_EFFECTIVE_ROWS = 3  # With fewer beyond it, a weighted threshold overshoots by 15% or more.
_LARGE_TIE = 0.1  # A tie is large if it holds this share of the rows that a target allows.
_ENOUGH_OF_A_BUDGET = 0.8  # Ties that leave a smaller share of it spent get a warning.
_HELD_OUT_SHARE = 0.25  # This share of the rows is set aside for a threshold with a guarantee.
_PER_BATCH = "decide(probability, budget=...)"
_ROUNDING = 1e-9


def check_enough_rows(target: Target, rows: Rows | None, what: str) -> None:
    """Refuse rows that are too few to learn the target's cutoff from. ``what`` names them."""
    needed = _rows_needed(target)
    if rows is None:
        raise ValueError(
            f"There are too few rows to learn a cutoff from: {target} needs "
            f"{FEWEST_OF_A_CLASS} rows of each class, and {needed:,} "
            f"{target.counted_name}."
        )
    counted = target.n_counted(rows)
    if counted >= needed:
        return
    remedy = {
        "budget": f"fit without a budget and call {_PER_BATCH}",
        "min_recall": "lower min_recall",
        "max_fpr": "raise max_fpr",
        "min_precision": "lower min_precision",
    }[target.kind]
    sure = "" if target.confidence is None else f" with confidence={target.confidence:g}"
    raise ValueError(
        f"The {what} hold {counted:,} {target.counted_name}, too few to learn a cutoff from: "
        f"{target}{sure} needs {needed:,}. Use more rows, or {remedy}."
    )


def _rows_needed(target: Target) -> int:
    if target.confidence is not None:
        return target.rows_needed
    # A class may be rare, so a target on one asks only for a row beyond the threshold.
    beyond = FEWEST_FLAGGED if target.counted_name == "rows" else 1
    return int(np.ceil(round(beyond / target.slack, 6)))


def check_independent(target: Target, *parts: Rows | None) -> None:
    """Refuse weights and groups with ``confidence``, whose bound needs independent, equal rows."""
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


def _warn_of_heavy_rows(target: Target, rows: Rows) -> None:
    """Warn of uneven weights. A quantile of n effective rows overshoots by about 0.5 / n."""
    effective = effective_size(target.weights(rows))
    if effective < target.n_counted(rows) / 2 and effective * target.slack < _FEWEST_EFFECTIVE_ROWS:
        warn(
            f"A few rows hold most of the weight: the {target.counted_name} are worth only "
            f"{effective:.0f} of equal weight. So new rows may miss {target} even on average. Use "
            "more rows, or cap the largest weights."
        )


def held_out(target: Target, rows: Rows, seed: int, what: str = "rows") -> Flags:
    """Return a mask of the rows to keep out of training and selection, for the guarantee."""
    counted = target.n_counted(rows)
    needed = target.rows_needed
    if counted < 2 * needed:
        raise ValueError(
            f"The {what} hold {counted:,} {target.counted_name}, too few for {target} with "
            f"confidence={target.confidence:g}. It needs {needed:,} that nothing is trained or "
            f"chosen on, and so {2 * needed:,} in all. Use more rows, or a lower confidence."
        )
    share = max(_HELD_OUT_SHARE, needed / counted)
    order = shuffled_order(rows, seed)
    chosen = np.zeros(len(rows), bool)
    for label in (0, 1):
        places = order[rows.y[order] == label]
        chosen[places[: round(share * len(places))]] = True
    return chosen


def _scores(rows: Rows) -> Floats:
    return priority(expit(rows.prediction), rows.costs)


def meeting_target(asked: Decision, unseen: Rows, seen: Rows | None = None) -> Decision:
    """Return the decision with the threshold that meets its target.

    Both sets of rows hold calibrated log-odds. ``unseen`` are rows that their model was not trained
    on. If that model was a trial, ``seen`` are the final model's training rows, which are used
    where many scores tie.
    """
    assert asked.target is not None
    check_enough_rows(asked.target, unseen, "validation rows")
    target = asked.target.for_new_rows(_scores(unseen), unseen)
    if target.share >= 1:
        return asked.with_threshold(0.0)
    rows = seen if seen is not None and _has_large_tie(target, seen) else unseen
    if rows is seen and asked.min_precision:
        # The final model's ties lie a little elsewhere than its trials', but it flatters its rows.
        on_seen = asked.target.for_new_rows(_scores(rows), rows)
        target = replace(target, share=min(on_seen.share, (1 + _LARGE_TIE) * target.share))
    decision = asked.with_threshold(target.threshold(_scores(rows), rows))
    flagged = decision.act(expit(rows.prediction), rows.costs)
    reached = float(np.average(flagged, weights=target.weights(rows)))
    if asked.min_precision and not (reached and target.share):
        _refuse_precision(asked.target, unseen)
    used = (1 - reached if target.kind == "min_recall" else reached) / (target.slack or 1)
    if used > 1 + _ROUNDING:
        raise ValueError(
            f"No cutoff can meet {asked.target}: so many probabilities round to 0 or 1 that the "
            f"nearest flags {reached:.1%} of the {target.counted_name}. Regularise the model, or "
            "pass calibrate=True."
        )
    costs_forbid_more = decision == asked and rows.costs is not None
    is_wasted = used < _ENOUGH_OF_A_BUDGET and not costs_forbid_more
    if target.confidence is not None:  # A guarantee leaves some of the share unused anyway.
        is_wasted = used == 0 and target.n_counted(rows) >= 2 * target.rows_needed
    if is_wasted and target == asked.target and _has_large_tie(target, rows):
        warn(_ties_message(target, reached))
    _warn_of_heavy_rows(asked.target, rows)
    return decision


def _refuse_precision(target: Target, rows: Rows) -> NoReturn:
    count, _, reached = precision_curve(_scores(rows), rows)
    sure = "" if target.confidence is None else f" with confidence={target.confidence:g}"
    unproven = (
        ", which are too few to show that new rows reach it"
        if reached.max() >= target.share
        else ""
    )
    raise ValueError(
        f"No cutoff reaches {target}{sure}. The best precision found is {reached.max():.3g}, on "
        f"the {count[reached.argmax()]:,.0f} likeliest of {len(rows):,} rows{unproven}. Lower "
        "min_precision, or use a better model or more rows."
    )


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
    """Return whether many rows share the score at which the target is met.

    Only the final model's scores show on which side of such a tie the threshold belongs. A model
    that gives so many rows one score has not memorised them, so its training rows can stand for new
    ones.
    """
    score = _scores(rows)
    weight = target.weights(rows)
    threshold = target.threshold(score, rows)
    if target.kind == "min_recall":
        edge = score[(score > threshold) & (weight > 0)].min()
    else:
        edge = score[(score <= threshold) & (weight > 0)].max()
    tied = weight[(score == edge) & (weight > 0)]
    is_large = tied.sum() >= _LARGE_TIE * target.slack * weight.sum()
    return bool(is_large and len(tied) >= FEWEST_FLAGGED)


def warn_if_target_drifts(decision: Decision, periods: Sequence[Rows]) -> None:
    """Warn if the share that the cutoff flags differs clearly between periods.

    Each of the ``periods`` holds a stretch of rows with the final model's log-odds.
    """
    target = decision.target
    assert target is not None
    shares, errors = [], []
    for rows in periods:
        flagged = decision.act(expit(rows.prediction), rows.costs).astype(np.float64)
        values, weight = flagged, target.weights(rows)
        if target.kind == "min_precision":
            values, weight = rows.y, flagged * weight
        if target.slack * np.count_nonzero(weight) >= FEWEST_FLAGGED / 2:
            counted = Rows(rows.y, weight, groups=rows.groups)
            shares.append(counted.mean(values))
            errors.append(counted.standard_error(values))
    if len(shares) < 2:
        return
    low, high = np.argmin(shares), np.argmax(shares)
    gap = shares[high] - shares[low]
    beyond_chance = gap > DRIFT_ERRORS * np.hypot(errors[low], errors[high])
    if beyond_chance and gap > NOTABLE_DRIFT * min(target.slack, target.share):
        remedy = f"For a hard cap on each batch, use {_PER_BATCH}."
        warn(
            f"The rows drift, so no fixed cutoff can promise {target}: the one that was learned "
            f"gives from {shares[low]:.1%} to {shares[high]:.1%}, depending on the period. "
            + (remedy if target.kind == "budget" else "Learn it again often, from recent rows.")
        )
