"""From one TensorFlow graph to ONNX's operators, with tf2onnx."""

import logging
from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx
import tensorflow as tf
from tf2onnx import optimizer, tf_loader, tfonnx, utils
from tf2onnx.onnx_opset.controlflow import Select
from tf2onnx.onnx_opset.tensor import OneHot

from seqyard.backend.tf.onnx_recurrent import MARKER, convert_marker
from seqyard.errors import InputError

_OPSET = 18
_SIMPLIFIERS = {
    "constants": optimizer.ConstFoldOptimizer,
    "duplicates": optimizer.MergeDuplicatedNodesOptimizer,
    "identities": optimizer.IdentityOptimizer,
    "back to back": optimizer.BackToBackOptimizer,
}
# This writes 0 for "as in the input", which is wrong if two reshapes are merged afterwards. So it runs last.
_LAST = {"reshapes": optimizer.ReshapeOptimizer}


def converted(function: Any, model_name: str) -> Any:
    """A concrete function that returns a mapping, with its weights. Inputs and outputs keep their names."""
    logging.getLogger("tf2onnx").setLevel(logging.CRITICAL)  # What it cannot convert is reported below.
    specs, results = function.structured_input_signature[0], sorted(function.structured_outputs)
    inputs = {tensor.name: spec.name for tensor, spec in zip(function.inputs, specs, strict=False)}
    outputs = {tensor.name: name for tensor, name in zip(function.outputs, results, strict=True)}
    handlers = {
        MARKER: convert_marker,
        "Bitcast": _convert_sign_bit,
        "Erfc": _convert_erfc,
        "OneHot": _convert_one_hot,
        "SelectV2": _convert_select,
    }
    frozen = tf_loader.from_function(function, list(inputs), list(outputs))
    with tf.Graph().as_default() as imported:
        tf.import_graph_def(frozen, name="")
        graph = tfonnx.process_tf_graph(
            imported,
            continue_on_error=True,
            opset=_OPSET,
            custom_op_handlers={name: (handler, []) for name, handler in handlers.items()},
            input_names=list(inputs),
            output_names=list(outputs),
            tensors_to_rename=inputs | outputs,
        )
        for passes in (_SIMPLIFIERS, _LAST):
            graph = optimizer.optimize_graph(graph, False, passes)
        proto = graph.make_model("")
    nodes = (node for part in subgraphs(proto.graph) for node in part.node)
    if foreign := sorted({node.op_type for node in nodes if not onnx.defs.has(node.op_type, node.domain)}):
        raise InputError(
            f"ONNX has nothing for {', '.join(foreign)}, which {model_name} uses. "
            "Write that part another way, or use --format savedmodel."
        )
    return proto


def subgraphs(graph: Any) -> Iterator[Any]:
    """`graph`, and the bodies of its loops and branches."""
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from subgraphs(attribute.g)


def _convert_sign_bit(graph: Any, node: Any, *_: Any) -> Any:
    """Keras's `argmax` reads a float's bits only for their sign."""
    users = graph.find_output_consumers(node.output[0])
    masks = [user.inputs[1] for user in users if user.type == "BitwiseAnd" and user.inputs[1].is_const()]
    if [mask.get_tensor_value() for mask in masks] == [-(2**31)] * len(users):
        graph.insert_new_node_on_input(node, "Sign", node.input[0])
        node.type = "Cast"
        node.attr.clear()
        node.set_attr("to", graph.get_dtype(node.output[0]))
    return node


def _convert_one_hot(graph: Any, node: Any, *_: Any) -> Any:
    """In TensorFlow a negative id gives zeros. In ONNX it would count from the end."""
    ids, dtype = node.input[0], utils.map_onnx_to_numpy_type(graph.get_dtype(node.input[0]))
    zero, far = (graph.make_const(f"{node.name}_{n}", np.array(n, dtype)).output[0] for n in (0, 2**30))
    moved = graph.make_node("Where", [graph.make_node("Less", [ids, zero]).output[0], far, ids])
    graph.replace_input(node, ids, moved.output[0], 0)
    OneHot.version_13(graph, node)
    return node


def _convert_select(graph: Any, node: Any, *_: Any) -> Any:
    """tf2onnx would multiply by the condition, which takes six operations and lets NaN through."""
    if graph.get_dtype(node.output[0]) == onnx.TensorProto.BOOL:  # onnxruntime's Where takes none.
        Select.version_9(graph, node)
    else:
        node.type = "Where"
    return node


def _convert_erfc(graph: Any, node: Any, *_: Any) -> Any:
    """As 1 - erf(x), for TensorFlow's GELU."""
    one = graph.make_const(f"{node.name}_one", np.ones((), np.float32))
    node.type = "Sub"
    graph.replace_inputs(node, [one.output[0], graph.make_node("Erf", node.input[:1]).output[0]])
    return node
