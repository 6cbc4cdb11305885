"""Runs that were stored by an earlier release open, and answer as they did then.

Add a folder for each new format. Never regenerate one that has been released.
"""

import json
from pathlib import Path

import pytest

import seqyard
from seqyard.runs.folder import FORMAT
from support import logged

STORED = Path(__file__).parent / "runs"


def test_every_format_has_stored_runs():
    assert {folder.name for folder in STORED.iterdir()} == {f"format-{n}" for n in range(1, FORMAT + 1)}


@pytest.mark.parametrize("folder", sorted(STORED.glob("*/*")), ids=lambda p: f"{p.parent.name}/{p.name}")
def test_a_stored_run_answers_as_it_did(folder):
    then = json.loads((folder / "answers.json").read_text(encoding="utf-8"))
    run = seqyard.load(folder)
    if run.forecasts:
        found = [line.split(",") for line in run.predict(then["lines"])[1:]]
        assert [row[0] for row in found] == then["answers"]
        assert [float(cell) for row in found for cell in row[1:]] == pytest.approx(then["scores"], rel=1e-3)
        return
    best = [answers[0] for answers in run.answers(then["lines"])]
    assert [answer.text for answer in best] == then["answers"]
    if any(then["scores"]):
        scores = run.score(then["lines"]) if run.model.shapes.carries_state else [a.score for a in best]
        assert scores == pytest.approx(then["scores"], abs=1e-3)
    else:  # Its answers have no score, but it makes or holds its data, so its validation can be repeated.
        (record,) = (record for record in logged(folder, "valid") if record["step"] == run.step)
        assert run.evaluate()["loss"] == pytest.approx(record["loss"], rel=1e-3)


def test_regrouping_lines_by_length_changes_no_answer_or_its_place():
    run, lines = (
        seqyard.load(STORED / "format-1/attention"),
        ["abcde", "a", "", "bcd", "ee", "dcbaa", " ", "c"],
    )
    alone = [run.predict([line])[0] for line in lines]
    assert len(set(alone)) > 5
    assert run.predict(lines, batch_size=2) == alone
    stream = iter(lines)
    assert (next(run.answers(stream, 2))[0].text, list(stream)) == (alone[0], lines[2:])
