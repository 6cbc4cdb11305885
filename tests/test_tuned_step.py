"""The trainer's fused pieces against their portable twins."""

import math
import os

import keras
import numpy as np
import pytest
import tensorflow as tf

from seqyard import Shapes, resources
from seqyard.backend import Compiled
from seqyard.backend.tf import activations, kernels, products
from seqyard.backend.tf.kernels import sparse_cross_entropy
from seqyard.backend.tf.update import Update
from seqyard.config.schema import OptimizerSettings
from seqyard.models.building import build_model
from seqyard.models.layers.core import Dropout
from seqyard.plugin.contract import to_batch
from seqyard.plugin.optimizers import build_optimizer
from support import log_softmax, train_step, write

OPTIMISED_GRAPHS = True


@pytest.mark.parametrize(("jit", "large"), [(False, False), (True, False), (False, True)])
@pytest.mark.parametrize("scale", [1, 300])  # At 300, a wrong class's probability is 0 in float32.
def test_the_cross_entropy_and_its_gradient(scale, jit, large, monkeypatch):
    monkeypatch.setattr(kernels, "_WORTH_COMPILING", 1 if large else 10**6)
    rng = np.random.default_rng(0)
    logits, ids = rng.normal(0, scale, (3, 4, 7)).astype("float32"), rng.integers(0, 7, (3, 4), "int32")
    scored, weights = rng.random((3, 4)) < 0.7, rng.random((3, 4), "float32")
    logs, hot = log_softmax(logits), np.eye(7)[ids]
    logits[~scored] = np.nan

    def run(logits):
        with tf.GradientTape() as tape:
            tape.watch(logits)
            entropy = sparse_cross_entropy(logits, tf.constant(ids), tf.constant(scored))
            total = tf.reduce_sum(entropy * weights)
        return entropy, tape.gradient(total, logits)

    entropy, gradient = Compiled(run, jit)(logits)
    np.testing.assert_allclose(entropy, -(logs * hot).sum(-1) * scored, rtol=1e-5, atol=1e-6)
    np.testing.assert_allclose(gradient, (np.exp(logs) - hot) * (weights * scored)[..., None], atol=1e-6)


@pytest.mark.parametrize(
    "options",
    [
        {"name": "adamw", "weight_decay": 0.3, "beta_1": 0.8},
        {"name": "adam", "clip_norm": None},
        {"name": "sgd"},
        {"name": "sgd", "weight_decay": 0.3, "clip_norm": 100},
        {"name": "sgd", "momentum": 0.5},
        {"name": "rmsprop", "weight_decay": 0.1},
    ],
    ids=str,
)
def test_an_update_is_the_keras_optimizers(options):
    rng, settings = np.random.default_rng(0), OptimizerSettings(**options)
    start = [rng.normal(size=shape).astype("float32") for shape in ((5, 3), (3, 2), (2,))]
    ours, theirs = ([keras.Variable(value) for value in start] for _ in range(2))
    ours[1].constraint = theirs[1].constraint = keras.constraints.NonNeg()
    update, stock = (
        Update(build_optimizer(settings), ours, settings.clip_norm, True),
        build_optimizer(settings),
    )
    stock.exclude_from_weight_decay(theirs[2:])
    rows = np.array([4, 0, 4], "int32")
    step = Compiled(
        lambda first, rest, rate: update([tf.IndexedSlices(first, rows, tf.constant([5, 3])), *rest], rate)
    )
    for rate in (0.1, 0.3, 0.2):
        first, *rest = (rng.normal(size=shape).astype("float32") for shape in ((3, 3), (3, 2), (2,)))
        dense = [(np.eye(5)[rows].T @ first).astype("float32"), *rest]
        norm = np.sqrt(sum((part**2).sum() for part in dense))
        assert step(first, rest, np.float32(rate)) == pytest.approx(norm, rel=1e-5)
        stock.learning_rate = rate
        stock.apply(
            [tf.constant(part * min(1, (settings.clip_norm or norm) / norm)) for part in dense], theirs
        )
    for one, other in zip([*ours, *update.optimizer.variables], [*theirs, *stock.variables], strict=True):
        np.testing.assert_allclose(one.numpy(), other.numpy(), atol=1e-5)


