"""Labels as people write them give the clean labels, or a message with the cause."""

import csv
import json
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest
from sklearn.preprocessing import MultiLabelBinarizer

from seqyard import InputError
from seqyard.data.reading import ReadLog, reading, stored_rules
from seqyard.kinds.classify.labels import LABELS, LabelParams, as_given, fit_labels
from support import opened

SETS = [("a",), ("b",), ("c",), ("a", "b"), ("b", "c")]
HOT = MultiLabelBinarizer().fit_transform(SETS)
PLACES = [tuple(map(str, np.flatnonzero(row))) for row in HOT]


def row_of(at):
    return f"row {at + 1}"


def read(cells, later=None, **params):
    """The type, and the targets of the training `cells` or of `later` ones, as a stored run reads them."""
    params, given = LabelParams(**params), list(map(as_given, cells))
    chosen, labels = fit_labels(given, row_of, params)
    stored = LABELS[chosen](**json.loads(json.dumps(asdict(labels))))
    return chosen, stored.read(list(map(as_given, later or cells)), row_of, params.decimal, not later)


def targets_of(cells, delimiter=",", **params):
    with Path("a.csv").open("w", newline="", encoding="utf-8") as file:
        rows = ([f"text {n}", cells[n % len(cells)]] for n in range(6 * len(cells)))
        csv.writer(file, delimiter=delimiter).writerows([["text", "label"], *rows])
    data = opened("classify", "a.csv", **params)
    found = {line: target for split in ("train", "valid") for line, target, _ in data._split(split)}
    return [found[f"text {n}"] for n in range(len(cells))]


@pytest.mark.parametrize(
    "write",
    [
        lambda row: row,
        lambda row: row.tolist(),
        lambda row: row.astype(bool).tolist(),
        lambda row: str(row.tolist()),
        lambda row: str(row.astype(float)),
        lambda row: str(tuple(row.astype(bool).tolist())),
        lambda row: ",".join(map(str, row)),
        lambda row: " ".join(map(str, row)),
    ],
)
def test_a_list_of_zeros_and_ones_has_a_label_for_each_place(write):
    assert read(list(map(write, HOT))) == ("several", PLACES)
    assert read(list(map(write, HOT[:3]))) == ("one", ["0", "1", "2"])


def test_a_file_of_such_lists():
    assert targets_of([str(row.tolist()) for row in HOT]) == PLACES


def test_lists_of_ids_are_not_places():
    assert read([[0], [1], [1, 0]]) == ("several", [("0",), ("1",), ("0", "1")])
    assert read([[0, 2], [1, 0]]) == ("several", [("0", "2"), ("0", "1")])


def test_zeros_mean_no_label_and_an_empty_cell_is_missing():
    assert read([[0, 0], [1, 1], None]) == ("several", [(), ("0", "1"), None])


@pytest.mark.parametrize(
    "write",
    [
        *(mark.join for mark in ["#", " # ", "/", "+", " & ", " ", "\n", "; "]),
        str,
        lambda s: f"{{{','.join(s)}}}",
    ],
)
def test_marks_between_labels(write):
    assert read(list(map(write, SETS))) == ("several", SETS)


@pytest.mark.parametrize(
    "names",
    [
        ["C", "C#", "F", "F#", "C++"],
        ["FOOD#QUALITY", "FOOD#PRICE", "DRINK#PRICE"],
        ["very good", "good", "bad", "very bad"],
        ["R&D", "R", "D", "HR"],
        ["TCP/IP", "IP", "I/O"],
        ["(none)", "(other)"],
        ["01", "1", "001"],
        ["NA", "EU"],
    ],
)
def test_marks_within_labels(names):
    assert read(names) == ("one", names)


def test_a_sheets_error_is_not_split():
    assert read(["a", "b", "a#b", "#N/A"]) == ("several", [("a",), ("b",), ("a", "b"), None])


def test_a_label_may_end_in_the_separator():
    wanted = [("C#",), ("Go",), ("C",), ("C#", "Go"), ("C#", "Go"), ("C", "Go")]
    assert read(["C#", "Go", "C", "C##Go", "Go#C#", "C#Go"]) == ("several", wanted)


@pytest.mark.parametrize(
    ("cells", "wanted"),
    [
        (["Bills", "bills", " bills\u200b", "a  b", "A\xa0B", "a b"], ["bills"] * 3 + ["a b"] * 3),
        (["it\u2019s", "it's.", "\uff49t's", "it's", "no"], ["it's"] * 4 + ["no"]),
        (["TRUE", True, "true", "False", False, False], ["true"] * 3 + ["false"] * 3),
        (["1", 1.0, "1.00", "+1", 1, "other"], ["1"] * 5 + ["other"]),
        (["1", "0", "NA", "#N/A"], ["1", "0", None, None]),
        (["a", "b", "#N/A"], ["a", "b", None]),
    ],
)
def test_spellings_of_one_label_become_the_commonest(cells, wanted):
    cells, wanted = [*cells, wanted[0]], [*wanted, wanted[0]]
    assert read(cells) == ("one", wanted)


def test_later_files_may_spell_a_label_otherwise_unless_case_counts():
    assert read(["a", "b"], ["B", "c"])[1] == ["b", "c"]
    assert read(["a", "A"], case_sensitive_labels=True)[1] == ["a", "A"]


@pytest.mark.parametrize(
    ("written", "delimiter"),
    [("{:,}".format, ","), ("${:,.2f}".format, ","), (lambda n: f"{n:,}".replace(",", "."), ";")],
)
def test_thousands(written, delimiter):
    prices = [832, 1894, 788, 12_350, 640]
    assert targets_of(list(map(written, prices)), delimiter, label_type="number") == prices


def test_numbers_with_two_readings_are_a_question():
    with pytest.raises(InputError, match=r"line 2: '1\.350' could be 1\.35 or 1350.*params\.decimal"):
        targets_of(["1.350", "2.125"], ";")
    assert targets_of(["1.350", "2.125"], ";", decimal=",", label_type="number") == [1350, 2125]
    assert read([1.125, 734, 712]) == ("number", [1.125, 734, 712])


def test_a_later_file_has_the_training_datas_decimal_mark():
    assert read(["1,5", "2.000,5"], ["1.350"])[1] == [1350]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([[0, 1, 0], [1, 0, 0], [1, 0]], "row 3: wanted a 0 or a 1 for each of 3 labels"),
        (["[0.1, 0.9]", "[0.8, 0.2]"], "row 1: the target is a list of fractions"),
        (["a", "b", "a,b", "a;b"], "both ',' and ';' stand between labels"),
        ([*map(str, range(40)), "ask"], "row 41: wanted a number; found 'ask'"),
        (["$1.50", "€2.50"], "different units"),
    ],
)
def test_targets_that_cannot_be_read(cells, message):
    with pytest.raises(InputError, match=message):
        read(cells)


@pytest.mark.parametrize(
    ("chosen", "stored", "cells", "wanted"),
    [
        ("one", {"names": ["a", "a#b"]}, ["A", "a#b", "#N/A"], ["A", "a#b", "#N/A"]),
        ("several", {"names": ["0", "1"], "separator": None}, [("1", "0", "0")], [("0", "1")]),
        ("several", {"names": ["C", "Go"], "separator": "#"}, ["C#"], [("C",)]),
        ("number", {"center": 400.0, "spread": 9.0}, ["832", "1,894", "2.5"], [832, 1.894, 2.5]),
    ],
)
def test_a_run_of_the_first_release_reads_its_targets_as_it_did(chosen, stored, cells, wanted):
    with reading(ReadLog(stored_rules({}))):
        assert LABELS[chosen](**stored).read(cells, row_of, None, True) == wanted
