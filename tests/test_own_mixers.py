"""A user's mixer: its settings, `new` and `check`, and all that a run of it can do."""

import re
from pathlib import Path

import keras
import numpy as np
import pytest
from keras import ops

import seqyard
from invoked import invoked
from seqyard import InputError, Mixer, Shapes, register_mixer
from seqyard.api.check_mixer import MixerTrial
from seqyard.api.scaffold import write_plugin
from seqyard.backend import ON_TENSORFLOW, Compiled
from seqyard.models.building import build_model, resolve_model
from seqyard.models.layers.blocks import run_mixer
from seqyard.models.names import attribute_paths
from seqyard.models.stack_settings import read_settings
from seqyard.plugin.discovery import discover
from seqyard.testing import check_task
from support import ROOT, TINY, killed_at, outcome, write

CELL, MIXER = re.findall(r"```python\n(.*?)```", (ROOT / "docs/mixers.md").read_text("utf-8"), re.DOTALL)[:2]


def trial_of(cls, **own):
    register_mixer("mine")(cls)
    return MixerTrial(read_settings({"mixer": "mine", "units": 4, "mine": own}), "mine", steps=10)


# Settings


def test_a_constructors_arguments_are_its_settings():
    @register_mixer("mine")
    class Cell(keras.layers.SimpleRNNCell):
        def __init__(self, units, rate=0.5, sizes: tuple[int, ...] = (1,), squash=ops.tanh, **options):
            super().__init__(units, activation=squash, **options)
            self.given = rate, sizes

    section = resolve_model({"name": "stack", "mixer": "mine, gru", "layers": 3, "mine": {"sizes": [2, 3]}})
    wanted = {
        "defined_by": "plugin",
        "rate": 0.5,
        "sizes": [2, 3],
        "use_bias": True,
    }  # The last is its base's.
    assert wanted.items() <= section["mine"].items() and not {"squash", "dtype"} & section["mine"].keys()
    first, second, third = (b.mixer for b in build_model(section, Shapes(None, 3, 1, 3)).stack.blocks)
    assert first.cell.given == third.cell.given == (0.5, (2, 3)) and type(second).__name__ == "Gru"
    assert "mine" not in resolve_model({**section, "mixer": "gru"})  # As when a run's config is used again


@pytest.mark.parametrize(
    ("section", "message"),
    [
        ({"mixer": "atention"}, "unknown mixer 'atention'. Did you mean 'attention'. Known mixers: .*gru"),
        ({"mixer": []}, "model.mixer: "),
        ({"mixer": "attention", "heads": 2}, "Did you mean 'model.attention.heads'"),
        ({"mixer": "attention", "attention": {"head": 2}}, "'model.attention.head'. Did you mean 'heads'"),
        (
            {"mixer": "attention", "attention": {"heads": 0}},
            "model.attention.heads: should be greater than 0",
        ),
        ({"mixer": "attention", "attention": 2}, "model.attention: should be a section"),
        ({"mixer": "attention", "attention": {"heads": 3, "key_heads": 2}}, r"model.attention: heads \(3\)"),
        ({"attention": {"heads": 2}}, "model.attention has no effect, as model.mixer is lstm"),
        ({"mixer": ["gru", "lstm"], "layers": 1}, "lists 2 mixers, and model.layers is only 1"),
        ({"name": "rnn", "mixer": "gru"}, "Add overrides=.'model.name': 'stack'"),
        ({"bidirectional": True}, "would see the tokens that it has to predict"),
        ({"word_dropout": 0.1}, "only for classify and tag"),
    ],
)
def test_a_wrong_setting_is_named(section, message):
    with pytest.raises(InputError, match=message):
        build_model({"name": "stack", **section}, Shapes(None, 3, 1, 3, kind="stream"))


def test_what_cannot_be_registered():
    class Half(Mixer):
        def call(self, x, state):
            return x, state

    with pytest.raises(InputError, match="'half' needs its own `initial_state`"):
        register_mixer("half")(Half)
    with pytest.raises(InputError, match="should be a class"):
        register_mixer("made")(lambda units: keras.layers.GRUCell(units))
    with pytest.raises(InputError, match=r'write @register_mixer\("name"\)'):
        register_mixer(Half)
    with pytest.raises(InputError, match="Register its cell"):
        trial_of(keras.layers.LSTM)
    with pytest.raises(InputError, match="Dense is not a cell"):
        trial_of(keras.layers.Dense)
    with pytest.raises(InputError, match="should take its width as the argument `units`"):
        register_mixer("wide")(type("Wide", (keras.layers.Layer,), {"__init__": lambda self, width: None}))
    register_mixer("units")(keras.layers.GRUCell)
    with pytest.raises(InputError, match="cannot be called 'units'"):
        read_settings({"mixer": "units"})


