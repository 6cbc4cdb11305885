"""One suite that every registered model passes, on TensorFlow and on JAX."""

from dataclasses import replace
from functools import cache, partial
from typing import Any, NamedTuple

import keras
import numpy as np
import pytest

from seqyard import LSTM, InputError, Shapes
from seqyard.backend import ON_TENSORFLOW, Compiled, determinism, for_few_calls, gradients_of, tensor_float
from seqyard.kinds.pairs.corpus import PairBatch
from seqyard.models.answering import greedy_answers
from seqyard.models.building import build_model, models
from seqyard.models.compiling import compile_for
from seqyard.models.layers.recent_inputs import RecentInputs
from seqyard.plugin.contract import to_batch
from support import SEED, log_softmax, slow, train_step

LENGTHS = np.array([6, 4, 2])
REAL = np.arange(6) < LENGTHS[:, None]


def columns_batch(rng, gaps=False):
    mask = np.repeat(REAL[..., None], 3, axis=2) & (np.arange(3) < 3 - gaps * rng.integers(0, 3, (3, 6, 1)))
    features = {"inputs": rng.normal(size=(3, 6, 6)), "seq_length": LENGTHS, "target_mask": mask}
    return to_batch((features, rng.integers(0, 4, (3, 6, 3))))


def gaps_batch(rng):
    return columns_batch(rng, gaps=True)


def token_batch(rng):
    inputs = rng.permutation(40)[:18].reshape(3, 6)
    return to_batch(({"inputs": inputs, "seq_length": LENGTHS}, rng.integers(0, 40, (3, 6))))


