"""Read and convert a trained XGBoost model."""

import numpy as np
import xgboost
from scipy.special import expit, logit

from boostloss.boosting.xgboost import is_linear
from boostloss.callers.xgboost import BINARY, WITH_LINK, WITHOUT_LINK, learner_of
from boostloss.data.checks import Estimator, Floats, JsonObject
from boostloss.data.columns import as_codes, category_dtypes
from boostloss.data.rows import Rows
from boostloss.hosts.xgboost.document import (
    Document,
    base_score_entry,
    category_columns,
    document_of,
    dropout_weights,
    forest_of,
    is_outside_ascii,
    parsed,
    serialized,
)

RECORD_ATTRIBUTE = "boostloss"
ROUNDS_ATTRIBUTE = "boostloss_rounds"  # It holds the rounds that a train function returned.
VERSION = tuple(map(int, xgboost.__version__.split(".")[:2]))

# XGBoost holds the intercept as a probability in single precision, which blurs large margins.
_STORABLE_MARGINS = (-13.0, 4.0)
_CLIP = 1e-6  # From version 3.2, base_score counts as at least this far from 0 and 1.


def has_one_output(learner: JsonObject) -> bool:
    sizes = learner["learner_model_param"]
    return {int(sizes["num_class"]), int(sizes.get("num_target", 1))} <= {0, 1}


def base_score_of(booster: xgboost.Booster) -> float:
    return _base_score(learner_of(booster))


def _base_score(learner: JsonObject) -> float:
    return float(learner["learner_model_param"]["base_score"].strip("[]"))


def has_usual_intercept(document: Document) -> bool:
    """Return whether all versions of XGBoost read the same margin from its base_score."""
    learner = document["learner"]
    return learner["objective"]["name"] != BINARY or _CLIP <= _base_score(learner) <= 1 - _CLIP


def intercept_of(document: Document) -> float:
    """Return the intercept of a model with a link, as the version that wrote it computes it."""
    one = np.float32(1)
    probability = np.float32(_base_score(document["learner"]))
    if not 0 <= probability <= 1:
        raise ValueError(f"its base_score is {probability}")
    if tuple(document["version"]) >= (3, 2):
        probability = np.clip(probability, np.float32(_CLIP), one - np.float32(_CLIP))
    return float(-np.log(one / probability - one))


def set_intercept(document: Document, margin: float) -> None:
    """Store the intercept in base_score, and in the first tree whatever that cannot hold."""
    storable = float(np.clip(margin, *_STORABLE_MARGINS))
    probability = float(np.float32(expit(storable)))
    # Given more than nine digits, XGBoost 2 falls back to 0.5.
    document["learner"]["learner_model_param"]["base_score"] = f"{probability:.8E}"
    if storable == margin:
        return
    forest = forest_of(document)
    rest = margin - float(logit(probability))
    if "weights" in forest:
        forest["weights"][-1] += rest
    elif forest["trees"]:
        _map_leaves(forest["trees"][0], 1, rest / (dropout_weights(document) or [1])[0])
    else:
        raise ValueError("The booster has no trees yet. Train it for at least one round.")


def translated(document: Document, written: tuple[int, ...]) -> bytearray | None:
    """Return a model in the layout of the installed version, or None if it has that already.

    ``written`` is the version that wrote it. The document is changed in place.
    """
    learner = document["learner"]
    forest = forest_of(document)
    if written < (3, 4) <= VERSION and any(map(is_outside_ascii, category_columns(document))):
        # Such names are garbled and match no category, so only the codes can serve.
        forest["cats"] = {"enc": [], "feature_segments": [], "sorted_idx": []}
    elif written <= VERSION and has_usual_intercept(document):
        return None
    sizes = learner["learner_model_param"]
    if not has_usual_intercept(document):
        set_intercept(document, intercept_of(document))
    if VERSION < (3, 1):
        sizes["base_score"] = sizes["base_score"].strip("[]")
    if VERSION < (3, 5):
        for column in category_columns(document):
            if "utf8_bytes" in column:
                column["values"] = column.pop("utf8_bytes")
    if VERSION < (3, 4) and (weights := dropout_weights(document)):
        forest.pop("weight_drop", None)
        trees = {"name": "gbtree", "model": forest}
        holder = trees if VERSION >= (3, 3) else {"name": "dart", "gbtree": trees}
        learner["gradient_booster"] = holder | {"weight_drop": weights}
    return serialized(document)