# Cells


@pytest.mark.parametrize("cell", [keras.layers.LSTMCell, keras.layers.GRUCell])
def test_kerass_cells_give_what_its_own_loop_gives_with_the_same_dropout(cell):
    mixer = trial_of(cell, dropout=0.3, recurrent_dropout=0.3).mixer
    x, seed = (
        np.random.default_rng(0).normal(size=(2, 5, 4)).astype("float32"),
        mixer.cell.seed_generator.state,
    )
    before = seed.numpy()
    found = [run_mixer(mixer, ops.convert_to_tensor(x), training=training)[0] for training in (True, False)]
    seed.assign(before)
    loop = keras.layers.RNN(mixer.cell, return_sequences=True)
    np.testing.assert_allclose(found, [loop(x, training=True), loop(x)], atol=1e-6)
    assert not np.allclose(*found)


def test_a_cell_may_have_a_nested_state_of_matrices_and_its_own_output_size():
    class Outer(keras.layers.Layer):
        def __init__(self, units):
            super().__init__()
            self.state_size, self.output_size, self.units = [1, units], 2 * units, units

        def get_initial_state(self, batch_size):
            return [ops.zeros((batch_size, 1)), {"sum": ops.zeros((batch_size, self.units, self.units))}]

        def call(self, x, states):
            count, total = states[0] + 1, states[1]["sum"] + x[:, :, None] * x[:, None]
            return ops.concatenate([total[:, 0] / count, x], axis=1), (count, {"sum": total})

    mixer, x = trial_of(Outer).mixer, np.random.default_rng(0).normal(size=(2, 5, 4)).astype("float32")
    means = np.cumsum(x[..., :1] * x, axis=1) / np.arange(1, 6)[:, None]
    found = Compiled(lambda x: run_mixer(mixer, x)[0], any_length=True)(x)
    np.testing.assert_allclose(found, np.concatenate([means, x], -1) @ mixer.out.kernel.numpy(), atol=1e-5)


def test_a_state_that_grows_is_refused_where_it_has_to_keep_its_shape():
    class Cell(keras.layers.GRUCell):
        def call(self, x, states):
            return x, [x[:, :2]]

    with pytest.raises(InputError, match=r"shape \[3, 4\], and returns \[3, 2\]. Make its `state_size`"):
        trial_of(Cell)

    @register_mixer("all")
    class All(Mixer):
        def initial_state(self, batch_size):
            return ops.zeros((batch_size, 0, self.units))

        def call(self, x, state):
            return x, ops.concatenate([state, x], axis=1)

    section = {"name": "stack", "mixer": "all", "units": 4}
    build_model(section, Shapes(None, 3, 1, 3))
    for kind in ("stream", "pairs"):
        with pytest.raises(InputError, match=r"All goes from the shapes \[\[1, 0, 4\]\] to \[\[1, 2, 4\]\]"):
            build_model(section, Shapes(None, 3, 1, 3, kind=kind))


# The check


def running_sum(change=lambda x, **_: x, carry=lambda state: state, last=lambda sums: sums[:, -1]):
    """A sound mixer, unless an argument spoils it."""

    class Sum(Mixer):
        def initial_state(self, batch_size):
            return ops.zeros((batch_size, self.units))

        def call(self, x, state, training=False):
            sums = carry(state)[:, None] + ops.cumsum(change(x, training=training), axis=1)
            return sums, last(sums)

    return Sum


def mean(x, axis):
    return ops.mean(x, axis, keepdims=True)


