"""Any fitted classifier that the user has frozen, read through its ``predict_proba``."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from sklearn.frozen import FrozenEstimator
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import check_is_fitted

from boostloss.data.checks import Estimator, FeaturesLike, Floats, as_probability, preview
from boostloss.data.labels import last_step
from boostloss.decisions.costs import Flags
from boostloss.estimators.base import DecisionClassifier
from boostloss.hosts.record import ModelContext


def unwrapped(model: Estimator) -> Estimator:
    return unwrapped(model.estimator) if isinstance(model, FrozenEstimator) else model


def positive_column(classes: tuple[object, ...], context: ModelContext) -> int:
    """Return the index of the context's positive class among a frozen model's classes."""
    # A model that has only seen 0 and 1 reads -1 as 0, and a file may hold classes as text.
    given = (0, 1) if context.classes == (-1, 1) and classes == (0, 1) else context.classes
    for spelt, known in [(given, classes), (tuple(map(str, given)), tuple(map(str, classes)))]:
        if set(spelt) == set(known):
            return known.index(spelt[context.positive])
    raise ValueError(
        f"y has the classes {preview(context.classes)}, but the frozen model was trained "
        f"on {preview(np.array(classes))}. Write y as it was written in that training."
    )


@dataclass(frozen=True)
class FrozenClassifier:
    model: Estimator  # It is the user's own object, as in scikit-learn's FrozenEstimator.
    column: int  # This is the positive class's column in its ``predict_proba``.

    @staticmethod
    def check(model: Estimator) -> ModelContext | None:
        """Refuse a model that cannot be frozen. Return its context if it is a boostloss one."""
        if not hasattr(model, "predict_proba"):
            raise TypeError(
                "FrozenEstimator must hold a fitted classifier with predict_proba, or a booster of "
                f"XGBoost or LightGBM; got {type(model).__name__}."
            )
        if not hasattr(model, "classes_"):
            check_is_fitted(model, "classes_")
        return last.context_ if isinstance(last := last_step(model), DecisionClassifier) else None

    def probability(self, X: FeaturesLike) -> Floats:
        table = np.asarray(self.model.predict_proba(X))
        if table.shape[1:] != (2,):
            raise ValueError(
                "The frozen model's predict_proba must give one column for each of two classes, "
                f"but gives the shape {table.shape}."
            )
        return as_probability(table[:, self.column], "The frozen model's predict_proba")

    def must_flag(self, X: FeaturesLike) -> Flags | bool:
        """Return the rows that a frozen card flags whatever their total."""
        if (
            isinstance(self.model, DecisionClassifier)
            and self.column == self.model.context_.positive
        ):
            return self.model._must_flag(X)
        return False

    def deployed_flags(self, X: FeaturesLike, places: NDArray[np.intp]) -> Flags:
        """Return where the model's ``predict`` says the positive class, for rows by position.

        Arrays of costs are not passed on, so a model that needs them is read at 0.5.
        """
        rows = _safe_indexing(X, places)
        stored = self.check(self.model)
        if stored and set(stored.decision.per_row_names) != set(stored.cost_columns or ()):
            return self.probability(rows) > 0.5
        return np.asarray(np.ravel(self.model.predict(rows)) == self.model.classes_[self.column])
