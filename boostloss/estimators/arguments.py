"""Read features, labels, costs and the decision, as all classifiers do."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import assert_all_finite, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from boostloss.callers.sklearn import is_changed_by_pipeline
from boostloss.callers.stack import warn
from boostloss.data.categories import Categories
from boostloss.data.checks import (
    Array,
    Features,
    Params,
    as_float,
    as_numbers,
    as_sample_weight,
    check_lengths,
    listed,
    preview,
)
from boostloss.data.columns import Frame, as_frame, check_names, with_named_costs
from boostloss.data.inputs import Inputs
from boostloss.data.labels import label_array, positive_index
from boostloss.data.rows import Rows
from boostloss.decisions.costs import COST_NAMES, Costs, check_same_order
from boostloss.decisions.rule import Decision
from boostloss.decisions.thresholds import KINDS, TARGET_SETTINGS, as_share
from boostloss.evaluation.forecasts import as_groups
from boostloss.hosts._shared import base_rate
from boostloss.hosts.record import ModelContext
from boostloss.losses.base import ActionsLoss, Loss
from boostloss.losses.beta import BetaLoss

if TYPE_CHECKING:
    from boostloss.estimators.base import DecisionClassifier

GivenCosts = Mapping[str, ArrayLike | None]
_RATES = [kind for kind in KINDS if kind != "budget"]  # These targets cannot go with costs.


def read_cost_columns(X: Features, columns: Mapping[str, str] | None, given: GivenCosts) -> Params:
    """Return the ``given`` costs and those that name ``columns``, with every name read from X."""
    costs = dict(given)
    for name, column in (columns or {}).items():
        other = costs.get(name)
        if other is not None and not (isinstance(other, str) and other == column):
            raise ValueError(
                f"{name} names the column {column!r} of X, so it cannot be given a second time. "
                "Leave it out of this call."
            )
        costs[name] = column
    return with_named_costs(X, costs)


def read_training_rows(
    classifier: DecisionClassifier,
    X: Features,
    y: ArrayLike | None,
    sample_weight: ArrayLike | None,
    costs: GivenCosts,
    groups: ArrayLike | None,
    declared_categories: Sequence[int | str] = (),
) -> tuple[Rows, ModelContext]:
    """Check the arguments of ``fit``. Return the rows, and the context of the model to be."""
    rows, context = read_rows(classifier, X, y, sample_weight, costs, groups)
    inputs = Inputs.learn(X, declared_categories)
    features = read_features(classifier, inputs, X, bool(declared_categories), reset=True)
    inputs = replace(inputs, named=hasattr(classifier, "feature_names_in_"))
    check_lengths(X=range(features.shape[0]), y=rows.y)
    return replace(rows, X=features), replace(context, inputs=inputs)


def read_rows(
    classifier: DecisionClassifier,
    X: Features,
    y: ArrayLike | None,
    sample_weight: ArrayLike | None,
    costs: GivenCosts,
    groups: ArrayLike | None,
    stored: ModelContext | None = None,
) -> tuple[Rows, ModelContext]:
    """Check all arguments of ``fit`` but the features, and return the rows and the context.

    The labels become 0 and 1, and ``classes_`` is set.

    If a frozen model has a ``stored`` context, its class and decision hold unless others are set.
    """
    classes, labels = _read_labels(classifier, y)
    weight = as_sample_weight(sample_weight, labels)
    check_same_order({"X": X, "y": y, "sample_weight": sample_weight, "groups": groups})
    checked, columns = _read_costs(classifier, X, y, len(labels), costs)
    decision = _read_decision(classifier, checked)
    names = tuple(classes.tolist())
    pos_label = classifier.pos_label
    if pos_label is None and stored and stored.classes[stored.positive] in names:
        pos_label = classes[names.index(stored.classes[stored.positive])]
    is_symmetric = decision.cutoff == 0.5 and decision.target is None
    positive = positive_index(classes, pos_label, is_symmetric=is_symmetric)
    is_stated = checked is not None or classifier.cutoff is not None or decision.target
    if stored is not None and not is_stated:
        decision, checked = _stored_decision(stored, names[positive], X, len(labels))
        columns = stored.cost_columns
    encoded = (labels == classes[positive]).astype(np.float64)
    if weight is not None:
        base_rate(encoded, weight)  # Both classes must have weight.
    classifier.classes_ = classes
    dtype = str(classes.dtype) if classes.dtype.kind in "mM" else None
    rows = Rows(encoded, weight, groups=as_groups(groups, len(labels), {}), costs=checked)
    return rows, ModelContext(names, positive, decision, Inputs(), None, dtype, columns)


def read_features(
    classifier: DecisionClassifier,
    inputs: Inputs,
    X: Features,
    raw_categories: bool = False,
    *,
    reset: bool = False,
    categories_for: Callable[[Frame], Categories | None] = lambda frame: {},
) -> Features:
    """Return X in the form that all models read. Without ``reset``, it must match that of ``fit``.

    ``categories_for`` supplies a frame's categories where ``inputs`` does not list them, as for a
    model that was trained outside boostloss.
    """
    frame = as_frame(X, raw_categories)
    if frame is None:
        features = inputs.read(X, None)
        if not (reset or inputs.named) and features.shape[1] == classifier.n_features_in_:
            return features  # scikit-learn's check would take as long as predicting one row.
        return validate_data(classifier, features, reset=reset, skip_check_array=True)
    # Names come first, as they explain more than a wrong dtype does.
    is_as_fitted = not reset and frame.columns == list(getattr(classifier, "feature_names_in_", ()))
    if (reset or inputs.named or inputs.categories is not None) and not is_as_fitted:
        validate_data(classifier, frame.to_native(), reset=reset, skip_check_array=True)
    if raw_categories and as_frame(X) is None:  # CatBoost needs the names of its training.
        frame = frame.rename(dict(zip(frame.columns, inputs.columns or (), strict=False)))
    if inputs.categories is None:
        if inputs.columns is not None:
            check_names(frame, inputs.columns)
        inputs = replace(inputs, categories=categories_for(frame))
    return classifier._features_of(frame, inputs)


def _read_labels(classifier: DecisionClassifier, y: ArrayLike | None) -> tuple[Array, Array]:
    """Return the two sorted classes, and each row's label."""
    if y is None:
        raise ValueError(
            f"{type(classifier).__name__} requires y to be passed, but the target y is None."
        )
    labels = column_or_1d(label_array(y), warn=True)
    if labels.dtype == object and not all(isinstance(label, str) for label in labels):
        if any(isinstance(label, str) for label in labels):
            others = np.array([label for label in labels if not isinstance(label, str)], object)
            raise ValueError(
                f"y holds text, but {len(others):,} of its labels are missing or of another type, "
                f"such as {others[0]!r}. Drop those rows, or fill in their labels."
            )
        as_numbers(labels, "y")
        labels = np.array(labels.tolist())
    classes = np.unique(labels)
    assert_all_finite(classes, input_name="y")
    check_classification_targets(classes if len(classes) <= 2 else labels)
    if len(classes) != 2:
        count = "one class" if len(classes) == 1 else f"{len(classes)} classes"
        raise ValueError(
            f"Only binary classification is supported. y has {count}: {preview(classes)}."
        )
    return classes, labels


