"""Rows from Python become files that read back as the same rows."""

import datetime
from collections import namedtuple
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

from seqyard import InputError, read_pairs, read_table, read_texts
from seqyard.data.rows import is_rows, write_rows
from seqyard.data.splits import find_sources
from seqyard.runs.settings import data_entries
from table_files import isolated  # noqa: F401

PAIRS = [("nan", 'a "b",\tc'), ("two\nlines\r", "é\u2028北"), ("007", "")]
OBJECTS = [{"target": target, "source": source} for source, target in PAIRS]
Example = namedtuple("Example", "target source")
FORMS = {
    "tuples": lambda: PAIRS,
    "zip": lambda: zip(*zip(*PAIRS, strict=True), strict=True),
    "array": lambda: np.array(PAIRS),
    "dicts": lambda: OBJECTS,
    "named tuples": lambda: [Example(**row) for row in OBJECTS],
    "pandas": lambda: pd.DataFrame(OBJECTS, index=[7, 8, 9]),
    "pandas without names": lambda: pd.DataFrame(PAIRS),
    "polars": lambda: pl.DataFrame(OBJECTS),
}


@pytest.mark.parametrize("form", FORMS)
def test_rows_come_back_as_they_were_and_always_give_the_same_bytes(form):
    assert is_rows(FORMS[form]())
    entries = write_rows(FORMS[form](), Path("a"))
    assert list(read_pairs(find_sources(entries)["train"])) == PAIRS
    write_rows(FORMS[form](), Path("b"))
    assert Path("a/train.jsonl").read_bytes() == Path("b/train.jsonl").read_bytes()


def test_paths_are_not_rows():
    assert not any(map(is_rows, ["a", Path("a"), ["a", Path("b")], (), None, Path().glob("*")]))


def test_a_mapping_of_splits_holds_rows_paths_or_lines():
    entries = write_rows({"train": ["a b", "", "{c}\n"], "dev": Path("v.txt"), "test": PAIRS}, Path("d"))
    folder = Path("d").absolute()
    assert entries == [f"train={folder}/train.txt", "valid=v.txt", f"test={folder}/test.jsonl"]
    assert list(read_texts([folder / "train.txt"])) == ["a b", "", "{c}"]


def test_missing_values_numbers_dates_and_lists():
    frame = pd.DataFrame(
        {
            "n": pd.array([1, None], "Int64"),
            "x": [np.nan, 0.5],
            "day": [datetime.datetime(2024, 1, 2), pd.NaT],
            "tags": [np.array(["A"]), []],
        }
    )
    write_rows(frame, Path())
    assert list(read_table("train.jsonl", keep_missing=True)) == [
        {"n": "1", "x": None, "day": "2024-01-02 00:00:00", "tags": ["A"]},
        {"n": None, "x": "0.5", "day": None, "tags": []},
    ]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"source": ["a"], "target": ["b"]}, "the key 'source', and its keys should be splits"),
        ({"valid": PAIRS, "dev": PAIRS}, "two keys for the valid split"),
        ({"train": []}, "has no rows"),
        ([("a", "b"), {"a": "b"}], "row 2: found {'a': 'b'}"),
        ([("a", "b"), ("c",)], "row 2: found 1 values; row 1 has 2"),
        ([("a", object())], "row 1: found a object"),
        ([("a", "\ud83d")], "row 1: .* half of a character"),
    ],
)
def test_rows_that_cannot_be_read_are_named(data, message):
    with pytest.raises(InputError, match=message):
        write_rows(data, Path("d"))


def test_the_list_of_files_leaves_out_a_temporary_one():
    Path("v.tsv").write_text("a\tb\n")
    with data_entries({"train": PAIRS, "valid": "v.tsv"}) as (entries, _):
        assert find_sources(entries).notes() == ["Valid data: v.tsv"]
