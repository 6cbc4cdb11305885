"""The CPU's LSTM and GRU against Keras's own layers."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras.src.backend.tensorflow.rnn import _assert_valid_mask

import seqyard
from seqyard.models.layers import recurrent
from seqyard.models.layers.stacks import RecurrentStack

MASKS = {
    "none": None,
    "lengths": np.arange(5) < np.array([[2], [5], [0], [4]]),
    "holes": np.array([[0, 0, 1, 1, 1], [1, 0, 1, 0, 0], [0, 1, 0, 0, 0], [1, 1, 0, 1, 0]], bool),
    "empty": np.zeros((4, 5), bool),
}


def twins(name, units=6, **options):
    """Keras's layer and ours, with the same random weights."""
    rng = np.random.default_rng(0)
    options = {"return_sequences": True, "return_state": True, **options}
    layers = [
        getattr(home, name)(units, recurrent_initializer="zeros", **options)
        for home in (keras.layers, seqyard)
    ]
    for layer in layers:
        layer.supports_masking = True  # Or Keras's own would warn that it hands no mask on.
        layer.build((None, None, 3))
    weights = [rng.normal(0, units**-0.5, weight.shape) for weight in layers[0].weights]
    for layer in layers:
        layer.set_weights(weights)
    return layers


def inputs_for(layer, batch=4, steps=5):
    rng = np.random.default_rng(1)
    shapes = [(batch, steps, 3)] + [(batch, layer.units)] * len(layer.state_size)
    return [tf.constant(rng.normal(size=shape), "float32") for shape in shapes]


def with_gradients(layer):
    def run(tensors, mask):
        with tf.GradientTape() as tape:
            tape.watch(tensors)
            results = layer(tensors[0], initial_state=tensors[1:], mask=mask, training=True)
            total = sum(tf.reduce_sum(tf.sin(part * (i + 1) + 1)) for i, part in enumerate(results))
        sources = [*tensors, *layer.trainable_variables]
        return [
            *results,
            *map(tf.convert_to_tensor, tape.gradient(total, sources, unconnected_gradients="zero")),
        ]

    return run


def assert_same(found, wanted):
    for one, other in zip(found, wanted, strict=True):
        np.testing.assert_allclose(one, other, atol=3e-5, rtol=1e-4)


@pytest.mark.parametrize("name", ["LSTM", "GRU"])
@pytest.mark.parametrize("mask", MASKS)
@pytest.mark.parametrize(
    "options",
    [{}, {"go_backwards": True}, {"zero_output_for_mask": True, "return_sequences": False}],
    ids=str,
)
def test_outputs_state_and_gradients_are_kerass(name, mask, options):
    stock, fast = twins(name, **options)
    arguments = inputs_for(stock), None if MASKS[mask] is None else tf.constant(MASKS[mask])
    assert_same(with_gradients(fast)(*arguments), with_gradients(stock)(*arguments))


@pytest.mark.parametrize("name", ["LSTM", "GRU"])
@pytest.mark.parametrize("mask", ["none", "holes"])
@pytest.mark.parametrize("form", ["loop of any size", "unrolled", "xla", "inner function"])
def test_a_graph_gives_the_same(name, mask, form):
    stock, fast = twins(name, 192 if form == "unrolled" else 6)
    mask = None if MASKS[mask] is None else tf.constant(MASKS[mask])
    graph = tf.function(with_gradients(fast), jit_compile=form == "xla")
    if form == "loop of any size":
        open_ended = [tf.TensorSpec([None] * (t.ndim - 1) + [t.shape[-1]]) for t in inputs_for(stock)]
        graph = graph.get_concrete_function(
            open_ended, None if mask is None else tf.TensorSpec([None] * 2, bool)
        )
    if form == "inner function":
        inner = tf.function(fast)
        inner.trainable_variables = fast.trainable_variables
        graph = with_gradients(inner)
    for batch, steps in [(4, 5), (1, 1), (3, 2)] if form == "loop of any size" else [(4, 5)]:
        arguments = inputs_for(stock, batch, steps), None if mask is None else mask[:batch, :steps]
        assert_same(graph(*arguments), with_gradients(stock)(*arguments))


