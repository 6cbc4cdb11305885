"""One suite for the models that read the whole input before they answer, on TensorFlow and on JAX."""

from functools import cache

import keras
import numpy as np
import pytest

from seqyard.backend import for_few_calls
from seqyard.config.schema import Settings
from seqyard.models.building import build_model
from seqyard.training.step import TrainStep
from support import CHECKPOINTS, EXAMPLE_DATA, ROOT, SEED, opened

MOTIONS = ROOT / "docs/examples/motions.csv"
TINY_BERT = {"pretrained": CHECKPOINTS / "bert"}
TINY_STACK = {"mixer": "attention", "layers": 1}
CASES = {
    "classifier": ("classify", {}, {"embedding": 16}),
    "classifier-two-texts": (
        "classify",
        {"source": ["text", "label"], "target": "label"},
        {"embedding": 16, "window": 2},
    ),
    "forecaster": ("forecast", {"id": "shop", "context": 14}, {}),
    "hybrid": ("forecast", {"id": "shop", "context": 14}, {"dropout": 0}),
    "rocket": ("classify", {"shape": "long"}, {"dilations": 2, "kernels": 8}),
    "stack-two-texts": ("classify", {"source": ["text", "label"], "target": "label"}, TINY_STACK),
    "stack-tags": ("tag", {}, TINY_STACK),
    "tagger": ("tag", {}, {"embedding": 16}),
    "bert": ("classify", {"source": ["text", "label"], "target": "label", **TINY_BERT}, {"layers": 1}),
    "bert-tags": ("tag", TINY_BERT, {"layers": 1, "feed_forward": 16, "positions": 8}),
}


@cache
def made(name):
    """One model serves all of a case's tests. The last of them trains it."""
    task, params, options = CASES[name]
    path, size = (MOTIONS, {}) if name == "rocket" else (EXAMPLE_DATA[task], {"units": 16})
    data, section = opened(task, path, **params), {"name": name.partition("-")[0], **size, **options}
    keras.utils.set_random_seed(SEED)
    rows = np.linspace(0, len(data.valid[0]) - 1, 3).astype(int)
    return build_model(section, data.shapes), data.valid[0].rows(rows), section, data


@cache
def evaluating(model):
    """On JAX it is compiled once for each shape."""

    def outputs(features, labels):
        state = model.initial_state(len(labels))
        return keras.tree.flatten(model.for_loss(features, labels, state, training=False)[0])[0]

    return for_few_calls(outputs, model.variables)


def outputs_of(model, batch):
    return evaluating(model)(batch.features(), batch.labels)


@pytest.mark.parametrize("name", CASES)
def test_padding_neighbours_and_labels_change_nothing(name):
    model, batch, *_ = made(name)
    real = batch.x["observed"] > 0 if "observed" in batch.x else batch.inputs != 0
    if "observed" in batch.x:  # Its padding is the values that are missing.
        real[:, ::3] = False
        batch = batch.replaced(observed=real.astype(np.float32))
    assert not real.all()
    together = outputs_of(
        model, batch.replaced(inputs=np.where(real, batch.inputs, 3), labels=0 * batch.labels)
    )
    alone = outputs_of(model, batch.unpadded(0))[0]
    np.testing.assert_allclose(together[0][: len(alone)], alone, atol=1e-5)


@pytest.mark.parametrize("name", CASES)
def test_save_and_load_agree(name):
    model, batch, section, _ = made(name)
    model.save_weights("model.weights.h5")
    keras.utils.set_random_seed(SEED + 1)
    other = build_model(section, model.shapes)
    assert any(
        not np.array_equal(*both) for both in zip(other.get_weights(), model.get_weights(), strict=True)
    )
    other.load_weights("model.weights.h5")
    np.testing.assert_array_equal(outputs_of(other, batch), outputs_of(model, batch))


@pytest.mark.parametrize("name", CASES)
def test_a_tiny_batch_is_overfitted(name):
    model, batch, _, data = made(name)
    step = TrainStep(model, data.task.kind.objective(data), Settings(task="any"))
    losses = []
    while len(losses) < 1500 and not (
        losses and losses[-1] < (0.4 if data.task.name == "classify" else 0.2) * losses[0]
    ):
        result = step(batch, 0.005)
        assert all(result.checks.values()) and result.losses.shape == batch.mask.shape
        losses.append(result.losses.sum())
    assert len(losses) < 1500
