"""Join a booster's points with its classes, its threshold and the way in which it reads X."""

from dataclasses import replace

import numpy as np

from boostloss.additive.ensemble import Ensemble, category_names
from boostloss.additive.reading import read_ensemble
from boostloss.additive.summary import read_summary, single_codes
from boostloss.data.checks import FeaturesLike
from boostloss.data.columns import as_frame, categories_of
from boostloss.data.inputs import Inputs
from boostloss.decisions.rule import Decision
from boostloss.hosts import host_of
from boostloss.hosts.record import ModelContext, record_from_json
from boostloss.losses.base import ActionsLoss
from boostloss.losses.beta import BetaLoss
from boostloss.scorecards.bins import Term
from boostloss.scorecards.card import Scorecard
from boostloss.scorecards.decision import with_decision
from boostloss.scorecards.from_booster.tabulate import tabulate
from boostloss.scorecards.reader import Reader
from boostloss.scorecards.scaling import with_calibration
from boostloss.scorecards.table import with_listed_categories

_ENOUGH_ROWS = 500  # A smaller reference cannot show which categories are rare.


def card_of_host_model(model: object, reference: FeaturesLike) -> Scorecard:
    """Make the card of a host's booster or estimator, with the record that it may hold."""
    host = host_of(model)
    booster = host.booster_of(model)
    record = host.read_record(booster)
    context = None if record is None else ModelContext.from_record(record)
    return card_of_booster(booster, model, context, reference)


def card_of_booster(
    booster: object, estimator: object, context: ModelContext | None, reference: FeaturesLike
) -> Scorecard:
    """Make a booster's card. Without a context, it decides as the host's classifier does.

    ``estimator`` holds the settings that the booster does not, unless the context has them.
    ``reference`` supplies the names of categories, if the context does not list them.
    """
    host = host_of(booster)
    inputs = Inputs() if context is None else context.inputs
    categories = inputs.categories
    # Only boostloss's own classifiers record these two.
    is_ours = categories is not None or inputs.sparse is not None
    if categories is None and reference is not None:
        declared = host.declared_categories(host.classifier(booster, {}))
        categories = categories_of(as_frame(reference, bool(declared)), declared)
    host_classes = tuple(np.array(getattr(estimator, "classes_", ()), ndmin=1).tolist())
    if estimator is booster:
        estimator = host.classifier(booster, inputs.settings)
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
    classes = host_classes if len(host_classes) == 2 and not is_ours else context.classes
    summary = read_summary(inputs, ensemble)
    if summary.single is None and reference is not None:
        summary = summary._replace(single=_single_categories(reader, ensemble, reference))
    record = host.read_record(booster)
    loss = BetaLoss.log_loss() if record is None else record_from_json(record).loss
    # A tailored loss's Hessians differ by class, so they are no sign of sample weights.
    is_weighted = ensemble.ignores_weights and loss == BetaLoss.log_loss()
    has_means = ensemble.counts_rows and not is_weighted
    base, terms = tabulate(ensemble, reader, summary, has_means=has_means)
    card = Scorecard(base, None, classes, context.positive, terms, reader)
    card = with_decision(with_listed_categories(card), context, ensemble.rounding)
    if context.calibration is not None:
        return with_calibration(card, context.calibration)
    # A loss for several actions has a peak at each of their cutoffs, so its odds hold at those.
    is_narrow = loss != BetaLoss.log_loss() and not isinstance(loss, ActionsLoss)
    return replace(card, needs_outcomes=is_narrow)


def _single_categories(
    reader: Reader, ensemble: Ensemble, reference: FeaturesLike
) -> dict[int, list[int]] | None:
    columns = reader.read(reference)
    if columns.n_rows < _ENOUGH_ROWS:
        return None
    single = {}
    for position in ensemble.by_feature().keys() & reader.categories.keys():
        codes = columns.of(Term(position, reader.label(position), (), None))
        single[position] = single_codes(codes, len(reader.categories[position][0]))
    return single
