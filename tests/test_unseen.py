"""`evaluate` tells examples that were trained on from new ones."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import seqyard
from seqyard.kinds.stream import overlap
from seqyard.reporting.results import metrics_table
from support import ROOT, TINY_LM, write

STORED = ROOT / "tests/runs/format-2"


def table(run, values):
    return metrics_table(run.task.kind.metrics_for(run.task), values, "valid", run.step)


def write_rows(path, rows):
    return write(path, "".join(json.dumps(row) + "\n" for row in rows))


@pytest.mark.filterwarnings("ignore:.*reached the length limit")
@pytest.mark.parametrize("name", ["classifier", "tagger", "t5"])
@pytest.mark.eager
def test_the_unseen_part_of_the_training_file_is_the_part_that_was_held_out(name):
    run = seqyard.load(STORED / name)
    held_out, whole = run.evaluate(), run.evaluate(data=STORED / name / "data/train.jsonl")
    assert "trained_on" not in held_out
    assert whole["trained_on"] == whole["examples"] - held_out["examples"] > 0
    unseen = whole["unseen_metrics"]
    assert unseen == pytest.approx({key: held_out[key] for key in unseen}, rel=1e-4) and "loss" in unseen


@pytest.mark.eager
def test_the_report_names_the_file_and_says_what_is_known():
    folder = Path(shutil.copytree(STORED / "classifier", "run"))
    run, rows = seqyard.load(folder), list(map(json.loads, seqyard.read_lines(folder / "data/train.jsonl")))
    report = table(run, values := run.evaluate(data=write_rows("all.jsonl", rows)))
    assert "40 examples of all.jsonl:" in report and "valid" not in report
    assert f"(unseen {values['unseen_metrics']['accuracy']:.2%})" in report
    assert "trained on 32 of these examples. 'unseen' is for the other 8." in report

    trained = [(example.line, example.target) for example in run.dataset("valid")._split("train")]
    assert "trained on all of these" in table(run, run.evaluate(data=trained))
    new = write_rows("new.jsonl", [[f"{text} today", label] for text, label in rows])
    assert "trained" not in table(run, run.evaluate(data=new))

    with (folder / "data/train.jsonl").open("a") as file:
        file.write(new.read_text())
    assert run.evaluate(data=new)["trained_on"] is None
    shutil.rmtree(folder / "data")
    assert "it is not known whether it held any" in table(run, run.evaluate(data=new))


def test_a_language_model_is_also_scored_without_the_passages_that_it_was_trained_on():
    rng = np.random.default_rng(0)
    old, new = ([" ".join(rng.choice(list("abcdefgh"), 9)) for _ in range(30)] for _ in range(2))
    data = {"train": old, "valid": new[:5]}
    run = seqyard.train("text", data=data, steps=1, overrides={**TINY_LM, "params.unit": "word"}, quiet=True)
    first, both = (run.evaluate(data={"valid": lines}) for lines in (new, [*new, *old]))
    assert "trained_on" not in first
    assert both["trained_on"] == pytest.approx(300, abs=1)
    assert both["unseen_metrics"]["loss"] == pytest.approx(first["loss"], rel=1e-3)


@pytest.mark.parametrize("seed", range(5))
def test_repeated_tokens_are_those_that_a_search_finds(seed, monkeypatch):
    monkeypatch.setattr(overlap, "_CHUNK", 17)
    rng = np.random.default_rng(seed)
    scored, training = rng.integers(0, 4, (2, 90))
    known, wanted = {tuple(training[at : at + 4]) for at in range(87)}, np.zeros(90, bool)
    for at in range(87):
        wanted[at : at + 4] |= tuple(scored[at : at + 4]) in known
    assert 0 < wanted.mean() < 1
    np.testing.assert_equal(overlap.repeated_tokens(scored, training, 4), wanted)
    assert not overlap.repeated_tokens(scored[:3], training, 4).any()
