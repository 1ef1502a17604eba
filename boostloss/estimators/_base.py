"""Features, labels, costs and the decision, as all classifiers handle them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import expit, log_expit, logit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import assert_all_finite, check_scalar, column_or_1d
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from boostloss._labels import class_indices, label_array, positive_index, warn_if_recoded
from boostloss._rows import Rows
from boostloss._training import ModelContext
from boostloss._validation import (
    Floats,
    as_cutoff,
    as_float,
    as_numbers,
    as_sample_weight,
    check_lengths,
    is_on_gpu,
    preview,
    to_cpu,
    warn,
)
from boostloss.decisions.calibration import calibration_for
from boostloss.decisions.costs import COST_NAMES, Costs
from boostloss.decisions.rule import Decision
from boostloss.decisions.thresholds import KINDS, as_share, expected_costs
from boostloss.estimators._older_pickles import upgraded
from boostloss.estimators._probabilities import warn_if_temperature_scaled, warn_if_wrong_at
from boostloss.estimators._thresholds import meeting_target
from boostloss.hosts._interrupts import keeping_interrupts
from boostloss.hosts._shared import base_rate
from boostloss.inputs import Categories, Frame, Inputs, as_frame
from boostloss.losses.base import Loss
from boostloss.losses.beta import BetaLoss
from boostloss.selection import FEWEST_OF_A_CLASS, class_sizes


def _has_one_cutoff(classifier: CutoffClassifier) -> bool:
    if hasattr(classifier, "_context") and classifier._context.decision.per_row:
        raise AttributeError("With costs by row there is no one cutoff. Use predict_proba.")
    return True


class CutoffClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A binary classifier that says ``pos_label`` where acting is expected to cost less."""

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

    # Unlike sample_weight, a cost can only be meant for this classifier, so it asks for them.
    __metadata_request__fit: ClassVar[dict[str, bool]] = dict.fromkeys(COST_NAMES, True)
    __metadata_request__predict: ClassVar[dict[str, bool]] = dict.fromkeys(COST_NAMES, True)
    __metadata_request__score: ClassVar[dict[str, bool]] = dict.fromkeys(COST_NAMES, True)

    def _margin(self, X: Any) -> Floats:
        """The log-odds of the positive class, before calibration."""
        raise NotImplementedError

    def _uses_gpu(self) -> bool:
        """Whether features that are on the GPU should stay there."""
        return False

    @contextmanager
    def _all_or_nothing(self) -> Iterator[None]:
        """A fit that fails or is interrupted leaves the classifier as it was."""
        before = dict(vars(self))
        try:
            with keeping_interrupts():
                yield
        except BaseException:
            self.__dict__ = before
            raise

    @property
    def cutoff_(self) -> float | None:
        """The probability above which it predicts ``pos_label``. None if costs differ by row."""
        return self._context.decision.cutoff

    @cutoff_.setter
    def cutoff_(self, cutoff: float) -> None:
        if self._context.decision.per_row:
            raise ValueError("With costs by row, each row has its own cutoff, and none can be set.")
        decision = replace(self._context.decision, cutoff=as_cutoff(cutoff))
        self._context = replace(self._context, decision=decision)
        self._store_cutoff()

    def _store_cutoff(self) -> None:
        """Bring a stored model up to date with ``cutoff_``."""

    def _fit_rows(
        self,
        X: Any,
        y: ArrayLike | None,
        sample_weight: ArrayLike | None,
        costs: Mapping[str, Any],
        declared_categories: Sequence[int | str] = (),
        inputs: Inputs | None = None,
    ) -> Rows:
        """Learn the classes, the decision and, unless given, the inputs. y becomes 0 and 1."""
        check_scalar(self.calibrate, "calibrate", (bool, np.bool_))
        inputs = inputs or Inputs.learn(X, declared_categories)
        features = self._read(inputs, X, bool(declared_categories), reset=True)
        inputs = replace(inputs, named=hasattr(self, "feature_names_in_"))
        labels, positive, weight = self._fit_labels(y, sample_weight)
        check_lengths(X=range(features.shape[0]), y=labels)
        checked = self._fit_costs(len(labels), costs, {"X": X, "y": y})
        classes = tuple(self.classes_.tolist())
        dtype = self.classes_.dtype
        self._context = ModelContext(
            classes,
            positive,
            self._fit_decision(checked),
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
            features = inputs.read(X, None, may_stay_on_gpu=is_on_gpu(X) and self._uses_gpu())
            return validate_data(self, features, reset=reset, skip_check_array=True)
        # Names come first, as they explain more than a wrong dtype does.
        is_as_fitted = not reset and frame.columns == list(
            getattr(self, "feature_names_in_", [None])
        )
        if (reset or inputs.named or inputs.categories is not None) and not is_as_fitted:
            validate_data(self, frame.to_native(), reset=reset, skip_check_array=True)
        if inputs.categories is None:
            inputs = replace(inputs, categories=self._unrecorded_categories(frame))
        return inputs.read(X, frame)

    def _unrecorded_categories(self, frame: Frame) -> Categories | None:
        """Those to code this frame by, for a model that only its host has seen trained."""
        return {}

    def _fit_labels(
        self, y: ArrayLike | None, sample_weight: ArrayLike | None
    ) -> tuple[Floats, int, Floats | None]:
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        # On a GPU, sorting and comparing many labels takes a fraction of the time.
        labels: Any = (
            y if is_on_gpu(y) and np.ndim(y) == 1 else column_or_1d(label_array(y), warn=True)
        )
        if labels.dtype == object and not all(isinstance(label, str) for label in labels):
            as_numbers(labels, "y, unless it is all strings,")
            labels = np.array(labels.tolist())
        classes = to_cpu(np.unique(labels))
        assert_all_finite(classes, input_name="y")
        check_classification_targets(classes if len(classes) <= 2 else to_cpu(labels))
        if len(classes) != 2:
            count = "one class" if len(classes) == 1 else f"{len(classes)} classes"
            raise ValueError(
                f"Only binary classification is supported. y has {count}: {preview(classes)}."
            )
        self.classes_ = classes
        positive = positive_index(classes, self.pos_label)
        warn_if_recoded(classes, self.pos_label)
        encoded = to_cpu(labels == classes[positive]).astype(np.float64)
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
            if not np.all(np.asarray(to_cpu(other)) == number) and other is not own:
                raise ValueError(f"{name} is given both to the constructor and to fit. Give one.")
        if not costs:
            return None
        if self.cutoff is not None or not {"fp", "fn"} <= set(costs):
            raise ValueError("Give either cutoff, or both costs fp and fn.")
        return Costs.of(n_rows, **costs, aligned_with=aligned_with)

    def _fit_decision(self, costs: Costs | None) -> Decision:
        target = self._target_settings(has_costs=costs is not None)
        if costs is not None:
            decision = Decision.by(costs)
        elif self.cutoff is not None:
            decision = Decision.at(self.cutoff)
        else:
            decision = Decision.at(self._implied_cutoff(is_learned=bool(target)))
        return replace(decision, **target)

    def _target_settings(self, *, has_costs: bool) -> dict[str, Any]:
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
        is_for_one_class = kinds not in ([], ["budget"])
        if is_for_one_class and has_costs:
            raise ValueError(f"Give either {kinds[0]} or costs (fp, fn), as each sets the cutoff.")
        if "confidence" in given and not is_for_one_class:
            raise ValueError("confidence applies to min_recall or max_fpr. Give one of those too.")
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

    def _calibrate(self, unseen: Rows) -> None:
        """From rows whose predictions are the margins of a model that was not trained on them."""
        self._check_can_calibrate(unseen)
        calibration = calibration_for(self._context.decision, unseen)
        self._context = replace(self._context, calibration=calibration)
        if self._context.decision.target is None and self.cutoff_ is not None:
            warn_if_wrong_at(
                self.cutoff_, replace(unseen, prediction=calibration(unseen.prediction))
            )

    def _meet_target(self, unseen: Rows, seen: Rows | None = None) -> None:
        """Set the cutoff. The rows hold margins, as for `meeting_target`."""
        decision = meeting_target(self._context, unseen, seen)
        self._context = replace(self._context, decision=decision)

    def _check_can_calibrate(self, rows: Rows, what: str = "validation rows") -> None:
        rarer = int(class_sizes(rows).min())
        if rarer < FEWEST_OF_A_CLASS:
            raise ValueError(
                f"calibrate=True needs at least {FEWEST_OF_A_CLASS} {what} of each class, "
                f"but one class has {rarer}. Use more rows, or leave calibrate out."
            )

    def _log_odds(self, X: Any) -> Floats:
        check_is_fitted(self, "n_iter_")
        return self._context.log_odds(self._margin(X))

    def _probability(self, X: Any) -> Floats:
        return np.asarray(expit(self._log_odds(X)))

    def predict_proba(self, X: Any) -> Floats:
        """Predict each class's probability.

        Those of a tailored loss are accurate near the cutoff, and can be poor far from it,
        unless ``calibrate=True``.

        Parameters
        ----------
        X : array-like or data frame of shape (n_rows, n_features)
            The features, as in `fit`.

        Returns
        -------
        ndarray of shape (n_rows, 2)
            One column for each of ``classes_``.
        """
        positive = self._probability(X)
        table = np.empty((len(positive), 2))
        table[:, self._context.positive] = positive
        np.subtract(1, positive, out=table[:, 1 - self._context.positive])
        return table

    def predict_log_proba(self, X: Any) -> Floats:
        """Predict the logarithm of each class's probability.

        Parameters
        ----------
        X : array-like or data frame of shape (n_rows, n_features)
            The features, as in `fit`.

        Returns
        -------
        ndarray of shape (n_rows, 2)
            One column for each of ``classes_``.
        """
        log_odds = self._log_odds(X) * (1 if self._context.positive else -1)
        return np.asarray(log_expit(np.column_stack([-log_odds, log_odds])))

    @available_if(_has_one_cutoff)  # type: ignore[untyped-decorator]
    def decision_function(self, X: Any) -> Floats:
        """Measure each row's log-odds from those of the cutoff. Not available with costs by row.

        Parameters
        ----------
        X : array-like or data frame of shape (n_rows, n_features)
            The features, as in `fit`.

        Returns
        -------
        ndarray of shape (n_rows,)
            Positive where ``classes_[1]`` is predicted.
        """
        from_cutoff = self._log_odds(X) - logit(self.cutoff_)
        warn_if_temperature_scaled(self.cutoff_)
        return np.asarray(from_cutoff * (1 if self._context.positive else -1))

    def predict(
        self,
        X: Any,
        *,
        fp: ArrayLike | None = None,
        fn: ArrayLike | None = None,
        tp: ArrayLike | None = None,
        tn: ArrayLike | None = None,
    ) -> NDArray[Any]:
        """Predict ``pos_label`` where its probability exceeds the cutoff, and else the other class.

        Parameters
        ----------
        X : array-like or data frame of shape (n_rows, n_features)
            The features, as in `fit`.
        fp, fn, tp, tn : float or array-like of shape (n_rows,), optional
            These rows' costs, which give each row its own cutoff. Those that differed by row in
            `fit` must be given. The others default to their values in `fit`.

        Returns
        -------
        ndarray of shape (n_rows,)
            One of ``classes_`` for each row.
        """
        probability = self._probability(X)
        given = {"fp": fp, "fn": fn, "tp": tp, "tn": tn}
        costs = self._context.decision.costs_of(len(probability), given, {"X": X})
        flagged = self._context.decision.act(probability, costs)
        return np.asarray(self.classes_.take(flagged if self._context.positive else ~flagged))

    def score(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        fp: ArrayLike | None = None,
        fn: ArrayLike | None = None,
        tp: ArrayLike | None = None,
        tn: ArrayLike | None = None,
    ) -> float:
        """Compute minus the mean cost of the decisions, so that higher is better.

        Parameters
        ----------
        X : array-like or data frame of shape (n_rows, n_features)
            The features, as in `fit`.
        y : array-like of shape (n_rows,)
            The true classes.
        sample_weight : array-like of shape (n_rows,), optional
            The rows' weights in the mean.
        fp, fn, tp, tn : float or array-like of shape (n_rows,), optional
            These rows' costs, as in `predict`.

        Returns
        -------
        float
            In money if there are costs. With only a cutoff c, a false positive costs c and a false
            negative 1 - c. With a budget, the best of these rows are flagged up to that share, so
            that models compete on equal terms; without costs, each missed positive then costs 1.
            Tied rows share what is left of the budget. Likewise ``max_fpr`` counts the missed
            positives, and ``min_recall`` the false alarms, once these rows meet the target.
        """
        probability = self._probability(X)
        labels = self._encode(y)
        decision = self._context.decision
        check_lengths(y=labels, X=probability)
        given = {"fp": fp, "fn": fn, "tp": tp, "tn": tn}
        costs = decision.costs_of(len(labels), given, {"X": X, "y": y})
        rows = Rows(labels, as_sample_weight(sample_weight, labels), costs=costs)
        if (target := decision.target) is not None:
            chances = target.flags(probability, rows)
            return -rows.mean(expected_costs(target.mistakes(rows), labels, chances))
        flagged = decision.act(probability, costs)
        if costs is None:
            assert decision.cutoff is not None
            costs = Costs(fp=decision.cutoff, fn=1 - decision.cutoff)
            if isinstance(self.loss, Loss) and self.cutoff is None:
                warn(
                    "The cutoff was taken from the loss, so this score cannot be compared with "
                    "that of a loss with another cutoff. Set cutoff, or fp and fn."
                )
        return -rows.mean(costs.incurred(labels, flagged))

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(upgraded(state))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags
