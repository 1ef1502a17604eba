"""The fit of a classifier that searches: plan, try, choose, calibrate, train, set the threshold."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit
from sklearn.utils import column_or_1d
from tqdm import tqdm

from boostloss._rows import Rows
from boostloss._validation import as_positive, check_lengths, warn
from boostloss.boosting.metric import metric
from boostloss.boosting.objective import as_blend, as_loss
from boostloss.decisions.budget import priority
from boostloss.decisions.calibration import calibration_for
from boostloss.decisions.thresholds import in_sample_share, threshold_for
from boostloss.estimators._base import CutoffClassifier
from boostloss.estimators.report import FitReport, report_on
from boostloss.hosts.protocols import Candidate, Data, Model, Run, Trainer
from boostloss.losses.base import Loss
from boostloss.losses.beta import BetaLoss
from boostloss.selection import Aim, Folds, Request, Trials, search, settings, splits_of


class SearchingClassifier(CutoffClassifier):
    """A subclass reads its rows with `_fit_rows`, and passes them and a `Trainer` to `_train`."""

    cv: Any
    loss_: Any
    blend_: float
    learning_rate_: float
    n_iter_: int
    candidates_: dict[str, list[Any]]
    report_: FitReport

    def _request(
        self,
        trainer: Trainer[Model, Data],
        *,
        blend: float | None = None,
        learning_rates: float | Sequence[float] | None = None,
    ) -> Request:
        given = self.loss if isinstance(self.loss, list | tuple) else [self.loss]
        losses: list[Any] = [as_loss(each) for each in given]
        if not losses or not all(isinstance(each, Loss) or each == "auto" for each in losses):
            raise ValueError(
                "loss must be 'auto', a loss such as BetaLoss(6, 14), or a list of those; got "
                f"{self.loss!r}. Log-loss is BetaLoss(0, 0)."
            )
        rates = trainer.learning_rate if learning_rates is None else learning_rates
        if not np.size(rates):
            raise ValueError("learning_rates is empty. Give at least one, or leave it out.")
        return Request(
            losses,
            competes=not isinstance(as_loss(self.loss), Loss),
            blend=None if blend is None else as_blend(blend),
            rates=[
                as_positive(each, "Each of learning_rates") for each in np.ravel(rates).tolist()
            ],
            unvalidated_rounds=trainer.rounds,
        )

    def _plan(
        self,
        trainer: Trainer[Model, Data],
        rows: Rows,
        request: Request,
        *,
        groups: ArrayLike | None = None,
        validation: Rows | None = None,
        seed: int | None = None,
    ) -> Folds:
        if validation is not None:
            if self.cv is not None or groups is not None:
                raise ValueError(
                    "Validate either on X_val and y_val, or by cv and groups; not both."
                )
            return Folds(rows, own_validation=validation)
        if groups is not None:
            codes = np.unique(column_or_1d(np.asarray(groups)), return_inverse=True)[1]
            check_lengths(y=rows.y, groups=codes)
            rows = replace(rows, groups=codes)
        chooses = request.competes or trainer.patience or len(request.rates) > 1
        learns = self.budget or self.calibrate or trainer.needs_validation
        if not (chooses or learns or self.cv is not None):
            return Folds(rows)
        folds = Folds(rows, splits_of(rows, self.cv, seed))
        if chooses and not folds and not learns:
            loss = "log-loss" if request.competes else "the loss"
            warn(
                f"With fewer than {settings.FEWEST_OF_A_CLASS} rows of a class nothing is "
                f"validated: training {request.unvalidated_rounds} rounds of {loss} at the first "
                "learning rate. To validate anyway, pass cv=3."
            )
        # A calibration or a threshold is only right for a model that has seen about as many rows.
        if folds and self._takes_short_cuts(request, folds) and not (self.budget or self.calibrate):
            return folds.thinned(seed)
        return folds

    def _takes_short_cuts(self, request: Request, folds: Folds) -> bool:
        return request.competes and self.cv is None and folds.own_validation is None

    def _train(
        self,
        trainer: Trainer[Model, Data],
        folds: Folds,
        request: Request,
        *,
        progress: bool = False,
    ) -> Model:
        """The final model. The fitted attributes and ``_context`` are set to go with it."""
        self._check_can_calibrate(folds)
        with tqdm(desc="Fitting", disable=not progress) as bar:
            asked_to_stop = trainer.patience is not None
            if folds and request.competes and not asked_to_stop:
                patience = min(settings.DEFAULT_PATIENCE, math.ceil(trainer.rounds / 2))
                trainer = trainer.with_patience(patience)
            aim = self._aim(trainer, folds)
            candidates = request.candidates(aim, folds.rows)
            if not folds:
                bar.reset(1)
                self.candidates_ = {}
                self.report_ = report_on(None, request)
                run = Run[Data](candidates[0], request.unvalidated_rounds, first=True)
                model = self._final(trainer, folds, aim, run)
                bar.update()
                return model

            def train_to_keep(data: Data, run: Run[Data]) -> tuple[Model, int]:
                return trainer.final(data, run, self._record(run.candidate))

            is_one_training = len(candidates) == 1 and folds.own_validation is not None
            # The user's callbacks are owed a training of the model that is kept.
            refits = folds.own_validation is None or (trainer.has_callbacks and not is_one_training)
            bar.reset(len(folds) * len(candidates) + refits)
            budget = self._context.decision.budget
            keep = train_to_keep if is_one_training else None
            trials = Trials(trainer, folds, aim, budget, bar.update, keep)
            choice = search(
                trials,
                candidates,
                drops=self._takes_short_cuts(request, folds),
                asked_to_stop=asked_to_stop,
                needs_all_folds=self.calibrate or budget is not None,
            )
            bar.total = bar.n + refits
            self.candidates_ = choice.table
            self.report_ = report_on((trials, choice), request)
            winner = trials.of[choice.candidate]
            if self.calibrate:
                margin = trials.margins(choice.candidate)
                unseen = replace(folds.validation_rows(), X=None, prediction=margin)
                calibration = calibration_for(self._context.decision, unseen)
                self._context = replace(self._context, calibration=calibration)
            del trials  # The final training needs the memory.
            if refits:
                model = self._final(trainer, folds, aim, Run(choice.candidate, choice.rounds))
                bar.update()
            else:
                model = winner[0].model
                self._describe(choice.candidate, winner[0].rounds)
        if budget is not None:
            self._set_threshold(trainer, folds, model, [trial.model for trial in winner], budget)
        return model

    def _record(self, candidate: Candidate) -> str:
        return self._context.to_record(candidate.loss, candidate.blend)

    def _describe(self, candidate: Candidate, rounds: int) -> None:
        self.loss_ = candidate.loss
        self.blend_ = candidate.blend
        self.learning_rate_ = candidate.learning_rate * candidate.boldness
        self.n_iter_ = rounds

    def _final(
        self, trainer: Trainer[Model, Data], folds: Folds, aim: Aim, run: Run[Data]
    ) -> Model:
        candidate = run.candidate
        data = trainer.data(aim.training_rows(folds.rows, candidate.weighting))
        if (validation := folds.own_validation) is not None:
            run = Run.watching(trainer, candidate, data, validation, aim.judge(validation))
        model, rounds = trainer.final(data, run, self._record(candidate))
        self._describe(candidate, rounds)
        return model

    def _aim(self, trainer: Trainer[Model, Data], folds: Folds) -> Aim:
        decision = self._context.decision
        if decision.budget is not None:
            decision = decision.with_threshold(self._pilot(trainer, folds, decision.budget))
        return Aim.of(decision, folds.rows)

    def _pilot(self, trainer: Trainer[Model, Data], folds: Folds, budget: float) -> float:
        """The priority at which a log-loss model spends the budget."""
        n_rows = len(folds.validation_rows()) if folds else 0
        if budget * n_rows < settings.FEWEST_FLAGGED:
            raise ValueError(
                f"A budget of {budget:g} flags fewer than {settings.FEWEST_FLAGGED} of the "
                f"{n_rows:,} validation rows, too few to learn a cutoff from. Use more rows, or "
                "fit without a budget and call decide(probability, budget=...)."
            )
        training, validation = folds[0]
        candidate = Candidate(BetaLoss.log_loss(), 0.0, trainer.learning_rate)
        data = trainer.data(training)
        run = Run.watching(trainer, candidate, data, validation, metric(candidate.loss))
        scored = self._scored(trainer, trainer.trial(data, run)[0], validation)
        return threshold_for(scored.prediction, scored, budget)

    def _scored(self, trainer: Trainer[Model, Data], model: Model, rows: Rows) -> Rows:
        probability = expit(self._context.log_odds(trainer.margin(model, rows.X)))
        return replace(rows, X=None, prediction=priority(probability, rows.costs))

    def _set_threshold(
        self,
        trainer: Trainer[Model, Data],
        folds: Folds,
        model: Model,
        fold_models: list[Model],
        share: float,
    ) -> None:
        """At the priority at which the final model spends the budget on new rows."""
        if folds.own_validation is not None:
            scored = self._scored(trainer, model, folds.own_validation)
        else:
            pairs = [
                (self._scored(trainer, own, training), self._scored(trainer, own, validation))
                for own, (training, validation) in zip(fold_models, folds, strict=True)
            ]
            scored = self._scored(trainer, model, folds.rows)
            share = in_sample_share(pairs, share)
        threshold = threshold_for(scored.prediction, scored, share)
        reached = scored.mean(scored.prediction > threshold)
        decision = self._context.decision.with_threshold(threshold)
        costs_forbid_more = decision == self._context.decision and scored.costs
        if reached < settings.ENOUGH_OF_A_BUDGET * share and not costs_forbid_more:
            warn(
                f"So many rows get the same probability that a cutoff can flag only {reached:.1%} "
                "of them within the budget. Use more or deeper trees, or break the ties with "
                "decide(probability, budget=...), which is what score and report_ assume."
            )
        self._context = replace(self._context, decision=decision)
