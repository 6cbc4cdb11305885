"""A plugin's own Keras model: its masks, its lengths, and `seqyard check` on it."""

import keras
import numpy as np
import pytest

import seqyard
from seqyard import InputError, Shapes
from seqyard.models.building import build_model
from seqyard.models.compiling import compile_for
from seqyard.plugin.contract import to_batch
from seqyard.plugin.discovery import discover
from seqyard.testing import check_task
from support import CURVES, PARITY, PLAIN, write

NETWORK = """
    import keras, seqyard
    from keras.layers import *

    def both(layer):
        return Bidirectional(layer(4, return_sequences=True))

    def attending(x):
        return LayerNormalization()(Add()([x, MultiHeadAttention(1, 4)(x, x)]))

    def functional(*layers):
        x = inputs = keras.Input((None,))
        for layer in layers:
            x = layer(x)
        return keras.Model(inputs, x)

    def sequential(*layers):
        return keras.Sequential(layers)

    @seqyard.register_model("mine")
    def mine(shapes, settings):
        return {}(Embedding(shapes.tokens, 4), {}, Dense(shapes.classes))
"""
OWN = {**CURVES, "model.name": "mine", "training.eval_examples": 100}


@pytest.mark.parametrize(
    ("form", "layers"),
    [
        ("sequential", "both(seqyard.LSTM)"),
        ("functional", "both(seqyard.GRU), Dropout(0.1), both(LSTM)"),
        ("functional", "attending"),
    ],
)
def test_a_model_that_looks_ahead_skips_the_padding_but_not_the_token_0(form, layers):
    write("plugins/mine.py", NETWORK.format(form, layers))
    discover()
    model = build_model({"name": "mine"}, Shapes(None, 3, 1, 2))
    ids = [[1, 2, 1, 2, 1], [2, 0, 0, 0, 0], [2, 0, 0, 0, 0]]
    batch = to_batch(({"inputs": ids, "seq_length": [5, 1, 3]}, np.zeros((3, 5), int)))
    together = compile_for(model, model.call)(batch.features())[0]
    for row, length in ((1, 1), (2, 3)):
        np.testing.assert_allclose(
            model.network(batch.inputs[row, None, :length])[0], together[row, :length, 0], atol=1e-5
        )
    assert not np.allclose(together[1, 0], together[2, 0], atol=1e-5)


@pytest.mark.parametrize("name", ["LSTM", "GRU"])
def test_the_recurrent_layers_hand_a_keras_mask_on(name):
    layers = keras.layers.Embedding(3, 4, mask_zero=True), getattr(seqyard, name)(4, return_sequences=True)
    network = keras.Sequential([*layers, keras.layers.GlobalAveragePooling1D()])
    np.testing.assert_allclose(network(np.array([[1, 2, 0, 0]])), network(np.array([[1, 2]])), atol=1e-6)


@pytest.mark.eager
def test_check_finds_a_model_that_reads_the_padding_and_predict_gives_it_none():
    write("plugins/mine.py", NETWORK.format("sequential", "both(seqyard.LSTM)"))
    short = {**OWN, "params.max_length": 6}
    assert {verdict.check: verdict.status for verdict in check_task("parity", overrides=short)}[
        "padding"
    ] == "ok"
    write("plugins/mine.py", NETWORK.format("sequential", "Conv1D(16, 5, padding='same')"))
    with pytest.raises(
        AssertionError, match="padding: the model mine gives other outputs for an example of 1 steps"
    ):
        check_task("parity", overrides=short)
    run = seqyard.train("parity", steps=1, overrides=short, quiet=True)
    lines = [" ".join(f"{number:b}") for number in range(40)]
    assert run.predict(lines) == [run.predict([line])[0] for line in lines]


@pytest.mark.parametrize("declared", ["keras.Input((4,)), ", ""], ids=["declared", "implied"])
@pytest.mark.eager
def test_a_model_of_one_length_pads_shorter_lines_and_refuses_longer_ones(declared):
    write("plugins/bits.py", PARITY)
    write("mine/flat.py", PLAIN.replace("keras.Input((4,)), ", declared))
    overrides = {**OWN, "model.name": "flat", "model.width": 64}
    seqyard.train("parity", run="run", steps=1, plugins="mine", overrides=overrides, quiet=True)
    run, words = seqyard.load("run", plugins="mine"), [f"{number:b}" for number in range(16)]
    logits = run.model.network(np.array([list(map(int, word.ljust(4, "0"))) for word in words]))
    wanted = [
        " ".join(map(str, row[: len(word)])) for row, word in zip(np.argmax(logits, -1), words, strict=True)
    ]
    assert run.predict(list(map(" ".join, words))) == wanted and len(set(wanted)) > 4
    with pytest.raises(InputError, match="line 1: it has 5 steps, and flat was built for at most 4"):
        run.predict(["1 1 0 1 1"])
    with pytest.raises(InputError, match=r"unknown model 'flat'.*`plugins`"):
        seqyard.load(run.path)


def test_a_model_that_does_not_fit_the_batches_is_explained():
    write("plugins/flat.py", PLAIN)
    with pytest.raises(InputError, match=r"logits of the shape \[1, 32, 5\]; wanted \[B, T, 2\]"):
        seqyard.train("parity", overrides={"model.name": "too_wide"})
    with pytest.raises(InputError, match="valid batch 1: it has 32 steps, and flat was built for at most 4"):
        seqyard.train("parity", overrides={"model.name": "flat"}, quiet=True)
