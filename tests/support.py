"""Small things that several test files use."""

import json
import os
import subprocess
import sys
import textwrap
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

import seqyard
from forked import Forked
from seqyard.data.splits import find_sources
from seqyard.kinds.registry import open_dataset
from seqyard.plugin.discovery import discover
from seqyard.pretrained.hub import ModelFiles
from seqyard.runs.settings import resolve_settings

ROOT = Path(__file__).resolve().parent.parent
EXAMPLE_DATA = {
    "classify": ROOT / "docs/examples/tickets.csv",
    "forecast": ROOT / "docs/examples/sales.csv",
    "tag": ROOT / "docs/examples/trips.conll",
}
EXPORTS = ROOT / "tests/exports/format-1"  # Of the runs with the same names in tests/runs/format-2
CHECKPOINTS = ROOT / "tests/pretrained"  # Tiny ones, with random weights
COMMAND = [sys.executable, "-m", "seqyard"]
# The tests that need a model to learn hold at any seed. Try several when writing one.
SEED = int(os.environ.get("SEQYARD_TEST_SEED", "0"))
CURVES = {"board.show": "curves"}  # The rest is slow beside a tiny run, and test_board.py tries it.
TINY = {**CURVES, "model.units": 8, "training.eval_examples": 100}
TINY_LM = {
    **CURVES,
    "model.units": 16,
    "model.embedding": 16,
    "model.softmax_samples": 4,
    "params.num_steps": 8,
    "training.batch_size": 4,
}

TINY_PAIRS = {
    **CURVES,
    "model.units": 32,
    "model.embedding": 16,
    "model.encoder_layers": 1,
    "model.decoder_layers": 1,
    "model.dropout": 0,
    "optimizer.learning_rate": 0.02,
}


def slow(*values):
    """A case of a parametrized test that only `make test-slow` runs."""
    return pytest.param(*values, marks=pytest.mark.slow)


@contextmanager
def eagerly():
    """Traces no graphs, here or in a forked command, as under `pytest.mark.eager`. It suits small inputs."""
    from seqyard.backend import ON_TENSORFLOW, Compiled

    if not ON_TENSORFLOW:
        yield
        return
    import tensorflow as tf

    def prepared(self, arguments):
        def run(*tensors):
            return tf.nest.map_structure(tf.convert_to_tensor, self._make.args[0](*tensors))

        return run, tf.nest.map_structure(tf.convert_to_tensor, arguments)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Compiled, "_prepared", prepared)
        patch.setattr(Compiled, "trace", lambda *_: None)
        patch.setattr(Forked, "scope", eagerly)
        yield


PARITY = """
    import numpy as np
    from seqyard import register

    @register("parity")
    def input_fn(data_sources, params, training):
        def next_batch(rng):
            bits = rng.integers(0, 2, (params.batch_size, 4))
            return {"inputs": bits}, bits.cumsum(axis=1) % 2
        return next_batch
"""


def write(path, text):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
    return path


def cli(*arguments, stdin="", status=0, limits=(), **options):
    """With `subprocess` options it is a new interpreter, and otherwise a quicker fork."""
    if not options:
        return Forked(*arguments, stdin=stdin, limits=limits).ended(status)
    done = subprocess.run(
        [*COMMAND, *map(str, arguments)],
        input=stdin,
        capture_output=True,
        encoding="utf-8",
        timeout=300,
        **options,
    )
    assert done.returncode == status, done.stderr
    return done


def task_data(name, overrides=(), data=()):
    discover()
    task, settings = resolve_settings(None, overrides, {"task": name})
    return open_dataset(task, settings, find_sources(map(str, data), "train", task.files), {})


def train_until(goal, task, *, most=3000, every=25, overrides=(), **options):
    """Trains until `goal` holds of the validation metrics, and no longer.

    `most` is many times what that takes, so no processor's rounding decides whether it is reached.
    """
    from seqyard.training.loop import Trainer

    steady = {"training.eval_every": every, "training.patience": 0, "optimizer.warmup_fraction": 10 / most}
    is_done = Trainer._is_done
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Trainer, "_is_done", lambda self: is_done(self) or bool(self.best and goal(self.best)))
        run = seqyard.train(
            task,
            steps=most,
            seed=SEED,
            overrides={**CURVES, **steady, **dict(overrides)},
            quiet=True,
            **options,
        )
    assert goal(run.metrics), run.metrics
    print(f"{task} reached its goal at step {run.metrics['step']} of {most}")
    return run


def is_sure(metrics):
    """A goal: no example is wrong, or anywhere near it."""
    return metrics["sequence_error"] == 0 and metrics["loss"] < 0.02


def train_step(model, **sections):
    """A `TrainStep` with the cross-entropy, from sections of settings."""
    from seqyard.config.schema import Settings
    from seqyard.objectives.cross_entropy import CrossEntropy
    from seqyard.training.step import TrainStep

    settings = Settings(task="any", **sections)
    return TrainStep(model, CrossEntropy(settings.training.label_smoothing), settings)