def _read_costs(
    classifier: DecisionClassifier, X: Features, y: object, n_rows: int, given: GivenCosts
) -> tuple[Costs | None, dict[str, str] | None]:
    """Return the costs from the constructor and from ``fit``, and the columns that they name."""
    costs = {name: cost for name, cost in given.items() if cost is not None}
    columns = {name: cost for name, cost in costs.items() if isinstance(cost, str)}
    for name in COST_NAMES:
        parameter = getattr(classifier, name)
        if isinstance(parameter, str):
            columns[name] = parameter
        elif np.ndim(parameter):
            raise TypeError(
                f"In the constructor, {name} must be one number, or the name of a column of X. "
                f"Pass an array as fit(X, y, {name}=...)."
            )
        elif parameter is not None:
            number = as_float(parameter, name)
            other = costs.setdefault(name, parameter)
            if other is not parameter and not np.all(np.asarray(other) == number):
                raise ValueError(f"{name} is given both to the constructor and to fit. Give one.")
    costs = read_cost_columns(X, columns, costs)
    for name, column in columns.items():
        if is_changed_by_pipeline(column, costs[name]):
            warn(
                f"{name} names the column {column!r}, but the Pipeline changes its values, and the "
                "changed ones count as the costs. If it is scaled, pass it through instead."
            )
    if not costs:
        return None, None
    if kinds := [each for each in _RATES if getattr(classifier, each) is not None]:
        raise ValueError(
            f"Give either {kinds[0]} or costs (fp, fn), as each sets the cutoff. To count the "
            "target in money, pass the amounts as sample_weight."
        )
    if classifier.cutoff is not None or not {"fp", "fn"} <= set(costs):
        raise ValueError("Give either cutoff, or both costs fp and fn.")
    return Costs.of(n_rows, **costs, aligned_with={"X": X, "y": y}), columns or None


