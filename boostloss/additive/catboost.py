"""Read the trees of a CatBoost model."""

import json
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import catboost
import numpy as np

from boostloss.additive.ensemble import Bound, Branch, CategoryNames, Ensemble, Leaf, Lookup, Node
from boostloss.additive.refusals import PASS_REFERENCE, check_additive, refuse_objective
from boostloss.data.checks import JsonObject

_UNSEEN = "\N{SYMBOL FOR NULL}"
# A counter table's key is the category's hash times this, in 64 bits.
_KEY_FACTOR = 0x4906BA494954CB65**2
_ALL_ONES = 2**64 - 1  # This key marks an empty slot.


def read_trees(booster: catboost.CatBoost, estimator: object, known: CategoryNames) -> Ensemble:
    metadata = dict(booster.get_metadata())
    params = json.loads(metadata.get("params", "{}"))  # A sum of models keeps only their loss.
    loss = params.get("loss_function") or json.loads(metadata.get("loss_function", "{}"))
    if (objective := loss.get("type", "unknown")) not in ("Logloss", "CrossEntropy"):
        refuse_objective(objective, "loss_function='Logloss'")
    if booster.get_text_feature_indices() or booster.get_embedding_feature_indices():
        raise ValueError(
            "A scorecard cannot list text or embedding features. Train the model without them."
        )
    _check_has_leaf_weights(booster)
    listed = booster.feature_names_
    positions = booster.get_cat_feature_indices()
    names = None if listed == list(map(str, range(len(listed)))) else list(listed)
    categories = {position: known[position] for position in known if position in positions}
    probe = _probe(len(listed), positions, categories)
    try:
        leaves = booster.calc_leaf_indexes(probe)
    except catboost.CatBoostError as error:
        raise ValueError(
            "This CatBoost model does not list all the columns that it reads, as after "
            "drop_unused_features(). Make the scorecard before that: it leaves them out anyway."
        ) from error
    model = _as_json(booster, probe)
    factor, bias = booster.get_scale_and_bias()

    info = model["features_info"]
    roots = model.get("trees") or map(_nested, model["oblivious_trees"])
    features_by_split = _features_by_split(info)
    used = []
    for root in roots:
        features = set().union(*(features_by_split[index] for index in _split_indices(root)))
        check_additive(features, names, "depth=1")
        used.append((root, min(features, default=None)))
    _check_all_named(model, categories)

    ends = np.cumsum(booster.get_tree_leaf_counts(), dtype=int)[:-1]
    values = np.split(factor * booster.get_leaf_values(), ends)
    weights = np.split(booster.get_leaf_weights(), ends)
    trees: list[Node | Lookup] = []
    for index, (root, feature) in enumerate(used):
        if feature is not None and feature in categories:
            mean = float(np.average(values[index], weights=weights[index]))
            trees.append(Lookup(feature, values[index][leaves[:, index]], mean))
        else:
            trees.append(_node(root, info.get("float_features", []), factor))
    constraints = params.get("tree_learner_options", {}).get("monotone_constraints") or {}
    # The constraints count only the numeric features.
    numeric = [position for position in range(len(listed)) if position not in positions]
    return Ensemble(
        trees,
        float(bias),
        len(listed),
        names,
        categories,
        {numeric[int(index)]: sign for index, sign in constraints.items()},
        raw_categories=bool(positions),
    )


def _check_has_leaf_weights(booster: catboost.CatBoost) -> None:
    """Refuse a model without leaf weights, for which CatBoost's JSON export reads stray memory."""
    try:
        booster.get_feature_importance(type="PredictionValuesChange", thread_count=1)
    except catboost.CatBoostError as error:
        raise ValueError(
            "This CatBoost model lacks the sizes of its leaves, as one read from ONNX or CoreML "
            "does. Load it from a .cbm file."
        ) from error