def logged(run, split):
    records = map(json.loads, (Path(run) / "metrics.jsonl").read_text().splitlines())
    return [record for record in records if record["split"] == split]


def write_corpus(folder):
    """Sentences in which each animal has its own verb and place, so that much can be predicted."""
    sentences = [
        "the cat sits on mats",
        "the dog runs in parks",
        "a bird sings <unk> at_dawn",
        "a 猫 sleeps all day",
    ]
    rng = np.random.default_rng(0)
    for split, count in (("train", 200), ("valid", 23), ("test", 17)):
        write(Path(folder) / f"{split}.txt", "".join(f"{s}\n" for s in rng.choice(sentences, count)))
    return Path(folder)


def reversals(count, seed=0, letters="abcde", longest=5):
    """Distinct words, each with its letters spaced out backwards in capitals."""
    rng = np.random.default_rng(seed)
    words = dict.fromkeys(
        "".join(rng.choice(list(letters), rng.integers(1, longest + 1))) for _ in range(9 * count)
    )
    return [(word, " ".join(word[::-1].upper())) for word in list(words)[:count]]


def opened(task, data, pretrained=None, refit=None, **params):
    """A task's prepared dataset, with its validation batches as `valid`."""
    overrides = {f"params.{name}": value for name, value in params.items()}
    overrides |= {} if refit is None else {"training.refit": refit}
    dataset = task_data(task, {**overrides, "pretrained": pretrained and str(pretrained)}, np.ravel(data))
    if pretrained:
        dataset.preprocessor.use_tokenizer(pretrained / "tokenizer.json", "")
    dataset.shapes, dataset.valid = dataset.prepare()
    return dataset


def on_the_hub(name):
    """Skips the test unless that model can be had."""
    try:
        ModelFiles(name).weights(quiet=True)
    except seqyard.InputError as error:
        pytest.skip(str(error))
    return name


def served(run, **inputs):
    """What a run's SavedModel gives."""
    import tensorflow as tf

    loaded = tf.saved_model.load(run.export("export").path)
    found = loaded.signatures["serving_default"](
        **{name: tf.constant(value) for name, value in inputs.items()}
    )
    return {
        name: [text.decode() for text in value.numpy().ravel()] if value.dtype == tf.string else value.numpy()
        for name, value in found.items()
    }


def write_pairs(path, pairs):
    return write(path, "".join(f"{source}\t{target}\n" for source, target in pairs))


def log_softmax(logits):
    shifted = np.asarray(logits, np.float64) - np.max(logits, axis=-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))


def files_in(folder):
    return {
        path: path.read_bytes()
        for path in Path(folder).rglob("*")
        if path.is_file() and path.name != "run.lock"
    }


def curves(run):
    """The train and validation events in the order written, with none of TensorBoard's own mending."""
    from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader
    from tensorboard.util.tensor_util import make_ndarray

    found = {}
    for file in sorted(Path(run).glob("tensorboard/[tv]*/events*")):
        for event in LegacyEventFileLoader(str(file)).Load():
            for value in event.summary.value:
                point = None if "throughput" in value.tag else make_ndarray(value.tensor).tolist()
                found.setdefault((file.parent.name, value.tag), []).append((event.step, point))
    return found


def outcome(run):
    """All that a run holds but for its timings, with the checkpoints' arrays as bytes."""
    import h5py

    steps = json.loads(Path(run, "checkpoints/index.json").read_text())
    arrays = {}
    for which, step in steps.items():
        with h5py.File(Path(run, f"checkpoints/step-{step}.weights.h5")) as file:
            names = []
            file.visit(names.append)
            arrays |= {(which, n): file[n][()].tobytes() for n in names if isinstance(file[n], h5py.Dataset)}
    with np.load(Path(run, f"checkpoints/step-{steps['latest']}.state.npz")) as state:
        arrays |= {name: state[name].tobytes() for name in state if name != "progress"}
    records = [*logged(run, "train"), *logged(run, "valid")]
    log = [{key: value for key, value in record.items() if "second" not in key} for record in records]
    return {"steps": steps, "arrays": arrays, "log": log, "curves": curves(run)}


PLAIN = """
    import keras
    from seqyard import register_model

    @register_model("flat", settings={"width": 8})
    def flat(shapes, settings):
        return keras.Sequential([
            keras.Input((4,)), keras.layers.Embedding(shapes.tokens, 4), keras.layers.Flatten(),
            keras.layers.Dense(settings.width, "tanh"), keras.layers.Dense(4 * shapes.classes),
            keras.layers.Reshape((4, shapes.classes)),
        ])

    @register_model("too_wide")
    def too_wide(shapes, settings):
        return keras.layers.Embedding(shapes.tokens, 5)
"""


class Killed(BaseException):
    pass


@contextmanager
def killed_at(step):
    from seqyard.training.loop import Trainer

    train = Trainer._train

    def dying(self, *arguments):
        if self.step == step:
            raise Killed
        return train(self, *arguments)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(Killed):
        patch.setattr(Trainer, "_train", dying)
        yield
