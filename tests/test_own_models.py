"""The shapes that a user's `SequenceModel` may return, and the error for any other."""

import sys
from pathlib import Path

import numpy as np
import pytest

import seqyard
from seqyard import InputError
from seqyard.testing import check_task
from support import PARITY, eagerly, reversals, served, write, write_corpus, write_pairs

MODEL = """
    import keras
    from keras import ops
    import seqyard

    @seqyard.register_model("own")
    class Own(seqyard.SequenceModel):
        kinds, feeds_back = ("examples", "stream", "pairs"), {feeds_back}

        def __init__(self, shapes, settings):
            super().__init__(shapes, settings)
            self.table = keras.layers.Embedding(shapes.tokens, shapes.outputs * shapes.classes or 1)

        def initial_state(self, batch_size):
            return (ops.zeros((batch_size, 1)),)

        def call(self, features, labels=None, state=(), training=False):
            logits = self.table(features["inputs"])
            return {call}

        def start(self, features):
            return self.table(features["inputs"]), ()

        def step(self, memory, t, previous, state):
            logits = ops.take(memory, ops.minimum(t, ops.shape(memory)[1] - 1), axis=1)
            return {step}
"""
SETTINGS = {
    "model.name": "own",
    "training.eval_examples": 20,
    "training.batch_size": 4,
    "board.show": "nothing",
}


@pytest.fixture(autouse=True)
def no_bytecode(monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)


def plugin(call="logits, state", step=None, task=PARITY):
    write("plugins/task.py", task)
    write("plugins/own.py", MODEL.format(call=call, step=step or "logits, state", feeds_back=bool(step)))


@pytest.mark.parametrize(("places", "step"), [(1, None), (2, "logits, state")])
@pytest.mark.eager
def test_logits_with_no_axis_for_the_places_train_answer_and_export(places, step):
    labels = "np.stack([bits, 2 * bits], axis=2)" if places == 2 else "bits"
    plugin(step=step, task=PARITY.replace("bits.cumsum(axis=1) % 2", labels))
    seqyard.train("parity", run="run", steps=1, overrides=SETTINGS, quiet=True)
    run, bits = seqyard.load("run"), np.array([[0, 1, 1, 0]], np.int32)
    logits = run.model.get_weights()[0][bits[0]].reshape(4, places, -1)
    wanted = [" ".join(",".join(map(str, ids)) for ids in logits.argmax(-1))]
    assert run.predict(["0 1 1 0"]) == wanted
    mask = np.ones((1, 4, 2) if places == 2 else (1, 4), np.float32)
    found = served(run, inputs=bits, seq_length=np.array([4], np.int32), target_mask=mask)
    np.testing.assert_allclose(found["logits"].reshape(logits.shape), logits)
    assert seqyard.load(run.export("onnx", "onnx").path).predict(["0 1 1 0"]) == wanted


@pytest.mark.eager
def test_a_stream_takes_such_logits():
    plugin()
    run = seqyard.train(
        "text", data=write_corpus("corpus"), steps=1, overrides=SETTINGS | {"params.unit": "word"}, quiet=True
    )
    tokens, table = run.assets.tokenizers["text"].tokens, run.model.get_weights()[0]
    scores = dict(zip(tokens, table[tokens.index("cat")], strict=True))
    best = max(set(tokens) - {"<unk>"}, key=scores.get)
    assert run.generate("the cat", tokens=1, temperature=0) == "the cat" + (
        "\n" if best == "<eos>" else f" {best}"
    )


@pytest.mark.filterwarnings("ignore:.*reached the length limit")
def test_a_beam_search_takes_such_logits():
    call = (
        "ops.take(logits, ops.minimum(ops.arange(ops.shape(labels)[1]), ops.shape(logits)[1] - 1), 1), state"
    )
    plugin(call, step="logits, state")
    data, overrides = write_pairs("words.tsv", reversals(30)), SETTINGS | {"decoding.beam": 1}
    with eagerly():
        seqyard.train("pairs", data=data, run="run", steps=1, overrides=overrides, quiet=True)
    flat = seqyard.load("run").predict(["abc"], beam=2)
    plugin(call, step="logits[:, None], state")
    assert seqyard.load("run").predict(["abc"], beam=2) == flat


