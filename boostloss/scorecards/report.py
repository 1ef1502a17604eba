"""A short card's report: what is on it, what its limits kept off, and what they cost."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace

import numpy as np
from scipy.special import expit

from boostloss.boosting.metric import metric
from boostloss.callers.stack import warn
from boostloss.data.checks import Floats
from boostloss.data.rows import Rows
from boostloss.decisions.costs import Costs
from boostloss.decisions.rule import Decision
from boostloss.hosts import default_estimator, host_of
from boostloss.hosts.protocols import Overrides
from boostloss.losses.beta import BetaLoss
from boostloss.scorecards.fitting.coding import USUAL_SHARE, Feature
from boostloss.scorecards.fitting.levels import Levels, Sample
from boostloss.scorecards.fitting.points import Shape
from boostloss.scorecards.fitting.proposals import FORBIDDEN, Penalty
from boostloss.scorecards.fitting.splits import SplitSearch, n_splits
from boostloss.scorecards.fitting.trainer import Binned, FittedCard
from boostloss.scorecards.table import PointsTable
from boostloss.selection.fit import FitResult
from boostloss.selection.report import FitReport, Saving, saving_between
from boostloss.selection.trainer import Candidate, Run
from boostloss.selection.trials import Option, Trials

# The limits are priced against trees that may combine any features. A high rate keeps them quick.
_YARDSTICK = {"n_estimators": 300, "learning_rate": 0.3, "num_leaves": 15, "max_bin": 63}
_PATIENCE = 4  # At that rate, trees that stop gaining for so many rounds seldom gain again.


@dataclass(frozen=True, repr=False)
class CardReport(FitReport):
    """A `FitReport` that also prices the limits. Its further numbers are None if not measured."""

    unconstrained_cost: float | None = None
    price: float | None = None  # How much more the card costs per validation row.
    price_low: float | None = None
    price_high: float | None = None


def card_report(card: PointsTable, result: FitResult[FittedCard, Binned]) -> CardReport:
    """Say what is on the card and what its limits cost, before the report on tailoring."""
    data = result.model.data
    if card.terms and card.figures:
        length = n_splits(data.sample, result.model.fit.splits)
        names = _listed([term.name for term in card.terms])
        splits = "1 split" if length == 1 else f"{length} splits"
        gini = card.figures.gini or 0
        opening = f"The card has {splits}, on {names}, and a Gini of {gini:.3f} in training."
    else:
        opening = "The card has only its base."
        warn(
            "No split within the limits clearly tells the classes apart, so the card has only its "
            "base, and gives every row the same decision. Check monotone and min_bin_share, or use "
            f"more rows: these are worth {data.sample.outcomes.count.sum():,.0f} of equal weight."
        )
    sentences = [opening, _on_limits(data, result.rows, result.decision)]
    # The last two levels are the unlisted categories and the missing values.
    if unnamed := [each.feature.name for each in data.sample.levels if each.share[-2] > 0.5]:
        sentences.append(f"Most values of {_listed(unnamed)} are too rare to get their own points.")
    if texts := [each.feature.name for each in data.sample.levels if each.feature.was_text]:
        sentences.append(
            f"The text in {_listed(texts)} was read as numbers. If it holds codes, such as "
            "postcodes, list the column in categorical_features."
        )
    report = CardReport(**asdict(replace(result.report, sentence=" ".join(sentences))))
    if result.trials is None:
        unpriced = "To price the limits against unconstrained trees, pass cv=3."
        return report.followed_by(unpriced, result.report.sentence)
    price = _price(result.trials, Option(result.candidate, result.rounds))
    priced = price.in_words("price of the limits, over unconstrained boosted trees")
    report = report.followed_by(priced, result.report.sentence)
    report = replace(report, unconstrained_cost=price.baseline, price=price.mean)
    return replace(report, price_low=price.low, price_high=price.high)


def _on_limits(data: Binned, rows: Rows, decision: Decision) -> str:
    """Say what each limit kept off, and what that costs if the card without the limit is right."""
    rows = replace(rows, X=None).take(rows.weight > 0)
    costs = rows.costs if decision.per_row else Costs.at(decision.cutoff or 0.5)
    assert costs is not None
    mistakes = Costs(costs.false_alarm, costs.miss)
    flagged = mistakes.act(expit(data.log_loss_fit.margin))
    sentences = []
    for limit, features, margin in _kept_off(data):
        chance = expit(margin)
        before = rows.mean(mistakes.incurred(chance, flagged))
        after = rows.mean(mistakes.incurred(chance, mistakes.act(chance)))
        share = (before - after) / (abs(before) or 1)
        worth = f"about {share:.1%}" if share >= 0.001 else "under 0.1%"
        sentences.append(
            f"{limit} kept off splits of {_listed(features)}, worth {worth} of the cost."
        )
    return " ".join(sentences) or "No limit kept anything off."


def _kept_off(data: Binned) -> Iterator[tuple[str, list[str], Floats]]:
    """Lift each limit alone, or double it if it is a length, and see what the log-loss card gains.

    Yield the limit, the features that would have had other splits, and the rows' freer margins.
    """
    sample = data.sample
    fit = data.log_loss_fit
    lengths = {"max_splits": n_splits(sample, fit.splits), "max_features": len(fit.splits)}
    cases = {
        f"{name}={length}": (sample.levels, replace(data.limits, **{name: 2 * length}))
        for name, length in lengths.items()
        if length == getattr(data.limits, name)
    }
    for name, lift in _LIFTS.items():
        lifted = [replace(each, feature=lift(each.feature)) for each in sample.levels]
        if [each.feature for each in lifted] != [each.feature for each in sample.levels]:
            cases[name] = lifted, data.limits

    for name, (levels, limits) in cases.items():
        search = SplitSearch(replace(sample, levels=levels), BetaLoss.log_loss(), limits)
        freer = search.improved(fit, rounds=1 if name in _LIFTS else 2, is_rough=True)
        if name in _LIFTS:
            gained = [k for k in freer.splits if _breaks(sample.levels[k], freer.shape(k))]
        else:
            gained = [k for k in freer.splits if k not in fit.splits]
        if name.startswith("max_splits"):
            free = [k for k in fit.splits if not levels[k].feature.given]
            gained += [k for k in free if len(freer.splits.get(k, ())) > len(fit.splits[k])]
        if gained:
            yield name, [levels[k].feature.name for k in gained], search.refitted(freer).margin


def _breaks(levels: Levels, shape: Shape | None) -> bool:
    is_usable = levels.can_split or levels.feature.given
    return not is_usable or Penalty(levels)(shape) > FORBIDDEN / 2


def _without_floor(feature: Feature) -> Feature:
    if feature.given:
        return feature
    return replace(feature, min_share=0, usual_share=min(feature.usual_share, USUAL_SHARE))


def _without_direction(feature: Feature) -> Feature:
    return replace(feature, direction=None) if feature.direction else feature


_LIFTS = {"min_bin_share": _without_floor, "monotone": _without_direction}


def _listed(names: Sequence[str]) -> str:
    *first, last = map(repr, names)
    return f"{', '.join(first)} and {last}" if first else last


def _price(trials: Trials[FittedCard, Binned], chosen: Option) -> Saving:
    """Return how much more the card costs than unconstrained trees, on the same folds."""
    n_folds = trials.n_folds(chosen)
    # It runs on one thread, as the rest of the fit does.
    estimator = default_estimator().set_params(**_YARDSTICK, n_jobs=1, force_col_wise=True)
    overrides = Overrides(seed=0, patience=_PATIENCE, tunes_learning_rate=False)
    trainer = host_of(estimator).trainer(estimator, trials.folds.rows, None, overrides)
    candidate = Candidate(BetaLoss.log_loss(), 0.0, trainer.learning_rate)
    margins = []
    for fold, trial in enumerate(trials.by_candidate[chosen.candidate][:n_folds]):
        parts = trials.folds.training(fold), trials.folds.validation(fold)
        training, validation = (_for_trees(each, trial.model.data.sample) for each in parts)
        data = trainer.data(training)
        run = Run.validated(trainer, candidate, data, validation, metric(candidate.loss))
        margins.append(trainer.margin(trainer.trial(data, run)[0], validation.X))
    unconstrained = trials.aim.evaluate(margins, trials.folds.validation_rows(n_folds))
    saving = saving_between(unconstrained, trials.evaluate(chosen, n_folds), trials, n_folds)
    return saving._replace(mean=-saving.mean, low=-saving.high, high=-saving.low)


def _for_trees(rows: Rows, sample: Sample) -> Rows:
    """Put categories in the order of their risk, and scale the weights to a mean of 1.

    LightGBM's limits on a leaf depend on the weights' scale, and a card's do not.
    """
    columns = [levels.of_code.take(rows.X[:, index]) for index, levels in enumerate(sample.levels)]
    weight = None if rows.sample_weight is None else rows.weight / rows.weight.mean()
    return replace(rows, X=np.array(columns or rows.X.T, np.float32).T, sample_weight=weight)
