"""A `Run` in a pickle, and as a notebook shows it."""

import json
import pickle
import shutil
from html.parser import HTMLParser

import numpy as np
import pytest

import seqyard
from seqyard.kinds.predictor import WorkedExample
from seqyard.plugin.discovery import discover
from support import CURVES, PARITY, PLAIN, ROOT, slow, write

RUNS = ROOT / "tests/runs/format-2"
pytestmark = pytest.mark.eager


def lines_of(place):
    return json.loads((ROOT / "tests" / place.replace("exports", "runs") / "answers.json").read_text())[
        "lines"
    ]


@pytest.mark.parametrize(
    "place",
    [
        "runs/format-2/classifier",
        "runs/format-3/chat",
        "runs/format-3/rocket",
        "runs/format-2/forecaster",
        *(
            slow(f"runs/format-2/{name}")
            for name in ("bert", "gpt2", "t5", "tagger", "transformer", "lstm_lm", "act")
        ),
        "exports/format-2/bert",
        "exports/format-2/transformer",
    ],
)
def test_a_pickle_answers_alike_without_the_folder(place):
    run = seqyard.load(shutil.copytree(ROOT / "tests" / place, "copy"))
    lines = lines_of(place)
    wanted, stored = run.predict(lines), pickle.dumps(run)
    shutil.rmtree("copy")
    again = pickle.loads(pickle.dumps(pickle.loads(stored)))
    assert again.predict(lines) == wanted
    assert (again.settings, again.step, again.is_export) == (run.settings, run.step, run.is_export)


def test_a_pickle_finds_its_plugins_and_has_the_weights_as_they_are():
    plugins = [write("elsewhere/task.py", PARITY), write("elsewhere/models.py", PLAIN)]
    overrides = {**CURVES, "model.name": "flat", "training.eval_examples": 100}
    run = seqyard.train("parity", steps=1, overrides=overrides, plugins=plugins, quiet=True)
    run.model.set_weights([weight + 1 for weight in run.model.get_weights()])
    stored = pickle.dumps(run)
    discover()
    again = pickle.loads(stored)
    assert all(map(np.array_equal, again.model.get_weights(), run.model.get_weights()))
    assert (again.metrics, again.examples) == (run.metrics, run.examples)
    assert again.predict(["1 0 1 1"]) == run.predict(["1 0 1 1"])


class Cells(HTMLParser):
    def __init__(self, run):
        super().__init__()
        self.texts, self.tags = [], set()
        self.feed(run._repr_html_())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, text):
        self.texts.append(text)


def test_a_notebook_shows_the_figures_and_keeps_text_as_text():
    run = seqyard.load(shutil.copytree(RUNS / "classifier", "<i>run"))
    run.examples = [WorkedExample("<img src=x> &amp; $5", "<b>", "</table>")]
    shown = Cells(run)
    assert shown.tags == {"div", "b", "table", "tr", "th", "td"}
    assert {"Run of classify", "<i>run", *run.examples[0]} < set(shown.texts)
    at = shown.texts.index("accuracy")
    assert [float(text.rstrip("%")) for text in shown.texts[at + 1 : at + 3]] in (
        [87.5, 37.5],
        [0.875, 0.375],
    )
    assert "Export of tag" in Cells(seqyard.load(ROOT / "tests/exports/format-2/tagger")).texts