FAULTS = {
    "none": ({}, {}),
    "ahead": ({"change": lambda x, **_: x + 0.01 * ops.roll(x, -1, 1)}, {"causal": "step 0 .* reads ahead"}),
    "training": ({"change": lambda x, training: x - training * mean(x, 1)}, {"causal": "^in training, "}),
    "rows": ({"change": lambda x, **_: x - mean(x, 0)}, {"padding": "mixes the rows"}),
    "length": ({"change": lambda x, **_: x / x.shape[1]}, {"padding": "when steps are added at the end"}),
    "state": ({"carry": ops.zeros_like}, {"pieces": "from step 1 on"}),
    "stale": ({"last": lambda sums: sums[:, 0]}, {"pieces": "from step 7 on"}),
    "random": ({"change": lambda x, **_: x * np.random.rand()}, {"causal": "other outputs the second time"}),
    "nan": ({"change": lambda x, **_: ops.log(x)}, {"causal": "not finite at step 0"}),
    "if": ({"change": lambda x, **_: x if ops.max(x) > -9 else -x}, {"graph": "Sum.call uses a tensor in"}),
    "steps": ({"change": lambda x, **_: x * ops.ones((x.shape[1], 1))}, {"graph": r"use ops.shape\(x\)"}),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_the_check_names_the_fault(fault):
    spoilers, messages = FAULTS[fault]
    if "graph" in messages and not ON_TENSORFLOW:
        pytest.skip("JAX always traces, and knows every shape")
    for aspect, check in trial_of(running_sum(**spoilers)).checks().items():
        if aspect in messages:
            with pytest.raises(InputError, match=messages[aspect]):
                check()
            return
        check()  # The checks before it find nothing.
    assert not messages


@pytest.mark.parametrize(
    ("first", "result", "message"),
    [
        (lambda rows: (), lambda x, state: x, r"^Odd.call should return a pair"),
        (lambda rows: (), lambda x, state: (x[:, -1], state), r"shape \[3, 4\]; wanted \[3, 2, 4\]"),
        (
            lambda rows: [ops.zeros((rows, 4))] * 2,
            lambda x, state: (x, state[0]),
            r"and returns \[\[3, 4\]\]",
        ),
        (lambda rows: ops.zeros(()), lambda x, state: (x, state), r"holds a tensor of the shape \[\]"),
        (lambda rows: None, lambda x, state: (x, state), r"holds None.* give \(\)"),
    ],
)
def test_a_wrong_shape_is_named(first, result, message):
    class Odd(Mixer):
        def initial_state(self, batch_size):
            return first(batch_size)

        def call(self, x, state):
            return result(x, state)

    with pytest.raises(InputError, match=message):
        trial_of(Odd)


@pytest.mark.eager
def test_a_new_mixer_passes_its_check_and_a_spoilt_one_fails_it(monkeypatch):
    monkeypatch.setattr(MixerTrial.__init__, "__defaults__", (10,))  # Steps
    check, train = (
        line.split()[1:] for line in invoked("new", "mine", "--kind", "mixer").stdout.splitlines()[1:]
    )
    assert "model.mixer=mine" in train
    lines = invoked(*check, "--set", "model.units=4", "--set", "model.layers=1").stdout.splitlines()
    assert {line.split()[0] for line in lines} == {"ok"} and sum(
        "mixer mine, " in line for line in lines
    ) == 4
    with pytest.raises(InputError, match="the mixer 'mine' already exists"):
        write_plugin("mine", "mixer")

    write("plugins/mine.py", MIXER.replace("recent[:, -self.width", "0 * recent[:, -self.width"))
    with pytest.raises(AssertionError, match=r"^a mixer failed its check:\n  mixer conv, pieces: [^\n]*$"):
        check_task("parity", overrides={**TINY, "model.name": "stack", "model.mixer": "conv"})


# A run


@pytest.mark.eager
def test_a_run_of_the_pages_mixers_resumes_exactly_and_keeps_them():
    """Its cell takes a built-in name."""
    write("plugins/cell.py", CELL.replace('"minimal"', '"gru"'))
    write("plugins/conv.py", MIXER)
    settings = {**TINY, "model.name": "stack", "model.mixer": ["gru", "conv"], "model.dropout": 0.2}
    settings |= {"params.max_length": 3, "training.checkpoint_every": 2, "training.batch_size": 4}

    def train(run, resume=False):
        return seqyard.train("parity", run=run, resume=resume, steps=4, overrides=settings, quiet=True)

    run = train("whole")
    with killed_at(3):
        train("cut")
    train("cut", resume=True)
    assert outcome("cut") == outcome("whole")
    assert {file.name for file in Path("whole/source").iterdir()} == {"cell.py.txt", "conv.py.txt"}
    assert "stack/blocks/0/mixer/cell/gate/kernel" in attribute_paths(run.model).values()

    run.model.save("model.keras")
    features = {"inputs": np.array([[1, 0, 1, 1, 0]])}
    np.testing.assert_array_equal(keras.saving.load_model("model.keras")(features)[0], run.model(features)[0])
    Path("plugins/cell.py").unlink()
    with pytest.raises(InputError, match="trained on another 'gru'"):
        seqyard.load("whole")


def test_a_run_keeps_its_built_in_mixer_when_a_plugin_takes_the_name():
    section = resolve_model({"name": "stack", "mixer": "gru", "units": 4, "layers": 1})
    write("plugins/cell.py", CELL.replace('"minimal"', '"gru"'))
    discover()
    stored, new = (build_model(s, Shapes(None, 3, 1, 3)) for s in (section, {**section, "gru": {}}))
    assert (stored.is_user_model, new.is_user_model) == (False, True)
