"""Make a scorecard from a fitted model."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from boostloss._features import FeaturesLike
from boostloss._validation import as_sample_weight
from boostloss.estimators.linear import TailoredLinearClassifier
from boostloss.estimators.trees import TailoredClassifier
from boostloss.hosts import find_host
from boostloss.inputs import as_frame
from boostloss.scorecards.card import Scorecard
from boostloss.scorecards.classifier import ScorecardClassifier
from boostloss.scorecards.from_booster.build import card_of_booster, card_of_host_model
from boostloss.scorecards.reader import Reader, boolean_columns
from boostloss.scorecards.table import count_rows, with_known_rows
from boostloss.scorecards.terms import PERHAPS_UNTRAINED, Row, Term, direction
from boostloss.scorecards.threshold import threshold_of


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
        model of XGBoost, LightGBM or CatBoost, also one loaded from a file. It is left as it was.
    reference : array-like or data frame of shape (n_rows, n_features), optional
        Rows whose mean points count as typical. By default these are the training rows, as the
        model summarises them. A model that does not store the names of its categories takes them
        from here, so pass it the training features, with their dtypes. A booster's card counts its
        shares in these rows.
    y : array-like of shape (n_rows,), optional
        The classes of ``reference``. The card then takes its shares, positive rates and the odds
        of `Scorecard.scaled` from these rows. A `ScorecardClassifier` knows its training rows.
    sample_weight : array-like of shape (n_rows,), optional
        The weights of ``reference``.

    Returns
    -------
    Scorecard
        Its decisions use the cutoff that the classifier or its `training_record` holds. Without
        one, they use that of the library's own ``predict``, which is 0.5 by default.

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
    if isinstance(model, ScorecardClassifier):
        check_is_fitted(model, "n_iter_")
        card = replace(model._card, threshold=threshold_of(model.context_))
    elif isinstance(model, TailoredLinearClassifier):
        card = _card_of_linear_model(model)
    elif isinstance(model, TailoredClassifier):
        check_is_fitted(model, "booster_")
        card = card_of_booster(model.booster_, model._settings, model.context_, reference)
    elif find_host(model) is not None:
        card = card_of_host_model(model, reference)
    else:
        raise TypeError(
            "scorecard takes a fitted classifier of boostloss, or a model of XGBoost, LightGBM or "
            f"CatBoost; got {type(model).__name__}. Load a file first, and take the model out of "
            "a pipeline or a search, as in pipeline[-1]."
        )
    if reference is not None:
        card = _with_reference(card, reference, y, sample_weight)
    return card if isinstance(model, TailoredLinearClassifier) else _centred(card)


def _card_of_linear_model(model: TailoredLinearClassifier) -> Scorecard:
    check_is_fitted(model, "coef_")
    context = model.context_
    sign = 1 if context.positive else -1
    slopes = (sign * model.coef_[0]).tolist()
    reader = Reader(
        len(slopes), context.inputs.columns, context.inputs.categories or {}, finite_only=True
    )
    means = getattr(model, "_feature_means", None)  # Older pickles lack them.
    terms = tuple(
        Term(
            position,
            name,
            (Row("per unit", "per unit", slope),),
            None if means is None else slope * float(means[position]),
            direction(slope),
        )
        for position, (name, slope) in enumerate(zip(reader.labels, slopes, strict=True))
    )
    base = sign * float(model.intercept_[0])
    return Scorecard(base, threshold_of(context), context.classes, context.positive, terms, reader)


def _with_reference(
    card: Scorecard, reference: FeaturesLike, y: ArrayLike | None, sample_weight: ArrayLike | None
) -> Scorecard:
    """Take the card's typical points, and its shares and rates, from the user's rows."""
    reader = replace(card.reader, booleans=boolean_columns(reference))
    columns = reader.read(reference)
    if not columns.n_rows:
        raise ValueError("reference has no rows. Pass rows that are typical, or leave it out.")
    weight = as_sample_weight(sample_weight, range(columns.n_rows))
    labels = reader.labels
    if reader.names is not None and (frame := as_frame(reference)) is not None:
        labels = list(map(str, frame.columns))  # LightGBM stores a name's spaces as underscores.
    terms = []
    for term in card.terms:
        column = columns.at(term.position)
        if term.rows[-1].note == PERHAPS_UNTRAINED and np.isnan(column).any():
            term = replace(term, rows=(*term.rows[:-1], replace(term.rows[-1], note=None)))
        typical = float(np.average(term.points(column), weights=weight))
        terms.append(replace(term, name=labels[term.position], typical=typical))
    card = replace(card, terms=tuple(terms), reader=reader, ignores_weights=False)
    if any(term.is_linear for term in terms):
        if y is not None:
            raise ValueError("A linear card has no bins to give positive rates for. Leave y out.")
        return card
    if y is None and card.known is not None:  # Keep the training rows, which have outcomes.
        return card
    return with_known_rows(card, count_rows(card, columns, y, weight))


def _centred(card: Scorecard) -> Scorecard:
    """Move each feature's typical points into the base, so that 0 points is typical."""
    base = card.base + sum(term.typical or 0.0 for term in card.terms)
    return replace(card, base=base, terms=tuple(term.centred() for term in card.terms))
