"""Whether tailoring was worth it, from the validation rows of one fit."""

import warnings
from dataclasses import dataclass
from typing import Any

from scipy.special import expit, ndtri

from boostloss._rows import Rows
from boostloss._validation import Floats
from boostloss.evaluation.comparison import compare
from boostloss.evaluation.report import CANNOT_TELL
from boostloss.hosts.protocols import Data, Model
from boostloss.losses.beta import BetaLoss
from boostloss.selection import Choice, Request, Trials


@dataclass(frozen=True, repr=False)
class FitReport:
    """A `TailoredClassifier`'s ``report_``. It prints as one sentence.

    The numbers are per validation row, in money if the classifier has costs. They are None if no
    loss competed with log-loss.

    Attributes
    ----------
    sentence : str
        The answer to "was tailoring worth it on my data?".
    tailored : bool
        Whether the model was trained on something other than plain log-loss.
    log_loss_cost : float or None
        The cost of the log-loss model.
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


def report_on(outcome: tuple[Trials[Model, Data], Choice] | None, request: Request) -> FitReport:
    if outcome is None and request.competes:
        return unmeasured(False, "one class has too few rows, so log-loss was kept")
    if outcome is None or not outcome[1].rivals:
        tailored = request.losses[0] != BetaLoss.log_loss()
        return unmeasured(tailored, "no other loss competed (as in loss=[your_loss] or 'auto')")
    trials, choice = outcome
    n_folds = trials.shared_folds(choice.default, choice.rivals[0])
    rows = trials.folds.validation_rows(slice(n_folds))
    if rows.costs is not None:
        costs, unit = rows.costs.by_name(), ""
    elif trials.budget is not None:
        costs, unit = {}, " missed positives"
    else:
        costs, unit = trials.aim.costs(rows).by_name(), " (a false alarm and a miss adding up to 1)"
    return _measured(
        rows,
        expit(trials.margins(choice.default, n_folds)),
        expit(trials.margins(choice.rivals[0], n_folds)),
        {**costs, "budget": trials.budget},
        unit=unit,
        where="in validation" if trials.folds.share == 1 else "on a sample of the rows",
        n_rivals=len(choice.rivals),
        tailored=choice.candidate != choice.default,
    )


def _measured(
    rows: Rows,
    log_loss: Floats,
    rival: Floats,
    measure: dict[str, Any],
    *,
    unit: str,
    where: str,
    n_rivals: int,
    tailored: bool,
) -> FitReport:
    """From two candidates' probabilities. ``measure`` holds the costs and budget for `compare`."""
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # The sentence tells.
        report = compare(
            rows.y,
            {"log-loss": log_loss, "rival": rival},
            sample_weight=rows.sample_weight,
            groups=rows.groups,
            **measure,
        )
    result, baseline = report["rival"], report["log-loss"].mean
    # Bonferroni's correction makes the interval hold for whichever rival came first.
    widening = float(ndtri(1 - 0.025 / n_rivals) / ndtri(0.975))
    saving = baseline - result.mean
    low = saving - widening * (result.high - result.difference)
    high = saving + widening * (result.difference - result.low)

    if result.verdict == CANNOT_TELL:
        answer = "There are too few rows of one class, or too few groups, to tell"
    elif not tailored:
        answer = "Tailoring was not clearly worth it, so log-loss was kept"
    else:
        answer = (
            "Tailoring was worth it" if low > 0 else "Tailoring was used, but its gain is unproven"
        )
    share = f" ({abs(saving / baseline):.1%})" if baseline > 0 else ""
    sentence = (
        f"{answer}: {where}, the best tailored model cost {_amount(abs(saving))}{unit} per "
        f"row {'less' if saving >= 0 else 'more'} than log-loss{share}, and with 95% confidence "
        f"it saves between {_amount(low)} and {_amount(high)}."
    )
    return FitReport(sentence, tailored, baseline, saving, low, high)


def _amount(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 999.5 else f"{value:.3g}"
