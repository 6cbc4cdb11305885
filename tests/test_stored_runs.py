"""Runs that were stored by an earlier release open, and answer as they did then.

Add a folder for each new format. Never regenerate one that has been released.
"""

import json
from pathlib import Path

import pytest

import seqyard
from seqyard.runs.folder import FORMAT

STORED = Path(__file__).parent / "runs"


def test_every_format_has_stored_runs():
    assert {folder.name for folder in STORED.iterdir()} == {f"format-{n}" for n in range(1, FORMAT + 1)}


@pytest.mark.parametrize("folder", sorted(STORED.glob("*/*")), ids=lambda p: f"{p.parent.name}/{p.name}")
def test_a_stored_run_answers_as_it_did(folder):
    then = json.loads((folder / "answers.json").read_text(encoding="utf-8"))
    run = seqyard.load(folder)
    best = [answers[0] for answers in run.answers(then["lines"])]
    assert [answer.text for answer in best] == then["answers"]
    scores = run.score(then["lines"]) if run.model.shapes.kind == "stream" else [a.score for a in best]
    assert scores == pytest.approx(then["scores"], abs=1e-3)
