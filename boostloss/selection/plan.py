"""What a fit will do. It is settled once, before anything is trained."""

import math
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import partial

import numpy as np

from boostloss.callers.stack import warn
from boostloss.data.rows import Rows
from boostloss.decisions.rule import Decision
from boostloss.losses.base import Loss
from boostloss.losses.beta import DEFAULT_WIDTH, BetaLoss, covering_loss
from boostloss.selection import targets
from boostloss.selection.aim import Aim, by_row
from boostloss.selection.folds import (
    FEWEST_OF_A_CLASS,
    Folds,
    shuffled_order,
    splits_of,
    with_copies_grouped,
)
from boostloss.selection.settings import Calibrate, Settings
from boostloss.selection.trainer import Candidate, Data, Model, Trainer
from boostloss.selection.trials import Option

# "auto" tries one loss of this width. Trying a second width saved 0.1%, for a third more time.
_AUTO_WIDTH = 0.5
_AUTO_BLEND = 0.02  # It keeps a gradient on rows far from the cutoff.


class Keep(Enum):
    """Which training gives the model that is kept."""

    # Trials on folds have seen only some of the rows, and the user's callbacks see no trial.
    NEW_TRAINING = auto()
    # Beside the user's own validation rows, a trial has seen all the training rows.
    BEST_TRIAL = auto()
    # If there is also just one candidate, its trial is trained as the final model.
    ONLY_TRIAL = auto()


@dataclass(frozen=True, kw_only=True)
class Plan:
    """The steps of one fit, and the rows on which it takes them."""

    decision: Decision
    settings: Settings
    folds: Folds  # They are empty if nothing is to be chosen or learned.
    requested: Option  # This is what the user asked for, which every other option must beat.
    may_truncate: bool  # Whether fewer rounds compete with the requested ones.
    drops_early: bool  # Whether a candidate that cannot win any more skips the remaining folds.
    keep: Keep
    calibrate: Calibrate
    # Whether a calibration or a threshold is learned from the winner's margins, whichever wins.
    needs_margins: bool

    @classmethod
    def of(
        cls, trainer: Trainer[Model, Data], rows: Rows, decision: Decision, settings: Settings
    ) -> "Plan":
        """Make the plan, and refuse rows that are too few for it."""
        candidate = _requested_candidate(settings, trainer.learning_rate)
        has_rivals = settings.competes or len(settings.learning_rates) > 1
        calibrate = settings.calibrate
        if calibrate == "auto" and not (settings.competes or candidate.is_tailored):
            calibrate = False  # A user who names log-loss gets the host's own model.
        learns_threshold = decision.target is not None and decision.confidence is None
        needs_margins = calibrate is True or learns_threshold
        # A user who says how to validate gets every candidate validated in full.
        drops_early = settings.competes and settings.cv is None and settings.validation is None

        chooses = has_rivals or bool(trainer.patience)
        if settings.validation is not None:
            folds = _given_folds(rows, decision, settings, chooses or trainer.has_callbacks)
        else:
            needs_folds = any([chooses, calibrate, needs_margins, trainer.needs_validation])
            folds = _split(rows, decision, settings, needs_folds)
        _check_enough_rows(folds, decision, settings)
        if chooses and not folds:
            loss = "log-loss" if settings.competes else "the loss"
            warn(
                f"With fewer than {FEWEST_OF_A_CLASS} rows of a class nothing is validated, and "
                f"the model is trained with {loss}. To validate anyway, pass cv=3."
            )
        # The trials may see only a sample, unless they give a calibration or a threshold, which
        # would not fit a final model that has seen many more rows.
        if folds and drops_early and not needs_margins:
            order = partial(shuffled_order, folds.rows, settings.seed + 1)
            folds = folds.subsampled(trainer.enough_rows, order)

        if settings.validation is None:
            keep = Keep.NEW_TRAINING
        elif has_rivals:
            keep = Keep.NEW_TRAINING if trainer.has_callbacks else Keep.BEST_TRIAL
        else:
            keep = Keep.ONLY_TRIAL
        rounds = trainer.rounds if folds else settings.unvalidated_rounds or trainer.rounds
        return cls(
            decision=decision,
            settings=settings,
            folds=folds,
            requested=Option(candidate, rounds),
            may_truncate=settings.competes and trainer.can_be_truncated and not trainer.patience,
            drops_early=drops_early,
            keep=keep,
            calibrate=calibrate,
            needs_margins=needs_margins,
        )

    def candidates(self, aim: Aim, *, takes_offsets: bool) -> list[Candidate]:
        """Return every candidate to try, starting with those that have the requested loss."""
        settings = self.settings
        candidates = [self.requested.candidate]
        rate = self.requested.candidate.learning_rate
        for loss in settings.losses if settings.competes else ():
            if not isinstance(loss, Loss):
                candidates += self._auto_candidates(aim, takes_offsets)
            elif loss != BetaLoss.log_loss():
                candidates.append(Candidate(loss, settings.blend or 0.0, rate))
        rates = settings.learning_rates or [rate]
        at_each_rate = (replace(each, learning_rate=rate) for each in candidates for rate in rates)
        return list(dict.fromkeys(at_each_rate))

    def _auto_candidates(self, aim: Aim, takes_offsets: bool) -> list[Candidate]:
        rows = self.folds.rows
        blend = _AUTO_BLEND if self.settings.blend is None else self.settings.blend
        loss = covering_loss(aim.cutoff, 1.0, _AUTO_WIDTH)
        narrow = Candidate(loss, blend, self.requested.candidate.learning_rate)
        if not by_row(rows):
            return [narrow]
        by_stake = replace(narrow, loss=aim.covering(rows, DEFAULT_WIDTH), weighting="stakes")
        # Row cutoffs train only on rows that have something to decide, so there must be enough.
        to_decide = rows.y[np.broadcast_to(aim.costs(rows).ordinary, len(rows))]
        if not takes_offsets or min(to_decide.sum(), (1 - to_decide).sum()) < FEWEST_OF_A_CLASS:
            return [by_stake]
        return [by_stake, replace(narrow, base_score=loss.cutoff, weighting="row cutoffs")]


