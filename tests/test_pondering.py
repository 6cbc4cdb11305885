"""Adaptive Computation Time against the paper's equations in NumPy."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator

import seqyard
from seqyard import Pondering, Shapes
from seqyard.backend import Compiled
from seqyard.models.building import build_model
from seqyard.plugin.contract import to_batch
from seqyard.reporting.results import metrics_table
from support import CURVES, task_data

X = np.random.default_rng(0).normal(size=(5, 3, 2)).astype("float32")


def layer_with(halting_bias, cap, adaptive=True):
    layer, rng = Pondering(keras.layers.SimpleRNNCell(4), cap, 0.05, adaptive), np.random.default_rng(1)
    layer.build(X.shape)
    weights = [rng.normal(size=weight.shape) for weight in layer.weights]
    if adaptive:
        weights[-1][:] = halting_bias
    layer.set_weights(weights)
    return layer, weights


def oracle(weights, cap):
    """The outputs, N and R of each step of each row."""
    kernel, recurrent, bias, halting, halting_bias = weights
    rows = []
    for sequence in X:
        state = np.zeros(4)
        for x in sequence:
            states, halts = [], []
            while len(states) < cap and sum(halts) < 0.95:
                state = np.tanh(np.append(x, not states) @ kernel + state @ recurrent + bias)
                states.append(state)
                halts.append(1 / (1 + np.exp(-(state @ halting + halting_bias).item())))
            remainder = 1 - sum(halts[:-1])
            state = np.array([*halts[:-1], remainder]) @ np.array(states)
            rows.append([*state, len(states), remainder])
    table = np.reshape(rows, (*X.shape[:2], 6))
    return table[..., :4], table[..., 4], table[..., 5]


@pytest.mark.parametrize(
    ("halting_bias", "cap", "counts"), [(-1, 30, 3), (9, 30, 1), (-2, 4, 2), (-30, 3, 1)]
)
def test_the_halting_weights_and_the_remainder(halting_bias, cap, counts):
    layer, weights = layer_with(halting_bias, cap)
    outputs, updates, remainders = oracle(weights, cap)
    assert len(np.unique(updates)) >= counts
    for found in (layer(X), Compiled(layer)(X)):
        np.testing.assert_array_equal(found.updates, updates)
        np.testing.assert_allclose(found.remainder, remainders, atol=1e-4)
        np.testing.assert_allclose(found.output, outputs, atol=1e-4)
        np.testing.assert_allclose(found.state[0], outputs[:, -1], atol=1e-4)


def test_the_ponder_costs_gradient_is_the_remainders():
    layer, weights = layer_with(0, 30)
    with tf.GradientTape() as tape:
        found = layer(X)
        cost = tf.reduce_sum(found.updates + found.remainder)
    up, down = (oracle([*weights[:-1], weights[-1] + nudge], 30)[2].sum() for nudge in (1e-6, -1e-6))
    assert float(tape.gradient(cost, layer.halting.bias)[0]) == pytest.approx((up - down) / 2e-6, rel=1e-3)


def test_fixed_repeats_are_the_cell_run_on_repeated_inputs():
    layer = Pondering(keras.layers.LSTMCell(4), 3, adaptive=False)
    found = layer(X)
    flags = np.tile([1, 0, 0], (5, 3))[..., None]
    repeated = np.concatenate([X.repeat(3, axis=1), flags], axis=-1).astype("float32")
    outputs, *state = keras.layers.RNN(layer.cell, return_sequences=True, return_state=True)(repeated)
    np.testing.assert_allclose(found.output, outputs[:, 2::3], atol=1e-6)
    np.testing.assert_allclose(found.state, state, atol=1e-6)
    assert (np.array(found.updates) == 3).all()


def test_the_models_penalty_and_ponder_leave_out_the_padding():
    section = {"name": "act", "cell": "simple", "units": 4, "epsilon": 0.05, "time_penalty": 0.3}
    model, (_, weights) = build_model(section, Shapes(2, None, 1, 2)), layer_with(0, 20)
    model.pondering.set_weights(weights)
    last = np.array([2, 0, 1, 2, 1])
    batch = to_batch(({"inputs": X}, np.where(np.arange(3) == last[:, None], 1, -1)))
    real, (_, updates, remainders) = np.arange(3) <= last[:, None], oracle(weights, 20)
    model(batch.features(), training=True)
    assert float(*model.losses) == pytest.approx(0.3 * (updates + remainders)[real].sum() / 5, rel=1e-4)
    assert np.array(model.measures(batch.features())["ponder"]) == pytest.approx(updates.mean(1, where=real))


@pytest.mark.parametrize("recipe", ["sort-act", "addition-act"])
@pytest.mark.slow
def test_a_recipe_reports_ponder_by_difficulty(recipe):
    overrides = {"model.units": 8, "optimizer.learning_rate": 0.1, "training.eval_examples": 100, **CURVES}
    run = seqyard.train(config=recipe, steps=3, overrides=overrides, quiet=True)
    (batch,) = task_data(run.settings.task, {**overrides, "params": run.settings.params}).evaluation_batches(
        "valid"
    )
    ponder = np.array(run.model.measures(batch.features())["ponder"])
    levels = {str(level): ponder[batch.difficulty == level].mean() for level in np.unique(batch.difficulty)}
    assert run.metrics["ponder_by_difficulty"] == pytest.approx(levels)
    assert run.metrics["ponder"] == pytest.approx(ponder.mean())
    assert "ponder by difficulty: " in metrics_table(
        run.task.kind.metrics_for(run.task), run.metrics, "valid", run.step
    )
    tags = EventAccumulator(str(run.path / "tensorboard/validation")).Reload().Tags()["tensors"]
    assert {"ponder", *(f"ponder_by_difficulty/{level}" for level in levels)} <= set(tags)
