"""The operations that tf2onnx lacks, or converts to something that differs from TensorFlow's at the edges.

Each handler takes a node's inputs, and gives the ONNX outputs that replace the node's.
`tests/test_onnx_operators.py` compares them with TensorFlow, along with those that tf2onnx gets right.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from onnx import TensorProto
from tf2onnx import utils
from tf2onnx.onnx_opset.tensor import GatherV2, OneHot, StridedSlice

from seqyard.backend.tf.onnx_operators import MARKER, convert_marker

_PAST_THE_END = 2**31 - 1  # An index


class _Builder:
    """Adds ONNX nodes to a graph of tf2onnx, in place of `node`. A tensor is its name."""

    def __init__(self, graph: Any, node: Any) -> None:
        self.graph, self.node = graph, node

    def __call__(self, operator: str, *inputs: str, **attributes: Any) -> str:
        return str(self.graph.make_node(operator, list(inputs), attributes).output[0])

    def dtype(self, tensor: str) -> Any:
        return np.dtype(utils.map_onnx_to_numpy_type(self.graph.get_dtype(tensor)))

    def constant(self, value: Any, like: str | None = None) -> str:
        """Of int64, or of the type of the tensor `like`."""
        values = np.array(value, self.dtype(like) if like else np.int64)
        return str(self.graph.make_const(utils.make_name("constant"), values).output[0])

    def cast(self, tensor: str, like: str | None = None) -> str:
        return self("Cast", tensor, to=self.graph.get_dtype(like) if like else TensorProto.INT64)

    def is_negative(self, x: str) -> str:
        return self("Less", x, self.constant(0, x))

    def where(self, condition: str, x: str, y: str) -> str:
        if self.dtype(x).kind == "b":  # onnxruntime's Where takes none.
            return self("Or", self("And", condition, x), self("And", self("Not", condition), y))
        return self("Where", condition, x, y)

    def index(self, places: str) -> str:
        """ONNX counts a negative index from the end, where TensorFlow takes it to be out of range."""
        places = self.cast(places)
        return self("Where", self.is_negative(places), self.constant(_PAST_THE_END), places)

    def on_axis(self, values: str, axis: int, rank: int) -> str:
        """A vector as a tensor of `rank` axes, to be broadcast along the others."""
        return self("Reshape", values, self.constant([-1 if at == axis % rank else 1 for at in range(rank)]))

    def up_to(self, count: str) -> str:
        return self("Range", self.constant(0), count, self.constant(1))

    def size(self, x: str, axis: int) -> str:
        return self("Gather", self("Shape", x), self.constant(axis))


# Arithmetic


def _is_rounded_up(add: _Builder, remainder: str, y: str) -> str:
    """Whether a division that rounds toward zero, and leaves `remainder`, has rounded up."""
    is_inexact = add("Not", add("Equal", remainder, add.constant(0, y)))
    return add("And", is_inexact, add("Xor", add.is_negative(remainder), add.is_negative(y)))


def _floor_div(add: _Builder, x: str, y: str) -> str:
    quotient = add("Div", x, y)
    if add.dtype(x).kind == "f":
        return add("Floor", quotient)
    remainder = add("Sub", x, add("Mul", quotient, y))
    return add("Sub", quotient, add.cast(_is_rounded_up(add, remainder, y), x))


def _floor_mod(add: _Builder, x: str, y: str) -> str:
    if add.dtype(x).kind != "f":
        return add("Mod", x, y)
    remainder = add("Mod", x, y, fmod=1)
    return add("Where", _is_rounded_up(add, remainder, y), add("Add", remainder, y), remainder)


def _truncate_div(add: _Builder, x: str, y: str) -> str:
    quotient = add("Div", x, y)
    if add.dtype(x).kind != "f":
        return quotient
    return add("Where", add.is_negative(quotient), add("Ceil", quotient), add("Floor", quotient))


def _erfc(add: _Builder, x: str) -> str:
    """For TensorFlow's GELU."""
    return add("Sub", add.constant(1, x), add("Erf", x))


def _clip(add: _Builder, x: str, low: str, high: str) -> str:
    """ONNX's Clip takes only single numbers as its bounds."""
    return add("Max", add("Min", x, high), low)


def _mean(add: _Builder, x: str, axes: str) -> str:
    """The mean of no numbers is NaN, where onnxruntime has 0."""
    node, shape = add.node, add.graph.get_shape(x)
    listed = add("Reshape", add.cast(axes), add.constant([-1]))
    mean = add("ReduceMean", x, listed, keepdims=node.get_attr_value("keep_dims"), noop_with_empty_axes=1)
    sizes = np.take(shape, node.inputs[1].get_tensor_value()) if shape and node.inputs[1].is_const() else -1
    if add.dtype(x).kind != "f" or np.all(sizes > 0):  # A size that is not known is -1.
        return mean
    return add("Where", add("Equal", add("Size", x), add.constant(0)), add.constant(np.nan, x), mean)