def _requested_candidate(settings: Settings, estimator_rate: float) -> Candidate:
    """Return the user's own candidate. Of ``learning_rates``, it has the nearest to theirs."""
    rates = settings.learning_rates or [estimator_rate]
    rate = min(rates, key=lambda each: abs(math.log(each / estimator_rate)))
    if not settings.competes and isinstance(loss := settings.losses[0], Loss):
        return Candidate(loss, settings.blend or 0.0, rate)
    return Candidate(BetaLoss.log_loss(), 0.0, rate)


def _split(rows: Rows, decision: Decision, settings: Settings, needs_folds: bool) -> Folds:
    """Return folds of the rows, without those that a target with confidence holds out."""
    if needs_folds and settings.cv is None and decision.confidence is None:
        rows = with_copies_grouped(rows)
    is_split = needs_folds or settings.cv is not None
    folds = Folds(rows, splits_of(rows, settings.cv, settings.seed) if is_split else [])
    if decision.target is None or decision.confidence is None:
        return folds
    return folds.holding_out(targets.held_out(decision.target, rows, settings.seed))


def _given_folds(rows: Rows, decision: Decision, settings: Settings, shapes_model: bool) -> Folds:
    """Return the user's validation rows as one fold.

    A target with confidence needs rows that did not shape the model, by any choice or callback.
    """
    validation = settings.validation
    target = decision.target
    assert validation is not None
    if settings.cv is not None or rows.groups is not None:
        raise ValueError("Validate either on X_val and y_val, or by cv and groups; not both.")
    folds = Folds(rows, given_validation=validation)
    if target is None or target.confidence is None:
        return folds
    targets.check_independent(target, rows)
    if not shapes_model:
        targets.check_independent(target, validation)
        return replace(folds, held_out=validation)
    return folds.holding_out(targets.held_out(target, validation, settings.seed, "validation rows"))


def _check_enough_rows(folds: Folds, decision: Decision, settings: Settings) -> None:
    """Refuse too few rows for the calibration or the target.

    With the user's ``cv`` all rows count, since default folds are added if its own are too small.
    """
    rows = folds.validation_rows() if folds and settings.cv is None else folds.rows
    if settings.calibrate is True:
        check_can_calibrate(rows)
    if (target := decision.target) is not None:
        if not (folds or folds.held_out):
            raise ValueError(f"A class has too few rows: {target} needs {FEWEST_OF_A_CLASS}.")
        targets.check_enough_rows(target, folds.held_out or rows)


def check_can_calibrate(rows: Rows, what: str = "validation rows") -> None:
    rarer = int(rows.class_sizes.min())
    if rarer < FEWEST_OF_A_CLASS:
        raise ValueError(
            f"calibrate=True needs at least {FEWEST_OF_A_CLASS} {what} of each class, "
            f"but one class has {rarer}. Use more rows, or leave calibrate out."
        )