@pytest.mark.parametrize("shape", [(6, 9), (9, 6)])
def test_muon_moves_a_kernel_along_its_singular_vectors_and_the_rest_as_adam_does(shape):
    gradients = np.random.default_rng(0).normal(size=(2, *shape)).astype("float32")
    moved = {}
    for name in ("muon", "adam"):
        weights = [keras.Variable(np.zeros(shape, "float32"), name=own) for own in ("kernel", "table")]
        update = Update(build_optimizer(OptimizerSettings(name=name)), weights, None, True)
        update([tf.constant(gradients[0])] * 2, tf.constant(0.0))
        update([tf.constant(gradients[1])] * 2, tf.constant(0.1))
        moved[name] = [-weight.numpy() for weight in weights]
    np.testing.assert_array_equal(moved["muon"][1], moved["adam"][1])
    left, values, right = np.linalg.svd(gradients[1] + 0.95 * (gradients[1] + 0.95 * gradients[0]), False)
    values /= np.linalg.norm(values)
    for _ in range(5):
        values = 3.4445 * values - 4.775 * values**3 + 2.0315 * values**5
    assert 0.65 < values.min() < values.max() < 1.25
    np.testing.assert_allclose(moved["muon"][0], 0.1 * 0.2 * 3 * (left * values) @ right, atol=1e-4)


@pytest.mark.eager
def test_a_loss_per_sequence_is_summed_over_time_and_averaged_over_the_batch():
    batch = to_batch(({"inputs": [[1, 1, 0], [0, 1, 0]]}, [[0, 1, 1], [1, 0, -1]]))
    model = build_model({"name": "rnn", "units": 3, "init_scale": 0.1}, Shapes(None, 2, 1, 2))
    for weight in model.get_weights():
        assert (0.05 < np.abs(weight).max() <= 0.1) if weight.ndim > 1 else not weight.any()
    shares = np.exp(log_softmax(model(batch.features())[0]))
    gradient = ((shares - np.eye(2)[batch.labels]) * batch.mask[..., None]).sum(axis=(0, 1, 2)) / 2
    optimizer = {"name": "sgd", "clip_norm": None}
    train_step(model, optimizer=optimizer, training={"loss_per": "sequence"})(batch, 1.0)
    np.testing.assert_allclose(model.head.bias.numpy(), -gradient, atol=1e-6)


@pytest.mark.eager
def test_dropped_recurrent_weights_get_no_gradient_and_stay_as_they_are():
    section = {"name": "lstm_lm", "units": 16, "embedding": 8, "weight_dropout": 0.25, "softmax_samples": 0}
    model = build_model(section, Shapes(None, 5, 1, 5))
    kernel = model.stack.recurrent[0].cell.recurrent_kernel
    before, ids = kernel.numpy(), np.random.default_rng(0).integers(0, 5, (4, 6))
    step = train_step(model, optimizer={"name": "sgd", "clip_norm": None})
    for kept in (0.25, 0.25**2):
        step(to_batch(({"inputs": ids}, ids)), 10.0)
        assert (kernel.numpy() == before).mean() == pytest.approx(kept, abs=0.04)


@pytest.mark.parametrize(
    ("activation", "share"),
    [
        (lambda x: activations.gelu(x, False), np.vectorize(lambda x: (1 + math.erf(x / 2**0.5)) / 2)),
        (
            lambda x: activations.gelu(x, True),
            lambda x: (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3))) / 2,
        ),
        (activations.silu, lambda x: (1 + np.tanh(x / 2)) / 2),
    ],
)
def test_an_activation_and_its_gradient(activation, share):
    x = np.array([-1e4, -30, *np.linspace(-6, 6, 25), 30, 1e4])
    with tf.GradientTape() as tape:
        tape.watch(given := tf.constant(x, "float32"))
        result = activation(given)
    above, below = ((x + step) * share(x + step) for step in (1e-5, -1e-5))
    np.testing.assert_allclose(result, x * share(x), atol=2e-6)
    np.testing.assert_allclose(
        tape.gradient(result, given, tf.fill([29], 3.0)), 3 * (above - below) / 2e-5, atol=1e-5
    )


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("width", [64, 70])
def test_a_product_in_panels(width, transposed, monkeypatch):
    monkeypatch.setattr(products, "_WORTH_PANELS", 1)
    kernel = np.random.default_rng(0).normal(size=(5, width)).astype("float32")
    product = products.repeated_product(tf.constant(kernel.T if transposed else kernel), transposed)
    for rows in (0, 3):
        x = kernel.T[:rows]
        np.testing.assert_allclose(product(tf.constant(x)), x @ kernel, atol=1e-5)


