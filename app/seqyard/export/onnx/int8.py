"""Storing an ONNX graph's matrices in 8 bits, and multiplying by them in 8 bits.

Each column of a matrix has its own scale, and so has each row of what it multiplies. onnxruntime's own tool
scales a whole batch by one number, which would make an answer depend on the other lines.

A pretrained decoder has a few huge values in each row, which would leave the others hardly any bits. There
each block of 64 values has its own scale.
"""

from collections.abc import Sequence
from itertools import count
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from seqyard.data.batch import Array
from seqyard.export.onnx.operators import MICROSOFT, subgraphs

_FEWEST_WEIGHTS = 4096  # A smaller matrix would lose precision and gain nothing.
_BLOCK = 64
_IN_BLOCKS: dict[str, Any] = {"domain": MICROSOFT, "bits": 8, "block_size": _BLOCK}


def quantize(proto: Any, in_blocks: bool = False) -> None:
    """Changes `proto` in place."""
    rewriter = _Rewriter(proto.graph, in_blocks)
    for graph in reversed(list(subgraphs(proto.graph))):  # A loop's body first, as its node is then copied.
        rewriter.rewrite(graph)
    rewriter.store_the_rest()


def _rounded(values: Array, axis: int) -> tuple[Array, Array]:
    """Whole numbers from -127 to 127, and the scale of each run of them along `axis`."""
    scales = np.maximum(np.abs(values).max(axis, keepdims=True), 1e-30) / np.float32(127)
    return np.round(values / scales).astype(np.int8), scales.astype(np.float32)


class _Rewriter:
    def __init__(self, top: Any, in_blocks: bool) -> None:
        self._top, self._in_blocks = top, in_blocks
        self._names = (f"int8_{number}" for number in count())
        self._nodes: list[Any] = []
        self._rows: dict[str, tuple[str, str]] = {}
        self._matrices = {
            tensor.name: numpy_helper.to_array(tensor)
            for graph in subgraphs(top)
            for tensor in graph.initializer
            if tensor.data_type == TensorProto.FLOAT
            and sum(size > 1 for size in tensor.dims) > 1
            and np.prod(tensor.dims) >= _FEWEST_WEIGHTS
        }

    def rewrite(self, graph: Any) -> None:
        self._nodes, self._rows = [], {}
        for node in graph.node:
            if result := self._product(node) or self._lookup(node):
                self._nodes.append(helper.make_node("Identity", [result], node.output))
            else:
                self._nodes.append(node)
        graph.ClearField("node")
        graph.node.extend(self._nodes)

    def store_the_rest(self) -> None:
        """Such as an LSTM's matrices, which onnxruntime turns back into floats as it loads them."""
        used = {name for graph in subgraphs(self._top) for node in graph.node for name in node.input}
        for graph in subgraphs(self._top):
            kept = [tensor for tensor in graph.initializer if tensor.name not in self._matrices]
            graph.ClearField("initializer")
            graph.initializer.extend(kept)
        self._nodes = []
        for name in sorted(used & self._matrices.keys()):
            whole, scales = map(self._constant, _rounded(self._matrices[name], -1))
            self._nodes.append(helper.make_node("Mul", [self._floats(whole), scales], [name]))
        self._nodes.extend(self._top.node)
        self._top.ClearField("node")
        self._top.node.extend(self._nodes)

    def _product(self, node: Any) -> str | None:
        options = {
            one.name: helper.get_attribute_value(one) for one in node.attribute if not one.HasField("g")
        }
        is_plain = not options.get("transA") and options.get("alpha", 1) == options.get("beta", 1) == 1
        if node.op_type not in ("MatMul", "Gemm") or not is_plain or not self._is_matrix(node.input[1]):
            return None
        x, matrix, bias = node.input[0], self._matrices[node.input[1]], node.input[2:]
        is_table = bool(options.get("transB"))
        if blocks := self._blocks(columns := matrix if is_table else matrix.T):
            (count, depth), (whole, scales) = columns.shape, blocks
            inputs = [x, self._constant(whole), self._constant(scales)]
            # At accuracy level 4 it rounds the blocks of `x` to 8 bits too.
            product = self._add("MatMulNBits", inputs, K=depth, N=count, accuracy_level=4, **_IN_BLOCKS)
        else:
            product = self._product_by_rows(x, matrix, is_table)
        return self._add("Add", [product, *bias]) if bias else product

    def _product_by_rows(self, x: str, matrix: Array, is_table: bool) -> str:
        whole, scales = _rounded(matrix, int(is_table))
        # A table that also embeds is then stored once. onnxruntime transposes it as it loads it.
        kernel = self._add("Transpose", [self._constant(whole)]) if is_table else self._constant(whole)
        step, zero = self._constant(np.float32(1 / 127)), self._constant(np.uint8(128))
        if x not in self._rows:
            largest = self._add("ReduceMax", [self._add("Abs", [x]), self._constant(np.array([-1]))])
            # A row of zeros gets arbitrary bytes, and the scale 0.
            self._rows[x] = self._add("QuantizeLinear", [self._add("Div", [x, largest]), step, zero]), largest
        rows, largest = self._rows[x]
        inputs = [rows, kernel, largest, self._constant(scales.ravel() / np.float32(127)), zero]
        return self._add("MatMulIntegerToFloat", inputs, domain=MICROSOFT)

    def _lookup(self, node: Any) -> str | None:
        if node.op_type != "Gather" or not self._is_matrix(node.input[0]) or any(a.i for a in node.attribute):
            return None
        table, ids = self._matrices[node.input[0]], node.input[1]
        if blocks := self._blocks(table):
            inputs = [self._constant(blocks[0].reshape(table.shape)), ids, self._constant(blocks[1])]
            return self._add("GatherBlockQuantized", inputs, **_IN_BLOCKS)
        whole, scales = (self._add("Gather", [self._constant(part), ids]) for part in _rounded(table, 1))
        return self._add("Mul", [self._floats(whole), scales])

    def _blocks(self, rows: Array) -> tuple[Array, Array] | None:
        """`[N, K]` as unsigned bytes `[N, blocks, 64]`, of which 128 is zero, and scales `[N, blocks]`."""
        if not self._in_blocks or rows.shape[1] % _BLOCK:
            return None
        whole, scales = _rounded(rows.reshape(len(rows), -1, _BLOCK), -1)
        return whole.view(np.uint8) ^ np.uint8(128), scales[..., 0]

    def _is_matrix(self, name: str) -> bool:
        return name in self._matrices and self._matrices[name].ndim == 2

    def _floats(self, whole: str) -> str:
        return self._add("Cast", [whole], to=TensorProto.FLOAT)

    def _add(self, operator: str, inputs: Sequence[str], **options: Any) -> str:
        self._nodes.append(helper.make_node(operator, inputs, [name := next(self._names)], **options))
        return name

    def _constant(self, values: Any) -> str:
        self._top.initializer.append(numpy_helper.from_array(np.asarray(values), name := next(self._names)))
        return name