def _probe(n_features: int, positions: list[int], categories: CategoryNames) -> catboost.Pool:
    """Build rows in which row i holds each feature's category i, and the last an unseen category.

    The model stores only the hash of a category, so it is asked which leaves these rows reach.
    """
    n_rows = 1 + max(map(len, categories.values()), default=0)
    rows = np.zeros((n_rows, n_features), dtype=object)
    rows[:, positions] = _UNSEEN
    for position, names in categories.items():
        rows[: len(names), position] = names
    return catboost.Pool(rows, cat_features=positions)


def _as_json(booster: catboost.CatBoost, probe: catboost.Pool) -> JsonObject:
    with TemporaryDirectory() as folder:
        path = Path(folder) / "model.json"
        booster.save_model(str(path), format="json", pool=probe)
        return dict(json.loads(path.read_bytes()))


def _nested(tree: JsonObject, depth: int = 0, leaf: int = 0) -> JsonObject:
    """Turn a symmetric tree into nested nodes. Each split sets one bit of the leaf's index."""
    if depth == len(tree["splits"] or ()):
        return {"value": tree["leaf_values"][leaf], "weight": tree["leaf_weights"][leaf]}
    return {
        "split": tree["splits"][depth],
        "left": _nested(tree, depth + 1, leaf),
        "right": _nested(tree, depth + 1, leaf | 1 << depth),
    }


def _split_indices(node: JsonObject) -> Iterator[int]:
    if "split" in node:
        yield node["split"]["split_index"]
        yield from _split_indices(node["left"])
        yield from _split_indices(node["right"])


def _features_by_split(info: JsonObject) -> list[set[int]]:
    """List the features that each split uses, in the order in which CatBoost numbers the splits.

    The numeric borders come first, then the one-hot values, and then the counters.
    """
    numeric, categorical = info.get("float_features", []), info.get("categorical_features", [])
    features = [{each["flat_feature_index"]} for each in numeric for _ in each["borders"] or ()]
    features += [
        {each["flat_feature_index"]} for each in categorical for _ in each.get("values") or ()
    ]
    for counter in info.get("ctrs", ()):
        parts = [
            categorical[part["cat_feature_index"]]
            if "cat_feature_index" in part
            else numeric[part["float_feature_index"]]
            for part in counter["elements"]
        ]
        features += [{part["flat_feature_index"] for part in parts}] * len(counter["borders"])
    return features


def _check_all_named(model: JsonObject, known: CategoryNames) -> None:
    """Refuse a model with a category that has no name, which the card would treat as unseen."""
    info = model["features_info"]
    hashes = {each["value"]: each["hash"] for each in info.get("cat_features_hash") or ()}
    for index, feature in enumerate(info.get("categorical_features", ())):
        keys = {_key(value) for value in feature.get("values") or ()}
        for identifier, table in (model.get("ctr_data") or {}).items():
            if json.loads(identifier)["identifier"][0]["cat_feature_index"] == index:
                keys |= set(map(int, table["hash_map"][:: table["hash_stride"]])) - {_ALL_ONES}
        position = feature["flat_feature_index"]
        spellings = {str(name) for name in known.get(position, ())}
        spellings |= {str(int(name)) for name in known.get(position, ()) if isinstance(name, bool)}
        unnamed = keys - {_key(hashes[name]) for name in spellings & hashes.keys()}
        if unnamed or position not in known:
            raise ValueError(
                "A CatBoost model does not store the names of its categories, and some of column "
                f"{feature.get('feature_id') or position!r} are not known. {PASS_REFERENCE}"
            )


def _key(category_hash: int) -> int:
    signed = (category_hash + 2**31) % 2**32 - 2**31
    return _KEY_FACTOR * signed & _ALL_ONES


def _node(node: JsonObject, numeric: list[JsonObject], factor: float) -> Node:
    if "split" not in node:
        return Leaf(factor * node["value"], node["weight"])
    feature = numeric[node["split"]["float_feature_index"]]
    return Branch(
        feature["flat_feature_index"],
        Bound.in_float32(node["split"]["border"], strict=False),
        _node(node["left"], numeric, factor),
        _node(node["right"], numeric, factor),
        missing_passes=not (feature["has_nans"] and feature["nan_value_treatment"] == "AsTrue"),
        saw_missing=feature["has_nans"],
    )