def _map_leaves(tree: Document, factor: float, shift: float) -> None:
    """Change a tree's values in place. At a leaf, its split_conditions hold its value."""
    values = np.array(tree["split_conditions"], np.float64)
    is_leaf = np.equal(tree["left_children"], -1)
    tree["split_conditions"][:] = np.where(is_leaf, factor * values + shift, values)
    tree["base_weights"][:] = factor * np.array(tree["base_weights"], np.float64) + shift


def to_probability_model(
    booster: xgboost.Booster, intercept: float | None, record: str | None
) -> xgboost.Booster:
    learner = learner_of(booster)
    name = learner["objective"]["name"]
    if name not in (*WITH_LINK, *WITHOUT_LINK) or not has_one_output(learner):
        raise ValueError(
            f"This is a {name} model, whose raw scores are not binary log-odds. Pass a model that "
            "was trained with a boostloss objective, or with binary:logistic."
        )
    if intercept is None and name in WITHOUT_LINK:
        intercept = base_score_of(booster)
    if intercept is None and name == BINARY:
        converted = xgboost.Booster(model_file=booster.save_raw("ubj"))
    else:
        document = document_of(booster)
        set_intercept(document, intercept_of(document) if intercept is None else intercept)
        objective = {"name": BINARY, "reg_loss_param": {"scale_pos_weight": "1"}}
        document["learner"]["objective"] = objective
        converted = xgboost.Booster(model_file=serialized(document))
    if record is not None:
        converted.set_attr(**{RECORD_ATTRIBUTE: record})
    return converted


def rescaled(booster: xgboost.Booster, slope: float, shift: float) -> xgboost.Booster:
    # Changing the model's own bytes takes a quarter of the time of writing and reading its JSON.
    content = booster.save_raw("ubj")
    document = parsed(content)
    forest = forest_of(document)
    old_entry = base_score_entry(document)
    if "weights" in forest:
        forest["weights"] *= slope
    for tree in forest.get("trees", ()):
        _map_leaves(tree, slope, 0)
    set_intercept(document, slope * intercept_of(document) + shift)
    copied = xgboost.Booster(model_file=content.replace(old_entry, base_score_entry(document)))
    copied.set_attr(**{RECORD_ATTRIBUTE: None})
    return copied


def leaf_counts(
    booster: xgboost.Booster, estimator: Estimator, rows: Rows
) -> tuple[Floats, Floats]:
    """Return how many training rows, and how many of these, reach each leaf of the first tree.

    XGBoost stores sums of Hessians. In the first tree of log-loss they are proportional to counts,
    apart from a class weight.
    """
    learner = learner_of(booster)
    if is_linear(learner) or not booster.num_boosted_rounds():
        return np.empty(0), np.empty(0)
    first = truncated(booster, 1)
    tree = forest_of(document_of(first))["trees"][0]
    start = _base_score(learner)  # Each row's first Hessian is start * (1 - start).
    positions = category_dtypes(rows.X)
    X = as_codes(rows.X, positions, np.float32) if positions else rows.X
    data = xgboost.DMatrix(X, missing=estimator.missing, enable_categorical=True)
    leaf = first.predict(data, pred_leaf=True, validate_features=False).reshape(len(rows), -1)[:, 0]
    class_weight = float(learner["objective"]["reg_loss_param"]["scale_pos_weight"])
    stored = np.array(tree["sum_hessian"]) / (start * (1 - start))
    seen = np.bincount(leaf.astype(np.intp), np.where(rows.y, class_weight, 1), len(stored))
    is_leaf = np.array(tree["left_children"]) == -1
    # A weighted row counts as several. This brings the totals back to about the number of rows.
    return stored[is_leaf] / class_weight**0.5, seen[is_leaf] / class_weight**0.5


def truncated(booster: xgboost.Booster, rounds: int) -> xgboost.Booster:
    """Return a copy with only the first rounds. Unlike a slice, it keeps its metadata."""
    first_rounds = booster[:rounds]
    restore_categories(first_rounds, booster)
    first_rounds.set_attr(**{RECORD_ATTRIBUTE: booster.attr(RECORD_ATTRIBUTE)})
    return first_rounds


def restore_categories(part: xgboost.Booster, whole: xgboost.Booster) -> None:
    """Copy the names of the categories into a slice of a model, which lacks them before 3.4.1."""
    if VERSION < (3, 1) or whole.get_categories().empty() or not part.get_categories().empty():
        return
    document = document_of(part)
    forest_of(document)["cats"] = forest_of(document_of(whole))["cats"]
    part.load_model(serialized(document))
