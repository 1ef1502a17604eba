"""What a fit changed in the user's own model, and on what evidence."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from scipy.special import logit, ndtri

from boostloss.data.rows import Rows
from boostloss.decisions.calibration import Calibration
from boostloss.decisions.rule import Decision
from boostloss.evaluation.comparison import compare_rows
from boostloss.evaluation.report import CANNOT_TELL
from boostloss.selection.aim import Evaluation
from boostloss.selection.folds import Folds
from boostloss.selection.search import Choice
from boostloss.selection.trainer import Data, Model
from boostloss.selection.trials import Option, Trials

NO_CONTEST = "no other loss competed (as in loss=[your_loss] or 'auto')"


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

    def followed_by(self, *sentences: str) -> Self:
        """Return the same report with these sentences added.

        Parameters
        ----------
        *sentences : str
            Those that are empty are left out.

        Returns
        -------
        FitReport
            A copy with the longer text.
        """
        return replace(self, sentence=" ".join(filter(None, [self.sentence, *sentences])))


def unmeasured(tailored: bool, why: str) -> FitReport:
    """Return the report of a fit that measured no saving. ``why`` completes "because ..."."""
    loss = "a tailored loss" if tailored else "log-loss"
    return FitReport(f"Trained with {loss}. No saving was measured, because {why}.", tailored)


class Saving(NamedTuple):
    """How much less one model cost than another, per row, with a 95% interval."""

    baseline: float
    mean: float
    low: float
    high: float
    can_tell: bool

    @classmethod
    def of(cls, first: Rows, second: Rows, n_tried: int = 1) -> "Saving":
        """Compare two forecasts of rows with costs. The second was the best of ``n_tried``."""
        baseline, result = compare_rows(first, second, None)
        # Bonferroni's correction makes the interval hold for whichever challenger came first.
        widening = float(ndtri(1 - 0.025 / n_tried) / ndtri(0.975))
        mean = baseline - result.mean
        low = mean - widening * (result.high - result.difference)
        high = mean + widening * (result.difference - result.low)
        return cls(baseline, mean, low, high, result.verdict != CANNOT_TELL)

    def in_words(self, what: str) -> str:
        """Describe the saving in percent of the baseline's cost, or per row if that is zero."""
        if not self.can_tell:
            return f"There are too few rows of one class, or groups, to estimate the {what}."
        mean, low, high = (
            f"{each / abs(self.baseline):z.1%}" if self.baseline else f"{each:z.3g} per row"
            for each in (self.mean, self.low, self.high)
        )
        return f"Estimated {what}: {mean} (95% interval: {low} to {high})."


def on_calibration(calibration: Calibration | None, decision: Decision) -> str:
    if calibration is None:
        return ""
    if decision.target is not None or decision.cutoff is None:
        return "The probabilities were calibrated."
    if calibration.moves(float(logit(decision.cutoff))):
        return "The probabilities were calibrated, which changed the rows that are flagged."
    return "The probabilities were calibrated, which changed no decision."


def _saving(trials: Trials[Model, Data], option: Option, over: Option, n_tried: int) -> Saving:
    n_folds = trials.n_folds(option, over)
    first, second = (trials.evaluate(each, n_folds) for each in (over, option))
    saving = saving_between(first, second, trials, n_folds, n_tried)
    return saving._replace(baseline=trials.evaluate(over, trials.n_folds(over)).cost)


def saving_between(
    first: Evaluation,
    second: Evaluation,
    trials: Trials[Model, Data],
    n_folds: int,
    n_tried: int = 1,
) -> Saving:
    """Return how much less the second model cost than the first, on the first ``n_folds`` folds."""
    rows = trials.folds.validation_rows(n_folds)
    target = trials.aim.target
    rows = replace(rows, X=None, costs=trials.aim.with_shadow_price(rows))
    forecasts = [each.forecast.round() if target else each.forecast for each in (first, second)]
    before, after = (replace(rows, prediction=each) for each in forecasts)
    saving = Saving.of(before, after, n_tried)
    # A target's shadow price widens the interval as it should, but is no part of the cost.
    mean = first.cost - second.cost
    moved = mean - saving.mean
    return saving._replace(
        baseline=first.cost, mean=mean, low=saving.low + moved, high=saving.high + moved
    )


def report_on(trials: Trials[Model, Data], choice: Choice) -> FitReport:
    """Return the report of a search: whether tailoring won, what else changed, and any drift."""
    if choice.challengers:
        report = _on_tailoring(trials, choice)
    else:
        report = unmeasured(choice.best.candidate.is_tailored, NO_CONTEST)
    report = report.followed_by(_on_other_changes(trials, choice))
    if trials.folds.sample_share < 1:
        report = report.followed_by("The losses were compared on a sample of the rows.")
    return report.followed_by(on_drift(trials.folds))


def on_drift(folds: Folds) -> str:
    if folds.drift is None:
        return ""
    lowest, highest = folds.drift
    return (
        f"The share of positives drifts, from {lowest:.1%} to {highest:.1%} between "
        "parts of the data, so no validation can promise the cost of the next rows."
    )


def _on_tailoring(trials: Trials[Model, Data], choice: Choice) -> FitReport:
    saving = _saving(trials, choice.challengers[0], choice.baseline, len(choice.challengers))
    tailored = choice.best != choice.baseline
    if tailored:
        sentence = f"Trained with a tailored loss. {saving.in_words('saving over log-loss')}"
    else:
        sentence = f"Kept log-loss. {saving.in_words('saving of the best tailored loss')}"
    if saving.can_tell and saving.low > 0 and not tailored:
        where = "nearby cutoffs, or on other rows" if trials.folds.may_drift else "nearby cutoffs"
        sentence += f" That saving did not clearly hold at {where}."
    return FitReport(sentence, tailored, saving.baseline, saving.mean, saving.low, saving.high)


def _on_other_changes(trials: Trials[Model, Data], choice: Choice) -> str:
    requested = choice.requested
    best = choice.best
    changes = []
    if choice.rounds < requested.rounds and not trials.trainer.patience:
        changes.append(f"Kept {choice.rounds:,} of your {requested.rounds:,} trees.")
    if best.candidate.learning_rate != requested.candidate.learning_rate:
        rates = [each.candidate.learning_rate for each in (best, requested)]
        changes.append("Used a learning rate of {:g} in place of {:g}.".format(*rates))
    if not changes:
        return ""
    saving = _saving(trials, best, requested, choice.n_variants + len(choice.challengers))
    return " ".join([*changes, saving.in_words("saving over your own model")])
