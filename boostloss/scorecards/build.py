"""Make a scorecard from a fitted model."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from boostloss.data.checks import FeaturesLike
from boostloss.data.columns import as_frame
from boostloss.decisions.calibration import Calibration
from boostloss.estimators.base import DecisionClassifier
from boostloss.estimators.frozen.any_classifier import unwrapped
from boostloss.estimators.linear import TailoredLinearClassifier
from boostloss.estimators.trees import TailoredClassifier
from boostloss.hosts import find_host
from boostloss.scorecards.bins import PERHAPS_UNTRAINED, Bin, Term, direction
from boostloss.scorecards.card import Scorecard
from boostloss.scorecards.classifier import ScorecardClassifier
from boostloss.scorecards.decision import with_calibration, with_decision
from boostloss.scorecards.from_booster import card_of_booster
from boostloss.scorecards.known import KnownRows
from boostloss.scorecards.reader import Reader
from boostloss.scorecards.scoring import read_outcomes, with_known_rows


def scorecard(
    model: object,
    *,
    reference: FeaturesLike = None,
    y: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
) -> Scorecard:
    """Turn an additive model into a table of points that add up to its log-odds.

    A model is additive if each of its trees uses one feature, as trees of depth 1 do. A feature's
    points are then centred, so that 0 is typical. A linear model gives points per unit.

    Parameters
    ----------
    model : fitted classifier or booster
        A `ScorecardClassifier`, a `TailoredClassifier`, a `TailoredLinearClassifier`, or a binary
        model of XGBoost, LightGBM or CatBoost, also one loaded from a file. A
        `TailoredClassifier` may hold any of these frozen. The model is left as it was.
    reference : array-like or data frame of shape (n_rows, n_features), optional
        Rows whose mean points count as typical. By default these are the training rows, as the
        model summarises them. A model that does not store the names of its categories takes them
        from here, so pass it the training features, with their dtypes. A booster's card counts its
        shares in these rows.
    y : array-like of shape (n_rows,), optional
        The classes of ``reference``. The card then takes its shares, positive rates and the odds
        of `Scorecard.scaled` from these rows. A `ScorecardClassifier` uses its training rows.
    sample_weight : array-like of shape (n_rows,), optional
        The weights of ``reference``.

    Returns
    -------
    Scorecard
        Its decisions use the cutoff that the classifier or its `training_record` holds. Without
        one, they use that of the library's ``predict``, which is 0.5 by default.

    Raises
    ------
    ValueError
        If the model is not additive. The message says how to train one that is.

    Examples
    --------
    >>> from lightgbm import LGBMClassifier
    >>> from boostloss.datasets import make_fanning_contours
    >>> X, y, _ = make_fanning_contours(500, random_state=0)
    >>> model = LGBMClassifier(max_depth=1, n_estimators=20, verbose=-1).fit(X, y)
    >>> card = scorecard(model)
    >>> np.allclose(card.log_odds(X), model.booster_.predict(X, raw_score=True))
    True
    """
    if reference is None and (y is not None or sample_weight is not None):
        raise ValueError("y and sample_weight describe the rows of reference. Pass that too.")
    card = _card_of(model, reference)
    if reference is not None:
        card = _with_reference(card, reference, y, sample_weight)
    if any(term.is_linear for term in card.terms):
        return card
    # Each feature's typical points move into the base, so that 0 points is typical.
    base = card.base + sum(term.typical or 0.0 for term in card.terms)
    return replace(card, base=base, terms=tuple(term.centred() for term in card.terms))


def _card_of(model: object, reference: FeaturesLike) -> Scorecard:
    if isinstance(model, ScorecardClassifier):
        return model.card_
    if isinstance(model, TailoredLinearClassifier):
        return _card_of_linear_model(model)
    if isinstance(model, TailoredClassifier):
        check_is_fitted(model, "n_iter_")
        if not hasattr(model, "booster_"):
            return _card_of_frozen_classifier(model)
        return card_of_booster(model.booster_, model.context_, reference)
    if find_host(model) is not None:
        return card_of_booster(model, None, reference)
    raise TypeError(
        "scorecard takes a fitted classifier of boostloss, or a model of XGBoost, LightGBM or "
        f"CatBoost; got {type(model).__name__}. Load a file first, and take the model out of "
        "a pipeline or a search, as in pipeline[-1]."
    )


def _card_of_frozen_classifier(model: TailoredClassifier) -> Scorecard:
    """Give the frozen model's card the new calibration and decision."""
    frozen: DecisionClassifier = model
    context = model.context_
    calibration = None
    while isinstance(frozen, TailoredClassifier) and not hasattr(frozen, "booster_"):
        calibration = _chained(frozen.context_.calibration, calibration)
        inner = unwrapped(frozen.estimator)
        if not isinstance(inner, DecisionClassifier):
            raise ValueError(
                f"This classifier holds a frozen {type(inner).__name__}, which has no card. Only a "
                "ScorecardClassifier, a TailoredLinearClassifier or an additive booster has one. "
                "Freeze such a model itself, not a pipeline or a search around it."
            )
        pos_label = inner.context_.classes[inner.context_.positive]
        if str(pos_label) != str(context.classes[context.positive]):
            raise ValueError(
                f"The frozen model's points are for the class {pos_label!r}, and the new decision "
                "is about the other. Leave out pos_label, or refit the frozen model for that class."
            )
        frozen = inner
    card = replace(_card_of(frozen, None), classes=context.classes)
    context = replace(context, calibration=_chained(frozen.context_.calibration, calibration))
    if calibration is not None and context.calibration is not None:
        # The outcomes in training no longer show the odds of recent rows.
        card = replace(card, known=card.known and replace(card.known, positives=None))
        card = with_calibration(card, context.calibration)
    return with_decision(card, context)


