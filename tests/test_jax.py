"""Runs on JAX where TensorFlow is not installed, and their way between the backends."""

import json
import os
import subprocess

import numpy as np
import pytest

import seqyard
from support import ROOT, TINY, TINY_LM, TINY_PAIRS, logged, reversals, slow, write_corpus, write_pairs

# `make test` sets this to a Python that has JAX and Seqyard, and no TensorFlow.
PYTHON = os.environ.get("SEQYARD_TEST_JAX")
pytestmark = pytest.mark.skipif(not PYTHON, reason="SEQYARD_TEST_JAX names no Python")


def without_tensorflow(backend, *arguments, status=0):
    environment = {**os.environ, "KERAS_BACKEND": backend}
    done = subprocess.run([PYTHON, *arguments], env=environment, capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return done


ON_JAX = """
import json, sys, seqyard
task, options, lines = json.loads(sys.argv[1])
run = seqyard.train(task, run="run", resume=True, quiet=True, **options)
text = run.generate("the", tokens=4, temperature=0) if task == "ptb" else None
print(json.dumps([seqyard.load("run").evaluate(), run.predict(lines), text]))
"""
STEADY = {"optimizer.schedule": "constant", "optimizer.warmup_fraction": 0, "training.log_every": 5}
NO_DRAWS = {"model.dropout": 0, "model.input_dropout": 0, "model.softmax_samples": 0}


@pytest.mark.parametrize(
    ("task", "overrides", "lines"),
    [
        slow("addition", {**TINY, "model.weight_dropout": 0}, ["12 + 345", "7"]),
        slow("sort", TINY, ["3 -1 2", "5"]),
        slow("ptb", {**TINY_LM, **NO_DRAWS}, ["the cat", "a"]),
        slow("pairs", {**TINY_PAIRS, "training.batch_size": 7}, ["abc", "edcba", "a"]),
    ],
)
def test_a_run_goes_to_jax_and_back_and_ends_as_on_tensorflow_alone(task, overrides, lines):
    data = {"ptb": write_corpus("corpus"), "pairs": write_pairs("words.tsv", reversals(200))}.get(task)
    options = {
        "data": str(data) if data else [],
        "overrides": {**overrides, **STEADY, "training.eval_every": 99},
    }
    seqyard.train(task, run="run", steps=10, quiet=True, **options)
    done = without_tensorflow("jax", "-c", ON_JAX, json.dumps([task, {**options, "steps": 30}, lines]))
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


GENERATE = """
import json, sys, seqyard
folders, calls = json.loads(sys.argv[1])
print(json.dumps([run.generate(**call) for run in map(seqyard.load, folders) for call in calls]))
"""


@pytest.mark.slow
def test_each_language_model_writes_on_jax_what_it_writes_on_tensorflow():
    names = ("format-2/lstm_lm", "format-1/transformer_lm", "format-2/gpt2")
    folders = [str(ROOT / "tests/runs" / name) for name in names]
    calls = [  # The drawn text is longer than any of their states.
        {"prompt": "the cat", "tokens": 8, "temperature": 0},
        {"prompt": "the cat", "tokens": 70, "top_p": 0.9, "seed": 1},
    ]
    found = json.loads(without_tensorflow("jax", "-c", GENERATE, json.dumps([folders, calls])).stdout)
    assert found == [run.generate(**call) for run in map(seqyard.load, folders) for call in calls]
    assert len(set(found)) == len(found) and all(len(text) > len("the cat") for text in found)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("backend", "arguments", "message"),
    [
        (
            "tensorflow",
            ["train", "--task=sort"],
            "tensorflow, which is not installed. Install it, or set KERAS_BACKEND=jax",
        ),
        ("jax", ["train", "--task=sort", "--set=training.devices=2"], "JAX trains on one device"),
        ("jax", ["export", str(ROOT / "tests/runs/format-1/rnn"), "out"], "needs KERAS_BACKEND=tensorflow"),
    ],
)
def test_what_needs_tensorflow_says_so(backend, arguments, message):
    assert message in without_tensorflow(backend, "-m", "seqyard", *arguments, status=2).stderr
