"""Make a scorecard from a fitted model."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logit
from sklearn.utils.validation import check_is_fitted

from boostloss._training import ModelContext, record_from_json
from boostloss._validation import as_sample_weight
from boostloss.additive.ensemble import category_names
from boostloss.additive.reading import read_ensemble
from boostloss.additive.summary import read_summary
from boostloss.decisions.rule import Decision
from boostloss.estimators.linear import TailoredLinearClassifier
from boostloss.estimators.trees import TailoredClassifier
from boostloss.hosts import find_host, host_of
from boostloss.inputs import Inputs, as_frame, categories_of
from boostloss.losses.beta import BetaLoss
from boostloss.scorecards._tabulate import tabulate
from boostloss.scorecards.card import Scorecard
from boostloss.scorecards.classifier import ScorecardClassifier
from boostloss.scorecards.reader import Reader, boolean_columns
from boostloss.scorecards.terms import PERHAPS_UNTRAINED, UNTRAINED, Row, Term, direction


def scorecard(
    model: Any,
    *,
    reference: Any = None,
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
        card = replace(model._card, threshold=_threshold(model._context))
    elif isinstance(model, TailoredLinearClassifier):
        card = _of_linear(model)
    elif isinstance(model, TailoredClassifier):
        check_is_fitted(model, "booster_")
        card = _of_booster(model.booster_, model._settings, model._context, reference)
    elif find_host(model) is not None:
        card = _of_host_model(model, reference)
    else:
        raise TypeError(
            "scorecard takes a fitted classifier of boostloss, or a model of XGBoost, LightGBM or "
            f"CatBoost; got {type(model).__name__}. Load a file first, and take the model out of "
            "a pipeline or a search, as in pipeline[-1]."
        )
    if reference is not None:
        card = _with_reference(card, reference, y, sample_weight)
    return card if isinstance(model, TailoredLinearClassifier) else _centred(card)


def _of_linear(model: TailoredLinearClassifier) -> Scorecard:
    check_is_fitted(model, "coef_")
    context = model._context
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
    return Scorecard(base, _threshold(context), context.classes, context.positive, terms, reader)


def _of_host_model(model: Any, reference: Any) -> Scorecard:
    host = host_of(model)
    booster = host.booster_of(model)
    record = host.read_record(booster)
    context = None if record is None else ModelContext.from_record(record)
    if context is not None and context.inputs.categories is not None and model is booster:
        model = host.classifier(booster, context.inputs.settings)
    return _of_booster(booster, model, context, reference)


def _of_booster(
    booster: Any, estimator: Any, context: ModelContext | None, reference: Any
) -> Scorecard:
    """Without a context, the card decides as the host's own classifier does."""
    inputs = Inputs() if context is None else context.inputs
    host, categories = host_of(booster), inputs.categories
    if categories is None and reference is not None:
        declared = host.declared_categories(host.classifier(booster, {}))
        categories = categories_of(as_frame(reference, bool(declared)), declared)
    ensemble = read_ensemble(booster, estimator, category_names(categories))
    reader = Reader(
        ensemble.n_features,
        inputs.columns or ensemble.names,
        {position: (values, False) for position, values in ensemble.categories.items()},
        ensemble.raw_categories,
        host.sparse_zeros_are_missing,
        inputs.sparse,
        # Our classifiers hand their host doubles.
        rounds_integers=ensemble.rounds_integers and inputs.categories is None,
    )
    context = context or ModelContext((0, 1), 1, Decision(host.own_cutoff(booster)), inputs)
    own_classes = tuple(np.array(getattr(estimator, "classes_", ()), ndmin=1).tolist())
    if inputs.categories is None and len(own_classes) == 2:  # No classifier of ours made it.
        context = replace(context, classes=own_classes)
    threshold = _threshold(context, ensemble.rounding)
    base, terms = tabulate(ensemble, reader.labels)
    blanks, typical = read_summary(inputs, ensemble)
    terms = [_as_in_training(term, blanks, typical) for term in terms]
    card = Scorecard(base, threshold, context.classes, context.positive, tuple(terms), reader)
    if not ensemble.ignores_weights or typical:
        return card
    # A tailored loss's Hessians differ by class, so they are no sign of weights.
    record = host.read_record(booster)
    is_plain = record is None or record_from_json(record).loss == BetaLoss.log_loss()
    return replace(card, _ignores_weights=is_plain)


def _as_in_training(term: Term, blanks: set[int] | None, typical: dict[int, float]) -> Term:
    """With what a classifier noted of its rows, and its booster does not store."""
    if blanks is not None and term.rows[-1].note is not None:
        term = term.with_note_on_blanks(None if term.position in blanks else UNTRAINED)
    return replace(term, typical=typical.get(term.position, term.typical))


def _threshold(context: ModelContext, rounding: float = 0.0) -> float | None:
    if context.decision.cutoff is None:
        return None
    margin = logit(context.decision.cutoff)
    if context.calibration is not None:
        margin = context.calibration.inverse(margin)
    # A budget's cutoff is the score of an unflagged row, which rounding must not flag.
    return float(margin) + (0.0 if context.decision.budget is None else rounding)


def _with_reference(
    card: Scorecard, reference: Any, y: ArrayLike | None, sample_weight: ArrayLike | None
) -> Scorecard:
    reader = replace(card._reader, booleans=boolean_columns(reference))
    columns = reader.read(reference)
    if not columns.n_rows:
        raise ValueError("reference has no rows. Pass rows that are typical, or leave it out.")
    weight = as_sample_weight(sample_weight, range(columns.n_rows))
    labels = reader.labels
    if reader.names is not None and (frame := as_frame(reference)) is not None:
        labels = list(map(str, frame.columns))  # LightGBM stores a name's spaces as underscores.
    terms = []
    for term in card._terms:
        column = columns.at(term.position)
        if term.rows[-1].note == PERHAPS_UNTRAINED and np.isnan(column).any():
            term = term.with_note_on_blanks(None)
        typical = float(np.average(term.points(column), weights=weight))
        terms.append(replace(term, name=labels[term.position], typical=typical))
    card = replace(card, _terms=tuple(terms), _reader=reader, _ignores_weights=False)
    if any(term.is_linear for term in terms):
        if y is not None:
            raise ValueError("A linear card has no bins to give positive rates for. Leave y out.")
        return card
    if y is None and card._known is not None:  # Its training rows tell more.
        return card
    return card._knowing(card._rows_known(columns, y, weight))


def _centred(card: Scorecard) -> Scorecard:
    base = card.base + sum(term.typical or 0.0 for term in card._terms)
    return replace(card, base=base, _terms=tuple(term.centred() for term in card._terms))
