"""A frozen model of a host, read as a booster of the positive class's log-odds.

Unlike any other frozen classifier, it is copied, and the copy can be saved as a file.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit
from sklearn.utils.validation import check_is_fitted

from boostloss.callers.stack import warn
from boostloss.data.checks import Estimator, FeaturesLike, Floats
from boostloss.data.columns import as_frame, categories_of, check_names
from boostloss.data.inputs import Inputs, checksums_of
from boostloss.data.rows import Rows
from boostloss.decisions.calibration import Calibration
from boostloss.decisions.costs import Costs, Flags
from boostloss.decisions.rule import Decision
from boostloss.estimators.arguments import read_cost_columns
from boostloss.estimators.base import DecisionClassifier
from boostloss.estimators.frozen.any_classifier import positive_column
from boostloss.hosts import find_host, host_of
from boostloss.hosts.record import ModelContext, record_from_json
from boostloss.losses.base import Loss
from boostloss.losses.beta import BetaLoss

# A squared-error model's scores lie this close to 0.5, and log-odds hardly ever do so in all rows.
_PROBABILITY_REACH = 0.75
_NEARLY_ALL = 0.99


@dataclass(frozen=True)
class FrozenBooster:
    booster: Estimator  # This is a copy, converted to an ordinary binary model.
    settings: Estimator  # This unfitted estimator holds the parameters for predicting.
    deployed: ModelContext  # This says how the model decides today.
    loss: Loss | None
    blend: float = 0.0
    has_decision: bool = False  # Whether that decision came from a boostloss record.
    # This is the booster with its rounds after the best one, if its ``predict`` uses those.
    full: Estimator = None
    # If it is False, only the scores can show whether they are log-odds.
    has_link: bool = True
    # Whether the booster was negated, to give the other class's log-odds.
    is_negated: bool = False
    is_classifier: bool = True
    costs: Costs | None = None  # Those of the recent rows, if the deployed model decides by row.

    @classmethod
    def of(cls, model: Estimator) -> "FrozenBooster | None":
        """Read a host's model. Return None if it must be read through ``predict_proba``."""
        if isinstance(model, DecisionClassifier):
            check_is_fitted(model)
            model = getattr(model, "booster_", model)
        if (host := find_host(model)) is None:
            return None
        whole = host.booster_of(model)
        is_classifier = hasattr(model, "predict_proba")
        if is_classifier and not host.gives_log_odds(model):
            return None
        try:
            booster = host.convert(host.at_best_round(whole), None, None)
        except ValueError:  # Its margins are not log-odds, as in LightGBM's random forest.
            if is_classifier:
                return None
            raise
        known = host.prediction_settings(model) if hasattr(model, "get_params") else {}
        if (text := host.read_record(booster)) is None:
            classes = tuple(np.asarray(getattr(model, "classes_", ())).tolist()) or (0, 1)
            deployed = ModelContext(classes, 1, Decision(host.own_cutoff(model)), Inputs())
            frozen = cls(booster, host.classifier(booster, known), deployed, BetaLoss.log_loss())
        else:
            deployed = ModelContext.from_record(text)
            record = record_from_json(text)
            is_stated = record.cutoff is not None or deployed.decision.per_row
            settings = host.classifier(booster, deployed.inputs.settings | known)
            frozen = cls(
                booster, settings, deployed, record.loss, record.blend, has_decision=is_stated
            )
        for name in ("n_jobs", "importance_type"):
            if hasattr(model, name):
                setattr(frozen.settings, name, getattr(model, name))
        frozen = replace(frozen, has_link=host.gives_log_odds(model), is_classifier=is_classifier)
        if host.shape(whole)[0] > host.shape(booster)[0]:
            return replace(frozen, full=host.convert(whole, None, None))
        return frozen

    def opening(self) -> str:
        """Return the first sentence of the report, which says what was kept of the model."""
        opening = "Kept the frozen model's trees."
        if self.full is not None:
            kept, whole = (host_of(each).shape(each)[0] for each in (self.booster, self.full))
            opening = f"Kept {kept:,} of the frozen model's {whole:,} trees, up to its best round."
        if self.deployed.decision.per_row and self.costs is None:
            opening += " Its predict needs costs that these rows lack, so it is scored at 0.5."
        elif not (self.has_decision or self.is_classifier):
            opening += " A bare booster holds no cutoff, so it is taken to be deployed at 0.5."
        return opening

    def inputs_for(self, X: FeaturesLike) -> Inputs:
        """Check X against the model, and return its inputs with the model's categories."""
        host = host_of(self.booster)
        declared = host.declared_categories(self.settings)
        frame = as_frame(X, bool(declared))
        _, n_features, names = host.shape(self.booster)
        if np.shape(X)[1:] not in ((), (n_features,)):
            raise ValueError(
                f"X has {np.shape(X)[1]} features, but the frozen model was trained on "
                f"{n_features}. Pass just those. A cost that is not among them goes in as an array."
            )
        names = self.deployed.inputs.columns or names
        inputs = Inputs.learn(X, declared)
        if (table := as_frame(X)) is None:  # Later rows may come as frames, with these names.
            inputs = replace(inputs, columns=names or inputs.columns)
        elif names:
            check_names(table, names)
        if self.deployed.inputs.categories is not None:
            sparse = self.deployed.inputs.sparse
            return replace(inputs, categories=self.deployed.inputs.categories, sparse=sparse)
        if self.deployed.inputs.checksums:
            return replace(inputs, categories=None, checksums=self.deployed.inputs.checksums)
        if frame is None:
            return replace(inputs, categories=None) if names else inputs
        if declared:  # CatBoost's file names no category, so these rows show how they are spelt.
            return replace(inputs, categories=None, seen=checksums_of(inputs.categories or {}))
        return replace(inputs, categories=host.categories(self.booster, categories_of(frame)))

    def for_positive_class(self, context: ModelContext) -> "FrozenBooster":
        """Return the model, negated if its positive class is not that of the context."""
        if positive_column(self.deployed.classes, context) == self.deployed.positive:
            return self
        loss = self.loss
        mirrored = None
        if isinstance(loss, BetaLoss):
            mirrored = BetaLoss(loss.b, loss.a, cutoff=1 - loss.cutoff)
        booster = host_of(self.booster).negated(self.booster)
        return replace(self, booster=booster, loss=mirrored, is_negated=True)

    @property
    def calibration(self) -> Calibration | None:
        """The calibration that the model came with, as a map of this booster's margins."""
        stored = self.deployed.calibration
        return stored.mirrored() if stored is not None and self.is_negated else stored

    def flags(self, rows: Rows, full_margin: Floats | None) -> Flags:
        """Return the rows that the deployed model flags. The rows hold the booster's margins."""
        margin = -rows.prediction if self.is_negated else rows.prediction
        probability = expit(self.deployed.log_odds(margin if full_margin is None else full_margin))
        decision = self.deployed.decision
        if self.costs is not None:
            is_flagged = decision.act(probability, self.costs)
        else:
            is_flagged = probability > (decision.cutoff or 0.5)
        return np.asarray(is_flagged != self.is_negated)

    def with_costs(self, X: FeaturesLike, rows: Rows) -> "FrozenBooster":
        """Add the costs that the deployed model would use on these rows, if they are known.

        They are its stored numbers, the columns that it names, and else the rows' own costs.
        """
        decision = self.deployed.decision
        known = {} if rows.costs is None or self.is_negated else rows.costs.by_name()
        known |= read_cost_columns(X, self.deployed.cost_columns, {})
        if not decision.per_row or not set(decision.per_row_names) <= set(known):
            return self
        by_row = {name: known[name] for name in decision.per_row_names}
        return replace(self, costs=decision.costs_of(len(rows), by_row, {}))

    def check_scale(self, margin: Floats) -> None:
        """Warn of scores that look like probabilities, as those of a squared-error model do."""
        scores = -margin if self.is_negated else margin
        if not self.has_link and np.mean(abs(scores - 0.5) < _PROBABILITY_REACH) > _NEARLY_ALL:
            warn(
                "The frozen booster's scores lie between 0 and 1, as those of reg:squarederror do, "
                "so they may not be log-odds. Train it with objective='binary:logistic'. If they "
                "are log-odds, pass it through boostloss.to_probability_model first."
            )
