"""Set the cutoff at which a fitted model meets a budget or another target."""

from dataclasses import replace

import numpy as np
from scipy.special import expit

from boostloss.callers.stack import warn
from boostloss.data.checks import Floats
from boostloss.data.rows import Rows
from boostloss.decisions.budget import priority
from boostloss.decisions.costs import Flags
from boostloss.decisions.precision import precision_curve
from boostloss.decisions.rule import Decision
from boostloss.decisions.thresholds import FEWEST_FLAGGED, Target
from boostloss.selection.folds import DRIFT_ERRORS, NOTABLE_DRIFT, Folds, shuffled_order

_LARGE_TIE = 0.1  # A tie is large if it holds this share of the rows that a target allows.
_ENOUGH_OF_A_BUDGET = 0.8  # Ties that leave a smaller share of it spent get a warning.
_HELD_OUT_SHARE = 0.25  # This share of the rows is set aside for a threshold with a guarantee.
_PER_BATCH = "decide(probability, budget=...)"
_ROUNDING = 1e-9  # A target that is missed by less than this counts as met.


def check_enough_rows(target: Target, rows: Rows) -> None:
    """Refuse rows that are too few for a cutoff that meets the target, even on average."""
    if (counted := target.n_counted(rows)) < target.rows_needed:
        remedy = f"call {_PER_BATCH}" if target.kind == "budget" else f"loosen {target.kind}"
        raise ValueError(
            f"There are {counted:,} {target.counted_name} to validate on, too few to learn a "
            f"cutoff from: {target} needs {target.rows_needed:,}. Use more rows, or {remedy}."
        )


def check_independent(target: Target, rows: Rows) -> None:
    """Refuse weights and groups with ``confidence``, whose bound needs independent, equal rows."""
    if target.confidence and (rows.sample_weight is not None or rows.groups is not None):
        given = "sample weights" if rows.groups is None else "groups"
        raise ValueError(
            f"confidence cannot be combined with {given}: its bound holds only for independent "
            f"rows of equal weight. Without confidence, {target.kind} is met on average."
        )


def held_out(target: Target, rows: Rows, seed: int, what: str = "rows") -> Flags:
    """Return a mask of the rows to keep out of training and selection, for the guarantee."""
    check_independent(target, rows)
    counted = target.n_counted(rows)
    needed = target.rows_needed
    if counted < 2 * needed:
        raise ValueError(
            f"The {what} hold {counted:,} {target.counted_name}, too few for {target}. It needs "
            f"{needed:,} that nothing is trained or chosen on, and as many again for the rest."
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
    check_enough_rows(asked.target, unseen)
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
    # This is the part of the target's slack that the threshold uses, which is 1 if it is just met.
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
        remedy = f", or break the ties with {_PER_BATCH}" if asked.budget else ""
        warn(
            f"So many rows get the same probability that the cutoff for {target} flags "
            f"{reached:.1%} of the {target.counted_name}. Use a model with more levels{remedy}."
        )
    return decision


def _refuse_precision(target: Target, rows: Rows) -> None:
    count, _, reached = precision_curve(_scores(rows), rows)
    unproven = ", too few to vouch for new ones" if reached.max() >= target.share else ""
    raise ValueError(
        f"No cutoff reaches {target}. The best precision found is {reached.max():.3g}, on the "
        f"{count[reached.argmax()]:,.0f} likeliest of {len(rows):,} rows{unproven}. Lower "
        "min_precision, or use a better model or more rows."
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


def warn_if_target_drifts(decision: Decision, scored: Rows, folds: Folds) -> None:
    """Warn if the share that the cutoff flags differs clearly between periods.

    ``scored`` holds all rows of the folds, with the final model's log-odds.
    """
    target = decision.target
    assert target is not None
    shares, errors = [], []
    for _, period in folds.splits if folds.in_time_order else ():
        rows = scored.take(period)
        flagged = decision.act(expit(rows.prediction), rows.costs).astype(np.float64)
        # A precision is the share of positives among the flagged rows.
        values = rows.y if decision.min_precision else flagged
        weight = target.weights(rows) * (flagged if decision.min_precision else 1)
        if target.slack * np.count_nonzero(weight) >= FEWEST_FLAGGED / 2:
            counted = Rows(rows.y, weight, groups=rows.groups)
            shares.append(counted.mean(values))
            errors.append(counted.standard_error(values))
    if len(shares) < 2:
        return
    low = np.argmin(shares)
    high = np.argmax(shares)
    gap = shares[high] - shares[low]
    beyond_chance = gap > DRIFT_ERRORS * np.hypot(errors[low], errors[high])
    if beyond_chance and gap > NOTABLE_DRIFT * min(target.slack, target.share):
        remedy = f"For a hard cap on each batch, use {_PER_BATCH}."
        warn(
            f"The rows drift, so no fixed cutoff can promise {target}: the one that was learned "
            f"gives from {shares[low]:.1%} to {shares[high]:.1%}, depending on the period. "
            + (remedy if target.kind == "budget" else "Learn it again often, from recent rows.")
        )
