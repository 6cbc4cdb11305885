"""`stack` on each kind of task. Its mixers and the models' suites have their own files."""

import json
import re

import numpy as np
import pytest
from keras import ops

import seqyard
from seqyard import Shapes
from seqyard.backend import for_few_calls
from seqyard.models.building import build_model
from seqyard.plugin.discovery import discover
from support import CURVES, EXAMPLE_DATA, ROOT, reversals, train_until, write, write_corpus, write_pairs

CELL = re.search(r"```python\n(.*?)```", (ROOT / "docs/mixers.md").read_text("utf-8"), re.DOTALL)[1]
HYBRID = {**CURVES, "model": {"name": "stack", "mixer": ["minimal", "attention"], "units": 8}}


def outputs(model, inputs, lengths):
    features = {"inputs": np.array(inputs, np.int32), "seq_length": np.array(lengths, np.int32)}
    return for_few_calls(lambda features: model(features)[0], model.variables)(features)


def test_a_block_that_reads_both_ways_follows_its_equations():
    """With the running sum as its mixer, and floats in their own units as the target."""

    @seqyard.register_mixer("sum")
    class Sum(seqyard.Mixer):
        def initial_state(self, batch_size):
            return ()

        def call(self, x, state):
            return ops.cumsum(x, axis=1), state

    def norm(x):
        return x / np.sqrt(np.mean(x**2, axis=1, keepdims=True) + 1e-6)

    shapes = Shapes(None, 5, 1, 0, output=(1,), looks_ahead=True, more={"center": [100], "spread": [7]})
    model = build_model({"name": "stack", "mixer": "sum", "units": 4, "layers": 1}, shapes)
    own = model.stack.blocks[0].feed_forward
    gate, up, down, head = (layer.kernel.numpy() for layer in (own.gate, own.up, own.down, model.head))
    x = model.embed.embeddings.numpy()[[3, 1, 4]]
    x = x + norm(x).cumsum(axis=0) + norm(x)[::-1].cumsum(axis=0)[::-1]
    x = x + (norm(x) @ gate / (1 + np.exp(-norm(x) @ gate)) * (norm(x) @ up)) @ down
    np.testing.assert_allclose(
        outputs(model, [[3, 1, 4, 2]], [3])[0, :3], 100 + 7 * norm(x) @ head, rtol=1e-5
    )


@pytest.mark.parametrize(
    ("looks_ahead", "bidirectional", "reads_ahead"),
    [(False, None, False), (True, None, True), (True, False, False), (False, True, True)],
)
def test_it_reads_ahead_only_where_the_task_or_the_user_allows(looks_ahead, bidirectional, reads_ahead):
    section = {"name": "stack", "mixer": "attention", "units": 4, "layers": 1, "bidirectional": bidirectional}
    model = build_model(section, Shapes(None, 5, 1, 2, looks_ahead=looks_ahead))
    first, second = outputs(model, [[1, 2], [1, 3]], [2, 2])[:, 0]
    assert np.allclose(first, second) != reads_ahead


def test_a_label_for_a_whole_sequence_ignores_padding_and_survives_mixed_precision():
    write("plugins/minimal.py", CELL)
    discover()
    section = {"name": "stack", "mixer": ["minimal", "lstm", "attention"], "units": 4}
    shapes = Shapes(None, 5, 1, 3, output=(3,), pooled=True, looks_ahead=True)
    model, mixed = (build_model(section, shapes, precision=one) for one in ("float32", "mixed_float16"))
    mixed.set_weights(model.get_weights())
    alone = outputs(model, [[1, 2]], [2])
    assert alone.shape == (1, 3)
    np.testing.assert_allclose(outputs(model, [[1, 2, 4]], [2]), alone, atol=1e-5)
    np.testing.assert_allclose(outputs(mixed, [[1, 2, 4]], [2]), alone, atol=0.03)


@pytest.mark.eager
def test_a_stored_run_of_every_mixer_scores_as_it_did():
    """Never regenerate it. It has a folder of its own, as exporting it like the other runs would be slow."""
    folder = ROOT / "tests/stacks/every-mixer"
    then = json.loads((folder / "answers.json").read_text(encoding="utf-8"))
    assert seqyard.load(folder).score(then["lines"]) == pytest.approx(then["scores"], abs=1e-3)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:line .* reached the length limit")
@pytest.mark.parametrize(
    ("task", "lines"),
    [
        ("parity", ["1", "1 0 1 1", "1 1 0 " * 50]),
        ("classify", ["parcel", "I forgot my password", "where is my parcel " * 40]),
        ("tag", ["Oslo", "fly to Rome on Monday", "from New York to Accra " * 30]),
        ("pairs", ["a", "abcde", "bad"]),
        ("ptb", ["the", "the cat sits", "the dog runs in parks " * 30]),
    ],
)
def test_a_users_cell_serves_each_kind_and_its_exports(task, lines):
    write("plugins/minimal.py", CELL)
    data = {"ptb": write_corpus("corpus"), "pairs": write_pairs("words.tsv", reversals(60)), **EXAMPLE_DATA}
    settings = {**HYBRID, "training.batch_size": 4, "training.eval_examples": 100}
    run = seqyard.train(task, data=data.get(task, ()), steps=30, overrides=settings, quiet=True)
    export = seqyard.load(run.export("onnx", format="onnx").path)
    wanted = run.predict(lines)
    assert export.predict(lines) == wanted == [run.predict([line])[0] for line in lines]
    run.export("savedmodel", format="savedmodel")  # It checks itself against the run.
    if task == "ptb":
        assert export.score(lines) == pytest.approx(run.score(lines), rel=1e-4)
        assert export.generate("the", tokens=9, seed=0) == run.generate("the", tokens=9, seed=0)
        scored = run.evaluate(cache=20, dynamic=True)
        assert scored["dynamic"]["perplexity"] < scored["perplexity"]


@pytest.mark.slow
def test_a_stack_learns_pairs():
    data = write_pairs("words.tsv", reversals(400))
    settings = {"model": {"name": "stack", "units": 32, "layers": 1}, "optimizer.learning_rate": 0.01}
    train_until(
        lambda metrics: metrics["sequence_error"] < 0.1, "pairs", data=data, every=100, overrides=settings
    )
