"""Micro-batches, and mixed precision, against one whole float32 step. It runs on both backends."""

from contextlib import nullcontext
from dataclasses import replace
from functools import cache

import keras
import numpy as np
import pytest

import seqyard
from seqyard import CheckFailed, Shapes
from seqyard.backend import ON_TENSORFLOW, has_gpu
from seqyard.config.schema import Settings
from seqyard.models.building import build_model
from seqyard.plugin.contract import to_batch
from seqyard.training import optimizers
from support import TINY, eagerly, slow, train_step, write
from test_models import CASES, shapes_of

PLAIN_SGD = {"name": "sgd", "clip_norm": None}


@cache
def stepped(name, traced=False, **training):
    """The results of three steps, the change in the weights, and the model."""
    section, make_batch = CASES[name]
    batch = make_batch(np.random.default_rng(0))
    section = {"units": 8, **section} | ({} if name == "act" else {"dropout": 0})
    section |= {key: 1 for key in ("encoder_layers", "decoder_layers") if key in section}
    shapes = shapes_of(batch)
    if name.endswith("_lm"):
        section |= (
            {"input_dropout": 0, "weight_dropout": 0.3, "word_dropout": 0.2} if name == "lstm_lm" else {}
        )
        shapes = replace(shapes, kind="stream")
    settings = Settings(task="any", optimizer=PLAIN_SGD, training=training)
    keras.utils.set_random_seed(0)
    model = build_model(section, shapes, [batch], settings.training.precision)
    before, step = model.get_weights(), train_step(model, optimizer=PLAIN_SGD, training=training)
    with nullcontext() if traced else eagerly():
        results = [step(replace(batch, continues=shapes.kind == "stream" and n > 0), 0.1) for n in range(3)]
    change = [(new - old).ravel() for new, old in zip(model.get_weights(), before, strict=True)]
    return results, np.concatenate(change), model


@pytest.mark.parametrize(
    ("name", "parts", "more"),
    [
        ("act", 4, {}),  # More parts than rows
        ("attention-gru-copying", 2, {}),
        ("lstm_lm", 2, {"loss_per": "sequence"}),  # A sampled softmax, and dropout of whole words and weights
        ("transformer_lm", 3, {}),
    ],
)
def test_accumulating_gives_the_whole_batchs_steps(name, parts, more):
    whole, wanted, _ = stepped(name, **more)
    split, found, _ = stepped(name, traced=True, **more, accumulate=parts)
    np.testing.assert_allclose(found, wanted, atol=1e-5, rtol=1e-3)
    for one, other in zip(split, whole, strict=True):
        np.testing.assert_allclose(one.losses, other.losses, atol=1e-4)
        assert one.gradient_norm == pytest.approx(other.gradient_norm, rel=1e-4)
        assert all(one.checks.values())


def test_each_micro_batch_and_each_step_has_its_own_dropout():
    batch = to_batch(({"inputs": np.ones((4, 5), int)}, np.ones((4, 5), int)))
    model = build_model({"name": "rnn", "units": 32, "dropout": 0.5}, Shapes(None, 2, 1, 2))
    step = train_step(model, training={"accumulate": 2})
    assert len({row.tobytes() for _ in range(3) for row in step(batch, 0.0).losses}) == 12


@pytest.mark.parametrize(
    ("name", "precision"),
    [
        *(slow(name, "float16") for name in CASES if "-" not in name and name not in ("attention", "rnn")),
        ("rnn", "float16"),
        slow("attention-gru-copying", "float16"),
        ("lstm_lm", "bfloat16"),
    ],
)
def test_mixed_precision_takes_nearly_the_same_step(name, precision):
    (exact, *_), wanted, _ = stepped(name)
    (mixed, *_), found, model = stepped(name, traced=name == "rnn", precision=precision)
    error = np.linalg.norm(found - wanted) / np.linalg.norm(wanted)
    assert 1e-5 < error < {"float16": 0.03, "bfloat16": 0.1}[precision]
    assert mixed.losses.dtype == np.float32 and all(mixed.checks.values())
    assert mixed.losses.sum() == pytest.approx(exact.losses.sum(), rel=0.02)
    assert {weight.dtype for weight in model.weights} == {"float32"}
    assert keras.config.dtype_policy().name == "float32"