def _read_decision(classifier: DecisionClassifier, costs: Costs | None) -> Decision:
    target = _target_settings(classifier)
    if costs is not None:
        decision = Decision.by(costs)
    elif classifier.cutoff is not None:
        decision = Decision.at(classifier.cutoff)
    else:
        decision = Decision.at(_implied_cutoff(classifier, is_learned=bool(target)))
    return replace(decision, **target)


def _target_settings(classifier: DecisionClassifier) -> Params:
    """Return the target parameters that were given, such as ``budget``, checked and by name."""
    given = {name: getattr(classifier, name) for name in TARGET_SETTINGS}
    given = {name: as_share(each, name) for name, each in given.items() if each is not None}
    kinds = [kind for kind in KINDS if kind in given]
    if kinds and classifier.cutoff is not None:
        raise ValueError(f"Give either cutoff or {kinds[0]}, as a {kinds[0]}'s cutoff is learned.")
    if len(kinds) > 1:
        raise ValueError(f"Give only one of {' and '.join(kinds)}, as each sets the cutoff.")
    if "confidence" in given and kinds in ([], ["budget"]):
        raise ValueError(
            "confidence applies to min_recall, min_precision or max_fpr. Give one too."
        )
    if given.get("confidence", 1) < 0.5:
        raise ValueError(
            "confidence is the share of fits that must meet the target, such as 0.95, and at "
            f"least 0.5; got {classifier.confidence!r}."
        )
    return given


def _implied_cutoff(classifier: DecisionClassifier, *, is_learned: bool) -> float:
    """Return the cutoff of a classifier that was given none: that of its loss, or else 0.5."""
    if not is_learned and any(isinstance(each, ActionsLoss) for each in listed(classifier.loss)):
        raise ValueError(
            "A loss for three or more actions has no one cutoff for predict to use. Give cutoff, "
            "and pass predict_proba to boostloss.decide(actions=...) for the actions."
        )
    if isinstance(classifier.loss, Loss):
        return classifier.loss.cutoff
    cutoffs = {
        each.cutoff
        for each in listed(classifier.loss)
        if isinstance(each, Loss) and each != BetaLoss.log_loss()
    }
    if len(cutoffs) > 1 and not is_learned:
        raise ValueError("The losses aim at different cutoffs. Give cutoff, or fp and fn.")
    return cutoffs.pop() if cutoffs else 0.5


def _stored_decision(
    stored: ModelContext, pos_label: object, X: Features, n_rows: int
) -> tuple[Decision, Costs | None]:
    """Return a frozen model's stated decision and costs, without the threshold that it learned."""
    previous = stored.decision
    if pos_label == stored.classes[1 - stored.positive]:
        raise ValueError(
            f"The frozen model's own decision is about {stored.classes[stored.positive]!r}. To act "
            f"on {pos_label!r}, also give a cutoff, costs, a budget or a target."
        )
    costs = previous.costs_of(n_rows, read_cost_columns(X, stored.cost_columns, {}), {})
    decision = Decision.at(previous.cutoff) if costs is None else Decision.by(costs)
    target = {name: getattr(previous, name) for name in TARGET_SETTINGS}
    return replace(decision, **target), costs
