"""A trained model that the user has frozen, read as a booster of the positive class's log-odds."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import expit
from scipy.stats import rankdata
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from boostloss._rows import Rows
from boostloss._training import ModelContext, record_from_json
from boostloss._validation import Floats, preview, warn
from boostloss.decisions.calibration import Calibration
from boostloss.decisions.costs import Costs, Flags
from boostloss.decisions.rule import PER_ROW, Decision
from boostloss.estimators.base import DecisionClassifier
from boostloss.hosts import find_host, host_of
from boostloss.inputs import Inputs, as_frame, categories_of, check_names
from boostloss.losses.base import Loss
from boostloss.losses.beta import BetaLoss

_CLEARLY = 3.0  # standard errors


@dataclass(frozen=True)
class Deployed:
    booster: Any  # A copy, which is an ordinary binary model.
    settings: Any  # An unfitted estimator, with what predicting needs.
    own: ModelContext  # How it decides today.
    loss: Loss | None
    blend: float = 0.0
    is_ours: bool = False  # Whether ``own`` was stored in it.
    uncut: Any = None  # With the rounds after its best one, if its own predict uses those.
    is_negated: bool = False  # Whether the booster gives the log-odds of ``own``'s other class.

    @classmethod
    def of(cls, frozen: FrozenEstimator) -> "Deployed":
        model = _host_model(frozen)
        host = host_of(model)
        whole = host.booster_of(model)
        booster = host.convert(host.at_best_round(whole), None, None)
        known = host.prediction_settings(model) if hasattr(model, "get_params") else {}
        if (text := host.read_record(booster)) is None:
            classes = tuple(np.asarray(getattr(model, "classes_", ())).tolist()) or (0, 1)
            own = ModelContext(classes, 1, Decision(host.own_cutoff(model)), Inputs())
            deployed = cls(booster, host.classifier(booster, known), own, BetaLoss.log_loss())
        else:
            own = ModelContext.from_record(text)
            record = record_from_json(text)
            settings = host.classifier(booster, own.inputs.settings | known)
            deployed = cls(booster, settings, own, record.loss, record.blend, is_ours=True)
        for name in ("n_jobs", "importance_type"):
            if hasattr(model, name):
                setattr(deployed.settings, name, getattr(model, name))
        if host.shape(whole)[0] > host.shape(booster)[0]:
            return replace(deployed, uncut=host.convert(whole, None, None))
        return deployed

    @property
    def rounds_left_out(self) -> int:
        host = host_of(self.booster)
        return 0 if self.uncut is None else host.shape(self.uncut)[0] - host.shape(self.booster)[0]

    def opening(self, rows: Rows) -> str:
        """The first words of the report."""
        opening = "No tree was trained."
        if self.rounds_left_out:
            opening = (
                f"No tree was trained, but the {self.rounds_left_out:,} rounds after the model's "
                "best one were left out."
            )
        if self.own.decision.per_row and self._own_costs(rows) is None:
            opening += " Its own predict needs costs that these rows lack, so 0.5 stands for that."
        return opening

    def inputs_for(self, X: Any) -> Inputs:
        """Those of the recent rows, with the model's own categories."""
        host = host_of(self.booster)
        declared = host.declared_categories(self.settings)
        frame = as_frame(X, bool(declared))
        _, n_features, names = host.shape(self.booster)
        if np.shape(X)[1:] not in ((), (n_features,)):
            raise ValueError(
                f"X has {np.shape(X)[1]} features, but the frozen model was trained on "
                f"{n_features}."
            )
        names = self.own.inputs.columns or names
        inputs = Inputs.learn(X, declared)
        if (table := as_frame(X)) is not None and names:
            check_names(table, names)
        elif frame is None:  # Later rows may come as frames, which must then match the model.
            inputs = replace(inputs, columns=names)
        elif names:
            raise ValueError(
                "The frozen model finds its categories by the names of its columns, so X must be "
                f"a data frame with {preview(names)}."
            )
        if self.own.inputs.categories is not None:
            sparse = self.own.inputs.sparse
            return replace(inputs, categories=self.own.inputs.categories, sparse=sparse)
        if frame is None:
            return replace(inputs, categories=None) if names else inputs
        return replace(inputs, categories=host.categories(self.booster, categories_of(frame)))

    def towards(self, context: ModelContext) -> "Deployed":
        """With a booster of the log-odds of that context's positive class."""
        own = self.own.classes
        # A model that has only seen 0 and 1 reads -1 as 0, and a file may hold classes as text.
        given = (0, 1) if context.classes == (-1, 1) and own == (0, 1) else context.classes
        if set(given) != set(own):
            given, own = tuple(map(str, given)), tuple(map(str, own))
        if set(given) != set(own):
            raise ValueError(
                f"y has the classes {preview(context.classes)}, but the frozen model was trained "
                f"on {preview(self.own.classes)}. Write y as it was written in that training."
            )
        if given[context.positive] == own[self.own.positive]:
            return self
        loss = self.loss
        mirrored = None
        if isinstance(loss, BetaLoss):
            mirrored = BetaLoss(loss.b, loss.a, cutoff=1 - loss.cutoff)
        booster = host_of(self.booster).negated(self.booster)
        return replace(self, booster=booster, loss=mirrored, is_negated=True)

    @property
    def calibration(self) -> Calibration | None:
        """The one that it came with, for the booster's margins."""
        own = self.own.calibration
        return own.mirrored() if own is not None and self.is_negated else own

    def flags(self, rows: Rows, uncut_margin: Floats | None) -> Flags:
        """Where it says the positive class today. The rows hold the booster's margins."""
        margin = -rows.prediction if self.is_negated else rows.prediction
        probability = expit(self.own.log_odds(margin if uncut_margin is None else uncut_margin))
        decision = self.own.decision
        if (costs := self._own_costs(rows)) is not None:
            says_its_own = decision.act(probability, costs)
        else:
            says_its_own = probability > (decision.cutoff or 0.5)
        return np.asarray(says_its_own != self.is_negated)

    def _own_costs(self, rows: Rows) -> Costs | None:
        """If it decides by row: the costs that it stores, and these rows' own for the others."""
        decision = self.own.decision
        if not decision.per_row or rows.costs is None or self.is_negated:
            return None
        given = rows.costs.by_name()
        by_row = {name: given[name] for name in given if getattr(decision, name) == PER_ROW}
        return decision.costs_of(len(rows), by_row, {})

    def warn_if_cut_too_early(self, rows: Rows, uncut_margin: Floats) -> None:
        """A booster that is trained further keeps the best round of its earlier training."""
        whole = -uncut_margin if self.is_negated else uncut_margin
        gain = (rankdata(whole) - rankdata(rows.prediction)) * (rows.y - rows.mean(rows.y))
        if rows.mean(gain) > _CLEARLY * rows.standard_error(gain):
            warn(
                f"The {self.rounds_left_out:,} rounds after the booster's best_iteration were left "
                "out, but it ranks these rows better with them. If it was trained further after "
                "it stopped, keep them: call booster.set_attr(best_iteration=None) first."
            )


def _host_model(frozen: FrozenEstimator) -> Any:
    model = frozen.estimator
    if isinstance(model, FrozenEstimator):
        return _host_model(model)
    if isinstance(model, DecisionClassifier):
        check_is_fitted(model)
        if hasattr(model, "booster_"):
            return model.booster_
    if find_host(model) is not None:
        return model
    remedy = "For another kind of model, pass its probabilities to boostloss.decide."
    if isinstance(model, Pipeline):
        remedy = (
            "Freeze a pipeline in two parts: make_pipeline(FrozenEstimator(pipeline[:-1]), "
            "TailoredClassifier(FrozenEstimator(pipeline[-1]), ...))."
        )
    elif hasattr(model, "best_estimator_"):
        remedy = "Freeze its best_estimator_."
    raise TypeError(
        "FrozenEstimator must hold a fitted XGBoost, LightGBM or CatBoost classifier or booster; "
        f"got {type(model).__name__}. {remedy}"
    )