@pytest.mark.parametrize("name", ["LSTM", "GRU"])
@pytest.mark.filterwarnings("ignore:Layer .(bidirectional|forward_|backward_)")  # Of Keras's own layers
def test_it_works_in_kerass_bidirectional_wrapper_and_saves(name):
    def network(home):
        both = keras.layers.Bidirectional(getattr(home, name)(4, return_sequences=True))
        return keras.Sequential([keras.Input((None,)), keras.layers.Embedding(5, 3, mask_zero=True), both])

    stock, fast = network(keras.layers), network(seqyard)
    stock.save_weights("stock.weights.h5")
    fast.load_weights("stock.weights.h5")
    fast.save("fast.keras")
    ids = np.array([[1, 2, 3, 0], [4, 0, 0, 0], [0, 2, 2, 1]])
    assert_same([fast(ids), keras.models.load_model("fast.keras")(ids)], [stock(ids)] * 2)


@pytest.mark.parametrize(
    ("name", "options", "is_fast"),
    [
        ("LSTM", {}, True),
        ("GRU", {}, True),
        ("LSTM", {"activation": "relu"}, False),
        ("LSTM", {"use_bias": False}, False),
        ("GRU", {"reset_after": False}, False),
    ],
)
def test_the_fast_loop_is_chosen_only_where_it_applies(name, options, is_fast, monkeypatch):
    calls, run_layer = [], recurrent.run_layer
    monkeypatch.setattr(recurrent, "run_layer", lambda *given: calls.append(1) or run_layer(*given))
    stock, fast = twins(name, **options)
    x = inputs_for(stock)[0]
    assert_same(fast(x), stock(x))
    assert bool(calls) == is_fast
    monkeypatch.setattr(recurrent, "has_gpu", lambda: True)
    assert_same(fast(x), stock(x))
    assert len(calls) == is_fast


@pytest.mark.filterwarnings("error")
def test_a_stack_that_stops_after_the_wanted_outputs_gives_them_unchanged():
    stack, x = RecurrentStack("lstm", 128, 2, 0.0), np.random.default_rng(0).normal(size=(4, 5, 3))
    wanted = MASKS["holes"]
    whole, short = (np.array(stack(x, wanted=given)[0]) for given in (None, wanted))
    assert_same([short[wanted]], [whole[wanted]])
    assert not np.allclose(short[2, -1], whole[2, -1], atol=1e-4)


@pytest.mark.parametrize("name", ["LSTM", "GRU"])
@pytest.mark.parametrize("mask", ["lengths", "holes", "empty"])
@pytest.mark.parametrize("go_backwards", [False, True])
@pytest.mark.parametrize(
    "options", [{}, {"return_sequences": False}, {"zero_output_for_mask": True}], ids=str
)
def test_any_mask_is_safe_for_cudnn(name, mask, go_backwards, options, monkeypatch):
    stock, ours = twins(name, go_backwards=go_backwards, **options)
    arguments, calls = (inputs_for(stock), tf.constant(MASKS[mask])), []
    wanted = with_gradients(stock)(*arguments)

    def like_cudnn(layer, x, state, mask, training):
        """With Keras's own check of the mask, and nothing of use at the padded steps."""
        calls.append(_assert_valid_mask(mask))
        last, outputs, state = keras.layers.RNN.inner_loop(layer, x, state, mask, training)
        real = (mask[:, ::-1] if go_backwards else mask)[..., None]
        return last, tf.where(real, outputs, 9.0) if layer.return_sequences else outputs, state

    monkeypatch.setattr(type(stock), "inner_loop", like_cudnn)
    monkeypatch.setattr(recurrent, "has_gpu", lambda: True)
    assert_same(with_gradients(ours)(*arguments), wanted)
    assert calls


def test_xla_never_reaches_cudnn(monkeypatch):
    stock, ours = twins("LSTM")
    x, mask = inputs_for(stock)[0], tf.constant(MASKS["holes"])
    wanted = [stock(x, mask=given) for given in (None, mask)]
    monkeypatch.setattr(keras.layers.LSTM, "inner_loop", None)
    monkeypatch.setattr(recurrent, "has_gpu", lambda: True)
    for given, expected in zip((None, mask), wanted, strict=True):
        assert_same(tf.function(lambda x, mask: ours(x, mask=mask), jit_compile=True)(x, given), expected)
