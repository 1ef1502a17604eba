"""Class labels of any type, and which of them is the positive one."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from boostloss.callers.sklearn import recoded_classes
from boostloss.data.checks import Array, Estimator, FeaturesLike, Floats, as_probability, preview

_RECODING = (
    "scikit-learn's ensembles, calibration and cross_val_predict recode the labels to 0 and 1 in "
    "sorted order. With them, encode y yourself, as in `y == positive_label`, and leave pos_label "
    "out."
)


def positive_index(classes: Array, pos_label: object, *, is_symmetric: bool = False) -> int:
    """Return the positive class's index among two. Without ``pos_label``, it must be 1 or True.

    If the decision ``is_symmetric``, either class gives the same result, and the larger is taken.
    """
    listed = classes.tolist()
    if pos_label is None:
        is_harmless = is_symmetric and classes.dtype.kind in "iuf"
        if listed not in ([0, 1], [-1, 1]) and not is_harmless:
            raise ValueError(
                f"The classes are {preview(classes)}. Set pos_label to the one whose probability "
                "the cutoff applies to."
            )
        return 1
    if pos_label not in listed:
        hint = f" {_RECODING}" if listed == [0, 1] else ""
        raise ValueError(
            f"pos_label={pos_label!r} is not one of the classes {preview(classes)}.{hint}"
        )
    return int(listed.index(pos_label))


def check_not_recoded(pos_label: object) -> None:
    """Refuse a ``pos_label`` that names the other class once scikit-learn has recoded the labels.

    With labels 1 and 2, pos_label=1 would then stand for 2.
    """
    for classes in recoded_classes():
        if len(classes) == 2 and pos_label in classes and pos_label == 1 - classes.index(pos_label):
            raise ValueError(f"pos_label={pos_label!r} would name the other class. {_RECODING}")


def label_array(y: ArrayLike) -> Array:
    """Return labels of any type as an array. Masked ones are refused, as NumPy drops the mask."""
    if np.ma.is_masked(y):
        raise ValueError("y has masked entries. Drop those rows, or fill in their labels.")
    return np.asarray(y)


def class_indices(y: ArrayLike, classes: Array) -> NDArray[np.intp]:
    labels = label_array(y)
    if labels.ndim != 1 and labels.shape[1:] != (1,):
        raise ValueError(f"y must have one label per row, but has shape {labels.shape}.")
    labels = labels.reshape(-1)
    indices = np.full(len(labels), -1)
    for index, label in enumerate(classes):
        indices += (labels == label) * (index + 1)  # This is quicker than assigning under a mask.
    if (indices < 0).any():
        raise ValueError(
            f"y has unknown labels, {preview(labels[indices < 0])}; the classes are "
            f"{preview(classes)}."
        )
    return indices


def agreed_pos_label(pos_label: object, estimators: Iterable[Estimator]) -> object:
    """Return ``pos_label`` if it is given, or else the one that the estimators agree on."""
    if pos_label is not None:
        return pos_label
    aimed = _pos_labels_within(list(estimators), set())
    if len(aimed) > 1:
        raise ValueError(f"The estimators aim at different classes, {aimed}. Set pos_label.")
    return aimed.pop() if aimed else None


def _pos_labels_within(value: Any, seen: set[int]) -> set[object]:
    """Return every pos_label in an estimator and those it wraps, or in a list or grid of them.

    ``get_params(deep=True)`` is not enough: it stops at a FrozenEstimator and at a search's grid.
    """
    if isinstance(value, list | tuple):
        return {aim for each in value for aim in _pos_labels_within(each, seen)}
    if isinstance(value, Mapping):
        aims = _pos_labels_within(list(value.values()), seen)
        for name, setting in value.items():
            if str(name).rpartition("__")[2] == "pos_label":
                aims.update(np.ravel(np.asarray(setting, dtype=object)))  # A grid lists several.
        return aims - {None}
    is_estimator = hasattr(value, "fit") or hasattr(value, "predict_proba")
    if not is_estimator or isinstance(value, type) or id(value) in seen:
        return set()
    seen.add(id(value))
    attributes = getattr(value, "__dict__", {})
    if "best_estimator_" in attributes:  # A fitted search predicts with its winner alone.
        return _pos_labels_within(value.best_estimator_, seen)
    settings = value.get_params() if hasattr(value, "get_params") else attributes
    top_level = {name: each for name, each in settings.items() if "__" not in name}
    return _pos_labels_within(top_level, seen)


def forecast_of(
    estimator: Estimator,
    X: FeaturesLike,
    y: ArrayLike,
    pos_label: object,
    *,
    is_symmetric: bool = False,
) -> tuple[Floats, Floats]:
    """Return encoded labels and a classifier's probabilities, as a vector for two classes."""
    classes, table = np.asarray(estimator.classes_), np.asarray(estimator.predict_proba(X))
    if table.ndim != 2:
        raise ValueError(
            "predict_proba must give one column per class. An LGBMClassifier with a custom "
            "objective gives margins: use TailoredClassifier instead."
        )
    indices = class_indices(y, classes)
    if len(classes) != 2:
        return indices.astype(np.float64), table
    positive = positive_index(
        classes, agreed_pos_label(pos_label, [estimator]), is_symmetric=is_symmetric
    )
    return (indices == positive).astype(np.float64), as_probability(table[:, positive])


def last_step(model: Estimator) -> Estimator:
    """Return the classifier that predicts for a pipeline, a search or a frozen estimator."""
    if hasattr(model, "steps"):
        return last_step(model.steps[-1][1])
    if type(model).__name__ == "FrozenEstimator":
        return last_step(model.estimator)
    return last_step(model.best_estimator_) if hasattr(model, "best_estimator_") else model
