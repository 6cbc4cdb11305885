"""Runs on JAX with TensorFlow out of reach, and their way between the backends."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import seqyard
from support import TINY, TINY_LM, TINY_PAIRS, cli, logged, reversals, write, write_corpus, write_pairs


@pytest.fixture
def no_tensorflow():
    """An environment in which importing it fails as if it were not installed."""
    write("hidden/sitecustomize.py", "import sys\nsys.modules['tensorflow'] = None\n")
    return {**os.environ, "PYTHONPATH": str(Path("hidden").resolve()), "JAX_DISABLE_MOST_OPTIMIZATIONS": "1"}


ON_JAX = """
import json, sys, seqyard
task, options, lines = json.loads(sys.argv[1])
run = seqyard.train(task, run="run", resume=True, quiet=True, **options)
text = run.generate("the", tokens=4, temperature=0) if task == "ptb" else None
print(json.dumps([seqyard.load("run").evaluate(), run.predict(lines), text]))
"""
STEADY = {"optimizer.schedule": "constant", "optimizer.warmup_fraction": 0, "training.log_every": 5}
NO_DRAWS = {"model.dropout": 0, "model.input_dropout": 0, "model.softmax_samples": 0}
SMALL_PAIRS = {"model.encoder_layers": 1, "model.decoder_layers": 1, "training.batch_size": 7}


@pytest.mark.parametrize(
    ("task", "overrides", "lines"),
    [
        ("addition", TINY, ["12 + 345", "7"]),
        ("sort", TINY, ["3 -1 2", "5"]),
        ("ptb", {**TINY_LM, **NO_DRAWS}, ["the cat", "a"]),
        ("pairs", {**TINY_PAIRS, **SMALL_PAIRS}, ["abc", "edcba", "a"]),
    ],
)
def test_a_run_goes_to_jax_and_back_and_ends_as_on_tensorflow_alone(task, overrides, lines, no_tensorflow):
    data = {"ptb": write_corpus("corpus"), "pairs": write_pairs("words.tsv", reversals(200))}.get(task)
    options = {
        "data": str(data) if data else [],
        "overrides": {**overrides, **STEADY, "training.eval_every": 99},
    }
    seqyard.train(task, run="run", steps=10, quiet=True, **options)
    command = [sys.executable, "-c", ON_JAX, json.dumps([task, {**options, "steps": 30}, lines])]
    done = subprocess.run(
        command, env={**no_tensorflow, "KERAS_BACKEND": "jax"}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    metrics, answers, text = json.loads(done.stdout)

    here = seqyard.load("run")
    assert here.step == 30
    assert here.predict(lines) == answers
    assert here.evaluate()["loss"] == pytest.approx(metrics["loss"], rel=1e-4)
    assert text is None or text == here.generate("the", tokens=4, temperature=0)

    seqyard.train(run="run", resume=True, steps=40, quiet=True)
    seqyard.train(task, run="alone", steps=40, quiet=True, **options)
    found, wanted = (
        [[r["loss"], r["gradient_norm"]] for r in logged(run, "train")] for run in ("run", "alone")
    )
    np.testing.assert_allclose(found, wanted, rtol=5e-3)


def test_a_missing_backend_is_named(no_tensorflow):
    done = cli("train", "--task", "sort", status=2, env={**no_tensorflow, "KERAS_BACKEND": "tensorflow"})
    assert "tensorflow, which is not installed" in done.stderr and "KERAS_BACKEND=jax" in done.stderr
