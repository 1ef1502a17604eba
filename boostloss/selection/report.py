"""What a fit changed in the user's own model, and on what evidence."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from scipy.special import ndtri

from boostloss._rows import Rows
from boostloss.decisions.thresholds import Target
from boostloss.evaluation import CANNOT_TELL, compare_rows
from boostloss.losses.beta import BetaLoss
from boostloss.selection import constants
from boostloss.selection.aim import Outcome
from boostloss.selection.folds import Folds
from boostloss.selection.search import Choice
from boostloss.selection.settings import Settings
from boostloss.selection.trainer import Data, Model
from boostloss.selection.trials import Option, Trials


@dataclass(frozen=True, repr=False)
class FitReport:
    """A classifier's ``report_``. It prints what was changed, and on what evidence.

    The numbers are per validation row, in money if the classifier has costs. They are None if no
    loss competed with log-loss. For a frozen model they set the new decision against the model's
    own ``predict``, and are None if it has a target and no costs.

    Attributes
    ----------
    sentence : str
        The answer to "was tailoring worth it on my data?", and any other change, in words.
    tailored : bool
        Whether the model was trained on something other than plain log-loss.
    log_loss_cost : float or None
        The cost of the log-loss model, or of the frozen one as it was deployed.
    saving : float or None
        How much less the best other candidate cost. Higher is better.
    low, high : float or None
        A 95% interval for the saving, widened because the best of several was picked.
    """

    sentence: str
    tailored: bool
    log_loss_cost: float | None = None
    saving: float | None = None
    low: float | None = None
    high: float | None = None

    def __repr__(self) -> str:
        return self.sentence


def unmeasured(tailored: bool, why: str) -> FitReport:
    return FitReport(
        f"Whether tailoring is worth it here was not measured, because {why}.", tailored
    )


def report_without_search(settings: Settings) -> FitReport:
    if settings.competes:
        return unmeasured(False, "one class has too few rows, so log-loss was kept")
    tailored = settings.losses[0] != BetaLoss.log_loss()
    return unmeasured(tailored, "no other loss competed (as in loss=[your_loss] or 'auto')")


class Saving(NamedTuple):
    """How much less one model cost than another, per row, with a 95% interval."""

    baseline: float
    mean: float
    low: float
    high: float
    can_tell: bool

    @classmethod
    def of(cls, first: Rows, second: Rows, n_tried: int = 1) -> "Saving":
        """From rows with costs and forecasts. The second was the best of ``n_tried``."""
        baseline, result = compare_rows(first, second, None)
        # Bonferroni's correction makes the interval hold for whichever rival came first.
        widening = float(ndtri(1 - 0.025 / n_tried) / ndtri(0.975))
        mean = baseline - result.mean
        low = mean - widening * (result.high - result.difference)
        high = mean + widening * (result.difference - result.low)
        return cls(baseline, mean, low, high, result.verdict != CANNOT_TELL)

    def over(self, other: str) -> str:
        """In words that keep one direction: less is always a saving."""
        share = f" ({abs(self.mean / self.baseline):.1%})" if self.baseline > 0 else ""
        low, high = _amount(abs(self.low)), _amount(abs(self.high))
        if self.low >= 0:
            interval = f"{low} to {high} less"
        elif self.high <= 0:
            interval = f"{high} to {low} more"
        else:
            interval = f"from {low} more to {high} less"
        direction = "less" if self.mean >= 0 else "more"
        return (
            f"cost {_amount(abs(self.mean))} per row {direction} than {other}{share}; "
            f"with 95% confidence, {interval}"
        )


def on_units(cutoff: float | None, rows: Rows, target: Target | None = None) -> str:
    """What a cost counts, unless it is the user's own money."""
    if rows.costs is not None:
        return ""
    if target is not None:
        mistake = "false alarm" if target.kind == "min_recall" else "missed positive"
        return f"Each {mistake} costs 1 here, once the rows meet {target}."
    assert cutoff is not None
    return f"A false alarm costs {cutoff:.3g} here, and a miss {1 - cutoff:.3g}."


def _saving(trials: Trials[Model, Data], option: Option, over: Option, n_tried: int) -> Saving:
    n_folds = trials.n_folds(option, over)
    first, second = (trials.outcome(each, n_folds) for each in (over, option))
    saving = saving_between(first, second, trials, n_folds, n_tried)
    return saving._replace(baseline=trials.outcome(over, trials.n_folds(over)).cost)


