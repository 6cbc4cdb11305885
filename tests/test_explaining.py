"""`--explain`, judged by taking the words out."""

import csv
import math
import re
from pathlib import Path

import numpy as np
import pytest

import seqyard
from invoked import invoked
from seqyard import InputError
from seqyard.kinds.classify.explanation import Omissions
from support import EXAMPLE_DATA, EXPORTS, ROOT, write

TEXTS = [text for text, _ in csv.reader(EXAMPLE_DATA["classify"].read_text().splitlines())][1:13]


def explained(run, lines, **options):
    return [best for best, *_ in run.answers(lines, explain=True, **options)]


def without(line, word):
    return " ".join(one for one in re.findall(r"\w+|\S", line) if one.lower() != word.lower())


def log_odds(run, line, label):
    answers = next(run.answers([line], nbest=4))
    each = answers[0].details.get("probabilities") or {answer.text: answer.score for answer in answers}
    return math.log(each[label] / (1 - each[label]))


@pytest.mark.parametrize("label_type", ["one", "several"])
def test_the_words_are_those_without_which_the_answer_falls_most(label_type):
    run = seqyard.load(EXPORTS / "classifier")
    run.preprocessor.fitted["type"] = label_type
    entries = 0
    for line, best in zip(TEXTS, explained(run, TEXTS), strict=True):
        for label in best.details.get("labels", [best.text]):
            whole = log_odds(run, line, label)
            falls = {
                w: whole - log_odds(run, without(line, w), label) for w in re.findall(r"\w+|\S", line.lower())
            }
            found = [entry for entry in best.details["explanation"] if entry.get("label", label) == label]
            weights = [entry["weight"] for entry in found]
            assert weights == pytest.approx([falls[entry["text"].lower()] for entry in found], abs=1e-4)
            assert [*weights, *[0] * 5][:5] == pytest.approx(
                sorted([*falls.values(), *[0] * 5])[::-1][:5], abs=1e-4
            )
            entries += len(found)
    assert entries > len(TEXTS)


@pytest.mark.eager
def test_a_run_and_its_export_give_the_same_words():
    lines = ["Ｗhere is  my PARCEL, my parcel?", "parcel", "我的 parcel"]  # noqa: RUF001
    ours, theirs = (
        [best.details["explanation"] for best in explained(seqyard.load(place), lines)]
        for place in (ROOT / "tests/runs/format-2/classifier", EXPORTS / "classifier")
    )
    for line, own, other in zip(lines, ours, theirs, strict=True):
        assert own == [{**entry, "weight": pytest.approx(entry["weight"], abs=1e-4)} for entry in other] != []
        assert all(line[entry["start_char"] : entry["end_char"]] == entry["text"] for entry in own)


def test_the_words_of_a_long_text_are_found_in_a_few_tries():
    worth, asked = {"w7": 3.0, "w1500": -5.0, "w2999": 2.0}, []

    def outputs_of(lines):
        asked.extend(lines)
        return np.array([sum(worth.get(word, 0) for word in line.split()) for line in lines])

    omissions = Omissions(" ".join(f"w{n}" for n in range(3000)), outputs_of)
    found = omissions.weightiest(lambda outputs: outputs, signed=True)
    assert [(entry["text"], entry["weight"]) for entry in found] == [("w1500", -5), ("w7", 3), ("w2999", 2)]
    assert len(asked) < 260


def test_lines_and_tables_get_the_words():
    export = EXPORTS / "classifier"
    wanted = [
        [best.text, " ".join(entry["text"] for entry in best.details["explanation"])]
        for best in explained(seqyard.load(export), TEXTS)
    ]
    write("texts.txt", "\n".join(TEXTS))
    said = invoked("predict", export, "--input=texts.txt", "--explain").stdout
    assert [line.split("\t") for line in said.splitlines()] == wanted
    write("texts.csv", "\n".join(["text", *(f'"{text}"' for text in TEXTS)]))
    invoked("predict", export, "--input=texts.csv", "--output=out.csv", "--explain", "--nbest=2")
    rows = csv.DictReader(Path("out.csv").read_text().splitlines())
    assert [[row["answer"], row["explanation"]] for row in rows] == wanted


def test_what_cannot_be_explained_is_refused():
    with pytest.raises(InputError, match="explaining is for classifiers"):
        explained(seqyard.load(EXPORTS / "tagger"), ["a"])
    with pytest.raises(InputError, match="line 2: it has 21,000 characters, and at most 20,000"):
        explained(seqyard.load(EXPORTS / "classifier"), ["parcel", "parcel " * 3000])
