"""A model as an ONNX graph: its columns, a float64 matrix of slots, one tree ensemble, the answers."""

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from fastforest.data.aliases import Json
from fastforest.data.encoding.columns import Column
from fastforest.io.exports.float32 import check_float32
from fastforest.model.model import Model
from fastforest.model.tasks import Supervised
from fastforest.model.tasks.task import Link
from fastforest.model.tree_view import TreeView

try:
    from onnx import AttributeProto, ModelProto, TensorProto, ValueInfoProto, helper, numpy_helper
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("to_onnx needs the onnx package: pip install onnx") from error

MISSING_TEXT = "\uffff"  # ONNX has no null, and Unicode keeps this code free of meaning
_ML = "ai.onnx.ml"
# Version 5 of the tree ensemble gives a leaf one value, which would take a copy of each tree per class.
_OPSETS = {"": 17, _ML: 4}
_IR_VERSION = 9
_MAX_BYTES, _BYTES_PER_NODE, _BYTES_PER_VALUE = 2**31, 40, 20  # protobuf's limit, and what counts towards it


class _Graph:
    """Collects nodes, and keeps every name apart from the user's."""

    def __init__(self, input_names: list[str]) -> None:
        self.proto = helper.make_graph([], "forest", [], [])
        self._taken = {""}
        self.input_names = [self._free(name) for name in input_names]

    def _free(self, name: str) -> str:
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return name

    def input(self, name: str, dtype: DTypeLike, *width: int) -> str:
        self.proto.input.append(_described(name, dtype, width))
        return name

    def output(self, name: str, source: str, dtype: DTypeLike, *width: int) -> None:
        name = self._free(name)
        self.proto.node.append(helper.make_node("Identity", [source], [name]))
        self.proto.output.append(_described(name, dtype, width))

    def constant(self, values: ArrayLike) -> str:
        name = self._free(f"constant_{len(self.proto.initializer)}")
        self.proto.initializer.append(numpy_helper.from_array(np.asarray(values), name))
        return name

    def add(self, operator: str, *inputs: str, **attributes: Json) -> str:
        name = self._free(f"{operator}_{len(self.proto.node)}")
        self.proto.node.append(helper.make_node(operator, inputs, [name], **attributes))
        return name


def _described(name: str, dtype: DTypeLike, width: tuple[int, ...]) -> ValueInfoProto:
    return helper.make_tensor_value_info(
        name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), ["n", *width]
    )


def export(model: Model[Supervised], dtype: np.dtype) -> ModelProto:
    """Return the graph of a model whose numeric columns come as `dtype`."""
    trees, schema, task = TreeView(model), model.schema, model.task
    _check(trees, dtype)
    if schema.names is None and schema.is_plain:
        graph = _Graph(["X"])
        slots = graph.add("Cast", graph.input("X", dtype, schema.n_columns), to=TensorProto.DOUBLE)
    else:
        graph = _Graph(schema.feature_names)
        parts = [_slots_of(graph, trees, feature, dtype) for feature in range(schema.n_features)]
        slots = graph.add("Concat", *parts, axis=1)
    means = _mean_values(graph, trees, slots)
    (_add_class_outputs if task.classes else _add_prediction)(graph, means, task)
    opsets = [helper.make_opsetid(*opset) for opset in _OPSETS.items()]
    return helper.make_model(
        graph.proto, opset_imports=opsets, ir_version=_IR_VERSION, producer_name="fastforest"
    )


def _check(trees: TreeView, dtype: np.dtype) -> None:
    schema, forest = trees.schema, trees.forest
    if dtype not in (np.float32, np.float64):
        raise ValueError(f"dtype must be float32 or float64, not {dtype}.")
    size = _BYTES_PER_NODE * forest.node_start[-1] + _BYTES_PER_VALUE * len(forest.value)
    if size + 4 * forest.level_order.size > _MAX_BYTES:
        raise ValueError(
            f"With {forest.node_start[-1]:,} nodes, this model is past ONNX's limit of 2 GB. "
            "Fit fewer trees, or smaller ones with min_samples_leaf."
        )
    columns = [schema.columns[index] for index in schema.column_of_feature]
    for name, column in zip(schema.feature_names, columns, strict=True):
        if column.exact_values or (
            not column.is_text and len(set(map(float, column.levels))) < len(column.levels)
        ):
            raise ValueError(
                f"Column {name!r} cannot be exported: even float64 would merge values that the model "
                "separates. Subtract an offset from it, round it or make it text before fitting."
            )
    is_rounded = np.array([column.kind == "number" and dtype == np.float32 for column in columns])
    check_float32(trees, is_rounded, "Pass dtype='float64'.")


def _slots_of(graph: _Graph, trees: TreeView, feature: int, dtype: np.dtype) -> str:
    """Add a feature's input, and return its slots as a float64 matrix."""
    column = trees.schema.columns[trees.schema.column_of_feature[feature]]
    kind = object if column.is_text else dtype if column.kind == "number" else np.float64
    values = graph.input(graph.input_names[feature], kind)
    if column.kind == "category":
        places = np.append(np.arange(column.n_levels), np.nan).astype(np.float32)[:, None]
        places = trees.places_of_levels(feature) if trees.schema.n_levels[feature] else places
        values = graph.add("Gather", graph.constant(places), _codes(graph, values, column))
    else:
        values = graph.add("Unsqueeze", values, graph.constant([1]))
    return graph.add("Cast", values, to=TensorProto.DOUBLE)


