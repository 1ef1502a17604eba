"""Turn a card's log-odds into whole points, and keep what its model promised."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import astuple, replace

import numpy as np

from boostloss.callers.stack import warn
from boostloss.data.checks import Floats
from boostloss.decisions.actions import Actions, GivenActions
from boostloss.scorecards import decision
from boostloss.scorecards.bins import NEUTRAL, PERSONAL, Term, trend_of
from boostloss.scorecards.known import Figures, Tally
from boostloss.scorecards.scale import LARGEST_TOTAL, Scale, bands_of
from boostloss.scorecards.table import Card, PointsTable, single_threshold, with_listed_categories

USUAL_PDOS = (10, 15, 20, 25, 30, 40, 50, 60, 80, 100)
_FEWEST_TO_CHECK = 30  # Checking the odds takes this many rows of each class.
_USUAL_CHANGE = 0.01  # The share of decisions that whole points may change without a warning.
_OPPOSITE = {"increasing": "decreasing", "decreasing": "increasing", None: None}


def scaled(card: Card, scale: Scale, given: GivenActions | None) -> Card:
    """Do what `Scorecard.scaled` describes."""
    if any(term.is_linear for term in card.terms):
        raise ValueError(
            "A linear card gives points per unit, so it has no whole points. Fit a "
            "ScorecardClassifier, which gives points by range."
        )
    if card.scale is None:
        whole = _in_whole_points(card, scale, None if given is None else _checked(given, card))
        assert whole.scale is not None
        _warn_of_doubts(card, whole.scale)
        return whole
    if given is None or astuple(scale)[:3] != astuple(card.scale)[:3]:
        raise ValueError(
            "This card is already scaled, so it can only be given actions. For another scale, "
            "start from scorecard(model)."
        )
    scale = card.scale.with_actions(_checked(given, card))
    return replace(card, scale=scale, threshold=scale.threshold, target=None)


def _checked(given: GivenActions, card: PointsTable) -> Actions:
    if card.target is not None and card.target.confidence is not None:
        raise ValueError(
            f"This model guarantees {card.target}, which pass marks for actions would not keep. "
            "Leave out actions, or fit without confidence."
        )
    for name, pair in given.items() if isinstance(given, Mapping) else ():
        if isinstance(pair, Iterable) and any(map(np.ndim, pair)):
            raise ValueError(
                f"The costs of the action {name!r} differ by row, so no pass mark suits all rows. "
                "Give two numbers, or pass the probabilities to boostloss.decide(actions=...)."
            )
    actions = Actions.of(1, given, {})
    if not any(all(isinstance(name, kind) for name in actions.names) for kind in (str, int)):
        raise TypeError(f"A card's actions need names that are all text; got {list(given)}.")
    return actions


def _in_whole_points(card: Card, scale: Scale, actions: Actions | None = None) -> Card:
    """Scale a card whose terms are centred."""
    slope, shift = decision.line_of(card)
    exact = [-slope * scale.pdo / math.log(2) * term.points_by_bin for term in card.terms]
    exact_base = scale.total(slope * card.base + shift)
    if abs(exact_base) + sum(np.abs(points).max() for points in exact) > LARGEST_TOTAL:
        raise ValueError("These points would not fit in an integer. Use a smaller score or pdo.")
    base = round(exact_base)
    whole = list(map(_rounded, card.terms, exact))
    terms = tuple(map(_with_points, card.terms, whole))
    result = replace(card, base=base, terms=terms, known=None, figures=None, prepared=None)
    known = card.known
    tally = None if known is None else Tally.of(known, known.totals(base, whole).astype(np.int64))
    if actions is None:
        # Rounding the base moves every total alike, so the pass mark follows it.
        mark = scale.total(slope * single_threshold(card) + shift) + base - exact_base
        scale = replace(scale, pass_mark=decision.safe_pass_mark(card, mark, exact, whole))
        if tally is not None:
            pass_mark, changed = decision.best_pass_mark(card, tally, mark, scale.pass_mark)
            scale = replace(scale, pass_mark=pass_mark, changed=changed)
    if found := (card.prepared or {}).get((scale.pdo, card.threshold)):
        result, scale = _from_prepared(result, scale, *found)
    if actions is not None:
        scale = scale.with_actions(actions)
        result = replace(result, target=None)
    if tally is not None:
        scale = replace(scale, bands=bands_of(tally, scale.log_odds, scale.marks))
        result = replace(result, figures=tally.figures(scale.marks, is_scaled=True))
    result = replace(result, scale=scale, threshold=scale.threshold, line=None)
    return with_listed_categories(result)


def _is_neutral(term: Term) -> list[bool]:
    """Tell which bins get neutral points. These include a booster's bins without training rows."""
    has_personal = any(each.note == PERSONAL for each in term.bins)
    kinds = ("other",) if has_personal else ()
    return [k.is_untrained or k.note in (NEUTRAL, PERSONAL) or k.kind in kinds for k in term.bins]