def _product(add: _Builder, x: str, y: str) -> str:
    """tf2onnx would store a transposed copy of a table that both embeds and scores."""
    x_turned, y_turned = (int(add.node.get_attr_value(f"transpose_{side}", 0)) for side in "ab")
    if y_turned and add.dtype(x) == np.float32:
        return add("Gemm", x, y, transA=x_turned, transB=1)
    return add("MatMul", add("Transpose", x) if x_turned else x, add("Transpose", y) if y_turned else y)


def _top_k(add: _Builder, x: str, count: str) -> list[str]:
    """tf2onnx would round whole numbers to float32."""
    inputs = [x, add("Reshape", add.cast(count), add.constant([1]))]
    values, places = add.graph.make_node("TopK", inputs, output_count=2).output
    return [values, add.cast(places, add.node.output[1])]


# Choosing. tf2onnx would multiply by a condition, which lets NaN and infinity through.


def _select_rows(add: _Builder, condition: str, x: str, y: str) -> str:
    """TensorFlow 1's `where`, in which a vector chooses whole rows."""
    if add.graph.get_rank(condition) == 1:
        condition = add.on_axis(condition, 0, add.graph.get_rank(x))
    return add.where(condition, x, y)


def _band_part(add: _Builder, x: str, lower: str, upper: str) -> str:
    rows, columns = (add.on_axis(add.up_to(add.size(x, axis)), axis, 2) for axis in (-2, -1))
    within = [
        add("Or", add.is_negative(most), add("LessOrEqual", add("Sub", *pair), add.cast(most)))
        for most, pair in ((lower, (rows, columns)), (upper, (columns, rows)))
    ]
    return add.where(add("And", *within), x, add.constant(0, x))


# Indices


def _gather_nd(add: _Builder, x: str, places: str) -> str:
    return add("GatherND", x, add.index(places))


def _scatter_onto(reduction: str, add: _Builder, x: str, places: str, updates: str) -> str:
    """By ScatterElements, as onnxruntime's ScatterND may let threads race on updates that go to one place."""
    places, shape = add.index(places), add("Shape", x)
    depth = add("Shape", places, start=-1)
    outer = add("Slice", shape, add.constant([0]), depth)
    inner = add("Slice", shape, depth, add.constant([_PAST_THE_END]))
    count, width = (add("ReduceProd", sizes) for sizes in (outer, inner))  # [1] each
    numbers = add("Reshape", add.up_to(add("Squeeze", count)), outer, allowzero=1)
    rows = add("Reshape", add("GatherND", numbers, places), add.constant([-1, 1]))
    sizes = add("Concat", add("Shape", rows, end=1), width, axis=0)
    changed = add(
        "ScatterElements",
        add("Reshape", x, add("Concat", count, width, axis=0), allowzero=1),
        add("Expand", rows, sizes),
        add("Reshape", updates, sizes, allowzero=1),
        reduction=reduction,
    )
    return add("Reshape", changed, shape, allowzero=1)


def _scatter_sub(add: _Builder, x: str, places: str, updates: str) -> str:
    return _scatter_onto("add", add, x, places, add("Neg", updates))


def _scatter(add: _Builder, places: str, updates: str, shape: str) -> str:
    """Updates that go to one place add up."""
    return _scatter_onto(
        "add", add, add("Expand", add.constant(0, updates), add.cast(shape)), places, updates
    )


def _unsorted_segments(reduction: str, add: _Builder, x: str, ids: str, count: str) -> str:
    """Rows with a negative id are left out. Here they go to a segment before the first, which is cut off."""
    dtype, one = add.dtype(x), add.constant([1])
    limits = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
    empty = {"add": 0, "mul": 1, "max": limits.min, "min": limits.max}[reduction]
    rest = add("Shape", x, start=add.graph.get_rank(ids))
    start = add(
        "Expand", add.constant(empty, x), add("Concat", add("Add", add.cast(count), one), rest, axis=0)
    )
    places = add("Max", add("Add", add("Unsqueeze", add.cast(ids), add.constant([-1])), one), add.constant(0))
    return add("Slice", _scatter_onto(reduction, add, start, places, x), one, add.constant([_PAST_THE_END]))


def _sorted_segments(reduction: str, add: _Builder, x: str, ids: str) -> str:
    """A segment with no rows gives 0."""
    count = add("ReduceMax", add("Add", add.cast(ids), add.constant(1)), keepdims=0)
    count = add("Max", count, add.constant(0))
    sizes = _unsorted_segments("add", add, add("Expand", add.constant(1, x), add("Shape", x)), ids, count)
    found = _unsorted_segments("add" if reduction == "mean" else reduction, add, x, ids, count)
    if reduction == "mean":
        found = add("Div", found, add("Max", sizes, add.constant(1, x)))
    return add("Where", add("Equal", sizes, add.constant(0, x)), add.constant(0, x), found)


def _reshape(add: _Builder, x: str, shape: str) -> str:
    """Without `allowzero`, a size of 0 would mean "as in the input". One unknown size can be -1."""
    sizes = add.graph.get_shape(add.node.output[0])
    if sizes and sizes.count(-1) <= 1 and 0 not in sizes:
        return add("Reshape", x, add.constant(sizes))
    return add("Reshape", x, add.cast(shape), allowzero=1)


