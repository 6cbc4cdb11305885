"""Every operation that a GPU would be given has a GPU kernel for its types, by TensorFlow's own registry.

The graphs are traced as if a GPU were in view, and never run.
"""

from functools import cache, partial

import numpy as np
import pytest
import tensorflow as tf
from keras.src.backend.tensorflow import rnn
from tensorflow.python.framework.kernels import get_registered_kernels_for_op

import test_models
import test_whole_models
from seqyard.backend import Compiled
from seqyard.backend.tf import products
from seqyard.config.schema import Settings
from seqyard.decoding.beam import beam_search, widened
from seqyard.kinds.pairs.corpus import PairBatch
from seqyard.models.answering import greedy_answers
from seqyard.models.building import build_model
from seqyard.models.compiling import compile_for
from seqyard.models.layers import recurrent
from seqyard.models.protocols import shares_memory
from seqyard.objectives.cross_entropy import CrossEntropy
from seqyard.training.step import TrainStep

pytestmark = pytest.mark.skipif(not tf.test.is_built_with_cuda(), reason="this TensorFlow has no GPU kernels")


@cache
def gpu_kernels(op):
    """For each kernel, the types that it allows for each attribute."""
    return [
        {constraint.name: set(constraint.allowed_values.list.type) for constraint in kernel.constraint}
        for kernel in get_registered_kernels_for_op(op).kernel
        if kernel.device_type in ("GPU", "DEFAULT")
    ]


def without_kernel(function):
    graph, found = function.graph.as_graph_def(), set()
    own = {function.signature.name for function in graph.library.function}
    for node in (*graph.node, *(node for function in graph.library.function for node in function.node_def)):
        types = {name: [a.type] if a.type else a.list.type for name, a in node.attr.items()}
        fits = (all(set(types[name]) <= allowed for name, allowed in k.items()) for k in gpu_kernels(node.op))
        if node.op not in own and not any(fits):
            names = [tf.as_dtype(a.type).name for _, a in sorted(node.attr.items()) if a.type]
            found.add(" ".join([node.op, *names]))
    return found - {"Const string"}  # An assertion's message, which stays on the host


@pytest.fixture
def missing(monkeypatch):
    """The operations without a kernel, in whatever has been traced."""
    found = set()

    def trace(self, *arguments):
        graph, tensors = self._prepared(arguments)
        found.update(without_kernel(graph.get_concrete_function(*tensors)))

    def see_gpu():
        for module, name in ((recurrent, "has_gpu"), (products, "has_gpu"), (rnn, "_is_gpu_available")):
            monkeypatch.setattr(module, name, lambda: True)
        return found

    monkeypatch.setattr(Compiled, "trace", trace)
    return see_gpu


def test_a_missing_kernel_is_noticed():
    def popped(values):
        return tf.raw_ops.TensorListPopBack(
            input_handle=tf.raw_ops.TensorListFromTensor(tensor=values, element_shape=[2]),
            element_shape=[2],
            element_dtype=values.dtype,
        )[1]

    found = (tf.function(popped).get_concrete_function(tf.zeros((3, 2), t)) for t in (tf.int8, tf.float32))
    assert ["TensorListPopBack int8" in without_kernel(function) for function in found] == [True, False]


@pytest.mark.parametrize("name", test_models.CASES)
def test_a_step_and_a_search(name, missing):
    section, make_batch = test_models.CASES[name]
    batch = make_batch(np.random.default_rng(0))
    one_layer = {key: 1 for key in section if key.endswith("_layers")}  # Others would repeat its operations.
    model = build_model({"units": 32, **section, **one_layer}, test_models.shapes_of(batch), [batch])
    found, is_pairs = missing(), isinstance(batch, PairBatch)
    TrainStep(model, CrossEntropy(), Settings(task="any"), any_length=is_pairs).trace(batch)

    def search(features):
        memory, state = model.start(features)
        memory = memory if shares_memory(model) else widened(memory, 2)
        limits, options = features["seq_length"], {"width": 2, "end": 0, "banned": (1,), "drops_rows": True}
        return beam_search(model.step, widened(state, 2), limits, 7, memory=(memory,), **options)

    answer = search if is_pairs else partial(greedy_answers, model)
    compile_for(model, answer, any_length=is_pairs).trace(batch.features())
    assert not found


@pytest.mark.parametrize("name", test_whole_models.CASES)
def test_a_step_and_an_answer_of_a_whole_input(name, missing):
    model, batch, _, data = test_whole_models.made.__wrapped__(name)
    found, objective = missing(), data.task.kind.objective(data)
    TrainStep(model, objective, Settings(task="any"), any_length=data.task.kind.any_length).trace(batch)
    assert not found