@pytest.mark.parametrize("has_avx512", [False, True])
@pytest.mark.parametrize("rows", [5, 6])
def test_a_large_product_and_its_gradients(has_avx512, rows, monkeypatch):
    monkeypatch.setattr(products, "HAS_AVX512", has_avx512)
    monkeypatch.setattr(products, "_WORTH_BATCHING", 1)
    monkeypatch.setattr(products, "_is_large", lambda *_: True)
    rng = np.random.default_rng(0)
    x, kernel, bias, upstream = (
        rng.normal(size=shape).astype("float32") for shape in ((rows, 3), (3, 5), 5, (rows, 5))
    )

    def run(*tensors):
        with tf.GradientTape() as tape:
            tape.watch(tensors)
            result = products.affine(*tensors)
        return result, *tape.gradient(result, tensors, tf.constant(upstream))

    wanted = x @ kernel + bias, upstream @ kernel.T, x.T @ upstream, upstream.sum(axis=0)
    for found, expected in zip(Compiled(run)(x, kernel, bias), wanted, strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize("jit", [False, True])
def test_dropout_drops_its_share_independently_and_keeps_the_mean(jit):
    layer, ones = Dropout(0.3, seed=0), np.ones((301, 333), "float32")
    drop = Compiled(lambda x: layer(x, training=True), jit)
    first, second = drop(ones), drop(ones)
    assert np.unique(first) == pytest.approx([0, 1 / 0.7], rel=1e-4)
    assert (first == 0).mean() == pytest.approx(0.3, abs=0.005)
    for other in (second, np.roll(first, 1)):
        assert ((first == 0) & (other == 0)).mean() == pytest.approx(0.09, abs=0.004)
    assert (np.array(layer(ones)) == 1).all()


def test_compiling_one_function_for_many_models_logs_no_warning_of_retracing(caplog, monkeypatch):
    monkeypatch.setattr(tf.get_logger(), "propagate", True)
    for model in range(6):
        Compiled(lambda x, model=model: x + model)(np.float32(1))
    assert not caplog.text
    for model in range(6):
        tf.function(lambda x, model=model: x - model, autograph=False)(np.float32(1))
    assert "retracing" in caplog.text


def test_a_step_flushes_denormals():
    """They are many times slower to compute with, and weight decay makes them of any unused weight."""
    model = build_model({"name": "rnn", "units": 2, "embedding": 2}, Shapes(None, 3, 1, 2))
    start = np.float32([[1, 1], [2e-38, 2e-38], [2e-36, 2e-36]])
    model.embed.embeddings.assign(start)
    train_step(model, optimizer={"name": "sgd", "weight_decay": 0.9})(
        to_batch(({"inputs": [[0]]}, [[1]])), 1.0
    )
    assert (start[1] * np.float32(0.1)).all()
    assert model.embed.embeddings.numpy()[1:, 0].tolist() == [0, pytest.approx(2e-37, rel=1e-3, abs=0)]


@pytest.mark.parametrize(
    ("files", "threads"),
    [
        ({"cpu.max": "250000 100000"}, "3"),
        ({"cpu.max": "max 100000"}, None),
        ({"cpu.max": "6400000 100000"}, None),
        ({"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000"}, "1"),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, None),
        ({}, None),
    ],
)
def test_threads_follow_a_containers_cpu_limit(files, threads, tmp_path, monkeypatch):
    for name, text in files.items():
        write(name, text + "\n")
    monkeypatch.setattr(resources, "CGROUP", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(16), raising=False)
    monkeypatch.setattr(os, "environ", {"TF_NUM_INTEROP_THREADS": "7"})
    resources.fit_threads()
    assert (os.environ.get("TF_NUM_INTRAOP_THREADS"), os.environ["TF_NUM_INTEROP_THREADS"]) == (threads, "7")