def _replacing(handler: Callable[..., str | list[str]], graph: Any, node: Any, *_: Any) -> None:
    results = handler(_Builder(graph, node), *node.input)
    for old, new in zip(node.output, [results] if isinstance(results, str) else results, strict=True):
        graph.copy_dtype(old, new)
        graph.copy_shape(old, new)
        graph.replace_all_inputs(old, new)
    graph.remove_node(node.name)


# These change a node where it stands, mostly round tf2onnx's own handler.


def _convert_gather(graph: Any, node: Any, *_: Any) -> None:
    add, (x, places, axis) = _Builder(graph, node), node.input
    if node.get_attr_value("batch_dims", 0):
        node.set_attr("batch_dims", node.get_attr_value("batch_dims") % (graph.get_rank(places) + 1))
        axis = add.constant(node.inputs[2].get_tensor_value() % graph.get_rank(x))
    if not node.inputs[1].is_const():
        graph.copy_shape(places, places := add.index(places))
    graph.replace_inputs(node, [x, places, axis])
    GatherV2.version_12(graph, node)


def _convert_one_hot(graph: Any, node: Any, *_: Any) -> None:
    """An id that is out of range gives no 1."""
    add, (ids, depth, on, off) = _Builder(graph, node), node.input
    if add.dtype(on) == np.float32:  # The only type of onnxruntime's own operator, which is quicker
        graph.copy_shape(ids, ids := add.index(ids))
        graph.replace_inputs(node, [ids, add.cast(depth), on, off])
        OneHot.version_13(graph, node)
        return
    axis = node.get_attr_value("axis")
    classes = add.on_axis(add.up_to(add.cast(depth)), axis, graph.get_rank(ids) + 1)
    is_hot = add("Equal", add("Unsqueeze", add.cast(ids), add.constant([axis])), classes)
    _replacing(lambda *_: add.where(is_hot, on, off), graph, node)


def _convert_slice(graph: Any, node: Any, *_: Any) -> None:
    """Going backwards from before the first element gives nothing, where ONNX would give that element."""
    goes_backwards = not node.inputs[3].is_const() or min(node.inputs[3].get_tensor_value(), default=1) < 0
    before = set(graph.get_nodes()) if goes_backwards else None
    StridedSlice.version_13(graph, node)
    for part in [] if before is None else [one for one in graph.get_nodes() if one not in before]:
        if part.type == "Slice" and len(part.input) == 5:
            add = _Builder(graph, part)
            starts, ends, axes, steps = map(add.cast, part.input[1:])
            sizes = add("Gather", add("Shape", part.input[0]), axes)
            is_empty = add("And", add.is_negative(steps), add.is_negative(add("Add", starts, sizes)))
            ends = add("Where", is_empty, add.constant(0), ends)
            graph.replace_inputs(part, [part.input[0], starts, ends, axes, steps])


def _convert_sign_bit(graph: Any, node: Any, *_: Any) -> None:
    """Keras's `argmax` reads a float's bits only for their sign."""
    users = graph.find_output_consumers(node.output[0])
    masks = [user.inputs[1] for user in users if user.type == "BitwiseAnd" and user.inputs[1].is_const()]
    if [mask.get_tensor_value() for mask in masks] == [-(2**31)] * len(users):
        _replacing(lambda add, x: add.cast(add("Sign", x), node.output[0]), graph, node)


_REDUCTIONS = {"Sum": "add", "Prod": "mul", "Max": "max", "Min": "min"}
_REPLACED: dict[str, Callable[..., str | list[str]]] = {
    "ClipByValue": _clip,
    "Erfc": _erfc,
    "FloorDiv": _floor_div,
    "FloorMod": _floor_mod,
    "GatherNd": _gather_nd,
    "MatMul": _product,
    "MatrixBandPart": _band_part,
    "Mean": _mean,
    "Reshape": _reshape,
    "ScatterNd": _scatter,
    "SegmentMax": partial(_sorted_segments, "max"),
    "SegmentMean": partial(_sorted_segments, "mean"),
    "SegmentMin": partial(_sorted_segments, "min"),
    "Select": _select_rows,
    "SelectV2": _Builder.where,
    "TensorScatterAdd": partial(_scatter_onto, "add"),
    "TensorScatterMax": partial(_scatter_onto, "max"),
    "TensorScatterMin": partial(_scatter_onto, "min"),
    "TensorScatterSub": _scatter_sub,
    "TensorScatterUpdate": partial(_scatter_onto, "none"),
    "TopKV2": _top_k,
    "TruncateDiv": _truncate_div,
    **{f"UnsortedSegment{name}": partial(_unsorted_segments, own) for name, own in _REDUCTIONS.items()},
}
HANDLERS: dict[str, Callable[..., Any]] = {
    **{name: partial(_replacing, handler) for name, handler in _REPLACED.items()},
    "Bitcast": _convert_sign_bit,
    "GatherV2": _convert_gather,
    "OneHot": _convert_one_hot,
    "StridedSlice": _convert_slice,
    MARKER: convert_marker,
}
