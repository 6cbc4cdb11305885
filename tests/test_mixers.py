"""One suite that every built-in mixer passes, on TensorFlow and on JAX, and the oracles of three of them."""

from functools import cache

import keras
import numpy as np
import pytest

from seqyard.api.check_mixer import MixerTrial
from seqyard.backend import ON_TENSORFLOW, Compiled, for_few_calls
from seqyard.models.building import mixers
from seqyard.models.layers.blocks import make_mixer, run_mixer
from seqyard.models.mixers.cell import Unrolled
from seqyard.models.stack_settings import read_settings
from support import log_softmax

UNITS = 12
CASES = {
    "attention": {},
    "attention-grouped-window": {"heads": 4, "key_heads": 2, "context": 5, "theta": 100.0},
    "deltanet": {},
    "deltanet-product": {"steps": 2, "convolution": 0},
    "gru": {},
    "lstm": {"expand": 1.5},
    "mamba2": {},
    "mingru": {},
    "slstm": {},
}


def settings_of(case, units=UNITS):
    name = case.partition("-")[0]
    return read_settings({"mixer": name, "units": units, name: CASES[case]}), name


@cache
def trial(case):
    return MixerTrial(*settings_of(case), steps=10)


def inputs(rows, steps):
    return np.random.default_rng(steps).normal(size=(rows, steps, UNITS)).astype("float32")


def outputs(mixer, x, training=False):
    return for_few_calls(lambda x: run_mixer(mixer, x, training=training)[0], mixer.variables)(x)


def test_the_suite_covers_every_mixer():
    assert {case.partition("-")[0] for case in CASES} == set(mixers().names())


@pytest.mark.parametrize("aspect", ["causal", "padding", "pieces"])
@pytest.mark.parametrize("case", CASES)
def test_a_mixer_passes_the_users_check(case, aspect):
    """`test_own_mixers.py` shows that each of these can fail."""
    assert ("grows" in trial(case).checks()[aspect]()) == ((case, aspect) == ("attention", "pieces"))


@pytest.mark.parametrize("case", [case for case in CASES if "-" not in case])
def test_any_multiple_of_four_is_a_width(case):
    for units in (4, 148, 212):
        assert make_mixer(*settings_of(case, units)).units == units


@pytest.mark.skipif(not ON_TENSORFLOW, reason="exports need TensorFlow")
@pytest.mark.parametrize("case", [*CASES, "a Keras cell"])
def test_onnx_gives_the_same_outputs_at_any_length_and_from_any_state(case):
    import onnxruntime
    import tensorflow as tf

    from seqyard.backend.portable import while_set
    from seqyard.backend.tf.core import FOR_ONNX
    from seqyard.export.onnx.operators import converted

    mixer = trial(case).mixer if case in CASES else Unrolled(UNITS, keras.layers.LSTMCell(5))
    outputs(mixer, inputs(1, 1))  # It makes any weights that are left.
    state = [np.array(part) for part in keras.tree.flatten(mixer.initial_state(2))]
    specs = [
        tf.TensorSpec([None, None, UNITS], name="x"),
        *(
            tf.TensorSpec([None, *(n or None for n in s.shape[1:])], name=f"s{i}")
            for i, s in enumerate(state)
        ),
    ]

    @tf.function(autograph=False)
    def flat(x, *state):
        return {f"out{i}": part for i, part in enumerate(keras.tree.flatten(run_mixer(mixer, x, state)))}

    with while_set(FOR_ONNX, True):
        graph = converted(flat.get_concrete_function(*specs), case)
    session, x, found = onnxruntime.InferenceSession(graph.SerializeToString()), inputs(2, 141), []
    for piece in np.split(x, [1, 7], axis=1):
        own, *state = session.run(
            None, {spec.name: v for spec, v in zip(specs, [piece, *state], strict=True)}
        )
        found.append(own)
    np.testing.assert_allclose(np.concatenate(found, axis=1), outputs(mixer, x), atol=1e-4)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def test_the_lstm_follows_its_equations():
    mixer, x = trial("lstm").mixer, inputs(2, 5)
    (kernel, recurrent, bias, out), found = mixer.get_weights(), outputs(mixer, x)
    h = c = np.zeros((2, 18))
    for t in range(5):
        i, f, g, o = np.split(x[:, t] @ kernel + h @ recurrent + bias, 4, axis=1)
        c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
        h = sigmoid(o) * np.tanh(c)
        np.testing.assert_allclose(found[:, t], h @ out, atol=1e-5)


def test_the_gru_follows_its_equations():
    mixer, x = trial("gru").mixer, inputs(2, 5)
    (kernel, recurrent, bias), found = mixer.get_weights(), outputs(mixer, x)
    h = np.zeros((2, UNITS))
    for t in range(5):
        read, recalled = np.split(x[:, t] @ kernel + bias[0], 3, 1), np.split(h @ recurrent + bias[1], 3, 1)
        z, r = sigmoid(read[0] + recalled[0]), sigmoid(read[1] + recalled[1])
        h = z * h + (1 - z) * np.tanh(read[2] + r * recalled[2])
        np.testing.assert_allclose(found[:, t], h, atol=1e-5)


@pytest.mark.parametrize("case", ["attention", "attention-grouped-window"])
def test_attention_follows_its_equation_at_once_and_in_blocks(case):
    """Here a pair of halves is a complex number, which a position turns about 0."""
    mixer, x, own = trial(case).mixer, inputs(1, 270), CASES[case]
    heads, key_heads, size = own.get("heads", 1), own.get("key_heads", 1), 4 if own else UNITS
    q, k, v = (
        (x[0] @ layer.kernel.numpy()).reshape(270, -1, size)
        for layer in (mixer.query, mixer.key, mixer.value)
    )
    turn = np.exp(
        1j * np.arange(270)[:, None, None] / own.get("theta", 1e4) ** (np.arange(0, size, 2) / size)
    )
    q, k = ((part[..., : size // 2] + 1j * part[..., size // 2 :]) * turn for part in (q, k))
    wanted = np.zeros((270, heads, size))
    for t, head in np.ndindex(270, heads):
        seen = slice(max(0, t - own.get("context", t)), t + 1), head * key_heads // heads
        wanted[t, head] = np.exp(log_softmax((k[seen].conj() @ q[t, head]).real / size**0.5)) @ v[seen]
    wanted = wanted.reshape(1, 270, -1) @ mixer.out.kernel.numpy()

    in_a_graph = Compiled(lambda x: run_mixer(mixer, x)[0], any_length=True, variables=mixer.variables)
    for found in (outputs(mixer, x, training=True), outputs(mixer, x), in_a_graph(x)):
        np.testing.assert_allclose(found, wanted, atol=1e-4)
