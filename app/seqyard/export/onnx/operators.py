"""From one TensorFlow graph to ONNX's operators, with tf2onnx."""

import logging
from collections.abc import Iterator
from typing import Any
from unittest.mock import patch

import onnx
import tensorflow as tf
from onnxruntime.capi.onnxruntime_pybind11_state import get_all_operator_schema
from tf2onnx import optimizer, tf_loader, tfonnx

from seqyard.errors import InputError
from seqyard.export.onnx.handlers import HANDLERS
from seqyard.spelling import option

MICROSOFT = "com.microsoft"  # The domain of onnxruntime's own operators
_OPSET = 18
_NO_END = 10**9  # How tf2onnx ends a slice that has no end
# Not ReshapeOptimizer, which errs where sizes are 0 or change places, or BackToBackOptimizer, which drops
# casts that matter.
_SIMPLIFIERS = {
    "constants": optimizer.ConstFoldOptimizer,
    "duplicates": optimizer.MergeDuplicatedNodesOptimizer,
    "identities": optimizer.IdentityOptimizer,
}


def converted(function: Any, model_name: str) -> Any:
    """A concrete function that returns a mapping, with its weights. Inputs and outputs keep their names."""
    logging.getLogger("tf2onnx").setLevel(logging.CRITICAL)  # What it cannot convert is reported below.
    specs, results = function.structured_input_signature[0], sorted(function.structured_outputs)
    inputs = {tensor.name: spec.name for tensor, spec in zip(function.inputs, specs, strict=False)}
    outputs = {tensor.name: name for tensor, name in zip(function.outputs, results, strict=True)}
    # Each lookup table that was made in this process has left a None there, which freezing warns of.
    function.graph.clear_collection(tf.compat.v1.GraphKeys.TABLE_INITIALIZERS)
    frozen = tf_loader.from_function(function, list(inputs), list(outputs))
    # That rewriter takes any reshape to `[n, -1]` to keep the first axis, and has no option to turn it off.
    with tf.Graph().as_default() as imported, patch.object(tfonnx, "rewrite_flatten", lambda _, nodes: nodes):
        tf.import_graph_def(frozen, name="")
        graph = tfonnx.process_tf_graph(
            imported,
            continue_on_error=True,
            opset=_OPSET,
            extra_opset=[onnx.helper.make_opsetid(MICROSOFT, 1)],
            custom_op_handlers={name: (handler, []) for name, handler in HANDLERS.items()},
            input_names=list(inputs),
            output_names=list(outputs),
            tensors_to_rename=inputs | outputs,
        )
        _skip_whole_slices(graph)
        proto = optimizer.optimize_graph(graph, False, _SIMPLIFIERS).make_model("")
    nodes = (node for part in subgraphs(proto.graph) for node in part.node)
    known = {(schema.domain, schema.name) for schema in get_all_operator_schema()}
    if foreign := sorted({node.op_type for node in nodes if (node.domain, node.op_type) not in known}):
        raise InputError(
            f"ONNX has nothing for {', '.join(foreign)}, which {model_name} uses. "
            f"Write that part another way, or use {option('format', 'savedmodel')}."
        )
    return proto


def _skip_whole_slices(graph: Any) -> None:
    """tf2onnx follows each `x[:, None]` with a slice of everything, which onnxruntime would copy."""
    for node in graph.get_nodes():
        if node.type == "Slice" and all(bound.is_const() for bound in node.inputs[1:]):
            starts, ends, *rest = (bound.get_tensor_value() for bound in node.inputs[1:])
            if not any(starts) and all(end >= _NO_END for end in ends) and set(*rest[1:]) <= {1}:
                node.type = "Identity"
                graph.replace_inputs(node, node.input[:1])


def subgraphs(graph: Any) -> Iterator[Any]:
    """`graph`, and the bodies of its loops and branches."""
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from subgraphs(attribute.g)
