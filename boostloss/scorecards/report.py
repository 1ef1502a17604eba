"""What a short card's limits cost, measured against boosted trees on the same validation rows."""

from dataclasses import asdict, dataclass, replace

from boostloss._rows import Rows
from boostloss._validation import Floats
from boostloss.boosting.metric import metric
from boostloss.hosts import default_estimator, host_of
from boostloss.hosts.protocols import Overrides
from boostloss.losses.beta import BetaLoss
from boostloss.selection.folds import Folds
from boostloss.selection.report import FitReport, saving_between
from boostloss.selection.trainer import Candidate, Data, Model, Run
from boostloss.selection.trials import Option, Trials

# A quick yardstick: trees that may combine any features, with a high rate and early stopping.
_YARDSTICK = {"n_estimators": 300, "learning_rate": 0.15, "num_leaves": 15, "max_bin": 63}
_PATIENCE = 10


@dataclass(frozen=True, repr=False)
class CardReport(FitReport):
    """A `FitReport` that also prices the limits. Its further numbers are None if not measured."""

    unconstrained_cost: float | None = None
    price: float | None = None  # How much more the card costs per validation row.
    price_low: float | None = None
    price_high: float | None = None


def _extended(report: FitReport, sentence: str) -> CardReport:
    return replace(CardReport(**asdict(report)), sentence=f"{report.sentence} {sentence}")


def unpriced(report: FitReport) -> CardReport:
    return _extended(
        report, "Nothing was validated, so the price of the limits is not known; cv=4 measures it."
    )


def priced(report: FitReport, trials: Trials[Model, Data], chosen: Option) -> CardReport:
    n_folds = trials.n_folds(chosen)
    margins = _unconstrained_margins(trials.folds, n_folds)
    unconstrained = trials.aim.evaluate(margins, trials.folds.validation_rows(n_folds))
    saving = saving_between(unconstrained, trials.evaluate(chosen, n_folds), trials, n_folds)
    price = saving._replace(mean=-saving.mean, low=-saving.high, high=-saving.low)
    sentence = price.in_words("price of the limits, over unconstrained boosted trees")
    return replace(
        _extended(report, sentence),
        unconstrained_cost=saving.baseline,
        price=-saving.mean,
        price_low=-saving.high,
        price_high=-saving.low,
    )


def _unconstrained_margins(folds: Folds, n_folds: int) -> list[Floats]:
    if hasattr(X := folds.rows.X, "columns"):  # LightGBM refuses names with commas or quotes.
        plain = X.set_axis([f"x{position}" for position in range(X.shape[1])], axis=1)
        folds = replace(folds, rows=replace(folds.rows, X=plain))
    estimator = default_estimator().set_params(**_YARDSTICK, n_jobs=1)  # As the rest of the fit.
    overrides = Overrides(seed=0, patience=_PATIENCE, tunes_learning_rate=False)
    trainer = host_of(estimator).trainer(estimator, folds.rows, None, overrides)
    candidate = Candidate(BetaLoss.log_loss(), 0.0, trainer.learning_rate)
    margins = []
    for fold in range(n_folds):
        data = trainer.data(_with_unit_weight(folds.training(fold)))
        validation = folds.validation(fold)
        run = Run.validated(trainer, candidate, data, validation, metric(candidate.loss))
        margins.append(trainer.margin(trainer.trial(data, run)[0], validation.X))
    return margins


def _with_unit_weight(rows: Rows) -> Rows:
    """LightGBM's limits on a leaf depend on the weights' scale, and a card's do not."""
    if rows.sample_weight is None:
        return rows
    return replace(rows, sample_weight=rows.sample_weight / rows.sample_weight.mean())
