"""The overlap between splits is judged as the model reads the text."""

import csv
from pathlib import Path

import pytest

from support import EXAMPLE_DATA, opened, write_pairs

TICKETS = list(csv.reader(EXAMPLE_DATA["classify"].read_text().splitlines()))[1:]
UNCASED = Path(__file__).parent / "pretrained" / "bert"


def retyped(rows):
    return [(text.upper().replace(",", " , "), label) for text, label in rows]


@pytest.mark.parametrize("pretrained", [None, UNCASED])
def test_a_text_in_other_case_and_spacing_is_in_training_too(pretrained):
    write_pairs(Path("train.tsv"), TICKETS[:100])
    write_pairs(
        Path("valid.tsv"), retyped(TICKETS[:30]) + [(f"{t} today", label) for t, label in TICKETS[:10]]
    )
    with pytest.warns(UserWarning, match="30 of 40 validation examples are in training too"):
        data = opened("classify", ["train.tsv", "valid.tsv"], pretrained)
    seen = set(data.comparable("train", []))
    rows = [example.line for batch in data.valid for example in batch.examples]
    found = [one in seen for one in data.comparable("valid", data.valid)]
    assert found == [not line.endswith(" today") for line in rows]


def test_the_hold_out_keeps_such_copies_on_one_side():
    def words(examples):
        return {tuple(example.line.lower().replace(",", " , ").split()) for example in examples}

    write_pairs(Path("all.tsv"), TICKETS + retyped(TICKETS))
    data = opened("classify", "all.tsv")
    valid = words(example for batch in data.valid for example in batch.examples)
    assert len(valid) > 20 and not valid & words(data._train)