def pointer_batch(rng, ids=False):
    y = np.full((3, 6), -1)
    for row, n in enumerate(LENGTHS // 2):
        y[row, n : 2 * n] = rng.permutation(n)
    inputs = rng.permutation(18).reshape(3, 6) if ids else rng.normal(size=(3, 6, 4))
    return to_batch(({"inputs": inputs, "seq_length": LENGTHS}, y))


def pair_batch(rng):
    """Sources and targets of differing lengths. Ids of 9 and up copy a source token."""
    inputs = np.where(np.arange(5) < LENGTHS[:, None] - 1, rng.permutation(15).reshape(3, 5), 0).astype(
        "int32"
    )
    copy_ids = np.where(np.arange(5) == 0, 9, rng.integers(2, 9, (3, 5))).astype("int32")
    labels = np.where(REAL, rng.integers(2, 9, (3, 6)), -1).astype("int32")[..., None]
    lengths = (LENGTHS - 1).astype("int32")
    features = {"inputs": inputs, "seq_length": lengths, "copy_ids": copy_ids}
    return PairBatch(features, {"labels": labels}, {"labels": REAL[..., None].astype("float32")})


def copy_batch(rng):
    batch = pair_batch(rng)
    batch.labels[:, 1] = 9
    return batch


def stream_batch(rng):
    return replace(token_batch(rng), continues=True)


def shapes_of(batch):
    if batch.continues:
        return replace(Shapes.read([batch], None, None), kind="stream")
    return (
        Shapes(None, 15, 1, 9, kind="pairs")
        if isinstance(batch, PairBatch)
        else Shapes.read([batch], None, None)
    )


PRETRAINED = {"feed_forward": 32, "dropout": 0.02, "train_embeddings": True}
CASES = {
    "act": ({"name": "act", "max_updates": 4}, columns_batch),
    "act-gru-repeats": ({"name": "act", "cell": "gru", "repeats": 2}, token_batch),
    "column_transformer": ({"name": "column_transformer", "layers": 1, "column_width": 3}, columns_batch),
    "attention": ({"name": "attention", "embedding": 16, "encoder_layers": 1, "dropout": 0.05}, pair_batch),
    "attention-gru-copying": (
        {"name": "attention", "cell": "gru", "encoder_layers": 2, "decoder_layers": 1, "copying": True},
        copy_batch,
    ),
    "transformer": (
        {"name": "transformer", "feed_forward": 32, "encoder_layers": 1, "dropout": 0.02},
        pair_batch,
    ),
    "transformer_lm": (
        {"name": "transformer_lm", "feed_forward": 32, "layers": 2, "context": 3},
        token_batch,
    ),
    "t5": ({"name": "t5", **PRETRAINED, "layers": 1, "decoder_layers": 1, "head_units": 8}, pair_batch),
    "gpt2": ({"name": "gpt2", **PRETRAINED, "layers": 1, "positions": 8}, stream_batch),
    "llama": (
        {"name": "llama", **PRETRAINED, "layers": 1, "positions": 8, "key_heads": 1, "head_units": 8},
        stream_batch,
    ),
    "stack": ({"name": "stack", "mixer": ["lstm", "attention"]}, columns_batch),
    "stack-gru-stream": (
        {"name": "stack", "mixer": ["attention", "gru"], "attention": {"context": 3}},
        stream_batch,
    ),
    "stack-pairs": ({"name": "stack", "mixer": "attention", "layers": 1, "dropout": 0.02}, pair_batch),
    "rnn": ({"name": "rnn", "layers": 2, "dropout": 0.05}, columns_batch),
    "rnn-gru-tokens": ({"name": "rnn", "cell": "gru", "layers": 2}, token_batch),
    "pointer": ({"name": "pointer", "keys": "item", "distinct": True}, pointer_batch),
    "pointer-gru-tokens": ({"name": "pointer", "cell": "gru"}, lambda rng: pointer_batch(rng, ids=True)),
    "columns": ({"name": "columns", "column_width": 3}, columns_batch),
    "columns-gru-gaps": ({"name": "columns", "cell": "gru", "layers": 2, "dropout": 0.01}, gaps_batch),
    "lstm_lm": (
        {
            "name": "lstm_lm",
            "layers": 2,
            "embedding": 24,
            "context": 3,
            "softmax_samples": 12,
            "weight_dropout": 0.05,
            "word_dropout": 0.02,
        },
        token_batch,
    ),
}


class Case(NamedTuple):
    model: Any
    batch: Any
    section: dict
    logits: np.ndarray  # Before any training


@pytest.fixture(scope="module", params=CASES)
def case(request):
    """One model serves all of a case's tests. The last of them trains it."""
    section, make_batch = CASES[request.param]
    batch = make_batch(np.random.default_rng(0))
    keras.utils.set_random_seed(SEED)
    section = {"units": 32, **section}
    model = build_model(section, shapes_of(batch), [batch])
    model.under_xla = "-" not in request.param  # Each model's first case
    return Case(model, batch, section, logits_of(model, batch))


@cache
def calling(model):
    """Eager on TensorFlow. JAX would compile each operation by itself, so there the whole is compiled."""
    return model.call if ON_TENSORFLOW else compile_for(model, model.call)


@cache
def answering(model):
    return compile_for(model, partial(greedy_answers, model), model.under_xla)


def logits_of(model, batch):
    labels = keras.ops.convert_to_tensor(batch.labels)
    return np.array(calling(model)(batch.features(), labels)[0])


def logits_for_each(model, batch, labels):
    """For each of several `labels`. TensorFlow pays for each eager call, and JAX for each new shape."""
    if not ON_TENSORFLOW:
        return [logits_of(model, batch.replaced(labels=one)) for one in labels]
    repeated = batch.rows(np.tile(np.arange(len(batch)), len(labels)))
    return np.split(logits_of(model, repeated.replaced(labels=np.concatenate(labels))), len(labels))


def assert_close(found, wanted):
    np.testing.assert_allclose(found, wanted, atol=1e-5, rtol=1e-5)


@pytest.mark.skipif(ON_TENSORFLOW, reason="it is about JAX's cuDNN")
@pytest.mark.parametrize("options", [{"dtype": "mixed_float16"}, {"go_backwards": True}], ids=str)
def test_what_cudnn_would_get_wrong_on_jax_never_reaches_it(options, monkeypatch):
    layer, x = LSTM(4, return_sequences=True, **options), np.random.default_rng(0).normal(size=(2, 3, 5))
    wanted = layer(x)
    monkeypatch.setattr("keras.src.backend.jax.rnn._is_gpu_available", lambda: True)
    monkeypatch.setattr("jax.experimental.rnn.lstm", lambda *_, **__: 1 / 0)
    with pytest.raises(ZeroDivisionError):  # A plain layer does reach it.
        LSTM(4)(x)
    np.testing.assert_array_equal(layer(x), wanted)


def test_determinism_and_tensor_float_change_nothing_on_a_cpu():
    x = np.random.default_rng(0).normal(size=(8, 8)).astype("float32")
    square = Compiled(lambda x: keras.ops.matmul(x, x))
    with determinism(True), tensor_float(True):
        assert_close(square(x), x @ x)


def test_the_suite_covers_every_model():
    """The others take other targets, and `test_whole_models.py` has their suite."""
    names = {section["name"] for section, _ in CASES.values()}
    assert names | {"bert", "classifier", "ensemble", "forecaster", "hybrid", "rocket", "tagger"} == set(
        models().names()
    )


def test_stepping_equals_the_whole_sequence_call(case):
    model, batch, _, whole = case
    features = keras.tree.map_structure(keras.ops.convert_to_tensor, batch.features())
    if ON_TENSORFLOW:
        memory, state = model.start(features)
        step = partial(model.step, memory)
    else:  # A memory need not be arrays, so it cannot leave a compiled function.
        state = compile_for(model, lambda: model.start(features)[1])()
        step = compile_for(model, lambda *given: model.step(model.start(features)[0], *given))
    for t in range(6):
        previous = batch.labels[:, t - 1] if t else np.full_like(batch.labels[:, 0], -1)
        logits, state = step(t, previous, state)
        assert_close(logits, whole[:, t])


def test_padding_changes_nothing(case):
    model, batch, _, clean = case
    is_padding = np.arange(batch.inputs.shape[1]) >= batch.seq_length[:, None]
    junk = batch.replaced(inputs=batch.inputs.copy())
    junk.inputs[is_padding] = 3
    assert_close(logits_of(model, junk)[REAL], clean[REAL])
    answers = answering(model)(junk.features())
    assert (answers == answering(model)(batch.features())).all()


@pytest.mark.parametrize("row", [1, *(row if ON_TENSORFLOW else slow(row) for row in (0, 2))])
def test_a_row_alone_gives_what_it_gives_in_its_batch(case, row):
    """JAX compiles each row's shape anew."""
    model, batch, _, together = case
    one, n = batch.unpadded(row), LENGTHS[row]
    alone = one.replaced(labels=one.labels[:, :n], mask=one.mask[:, :n])
    answers = answering(model)(batch.features())[row, None, :n]
    assert alone.inputs.shape[:2] == (1, batch.seq_length[row])
    given_labels, given_answers = logits_for_each(model, alone, [alone.labels, answers])
    assert_close(given_labels[0], together[row, :n, :, : given_labels.shape[-1]])
    assert (given_answers.argmax(axis=-1) == answers)[alone.asked].all()


def test_no_output_depends_on_its_own_or_a_later_label(case):
    model, batch, _, before = case
    changed = [np.where(np.arange(6)[:, None] >= t, (batch.labels + 1) % 3, batch.labels) for t in range(6)]
    for t, after in enumerate(logits_for_each(model, batch, changed)):
        assert_close(after[:, : t + 1], before[:, : t + 1])
        if t == 3:
            assert model.feeds_back == (not np.allclose(after, before, atol=1e-5))


def test_answers_are_the_argmax_given_the_models_own_answers(case):
    model, batch, *_ = case
    asked = batch.features()["asked"]
    answers = answering(model)(batch.features())
    assert (answers[~asked] == -1).all()
    assert (answers == logits_of(model, batch.replaced(labels=answers)).argmax(axis=-1))[asked].all()


def test_save_and_load_agree(case):
    model, batch, section, logits = case
    model.save_weights("model.weights.h5")
    keras.utils.set_random_seed(SEED + 1)
    other = build_model(section, model.shapes)
    assert not all(map(np.array_equal, other.get_weights(), model.get_weights()))
    other.load_weights("model.weights.h5")
    np.testing.assert_array_equal(logits_of(other, batch), logits)


@pytest.mark.slow
def test_a_tiny_batch_is_overfitted(case):
    """At a rate that is far from diverging, until it is learnt, which takes a small share of the steps."""
    model, batch, *_ = case
    step = train_step(model, training={"jit": model.under_xla})

    def is_learnt():
        return (answering(model)(batch.features()) == batch.labels)[batch.mask > 0].all()

    assert not is_learnt()
    for steps in range(1, 1501):
        step(batch, 0.007)
        if steps % 10 == 0 and is_learnt():
            break
    print(f"learnt in {steps} steps")
    assert is_learnt()


@pytest.mark.parametrize("name", ["rnn-gru-tokens", "lstm_lm", "transformer_lm"])
def test_carried_state_continues_a_sequence(name):
    batch = token_batch(np.random.default_rng(0))
    model = build_model({"units": 32, **CASES[name][0]}, Shapes.read([batch], None, None))

    def in_two(inputs):
        _, state = model({"inputs": inputs[:, :2]}, state=model.initial_state(3))
        return model({"inputs": inputs[:, 2:]}, state=state)[0], model({"inputs": inputs})[0][:, 2:]

    assert_close(*for_few_calls(in_two, model.variables)(batch.inputs))


def test_a_weight_that_the_loss_does_not_use_has_a_gradient_of_zero():
    layer = keras.layers.Layer()
    used, _ = (layer.add_weight((size,), "ones") for size in (2, 3))
    step = Compiled(lambda: gradients_of(lambda: (keras.ops.sum(used * 2.0), ()), layer)[0], autograph=False)
    assert [gradient.tolist() for gradient in step()] == [[2, 2], [0, 0, 0]]


def test_attention_over_recent_inputs_follows_its_equation():
    rng, layer = np.random.default_rng(0), RecentInputs(embedding=5, context=2)
    hidden, embedded = (rng.normal(size=(1, 6, width)).astype(np.float32) for width in (4, 5))
    layer(hidden, embedded, layer.initial_state(1))
    layer.set_weights([0.3 * rng.normal(size=weight.shape) for weight in layer.weights])
    found, _ = layer(hidden, embedded, layer.initial_state(1))

    def dense(part, x):
        return x @ np.asarray(part.kernel) + np.asarray(part.bias)

    keys = np.vstack([np.zeros((2, 64)), dense(layer.key, np.hstack([hidden[0], embedded[0]]))])
    values = np.vstack([np.zeros((2, 5)), embedded[0]])
    for t, h in enumerate(hidden[0]):
        scores = keys[t : t + 3] @ dense(layer.query, h) / 8 + 4 * np.asarray(layer.bias)[::-1]
        assert_close(found[0, t], dense(layer.gate, h) * (np.exp(log_softmax(scores)) @ values[t : t + 3]))


def test_the_language_model_scores_with_its_embeddings_and_starts_as_a_unigram_model():
    model = build_model({"name": "lstm_lm", "units": 4, "embedding": 6}, Shapes(None, 3, 1, 3))
    assert model.count_params() == 3 * 6 + 3 + 3 + 4 * 4 * (6 + 4 + 1) + (4 + 1) * 6
    model.init_output_bias(np.array([6, 3, 1]))
    model.table.assign(np.zeros((3, 6)))
    assert_close(np.exp(log_softmax(model({"inputs": np.array([[1]])})[0])).ravel(), [0.6, 0.3, 0.1])


@pytest.mark.parametrize(
    ("section", "make_batch", "reason"),
    [
        ({"name": "pointer"}, columns_batch, "3 outputs a step"),
        ({"name": "pointer"}, token_batch, "position of a step before the first scored one"),
        (
            {"name": "pointer", "distinct": True},
            lambda _: to_batch(({"inputs": [[1, 2, 0, 0]]}, [[-1, -1, 0, 0]])),
            "twice",
        ),
        ({"name": "columns"}, token_batch, "gives token ids"),
        ({"name": "columns", "column_width": 4}, columns_batch, "whole columns"),
        ({"name": "lstm_lm"}, columns_batch, "reads token ids"),
    ],
)
def test_a_model_says_why_it_does_not_fit(section, make_batch, reason):
    batch = make_batch(np.random.default_rng(0))
    with pytest.raises(InputError, match=f"does not fit this task: .*{reason}"):
        build_model(section, Shapes.read([batch], None, None), [batch])


def test_a_pointer_refuses_a_later_batch_that_it_could_not_answer():
    batch = pointer_batch(np.random.default_rng(0))
    model = build_model({"name": "pointer"}, shapes_of(batch), [batch])
    with pytest.raises(InputError, match="found the label 5 after 3 such steps"):
        model.require(batch.replaced(labels=np.where(batch.mask > 0, 5, -1)))
    with pytest.raises(InputError, match="the first step is asked for"):
        model.require(batch.replaced(labels=np.full_like(batch.labels, -1), mask=np.ones_like(batch.mask)))
