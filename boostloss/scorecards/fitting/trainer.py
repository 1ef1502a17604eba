"""Train short cards for the search that also chooses the loss of boosted trees."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import narwhals as nw
import numpy as np
from numpy.typing import NDArray
from scipy.special import logit

from boostloss.boosting.derivatives import blended
from boostloss.data.checks import Category, Features, Floats
from boostloss.data.columns import Frame, factorized
from boostloss.data.rows import Rows
from boostloss.losses.beta import BetaLoss
from boostloss.scorecards.bins import NEUTRAL, Bin, Term, direction, sums_by, trend_of
from boostloss.scorecards.fitting.coding import Coding, Feature
from boostloss.scorecards.fitting.features import coded_features
from boostloss.scorecards.fitting.levels import Levels, Outcomes, Sample
from boostloss.scorecards.fitting.points import PointsFit
from boostloss.scorecards.fitting.splits import Limits, SplitSearch, n_splits
from boostloss.scorecards.known import as_counts
from boostloss.selection.trainer import Run, Trainer

_DISTINCT = 0.8  # If this share of the rows is distinct, repeats among them do not matter.
_FEWEST_PATTERNS = 200  # Fewer distinct rows may each have one outcome without being copies.
_MOST_UNEVEN = 10  # Oversampling copies no row so many times as often as the usual one.
_MIXED = 0.02  # So many of the rarer class's rows may have a twin of the other by chance.
_HASH_FACTOR = 6364136223846793005  # Products with it wrap around, and so scatter the rows.


@dataclass(eq=False)
class Binned:
    sample: Sample
    by_costs: Outcomes  # These are the sample's outcomes, with any weights and offsets for costs.
    limits: Limits

    @cached_property
    def log_loss_fit(self) -> PointsFit:
        """Every loss starts from this fit, as a narrow one has no gradient far from its cutoff."""
        return SplitSearch(self.sample, BetaLoss.log_loss(), self.limits).from_scratch()


@dataclass(frozen=True, eq=False)
class FittedCard:
    base: float
    fit: PointsFit
    data: Binned


@dataclass(frozen=True)
class CardTrainer(Trainer[FittedCard, Binned]):
    """In place of X, its rows hold each coding's codes, and then the number of their copies."""

    codings: Sequence[Coding]
    limits: Limits
    is_table: bool  # Whether the sample weights count real rows.

    is_boosted = False

    @classmethod
    def for_table(
        cls, table: Frame | Features, rows: Rows, features: list[Feature], limits: Limits
    ) -> tuple[Self, Rows]:
        """Return a trainer for these features, and the rows with their codes as X."""
        copies = _repeats_in(table, rows.y, rows.weight)
        frequency = rows.weight if copies is None else np.sign(rows.weight) / copies
        codings, codes = coded_features(table, rows, frequency, features, limits.max_features)
        codes.append(np.ones(len(rows), np.uint8) if copies is None else copies)
        matrix = np.array(codes, np.min_scalar_type(max(each.max() for each in codes))).T
        return cls(codings, limits, is_table=copies is None), replace(rows, X=matrix)

    def data(self, rows: Rows, reference: Binned | None = None) -> Binned:
        rows = rows if rows.weight.all() else rows.take(rows.weight > 0)
        frequency = self.frequency(rows)
        count = as_counts(rows.weight, rows.y, frequency)
        by_costs = outcomes = Outcomes(rows.y, frequency, count, count)
        if rows.importance is not None:
            offset = 0.0 if rows.offset is None else rows.offset
            by_costs = replace(outcomes, weight=count * rows.importance, offset=offset)
        levels = [Levels.of(each, rows.X[:, k], outcomes) for k, each in enumerate(self.codings)]
        rarer_class = float(sums_by(rows.y.astype(np.intp), frequency, 2).min())
        return Binned(Sample(levels, outcomes, rarer_class), by_costs, self.limits)

    def frequency(self, rows: Rows) -> Floats:
        """Return how many real rows each row stands for."""
        return rows.weight if self.is_table else np.asarray(1 / rows.X[:, -1])

    def trial(self, data: Binned, run: Run[Binned]) -> tuple[FittedCard, int]:
        candidate = run.candidate
        fit = data.log_loss_fit
        if candidate.loss == BetaLoss.log_loss() or not fit.splits:
            return FittedCard(fit.base, fit, data), self.rounds
        intercept = 0.0 if candidate.base_score is None else float(logit(candidate.base_score))
        # Few rows lie near the cutoff, so they may move the splits but do not set their number.
        limits = replace(self.limits, max_splits=n_splits(data.sample, fit.splits))
        loss = blended(candidate.loss, candidate.blend)
        sample = replace(data.sample, outcomes=data.by_costs)
        search = SplitSearch(sample, loss, limits, counts_length=False)
        fit = search.tailored(replace(fit, base=fit.base - intercept))
        return FittedCard(fit.base + intercept, fit, data), self.rounds

    def final(self, data: Binned, run: Run[Binned]) -> tuple[FittedCard, int]:
        model, rounds = self.trial(data, run)
        for index, each in enumerate(data.sample.levels):
            if each.feature.is_forced and index not in model.fit.splits:
                raise ValueError(
                    f"bins puts {each.feature.name!r} on the card, but min_bin_share and monotone "
                    "allow no split of it. Loosen them, or give its bins."
                )
        return model, rounds

    def margin(self, model: FittedCard, X: Features, rounds: int | None = None) -> Floats:
        margin = np.full(len(X), model.base)
        for index, points in model.fit.points.items():
            margin += points[model.data.sample.levels[index].of_code].take(X[:, index])
        return margin

    def term(self, model: FittedCard, index: int) -> tuple[Term, NDArray[np.uint8]]:
        """Return the term of a feature on the card, and the index of each code's bin in it."""
        coding = self.codings[index]
        feature = coding.feature
        levels = model.data.sample.levels[index]
        points = model.fit.points[index][levels.of_code]
        ordinary = levels.of_code[: coding.n_ordinary]
        if feature.given:
            bins = list(feature.given)
            places = np.arange(coding.n_ordinary)
        else:
            # Rare categories that joined the unlisted ones come after the last cut.
            cuts = model.fit.splits[index]
            places = np.searchsorted([*cuts, levels.n_ordered], ordinary, side="right")
            bins = _ordinary_bins(coding, cuts, places)
        note = None if levels.is_learnt else NEUTRAL
        bins = [
            replace(each, points=float(points[np.argmax(places == place)]), note=note)
            for place, each in enumerate(bins)
        ]
        trend = trend_of(np.array([each.points for each in bins])) if feature.is_ordered else None

        special = zip(feature.special_values, feature.special_codes, strict=True)
        outside = [Bin.of_code(*each, is_numeric=feature.categories is None) for each in special]
        outside += [Bin("other", "any other", 0.0), Bin("missing", "missing", 0.0)]
        for code, each in enumerate(outside, coding.n_ordinary):
            places = np.append(places, len(bins))
            if each.kind != "other" or feature.categories is not None:
                note = None if levels.spread[levels.of_code[code]] else NEUTRAL
                bins.append(replace(each, points=float(points[code]), note=note))
        places[levels.of_code == levels.of_code[coding.other]] = places[coding.other]
        constraint = direction(feature.direction or 0)
        term = Term(feature.position, feature.name, tuple(bins), 0.0, trend, constraint)
        return term, places.astype(np.uint8)


