"""Adapters, and checkpoints that hold only what is trained."""

import shutil
from pathlib import Path

import h5py
import keras
import numpy as np
import pytest
from safetensors.numpy import load_file

import seqyard
from seqyard.data.shapes import Shapes
from seqyard.errors import InputError
from seqyard.models.building import build_model
from seqyard.models.pretrained.lora import Adapted, merged_values, own_weights, without_adapters
from seqyard.runs.checkpoints import Checkpoints
from support import CHECKPOINTS, CURVES, EXAMPLE_DATA, killed_at, logged, outcome, slow, write

pytestmark = pytest.mark.eager
STORED = Path(__file__).parent / "runs/format-3/llama"
LORA = {"model.lora_rank": 2, "training.checkpoint_every": 2, "params.num_steps": 16, **CURVES}


def train(overrides=LORA, **options):
    book = write("book.txt", "My card is late.\nI fly to Oslo.\n" * 20)
    options = {"pretrained": CHECKPOINTS / "qwen2", "steps": 4, **options}
    return seqyard.train("text", data=book, overrides=overrides, quiet=True, **options)


def test_an_adapter_adds_its_scaled_product_and_starts_by_adding_nothing():
    rng, layer = np.random.default_rng(0), Adapted(5, True, 1.0, rank=2, alpha=6.0)
    x = rng.normal(size=(3, 4)).astype("float32")
    first = layer(x)
    kernel, bias, down, up = layer.get_weights()
    np.testing.assert_allclose(first, x @ kernel + bias, atol=1e-6)
    layer.adapter.up.assign(up := rng.normal(size=up.shape))
    np.testing.assert_allclose(layer(x), x @ (kernel + 3 * down @ up) + bias, atol=1e-5)


@pytest.mark.parametrize(
    ("section", "kind"),
    [
        ({"name": "bert"}, "tag"),
        ({"name": "t5", "decoder_layers": 1, "frozen_layers": 1}, "pairs"),
        ({"name": "gpt2"}, "stream"),
        ({"name": "llama", "qk_norms": True, "tied": False}, "stream"),
    ],
)
def test_only_adapters_and_a_new_head_are_trained_and_merging_them_changes_nothing(section, kind):
    section = {"units": 8, "feed_forward": 8, "lora_rank": 2, **section}
    shapes = Shapes(None, 9, 1, 9, kind=kind, output=(9,) if kind == "tag" else None)
    model, plain = build_model(section, shapes), build_model(without_adapters(section), shapes)
    own = {weight.name for weight in own_weights(model) if weight.trainable}
    assert len(own_weights(model)) == len(plain.weights) < len(model.weights)
    assert sum(weight.trainable for weight in own_weights(model)) == len(own) == 3 * (kind == "tag")

    rng = np.random.default_rng(0)
    for weight in model.trainable_weights:
        weight.assign(rng.normal(0, 0.1, weight.shape))
    plain.set_weights(list(merged_values(model)))
    features, labels = model.blank_batch(3)
    features["inputs"][:] = [1, 5, 2]
    found, wanted = (keras.tree.flatten(one(features, labels=labels)[0])[0] for one in (plain, model))
    np.testing.assert_allclose(found, wanted, atol=1e-4)


def test_a_run_holds_its_base_once_and_resumes_exactly():
    whole = train(run="whole")
    with killed_at(3):
        train()
    train(resume=True)
    assert outcome("runs/text") == outcome("whole")

    trained = sum(np.prod(weight.shape) for weight in whole.model.trainable_weights)
    assert trained == 2 * 2 * ((16 + 24) + (16 + 16) + (16 + 48) + (24 + 16))
    with h5py.File("whole/checkpoints/step-4.weights.h5") as file:
        assert sum(values.size for values in file["beside_base"].values()) == trained
    with np.load("whole/checkpoints/step-4.state.npz") as state:
        assert sum(state[name].size for name in state if name.startswith("optimizer")) < 2 * trained + 9
    with np.load("whole/checkpoints/base.npz") as base:  # Its checkpoint is in bfloat16.
        assert sum(base[name].nbytes for name in base) == 2 * (whole.model.count_params() - trained)
    latest = seqyard.load("whole", checkpoint="latest").model.blocks[0].feed_forward.down
    stored = load_file(CHECKPOINTS / "qwen2/model.safetensors")["model.layers.0.mlp.down_proj.weight"]
    assert np.array_equal(latest.kernel, stored.T) and np.any(latest.adapter.up)
    assert Checkpoints(Path("whole/checkpoints")).count_weights() == whole.model.count_params()