def saving_between(
    first: Outcome, second: Outcome, trials: Trials[Model, Data], n_folds: int, n_tried: int = 1
) -> Saving:
    rows = trials.folds.validation_rows(n_folds)
    target = trials.aim.target
    priced = replace(rows, X=None, costs=trials.aim.priced(rows))
    forecasts = [each.forecast.round() if target else each.forecast for each in (first, second)]
    before, after = (replace(priced, prediction=each) for each in forecasts)
    saving = Saving.of(before, after, n_tried)
    # A target's price widens the interval as it should, but is no part of the cost.
    mean = first.cost - second.cost
    moved = mean - saving.mean
    return saving._replace(
        baseline=first.cost, mean=mean, low=saving.low + moved, high=saving.high + moved
    )


def report_on(trials: Trials[Model, Data], choice: Choice, settings: Settings) -> FitReport:
    where = "in validation" if trials.folds.share == 1 else "on a sample of the rows"
    if choice.rivals:
        report = _on_tailoring(trials, choice, where)
    else:
        report = report_without_search(replace(settings, competes=False))
        report = replace(report, tailored=choice.best.candidate.loss != BetaLoss.log_loss())
    changes = _on_other_changes(trials, choice, where)
    sentences = [report.sentence, changes]
    if choice.rivals or changes:
        sentences.append(on_units(trials.aim.cutoff, trials.folds.rows, trials.aim.target))
    sentences.append(on_drift(trials.folds))
    return replace(report, sentence=" ".join(filter(None, sentences)))


def on_drift(folds: Folds) -> str:
    if (drift := folds.drift) is None:
        return ""
    return (
        f"The share of positives drifts, from {drift.lowest:.1%} to {drift.highest:.1%} between "
        "parts of the data, so no validation can promise the cost of the next rows."
    )


def _on_tailoring(trials: Trials[Model, Data], choice: Choice, where: str) -> FitReport:
    rival, case = next(iter(choice.rivals.items()))
    saving = _saving(trials, rival, choice.baseline, len(choice.rivals))
    tailored = choice.best != choice.baseline
    if not saving.can_tell:
        kept = "a tailored loss was used" if tailored else "log-loss was kept"
        answer = f"There are too few rows of one class, or too few groups, to tell, and {kept}"
    elif tailored and saving.low > 0:
        answer = "Tailoring was worth it"
    elif tailored:
        answer = "Tailoring was used, but its gain is unproven"
    elif saving.low > 0:
        if case.lead.at_worst <= constants.EVIDENCE_AT_WORST:
            reason = "its lead does not hold on the latest rows, or at other base rates"
        elif case.is_clear:
            reason = "its lead does not hold on shuffled rows, and may be an accident of the drift"
        elif trials.n_folds(rival) < len(trials.folds):
            reason = "it fell behind on the folds so far at nearby cutoffs"
        else:
            reason = "its lead is too small for the risk of a change"
        answer = f"Tailoring looked better, but {reason}, so log-loss was kept"
    elif saving.high < 0:
        answer = "Tailoring did worse, so log-loss was kept"
    else:
        answer = "Tailoring was not clearly worth it, so log-loss was kept"
    sentence = f"{answer}: {where}, the best tailored model {saving.over('log-loss')}."
    return FitReport(sentence, tailored, saving.baseline, saving.mean, saving.low, saving.high)


def _on_other_changes(trials: Trials[Model, Data], choice: Choice, where: str) -> str:
    own, best = choice.own, choice.best
    changes = []
    if choice.rounds < own.rounds and not trials.trainer.patience:
        changes.append(f"{choice.rounds:,} rounds in place of your {own.rounds:,}")
    if best.candidate.learning_rate != own.candidate.learning_rate:
        rates = [each.candidate.learning_rate for each in (best, own)]
        changes.append("a learning rate of {:g} in place of {:g}".format(*rates))
    if not changes:
        return ""
    saving = _saving(trials, best, own, choice.n_variants + len(choice.rivals))
    unproven = "" if saving.low > 0 else ", whose gain is unproven"
    return (
        f"The model has {' and '.join(changes)}{unproven}: {where}, it "
        f"{saving.over('your own model')}."
    )


def _amount(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 999.5 else f"{value:.3g}"