@pytest.mark.parametrize(
    ("call", "step", "message"),
    [
        ("logits", None, r"Own.call should return a pair"),
        (
            "logits[:, -1], state",
            None,
            r"shape \[3, 2\]; wanted \[B, T, K, C\] = \[3, 4, 1, 2\], or \[B, T, C\]",
        ),
        ("logits[:, 1:], state", None, r"`call` of the model own gives logits of the shape \[3, 3, 1, 2\]"),
        ("logits[..., :1], state", None, r"shape \[3, 4, 1, 1\]"),
        ("logits[..., None], state", None, r"shape \[3, 4, 2, 1\]"),
        ("ops.swapaxes(logits, 0, 1), state", None, r"shape \[4, 3, 1, 2\]"),
        ("logits, state", "memory, state", r"`step` of the model own gives logits of the shape \[3, 4, 2\]"),
        ("logits, state", "logits", r"Own.step should return a pair"),
    ],
)
@pytest.mark.eager
def test_a_wrong_shape_is_found_before_anything_is_written(call, step, message):
    plugin(call, step)
    with pytest.raises(InputError, match=message):
        seqyard.train("parity", run="run", overrides=SETTINGS, quiet=True)
    assert not Path("run").exists()
    with pytest.raises(AssertionError, match=message):
        check_task("parity", overrides=SETTINGS)


def with_member(text):
    plugin()
    write("plugins/own.py", Path("plugins/own.py").read_text() + f"\n    {text}\n")


@pytest.mark.eager
def test_a_renamed_method_stops_only_a_new_run_and_a_models_own_answer_is_used():
    plugin()
    write("plugins/own.py", Path("plugins/own.py").read_text().replace("self.table", "self.answer"))
    named_answer = seqyard.train("parity", steps=1, overrides=SETTINGS, quiet=True).predict(["0 1"])
    plugin()
    answers = seqyard.train("parity", run="old", steps=1, overrides=SETTINGS, quiet=True).predict(["0 1"])
    for old, new in (("prime", "init_output_bias"), ("misfit", "why_unsupported")):
        with_member(f"def {old}(self, *_): pass")
        with pytest.raises(InputError, match=f"Own defines `{old}`, which is now called `{new}`"):
            seqyard.train("parity", run="new", overrides=SETTINGS, quiet=True)
    assert not Path("new").exists()
    assert seqyard.load("old").predict(["0 1"]) == answers == named_answer
    assert seqyard.train(run="old", resume=True, steps=2, quiet=True).metrics["step"] == 2
    for bit in "01":
        with_member(
            f"def answer(self, features, banned=()): return 0 * features['inputs'][..., None] + {bit}"
        )
        assert seqyard.load("old").predict(["0 1"]) == [f"{bit} {bit}"]


def test_a_model_that_feeds_back_needs_its_own_step():
    plugin(step="logits, state")
    write("plugins/own.py", Path("plugins/own.py").read_text().replace("def step", "def unused"))
    with pytest.raises(InputError, match="Own sets feeds_back, so it needs its own `step`"):
        seqyard.train("parity", overrides=SETTINGS, quiet=True)


@pytest.mark.eager
def test_a_state_that_is_dropped_and_floats_for_too_few_steps_are_found():
    plugin("logits, ()")
    with pytest.raises(InputError, match=r"a state of the shapes \[\[3, 1\]\], and returns \[\]"):
        seqyard.train("text", data=write_corpus("corpus"), overrides=SETTINGS, quiet=True)
    floats = PARITY.replace("bits.cumsum(axis=1) % 2", "bits / 3")
    plugin("ops.cast(features['inputs'][:, :1], 'float32'), state", task=floats)
    with pytest.raises(InputError, match=r"shape \[3, 1\]; wanted \[B, T\], beginning with \[3, 4\]"):
        seqyard.train("parity", overrides=SETTINGS, quiet=True)