@pytest.mark.parametrize(
    ("overrides", "rate"),
    [({}, 0.056), ({"model.lora_rank": 0}, 0.15 / 16), ({"optimizer.learning_rate": 0.001}, 0.001)],
)
def test_adapters_that_seqyard_chose_learn_at_their_own_rate_unless_one_is_given(
    overrides, rate, monkeypatch
):
    monkeypatch.setattr("seqyard.models.pretrained.base._ADAPTED_ON_A_CPU", 0)
    run = train({"params.num_steps": 16, **CURVES, **overrides}, steps=1)
    assert run.settings.optimizer.learning_rate == rate  # The model's width is 16.


@pytest.mark.parametrize("task", ["classify", "tag"])
def test_an_encoders_adapters_learn_faster_than_its_weights_and_its_head_no_faster(task, monkeypatch):
    def rates(overrides):
        options = {"data": EXAMPLE_DATA[task], "pretrained": CHECKPOINTS / "bert", "steps": 1, "quiet": True}
        settings = seqyard.train(task, overrides={**CURVES, **overrides}, **options).settings
        rate = settings.optimizer.learning_rate
        return rate, rate * settings.model["head_gain"]

    monkeypatch.setattr("seqyard.models.pretrained.base._ADAPTED_ON_A_CPU", 0)
    few = 3 if task == "classify" else 1
    assert rates({"model.lora_rank": 0}) == pytest.approx((0.06 / 16 / few, 1.2 / 16))
    assert rates({}) == pytest.approx((0.24 / 16, 1.2 / 16))
    assert rates({"model.head_gain": 2}) == pytest.approx((0.24 / 16, 0.48 / 16))


def test_a_frozen_weight_that_was_changed_is_saved_too():
    model, checkpoints = seqyard.load(STORED).model, Checkpoints(Path("checkpoints"))
    checkpoints.save(1, model, {}, is_best=True)
    first = model.norm.gain.numpy()
    model.norm.gain.assign(first + 1)
    checkpoints.save(2, model, {}, is_best=False)
    for which, wanted in (("best", first), ("latest", first + 1)):
        Checkpoints(Path("checkpoints")).load_weights(model, which)
        np.testing.assert_array_equal(model.norm.gain, wanted)


def test_a_damaged_base_is_named_and_the_trainers_next_save_mends_it():
    model = seqyard.load(STORED).model
    shutil.copytree(STORED, "run", ignore=shutil.ignore_patterns("checkpoints"))
    trainer = Checkpoints(Path("run/checkpoints"))
    trainer.save(step := 1, model, {}, is_best=True)  # Each Python writes a zip's headers in its own way.
    base = Path("run/checkpoints/base.npz")
    base.write_bytes((whole := base.read_bytes())[:-300] + bytes(300))
    with pytest.raises(
        InputError, match=r"^cannot load run/checkpoints/base.npz: it is missing or damaged.$"
    ):
        seqyard.load("run")
    trainer.save(step + 1, model, {}, is_best=False)
    assert base.read_bytes() == whole and seqyard.load("run").step == step


@pytest.mark.parametrize("rank", [0, slow(4)])
def test_a_run_with_adapters_is_tuned_further_with_others_or_none(rank):
    first = train(run="first", steps=2)
    more = train({**LORA, "training.init_from": "first", "model.lora_rank": rank}, pretrained=None, steps=1)
    assert first.step == 2
    assert logged(more.path, "valid")[0]["loss"] == pytest.approx(first.metrics["loss"], rel=1e-5)


@pytest.mark.slow
def test_an_export_has_no_adapters():
    run = seqyard.load(STORED)
    exported = seqyard.load(run.export("out", "onnx").path)
    assert exported.score(["My card is late."]) == pytest.approx(run.score(["My card is late."]), rel=1e-4)
    assert b"adapter" not in Path("out/1/read.onnx").read_bytes()
