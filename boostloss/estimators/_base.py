"""Labels, costs and the cutoff, as both classifiers handle them."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import expit, logit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import assert_all_finite, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from boostloss._labels import class_indices, positive_index
from boostloss._validation import (
    Floats,
    as_cutoff,
    as_numbers,
    as_sample_weight,
    cutoff_from_costs,
    preview,
)
from boostloss.evaluation.scores import mean_score
from boostloss.hosts._shared import base_rate
from boostloss.losses.base import Loss
from boostloss.losses.rules import CostLoss


class CutoffClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A binary classifier that says ``pos_label`` where its probability exceeds ``cutoff_``."""

    loss: Loss | str | None
    cutoff: float | None
    fp: float | None
    fn: float | None
    pos_label: object

    def _margin(self, X: Any) -> Floats:
        """The log-odds of the positive class."""
        raise NotImplementedError

    def _fit_cutoff(self) -> None:
        self._cost_unit = 1.0
        if self.fp is not None or self.fn is not None:
            if self.cutoff is not None or self.fp is None or self.fn is None:
                raise ValueError("Give either cutoff, or both costs fp and fn.")
            self.cutoff_ = cutoff_from_costs(self.fp, self.fn)
            self._cost_unit = float(self.fp) + float(self.fn)
        elif self.cutoff is not None:
            self.cutoff_ = as_cutoff(self.cutoff)
        else:
            self.cutoff_ = self.loss.cutoff if isinstance(self.loss, Loss) else 0.5

    def _fit_labels(
        self, y: ArrayLike | None, sample_weight: ArrayLike | None
    ) -> tuple[Floats, Floats | None]:
        """Learn the classes. Returns y as 0 and 1, and the checked weights."""
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        labels = column_or_1d(np.asarray(y), warn=True)
        if labels.dtype == object and not all(isinstance(label, str) for label in labels):
            as_numbers(labels, "y, unless it is all strings,")
            labels = np.array(labels.tolist())
        assert_all_finite(labels, input_name="y")
        check_classification_targets(labels)
        classes = np.unique(labels)
        if len(classes) != 2:
            count = "one class" if len(classes) == 1 else f"{len(classes)} classes"
            raise ValueError(
                f"Only binary classification is supported. y has {count}: {preview(classes)}."
            )
        self.classes_, self._positive = classes, positive_index(classes, self.pos_label)
        encoded, weight = self._encode(labels), as_sample_weight(sample_weight, labels)
        base_rate(encoded, weight)  # both classes must have weight
        return encoded, weight

    def _encode(self, y: ArrayLike) -> Floats:
        return np.asarray(class_indices(y, self.classes_) == self._positive, dtype=np.float64)

    def _probability(self, X: Any) -> Floats:
        check_is_fitted(self, "n_iter_")
        return np.asarray(expit(self._margin(X)))

    def predict_proba(self, X: Any) -> Floats:
        """One column for each of ``classes_``. Tailored ones are accurate near the cutoff only."""
        positive = self._probability(X)
        return np.column_stack([1 - positive, positive][:: 1 if self._positive else -1])

    def decision_function(self, X: Any) -> Floats:
        """The margin's distance from the cutoff, positive where ``classes_[1]`` is predicted."""
        check_is_fitted(self, "n_iter_")
        return np.asarray((self._margin(X) - logit(self.cutoff_)) * (1 if self._positive else -1))

    def predict(self, X: Any) -> NDArray[Any]:
        """The positive class where its probability exceeds the cutoff, else the other."""
        flagged = self._probability(X) > self.cutoff_
        return np.asarray(self.classes_[np.where(flagged, self._positive, 1 - self._positive)])

    def score(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Minus the mean cost at the cutoff, in the units of ``fp`` and ``fn`` if given."""
        probability = self._probability(X)
        if isinstance(self.loss, Loss) and self.cutoff is None and self.fp is None:
            warnings.warn(
                "The cutoff was taken from the loss, so this score cannot be compared with that of "
                "a loss with another cutoff. Set cutoff, or fp and fn.",
                stacklevel=2,
            )
        rule = CostLoss(self.cutoff_)
        return -self._cost_unit * mean_score(
            self._encode(y), probability, rule, sample_weight=sample_weight
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags
