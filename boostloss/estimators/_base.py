"""Features, labels, costs and the decision, as both classifiers handle them."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import expit, logit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import assert_all_finite, check_scalar, column_or_1d
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from boostloss._labels import class_indices, positive_index, warn_if_recoded
from boostloss._rows import Rows
from boostloss._validation import (
    Floats,
    as_cutoff,
    as_float,
    as_numbers,
    as_sample_weight,
    check_lengths,
    preview,
    warn,
)
from boostloss.decisions.calibration import Calibration
from boostloss.decisions.costs import COST_NAMES, Costs
from boostloss.decisions.rule import Decision
from boostloss.estimators._budget import MISSES, share_of_best
from boostloss.estimators._features import (
    Categories,
    as_frame,
    categories_of,
    check_names,
    host_features,
)
from boostloss.estimators._validation_plan import FEWEST_OF_A_CLASS, Plan, class_sizes
from boostloss.hosts._shared import base_rate
from boostloss.losses.base import Loss
from boostloss.losses.beta import BetaLoss


def _has_one_cutoff(classifier: "CutoffClassifier") -> bool:
    if hasattr(classifier, "_decision") and classifier._decision.per_row:
        raise AttributeError("With costs by row there is no one cutoff. Use predict_proba.")
    return True


class CutoffClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A binary classifier that says ``pos_label`` where acting is expected to cost less."""

    loss: Any
    cutoff: float | None
    fp: float | None
    fn: float | None
    pos_label: object
    _decision: Decision
    # Older pickles lack what follows.
    tp: float | None = None
    tn: float | None = None
    calibrate: bool = False
    _calibration: Calibration | None = None
    _column_names: list[str] | None = None
    # None if only the host knows them. The default is replaced, never changed.
    _categories: Categories | None = {}  # noqa: RUF012

    # Unlike sample_weight, a cost can only be meant for this classifier, so it asks for them.
    __metadata_request__fit: ClassVar[dict[str, bool]] = dict.fromkeys(COST_NAMES, True)
    __metadata_request__predict: ClassVar[dict[str, bool]] = dict.fromkeys(COST_NAMES, True)
    __metadata_request__score: ClassVar[dict[str, bool]] = dict.fromkeys(COST_NAMES, True)

    def _margin(self, X: Any) -> Floats:
        """The log-odds of the positive class, before calibration."""
        raise NotImplementedError

    @contextmanager
    def _all_or_nothing(self) -> Iterator[None]:
        """A fit that fails or is interrupted leaves the classifier as it was."""
        before = dict(vars(self))
        try:
            yield
        except BaseException:
            self.__dict__ = before
            raise

    @property
    def cutoff_(self) -> float | None:
        """The probability above which it predicts ``pos_label``. None if costs differ by row."""
        return self._decision.cutoff

    @cutoff_.setter
    def cutoff_(self, cutoff: float) -> None:
        if self._decision.per_row:
            raise ValueError("With costs by row, each row has its own cutoff, and none can be set.")
        self._decision = replace(self._decision, cutoff=as_cutoff(cutoff))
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
    ) -> Rows:
        """Learn the features, the classes and the decision. The labels come back as 0 and 1."""
        check_scalar(self.calibrate, "calibrate", (bool, np.bool_))
        self._calibration = None
        frame = as_frame(X, bool(declared_categories))
        self._categories = categories_of(frame, declared_categories)
        self._column_names = None if frame is None else list(map(str, frame.columns))
        features = self._features(X, bool(declared_categories), reset=True)
        labels, weight = self._fit_labels(y, sample_weight)
        check_lengths(X=range(features.shape[0]), y=labels)
        checked = self._fit_decision(len(labels), costs, {"X": X, "y": y})
        return Rows(labels, weight, features, costs=checked)

    def _features(self, X: Any, raw_categories: bool = False, *, reset: bool = False) -> Any:
        frame = as_frame(X, raw_categories)
        if frame is None:
            features = host_features(X, None, self._categories or {})
            return validate_data(self, features, reset=reset, skip_check_array=True)
        if self._categories is None:
            if self._column_names is not None:
                check_names(frame, self._column_names)
            return frame.to_pandas() if categories_of(frame) else host_features(X, frame, {})
        # Names come first, as they explain more than a wrong dtype does.
        if reset or frame.columns != list(getattr(self, "feature_names_in_", [None])):
            validate_data(self, frame.to_native(), reset=reset, skip_check_array=True)
        if self._column_names is not None and not hasattr(self, "feature_names_in_"):
            check_names(frame, self._column_names)
        return host_features(X, frame, self._categories)

    def _fit_labels(
        self, y: ArrayLike | None, sample_weight: ArrayLike | None
    ) -> tuple[Floats, Floats | None]:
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
        self.classes_ = classes
        self._positive = positive_index(classes, self.pos_label)
        warn_if_recoded(classes, self.pos_label)
        encoded, weight = self._encode(labels), as_sample_weight(sample_weight, labels)
        base_rate(encoded, weight)  # Both classes must have weight.
        return encoded, weight

    def _fit_decision(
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
            cutoff = self._implied_cutoff() if self.cutoff is None else self.cutoff
            self._decision = Decision.at(cutoff)
            return None
        if self.cutoff is not None or not {"fp", "fn"} <= set(costs):
            raise ValueError("Give either cutoff, or both costs fp and fn.")
        checked = Costs.of(n_rows, **costs, aligned_with=aligned_with)
        self._decision = Decision.by(checked)
        return checked

    def _implied_cutoff(self) -> float:
        if isinstance(self.loss, Loss):
            return self.loss.cutoff
        listed = self.loss if isinstance(self.loss, list | tuple) else []
        aimed = {
            each.cutoff for each in listed if isinstance(each, Loss) and each != BetaLoss(0, 0)
        }
        if len(aimed) > 1 and getattr(self, "budget", None) is None:
            raise ValueError("The losses aim at different cutoffs. Give cutoff, or fp and fn.")
        return aimed.pop() if aimed else 0.5

    def _encode(self, y: ArrayLike) -> Floats:
        return np.asarray(class_indices(y, self.classes_) == self._positive, dtype=np.float64)

    def _check_can_calibrate(self, plan: Plan) -> None:
        if not self.calibrate:
            return
        rows = plan.validation_rows() if plan else plan.rows
        rarer = int(class_sizes(rows).min())
        if rarer < FEWEST_OF_A_CLASS:
            raise ValueError(
                f"calibrate=True needs at least {FEWEST_OF_A_CLASS} validation rows of each class, "
                f"but one class has {rarer}. Use more rows, or leave calibrate out."
            )

    def _log_odds(self, X: Any) -> Floats:
        check_is_fitted(self, "n_iter_")
        margin = self._margin(X)
        return margin if self._calibration is None else self._calibration(margin)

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
        table[:, self._positive] = positive
        np.subtract(1, positive, out=table[:, 1 - self._positive])
        return table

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
        return np.asarray((self._log_odds(X) - logit(self.cutoff_)) * (1 if self._positive else -1))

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
        costs = self._decision.costs_of(len(probability), given, {"X": X})
        flagged = self._decision.act(probability, costs)
        return np.asarray(self.classes_.take(flagged if self._positive else ~flagged))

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
        """
        probability, labels, decision = self._probability(X), self._encode(y), self._decision
        check_lengths(y=labels, X=probability)
        given = {"fp": fp, "fn": fn, "tp": tp, "tn": tn}
        costs = decision.costs_of(len(labels), given, {"X": X, "y": y})
        rows = Rows(labels, as_sample_weight(sample_weight, labels), costs=costs)
        if decision.budget is not None:
            flagged = share_of_best(probability, rows, decision.budget)
            return -rows.mean((costs or MISSES).incurred(labels, flagged))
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
        state = dict(state)
        if "cutoff_" in state:  # The first release held the decision in two numbers.
            cutoff, stake = state.pop("cutoff_"), state.pop("_cost_unit")
            self._decision = Decision(cutoff)
            if state["fp"] is not None and state["fn"] is not None:
                fp, fn = float(state["fp"]), float(state["fn"])
                if fp + fn != stake:  # The parameters were changed after the fit.
                    fp, fn = cutoff * stake, (1 - cutoff) * stake
                self._decision = Decision(cutoff, fp, fn, 0.0, 0.0)
        super().__setstate__(state)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags
