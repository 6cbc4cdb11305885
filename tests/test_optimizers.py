"""Any Keras optimizer, or the user's own."""

from pathlib import Path

import keras
import numpy as np
import pytest
from keras import ops

import seqyard
from seqyard import InputError
from seqyard.backend import ON_TENSORFLOW, Compiled, Update
from seqyard.plugin.discovery import discover
from seqyard.plugin.optimizers import build_optimizer, optimizers
from seqyard.runs.settings import resolve_settings
from support import PARITY, killed_at, outcome, write

pytestmark = pytest.mark.eager

OF_KERAS = {
    "Adadelta": {"rho": 0.8},
    "Adafactor": {"relative_step": False},
    "Adagrad": {"initial_accumulator_value": 0.3},
    "Adam": {"amsgrad": True, "beta_2": 0.5},
    "Adamax": {},
    "AdamW": {"epsilon": 0.01, "beta_2": 0.9},
    "Ftrl": {"l1_regularization_strength": 0.01},
    "Lamb": {},
    "Lion": {"beta_1": 0.5},
    "Muon": {"ns_steps": 3},
    "Nadam": {},
    "RMSprop": {"centered": True},
    "ScheduleFreeAdamW": {"warmup_steps": 2},
    "SGD": {"nesterov": True, "momentum": 0.5},
}
SIGNUM = """
    import keras
    from seqyard import register_optimizer

    @register_optimizer("signum")
    class Signum(keras.optimizers.Optimizer):
        def __init__(self, learning_rate, momentum=0.9, floor=0.0, **options):
            super().__init__(learning_rate, **options)
            self.momentum, self.floor = momentum, floor

        def build(self, variables):
            super().build(variables)
            self.means = self.add_optimizer_variables(variables, "mean")

        def update_step(self, gradient, variable, learning_rate):
            mean = self.means[self._get_variable_index(variable)]
            self.assign(mean, self.momentum * mean + gradient)
            self.assign_sub(variable, learning_rate * keras.ops.sign(mean))
"""


def settings_of(*overrides, config=None):
    return resolve_settings(config, overrides, {"task": "sort"})[1].optimizer


def test_every_keras_optimizer_is_named_and_has_a_case():
    assert optimizers().names() == sorted(name.lower() for name in OF_KERAS)


@pytest.mark.parametrize("name", OF_KERAS)
def test_updates_are_those_of_plain_keras(name):
    seqyard.register_optimizer("keras_muon")(keras.optimizers.Muon)  # The built-in one is Seqyard's.
    own = {**OF_KERAS[name], "weight_decay": 0.2}
    settings = settings_of(
        f"optimizer.name={name.lower().replace('muon', 'keras_muon')}",
        *(f"optimizer.{key}={str(value).lower()}" for key, value in own.items()),
    )
    rng = np.random.default_rng(0)
    start = [rng.normal(size=shape).astype("float32") for shape in ((5, 3), (3,))]
    ours, theirs = ([keras.Variable(value) for value in start] for _ in range(2))
    update = Update(build_optimizer(settings), ours, 2.0, True)
    stock = getattr(keras.optimizers, name)(global_clipnorm=2.0, **own)
    stock.exclude_from_weight_decay(theirs[1:])
    rows = np.array([4, 0, 4], "int32")

    def step(first, second, rate):
        if ON_TENSORFLOW:  # As an embedding's gradient comes
            import tensorflow as tf

            return update([tf.IndexedSlices(first, rows, tf.constant([5, 3])), second], rate)
        return update([ops.segment_sum(first, rows, 5), second], rate)

    compiled = Compiled(step, variables=[*ours, *update.optimizer.variables])
    for rate in (0.1, 0.3, 0.2):
        first, second = (rng.normal(size=shape).astype("float32") for shape in ((3, 3), (3,)))
        compiled(first, second, np.float32(rate))
        stock.learning_rate = rate
        stock.apply([ops.array(g, "float32") for g in (np.eye(5)[rows].T @ first, second)], theirs)
    for one, other in zip([*ours, *update.optimizer.variables], [*theirs, *stock.variables], strict=True):
        np.testing.assert_allclose(one.numpy(), other.numpy(), atol=1e-4)


def test_an_optimizer_has_its_own_defaults_and_not_those_meant_for_another():
    assert (settings_of().beta_2, settings_of("optimizer.name=nadam").beta_2) == (0.99, 0.999)
    stored = {"optimizer": settings_of("optimizer.epsilon=1e-3", "optimizer.beta_2=0.9").model_dump()}
    assert settings_of("optimizer.name=muon", config=stored).epsilon == 1e-3
    assert settings_of("optimizer.name=lamb", config=stored).model_dump()["beta_2"] == 0.999
    assert settings_of("optimizer.name=sgd", config={"optimizer": {"momentum": 0.5}}).momentum == 0.5
    write("plugins/parity.py", PARITY)
    write("configs/parity.yaml", "optimizer: {beta_2: 0.5}")
    discover()
    for name, beta_2 in (("adam", 0.5), ("adamax", 0.999)):
        assert (
            resolve_settings(None, {"optimizer.name": name}, {"task": "parity"})[1].optimizer.beta_2 == beta_2
        )


@pytest.mark.parametrize(
    ("section", "message"),
    [
        ({"name": "loin"}, "unknown optimizer 'loin'. Did you mean 'lion'"),
        ({"epsilom": 1}, "unknown setting 'optimizer.epsilom'. Did you mean 'epsilon'"),
        ({"name": "lion", "momentum": 0.5}, "momentum has no effect on lion"),
        ({"name": "sgd", "nesterov": "maybe"}, "optimizer.nesterov: should be a valid boolean"),
        ({"use_ema": True}, "Use optimizer.average_decay"),
        ({"name": "ftrl", "learning_rate_power": 1}, "'ftrl' refuses its settings: `learning_rate_power`"),
        ({"name": "scheduled"}, "has a schedule of its own"),
        ({"name": "averaged"}, "sets use_ema"),
    ],
)
def test_bad_settings_are_refused(section, message):
    decay = keras.optimizers.schedules.CosineDecay
    seqyard.register_optimizer("scheduled")(lambda learning_rate: keras.optimizers.SGD(decay(1.0, 9)))
    seqyard.register_optimizer("averaged")(lambda learning_rate: keras.optimizers.SGD(use_ema=True))
    with pytest.raises(InputError, match=message):
        seqyard.train("sort", config={"optimizer": section})
    assert not Path("runs").exists()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["signum", *(name.lower() for name in OF_KERAS)])
def test_a_run_resumes_exactly(name):
    write("plugins/parity.py", PARITY)
    write("plugins/signum.py", SIGNUM)
    overrides = {
        "optimizer": {"name": name, "weight_decay": 0.1, "average_decay": 0.9},
        "training": {"accumulate": 2, "checkpoint_every": 2, "batch_size": 4, "eval_examples": 9},
        "model.units": 2,
        "board.show": "nothing",
    }
    options = {"steps": 4, "overrides": overrides, "quiet": True, "resume": True}
    whole = seqyard.train("parity", run="whole", **options)
    with killed_at(3):
        seqyard.train("parity", run="parts", **options)
    seqyard.train(run="parts", resume=True, quiet=True)
    assert outcome("parts") == outcome("whole")
    if name == "signum":
        assert (whole.settings.optimizer.momentum, whole.settings.optimizer.floor) == (0.9, 0)
        assert Path("whole/source/signum.py.txt").read_text() == Path("plugins/signum.py").read_text()
        Path("plugins/signum.py").unlink()
        assert seqyard.load("whole").predict(["1 0"]) == whole.predict(["1 0"])
        with pytest.raises(InputError, match=r"unknown optimizer 'signum'.*`plugins`"):
            seqyard.train(run="whole", steps=5, resume=True)


def test_a_stored_run_keeps_its_optimizer_when_a_plugin_takes_the_name():
    from seqyard.runs.stored import StoredRun
    from support import ROOT

    write("plugins/mine.py", SIGNUM.replace('"signum"', '"adamw"'))
    discover()
    stored = StoredRun(ROOT / "tests/runs/format-2/act")
    kept = resolve_settings(None, (), {}, stored)[1]
    assert type(build_optimizer(kept.optimizer, stored.optimizer_source(kept))) is keras.optimizers.Adam
    assert type(build_optimizer(settings_of())).__name__ == "Signum"