def _rounded(term: Term, points: Floats) -> Floats:
    """Round a term's points, keeping neutral bins below the feature's safest points."""
    is_neutral = np.array(_is_neutral(term))
    is_untrained = is_neutral & [each.note != NEUTRAL for each in term.bins]
    whole = np.where(is_untrained, 0, np.round(points))
    learnt = whole[~is_neutral]
    if len(learnt) and learnt.min() < learnt.max():
        whole[is_neutral] = np.minimum(whole[is_neutral], learnt.max() - 1)
    return whole


def _with_points(term: Term, points: Floats) -> Term:
    """Give a term its whole points. The categories of single rows join the other categories."""
    bins = [
        replace(each, points=int(whole), note=NEUTRAL if is_neutral else each.note)
        for each, whole, is_neutral in zip(term.bins, points, _is_neutral(term), strict=True)
        if each.note != PERSONAL
    ]
    if personal := [each for each in term.bins if each.note == PERSONAL]:
        other = bins[-2]
        share = sum(each.share for each in [*personal, other])
        n_rows = sum(each.n_rows or 0 for each in [*personal, other]) or None
        bins[-2] = replace(other, share=share, n_rows=n_rows, positive_rate=math.nan)
    trend = _OPPOSITE[term.trend]
    if term.bins[0].kind == "range" and not trend:
        trend = trend_of(np.array([each.points for each in bins if each.kind == "range"]))
    return replace(term, bins=tuple(bins), trend=trend)


def without_rows(card: Card) -> Card:
    """Return a card without its reference rows, which a pickle must not hold.

    It keeps what scaling would find in those rows for each usual pdo.
    """
    card = decision.with_line(with_listed_categories(card))
    if card.known is None or card.threshold is None or card.needs_outcomes:
        return replace(card, known=None)
    prepared: dict[tuple[float, float | None], tuple[float, Scale, Figures | None]] = {}
    for pdo in USUAL_PDOS:
        whole = _in_whole_points(card, Scale(600, 50, pdo))
        assert whole.scale is not None
        prepared[float(pdo), card.threshold] = whole.base, whole.scale, whole.figures
    return replace(card, known=None, prepared=prepared)


def _from_prepared(
    card: Card, scale: Scale, base: float, prepared: Scale, figures: Figures | None
) -> tuple[Card, Scale]:
    """Take the pass mark and the figures from a scale that differs only in its base."""
    moved = int(card.base - base)
    factor = math.exp(prepared.log_odds(base) - scale.log_odds(card.base))
    bands = tuple(
        replace(b, low=b.low + moved, high=b.high + moved, promised_odds=b.promised_odds * factor)
        for b in prepared.bands
    )
    if figures is not None:
        figures = replace(figures, edges=tuple(edge + moved for edge in figures.edges))
    scale = replace(scale, pass_mark=prepared.pass_mark + moved, changed=prepared.changed)
    return replace(card, figures=figures), replace(scale, bands=bands)


def _warn_of_doubts(card: PointsTable, scale: Scale) -> None:
    """Warn of what more rows, or finer points, would mend. The card is the unscaled one."""
    known = card.known
    if known is not None and known.positives is not None:
        n_positives = known.sizes @ (known.positives / known.counts)
        if min(n_positives, known.sizes.sum() - n_positives) < _FEWEST_TO_CHECK:
            warn(
                "The odds that these scores promise cannot be checked, as one class has fewer "
                f"than {_FEWEST_TO_CHECK} rows. Use more rows."
            )
            return
    elif card.line is None:
        warn(
            "The odds that these scores promise cannot be checked, as the card has no outcomes. "
            f"They are taken from the model. {decision.PASS_OUTCOMES}"
        )
    if off := [band for band in scale.bands if band.off]:
        warn(
            f"The scale is off in {len(off)} of {len(scale.bands)} bands of score: {off[0].low} to "
            f"{off[0].high} promises odds of {off[0].promised_odds:.3g} to 1, and has "
            f"{off[0].observed_odds:.3g} to 1. Quote the observed odds, which the page shows. If "
            "the model is tailored, one with loss=LogLoss() may be closer."
        )
    is_guaranteed = card.target is not None and card.target.confidence is not None
    if scale.changed is not None and scale.changed > _USUAL_CHANGE and not is_guaranteed:
        warn(
            f"Whole points change {scale.changed:.1%} of the decisions, even at the best pass "
            "mark. A larger pdo gives finer points."
        )