def _chained(first: Calibration | None, second: Calibration | None) -> Calibration | None:
    return first.then(second) if first and second else first or second


def _card_of_linear_model(model: TailoredLinearClassifier) -> Scorecard:
    check_is_fitted(model, "coef_")
    context = model.context_
    sign = 1 if context.positive else -1
    slopes = (sign * model.coef_[0]).tolist()
    reader = Reader(len(slopes), context.inputs.columns, {}, finite_only=True)
    means = model.feature_means_
    terms = []
    for position, slope in enumerate(slopes):
        bins = (Bin("per unit", "per unit", slope),)
        typical = None if means is None else slope * float(means[position])
        terms.append(Term(position, reader.label(position), bins, typical, direction(slope)))
    base = sign * float(model.intercept_[0])
    card = Scorecard(base, None, context.classes, context.positive, tuple(terms), reader)
    return with_decision(card, context)


def _with_reference(
    card: Scorecard, reference: FeaturesLike, y: ArrayLike | None, sample_weight: ArrayLike | None
) -> Scorecard:
    """Take the card's typical points, and its shares and rates, from the user's rows."""
    if card.reader.fitted_on_sparse is None and scipy.sparse.issparse(reference):
        card = replace(card, reader=replace(card.reader, fitted_on_sparse=True))
    scored, labels, weight = read_outcomes(card, reference, y, sample_weight)
    frame = as_frame(reference)
    find = None if frame is None else card.reader.finder(frame)
    terms = []
    for term, places, values in zip(card.terms, scored.places, scored.values, strict=True):
        *present, missing = term.bins
        if missing.note == PERHAPS_UNTRAINED and (places == len(present)).any():
            term = replace(term, bins=(*present, replace(missing, note=None)))
        points = term.points(np.empty(0) if values is None else values, places)
        term = replace(term, typical=float(np.average(points, weights=weight)))
        name = term.name if find is None else str(find(term.position).name)
        if name.replace(" ", "_") == term.name:  # LightGBM stores spaces as underscores.
            term = replace(term, name=name)
        terms.append(term)
    card = replace(card, terms=tuple(terms), prepared=None)
    if any(term.is_linear for term in terms):
        if y is not None:
            raise ValueError("A linear card has no bins to give positive rates for. Leave y out.")
        return card
    if y is not None:
        card = replace(card, line=None, needs_outcomes=False)
    elif not math.isnan(card.positive_rate):  # The training rows are kept, as they have outcomes.
        return card
    return with_known_rows(card, KnownRows.of(scored.places, labels, weight))