@pytest.mark.eager
def test_an_overflow_lowers_the_scale_and_loses_no_step(monkeypatch):
    monkeypatch.setattr(optimizers, "_STEPS_TO_DOUBLE", 2)
    batch = to_batch(({"inputs": [[1]]}, [[0]]))
    model = build_model({"name": "rnn", "units": 2}, Shapes(None, 2, 1, 2), precision="mixed_float16")
    model.head.kernel.assign(np.zeros((2, 2)))
    step = train_step(model, optimizer=PLAIN_SGD, training={"precision": "float16"})
    step.restore({**step.state(), "loss_scale": np.array([2.0**22, 0])})
    # The logits' gradient is 0.5 and no other is larger, and float16 ends just short of 2**16.
    assert all(step(batch, 1.0).checks.values())
    assert model.head.bias.numpy() == pytest.approx([0.5, -0.5], abs=0.1)
    assert step.state()["loss_scale"][0] == 2**16
    step(batch, 0.0)
    assert step.state()["loss_scale"].tolist() == [2**17, 0]


@pytest.mark.eager
def test_a_mixed_run_opens_in_float32_unless_asked():
    overrides = {**TINY, "params.max_length": 3, "training.precision": "bfloat16", "training.batch_size": 4}
    overrides["training.eval_examples"] = 4
    with pytest.warns(UserWarning, match="meant for a GPU") if not has_gpu() else nullcontext():
        run = seqyard.train("parity", steps=2, overrides=overrides, quiet=True)
    plain, mixed = (
        seqyard.load(run.path, overrides=o).evaluate() for o in ([], ["training.precision=bfloat16"])
    )
    assert mixed["loss"] == run.metrics["loss"] != plain["loss"] == pytest.approx(mixed["loss"], rel=0.01)
    with pytest.raises(seqyard.InputError, match="built into the model"):
        run.evaluate(overrides={"training.precision": "float32"})
    if ON_TENSORFLOW:
        exported = keras.models.load_model(run.export("out").path / "model.keras")
        assert (run.model.product_dtype, exported.product_dtype) == ("bfloat16", "float32")
        np.testing.assert_equal(exported.get_weights(), run.model.get_weights())


STEEP = """
    import keras
    import numpy as np
    from seqyard import register, register_model

    @register("zeros")
    def input_fn(data_sources, params, training):
        return lambda rng: ({"inputs": np.zeros((2, 3, 1))}, rng.integers(0, 2, (2, 3)))

    @register_model("steep")
    def steep(shapes, settings):
        return keras.Sequential([keras.layers.Dense(2), keras.layers.Lambda(keras.ops.sqrt)])

    @register("ids")
    def ids(data_sources, params, training):
        return lambda rng: ({"inputs": rng.integers(0, 2, (2, 3))}, rng.integers(0, 2, (2, 3)))

    @register_model("steep_table")
    def steep_table(shapes, settings):
        return keras.Sequential([keras.layers.Embedding(2, 2, "zeros"), keras.layers.Lambda(keras.ops.sqrt)])
"""


@pytest.mark.filterwarnings("ignore:the first 20", "ignore:mixed precision")
@pytest.mark.parametrize(("task", "model"), [("zeros", "steep"), ("ids", "steep_table")])
def test_a_gradient_that_is_infinite_at_any_scale_is_divergence(task, model):
    write("plugins/steep.py", STEEP)
    with pytest.raises(CheckFailed, match="'gradient_finite' failed at step 1"):
        seqyard.train(task, overrides={"model.name": model, "training.precision": "float16"}, quiet=True)
