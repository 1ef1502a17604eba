"""Make the card of an additive booster of XGBoost, LightGBM or CatBoost."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from boostloss.additive.ensemble import Ensemble, FeatureTrees, Leaf, category_names, read_ensemble
from boostloss.additive.summary import Summary, read_summary, single_codes
from boostloss.data.checks import Category, FeaturesLike, Floats
from boostloss.data.columns import as_frame, categories_of
from boostloss.data.inputs import Inputs
from boostloss.decisions.rule import Decision
from boostloss.hosts import host_of
from boostloss.hosts.record import ModelContext, record_from_json
from boostloss.losses.base import ActionsLoss
from boostloss.losses.beta import BetaLoss
from boostloss.scorecards.bins import (
    FEWEST_COMMON,
    PERHAPS_UNTRAINED,
    PERSONAL,
    UNTRAINED,
    Bin,
    Term,
    direction,
    trend_of,
)
from boostloss.scorecards.card import Scorecard
from boostloss.scorecards.decision import with_calibration, with_decision
from boostloss.scorecards.reader import Reader
from boostloss.scorecards.table import with_listed_categories

_UNLISTED_CODE = 2.0**40  # No split lists this code, so it gets the points of any other category.
_ENOUGH_ROWS = 500  # A smaller reference cannot show which categories are rare.


def card_of_booster(
    estimator: object, context: ModelContext | None, reference: FeaturesLike
) -> Scorecard:
    """Make the card of a host's booster or estimator.

    Without a context or a stored record, it decides as the host's classifier does. ``reference``
    supplies the names of categories, if the context does not list them.
    """
    host = host_of(estimator)
    booster = host.booster_of(estimator)
    record = host.read_record(booster)
    if context is None and record is not None:
        context = ModelContext.from_record(record)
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
    loss = BetaLoss.log_loss() if record is None else record_from_json(record).loss
    # A tailored loss's Hessians differ by class, so they are no sign of sample weights.
    is_weighted = ensemble.ignores_weights and loss == BetaLoss.log_loss()
    has_means = ensemble.counts_rows and not is_weighted
    base, terms = _tabulated(ensemble, reader, summary, has_means=has_means)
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


def _tabulated(
    ensemble: Ensemble, reader: Reader, summary: Summary, *, has_means: bool
) -> tuple[float, tuple[Term, ...]]:
    """Return the base points, and a term for each feature that a tree splits on.

    The summary is more exact than what the trees show of the training rows. Unless they
    ``has_means``, their leaves' weights only serve to centre the points.
    """
    is_certain = ensemble.records_missing or summary.had_missing is not None
    untrained = UNTRAINED if is_certain else PERHAPS_UNTRAINED
    leaves = (tree.value for tree in ensemble.trees if isinstance(tree, Leaf))
    base = sum(leaves, ensemble.intercept)
    terms = []
    single = ensemble.rare if summary.single is None else summary.single
    for position, trees in ensemble.by_feature().items():
        saw_missing = any(branch.saw_missing for branch in trees.branches)
        note = None if saw_missing or position in (summary.had_missing or ()) else untrained
        missing = Bin("missing", "missing", trees.points([math.nan]).item(), note=note)
        if (names := ensemble.categories.get(position)) is not None:
            personal = set(single.get(position, ()))
            bins, trend = _named_bins_and_trend(trees, names, personal, missing.points)
        else:
            bins, trend = _ranges_and_trend(trees) if trees.bounds else (_code_bins(trees), None)
        mean = summary.typical.get(position, trees.mean())
        constraint = direction(ensemble.constraints.get(position, 0))
        term = Term(position, reader.label(position), (*bins, missing), mean, trend, constraint)
        is_typical = has_means or position in summary.typical
        terms.append(replace(term.centred(), typical=0.0 if is_typical else None))
        base += mean
    return base, tuple(terms)


def _named_bins_and_trend(
    trees: FeatureTrees, names: list[Category], single: set[int], unseen: float
) -> tuple[list[Bin], str | None]:
    """Make the bins of categories with names. ``single`` holds the codes of those of one row.

    Those are not listed if they score as an ``unseen`` category does.
    """
    points = trees.points(range(len(names)))
    trend = trend_of(points) if trees.bounds else None  # Only ordered categories are split by size.
    pooled = single.intersection(np.flatnonzero(points == unseen).tolist())
    bins = []
    for is_single in (False, True):
        codes = [k for k in range(len(names)) if k not in pooled and (k in single) == is_single]
        for each in _category_bins(codes, [names[code] for code in codes], points[codes]):
            personal = replace(each, value="rare categories", note=PERSONAL)
            bins.append(personal if is_single else each)
    note = None if len(pooled) >= FEWEST_COMMON else UNTRAINED
    return [*bins, Bin("other", "any other", unseen, note=note)], trend


def _ranges_and_trend(trees: FeatureTrees) -> tuple[list[Bin], str | None]:
    """Merge neighbouring ranges with equal points. Values that count as missing have no trend."""
    ends = trees.range_ends()
    highs = np.array([end.last for end in ends])
    points = trees.points(highs)
    kept = np.flatnonzero(np.append(points[:-1] != points[1:], True))
    is_number = np.ones(len(ends), dtype=bool)
    for below, last in trees.missing_ranges:
        is_number &= (highs <= below.last) | (highs > last.last)
    bins = Bin.of_ranges([ends[index] for index in kept], points[kept].tolist())
    return bins, trend_of(points[is_number])


def _code_bins(trees: FeatureTrees) -> list[Bin]:
    """Make the bins for categories that were given to the host as whole numbers."""
    tests = [branch.test for branch in trees.branches]
    listed = {code for test in tests if isinstance(test, frozenset) for code in test}
    for below, last in trees.missing_ranges:
        if math.isfinite(last.last) and math.floor(last.last) > below.last:
            listed.add(math.floor(last.last))
    codes = sorted(listed)
    other = Bin("other", "any other", trees.points([_UNLISTED_CODE]).item())
    return [*_category_bins(codes, codes, trees.points(codes)), other]


def _category_bins(codes: Sequence[int], names: Sequence[Category], points: Floats) -> list[Bin]:
    """Make one bin for each group of categories that have equal points."""
    groups: dict[float, dict[int, Category]] = defaultdict(dict)
    for code, name, number in zip(codes, names, points.tolist(), strict=True):
        groups[number][code] = name
    return [Bin.of_group(group, number) for number, group in groups.items()]