def _repeats_in(table: Frame | Features, y: Floats, weight: Floats) -> NDArray[np.intp] | None:
    """Count the copies of each row, as after oversampling. Return None for a frequency table.

    Rows that are alike by chance often differ in outcome, and copies never do. In a frequency
    table no row repeats another, although most have a twin with the other outcome.
    """
    columns: Iterable[NDArray[np.intp]]
    if isinstance(table, nw.DataFrame):
        columns = (factorized(column)[0] for column in table.iter_columns())
    else:
        columns = (np.unique(column, return_inverse=True)[1] for column in table.T)
    ones = np.ones(len(y), np.intp)
    most = _DISTINCT * len(y)
    key = np.zeros(len(y), np.int64)
    for codes in columns:
        if codes.max() > most:
            return ones
        key = key * _HASH_FACTOR + codes
    patterns = np.unique(key, return_inverse=True)[1]  # Rows with equal features share a pattern.
    n_patterns = patterns.max() + 1
    with_class = 2 * patterns + y.astype(np.intp)
    sizes = np.bincount(with_class)
    if sizes.max() == 1:
        return None if n_patterns <= min(most, weight.sum()) else ones
    # One very common pattern, such as a row of zeros, is no sign of copying.
    by_class = [each[each > 0] for each in (sizes[::2], sizes[1::2])]
    is_even = all(each.max() <= _MOST_UNEVEN * np.median(each) for each in by_class)
    n_mixed = np.count_nonzero(sizes) - n_patterns
    is_pure = n_mixed <= _MIXED * min(map(len, by_class))
    are_copies = _FEWEST_PATTERNS <= n_patterns <= most and is_even and is_pure
    return sizes[with_class] if are_copies else ones


def _ordinary_bins(coding: Coding, cuts: tuple[int, ...], places: NDArray[np.intp]) -> list[Bin]:
    """Make the bins, as yet without points, of the ranges or groups that these cuts leave."""
    if (names := coding.feature.categories) is None:
        return Bin.of_edges(coding.edges[cut - 1].item() for cut in cuts)
    groups: list[dict[int, Category]] = [{} for _ in range(len(cuts) + 1)]
    for category, code in enumerate(coding.by_category.tolist()):
        if code < coding.n_ordinary and places[code] < len(groups):
            groups[places[code]][category] = names[category]
    return [Bin.of_group(group) for group in groups if group]
