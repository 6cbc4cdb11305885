"""A task of batches whose target is a label has the answers and the metrics of `classify`."""

import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import seqyard
from seqyard import InputError
from support import ROOT, TINY, eagerly, log_softmax, served, write

# Half of the labels are drawn at random, so that there are mistakes to count.
PLUGIN = """
    import numpy as np
    import seqyard

    @seqyard.register("first", format=lambda answer, line, params: "abc"[answer])
    def input_fn(data_sources, params, training):
        def next_batch(rng):
            x = rng.integers(0, 3, (params.batch_size, 2))
            return {"inputs": x}, np.where(rng.random(len(x)) < 0.5, x[:, 0], rng.integers(0, 3, len(x)))
        return next_batch
"""
SMALL = {**TINY, "model.embedding": 4, "optimizer.learning_rate": 0.05}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("first")
    plugin = write(folder / "first.py", PLUGIN)
    with eagerly():
        return seqyard.train(
            "first", plugins=plugin, run=folder / "run", steps=6, overrides=SMALL, quiet=True
        )


def logits_of(run, inputs):
    features = {"inputs": np.array(inputs, np.int32), "seq_length": np.full(len(inputs), 2, np.int32)}
    return np.array(run.model(features)[0]) / run.model.temperature.numpy()


def test_answers_have_calibrated_probabilities_in_the_run_and_its_saved_model(run):
    (wanted,) = np.exp(log_softmax(logits_of(run, [[2, 0]])))
    with eagerly():
        (found,) = run.answers(["2 0"], nbest=3)
        assert run.predict(["2 0"], min_probability=wanted.max() + 0.01) == [""]
    assert [answer.text for answer in found] == ["abc"[at] for at in np.argsort(-wanted)]
    assert [one.details["probability"] for one in found] == pytest.approx(sorted(wanted)[::-1], abs=1e-5)
    assert served(run, inputs=[[2, 0]], seq_length=[2])["probabilities"][0] == pytest.approx(wanted, abs=1e-5)


@pytest.mark.eager
def test_the_metrics_are_those_of_the_validation_batch(run):
    (batch,) = run.dataset().evaluation_batches("valid")
    logits = logits_of(run, batch.inputs)
    counts = Counter(zip(batch.labels, logits.argmax(axis=1), strict=True))
    found = run.evaluate(errors="errors.jsonl")
    matrix = {(a, b): count for a, row in found["confusion"].items() for b, count in row.items()}
    assert matrix == {("abc"[a], "abc"[b]): count for (a, b), count in counts.items()}
    f1 = [2 * counts[c, c] / sum(counts[c, o] + counts[o, c] for o in range(3)) for c in range(3)]
    assert found["macro_f1"] == pytest.approx(np.mean(f1)) and found["abstaining"][0]["answered"] == 1
    assert found["per_class"]["b"]["f1"] == pytest.approx(f1[1])

    def loss(scale):
        return -log_softmax(scale * logits)[np.arange(len(batch)), batch.labels].mean()

    assert run.model.temperature.numpy() != 1 and loss(1) < min(loss(0.7), loss(1.4))
    sureness = [json.loads(line)["probability"] for line in Path("errors.jsonl").read_text().splitlines()]
    assert sureness == sorted(sureness, reverse=True) and len(sureness) == round(
        100 - 100 * found["accuracy"]
    )


@pytest.mark.eager
def test_a_run_of_an_earlier_release_answers_as_it_did_and_gains_probabilities():
    folder = ROOT / "tests/labelled"
    then = json.loads((folder / "answers.json").read_text())
    found = list(
        seqyard.load(folder / "run", plugins=write("first.py", PLUGIN)).answers(then["lines"], nbest=3)
    )
    assert [answers[0].text for answers in found] == then["answers"]
    wanted = np.exp(log_softmax(np.array(then["logits"])))
    np.testing.assert_allclose([[a.score for a in own] for own in found], -np.sort(-wanted), atol=1e-4)


@pytest.mark.eager
def test_a_models_own_temperature_is_not_overwritten():
    model = """
    from seqyard.models.rnn import Rnn

    @seqyard.register_model("warm")
    class Warm(Rnn):
        def __init__(self, shapes, settings):
            super().__init__(shapes, settings)
            self.temperature = 0.5
    """
    write("plugins/first.py", PLUGIN + model)
    with pytest.raises(InputError, match="Warm sets `temperature`"):
        seqyard.train("first", steps=1, overrides={**SMALL, "model.name": "warm"}, quiet=True)
