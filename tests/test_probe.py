"""A run refuses to answer or resume once its model's code no longer gives the outputs that it gave."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest

import seqyard
from seqyard import InputError, Shapes
from seqyard.models.building import build_model
from seqyard.plugin.discovery import discover
from seqyard.runs.probe import Prober
from support import ROOT, files_in, write

STORED = ROOT / "tests/probed"
REFUSAL = r"'leaky' has changed since run .*\n.*plugins/_cell.py has been edited.*run/source/_cell.py.txt"


@pytest.fixture(autouse=True)
def stored(isolated, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)  # Python would miss an edit within the same second.
    shutil.copytree(STORED / "run", "run")
    shutil.copytree(STORED, "plugins", ignore=shutil.ignore_patterns("run", "__pycache__"))


def edit(file, old, new):
    text = Path("plugins", file).read_text()
    assert old in text
    Path("plugins", file).write_text(text.replace(old, new))


def test_a_comment_a_new_name_or_another_task_changes_nothing():
    edit("_cell.py", "0.5 * states[0]", "states[0] / 2")
    edit("leaky.py", "hidden", "states")
    edit(
        "leaky.py",
        "@seqyard.register_model",
        "# New\nseqyard.register('other')(input_fn)\n@seqyard.register_model",
    )
    write("run/source/leaky.py.txt", "raise SystemExit")
    assert seqyard.load("run").predict(["0 1 0 0 1 1"]) == ["0 1 1 1 2 2"]


@pytest.mark.parametrize(
    ("old", "new"), [("ops.tanh", "ops.sigmoid"), ("0.5 *", "0.51 *"), ("x, states[0]]", "states[0], x]")]
)
def test_an_edited_cell_is_refused_and_the_run_is_untouched(old, new):
    edit("_cell.py", old, new)
    before = files_in("run")
    for use in (
        lambda: seqyard.load("run"),
        lambda: seqyard.load("run", overrides={"training.precision": "mixed_bfloat16"}),
        lambda: seqyard.train(run="run", resume=True, steps=70, quiet=True),
        lambda: seqyard.ensemble(["run", "run"], "both"),
    ):
        with pytest.raises(InputError, match=REFUSAL):
            use()
    assert files_in("run") == before


@pytest.mark.eager
def test_new_code_may_start_from_the_weights_and_an_ensemble_of_it_has_its_own_probe():
    edit("_cell.py", "ops.tanh", "ops.sigmoid")
    overrides = {"model.name": "leaky", "training.init_from": "run", "board.show": "nothing"}
    seqyard.train(
        "bits", run="new", steps=1, overrides={**overrides, "training.eval_examples": 10}, quiet=True
    )
    shutil.rmtree("run")
    seqyard.ensemble(["new", "new"], "run")
    assert Path("run/source/_cell.py.txt").read_text() == Path("plugins/_cell.py").read_text()
    seqyard.load("run")
    edit("_cell.py", "ops.sigmoid", "ops.tanh")
    with pytest.raises(InputError, match=REFUSAL.replace("leaky", "ensemble")):
        seqyard.load("run")


def test_the_stored_outputs_are_those_of_the_cell_in_numpy():
    table, kernel, bias, head, offset = seqyard.load("run").model.get_weights()
    with h5py.File("run/checkpoints/step-60.weights.h5") as file:
        ids, stored = file["probe/input_0"][()], file["probe/outputs"][()]
    h, logits = np.zeros((len(ids), 4)), []
    for x in table[ids.T]:
        h = 0.5 * h + np.tanh(np.concatenate([x, h], axis=1) @ kernel + bias)
        logits.append(h @ head + offset)
    np.testing.assert_allclose(stored, np.stack(logits, axis=1).ravel(), atol=1e-5)


def test_mixed_precision_records_what_float32_does():
    plain = seqyard.load("run").model
    mixed = seqyard.load("run", overrides={"training.precision": "mixed_bfloat16"}).model
    np.testing.assert_equal(Prober(mixed).record(), Prober(plain).record())


@pytest.mark.skipif(not os.environ.get("SEQYARD_TEST_JAX"), reason="SEQYARD_TEST_JAX names no Python")
def test_jax_accepts_the_probe_of_tensorflow_and_refuses_an_edit():
    script = (
        "import seqyard, pathlib; seqyard.load('run'); print('opened');"
        "cell = pathlib.Path('plugins/_cell.py');"
        "cell.write_text(cell.read_text().replace('0.5', '0.51')); seqyard.load('run')"
    )
    command = [os.environ["SEQYARD_TEST_JAX"], "-c", script]
    done = subprocess.run(command, env=os.environ | {"KERAS_BACKEND": "jax"}, capture_output=True, text=True)
    assert done.stdout == "opened\n" and "has changed since" in done.stderr


MODEL = """
    import keras
    from keras import ops
    import seqyard

    @seqyard.register_model("own")
    class Own(seqyard.SequenceModel):
        kinds, feeds_back = ("examples", "stream"), True

        def __init__(self, shapes, settings):
            super().__init__(shapes, settings)
            self.embed, self.dropout = keras.layers.Embedding(5, 5), keras.layers.Dropout(0.5)

        def initial_state(self, batch_size):
            return (ops.zeros((batch_size, 1, 5)),)

        def call(self, features, labels=None, state=(), training=False):
            x = self.dropout(self.embed(features["inputs"]), training=training) + state[0]
            return x, (x[:, -1:],)

        def start(self, features):
            return self.embed(features["inputs"]), ()

        def step(self, memory, t, previous, state):
            return ops.take(memory, t, axis=1), state
"""


def own_model(old="", new=""):
    write("plugins/own.py", MODEL.replace(old, new))
    discover()
    model = build_model({"name": "own"}, Shapes(None, 5, 1, 5, kind="stream"))
    model.set_weights([np.random.default_rng(0).normal(size=(5, 5))])
    return model


@pytest.mark.parametrize(
    ("old", "new"),
    [("x[:, -1:]", "x[:, :1]"), ("memory, t, axis", "memory, 0, axis"), ("return x,", "return x[:, 1:],")],
)
def test_the_carried_state_and_the_step_are_probed_too(old, new):
    probe = Prober(own_model()).record()
    assert Prober(own_model()).excess(probe) is None
    assert Prober(own_model(old, new)).excess(probe) > 0.01


def test_a_model_that_draws_when_it_answers_is_not_refused_and_keeps_its_seeds():
    model = own_model("training=training", "training=True")
    before = [variable.numpy() for variable in model.variables]
    probe = Prober(model).record()
    np.testing.assert_equal([variable.numpy() for variable in model.variables], before)
    assert Prober(own_model("training=training", "training=True")).excess(probe) is None