def _codes(graph: _Graph, values: str, column: Column) -> str:
    """Look up each value's code; that of a missing value follows the last level's."""
    code_of = {level: code for code, level in enumerate(column.levels)}
    code_of.setdefault(MISSING_TEXT if column.is_text else np.nan, column.n_levels)
    keys = np.array(list(code_of), object if column.is_text else np.float64)
    tensors = {
        "keys": keys,
        "values": np.array(list(code_of.values())),
        "default": np.array([len(column.levels)]),
    }
    attributes = {f"{name}_tensor": numpy_helper.from_array(array) for name, array in tensors.items()}
    return graph.add("LabelEncoder", values, domain=_ML, **attributes)


def _mean_values(graph: _Graph, trees: TreeView, slots: str) -> str:
    """Add the trees, and return the mean of their leaf values as float64."""
    forest, value = trees.forest, trees.forest.value
    # The operator rounds its result to float32, so an offset and a scale are applied after it.
    offset = (
        np.zeros(1)
        if trees.model.task.classes
        else np.clip(0, *np.quantile(trees.leaf_values, [0, 1], axis=0))
    )
    value = value.reshape(-1, len(offset)) - offset
    scale = np.ldexp(1.0, np.frexp(np.abs(value).max(axis=0))[1])
    thresholds = trees.thresholds(trees.schema.n_levels > 0)
    thresholds[trees.last_left_rank < 0] = np.nan  # not even minus infinity is at most this
    means = graph.add(
        "TreeEnsembleRegressor",
        slots,
        domain=_ML,
        n_targets=forest.n_values,
        aggregate_function="AVERAGE",
        nodes_values_as_tensor=numpy_helper.from_array(thresholds),
        target_weights_as_tensor=numpy_helper.from_array((value / scale).ravel()),
    )
    # `make_node` would test the type of each of millions of items.
    attributes = graph.proto.node[-1].attribute
    modes = np.array([b"BRANCH_LEQ", b"LEAF"], object)[trees.is_leaf.astype(np.intp)]
    attributes.add(name="nodes_modes", type=AttributeProto.STRINGS, strings=modes.tolist())
    for name, numbers in _numbering(trees).items():
        attributes.add(name=name, type=AttributeProto.INTS, ints=numbers.astype(np.int64).tolist())
    scaled = graph.add("Mul", graph.add("Cast", means, to=TensorProto.DOUBLE), graph.constant(scale))
    return graph.add("Add", scaled, graph.constant(offset))


def _numbering(trees: TreeView) -> dict[str, np.ndarray]:
    """Return the ensemble's integer attributes: how nodes link, and where each leaf value belongs."""
    forest, tree, is_inner = trees.forest, trees.forest.tree_of_nodes, ~trees.is_leaf
    node, leaves = np.arange(len(tree)) - forest.node_start[tree], np.flatnonzero(trees.is_leaf)
    leaves = leaves[np.argsort(forest.leaf_start[tree[leaves]] + forest.leaf_numbers[leaves], kind="stable")]
    left = forest.left_children - forest.node_start[tree]
    if len(forest.entry_start):
        owners, targets = leaves.repeat(np.diff(forest.entry_start)), forest.entry_column
    else:
        owners, targets = leaves.repeat(forest.n_values), np.tile(np.arange(forest.n_values), len(leaves))
    return {
        "nodes_treeids": tree,
        "nodes_nodeids": node,
        "nodes_featureids": trees.slot,
        "nodes_truenodeids": is_inner * left,
        "nodes_falsenodeids": is_inner * (left + 1),
        "nodes_missing_value_tracks_true": forest.missing_left,
        "target_treeids": tree[owners],
        "target_nodeids": node[owners],
        "target_ids": targets,
    }


def _linked(graph: _Graph, numbers: str, link: Link) -> str:
    for operator, operands in link:
        numbers = graph.add(operator, numbers, *map(graph.constant, operands))
    return numbers


def _add_prediction(graph: _Graph, means: str, task: Supervised) -> None:
    answers = _linked(graph, means, task.link(0))
    if task.n_outputs == 1:
        graph.output("prediction", graph.add("Squeeze", answers, graph.constant([1])), np.float64)
    else:
        graph.output("prediction", answers, np.float64, task.n_outputs)


def _add_class_outputs(graph: _Graph, means: str, task: Supervised) -> None:
    if task.n_classes == (2,):  # the trees hold only the second class's number
        both = graph.constant(task.additive(np.zeros(1)).sum())
        means = graph.add("Concat", graph.add("Sub", both, means), means, axis=1)
    first, classes = 0, task.classes
    for output, labels in enumerate(classes):
        suffix = f"_{output}" if len(classes) > 1 else ""
        shares = graph.add("Slice", means, *(graph.constant([k]) for k in (first, first + len(labels), 1)))
        shares = _linked(graph, shares, task.link(output))
        first += len(labels)
        labels = np.array(labels.tolist()) if labels.dtype == object else labels
        labels = labels if labels.dtype.kind in "biuf" else labels.astype(str).astype(object)
        chosen = graph.add("Gather", graph.constant(labels), graph.add("ArgMax", shares, axis=1, keepdims=0))
        graph.output(f"label{suffix}", chosen, labels.dtype)
        graph.output(f"probabilities{suffix}", shares, np.float64, len(labels))
