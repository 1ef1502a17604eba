"""Join a booster's points with its classes, its threshold and the way in which it reads X."""

from dataclasses import replace

import numpy as np

from boostloss._features import FeaturesLike
from boostloss._training import ModelContext, record_from_json
from boostloss.additive.ensemble import category_names
from boostloss.additive.reading import read_ensemble
from boostloss.additive.summary import read_summary
from boostloss.decisions.rule import Decision
from boostloss.hosts import host_of
from boostloss.inputs import Inputs, as_frame, categories_of
from boostloss.losses.beta import BetaLoss
from boostloss.scorecards.card import Scorecard
from boostloss.scorecards.from_booster.tabulate import tabulate
from boostloss.scorecards.reader import Reader
from boostloss.scorecards.threshold import threshold_of


def card_of_host_model(model: object, reference: FeaturesLike) -> Scorecard:
    """Make the card of a host's own booster or estimator, with the record that it may hold."""
    host = host_of(model)
    booster = host.booster_of(model)
    record = host.read_record(booster)
    context = None if record is None else ModelContext.from_record(record)
    if context is not None and context.inputs.categories is not None and model is booster:
        model = host.classifier(booster, context.inputs.settings)
    return card_of_booster(booster, model, context, reference)


def card_of_booster(
    booster: object, estimator: object, context: ModelContext | None, reference: FeaturesLike
) -> Scorecard:
    """Make a booster's card. Without a context, it decides as the host's own classifier does.

    ``reference`` supplies the names of categories, if the context does not list them.
    """
    host, inputs = host_of(booster), Inputs() if context is None else context.inputs
    categories = inputs.categories
    is_ours = categories is not None  # Only the classifiers of boostloss list the categories.
    if not is_ours and reference is not None:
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
        # Our classifiers convert integers to doubles before the host sees them.
        rounds_integers=ensemble.rounds_integers and not is_ours,
    )
    context = context or ModelContext((0, 1), 1, Decision(host.own_cutoff(booster)), inputs)
    host_classes = tuple(np.array(getattr(estimator, "classes_", ()), ndmin=1).tolist())
    classes = host_classes if len(host_classes) == 2 and not is_ours else context.classes
    had_missing, typical = read_summary(inputs, ensemble)
    base, terms = tabulate(ensemble, reader.labels, had_missing, typical)
    threshold = threshold_of(context, ensemble.rounding)
    card = Scorecard(base, threshold, classes, context.positive, terms, reader)
    if not ensemble.ignores_weights or typical:
        return card
    # A tailored loss's Hessians differ by class, so they are no sign of sample weights.
    record = host.read_record(booster)
    is_log_loss = record is None or record_from_json(record).loss == BetaLoss.log_loss()
    return replace(card, ignores_weights=is_log_loss)
