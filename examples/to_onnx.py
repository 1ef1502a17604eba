"""Convert a saved model to ONNX, so that its label output gives the classifier's decisions.

This needs onnx, onnxmltools and numeric features, but not boostloss. docs/shipping.md says how to
read the record.
"""

import numpy as np
import onnx
import onnxmltools
from onnxmltools.convert.common.data_types import FloatTensorType


def convert(booster, n_features):
    """The model's graph. Its label output is cut at 0.5, and knows no class names."""
    inputs = [("X", FloatTensorType([None, n_features]))]
    library = type(booster).__module__.partition(".")[0]
    if library == "xgboost":
        unnamed = booster.copy()
        unnamed.feature_names = None  # The converter cannot read them.
        return onnxmltools.convert_xgboost(unnamed, initial_types=inputs)
    if library == "lightgbm":
        return onnxmltools.convert_lightgbm(booster, initial_types=inputs, zipmap=False)
    return convert_catboost(booster)


def convert_catboost(booster):
    """ONNX Runtime misreads a CatBoost model's bias, so this moves it into the first tree."""
    from catboost.utils import convert_to_onnx_object

    converted = convert_to_onnx_object(booster)
    trees = converted.graph.node[0]
    fields = {each.name: each for each in trees.attribute}
    if bias := fields.get("base_values"):
        for leaf, tree in enumerate(fields["class_treeids"].ints):
            if tree == 0:
                fields["class_weights"].floats[leaf] += bias.floats[fields["class_ids"].ints[leaf]]
        trees.attribute.remove(bias)
    return converted


def cut_at_cutoff(converted, record):
    """Make the label output of a converted model give the classifier's decisions."""
    if record.get("calibration") and not record.get("calibration_in_trees"):
        raise ValueError("Open this older model with load_classifier, and save its booster_ again.")
    positive = record.get("pos_label", 1)
    names = np.array(sorted(record.get("classes", [0, 1]), key=lambda name: name == positive))
    constants = {"column": np.int64(1), "cutoff": np.float32(record["cutoff"]), "names": names}

    graph, node = converted.graph, onnx.helper.make_node
    trees = next(each for each in graph.node if each.op_type == "TreeEnsembleClassifier")
    for each in graph.node:
        each.output[:] = ["unused" if name == "label" else name for name in each.output]
    graph.initializer.extend(onnx.numpy_helper.from_array(v, k) for k, v in constants.items())
    graph.node.extend(
        [
            node("Gather", [trees.output[1], "column"], ["positive"], axis=1),
            node("Greater", ["positive", "cutoff"], ["act"]),
            node("Cast", ["act"], ["index"], to=onnx.TensorProto.INT64),
            node("Gather", ["names", "index"], ["label"]),
        ]
    )
    kind = graph.initializer[-1].data_type
    graph.output[0].CopyFrom(onnx.helper.make_tensor_value_info("label", kind, [None]))
    opsets = {each.domain: each.version for each in converted.opset_import} | {"": 13}
    converted.ClearField("opset_import")
    converted.opset_import.extend(onnx.helper.make_opsetid(*each) for each in opsets.items())
    return converted
