"""Read features, labels, costs and the decision, as all classifiers do."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import assert_all_finite, check_scalar, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from boostloss._labels import class_indices, label_array, positive_index, warn_if_recoded
from boostloss._rows import Rows
from boostloss._training import ModelContext
from boostloss._validation import (
    Floats,
    as_float,
    as_numbers,
    as_sample_weight,
    check_lengths,
    preview,
)
from boostloss.decisions.costs import COST_NAMES, Costs
from boostloss.decisions.rule import Decision
from boostloss.decisions.thresholds import KINDS, as_share
from boostloss.hosts._shared import base_rate
from boostloss.inputs import Categories, Frame, Inputs, as_frame, check_names
from boostloss.losses.base import Loss
from boostloss.losses.beta import BetaLoss


class ReadingClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Turns its parameters and what the user passes into `Rows` and a `ModelContext`."""

    loss: Any
    cutoff: float | None
    fp: float | None
    fn: float | None
    pos_label: object
    _context: ModelContext
    # Older pickles lack what follows.
    tp: float | None = None
    tn: float | None = None
    calibrate: bool = False
    budget: float | None = None
    min_recall: float | None = None
    max_fpr: float | None = None
    confidence: float | None = None

    def _fit_rows(
        self,
        X: Any,
        y: ArrayLike | None,
        sample_weight: ArrayLike | None,
        costs: Mapping[str, Any],
        declared_categories: Sequence[int | str] = (),
        inputs: Inputs | None = None,
        stored: ModelContext | None = None,
    ) -> Rows:
        """Learn the classes, the decision and, unless given, the inputs. y becomes 0 and 1.

        ``stored`` is a frozen model's context, whose class and decision hold unless others are set.
        """
        check_scalar(self.calibrate, "calibrate", (bool, np.bool_))
        inputs = inputs or Inputs.learn(X, declared_categories)
        features = self._read(inputs, X, bool(declared_categories), reset=True)
        inputs = replace(inputs, named=hasattr(self, "feature_names_in_"))
        labels, positive, weight = self._fit_labels(y, sample_weight, stored)
        check_lengths(X=range(features.shape[0]), y=labels)
        checked = self._fit_costs(len(labels), costs, {"X": X, "y": y})
        decision = self._fit_decision(checked)
        classes = tuple(self.classes_.tolist())
        if stored is not None and checked is None and self.cutoff is None and not decision.target:
            decision, checked = _stored_decision(stored, classes[positive], len(labels))
        dtype = self.classes_.dtype
        self._context = ModelContext(
            classes,
            positive,
            decision,
            inputs,
            class_dtype=str(dtype) if dtype.kind in "mM" else None,
        )
        return Rows(labels, weight, features, costs=checked)

    def _features(self, X: Any, raw_categories: bool = False) -> Any:
        """New rows' features, checked against those of the fit."""
        return self._read(self._context.inputs, X, raw_categories, reset=False)

    def _read(self, inputs: Inputs, X: Any, raw_categories: bool, *, reset: bool) -> Any:
        frame = as_frame(X, raw_categories)
        if frame is None:
            return validate_data(self, inputs.read(X, None), reset=reset, skip_check_array=True)
        # Names come first, as they explain more than a wrong dtype does.
        is_as_fitted = not reset and frame.columns == list(
            getattr(self, "feature_names_in_", [None])
        )
        if (reset or inputs.named or inputs.categories is not None) and not is_as_fitted:
            validate_data(self, frame.to_native(), reset=reset, skip_check_array=True)
        if inputs.categories is None:
            if inputs.columns is not None:
                check_names(frame, inputs.columns)
            inputs = replace(inputs, categories=self._unrecorded_categories(frame))
        return inputs.read(X, frame)

    def _unrecorded_categories(self, frame: Frame) -> Categories | None:
        """Those to code this frame by, for a model that only its host has seen trained."""
        return {}

    def _fit_labels(
        self, y: ArrayLike | None, sample_weight: ArrayLike | None, stored: ModelContext | None
    ) -> tuple[Floats, int, Floats | None]:
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        labels = column_or_1d(label_array(y), warn=True)
        if labels.dtype == object and not all(isinstance(label, str) for label in labels):
            as_numbers(labels, "y, unless it is all strings,")
            labels = np.array(labels.tolist())
        classes = np.unique(labels)
        assert_all_finite(classes, input_name="y")
        check_classification_targets(classes if len(classes) <= 2 else labels)
        if len(classes) != 2:
            count = "one class" if len(classes) == 1 else f"{len(classes)} classes"
            raise ValueError(
                f"Only binary classification is supported. y has {count}: {preview(classes)}."
            )
        self.classes_ = classes
        pos_label = self.pos_label
        if pos_label is None and stored and stored.classes[stored.positive] in classes.tolist():
            pos_label = classes[classes.tolist().index(stored.classes[stored.positive])]
        positive = positive_index(classes, pos_label)
        warn_if_recoded(classes, pos_label)
        encoded = (labels == classes[positive]).astype(np.float64)
        weight = as_sample_weight(sample_weight, labels)
        if weight is not None:
            base_rate(encoded, weight)  # Both classes must have weight.
        return encoded, positive, weight

    def _fit_costs(
        self, n_rows: int, given: Mapping[str, Any], aligned_with: Mapping[str, object]
    ) -> Costs | None:
        costs = {name: cost for name, cost in given.items() if cost is not None}
        for name in COST_NAMES:
            if (own := getattr(self, name)) is None:
                continue
            if np.ndim(own):
                raise TypeError(
                    f"In the constructor, {name} must be one number. Costs that differ by row are "
                    f"data, like sample_weight: pass them as fit(X, y, {name}=...)."
                )
            number, other = as_float(own, name), costs.setdefault(name, own)
            if not np.all(np.asarray(other) == number) and other is not own:
                raise ValueError(f"{name} is given both to the constructor and to fit. Give one.")
        if not costs:
            return None
        if self.min_recall is not None or self.max_fpr is not None:
            raise ValueError(
                f"Give either {'max_fpr' if self.min_recall is None else 'min_recall'} or costs "
                "(fp, fn), as each sets the cutoff. To count the target in money, pass the "
                "amounts as sample_weight."
            )
        if self.cutoff is not None or not {"fp", "fn"} <= set(costs):
            raise ValueError("Give either cutoff, or both costs fp and fn.")
        return Costs.of(n_rows, **costs, aligned_with=aligned_with)

    def _fit_decision(self, costs: Costs | None) -> Decision:
        target = self._target_settings()
        if costs is not None:
            decision = Decision.by(costs)
        elif self.cutoff is not None:
            decision = Decision.at(self.cutoff)
        else:
            decision = Decision.at(self._implied_cutoff(is_learned=bool(target)))
        return replace(decision, **target)

    def _target_settings(self) -> dict[str, Any]:
        """The budget, recall or false-positive rate, with its confidence, if any was given."""
        given = {name: getattr(self, name) for name in (*KINDS, "confidence")}
        given = {name: as_share(each, name) for name, each in given.items() if each is not None}
        kinds = [kind for kind in KINDS if kind in given]
        if kinds and self.cutoff is not None:
            raise ValueError(
                f"Give either cutoff or {kinds[0]}, as a {kinds[0]}'s cutoff is learned."
            )
        if len(kinds) > 1:
            raise ValueError(f"Give only one of {' and '.join(kinds)}, as each sets the cutoff.")
        if "confidence" in given and kinds in ([], ["budget"]):
            raise ValueError("confidence applies to min_recall or max_fpr. Give one of those too.")
        if given.get("confidence", 1) < 0.5:
            raise ValueError(
                "confidence is the share of fits that must meet the target, such as 0.95, and at "
                f"least 0.5; got {self.confidence!r}."
            )
        return given

    def _implied_cutoff(self, *, is_learned: bool) -> float:
        if isinstance(self.loss, Loss):
            return self.loss.cutoff
        listed = self.loss if isinstance(self.loss, list | tuple) else []
        aimed = {
            each.cutoff for each in listed if isinstance(each, Loss) and each != BetaLoss(0, 0)
        }
        if len(aimed) > 1 and not is_learned:
            raise ValueError("The losses aim at different cutoffs. Give cutoff, or fp and fn.")
        return aimed.pop() if aimed else 0.5

    def _encode(self, y: ArrayLike) -> Floats:
        return np.asarray(
            class_indices(y, self.classes_) == self._context.positive, dtype=np.float64
        )


def _stored_decision(
    stored: ModelContext, pos_label: object, n_rows: int
) -> tuple[Decision, Costs | None]:
    """A frozen model's decision as it was stated, without the threshold that it learned."""
    own = stored.decision
    if pos_label == stored.classes[1 - stored.positive]:
        raise ValueError(
            f"The frozen model's own decision is about {stored.classes[stored.positive]!r}. To act "
            f"on {pos_label!r}, also give a cutoff, costs, a budget or a target."
        )
    costs = own.costs_of(n_rows, {}, {})
    decision = Decision.at(own.cutoff) if costs is None else Decision.by(costs)
    target = {name: getattr(own, name) for name in (*KINDS, "confidence")}
    return replace(decision, **target), costs
