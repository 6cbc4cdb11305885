"""`training.init_from` with labels or tags that the earlier run has not."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import seqyard
from seqyard import InputError
from seqyard.export.contents import kept_fitted
from seqyard.kinds.classify.labels import OneLabel, SeveralLabels
from seqyard.runs.settings import resolve_settings
from seqyard.runs.stored import StoredRun
from seqyard.training.plan import planned_optimizer
from seqyard.training.setup import Setup
from support import EXAMPLE_DATA, ROOT, SEED, eagerly, logged, task_data, write

STORED = ROOT / "tests/runs/format-2"
OLD = [tuple(json.loads(row)) for row in (STORED / "classifier/data/train.jsonl").read_text().splitlines()]
THINGS = ("lamp", "desk", "chair", "kettle", "sofa")
PRAISE = [(f"{words} {thing}", "Praise") for words in ("I adore the", "what a splendid") for thing in THINGS]
SEATS = [
    (f"fly to {city} in {seat} class", "O O B-to O B-cabin I-cabin")
    for city in ("Oslo", "Lima", "Cairo", "Tokyo")
    for seat in ("first", "business", "economy")
]
UNMOVED = {"optimizer.learning_rate": 1e-20}


def grown(task, start, data, steps=1, overrides=(), **options):
    overrides = {"training.init_from": str(start), "board.show": "nothing", **dict(overrides)}
    return seqyard.train(task, data=data, steps=steps, overrides=overrides, quiet=True, **options)


def prepared(rows, start=STORED / "classifier", task="classify", **overrides):
    """The dataset and the learning rate."""
    write(
        "new.tsv",
        ("text\tlabel\n" if task == "classify" else "tokens\ttags\n")
        + "".join(f"{text}\t{label}\n" for text, label in rows),
    )
    task_data(task)
    overrides["training.init_from"] = str(start)
    task, settings = resolve_settings(None, overrides, {"task": task, "data": ["new.tsv"]})
    data = Setup(task, settings, None).data
    data.prepare()
    return data, planned_optimizer(settings, data, settings.model).learning_rate


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """The run that it started from is gone."""
    folder = tmp_path_factory.mktemp("grown")
    shutil.copytree(STORED / "classifier", folder / "start")
    with eagerly():
        found = grown("classify", folder / "start", PRAISE, overrides=UNMOVED, run=folder / "run")
    shutil.rmtree(folder / "start")
    return found


@pytest.mark.eager
def test_the_old_labels_start_as_they_were(run):
    start = seqyard.load(STORED / "classifier")
    assert run.preprocessor.labels.names == [*start.preprocessor.labels.names, "Praise"]
    assert run.preprocessor.tokenizers["source"].encode(["splendid"]) >= start.model.shapes.tokens
    assert [record["step"] for record in logged(run.path, "valid")] == [1]  # The start is no candidate.
    for old, new in zip(start.model.weights, run.model.weights, strict=True):
        if old is not start.model.temperature:
            np.testing.assert_allclose(new.numpy()[tuple(map(slice, old.shape))], old.numpy(), atol=1e-7)


@pytest.mark.eager
def test_the_new_run_keeps_what_it_rehearses(run):
    loaded = seqyard.load(run.path)
    found = loaded.evaluate()
    assert (found["loss"], found["examples"]) == (pytest.approx(run.metrics["loss"]), len(OLD) - 32 + 2)
    assert loaded.evaluate(data=PRAISE[:3])["examples"] == 3
    assert OLD[0][0] in json.dumps(loaded.dataset().fitted)
    assert OLD[0][0] not in json.dumps(kept_fitted(loaded.dataset()))

    shutil.copytree(run.path, "run")
    assert seqyard.train(run="run", resume=True, steps=2, quiet=True).metrics["step"] == 2
    again, _ = prepared([(f"is the {thing} in stock", "stock") for thing in THINGS], run.path)
    lines = [example.line for split in ("train", "valid") for example in again._split(split)]
    assert len(lines) == len(OLD) + len(PRAISE) + len(THINGS)


@pytest.mark.eager
@pytest.mark.parametrize("name", ["tagger", "bert"])
def test_a_crf_keeps_its_transitions(name):
    start = seqyard.load(STORED / name)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("seqyard.kinds.metrics.MetricSet.baseline_warning", lambda *_: None)
        run = grown("tag", STORED / name, SEATS, overrides=UNMOVED)
    assert run.preprocessor.tags == [*start.preprocessor.tags, "B-cabin", "I-cabin"]
    old = [*range(len(start.preprocessor.tags)), -1]
    np.testing.assert_allclose(
        run.model.transitions.numpy()[np.ix_(old, old)], start.model.transitions.numpy()
    )
    np.testing.assert_allclose(run.model.head.kernel.numpy()[:, :-2], start.model.head.kernel.numpy())


def test_a_pretrained_model_learns_new_tags_at_its_usual_rate():
    assert (
        prepared(SEATS, STORED / "bert", "tag")[1]
        == StoredRun(STORED / "bert").settings.optimizer.learning_rate
    )
    assert prepared(SEATS, STORED / "bert", "tag", **{"optimizer.learning_rate": 0.5})[1] == 0.5


def test_old_examples_are_mixed_in_only_where_they_are_needed():
    data, rate = prepared([*OLD, *PRAISE])
    assert (data.fitted["added"], "rehearsed" in data.fitted, rate) == (["Praise"], False, 0.0004)
    data, rate = prepared(OLD[:12])
    assert ("added" in data.fitted, "rehearsed" in data.fitted, rate) == (False, False, 0.0004)

    one_each = {label: text for text, label in OLD[1:]}
    data, _ = prepared([*zip(one_each.values(), one_each, strict=True), *PRAISE, (OLD[0][0], "Praise")])
    train, valid = ({line: label for line, label, _ in data._split(split)} for split in ("train", "valid"))
    assert train | valid == dict([*OLD, *PRAISE, (OLD[0][0], "Praise")])  # The new data's label wins.
    assert not train.keys() & valid.keys()


@pytest.mark.parametrize(
    ("rows", "cause"), [(None, "does not exist"), (OLD[::2], "has changed since training")]
)
def test_without_the_old_data_it_says_what_to_do(rows, cause):
    shutil.copytree(STORED / "classifier", "start")
    Path("start/data/train.jsonl").unlink()
    if rows:
        write("start/data/train.jsonl", "\n".join(map(json.dumps, rows)))
    with pytest.raises(InputError, match=rf"(?s)no example of 'account'.*{cause}.*training\.rehearse"):
        prepared(PRAISE, "start")
    assert prepared([*OLD, *PRAISE], "start")[0].fitted["added"] == ["Praise"]
    assert "rehearsed" not in prepared(PRAISE, "start", **{"training.rehearse": False})[0].fitted


@pytest.mark.eager
def test_a_stored_run_still_has_what_it_rehearsed():
    run = seqyard.load(ROOT / "tests/runs/format-3/added_label")
    assert run.evaluate()["loss"] == pytest.approx(logged(run.path, "valid")[-1]["loss"], rel=1e-3)


def test_new_labels_are_read_as_the_old_ones_were():
    one = OneLabel(["b", "a"], ignores_case=True)
    assert one.with_those_of(["A", "New", "new", "New", "#N/A", ""], str).names == ["b", "a", "New"]
    assert SeveralLabels(["a"], separator="|").with_those_of(["a|c", "d|c"], str).names == ["a", "c", "d"]
    assert SeveralLabels(["0", "1"], is_multi_hot=True).with_those_of(
        ["[0, 1, 1]", "[1, 0, 0]"], str
    ).names == ["0", "1", "2"]
    with pytest.raises(InputError, match="1: 'a, c' looks like several labels"):
        one.with_those_of(["c", "a, c"], str)


@pytest.mark.slow
@pytest.mark.parametrize("task", ["classify", "tag"])
def test_a_file_of_only_the_new_label_keeps_the_old_ones_right(task):
    if task == "classify":
        old, new = list(map(tuple, csv.reader(EXAMPLE_DATA[task].read_text().splitlines())))[1:], PRAISE
        new = [(f"{text}{end}", label) for text, label in new for end in ("", ", thanks", "!")]
    else:
        old, new = [tuple(map(" ".join, one)) for one in seqyard.read_tagged(EXAMPLE_DATA[task])], SEATS

    def right(run, rows):
        return np.mean(np.equal(run.predict([text for text, _ in rows]), [label for _, label in rows]))

    start = seqyard.train(
        task, data=old[20:], seed=SEED, steps=200, overrides={"board.show": "nothing"}, quiet=True
    )
    run = grown(task, start.path, new[1:-1], steps=None, seed=SEED)
    assert right(run, old[:20]) >= right(start, old[:20]) - 0.05 > 0.8
    assert right(run, [new[0], new[-1]]) == 1
