"""The fit of a classifier that searches: plan, try, choose, calibrate, train, set the threshold."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from tqdm import tqdm

from boostloss._rows import Rows
from boostloss._validation import as_positive, warn
from boostloss.boosting._arguments import as_blend, as_loss
from boostloss.estimators._base import CutoffClassifier
from boostloss.estimators._thresholds import (
    check_enough_rows,
    check_independent,
    held_out,
    warn_if_target_drifts,
    warn_if_weights_are_left_out,
)
from boostloss.estimators.report import FitReport, report_on, report_without_search
from boostloss.evaluation import as_groups
from boostloss.hosts.protocols import Candidate, Data, Model, Run, Trainer
from boostloss.losses.base import Loss
from boostloss.selection import (
    Aim,
    Choice,
    Folds,
    Request,
    StandIns,
    Trials,
    search,
    settings,
    splits_of,
)


def _scored(trainer: Trainer[Model, Data], model: Model, rows: Rows) -> Rows:
    return replace(rows, X=None, prediction=trainer.margin(model, rows.X))


class SearchingClassifier(CutoffClassifier):
    """A subclass reads its rows with `_fit_rows`, and passes them and a `Trainer` to `_train`."""

    cv: Any
    loss_: Any
    blend_: float
    learning_rate_: float | None
    n_iter_: int
    candidates_: dict[str, list[Any]]
    report_: FitReport
    _needs_all_folds: ClassVar[bool] = False  # Whether `_report` wants the winner on every fold.
    _has_rounds: ClassVar[bool] = True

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
            own_rate=trainer.learning_rate,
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
        if validation is not None and (self.cv is not None or groups is not None):
            raise ValueError("Validate either on X_val and y_val, or by cv and groups; not both.")
        rows = replace(rows, groups=as_groups(groups, len(rows), {}))
        chooses = bool(request.competes or trainer.patience or len(request.rates) > 1)
        learns = self._learns_from_margins or trainer.needs_validation
        if (target := self._context.decision.target) is not None:
            check_independent(target, rows, validation)
            warn_if_weights_are_left_out(target, rows, validation)
        if validation is not None:
            folds = Folds(rows, own_validation=validation)
        elif chooses or learns or self.cv is not None:
            folds = Folds(rows, splits_of(rows, self.cv, seed))
        else:
            folds = Folds(rows)
        if target is not None and target.confidence is not None:
            if validation is None:
                folds = folds.holding_out(held_out(target, rows, seed))
            elif chooses or trainer.has_callbacks:
                folds = folds.holding_out(held_out(target, validation, seed, "validation rows"))
            else:
                folds = replace(folds, held_out=validation)
        if chooses and not folds and not learns:
            loss = "log-loss" if request.competes else "the loss"
            length = f"{request.unvalidated_rounds} rounds of" if self._has_rounds else "with"
            warn(
                f"With fewer than {settings.FEWEST_OF_A_CLASS} rows of a class nothing is "
                f"validated: training {length} {loss}. To validate "
                "anyway, pass cv=3."
            )
        # A calibration or a threshold is only right for a model that has seen about as many rows.
        if folds and self._takes_short_cuts(request, folds) and not self._learns_from_margins:
            return folds.thinned(seed)
        return folds

    @property
    def _learns_from_margins(self) -> bool:
        """Whether the trials must stand in for the final model on new rows."""
        target = self._context.decision.target
        return bool(self.calibrate) or (target is not None and target.confidence is None)

    def _takes_short_cuts(self, request: Request, folds: Folds) -> bool:
        return request.competes and self.cv is None and folds.own_validation is None

    def _train(
        self,
        trainer: Trainer[Model, Data],
        folds: Folds,
        request: Request,
        *,
        seed: int | None = 0,
        progress: bool = False,
    ) -> Model:
        """The final model. The fitted attributes and ``_context`` are set to go with it."""
        self._check_enough_rows(folds)
        aim = Aim.of(self._context.decision, folds.rows)
        with tqdm(desc="Fitting", disable=not progress) as bar:
            if folds:
                model = self._search_and_train(trainer, folds, request, aim, seed, bar)
            else:
                self.candidates_ = {}
                self.report_ = report_without_search(request)
                run = Run[Data](request.own_candidate, request.unvalidated_rounds, first=True)
                model = self._final(trainer, folds, aim, run)
                bar.update()
            bar.total = bar.n  # Some of the trials that were planned may not have been needed.
        if (unseen := folds.held_out) is not None:
            self._meet_target(_scored(trainer, model, unseen))
        if folds.in_time_order and self._context.decision.target is not None:
            periods = [folds.rows.take(later) for _, later in folds.splits]
            warn_if_target_drifts(self._context, [_scored(trainer, model, p) for p in periods])
        return model

    def _check_enough_rows(self, folds: Folds) -> None:
        """Before any training. Where the user's cv leaves too few, default folds will stand in."""
        rows = folds.validation_rows() if folds and self.cv is None else folds.rows
        if self.calibrate:
            self._check_can_calibrate(rows)
        target = self._context.decision.target
        if target is not None and folds.held_out is None:
            check_enough_rows(target, rows if folds else None, "validation rows")
        elif target is not None:
            check_enough_rows(target, folds.held_out, "validation rows")

    def _search_and_train(
        self,
        trainer: Trainer[Model, Data],
        folds: Folds,
        request: Request,
        aim: Aim,
        seed: int | None,
        bar: tqdm,
    ) -> Model:
        def train_to_keep(data: Data, run: Run[Data]) -> tuple[Model, int]:
            return trainer.final(data, run, self._record(run.candidate))

        n_candidates = len(request.candidates(aim, folds.rows))
        may_cut = request.competes and not trainer.patience
        is_one_training = folds.own_validation is not None and n_candidates == 1 and not may_cut
        bar.reset(len(folds) * n_candidates + 1)
        trials = Trials(trainer, folds, aim, bar.update, train_to_keep if is_one_training else None)
        choice = search(
            trials,
            request,
            short_cuts=self._takes_short_cuts(request, folds),
            needs_all_folds=self._learns_from_margins or self._needs_all_folds,
            seed=seed,
        )
        self.candidates_ = choice.table
        self.report_ = self._report(trials, choice, request)
        stand_ins = None
        if self._learns_from_margins:
            stand_ins = StandIns.of(trials, choice.best, choice.rounds, seed)
            if self.calibrate:
                self._calibrate(stand_ins.unseen())
        trials.release_data()  # The final training needs the memory.

        trial = trials.of[choice.best.candidate][0]
        # The user's callbacks are owed a training of the model that is kept.
        is_final = is_one_training or not trainer.has_callbacks
        if folds.own_validation is not None and is_final and trial.rounds <= choice.rounds:
            model = trial.model
            self._describe(choice.best.candidate, trial.rounds)
        else:
            model = self._final(
                trainer, folds, trials.aim, Run(choice.best.candidate, choice.rounds)
            )
            bar.update()
        target = self._context.decision.target
        if stand_ins is not None and target is not None and folds.held_out is None:
            if folds.own_validation is not None:
                self._meet_target(_scored(trainer, model, folds.own_validation))
            else:
                unseen = stand_ins.unseen_by(model)
                check_enough_rows(target, unseen, "validation rows")
                self._meet_target(unseen, _scored(trainer, model, folds.rows))
        return model

    def _report(self, trials: Trials[Model, Data], choice: Choice, request: Request) -> FitReport:
        return report_on(trials, choice, request)

    def _record(self, candidate: Candidate) -> str:
        return self._context.to_record(candidate.loss, candidate.blend)

    def _describe(self, candidate: Candidate, rounds: int) -> None:
        self.loss_ = candidate.loss
        self.blend_ = candidate.blend
        self.learning_rate_ = candidate.learning_rate
        self.n_iter_ = rounds

    def _final(
        self, trainer: Trainer[Model, Data], folds: Folds, aim: Aim, run: Run[Data]
    ) -> Model:
        candidate = run.candidate
        data = trainer.data(aim.training_rows(folds.rows, candidate.weighting))
        if (validation := folds.own_validation) is not None:  # Callbacks may want to see it.
            judge = aim.judge(validation, folds.shift_to_undo(0))
            rounds = trainer.rounds if trainer.patience else run.rounds
            run = replace(Run.watching(trainer, candidate, data, validation, judge), rounds=rounds)
        model, rounds = trainer.final(data, run, self._record(candidate))
        self._describe(candidate, rounds)
        return model
